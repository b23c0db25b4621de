"""What the arguments of a few functions tell of the result."""

from collections.abc import Callable, Sequence

from .kinds import NUMBERS, WHOLE_NUMBERS, Kind
from .text_formats import read_json
from .values import Value, of_content

_MOST_TEXTS = 4
_LONGEST_TEXT = 256
_LONGEST_JSON = 4096
_CHANGES_CASE: dict[str, Callable[[str], str]] = {
    "toLower": str.lower,
    "toUpper": str.upper,
    "sprig_lower": str.lower,
    "sprig_upper": str.upper,
}
_ARITHMETIC = ("add", "subtract", "multiply", "divide", "modulo", "minimum", "maximum")


def fold(name: str, arguments: Sequence[Value], result: Value) -> Value:
    """`result`, with what the arguments tell of it. The call has been checked."""
    constants = [argument.constant for argument in arguments]
    if change := _CHANGES_CASE.get(name):
        texts = arguments[0].texts
        if all(len(text) <= _LONGEST_TEXT and text.isascii() for text in texts):
            return result._replace(texts=tuple(map(change, texts)))
    elif name == "sprig_ternary":
        truth = arguments[2].truth
        ways = arguments[:2] if truth is None else [arguments[0 if truth else 1]]
        texts = tuple(dict.fromkeys(text for way in ways for text in way.texts))
        if all(way.texts for way in ways) and len(texts) <= _MOST_TEXTS:
            return result._replace(texts=texts)
    elif name == "parseJSON" and type(constants[0]) is str:
        return _parsed(constants[0], result)
    elif name in ("eq", "ne", "loop"):
        numbers = [number for number in constants if type(number) is int]
        if len(numbers) == len(constants):
            return _of_numbers(name, numbers, result)
    elif kind := _kind_of_result(name, arguments):
        return result._replace(kind=kind)
    return result


def _kind_of_result(name: str, arguments: Sequence[Value]) -> Kind | None:
    kinds = {argument.kind for argument in arguments}
    if name in _ARITHMETIC and kinds.issubset(WHOLE_NUMBERS):
        return Kind.INT64
    if name in _ARITHMETIC and kinds.issubset(NUMBERS):
        return None if name in ("minimum", "maximum") else Kind.FLOAT
    if name == "index" and len(arguments) == 2:
        return arguments[0].at(arguments[1]).kind
    if name == "slice":
        return arguments[0].kind
    return Kind.NOTHING if name == "secret" and not arguments else None


def _of_numbers(name: str, numbers: list[int], result: Value) -> Value:
    if name != "loop":
        return result._replace(constant=(numbers[0] in numbers[1:]) == (name == "eq"))
    start, stop = [0, *numbers][-2:]
    return result._replace(counts_from=start) if start < stop else result


def _parsed(text: str, result: Value) -> Value:
    if not text or len(text) > _LONGEST_JSON:
        return result
    try:
        parsed = of_content(read_json(text))
    except (ValueError, RecursionError):
        return result
    is_filled_map = parsed.kind is Kind.DICT and bool(parsed.content)
    return result._replace(kind=parsed.kind, is_filled_map=is_filled_map)
