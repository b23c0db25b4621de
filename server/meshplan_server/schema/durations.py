"""Durations as Go reads and writes them, counted in nanoseconds."""

import re

from google.protobuf.duration_pb2 import Duration

SECOND = 10**9
_UNITS = {
    "ns": 1,
    "us": 10**3,
    "\N{MICRO SIGN}s": 10**3,
    "\N{GREEK SMALL LETTER MU}s": 10**3,
    "ms": 10**6,
    "s": SECOND,
    "m": 60 * SECOND,
    "h": 3600 * SECOND,
}
_TERM = re.compile(r"(?=\.?[0-9])0*([0-9]{0,19})(?:\.([0-9]*))?([^0-9.]+)")
RANGE = range(-(2**63), 2**63)


def parse(text: str) -> int:
    """Reads text such as "1h30m". Raises ValueError."""
    position = 1 if text.startswith(("+", "-")) else 0
    if text[position:] == "0":
        return 0
    total = 0
    while True:
        term = _TERM.match(text, position)
        if not term or term[3] not in _UNITS:
            raise ValueError("not a duration")
        unit, fraction = _UNITS[term[3]], (term[2] or "")[:18]
        total += int(term[1] or 0) * unit + int(fraction.ljust(18, "0")) * unit // 10**18
        position = term.end()
        if position == len(text):
            break
    total = -total if text[0] == "-" else total
    if total not in RANGE:
        raise ValueError("too long a duration")
    return total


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
        return sign + _decimal(total, _UNITS[unit]) + unit
    minutes, rest = divmod(total, _UNITS["m"])
    hours, minutes = divmod(minutes, 60)
    larger = f"{hours}h{minutes}m" if hours else f"{minutes}m" if minutes else ""
    return f"{sign}{larger}{_decimal(rest, SECOND)}s"


def _decimal(amount: int, unit: int) -> str:
    whole, rest = divmod(amount, unit)
    return f"{whole}.{str(unit + rest)[1:].rstrip('0')}" if rest else str(whole)
