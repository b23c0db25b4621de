"""Lets the server end the work for a call that its caller has given up.

The planner asks between its stages. Outside a server nothing is ever cancelled.
"""

from collections.abc import Callable
from contextvars import ContextVar

# The server sets this for the thread that computes a call.
is_cancelled: ContextVar[Callable[[], bool]] = ContextVar("is_cancelled", default=lambda: False)

# How often a call that waits asks whether it has been cancelled.
POLL_SECONDS = 0.1


class Cancelled(BaseException):
    """The call was cancelled. It is no Exception, so that no handler of bad input catches it."""


def stop_if_cancelled() -> None:
    if is_cancelled.get()():
        raise Cancelled
