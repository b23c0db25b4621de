"""Writes an analysed update into PlanUpdate's reply."""

from collections import Counter
from itertools import groupby

from meshplan.v1.diagnostic_pb2 import Diagnostic
from meshplan.v1.job_pb2 import Job
from meshplan.v1.plan_pb2 import (
    ACTION_CREATE,
    ACTION_IN_PLACE,
    ACTION_NONE,
    ACTION_REPLACE,
    ACTION_STOP,
    ACTION_UNKNOWN,
    FATE_UNTOUCHED,
    STEP_KIND_SCHEDULE,
    Action,
    Counts,
    Fate,
    GroupPlan,
    JobSummary,
)
from meshplan.v1.plan_service_pb2 import PlanUpdateResponse
from meshplan_server.findings.running import find
from meshplan_server.findings.suppressions import Suppressions
from meshplan_server.findings.surroundings import Surroundings
from meshplan_server.masking import Masker
from meshplan_server.nomad.job_types import launches_children
from meshplan_server.plan.analysis import GroupAnalysis, analyse, deltas_of
from meshplan_server.plan.assumptions import assumptions_of
from meshplan_server.plan.fates import Fates
from meshplan_server.plan.job_update import JobUpdate
from meshplan_server.plan.reasons import Reason
from meshplan_server.plan.rollout import DesiredUpdates, for_display
from meshplan_server.plan.tasks import task_plans
from meshplan_server.reply.changes import ChangeWriter
from meshplan_server.reply.findings import unchecked_drivers
from meshplan_server.reply.outline import write_outline
from meshplan_server.reply.registrations import export_deltas
from meshplan_server.reply.unknowns import write_unknowns

_MILDEST_FIRST = [
    ACTION_NONE,
    ACTION_IN_PLACE,
    ACTION_CREATE,
    ACTION_STOP,
    ACTION_UNKNOWN,
    ACTION_REPLACE,
]


def summarize(job: Job, out: JobSummary) -> None:
    out.id, out.namespace, out.region, out.type = job.id, job.namespace, job.region, job.type
    out.launches_children = launches_children(job)


def plan_reply(
    update: JobUpdate,
    diagnostics: list[Diagnostic],
    masker: Masker,
    suppressions: Suppressions,
    around: Surroundings,
) -> PlanUpdateResponse:
    """All but `rendered`."""
    groups, reply = around.settled(analyse(update)), PlanUpdateResponse(diagnostics=diagnostics)
    update.target.export(reply.target)
    masker.learn_versions(update.history)
    _write_plan(update, groups, masker, reply)
    outcomes = None
    if update.cluster.has_inventory:
        from meshplan_server.reply.fit import write_fits

        outcomes = write_fits(update, reply)
    found = find(update, groups, outcomes)
    reply.findings.extend(around.findings(update, found.of_the_change))
    reply.preexisting.extend(found.preexisting)
    reply.assumptions.extend(unchecked_drivers(one.new.group for one in update.groups if one.new))
    write_unknowns(update, reply)
    reply.assumptions.extend(around.assumptions())
    masker.learn_versions(update.history)  # a rule may have read more of them
    masker.scrub(reply)
    for group, out in zip(update.groups, reply.groups, strict=True):
        _write_fates(group.allocs, out)  # they hold nothing of the job, and may be many
    suppressions.apply(reply, reply.job)
    if update.cluster.has_versions:
        from meshplan_server.reply.stale import add_stale_edits

        add_stale_edits(reply, update, masker, suppressions, around)
    return reply


def _write_plan(
    update: JobUpdate, groups: list[GroupAnalysis], masker: Masker, reply: PlanUpdateResponse
) -> None:
    writer = ChangeWriter(update, masker)
    summarize(update.job, reply.job)
    reply.job_changes, reply.counts_per_node = update.changes, update.counts_per_node
    effects = {} if reply.job.launches_children else _strongest_effects(update)
    for difference in update.differences:
        reply.changes.append(writer.change(difference, update.before))
        reply.changes[-1].effect = effects.get(id(difference), ACTION_NONE)
    for _, versions in groupby(groups, key=lambda group: group.update.name):
        _write_group(list(versions), writer, masker, reply.groups.add())
    if update.history.is_given and not reply.job.launches_children:
        from meshplan_server.reply.standing import write_standing

        write_standing(update, reply.standing)
    reply.assumptions.extend(assumptions_of(update, [d for group in groups for d in group.deltas]))


def _strongest_effects(update: JobUpdate) -> dict[int, Action.ValueType]:
    """By the identity of each difference."""
    effects: dict[int, Action.ValueType] = {}
    for group in update.groups:
        for difference, effect in group.judged:
            if difference.path == ("stop",):
                effect = ACTION_STOP if difference.after else ACTION_CREATE
            so_far = effects.get(id(difference), ACTION_NONE)
            effects[id(difference)] = max(so_far, effect, key=_MILDEST_FIRST.index)
    if any(group.left_out for group in update.groups):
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


def _write_group(
    versions: list[GroupAnalysis], writer: ChangeWriter, masker: Masker, out: GroupPlan
) -> None:
    job, update = versions[0].job, versions[0].update
    out.name, out.action = update.name, update.overall
    out.needs = max(group.level for group in versions)
    out.unchanged = update.is_unchanged_overall
    out.running, out.wanted = update.allocs.running, update.allocs.wanted
    for one in update.leading:
        out.causes_left_out += one.causes_left_out
        for difference, effect in one.causes:
            out.causes.append(writer.cause(difference, one.old.admitted if one.old else job.before))
            out.causes[-1].effect = effect
            if one.earlier_version is not None:
                out.causes[-1].from_version = max(one.earlier_version, 0)
    _write_counts(update.steps[0].counts, out.first_pass)
    for kind, counts, times in for_display(update.steps):
        step = out.rollout.add(kind=kind, times=times)
        if kind == STEP_KIND_SCHEDULE:
            _write_counts(counts, step.counts)
    out.tasks.extend(task_plans(update))
    if update.new and not update.old:
        write_outline(update.new.group, masker, out.outline)
    export_deltas(deltas_of(versions), masker, out.registrations)


def _write_fates(fates: Fates, out: GroupPlan) -> None:
    """Cohorts that differ only in what decided nothing are written as one."""
    alike: dict[tuple[int, Fate.ValueType, bool, bool, Reason], list[str]] = {}
    for one in fates.cohorts:
        if one.members:
            fate = FATE_UNTOUCHED if one.reason is Reason.ROLLOUT_STALLS else one.fate
            version = -1 if one.condition.version is None else one.condition.version
            key = version, fate, one.first_pass, one.by_chance, one.reason
            alike.setdefault(key, []).extend([member.id for member in one.members])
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


def _write_counts(counts: DesiredUpdates, out: Counts) -> None:
    out.place, out.stop, out.in_place, out.destructive, out.ignore, out.canary = counts
