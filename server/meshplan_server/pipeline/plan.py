"""All that is known of one job's update, as a value. Its reply is written from this, once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from meshplan.v1.conclusion_pb2 import NotChecked
from meshplan.v1.diagnostic_pb2 import Assumption
from meshplan.v1.job_pb2 import Job
from meshplan.v1.plan_pb2 import (
    ACTION_UNKNOWN,
    FATE_UNTOUCHED,
    Action,
    Change,
    Fate,
    Finding,
    JobSummary,
)
from meshplan.v1.report_pb2 import SuppressedFinding
from meshplan.v1.route_pb2 import RouteChange
from meshplan_server.diff import Difference
from meshplan_server.nomad.job_types import launches_children
from meshplan_server.plan import GroupUpdate, JobUpdate
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.plan.cohorts import Cohort
from meshplan_server.plan.reasons import Reason

if TYPE_CHECKING:
    from meshplan_server.fit.outcome import GroupFit


@dataclass(frozen=True, kw_only=True)
class PlannedGroup:
    """What becomes of one task group."""

    # One analysis for each version that its allocations run, the current job's first.
    versions: Sequence[GroupAnalysis]
    action: Action.ValueType  # what Nomad does
    needs: Action.ValueType  # the least that brings its allocations up to date
    is_unchanged: bool
    fit: GroupFit | None  # unset if its rollout was not replayed
    hidden_edits: Sequence[Change]  # the edits behind stand-ins that make its action unknown
    stopped_first: PlannedGroup | None = None  # the stop, if Terraform stops it and starts it again

    @property
    def update(self) -> GroupUpdate:
        return self.versions[0].update


class EarlierEdit(NamedTuple):
    """An edit of an earlier update that running allocations have still not taken up."""

    finding: Finding
    allocation_ids: Sequence[str]
    started_version: int


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What submitting one job does, and what its author should know of that."""

    job: JobSummary
    update: JobUpdate
    job_changes: bool  # whether Nomad may store a new version, or stops the job
    # False if one of the two versions is not known, so that nothing is said of how they differ.
    is_compared: bool = True
    groups: Sequence[PlannedGroup]
    differences: Sequence[Difference] = ()
    hidden_edits: Sequence[Change] = ()  # edits that give the same value only with the stand-ins
    findings: Sequence[Finding] = ()  # the worst first
    suppressed: Sequence[SuppressedFinding] = ()
    preexisting: Sequence[Finding] = ()
    earlier_edits: Sequence[EarlierEdit] = ()  # each is about one of `findings`
    # Findings about a gateway's config entry. They count only if no other job takes the entry over.
    entries_left: Sequence[Finding] = ()
    routes: Sequence[RouteChange] = ()  # only for a job that is planned alone
    assumptions: Sequence[Assumption] = ()
    # Those that are set aside have their `suppression_reason`.
    not_checked: Sequence[NotChecked] = ()

    def without_a_verdict(self) -> Plan:
        """The same plan, for a job of which one version is not known."""
        groups = [replace(one, action=ACTION_UNKNOWN, needs=ACTION_UNKNOWN) for one in self.groups]
        return replace(self, job_changes=True, is_compared=False, groups=groups, differences=())


def fate_in_the_end(cohort: Cohort) -> Fate.ValueType:
    """A rollout that stalls never reaches the allocations that it would have replaced."""
    return FATE_UNTOUCHED if cohort.reason is Reason.ROLLOUT_STALLS else cohort.fate


def summary_of(job: Job, environment: str = "") -> JobSummary:
    return JobSummary(
        id=job.id,
        namespace=job.namespace,
        region=job.region,
        type=job.type,
        launches_children=launches_children(job),
        environment=environment,
    )
