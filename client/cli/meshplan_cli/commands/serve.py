"""meshplan serve"""

import argparse
import signal
import sys
import threading

from meshplan_cli.exits import OK, UsageError
from meshplan_server.rpc.server import ListenError, Server

_GRACE_SECONDS = 10


def run(args: argparse.Namespace) -> int:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    try:
        server = Server(args.listen)
    except ListenError as error:
        raise UsageError(str(error)) from None
    host = args.listen.rpartition(":")[0]
    print(f"meshplan: listening on {host}:{server.port}", file=sys.stderr, flush=True)
    stop.wait()
    server.stop(_GRACE_SECONDS)
    return OK
