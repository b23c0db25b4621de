"""Takes one job's update through the stages: fates, registrations, fit, rules and the gate."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from meshplan.v1.plan_pb2 import ACTION_IN_PLACE, ACTION_NONE, ACTION_UNKNOWN, Change, Finding
from meshplan_server.base.cancellation import stop_if_cancelled
from meshplan_server.callers.defaults import without_what_is_supplied
from meshplan_server.callers.entries import Consul
from meshplan_server.findings import of_a_job
from meshplan_server.findings.consul import config_entry_left_behind
from meshplan_server.findings.loop import RuleLoop
from meshplan_server.pipeline import assumptions, not_checked, stand_ins
from meshplan_server.pipeline.gate import Gate
from meshplan_server.pipeline.plan import EarlierEdit, Plan, PlannedGroup, summary_of
from meshplan_server.plan import JobUpdate
from meshplan_server.plan.analysis import GroupAnalysis, analyse

if TYPE_CHECKING:
    from meshplan_server.fit.outcome import Outcome


class Context(NamedTuple):
    """What holds for every job of a request."""

    gate: Gate
    consul: Consul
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
    as_written, preexisting = of_a_job.in_desired_job(loop, update)
    findings += as_written

    hidden_edits = list(stand_ins.hidden_edits(update))
    groups, of_the_groups = [], {}
    for name, analyses in groupby(analysed, key=lambda group: group.update.name):
        versions = list(analyses)
        groups.append(_planned_group(versions, fits.get(name), hidden_edits))
        of_the_groups[name] = list(of_a_job.of_the_update(loop, versions, context.consul.after))

    earlier_edits: list[EarlierEdit] = []
    history = update.history
    assumed = list(assumptions.of_the_plan(update, analysed, fits))
    if (
        update.cluster.has_versions
        and history.is_given
        and history.version
        and not update.will_stop
    ):
        from meshplan_server.pipeline.earlier_edits import EarlierEdits

        past = EarlierEdits(update, context.with_entries, lambda f: gate.reason_to_suppress(f, job))
        for index, group in enumerate(groups):
            name = group.update.name
            groups[index], of_the_groups[name] = past.weigh(group, of_the_groups[name])
        earlier_edits = past.edits
        for name, count in past.unknown_starts.items():
            assumed.append(assumptions.of_unknown_starts(name, count))
            loop.not_checked.append(not_checked.of_unknown_starts(name, count))

    findings += (finding for found in of_the_groups.values() for finding in found)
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


def _on_the_cluster(
    loop: RuleLoop, update: JobUpdate
) -> tuple[Mapping[str, Outcome], list[Finding]]:
    """How each group's rollout ends on the cluster's nodes, and the findings about that."""
    if not (update.cluster.has_inventory or update.cluster.unread) or not update.after:
        return {}, []
    from meshplan_server.findings.placement import Replayed
    from meshplan_server.fit.updates import replay

    fits = replay(update)
    return fits, list(of_a_job.on_the_cluster(loop, Replayed(update, fits)))


def _planned_group(
    versions: list[GroupAnalysis], fit: Outcome | None, hidden_edits: list[Change]
) -> PlannedGroup:
    update = versions[0].update
    own_edits = []
    if update.overall in (ACTION_NONE, ACTION_IN_PLACE):
        own_edits = [edit for edit in hidden_edits if edit.group in ("", update.name)]
    return PlannedGroup(
        versions=versions,
        action=ACTION_UNKNOWN if own_edits else update.overall,
        needs=max(version.level for version in versions),
        is_unchanged=update.is_unchanged_overall and not own_edits,
        is_count_unknown=stand_ins.is_count_unknown(update),
        fit=fit if update.new else None,
        hidden_edits=own_edits,
    )
