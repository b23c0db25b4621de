"""What a plan takes for granted because the request cannot show it."""

from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import Assumption
from meshplan.v1.plan_pb2 import (
    ACTION_UNKNOWN,
    CHANGE_KIND_REMOVED,
    CHANGE_KIND_REORDERED,
    FATE_IN_PLACE,
)
from meshplan.v1.registration_pb2 import (
    REGISTRATION_KIND_CONFIG_ENTRY,
    REGISTRATION_KIND_NOMAD_SERVICE,
)
from meshplan_server.nomad.job_types import launches_children, runs_on_every_node
from meshplan_server.plan.group_update import GroupUpdate
from meshplan_server.plan.job_update import JobUpdate
from meshplan_server.plan.reasons import Reason
from meshplan_server.registrations.delta import Delta

_NOT_SYNCED = (REGISTRATION_KIND_CONFIG_ENTRY, REGISTRATION_KIND_NOMAD_SERVICE)
_MESSAGES = {
    "running-at-count": "no allocations were given, so every group runs at its count, all healthy",
    "counts-per-node": "the job's nodes are not known, so the counts are for each node",
    "launches-children": (
        "the job has no allocations of its own: the change applies to what it launches from now"
        " on, and what it has launched is left as it is"
    ),
    "placements-succeed": (
        "new allocations find room and become healthy; `nomad job plan` checks the room"
    ),
    "same-nodes": "the job's constraints let it run on as many nodes as before",
    "shared-limit": (
        "the job's max_parallel is for all its groups together, and Nomad may take them in"
        " another order"
    ),
    "same-token": (
        "the job is submitted with the ACL token that submitted it last; with another, Nomad"
        " stores a new version and updates every group in place"
    ),
    "no-default-consul-identity": (
        "the servers have no default Consul task identity; with one, adding or removing a consul"
        " block replaces the group"
    ),
    "consul-echo": (
        "whether an in-place edit reaches Consul depends on the fields that Consul gives back;"
        " these are taken to be as with Consul 1.7.3, the one version compared"
    ),
    "multiregion": "this is the plan for one region, before its own count, datacenters and meta",
    "nodes-still-feasible": (
        "in place only where the node meets the new constraints; elsewhere the allocation goes"
    ),
    "nodes-still-in-reach": (
        "the allocations are on nodes that the new datacenters and node pool still include"
    ),
    "deltas-as-if-in-place": "the registration changes are those of an update in place",
    "no-deployment-given": (
        "the job's deployment was not given, and is taken to be neither paused nor failed"
    ),
    "no-time-given": (
        "the time was not given, so a failed allocation is due to be rescheduled unless Nomad has"
        " booked that for later"
    ),
    "no-nodes-given": "the job's nodes were not all given, and are taken to be ready and eligible",
    "other-nodes-do-not-qualify": (
        "nodes on which it does not run now get no allocation; their records leave open whether"
        " they qualify"
    ),
    "canaries-come-first": (
        "Nomad may by chance replace one allocation outright, not as a canary: a node that takes"
        " no new allocations runs another of the job's groups, but not this one"
    ),
    "manual-health": "each step waits for an operator to mark its allocations healthy",
}


def assumptions_of(update: JobUpdate, deltas: list[Delta]) -> Iterator[Assumption]:
    yield from update.target.assumptions()
    for code in _about_the_job(update, deltas):
        yield Assumption(code=code, message=_MESSAGES[code])
    for group in update.groups:
        for code in dict.fromkeys(code for one in group.versions for code in _about_a_group(one)):
            yield Assumption(code=code, message=_MESSAGES[code], group=group.name)
    for name in _groups_that_may_skip_a_canary(update):
        code = "canaries-come-first"
        yield Assumption(code=code, message=_MESSAGES[code], group=name)


def _groups_that_may_skip_a_canary(update: JobUpdate) -> Iterator[str]:
    """The groups of a system job in which Nomad may replace an allocation without a canary.

    Nomad visits the nodes in random order, and starts the deployment at the first. If that node
    takes no new allocations, only the groups that run on it enter the deployment. At the next node
    the other groups are missing from the deployment, and so get no canary.
    """
    if update.job.type != "system" or update.controlling_deployment:
        return
    closed = {group.name: _closed_nodes(group) for group in update.groups}
    starters = set().union(
        *(
            closed[one.name]
            for one in update.groups
            if one.new and one.new.group.update.max_parallel
        )
    )
    for group in update.groups:
        if any(step.counts.canary for step in group.steps) and not starters <= closed[group.name]:
            yield group.name


def _closed_nodes(group: GroupUpdate) -> set[str]:
    """The nodes on which the group runs, and on which the job can place nothing new."""
    return {
        one.node_id
        for cohort in group.allocs.live
        if cohort.condition.host.status != "ready" or cohort.condition.host.excluded_by
        for one in cohort.members
    }


def _about_the_job(update: JobUpdate, deltas: list[Delta]) -> Iterator[str]:
    job, target = update.job, update.target
    if launches_children(job):
        yield "launches-children"
    elif update.current and not update.cluster.has_allocations and not update.was_stopped:
        yield "running-at-count"
    if update.counts_per_node:
        yield "counts-per-node"
    if any(group.counts.place or group.counts.destructive for group in update.groups):
        yield "placements-succeed"
    names = {d.field.name for d in update.differences if d.kind != CHANGE_KIND_REORDERED}
    moves = not names.isdisjoint(("constraints", "datacenters", "node_pool"))
    if runs_on_every_node(job) and moves and not _knows_the_nodes(update):
        yield "same-nodes"
    if update.groups_share_max_parallel:
        yield "shared-limit"
    if update.current and update.desired and update.current.nomad_token_id and not update.changes:
        yield "same-token"
    if "consul" in names and not (
        target.identities_given or "consul_task" in target.identities_seen
    ):
        yield "no-default-consul-identity"
    if any(d.before and d.after and d.after.kind not in _NOT_SYNCED for d in deltas):
        yield "consul-echo"
    if job.HasField("multiregion"):
        yield "multiregion"
    if update.history.is_given:
        yield from _about_the_cluster(update)


def _knows_the_nodes(update: JobUpdate) -> bool:
    groups = [group.allocs for group in update.groups]
    in_doubt = any(group.doubtful_nodes for group in groups) or any(
        cohort.condition.host.assumed_feasible for group in groups for cohort in group.live
    )
    return update.history.is_given and bool(update.cluster.nodes) and not in_doubt


def _about_the_cluster(update: JobUpdate) -> Iterator[str]:
    cluster, groups = update.cluster, update.groups
    has_work = any(group.counts.place or group.counts.destructive for group in groups)
    if (
        has_work
        and not (update.changes or cluster.knows_deployment)
        and update.job.type == "service"
    ):
        yield "no-deployment-given"
    cohorts = [cohort for group in groups for cohort in group.allocs.cohorts]
    timed = (Reason.RESCHEDULE_DUE, Reason.RESCHEDULE_NOT_DUE)
    if cluster.now is None and any(cohort.reason in timed for cohort in cohorts):
        yield "no-time-given"
    if runs_on_every_node(update.job) and any(
        one.node_id not in cluster.nodes for cohort in cohorts for one in cohort.members
    ):
        yield "no-nodes-given"


def _about_a_group(group: GroupUpdate) -> Iterator[str]:
    if any(c.fate == FATE_IN_PLACE and c.condition.host.assumed_feasible for c in group.cohorts):
        loosening = (CHANGE_KIND_REMOVED, CHANGE_KIND_REORDERED)
        if any(
            "constraints" in d.path and not (d.field.name == "constraints" and d.kind in loosening)
            for d, _ in group.judged
        ):
            yield "nodes-still-feasible"
    if group.allocs.assumed_on_allowed_nodes:
        yield "nodes-still-in-reach"
    if group.allocs.doubtful_nodes:
        yield "other-nodes-do-not-qualify"
    if group.action == ACTION_UNKNOWN:
        yield "deltas-as-if-in-place"
    if len(group.steps) > 1 and group.side.group.update.health_check == "manual":
        yield "manual-health"
