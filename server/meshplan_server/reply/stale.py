"""Corrects a plan by what its allocations really hold, which earlier updates may not have moved."""

from __future__ import annotations

from collections.abc import Iterator

from meshplan.v1 import plan_pb2 as pb
from meshplan.v1.plan_service_pb2 import PlanUpdateResponse
from meshplan.v1.runbook_pb2 import StaleEdit
from meshplan_server.cluster import Allocation
from meshplan_server.findings import stale
from meshplan_server.findings.suppressions import Suppressions
from meshplan_server.findings.surroundings import Surroundings
from meshplan_server.masking import Masker
from meshplan_server.plan import JobUpdate
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.plan.stale import Timeline

_LEFT_RUNNING = (pb.ACTION_NONE, pb.ACTION_IN_PLACE)


def add_stale_edits(
    reply: PlanUpdateResponse,
    update: JobUpdate,
    masker: Masker,
    suppressions: Suppressions,
    around: Surroundings,
) -> None:
    history = update.history
    if not (history.is_given and history.version) or update.will_stop:
        return
    timeline = Timeline(history, update, around.settled)
    plan = _Plan(reply, timeline, masker, suppressions)
    for group, planned in zip(reply.groups, update.groups, strict=True):
        # A remedy is weighed against this update and its cluster, not against an earlier one.
        today = GroupAnalysis(update, planned, [], [], group.needs)
        plan.correct(group, list(_staying(group, timeline)), today)
    reply.findings.sort(key=lambda finding: -finding.severity)
    reply.stale_edits.sort(key=lambda edit: -edit.finding.severity)


def masked_findings(
    group: stale.StaleGroup, timeline: Timeline, masker: Masker
) -> dict[tuple[str, str], stale.Stale]:
    """The keys stay those of the unmasked findings."""
    if group.found:
        masker.learn_versions(timeline.history)
    for one in group.found.values():
        masker.scrub(one.finding)
    return group.found


def stale_edit(job: pb.JobSummary, finding: pb.Finding, found: stale.Stale) -> StaleEdit:
    return StaleEdit(
        job=job, finding=finding, allocation_ids=found.allocation_ids, started_version=found.held
    )


def _staying(group: pb.GroupPlan, timeline: Timeline) -> Iterator[tuple[Allocation, int]]:
    """Those that go on running with the last version, each with the one that it runs now."""
    versions = {
        id_: entry.version
        for entry in group.allocations
        if entry.fate == pb.FATE_IN_PLACE
        or (entry.fate == pb.FATE_UNTOUCHED and entry.version == timeline.last)
        for id_ in entry.ids
    }
    for allocation in timeline.history.allocations.get(group.name, ()) if versions else ():
        if allocation.id in versions and allocation.is_live:
            yield allocation, versions[allocation.id]


class _Plan:
    def __init__(
        self,
        reply: PlanUpdateResponse,
        timeline: Timeline,
        masker: Masker,
        suppressions: Suppressions,
    ) -> None:
        self._reply, self._timeline = reply, timeline
        self._masker, self._suppressions = masker, suppressions

    def correct(
        self, group: pb.GroupPlan, staying: list[tuple[Allocation, int]], today: GroupAnalysis
    ) -> None:
        reply, timeline = self._reply, self._timeline
        running = [one for one in staying if one[0].client_status == "running"]
        cohorts = stale.by_start(timeline, running)
        if all(start.allocation == start.runs for start in cohorts):
            return
        after = stale.find_stale(timeline, group.name, cohorts, timeline.last)
        if after.not_known:
            message = (
                f"earlier edits have taken effect in {len(after.not_known)} of its allocations,"
                " whose first version Nomad no longer has"
            )
            reply.assumptions.add(code="start-not-known", message=message, group=group.name)
        elif len(running) == len(staying):
            # The plan took the tasks to hold the version that they run. An edit may undo one
            # that they never took up, and then it needs nothing.
            self._withdraw(group)
        if group.needs != pb.ACTION_UNKNOWN:
            group.needs = max(group.needs, after.level)
        if after.analysis:
            before = stale.find_stale(timeline, group.name, cohorts)
            self._add(today, after, before)

    def _withdraw(self, group: pb.GroupPlan) -> None:
        findings = self._reply.findings
        for index in reversed(range(len(findings))):
            if findings[index].group == group.name and findings[index].code in stale.CODES:
                del findings[index]
        if group.action in _LEFT_RUNNING:
            group.needs = min(group.needs, pb.ACTION_IN_PLACE)

    def _add(self, today: GroupAnalysis, after: stale.StaleGroup, before: stale.StaleGroup) -> None:
        reply, group = self._reply, today.update.name
        told = [*reply.findings, *(one.finding for one in reply.suppressed)]
        said = {stale.key_of(one) for one in told if one.group == group}
        earlier: list[tuple[pb.Finding, stale.Stale]] = []
        for key, found in masked_findings(after, self._timeline, self._masker).items():
            finding = found.finding
            if stale.key_of(finding) in said:
                continue
            if old := before.found.get(key):
                finding.details.insert(0, stale.since(old))
            if reason := self._suppressions.reason(finding, reply.job):
                reply.suppressed.add(finding=finding, reason=reason)
                continue
            reply.findings.append(finding)
            earlier += [(reply.findings[-1], old)] if old else []
        own = [one for one in reply.findings if one.group == group]
        stale.give_one_remedy(today, own)
        for finding in own:
            self._masker.scrub(finding)
        for finding, old in earlier:
            reply.stale_edits.append(stale_edit(reply.job, finding, old))
