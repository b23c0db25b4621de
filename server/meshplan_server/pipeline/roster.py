"""Keeps the little of each job that the rules across jobs need, so that the job can be let go."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from meshplan.v1.diagnostic_pb2 import Assumption, Path, SourceRange
from meshplan.v1.plan_pb2 import Finding, JobSummary
from meshplan_server.admission import AdmittedJob
from meshplan_server.base.source import export_span
from meshplan_server.base.text import quote
from meshplan_server.callers.footprint import footprint_of
from meshplan_server.callers.model import Claim, Footprint, JobKey, Member
from meshplan_server.callers.sites import key_of
from meshplan_server.findings.remedies.costs import stakes_at
from meshplan_server.nomad.packs import deployment_of
from meshplan_server.pipeline.plan import Plan, summary_of
from meshplan_server.plan.job_update import Submitter
from meshplan_server.routes import is_routed
from meshplan_server.schema.paths import ROOT

if TYPE_CHECKING:
    from meshplan_server.routes.rollouts import RoutedJob


class SeenJob(NamedTuple):
    """What other jobs can see of one version of a job."""

    key: JobKey
    summary: JobSummary
    footprint: Footprint
    at: SourceRange
    stand_in_texts: Collection[str]  # the texts by which its stand-ins appear in it
    routed: RoutedJob | None  # unset if no load balancer reads its tags
    pack_deployment: str

    @classmethod
    def of(cls, admitted: AdmittedJob) -> SeenJob:
        job, unknowns, at = admitted.job, admitted.written.unknowns, SourceRange()
        footprint = footprint_of(admitted)
        footprint.stakes = tuple(stakes_at(admitted, ROOT))
        export_span(admitted.written.positions.span(ROOT), at)
        stand_in_texts = unknowns.stand_ins.shown if unknowns else ()
        routed = None
        if is_routed(job):
            from meshplan_server.routes.rollouts import RoutedJob

            routed = RoutedJob.running(admitted)
        pack = deployment_of(job)
        return cls(key_of(job), summary_of(job), footprint, at, stand_in_texts, routed, pack)

    @property
    def has_unknown_datacenter(self) -> bool:
        names = {name for offer in self.footprint.offers for name in offer.datacenters}
        return any(text in name for name in names for text in self.stand_in_texts)

    def unknown_names(self) -> set[str]:
        """The names in the job's identity and its footprint that rest on stand-ins."""
        names = [*self.key, *(offer.name for offer in self.footprint.offers)]
        names += [call.name for call in self.footprint.calls]
        return {name for name in names if any(text in name for text in self.stand_in_texts)}


class EntryLeft(NamedTuple):
    """A finding about a gateway's config entry, with what the job's old version wrote to it."""

    job: JobSummary
    finding: Finding
    claims: list[Claim]


class Roster:
    def __init__(self) -> None:
        self.members: dict[JobKey, Member] = {}
        self.routed: list[RoutedJob] = []  # each variant of a job is listed
        self.has_unreadable_jobs = False
        self.entries_left: list[EntryLeft] = []
        self.added_at: dict[JobKey, SourceRange] = {}  # where each new job is written
        # The jobs to which the change brings a name that rests on a stand-in, and so may be any.
        self.in_doubt: set[JobKey] = set()
        self.in_several_files: set[JobKey] = set()

    def add_running(
        self,
        job: SeenJob,
        *,
        is_stopped: bool = False,
        plan: Plan | None = None,
        is_unmanaged: bool = False,
    ) -> None:
        """Adds a job that is not submitted. Its plan tells of a rollout that is under way."""
        footprint = replace(job.footprint, is_stopped=True) if is_stopped else job.footprint
        pack = _pack_that_submits(plan) if plan else job.pack_deployment
        member = Member(job.summary, footprint, footprint, {})
        self._add(job.key, member._replace(pack_deployment=pack, is_unmanaged=is_unmanaged))
        if job.routed and not is_stopped:
            is_under_way = plan and any(group.update.earlier for group in plan.groups)
            self.routed.append(_rolled_out(plan) if plan and is_under_way else job.routed)

    def add_submitted(
        self, old: SeenJob | None, new: SeenJob | None, plan: Plan, *, was_stopped: bool
    ) -> None:
        """Adds a job that is submitted or stopped."""
        latest = new or old
        assert latest
        before, after = (version.footprint if version else None for version in (old, new))
        if old and after and old.key != latest.key:
            before = replace(after)  # what it offered and called is not known
        elif before and after and plan.update.preserves_counts:
            after = replace(
                after, idle_groups=(after.idle_groups - before.groups) | before.idle_groups
            )
        if old and new and before and (old.has_unknown_datacenter or new.has_unknown_datacenter):
            # A stand-in may be the other side's datacenter, so the job is not taken to move.
            here = next((offer.datacenters for offer in new.footprint.offers), ())
            offers = [one._replace(datacenters=here or one.datacenters) for one in before.offers]
            before = replace(before, offers=offers)
        if before and was_stopped:
            before = replace(before, is_stopped=True)
        actions = {one.update.name: one.action for one in plan.groups if not one.is_unchanged}
        by_terraform = plan.update.submitter is Submitter.TERRAFORM
        pack = _pack_that_submits(plan)
        self._add(latest.key, Member(latest.summary, before, after, actions, by_terraform, pack))
        if routed := (new and new.routed) or (old and old.routed):
            # If one version is not known, nothing can be said of how the routes change.
            is_known = plan.is_compared and (not old or old.key == latest.key)
            self.routed.append(_rolled_out(plan) if is_known else routed)
        if new and not old:
            self.added_at[new.key] = new.at
        if new and new.unknown_names() - (old.unknown_names() if old else set()):
            self.in_doubt.add(new.key)
        for finding in plan.entries_left:
            claims = old.footprint.claims if old else []
            own = [
                one for one in claims if Path.FromString(one.site.path).text == finding.path.text
            ]
            self.entries_left.append(EntryLeft(plan.job, finding, own))

    def assumptions(self) -> Iterator[Assumption]:
        for key in sorted(self.in_several_files):
            if self.members[key].is_submitted:
                message = f"several files hold job {quote(key.id)}; each is planned as if it ran"
                yield Assumption(code="shared-job-id", message=message)

    def _add(self, key: JobKey, member: Member) -> None:
        if key in self.members:
            self.in_several_files.add(key)
            member = _together(self.members[key], member)
        self.members[key] = member


def _pack_that_submits(plan: Plan) -> str:
    """A rendered file lacks the pack's meta, which the plan has taken from the running job."""
    desired = plan.update.desired
    return deployment_of(desired) if desired and plan.update.submitter is Submitter.PACK else ""


def _rolled_out(plan: Plan) -> RoutedJob:
    from meshplan_server.routes.rollouts import RoutedJob

    stops = (one.stopped_first.update for one in plan.groups if one.stopped_first)
    return RoutedJob.submitted(plan.update, stops)


def _together(one: Member, other: Member) -> Member:
    """Any variant of a job may be the one that runs, so the mesh sees what all of them do."""
    before = _union(one.before, other.before)
    is_submitted = one.is_submitted or other.is_submitted
    after = _union(one.after, other.after) if is_submitted else before
    actions, pack = {**one.actions, **other.actions}, one.pack_deployment or other.pack_deployment
    return Member(one.summary, before, after, actions, pack_deployment=pack)


def _union(one: Footprint | None, other: Footprint | None) -> Footprint | None:
    if not (one and other):
        return one or other
    return Footprint(
        offers=one.running_offers() + other.running_offers(),
        calls=one.running_calls() + other.running_calls(),
        claims=one.claims + other.claims,
        groups=one.groups | other.groups,
        is_stopped=one.is_stopped and other.is_stopped,
        has_transparent_proxy=one.has_transparent_proxy or other.has_transparent_proxy,
        stakes=one.stakes + other.stakes,
    )
