"""Takes one job's update through the stages: fates, registrations, fit, rules and the gate."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from meshplan.v1.fit_pb2 import FIT_VERDICT_FITS
from meshplan.v1.plan_pb2 import (
    ACTION_IN_PLACE,
    ACTION_NONE,
    ACTION_REPLACE,
    ACTION_UNKNOWN,
    Change,
    Finding,
)
from meshplan.v1.route_pb2 import TraefikSettings
from meshplan_server.admission import AdmittedJob
from meshplan_server.base.cancellation import stop_if_cancelled
from meshplan_server.callers.defaults import without_what_is_supplied
from meshplan_server.callers.entries import Consul
from meshplan_server.findings import of_a_job
from meshplan_server.findings.consul import config_entry_left_behind
from meshplan_server.findings.loop import RuleLoop
from meshplan_server.pipeline import assumptions, not_checked, stand_ins
from meshplan_server.pipeline.gate import Gate
from meshplan_server.pipeline.plan import EarlierEdit, Plan, PlannedGroup, summary_of
from meshplan_server.pipeline.unknown_counts import at_any_count
from meshplan_server.plan import JobUpdate, reconcile
from meshplan_server.plan.analysis import GroupAnalysis, analyse

if TYPE_CHECKING:
    from meshplan_server.fit.outcome import GroupFit


class Context(NamedTuple):
    """What holds for every job of a request."""

    gate: Gate
    consul: Consul
    traefik: TraefikSettings
    environment: str = ""

    def with_entries(self, groups: list[GroupAnalysis]) -> list[GroupAnalysis]:
        """The groups, less the needs that Consul's config entries meet."""
        entries = self.consul.after
        return [without_what_is_supplied(group, entries) for group in groups] if entries else groups


def plan_job(update: JobUpdate, context: Context) -> Plan:
    job, gate, loop = summary_of(update.job, context.environment), context.gate, RuleLoop()
    stop_if_cancelled()
    analysed = context.with_entries(analyse(update))
    stop_if_cancelled()
    fits, findings = _on_the_cluster(loop, update)
    if refusals := list(of_a_job.of_refusals(loop, update)):
        findings = [*refusals, *findings]
        if any(not gate.reason_to_suppress(one, job) for one in refusals):
            # There may be room, but "fits" would promise a rollout that does not even start.
            fits = {name: fit for name, fit in fits.items() if fit.verdict != FIT_VERDICT_FITS}
    if any(group.is_count_unknown for group in update.groups):
        run = partial(_of_a_trial, loop, update, context)
        as_written, preexisting, of_the_update = at_any_count((update.before, update.after), run)
    else:
        as_written, preexisting, of_the_update = _of_the_job(loop, update, analysed, context)
    hidden_edits = list(stand_ins.hidden_edits(update))
    groups = [_planned_group(versions, fits, hidden_edits) for versions in _by_group(analysed)]

    earlier_edits: list[EarlierEdit] = []
    assumed = list(assumptions.of_the_plan(update, analysed, fits))
    has_a_past = update.cluster.has_versions and update.history.is_given and update.history.version
    if has_a_past and not update.will_stop:
        from meshplan_server.pipeline.earlier_edits import EarlierEdits

        past = EarlierEdits(update, context.with_entries, lambda f: gate.reason_to_suppress(f, job))
        groups, of_the_update = past.weigh(groups, of_the_update)
        earlier_edits = past.edits
        for name, count in past.unknown_starts.items():
            assumed.append(assumptions.of_unknown_starts(name, count))
            loop.not_checked.append(not_checked.of_unknown_starts(name, count))

    findings += [*of_a_job.of_the_whole_job(loop, update), *as_written, *of_the_update]
    entries_left = [one for one in findings if one.code == config_entry_left_behind.code]
    others = [one for one in findings if one.code != config_entry_left_behind.code]
    standing, suppressed = gate.sift(others, job)
    job_changes = update.changes or bool(hidden_edits)
    if job_changes and update.after:
        loop.not_checked += not_checked.of_stand_ins(update.after)
    return Plan(
        job=job,
        update=update,
        job_changes=job_changes,
        groups=groups,
        differences=update.differences,
        hidden_edits=hidden_edits,
        findings=standing,
        suppressed=suppressed,
        preexisting=gate.sift(preexisting, job)[0],  # what is accepted and old needs no mention
        earlier_edits=sorted(earlier_edits, key=lambda edit: -edit.finding.severity),
        entries_left=entries_left,
        assumptions=assumed,
        not_checked=gate.marked(loop.not_checked, job),
    )


def _of_the_job(
    loop: RuleLoop, update: JobUpdate, analysed: list[GroupAnalysis], context: Context
) -> list[list[Finding]]:
    """The findings about how the job is written, the preexisting ones, and those of the update."""
    of_the_update = [
        finding
        for versions in _by_group(analysed)
        for finding in of_a_job.of_the_update(loop, versions, context.consul.after)
    ]
    return [*of_a_job.in_desired_job(loop, update), of_the_update]


def _of_a_trial(
    loop: RuleLoop, update: JobUpdate, context: Context, versions: Sequence[AdmittedJob | None]
) -> list[list[Finding]]:
    """The same for the update with other versions, in which the counts have been chosen."""
    before, after = versions
    trial = reconcile(before, after, update.cluster, preserve_counts=update.preserves_counts)
    trial = trial._replace(submitter=update.submitter, is_deleted=update.is_deleted)
    return _of_the_job(loop, trial, context.with_entries(analyse(trial)), context)


def _by_group(analysed: list[GroupAnalysis]) -> list[list[GroupAnalysis]]:
    return [list(versions) for _, versions in groupby(analysed, lambda group: group.update.name)]


def _on_the_cluster(
    loop: RuleLoop, update: JobUpdate
) -> tuple[Mapping[str, GroupFit], list[Finding]]:
    """How each group's rollout ends on the cluster's nodes, and the findings about that."""
    if not (update.cluster.has_inventory or update.cluster.unread) or not update.after:
        return {}, []
    from meshplan_server.findings.placement import Replayed
    from meshplan_server.fit.updates import replay

    fits = replay(update)
    return fits, list(of_a_job.on_the_cluster(loop, Replayed(update, fits)))


def _planned_group(
    versions: list[GroupAnalysis], fits: Mapping[str, GroupFit], hidden_edits: list[Change]
) -> PlannedGroup:
    update = versions[0].update
    own_edits = []
    if update.overall in (ACTION_NONE, ACTION_IN_PLACE):
        own_edits = [edit for edit in hidden_edits if edit.group in ("", update.name)]
    causes = (cause.difference for one in update.leading for cause in one.causes)
    may_stay = update.overall == ACTION_REPLACE and all(
        stand_ins.may_be_no_change(versions[0].job, cause) for cause in causes
    )
    return PlannedGroup(
        versions=versions,
        action=ACTION_UNKNOWN if own_edits or may_stay else update.overall,
        needs=max(version.level for version in versions),
        is_unchanged=update.is_unchanged_overall and not own_edits,
        fit=fits.get(update.name) if update.new else None,
        hidden_edits=own_edits,
    )
