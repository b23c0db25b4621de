"""Rules about the groups on nodes that are drained or lost."""

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_INFO, SEVERITY_WARNING
from meshplan.v1.fit_pb2 import FIT_VERDICT_BLOCKS, FIT_VERDICT_DEPENDS
from meshplan.v1.plan_pb2 import REMEDY_AFTERWARDS
from meshplan.v1.unread_pb2 import Unread
from meshplan_server.base.text import first_few, plural, quote
from meshplan_server.callers.model import NOWHERE
from meshplan_server.cluster import ClusterState
from meshplan_server.displacement.forecast import Forecast
from meshplan_server.displacement.group_forecast import GroupForecast
from meshplan_server.displacement.losses import Loss
from meshplan_server.displacement.outages import Outages
from meshplan_server.findings import inputs
from meshplan_server.findings.left_behind import data_left_behind
from meshplan_server.findings.mesh_words import capped, describe, distinct, name_group
from meshplan_server.findings.refusals import END_THE_PAUSE
from meshplan_server.findings.remedies import commands
from meshplan_server.findings.rules import Concern, Fix, rule
from meshplan_server.fit import wording

_ROOM_ELSEWHERE = Fix("make room for it elsewhere; a plan that loses that one node says how")
_MOST_NAMES = 3
_ROOM = [inputs.room_for_successors]


class NodesLeave(NamedTuple):
    forecast: Forecast
    outages: Outages
    ways_to_fit: dict[GroupForecast, list[str]]
    cluster: ClusterState
    unread: Sequence[Unread]  # with that of each job

    @property
    def groups(self) -> list[GroupForecast]:
        return self.forecast.groups


class AnyNodeLost(NamedTuple):
    losses: Sequence[Loss]
    outages: Outages
    cluster: ClusterState
    unread: Sequence[Unread]  # with that of each job

    @property
    def groups(self) -> list[GroupForecast]:
        return [group for loss in self.losses for group in loss.groups]


@rule("displaced-while-paused", SEVERITY_ERROR, inputs=[inputs.scheduler_for_successors])
def while_paused(plan: NodesLeave | AnyNodeLost) -> Iterator[Concern]:
    """The evaluation broker is paused, so nothing on a drained or lost node gets a successor.

    The rest of the plan says what happens once an operator has ended the pause.
    """
    scheduler = plan.cluster.scheduler
    if scheduler and scheduler.pause_eval_broker:
        message = "scheduling is paused: no successor is placed until the evaluation broker runs"
        yield Concern(NOWHERE, message, END_THE_PAUSE)


@rule("displaced-group-ends-short", SEVERITY_ERROR, SEVERITY_WARNING, inputs=_ROOM)
def ends_short(plan: NodesLeave) -> Iterator[Concern]:
    """A group on a drained or lost node ends with fewer allocations than it has now.

    A drain stops an allocation even if no node can take its successor, and still reports that it is
    complete. It is an error for a service group, and a warning for batch work.
    """
    for one in plan.groups:
        if one.verdict != FIT_VERDICT_BLOCKS:
            continue
        had = len(one.group.kept)
        message = f"{_name(one)} ends with {one.running_after} of its {plural(had, 'allocation')}"
        fix = _make_room(plan, one)
        if one.is_a_service:
            yield Concern(one.group.site, message, fix)
            continue
        if set(map(id, one.displaced.drained)) & set(map(id, one.displaced.not_replaced)):
            command = commands.on_job("eval", one.group.job.job)
            text = f"let its work end first, or run `{command}` after the deadline to start it anew"
            fix = Fix(text, command, REMEDY_AFTERWARDS)
        yield Concern(one.group.site, message, fix, severity=SEVERITY_WARNING)


@rule("displaced-groups-compete", SEVERITY_WARNING, inputs=_ROOM, does_harm=True)
def groups_compete(plan: NodesLeave) -> Iterator[Concern]:
    """Service groups on a drained or lost node want the same room, and one of them must end short.

    Which one is Nomad's choice. Priority decides nothing unless preemption is on for services.
    """
    for rivals in plan.forecast.one_must_lose():
        names = first_few([_name(one) for one in rivals], _MOST_NAMES)
        yield Concern(
            rivals[0].group.site,
            f"there is not room for all of {names}: at least one of them ends short",
            Fix("make room for all of them first, as by adding a node"),
            related_jobs=distinct(one.group.site.job for one in rivals)[1:],
        )


@rule("displaced-group-may-end-short", SEVERITY_WARNING, SEVERITY_INFO, inputs=_ROOM)
def may_end_short(plan: NodesLeave) -> Iterator[Concern]:
    """A group on a drained or lost node may end short, depending on which nodes Nomad picks.

    It is information if the group fitted in every replay, but there were too many choices to try
    them all.
    """
    said = {one for rivals in plan.forecast.one_must_lose() for one in rivals}
    for one in plan.groups:
        if one.verdict == FIT_VERDICT_DEPENDS and one not in said:
            message = f"{_name(one)} may end short, as Nomad chooses"
            severity = SEVERITY_INFO if one.none_blocked else SEVERITY_WARNING
            yield Concern(one.group.site, message, _make_room(plan, one), severity=severity)


@rule("displaced-service-goes-down", SEVERITY_WARNING, inputs=[inputs.callers])
def service_goes_down(plan: NodesLeave) -> Iterator[Concern]:
    """No instance of a service runs, for a while or for good, when its node is drained or lost.

    A drain stops the old allocation as it places the new one, so a group of one always has a gap.
    """
    for one, outages in plan.outages.of(plan.groups).items():
        names = first_few([quote(outage.service) for outage in outages], _MOST_NAMES)
        subject = f"service {names}" if len(outages) == 1 else f"each of the services {names}"
        lasts = any(outage.lasts for outage in outages)
        verb = "may be" if one.verdict == FIT_VERDICT_DEPENDS and lasts else "is"
        how_long = "for good" if lasts else "until a successor is healthy"
        calls = [call for outage in outages for call in outage.calls]
        yield Concern(
            one.group.site,
            f"{subject} of {_name(one)} {verb} down {how_long}",
            Fix(_against_an_outage(one, lasts=lasts)),
            capped([describe(call) for call in calls]),
            related_jobs=distinct(call.site.job for call in calls),
        )


def _against_an_outage(one: GroupForecast, *, lasts: bool) -> str:
    if lasts or one.group.is_on_every_node:
        return "have it run on another node first, or choose a time when its callers can do without"
    if one.displaced.drained and one.group.side.group.migrate.max_parallel >= one.group.count > 1:
        return "lower its migrate.max_parallel to below its count, or accept the gap"
    return "if it can run on two nodes at once, have it do so first; otherwise accept the gap"


@rule("displaced-data-stays-behind", SEVERITY_WARNING)
def data_stays_behind(plan: NodesLeave) -> Iterator[Concern]:
    """A group's data stays on a drained or lost node, and its successor starts without it.

    That is so for a host volume or a container's mount that it writes to, and for a sticky
    `ephemeral_disk`. A disk with `migrate` is copied in a drain, but not from a lost node.
    """
    for one in plan.groups:
        if any(data_left_behind(one)):
            first = "copy the data, or move it to" if one.displaced.drained else "keep its data on"
            fix = Fix(f"if a successor needs it, {first} storage that other nodes reach")
            yield Concern(one.group.site, f"data of {_name(one)} stays on its node", fix)


@rule("displaced-group-evicts", SEVERITY_WARNING, SEVERITY_INFO, inputs=_ROOM)
def evicts(plan: NodesLeave) -> Iterator[Concern]:
    """A group on a drained or lost node finds room only by evicting jobs of lower priority.

    The same is said if a job that is not on the node evicts while the two compete for room. It is
    information if no replay evicted, but there were too many choices to try them all.
    """
    for one in plan.groups:
        if evicted := one.evictions:
            outcomes = plan.forecast.settled.outcomes
            demands = (*one.displaced.placements, *one.displaced.system_rollout)
            fits = [outcomes[demand] for demand in demands]
            fits = [fit for fit in fits if fit.evictions]
            verb = "evicts" if any(fit.evicts for fit in fits) else "may evict"
            verb = verb if fits else "competes for room with a group that may evict"
            is_unseen = bool(fits) and all(fit.none_evicted for fit in fits)
            yield Concern(
                one.group.site,
                f"{_name(one)} {verb} allocations of other jobs",
                Fix("if they must keep running, free room on the nodes first"),
                wording.evictions(evicted, one.group.job.job.namespace),
                SEVERITY_INFO if is_unseen else SEVERITY_WARNING,
            )


@rule("drain-waits-for-deadline", SEVERITY_WARNING, SEVERITY_INFO)
def drain_waits(plan: NodesLeave) -> Iterator[Concern]:
    """A group stays on a draining node until the deadline, which is one hour by default.

    A drain moves a service group only while fewer than its `migrate.max_parallel` are missing. At
    the deadline it stops all that is left at once. For batch work, which may end sooner, it is
    information.
    """
    for one in plan.groups:
        if one.waits_because:
            is_sure = one.is_a_service and one.verdict != FIT_VERDICT_DEPENDS
            message = f"{_name(one)} {'holds' if is_sure else 'may hold'} the drain to its deadline"
            first = "mend the cause" if one.is_a_service else "let its work end"
            fix = Fix(f"{first} first, or give the drain a -deadline that suits you")
            severity = SEVERITY_WARNING if one.is_a_service else SEVERITY_INFO
            yield Concern(one.group.site, message, fix, severity=severity)


@rule(
    "group-cannot-spare-a-node",
    SEVERITY_ERROR,
    SEVERITY_WARNING,
    SEVERITY_INFO,
    inputs=[inputs.room_for_successors, inputs.callers],
)
def cannot_spare_a_node(plan: AnyNodeLost) -> Iterator[Concern]:
    """A service group ends short if one node is lost, as `plan --lose any` finds.

    It is a warning if that depends on Nomad's choices, and information if the group fitted in every
    replay, but there were too many choices to try them all. Suppress it for a group that is known
    to live on one node.
    """
    by_group: dict[object, dict[int, list[tuple[Loss, GroupForecast]]]] = {}
    for loss in plan.losses:
        for one in loss.groups:
            if one.verdict in (FIT_VERDICT_BLOCKS, FIT_VERDICT_DEPENDS):
                unsure = SEVERITY_INFO if one.none_blocked else SEVERITY_WARNING
                severity = SEVERITY_ERROR if one.verdict == FIT_VERDICT_BLOCKS else unsure
                by_group.setdefault(one.group, {}).setdefault(severity, []).append((loss, one))
    for by_severity in by_group.values():
        worst = max(by_severity)
        found = by_severity[worst]
        nodes = _any_of([loss for loss, _ in found])
        verb, one = "ends" if worst == SEVERITY_ERROR else "may end", found[0][1]
        message = f"{_name(one)} {verb} short if {nodes} is lost"
        yield Concern(one.group.site, message, _ROOM_ELSEWHERE, severity=worst)
    yield from _evictions_at_a_loss(plan, told_of=by_group)


def _evictions_at_a_loss(plan: AnyNodeLost, told_of: Container[object]) -> Iterator[Concern]:
    by_group: dict[object, list[tuple[Loss, GroupForecast]]] = {}
    for loss in plan.losses:
        for one in loss.evicting:
            if one.group not in told_of:
                by_group.setdefault(one.group, []).append((loss, one))
    for found in by_group.values():
        one, nodes = found[0][1], _any_of([loss for loss, _ in found])
        message = f"{_name(one)} may evict another service, and leave it short, if {nodes} is lost"
        yield Concern(one.group.site, message, _ROOM_ELSEWHERE, severity=SEVERITY_WARNING)


def _any_of(losses: Sequence[Loss]) -> str:
    names = first_few([loss.node.label for loss in losses], _MOST_NAMES)
    return f"node {names}" if len(losses) == 1 else f"any one of the nodes {names}"


def _name(one: GroupForecast) -> str:
    return name_group(one.group.site)


def _make_room(plan: NodesLeave, one: GroupForecast) -> Fix:
    if ways := plan.ways_to_fit.get(one):
        return Fix(f"first {'; or '.join(ways)}; a replay then fits")
    if one.displaced.not_replaced:
        return Fix("remove what keeps Nomad from replacing it, or accept that it ends short")
    return Fix("first give it a node that takes it, or accept that it ends short")
