"""How a group's running allocations are brought up to date, safely and on the target's version."""

from collections.abc import Sequence

from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan.v1.job_pb2 import Job
from meshplan.v1.plan_pb2 import (
    ACTION_REPLACE,
    ACTION_RESTART,
    REMEDY_AFTERWARDS,
    REMEDY_MEND,
    REMEDY_REPLACE,
    REMEDY_RESCHEDULE,
    REMEDY_RESTART,
    Action,
)
from meshplan_server.base.remembered import remembered
from meshplan_server.base.text import quote
from meshplan_server.findings import hazards, trials
from meshplan_server.findings.remedies import commands, edits
from meshplan_server.findings.rules import Fix
from meshplan_server.nomad.job_types import is_batch, launches_children
from meshplan_server.nomad.target import Target
from meshplan_server.nomad.versions import Trait
from meshplan_server.plan import JobUpdate
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.plan.group_version import GroupVersion

# The remedies for allocations that lack an edit, from the weakest to the strongest.
NOT_IN_EFFECT = (REMEDY_RESTART, REMEDY_RESCHEDULE, REMEDY_REPLACE, REMEDY_MEND)

# The words with which a rule may open such a remedy, if the reader may not need it.
IF_A_TASK_NEEDS_IT = "if a task needs it, "
IF_A_TASK_ACTS_ON_IT = "if a task acts on it, "
UNLESS_UPGRADING = "upgrade Nomad, or "
UNLESS_GOING_BACK = "put the job back as it was and plan that; or, to try again, "
_OPENINGS = (IF_A_TASK_NEEDS_IT, IF_A_TASK_ACTS_ON_IT, UNLESS_UPGRADING, UNLESS_GOING_BACK)

_IF_WORK_MAY_REPEAT = "if its work may start over, "
_AFTER_THE_ROLLOUT = Fix(
    "plan the job, and first finish or undo its rollout: a replacement now would get another"
    " version than the one that runs",
    remedy=REMEDY_REPLACE,
)


def refresh(group: GroupAnalysis, level: Action.ValueType) -> Fix:
    """What to do to replace, or to restart, allocations that the update leaves running."""
    job, replace = group.job.job, level == ACTION_REPLACE
    if launches_children(job):
        text = "wait for the job's next run: one that is under way keeps its old version"
        return Fix(text, remedy=REMEDY_AFTERWARDS)
    if mend := _mend_first(hazards.against_starting(group.update.side)):
        return mend
    if replace and not _may_reschedule(group):
        return replace_now(group)
    if _deploys(group.job):
        when = "once the deployment has ended, " if group.job.changes else "between deployments, "
    else:
        when = "after the update " if group.job.changes else ""
    if is_batch(job):
        when = f"let the group finish or, {_IF_WORK_MAY_REPEAT}{when}"
    remedy = REMEDY_RESCHEDULE if replace else REMEDY_RESTART
    if command := commands.on_group(job, group.update.name, group.job.target, replace=replace):
        return Fix(f"{when}run `{command}`", command, remedy)
    verb = commands.on_an_allocation(job, replace=replace)
    return Fix(f"{when}run `{verb}` on each allocation of the group in turn", remedy=remedy)


def replace_now(group: GroupAnalysis) -> Fix:
    """An edit that makes this very update replace the group's allocations, and no other group's."""
    side = group.update.side
    if mend := _mend_first(hazards.against_starting(side) or trials.against_the_nodes(group)):
        return mend
    edit = _edit_of_meta(side) + (" too" if group.job.changes else "")
    return Fix(replacing_edit(group, f"{edit}, so that Nomad replaces it"), remedy=REMEDY_REPLACE)


def replacing_edit(group: GroupAnalysis, edit: str) -> str:
    """The words for an edit that replaces the group, with all that must go with it."""
    if obstacle := trials.against(group, "reschedule"):
        edit = f"make room first, since a replacement would block ({obstacle}); then {edit}"
    condition = _if_work_may_repeat(group.job.job, is_submitted=group.job.changes)
    return "; ".join([condition + edit, *edits.before_replacing(group)])


def or_an_edit(group: GroupAnalysis, fix: Fix) -> Fix:
    """Adds an edit to a fix that is a command, since only an edit lets the plan pass the gate."""
    edit = replace_now(group)
    if edit.remedy == REMEDY_MEND:
        return fix
    return fix._replace(text=f"{fix.text}; or end this finding with an edit: {edit.text}")


def one_for_all(
    group: GroupAnalysis, given: Sequence[tuple[Fix, int]], *, is_behind: bool = False
) -> list[Fix]:
    """The fixes of a group's findings, with the strongest remedy in place of the weaker ones.

    Each fix is given with its finding's severity. `is_behind` says that some of the group's
    allocations run an earlier version, and that no plan tells what becomes of them.
    """
    lacking = [(fix, severity) for fix, severity in given if fix.remedy in NOT_IN_EFFECT]
    if not lacking:
        return [fix for fix, _ in given]
    shared = max((fix for fix, _ in lacking), key=lambda fix: NOT_IN_EFFECT.index(fix.remedy))
    if shared.remedy == REMEDY_MEND:
        shared = _without_opening(shared)
    elif is_behind and shared.remedy != REMEDY_RESTART:
        shared = _AFTER_THE_ROLLOUT
    elif shared.remedy == REMEDY_REPLACE:
        shared = replace_now(group)
    else:
        shared = refresh(
            group, ACTION_RESTART if shared.remedy == REMEDY_RESTART else ACTION_REPLACE
        )
    trips_a_gate = any(severity >= SEVERITY_WARNING for _, severity in lacking)
    if trips_a_gate and shared.remedy in (REMEDY_RESTART, REMEDY_RESCHEDULE) and not is_behind:
        shared = or_an_edit(group, shared)
    # One finding that plainly needs the remedy settles the doubts of the others.
    is_needed = not all(_opening(fix) for fix, _ in lacking)

    def unified(fix: Fix) -> Fix:
        if fix.remedy not in NOT_IN_EFFECT:
            return fix
        if fix.remedy == REMEDY_MEND:
            return _without_opening(fix)
        return shared if is_needed else shared.after(_opening(fix))

    return [unified(fix) for fix, _ in given]


def for_one_allocation(side: GroupVersion, *, replace: bool, is_behind: bool) -> Fix:
    """The remedy for one allocation that an audit found wanting. The audit adds the command.

    `side` is the version that it runs, and `is_behind` says that its job has a later one.
    """
    if replace and is_behind:
        return _AFTER_THE_ROLLOUT
    if mend := _mend_first(hazards.against_starting(side)):
        return mend
    if not replace:
        text = (
            "restart the allocation, which interrupts its tasks (batch work starts over) and"
            " registers it afresh"
        )
        return Fix(text, remedy=REMEDY_RESTART)
    if reason := hazards.against_stopping(side):
        condition = _if_work_may_repeat(side.job, is_submitted=False)
        edit = f"{condition}{_edit_of_meta(side)}, so that Nomad replaces it ({reason})"
        more = (f"also {one}" for one in edits.before_replacing_any(side))
        return Fix("; ".join([edit, *more]), remedy=REMEDY_REPLACE)
    text = "stop the allocation and evaluate its job, so that Nomad replaces it"
    fix = Fix(text, remedy=REMEDY_RESCHEDULE)
    return fix.after(_IF_WORK_MAY_REPEAT) if is_batch(side.job) else fix


def has_deployment(job: Job, target: Target) -> bool:
    """Whether submitting the job starts a deployment, during which Nomad refuses a restart."""
    deploys = job.type == "service" or (
        job.type == "system" and target.has(Trait.SYSTEM_DEPLOYMENTS)
    )
    return deploys and any(one.update.max_parallel and one.count for one in job.groups)


@remembered
def _deploys(update: JobUpdate) -> bool:
    return has_deployment(update.job, update.target)


def _mend_first(failure: hazards.StartFailure | None) -> Fix | None:
    if not failure:
        return None
    text = (
        f"do not restart or replace anything yet, since that would meet {failure.code}:"
        f" {failure.message}; mend that first ({failure.fix}), and plan again"
    )
    return Fix(text, remedy=REMEDY_MEND)


def _edit_of_meta(side: GroupVersion) -> str:
    """An edit of `meta` that replaces the group, unlike one of a key that every task overrides."""
    group = side.group
    if any(all(key in task.meta for task in group.tasks) for key in group.meta):
        return f"add a new key to the meta of group {quote(group.name)}"
    return f"add or change a value in the meta of group {quote(group.name)}"


def _if_work_may_repeat(job: Job, *, is_submitted: bool) -> str:
    """The condition on editing a batch job, whose new version runs all finished work again."""
    if job.type == "batch" and len(job.groups) > 1 and not is_submitted:
        return "if the work of all the job's groups may start over, "
    return _IF_WORK_MAY_REPEAT if is_batch(job) else ""


def _opening(fix: Fix) -> str:
    return next((one for one in _OPENINGS if fix.text.startswith(one)), "")


def _without_opening(fix: Fix) -> Fix:
    return fix._replace(text=fix.text.removeprefix(_opening(fix)))


def _may_reschedule(group: GroupAnalysis) -> bool:
    job, target = group.job.job, group.job.target
    if hazards.against_stopping(group.update.side) or trials.against(group, "reschedule"):
        return False
    if trials.against_the_nodes(group):
        return False
    if job.type == "system":
        return target.has(Trait.JOB_RESTART_RESCHEDULES_SYSTEM_JOBS)
    # `nomad alloc stop` does not wait for the successor, so a loop of it stops them all.
    return target.has(Trait.JOB_RESTART_COMMAND) or group.update.allocs.wanted <= 1
