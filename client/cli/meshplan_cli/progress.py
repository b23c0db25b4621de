"""Shows how far a long read has come, on a terminal only."""

import sys
import time
from typing import Self, TextIO

_CLEAR_LINE = "\r\x1b[K"
_REDRAW_SECONDS = 0.1


class Progress:
    def __init__(self, stream: TextIO | None = None, quiet_seconds: float = 0.5) -> None:
        """Nothing is shown for a read that is over within `quiet_seconds`."""
        self._stream = stream or sys.stderr
        self._next_draw = time.monotonic() + quiet_seconds
        self._drawn = False

    def show(self, text: str) -> None:
        if (now := time.monotonic()) >= self._next_draw and self._stream.isatty():
            self._next_draw, self._drawn = now + _REDRAW_SECONDS, True
            print(_CLEAR_LINE + text, end="", file=self._stream, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._drawn:
            print(_CLEAR_LINE, end="", file=self._stream, flush=True)
