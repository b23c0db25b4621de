"""meshplan serve"""

import argparse

from meshplan_cli.exits import GATE_TRIPPED, OK, UsageError
from meshplan_server.rpc.launch import serve
from meshplan_server.rpc.settings import StartError, read_settings


def run(args: argparse.Namespace) -> int:
    try:
        settings = read_settings(vars(args))
        if args.check:
            from meshplan_server.rpc.probe import is_serving

            is_well = is_serving(settings)
            print("serving" if is_well else "not serving")
            return OK if is_well else GATE_TRIPPED
        serve(settings)
    except StartError as error:
        raise UsageError(str(error)) from None
    return OK
