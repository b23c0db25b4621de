"""meshplan plan, against the cluster: for one job or many, a revert or a stop."""

import argparse
import os
from contextlib import ExitStack

from meshplan._files import display_name
from meshplan.v1.fleet_pb2 import FleetFile, FleetOptions
from meshplan.v1.input_pb2 import JobInput
from meshplan.v1.job_pb2 import Job
from meshplan.v1.plan_service_pb2 import FleetNotes, PlanUpdateRequest
from meshplan.v1.runbook_pb2 import Revert, Submission
from meshplan_cli import config, fleets, inputs
from meshplan_cli.annotations import Locations
from meshplan_cli.commands.plan import conclude, request_for
from meshplan_cli.config import stricter
from meshplan_cli.exits import UsageError
from meshplan_cli.live_backend import LiveBackend, scope_from_environment
from meshplan_cli.repository.against import base_revision
from meshplan_cli.repository.config_entries import RepositoryEntries
from meshplan_cli.repository.folders import of_folders, of_paths
from meshplan_cli.repository.loading import FleetLoader
from meshplan_cli.repository.rendering import rendered
from meshplan_server.base.source import IN_NOMAD

_MOST_DIGITS = 19  # of a number that is sure to fit in 64 bits


def run(args: argparse.Namespace) -> int:
    if args.files and not args.stop:
        is_one_job = not (args.live or args.stop_job or os.path.isdir(args.files[0]))
    else:
        is_one_job = len(_jobs_to_stop(args)) <= 1
    return _plan_one(args) if is_one_job else _plan_many(args)


def _plan_one(args: argparse.Namespace) -> int:
    # The job that runs has the true values, which no stand-in equals.
    loader = inputs.JobLoader(args, config.load(args), stand_ins=False)
    request, backend = request_for(args, loader), LiveBackend(args, loader.backend)
    _ask_for_the_cluster(args, request)
    request.submission.nomad_address = address = _named_address(args, backend)
    if args.revert:
        request.revert.CopyFrom(_revert(*args.revert))
        request.preserve_counts = False  # meshplan.toml says that of the files that are submitted
    elif args.stop_job:
        request.current.CopyFrom(*_jobs_to_stop(args))
    elif not args.stop:
        path, own = args.files[0], loader.settings_used[request.desired.file.name]
        disk = loader.disks.for_files(path)
        inputs.add_committed_texts(request.desired.file, disk, path, own, args.var_file)
        request.submission.CopyFrom(_submission(args, path, own, address))
    with loader.lookups.advising():
        plan = backend.call("PlanUpdate", request)
    backend.warn_of_another_version(plan.assumptions)
    locations, file = Locations(), request.desired.file
    locations.note(plan.job.id + IN_NOMAD, b"", file.name, file.data)
    return conclude(args, plan, locations)


def _revert(job_id: str, version: str) -> Revert:
    """As with `nomad job revert`, a version that is no number is a tag."""
    if version.isascii() and version.isdigit() and len(version) <= _MOST_DIGITS:
        return Revert(job_id=display_name(job_id), version=int(version))
    return Revert(job_id=display_name(job_id), tag=display_name(version))


def _jobs_to_stop(args: argparse.Namespace) -> list[JobInput]:
    return [JobInput(job=Job(id=display_name(id_))) for id_ in dict.fromkeys(args.stop_job or ())]


def _plan_many(args: argparse.Namespace) -> int:
    start, base = args.files[0] if args.files else ".", None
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
    if args.files and not (files or loader.unreadable):
        fleets.refuse_empty("no job file was found", notes.passed_over)

    backend = LiveBackend(args, jobs.backend)
    _ask_for_the_cluster(args, options)
    # A generated file is gone by now, and one that the settings leave out is not to be submitted.
    submittable = set(compared.paths) - loader.held if args.render_with is None else ()
    names = set(map(compared.new.tree.name, submittable))
    address = _named_address(args, backend)
    for file in files:
        file.cluster.job_stopped = args.stopped
        if (name := file.desired.file.name) in names:
            file.submission.CopyFrom(_submission(args, name, jobs.settings_used[name], address))
        else:
            file.submission.without_commands = True
    to_stop = Submission(nomad_address=address)
    files += [FleetFile(current=job, submission=to_stop) for job in _jobs_to_stop(args)]

    fleet = fleets.plan(backend.call, options, files, lambda: notes)
    backend.warn_of_another_version(fleet.summary.assumptions)
    texts = {file.desired.file.name: file.desired.file.data for file in files}
    for job in fleet.jobs:
        if job.current_file:
            text = texts.get(job.desired_file)
            loader.locations.note(job.current_file, b"", job.desired_file, text)
    if not fleet.summary.invalid:
        jobs.refuse_unused_variables()
    jobs.lookups.advise(error for job in fleet.jobs for error in job.diagnostics)
    return fleets.conclude(args, fleet, loader.locations)


def _ask_for_the_cluster(
    args: argparse.Namespace, request: PlanUpdateRequest | FleetOptions
) -> None:
    request.live.SetInParent()
    request.live.without_fit, target = args.no_fit, request.target
    target.namespace = scope_from_environment(args.namespace, "NOMAD_NAMESPACE") or target.namespace
    target.region = scope_from_environment(args.region, "NOMAD_REGION") or target.region


def _named_address(args: argparse.Namespace, backend: LiveBackend) -> str:
    """The runbook's commands go by NOMAD_ADDR, unless a flag has named another Nomad."""
    return backend.nomad_address() if args.address else ""


def _submission(
    args: argparse.Namespace, path: str, settings: config.JobSettings, nomad_address: str
) -> Submission:
    """Tells the planner how the user would submit a job, for the runbook."""
    folder = os.path.realpath(settings.working_directory)
    is_here = folder == os.path.realpath(".")

    def from_there(name: str) -> str:
        if not (is_here or name == "-" or os.path.isabs(name)):
            name = os.path.relpath(os.path.realpath(name), folder)
        return display_name(name)

    return Submission(
        file=from_there(path),
        variable_files=map(from_there, (*settings.var_files, *args.var_file)),
        working_directory="" if is_here else display_name(settings.working_directory),
        nomad_address=nomad_address,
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
    found = found or {name: [] for name in args.environment}  # jobs that stop have no file
    if len(found) > 1:
        names = ", ".join(filter(None, found))
        raise UsageError(f"one Nomad serves one environment: choose with --environment: {names}")
    name, files = next(iter(found.items()), ("", []))
    args.environment = [name]
    return settings.in_environment(name), files
