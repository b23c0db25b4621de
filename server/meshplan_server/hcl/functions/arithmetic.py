"""Functions on numbers."""

import math
import string
from collections.abc import Callable
from functools import cmp_to_key, partial

from .. import limits, numbers
from ..conversion import mismatch, to_int
from ..numbers import Number
from ..problems import limit_exceeded
from ..types import ANY, NUMBER
from ..values import Value
from . import Function, invalid

_DIGITS = string.digits + string.ascii_lowercase + string.ascii_uppercase


def absolute(number: Number) -> Number:
    is_negative = math.copysign(1, numbers.to_float(number)) < 0
    return numbers.negate(number) if is_negative else number


def floor(number: Number) -> Number:
    if numbers.is_infinite(number):
        return number
    numerator, denominator = numbers.ratio(number)
    return numbers.rounded(numerator // denominator)


def ceil(number: Number) -> Number:
    return numbers.negate(floor(numbers.negate(number))) or 0


def signum(number: Number) -> int:
    whole = to_int(number)
    return (whole > 0) - (whole < 0)


def extreme(choose: Callable[..., Number], *candidates: Number) -> Number:
    if not candidates:
        raise invalid("at least one number is needed")
    return choose(candidates, key=cmp_to_key(numbers.compare))


def log(number: Number, base: Number) -> Number:
    above, below = _natural_log(_double(number)), _natural_log(_double(base))
    return numbers.from_float(above / below if below else above * math.inf)


def power(base: Number, exponent: Number) -> Number:
    x, y = _double(base), _double(exponent)
    if y.is_integer() and abs(y) < 1 << 20 and x and math.isfinite(x):
        return numbers.from_float(_whole_power(x, int(y)))
    try:
        return numbers.from_float(math.pow(x, y))
    except OverflowError:
        return math.inf
    except ValueError:
        return numbers.from_float(math.nan if x else math.inf)


def _whole_power(base: float, exponent: int) -> float:
    """By repeated squaring, whose rounding in the last digit is what Nomad prints."""
    result, scale = 1.0, 0
    square, square_scale = math.frexp(base)
    for bit in reversed(f"{abs(exponent):b}"):
        if bit == "1":
            result, scale = result * square, scale + square_scale
        square, extra = math.frexp(square * square)
        square_scale = 2 * square_scale + extra
    try:
        return math.ldexp(1 / result, -scale) if exponent < 0 else math.ldexp(result, scale)
    except OverflowError:
        return math.copysign(math.inf, result)


def _double(number: Number) -> float:
    value = numbers.to_float(number)
    if math.isinf(value) and not numbers.is_infinite(number):
        raise invalid("the number is too large for a 64-bit float")
    return value


def _natural_log(value: float) -> float:
    return math.log(value) if value > 0 else math.nan if value else -math.inf


def parseint(text: Value, written_base: Number) -> Number:
    if not isinstance(text, str):
        raise mismatch("a string", text)
    base = to_int(written_base)
    if not 2 <= base <= len(_DIGITS):
        raise invalid(f"the base must be from 2 to {len(_DIGITS)}")
    if len(text) > limits.NUMBER_DIGITS:
        raise limit_exceeded(f"a number has more than {limits.NUMBER_DIGITS:,} digits")
    digits = text[1:] if text.startswith(("+", "-")) else text
    if base <= 36 and digits.isascii():
        digits = digits.lower()
    if not digits or digits.strip(_DIGITS[:base]):
        raise invalid("the string is not a whole number in this base")
    total = 0
    for digit in digits:
        total = total * base + _DIGITS.index(digit)
    return numbers.rounded(-total if text[0] == "-" else total)


FUNCTIONS = {
    "abs": Function(absolute, (NUMBER,)),
    "ceil": Function(ceil, (NUMBER,), cost=8),
    "floor": Function(floor, (NUMBER,), cost=4),
    "log": Function(log, (NUMBER, NUMBER), cost=4),
    "max": Function(partial(extreme, max), (), rest=NUMBER, cost=3),
    "min": Function(partial(extreme, min), (), rest=NUMBER, cost=3),
    "parseint": Function(parseint, (ANY, NUMBER), cost=30),
    "pow": Function(power, (NUMBER, NUMBER), cost=12),
    "signum": Function(signum, (NUMBER,)),
}
