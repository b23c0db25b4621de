"""Tokens of the native syntax, read one at a time as the parser asks for them."""

import re
from collections.abc import Callable
from typing import cast

from meshplan_server.base.patterns import any_number_of
from meshplan_server.base.source import Source, Span

from . import limits
from .limits import Budget
from .problems import HclError, error, limit_exceeded, quoted
from .text import is_identifier

# Any character outside ASCII is taken into a name, and the name is then checked as a whole.
NAME_PATTERN = r"[^\0-@\[-^`{-\x7f][^\0-,./:-@\[-^`{-\x7f]*+"
_INLINE_COMMENTS = any_number_of(r"/\*(?s:.*?)\*/[ \t]*+")
_REST_OF_NUMBER = any_number_of(r"\.*+(?:[0-9]|[eE][+-]?[0-9])")
_TOKEN = re.compile(
    rf"[ \t]*+{_INLINE_COMMENTS}(?:"
    rf"({NAME_PATTERN})"
    r'|("[^"\\$%\r\n]*+")'
    rf"|([0-9]{_REST_OF_NUMBER})"
    r"|(\r?\n|(?:#|//)[^\n]*+\n?)"
    r"|([=!<>]=|&&|\|\||=>|::|\.\.\.|~\}|<<-?|/\*|(?s:.))"
    r"|(\Z))"
)
NAME, PLAIN_STRING, NUMBER, NEWLINE, SYMBOL, END = range(1, 7)  # the groups above
_BLANK_LINES = re.compile(any_number_of(r"[ \t\n]++|\r\n|(?:#|//)[^\n]*+|/\*(?s:.*?)\*/"))

# Both patterns match at every position, if only the empty string.
_Matcher = Callable[[str, int], re.Match[str]]
_match_token = cast(_Matcher, _TOKEN.match)
_match_blank_lines = cast(_Matcher, _BLANK_LINES.match)

_ADVICE = {
    "'": "strings are written in double quotes",
    "`": "strings are written in double quotes",
    "\u201c": "replace the typographic quotes with plain ones",
    "\xa0": "replace the no-break space with a plain one",
    ";": "put each attribute on a line of its own",
    "/*": 'close the comment with "*/"',
}


class Scanner:
    """Holds the current token. `start` and `end` are offsets into `text`.

    `text` is the whole source, except for a string in a JSON file, which lies at `origin`.
    """

    def __init__(self, source: Source, budget: Budget, text: str | None = None, origin: int = 0):
        self.source = source
        self.budget = budget
        self.text = source.text if text is None else text
        self.origin = origin
        self.kind = END
        self.token = ""
        self.start = 0
        self.end = 0
        self.skips_newlines = False
        self.depth = 0

    def advance(self) -> None:
        found = _match_token(self.text, self.end)
        if self.skips_newlines and found.lastindex == NEWLINE:
            found = _match_token(self.text, _match_blank_lines(self.text, self.end).end())
        self.kind = kind = found.lastindex or END
        self.token = token = found[kind]
        self.start, self.end = found.span(kind)
        if kind == NAME and not token.isascii() and not is_identifier(token):
            stray = next((char for char in token if not is_identifier("a" + char)), token[0])
            message = f"the character U+{ord(stray):04X} is not allowed here"
            raise self.mistake(message, _ADVICE.get(stray, ""))

    def skip_blank_lines(self) -> None:
        """Makes the next token that is not a line ending the current one."""
        self.end = _match_blank_lines(self.text, self.end).end()
        self.advance()

    def open_bracket(self, *, skips_newlines: bool) -> bool:
        """Passes an opening bracket. Returns what `close_bracket` needs."""
        outer, self.skips_newlines = self.skips_newlines, skips_newlines
        self.skip_blank_lines()
        return outer

    def close_bracket(self, symbol: str, outer: bool, wanted: str = "") -> int:
        """Passes a closing bracket and returns the offset in the source at which it ends."""
        if self.token != symbol:
            raise self.expected(wanted or f'"{symbol}"')
        end, self.skips_newlines = self.origin + self.end, outer
        self.advance()
        return end

    def accept(self, token: str) -> bool:
        if self.token != token:
            return False
        self.advance()
        return True

    def expect(self, token: str, fix: str = "") -> None:
        if not self.accept(token):
            raise self.expected(f'"{token}"', fix)

    def name(self, wanted: str) -> str:
        if self.kind != NAME:
            raise self.expected(wanted)
        token = self.token
        self.advance()
        return token

    def descend(self) -> None:
        """Enters one level of nesting. The caller lowers `depth` again."""
        self.depth += 1
        if self.depth > limits.NESTING:
            raise limits.too_deep().at(self.span(self.start, self.end))

    def count(self, items: int = 1) -> None:
        self.budget.items_left -= items
        if self.budget.items_left < 0:
            message = "the file has too many attributes, blocks and terms"
            raise limit_exceeded(message, self.span(self.start, self.end))

    def span(self, start: int, end: int) -> Span:
        return Span(self.source, self.origin + start, self.origin + end)

    def mistake(self, message: str, fix: str = "") -> HclError:
        """A syntax error at the current token."""
        end = self.start if self.kind == NEWLINE else self.end
        return error("syntax", message, self.span(self.start, end), fix)

    def expected(self, wanted: str, fix: str = "") -> HclError:
        return self.mistake(
            f"expected {wanted}, found {self._found()}", _ADVICE.get(self.token, fix)
        )

    def _found(self) -> str:
        # A word is not quoted: it may be part of a secret whose quotes went astray.
        if self.kind != SYMBOL:
            kinds = {NAME: "a name", PLAIN_STRING: "a string", NUMBER: "a number"}
            return kinds.get(self.kind, f"the end of the {'line' if self.token else 'input'}")
        if not self.token.isprintable():
            return f"the character U+{ord(self.token):04X}"
        return "a string" if self.token == '"' else quoted(self.token)
