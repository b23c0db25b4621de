"""The parts of a text that are withheld, and the text without them."""

from collections.abc import Iterable

from meshplan_server.base.text import MASK

Span = tuple[int, int]


def without(text: str, spans: Iterable[Span]) -> str:
    """The text with its spans masked. Each line gets its own mask, so line numbers are kept."""
    merged: list[list[int]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    pieces, done = [], 0
    for start, end in merged:
        pieces += [text[done:start], "\n".join(map(_masked_line, text[start:end].split("\n")))]
        done = end
    return "".join([*pieces, text[done:]])


def _masked_line(line: str) -> str:
    content = line.strip()
    return line.replace(content, MASK, 1) if content else line
