"""Limits how many calls a worker holds, and for how long. Each caller gets a share."""

import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from meshplan import ServiceError
from meshplan_server.base.cancellation import Cancelled
from meshplan_server.rpc.settings import Settings
from meshplan_server.rpc.shares import Circles, Shares

_T = TypeVar("_T")
# When every slot is taken, a call whose lag has reached this can lose its own.
_DISPLACEABLE_SECONDS = 1.0


class Hold:
    """The timing of one call: when it started, and how long it has waited for its caller."""

    def __init__(self, circles: Circles, cut: Callable[[str, str], None]) -> None:
        self.circles, self._cut = circles, cut
        self.started = time.monotonic()
        # Whether the call waits for its caller, since when that is so or not, and the lag then.
        self._state = False, self.started, 0.0
        self.may_idle = False
        # The status code and message, if it was the server that ended the call.
        self.dismissal: tuple[str, str] | None = None

    def idle(self) -> None:
        """Notes that the call now waits for its caller to send or to read a message."""
        self._change(is_idle=True)

    def busy(self) -> None:
        self._change(is_idle=False)

    def _change(self, *, is_idle: bool) -> None:
        now = time.monotonic()
        self._state = is_idle, now, self.lag(now)

    def silence(self, now: float) -> float:
        """How long the present wait for the caller has lasted."""
        is_idle, since, _ = self._state
        return now - since if is_idle else 0

    def lag(self, now: float) -> float:
        """The seconds spent waiting for the caller, less those since spent working for it.

        Unlike silence, it is not reset by a caller that sends a small message now and then.
        """
        is_idle, since, earlier = self._state
        return earlier + (now - since) if is_idle else max(earlier - (now - since), 0)

    def received(self, messages: Iterator[_T]) -> Iterator[_T]:
        """Yields the caller's messages. Raises Cancelled if the call ends before they do."""
        self.idle()
        for message in messages:
            self.busy()
            yield message
            self.idle()
        self.busy()
        if self.dismissal:  # gRPC can report a dismissal as the end of the stream
            raise Cancelled

    def dismiss(self, code: str, message: str) -> None:
        """Ends the call, wherever its thread is blocked."""
        if not self.dismissal:
            self.dismissal = code, message
            self._cut(code, message)


class Slots:
    def __init__(self, count: int, settings: Settings) -> None:
        self._count, self._settings = count, settings
        self._lock = threading.Lock()
        self._taken: set[Hold] = set()
        self.open: set[Hold] = set()  # a call stays here until all of its reply has been sent

    def take(self, hold: Hold) -> None:
        """Gives a call a slot, if need be that of another call. Raises ServiceError."""
        with self._lock:
            if len(self._taken) >= self._count:
                self._make_room_for(hold)
            self._taken.add(hold)
        self.open.add(hold)

    def _make_room_for(self, new: Hold) -> None:
        """Displaces a call of a caller that has more than its share, or a call that lags.

        A caller's calls never displace those of a caller that has fewer.
        """
        now, shares = time.monotonic(), Shares(one.circles for one in self._taken)
        reasons = {}
        for one in self._taken:
            lead = shares.lead(one.circles, over=new.circles)
            if lead >= 0 and one.lag(now) > _DISPLACEABLE_SECONDS:
                reasons[one] = "this one was idle"
            elif lead > 1:  # with a lead of one, the two callers would only trade places
                reasons[one] = "this caller had more than its share"
        busy = f"the server is busy with {self._count} calls"
        if not reasons:
            raise ServiceError("RESOURCE_EXHAUSTED", f"{busy}; try again later")
        displaced = max(
            reasons, key=lambda one: (shares.of(one.circles), one.lag(now), one.started)
        )
        self._taken.remove(displaced)
        displaced.dismiss("RESOURCE_EXHAUSTED", f"{busy}, and {reasons[displaced]}")

    def give_back(self, hold: Hold) -> None:
        with self._lock:
            self._taken.discard(hold)

    def end_overdue(self) -> None:
        now = time.monotonic()
        longest, idlest = self._settings.call_timeout, self._settings.idle_timeout
        for hold in self.open.copy():
            if now - hold.started > longest:
                cause = f"the call outlasted the server's --call-timeout of {longest:g} s"
                hold.dismiss("DEADLINE_EXCEEDED", cause)
            elif hold.silence(now) > idlest and not hold.may_idle:
                cause = f"the caller was silent for the server's --idle-timeout of {idlest:g} s"
                hold.dismiss("DEADLINE_EXCEEDED", cause)
