"""Each group's outcome, whatever the job's type."""

from dataclasses import replace

from meshplan.v1.fit_pb2 import (
    FIT_STEP_CANARY,
    FIT_STEP_PROMOTION,
    FIT_VERDICT_DEPENDS,
    FIT_VERDICT_FITS,
    FIT_VERDICT_UNSPECIFIED,
)
from meshplan.v1.unread_pb2 import FACT_WAITING_JOBS
from meshplan_server.base.text import quote
from meshplan_server.fit import system
from meshplan_server.fit.bounds import surely_finishes
from meshplan_server.fit.draining import STILL_TO_MIGRATE, once_drained
from meshplan_server.fit.outcome import GroupFit, tally
from meshplan_server.fit.passes import Passes
from meshplan_server.fit.placing import GroupFitter, fitters_of
from meshplan_server.fit.replay import GroupReplay, Replay
from meshplan_server.fit.rivals import Rival, downgraded_of, takes_one_pass, waiting_for
from meshplan_server.fit.search import BUDGET, EndSearch
from meshplan_server.fit.stopping import stopping_by_room
from meshplan_server.fit.victims import name_evictions, weigh_miscounts
from meshplan_server.fit.work import JobWork
from meshplan_server.nomad.job_types import runs_on_every_node

_CANARIES_STAY_DUE = (
    "a node refuses the update in place in the first pass, so Nomad asks for canaries, and goes on"
    " waiting for them even if a later pass makes that update"
)


def outcomes(
    job: JobWork,
    budget: int = BUDGET,
    only: str | None = None,
    *,
    explained: bool = True,
    fitters: list[GroupFitter] | None = None,
) -> dict[str, GroupFit]:
    """The outcome of each group that is to run any allocation, or at least of the group `only`.

    Evictions are named only if every group is asked about.
    """
    if runs_on_every_node(job.job):
        return system.outcomes(job)
    found = _of_the_rollout(job, budget, only, explained, fitters or fitters_of(job))
    fitting = [name for name, one in found.items() if one.verdict == FIT_VERDICT_FITS]
    if fitting and (drained := once_drained(job)):
        later = _of_the_rollout(drained, budget, only, explained, fitters_of(drained))
        found |= {name: _with_the_drain(found[name], later[name]) for name in fitting}
    return found


def _with_the_drain(alone: GroupFit, drained: GroupFit) -> GroupFit:
    """The rollout fits alone. It is not known when the drain moves what, or if it is called off."""
    if drained.verdict == FIT_VERDICT_FITS:
        return alone
    is_known = drained.verdict != FIT_VERDICT_UNSPECIFIED
    return replace(
        drained,
        verdict=FIT_VERDICT_DEPENDS if is_known else FIT_VERDICT_UNSPECIFIED,
        notes=[STILL_TO_MIGRATE, *drained.notes],
        evictions=alone.evictions,
        evicts=alone.evicts,
        none_evicted=alone.none_evicted,
    )


def _of_the_rollout(
    job: JobWork, budget: int, only: str | None, explained: bool, fitters: list[GroupFitter]
) -> dict[str, GroupFit]:
    asked = [position for position, fitter in enumerate(fitters) if only in (None, fitter.name)]
    own = [*fitters, *downgraded_of(job)]
    search = EndSearch(job, [*own, *waiting_for(job, own)], budget, asked)
    found = {position: outcome_of(job, search, position, explained=explained) for position in asked}
    by_name = {fitters[position].name: outcome for position, outcome in found.items()}
    if only is None and job.is_whole:
        weigh_miscounts(job, search, found)
        name_evictions(job, search, found)
        _note_waits(job, own, by_name)
        _note_the_need_of_freed_room(job, search, found)
    return by_name


def _note_waits(job: JobWork, fitters: list[GroupFitter], found: dict[str, GroupFit]) -> None:
    """Notes the groups that finish although the first pass, and so Nomad's plan, finds no room."""
    if not (stopping_by_room(job) or any(one.outdated for one in job.groups)):
        return  # no later pass has more room
    for order in (fitters, fitters[::-1])[: len(job.groups)]:
        for group in (first := Passes(job, order)).play_one():
            if (outcome := found[group.fitter.name]).verdict == FIT_VERDICT_FITS:
                explain(first, group, stuck := GroupFit())
                outcome.waits = stuck.ruled_out
                if stuck.step == FIT_STEP_CANARY and all(old.in_place for old in group.olds):
                    # Once they are updated in place, no later pass places the missing canary.
                    outcome.verdict, outcome.waits = FIT_VERDICT_DEPENDS, []
                    outcome.step, outcome.ruled_out = stuck.step, stuck.ruled_out
                    outcome.notes.append(_CANARIES_STAY_DUE)


def _note_the_need_of_freed_room(
    job: JobWork, search: EndSearch, found: dict[int, GroupFit]
) -> None:
    """It is worked out only if the jobs that may take that room are not known."""
    if all(one.fact != FACT_WAITING_JOBS for one in job.cluster.unread):
        return
    for position, outcome in found.items():
        outcome.needs_freed_room = (
            outcome.verdict == FIT_VERDICT_FITS
            and not surely_finishes(search.start, search.start.groups[position])
            and not takes_one_pass(job, search.fitters)
        )


def outcome_of(job: JobWork, search: EndSearch, position: int, *, explained: bool) -> GroupFit:
    end = search.blocking.get(position) or search.finishing[position]
    group, is_open = end.groups[position], position in search.undecided
    outcome = GroupFit(wanted=group.fitter.work.wanted)
    outcome.decide(
        job,
        may_finish=is_open or position in search.finishing,
        may_block=is_open or position in search.blocking,
        doubts=search.doubts,
    )
    if outcome.verdict == FIT_VERDICT_UNSPECIFIED:
        return outcome
    outcome.reached = group.reached
    outcome.old_running = sum(not one.has_ended for one in group.olds)
    if outcome.verdict == FIT_VERDICT_DEPENDS:
        outcome.notes += _rivals_in(end)
    if outcome.verdict == FIT_VERDICT_DEPENDS and is_open:
        outcome.none_blocked = group.has_enough
        seen = "found room" if group.has_enough else "lacked room"
        outcome.notes.append(f"every replay {seen}, but there are too many choices to try them all")
    elif outcome.verdict == FIT_VERDICT_DEPENDS and not outcome.notes:
        outcome.notes.append("it finds room with some of Nomad's choices, and not with others")
    if explained and not group.has_enough:
        explain(end, group, outcome)
    return outcome


def _rivals_in(end: Replay) -> list[str]:
    """Says which rivals have taken room in this replay."""
    placed = (one.fitter for one in end.groups if len(one.missing) < len(one.fitter.work.missing))
    return list(dict.fromkeys(one.why for one in placed if isinstance(one, Rival)))


def explain(end: Replay, group: GroupReplay, outcome: GroupFit) -> None:
    """Writes where a group that has not finished stands, and what rules each node out."""
    if not (turn := group.turn()):
        outcome.step = FIT_STEP_PROMOTION
        names = ", ".join(quote(one.fitter.name) for one in end.groups if one.canaries_due)
        outcome.notes.append(f"promotion needs every group's canaries, and {names} lacks one")
        return
    outcome.step, outcome.number = turn.step, turn.number
    if turn.step == FIT_STEP_CANARY and not group.olds:
        outcome.notes.append(_CANARIES_STAY_DUE)
    placements = end.try_turn(group.fitter, turn, list(group.fitter.rooms.values()))
    outcome.ruled_out = tally(
        (room, group.fitter.explained(end.layout, room, placement.refusal))
        for room, placement in placements
        if placement.refusal
    )
