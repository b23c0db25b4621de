"""meshplan plan"""

import argparse
import os
import sys

from meshplan._files import display_name
from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.plan_service_pb2 import PlanUpdateRequest, PlanUpdateResponse
from meshplan_cli import config, consul_knowledge, gates, inputs, output, own_copies
from meshplan_cli.annotations import Locations
from meshplan_cli.config import stricter
from meshplan_cli.exits import UsageError
from meshplan_server.base.encoding import bytes_of
from meshplan_server.render import render_plan

_SHARED_FILES = (
    "both versions read their files from the one working directory, so an edit to such a file is"
    " not part of this plan"
)


def run(args: argparse.Namespace) -> int:
    if args.drain or args.lose or args.ignore_system:
        from meshplan_cli.commands import plan_nodes

        return plan_nodes.run(args)
    if args.staged and args.against is None:
        raise UsageError("--staged needs --against REF, such as --against HEAD")
    if args.live and (args.new or args.against is not None or args.terraform is not None):
        raise UsageError("--live cannot go with --new, --against or --terraform")
    if args.terraform is not None:
        from meshplan_cli.commands import plan_terraform

        return plan_terraform.run(args)
    folders = [os.path.isdir(path) for path in args.files]
    _check_usage(args, folders)
    if _is_live(args):
        from meshplan_cli.commands import plan_live

        return plan_live.run(args)
    if args.against is not None or any(folders):
        from meshplan_cli.commands import plan_many

        return plan_many.run(args)
    return _plan_one(args)


def _is_live(args: argparse.Namespace) -> bool:
    if args.live or args.revert or args.stop_job:
        return True
    if args.stop:
        return _has_flags_for_nomad(args)
    return len(args.files) == 1 and not (args.new or args.against is not None)


def _has_flags_for_nomad(args: argparse.Namespace) -> bool:
    saved = (args.replies or args.save_replies) and not consul_knowledge.is_asked_for(args)
    return bool(args.address or args.no_fit or saved or args.server_live or args.send_nomad_token)


def _check_usage(args: argparse.Namespace, folders: list[bool]) -> None:
    if not _is_live(args) and _has_flags_for_nomad(args):
        raise UsageError("Nomad is read only for a plan of one path, or with --live")
    if args.revert and (args.files or args.preserve_counts or args.render_with is not None):
        raise UsageError(
            "--revert takes the job and its counts from Nomad, so it goes with no path and no"
            " --preserve-counts"
        )
    if args.stop:
        _check_the_file_to_stop(args, folders)
    elif args.live or args.revert or args.stop_job:
        if not (args.files or args.revert or args.stop_job) or "-" in args.files:
            raise UsageError("--live takes files and folders, and not standard input")
        if args.render_with is not None and folders != [True]:
            raise UsageError("--render-with needs one folder to run in")
        return
    if args.render_with is not None and args.against is None and not any(folders):
        raise UsageError("--render-with needs folders, or --against REF")
    if args.against is not None:
        if "-" in args.files:
            raise UsageError("--against needs files of the repository, not standard input")
        return
    if len(args.files) not in ((1,) if args.new else (1, 2)):
        raise UsageError(
            "plan takes OLD and NEW, one path, --live PATH ..., or --against REF; see --help"
        )
    if any(folders) and not all(folders):
        other = args.files[folders.index(False)]
        if other != "-":
            os.stat(other)  # a misspelt folder is the likelier mistake
        raise UsageError("OLD and NEW must be two files or two folders")


def _check_the_file_to_stop(args: argparse.Namespace, folders: list[bool]) -> None:
    by_id = "to stop running jobs by their IDs, give --stop-job JOB for each"
    if folders != [False]:
        raise UsageError(f"--stop takes one file; {by_id}")
    if args.files != ["-"] and not os.path.lexists(args.files[0]):
        raise UsageError(f"there is no file {display_name(args.files[0])}; {by_id}")
    if os.environ.get("NOMAD_ADDR") and not _is_live(args):
        output.complain("warning: the job's running callers are not known; --live reads them")


def _plan_one(args: argparse.Namespace) -> int:
    loader = inputs.JobLoader(args, config.load(args))
    request = request_for(args, loader)
    consul_knowledge.add_live_entries(args, request)
    if len(set(loader.folders_read)) < len(loader.folders_read):
        request.assumptions.add(code="shared-working-directory", message=_SHARED_FILES)
        request.not_checked.extend(own_copies.not_compared(args, request, loader))
    with loader.lookups.advising():
        plan = loader.backend.call("PlanUpdate", request)
    locations, old, new = Locations(), request.current.file, request.desired.file
    if old.name and new.name and old.name != new.name:
        locations.note(old.name, bytes_of(old), new.name, new.data)
    return conclude(args, plan, locations)


def request_for(args: argparse.Namespace, loader: inputs.JobLoader) -> PlanUpdateRequest:
    """A request for the plan of one job, with all that its files, flags and settings say."""
    path = args.files[-1] if args.files else "-"  # without a file, no `[[jobs]]` table applies
    assumptions = stricter.apply(args, loader, is_live=_is_live(args))
    settings = loader.config = config.for_one_job(loader.config, args.environment, path)
    disk = loader.disks.for_files(*args.files or [path])
    jobs = [loader.load(file, path, disk) for file in args.files]
    loader.refuse_unused_variables()
    return PlanUpdateRequest(
        current=jobs[0] if len(jobs) == 2 or args.stop else None,
        desired=jobs[-1] if jobs and not args.stop else None,
        cluster=Cluster(node_count=loader.nodes(loader.settings(path)), job_stopped=args.stopped),
        consul=consul_knowledge.for_one_job(args, settings, disk),
        assumptions=assumptions,
        target=inputs.target(args, settings),
        traefik=settings.traefik,
        show_secrets=args.show_secrets,
        masking=inputs.masking(args, settings),
        preserve_counts=args.preserve_counts or settings.preserve_counts,
        suppressions=settings.suppressions,
        gate=gates.gate(args, settings),
    )


def conclude(args: argparse.Namespace, plan: PlanUpdateResponse, locations: Locations) -> int:
    """Writes the plan of one job in the format that is asked for, and gives the exit code."""
    if args.format == "json":
        output.write_json(output.as_dict(plan))
    elif args.format == "sarif":
        with output.sarif(locations) as log:
            log.add_plan(plan, display_name(args.files[-1]) if args.files else "")
    else:
        output.diagnostics(plan.diagnostics)
        sys.stdout.write(render_plan(plan, output.render_options(args)))
    return gates.exit_code(plan)
