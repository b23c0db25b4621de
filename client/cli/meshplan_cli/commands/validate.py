"""meshplan validate"""

import argparse
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace

from meshplan import InvalidInputError
from meshplan._files import display_name, read_file
from meshplan.v1.conclusion_pb2 import CONCLUSION_INCOMPLETE, CONCLUSION_PASS, NotChecked
from meshplan.v1.diagnostic_pb2 import Diagnostic
from meshplan.v1.fleet_pb2 import FleetOptions, PassedOver
from meshplan.v1.plan_service_pb2 import (
    FleetNotes,
    ParseJobRequest,
    ParseJobResponse,
    PlanFleetResponse,
)
from meshplan_cli import config, fleets, gates, inputs, output
from meshplan_cli.backend import Backend
from meshplan_cli.disk import Disk
from meshplan_cli.refusals import unreadable
from meshplan_cli.repository.folders import of_folders
from meshplan_cli.repository.leftovers import unplanned_jobs
from meshplan_cli.repository.sniffing import NAMED_AS_A_JOB, looks_like_a_job
from meshplan_server.base.problems import has_errors
from meshplan_server.render.text import not_checked_text, validation_text

# A validation has no change to weigh, so these values of meshplan.toml's fail_on mean "error".
_ABOUT_CHANGES = ("change", "replace")


def run(args: argparse.Namespace) -> int:
    common = config.load(args)
    if common.fail_on in _ABOUT_CHANGES:
        common = replace(common, fail_on="error")
    loader = inputs.JobLoader(args, common)
    # The replies of ParseJob for all the files, without the jobs, which hold their secrets.
    found = ParseJobResponse(conclusion=CONCLUSION_PASS)
    not_read: list[PassedOver] = []
    for path, disk, settings in _in_each_environment(args, common, loader, not_read):
        loader.config = settings
        reply = _validated(args, path, disk, loader)
        name = display_name(path)
        if settings.environment:
            name += f" in {settings.environment}"
        gates.merge_conclusion(found, reply, name)
        for part in ("diagnostics", "findings", "suppressed", "assumptions"):
            getattr(found, part).extend(getattr(reply, part))
        if reply.HasField("target"):
            found.target.CopyFrom(reply.target)
        if args.format == "text":
            output.diagnostics(reply.diagnostics)
            if not has_errors(reply.diagnostics):
                sys.stdout.write(validation_text(name, reply))
    if not_read:
        judged = _judged(args, common, loader.backend, not_read)
        gates.merge_conclusion(found, judged, "")
        if args.format == "text":
            sys.stdout.write(not_checked_text(judged))
    if not has_errors(found.diagnostics):
        loader.refuse_unused_variables()
    if args.format == "json":
        output.write_json(output.as_dict(found))
    elif args.format == "sarif":
        with output.sarif() as log:
            log.add_validation(found)
    return gates.exit_code(found)


def _validated(
    args: argparse.Namespace, path: str, disk: Disk | None, loader: inputs.JobLoader
) -> ParseJobResponse:
    """The planner's reply for one file, or a reply that says why the file could not be sent."""
    try:
        job = loader.load(path, disk=disk)
    except InvalidInputError as error:
        return _not_sent(error.diagnostics)
    except OSError as error:
        return _not_sent([unreadable(error, display_name(path))])
    request = ParseJobRequest(
        job=job,
        target=inputs.target(args, loader.config),
        traefik=loader.config.traefik,
        masking=inputs.masking(args, loader.config),
        show_secrets=args.show_secrets,
        suppressions=loader.config.suppressions,
        gate=gates.gate(args, loader.config),
    )
    reply: ParseJobResponse = loader.backend.call("ParseJob", request)
    loader.lookups.advise(reply.diagnostics)
    return reply


def _not_sent(errors: Iterable[Diagnostic]) -> ParseJobResponse:
    return ParseJobResponse(
        diagnostics=errors,
        conclusion=CONCLUSION_INCOMPLETE,
        conclusion_reasons=["the job could not be read"],
    )


def _judged(
    args: argparse.Namespace, settings: config.Config, backend: Backend, not_read: list[PassedOver]
) -> PlanFleetResponse:
    """The planner's conclusion on the files that were not read, as a plan of no jobs."""
    options = FleetOptions(suppressions=settings.suppressions, gate=gates.gate(args, settings))
    entries = [NotChecked(code=file.code, what=file.name, why=file.message) for file in not_read]
    return fleets.plan(backend.call, options, (), lambda: FleetNotes(not_checked=entries))


def _in_each_environment(
    args: argparse.Namespace,
    settings: config.Config,
    loader: inputs.JobLoader,
    not_read: list[PassedOver],
) -> Iterator[tuple[str, Disk | None, config.Config]]:
    """Each job file, once for each of its environments. What is passed over goes to `not_read`."""
    wanted = config.chosen(settings, args.environment)
    for given in args.files:
        if given == "-":
            yield given, None, config.for_one_job(settings, args.environment, given)
        elif not os.path.isdir(given):
            if args.only_jobs and not _is_a_wanted_job(given, settings, loader):
                continue
            for name in args.environment or settings.environments_of(given) or [""]:
                yield given, None, settings.in_environment(name)
        else:
            compared = of_folders(None, given, settings, (), loader.disks, homes=["."])
            not_read += [*compared.passed_over, *unplanned_jobs(compared)]
            paths = [path for path in compared.paths if _holds_a_job(path, compared.disk)]
            if not paths:
                fleets.refuse_empty(f"there is no job file in {given}", not_read)
            for path in paths:
                for name in settings.environments_of(path) or [""]:
                    if name in wanted:
                        yield path, compared.disk, settings.in_environment(name)


def _is_a_wanted_job(path: str, settings: config.Config, loader: inputs.JobLoader) -> bool:
    return not settings.excludes(path) and _holds_a_job(path, loader.disks.for_files(path))


def _holds_a_job(path: str, disk: Disk) -> bool:
    if disk.allows(path):
        return looks_like_a_job(path, read_file(disk.resolve(path)))
    return path.endswith(NAMED_AS_A_JOB)
