"""The values of Go's string, character and number literals. None stands for a malformed one."""

import math
import re

from meshplan_server.base.patterns import any_number_of

_ESCAPE = re.compile(r"(\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[0-3][0-7]{2}|.))")
_SIMPLE_ESCAPES = dict(zip("abfnrtv\\", b"\a\b\f\n\r\t\v\\", strict=True))
_DIGITS = "[0-9]" + any_number_of("_?[0-9]")
_HEX = "[0-9a-f]" + any_number_of("_?[0-9a-f]")
_INTEGER = re.compile(rf"[+-]?(?:0x_?{_HEX}|0[ob]_?{_DIGITS}|{_DIGITS})")
_DECIMAL = re.compile(rf"[+-]?(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:e[+-]?{_DIGITS})?")
_HEX_FLOAT = re.compile(rf"[+-]?0x(?:_?{_HEX}(?:\.(?:{_HEX})?)?|\.{_HEX})p[+-]?{_DIGITS}")
_BASES = {"0x": 16, "0o": 8, "0b": 2}


def string_value(spelling: str) -> str | None:
    inside = spelling[1:-1]
    if spelling[0] == "`":
        return inside.replace("\r", "")
    encoded = bytearray()
    for index, piece in enumerate(_ESCAPE.split(inside)):
        if index % 2 == 0:
            encoded += piece.encode(errors="replace")
        elif (code := _escaped(piece, '"')) is None:
            return None
        else:
            encoded += chr(code).encode() if piece[1] in "uU" else bytes([code])
    return encoded.decode(errors="backslashreplace")


def character_value(spelling: str) -> int | None:
    inside = spelling[1:-1]
    if _ESCAPE.fullmatch(inside):
        return _escaped(inside, "'")
    return ord(inside) if len(inside) == 1 else None


def _escaped(escape: str, quote: str) -> int | None:
    letter = escape[1]
    if len(escape) == 2:
        return ord(quote) if letter == quote else _SIMPLE_ESCAPES.get(letter)
    code = int(escape[2:], 16) if letter in "xuU" else int(escape[1:], 8)
    return None if code > 0x10FFFF or 0xD800 <= code <= 0xDFFF else code


def number_value(first: str, second: str = "") -> int | float | complex | None:
    """A number, or with `second` the two halves of one such as 1+2i."""
    first = first.lower()
    if second or first.endswith("i"):
        real, imaginary = (first, second.lower()) if second else ("0", first)
        x, y = _float(real), _float(imaginary[:-1])
        return None if x is None or y is None or imaginary[-1] != "i" else complex(x, y)
    return _integer(first) if _INTEGER.fullmatch(first) else _float(first)


def _integer(spelling: str) -> int | None:
    digits = spelling.lstrip("+-").replace("_", "")
    if base := _BASES.get(digits[:2]):
        digits = digits[2:]
    else:
        base = 8 if digits[0] == "0" else 10
    digits = digits.lstrip("0") or "0"
    if len(digits) > 64 or int(max(digits), 16) >= base:
        return None
    size = int(digits, base)
    # Only a number without a sign may use all 64 bits.
    if size > {"-": 2**63, "+": 2**63 - 1}.get(spelling[0], 2**64 - 1):
        return None
    return -size if spelling[0] == "-" else size


def _float(spelling: str) -> float | None:
    plain = spelling.replace("_", "")
    try:
        if _DECIMAL.fullmatch(spelling):
            value = float(plain)
        elif _HEX_FLOAT.fullmatch(spelling):
            value = float.fromhex(plain)
        else:
            return None
    except OverflowError:
        return None
    return value if math.isfinite(value) else None
