"""meshplan plan, for nodes that are drained or lost."""

import argparse
import sys

from meshplan._files import display_name
from meshplan.v1.live_pb2 import Live
from meshplan.v1.nodes_pb2 import PlanNodesRequest, PlanNodesResponse
from meshplan_cli import config, consul_knowledge, gates, inputs, output
from meshplan_cli.config import stricter
from meshplan_cli.exits import UsageError
from meshplan_cli.live_backend import LiveBackend, scope_from_environment
from meshplan_server.render import render_nodes

_ANY = "any"
# The flags that say which jobs to plan or how to read their files, and so mean nothing for nodes.
_ONLY_FOR_JOBS = """against live terraform new stop stop_job revert staged stopped preserve_counts
    fail_on_broken render_with var var_file nodes namespace no_fit"""


def run(args: argparse.Namespace) -> int:
    _check_usage(args)
    loader = inputs.JobLoader(args, config.load(args))
    assumptions = stricter.apply(args, loader, is_live=True)
    settings = config.for_one_job(loader.config, args.environment, "-")
    backend, loses_any = LiveBackend(args, loader.backend), _ANY in args.lose
    request = PlanNodesRequest(
        drain=map(display_name, args.drain),
        lose=() if loses_any else map(display_name, args.lose),
        lose_any=loses_any,
        ignore_system=args.ignore_system,
        live=Live(),
        target=inputs.target(args, settings),
        consul=consul_knowledge.for_one_job(args, settings, loader.disks.for_files(".")),
        consul_datacenters=settings.consul_datacenters,
        show_secrets=args.show_secrets,
        masking=inputs.masking(args, settings),
        suppressions=settings.suppressions,
        gate=gates.gate(args, settings),
        nomad_address=backend.nomad_address() if args.address else "",
        assumptions=assumptions,
    )
    target = request.target
    target.region = scope_from_environment(args.region, "NOMAD_REGION") or target.region
    reply: PlanNodesResponse = backend.call("PlanNodes", request)
    backend.warn_of_another_version(reply.assumptions)
    if args.format == "json":
        output.write_json(output.as_dict(reply))
    elif args.format == "sarif":
        with output.sarif() as log:
            log.add_nodes(reply)
    else:
        sys.stdout.write(render_nodes(reply, output.render_options(args)))
    return gates.exit_code(reply)


def _check_usage(args: argparse.Namespace) -> None:
    if args.ignore_system and not args.drain:
        raise UsageError("--ignore-system needs --drain NODE")
    if _ANY in args.lose and (args.drain or set(args.lose) != {_ANY}):
        raise UsageError("--lose any tries each node alone, so it cannot go with other nodes")
    flag = "--drain" if args.drain else "--lose"
    if args.files:
        raise UsageError(
            f"{flag} plans the jobs that run, and takes no path; repeat {flag} for each node"
        )
    for name in _ONLY_FOR_JOBS.split():
        if getattr(args, name):
            raise UsageError(f"--{name.replace('_', '-')} cannot go with {flag}")
