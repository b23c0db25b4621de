"""meshplan plan, for one job or many against the cluster."""

import argparse
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack

from meshplan._files import display_name
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR
from meshplan.v1.fleet_pb2 import FLEET_JOB_STATUS_INVALID, FleetFile, FleetOptions, PassedOver
from meshplan.v1.input_pb2 import JobInput
from meshplan.v1.job_pb2 import Job
from meshplan.v1.plan_service_pb2 import FleetJob, PlanUpdateRequest
from meshplan.v1.runbook_pb2 import Submission
from meshplan_cli import config, consul_knowledge, fleets, inputs, output
from meshplan_cli.annotations import Locations
from meshplan_cli.backend import Backend
from meshplan_cli.cluster_reading import reader_settings
from meshplan_cli.commands.plan import report
from meshplan_cli.config import stricter
from meshplan_cli.consul_knowledge import RepositoryEntries
from meshplan_cli.exits import UsageError
from meshplan_cli.repository.comparison import Base, Comparison
from meshplan_cli.repository.folders import of_folders, of_paths
from meshplan_cli.repository.leftovers import unplanned_jobs
from meshplan_cli.repository.loading import FleetLoader
from meshplan_server.api import reader
from meshplan_server.api.reading import first_look, job_as_written
from meshplan_server.api.wording import quote

_STAND_INS = (
    "meshplan.toml stands in for some of its values, and only the true ones can be compared with"
    " what runs"
)


def run(args: argparse.Namespace) -> int:
    return _plan_many(args) if args.live or os.path.isdir(args.files[0]) else _plan_one(args)


def _plan_one(args: argparse.Namespace) -> int:
    backend, settings, path = Backend(args), config.load(args), args.files[0]
    # The job that runs has the true values, which no stand-in equals.
    loader = inputs.JobLoader(args, settings, backend, stand_ins=False)
    base = stricter.named_base(args, settings, ".", loader.disks)
    settings, assumed = stricter.of_base_or_head(args, settings, base, ".", loader.disks)
    settings = loader.config = config.for_one_job(settings, args.environment, path)
    disk = loader.disks.for_files(path)
    desired = loader.load(path, path, disk)
    loader.refuse_unused_variables()
    request = PlanUpdateRequest(
        desired=desired,
        target=inputs.target(args, settings),
        show_secrets=args.show_secrets,
        masking=inputs.masking(args, settings),
        preserve_counts=args.preserve_counts or settings.preserve_counts,
        suppressions=settings.suppressions,
        consul=consul_knowledge.for_one_job(args, settings, disk, is_live=True),
    )
    with loader.lookups.advising():
        own = loader.settings(path)
        inputs.add_committed_texts(request.desired.file, disk, path, own, args.var_file)
        # Only read, since whether the job is valid depends on the Nomad that is about to be asked.
        written = job_as_written(request.desired, "desired", request.show_secrets, request.masking)
        reading = _read(args, request, [written])
        [found] = reading.jobs
        request.cluster.CopyFrom(found.state)
        request.cluster.MergeFrom(reading.cluster)
        if found.stored:
            request.current.CopyFrom(found.stored.as_input())
        request.other_jobs.extend(job.as_input() for job in reading.other_jobs)
        request.submission.CopyFrom(_submission(args, path, own, found, reading))
        request.cluster.node_count = loader.nodes(own)
        request.cluster.job_stopped |= args.stopped
        plan = backend.call("PlanUpdate", request)
    plan.assumptions.extend(assumed)
    return report(args, settings, request, plan)


def _plan_many(args: argparse.Namespace) -> int:
    settings = config.load(args, args.files[0])
    backend, locations = Backend(args), Locations()
    jobs = inputs.JobLoader(args, settings, backend)
    base = stricter.named_base(args, settings, args.files[0], jobs.disks)
    settings, about_settings = stricter.of_base_or_head(
        args, settings, base, args.files[0], jobs.disks
    )
    jobs.config = settings
    with ExitStack() as cleanup:
        compared = _comparison(args, settings, jobs, base, cleanup)
        loader = FleetLoader(compared, jobs, locations, is_live=args.render_with is None)
        settings, files = _one_environment(args, settings, loader)
        options = fleets.options(args, settings, is_live=True)
        options.consul.MergeFrom(RepositoryEntries(compared).of(settings))
        read = loader.read | jobs.lookups.paths
        others = (path for path in compared.others if path not in loader.held)
        unread = [path for path in others if os.path.abspath(path) not in read]
        options.passed_over.extend(compared.passed_over)
        options.passed_over.extend(unplanned_jobs(compared._replace(others=unread)))
    if not files and not loader.unreadable:
        for one in options.passed_over:
            output.complain(f"not read: {one.name}: {one.message}")
        raise UsageError("no job file was found")

    local = list(_comparable(files, options))
    reading = _read(args, options, [job for _, job in local if job.id])
    options.cluster.CopyFrom(reading.cluster)
    pairs, answers = _Pairs(options, locations, args.stopped), iter(reading.jobs)
    for file, written in local:
        found = next(answers) if written.id else None
        pairs.add(file, found)
    for stored in reading.other_jobs:
        pairs.add_unmanaged(stored.as_input())

    fleet = fleets.plan(backend, options, pairs.files)
    fleets.add_unreadable(fleet, [*loader.unreadable, *pairs.failed])
    fleet.summary.assumptions.extend(
        [
            *about_settings,
            *stricter.still_planned(loader.held),
        ]
    )
    if not fleet.summary.invalid:
        jobs.refuse_unused_variables()
    jobs.lookups.advise(one for job in fleet.jobs for one in job.diagnostics)
    return fleets.report(args, settings, fleet, locations)


def _read(
    args: argparse.Namespace, request: PlanUpdateRequest | FleetOptions, jobs: Sequence[Job]
) -> reader.Reading:
    """Reads the cluster, and adds its target and Consul's entries to the request."""
    with reader_settings(args, with_consul=consul_knowledge.goes_with_nomad(args)) as settings:
        reading = reader.read_cluster(settings, request.target, jobs)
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
    found: reader.FoundJob,
    reading: reader.Reading,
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


def _comparison(
    args: argparse.Namespace,
    settings: config.Config,
    jobs: inputs.JobLoader,
    base: Base | None,
    cleanup: ExitStack,
) -> Comparison:
    if args.render_with is None:
        return of_paths(args.files, settings, args.var_file, jobs.disks, base)

    import tempfile

    from meshplan_cli.repository.render_command import Command
    from meshplan_cli.repository.rendering import rendered

    compared = of_folders(None, args.files[0], settings, args.var_file, jobs.disks)
    scratch = cleanup.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
    return rendered(compared, Command(args), [], scratch)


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


def _comparable(
    files: Iterable[FleetFile], options: FleetOptions
) -> Iterator[tuple[FleetFile, Job]]:
    """The others are passed over."""
    for file in files:
        job, has_stand_ins = first_look(file.desired)
        if has_stand_ins:
            options.passed_over.append(_passed_over(file, "stand-ins", _STAND_INS))
        else:
            yield file, job


def _passed_over(file: FleetFile, code: str, message: str) -> PassedOver:
    name = file.desired.file.name
    return PassedOver(name=name, code=code, message=message, may_hide_changes=True)


class _Pairs:
    """Gives each file the job that Nomad has for it."""

    def __init__(self, options: FleetOptions, locations: Locations, is_stopped: bool) -> None:
        self._options, self._locations, self._is_stopped = options, locations, is_stopped
        self.files: list[FleetFile] = []
        self.failed: list[FleetJob] = []

    def add(self, file: FleetFile, found: reader.FoundJob | None) -> None:
        name = file.desired.file.name
        if found and found.other_region:
            message = f"in region {quote(found.other_region)}; plan it with --region"
            self._options.passed_over.append(_passed_over(file, "other-region", message))
        elif found and found.failure:
            job = FleetJob(status=FLEET_JOB_STATUS_INVALID, desired_file=name)
            cause = f"{name}: {found.failure}"
            job.diagnostics.add(severity=SEVERITY_ERROR, code="not-run", message=cause, input=name)
            self.failed.append(job)
        else:
            if found and found.stored:
                file.current.CopyFrom(found.stored.as_input())
                file.cluster.MergeFrom(found.state)
                file.cluster.job_stopped = self._is_stopped
                old = file.current.file
                self._locations.note(old.name, old.data, name, file.desired.file.data)
            file.tolerate_old_errors = False  # only a revision tells which errors are old
            self.files.append(file)

    def add_unmanaged(self, stored: JobInput) -> None:
        self.files.append(file := FleetFile(current=stored, unmanaged=True))
        self._locations.note_fileless(file.current.file.name)
