"""Says what becomes of one job of a fleet, once both its versions are in."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from meshplan import InvalidInputError
from meshplan.v1 import fleet_pb2 as pb
from meshplan.v1.conclusion_pb2 import NotChecked
from meshplan.v1.input_pb2 import Cluster, JobFile, JobInput
from meshplan.v1.plan_pb2 import JobSummary
from meshplan.v1.plan_service_pb2 import FleetJob
from meshplan.v1.terraform_pb2 import TerraformResource
from meshplan_server.admission import AdmittedJob
from meshplan_server.callers.entries import Consul
from meshplan_server.cluster import ClusterState
from meshplan_server.cluster.inventory import Inventory
from meshplan_server.fleet import mending, terraform
from meshplan_server.fleet.pairing import PairedVersions
from meshplan_server.fleet.reading import (
    JobVersion,
    are_identical,
    as_pair,
    give_the_same_job,
    read_version,
)
from meshplan_server.hcl.unrendered.conditions import Conditions
from meshplan_server.intake import Intake, updates
from meshplan_server.intake.others import OtherJob
from meshplan_server.intake.traefik import stated_settings
from meshplan_server.masking import Masker
from meshplan_server.pipeline import not_checked
from meshplan_server.pipeline.gate import Gate, Tally
from meshplan_server.pipeline.job import Context, plan_job
from meshplan_server.pipeline.plan import Plan
from meshplan_server.pipeline.roster import Roster
from meshplan_server.plan.standing import open_deployment
from meshplan_server.plan.terraform import ApplyEffect
from meshplan_server.reply.plan import write_plan
from meshplan_server.reply.runbook import Runbook
from meshplan_server.reply.submitting import Submitting
from meshplan_server.routes import is_routed

if TYPE_CHECKING:
    from meshplan_server.fleet.room import SharedRoom


@dataclass
class SettledJob:
    """One job's part of the reply, written and masked."""

    job: FleetJob
    # An unchanged job has these too, although its plan may be left out of the reply.
    not_checked: list[NotChecked] = field(default_factory=list)
    runbook: Runbook | None = None


class JobPlanner:
    """Plans each job of a fleet, and keeps what the end of the plan needs of it."""

    def __init__(self, options: pb.FleetOptions, inventory: Inventory | None) -> None:
        self._options = options
        # For what is said across jobs. It refuses a bad pattern before any job is read.
        self.across = self._new_masker()
        gate = Gate(options.gate, options.suppressions)
        consul = Consul(options.consul, options.cluster.unread)
        self.across.meet_names(consul.names())
        self.context = Context(gate, consul, stated_settings(options.traefik), options.environment)
        self.roster, self.tally = Roster(), Tally()
        self.room: SharedRoom | None = None
        if options.HasField("cluster"):
            from meshplan_server.fleet import room  # only a plan on a cluster loads the replay

            self.room = room.SharedRoom(options.cluster, inventory)
            self.across.meet_names(self.room.cluster.names())

    def read(self, given: JobInput, side: str, conditions: Conditions | None = None) -> JobVersion:
        target, masker = self._options.target, self._new_masker()
        return self._noted(read_version(given, side, target, masker, conditions))

    def salvage(self, broken: JobVersion) -> JobVersion:
        return self._noted(mending.salvaged(broken, self._options.target))

    def as_unmanaged(self, other: OtherJob) -> PairedVersions:
        assert other.seen
        assert other.words
        self.across.meet_words(other.words)
        summary = JobSummary()
        summary.CopyFrom(other.seen.summary)  # other requests share the original
        given = JobInput(file=JobFile(name=other.file_name))
        version = self._noted(JobVersion(given, other.seen._replace(summary=summary)))
        return PairedVersions(version, None, Cluster(), is_unmanaged=True)

    def pass_over(self, pair: PairedVersions) -> pb.PassedOver | None:
        """For a job whose template cannot be followed. What is known of it stays in the mesh."""
        old, new = pair.current, pair.desired
        newest = new or old
        entry = newest and not_checked.of_unfollowed_template(newest.diagnostics)
        if not entry or pair.is_unmanaged:
            return None
        self.roster.has_unreadable_jobs = True
        if old and old.seen and old.seen.key not in self.roster.members:
            self.roster.add_running(old.seen, is_stopped=pair.cluster.job_stopped)
        return pb.PassedOver(
            name=entry.what,
            code=entry.code,
            message=f"{entry.why}; {entry.fix}",
            may_hide_changes=not (old and new and are_identical(old.given, new.given)),
        )

    def settle(self, pair: PairedVersions, effect: ApplyEffect) -> SettledJob:
        old, new = pair.current, pair.desired
        versions = [version for version in (new, old) if version]
        job = FleetJob(
            job=next((version.seen.summary for version in versions if version.seen), None),
            current_file=old.given.file.name if old else "",
            desired_file=new.given.file.name if new else "",
            stand_ins=versions[0].stand_ins,
            status=pb.FLEET_JOB_STATUS_UNCHANGED,
        )
        if self._options.environment:
            job.job.environment = self._options.environment
        for index, path in enumerate(job.stand_ins.files):
            job.stand_ins.files[index] = self.across.quoted(path)
        plan, intake = None, Intake(self._new_masker())
        try:
            if pair.is_unmanaged:
                job.status = pb.FLEET_JOB_STATUS_UNMANAGED
                job.diagnostics.extend(old.diagnostics if old and old.is_broken else ())
            elif old and new and _is_mended(old, new, pair.is_tolerant):
                plan = self._plan_of_mending(intake, pair, old, new)
            elif broken := [version for version in versions if version.is_broken]:
                job.tolerated = pair.is_tolerant and _brings_no_error(old, new)
                raise InvalidInputError(one for version in broken for one in version.diagnostics)
            else:
                plan = terraform.plan_of(effect, pair, partial(self._plan, intake))
                if not plan and not (old and new and give_the_same_job(old, new)):
                    plan = self._plan(intake, pair)
        except InvalidInputError as error:
            job.status = pb.FLEET_JOB_STATUS_INVALID
            job.diagnostics.extend(error.diagnostics)
        if plan and not (old and new):
            job.status = pb.FLEET_JOB_STATUS_ADDED if new else pb.FLEET_JOB_STATUS_REMOVED
        elif plan and plan.job_changes:
            job.status = pb.FLEET_JOB_STATUS_CHANGED
        self._enrol(pair, job, plan)
        return self._written(job, plan, versions[0], intake) if plan else SettledJob(job)

    def _plan(self, intake: Intake, pair: PairedVersions) -> Plan:
        """Raises InvalidInputError."""
        options, old, new = self._options, _resource(pair.current), _resource(pair.desired)
        jobs = as_pair(pair.current, pair.desired, options.target, intake)
        update = updates.plan(
            jobs.current and _with_counts(jobs.current, old.running_counts),
            jobs.desired,
            (self.room.cluster.for_job if self.room else ClusterState)(pair.cluster),
            preserve_counts=options.preserve_counts or new.preserve_counts,
            by_terraform=any(one and one.terraform for one in (pair.current, pair.desired)),
            cluster_is_private=options.masking.cluster_is_private,
        )
        update = update._replace(is_deleted=pair.is_deleted, other_file=pair.other_file)
        return plan_job(update, self.context)

    def _plan_of_mending(
        self, intake: Intake, pair: PairedVersions, old: JobVersion, new: JobVersion
    ) -> Plan:
        if old.was_salvaged:
            whole = new if new.admitted else self.read(new.given, "desired")
            try:
                # What runs is not the old version, which Nomad refused.
                return replace(self._plan(intake, pair._replace(desired=whole)), job_changes=True)
            except InvalidInputError:
                pass  # a refusal of the update may come from what was broken
        as_new = self._plan(intake, pair._replace(current=None))
        return mending.as_mending(as_new, self.context.gate)

    def _enrol(self, pair: PairedVersions, job: FleetJob, plan: Plan | None) -> None:
        """Adds the job to the mesh. One that could not be planned stays as it is."""
        old, new = (version.seen if version else None for version in (pair.current, pair.desired))
        roster, is_stopped = self.roster, pair.cluster.job_stopped
        roster.has_unreadable_jobs |= bool(job.diagnostics)
        if plan and job.status != pb.FLEET_JOB_STATUS_UNCHANGED:
            roster.add_submitted(old, new, plan, was_stopped=is_stopped)
            if self.room:
                self.room.enter(plan)
        elif job.status != pb.FLEET_JOB_STATUS_INVALID:
            if known := new or old:
                roster.add_running(
                    known, is_stopped=is_stopped, plan=plan, is_unmanaged=pair.is_unmanaged
                )
        elif (known := old or new) and known.key not in roster.members:
            roster.add_running(known, is_stopped=is_stopped)

    def _written(self, job: FleetJob, plan: Plan, newest: JobVersion, intake: Intake) -> SettledJob:
        masker = intake.masker
        written = write_plan(plan, intake.diagnostics, masker)
        for earlier in plan.update.history.earlier_jobs():
            if is_routed(earlier.job):  # its allocations' routes are told of across jobs
                self.across.meet(earlier.written)
        for finding in plan.entries_left:
            masker.scrub(finding)  # the roster holds it until the end of the plan
        settled = SettledJob(job, [*written.not_checked, *written.suppressed_not_checked])
        if job.status == pb.FLEET_JOB_STATUS_UNCHANGED and not _is_shown(plan):
            return settled
        job.plan.CopyFrom(written)
        self.tally.add_plan(plan)
        if newest.submission is not None:
            file, masking = newest.given.file, self._options.masking
            submitting = Submitting(plan.update, written, newest.submission, file, masking)
            settled.runbook = Runbook.of(submitting, masker)
        return settled

    def _new_masker(self) -> Masker:
        return Masker(self._options.show_secrets, self._options.masking)

    def _noted(self, version: JobVersion) -> JobVersion:
        """Gives it its environment, and tells the masker of what is said across jobs about it."""
        if version.admitted:
            self.across.meet(version.admitted.written)
        if version.seen:
            version.seen.summary.environment = self._options.environment
        return version


def _is_shown(unchanged: Plan) -> bool:
    """An unchanged job is shown if it has a finding, or if its deployment has failed or hangs."""
    update = unchanged.update
    return bool(unchanged.findings or (open_deployment(update) and not update.was_stopped))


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


def _is_mended(old: JobVersion, new: JobVersion, is_tolerant: bool) -> bool:
    is_excused = is_tolerant or bool(not_checked.of_unfollowed_template(old.diagnostics))
    return is_excused and (old.is_broken or old.was_salvaged) and not new.is_broken


def _brings_no_error(old: JobVersion | None, new: JobVersion | None) -> bool:
    return bool(old and (not new or are_identical(old.given, new.given)))
