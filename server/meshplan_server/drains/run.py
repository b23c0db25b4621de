"""Takes a request for PlanNodes through its stages: the forecast, the rules, and the gate."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import islice

from meshplan.v1 import nodes_pb2 as pb
from meshplan.v1 import unread_pb2
from meshplan.v1.conclusion_pb2 import NotChecked
from meshplan.v1.diagnostic_pb2 import Assumption
from meshplan.v1.fit_pb2 import FIT_VERDICT_FITS
from meshplan.v1.fleet_pb2 import MeshFinding
from meshplan.v1.plan_pb2 import JobSummary
from meshplan_server.base.problems import bad_input
from meshplan_server.base.text import first_few, quote
from meshplan_server.callers.entries import Consul
from meshplan_server.cluster import ClusterState
from meshplan_server.cluster.node_names import node_named
from meshplan_server.displacement.change import NodeChange
from meshplan_server.displacement.forecast import Forecaster
from meshplan_server.displacement.large_clusters import as_lose_any_replays_it
from meshplan_server.displacement.losses import losses, nodes_to_try
from meshplan_server.displacement.more_room import ways_to_fit
from meshplan_server.displacement.outages import Outages
from meshplan_server.drains import messages
from meshplan_server.drains.jobs import RunningJobs
from meshplan_server.drains.runbook import runbook
from meshplan_server.findings import catalog, inputs
from meshplan_server.findings.displaced import AnyNodeLost, NodesLeave
from meshplan_server.findings.loop import RuleLoop
from meshplan_server.fit.search import BUDGET
from meshplan_server.intake.others import Decoded
from meshplan_server.masking import Masker
from meshplan_server.nomad.target import Target
from meshplan_server.pipeline import assumptions
from meshplan_server.pipeline.gate import Gate, Tally
from meshplan_server.pipeline.plan import summary_of

# A drain moves many groups at once, so it may search longer than the rollout of one job.
_BUDGET = 5 * BUDGET
_MOST_GROUPS_ADVISED = 10
# Without these, there may be allocations on the nodes of which the plan knows nothing.
_INDISPENSABLE = (unread_pb2.FACT_JOB, unread_pb2.FACT_NODES, unread_pb2.FACT_ALLOCATIONS)
_ON_THE_NODES = "what becomes of every allocation on the nodes"


def plan_nodes(
    request: pb.PlanNodesRequest,
    decoded: Decoded | None = None,
    show_progress: Callable[[str], None] = lambda _: None,
) -> pb.PlanNodesResponse:
    """The whole reply but for `rendered`. Raises InvalidInputError."""
    inventory, others = decoded or Decoded()
    gate, target = Gate(request.gate, request.suppressions), Target(request.target)
    masker = Masker(request.show_secrets, request.masking)
    cluster = ClusterState(request.cluster, inventory)
    change = _change(request, cluster)
    show_progress("reading the jobs")
    replayed = as_lose_any_replays_it(cluster) if request.lose_any else cluster
    jobs = RunningJobs(request, replayed, others, masker)
    consul = Consul(request.consul, request.cluster.unread)
    masker.meet_names([*consul.names(), *cluster.names()])
    # A node's name is shown, even if a job holds it too, as in a constraint.
    masker.origins.add_from_the_cluster([node.label for node in cluster.nodes.values()], ())
    masker.meet_callers_own(one.message for one in request.assumptions)
    forecaster = Forecaster(cluster, jobs.standing)
    outages = Outages(partial(jobs.mesh, consul, enterprise=target.enterprise))

    reply = pb.PlanNodesResponse(cluster_index=request.cluster.index)
    subject: AnyNodeLost | NodesLeave
    if request.lose_any:
        subject = AnyNodeLost(
            losses(forecaster, cluster, show_progress), outages, cluster, jobs.unread
        )
        node_ids = [node.id for node in nodes_to_try(cluster.nodes)]
        messages.write_losses(subject, len(node_ids), reply)
    else:
        forecast = forecaster.forecast(change, _BUDGET)
        short = (one for one in forecast.groups if one.verdict != FIT_VERDICT_FITS)
        ways = {one: ways_to_fit(forecast, one) for one in islice(short, _MOST_GROUPS_ADVISED)}
        subject = NodesLeave(forecast, outages, ways, cluster, jobs.unread)
        node_ids = sorted(change.named | change.earlier_drains.keys())
        messages.write_change(subject, cluster.nodes, reply)

    loop, tally = RuleLoop(), Tally()
    for found in gate.weighed(list(_findings(loop, subject, jobs))):
        (reply.suppressed if found.suppression_reason else reply.findings).append(found)
    tally.add_findings(found.finding for found in reply.findings)
    entries = gate.marked([*_not_checked(jobs, cluster, node_ids), *loop.not_checked], JobSummary())
    reply.MergeFrom(pb.PlanNodesResponse(**gate.conclude(tally, entries)._asdict()))
    target.export(reply.target)
    reply.assumptions.extend([*target.assumptions(), *_assumptions(request, jobs, node_ids)])
    masker.scrub(reply)
    reply.runbook.extend(runbook(request, reply))
    return reply


def _change(request: pb.PlanNodesRequest, cluster: ClusterState) -> NodeChange:
    if request.lose_any == bool(request.drain or request.lose):
        cause = "name nodes in `drain` or `lose`, or else set `lose_any`, which goes alone"
        raise bad_input("request", "invalid-node-change", cause)
    if request.ignore_system and not request.drain:
        raise bad_input("ignore_system", "invalid-node-change", "`ignore_system` is for a drain")
    if not (cluster.nodes and cluster.has_allocations):
        cause = "a plan for nodes needs the nodes, and the allocations on them"
        fix = "set nodes_json and allocations_json, or `live`"
        raise bad_input("cluster", "invalid-cluster", cause, fix)
    drained = frozenset(node_named(cluster.nodes, name, "drain").id for name in request.drain)
    lost = frozenset(node_named(cluster.nodes, name, "lose").id for name in request.lose)
    for node_id in sorted(drained & lost):
        cause = f"node {cluster.nodes[node_id].label} cannot be both drained and lost"
        raise bad_input("lose", "invalid-node-change", cause)
    return NodeChange(drained, lost, request.ignore_system).on(cluster)


def _findings(
    loop: RuleLoop, subject: AnyNodeLost | NodesLeave, jobs: RunningJobs
) -> Iterator[MeshFinding]:
    rules = catalog.displacement_rules(for_any_node=isinstance(subject, AnyNodeLost))
    for raised in loop.run(rules, subject):
        key, related = raised.concern.site.job, raised.concern.related_jobs
        yield MeshFinding(
            finding=raised.at_site(),
            job=summary_of(jobs.standing[key.namespace, key.id].job) if key.id else None,
            related_jobs=[subject.outages.mesh.members[other].summary for other in related],
        )


def _not_checked(
    jobs: RunningJobs, cluster: ClusterState, node_ids: Collection[str]
) -> Iterator[NotChecked]:
    """What is missing whatever the rules ask for."""
    lacking = [one for one in jobs.unread if one.fact in _INDISPENSABLE]
    for entry in inputs.worded(lacking):
        entry.what, entry.required = _ON_THE_NODES, True
        yield entry
    others = [one for one in jobs.unread if one.fact not in _INDISPENSABLE]
    for given, entry in zip(others, inputs.worded(others), strict=True):
        if entry.required or given.fact == unread_pb2.FACT_SERVERS:
            yield entry
    if not (lacking or (cluster.is_whole and cluster.has_every_node)):
        why = "the request does not have every node and every allocation"
        fix = "send the whole cluster, and set `whole_cluster`"
        yield NotChecked(code="fit-not-known", what=_ON_THE_NODES, why=why, fix=fix, required=True)
    is_said = any(one.fact == unread_pb2.FACT_JOB for one in lacking)
    if (names := jobs.not_given(node_ids)) and not is_said:
        listed = first_few([quote(job_id) for _, job_id in names], 3)
        why = f"some are of jobs that the request lacks: {listed}"
        fix = "send each job that has an allocation there"
        if jobs.has_unreadable_jobs:
            why = f"some are of jobs that meshplan cannot read: {listed}"
            fix = "give the output of `nomad job inspect` to `meshplan validate`, which says why"
        yield NotChecked(code="job-not-read", what=_ON_THE_NODES, why=why, fix=fix, required=True)


def _assumptions(
    request: pb.PlanNodesRequest, jobs: RunningJobs, node_ids: Collection[str]
) -> Iterator[Assumption]:
    message = "every successor turns healthy, no batch work ends by itself, and nobody steps in"
    yield Assumption(code="successors-turn-healthy", message=message)
    launched = (jobs.standing[name] for name in jobs.taken_from_parents)
    there = set(node_ids)
    if any(one.node_id in there for job in launched for group in job.groups for one in group.live):
        message = "each job that another has launched is as its parent is now"
        yield Assumption(code="launched-like-its-parent", message=message)
    yield from assumptions.of_its_age(request.cluster)
    yield from request.assumptions
