"""The entry point. It imports next to nothing, so that an early Ctrl-C lands inside `main`."""

import os
import sys
from collections.abc import Sequence

from meshplan_cli.exits import BAD_INPUT, INTERRUPTED, is_interruption
from meshplan_server.api.process import collect_rarely


def main(argv: Sequence[str] | None = None) -> int:
    try:
        try:
            _prepare_streams()
            collect_rarely()  # before the imports, which it speeds up too
            from meshplan_cli.dispatch import dispatch

            return dispatch(argv)
        finally:
            sys.stdout.flush()
    except OSError:
        # The output takes no more. Keep Python from trying to flush it again on the way out.
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return BAD_INPUT
    except BaseException as error:
        if is_interruption(error):
            return INTERRUPTED
        raise


def _prepare_streams() -> None:
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            # It was closed. In this order each gets its own number back, which no file may take.
            setattr(sys, name, open(os.devnull, "r" if name == "stdin" else "w"))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding="utf-8", errors="replace")
