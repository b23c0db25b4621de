"""The rules for services, in a group and in its tasks."""

import re

from meshplan.v1.service_pb2 import Check, Service
from meshplan.v1.task_pb2 import Task
from meshplan_server.nomad import environment, formats
from meshplan_server.nomad.services import DRIVERS_WITHOUT_ADDRESS
from meshplan_server.schema.paths import Path
from meshplan_server.validation import checks, connect, credentials
from meshplan_server.validation.report import (
    CONFLICT,
    DUPLICATE,
    INVALID_NAME,
    NOT_ALLOWED,
    UNKNOWN_PORT,
    Report,
    named,
)
from meshplan_server.validation.scope import GroupScope

_DNS_LABEL = re.compile(r"(?!-)[A-Za-z0-9-]{1,63}(?<!-)")
_KINDS = ("", "api-gateway", "ingress-gateway", "mesh-gateway", "terminating-gateway")
# Nomad files a group's services under this task name, so they can clash with such a task's.
_NO_TASK = "group"
_Labels = tuple[dict[str, None], dict[str, None]]  # the ports of a task, and of its group
_BY_DRIVER = 'set address_mode = "driver"'
_USE_A_LABEL = "declare a port with that number in the group's network block, and write its label"


def check_services(report: Report, scope: GroupScope) -> None:
    roster = _Roster(report)
    for index, service in enumerate(scope.group.services):
        at = scope.at.child("services", index)
        roster.add(service, _NO_TASK, at)
        _check_service(report, service, at)
        checks.check_address_mode(report, service.address_mode, at, in_task=False)
        checks.check_group_checks(report, scope, service, at)
    connect.check_mesh(report, scope)
    for index, task in enumerate(scope.group.tasks):
        _check_task_services(report, scope, roster, task, scope.at.child("tasks", index))


class _Roster:
    """The services of one group, which must differ from each other but share a provider."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._seen: set[tuple[str, str, str]] = set()
        self._provider = ""

    def add(self, service: Service, task: str, at: Path) -> None:
        name, port, provider = service.name, service.port, service.provider
        # Within a task, Nomad compares the name and the port run together.
        key = (task, name, port) if task == _NO_TASK else (task, name + port, "")
        if key in self._seen:
            cause = f"there is already a service {named(name)} with the same port"
            fix = "give one of the two another name or port"
            self._report.error(DUPLICATE, at.child("name"), cause, fix)
        self._seen.add(key)
        if self._report.one_of(at, "provider", provider, ("consul", "nomad")):
            self._provider = self._provider or provider
            if provider != self._provider:
                cause = f"this service uses {provider}, and another in the group {self._provider}"
                fix = "give all of a group's services the same provider"
                self._report.error(CONFLICT, at.child("provider"), cause, fix)


def _check_service(report: Report, service: Service, at: Path) -> None:
    _check_name(report, service.name, at)
    mode = service.address_mode
    if mode != "auto":
        modes = ("auto", *checks.address_modes(report))
        if report.one_of(at, "address_mode", mode, modes) and service.address:
            cause = f"the service has an address, so address_mode cannot be {named(mode)}"
            report.error(CONFLICT, at.child("address_mode"), cause, "keep one of the two")
    report.one_of(at, "on_update", service.on_update, checks.ON_UPDATE)
    if service.provider == "consul":
        report.one_of(at, "kind", service.kind, _KINDS)
        credentials.check_cluster(report, "Consul", service.cluster, at)
    if service.HasField("identity"):
        credentials.check_service_identity(report, service.identity, at.child("identity"))
    for index, check in enumerate(service.checks):
        checks.check_check(report, service, check, at.child("checks", index))


def _check_name(report: Report, name: str, at: Path) -> None:
    # Nomad takes each variable for seven good characters, and looks again when the task starts.
    if _DNS_LABEL.fullmatch(environment.REFERENCE.sub("x" * 7, name)):
        return
    cause = f"{named(name)} cannot be the name of a service"
    if not report.is_written(at.child("name")):
        cause += "; Nomad made it from the names of the job, the group and the task"
    fix = "name it with 1 to 63 letters, digits and dashes, and no dash at either end"
    report.error(INVALID_NAME, at.child("name"), cause, fix)


def _check_task_services(
    report: Report, scope: GroupScope, roster: _Roster, task: Task, task_at: Path
) -> None:
    own = dict.fromkeys(port.label for net in task.resources.networks for port in net.ports)
    labels = (own, scope.port_labels)
    for index, service in enumerate(task.services):
        at = task_at.child("services", index)
        roster.add(service, task.name, at)
        _check_service(report, service, at)
        checks.check_address_mode(report, service.address_mode, at, in_task=True)
        if service.task not in ("", task.name):
            cause = f"a service in task {named(task.name)} cannot belong to another task"
            report.error(NOT_ALLOWED, at.child("task"), cause, "remove it, or move the service")
        if service.HasField("connect"):
            cause = "only a group's service can have a connect block"
            report.error(
                NOT_ALLOWED, at.child("connect"), cause, "move the service up to the group"
            )
        by_driver = _has_own_address(scope, task) and not service.address
        is_number = formats.signed(service.port) is not None
        if service.port and not (is_number and service.address_mode == "driver"):
            for_a_number = f"{_BY_DRIVER}, or {_USE_A_LABEL}" if by_driver else _USE_A_LABEL
            _check_label(report, labels, service.port, at.child("port"), for_a_number)
        report.unique(at, "checks", service.checks, "a check")
        for position, check in enumerate(service.checks):
            here = at.child("checks", position)
            checks.check_address_mode(report, check.address_mode, here, in_task=True)
            if check.expose:
                cause = "only a check of a group's service can be exposed"
                report.error(
                    NOT_ALLOWED, here.child("expose"), cause, "move the service to the group"
                )
            if check.type in checks.NEED_A_PORT:
                # The checks of a Nomad service refuse that mode.
                allowed = by_driver and service.provider != "nomad"
                _check_port_of_check(report, labels, service, check, here, by_driver=allowed)


def _has_own_address(scope: GroupScope, task: Task) -> bool:
    """Whether address_mode "driver" finds an address. A task in its group's network has none."""
    is_shared = any(network.mode not in ("", "host") for network in scope.group.networks)
    return task.driver not in DRIVERS_WITHOUT_ADDRESS and not is_shared


def _check_port_of_check(
    report: Report, labels: _Labels, service: Service, check: Check, at: Path, *, by_driver: bool
) -> None:
    port = check.port or service.port
    number = formats.signed(port)
    if number is None:
        if check.port:  # the service's own label has been looked up already
            _check_label(report, labels, port, at.child("port"))
    elif check.address_mode != "driver":
        cause = f"the check would use port number {number}, where it needs a label"
        fix = f"{_USE_A_LABEL}, or {_BY_DRIVER} in the check" if by_driver else _USE_A_LABEL
        report.error(UNKNOWN_PORT, at.child("port"), cause, fix)
    else:
        report.at_least(at, "port", number, 1)


def _check_label(
    report: Report, labels: _Labels, label: str, path: Path, for_a_number: str = _USE_A_LABEL
) -> None:
    own, shared = labels
    if label not in own and label not in shared:
        cause = f"neither the group nor the task has a port {named(label)}"
        fix = for_a_number if label.isdigit() else "declare it in the group's network block"
        report.unknown(path, cause, label, own or shared, fix, UNKNOWN_PORT)
