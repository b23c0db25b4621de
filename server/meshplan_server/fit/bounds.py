"""Proofs that a group finishes whatever nodes are picked, for it and for the job's other groups."""

from collections import Counter
from collections.abc import Callable

from meshplan_server.fit.amounts import cannot_be_crowded_out
from meshplan_server.fit.placing import GroupFitter
from meshplan_server.fit.replay import GroupReplay, Replay
from meshplan_server.fit.resources import ResourceAsk, Usage, minus, plus
from meshplan_server.fit.room import PLENTY, NodeRoom
from meshplan_server.fit.work import Running


def surely_finishes(replay: Replay, group: GroupReplay) -> bool:
    """Whether the group is proved to finish from here, and to evict nothing on the way.

    False means only that there is no proof.
    """
    # Even a placement that the group can do without may evict.
    spare = group.fitter.work.spare
    spare = 0 if spare and group.fitter.has_victims else spare
    if group.is_done or (spare and group.has_enough):
        return True
    if group.fitter.work.claims:  # these rule nodes out as the rollout goes on
        return False
    # Its canaries are promoted only when every other group has placed its own.
    for other in replay.groups if group.is_canarying else ():
        if other is not group and not _has_room(replay, other, len(other.canaries_due)):
            return False
    if _has_room(replay, group, group.placements_left - spare):
        return True
    return (
        len(group.missing) <= len(group.canaries_due) + len(group.canaries)
        and all(_hands_over(replay, group.fitter, old) for old in group.olds)
        and _has_room(replay, group, len(group.canaries_due))
    )


def _hands_over(replay: Replay, fitter: GroupFitter, old: Running) -> bool:
    """Whether the successor fits in the old allocation's room, which no other can take first."""
    room, held, layout = old.room, old.usage, replay.layout
    if not room:
        return False
    layout.count(fitter.name, room, -1)
    against = fitter.disqualification(room, old.number) or fitter.of_limits(layout, room)
    layout.count(fitter.name, room, 1)
    if against:
        return False
    new, doubt = room.try_beside(minus(layout.load(room), held), fitter.ask)
    if not new or doubt or new.cpu > held.cpu or new.memory > held.memory or new.disk > held.disk:
        return False
    static = [port for port in new.ports if port.number]
    return (
        len(new.ports) <= len(held.ports)
        and set(static) <= set(held.ports)
        and set(new.devices) <= set(held.devices)
        and len(new.cores) <= len(held.cores)
    )


def _has_room(replay: Replay, group: GroupReplay, own: int) -> bool:
    """Whether `own` more placements fit, even if the old allocations give up no room."""
    if not own:
        return True
    fitter = group.fitter
    others = [one for one in replay.groups if one is not group and one.placements_left]
    if sum(not limit.is_per_node for limit in fitter.limits) > 1:
        return False
    numbers = {0}
    if fitter.differs_by_index:
        numbers = {*group.canaries_due, *group.missing, *(one.number for one in group.olds)}
    asks = [fitter.ask, *(one.fitter.ask for one in others)]
    everyone = own + sum(one.placements_left for one in others)

    def to_fill(room: NodeRoom) -> int:
        """How many placements, of the largest kind, it takes before the group fits no more."""
        if any(ask.cores for ask in asks) or not _divides(fitter):
            return 1
        return _places(room, replay.layout.load(room), fitter.ask, asks)

    def left_by_others(room: NodeRoom) -> int:
        load = _at_its_fullest(replay, fitter, room, others)
        usage, doubt = room.try_beside(load, fitter.ask) if load else (None, None)
        if not load or not usage or doubt:
            return 0
        return _places(room, load, fitter.ask, asks[:1]) if _divides(fitter) else 1

    return all(
        _adds_up(replay, fitter, number, to_fill, everyone, beside_others=False)
        or _adds_up(replay, fitter, number, left_by_others, own, beside_others=True)
        for number in numbers
    ) or cannot_be_crowded_out(replay, group, own)


def _adds_up(
    replay: Replay,
    fitter: GroupFitter,
    number: int,
    places: Callable[[NodeRoom], int],
    wanted: int,
    *,
    beside_others: bool,
) -> bool:
    """Whether the `places` of the nodes add up to `wanted`, within any distinct_property limit.

    If `beside_others`, the placements of other groups that count towards that limit are left room.
    """
    layout = replay.layout
    shared = next((limit for limit in fitter.limits if not limit.is_per_node), None)
    of_others = sum(
        other.placements_left
        for other in (replay.groups if beside_others and shared else ())
        if shared and other.fitter is not fitter and other.fitter.name in shared.groups
    )
    used: Counter[object] = Counter()
    for room in fitter.candidates(number):
        placement = fitter.try_on(layout, room, number, evicting=False)
        if placement.refusal:
            continue
        found = places(room)
        if shared:
            key = shared.key(room)
            taken = layout.counts.get(key, 0) + used[key] + of_others
            found = max(min(found, shared.most - taken), 0)
            used[key] += found
        if (wanted := wanted - found) <= 0:
            return True
    return False


def _divides(fitter: GroupFitter) -> bool:
    """Whether plain division tells how many of the group's allocations fit on a node."""
    return fitter.ask.is_divisible and not any(limit.is_per_node for limit in fitter.limits)


def _places(room: NodeRoom, load: Usage, ask: ResourceAsk, competing: list[ResourceAsk]) -> int:
    """How many placements it takes, at the least, before `ask` no longer fits on the node.

    `ask` fits beside `load` now. Each placement is taken to be as large as the largest of
    `competing`.
    """
    spare = [
        (room.cpu - load.cpu - ask.cpu, max(one.cpu for one in competing)),
        (room.memory - load.memory - ask.memory, max(one.memory for one in competing)),
        (room.disk - load.disk - ask.disk, max(one.disk for one in competing)),
        (room.most_allocations - load.allocations - 1, 1),
    ]
    if ask.ports:
        ports = max(room.spare_dynamic_ports(load) - len(ask.ports), 0)
        spare.append((ports, max(len(one.ports) for one in competing)))
    return 1 + min(free // each if each else PLENTY for free, each in spare)


def _at_its_fullest(
    replay: Replay, fitter: GroupFitter, room: NodeRoom, others: list[GroupReplay]
) -> Usage | None:
    """The node's load if the other groups put all they can there. None if they can fill it."""
    load = replay.layout.load(room)
    for other_group in others:
        other = other_group.fitter
        refusal = None if other.differs_by_index else other.disqualification(room, 0)
        if refusal and refusal.is_certain:
            continue
        if any(limit.is_per_node and other.name in limit.groups for limit in fitter.limits):
            return None
        usage, _ = room.try_beside(Usage(), other.ask)
        if not usage:
            continue
        own, theirs = fitter.ask, other.ask
        if (own.cores and theirs.cores) or (own.devices and theirs.devices):
            return None
        caps = [
            limit.most
            for limit in other.limits
            if limit.is_per_node and limit.refusal.is_certain and other.name in limit.groups
        ]
        has_static_port = any(port.number and not port.ignores_collision for port in theirs.ports)
        if has_static_port and room.has_one_address:
            caps.append(1)
        for _ in range(min([other_group.placements_left, *caps])):
            load = plus(load, usage)
            if load.memory > room.memory or load.cpu > room.cpu:
                return None
    return load
