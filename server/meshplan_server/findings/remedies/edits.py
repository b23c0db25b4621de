"""Edits of a group's `update` block, and those that must go with an edit that replaces it."""

from meshplan_server.base.lazy import remembered
from meshplan_server.findings import hazards, trials
from meshplan_server.nomad.job_types import runs_on_every_node
from meshplan_server.nomad.versions import Trait
from meshplan_server.plan import JobUpdate
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.plan.group_version import GroupVersion


def max_parallel(side: GroupVersion) -> int:
    """How many of the group's allocations are replaced at once. 0 is all."""
    job, own = side.job, side.group.update.max_parallel
    if not runs_on_every_node(job):
        return own
    return (own if side.target.has(Trait.SYSTEM_DEPLOYMENTS) else 0) or job.update.max_parallel


def one_at_a_time(side: GroupVersion) -> str:
    """The edit with which Nomad replaces one allocation of the group at a time."""
    if runs_on_every_node(side.job) and not side.target.has(Trait.SYSTEM_DEPLOYMENTS):
        return "set max_parallel = 1 in the job's own update block"
    return "set max_parallel = 1 in its update block"


def a_canary(group: GroupAnalysis) -> str:
    """The edit that gives the group a canary. Empty if that would do harm, or find no room."""
    side = group.update.side
    if side.job.type != "service" or hazards.against_overlap(side):
        return ""
    if trials.against(group, "canary"):
        return ""
    settings = ["canary = 1"]
    if not side.group.update.max_parallel:  # the rollout would stall
        settings.append("max_parallel = 1")
    if _promotes_automatically(group.job):  # one group without it turns it off for all
        settings.append("auto_promote = true")
    return f"set {' and '.join(settings)} in its update block"


@remembered
def _promotes_automatically(job: JobUpdate) -> bool:
    with_canaries = [group.update for group in job.job.groups if group.update.canary]
    return bool(with_canaries) and all(update.auto_promote for update in with_canaries)


def without_a_canary(group: GroupAnalysis) -> str:
    """The edit that turns the group's canary off, and opens no gap in its service."""
    side = group.update.side
    edit = hazards.canary_off(side)
    if _stops_all_at_once(side, group.update.allocs.wanted):
        return f"{edit}; {_or_all_stop(side)}"
    return edit


def before_replacing(group: GroupAnalysis) -> list[str]:
    """What else to edit so that an update which replaces the group does no harm."""
    side, allocs = group.update.side, group.update.allocs
    running = allocs.kept if group.job.changes else allocs.wanted
    has_no_room = bool(
        side.job.type == "service"
        and side.group.update.canary
        and trials.against(group, "replace")
        and not trials.against(group, "reschedule")
    )
    if group.job.counts_per_node:
        return before_replacing_any(side)
    return _before_replacing(side, running, canary_has_no_room=has_no_room)


def before_replacing_any(side: GroupVersion) -> list[str]:
    """The same where it is not known how many allocations run."""
    if runs_on_every_node(side.job):
        return [] if max_parallel(side) or side.job.type != "system" else [_or_all_stop(side)]
    return _before_replacing(side, side.group.count, canary_has_no_room=False)


def _before_replacing(side: GroupVersion, running: int, *, canary_has_no_room: bool) -> list[str]:
    if side.job.type not in ("service", "system"):
        return []
    edits = []
    if canary_has_no_room or hazards.canary_does_harm(side):
        edits.append(f"first {hazards.canary_off(side)}")
    elif side.job.type == "service" and side.group.update.canary:
        return []
    if _stops_all_at_once(side, running):
        edits.append(_or_all_stop(side))
    return edits


def _stops_all_at_once(side: GroupVersion, running: int) -> bool:
    return running > 1 and not 0 < max_parallel(side) < running


def _or_all_stop(side: GroupVersion) -> str:
    return f"{one_at_a_time(side)}, or all stop at once"
