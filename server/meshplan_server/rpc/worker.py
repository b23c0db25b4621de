"""A process that serves calls. With several workers, the supervisor runs this module for each."""

import gc
import mmap
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from meshplan_server.api.process import collect_rarely
from meshplan_server.rpc.access import Access
from meshplan_server.rpc.counters import Counters
from meshplan_server.rpc.listening import Endpoints
from meshplan_server.rpc.logs import Log
from meshplan_server.rpc.settings import Settings, StartError

READY = b"ready\n"
_RELOADING = [signal.SIGHUP] if hasattr(signal, "SIGHUP") else []


class Orders(NamedTuple):
    """All that a worker needs in order to start serving."""

    settings: Settings
    endpoints: Endpoints
    access: Access


class Signals:
    """The signals that the process has received.

    They go through a pipe, as a handler may not lock.
    """

    def __init__(self) -> None:
        self._asked, self._ask = os.pipe()
        for number in (signal.SIGINT, signal.SIGTERM, *_RELOADING):
            signal.signal(number, lambda *_: None)
        # Python writes the signal's number to the pipe, from whichever thread the signal reaches.
        os.set_blocking(self._ask, False)
        signal.set_wakeup_fd(self._ask)

    def fileno(self) -> int:
        return self._asked

    def ask_to_stop(self) -> None:
        os.write(self._ask, b"\0")

    def next_is_reload(self) -> bool:
        """Waits for the next signal. Returns True for a reload, and False for a request to stop."""
        return os.read(self._asked, 1)[0] in _RELOADING


@contextmanager
def serving(
    orders: Orders, counters: Counters, log: Log, on_ready: Callable[[], object]
) -> Iterator[Callable[[Access], None]]:
    """Serves until the block ends, and then drains. Yields a function that replaces the Access."""
    # gRPC's own messages are not JSON, and it reads this when it is imported.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    from meshplan_server.rpc.server import Server

    server = Server(*orders, counters, log)
    gc.freeze()  # the schema and the modules live for good, so collections need not visit them
    collect_rarely()
    on_ready()
    server.follow_cluster()

    yield server.replace_access
    log.write("info", "draining", calls=int(counters.in_flight))
    server.drain()


def main() -> None:
    """Runs one worker, which reads its Orders and then each new Access from standard input.

    It ends when that input closes, so that no worker keeps the port after its supervisor has died.
    """
    signals = Signals()
    # Not sys.stdin, which Python would want to lock on its way out.
    supervisor = open(0, "rb", closefd=False)  # noqa: SIM115
    orders, shared_memory, row = pickle.load(supervisor)

    def hear_supervisor(replace_access: Callable[[Access], None]) -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                replace_access(pickle.load(supervisor))
        signals.ask_to_stop()

    log = Log(orders.settings.log_level)
    try:
        counters = Counters(mmap.mmap(shared_memory, 0), row)
        with serving(orders, counters, log, lambda: os.write(1, READY)) as replace_access:
            threading.Thread(target=hear_supervisor, args=[replace_access], daemon=True).start()
            while signals.next_is_reload():
                pass  # the supervisor reads the files, and sends the new Access
    except StartError as error:
        os.write(1, str(error).encode())
        sys.exit(1)
    finally:
        log.close()


if __name__ == "__main__":
    main()
