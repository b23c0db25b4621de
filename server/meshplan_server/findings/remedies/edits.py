"""Edits of a group's `update` block, and those that must go with an edit that replaces it."""

from meshplan_server.base.advice import NO_CANARY
from meshplan_server.base.remembered import remembered
from meshplan_server.findings import hazards, trials
from meshplan_server.nomad.job_types import runs_on_every_node
from meshplan_server.nomad.versions import Trait
from meshplan_server.plan import JobUpdate
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.plan.rollout import max_parallel
from meshplan_server.routes import has_route_tags

MIGRATE_THE_DISK = "set migrate = true in its ephemeral_disk"


def one_at_a_time(side: GroupVersion) -> str:
    """The edit with which Nomad replaces one allocation of the group at a time."""
    if runs_on_every_node(side.job) and not side.target.has(Trait.SYSTEM_DEPLOYMENTS):
        return "set max_parallel = 1 in the job's own update block"
    return "set max_parallel = 1 in its update block"


def a_canary(group: GroupAnalysis) -> str:
    """The edit that gives the group a canary. Empty if that would do harm, or find no room."""
    side = group.update.side
    if side.job.type != "service" or hazards.against_a_canary(group.update):
        return ""
    if trials.against(group, "canary"):
        return ""
    settings = ["canary = 1"]
    if not side.group.update.max_parallel:  # the rollout would stall
        settings.append("max_parallel = 1")
    if _promotes_automatically(group.job):  # one group without it turns it off for all
        settings.append("auto_promote = true")
    return f"set {' and '.join(settings)} in its update block"


def with_routes_apart(group: GroupAnalysis, edit: str) -> str:
    """For an edit that makes old and new allocations run together, and so their routers too."""
    old, new = (
        [(one.name, one.tags) for one, _ in side.all_services() if has_route_tags(one)]
        for side in (group.update.old or group.update.side, group.update.side)
    )
    if not (old and new) or old == new:
        return edit
    return f"{edit}; edit the services' tags and names in another update, or a route may be dropped"


@remembered
def _promotes_automatically(job: JobUpdate) -> bool:
    with_canaries = [group.update for group in job.job.groups if group.update.canary]
    return bool(with_canaries) and all(update.auto_promote for update in with_canaries)


def canary_off(side: GroupVersion) -> str:
    """The edit that takes the group's canary away, and leaves those of other groups."""
    written = side.admitted.written
    # In a stored job a server has filled each group's block in, so the canary may be inherited.
    if written.is_stored or written.job.update.canary or written.job.update.auto_promote:
        return NO_CANARY
    return "remove canary and auto_promote from the group's update block"


def without_a_canary(group: GroupAnalysis) -> str:
    """The edit that turns the group's canary off, and opens no gap in its service."""
    return "; ".join([canary_off(group.update.side), *_or_all_stop(against_a_gap(group))])


def against_a_gap(group: GroupAnalysis) -> list[str]:
    """The edits with which some allocation of the group goes on serving while it is replaced."""
    side, allocs = group.update.side, group.update.allocs
    if group.job.counts_per_node:
        return _against_a_gap(side, None)
    if allocs.wanted == 1 < allocs.running and side.job.type == "service":
        # The others stop in the first pass, whatever max_parallel says.
        later = f"keep count = {allocs.running} in this update and lower it in the next"
        return [later, *_against_a_gap(side, allocs.running)]
    return _against_a_gap(side, allocs.kept if group.job.changes else allocs.wanted)


def _against_a_gap(side: GroupVersion, running: int | None) -> list[str]:
    """The edit that keeps `running` allocations from all stopping at once. None is any number."""
    limit = max_parallel(side)
    stops_all = not limit if running is None else running > 1 and not 0 < limit < running
    return [one_at_a_time(side)] if stops_all and side.job.type in ("service", "system") else []


def before_replacing(group: GroupAnalysis) -> list[str]:
    """What else to edit so that an update which replaces the group does no harm."""
    side, old, found = group.update.side, group.update.old, []
    if old and hazards.leaves_disk_behind(old, side):
        found.append(f"{MIGRATE_THE_DISK}, or its data may stay on the old node")
    if not _has_a_canary(side):
        return [*found, *_or_all_stop(against_a_gap(group))]
    has_no_room = trials.against(group, "replace") and not trials.against(group, "reschedule")
    if has_no_room or hazards.canary_does_harm(side):
        found.append(f"first {without_a_canary(group)}")
    return found


def before_replacing_any(side: GroupVersion) -> list[str]:
    """What else to edit before a group is replaced, if only its job is known and no update."""
    pace = _against_a_gap(side, None if runs_on_every_node(side.job) else side.group.count)
    if not _has_a_canary(side):
        return pace
    return [canary_off(side), *pace] if hazards.canary_does_harm(side) else []


def _has_a_canary(side: GroupVersion) -> bool:
    """Whether canaries run beside the old allocations. A system job's replace them instead."""
    return side.job.type == "service" and bool(side.group.update.canary)


def _or_all_stop(edits: list[str]) -> list[str]:
    return [f"{'; '.join(edits)}, or all stop at once"] if edits else []
