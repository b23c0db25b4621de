"""meshplan plan, for one job or many against the cluster."""

import argparse
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import NamedTuple

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, Assumption
from meshplan.v1.fleet_pb2 import FLEET_JOB_STATUS_INVALID, FleetFile, FleetOptions, PassedOver
from meshplan.v1.job_pb2 import Job
from meshplan.v1.plan_service_pb2 import FleetJob, PlanUpdateRequest
from meshplan_cli import config, consul_knowledge, fleets, inputs, output
from meshplan_cli.annotations import Locations
from meshplan_cli.backend import Backend
from meshplan_cli.commands.plan import report
from meshplan_cli.config import stricter
from meshplan_cli.consul_knowledge import RepositoryEntries
from meshplan_cli.exits import UsageError
from meshplan_cli.live import running_job
from meshplan_cli.live.fleet import Found, running_fleet
from meshplan_cli.live.nomad import StoredJob
from meshplan_cli.live.submission import submission
from meshplan_cli.repository.comparison import Base, Comparison
from meshplan_cli.repository.folders import of_folders, of_paths
from meshplan_cli.repository.leftovers import unplanned_jobs
from meshplan_cli.repository.loading import FleetLoader
from meshplan_server.api.reading import first_look, job_as_written
from meshplan_server.api.wording import quote

_STAND_INS = (
    "meshplan.toml stands in for some of its values, and only the true ones can be compared with"
    " what runs"
)


class _Local(NamedTuple):
    file: FleetFile
    job: Job | None  # as written; None if it cannot be read as far as its ID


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
        running = running_job(args, written, request.target)
        request.target.CopyFrom(running.target)
        request.cluster.CopyFrom(running.cluster)
        if running.current:
            request.current.CopyFrom(running.current)
        request.submission.CopyFrom(submission(running, path, own, args.var_file))
        request.cluster.node_count = loader.nodes(own)
        request.cluster.job_stopped |= args.stopped
        plan = backend.call("PlanUpdate", request)
    plan.assumptions.extend([*assumed, *running.assumptions])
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
    running = running_fleet(args, [one.job for one in local], options.target)
    options.target.CopyFrom(running.target)
    options.cluster.CopyFrom(running.cluster)
    pairs = _Pairs(options, locations, args.stopped)
    for (file, _), found in zip(local, running.found, strict=True):
        pairs.add(file, found)
    for stored in running.others:
        pairs.add_unmanaged(stored)

    fleet = fleets.plan(backend, options, pairs.files)
    fleets.add_unreadable(fleet, [*loader.unreadable, *pairs.failed])
    fleet.summary.assumptions.extend(
        [*about_settings, *stricter.still_planned(loader.held), *running.assumptions]
    )
    for job in fleet.jobs:
        said = (job.plan if job.HasField("plan") else fleet.summary).assumptions
        said.extend([one for one in pairs.assumed.get(job.desired_file, ()) if one not in said])
    if not fleet.summary.invalid:
        jobs.refuse_unused_variables()
    jobs.lookups.advise(one for job in fleet.jobs for one in job.diagnostics)
    return fleets.report(args, settings, fleet, locations)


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


def _comparable(files: Iterable[FleetFile], options: FleetOptions) -> Iterator[_Local]:
    """The others are passed over."""
    for file in files:
        job, has_stand_ins = first_look(file.desired)
        if has_stand_ins:
            options.passed_over.append(_passed_over(file, "stand-ins", _STAND_INS))
        else:
            yield _Local(file, job if job.id else None)


def _passed_over(file: FleetFile, code: str, message: str) -> PassedOver:
    name = file.desired.file.name
    return PassedOver(name=name, code=code, message=message, may_hide_changes=True)


class _Pairs:
    """Gives each file the job that Nomad has for it."""

    def __init__(self, options: FleetOptions, locations: Locations, is_stopped: bool) -> None:
        self._options, self._locations, self._is_stopped = options, locations, is_stopped
        self.files: list[FleetFile] = []
        self.failed: list[FleetJob] = []
        self.assumed: dict[str, Iterable[Assumption]] = {}  # by the file's name

    def add(self, file: FleetFile, found: Found | None) -> None:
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
            if found and found.stored and found.state:
                file.current.CopyFrom(found.stored.as_input())
                file.cluster.MergeFrom(found.state)
                file.cluster.job_stopped = self._is_stopped
                self.assumed[name] = found.assumptions
                old = file.current.file
                self._locations.note(old.name, old.data, name, file.desired.file.data)
            file.tolerate_old_errors = False  # only a revision tells which errors are old
            self.files.append(file)

    def add_unmanaged(self, stored: StoredJob) -> None:
        self.files.append(file := FleetFile(current=stored.as_input(), unmanaged=True))
        self._locations.note_fileless(file.current.file.name)
