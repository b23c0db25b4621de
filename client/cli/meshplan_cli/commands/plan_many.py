"""meshplan plan, for two folders or against a git revision."""

import argparse
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack

from meshplan.v1.fleet_pb2 import FleetFile, PassedOver
from meshplan.v1.plan_service_pb2 import PlanFleetResponse
from meshplan_cli import config, fleets, inputs, output
from meshplan_cli.annotations import Locations
from meshplan_cli.backend import Backend
from meshplan_cli.config import stricter
from meshplan_cli.consul_knowledge import RepositoryEntries
from meshplan_cli.exits import UsageError
from meshplan_cli.repository.comparison import Comparison
from meshplan_cli.repository.folders import of_folders
from meshplan_cli.repository.leftovers import generator_inputs, unplanned_jobs
from meshplan_cli.repository.loading import FleetLoader

_ENVIRONMENT_GONE = "an environment that meshplan.toml no longer has; its jobs may still run"


def run(args: argparse.Namespace) -> int:
    settings = config.load(args, args.files[-1] if args.against is None else ".")
    environments = config.chosen(settings, args.environment)
    backend, locations, fleet = Backend(args), Locations(), PlanFleetResponse()
    jobs = inputs.JobLoader(args, settings, backend)
    is_tolerant = (args.fail_on_broken or settings.fail_on_broken) == "touched"
    with ExitStack() as cleanup:
        compared = _comparison(args, settings, jobs, cleanup)
        settings, about_settings = stricter.of_both_sides(
            args, settings, compared.former or settings
        )
        jobs.config = settings
        loader = FleetLoader(compared, jobs, locations, is_tolerant=is_tolerant)
        entries = RepositoryEntries(compared)
        for name in environments:
            options = fleets.options(args, settings.in_environment(name))
            options.consul.MergeFrom(entries.of(settings.in_environment(name)))
            part = fleets.plan(
                backend, options, _as_stopped(loader.files(name, environments), args.stopped)
            )
            if part.jobs or name or not settings.environments:
                fleets.merge(fleet, part)
        fleets.add_unreadable(fleet, loader.unreadable)
        fleet.summary.assumptions.extend([*about_settings, *stricter.still_planned(loader.held)])
        others = [path for path in compared.others if path not in loader.held]
        read = loader.read | jobs.lookups.paths
        fleet.passed_over.extend(_passed_over(compared._replace(others=others), read, args))

    if not fleet.jobs and not is_tolerant:
        for one in fleet.passed_over:
            output.complain(f"not read: {one.name}: {one.message}")
        raise UsageError("no job file was found on either side")
    if not fleet.summary.invalid:
        jobs.refuse_unused_variables()
    jobs.lookups.advise(one for job in fleet.jobs for one in job.diagnostics)
    return fleets.report(args, settings, fleet, locations)


def _comparison(
    args: argparse.Namespace, settings: config.Config, jobs: inputs.JobLoader, cleanup: ExitStack
) -> Comparison:
    if args.against is None:
        old_root, new_root = None if args.new else args.files[0], args.files[-1]
        base = stricter.named_base(args, settings, new_root, jobs.disks) if args.new else None
        compared = of_folders(old_root, new_root, settings, args.var_file, jobs.disks, base=base)
    else:
        from meshplan_cli.repository.against import against_revision

        # The paths of a generator's jobs are there only once it has run.
        named = args.files if args.render_with is None else ["."]
        compared = against_revision(args.against, named, settings, args.var_file, jobs.disks)
    if args.render_with is None:
        return compared

    import tempfile

    from meshplan_cli.repository.render_command import Command
    from meshplan_cli.repository.rendering import rendered

    scratch = cleanup.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
    within = args.files if args.against is not None else []
    return rendered(compared, Command(args), within, scratch)


def _as_stopped(files: Iterable[FleetFile], is_stopped: bool) -> Iterator[FleetFile]:
    for file in files:
        file.cluster.job_stopped = is_stopped
        yield file


def _passed_over(
    compared: Comparison, read: set[str], args: argparse.Namespace
) -> Iterator[PassedOver]:
    yield from compared.passed_over
    unplanned = list(unplanned_jobs(compared._replace(others=_unread(compared, read))))
    yield from unplanned
    if args.environment:
        return  # what the others read is not known
    yield from generator_inputs(compared, [*read, *(one.name for one in unplanned)])
    for name in compared.former.environments if compared.former else ():
        if name not in compared.new.config.environments:
            yield PassedOver(name=name, code="environment-removed", message=_ENVIRONMENT_GONE)


def _unread(compared: Comparison, read: set[str]) -> list[str]:
    """A job may have another as the text of a template."""
    return [path for path in compared.others if os.path.abspath(path) not in read]
