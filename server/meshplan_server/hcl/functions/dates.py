"""Functions on RFC 3339 timestamps."""

import re
from datetime import datetime, timedelta

from meshplan_server.base.patterns import any_number_of

from ..types import STRING
from . import Function, invalid

_TIMESTAMP = re.compile(
    r"(\d{4})-(\d\d)-(\d\d)T(\d\d):(\d\d):(\d\d)(?:\.(\d+))?(Z|[+-](?:[01]\d|2[0-3]):[0-5]\d)",
    re.ASCII,
)
_QUOTED, _SAME_LETTER = any_number_of("[^']++|''"), any_number_of(r"\1")
_FORMAT_PIECE = re.compile(rf"''|'{_QUOTED}'|([a-zA-Z]){_SAME_LETTER}|[^a-zA-Z']++|'")
_DURATION_PART = re.compile(r"(?=\.?[0-9])([0-9]{0,30})\.?([0-9]{0,30})(ns|[uµμ]s|ms|s|m|h)")
_SECOND = 10**9
_UNITS = {"ns": 1, "ms": 10**6, "s": _SECOND, "m": 60 * _SECOND, "h": 3600 * _SECOND}
# Not from `calendar`, whose names follow the locale.
_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_CYCLE = 400  # years after which the calendar repeats


class _Moment:
    """A local time. `datetime` lacks the year 0, so it holds a year with the same calendar."""

    def __init__(self, timestamp: str) -> None:
        found = _TIMESTAMP.fullmatch(timestamp)
        malformed = invalid("the timestamp is not in RFC 3339 form, such as 2024-05-17T09:30:00Z")
        if not found:
            raise malformed
        year, month, day, hour, minute, second = map(int, found.groups()[:6])
        self._years_off = year - year % _CYCLE - 2000
        try:
            self.time = datetime(year - self._years_off, month, day, hour, minute, second)
        except ValueError:
            raise malformed from None
        self.nanoseconds = int((found[7] or "")[:9].ljust(9, "0"))
        self.offset = "+00:00" if found[8] in ("Z", "-00:00") else found[8]

    def verbs(self) -> dict[str, str]:
        time, is_utc = self.time, self.offset == "+00:00"
        year = time.year + self._years_off
        month, day = _MONTHS.split()[time.month - 1], _DAYS.split()[time.weekday()]
        fields = {
            "M": time.month,
            "D": time.day,
            "h": time.hour,
            "H": time.hour % 12 or 12,
            "m": time.minute,
            "s": time.second,
        }
        return {
            **{letter: str(number) for letter, number in fields.items()},
            **{letter * 2: f"{number:02d}" for letter, number in fields.items()},
            "YY": f"{year % 100:02d}",
            "YYYY": f"{year:0{4 + (year < 0)}d}",
            "MMM": month[:3],
            "MMMM": month,
            "EEE": day[:3],
            "EEEE": day,
            "AA": "AM" if time.hour < 12 else "PM",
            "aa": "am" if time.hour < 12 else "pm",
            "Z": "Z" if is_utc else self.offset,
            "ZZZ": "UTC" if is_utc else self.offset.replace(":", ""),
            "ZZZZ": self.offset.replace(":", ""),
            "ZZZZZ": self.offset,
        }

    def formatted(self, layout: str) -> str:
        verbs = self.verbs()

        def replacement(piece: re.Match[str]) -> str:
            text = piece[0]
            if text == "'":
                raise invalid("a quoted part of the format is not closed")
            if text[0] == "'":
                return text[1:-1].replace("''", "'") or "'"
            if piece[1] and text not in verbs:
                fix = "put literal letters in single quotes"
                raise invalid(f"the format has an unknown verb at offset {piece.start()}", fix)
            return verbs.get(text, text)

        return _FORMAT_PIECE.sub(replacement, layout)


def _nanoseconds(duration: str) -> int:
    unsigned = duration[1:] if duration.startswith(("+", "-")) else duration
    if unsigned != "0" and (not unsigned or _DURATION_PART.sub("", unsigned)):
        raise invalid('the duration is not one such as "90s" or "-1h30m"')
    total = 0
    for whole, fraction, unit in _DURATION_PART.findall(unsigned):
        total += int(whole + fraction) * _UNITS.get(unit, 1000) // 10 ** len(fraction)
    if total >= 1 << 63:
        raise invalid("the duration is too long")
    return -total if duration.startswith("-") else total


def formatdate(layout: str, timestamp: str) -> str:
    return _Moment(timestamp).formatted(layout)


def timeadd(timestamp: str, duration: str) -> str:
    moment = _Moment(timestamp)
    moment.time += timedelta(seconds=(moment.nanoseconds + _nanoseconds(duration)) // _SECOND)
    return moment.formatted("YYYY-MM-DD'T'hh:mm:ssZ")


FUNCTIONS = {
    "formatdate": Function(formatdate, (STRING, STRING), cost=80),
    "timeadd": Function(timeadd, (STRING, STRING), cost=80),
}
