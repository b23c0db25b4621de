"""HCL's numbers: binary floating point with 512 bits of precision.

A whole number is a plain `int`, so the usual case costs nothing. Any other finite number is a
`Real`. Python's `float` stands only for the infinities and for negative zero.
"""

import math
import operator
import re
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from . import limits
from .problems import HclError, error, limit_exceeded

PRECISION = 512
_MAX_BINARY_EXPONENT = math.ceil(limits.NUMBER_DIGITS * math.log2(10))
_DECIMAL = r"([+-]?)(?=\.?[0-9])([0-9]*+)\.?([0-9]*+)(?:([eEpP])([+-]?[0-9]++))?"
_INFINITIES = {
    sign + word: float(sign + word) for sign in ("", "+", "-") for word in ("Inf", "inf")
}


class Real(NamedTuple):
    """A fraction in lowest terms whose denominator is a power of two."""

    numerator: int
    denominator: int
    precision: int  # 53 for what `pow` and `log` return; it decides how many digits are printed


Number: TypeAlias = int | Real | float


def _out_of_range() -> HclError:
    return limit_exceeded(f"a number has more than {limits.NUMBER_DIGITS:,} digits")


def divide_to_even(numerator: int, denominator: int) -> int:
    """The nearest whole quotient; a tie goes to the even one."""
    quotient, remainder = divmod(numerator, denominator)
    return quotient + (2 * remainder + (quotient & 1) > denominator)


def rounded(numerator: int, denominator: int = 1, precision: int = PRECISION) -> int | Real:
    """The number nearest to a fraction, whose denominator must be positive."""
    if not numerator:
        return 0
    magnitude = abs(numerator)
    exponent = magnitude.bit_length() - denominator.bit_length()
    if abs(exponent) > _MAX_BINARY_EXPONENT:
        raise _out_of_range()
    exponent += magnitude << max(-exponent, 0) >= denominator << max(exponent, 0)
    up, down = max(precision - exponent, 0), max(exponent - precision, 0)
    mantissa = divide_to_even(numerator << up, denominator << down) << down
    spare_zeros = min((mantissa & -mantissa).bit_length() - 1, up)
    if spare_zeros == up and not down:
        return mantissa >> up
    return Real(mantissa >> spare_zeros, 1 << (up - spare_zeros), precision)


def parse(text: str) -> Number | None:
    """The number that a string spells, or None."""
    found = re.fullmatch(_DECIMAL, text[: limits.NUMBER_DIGITS + 1])
    if not found:
        return _INFINITIES.get(text)
    sign, whole, fraction, marker, written_exponent = found.groups("")
    if len(text) > limits.NUMBER_DIGITS:
        raise _out_of_range()
    numerator, denominator = int(sign + whole + fraction), 10 ** len(fraction)
    if not numerator:
        return -0.0 if sign == "-" else 0
    exponent = int(written_exponent or 0)
    if abs(exponent) > _MAX_BINARY_EXPONENT:
        raise _out_of_range()
    scale = (2 if marker in ("p", "P") else 10) ** abs(exponent)
    if exponent < 0:
        return rounded(numerator, denominator * scale)
    return rounded(numerator * scale, denominator)


def from_float(value: float) -> Number:
    if math.isnan(value):
        raise _undefined()
    if math.isinf(value) or (value == 0 and math.copysign(1, value) < 0):
        return value
    return rounded(*value.as_integer_ratio(), precision=53)


def to_float(number: Number) -> float:
    if isinstance(number, float):
        return number
    numerator, denominator = ratio(number)
    try:
        return numerator / denominator
    except OverflowError:
        return math.inf if numerator > 0 else -math.inf


def is_infinite(number: Number) -> bool:
    return isinstance(number, float) and number != 0


def ratio(number: Number) -> tuple[int, int]:
    """A finite number as numerator and denominator."""
    if isinstance(number, Real):
        return number.numerator, number.denominator
    return int(number), 1


def whole(number: Number) -> int | None:
    """The number as an `int`, or None if it has a fraction or is infinite."""
    if is_infinite(number):
        return None
    numerator, denominator = ratio(number)
    return numerator if denominator == 1 else None


def shortest_digits(number: int | Real) -> tuple[str, int]:
    """The fewest digits that identify a number's magnitude, and the power of ten of the last."""
    if isinstance(number, int):
        digits = str(abs(number))
        kept = digits.rstrip("0") or "0"
        return kept, len(digits) - len(kept)
    numerator, denominator = abs(number.numerator), number.denominator
    # The number stands for all within half a unit of its last bit: `middle` ± `slack`, in
    # units of 10**power / denominator.
    half_unit = numerator.bit_length() - number.precision - 1
    shift = max(-half_unit, 0)
    middle, slack, denominator = numerator << shift, 1 << max(half_unit, 0), denominator << shift
    power = math.floor((slack.bit_length() - denominator.bit_length()) * math.log10(2)) - 2
    if power < 0:
        middle, slack = middle * 10**-power, slack * 10**-power
    else:
        denominator *= 10**power
    is_open = (middle // slack) & 2 != 0  # an odd mantissa loses ties
    lowest = -((slack - middle - is_open) // denominator)
    highest = (middle + slack - is_open) // denominator
    low, high = 0, len(str(highest))
    while low < high:  # find the most trailing zeros that a number in the range can have
        zeros = (low + high + 1) // 2
        if highest - highest % 10**zeros >= lowest:
            low = zeros
        else:
            high = zeros - 1
    unit = 10**low
    nearest = divide_to_even(middle, denominator * unit)
    return str(min(max(nearest, -(-lowest // unit)), highest // unit)), power + low


def to_text(number: Number) -> str:
    """The number in decimal, with no exponent."""
    if isinstance(number, int):
        return str(number)
    if isinstance(number, float):
        return "-0" if number == 0 else "+Inf" if number > 0 else "-Inf"
    digits, power = shortest_digits(number)
    sign = "-" if number.numerator < 0 else ""
    if power >= 0:
        return sign + digits + "0" * power
    digits = digits.rjust(1 - power, "0")
    return f"{sign}{digits[:power]}.{digits[power:]}"


def compare(left: Number, right: Number) -> int:
    """Negative, zero or positive as `left` is less than, equal to or greater than `right`."""
    if is_infinite(left) or is_infinite(right):
        first, second = _outline(left), _outline(right)
        return (first > second) - (first < second)
    (a, b), (c, d) = ratio(left), ratio(right)
    return a * d - c * b


def negate(number: Number) -> Number:
    if isinstance(number, Real):
        return number._replace(numerator=-number.numerator)
    return -number if number else from_float(-float(number))


def add(left: Number, right: Number) -> Number:
    if is_infinite(left) or is_infinite(right) or not (left or right):
        return _on_outlines(operator.add, left, right)
    (a, b), (c, d) = ratio(left), ratio(right)
    return rounded(a * d + c * b, b * d, _precision(left, right))


def subtract(left: Number, right: Number) -> Number:
    return add(left, negate(right))


def multiply(left: Number, right: Number) -> Number:
    if is_infinite(left) or is_infinite(right) or not (left and right):
        return _on_outlines(operator.mul, left, right)
    (a, b), (c, d) = ratio(left), ratio(right)
    product = rounded(a * c, b * d)
    if isinstance(product, int):
        return product
    # A product is always computed in full, then keeps as many bits as it turned out to need.
    needed = min(product.numerator.bit_length(), PRECISION)
    return product._replace(precision=max(_precision(left, right), needed))


def divide(left: Number, right: Number) -> Number:
    if not right:
        return multiply(left, math.copysign(math.inf, _outline(right)))
    if is_infinite(left) or is_infinite(right) or not left:
        return _on_outlines(operator.truediv, left, right)
    (a, b), (c, d) = ratio(left), ratio(right)
    return rounded(a * d if c > 0 else -a * d, b * abs(c), _precision(left, right))


def modulo(left: Number, right: Number) -> Number:
    """The remainder, with the sign of `left`. Dividing by zero leaves `left` as it is."""
    if is_infinite(left) or is_infinite(right):
        raise _undefined()
    if not right:
        return left
    if type(left) is int and type(right) is int and 0 <= left < 1 << 64 and right > 0:
        return left % right
    numerator, denominator = ratio(divide(left, right))
    quotient = abs(numerator) // denominator * (1 if numerator > 0 else -1)
    return subtract(left, multiply(right, rounded(quotient)))


def _precision(left: Number, right: Number) -> int:
    if isinstance(left, Real) and isinstance(right, Real):
        return max(left.precision, right.precision)
    return PRECISION


def _outline(number: Number) -> float:
    """Zeros and infinities as they are; any other number as 1 or -1."""
    if isinstance(number, float) or number == 0:
        return to_float(number)
    return 1.0 if ratio(number)[0] > 0 else -1.0


def _on_outlines(apply: Callable[[float, float], float], left: Number, right: Number) -> Number:
    """An operation whose result is a zero or an infinity, for which IEEE 754 gives the sign."""
    return from_float(apply(_outline(left), _outline(right)))


def _undefined() -> HclError:
    return error("invalid-operation", "the result is not a number")
