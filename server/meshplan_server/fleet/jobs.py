"""Says what becomes of one job of a fleet, once both its versions are in."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from meshplan import InvalidInputError
from meshplan.v1 import fleet_pb2 as pb
from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan.v1.input_pb2 import JobInput
from meshplan.v1.plan_service_pb2 import FleetJob, PlanUpdateResponse
from meshplan.v1.terraform_pb2 import TerraformResource
from meshplan_server.admission import AdmittedJob
from meshplan_server.cluster import ClusterState
from meshplan_server.findings.suppressions import Suppressions
from meshplan_server.findings.surroundings import Surroundings
from meshplan_server.fleet import mending, terraform
from meshplan_server.fleet.pairing import PairedVersions
from meshplan_server.fleet.reading import (
    JobVersion,
    are_identical,
    as_pair,
    give_the_same_job,
    read_version,
)
from meshplan_server.intake import updates
from meshplan_server.masking import Masker
from meshplan_server.plan.terraform import Outcome
from meshplan_server.reply.plan import plan_reply

if TYPE_CHECKING:
    from meshplan_server.fleet.room import SharedRoom


class JobPlanner:
    def __init__(self, options: pb.FleetOptions) -> None:
        self._options = options
        # For what is said across jobs. It refuses a bad pattern before any job is read.
        self.across = self._new_masker()
        self.suppressions = Suppressions(options.suppressions)
        self.around = Surroundings.of(options.consul, is_alone=False)
        self.room: SharedRoom | None = None
        if options.HasField("cluster"):
            from meshplan_server.fleet import room

            self.room = room.SharedRoom(options.cluster)

    def read(self, given: JobInput, side: str) -> JobVersion:
        return self._noted(read_version(given, side, self._options.target, self._new_masker()))

    def salvage(self, broken: JobVersion) -> JobVersion:
        return self._noted(mending.salvaged(broken, self._options.target))

    def settle(self, pair: PairedVersions, outcome: Outcome) -> FleetJob:
        old, new = pair.current, pair.desired
        versions = [version for version in (new, old) if version]
        job = FleetJob(
            job=next((version.summary for version in versions if version.summary), None),
            current_file=old.given.file.name if old else "",
            desired_file=new.given.file.name if new else "",
            stand_ins=versions[0].stand_ins,
        )
        for index, path in enumerate(job.stand_ins.files):
            job.stand_ins.files[index] = self.across.quoted(path)
        try:
            if pair.is_unmanaged:
                job.status = pb.FLEET_JOB_STATUS_UNMANAGED
                job.diagnostics.extend(old.diagnostics if old and old.is_broken else ())
            elif pair.is_tolerant and old and new and _is_mended(old, new):
                job.plan.CopyFrom(self._plan_of_mending(pair, old, new))
                job.plan.job_changes = True  # what runs is not the old version, which was refused
                job.status = pb.FLEET_JOB_STATUS_CHANGED
            elif broken := [version for version in versions if version.is_broken]:
                job.tolerated = pair.is_tolerant and _brings_no_error(old, new)
                raise InvalidInputError(one for version in broken for one in version.diagnostics)
            elif plan := terraform.plan_of(outcome, pair, self._plan):
                self._take(plan, pair, job)
            elif old and new and give_the_same_job(old, new):
                job.status = pb.FLEET_JOB_STATUS_UNCHANGED
            else:
                self._take(self._plan(pair), pair, job)
        except InvalidInputError as error:
            job.status = pb.FLEET_JOB_STATUS_INVALID
            job.diagnostics.extend(error.diagnostics)
        if environment := self._options.environment:
            job.job.environment = environment
            if job.HasField("plan"):
                job.plan.job.environment = environment
        return job

    def _plan(self, pair: PairedVersions) -> PlanUpdateResponse:
        """Raises InvalidInputError."""
        options, (old, new) = (
            self._options,
            (_resource(one) for one in (pair.current, pair.desired)),
        )
        masker = self._new_masker()
        jobs, diagnostics = as_pair(pair.current, pair.desired, options.target, masker)
        cluster = (self.room.cluster.for_job if self.room else ClusterState)(pair.cluster)
        current = jobs.current and _with_counts(jobs.current, old.running_counts)
        preserves = options.preserve_counts or new.preserve_counts
        by_terraform = any(one and one.terraform for one in (pair.current, pair.desired))
        update = updates.plan(
            current, jobs.desired, cluster, preserve_counts=preserves, by_terraform=by_terraform
        )
        plan = plan_reply(update, diagnostics, masker, self.suppressions, self.around)
        if self.room:
            self.room.enter(update, plan)
        return plan

    def _take(self, plan: PlanUpdateResponse, pair: PairedVersions, job: FleetJob) -> None:
        if not (pair.current and pair.desired):
            job.status = pb.FLEET_JOB_STATUS_ADDED if pair.desired else pb.FLEET_JOB_STATUS_REMOVED
        elif plan.job_changes:
            job.status = pb.FLEET_JOB_STATUS_CHANGED
        else:
            job.status = pb.FLEET_JOB_STATUS_UNCHANGED
            if not (self.room and any(one.severity >= SEVERITY_WARNING for one in plan.findings)):
                return
        job.plan.CopyFrom(plan)

    def _plan_of_mending(
        self, pair: PairedVersions, old: JobVersion, new: JobVersion
    ) -> PlanUpdateResponse:
        if old.was_salvaged:
            whole = new if new.admitted else self.read(new.given, "desired")
            try:
                return self._plan(pair._replace(desired=whole))
            except InvalidInputError:
                pass  # a refusal of the update may come from what was broken
        return mending.without_a_verdict(self._plan(pair._replace(current=None)))

    def _new_masker(self) -> Masker:
        return Masker(self._options.show_secrets, self._options.masking)

    def _noted(self, version: JobVersion) -> JobVersion:
        """Gives it its environment, and tells the masker of what is said across jobs about it."""
        if version.admitted:
            self.across.meet(version.admitted.written)
        if version.summary:
            version.summary.environment = self._options.environment
        return version


def _resource(version: JobVersion | None) -> TerraformResource:
    return (version and version.terraform) or TerraformResource()


def _with_counts(current: AdmittedJob, counts: Mapping[str, int]) -> AdmittedJob:
    """The job may have been scaled since it was submitted."""
    if all(counts.get(group.name, group.count) == group.count for group in current.job.groups):
        return current
    current = current.copy()
    for group in current.job.groups:
        group.count = counts.get(group.name, group.count)
    return current


def _is_mended(old: JobVersion, new: JobVersion) -> bool:
    return (old.is_broken or old.was_salvaged) and not new.is_broken


def _brings_no_error(old: JobVersion | None, new: JobVersion | None) -> bool:
    return bool(old and (not new or are_identical(old.given, new.given)))
