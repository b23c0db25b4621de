"""meshplan plan, for one job or many against the cluster."""

import argparse
import os
from contextlib import ExitStack

from meshplan._files import display_name
from meshplan.v1.fleet_pb2 import FleetFile, FleetOptions
from meshplan.v1.plan_service_pb2 import FleetNotes, PlanUpdateRequest
from meshplan.v1.runbook_pb2 import Submission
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


def run(args: argparse.Namespace) -> int:
    return _plan_many(args) if args.live or os.path.isdir(args.files[0]) else _plan_one(args)


def _plan_one(args: argparse.Namespace) -> int:
    # The job that runs has the true values, which no stand-in equals.
    loader = inputs.JobLoader(args, config.load(args), stand_ins=False)
    path, request = args.files[0], request_for(args, loader)
    disk, own = loader.disks.for_files(path), loader.settings_used[request.desired.file.name]
    inputs.add_committed_texts(request.desired.file, disk, path, own, args.var_file)
    backend = LiveBackend(args, loader.backend)
    _ask_for_the_cluster(args, request)
    request.submission.CopyFrom(_submission(args, path, own, _named_address(args, backend)))
    with loader.lookups.advising():
        plan = backend.call("PlanUpdate", request)
    backend.warn_of_another_version(plan.assumptions)
    locations, file = Locations(), request.desired.file
    locations.note(plan.job.id + IN_NOMAD, b"", file.name, file.data)
    return conclude(args, plan, locations)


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

    fleet = fleets.plan(backend.call, options, files, lambda: notes)
    backend.warn_of_another_version(fleet.summary.assumptions)
    texts = {file.desired.file.name: file.desired.file.data for file in files}
    for job in fleet.jobs:
        if job.current_file:
            text = texts.get(job.desired_file)
            loader.locations.note(job.current_file, b"", job.desired_file, text)
        if job.plan.runbook and job.desired_file not in names:
            job.plan.ClearField("runbook")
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
    if len(found) > 1:
        names = ", ".join(filter(None, found))
        raise UsageError(f"one Nomad serves one environment: choose with --environment: {names}")
    name, files = next(iter(found.items()), ("", []))
    args.environment = [name]
    return settings.in_environment(name), files
