"""meshplan registrations"""

import argparse
import sys

from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.plan_service_pb2 import ListRegistrationsRequest
from meshplan_cli import inputs, output
from meshplan_cli.backend import Backend
from meshplan_cli.exits import OK
from meshplan_server.render.registrations import registrations_text


def run(args: argparse.Namespace) -> int:
    backend = Backend(args)
    request = ListRegistrationsRequest(
        job=inputs.JobLoader(args, backend).load(args.file),
        target=inputs.target(args),
        cluster=Cluster(node_count=args.nodes),
        show_secrets=args.show_secrets,
        masking=inputs.masking(args),
    )
    reply = backend.call("ListRegistrations", request)
    if args.format == "json":
        output.write_json(output.as_dict(reply))
    else:
        output.diagnostics(reply.diagnostics)
        sys.stdout.write(registrations_text(reply))
    return OK
