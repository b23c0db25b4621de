"""Proofs that rest on the sums of what many groups ask for, and of what the nodes have free."""

import math
from operator import mul, truediv

from meshplan_server.fit.placing import GroupFitter
from meshplan_server.fit.replay import GroupReplay, Replay
from meshplan_server.fit.resources import ResourceAsk, Usage
from meshplan_server.fit.room import PLENTY, NodeRoom

_Amounts = tuple[int, int, int, int, int]  # CPU, memory, disk, allocations and dynamic ports
_ROUNDING = 1e-9


def cannot_be_crowded_out(replay: Replay, group: GroupReplay, own: int) -> bool:
    """Whether all that may be placed before the group's last allocation is too little to stop it.

    To stop it, that must use up some amount on every node that could take it. Each amount is
    measured as a share of what all those nodes can spare of it, so that amounts can be compared.
    """
    fitter, layout = group.fitter, replay.layout
    if fitter.differs_by_index or not all(limit.is_per_node for limit in fitter.limits):
        return False
    before = [
        (one.fitter, own - 1 if one is group else one.placements_left) for one in replay.groups
    ]
    asked = [(_asked(other.ask), count) for other, count in before if count]
    totals = [sum(amounts[kind] * count for amounts, count in asked) for kind in range(5)]
    to_fill = [
        _to_fill(room, layout.load(room), fitter.ask)
        for room in fitter.candidates(0)
        if not fitter.try_on(layout, room, 0, evicting=False).refusal
    ]
    scarce = [kind for kind in range(5) if any(one[kind] <= totals[kind] for one in to_fill)]
    scales = [sum(min(one[kind], totals[kind] + 1) for one in to_fill) for kind in scarce]

    def shares(amounts: _Amounts) -> list[float]:
        return list(map(truediv, (amounts[kind] for kind in scarce), scales))

    def cost(needed: _Amounts) -> float:
        pairs = zip(scarce, shares(needed), strict=True)
        return min((one for kind, one in pairs if needed[kind] <= totals[kind]), default=math.inf)

    # Some placements close a node to it however small they are. They take the best nodes.
    closed = sum(count for other, count in before if _may_close_a_node(other, fitter))
    costs = sorted(map(cost, to_fill), reverse=True)[closed:]
    weights = (max(shares(amounts), default=0) for amounts, _ in asked)
    spent: float = sum(map(mul, weights, (count for _, count in asked)))
    return sum(costs) > spent + _ROUNDING


def exceed_the_room(replay: Replay, groups: list[GroupReplay]) -> bool:
    """Whether the groups together need more than is free on all the nodes that they may go to."""
    if any(one.olds or one.fitter.evictions.are_possible for one in replay.groups):
        return False
    needs = [(one.fitter.ask, len(one.missing) - one.fitter.work.spare) for one in groups]
    rooms = {room for one in groups for n in one.missing for room in one.fitter.candidates(n)}
    rooms -= groups[0].fitter.job.leaving.keys()
    return any(
        sum(getattr(ask, kind) * count for ask, count in needs)
        > sum(max(getattr(one, kind) - getattr(replay.layout.load(one), kind), 0) for one in rooms)
        for kind in ("cpu", "memory", "disk")
    )


def _asked(ask: ResourceAsk) -> _Amounts:
    return ask.cpu, ask.memory, ask.disk, 1, len(ask.ports)


def _to_fill(room: NodeRoom, load: Usage, ask: ResourceAsk) -> _Amounts:
    """How much more of each amount it takes before `ask`, which fits now, no longer does."""
    fastest = max((room.cores or {}).values(), default=0) if ask.cores else 0
    ports = room.spare_dynamic_ports(load) - len(ask.ports) if ask.ports else PLENTY
    return (
        max(room.cpu - load.cpu - ask.cpu - ask.cores * fastest, 0) + 1,
        room.memory - load.memory - ask.memory + 1,
        room.disk - load.disk - ask.disk + 1,
        room.most_allocations - load.allocations,
        max(ports, 0) + 1,
    )


def _may_close_a_node(other: GroupFitter, fitter: GroupFitter) -> bool:
    """Whether one allocation of `other` may take something of which `fitter` needs the only one."""
    static = {port.number for port in fitter.ask.ports if port.number}
    return bool(
        other.ask.cores  # their MHz are not in its ask
        or (other.ask.devices and fitter.ask.devices)
        or any(port.number in static for port in other.ask.ports)
        or any(other.name in limit.groups for limit in fitter.limits)
    )
