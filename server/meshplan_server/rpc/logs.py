"""Writes the log as JSON lines on standard error. Never pass it anything from a request."""

import json
import os
import select
import threading
import time
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime

_LEVELS = ("info", "warning", "error")
_BACKLOG, _FLUSH_SECONDS = 20_000, 0.1


class Log:
    """The log. Its own thread formats and writes, so a slow or stuck reader delays no call."""

    def __init__(self, level: str, descriptor: int = 2) -> None:
        self._levels = _LEVELS[_LEVELS.index(level) :]
        self._descriptor = descriptor
        self._records: deque[tuple[float, str, str, dict[str, object]]] = deque()
        self._dropped = 0
        self._closed = threading.Event()
        self._writer = threading.Thread(target=self._keep_writing, daemon=True)
        self._writer.start()

    def write(self, level: str, event: str, **fields: object) -> None:
        if level not in self._levels:
            return
        if len(self._records) < _BACKLOG:
            self._records.append((time.time(), level, event, fields))
        else:
            self._dropped += 1

    def close(self) -> None:
        self._closed.set()
        self._writer.join(timeout=1)

    def _keep_writing(self) -> None:
        while not self._closed.wait(_FLUSH_SECONDS):
            self._flush()
        self._flush()

    def _flush(self) -> None:
        batch, pid = b"", os.getpid()
        if dropped := self._dropped:
            self._dropped -= dropped
            self._records.append((time.time(), "warning", "log-lines-dropped", {"count": dropped}))
        while self._records:
            at, level, event, fields = self._records.popleft()
            stamp = datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")
            record = {"time": stamp, "level": level, "event": event, "pid": pid, **fields}
            line = f"{json.dumps(record)}\n".encode()
            # Up to this size a write is atomic, so the lines of two workers never mix.
            if len(batch) + len(line) > select.PIPE_BUF:
                self._send(batch)
                batch = b""
            batch += line
        self._send(batch)

    def _send(self, data: bytes) -> None:
        with suppress(OSError):  # the reader has gone, which is no reason to stop serving
            while data:
                data = data[os.write(self._descriptor, data) :]
