"""meshplan plan"""

import argparse
import sys

from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.plan_service_pb2 import PlanUpdateRequest
from meshplan_cli import gates, inputs, output
from meshplan_cli.backend import Backend
from meshplan_cli.exits import GATE_TRIPPED, OK, UsageError
from meshplan_server.render.text import plan_text

_SHARED_FILES = (
    "both versions read their files from the one working directory, so an edit to such a file is"
    " not part of this plan"
)


def run(args: argparse.Namespace) -> int:
    if len(args.files) != (1 if args.new or args.stop else 2):
        raise UsageError("plan takes OLD and NEW, or one FILE with --new or --stop")
    backend = Backend(args)
    loader = inputs.JobLoader(args, backend)
    jobs = [loader.load(path) for path in args.files]
    request = PlanUpdateRequest(
        current=None if args.new else jobs[0],
        desired=None if args.stop else jobs[-1],
        target=inputs.target(args),
        cluster=Cluster(node_count=args.nodes, job_stopped=args.stopped),
        show_secrets=args.show_secrets,
        masking=inputs.masking(args),
        preserve_counts=args.preserve_counts,
    )
    plan = backend.call("PlanUpdate", request)
    if loader.jobs_that_read_files > 1:
        plan.assumptions.add(code="shared-working-directory", message=_SHARED_FILES)
    if args.format == "json":
        output.write_json(output.as_dict(plan))
    else:
        output.diagnostics(plan.diagnostics)
        sys.stdout.write(plan_text(plan))
    return GATE_TRIPPED if gates.trips(args.fail_on or "error", plan) else OK
