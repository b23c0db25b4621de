"""Leaves out the nodes that fit, but that Nomad cannot pick because others score higher.

Nomad draws a few nodes that fit, and takes the best of them. So a node is never picked unless the
rest of a draw can be made of nodes that score no higher. That tells only where few nodes fit.
"""

from collections.abc import Collection

from meshplan_server.fit.layout import Layout
from meshplan_server.fit.placing import GroupFitter, TrialPlacement
from meshplan_server.fit.resources import Usage, plus, total
from meshplan_server.fit.room import NodeRoom
from meshplan_server.fit.work import Scoring

Answers = list[tuple[NodeRoom, TrialPlacement]]
_ROUNDING = 1e-9


def without_the_outscored(fitter: GroupFitter, layout: Layout, answers: Answers) -> Answers:
    """It holds only while nothing has left a node, so that each load has only grown."""
    scoring, fitting = fitter.work.scoring, {room: one for room, one in answers if one.usage}
    if not scoring or len(fitting) < 2:
        return answers
    usages = [one.usage for one in fitting.values() if one.usage]
    # Several schedulers work at once, so this one may not yet see what the others have placed.
    spans = {
        room: _span(scoring, fitter, layout, room, placement.usage or usages[0])
        for room, placement in answers
        if placement.usage or room in layout.loads
    }
    surely_fitting = [room for room, placement in fitting.items() if not placement.refusal]
    return [
        (room, placement)
        for room, placement in answers
        if room not in fitting or _may_win(room, spans, surely_fitting, scoring.drawn)
    ]


def _may_win(
    room: NodeRoom,
    spans: dict[NodeRoom, tuple[float, float]],
    surely_fitting: Collection[NodeRoom],
    drawn: int,
) -> bool:
    best = spans[room][1] + _ROUNDING
    no_higher = sum(lowest <= best for lowest, _ in spans.values())
    return no_higher >= drawn or all(spans[other][0] <= best for other in surely_fitting)


def _span(
    scoring: Scoring, fitter: GroupFitter, layout: Layout, room: NodeRoom, usage: Usage
) -> tuple[float, float]:
    """The node's lowest and highest score, as the others' placements are seen or not."""
    assert fitter.on_each_node
    assert fitter.work.at
    job, alike = fitter.job.job, layout.counts.get(fitter.on_each_node.key(room), 0)
    name = fitter.work.at.read(job).name
    at_first = sum(
        a.task_group == name and a.is_of(job.namespace, job.id) for a in room.allocations
    )
    with_its_own = total([room.load, *[usage] * (alike - at_first)])
    loads = (plus(load, usage) for load in (with_its_own, layout.load(room)))
    scores = [_score(scoring, room, load, alike) for load in loads]
    return min(scores), max(scores)


def _score(scoring: Scoring, room: NodeRoom, load: Usage, alike: int) -> float:
    """How full the node would be, or how empty, with a penalty if the group has `alike` there."""
    free_shares = (1 - load.cpu / room.cpu, 1 - load.memory / room.memory)
    emptiness = min(max((sum(10**share for share in free_shares) - 2) / 18, 0), 1)
    of_the_load: float = emptiness if scoring.spreads else 1 - emptiness
    return (of_the_load - (alike + 1) / scoring.group_count) / 2 if alike else of_the_load
