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
    if args.staged and args.against is None:
        raise UsageError("--staged needs --against REF, such as --against HEAD")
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
    is_offline = args.new or args.stop or args.against is not None
    return bool(args.live) or (len(args.files) == 1 and not is_offline)


def _check_usage(args: argparse.Namespace, folders: list[bool]) -> None:
    saved = (args.replies or args.save_replies) and not consul_knowledge.is_asked_for(args)
    of_the_server = args.server_live or args.send_nomad_token
    if not _is_live(args) and (args.address or args.no_fit or saved or of_the_server):
        raise UsageError("Nomad is read only for a plan of one path, or with --live")
    if args.live:
        if not args.files or "-" in args.files:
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
    if len(args.files) not in ((1,) if args.new or args.stop else (1, 2)):
        raise UsageError(
            "plan takes OLD and NEW, one path, --live PATH ..., or --against REF; see --help"
        )
    if any(folders) and not all(folders):
        other = args.files[folders.index(False)]
        if other != "-":
            os.stat(other)  # a misspelt folder is the likelier mistake
        raise UsageError("OLD and NEW must be two files or two folders")
    if folders == [True] and args.stop:
        raise UsageError("--stop takes one file")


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
    path, assumptions = args.files[-1], stricter.apply(args, loader, is_live=_is_live(args))
    settings = loader.config = config.for_one_job(loader.config, args.environment, path)
    disk = loader.disks.for_files(*args.files)
    jobs = [loader.load(file, path, disk) for file in args.files]
    loader.refuse_unused_variables()
    return PlanUpdateRequest(
        current=jobs[0] if len(jobs) == 2 or args.stop else None,
        desired=None if args.stop else jobs[-1],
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
            log.add_plan(plan, display_name(args.files[-1]))
    else:
        output.diagnostics(plan.diagnostics)
        sys.stdout.write(render_plan(plan, output.render_options(args)))
    return gates.exit_code(plan)
