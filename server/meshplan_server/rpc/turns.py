"""Lets only a few calls compute at once.

A worker's threads share one core. If all of them computed, they would starve the threads that
answer health checks and notice cancellation, and every call would hold its memory for longer.
"""

import threading

from meshplan_server.base.cancellation import stop_if_cancelled

CALLS_COMPUTING = 4
_RETRY_SECONDS = 0.1


class Turn:
    """One call's right to compute. The call gives it back whenever it waits for its caller."""

    def __init__(self, free_turns: threading.Semaphore) -> None:
        self._free_turns = free_turns
        self._is_held = False

    def take(self) -> None:
        """Waits until a turn is free. Raises Cancelled if the call ends first."""
        while not self._is_held:
            self._is_held = self._free_turns.acquire(timeout=_RETRY_SECONDS)
            stop_if_cancelled()

    def give_back(self) -> None:
        if self._is_held:
            self._is_held = False
            self._free_turns.release()
