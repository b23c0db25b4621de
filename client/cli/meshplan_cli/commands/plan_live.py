"""meshplan plan, for one job or many against the cluster."""

import argparse
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack

from meshplan._files import display_name
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR
from meshplan.v1.fleet_pb2 import FLEET_JOB_STATUS_INVALID, FleetFile, FleetOptions
from meshplan.v1.job_pb2 import Job
from meshplan.v1.plan_service_pb2 import FleetNotes, PlanUpdateRequest
from meshplan.v1.runbook_pb2 import Submission
from meshplan_cli import config, consul_knowledge, fleets, inputs, output
from meshplan_cli.cluster_reading import reader_settings
from meshplan_cli.commands.plan import conclude, request_for
from meshplan_cli.config import stricter
from meshplan_cli.exits import UsageError
from meshplan_cli.repository.against import base_revision
from meshplan_cli.repository.config_entries import RepositoryEntries
from meshplan_cli.repository.folders import of_folders, of_paths
from meshplan_cli.repository.loading import FleetLoader
from meshplan_cli.repository.rendering import rendered
from meshplan_server.api.reading import first_look, job_as_written
from meshplan_server.base.text import quote
from meshplan_server.reader.jobs import FoundJob
from meshplan_server.reader.reading import Reading, read_cluster

_STAND_INS = (
    "meshplan.toml stands in for some of its values, and only the true ones can be compared with"
    " what runs"
)


def run(args: argparse.Namespace) -> int:
    return _plan_many(args) if args.live or os.path.isdir(args.files[0]) else _plan_one(args)


def _plan_one(args: argparse.Namespace) -> int:
    # The job that runs has the true values, which no stand-in equals.
    loader = inputs.JobLoader(args, config.load(args), stand_ins=False)
    path, request = args.files[0], request_for(args, loader)
    disk, own = loader.disks.for_files(path), loader.settings(path)
    inputs.add_committed_texts(request.desired.file, disk, path, own, args.var_file)
    with loader.lookups.advising():
        # Only read, since whether the job is valid depends on the Nomad that is about to be asked.
        written = job_as_written(request.desired, "desired", request.show_secrets, request.masking)
    reading = _read(args, request, [written])
    [found] = reading.jobs
    if found.stored:
        request.current.CopyFrom(found.stored.as_input())
    request.other_jobs.extend(job.as_input() for job in reading.other_jobs)
    request.submission.CopyFrom(_submission(args, path, own, found, reading))
    request.cluster.MergeFrom(found.state)
    request.cluster.MergeFrom(reading.cluster)  # its allocations include the job's own
    return conclude(args, loader, request)


def _plan_many(args: argparse.Namespace) -> int:
    start, base = args.files[0], None
    jobs = inputs.JobLoader(args, config.load(args, start))
    if args.settings_against is not None:
        base = base_revision(args, jobs.config, start, jobs.disks)
    former = base.config if base else None
    about_settings = stricter.apply(args, jobs, start, former=former, is_live=True)
    with ExitStack() as cleanup:
        if args.render_with is None:
            compared = of_paths(args.files, jobs.config, args.var_file, jobs.disks, base)
        else:
            sources = of_folders(None, start, jobs.config, args.var_file, jobs.disks)
            compared = rendered(sources, args, cleanup)
        loader = FleetLoader(compared, jobs, is_live=args.render_with is None)
        settings, files = _one_environment(args, jobs.config, loader)
        options = fleets.options(args, settings, is_live=True)
        options.consul.MergeFrom(RepositoryEntries(compared).of(settings))
        notes = FleetNotes(invalid_jobs=loader.unreadable, assumptions=about_settings)
        loader.add_closing_notes(notes, has_every_environment=False)
    if not files and not loader.unreadable:
        fleets.refuse_empty("no job file was found", notes.passed_over)

    local = list(_comparable(files, notes))
    reading = _read(args, options, [written for _, written in local if written.id])
    options.cluster.CopyFrom(reading.cluster)
    # A generated file is gone by now, and one that the settings leave out is not to be submitted.
    submittable = set(compared.paths) - loader.held if args.render_with is None else ()
    paths = {compared.new.tree.name(path): path for path in submittable}
    sent, answers, locations = [], iter(reading.jobs), loader.locations
    for file, written in local:
        file.tolerate_old_errors = False  # only a revision tells which errors are old
        name, found = file.desired.file.name, next(answers) if written.id else None
        if found and (found.failure or found.other_region):
            _note_as_unplanned(name, found, notes)
            continue
        if found and found.stored:
            file.current.CopyFrom(found.stored.as_input())
            file.cluster.MergeFrom(found.state)
            file.cluster.job_stopped = args.stopped
            locations.note(file.current.file.name, found.stored.json, name, file.desired.file.data)
        if found and (path := paths.get(name)):
            own = settings.for_job(path, compared.new.working_directory)
            file.submission.CopyFrom(_submission(args, name, own, found, reading))
        sent.append(file)
    for stored in reading.other_jobs:
        sent.append(FleetFile(current=stored.as_input(), unmanaged=True))
        locations.note(sent[-1].current.file.name, stored.json, "", None)

    fleet = fleets.plan(jobs.backend, options, sent, lambda: notes)
    if not fleet.summary.invalid:
        jobs.refuse_unused_variables()
    jobs.lookups.advise(error for job in fleet.jobs for error in job.diagnostics)
    return fleets.conclude(args, fleet, locations)


def _read(
    args: argparse.Namespace, request: PlanUpdateRequest | FleetOptions, jobs: Sequence[Job]
) -> Reading:
    """Reads the cluster, and adds its target and Consul's entries to the request."""
    with reader_settings(args, with_consul=consul_knowledge.goes_with_nomad(args)) as settings:
        reading = read_cluster(settings, request.target, jobs)
    request.target.CopyFrom(reading.target)
    request.consul.live_entries.extend(reading.config_entries)
    planned, running = reading.target.nomad_version, reading.servers_version
    if running and not args.nomad_version and planned != str(running):
        output.complain(
            f"warning: this plan is for Nomad {planned}, as configured, but the servers run"
            f" {running}"
        )
    return reading


def _submission(
    args: argparse.Namespace,
    path: str,
    settings: config.JobSettings,
    found: FoundJob,
    reading: Reading,
) -> Submission:
    """Tells the planner how the user would submit a job, for the runbook."""
    folder = os.path.realpath(settings.working_directory)
    is_here = folder == os.path.realpath(".")

    def from_there(name: str) -> str:
        if not (is_here or name == "-" or os.path.isabs(name)):
            name = os.path.relpath(os.path.realpath(name), folder)
        return display_name(name)

    return Submission(
        check_index=found.stored.modify_index if found.stored else 0,
        file=from_there(path),
        variable_files=map(from_there, (*settings.var_files, *args.var_file)),
        working_directory="" if is_here else display_name(settings.working_directory),
        nomad_address=reading.nomad_address if args.address else "",
    )


def _one_environment(
    args: argparse.Namespace, settings: config.Config, loader: FleetLoader
) -> tuple[config.Config, list[FleetFile]]:
    """The one that is chosen, or else the only one that has any of the jobs."""
    found, chosen = {}, config.chosen(settings, args.environment)
    for name in chosen:
        failures = len(loader.unreadable)
        if (files := list(loader.files(name, chosen))) or len(loader.unreadable) > failures:
            found[name] = files
    if len(found) > 1:
        names = ", ".join(filter(None, found))
        raise UsageError(f"one Nomad serves one environment: choose with --environment: {names}")
    name, files = next(iter(found.items()), ("", []))
    args.environment = [name]
    return settings.in_environment(name), files


def _comparable(files: Iterable[FleetFile], notes: FleetNotes) -> Iterator[tuple[FleetFile, Job]]:
    """Each file with its job as written. A file that needs stand-ins is noted instead."""
    for file in files:
        written, has_stand_ins = first_look(file.desired)
        if not has_stand_ins:
            yield file, written
            continue
        notes.passed_over.add(
            name=file.desired.file.name,
            code="stand-ins",
            message=_STAND_INS,
            may_hide_changes=True,
            required=True,
        )


def _note_as_unplanned(name: str, found: FoundJob, notes: FleetNotes) -> None:
    if found.other_region:
        message = f"in region {quote(found.other_region)}; plan it with --region"
        notes.passed_over.add(
            name=name, code="other-region", message=message, may_hide_changes=True
        )
    else:
        job = notes.invalid_jobs.add(status=FLEET_JOB_STATUS_INVALID, desired_file=name)
        cause = f"{name}: {found.failure}"
        job.diagnostics.add(severity=SEVERITY_ERROR, code="not-run", message=cause, input=name)
