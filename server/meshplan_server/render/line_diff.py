"""What differs between two texts, two lists or two lines, with a little context."""

import re
from collections.abc import Iterable, Iterator, Sequence

from meshplan_server.base.text import plural
from meshplan_server.render import words
from meshplan_server.render.alignment import edits
from meshplan_server.render.lines import Line, Tone

_CONTEXT, _LONGEST_LINE = 2, 200
_MOST_OF_AN_EDITED_TEXT, _MOST_OF_A_WHOLE_TEXT = 5_000, 80  # lines
_AROUND_AN_EDIT = 24  # characters
_TONES = {"+": Tone.ADDED, "-": Tone.REMOVED}
_INDENT = " " * 6
_HIDDEN_EDIT = "   (a masked part changes)"

Row = tuple[str, str]  # a mark and a text


def line_diff(before: str, after: str, masked_edits: Iterable[int] = ()) -> Iterator[Line]:
    old, new = split_lines(before), _marked(split_lines(after), masked_edits)
    if old == new and before != after:
        yield [(f"{_INDENT}only the line break at the end differs", Tone.QUIET)]
        return
    rows = list(_hunks(old, new, _CONTEXT, numbered=True))
    shown = rows[: _MOST_OF_AN_EDITED_TEXT if old and new else _MOST_OF_A_WHOLE_TEXT]
    yield from map(_line, shown)
    if left := sum(mark in _TONES for mark, _ in rows[len(shown) :]):
        yield [(f"{_INDENT}… and {plural(left, 'more changed line')}", Tone.QUIET)]


def list_diff(old: list[str], new: list[str], masked_edits: Iterable[int] = ()) -> Iterator[Line]:
    """With the element on either side, since an argument means little without its flag."""
    return map(_line, _hunks(old, _marked(new, masked_edits), 1, numbered=False))


def changed_rows(old: list[str], new: list[str]) -> Iterator[Row]:
    return (row for row in _hunks(old, new, 0, numbered=False) if row[0] in _TONES)


def contrast(old: str, new: str, longest: int = 100) -> tuple[str, str]:
    """Both, with long stretches left out if they are the same in both."""
    if old == new or max(len(old), len(new)) <= longest:
        return words.shortened(old, longest), words.shortened(new, longest)
    was, now = (re.findall(r"\w{1,32}|\W", text) for text in (old, new))
    left: list[str] = []
    right: list[str] = []
    done = 0
    for edit in edits(was, now):
        same = _elided("".join(was[done : edit.old_start]), not left, False)
        left += [same, "".join(was[edit.old_start : edit.old_end])]
        right += [same, "".join(now[edit.new_start : edit.new_end])]
        done = edit.old_end
    rest = _elided("".join(was[done:]), False, True)
    return "".join(left) + rest, "".join(right) + rest


def _elided(text: str, is_first: bool, is_last: bool) -> str:
    head = "" if is_first else text[:_AROUND_AN_EDIT]
    tail = "" if is_last else text[-_AROUND_AN_EDIT:]
    return text if len(text) <= len(head) + len(tail) + _AROUND_AN_EDIT else f"{head}…{tail}"


def _line(row: Row) -> Line:
    return [(f"{_INDENT}{row[0]} {row[1]}", _TONES.get(row[0], Tone.QUIET))]


def split_lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _marked(rows: list[str], masked_edits: Iterable[int]) -> list[str]:
    hidden = set(masked_edits)
    return [row + _HIDDEN_EDIT if index in hidden else row for index, row in enumerate(rows)]


def _hunks(old: list[str], new: list[str], context: int, *, numbered: bool) -> Iterator[Row]:
    done = 0  # in `new`
    for index, (old_start, old_end, start, end) in enumerate(edits(old, new)):
        after_last = min(done + context, start) if index else 0
        before_this = max(start - context, after_last)
        yield from _unchanged(new[done:after_last])
        if before_this > after_last:
            yield ("@", f"line {before_this + 1}") if numbered else (" ", "…")
        yield from _unchanged(new[before_this:start])
        yield from _replaced(old[old_start:old_end], new[start:end])
        done = end
    if old != new:
        yield from _unchanged(new[done : done + context])


def _unchanged(rows: Sequence[str]) -> Iterator[Row]:
    return ((" ", words.shortened(row, _LONGEST_LINE)) for row in rows)


def _replaced(old: list[str], new: list[str]) -> Iterator[Row]:
    pairs = [contrast(a, b, _LONGEST_LINE) for a, b in zip(old, new, strict=False)]
    for side, (mark, rows) in enumerate((("-", old), ("+", new))):
        yield from ((mark, pair[side]) for pair in pairs)
        for row in rows[len(pairs) :]:
            yield mark, row if pairs else words.shortened(row, _LONGEST_LINE)
