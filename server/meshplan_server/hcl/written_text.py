"""Reads a string again, this time keeping where each stretch of its text is written."""

from meshplan_server.base.escapes import Alignment
from meshplan_server.base.source import Span

from .context import Expression, Scope
from .expression_parser import ExpressionParser
from .expressions import Literal, Template
from .json_parser import JsonString
from .template_parser import Piece
from .text import normalized

# The text that was parsed, whether a backslash escapes in it, and the JSON string that it is from.
_Spelling = tuple[str, bool, Alignment | None]


class WrittenText(Expression):
    """Literal text between two sequences, as it comes out and as it is spelt."""

    def __init__(self, start: int, end: int, text: str, spelling: _Spelling) -> None:
        self.start, self.end, self._text, self._spelling = start, end, text, spelling
        self._alignment: Alignment | None = None

    def evaluate(self, scope: Scope) -> str:
        return self._text

    def position(self, offset: int) -> int | None:
        """Where in the source the character at `offset` is."""
        text, has_backslashes, outer = self._spelling
        if self._alignment is None:
            self._alignment = Alignment(
                self._text, text, self.start, self.end, backslashes=has_backslashes, doubling=True
            )
        found = self._alignment.position(offset)
        return outer.position(found) if outer and found is not None else found


def reread(node: Literal | Template | JsonString, scope: Scope) -> Expression | None:
    """The same string with a `WrittenText` for each piece of text. Raises HclError."""
    source = scope.source
    if isinstance(node, JsonString):
        inside = Span(source, node.start + 1, node.end - 1)
        reader = _Reader(source, scope.context, node.text, inside.start)
        reader.outer = Alignment(node.text, source.text, *inside[1:], backslashes=True)
        return reader.bare_template()
    reader = _Reader(source, scope.context)
    reader.end = node.start
    if source.text.startswith("<<", node.start):
        reader.advance()
        return reader.heredoc()
    if not source.text.startswith('"', node.start):
        return None
    reader.start, reader.end = node.start, node.start + 1
    return reader.quoted_template()


class _Reader(ExpressionParser):
    outer: Alignment | None = None
    _bounds: dict[int, tuple[int, int]] | None = None  # of each sequence, by its piece's identity

    def _sequence(self, pieces: list[Piece], depth: int) -> bool:
        start = self.end
        trims = super()._sequence(pieces, depth)
        self._bounds = self._bounds or {}
        self._bounds[id(pieces[-1])] = start, self.end
        return trims

    def _finish(self, start: int, pieces: list[Piece]) -> Expression:
        is_quoted = False
        if self.outer and not start:
            first, last = 0, len(self.text)
        elif is_quoted := self.text[start] == '"':
            first, last = start + 1, self.end - 1
        else:
            first, last = self.text.index("\n", start), self.text.rindex("\n", 0, self.end)
        spelling = self.text, is_quoted, self.outer
        marked: list[Piece] = []
        texts: list[str] = []
        for piece in (*pieces, None):
            if isinstance(piece, str):
                texts.append(piece)
                continue
            end, after = (self._bounds or {}).get(id(piece), (last, last))
            if texts:
                marked.append(WrittenText(first, end, normalized("".join(texts)), spelling))
            if piece is not None:
                marked.append(piece)
            first, texts = after, []
        return super()._finish(start, marked)
