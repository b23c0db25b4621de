"""The rules for the networks of a group and of its tasks."""

from meshplan.v1.network_pb2 import Network, Port
from meshplan_server.nomad import formats
from meshplan_server.schema.paths import Path
from meshplan_server.validation.report import (
    CONFLICT,
    DUPLICATE,
    INVALID,
    PORT_COLLISION,
    Report,
    named,
)
from meshplan_server.validation.scope import GroupScope

_HIGHEST_PORT = 65535


def check_networks(report: Report, scope: GroupScope) -> None:
    ports, cni_arguments = _Ports(report), set[str]()
    for index, network in enumerate(scope.group.networks):
        at = scope.at.child("networks", index)
        for position, port in enumerate(network.ports):
            ports.add_to_group(network, port, at.child("ports", position))
        hostname = network.hostname
        if hostname and "${" not in hostname and not formats.is_domain_name(hostname):
            fix = "use labels of 1 to 63 characters, with one dot between each two"
            report.error(INVALID, at.child("hostname"), "the hostname is not a DNS name", fix)
        if network.HasField("cni"):
            _check_cni_arguments(report, network, cni_arguments, at.child("cni", "args"))
    for number, task in enumerate(scope.group.tasks):
        for index, network in enumerate(task.resources.networks):
            at = scope.at.child("tasks", number, "resources", "networks", index)
            for position, port in enumerate(network.ports):
                ports.add_to_task(port, at.child("ports", position))


class _Ports:
    """The labels and the static ports that are taken in one group."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._labels: set[str] = set()
        self._holders: dict[tuple[str, int], str] = {}

    def add_to_group(self, network: Network, port: Port, at: Path) -> None:
        self._add(port, at, may_collide=port.ignore_collision)
        self._labels.add(port.label)
        self._report.within(at, "to", port.to, -1, _HIGHEST_PORT)
        if port.ignore_collision and network.mode not in ("", "host"):
            cause = f"ignore_collision needs a host network, not {named(network.mode)}"
            self._report.error(CONFLICT, at.child("ignore_collision"), cause, "remove it")

    def add_to_task(self, port: Port, at: Path) -> None:
        """Tasks may use the same label as each other, though not as their group."""
        self._add(port, at, may_collide=False)

    def _add(self, port: Port, at: Path, may_collide: bool) -> None:
        report, label, number = self._report, port.label, port.static
        if label in self._labels:
            cause = f"the group already has a port {named(label)}"
            fix = "give each port a label of its own"
            if not report.is_written(at):
                cause += ", and Nomad adds a dynamic one for the proxy"
                fix = "make that port dynamic, or rename it"
            report.error(DUPLICATE, at, cause, fix)
        if not number:
            return
        key = port.host_network, number
        if number > _HIGHEST_PORT:
            report.within(at, "static", number, 1, _HIGHEST_PORT)
        elif key not in self._holders:
            self._holders[key] = label
        elif not may_collide:
            cause = f"port {named(self._holders[key])} already has the number {number}"
            report.error(PORT_COLLISION, at.child("static"), cause, "choose another number")


def _check_cni_arguments(report: Report, network: Network, seen: set[str], at: Path) -> None:
    for name, value in sorted(network.cni.args.items()):
        if name in seen:
            cause = f"another network of the group already has the CNI argument {named(name)}"
            report.error(DUPLICATE, at.child(name), cause, "set it once")
        seen.add(name)
        if ";" in name or ";" in value:
            cause = f"CNI argument {named(name)} has a semicolon, which separates arguments"
            report.error(INVALID, at.child(name), cause, "remove the semicolon")
