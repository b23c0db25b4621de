"""Functions on strings."""

from collections.abc import Callable, Sequence

from ...base.text import WHITE_SPACE
from .. import limits
from ..context import Context
from ..conversion import to_int, to_string
from ..numbers import Number
from ..types import NUMBER, STRING, list_of
from ..values import List
from . import Function, invalid


def graphemes(context: Context, text: str) -> Sequence[str]:
    """The characters as a reader sees them, which is what lengths and offsets count."""
    if text.isascii() and "\r\n" not in text:
        return text
    import regex

    # Flags are paired by looking back over the whole run of them, which is quadratic.
    longest_flag_run = max(map(len, regex.findall("[\U0001f1e6-\U0001f1ff]+", text)), default=0)
    context.spend(40 + len(text) * (1 + (longest_flag_run >> 6)))
    return regex.findall(r"\X", text)


def strlen(context: Context, text: str) -> int:
    return len(graphemes(context, text))


def strrev(context: Context, text: str) -> str:
    return "".join(graphemes(context, text)[::-1])


def substr(context: Context, text: str, written_offset: Number, written_length: Number) -> str:
    offset, length = to_int(written_offset), to_int(written_length)
    rest = graphemes(context, text)[offset:]
    # From a negative offset, Nomad reads a length of zero as "to the end".
    return "".join(rest if length < 0 or (length == 0 and offset < 0) else rest[:length])


def _each_character(context: Context, text: str, change: Callable[[str], str]) -> str:
    """Go changes case one character at a time, so "ß" never becomes "SS"."""
    context.spend(len(text) >> 1)
    return text.translate({ord(char): change(char) for char in set(text)})


def _title_case(char: str) -> str:
    return char.title() if len(char.title()) == 1 else char


def upper(context: Context, text: str) -> str:
    if text.isascii():
        return text.upper()
    return _each_character(
        context, text, lambda char: char.upper() if len(char.upper()) == 1 else _title_case(char)
    )


def lower(context: Context, text: str) -> str:
    if text.isascii():
        return text.lower()
    return _each_character(context, text, lambda char: char.lower()[0])


def title(context: Context, text: str) -> str:
    def separates(char: str) -> bool:
        return not (char.isalnum() or char == "_") if char.isascii() else char in WHITE_SPACE

    context.spend(len(text))
    pairs = zip(" " + text, text, strict=False)
    return "".join(_title_case(char) if separates(before) else char for before, char in pairs)


def trim(context: Context, text: str, characters: str) -> str:
    distinct = "".join(set(characters))
    context.spend((len(text) * len(distinct) >> 9) + (len(characters) >> 4))
    return text.strip(distinct)


def replace(text: str, old: str, new: str) -> str:
    limits.check_string_length(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new)


def indent(written_width: Number, text: str) -> str:
    width = to_int(written_width)
    if width < 0:
        raise invalid("the width must not be negative")
    if "\n" not in text:
        return text
    limits.check_string_length(width)
    return replace(text, "\n", "\n" + " " * width)


def split(separator: str, text: str) -> List:
    limits.check_value_size(text.count(separator))
    return List(text.split(separator) if separator else text, STRING)


def join(separator: str, *lists: List) -> str:
    if not lists:
        raise invalid("a list is needed after the separator")
    items = [to_string(item) for each in lists for item in each]
    limits.check_string_length(sum(map(len, items)) + len(separator) * (len(items) - 1))
    return separator.join(items)


FUNCTIONS = {
    "chomp": Function(lambda text: text.rstrip("\r\n"), (STRING,)),
    "indent": Function(indent, (NUMBER, STRING), cost=2),
    "join": Function(join, (STRING,), rest=list_of(STRING)),
    "lower": Function(lower, (STRING,), uses_context=True, inspects=0),
    "replace": Function(replace, (STRING, STRING, STRING), cost=3, inspects=0),
    "reverse": Function(strrev, (STRING,), uses_context=True, inspects=0),
    "split": Function(split, (STRING, STRING), inspects=1),
    "strlen": Function(strlen, (STRING,), uses_context=True, inspects=0),
    "strrev": Function(strrev, (STRING,), uses_context=True, inspects=0),
    "substr": Function(substr, (STRING, NUMBER, NUMBER), uses_context=True, inspects=0),
    "title": Function(title, (STRING,), uses_context=True, inspects=0),
    "trim": Function(trim, (STRING, STRING), uses_context=True, inspects=0),
    "trimprefix": Function(str.removeprefix, (STRING, STRING), inspects=0),
    "trimspace": Function(lambda text: text.strip(WHITE_SPACE), (STRING,)),
    "trimsuffix": Function(str.removesuffix, (STRING, STRING), inspects=0),
    "upper": Function(upper, (STRING,), uses_context=True, inspects=0),
}
