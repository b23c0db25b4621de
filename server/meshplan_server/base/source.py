"""Source text and ranges within it."""

import re
from bisect import bisect_right
from functools import cached_property
from typing import NamedTuple

from meshplan.v1.diagnostic_pb2 import SourceRange

# Ends the name of a job that was fetched. Nobody has that text, so its lines are not shown.
IN_NOMAD = " (in Nomad)"


class Source:
    """A named text. Offsets into it count code points."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text

    def position(self, offset: int) -> tuple[int, int]:
        """The line and column of an offset, both counted from 1."""
        starts = self._line_starts
        line = bisect_right(starts, offset)
        return line, offset - starts[line - 1] + 1

    def end_position(self, offset: int) -> tuple[int, int]:
        """The same for the offset at which a span ends."""
        return self.position(offset)

    def line(self, number: int) -> str:
        """The text of a line without its ending; empty if there is no such line."""
        starts = self._line_starts
        if not 1 <= number <= len(starts):
            return ""
        end = starts[number] - 1 if number < len(starts) else len(self.text)
        return self.text[starts[number - 1] : end].removesuffix("\r")

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *map(re.Match.end, re.finditer("\n", self.text))]


class Span(NamedTuple):
    """The text from `start` up to, but not including, `end`."""

    source: Source
    start: int
    end: int


def export_span(span: Span | None, out: SourceRange) -> None:
    if span:
        out.file = span.source.name
        out.line, out.column = span.source.position(span.start)
        out.end_line, out.end_column = span.source.end_position(span.end)
