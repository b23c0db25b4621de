"""One line of an environment file, as Nomad reads it."""

import re
from typing import NamedTuple

from ..base.patterns import any_number_of
from ..base.text import WHITE_SPACE
from .errors import named

_LONGEST_LINE = 65_535  # bytes
_EXPORT = "export "
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_./]*")
_HEX = "[0-9a-fA-F]"
_SURROGATE = rf"u[dD][89a-fA-F]{_HEX}{{2}}"
_ESCAPE = rf"""\\(?:["\\/bfnrt]|{_SURROGATE}\\u{_HEX}{{4}}|(?!{_SURROGATE})u{_HEX}{{4}})"""
_IN_DOUBLE_QUOTES = any_number_of(rf'[^"\\\x00-\x1f]+|{_ESCAPE}')
_IN_SINGLE_QUOTES = r"[^'\x00-\x1f]*+"
# The well-formed start of a value, and then as much as is well formed of an open quotation.
_VALUE = re.compile(
    any_number_of(rf"""[^"'#\x00-\x1f]+|"{_IN_DOUBLE_QUOTES}"|'{_IN_SINGLE_QUOTES}'""")
    + rf"""(?P<open>"{_IN_DOUBLE_QUOTES}|'{_IN_SINGLE_QUOTES})?"""
)
_START_OF_ESCAPE = re.compile(rf"\\(?:u{_HEX}{{0,4}}(?:\\(?:u{_HEX}{{0,3}})?)?)?")

UNMATCHED_QUOTE = "has an unmatched quote"
_FORM = 'write NAME=value, or start a comment with "#"'
_QUOTE = 'put the value in double quotes, with \\" for a quote inside it and \\n for a new line'


class Line(NamedTuple):
    name: str = ""  # the variable that it sets
    name_is_open: bool = False
    refusal: str = ""
    fix: str = ""


def read_line(line: str, *, is_whole: bool, allows_slash: bool) -> Line:
    """Reads a line, or its start. A start is refused only if nothing after it can mend it."""
    if len(line.encode(errors="replace")) > _LONGEST_LINE:
        return Line(refusal="this line is longer than the 64 KiB that Nomad reads")
    line = line.strip(WHITE_SPACE)
    if not line:
        return Line(name_is_open=not is_whole)
    if line[0] == "#":
        return Line()
    key, equals, value = line.partition("=")
    if not equals and is_whole:
        return Line(refusal='this line has no "="', fix=_FORM)
    name = key.rstrip(WHITE_SPACE).removeprefix(_EXPORT)
    if not _NAME.fullmatch(name) or ("/" in name and not allows_slash):
        if not equals:
            return Line(refusal='this line does not start with a name and "="', fix=_FORM)
        # A line of base64 ends in "=" too, and must not be shown.
        shown = name if value.strip("=") or not is_whole else ""
        fix = "a name has letters, digits, underscores and dots, and starts with a letter or _"
        return Line(refusal=f"{named('name', shown)} is not valid for a variable", fix=fix)
    if not equals:
        return Line(name_is_open=True)
    refusal, fix = _value_fault(value.lstrip(WHITE_SPACE), is_whole)
    return Line(name, False, refusal and f"the value of {named('variable', name)} {refusal}", fix)


def _value_fault(value: str, is_whole: bool) -> tuple[str, str]:
    found = _VALUE.match(value)
    assert found
    rest = value[found.end() :]
    if not rest:
        return (UNMATCHED_QUOTE, _QUOTE) if found["open"] and is_whole else ("", "")
    if rest[0] == "#" or (not is_whole and _START_OF_ESCAPE.fullmatch(rest)):
        return "", ""
    if rest[0] == "\\":
        return "has an invalid escape", "double the backslash, or use single quotes"
    return "holds a tab or another control character", "use spaces, or \\t inside double quotes"
