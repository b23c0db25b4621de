"""meshplan plan --terraform"""

import argparse
from collections.abc import Iterator
from typing import Any

from meshplan.v1.fleet_pb2 import FleetFile, PassedOver
from meshplan.v1.input_pb2 import JobInput
from meshplan.v1.plan_service_pb2 import FleetJob, FleetNotes
from meshplan_cli import config, fleets, inputs
from meshplan_cli.annotations import Locations
from meshplan_cli.config import stricter
from meshplan_cli.exits import UsageError
from meshplan_cli.publicity import mark_job_file
from meshplan_cli.refusals import LoadedJob, refused_job
from meshplan_cli.terraform import plan_file, secrets, sources
from meshplan_cli.terraform.plan_file import Attributes, Change, Resource, has_a_mark, member
from meshplan_server.base.text import first_few

_FILES_NOT_SEEN = (
    "with allow_fs the provider reads today's files for both versions, so an edit to such a file is"
    " not seen here, and goes out with the job's next submission"
)
_LEFT_OUT = "as it does with -target; such a job is taken to run on as the state has it"
_UNKNOWN_JOB = "the new job's text is not known until apply"
_NO_JOBS = "Terraform's plan has no nomad_job resource"


def run(args: argparse.Namespace) -> int:
    if args.files or args.var or args.var_file or args.stopped or args.render_with is not None:
        raise UsageError("--terraform takes its jobs and their variables from the plan alone")
    given = config.load(args)
    plan = plan_file.read_plan(args.terraform)
    left_out = list(plan_file.jobs_left_out(plan))
    resources = [*plan_file.jobs_of(plan), *left_out]
    loader = inputs.JobLoader(args, given)
    assumed = stricter.apply(args, loader)
    settings = loader.config = config.for_one_job(loader.config, args.environment, args.terraform)

    options = fleets.options(args, settings)
    options.target.ClearField("namespace")  # the provider sends a job that names none to "default"
    options.masking.secret_values.extend(secrets.sensitive_values(plan, (c for _, c in resources)))
    options.passed_over.extend(
        PassedOver(
            name=resource.address,
            code="unknown-until-apply",
            message=_UNKNOWN_JOB,
            may_hide_changes=True,
        )
        for resource, change in resources
        if _is_unknown(change) and not change.before
    )
    refused: list[FleetJob] = []

    def notes() -> FleetNotes:
        learnt = FleetNotes(invalid_jobs=refused, assumptions=assumed)
        if loader.folders_read:
            learnt.assumptions.add(code="terraform-files-not-seen", message=_FILES_NOT_SEEN)
        if left_out:
            names = first_few([resource.address for resource, _ in left_out], 3)
            message = f"Terraform's plan leaves out {names}, {_LEFT_OUT}"
            learnt.assumptions.add(code="terraform-leaves-jobs-out", message=message)
        if not resources:
            learnt.assumptions.add(code="terraform-has-no-jobs", message=_NO_JOBS)
        return learnt

    files = _files(resources, loader, args.nodes, refused)
    fleet = fleets.plan(loader.backend.call, options, files, notes)
    locations, disk = Locations(), loader.disks.for_folders(".")
    for resource, _ in resources if args.format == "sarif" else ():
        locations.pin(_name(resource), sources.declaration(plan, resource, disk))
    return fleets.conclude(args, fleet, locations)


def _files(
    resources: list[tuple[Resource, Change]],
    loader: inputs.JobLoader,
    nodes: int,
    refused: list[FleetJob],
) -> Iterator[FleetFile]:
    """The request for each resource. A job that needs a forbidden file goes to `refused`."""
    for resource, change in resources:
        before, after = change.before, None if _is_unknown(change) else change.after
        if not (before or after):
            continue
        # Two providers may give one ID to jobs in two clusters.
        file = FleetFile(apart=True, tolerate_old_errors=True)
        file.cluster.node_count = nodes
        facts = file.terraform
        facts.actions.extend(change.actions)
        facts.desired_unknown = _is_unknown(change)
        marks = (change.before_sensitive, change.after_sensitive)
        facts.sensitive = any(member(one, "jobspec") for one in marks)
        old = new = None
        if before:
            old = _job(_name(resource), before, change.before_sensitive, change, loader)
            file.current.CopyFrom(old.job)
            is_dead = before.status == "dead" and before.type in ("service", "system")
            file.cluster.job_stopped = bool(before.stop or is_dead)
            facts.kept_on_destroy = before.deregister_on_destroy is False
            for group in before.task_groups or ():
                if group.count is not None and 0 <= group.count < 2**31:
                    facts.running_counts[group.name] = group.count
        if after:
            new = _job(_name(resource), after, change.after_sensitive, change, loader)
            file.desired.CopyFrom(new.job)
            facts.preserve_counts = bool(after.preserve_counts)
        if job := refused_job(old, new, is_tolerant=True):
            refused.append(job)
        else:
            yield file


def _name(resource: Resource) -> str:
    if resource.deposed:
        return f"{resource.address} (deposed {resource.deposed})"
    return resource.address


def _is_unknown(change: Change) -> bool:
    return any(has_a_mark(member(change.after_unknown, name)) for name in ("jobspec", "hcl2"))


def _job(
    name: str, attributes: Attributes, marks: Any, change: Change, loader: inputs.JobLoader
) -> LoadedJob:
    """One side's job as the provider reads it: with no NOMAD_VAR_*, and files only if allowed."""
    job, disk = JobInput(), loader.disks.for_folders(".")
    job.file.name, job.file.text = name, attributes.jobspec or ""
    job.file.variables.update({k: v or "" for k, v in (attributes.parsing.vars or {}).items()})
    refused = {}
    if attributes.parsing.allow_fs:
        job.file.stand_ins.files.append("*")
        refused = loader.add_files(job, disk, ".")
    public = (name for name in job.file.variables if not secrets.is_sensitive(change, name))
    job.file.public_variables.extend(sorted(public))
    mark_job_file(job.file, not member(marks, "jobspec"), disk)
    return LoadedJob(job, loader.refusals(job, refused))
