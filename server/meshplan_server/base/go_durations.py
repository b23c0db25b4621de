"""Reads durations as Go does, counted in nanoseconds."""

import re

SECOND = 10**9
UNITS = {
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
        if not term or term[3] not in UNITS:
            raise ValueError("not a duration")
        unit, fraction = UNITS[term[3]], (term[2] or "")[:18]
        total += int(term[1] or 0) * unit + int(fraction.ljust(18, "0")) * unit // 10**18
        position = term.end()
        if position == len(text):
            break
    total = -total if text[0] == "-" else total
    if total not in RANGE:
        raise ValueError("too long a duration")
    return total
