"""meshplan parse"""

import argparse
import json

from meshplan.v1.plan_service_pb2 import ParseJobRequest
from meshplan_cli import config, inputs, output
from meshplan_cli.exits import BAD_INPUT, OK


def run(args: argparse.Namespace) -> int:
    settings = config.for_one_job(config.load(args), args.environment, args.file)
    loader = inputs.JobLoader(args, settings, stand_ins=False)
    job = loader.load(args.file)
    loader.refuse_unused_variables()
    target = inputs.target(args, settings)
    reply = loader.backend.call(
        "ParseJob", ParseJobRequest(job=job, target=target, masking=settings.masking)
    )
    loader.lookups.advise(reply.diagnostics)
    output.diagnostics(reply.diagnostics)
    if args.format == "json":
        output.write_json(output.as_dict(reply))
    elif reply.nomad_json:
        output.write_json({"Job": json.loads(reply.nomad_json)})
    return OK if reply.nomad_json else BAD_INPUT
