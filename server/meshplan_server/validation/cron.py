"""Tells whether Nomad can read a cron schedule.

Python's cron libraries disagree with Nomad on too much to be asked. For Nomad a sixth field is
the year, a seventh puts seconds first, and anything after the seventh is ignored.
"""

import re
from typing import NamedTuple

from meshplan_server.validation.report import named


class _Field(NamedTuple):
    title: str
    least: int
    most: int
    longest_step: int
    names: tuple[str, ...] = ()
    special: str = ""  # a pattern for forms such as "15W"; its first group, if any, is a value

    def number(self, text: str) -> int | None:
        if text.isascii() and text.isdigit() and len(text) <= max(2, len(str(self.most))):
            return int(text) if self.least <= int(text) <= self.most else None
        for number, name in enumerate(self.names, self.least):
            if text in (name, name[:3]):
                return number
        return None


_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_DAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_FIELDS = (
    _Field("second", 0, 59, 59),
    _Field("minute", 0, 59, 59),
    _Field("hour", 0, 23, 23),
    _Field("day of the month", 1, 31, 31, special=r"lw?|([0-9]+)w"),
    _Field("month", 1, 12, 12, _MONTHS),
    _Field("day of the week", 0, 7, 6, _DAYS, special=r"(.+)(?:l|#[1-5])"),
    _Field("year", 1970, 2099, 59),
)
_SHORTHAND = re.compile("@(?:yearly|annually|monthly|weekly|daily|hourly)")
_SEVEN_FIELDS = "0 0 0 1 1 * *"
_WORD = re.compile(r"[^\t\n\f\r ]+")
_ENTRY = re.compile(r"(?:\*|(\w+)(?:-(\w+))?)(?:/([0-9]+))?")


def fault(schedule: str) -> tuple[str, str] | None:
    """The cause and the fix, if Nomad refuses the schedule."""
    words = _WORD.findall(_SHORTHAND.sub(_SEVEN_FIELDS, schedule))
    if len(words) < 5:
        fix = 'write minute, hour, day, month and weekday, or a shorthand such as "@daily"'
        return f"a schedule has at least 5 fields, and this one has {len(words)}", fix
    fields = _FIELDS if len(words) >= len(_FIELDS) else _FIELDS[1:]
    for field, word in zip(fields, words, strict=False):
        if (entry := _bad_entry(field, word.lower())) is not None:
            fix = f"use {field.least} to {field.most}, with steps from 1 to {field.longest_step}"
            if len(words) == 6:
                fix += "; a schedule starts with seconds only if it has 7 fields"
            return f"{named(entry)} is not valid as the schedule's {field.title}", fix
    return None


def _bad_entry(field: _Field, word: str) -> str | None:
    entries = [entry for entry in word.split(",") if entry]
    after_wildcard = False
    for entry in entries:
        found = _ENTRY.fullmatch(entry)
        if entry in ("*", "?"):
            after_wildcard = not field.special  # Nomad then passes over what it cannot read
        elif found and all(field.number(end) is not None for end in found.group(1, 2) if end):
            if found[3] and not _is_step(field, found[3]):
                return entry
        elif not (after_wildcard or _is_special(field, entry)):
            return entry
    return None if entries else word


def _is_step(field: _Field, digits: str) -> bool:
    if len(digits) <= 2:
        return 1 <= int(digits) <= field.longest_step
    return field.number(digits) is not None  # a year will do as a step between years


def _is_special(field: _Field, entry: str) -> bool:
    found = re.fullmatch(field.special, entry)
    return found is not None and (not found[1] or field.number(found[1]) is not None)
