"""The lines that differ between two texts, with a little context."""

import difflib
from collections.abc import Iterator

from meshplan_server.render import words
from meshplan_server.render.lines import Line, Tone

_CONTEXT, _MOST_LINES, _LONGEST_LINE = 2, 80, 200
# difflib is cubic at worst. Beyond this many lines, the stretch is shown as replaced whole.
_MOST_LINES_TO_MATCH = 2_000
_TONES = {"+": Tone.ADDED, "-": Tone.REMOVED}
_INDENT = " " * 6


def line_diff(before: str, after: str) -> Iterator[Line]:
    old, new = _split(before), _split(after)
    if old == new and before != after:
        yield [(f"{_INDENT}only the line break at the end differs", Tone.QUIET)]
        return
    rows = list(_rows(old, new)) if old != new else []
    for mark, text in rows[:_MOST_LINES]:
        shown = f"{_INDENT}{mark} {words.shortened(text, _LONGEST_LINE)}"
        yield [(shown, _TONES.get(mark, Tone.QUIET))]
    if left := sum(mark in _TONES for mark, _ in rows[_MOST_LINES:]):
        yield [(f"{_INDENT}… and {words.plural(left, 'more changed line')}", Tone.QUIET)]


def _split(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _rows(old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    start = max(words.shared_start(old, new) - _CONTEXT, 0)
    end = max(words.shared_start(old[start:][::-1], new[start:][::-1]) - _CONTEXT, 0)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if max(len(old), len(new)) > _MOST_LINES_TO_MATCH:
        yield from (("-", line) for line in old)
        yield from (("+", line) for line in new)
        return
    for hunk in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT):
        if first := start + hunk[0][3]:
            yield "@", f"line {first + 1}"
        for tag, old_start, old_end, new_start, new_end in hunk:
            yield from ((" " if tag == "equal" else "-", line) for line in old[old_start:old_end])
            if tag != "equal":
                yield from (("+", line) for line in new[new_start:new_end])
