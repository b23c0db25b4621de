"""meshplan registrations"""

import argparse
import sys

from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.plan_service_pb2 import ListRegistrationsRequest
from meshplan_cli import config, inputs, output
from meshplan_cli.exits import OK
from meshplan_server.render.registrations import registrations_text


def run(args: argparse.Namespace) -> int:
    settings = config.for_one_job(config.load(args), args.environment, args.file)
    loader = inputs.JobLoader(args, settings)
    request = ListRegistrationsRequest(
        job=loader.load(args.file),
        target=inputs.target(args, settings),
        cluster=Cluster(node_count=loader.nodes(loader.settings(args.file))),
        show_secrets=args.show_secrets,
        masking=inputs.masking(args, settings),
    )
    loader.refuse_unused_variables()
    with loader.lookups.advising():
        reply = loader.backend.call("ListRegistrations", request)
    if args.format == "json":
        output.write_json(output.as_dict(reply))
    else:
        output.diagnostics(reply.diagnostics)
        sys.stdout.write(registrations_text(reply))
    return OK
