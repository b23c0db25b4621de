"""Maps a position in a decoded string back to the source, where it is written with escapes."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Iterator

from meshplan_server.base.source import Source, Span

_SURROGATE_PAIR = r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w"
_BACKSLASH = rf"{_SURROGATE_PAIR}|\\u[0-9a-fA-F]{{4}}|\\U[0-9a-fA-F]{{8}}|\\."
_DOUBLED = r"\$\$(?=\{)|%%(?=\{)"
_WORD = r"[\w$.]{1,64}|\S|"


class Alignment:
    """Pairs each character of a decoded text with its place in the source's spelling of it.

    Heredoc indents and trim markers remove only white space, so the other characters are paired in
    order.
    """

    def __init__(
        self,
        text: str,
        spelling: str,
        start: int,
        end: int,
        *,
        backslashes: bool = False,
        doubling: bool = False,
    ) -> None:
        """`text` is written in `spelling[start:end]`. `doubling` is HCL's `$${` and `%%{`."""
        self._start = start if spelling[start:end] == text else None
        self._in_text, self._in_spelling = array("L"), array("L")
        if self._start is None:
            units = r"\S"
            if doubling:
                units = f"{_DOUBLED}|{units}"
            if backslashes:
                units = f"{_BACKSLASH}|{units}"
            self._in_text.extend(found.start() for found in re.finditer(r"\S", text))
            self._in_spelling.extend(_visible(re.compile(units).finditer(spelling, start, end)))

    def position(self, offset: int) -> int | None:
        """The offset in the spelling of a character of the text, or None if it is not known.

        For white space it may be the offset of the next character.
        """
        if self._start is not None:
            return self._start + offset
        count = len(self._in_text)
        if not count or count != len(self._in_spelling):
            return None  # Unicode normalization has joined characters
        return self._in_spelling[min(bisect_left(self._in_text, offset), count - 1)]


def _visible(units: Iterator[re.Match[str]]) -> Iterator[int]:
    for unit in units:
        escape = unit[0]
        if len(escape) > 1 and escape[0] == "\\":
            is_code = len(escape) in (6, 10) and int(escape[2:], 16) <= 0x10FFFF
            if escape[1] in "fnrt" or (is_code and chr(int(escape[2:], 16)).isspace()):
                continue
        yield unit.start()


def word_at(source: Source, position: int | None) -> Span | None:
    found = None if position is None else re.compile(_WORD).match(source.text, position)
    return Span(source, *found.span()) if found else None
