"""Writes a `Plan` as the reply of PlanUpdate, and masks it. Nothing is decided here."""

from collections import Counter
from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import Diagnostic
from meshplan.v1.plan_pb2 import (
    ACTION_CREATE,
    ACTION_IN_PLACE,
    ACTION_NONE,
    ACTION_REPLACE,
    ACTION_STOP,
    ACTION_UNKNOWN,
    CHANGE_KIND_UNCHANGED,
    FATE_UNKNOWN,
    STEP_KIND_SCHEDULE,
    Action,
    Change,
    Counts,
    Fate,
    GroupPlan,
    JobSummary,
)
from meshplan.v1.plan_service_pb2 import PlanUpdateResponse
from meshplan.v1.runbook_pb2 import StaleEdit
from meshplan_server.findings import catalog, preexisting
from meshplan_server.masking import Masker
from meshplan_server.nomad.packs import is_of_a_pack
from meshplan_server.pipeline.plan import EarlierEdit, Plan, PlannedGroup, fate_in_the_end
from meshplan_server.pipeline.stand_ins import STAND_IN
from meshplan_server.plan.analysis import deltas_of
from meshplan_server.plan.job_update import JobUpdate, Submitter
from meshplan_server.plan.reasons import Reason
from meshplan_server.plan.rollout import for_display
from meshplan_server.plan.tasks import task_plans
from meshplan_server.reply.changes import ChangeWriter
from meshplan_server.reply.outline import write_outline
from meshplan_server.reply.registrations import export_deltas
from meshplan_server.reply.standing import write_standing

_RECREATED = "Terraform stops the job, and submits it again"
_MILDEST_FIRST = [
    ACTION_NONE,
    ACTION_IN_PLACE,
    ACTION_CREATE,
    ACTION_STOP,
    ACTION_UNKNOWN,
    ACTION_REPLACE,
]


def write_plan(plan: Plan, diagnostics: list[Diagnostic], masker: Masker) -> PlanUpdateResponse:
    """All but the conclusion, the runbook and `rendered`, which rest on what is written here."""
    update = plan.update
    masker.learn_versions(update.history)
    masker.meet_names(update.cluster.names())
    masker.meet_callers_own(_of_the_desired_job_alone(plan))
    diagnostics, old_warnings = preexisting.among_diagnostics(diagnostics)
    reply = PlanUpdateResponse(
        job=plan.job,
        diagnostics=diagnostics,
        job_changes=plan.job_changes,
        counts_per_node=update.counts_per_node,
        findings=plan.findings,
        suppressed=plan.suppressed,
        preexisting=[*plan.preexisting, *old_warnings],
        stale_edits=[stale_edit(plan.job, edit) for edit in plan.earlier_edits],
        routes=plan.routes,
        assumptions=plan.assumptions,
        not_checked=[entry for entry in plan.not_checked if not entry.suppression_reason],
        suppressed_not_checked=[entry for entry in plan.not_checked if entry.suppression_reason],
    )
    update.target.export(reply.target)
    if update.after and update.submitter is Submitter.REVERT:
        reply.reverts_to = update.after.written.job.version
    writer = ChangeWriter(update, masker)
    effects = {} if plan.job.launches_children else _strongest_effects(update)
    for difference in plan.differences:
        reply.changes.append(writer.change(difference, update.before))
        _set_effect(reply.changes[-1], effects.get(id(difference), ACTION_NONE))
    reply.changes.extend(edit for edit in plan.hidden_edits if edit.path.text)
    for group in plan.groups:
        out = reply.groups.add()
        _write_group(group, masker, out)
        if plan.is_compared:
            _write_causes(group, writer, out)
            _write_rollout(group, masker, out)
    if update.history.is_given and not plan.job.launches_children:
        write_standing(update, reply.standing)
    masker.scrub(reply)
    for group, out in zip(plan.groups, reply.groups, strict=True):
        _write_fates(group, out)  # they hold nothing of the job, and may be many
    return reply


def stale_edit(job: JobSummary, edit: EarlierEdit) -> StaleEdit:
    return StaleEdit(job=job, **edit._asdict())


def _of_the_desired_job_alone(plan: Plan) -> Iterator[str]:
    """What findings say of how it is written, unless it is stored or has a running pack's meta."""
    if not (is_of_a_pack(plan.update.job) or plan.update.submitter is Submitter.REVERT):
        codes = {rule.code for rule in catalog.JOB_RULES}
        every = (*plan.findings, *plan.preexisting, *(one.finding for one in plan.suppressed))
        for one in every:
            if one.code in codes:
                yield from (one.message, one.fix, *one.details)


def _strongest_effects(update: JobUpdate) -> dict[int, Action.ValueType]:
    """By the identity of each difference."""
    effects: dict[int, Action.ValueType] = {}
    for group in update.groups:
        for difference, effect in group.judged:
            if difference.path == ("stop",):
                effect = ACTION_STOP if difference.after else ACTION_CREATE
            so_far = effects.get(id(difference), ACTION_NONE)
            effects[id(difference)] = max(so_far, effect, key=_MILDEST_FIRST.index)
    _add_those_left_out(update, effects)
    return effects


def _add_those_left_out(update: JobUpdate, effects: dict[int, Action.ValueType]) -> None:
    """In a group that was not judged by it, a difference does what its like did."""
    compared = [group for group in update.groups if group.context]
    times_judged = Counter(id(one) for group in compared for one, _ in group.judged)
    sorts = {
        (id(next(iter(rest.sort))), effect): rest.sort
        for group in compared
        for rest, effect in group.left_out
    }
    for (_, effect), sort in sorts.items():
        for key in map(id, sort):
            if times_judged[key] < len(compared):
                effects[key] = max(effects.get(key, ACTION_NONE), effect, key=_MILDEST_FIRST.index)


def _write_group(group: PlannedGroup, masker: Masker, out: GroupPlan) -> None:
    update = group.update
    out.name, out.action, out.needs = update.name, group.action, group.needs
    out.unchanged, out.count_unknown = group.is_unchanged, update.is_count_unknown
    out.running = (group.stopped_first or group).update.allocs.running
    out.wanted = update.allocs.wanted
    if update.new and not update.old:
        write_outline(update.new.group, masker, out.outline)
    if update.new and group.fit:
        from meshplan_server.reply.fit import write_fit  # only a plan on a cluster has a fit

        write_fit(update.new, group.fit, out.fit)


def _set_effect(change: Change, effect: Action.ValueType) -> None:
    is_in_doubt = effect == ACTION_REPLACE and change.reason == STAND_IN
    change.effect = ACTION_UNKNOWN if is_in_doubt else effect


def _write_causes(group: PlannedGroup, writer: ChangeWriter, out: GroupPlan) -> None:
    if group.stopped_first:
        kind, effect = CHANGE_KIND_UNCHANGED, group.action
        out.causes.add(kind=kind, effect=effect, reason="recreated", note=_RECREATED)
        return
    current = group.versions[0].job.before
    for version in group.update.leading:
        out.causes_left_out += version.causes_left_out
        before = version.old.admitted if version.old else current
        for difference, effect in version.causes:
            out.causes.append(writer.cause(difference, before))
            _set_effect(out.causes[-1], effect)
            if version.earlier_version is not None:
                out.causes[-1].from_version = max(version.earlier_version, 0)
    out.causes.extend(group.hidden_edits)


def _write_rollout(group: PlannedGroup, masker: Masker, out: GroupPlan) -> None:
    """The steps, and what they do to each task and each registration."""
    update, stop = group.update, group.stopped_first
    first_pass, steps = update.steps[0].counts, list(for_display(update.steps))
    deltas, tasks = deltas_of(list(group.versions)), list(task_plans(update))
    if stop:
        first_pass = first_pass._replace(stop=stop.update.steps[0].counts.stop)
        steps[:0] = for_display(stop.update.steps)
        deltas[:0] = [delta for delta in deltas_of(list(stop.versions)) if delta.with_allocation]
        stopped = {task.name for task in task_plans(stop.update)}
        for task in tasks:
            if task.name in stopped:
                task.action = group.action if task.action == ACTION_CREATE else ACTION_STOP
    out.first_pass.CopyFrom(Counts(**first_pass._asdict()))
    for kind, counts, times in steps:
        step = out.rollout.add(kind=kind, times=times)
        if kind == STEP_KIND_SCHEDULE:
            step.counts.CopyFrom(Counts(**counts._asdict()))
    out.tasks.extend(tasks)
    export_deltas(deltas, masker, out.registrations)


def _write_fates(group: PlannedGroup, out: GroupPlan) -> None:
    """Cohorts that differ only in what decided nothing are written as one."""
    alike: dict[tuple[int, Fate.ValueType, bool, bool, Reason], list[str]] = {}
    open_fates = group.fit.open_fates if group.fit else {}
    for one in group.update.allocs.cohorts:
        if one.members:
            version = -1 if one.condition.version is None else one.condition.version
            key = version, fate_in_the_end(one), one.first_pass, one.by_chance, one.reason
            for member in one.members:
                why = open_fates.get(member.id)
                own = (version, FATE_UNKNOWN, False, one.by_chance, why) if why else key
                alike.setdefault(own, []).append(member.id)
    for key in sorted(alike, key=lambda key: (-key[0], key[1], not key[2], key[3], key[4].name)):
        version, verdict, first_pass, by_chance, reason = key
        out.allocations.add(
            ids=alike[key],
            fate=verdict,
            version=version if version >= 0 else None,
            reason=reason.code,
            note=reason.value,
            first_pass=first_pass,
            by_chance=by_chance,
        )
