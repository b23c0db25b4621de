"""Why a Nomad client cannot build a service's registration, although the server took the job."""

import re
from collections.abc import Callable, Iterator

from meshplan.v1.service_pb2 import Check
from meshplan.v1.task_pb2 import Task
from meshplan_server.base.remembered import remembered
from meshplan_server.base.spelling import Guesses, did_you_mean
from meshplan_server.base.text import quote
from meshplan_server.nomad import environment
from meshplan_server.nomad.services import DRIVERS_WITHOUT_ADDRESS
from meshplan_server.registrations.addresses import ip_version, split_host_port
from meshplan_server.registrations.declared import Declared, Fault, port_number
from meshplan_server.registrations.placement import UNKNOWN, Placement
from meshplan_server.schema import values
from meshplan_server.schema.paths import Path

_NAME = "[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
# Variables whose value is unknown, and always holds a dot or a colon.
_DOTTED = UNKNOWN + r"\$\{NOMAD_(?:ALLOC_NAME\}|HOST_IP_)"


def client_faults(service: Declared) -> Iterator[Fault]:
    """Any one of them fails all the services of the same group or task, which go in one batch."""
    spec = service.spec
    own = address_fault(service, None)
    if own:
        yield own
    if service.in_nomad:
        return  # the rest is Consul's, and Nomad's own checks find their address as they run
    yield from _tagged_addresses(service)
    yield from _exposed_paths(service)
    for index, check in enumerate(spec.checks):
        if check.type != check.type.lower():
            cause = f"the type of {check_title(check)} is {quote(check.type)}"
            at = service.at.child("checks", index, "type")
            yield Fault(at, cause, f"write {quote(check.type.lower())}")
        elif check.type != "script":
            fault = address_fault(service, index)
            if fault and not (own and fault.at == own.at):
                yield fault


def nomad_check_faults(service: Declared) -> Iterator[Fault]:
    """Nomad's own checks find their address as they run, so a fault there fails only the check."""
    for index in range(len(service.spec.checks)) if service.in_nomad else ():
        fault = address_fault(service, index)
        if fault and fault.at.parent != service.at:  # else the service itself is not registered
            yield fault._replace(cause=f"a check of {service.title} can never pass: {fault.cause}")


def check_title(check: Check) -> str:
    """Leaves out the name that Nomad makes up, which tells nothing."""
    is_named = check.name and not check.name.startswith('service: "')
    return f"check {quote(check.name)}" if is_named else f"the {check.type.lower()} check"


def check_mode(service: Declared, check: Check) -> str:
    """A check does not take its service's address mode, only an address that is spelled out."""
    return check.address_mode or ("auto" if service.spec.address else "host")


def address_fault(service: Declared, check_index: int | None) -> Fault | None:
    """Of the service itself, or of one of its checks."""
    spec = service.spec
    check = None if check_index is None else spec.checks[check_index]
    at = service.at if check_index is None else service.at.child("checks", check_index)
    mode = check_mode(service, check) if check else spec.address_mode or "auto"
    if mode != "auto" and (found := _mode_fault(service, mode)):
        whose = f"{check_title(check)} has" if check else "it has"
        cause = f"{whose} address_mode {quote(mode)}, {found[0]}"
        return Fault(at.child("address_mode"), cause, found[1])
    if check and check.port:
        subject = f"port {quote(check.port)} of {check_title(check)}"
        fault = _port_fault(service, check.port, mode, at, subject)
    else:
        fault = _port_fault(service, spec.port, mode, service.at, f"port {quote(spec.port)}")
    if fault or not check or mode != "driver":
        return fault
    label = check.port or spec.port
    if (port := service.placement.ports.get(label)) and not port.to:
        cause = (
            f'{check_title(check)} has address_mode "driver", which takes the "to" of port '
            f"{quote(label)}, and that has none"
        )
        fix = 'give the check the number of the port inside the container, or remove "address_mode"'
        return Fault(at.child("address_mode"), cause, fix)
    return None


def _mode_fault(service: Declared, mode: str) -> tuple[str, str] | None:
    """The cause and the fix."""
    task, networks = service.task, service.placement.group.networks
    if service.spec.address and service.certain(service.spec.address) != "":
        return 'and the service sets "address"', 'remove "address_mode", or the "address"'
    if mode == "driver" and not task:
        fix = 'use "alloc" on a bridge, or move the service into its task'
        return "and a group's service has no driver", fix
    if mode == "driver" and task and task.driver in DRIVERS_WITHOUT_ADDRESS:
        return f"and the {task.driver} driver gives a task no address", 'remove "address_mode"'
    if mode.startswith("alloc") and (not networks or networks[0].mode in ("", "host", "none")):
        fix = 'remove "address_mode", or set mode = "bridge" in the group\'s network'
        return "which needs a bridge or CNI network", fix
    return None


def _port_fault(service: Declared, written: str, mode: str, at: Path, subject: str) -> Fault | None:
    placement, task = service.placement, service.task
    if written in placement.labels:
        return None
    at, label = at.child("port"), service.certain(written)
    if label is None:
        if not re.search(_DOTTED, service.filled(written)):
            return None
        return Fault(at, f"{subject} holds more than a port", "write the port's label")
    if not label or label in placement.labels:
        return None
    has_address = mode == "auto" and service.spec.address
    number = port_number(label)
    if number is not None and (number > 0 or has_address):
        return None
    if task and label in placement.task_ports(task):
        if mode == "driver" and not _may_map(task, label):
            cause = f'{subject} is not in the task\'s "port_map", where address_mode "driver" looks'
            return Fault(at, cause, "write the number of the port inside the container")
        if not has_address:
            return None
    if number is not None:
        return Fault(at, f"{subject} is not above zero", 'name a port, or remove "port"')
    return Fault(at, f"{subject} is not a port of its group's network", _declare(service, written))


def _may_map(task: Task, label: str) -> bool:
    if task.driver != "docker":
        return True
    mapped = repr(values.load_all(task.config).get("port_map"))
    return label in mapped or "${" in mapped


@remembered
def _all_labels(placement: Placement) -> set[str]:
    return set(placement.ports).union(*map(placement.task_ports, placement.group.tasks))


@remembered
def _guesses(_: Placement) -> Guesses:
    return Guesses()


def _declare(service: Declared, label: str) -> str:
    placement = service.placement
    if label in _all_labels(placement):
        return "move the port to the group's first network block, which alone is read"
    if "${" in label or port_number(label) is not None:
        return "write the label of a port of the group's network"
    guess = did_you_mean(label, placement.labels) if _guesses(placement).allow(label) else ""
    return guess or f"add port {quote(label)} to the group's network block"


def _exposed_paths(service: Declared) -> Iterator[Fault]:
    for index, path in enumerate(service.spec.connect.sidecar_service.proxy.expose.paths):
        label = service.certain(path.listener_port)
        if label is None or label in service.placement.labels:
            continue
        at = service.at.child("connect", "sidecar_service", "proxy", "expose", "paths", index)
        cause = (
            f"a path is exposed on {quote(path.listener_port)}, which is not the label of a port "
            "of its group's network"
        )
        yield Fault(at.child("listener_port"), cause, _declare(service, path.listener_port))


def _tagged_addresses(service: Declared) -> Iterator[Fault]:
    for tag, written in sorted(service.spec.tagged_addresses.items()):
        text = service.certain(written)
        if text is None:
            continue
        parts = split_host_port(text)
        if (not parts[1] or port_number(parts[1]) is not None) if parts else ip_version(text) == 4:
            continue
        cause = f"tagged address {quote(tag)} is neither an IPv4 address nor a host and a port"
        fix = 'add a numeric port, as in "db.example:5432" or "[2001:db8::1]:5432"'
        yield Fault(service.at.child("tagged_addresses", tag), cause, fix)


def node_variables_in_name(service: Declared) -> list[str]:
    """Those of a service with a sidecar, whose task and port the server names without any node."""
    if "${" not in service.spec.name or not service.spec.connect.HasField("sidecar_service"):
        return []
    names = environment.REFERENCE.findall(service.spec.name)
    return [name for name in names if name.startswith(("attr.", "meta.", "node."))]


def name_fault(
    service: Declared, is_unset: Callable[[str], bool] = lambda _: False
) -> Fault | None:
    """A task fails if its service's name, once filled in, is no DNS label. A group's is let by.

    `is_unset` tells which of Nomad's own variables the task surely lacks.
    """
    task, written = service.task, service.spec.name
    if not task or "${" not in written:
        return None
    at = service.at.child("name")
    for name in environment.REFERENCE.findall(written):
        if is_unset(name):
            cause = f"its name keeps the text of {quote(name)}, which is not set"
            return Fault(at, cause, "use a variable that the task has, or write the name out")
        if "." not in name and not name.startswith("NOMAD_") and name not in task.env:
            cause = f"its name is checked before templates run, when {quote(name)} is not set"
            return Fault(at, cause, 'set the variable in the task\'s "env", or write the name out')
    text = service.filled(written)
    # The shortest that a value could be which is unknown, or which only the client may have.
    shortest = re.sub(rf"{UNKNOWN}?\$\{{[^{{}}]*\}}", "a", text).replace(UNKNOWN, "")
    if re.fullmatch(_NAME, shortest) and not re.search(_DOTTED, text):
        return None
    cause = "its name, once filled in, is not 1 to 63 letters, digits and inner dashes"
    return Fault(at, cause, "keep the variable in a tag or in meta instead")
