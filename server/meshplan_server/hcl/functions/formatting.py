"""`format` and `formatlist`, whose verbs follow Go's."""

import decimal
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from .. import limits, numbers
from ..context import Context
from ..conversion import to_bool, to_number, to_string
from ..numbers import Number
from ..problems import limit_exceeded
from ..text import normalized
from ..types import ANY, STRING
from ..values import List, Series, Value, is_number, size_of
from . import Function, invalid
from .encoding import jsonencode
from .strings import graphemes

_PIECE = re.compile(
    r"[^%]++|%%|%(?:([-+# 0]*+)([1-9][0-9]{0,17})?(?:\.([0-9]{0,18}))?"
    r"(?:\[([1-9][0-9]{0,17})\])?([a-zA-Z]))?"
)
_INTEGER_PREFIXES = {"b": "0b", "d": "", "o": "0", "x": "0x", "X": "0X"}


class _Verb(NamedTuple):
    flags: str
    width: int
    precision: int | None
    letter: str


def format_(context: Context, template: str, *arguments: Value) -> str:
    context.spend(size_of(template) + 8 * template.count("%"))
    pieces = []
    length = position = highest = 0
    for found in _PIECE.finditer(template):
        flags, width, precision, index, letter = found.groups()
        if found[0] == "%":
            raise invalid(f"the verb at offset {found.start()} is malformed", 'write "%%" for "%"')
        if letter is None:
            piece = found[0].replace("%%", "%")
        else:
            position = int(index) if index else position + 1
            highest = max(highest, position)
            if position > len(arguments):
                raise invalid(f"the verb at offset {found.start()} has no argument")
            digits = None if precision is None else int(precision or 0)
            verb = _Verb(flags, int(width or 0), digits, letter)
            limits.check_string_length(verb.width)
            piece = _formatted(context, verb, arguments[position - 1])
        length += len(piece)
        limits.check_string_length(length)
        context.spend(size_of(piece))
        pieces.append(piece)
    if highest < len(arguments):
        raise invalid(f"there are {len(arguments)} values, but the verbs use {highest}")
    return "".join(pieces)


def formatlist(context: Context, template: str, *arguments: Value) -> List:
    lengths = {len(argument) for argument in arguments if isinstance(argument, Series)}
    if len(lengths) > 1:
        raise invalid("the lists differ in length")
    results = []
    for row in range(max(lengths, default=1)):
        context.spend(4 + len(arguments))
        values = [each[row] if isinstance(each, Series) else each for each in arguments]
        results.append(normalized(format_(context, template, *values)))
    return List(results, STRING)


def _formatted(context: Context, verb: _Verb, value: Value) -> str:
    context.spend(3 * size_of(value))
    if verb.letter == "t":
        return to_string(to_bool(value))
    if verb.letter in "sq":
        text = to_string(value)
        if verb.precision:
            text = "".join(graphemes(context, text)[: verb.precision])
        return _padded(context, verb, text if verb.letter == "s" else jsonencode(text))
    if verb.letter == "v":
        if "#" not in verb.flags and is_number(value):
            return _padded(context, verb, _float(_Verb("", 0, None, "g"), value))
        is_text = "#" not in verb.flags and isinstance(value, str)
        return _padded(context, verb, to_string(value) if is_text else jsonencode(value))
    if (verb.precision or 0) > limits.NUMBER_DIGITS:
        raise limit_exceeded(f"a number has more than {limits.NUMBER_DIGITS:,} digits")
    if verb.letter in _INTEGER_PREFIXES:
        return _integer(verb, to_number(value))
    if verb.letter in "eEfgG":
        context.spend(60 + (verb.precision or 0) // 4)
        return _float(verb, to_number(value))
    raise invalid(f'there is no verb "%{verb.letter}"')


def _padded(context: Context, verb: _Verb, text: str) -> str:
    if not verb.width:
        return text
    padding = ("0" if "0" in verb.flags else " ") * (verb.width - len(graphemes(context, text)))
    return text + padding if "-" in verb.flags else padding + text


def _sign(verb: _Verb, is_negative: bool) -> str:
    return "-" if is_negative else "+" if "+" in verb.flags else " " if " " in verb.flags else ""


def _aligned(verb: _Verb, sign: str, digits: str, with_zeros: bool) -> str:
    if with_zeros:
        return sign + digits.rjust(verb.width - len(sign), "0")
    pad = str.ljust if "-" in verb.flags else str.rjust
    return pad(sign + digits, verb.width)


def _integer(verb: _Verb, number: Number) -> str:
    whole = numbers.whole(number)
    if whole is None:
        raise invalid(f'"%{verb.letter}" needs a whole number')
    if whole == 0 and verb.precision == 0:
        return ""
    digits = format(abs(whole), verb.letter).zfill(verb.precision or 0)
    sign = _sign(verb, whole < 0) + (_INTEGER_PREFIXES[verb.letter] if "#" in verb.flags else "")
    with_zeros = "0" in verb.flags and "-" not in verb.flags and verb.precision is None
    return _aligned(verb, sign, digits, with_zeros)


def _float(verb: _Verb, number: Number) -> str:
    sign = _sign(verb, math.copysign(1, numbers.to_float(number)) < 0)
    if numbers.is_infinite(number):
        return _aligned(verb, sign or "+", "Inf", with_zeros=False)
    numerator, denominator = numbers.ratio(number)
    magnitude = (abs(numerator), denominator)
    precision = 6 if verb.precision is None else verb.precision
    if verb.letter == "f":
        text = _fixed(*magnitude, precision)
    elif verb.letter in "eE":
        text = _scientific(*_significant(*magnitude, precision + 1), verb.letter)
    else:
        text = _general(verb, 0 if isinstance(number, float) else number, magnitude)
    return _aligned(verb, sign, text, with_zeros="0" in verb.flags)


def _general(verb: _Verb, number: int | numbers.Real, magnitude: Sequence[int]) -> str:
    """`%g`: no trailing zeros, and an exponent only for large and small numbers."""
    if verb.precision is None:
        digits, power = numbers.shortest_digits(number)
        exponent, threshold = power + len(digits) - 1, 6
    else:
        threshold = max(verb.precision, 1)
        digits, exponent = _significant(magnitude[0], magnitude[1], threshold)
        digits = digits.rstrip("0") or "0"
    if exponent < -4 or exponent >= threshold:
        return _scientific(digits, exponent, "e" if verb.letter == "g" else "E")
    decimals = len(digits) - 1 - exponent
    return _fixed(int(digits) * 10 ** max(-decimals, 0), 10 ** max(decimals, 0), max(decimals, 0))


def _fixed(numerator: int, denominator: int, decimals: int) -> str:
    digits = str(numbers.divide_to_even(numerator * 10**decimals, denominator)).zfill(decimals + 1)
    return f"{digits[:-decimals]}.{digits[-decimals:]}" if decimals else digits


def _significant(numerator: int, denominator: int, count: int) -> tuple[str, int]:
    """So many leading digits, rounded, and the power of ten of the first."""
    rounded = decimal.Context(count, decimal.ROUND_HALF_EVEN).divide(numerator, denominator)
    return "".join(map(str, rounded.as_tuple().digits)).ljust(count, "0"), rounded.adjusted()


def _scientific(digits: str, exponent: int, marker: str) -> str:
    return f"{digits[0]}.{digits[1:]}".removesuffix(".") + f"{marker}{exponent:+03d}"


FUNCTIONS = {
    "format": Function(format_, (STRING,), rest=ANY, takes_null=True, uses_context=True),
    "formatlist": Function(formatlist, (STRING,), rest=ANY, takes_null=True, uses_context=True),
}
