"""Limits how many calls a worker holds, and for how long. Each held call takes a thread."""

import math
import threading
import time
from collections.abc import Iterator
from typing import TypeVar

import grpc

from meshplan_server.base.cancellation import Cancelled
from meshplan_server.rpc.settings import Settings

_T = TypeVar("_T")
# When every slot is taken, a call that has kept the server waiting this long loses its own.
_DISPLACEABLE_SECONDS = 1.0
_BUSY = math.inf  # the `idle_since` of a call that is not waiting for its caller


class RefusedError(Exception):
    """The server refuses a call. The arguments are a status code's name and a message."""


class Hold:
    """The timing of one call: when it started, and since when it has waited for its caller."""

    def __init__(self, context: grpc.ServicerContext) -> None:
        self._context = context
        self.started = time.monotonic()
        self.idle_since = _BUSY
        self.may_idle = False
        # The status code and message, if it was the server that ended the call.
        self.dismissal: tuple[str, str] | None = None

    def idle(self) -> None:
        """Notes that the call now waits for its caller to send or to read a message."""
        self.idle_since = time.monotonic()

    def busy(self) -> None:
        self.idle_since = _BUSY

    def received(self, messages: Iterator[_T]) -> Iterator[_T]:
        """Yields the caller's messages. Raises Cancelled if the call ends before they do."""
        self.idle()
        try:
            for message in messages:
                self.busy()
                yield message
                self.idle()
        except grpc.RpcError:
            raise Cancelled from None
        self.busy()
        if self.dismissal:  # gRPC can report a dismissal as the end of the stream
            raise Cancelled

    def dismiss(self, code: str, message: str) -> None:
        """Ends the call, wherever its thread is blocked."""
        self.dismissal = code, message
        try:
            # The public `cancel` takes no status, and would leave the caller guessing.
            call = self._context._rpc_event.call  # type: ignore[attr-defined]
            call.cancel(grpc.StatusCode[code].value[0], message.encode())
        except (AttributeError, TypeError):
            self._context.cancel()


class Slots:
    def __init__(self, count: int, settings: Settings) -> None:
        self._count, self._settings = count, settings
        self._lock = threading.Lock()
        self._taken: set[Hold] = set()
        self.open: set[Hold] = set()  # a call stays here until all of its reply has been sent

    def take(self, hold: Hold) -> None:
        """Gives a call a slot, if need be that of an idle call. Raises RefusedError."""
        with self._lock:
            if len(self._taken) >= self._count:
                idlest = min(self._taken, key=lambda one: one.idle_since)
                busy = f"the server is busy with {self._count} calls"
                if hold.started - idlest.idle_since < _DISPLACEABLE_SECONDS:
                    raise RefusedError("RESOURCE_EXHAUSTED", f"{busy}; try again later")
                self._taken.remove(idlest)
                idlest.dismiss("RESOURCE_EXHAUSTED", f"{busy}, and this one was idle")
            self._taken.add(hold)
        self.open.add(hold)

    def give_back(self, hold: Hold) -> None:
        with self._lock:
            self._taken.discard(hold)

    def end_overdue(self) -> None:
        now = time.monotonic()
        longest, idlest = self._settings.call_timeout, self._settings.idle_timeout
        for hold in self.open.copy():
            if hold.dismissal:
                continue
            if now - hold.started > longest:
                cause = f"the call outlasted the server's --call-timeout of {longest:g} s"
                hold.dismiss("DEADLINE_EXCEEDED", cause)
            elif now - hold.idle_since > idlest and not hold.may_idle:
                cause = f"the caller was silent for the server's --idle-timeout of {idlest:g} s"
                hold.dismiss("DEADLINE_EXCEEDED", cause)
