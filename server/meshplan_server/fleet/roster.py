"""Keeps the little of each settled job that the findings across jobs need."""

from collections.abc import Iterator
from dataclasses import replace

from meshplan.v1 import fleet_pb2 as pb
from meshplan.v1.diagnostic_pb2 import Assumption, SourceRange
from meshplan.v1.plan_service_pb2 import FleetJob
from meshplan_server.base.text import quote
from meshplan_server.callers.model import Footprint, JobKey, Member
from meshplan_server.fleet.pairing import PairedVersions
from meshplan_server.fleet.reading import JobVersion


class Roster:
    def __init__(self, preserve_counts: bool) -> None:
        self._preserve_counts = preserve_counts
        self.members: dict[JobKey, Member] = {}
        self._added_at: dict[JobKey, SourceRange] = {}
        self._shared: set[JobKey] = set()
        self._in_doubt: set[JobKey] = set()

    def enrol(self, pair: PairedVersions, job: FleetJob) -> None:
        old, new = pair.current, pair.desired
        is_invalid = job.status == pb.FLEET_JOB_STATUS_INVALID
        known = next((v for v in ((old, new) if is_invalid else (new, old)) if v and v.key), None)
        if not (known and known.key and known.summary) or (
            is_invalid and known.key in self.members
        ):
            return
        key = known.key
        before, after = (version.footprint if version else None for version in (old, new))
        is_submitted = job.HasField("plan") and job.status != pb.FLEET_JOB_STATUS_UNCHANGED
        if not is_submitted:
            before = after = known.footprint
        elif old and after and old.key != key:
            before = replace(
                after,
            )  # what it offered and called is not known
        elif before and after and self._preserve_counts:
            after = _with_counts_of(before, after)
        if before and pair.cluster.job_stopped:
            stopped = replace(before, is_stopped=True)
            before, after = stopped, stopped if after is before else after
        actions = {
            group.name: group.action
            for group in job.plan.groups
            if is_submitted and not group.unchanged
        }
        member = Member(known.summary, before, after, actions, bool(old and old.terraform))
        if key in self.members:
            self._shared.add(key)
            member = _together(self.members[key], member)
        self.members[key] = member
        if new and not old:
            self._added_at[key] = new.at
        if is_submitted and _unknown_names(new) - _unknown_names(old):
            self._in_doubt.add(key)

    def stands_by(self, found: pb.MeshFinding) -> bool:
        """Not if a name that the change brings rests on a stand-in: it may be any."""
        jobs = (found.job, *found.related_jobs)
        return all(JobKey(one.region, one.namespace, one.id) not in self._in_doubt for one in jobs)

    def place(self, found: pb.MeshFinding) -> None:
        """A finding about a new job as a whole points at the job."""
        key = JobKey(found.job.region, found.job.namespace, found.job.id)
        if key in self._added_at and not found.finding.range.line:
            found.finding.range.CopyFrom(self._added_at[key])

    def assumptions(self) -> Iterator[Assumption]:
        for key in sorted(self._shared):
            if self.members[key].is_submitted:
                message = f"several files hold job {quote(key.id)}; each is planned as if it ran"
                yield Assumption(code="shared-job-id", message=message)


def _with_counts_of(before: Footprint, after: Footprint) -> Footprint:
    idle = (after.idle_groups - before.groups) | before.idle_groups
    return replace(after, idle_groups=idle)


def _together(one: Member, other: Member) -> Member:
    """Any variant of a job may be the one that runs, so the mesh sees what all of them do."""
    before = _union(one.before, other.before)
    is_submitted = one.is_submitted or other.is_submitted
    after = _union(one.after, other.after) if is_submitted else before
    return Member(one.summary, before, after, {**one.actions, **other.actions})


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


def _unknown_names(version: JobVersion | None) -> set[str]:
    """The names in the job's identity and its footprint that rest on stand-ins."""
    if not (version and version.key and version.footprint and version.shown):
        return set()
    footprint = version.footprint
    names = [*version.key, *(one.name for one in footprint.offers)]
    names += [one.name for one in footprint.calls]
    return {name for name in names if any(shown in name for shown in version.shown)}
