"""Turns a planned update into the work of a replay, and replays it."""

from collections.abc import Iterator
from itertools import count, islice

from meshplan.v1.fit_pb2 import FIT_VERDICT_BLOCKS, FIT_VERDICT_DEPENDS
from meshplan.v1.plan_pb2 import (
    FATE_IN_PLACE,
    FATE_REPLACED,
    FATE_UNKNOWN,
    FATE_UNTOUCHED,
)
from meshplan_server.base.remembered import remembered
from meshplan_server.cluster.volumes import source_of
from meshplan_server.fit.claims import claims_of
from meshplan_server.fit.deployments import (
    downgraded_in,
    halt_of,
    is_held_back,
    weigh_the_deployment,
)
from meshplan_server.fit.edits import edits_for
from meshplan_server.fit.launches import replay_launch
from meshplan_server.fit.open_fates import open_fates
from meshplan_server.fit.outcome import GroupFit, RuledOut
from meshplan_server.fit.passes import Passes
from meshplan_server.fit.placing import GroupFitter, fitters_of, layout_of
from meshplan_server.fit.resources import Usage, ask_of
from meshplan_server.fit.room import NodeRoom, rooms_of
from meshplan_server.fit.stopping import stopping_by_room
from meshplan_server.fit.system import counted_twice
from meshplan_server.fit.verdicts import outcomes
from meshplan_server.fit.work import GroupWork, JobWork, Running
from meshplan_server.nomad.job_types import launches_children, runs_on_every_node
from meshplan_server.plan import GroupUpdate, JobUpdate
from meshplan_server.plan.cohorts import Cohort
from meshplan_server.plan.node_reconciler import has_distinct_property
from meshplan_server.plan.reasons import (
    BY_ITS_NODE,
    COUNTED_TWICE,
    NOT_RUN_AGAIN,
    PAST_THE_LIMIT,
    STILL_STOPPING,
    Reason,
)
from meshplan_server.plan.rollout import max_parallel

_MOST_ALLOCATIONS = 100_000
_MOST_GROUPS_EDITED = 5
_LEAVING_ITS_NODE = (Reason.NODE_INFEASIBLE, Reason.NODE_EXCLUDED, Reason.NODE_INELIGIBLE)


def replay(update: JobUpdate) -> dict[str, GroupFit]:
    """The outcome of each group that is to run any allocation, by the group's name."""
    if update.will_stop or not update.cluster.nodes:
        return {}
    if launches_children(update.job) and not _obstacle(update):
        return replay_launch(update)
    if not (job := _placements_of(update)):
        notes = [f"it is not replayed, because {_obstacle(update)}"]
        return {one.name: GroupFit(notes=notes) for one in update.groups if _wanted(update, one)}
    assert update.after
    found = outcomes(job, fitters=_fitters(update))
    for group in update.groups:
        if group.name in found:
            weigh_the_deployment(update, group, found[group.name])
            found[group.name].open_fates = open_fates(update, group, found.values())
    stuck = (FIT_VERDICT_BLOCKS, FIT_VERDICT_DEPENDS)
    blocked = [one for one in job.groups if one.name in found and found[one.name].verdict in stuck]
    for work in blocked[:_MOST_GROUPS_EDITED] if job.is_whole and work_of(update) else ():
        outcome = found[work.name]
        outcome.edits = edits_for(job, work, outcome, update.after.written.job)
    return found


def refusals_of(update: JobUpdate) -> dict[str, str]:
    """What the nodes have against the allocations' updates, by ID, as `reconcile` takes it."""
    return _refused_in_place(update) | dict.fromkeys(_past_the_limit(update), PAST_THE_LIMIT)


def _past_the_limit(update: JobUpdate) -> Iterator[str]:
    """The IDs of a system job's allocations whose successors distinct_property leaves out."""
    is_limited = runs_on_every_node(update.job) and any(
        one.new and has_distinct_property(one.new) for one in update.groups
    )
    if not (is_limited and (job := _placements_of(update))):
        return
    found = outcomes(job)
    for work in (one for one in job.groups if one.name in found):
        left = (one for one in found[work.name].left if one.refusal.kind == "distinct_property")
        rooms = {room for one in left for room in one.rooms}
        yield from (old.id for old in work.outdated if old.room in rooms)


def _refused_in_place(update: JobUpdate) -> dict[str, str]:
    """The allocations whose nodes refuse an update in place, by ID, each with the reason.

    It leaves out those whose nodes relent before it is their turn to be replaced.
    """
    if not any(one.counts.in_place for one in update.groups) or not (job := _placements_of(update)):
        return {}
    fitters = _fitters(update)
    layout, refused = layout_of(job, fitters, {}), {}
    for work in job.groups if runs_on_every_node(job.job) else ():
        for one in work.surplus:  # only the system scheduler stops these first
            layout.remove(work.name, one)
    layout.stopping = stopping_by_room(job)
    for fitter in fitters:
        for old, placement in fitter.first_tries(layout):
            if placement and placement.refusal and old.room and not placement.usage:
                refusal = fitter.explained(layout, old.room, placement.refusal)
                refused[old.id] = RuledOut(refusal, [old.room]).text
                is_crowded = old.room in layout.stopping
                if is_crowded and fitter.in_place(layout.once_stopped(), old).usage:
                    whose = layout.stopping[old.room].allocations[0].job_label(job.job.namespace)
                    refused[old.id] += f", while an allocation of {whose} {STILL_STOPPING} there"
                    if job.job.type == "sysbatch" and not fitter.has_victims:
                        refused[old.id] += NOT_RUN_AGAIN
    if runs_on_every_node(job.job):
        refused |= dict.fromkeys(counted_twice(job, fitters, refused), COUNTED_TWICE)
    elif refused:
        for allocation_id in Passes(job, fitters).updated_in_place_later():
            refused.pop(allocation_id, None)
    return refused


@remembered
def _fitters(update: JobUpdate) -> list[GroupFitter]:
    """The fitters are kept, so that the replay need not repeat the tries in place."""
    return fitters_of(job) if (job := _placements_of(update)) else []


def _wanted(update: JobUpdate, group: GroupUpdate) -> int:
    """How many allocations the group is to run, in the job itself or in each of its launches."""
    if group.new and launches_children(update.job):
        return group.new.group.count
    return group.allocs.wanted


def _obstacle(update: JobUpdate) -> str:
    """Why a replay would not show what Nomad does. It is empty if a replay would."""
    if update.job.HasField("multiregion"):
        return "each region has its own counts and datacenters"
    pools = update.cluster.node_pools
    if pools and (update.job.node_pool or "default") not in (*pools, "default", "all"):
        return "its node pool does not exist"
    if sum(_wanted(update, one) + one.allocs.running for one in update.groups) > _MOST_ALLOCATIONS:
        return f"it has more than {_MOST_ALLOCATIONS:,} allocations"
    for group in update.groups:
        if group.is_count_unknown:
            return "a count is not known"
        if group.allocs.meeting(FATE_UNKNOWN):
            return "it is not known which allocations are replaced"
    return ""


def work_of(update: JobUpdate) -> JobWork | None:
    """The input for a replay of the whole rollout, or None if that could not be seen to finish."""
    return None if any(halt_of(update, one) for one in update.groups) else _placements_of(update)


@remembered
def _placements_of(update: JobUpdate) -> JobWork | None:
    """The input for a replay of what Nomad will place, or None if a replay could tell nothing."""
    if update.will_stop or launches_children(update.job) or _obstacle(update):
        return None
    cluster = update.cluster
    rooms = rooms_of(cluster, update.target)
    groups = tuple(_group_work(update, one, rooms) for one in update.groups)
    is_new, attached = not update.before, _attached(update)
    job = JobWork(cluster, update.job, update.target, groups, is_new, cluster.is_whole, attached)
    return job._replace(downgraded=tuple(downgraded_in(update, job)))


def _attached(update: JobUpdate) -> dict[str, set[str]]:
    """The CSI volumes that the job's running allocations use, by node ID."""
    found: dict[str, set[str]] = {}
    for group in update.of_every_version:
        volumes = (
            [v for v in group.old.group.volumes.values() if v.type == "csi"] if group.old else []
        )
        for cohort in group.cohorts if volumes else ():
            for number, member in zip(cohort.indexes, cohort.members, strict=False):
                if cohort.condition.is_live:
                    sources = (source_of(volume, number) for volume in volumes)
                    found.setdefault(member.node_id, set()).update(sources)
    return found


def _group_work(update: JobUpdate, group: GroupUpdate, rooms: dict[str, NodeRoom]) -> GroupWork:
    job, side, per_node = update.job, group.side, runs_on_every_node(update.job)
    outdated: list[Running] = []
    current: list[Running] = []
    surplus: list[Running] = []
    placed_canaries: list[Running] = []
    progress, is_halted = group.allocs.progress, bool(halt_of(update, group))
    held: set[int] = set()
    finished: set[str] = set()
    stranded: set[str] = set()  # the nodes that keep an allocation, and would get no new one
    for cohort in group.allocs.cohorts:
        fate, is_live = cohort.fate, cohort.condition.is_live
        if is_held_back(cohort):
            # Which nodes a system job's one batch goes to is not known, so all of them are tried.
            (outdated if per_node else current).extend(_running(cohort, rooms) if is_live else ())
        elif fate in (FATE_IN_PLACE, FATE_REPLACED) or (
            per_node and cohort.reason in _LEAVING_ITS_NODE
        ):
            if fate != FATE_UNTOUCHED:
                outdated += _running(cohort, rooms)
        elif fate != FATE_UNTOUCHED:
            if cohort.reason is Reason.NODE_REFUSES:
                finished.update(one.node_id for one in cohort.members)
            surplus += _running(cohort, rooms) if is_live else ()
        elif is_live and cohort.condition.canary and progress.awaits_promotion and not is_halted:
            placed_canaries += _running(cohort, rooms)
        elif is_live:
            is_stranded = per_node and not cohort.condition.host.takes_allocations
            current += () if is_stranded else _running(cohort, rooms)
            stranded.update(one.node_id for one in cohort.members if is_stranded)
        elif per_node:
            finished.update(one.node_id for one in cohort.members)
        elif cohort.reason is not Reason.ENDED or not update.changes:
            held.update(cohort.indexes)
    outdated.sort(key=lambda one: one.number)
    held.update(one.number for one in (*outdated, *current))
    places = group.allocs.place - progress.urgent_canaries
    if is_halted and not per_node:  # there is only the first pass
        places = group.steps[0].counts.place + group.steps[0].counts.canary
    missing = tuple(islice((n for n in count() if n not in held), places))
    strategy = side.group.update
    canaries = strategy.canary if strategy.max_parallel else 0
    if per_node:
        missing = tuple(range(side.group.count if group.new else 0))
    if job.type != "sysbatch":
        finished.clear()
    return GroupWork(
        name=group.name,
        at=side.at if group.new else None,
        ask=ask_of(side.group, side.at, update.target),
        outdated=tuple(outdated),
        current=tuple(current),
        surplus=tuple(surplus),
        missing=missing,
        canaries=0 if progress.promoted else canaries,
        claims=claims_of(update, group, rooms),
        placed_canaries=tuple(placed_canaries),
        max_parallel=max_parallel(side) if job.type in ("service", "system") else 0,
        finished=frozenset(finished if outdated else finished | stranded),
    )


def _running(cohort: Cohort, rooms: dict[str, NodeRoom]) -> Iterator[Running]:
    in_place = cohort.fate == FATE_IN_PLACE or (
        cohort.fate == FATE_REPLACED and cohort.reason in BY_ITS_NODE
    )
    if not cohort.members:
        yield from (Running(str(one), one, None, Usage(), in_place) for one in cohort.indexes)
        return
    for number, member in zip(cohort.indexes, cohort.members, strict=True):
        room = rooms.get(member.node_id)
        usage = room.usages.get(member.id) if room else None
        yield Running(
            member.id,
            number,
            room if usage else None,
            usage or Usage(),
            in_place,
            not member.is_live,
        )
