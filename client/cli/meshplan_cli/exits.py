"""How the command ends."""

OK = 0
GATE_TRIPPED = 1
BAD_INPUT = 2  # also bad usage, and a service that could not be reached
INTERRUPTED = 130


class UsageError(Exception):
    """Ends the command with BAD_INPUT and this message."""
