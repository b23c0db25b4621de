"""What each function refuses of the arguments that its signature lets through.

A check speaks only of what is known: an argument's kind, its constant, or its content. No message
quotes an argument, which may be a secret.
"""

import math
from collections.abc import Callable, Collection, Sequence
from typing import TypeAlias

from ..nomad.versions import Version
from . import text_formats
from .errors import Refusal
from .kinds import ELEMENTS, LISTS, MAPS, NUMBERS, SCALARS, WHOLE_NUMBERS, Kind
from .lookups import LOOKUPS
from .queries import Malformed, read_query
from .text_formats import Format
from .values import Sample, Value

_Arguments: TypeAlias = Sequence[Value]
# What is wrong, in words that follow the function's name, and perhaps a fix.
_Check: TypeAlias = Callable[[_Arguments], Refusal | None]

_PARSE_FIRST = 'convert a string with "parseInt" or "parseFloat"'
TAKE_ITS_VALUE = 'take the text of the item with ".Value", as in ".password.Value"'


def refusal(name: str, arguments: _Arguments, version: Version) -> Refusal | None:
    """Why a call fails. The number of its arguments, and their kinds, fit its signature."""
    found = None
    for check in _CHECKS.get(name, ()):
        found = found or check(arguments)
    for index, text_format in _FORMATS.get(name, {}).items():
        text = _text(arguments[index])
        if not found and text is not None and text_formats.refuses(text_format, text, version):
            found = Refusal(f"is given {text_format.description}", text_format.fix)
    if not found and name in LOOKUPS:
        constants = [
            None if isinstance(one.constant, Sample) else one.constant for one in arguments
        ]
        if isinstance(query := read_query(name, constants, version), Malformed):
            found = Refusal(f"is given {query.reason}", query.fix)
    return found and found._replace(message=f'"{name}" {found.message}')


def _text(value: Value) -> str | None:
    return value.constant if type(value.constant) is str else None


def _whole(value: Value) -> int | None:
    return value.constant if type(value.constant) is int else None


def _length(value: Value) -> int | None:
    if (text := _text(value)) is not None:
        return len(text.encode(errors="replace"))
    return len(value.content) if isinstance(value.content, list) else None


def _is_none_of(value: Value, *kinds: Kind) -> bool:
    return value.kind is not Kind.ANY and value.kind not in kinds


def _takes(which: slice, kinds: Collection[Kind], wanted: str, fix: str = "") -> _Check:
    """The check of a function that is declared to take any value, and takes only some kinds."""

    def check(arguments: _Arguments) -> Refusal | None:
        for one in arguments[which]:
            if _is_none_of(one, *kinds):
                message = f"takes {wanted}, and is given {one.kind.value}"
                return Refusal(message, TAKE_ITS_VALUE if one.kind is Kind.ITEM else fix)
        return None

    return check


def _takes_a_list(which: slice, *also: Kind) -> _Check:
    return _takes(which, (*LISTS, *also), "a list", 'make one first, with "split" or "sprig_list"')


def _negative_count(arguments: _Arguments) -> Refusal | None:
    if (_whole(arguments[0]) or 0) < 0:
        return Refusal("is given a negative number", "give it zero or more")
    return None


def _zero_divisor(arguments: _Arguments) -> Refusal | None:
    """A division of decimal numbers by zero gives infinity, and does not fail."""
    if _whole(arguments[0]) == 0 and arguments[1].kind in WHOLE_NUMBERS:
        return Refusal("divides by zero", "give the divisor first, or pipe the dividend in")
    return None


def _divisor_that_counts_as_zero(arguments: _Arguments) -> Refusal | None:
    """Sprig takes whatever it cannot read as a number for zero."""
    for one in arguments[1:]:
        text = _text(one)
        is_no_number = text is not None and text_formats.holds_no_number(text)
        if is_no_number or one.truth is False or one.kind in ELEMENTS:
            return Refusal(
                "divides by zero, or by a value that is no number", "correct the divisor"
            )
    return None


def _empty_interval(arguments: _Arguments) -> Refusal | None:
    least, most = map(_whole, arguments)
    if least is not None and most is not None and most <= least:
        return Refusal("is given an upper bound that is not above the lower one")
    return None


def _loop_bounds(arguments: _Arguments) -> Refusal | None:
    if any(text and not text_formats.is_whole_number(text) for text in map(_text, arguments)):
        return Refusal("is given a text that is not a whole number")
    return None


def _empty_chunks(arguments: _Arguments) -> Refusal | None:
    if _whole(arguments[0]) == 0 and (_length(arguments[1]) or 0) > 1:
        return Refusal("is given a size of zero")
    return None


def _count_of_instances(arguments: _Arguments) -> Refusal | None:
    if len(arguments) == 3 and _is_none_of(count := arguments[0], Kind.INT):
        message = f"takes a whole number as its count, and is given {count.kind.value}"
        return Refusal(message, 'write it without quotes, or convert it with "sprig_int"')
    return None


def _index(arguments: _Arguments) -> Refusal | None:
    whole = arguments[0]
    if whole.kind is Kind.NOTHING:
        return Refusal("cannot work on nothing")
    for key in arguments[1:]:
        if _is_none_of(whole, Kind.STRING, Kind.OBJECT, *LISTS, *MAPS):
            fix = 'index its ".Data"' if whole.kind is Kind.SECRET else ""
            return Refusal(f"cannot work on {whole.kind.value}", fix)
        wanted = (Kind.STRING,) if whole.kind in MAPS else WHOLE_NUMBERS
        if whole.kind not in (Kind.ANY, Kind.OBJECT) and _is_none_of(key, *wanted):
            return Refusal(f"cannot look into {whole.kind.value} with {key.kind.value}")
        position, length = _whole(key), _length(whole)
        if length == 0 and whole.kind in LISTS:
            return Refusal("is given an empty list", 'test the list with "with" or "if"')
        is_outside = position is not None and not 0 <= position < (
            math.inf if length is None else length
        )
        if is_outside and whole.kind in (Kind.STRING, *LISTS):
            return Refusal(f"is given a position outside {whole.kind.value}", "count from 0")
        whole = whole.at(key)
    return None


_OUTSIDE = Refusal("is given bounds that are out of order, or outside what it cuts")


def _outside(whole: Value, bounds: Sequence[int | None]) -> Refusal | None:
    """Go lets a bound pass the end of a list that has spare room, as one from JSON may."""
    length = _length(whole)
    room = None if whole.kind is not Kind.STRINGS and whole.content else length
    ends = [length] if len(bounds) == 1 else []
    known = [one for one in (0, *bounds, *ends, room) if one is not None]
    return None if known == sorted(known) else _OUTSIDE


def _slice(arguments: _Arguments) -> Refusal | None:
    whole, *bounds = arguments
    if len(bounds) > (2 if whole.kind is Kind.STRING else 3):
        return Refusal("is given too many bounds")
    return _outside(whole, [_whole(one) for one in bounds])


def _sprig_slice(arguments: _Arguments) -> Refusal | None:
    """It gives nothing for an empty list, whatever the bounds are."""
    whole = arguments[0]
    return _outside(whole, [_whole(one) for one in arguments[1:3]]) if whole.content else None


def _substring(arguments: _Arguments) -> Refusal | None:
    """A negative start stands for the beginning, and then the end must be inside the text."""
    start, end, text = _whole(arguments[0]), _whole(arguments[1]), arguments[2]
    if start is None or end is None:
        return None
    if start < 0:
        return _outside(text, [0, end])
    return _OUTSIDE if 0 <= end < start else _outside(text, [start])


def _equality(arguments: _Arguments) -> Refusal | None:
    """It stops at the first argument that equals the first."""
    first = arguments[0]
    for other in arguments[1:]:
        kinds = {first.kind, other.kind}
        has_scalar = Kind.NOTHING not in kinds and not kinds.isdisjoint(SCALARS)
        if has_scalar and (found := _mismatch((first, other))):
            return found
        constants = (first.constant, other.constant)
        if any(one is None or isinstance(one, Sample) for one in constants):
            return None
        if first.constant == other.constant:
            return None
    return None


def _mismatch(arguments: _Arguments) -> Refusal | None:
    first, second = (one.kind for one in arguments)
    kinds = {first, second}
    if first is second or Kind.ANY in kinds or kinds.issubset(WHOLE_NUMBERS):
        return None
    is_text_and_number = Kind.STRING in kinds and not kinds.isdisjoint(NUMBERS)
    fix = TAKE_ITS_VALUE if Kind.ITEM in kinds else _PARSE_FIRST if is_text_and_number else ""
    return Refusal(f"cannot compare {first.value} with {second.value}", fix)


def _always(_: _Arguments) -> Refusal:
    return Refusal("ends the rendering", "remove it, or give the task what the template insists on")


def _sockaddr(arguments: _Arguments) -> Refusal | None:
    """Its arguments, joined by spaces, are an action in a template of go-sockaddr's."""
    texts = [text for text in map(_text, arguments) if text is not None]
    if len(texts) == len(arguments) and (fix := text_formats.mend_sockaddr(" ".join(texts))):
        return Refusal("is given an expression that it cannot run", fix)
    return None


def _sprig(names: str) -> str:
    """Sprig's functions of these names, each with its twin whose name starts with "must"."""
    return " ".join(f"sprig_{one} sprig_must{one[0].upper()}{one[1:]}" for one in names.split())


_ALL, _FIRST, _LAST = slice(None), slice(1), slice(-1, None)
_INSTANCES = (Kind.INSTANCES, Kind.NOMAD_INSTANCES, Kind.NOTHING)
_CHECKS_BY_ROW: dict[str, tuple[_Check, ...]] = {
    "call": (_takes(_FIRST, (), "a function"),),
    "len": (_takes(_FIRST, (Kind.STRING, Kind.OBJECT, *ELEMENTS), "a string, list or map"),),
    "index": (_index,),
    "slice": (
        _takes(_FIRST, (Kind.STRING, *LISTS), "a string or list"),
        _takes(slice(1, None), WHOLE_NUMBERS, "whole numbers as its bounds"),
        _slice,
    ),
    "eq ne": (_equality,),
    "lt le gt ge": (_takes(_ALL, (Kind.STRING, *NUMBERS), "numbers or strings"), _mismatch),
    "add subtract multiply minimum maximum": (_takes(_ALL, NUMBERS, "numbers", _PARSE_FIRST),),
    "divide": (_takes(_ALL, NUMBERS, "numbers", _PARSE_FIRST), _zero_divisor),
    "modulo": (_takes(_ALL, WHOLE_NUMBERS, "whole numbers", _PARSE_FIRST), _zero_divisor),
    "loop": (_takes(_ALL, (Kind.STRING, *WHOLE_NUMBERS), "whole numbers"), _loop_bounds),
    "indent sprig_indent sprig_nindent sprig_repeat sprig_randBytes": (_negative_count,),
    "byPort": (_takes(_ALL, _INSTANCES, "a list of instances"),),
    "byTag": (_takes(_ALL, (*_INSTANCES, Kind.SERVICES), "a list of instances or services"),),
    "nomadService": (
        _count_of_instances,
        _takes(slice(-2, None), (Kind.STRING,), "strings as its key and its service"),
    ),
    "sockaddr": (_sockaddr,),
    _sprig("append push prepend first last rest initial reverse compact uniq without"): (
        _takes_a_list(_FIRST),
    ),
    _sprig("slice"): (_takes_a_list(_FIRST), _sprig_slice),
    _sprig("chunk"): (_takes_a_list(_LAST), _empty_chunks),
    _sprig("has"): (_takes_a_list(_LAST, Kind.NOTHING),),
    "sprig_concat": (_takes_a_list(_ALL),),
    "sprig_dig": (
        _takes(_LAST, (Kind.DICT,), f"{Kind.DICT.value} as its last argument"),
        _takes(slice(-2), (Kind.STRING,), "strings as its keys"),
    ),
    "sprig_div sprig_mod sprig_divf": (_divisor_that_counts_as_zero,),
    "sprig_randInt": (_empty_interval,),
    "sprig_substr": (_substring,),
    "sprig_fail": (_always,),
}
# The format that a function insists on, by the position of the argument.
_FORMATS_BY_ROW: dict[str, dict[int, Format]] = {
    "parseBool": {0: text_formats.BOOLEAN},
    "parseInt": {0: text_formats.WHOLE_NUMBER},
    "parseUint": {0: text_formats.UNSIGNED_NUMBER},
    "parseFloat": {0: text_formats.NUMBER},
    "parseJSON": {0: text_formats.JSON_OR_EMPTY},
    "sprig_mustFromJson": {0: text_formats.JSON},
    "parseYAML": {0: text_formats.YAML},
    "base64Decode": {0: text_formats.BASE64},
    "base64URLDecode": {0: text_formats.URL_BASE64},
    # Of all that take a pattern, only `sprig_regexMatch` passes over a malformed one.
    "regexMatch regexReplaceAll sprig_mustRegexMatch "
    + _sprig("regexFind regexFindAll regexReplaceAll regexReplaceAllLiteral regexSplit"): {
        0: text_formats.PATTERN
    },
    "sprig_semver": {0: text_formats.VERSION},
    "sprig_semverCompare": {0: text_formats.VERSION_RANGE, 1: text_formats.VERSION},
    "sprig_urlParse": {0: text_formats.URL},
    "sprig_mustDateModify sprig_must_date_modify": {0: text_formats.DURATION},
    "sprig_decryptAES": {1: text_formats.CIPHERTEXT},
    "sprig_buildCustomCert": {0: text_formats.BASE64_OF_PEM, 1: text_formats.BASE64_OF_PEM},
    "sprig_genCAWithKey sprig_genSelfSignedCertWithKey sprig_genSignedCertWithKey": {
        -1: text_formats.PEM
    },
}
_CHECKS = {name: row for names, row in _CHECKS_BY_ROW.items() for name in names.split()}
_FORMATS = {name: row for names, row in _FORMATS_BY_ROW.items() for name in names.split()}
