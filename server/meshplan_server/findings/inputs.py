"""The inputs that rules declare.

Each function stands for one input. It gives an entry of `not_checked` for every part of the input
that is missing and that bears on the change.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from meshplan.v1 import unread_pb2 as pb
from meshplan.v1.conclusion_pb2 import NotChecked
from meshplan.v1.fit_pb2 import FIT_VERDICT_FITS, FIT_VERDICT_UNSPECIFIED
from meshplan.v1.job_pb2 import Job
from meshplan.v1.task_pb2 import Task
from meshplan_server.base.text import quote
from meshplan_server.callers import gateways, intentions
from meshplan_server.callers.entries import is_only_of_gateways
from meshplan_server.callers.graph import Mesh
from meshplan_server.callers.model import PROXIED, Way
from meshplan_server.cluster import capabilities
from meshplan_server.nomad.job_types import runs_on_every_node
from meshplan_server.nomad.versions import Trait
from meshplan_server.plan import JobUpdate
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.task_start import drivers
from meshplan_server.task_start.group import GroupStart

if TYPE_CHECKING:
    from meshplan_server.findings.displaced import AnyNodeLost, NodesLeave
    from meshplan_server.findings.placement import Replayed
    from meshplan_server.routes.traffic import Traffic

# Each fact that an input below asks for. A fact that is not listed bears on every change.
_ROOM = (pb.FACT_NODES, pb.FACT_ALLOCATIONS)
_PREEMPTION = (pb.FACT_SCHEDULER, pb.FACT_PRIORITIES)
_SWITCHES = (pb.FACT_SCHEDULER, pb.FACT_SCHEDULER_SWITCHES)
_REFUSALS = (pb.FACT_NAMESPACES, pb.FACT_NODE_POOLS, pb.FACT_SERVER_LIMITS, *_SWITCHES)
_OF_THE_MESH = (pb.FACT_OTHER_JOBS, pb.FACT_CONFIG_ENTRIES, pb.FACT_INTENTION_CHECKS)
_OF_THE_JOB = (pb.FACT_VERSIONS, pb.FACT_DEPLOYMENT, pb.FACT_VOLUMES)
_DECLARED = (*_ROOM, pb.FACT_WAITING_JOBS, *_PREEMPTION, *_REFUSALS, *_OF_THE_MESH, *_OF_THE_JOB)


def whatever_the_change(unread: Sequence[pb.Unread]) -> list[NotChecked]:
    """The outages, which no answer may pass over, and the facts that no input asks for."""
    entries = zip(unread, worded(unread), strict=True)
    return [entry for given, entry in entries if entry.required or given.fact not in _DECLARED]


def driver_schemas(group: GroupStart) -> Iterator[NotChecked]:
    """What each driver accepts. The `config` of a task that already runs has been accepted."""
    running = {task.name: task for task in group.previous.group.tasks} if group.previous else {}

    def is_edited(task: Task) -> bool:
        old = running.get(task.name)
        return not old or (old.driver, old.config) != (task.driver, task.config)

    unknown = (task for task in group.group.tasks if not drivers.is_checked(task.driver))
    for driver in dict.fromkeys(task.driver for task in unknown if is_edited(task)):
        yield NotChecked(
            code="driver-not-checked",
            what=f"whether driver {quote(driver)} accepts its config",
            why="meshplan does not know this driver",
            fix="try the task on a client that has the driver",
            group=group.group.name,
        )


def lookups(group: GroupStart) -> Iterator[NotChecked]:
    """The cluster's answers to the lookups that the running allocations do not make already."""
    entries = (one for one in group.lookup_outcomes if isinstance(one, NotChecked))
    return iter({entry.SerializeToString(): entry for entry in entries}.values())


def versions(group: GroupAnalysis) -> list[NotChecked]:
    """The job's earlier versions, from which its running allocations may have started.

    A rule that declares this is also run over those versions, to find what never took effect.
    """
    return _missing(group.job.cluster.unread, [pb.FACT_VERSIONS], not group.job.will_stop)


def deployment(group: GroupAnalysis) -> list[NotChecked]:
    return _missing(group.job.cluster.unread, [pb.FACT_DEPLOYMENT], not group.job.will_stop)


def names(job: Replayed) -> list[NotChecked]:
    """The cluster's node pools. Whether its namespace exists is a part of `namespace`."""
    update = job.update
    is_submitted = update.changes and not update.will_stop
    return _missing(update.cluster.unread, [pb.FACT_NODE_POOLS], is_submitted)


def namespace(update: JobUpdate) -> list[NotChecked]:
    """The job's namespace. It has taken the drivers and network modes that the job runs with."""
    name = update.job.namespace
    unread = [one for one in update.cluster.unread if name in (one.names or [name])]
    if not (unread and update.changes and update.desired):
        return []
    taken = _drivers_and_modes(update.current) if update.current else set()
    return _missing(unread, [pb.FACT_NAMESPACES], not _drivers_and_modes(update.desired) <= taken)


def server_limits(update: JobUpdate) -> list[NotChecked]:
    """They matter only to a job that grows, or that starts to use Vault."""
    if not (update.cluster.unread and update.desired):
        return []
    old, new = update.current or Job(), update.desired
    counts = [sum(group.count for group in job.groups) for job in (old, new)]
    grows = update.target.has(Trait.LIMITS_TOTAL_COUNT) and counts[1] > max(counts[0], 1)
    bears = grows or (_uses_vault(new) and not _uses_vault(old))
    return _missing(update.cluster.unread, [pb.FACT_SERVER_LIMITS], bears)


def scheduler(update: JobUpdate) -> list[NotChecked]:
    """Whether the scheduler is paused, and whether it rejects jobs."""
    return _missing(update.cluster.unread, _SWITCHES, update.changes)


def room(job: Replayed) -> Iterator[NotChecked]:
    """The nodes, what runs on them, and the volumes that the job names."""
    update, has_volumes = job.update, any(group.volumes for group in job.update.job.groups)
    if not _asks_for_room(update):
        return
    facts = (*_ROOM, pb.FACT_VOLUMES) if has_volumes else _ROOM
    if missing := _missing(update.cluster.unread, facts, True):
        yield from missing
        return
    for name, outcome in job.outcomes.items():
        if outcome.verdict == FIT_VERDICT_UNSPECIFIED:
            yield NotChecked(
                code="fit-not-known",
                what="whether the rollout fits",
                why="; ".join(outcome.notes) or "too little is known of the cluster",
                fix="plan against the whole cluster, or try the first pass with `nomad job plan`",
                group=name,
            )


def waiting_jobs(job: Replayed) -> list[NotChecked]:
    """The jobs that wait for room. They matter only if the rollout needs room that it frees."""
    matters = any(outcome.needs_freed_room for outcome in job.outcomes.values())
    return _missing(job.update.cluster.unread, [pb.FACT_WAITING_JOBS], matters)


def preemption(job: Replayed) -> list[NotChecked]:
    """The scheduler's settings and the jobs' priorities. They matter only if room is short."""
    is_short = any(
        outcome.evictions or outcome.verdict not in (FIT_VERDICT_FITS, FIT_VERDICT_UNSPECIFIED)
        for outcome in job.outcomes.values()
    )
    return _missing(job.update.cluster.unread, _PREEMPTION, is_short)


def room_for_successors(plan: NodesLeave | AnyNodeLost) -> Iterator[NotChecked]:
    """What decides where the allocations of a node can go, beside the nodes and their load."""
    what = "whether the groups on the nodes find room"
    sides = [one.group.side.group for one in plan.groups]
    is_short = any(one.verdict != FIT_VERDICT_FITS or one.evictions for one in plan.groups)
    for entry in (
        *_missing(plan.unread, [pb.FACT_VOLUMES], any(group.volumes for group in sides)),
        *_missing(plan.unread, _PREEMPTION, is_short),
        *_missing(plan.unread, [pb.FACT_VERSIONS, pb.FACT_DEPLOYMENT], True),
    ):
        entry.what = what
        yield entry
    for one in plan.groups:
        if one.verdict == FIT_VERDICT_UNSPECIFIED:
            yield NotChecked(
                code="fit-not-known",
                what="whether the group finds room",
                why="; ".join(one.notes) or "too little is known of the cluster",
                fix="plan against the whole cluster",
                job=plan.outages.mesh.members[one.group.site.job].summary,
                group=one.group.name,
            )


def scheduler_for_successors(plan: NodesLeave | AnyNodeLost) -> Iterator[NotChecked]:
    for entry in _missing(plan.unread, _SWITCHES, True):
        entry.what = "whether scheduling is paused"
        yield entry


def callers(plan: NodesLeave | AnyNodeLost) -> Iterator[NotChecked]:
    """The other jobs and Consul's config entries. They matter only if a service goes down."""
    if any(one.running_before and not one.fewest_running for one in plan.groups):
        facts = [pb.FACT_OTHER_JOBS, pb.FACT_CONFIG_ENTRIES]
        unread = (one for one in plan.unread if one.cause != pb.UNREAD_CAUSE_NOT_ASKED)
        what = "who else calls the services that go down"
        for entry in worded(one for one in unread if one.fact in facts):
            entry.what = what
            yield entry
        if plan.outages.mesh.has_unreadable_jobs:
            why = "meshplan cannot read some of the running jobs"
            yield NotChecked(code="incomplete-mesh", what=what, why=why)


def other_jobs(mesh: Mesh) -> Iterator[NotChecked]:
    """The jobs that stay as they are. They matter only if the change edits a call or a service."""
    if not (mesh.unread or mesh.has_unreadable_jobs):
        return
    is_edited = mesh.new_calls() or mesh.withdrawn_offers() or mesh.writes_config_entries()
    yield from _other_jobs(mesh) if is_edited else ()


def routed_jobs(traffic: Traffic) -> Iterator[NotChecked]:
    """The same jobs, whose routers and middlewares matter if the change edits a route's tags."""
    yield from _other_jobs(traffic) if traffic.is_edited else ()


def _other_jobs(jobs: Mesh | Traffic) -> Iterator[NotChecked]:
    yield from _missing(jobs.unread, [pb.FACT_OTHER_JOBS], True)
    if jobs.has_unreadable_jobs:
        yield NotChecked(
            code="incomplete-mesh",
            what="whether the change cuts a call or a route of every other job",
            why="some jobs could not be read",
            fix="mend the errors that are shown for them",
        )


def config_entries(mesh: Mesh) -> Iterator[NotChecked]:
    """Consul's config entries. They bear only on the calls that a proxy makes."""
    if not (mesh.unread or mesh.consul.unreadable):
        return
    kept = {offer.identity for offer in mesh.after.every_offer()}
    takes_a_service_away = any(
        offer.way is Way.DIRECTLY and offer.identity not in kept
        for offer in mesh.before.every_offer()
    )
    is_edited = (
        takes_a_service_away
        or any(call.kind in PROXIED for call in mesh.new_calls())
        or any(one.old_protocol != one.call.protocol for one in gateways.listeners(mesh))
    )
    unread = [one for one in mesh.unread if takes_a_service_away or not is_only_of_gateways(one)]
    yield from _missing(unread, [pb.FACT_CONFIG_ENTRIES], is_edited)
    for entry in mesh.consul.unreadable if is_edited or mesh.consul.is_edited else ():
        yield NotChecked(
            code="config-entries-not-read",
            what="whether Consul's intentions and routes allow the calls",
            why=f"a config entry could not be read: {entry}",
            fix="mend the entry, or give it in a form that `consul config write` takes",
        )


def intention_checks(mesh: Mesh) -> list[NotChecked]:
    """Consul's own decisions. They matter only for a call that the intentions leave open."""
    unread = [one for one in mesh.unread if one.fact == pb.FACT_INTENTION_CHECKS]
    rulings = (ruling for _, ruling in intentions.changed_rulings(mesh)) if unread else ()
    return worded(unread[:1]) if any(ruling.is_open for ruling in rulings) else []


def _asks_for_room(update: JobUpdate) -> bool:
    """Even an update in place must fit, and an unchanged system job starts on any new node."""
    places = any(group.counts.place or group.counts.destructive for group in update.groups)
    return not update.will_stop and (update.changes or places or runs_on_every_node(update.job))


def _drivers_and_modes(job: Job) -> set[tuple[str, str]]:
    return {(use.kind, use.name) for use in capabilities.used_by(job)}


def _uses_vault(job: Job) -> bool:
    return any(task.HasField("vault") for group in job.groups for task in group.tasks)


def _missing(
    unread: Sequence[pb.Unread], facts: Sequence[pb.Fact.ValueType], bears_on_the_change: bool
) -> list[NotChecked]:
    return worded(one for one in unread if bears_on_the_change and one.fact in facts)


def worded(unread: Iterable[pb.Unread]) -> list[NotChecked]:
    if not (given := list(unread)):
        return []
    from meshplan_server.cluster import facts  # a plan with no cluster does not load the table

    return [facts.not_checked(one) for one in given]
