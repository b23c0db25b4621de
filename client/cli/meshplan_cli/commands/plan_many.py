"""meshplan plan, for two folders or against a git revision."""

import argparse
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial

from meshplan.v1.fleet_pb2 import FleetFile
from meshplan.v1.plan_service_pb2 import FleetNotes, PlanFleetResponse
from meshplan_cli import config, fleets, inputs
from meshplan_cli.config import stricter
from meshplan_cli.repository.against import against_revision, base_revision
from meshplan_cli.repository.comparison import Comparison
from meshplan_cli.repository.config_entries import RepositoryEntries
from meshplan_cli.repository.folders import of_folders
from meshplan_cli.repository.loading import FleetLoader
from meshplan_cli.repository.rendering import rendered


def run(args: argparse.Namespace) -> int:
    given = config.load(args, args.files[-1] if args.against is None else ".")
    environments = config.chosen(given, args.environment)
    jobs = inputs.JobLoader(args, given)
    is_tolerant = (args.fail_on_broken or given.fail_on_broken) == "touched"
    plans: dict[str, PlanFleetResponse] = {}
    with ExitStack() as cleanup:
        compared = _comparison(args, given, jobs, cleanup)
        about_settings = stricter.apply(args, jobs, former=compared.former or given)
        loader = FleetLoader(compared, jobs, is_tolerant=is_tolerant)
        entries = RepositoryEntries(compared)

        def notes(environment: str) -> FleetNotes:
            own = [job for job in loader.unreadable if job.job.environment == environment]
            learnt = FleetNotes(invalid_jobs=own)
            if environment == environments[-1]:  # only then is it known what no job has read
                learnt.assumptions.extend(about_settings)
                loader.add_closing_notes(learnt, has_every_environment=not args.environment)
            return learnt

        for name in environments:
            settings = jobs.config.in_environment(name)
            options = fleets.options(args, settings)
            options.consul.MergeFrom(entries.of(settings))
            files = _as_stopped(loader.files(name, environments), args.stopped)
            part = fleets.plan(jobs.backend.call, options, files, partial(notes, name))
            if part.jobs or name or not given.environments:
                plans[name] = part

    fleet = fleets.merged(plans)
    # A hook also runs for the commits that come before a repository's first job.
    if not (fleet.jobs or is_tolerant or args.staged):
        fleets.refuse_empty("no job file was found on either side", fleet.passed_over)
    if not fleet.summary.invalid:
        jobs.refuse_unused_variables()
    jobs.lookups.advise(one for job in fleet.jobs for one in job.diagnostics)
    return fleets.conclude(args, fleet, loader.locations)


def _comparison(
    args: argparse.Namespace, settings: config.Config, jobs: inputs.JobLoader, cleanup: ExitStack
) -> Comparison:
    if args.against is None:
        old_root, new_root = None if args.new else args.files[0], args.files[-1]
        has_base = args.new and args.settings_against is not None
        base = base_revision(args, settings, new_root, jobs.disks) if has_base else None
        compared = of_folders(old_root, new_root, settings, args.var_file, jobs.disks, base=base)
    else:
        # The paths of a generator's jobs are there only once it has run.
        named = args.files if args.render_with is None else ["."]
        compared = against_revision(args, named, settings, jobs.disks)
    return compared if args.render_with is None else rendered(compared, args, cleanup)


def _as_stopped(files: Iterable[FleetFile], is_stopped: bool) -> Iterator[FleetFile]:
    for file in files:
        file.cluster.job_stopped = is_stopped
        yield file
