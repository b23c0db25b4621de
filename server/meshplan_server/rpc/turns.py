"""Lets only a few calls compute at once.

A worker's threads share one core. If all of them computed, they would starve the threads that
answer health checks and notice cancellation, and every call would hold its memory for longer.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from meshplan_server.base.cancellation import stop_if_cancelled
from meshplan_server.rpc.shares import Circles, Shares

CALLS_COMPUTING = 4
_RETRY_SECONDS = 0.1


class Turn:
    """One call's right to compute. The call gives it back whenever it waits for someone else."""

    def __init__(self, turns: "Turns", circles: Circles) -> None:
        self._turns, self.circles = turns, circles
        self.granted = threading.Event()
        self.is_abandoned = False  # whether the call has ended, so that its work should stop

    def take(self) -> None:
        """Waits until the turn is granted. Raises Cancelled if the call ends first."""
        self._turns.ask(self)
        while not self.granted.wait(_RETRY_SECONDS):
            stop_if_cancelled()
        stop_if_cancelled()

    def give_back(self) -> None:
        self._turns.withdraw(self)

    @contextmanager
    def given_back(self) -> Iterator[None]:
        """Lets other calls compute during the block."""
        self.give_back()
        try:
            yield
        finally:
            self.take()


class Turns:
    """Grants a free turn to the caller that has the fewest, and there to the oldest request."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._computing: set[Turn] = set()
        self._waiting: dict[Turn, None] = {}  # in the order of asking

    def ask(self, turn: Turn) -> None:
        with self._lock:
            if turn not in self._computing:
                self._waiting[turn] = None
                self._grant()

    def withdraw(self, turn: Turn) -> None:
        with self._lock:
            self._waiting.pop(turn, None)
            self._computing.discard(turn)
            turn.granted.clear()
            self._grant()

    def are_jammed(self) -> bool:
        """Whether all turns are held by work that was told to stop, and has not stopped yet."""
        with self._lock:
            return sum(one.is_abandoned for one in self._computing) == CALLS_COMPUTING

    def _grant(self) -> None:
        if self._waiting and len(self._computing) < CALLS_COMPUTING:
            shares = Shares(one.circles for one in self._computing)
            chosen = min(self._waiting, key=lambda one: shares.of(one.circles))
            del self._waiting[chosen]
            self._computing.add(chosen)
            chosen.granted.set()
