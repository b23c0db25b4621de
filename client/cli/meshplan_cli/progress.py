"""Shows how far a long read or a long plan has come."""

import math
import sys
import time
from typing import Self, TextIO

_CLEAR_LINE = "\r\x1b[K"
_REDRAW_SECONDS, _LOG_SECONDS = 0.1, 5.0


class Progress:
    def __init__(
        self, stream: TextIO | None = None, quiet_seconds: float = 0.5, also_in_logs: bool = False
    ) -> None:
        """Nothing is shown for a read that is over within `quiet_seconds`.

        A stream that is no terminal gets nothing, or with `also_in_logs` a line now and then.
        """
        self._stream = stream or sys.stderr
        self._next_draw = time.monotonic() + quiet_seconds
        self._next_line = time.monotonic() + _LOG_SECONDS if also_in_logs else math.inf
        self._drawn = False

    def show(self, text: str) -> None:
        if (now := time.monotonic()) >= self._next_draw and self._stream.isatty():
            self._next_draw, self._drawn = now + _REDRAW_SECONDS, True
            print(_CLEAR_LINE + text, end="", file=self._stream, flush=True)
        elif now >= self._next_line and not self._stream.isatty():
            self._next_line = now + _LOG_SECONDS
            print(f"meshplan: {text}", file=self._stream, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._drawn:
            print(_CLEAR_LINE, end="", file=self._stream, flush=True)
