"""Finds, in every job, the edits that Nomad made in place and that never took effect."""

from __future__ import annotations

from collections.abc import Collection

from meshplan_server.audit.jobs import Jobs
from meshplan_server.audit.report import DriftReport
from meshplan_server.cluster import ClusterState
from meshplan_server.cluster.history import History
from meshplan_server.findings import stale
from meshplan_server.masking import Masker
from meshplan_server.pipeline.plan import EarlierEdit, summary_of
from meshplan_server.plan.needs import Consumer
from meshplan_server.plan.stale import Timeline
from meshplan_server.reply.plan import stale_edit


def audit_stale_edits(
    jobs: Jobs,
    cluster: ClusterState,
    report: DriftReport,
    masker: Masker,
    *,
    seen_directly: Collection[Consumer],
) -> None:
    """`seen_directly` has the catalogs that were read, so that their state need not be inferred."""
    for newest, *_ in jobs.histories():
        if newest.version is None or newest.job.stop:
            continue
        history, summary = History(newest.admitted, cluster), summary_of(newest.job)
        timeline = Timeline(history)
        for group, allocations in history.allocations.items():
            running = [allocation for allocation in allocations if allocation.is_running]
            # On an earlier version a restart would get in the way of the rollout.
            current = [one for one in running if history.version_of(one) == newest.version]
            behind = (one.id for one in running if history.version_of(one) != newest.version)
            report.omit("earlier-version", behind)
            cohorts = stale.by_start(timeline, ((one, newest.version) for one in current))
            found = stale.find_stale(timeline, group, cohorts, leaving_out=seen_directly)
            report.omit("start-not-known", found.not_known)
            report.audited.histories += len(current) - len(found.not_known)
            standing = []
            if found.found:
                masker.learn_versions(history)
            for one in found.found.values():
                masker.scrub(one.finding)
                if report.stands(one.finding, summary):
                    one.finding.details.insert(0, stale.since(one))
                    standing.append(one)
            if found.analysis:
                findings, is_behind = [one.finding for one in standing], current != running
                stale.give_one_remedy(found.analysis, findings, is_behind=is_behind)
            for one in standing:
                report.stale_edit(
                    stale_edit(summary, EarlierEdit(one.finding, one.allocation_ids, one.held))
                )
