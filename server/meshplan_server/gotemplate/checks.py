"""Why a call or a loop cannot work, given what is known of its values. None if it may."""

from collections.abc import Sequence

from ..nomad.versions import Version, holds
from . import catalogue
from .functions import Kind, Signature
from .values import Value

SCALARS = (Kind.STRING, Kind.BOOL, Kind.INT, Kind.FLOAT)
_NUMBERS = (Kind.INT, Kind.FLOAT)
_ORDERINGS = ("lt", "le", "gt", "ge")
_NEED_SOMETHING = ("len", "index", "slice", "call", *_ORDERINGS)


def wrong_count(name: str, signature: Signature, given: int) -> str | None:
    least = 2 if name == "eq" else len(signature.required)
    if counts := catalogue.ARGUMENT_COUNTS.get(name):
        fits, wanted = given in counts, " or ".join(map(str, counts))
    elif signature.repeated:
        fits, wanted = given >= least, f"at least {least}"
    else:
        fits, wanted = given == least, str(least)
    if fits:
        return None
    noun = "argument" if wanted.endswith(" 1") or wanted == "1" else "arguments"
    return f'"{name}" takes {wanted} {noun}, and is given {given}'


def wrong_kind(name: str, signature: Signature, arguments: Sequence[Value]) -> str | None:
    for index, argument in enumerate(arguments):
        required = signature.required
        wanted = required[index] if index < len(required) else signature.repeated
        if wanted and not _may_pass(argument.kind, wanted):
            return (
                f'argument {index + 1} of "{name}" must be {wanted.value}, '
                f"and is {argument.kind.value}"
            )
    if name in _NEED_SOMETHING and arguments[0].kind is Kind.NOTHING:
        return f'"{name}" cannot work on nothing'
    if name == "len" and arguments[0].kind in (Kind.BOOL, *_NUMBERS):
        return f'"len" cannot work on {arguments[0].kind.value}'
    if name in ("eq", "ne", *_ORDERINGS):
        first, second = arguments[0].kind, arguments[1].kind
        if first is not second and first in SCALARS and second in SCALARS:
            return f'"{name}" cannot compare {first.value} with {second.value}'
    return None


def _may_pass(given: Kind, wanted: Kind) -> bool:
    if given is wanted or Kind.ANY in (given, wanted):
        return True
    # A literal number takes the type that is wanted, and nothing passes for an empty list.
    both_numbers = given in _NUMBERS and wanted in _NUMBERS
    return both_numbers or (given is Kind.NOTHING and wanted is Kind.OBJECT)


def wrong_range(kind: Kind, variables: int, version: Version) -> str | None:
    if kind is not Kind.INT:
        return f'"range" cannot loop over {kind.value}' if kind in SCALARS else None
    if not holds(catalogue.RANGE_OVER_INTEGER, version):
        first = catalogue.RANGE_OVER_INTEGER.rstrip("-")
        return f'"range" over a number needs Nomad {first} or later'
    return '"range" over a number sets only one variable' if variables > 1 else None
