"""Strings as Go and HCL treat them."""

import re
import unicodedata

from . import limits
from .problems import error, limit_exceeded

_GO_ESCAPES = dict(zip('\a\b\f\n\r\t\v"\\', 'abfnrtv"\\', strict=True))
# Three Tibetan vowels that are not combining marks themselves but decompose into them.
_HIDDEN_MARKS = "[\u0f73\u0f75\u0f81]"


def check_text(text: str) -> None:
    """Refuses an input that is too large, or that was not valid UTF-8."""
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise error("syntax", "the text is not valid UTF-8") from None
    if size > limits.FILE_BYTES:
        raise limit_exceeded(f"the text is larger than {limits.FILE_BYTES >> 20} MiB")


def normalized(text: str) -> str:
    """The string in Unicode form NFC, which every HCL string is in."""
    if text.isascii():
        return text
    if len(text) > limits.COMBINING_MARKS:
        marks = re.sub(_HIDDEN_MARKS, "\u0f71", text)
        # A run of twice the limit covers one of these windows, so most text need not be read.
        window = limits.COMBINING_MARKS + 1
        for start in range(0, len(marks) - window + 1, window):
            if all(map(unicodedata.combining, marks[start : start + window])):
                raise limit_exceeded(f"a string has over {window - 1} combining marks in a row")
    return unicodedata.normalize("NFC", text)


def is_identifier(name: str) -> bool:
    return not name.startswith("-") and name.replace("-", "_").isidentifier()


def go_quote(text: str) -> str:
    """The string as a Go literal."""
    return '"' + text.translate({ord(char): _go_escape(char) for char in set(text)}) + '"'


def _go_escape(char: str) -> str:
    if char in _GO_ESCAPES:
        return "\\" + _GO_ESCAPES[char]
    if char.isprintable():
        return char
    code = ord(char)
    if code < 0x80:
        return f"\\x{code:02x}"
    return f"\\u{code:04x}" if code < 1 << 16 else f"\\U{code:08x}"
