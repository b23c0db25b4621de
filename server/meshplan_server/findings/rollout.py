"""Rules about how allocations come and go."""

from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_INFO, SEVERITY_WARNING
from meshplan.v1.plan_pb2 import (
    ACTION_CREATE,
    ACTION_REPLACE,
    ACTION_STOP,
    ACTION_UNKNOWN,
    STEP_KIND_STALL,
)
from meshplan_server.base.remembered import remembered
from meshplan_server.base.text import plural, quote
from meshplan_server.findings import hazards, trials
from meshplan_server.findings.remedies import edits, submitting
from meshplan_server.findings.rules import At, Concern, Fix, rule
from meshplan_server.nomad.job_types import (
    is_batch,
    launches_children,
    runs_on_every_node,
)
from meshplan_server.plan import JobUpdate
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.plan.rollout import max_parallel
from meshplan_server.schema.paths import ROOT

KEEP_THE_NAME = "keep the group's name"


@rule("unknown-verdict", SEVERITY_WARNING)
def unknown_verdict(group: GroupAnalysis) -> Iterator[Concern]:
    """meshplan cannot tell what Nomad will do to a group.

    Either the job from the server has a field that meshplan does not know and that the update
    changes, or some allocations run an earlier version of the job that was not given.
    """
    update = group.update
    if update.action != ACTION_UNKNOWN:
        return
    message = f"it is not known what Nomad will do to group {quote(update.name)}"
    details = [
        d.note or f"{quote(str(d.keys[0]))} is not a field that meshplan knows"
        for d, _ in update.causes
    ]
    fix = Fix("ask Nomad itself with `nomad job plan`")
    yield Concern(At.of(update.causes[0].difference), message, fix, details)


def heir_of(group: GroupAnalysis) -> GroupVersion | None:
    """The added group that a removed one seems to be renamed to."""
    update, old = group.update, group.update.old
    if update.action != ACTION_STOP or update.new or not old:
        return None
    added = _added_groups(group.job)
    heirs = [added[name] for name in old.service_names if name in added]
    return min(heirs, key=lambda new: new.at) if heirs else added.get(frozenset(old.tasks))


@remembered
def _added_groups(job: JobUpdate) -> dict[str | frozenset[str], GroupVersion]:
    """The first with each service, and with each set of tasks."""
    added: dict[str | frozenset[str], GroupVersion] = {}
    for one in reversed(job.groups):
        if one.action == ACTION_CREATE and one.new and not one.old:
            added |= dict.fromkeys((*one.new.service_names, frozenset(one.new.tasks)), one.new)
    return added


@rule("group-renamed", SEVERITY_WARNING, SEVERITY_INFO)
def group_renamed(group: GroupAnalysis) -> Iterator[Concern]:
    """A renamed group stops all at once, whatever its `update` block says.

    To Nomad it is one group removed and another added. The old allocations are not kept until the
    new ones are healthy. It is information if the group has no service or port, or if any
    replacement would leave the same gap, as with a single instance.
    """
    if not (heir := heir_of(group)):
        return
    old = group.update.side
    was, now = quote(group.update.name), quote(heir.group.name)
    message = f"every allocation of group {was} stops at once, before those of {now} are healthy"
    fix = f"add {now} first, and remove {was} in a second update"
    if is_batch(old.job):
        fix = f"{KEEP_THE_NAME}, unless its work may start over"
    elif obstacle := hazards.against_overlap(old):
        fix = f"{KEEP_THE_NAME}, or accept the gap; the two should not overlap, as {obstacle}"
    elif obstacle := trials.against(group, "overlap", heir.group.name):
        fix = f"{KEEP_THE_NAME}, or accept the gap; there is no room for both ({obstacle})"
    costs_a_gap = _serves(old) and not _always_has_a_gap(old)
    severity = SEVERITY_WARNING if costs_a_gap else SEVERITY_INFO
    detail = "to Nomad, a renamed group is one group removed and another added"
    yield Concern(At(heir.at), message, Fix(fix), [detail], severity)


def _serves(side: GroupVersion) -> bool:
    has_ports = any(network.ports for network in side.group.networks)
    return side.job.type in ("service", "system") and bool(side.service_names or has_ports)


def _always_has_a_gap(side: GroupVersion) -> bool:
    """Whether the group is written so that every replacement stops all its instances at once."""
    limit = max_parallel(side)
    if runs_on_every_node(side.job):
        return not limit
    return not side.group.update.canary and (not limit or limit >= side.group.count)


@rule("service-gap", SEVERITY_WARNING, SEVERITY_INFO)
def service_gap(group: GroupAnalysis) -> Iterator[Concern]:
    """A replacement leaves no instance of a service running for a while.

    Nomad stops an allocation before it starts the one that replaces it. It is information where the
    group has always been deployed that way: it has a single instance, or all its instances were
    already replaced at once. The same holds for a change that lowers the count to one. Otherwise it
    is a warning if this change brings the gap, and for a system job that has no `update` block and
    is known to run on several nodes.
    """
    update = group.update
    if update.action != ACTION_REPLACE or not update.old or not _serves(update.old):
        return
    running = update.allocs.running
    if update.allocs.outlasting or not running:
        return
    if not _is_rolled(group) and _may_not_move(update.old, update.side):
        return
    per_node = group.job.counts_per_node
    if per_node and max_parallel(update.side) and _is_rolled(group):
        return  # how many nodes there are decides it
    name, at = quote(update.name), At(update.side.at.child("update"))
    if running == 1 and not per_node:
        message = f"group {name} has one instance, so nothing serves while it is replaced"
        yield Concern(at, message, Fix(_for_one_instance(group)), severity=SEVERITY_INFO)
        return
    message = (
        f"every instance of group {name} stops at once, so nothing serves until new ones are up"
    )
    fix = _for_a_roll(group) if _is_rolled(group) else _for_no_roll(group)
    is_usual = _always_has_a_gap(update.old) and _always_has_a_gap(update.side)
    is_overlooked = not per_node and not update.side.group.HasField("update")
    becomes_single = update.side.group.count == 1 and not runs_on_every_node(update.side.job)
    is_accepted = (is_usual and not is_overlooked) or (becomes_single and _is_rolled(group))
    severity = SEVERITY_INFO if is_accepted else SEVERITY_WARNING
    yield Concern(at, message, Fix(fix), severity=severity)


def _may_not_move(*sides: GroupVersion) -> bool:
    """Whether the job only seems to leave its nodes, because a stand-in names where it runs."""
    places = (ROOT.child("datacenters"), ROOT.child("node_pool"))
    return any(side.admitted.rests_on_a_stand_in(at) for side in sides for at in places)


def _for_one_instance(group: GroupAnalysis) -> str:
    side = group.update.side
    if obstacle := hazards.against_a_second(side):
        return f"update it when a gap is acceptable: {obstacle}"
    if runs_on_every_node(side.job):
        return "if the gap matters, run it on more nodes"
    if not _is_rolled(group):
        return _for_no_roll(group)
    # In this same update, the one old allocation could stop before the added one is up.
    more = "first raise its count in an update of its own"
    if max_parallel(side) != 1:
        more += ", and keep max_parallel at 1"
    if obstacle := hazards.against_a_neighbour(side):
        return f"if the gap matters, {more}, with a node for each: {obstacle}"
    canary, no_room = edits.a_canary(group), trials.against(group, "count")
    if no_room and not canary:
        return f"if the gap matters, first make room for a second allocation ({no_room})"
    ways = ", or ".join(filter(None, (canary, "" if no_room else more)))
    return f"if the gap matters, {edits.with_routes_apart(group, ways)}"


def _is_rolled(group: GroupAnalysis) -> bool:
    first = group.update.steps[0].counts
    return bool(first.destructive or first.canary)


def _for_a_roll(group: GroupAnalysis) -> str:
    fix = "; ".join(edits.against_a_gap(group)) or edits.one_at_a_time(group.update.side)
    ways = filter(None, (fix, edits.a_canary(group)))
    return "; or ".join(edits.with_routes_apart(group, way) for way in ways)


def _for_no_roll(group: GroupAnalysis) -> str:
    fix = "undo it, or run the new job under another ID before stopping this one"
    if obstacle := submitting.against_two_jobs(group):
        fix = f"undo it, or accept the gap; two jobs should not overlap, as {obstacle}"
    elif obstacle := trials.against(group, "overlap"):
        fix = f"undo it, or accept the gap; there is no room for two jobs ({obstacle})"
    return f"Nomad does not roll this edit: {fix}"


@rule("rollout-stalls", SEVERITY_WARNING, does_harm=True)
def rollout_stalls(group: GroupAnalysis) -> Iterator[Concern]:
    """With canaries and `max_parallel = 0`, Nomad adds allocations and replaces none.

    `max_parallel = 0` turns deployments off, so the canaries can never be promoted.
    """
    update = group.update
    if update.steps[-1].kind == STEP_KIND_STALL:
        message = (
            f"group {quote(update.name)} gains allocations, and its old ones are never replaced"
        )
        fix = Fix(edits.one_at_a_time(update.side))
        if obstacle := hazards.against_a_canary(update):
            no_canary = f"{edits.canary_off(update.side)}, as {obstacle}"
            steps = dict.fromkeys([fix.text, no_canary, *edits.against_a_gap(group)])
            fix = Fix("; ".join(steps))
        yield Concern(At(update.side.at.child("update", "max_parallel")), message, fix)


@rule("autoscaled-count-reset", SEVERITY_WARNING, SEVERITY_INFO)
def autoscaled_count_reset(group: GroupAnalysis) -> Iterator[Concern]:
    """Submitting the job puts an autoscaled group back to the count in the file.

    It is a warning when the current job came from a server and has another count. Between two files
    the real count is not known, and it is information.
    """
    job, old, new = group.job, group.update.old, group.update.new
    if not (old and new and old.group.scaling.enabled and new.group.scaling.enabled):
        return
    if job.preserves_counts or job.will_stop or job.was_stopped or launches_children(job.job):
        return
    name, count = quote(group.update.name), new.group.count
    to = "the count in the file" if group.update.is_count_unknown else count
    at = At(new.at.child("count"))
    if old.job.status or job.cluster.has_allocations:
        now = old.group.count if old.job.status else group.update.allocs.running
        if now != count:
            message = f"autoscaled group {name} is put back from {now} to {to}"
            yield Concern(at, message, submitting.keep_count(group, now))
    elif old.group.count == count:
        message = f"if an autoscaler has moved the count of group {name}, this puts it back to {to}"
        yield Concern(at, message, submitting.keep_count(group, None), severity=SEVERITY_INFO)


@rule("finished-work-runs-again", SEVERITY_WARNING, SEVERITY_INFO)
def finished_work_runs_again(group: GroupAnalysis) -> Iterator[Concern]:
    """Submitting a batch job runs its finished allocations again.

    For a batch job any change does that, even one that would otherwise be made in place. For a
    sysbatch job only a change that replaces the group does. It is information if the job's
    allocations were not read, because then it is not known whether any has finished.
    """
    job, update = group.job, group.update
    if not is_batch(job.job) or not job.changes or not update.context:
        return
    allocs, name = update.allocs, quote(update.name)
    replaces = any(effect == ACTION_REPLACE for _, effect in update.judged)
    if not allocs.wanted or not (replaces or job.job.type == "batch"):
        return
    at = At(update.side.at)
    fix = Fix("if the work must not be repeated, do not submit the job again")
    if job.cluster.has_allocations and allocs.finished:
        count = plural(allocs.finished, "finished allocation")
        yield Concern(at, f"{count} of group {name} will run again", fix)
    elif not job.cluster.has_allocations and allocs.running:
        message = f"any allocation of group {name} that has finished will run again"
        yield Concern(at, message, fix, severity=SEVERITY_INFO)
