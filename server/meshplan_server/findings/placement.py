"""Rules about the cluster that a job is submitted to. They run only if some of it is given."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from meshplan.v1 import fit_pb2 as pb
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_INFO, SEVERITY_WARNING
from meshplan_server.base.advice import ADD_A_CONSTRAINT
from meshplan_server.base.spelling import did_you_mean
from meshplan_server.base.text import first_few, plural, quote
from meshplan_server.cluster import ClusterState
from meshplan_server.cluster.qualification import Qualification
from meshplan_server.cluster.refusals import strongest
from meshplan_server.findings import inputs
from meshplan_server.findings.rules import At, Concern, Fix, rule
from meshplan_server.fit import wording
from meshplan_server.fit.outcome import GroupFit
from meshplan_server.nomad.job_types import launches_children, runs_on_every_node
from meshplan_server.plan import JobUpdate
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.schema.paths import ROOT
from meshplan_server.task_start import node_settings
from meshplan_server.task_start.group import GroupStart

_MOST_NODES = 3  # that a finding names


class Replayed(NamedTuple):
    update: JobUpdate
    outcomes: dict[str, GroupFit]

    def groups(self) -> Iterator[tuple[GroupVersion, GroupFit]]:
        for group in self.update.groups:
            if group.new and group.name in self.outcomes:
                yield group.new, self.outcomes[group.name]

    def rollouts(self) -> Iterable[tuple[GroupVersion, GroupFit]]:
        return () if launches_children(self.update.job) else self.groups()

    def launches(self) -> Iterable[tuple[GroupVersion, GroupFit]]:
        return self.groups() if launches_children(self.update.job) else ()


@rule("not-in-cluster", SEVERITY_ERROR, inputs=[inputs.names])
def not_in_cluster(job: Replayed) -> Iterator[Concern]:
    """The job names a namespace or a node pool that the cluster does not have.

    Nomad refuses to register the job. It is reported only if the cluster's namespaces or node pools
    were read.
    """
    cluster, desired = job.update.cluster, job.update.job
    for field, noun, known, always in (
        ("namespace", "namespace", cluster.namespaces, ("default",)),
        ("node_pool", "node pool", cluster.node_pools, ("default", "all")),
    ):
        name = getattr(desired, field) or "default"
        if known and name not in (*known, *always) and not job.update.will_stop:
            fix = did_you_mean(name, known) or f"create it first, with `nomad {noun} apply`"
            message = f"the cluster has no {noun} {quote(name)}, so Nomad refuses the job"
            yield Concern(At(ROOT.child(field)), message, Fix(fix))


@rule("rollout-blocks", SEVERITY_ERROR, SEVERITY_WARNING, inputs=[inputs.room, inputs.preemption])
def rollout_blocks(job: Replayed) -> Iterator[Concern]:
    """A group's rollout cannot finish on the cluster as it is now, whichever nodes Nomad picks.

    meshplan replays the whole rollout, while `nomad job plan` tries only its first step. When a
    service job blocks, its old allocations keep running. A system job's old allocations are stopped
    even if the new ones do not fit, and its deployment may still be marked successful. It is a
    warning if the job does not change.
    """
    for side, outcome in job.rollouts():
        if outcome.verdict == pb.FIT_VERDICT_BLOCKS:
            name = quote(side.group.name)
            message = f"the rollout of group {name} blocks: {wording.stop(side.job, outcome)}"
            if outcome.nodes_after < outcome.nodes_before:
                message = f"{_shrinking(name, outcome)}: Nomad stops what it cannot replace"
            severity = SEVERITY_ERROR if job.update.changes else SEVERITY_WARNING
            yield _concern(side, outcome, message)._replace(severity=severity)


@rule(
    "node-cannot-start-task", SEVERITY_ERROR, SEVERITY_WARNING, inputs=[inputs.room], does_harm=True
)
def node_cannot_start_task(job: Replayed) -> Iterator[Concern]:
    """A task needs something that its nodes lack, and the scheduler does not check for it.

    The task has a `${meta.x}` or `${attr.x}` in `config`, or needs a Docker driver that allows
    privileged containers or host paths. It is an error if every node that Nomad can choose lacks
    it, and a warning if some do. From Nomad 2.0.4 a client must also allow `ipc_mode`, `pid_mode`,
    `userns_mode` and `uts_mode`. That is a warning, since a node reports only one of the two
    settings that can allow them.
    """
    update = job.update
    for group in update.groups if update.cluster.nodes and not update.will_stop else ():
        starts = group.counts.place or group.counts.destructive
        if group.new and (starts or (launches_children(update.job) and update.changes)):
            yield from unmet_demands(update, group.new)


@rule("fewer-nodes", SEVERITY_WARNING, inputs=[inputs.room])
def fewer_nodes(job: Replayed) -> Iterator[Concern]:
    """After this change a system job runs on fewer nodes than it does now.

    The edit rules out some of its nodes, and Nomad stops the job there without reporting a failure.
    If the cause is lack of room, the finding is `rollout-blocks` instead. If the node is ruled out
    for a reason that the edit did not bring, it is `node-loses-system-allocation`.
    """
    unasked = {
        group.name
        for group in job.update.groups
        if any(cause.reason == "node-infeasible" for cause, _ in group.judged)
    }
    for side, outcome in job.groups():
        by_the_edit = side.group.name not in unasked and any(
            one.refusal.kind != "status" for one in outcome.left
        )
        is_fewer = by_the_edit and outcome.nodes_after < outcome.nodes_before
        if is_fewer and outcome.verdict != pb.FIT_VERDICT_BLOCKS and side.job.type == "system":
            details = [wording.ruled_out(one, side.admitted) for one in outcome.left]
            fix = Fix("if it should go on running there, make those nodes qualify first")
            yield Concern(At(side.at), _shrinking(quote(side.group.name), outcome), fix, details)


@rule(
    "rollout-may-block",
    SEVERITY_WARNING,
    SEVERITY_INFO,
    inputs=[inputs.room, inputs.preemption, inputs.waiting_jobs],
)
def rollout_may_block(job: Replayed) -> Iterator[Concern]:
    """A group's rollout may or may not finish, depending on which nodes Nomad picks.

    Two groups may compete for the same room, a job that already waits may take the room that the
    rollout frees, or nodes that Nomad treats as alike may differ. It is information
    if every replay finished, but there were too many choices to try them all.
    """
    for side, outcome in job.rollouts():
        if outcome.verdict == pb.FIT_VERDICT_DEPENDS:
            message = f"the rollout of group {quote(side.group.name)} may block, as Nomad chooses"
            concern = _concern(side, outcome, message)
            yield concern._replace(severity=SEVERITY_INFO) if outcome.none_blocked else concern


@rule("placement-waits", SEVERITY_INFO, inputs=[inputs.room])
def placement_waits(job: Replayed) -> Iterator[Concern]:
    """Nomad's first pass finds no room for a group, and a later one does.

    The room is held by an allocation that is still stopping, or that this rollout replaces later.
    Or an old version has no node, and the new one takes its place after the promotion.
    `nomad job plan` and `nomad job run` report a failed placement, but the rollout finishes.
    """
    for side, outcome in job.groups():
        if outcome.waits:
            message = (
                f"group {quote(side.group.name)} finds no node in Nomad's first pass, which reports"
                " a failed placement, but a later pass places it"
            )
            details = [wording.ruled_out(one, side.admitted) for one in outcome.waits]
            yield Concern(At(side.at), message, Fix(""), details[: wording.MOST_KINDS])


@rule(
    "preempts-other-jobs", SEVERITY_WARNING, SEVERITY_INFO, inputs=[inputs.room, inputs.preemption]
)
def preempts_other_jobs(job: Replayed) -> Iterator[Concern]:
    """To place a group, Nomad evicts allocations of jobs with a lower priority, or may.

    A service or batch job evicts only when no node has room. A system or sysbatch job evicts on
    each node that lacks room, even if it is blocked on others. The finding names the allocations
    that Nomad cannot spare, and the jobs among whose allocations it chooses. It is information if
    no replay evicted, but there were too many choices to try them all.
    """
    for side, outcome in job.groups():
        if outcome.evictions:
            does = "evicts" if outcome.evicts else "may evict"
            message = f"group {quote(side.group.name)} {does} other jobs' allocations to find room"
            fix = Fix("if they must keep running, free room on the nodes first")
            details = wording.evictions(outcome.evictions, side.job.namespace)
            severity = SEVERITY_INFO if outcome.none_evicted else SEVERITY_WARNING
            yield Concern(At(side.at), message, fix, details, severity)


def unmet_demands(update: JobUpdate, side: GroupVersion) -> Iterator[Concern]:
    for demand in node_settings.demands(GroupStart(side)):
        yield from _unmet(update.cluster, side, demand)


def _unmet(
    cluster: ClusterState, side: GroupVersion, demand: node_settings.Demand
) -> Iterator[Concern]:
    rules = Qualification(cluster, side.job, side.at, side.target)
    lacking, others = [], 0
    for node in cluster.nodes.values():
        refusal = rules.for_new(node)
        if not any(one.volume.per_alloc for one in rules.volumes):
            refusal = strongest(refusal, rules.of_volumes(node, 0))
        if refusal and refusal.is_certain:
            continue
        if demand.is_lacking_on(node):
            lacking.append((node, refusal))
        else:
            others += 1
    is_everywhere = not others and cluster.has_every_node
    names = [node.label for node, doubt in lacking if is_everywhere or not doubt]
    if not names:
        return
    task = f"task {quote(demand.task)}"
    details = [f"{demand.lack} on {first_few(names, _MOST_NODES)}"]
    if not demand.is_certain:
        message = f"{task} may not start on the nodes that can be chosen: {demand.cause}"
        yield Concern(At(demand.at), message, Fix(demand.fix), details, SEVERITY_WARNING)
    elif is_everywhere:
        message = f"{task} cannot start on any node that can be chosen: {demand.cause}"
        yield Concern(At(demand.at), message, Fix(demand.fix), details, SEVERITY_ERROR)
    else:
        message = f"{task} cannot start on some of the nodes that can be chosen: {demand.cause}"
        fix = Fix(f"{ADD_A_CONSTRAINT} {demand.constraint}, or {demand.fix}")
        yield Concern(At(demand.at), message, fix, details, SEVERITY_WARNING)


def _shrinking(name: str, outcome: GroupFit) -> str:
    after = f"only {outcome.nodes_after}" if outcome.nodes_after else "NONE"
    before = plural(outcome.nodes_before, "node")
    return f"group {name} runs on {before} now, and WILL END UP ON {after.upper()}"


def _concern(side: GroupVersion, outcome: GroupFit, message: str) -> Concern:
    edits = [edit.message for edit in outcome.edits]
    if edits:
        fix = f"{'; or '.join(edits)}; a replay then finishes"
    elif outcome.step == pb.FIT_STEP_PROMOTION:
        fix = "make room for the other group's canary"
    elif outcome.ruled_out:
        more = (
            "free room on those nodes" if runs_on_every_node(side.job) else "add a node that fits"
        )
        is_room = outcome.ruled_out[0].refusal.needed
        fix = (
            f"ask for less, or {more}"
            if is_room
            else "remove one of these obstacles, in the job or on the nodes"
        )
    else:
        fix = "watch the rollout, and run `nomad job eval` on the job if it stops"
    return Concern(At(side.at), message, Fix(fix), wording.reasons(side, outcome))
