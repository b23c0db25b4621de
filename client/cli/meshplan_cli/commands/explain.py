"""meshplan explain"""

import argparse

from meshplan import InvalidInputError
from meshplan._files import display_name
from meshplan.v1.plan_service_pb2 import ExplainFindingRequest
from meshplan_cli import output
from meshplan_cli.backend import Backend
from meshplan_cli.exits import OK, UsageError
from meshplan_server.render.words import severities


def run(args: argparse.Namespace) -> int:
    request = ExplainFindingRequest(code=display_name(args.code or ""))
    try:
        reply = Backend(args).call("ExplainFinding", request)
    except InvalidInputError as error:
        cause, hint = error.diagnostics[0].message, error.diagnostics[0].fix
        raise UsageError(f"{cause}; {hint or '`meshplan explain` lists them'}") from None
    if args.format == "json":
        output.write_json(output.as_dict(reply))
    elif args.code:
        [found] = reply.explanations
        print(f"{found.code} ({severities(found)})\n\n{found.summary}\n\n{found.details}")
    else:
        width = max(len(one.code) for one in reply.explanations)
        for one in reply.explanations:
            print(f"{one.code:<{width}}  {one.summary}")
    return OK
