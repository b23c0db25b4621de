"""What common functions give for known arguments. Where there is any doubt, they do not answer."""

import binascii
import hashlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..base.patterns import compile_re2
from .text_formats import read_json
from .values import Sample

_LONGEST_TEXT = 4096
_LARGEST_NUMBER = 2**31
_LETTERS = {str: "s", int: "i", bool: "b", float: "f", list: "l", dict: "d", type(None): "n"}


class UnknownError(Exception):
    """The run cannot be followed any further."""


def _only_if(condition: object, value: Any) -> Any:
    if not condition:
        raise UnknownError
    return value


def written(value: object) -> str:
    """As Go writes it."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(_only_if(isinstance(value, str | int), value))


def _print(*values: object) -> str:
    """Go puts a space between two values if neither is a string."""
    pairs = zip(("", *values), values, strict=False)
    return "".join(
        written(value)
        if isinstance(before, str) or isinstance(value, str)
        else f" {written(value)}"
        for before, value in pairs
    )


def _printf(form: str, *values: object) -> str:
    """Only `%s`, `%d`, `%v` and `%q` are followed, each with a value that it is meant for."""
    first, *pieces = form.split("%")
    _only_if(len(pieces) == len(values), None)
    for piece, value in zip(pieces, values, strict=True):
        verb, text = piece[:1], written(value)
        _only_if(verb in ("sqv" if isinstance(value, str) else "dv") and verb, None)
        first += (json.dumps(text) if verb == "q" else text) + piece[1:]
    return first


def _are_texts(items: Any) -> bool:
    return isinstance(items, list) and all(isinstance(one, str) for one in items)


def _parse_int(text: str) -> int:
    return int(
        _only_if(re.fullmatch("[+-]?[0-9]{0,10}", text) and text not in ("+", "-"), text) or 0
    )


def _parse_bool(text: str) -> bool:
    return bool(_only_if(text in ("", "0", "1", "false", "true"), text in ("1", "true")))


def _parse_json(text: str) -> Any:
    try:
        return read_json(text) if text else {}
    except (ValueError, RecursionError):
        raise UnknownError from None


def _split(by: str, text: str) -> list[str]:
    return text.strip().split(_only_if(by, by)) if text.strip() else []


def _to_json(value: object) -> str:
    _only_if(isinstance(value, str | int) or (value and _are_texts(value)), None)
    text = json.dumps(value, separators=(",", ":"))
    return str(_only_if(not re.search(r"[<>&\\]", text), text))


def _regex_replace_all(pattern: str, replacement: str, text: str) -> str:
    try:
        compiled = compile_re2(pattern.encode())
    except ValueError:
        raise UnknownError from None
    spans = [found.span() for found in compiled.finditer(text.encode())]
    _only_if("$" not in replacement and all(start < end for start, end in spans), None)
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return replacement.join(text[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True))


def _sha256_hex(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _loop(*bounds: int) -> Iterator[int]:
    """It gives a channel, which can be read once."""
    return iter(range(*bounds))


# By name: the types of the arguments, as a pattern over `_LETTERS`, and the function. As in a
# template, the value that is worked on comes last.
_FUNCTIONS: dict[str, tuple[str, Callable[..., Any]]] = {
    "not": (".", lambda value: not value),
    "len": ("[sld]", len),
    "eq": ("ss+|ii+|bb+", lambda first, *others: first in others),
    "ne": ("ss|ii|bb", lambda a, b: a != b),
    "lt": ("ss|ii", lambda a, b: a < b),
    "le": ("ss|ii", lambda a, b: a <= b),
    "ge": ("ss|ii", lambda a, b: a >= b),
    "gt": ("ss|ii", lambda a, b: a > b),
    "print": ("[sib]*", _print),
    "printf": ("s[si]*", _printf),
    "add": ("ii", lambda b, a: a + b),
    "subtract": ("ii", lambda b, a: a - b),
    "multiply": ("ii", lambda b, a: a * b),
    "divide": ("ii", lambda b, a: a // _only_if(a >= 0 and b > 0, b)),
    "modulo": ("ii", lambda b, a: a % _only_if(a >= 0 and b > 0, b)),
    "loop": ("ii?", _loop),
    "contains": ("s[ls]", lambda part, whole: part in whole),
    "in": ("[ls]s", lambda whole, part: part in whole),
    "parseInt": ("s", _parse_int),
    "parseBool": ("s", _parse_bool),
    "parseJSON": ("s", _parse_json),
    "split": ("ss", _split),
    "join": ("sl", lambda by, items: by.join(_only_if(_are_texts(items), items))),
    "toLower": ("s", str.lower),
    "toUpper": ("s", str.upper),
    "toTitle": ("s", lambda text: _only_if(text.isalpha(), text[:1].upper() + text[1:])),
    "trimSpace": ("s", str.strip),
    "trimPrefix": ("ss", lambda prefix, text: text.removeprefix(prefix)),
    "trimSuffix": ("ss", lambda suffix, text: text.removesuffix(suffix)),
    "replaceAll": ("sss", lambda old, new, text: text.replace(_only_if(old, old), new)),
    "regexReplaceAll": ("sss", _regex_replace_all),
    "sha256Hex": ("s", _sha256_hex),
    "base64Encode": ("s", lambda text: binascii.b2a_base64(text.encode()).decode().strip()),
    "toJSON": (".", _to_json),
    "sprig_lower": ("s", str.lower),
    "sprig_upper": ("s", str.upper),
    "sprig_default": ("..?", lambda default, given=None: given or default),
    "sprig_ternary": ("..b", lambda yes, no, test: yes if test else no),
    "sprig_int": ("s", lambda text: _parse_int(_only_if(not re.match("[+-]?0.", text), text))),
    "sprig_list": ("[sibfn]*", lambda *items: list(items)),
    "sprig_tuple": ("[sibfn]*", lambda *items: list(items)),
    "sprig_until": ("i", lambda count: list(range(_only_if(0 <= count <= _LONGEST_TEXT, count)))),
    "sprig_fromJson": ("s", lambda text: _parse_json(_only_if(text, text))),
    "sprig_dict": ("(s[sibfn])*", lambda *items: dict(zip(items[::2], items[1::2], strict=True))),
    "sprig_first": ("l", lambda items: items[0] if items else None),
    "sprig_last": ("l", lambda items: items[-1] if items else None),
    "sprig_trunc": ("is", lambda most, text: text[: _only_if(most > 0, most)]),
    "sprig_splitList": ("ss", lambda by, text: text.split(_only_if(by, by))),
}
# What these make of a sample is as good a sample of what they make of the true value.
_TAKE_SAMPLES = frozenset(
    """print toLower toUpper trimSpace sha256Hex toJSON sprig_lower sprig_upper sprig_default
    sprig_ternary""".split()  # noqa: SIM905
)


def apply(name: str, arguments: Sequence[Any]) -> Any:
    """Takes and gives plain Python. Raises UnknownError if the result is not known."""
    types, function = _only_if(name in _FUNCTIONS, _FUNCTIONS.get(name))
    letters = ("s" if isinstance(one, str) else _LETTERS.get(type(one), "\n") for one in arguments)
    texts = [one for one in arguments if isinstance(one, str)]
    is_plain = all(
        len(one) <= _LONGEST_TEXT and one.isascii() and one.isprintable() for one in texts
    )
    _only_if(is_plain and re.fullmatch(types, "".join(letters)), None)
    samples = [one for one in texts if isinstance(one, Sample)]
    cuts_a_word = name == "sprig_trunc" and all(one.isalnum() for one in samples)
    _only_if(not samples or name in _TAKE_SAMPLES or cuts_a_word, None)
    result = function(*arguments)
    if isinstance(result, int):
        return _only_if(abs(result) < _LARGEST_NUMBER, result)
    return Sample(result) if samples and isinstance(result, str) and result else result
