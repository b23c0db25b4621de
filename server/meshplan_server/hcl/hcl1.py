"""Reads JSON or the first version of HCL, in which config entries and policies are written.

That HCL has no expressions, and allows what a job's does not: commas between attributes, quoted
keys, and blocks inside a list's objects. So the parser of jobs cannot stand in.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

Body: TypeAlias = dict[str, Any]

_TOKEN = re.compile(
    r"(?P<blank>\s+|(?:#|//)[^\n]*|/\*.*?\*/)"
    r'|(?P<string>"[^"\\\n]*(?:\\.[^"\\\n]*)*")'
    r"|<<-?(?P<heredoc>\w+)\r?\n"
    r"|(?P<word>[\w.+-]+)"
    r"|[={}\[\],]",
    re.DOTALL,
)
_DEEPEST = 40


class UnreadableError(Exception):
    """A text cannot be read. The message says why, and quotes nothing of the text."""


def bodies_in(text: str) -> list[Body]:
    text = text.removeprefix("\ufeff")
    if not text.lstrip().startswith(("{", "[")):
        return [_Parser(text).body("", 0)]
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        raise UnreadableError("it is not valid JSON") from None
    bodies = value if isinstance(value, list) else [value]
    if not all(isinstance(body, dict) for body in bodies):
        raise UnreadableError("it holds something other than entries")
    return bodies


def value_of(body: Body, key: str) -> Any:
    """The value of a key, where `ServiceSubset` and `service_subset` are one key, as to Consul."""
    wanted = _plain(key)
    return next((value for name, value in body.items() if _plain(name) == wanted), None)


def text_of(body: Body, key: str) -> str:
    value = value_of(body, key)
    return value if isinstance(value, str) else ""


def blocks_of(body: Body, key: str) -> list[Body]:
    value = value_of(body, key)
    return [one for one in (value if isinstance(value, list) else [value]) if isinstance(one, dict)]


def labelled_blocks(bodies: Iterable[Body], key: str) -> Iterator[tuple[str, Body]]:
    """The label and the body of each block such as `path "a/b" {}`."""
    for by_label in (one for body in bodies for one in blocks_of(body, key)):
        for label, value in by_label.items():
            yield from ((label, block) for block in blocks_of({key: value}, key))


def block_of(body: Body, key: str) -> Body:
    return {name: value for one in blocks_of(body, key) for name, value in one.items()}


def settings_of(body: Body) -> set[str]:
    """The keys that are set to something, in lower case and without underscores."""
    return {_plain(name) for name, value in body.items() if value}


def _plain(key: str) -> str:
    return key.replace("_", "").lower()


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._end = text, 0
        self._symbol = ""  # "value" for a word, a string or a number, and empty at the end
        self._value: Any = None
        self._advance()

    def body(self, closing: str, depth: int) -> Body:
        """body = (key+ ("=" value | "{" body "}") ","?)*"""
        body: Body = {}
        while not self._accept(closing):
            keys = []
            while self._symbol == "value":
                keys.append(str(self._value))
                self._advance()
            if not keys or not (self._accept("=") or self._symbol == "{"):
                raise self._mistake()
            value = self._any_value(depth + len(keys))
            for label in reversed(keys[1:]):
                value = {label: value}
            if isinstance(value, dict) and isinstance(earlier := body.get(keys[0]), dict | list):
                body[keys[0]] = earlier if isinstance(earlier, list) else [earlier]
                body[keys[0]].append(value)
            else:
                body[keys[0]] = value
            self._accept(",")
        return body

    def _any_value(self, depth: int) -> Any:
        """value = word | string | "{" body "}" | "[" (value ","?)* "]" """
        if depth > _DEEPEST:
            raise UnreadableError("it is nested too deeply")
        value = self._value
        if self._accept("value"):
            return value
        if self._accept("{"):
            return self.body("}", depth)
        if not self._accept("["):
            raise self._mistake()
        items = []
        while not self._accept("]"):
            items.append(self._any_value(depth + 1))
            self._accept(",")
        return items

    def _accept(self, symbol: str) -> bool:
        if is_there := self._symbol == symbol:
            self._advance()
        return is_there

    def _advance(self) -> None:
        while (token := _TOKEN.match(self._text, self._end)) and token["blank"]:
            self._end = token.end()
        if not token:
            if self._end < len(self._text):
                raise self._mistake()
            self._symbol = ""
            return
        self._end, self._symbol = token.end(), "value" if token.lastgroup else token[0]
        if token["heredoc"]:
            self._value = self._heredoc(token["heredoc"])
        elif token.lastgroup:
            try:
                self._value = json.loads(token[0], strict=False)
            except ValueError:
                self._value = token[0].strip('"')

    def _heredoc(self, marker: str) -> str:
        start = self._end
        end = re.compile(rf"(?m)^[ \t]*{marker}\r?$").search(self._text, start)
        if not end:
            raise self._mistake()
        self._end = end.end()
        return self._text[start : end.start()]

    def _mistake(self) -> UnreadableError:
        line = self._text.count("\n", 0, self._end) + 1
        return UnreadableError(f"it is not valid HCL at line {line}")
