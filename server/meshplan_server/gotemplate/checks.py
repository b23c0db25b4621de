"""Why a call, a field or a loop cannot work, given the types of its values. None if it may."""

from collections.abc import Sequence

from ..base.spelling import did_you_mean
from ..nomad.versions import Version, holds
from . import catalogue, refusals
from .errors import Refusal, named
from .functions import Signature, functions_of
from .kinds import ELEMENTS, FIELDS, LISTS, WHOLE_NUMBERS, Kind, kind_of_field
from .nodes import Literal, Operand
from .values import Value, constant

# By the kind that is given and the kind that is wanted, how to make the one into the other.
_CONVERSIONS = {
    (Kind.ITEM, Kind.STRING): refusals.TAKE_ITS_VALUE,
    (Kind.VARIABLE, Kind.DICT): 'take its items as a map with ".ItemsMap"',
    (Kind.INT64, Kind.INT): 'convert it with "sprig_int"',
    (Kind.FLOAT, Kind.INT): 'convert it with "sprig_int"',
    (Kind.STRING, Kind.INT): 'convert it with "sprig_int"',
    (Kind.INT, Kind.STRING): 'convert it with "print"',
    (Kind.INT64, Kind.STRING): 'convert it with "print"',
    (Kind.LIST, Kind.STRINGS): 'convert it with "sprig_toStrings"',
    (Kind.INTS, Kind.STRINGS): 'convert it with "sprig_toStrings"',
    (Kind.STRINGS, Kind.LIST): 'convert it with "sprig_concat"',
}


def wrong_call(
    name: str, operands: Sequence[Operand], arguments: Sequence[Value], version: Version
) -> Refusal | None:
    """`arguments` has the value of each of the operands, and then any value that is piped in."""
    signature = functions_of(version)[name]
    if message := _wrong_count(name, signature, len(arguments)):
        is_piped = len(arguments) > len(operands)
        return Refusal(message, "a piped value counts as the last argument" if is_piped else "")
    passed = list(arguments)
    for index, operand in enumerate(operands):
        if isinstance(operand, Literal):
            passed[index] = _literal_as(signature.wanted(index), passed[index])
    return _wrong_kind(name, signature, passed) or refusals.refusal(name, passed, version)


def _wrong_count(name: str, signature: Signature, given: int) -> str | None:
    least = catalogue.LEAST_ARGUMENTS.get(name, len(signature.required))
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


def _literal_as(wanted: Kind | None, literal: Value) -> Value:
    """A number that is written as an argument takes the type that is wanted, if it fits."""
    number = literal.constant
    if wanted is Kind.INT and isinstance(number, float) and number.is_integer():
        return constant(int(number))
    return constant(float(number)) if wanted is Kind.FLOAT and type(number) is int else literal


def _wrong_kind(name: str, signature: Signature, arguments: Sequence[Value]) -> Refusal | None:
    for index, argument in enumerate(arguments):
        given, wanted = argument.kind, signature.wanted(index)
        if wanted and not _may_pass(given, wanted):
            message = (
                f'argument {index + 1} of "{name}" must be {wanted.value}, and is {given.value}'
            )
            return Refusal(message, _CONVERSIONS.get((given, wanted), ""))
    return None


def _may_pass(given: Kind, wanted: Kind) -> bool:
    if given is wanted or Kind.ANY in (given, wanted):
        return True
    return given is Kind.NOTHING and (wanted in ELEMENTS or wanted is Kind.OBJECT)


def field(kind: Kind, names: Sequence[str]) -> Kind | Refusal:
    """The kind of a chain of fields, such as `.Data.name`, of a value that is not nothing."""
    for name in names:
        if inner := kind_of_field(kind, name):
            kind = inner
            continue
        asked = named("field", f".{name}")
        if kind not in FIELDS:
            fix = 'go through the list with "range"' if kind in LISTS else ""
            return Refusal(f"{asked} is asked of {kind.value}", fix)
        known = sorted(f".{one}" for one in FIELDS[kind])
        fix = did_you_mean(f".{name}", known) or f"its fields are {', '.join(known)}"
        return Refusal(f"{asked} is asked of {kind.value}, which has no such field", fix)
    return kind


def wrong_range(kind: Kind, variables: int, version: Version) -> Refusal | None:
    fix = 'make a list first, with "loop" or "split"'
    if kind in (Kind.ANY, Kind.NOTHING, Kind.OBJECT, *ELEMENTS):
        return None
    if kind not in WHOLE_NUMBERS:
        fix = 'loop over its ".Data"' if kind is Kind.SECRET else fix
        return Refusal(f'"range" cannot loop over {kind.value}', fix)
    if not holds(catalogue.RANGE_OVER_INTEGER, version):
        first = catalogue.RANGE_OVER_INTEGER.rstrip("-")
        return Refusal(f'"range" over a number needs Nomad {first} or later', fix)
    return Refusal('"range" over a number sets only one variable', fix) if variables > 1 else None


def wrong_output(kind: Kind) -> Refusal | None:
    if kind is Kind.LOOP:
        return Refusal(f"{kind.value} cannot be written out", 'go through it with "range"')
    return None
