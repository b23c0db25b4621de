"""Follows HCL as it is written piece by piece, to tell what the next piece will stand in."""

import enum
import re
from dataclasses import dataclass, field
from typing import NamedTuple


class Within(enum.Enum):
    BLOCK = enum.auto()  # the file itself is one too
    OBJECT = enum.auto()
    LIST = enum.auto()
    PARENTHESES = enum.auto()
    SEQUENCE = enum.auto()  # a "${ }" in a string
    QUOTES = enum.auto()
    HEREDOC = enum.auto()
    LINE_COMMENT = enum.auto()
    COMMENT = enum.auto()


TEXT = (Within.QUOTES, Within.HEREDOC)
COMMENTS = (Within.LINE_COMMENT, Within.COMMENT)
_SEQUENCE = r"\$\$\{|%%\{|[$%]\{"
_TOKENS = {
    Within.QUOTES: re.compile(rf'\\.|{_SEQUENCE}|["\n]'),
    Within.HEREDOC: re.compile(rf"{_SEQUENCE}|\n"),
    Within.LINE_COMMENT: re.compile(r"\n"),
    Within.COMMENT: re.compile(r"\*/"),
}
_CODE_TOKEN = re.compile(r"\w[\w-]*|<<-?\w[\w-]*|//|/\*|[=!<>]=|=>|\n|\S")
_OPENED_BY = {
    "[": Within.LIST,
    "(": Within.PARENTHESES,
    '"': Within.QUOTES,
    "#": Within.LINE_COMMENT,
    "//": Within.LINE_COMMENT,
    "/*": Within.COMMENT,
}
_LONGEST_TERMINATOR_LINE = 400


class Item(NamedTuple):
    """An attribute or a block."""

    name: str
    is_attribute: bool


@dataclass
class Opened:
    """Something that has begun and not yet ended, and how far its current item has come."""

    within: Within
    header: int = -1  # for a block, the offset at which its header begins
    terminator: str = ""  # for a heredoc
    line: str = ""  # for a heredoc, its current line
    first: str = ""  # the first token of the current item; empty between items
    first_at: int = 0
    last: str = ""  # the last token of the current item
    is_assignment: bool = False
    items: list[Item] = field(default_factory=list)


class Surroundings:
    """It accepts any text, since the parser is what finds mistakes."""

    def __init__(self) -> None:
        self.file = Opened(Within.BLOCK)
        self._opened = [self.file]
        self.length = 0
        self.has_stray_brackets = False

    @property
    def innermost(self) -> Opened:
        return self._opened[-1]

    @property
    def around_comments(self) -> Opened:
        """The innermost, where a comment does not count."""
        return self._opened[-2] if self.innermost.within in COMMENTS else self.innermost

    @property
    def headers(self) -> tuple[int, ...]:
        """Where the header of each open block begins, with the outermost first."""
        return tuple(one.header for one in self._opened if one.header >= 0)

    @property
    def is_balanced(self) -> bool:
        return self.around_comments is self.file and not self.has_stray_brackets

    @property
    def depth(self) -> int:
        return len(self._opened)

    def feed(self, text: str) -> None:
        position = 0
        while token := _TOKENS.get(self.innermost.within, _CODE_TOKEN).search(text, position):
            if self.innermost.within is Within.HEREDOC:
                self._extend_line(text[position : token.start()])
            self._take(token[0], self.length + token.start())
            position = token.end()
        if self.innermost.within is Within.HEREDOC:
            self._extend_line(text[position:])
        self.length += len(text)

    def _extend_line(self, text: str) -> None:
        self.innermost.line = (self.innermost.line + text)[:_LONGEST_TERMINATOR_LINE]

    def _take(self, token: str, offset: int) -> None:
        here = self.innermost
        if here.within not in _TOKENS:
            self._take_code(token, offset)
        elif token in ("${", "%{"):
            here.line += token
            self._opened.append(Opened(Within.SEQUENCE))
        elif here.within is Within.HEREDOC and here.line.strip() != here.terminator:
            here.line = "" if token == "\n" else here.line + token
        elif token in ('"', "\n", "*/"):
            self._opened.pop()
            if token == "\n":
                self._take_code(token, offset)

    def _take_code(self, token: str, offset: int) -> None:
        here, opens = self.innermost, _OPENED_BY.get(token)
        if opens in COMMENTS:
            self._opened.append(Opened(opens))
            return
        if token == "\n" or (token == "," and here.within is Within.OBJECT):
            if here.within in (Within.BLOCK, Within.OBJECT) and here.last != "=":
                here.first, here.last, here.is_assignment = "", "", False
            return
        if not here.first:
            here.first, here.first_at = token, offset
        here.last = token
        if opens:
            self._opened.append(Opened(opens))
        elif token.startswith("<<"):
            heredoc = Opened(Within.HEREDOC, terminator=token.lstrip("<-"), line="<<")
            self._opened.append(heredoc)
        elif token == "{" and here.within is Within.BLOCK and not here.is_assignment:
            here.items.append(Item(here.first, is_attribute=False))
            self._opened.append(Opened(Within.BLOCK, header=here.first_at))
        elif token == "{":
            self._opened.append(Opened(Within.OBJECT))
        elif token in ("}", "]", ")") and here is self.file:
            self.has_stray_brackets = True
        elif token in ("}", "]", ")"):
            self._opened.pop()
            self.innermost.last = token
        elif token == "=" and not here.is_assignment:
            here.is_assignment = True
            here.items.append(Item(here.first, is_attribute=True))
