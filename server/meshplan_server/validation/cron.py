"""Tells whether Nomad can use a cron schedule.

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
_SECOND, _MINUTE, _HOUR, _DAY, _MONTH, _WEEKDAY, _ = _FIELDS = (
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


class _BadEntryError(Exception):
    pass


def fault(schedule: str, is_active: bool) -> tuple[str, str] | None:
    """The cause and the fix, if Nomad refuses the schedule.

    An active one must also survive the search for its first launch, which is part of registering.
    """
    words = _WORD.findall(_SHORTHAND.sub(_SEVEN_FIELDS, schedule))
    if len(words) < 5:
        fix = 'write minute, hour, day, month and weekday, or a shorthand such as "@daily"'
        return f"a schedule has at least 5 fields, and this one has {len(words)}", fix
    fields = _FIELDS if len(words) >= len(_FIELDS) else _FIELDS[1:]
    selected = {_SECOND: {0}}
    for field, word in zip(fields, words, strict=False):
        try:
            selected[field] = _selected(field, word.lower())
        except _BadEntryError as error:
            fix = f"use {field.least} to {field.most}, with steps from 1 to {field.longest_step}"
            if len(words) == 6:
                fix += "; a schedule starts with seconds only if it has 7 fields"
            return f"{named(error.args[0])} is not valid as the schedule's {field.title}", fix
    if is_active and (empty := _fatally_empty(selected)):
        fix = "write the lower end first, and split a range that wraps around in two"
        return f"the schedule has no {empty.title}, because its range runs backwards", fix
    return None


def _fatally_empty(selected: dict[_Field, set[int]]) -> _Field | None:
    """The search fails when it skips ahead to the first value of a field that has none."""
    if not selected[_MONTH]:
        return _MONTH
    if not (selected[_DAY] and selected[_WEEKDAY]):
        return None  # it may never find a day on which to look at the time
    skips = {field: 0 < len(selected[field]) <= field.most for field in (_HOUR, _MINUTE)}
    if skips[_HOUR] and not selected[_MINUTE]:
        return _MINUTE
    if any(skips.values()) and selected[_HOUR] and not selected[_SECOND]:
        return _SECOND
    return None


def _selected(field: _Field, word: str) -> set[int]:
    entries = dict.fromkeys(entry for entry in word.split(",") if entry)
    if not entries:
        raise _BadEntryError(word)
    numbers: set[int] = set()
    is_lenient = False
    for entry in entries:
        if (span := _span(field, "*" if entry == "?" else entry)) is not None:
            numbers.update(span)
        elif not (is_lenient or _is_special(field, entry)):
            raise _BadEntryError(entry)
        # After a wildcard Nomad passes over what it cannot read, except among the days.
        is_lenient |= entry in ("*", "?") and not field.special
    return numbers


def _span(field: _Field, entry: str) -> range | None:
    if not (found := _ENTRY.fullmatch(entry)):
        return None
    start, end, step = found.groups()
    first = field.number(start) if start else field.least
    last = field.number(end) if end else first if start and not step else field.most
    if first is None or last is None:
        return None
    if step and not _is_step(field, step):
        raise _BadEntryError(entry)
    return range(first, last + 1, int(step or 1))


def _is_step(field: _Field, digits: str) -> bool:
    if len(digits) <= 2:
        return 1 <= int(digits) <= field.longest_step
    return field.number(digits) is not None  # a year will do as a step between years


def _is_special(field: _Field, entry: str) -> bool:
    found = re.fullmatch(field.special, entry)
    return found is not None and (not found[1] or field.number(found[1]) is not None)
