"""Finds the addresses that a change leaves behind when it moves the port that a task listens on."""

from collections.abc import Iterator

from meshplan_server.base.text import first_few, quote
from meshplan_server.nomad import mesh
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.registrations.declared import Fault, port_number
from meshplan_server.registrations.placement import Number
from meshplan_server.schema.paths import Path
from meshplan_server.task_start.dead_ends import dead_ends
from meshplan_server.task_start.destinations import Destination, Role, destinations_of
from meshplan_server.task_start.group import GroupStart
from meshplan_server.task_start.listeners import Listener, Listeners, Network, listeners_of

# By convention a program listens on the port that one of these gives it. Other names that end in
# PORT are as often the port of something that it calls.
_OWN_PORT_VARIABLES = ("PORT", "HTTP_PORT", "LISTEN_PORT")
_MOST_NAMED = 3


def left_behind(new: GroupStart) -> Iterator[Fault]:
    """There is one fault for each field to edit, which names all that depend on the field."""
    previous = new.previous
    if not previous or _numbers(previous) == _numbers(new.side):
        return
    if not new.side.tasks.keys() <= previous.tasks.keys():
        return  # the new task may listen on the old port
    old = GroupStart(previous)
    before, now = listeners_of(old), listeners_of(new)
    if before.has_unknown_ports or now.has_unknown_ports:
        return
    earlier = {_identity(one): one for one in _destinations(old)}
    reported = {(one.destination.title, one.destination.at) for one in dead_ends(new)}
    titles: dict[tuple[Path, str, str], list[str]] = {}
    for destination in _destinations(new):
        was = earlier.get(_identity(destination))
        if was and (destination.title, destination.at) not in reported:
            fault = _port_moves(before, now, destination)
            fault = fault or _variable_disagrees(before, now, was, destination)
            if fault:
                titles.setdefault(fault, []).append(destination.title)
    for (at, cause, fix), who in titles.items():
        yield Fault(at, f"{cause} {first_few(list(dict.fromkeys(who)), _MOST_NAMED)}", fix)


def _numbers(side: GroupVersion) -> object:
    """All that can move, for telling quickly that nothing does."""
    tasks = side.group.tasks
    variables = [task.env.get(name) for task in tasks for name in _OWN_PORT_VARIABLES]
    return side.anywhere.ports, variables


def _destinations(group: GroupStart) -> Iterator[Destination]:
    for service in group.services:
        yield from (one for one in destinations_of(service) if one.role is not Role.LISTENER)


def _identity(destination: Destination) -> tuple[str, str, Number]:
    """It is the same in two versions if the job writes the same port for the same caller."""
    return destination.title, destination.mode, destination.label or destination.number


def _port_moves(before: Listeners, now: Listeners, destination: Destination) -> Fault | None:
    """For a number that the job writes, and that was a number of one of the group's ports."""
    number, is_on_the_host = destination.number, destination.mode == "host"
    if destination.label or now.label_mapped_to(number) or now.any_is_told(number):
        return None
    if is_on_the_host and now.port_at(destination)[1]:
        return None
    was_static = before.port_at(destination)[0] if is_on_the_host else ""
    label = was_static or before.label_mapped_to(number)
    if not (port := destination.service.placement.ports.get(label)):
        return None
    if not is_on_the_host and not isinstance(port.inside, int):
        # With no `to`, only a task that reads the port's variable leaves the old number.
        if not any(one.told.inner_side(label) for one in now.reached_by(destination)):
            return None
        fix = f"keep to = {number} on port {quote(label)}"
    elif is_on_the_host and port.inside == port.value:
        fix = destination.changed_to(quote(label))
    else:
        fix = destination.changed_to(quote(label) if was_static else str(port.inside))
    moved = port.value if was_static else port.inside
    where = moved if isinstance(moved, int) else "a dynamic port"
    cause = f"port {quote(label)} moves from {number} to {where}, but {number} is still used by"
    return Fault(destination.at, cause, fix)


def _variable_disagrees(
    before: Listeners, now: Listeners, was: Destination, destination: Destination
) -> Fault | None:
    """For a task whose own port variable gave the number at which the destination reached it."""
    reached = [one for one in now.reached_by(destination) if not mesh.is_proxy(one.task)]
    for listener in reached:
        earlier = before.by_name[listener.task.name]
        old, new = before.arrival(was, earlier), now.arrival(destination, listener)
        name = next((one for one in _OWN_PORT_VARIABLES if _number_in(earlier, one) == old), None)
        if not name or _number_in(listener, name) in (None, new) or not isinstance(new, int):
            continue
        label = destination.label or now.label_mapped_to(new)
        if any(one.told.number(new) or one.told.inner_side(label) for one in reached):
            return None
        if new != old and len(reached) > 1:
            return None  # the port may have been moved to another of the tasks
        value, task = quote(listener.task.env[name]), f"task {quote(listener.task.name)}"
        at = listener.start.at.child("env", name)
        if new != old:
            cause = f"env {name} of {task} stays {value}, but the task is now called on {new} by"
            return Fault(at, cause, f'set {name} = "{new}" in the env of {task}')
        cause = f"env {name} of {task} moves to {value}, but the old port is still used by"
        if not destination.label:
            return Fault(destination.at, cause, destination.changed_to(value))
        field = "static" if listener.network is Network.HOST else "to"
        return Fault(at, cause, f"give port {quote(label)} {field} = {value}")
    return None


def _number_in(listener: Listener, name: str) -> int | None:
    return port_number(listener.start.variables.value(name) or "")
