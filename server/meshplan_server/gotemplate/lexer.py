"""Splits a template into literal text and actions, and each action into tokens."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..base import go_literals
from ..base.patterns import any_number_of
from . import advice, limits
from .errors import TemplateError, limit_exceeded
from .nodes import Constant, Text

_SPACE = " \t\r\n"
_LEFT_TRIMS = tuple("-" + space for space in _SPACE)
_AFTER_WORD = _SPACE + ".,|:()"
_WORDS: dict[str, Constant | None] = {"true": True, "false": False, "nil": None}
_KEYWORDS = frozenset(
    ("block", "break", "continue", "define", "else", "end", "if", "range", "template", "with")
)

_SPACES = re.compile(r"[ \t\r\n]*")
# As much as belongs to a number, well formed or not.
_NUMBER = r"""[+-]?(?: 0[xX][0-9a-fA-F_]*(?:\.[0-9a-fA-F_]*)?(?:[pP][+-]?[0-9_]*)?
                     | 0[oO][0-7_]*(?:\.[0-7_]*)?
                     | 0[bB][01_]*(?:\.[01_]*)?
                     | [0-9_]*(?:\.[0-9_]*)?(?:[eE][+-]?[0-9_]*)? )i?"""
_IN_STRING = any_number_of(r'[^"\\\n]+|\\.')
_IN_CHARACTER = any_number_of(r"[^'\\\n]+|\\.")
_TOKEN = re.compile(
    rf"""(?P<space>[ \t\r\n]+)
       | (?P<number>(?=[-+0-9]|\.[0-9])(?P<first>{_NUMBER})(?P<second>(?=[+-]){_NUMBER})?)
       | (?P<word>[.$]\w*|\w+)
       | (?P<string>"{_IN_STRING}"|`[^`]*+`)
       | (?P<character>'{_IN_CHARACTER}')
       | (?P<mark>:=|[=|(),])""",
    re.VERBOSE,
)


class Token(NamedTuple):
    kind: str  # name, field, dot, variable, literal, close, error, or a keyword or mark itself
    offset: int
    text: str
    spaced: bool  # whether white space comes before it
    value: Constant | None = None


class Tokens(NamedTuple):
    """One action. It ends in a `close`, or in an `error` token that stands for `error`."""

    offset: int
    tokens: list[Token]
    error: TemplateError | None


class Lexer:
    def __init__(self, text: str, left: str, right: str) -> None:
        self._text, self._left, self._right = text, left, right
        self._trimming_closers = tuple(f"{space}-{right}" for space in _SPACE)
        self._closers = (*self._trimming_closers, right)
        self._position = 0
        self._tokens_left = limits.TOKENS

    def pieces(self) -> Iterator[Text | Tokens]:
        """Text and actions in order. Comments are dropped."""
        text = self._text
        while (opening := text.find(self._left, self._position)) >= 0:
            start, inside = self._position, opening + len(self._left)
            literal = text[start:opening]
            if text.startswith(_LEFT_TRIMS, inside):
                literal, inside = literal.rstrip(_SPACE), inside + 2
            if literal:
                yield Text(start, literal)
            if text.startswith("/*", inside):
                self._skip_comment(opening, inside + 2)
            else:
                yield self._action(opening, inside)
        if self._position < len(text):
            yield Text(self._position, text[self._position :])

    def _skip_comment(self, opening: int, inside: int) -> None:
        self._count(opening)
        end = self._text.find("*/", inside)
        if end < 0:
            raise TemplateError(opening, 'this comment has no "*/"')
        if not self._text.startswith(self._closers, end + 2):
            raise TemplateError(opening, "this comment does not end its action", advice.COMMENT)
        self._close(end + 2)

    def _close(self, position: int) -> None:
        self._position = position + len(self._right)
        if self._text.startswith(self._trimming_closers, position):
            spaces = _SPACES.match(self._text, self._position + 2)
            assert spaces
            self._position = spaces.end()

    def _action(self, opening: int, position: int) -> Tokens:
        text, spaced = self._text, False
        tokens: list[Token] = []
        try:
            while not text.startswith(self._closers, position):
                found = _TOKEN.match(text, position)
                if found is None:
                    raise self._stray(opening, position)
                if found.lastgroup == "space":
                    position, spaced = found.end(), True
                    if text.startswith(self._trimming_closers, position - 1):
                        position -= 1
                    continue
                self._count(position)
                token = self._token(found, spaced)
                tokens.append(token)
                position, spaced = position + len(token.text), False
        except TemplateError as error:
            # The parser may find an earlier mistake in the tokens before it.
            return Tokens(opening, [*tokens, Token("error", position, "", spaced)], error)
        tokens.append(Token("close", position, "", spaced))
        self._close(position)
        return Tokens(opening, tokens, None)

    def _token(self, found: re.Match[str], spaced: bool) -> Token:
        group, offset, spelling = found.lastgroup, found.start(), found[0]
        if group == "word":
            return self._word(offset, spelling, spaced)
        if group == "mark":
            return Token(spelling, offset, spelling, spaced)
        value: Constant | None
        if group == "string":
            value = go_literals.string_value(spelling)
            message, fix = "this string has an invalid escape", advice.ESCAPE
        elif group == "character":
            value = go_literals.character_value(spelling)
            message, fix = "single quotes must hold exactly one character", advice.DOUBLE_QUOTES
        else:
            runs_on = _in_word(self._text[found.end() : found.end() + 1])
            value = None if runs_on else go_literals.number_value(found["first"], found["second"])
            message, fix = "this is not a valid number", ""
            if spelling[0] == "-":
                message, fix = '"-" starts neither a number nor a trim marker', advice.TRIM
        if value is None:
            raise TemplateError(offset, message, fix)
        return Token("literal", offset, spelling, spaced, value)

    def _word(self, offset: int, word: str, spaced: bool) -> Token:
        text, first = self._text, word[0]
        sign = 1 if first in ".$" else 0
        if sign and text.startswith(self._right, offset + 1):
            word = first
        elif not word.isascii():  # Python's \w takes in more, such as fractions
            word = word[: next((i for i in range(sign, len(word)) if not _in_word(word[i])), None)]
        end = offset + len(word)
        ends_well = text[end : end + 1] in _AFTER_WORD or text.startswith(self._right, end)
        if not word or not ends_well:
            raise self._bad_character(end, after_word=True)
        if sign:
            kind = "variable" if first == "$" else "dot" if word == "." else "field"
            return Token(kind, offset, word, spaced)
        if word in _WORDS:
            return Token("literal", offset, word, spaced, _WORDS[word])
        return Token(word if word in _KEYWORDS else "name", offset, word, spaced)

    def _stray(self, opening: int, position: int) -> TemplateError:
        if position == len(self._text):
            return TemplateError(opening, "this action is never closed", advice.FOREIGN)
        if self._text[position] in "\"'`":
            return TemplateError(position, "this quote is never closed")
        if self._text.startswith("/*", position):
            return TemplateError(position, 'unexpected "/*"', advice.COMMENT)
        return self._bad_character(position, after_word=False)

    def _bad_character(self, position: int, *, after_word: bool) -> TemplateError:
        character = self._text[position]
        shown = f'"{character}"' if "!" <= character <= "~" else f"U+{ord(character):04X}"
        fix = advice.for_character(character, self._right, after_word=after_word)
        return TemplateError(position, f"unexpected {shown} in an action", fix)

    def _count(self, offset: int) -> None:
        self._tokens_left -= 1
        if self._tokens_left < 0:
            raise limit_exceeded(offset, f"the template has more than {limits.TOKENS:,} tokens")


def _in_word(character: str) -> bool:
    return character == "_" or character.isalpha() or character.isdecimal()
