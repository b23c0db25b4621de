"""meshplan validate"""

import argparse
import os
import sys
from collections.abc import Iterator

from meshplan import InvalidInputError
from meshplan._files import display_name, read_file
from meshplan.v1.plan_service_pb2 import ParseJobRequest, ParseJobResponse
from meshplan_cli import config, gates, inputs, output
from meshplan_cli.backend import Backend
from meshplan_cli.disk import Disk
from meshplan_cli.exits import BAD_INPUT, UsageError
from meshplan_cli.refusals import unreadable
from meshplan_cli.repository.comparison import Comparison
from meshplan_cli.repository.folders import of_folders
from meshplan_cli.repository.leftovers import unplanned_jobs
from meshplan_cli.repository.sniffing import NAMED_AS_A_JOB, is_job
from meshplan_server.api.wording import has_errors, validation_text


def run(args: argparse.Namespace) -> int:
    backend, common = Backend(args), config.load(args)
    loader = inputs.JobLoader(args, common, backend)
    # The reply of ParseJob for all the files, less the jobs, which hold their secrets.
    found = ParseJobResponse()
    for path, disk, settings in _in_each_environment(args, common, loader):
        name, loader.config = display_name(path), settings
        try:
            request = ParseJobRequest(job=loader.load(path, disk=disk))
        except InvalidInputError as error:
            reply = ParseJobResponse(diagnostics=error.diagnostics)
        except OSError as error:
            reply = ParseJobResponse(diagnostics=[unreadable(error, name)])
        else:
            request.target.CopyFrom(inputs.target(args, settings))
            request.masking.CopyFrom(inputs.masking(args, settings))
            request.show_secrets = args.show_secrets
            request.suppressions.extend(settings.suppressions)
            reply = backend.call("ParseJob", request)
            loader.lookups.advise(reply.diagnostics)
            found.target.CopyFrom(reply.target)
        for part in ("diagnostics", "findings", "suppressed", "assumptions"):
            getattr(found, part).extend(getattr(reply, part))
        if args.format == "text":
            output.diagnostics(reply.diagnostics)
            if not has_errors(reply.diagnostics):
                where = f" in {settings.environment}" * bool(settings.environment)
                sys.stdout.write(validation_text(name + where, reply))
    if not has_errors(found.diagnostics):
        loader.refuse_unused_variables()
    if args.format == "json":
        output.write_json(output.as_dict(found))
    elif args.format == "sarif":
        with output.sarif() as log:
            log.add_validation(found)
    if has_errors(found.diagnostics):
        return BAD_INPUT
    return gates.exit_code([args.fail_on], [], found.findings)


def _in_each_environment(
    args: argparse.Namespace, settings: config.Config, loader: inputs.JobLoader
) -> Iterator[tuple[str, Disk | None, config.Config]]:
    wanted = config.chosen(settings, args.environment)
    for given in args.files:
        if given == "-":
            yield given, None, config.for_one_job(settings, args.environment, given)
        elif not os.path.isdir(given):
            for name in args.environment or settings.environments_of(given) or [""]:
                yield given, None, settings.in_environment(name)
        else:
            compared = of_folders(None, given, settings, (), loader.disks, homes=["."])
            for path in _jobs_in(given, compared):
                for name in settings.environments_of(path) or [""]:
                    if name in wanted:
                        yield path, compared.disk, settings.in_environment(name)


def _jobs_in(folder: str, compared: Comparison) -> list[str]:
    def holds_a_job(path: str) -> bool:
        if compared.disk.allows(path):
            return is_job(path, read_file(compared.disk.resolve(path)))
        return path.endswith(NAMED_AS_A_JOB)

    jobs = list(filter(holds_a_job, compared.paths))
    for one in (*compared.passed_over, *unplanned_jobs(compared)):
        output.complain(f"not read: {one.name}: {one.message}")
    if not jobs:
        raise UsageError(f"there is no job file in {folder}")
    return jobs
