"""Durations as Go reads and writes them, counted in nanoseconds."""

from google.protobuf.duration_pb2 import Duration

from meshplan_server.base.go_durations import RANGE as RANGE
from meshplan_server.base.go_durations import SECOND as SECOND
from meshplan_server.base.go_durations import UNITS
from meshplan_server.base.go_durations import parse as parse


def nanoseconds(duration: Duration) -> int:
    return duration.seconds * SECOND + duration.nanos


def store(duration: Duration, total: int) -> None:
    """Sets a field, and marks it present even when the total is zero."""
    seconds, nanos = divmod(abs(total), SECOND)
    duration.seconds, duration.nanos = (seconds, nanos) if total >= 0 else (-seconds, -nanos)


def message(total: int) -> Duration:
    duration = Duration()
    store(duration, max(RANGE.start, min(total, RANGE.stop - 1)))
    return duration


def text(duration: Duration) -> str:
    """Writes "1m30s", "1.5s" or "250ms". Check IDs are hashed from this exact form."""
    total = nanoseconds(duration)
    sign, total = "-" if total < 0 else "", abs(total)
    if 0 < total < SECOND:
        unit = "ms" if total >= 10**6 else "\N{MICRO SIGN}s" if total >= 10**3 else "ns"
        return sign + _decimal(total, UNITS[unit]) + unit
    minutes, rest = divmod(total, UNITS["m"])
    hours, minutes = divmod(minutes, 60)
    larger = f"{hours}h{minutes}m" if hours else f"{minutes}m" if minutes else ""
    return f"{sign}{larger}{_decimal(rest, SECOND)}s"


def _decimal(amount: int, unit: int) -> str:
    whole, rest = divmod(amount, unit)
    return f"{whole}.{str(unit + rest)[1:].rstrip('0')}" if rest else str(whole)
