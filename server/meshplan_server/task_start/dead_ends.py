"""Says why nothing of a job listens at an address that it hands out, and how to mend that."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from meshplan.v1.service_pb2 import Check
from meshplan_server.base.remembered import remembered
from meshplan_server.base.text import quote
from meshplan_server.nomad.versions import Trait
from meshplan_server.registrations.addresses import advertised_mode
from meshplan_server.registrations.declared import Fault, port_number
from meshplan_server.registrations.placement import Number, Port
from meshplan_server.task_start.destination_use import seems_unused
from meshplan_server.task_start.destinations import Destination, Role, destinations_of, port_of
from meshplan_server.task_start.group import GroupStart
from meshplan_server.task_start.listeners import Listener, Listeners, Network, listeners_of

# The fix of each one looks through all the tasks of its group.
_MOST_DEAD_ENDS = 100
_PORTS_OF_AGENTS = (4646, 8200, 8500, 8501)  # Nomad, Vault and Consul, which the node may run
_NOT_EXPOSED = '"expose" does nothing unless the path starts with a slash'
_GRPC_HEALTH = 'path = "/grpc.health.v1.Health/Check" and protocol = "http2"'


class _Why(NamedTuple):
    cause: str  # it follows the destination's title
    fix: str


class DeadEnd(NamedTuple):
    destination: Destination
    fault: Fault


@remembered
def dead_ends(group: GroupStart) -> list[DeadEnd]:
    """The destinations that are called, and at which no task of the group can answer."""
    found = list(islice(_dead_ends(group), _MOST_DEAD_ENDS))
    return [] if found and listeners_of(group).has_unknown_ports else found


def is_cut_by_the_change(group: GroupStart, dead: Destination) -> bool:
    """Whether the group's previous version had this destination, and could answer there."""
    return (dead.title, dead.label or dead.number) in _answered_before(group)


@remembered
def _answered_before(group: GroupStart) -> set[tuple[str, Number]]:
    if not group.previous:
        return set()
    old = GroupStart(group.previous)
    every = (one for service in old.services for one in destinations_of(service))
    answered = (one for one in every if not _why_dead(listeners_of(old), one))
    return {(one.title, one.label or one.number) for one in answered}


def _dead_ends(group: GroupStart) -> Iterator[DeadEnd]:
    """What a check already shows is not said again of its service."""
    for service in group.services:
        listeners, of_checks = listeners_of(group), set()
        for destination in destinations_of(service):
            address = destination.mode, destination.number
            if destination.role is Role.SERVICE and address in of_checks:
                continue
            if (why := _why_dead(listeners, destination)) and not seems_unused(destination):
                at = destination.check_at or destination.at
                yield DeadEnd(destination, Fault(at, f"{destination.title} {why.cause}", why.fix))
                of_checks.add(address)


def _why_dead(listeners: Listeners, destination: Destination) -> _Why | None:
    role, mode = destination.role, destination.mode
    if role is Role.LISTENER:
        return _passes_the_listener(listeners, destination)
    if mode == "driver" and not destination.number:
        return _has_no_port(listeners, destination)
    if any(listeners.reached_by(destination)):
        if role in (Role.SIDECAR, Role.EXPOSED_PATH):
            return _forwards_to_the_host_side(listeners, destination)
        if check := destination.check:
            find = _waits_for_a_listener if check.expose else _goes_to_loopback
            return find(listeners, destination)
        return None
    return _reaches_no_task(listeners, destination)


def _reaches_no_task(listeners: Listeners, destination: Destination) -> _Why | None:
    if listeners.mode == "none":
        if listeners.side.target.has(Trait.NETWORK_MODE_NONE_FAILS):
            return None  # the allocation does not even start
        cause = 'cannot reach its task: the group\'s network has mode "none"'
        return _Why(cause, 'set mode = "bridge" in the group\'s network')
    label, port = listeners.port_at(destination)
    meant = listeners.meant_by(destination, label) if port or destination.mode != "host" else None
    if meant and (meant.network is Network.NONE or _has_left(listeners, meant)):
        task = f"task {quote(meant.task.name)}"
        fix = f'take "network_mode" out of the config of {task}'
        if listeners.mode == "host" and label not in (*meant.published, ""):
            fix += f', and list {quote(label)} in its "ports"'
        return _Why(f'cannot reach {task}, whose "network_mode" cuts it off', fix)
    if meant and port:
        return _is_not_published(listeners, destination, meant, label, port)
    if destination.mode == "driver":
        return _has_no_address(destination)
    return _is_on_the_host(listeners, destination)


def _has_left(listeners: Listeners, listener: Listener) -> bool:
    return listeners.mode != "host" and listener.network is not Network.GROUP


def _has_no_port(listeners: Listeners, destination: Destination) -> _Why | None:
    owner = listeners.owner(destination)
    if destination.check or not owner or not owner.is_a_container:
        return None
    lack = f'takes the "to" of port {destination.written}, and that has none'
    if destination.service.spec.address_mode == "driver":
        cause = f'is registered with no port: address_mode "driver" {lack}'
        return _Why(cause, "give the service the number of the port inside the container")
    if owner.network is Network.UNKNOWN:
        return None
    cause = (
        f"is registered with no port: {owner.task.driver} advertises the container, which {lack}"
    )
    if owner.network is Network.CONTAINER and destination.label not in owner.holder.published:
        return _Why(cause, f'give port {destination.written} a "to"')
    return _Why(cause, 'set address_mode = "host" on the service')


def _has_no_address(destination: Destination) -> _Why:
    cause = 'address_mode "driver" finds none for a container without a network of its own'
    if destination.check:
        fix = 'remove "address_mode", and name a port of the group\'s network by its label'
        return _Why(f"gets the host's address, not the allocation's: {cause}", fix)
    fix = 'make it a service of the group, with address_mode = "alloc"'
    return _Why(f"is registered with no address: {cause}", fix)


def _is_on_the_host(listeners: Listeners, destination: Destination) -> _Why | None:
    """For a number that is no port of the group. It may be meant for a program outside the job."""
    check, label = destination.check, listeners.label_mapped_to(destination.number)
    if not label and not check:
        return None
    if not label and check and listeners.mode == "host" and (check.port or listeners.only_wait):
        return None
    where = f"port {destination.written} of the host, not of the allocation"
    if not check:
        return _Why(f"is registered with {where}", destination.changed_to(quote(label)))
    if check.expose:
        return _Why(f"goes to {where}: {_NOT_EXPOSED}", _exposing(check))
    return _Why(f"goes to {where}", _way_in(listeners, destination, check, label))


def _by_label(destination: Destination, label: str) -> str:
    """The edit that has a check use a label. A sidecar needs its service to keep the number."""
    spec = destination.service.spec
    if destination.at.parent == destination.check_at or spec.connect.HasField("sidecar_service"):
        return f"set port = {quote(label)} on the check"
    return destination.changed_to(quote(label))


def _way_in(listeners: Listeners, destination: Destination, check: Check, label: str) -> str:
    if label:
        return _by_label(destination, label)
    if listeners.mode == "host":
        return (
            'declare a port with that number as its "to", list its label in the task\'s "ports", '
            "and write the label here"
        )
    has_sidecar = destination.service.spec.connect.HasField("sidecar_service")
    if has_sidecar and check.type in ("http", "grpc"):
        return _exposing(check)
    return 'set address_mode = "alloc" on the check, and have the task listen on every address'


def _exposing(check: Check) -> str:
    settings = [] if check.expose else ["expose = true"]
    if not check.path:
        settings.append(_GRPC_HEALTH)
    elif not check.path.startswith("/"):
        settings.append(f"path = {quote('/' + check.path)}")
    fix = f"set {' and '.join(settings)} on the check"
    has_a_number = port_number(check.port) is not None
    return f'{fix}, and remove its "port"' if has_a_number else fix


def _waits_for_a_listener(listeners: Listeners, destination: Destination) -> _Why | None:
    """For a check with `expose`, whose own port is there for the sidecar to listen on."""
    service, check, label = destination.service, destination.check, destination.label
    port = port_of(service, label)
    if not check or not port or check.path.startswith("/") or port.inside != port.value:
        return None
    used = {one.number for one in destinations_of(service) if one.role is not Role.CHECK}
    if port.value in used or label == service.spec.port:
        return None
    tasks = listeners.by_name.values()
    if any(one.told.inner_side(label) or one.told.host_side(label, port) for one in tasks):
        return None
    cause = f"goes to port {quote(label)}, on which the sidecar does not listen: {_NOT_EXPOSED}"
    return _Why(cause, _exposing(check))


def _is_not_published(
    listeners: Listeners, destination: Destination, meant: Listener, label: str, port: Port
) -> _Why | None:
    if _may_be_meant_for_the_host(listeners, destination, meant, label, port):
        return None
    verb = "goes to" if destination.check else "is registered with"
    opening = f"{verb} port {quote(label)}, on which nothing listens: task {quote(meant.task.name)}"
    if meant.network is Network.HOST:
        cause = "is on the host's network, where no port is mapped, and is not told the host's side"
        return _Why(f"{opening} {cause}", _unmapping(meant, label, port))
    cause = 'has a network of its own, and does not list the port in "ports"'
    return _Why(f"{opening} {cause}", _publishing(meant, destination, label, port))


def _may_be_meant_for_the_host(
    listeners: Listeners, destination: Destination, meant: Listener, label: str, port: Port
) -> bool:
    """Whether a static port may be left unpublished so as to register a program outside the job."""
    if not isinstance(port.value, int) or port.to or meant.told.inner_side(label):
        return False
    is_left_out = meant.network is Network.CONTAINER and bool(meant.published)
    is_an_agents = port.value in _PORTS_OF_AGENTS
    return listeners.only_wait or (is_left_out and (is_an_agents or not destination.check))


def _unmapping(meant: Listener, label: str, port: Port) -> str:
    if not port.to:
        return f'take "port_map" out of the config of task {quote(meant.task.name)}'
    fix, group = f'take "to" off port {quote(label)}', meant.start.side.group
    if isinstance(port.value, int):
        return fix
    fix += ", and have the task listen on the number that Nomad gives it"
    if group.count > 1 or group.update.canary:
        return fix  # with a static port, each allocation would need a node of its own
    return f"{fix}; or give port {quote(label)} static = {port.to}"


def _publishing(meant: Listener, destination: Destination, label: str, port: Port) -> str:
    service, check = destination.service, destination.check
    fix = f'add {quote(label)} to "ports" in the config of task {quote(meant.task.name)}'
    if label not in service.placement.labels:
        return f"move the port to the group's network block, and then {fix}"
    mode = service.spec.address_mode or "auto"
    is_by_driver = (advertised_mode(service.task) if mode == "auto" else mode) == "driver"
    if check and is_by_driver and port.to and not (service.in_nomad or service.spec.address):
        return f'set address_mode = "driver" on the check; or {fix}'
    if not isinstance(port.inside, int) and not meant.told.inner_side(label):
        return f'{fix}, and give the port a "to" if the task listens on a fixed number'
    return fix


def _goes_to_loopback(listeners: Listeners, destination: Destination) -> _Why | None:
    """A check that has a number for its port is given no host, and so calls its agent's own."""
    service, (label, port) = destination.service, listeners.port_at(destination)
    if destination.mode != "host" or destination.label or service.spec.address or not port:
        return None
    declared = (one for network in service.placement.group.networks for one in network.ports)
    if not any(one.label == label and one.host_network in ("", "default") for one in declared):
        return None  # a host network of the client's may be loopback
    reached = listeners.reached_by(destination)
    if any(one.network is not Network.CONTAINER for one in reached):
        return None
    cause = (
        f"goes to port {destination.written} of localhost, and a container publishes its ports "
        "only on the node's address"
    )
    return _Why(cause, _by_label(destination, label))


def _forwards_to_the_host_side(listeners: Listeners, destination: Destination) -> _Why | None:
    """A sidecar is inside the group's network, where a port's number on the host means nothing."""
    label, port = listeners.port_at(destination)
    if not port or listeners.mode == "host" or listeners.label_mapped_to(destination.number):
        return None
    if port.inside == port.value:
        return None
    if not destination.label and listeners.any_is_told(destination.number):
        return None
    cause = f"forwards calls to the host's side of port {quote(label)}, not to {port.to}"
    if destination.role is Role.SIDECAR:
        fix = f"set local_service_port = {port.to} in the sidecar's proxy block"
        return _Why(f"{cause}, so calls through the mesh fail", fix)
    return _Why(cause, destination.changed_to(str(port.to)))


def _passes_the_listener(listeners: Listeners, destination: Destination) -> _Why | None:
    """Nomad has the sidecar listen on the host's number of a port, whatever the port's `to` is."""
    service = destination.service
    port, path = port_of(service, destination.label), destination.at.parent
    if not port or port.inside == port.value or listeners.mode != "bridge":
        return None
    # A task that listens on the `to` itself answers in the sidecar's place.
    local_port = path.read(service.placement.job).local_path_port
    forwarded = {one.number for one in destinations_of(service)}
    if port.to == local_port or port.to in forwarded or listeners.any_is_told(port.to):
        return None
    cause = (
        f"cannot be reached: port {destination.written} leads to {port.to}, and the sidecar "
        "listens on the port's number on the host"
    )
    return _Why(cause, f'take "to" off port {destination.written}')
