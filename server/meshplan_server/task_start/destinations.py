"""Every address that a service hands out: its own, its checks', and its sidecar's."""

import enum
from collections.abc import Iterator
from typing import NamedTuple

from meshplan.v1.service_pb2 import Check
from meshplan_server.base.text import quote
from meshplan_server.nomad import mesh
from meshplan_server.registrations.addresses import advertised_mode
from meshplan_server.registrations.client_faults import address_fault, check_mode, check_title
from meshplan_server.registrations.declared import Declared, port_number
from meshplan_server.registrations.placement import Number, Port
from meshplan_server.schema.paths import Path

_LOOPBACK = ("", "127.0.0.1", "localhost")
# An `address` that starts like one of these is the node's own.
_OF_THE_NODE = ("${attr.unique.network.ip-address}", "${NOMAD_IP_", "${NOMAD_HOST_IP_")


class Role(enum.Enum):
    """Who is given an address."""

    SERVICE = enum.auto()  # the callers that look the service up
    CHECK = enum.auto()
    SIDECAR = enum.auto()  # which forwards calls from the mesh
    EXPOSED_PATH = enum.auto()  # the sidecar again, for one path
    LISTENER = enum.auto()  # the callers of an exposed path


class Destination(NamedTuple):
    """An address and a port at which something of the allocation is expected to listen."""

    role: Role
    service: Declared
    title: str  # who goes there, in words
    at: Path  # the field that gives the port
    mode: str  # whose address it is, in the words of `address_mode`: host, alloc or driver
    number: Number
    label: str = ""  # of the port, if the job names it and does not write the number
    check: Check | None = None
    check_at: Path | None = None

    @property
    def written(self) -> str:
        """The port as a message shows it."""
        value = self.at.read(self.service.placement.job)
        return quote(value) if isinstance(value, str) else str(value)

    def changed_to(self, port: str) -> str:
        """The edit that sends it to another port."""
        field, block = self.at[-1], "service" if self.at.parent == self.service.at else "check"
        owner = f"the {block}'s " if field == "port" else ""
        return f'change {owner}"{field}" to {port}'


def port_of(service: Declared, label: str) -> Port | None:
    placement, task = service.placement, service.task
    if label in placement.labels:
        return placement.ports[label]
    return placement.task_ports(task).get(label) if task else None


def destinations_of(service: Declared) -> Iterator[Destination]:
    """Those that the job settles. A service that a client cannot register has none."""
    spec = service.spec
    if address_fault(service, None):
        return
    for index, check in enumerate(spec.checks):
        if check.type != "script" and not address_fault(service, index):
            check_at = service.at.child("checks", index)
            owner = check_at if check.port else service.at
            title = f"{check_title(check)} of {service.title}"
            found = _at(Role.CHECK, service, title, owner, check_mode(service, check))
            if found:
                yield found._replace(check=check, check_at=check_at)
    own = _at(Role.SERVICE, service, service.title, service.at, spec.address_mode or "auto")
    if spec.connect.HasField("sidecar_service"):
        yield from _of_the_sidecar(service, own)
    elif own and not mesh.gateway_kind(spec):
        yield own


def _at(role: Role, service: Declared, title: str, owner: Path, mode: str) -> Destination | None:
    """Where the `port` of a service or a check leads."""
    address, at = service.spec.address, owner.child("port")
    if address and not address.startswith(_OF_THE_NODE):
        return None
    if mode == "auto":
        mode = "host" if address else advertised_mode(service.task)
    mode = mode.removesuffix("_ipv6")
    label = service.certain(at.read(service.placement.job)) or ""
    if port := port_of(service, label):
        if mode == "driver" and label not in service.placement.labels:
            return None  # the deprecated `port_map` gives the container's own port
        number = {"host": port.value, "driver": port.to}.get(mode, port.inside)
        return Destination(role, service, title, at, mode, number, label)
    written = port_number(label)
    return Destination(role, service, title, at, mode, written) if written else None


def _of_the_sidecar(service: Declared, own: Destination | None) -> Iterator[Destination]:
    """Unless a sidecar is told a port, Consul gives it the one that its service registers."""
    proxy = service.spec.connect.sidecar_service.proxy
    at = service.at.child("connect", "sidecar_service", "proxy")
    title = f"the sidecar of {service.title}"
    if proxy.local_service_address in _LOOPBACK:
        if number := proxy.local_service_port:
            port_at = at.child("local_service_port")
            yield Destination(Role.SIDECAR, service, title, port_at, "alloc", number)
        elif own:
            yield own._replace(role=Role.SIDECAR, title=title, mode="alloc")
    of_checks = {(check.path, check.port) for check in service.spec.checks if check.expose}
    for index, path in enumerate(proxy.expose.paths):
        title = f"exposed path {quote(path.path)} of {service.title}"
        path_at, number = at.child("expose", "paths", index), path.local_path_port
        port_at = path_at.child("local_path_port")
        found = Destination(Role.EXPOSED_PATH, service, title, port_at, "alloc", number)
        # The server makes the path of an exposed check, from the service's own port.
        if own and (path.path, path.listener_port) in of_checks and own.number == number:
            found = found._replace(at=own.at, label=own.label)
        yield found
        if port := port_of(service, path.listener_port):
            port_at, label = path_at.child("listener_port"), path.listener_port
            yield Destination(Role.LISTENER, service, title, port_at, "host", port.value, label)
