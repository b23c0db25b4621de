"""meshplan parse"""

import argparse
import json

from meshplan.v1.plan_service_pb2 import ParseJobRequest
from meshplan_cli import inputs, output
from meshplan_cli.backend import Backend
from meshplan_cli.exits import BAD_INPUT, OK


def run(args: argparse.Namespace) -> int:
    backend = Backend(args)
    job = inputs.JobLoader(args, backend).load(args.file)
    reply = backend.call("ParseJob", ParseJobRequest(job=job, target=inputs.target(args)))
    output.diagnostics(reply.diagnostics)
    if args.format == "json":
        output.write_json(output.as_dict(reply))
    elif reply.nomad_json:
        output.write_json({"Job": json.loads(reply.nomad_json)})
    return OK if reply.nomad_json else BAD_INPUT
