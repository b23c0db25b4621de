"""meshplan validate"""

import argparse

from meshplan._files import display_name
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR
from meshplan.v1.plan_service_pb2 import ParseJobRequest, ParseJobResponse
from meshplan_cli import inputs, output
from meshplan_cli.backend import Backend
from meshplan_cli.exits import BAD_INPUT, OK
from meshplan_server.problems import has_errors
from meshplan_server.render.words import printable


def run(args: argparse.Namespace) -> int:
    backend = Backend(args)
    loader = inputs.JobLoader(args, backend)
    # The reply of ParseJob for all the files, less the jobs, which hold their secrets.
    found = ParseJobResponse()
    for path in args.files:
        name = display_name(path)
        try:
            request = ParseJobRequest(job=loader.load(path), target=inputs.target(args))
        except OSError as error:
            reply = ParseJobResponse()
            cause = f"{display_name(error.filename or path)} cannot be read: {error.strerror}"
            reply.diagnostics.add(
                severity=SEVERITY_ERROR, code="unreadable-file", message=cause, input=name
            )
        else:
            reply = backend.call("ParseJob", request)
            found.target.CopyFrom(reply.target)
        found.diagnostics.extend(reply.diagnostics)
        if args.format == "text":
            output.diagnostics(reply.diagnostics)
            if not has_errors(reply.diagnostics):
                version = reply.target.nomad_version
                print(
                    f"{printable(name)}: valid for Nomad {version} (driver config is not checked)"
                )
    if args.format == "json":
        output.write_json(output.as_dict(found))
    return BAD_INPUT if has_errors(found.diagnostics) else OK
