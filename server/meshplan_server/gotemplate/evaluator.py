"""Works out what can be known of a pipeline's value, and notes the calls and faults in it."""

import enum
from collections.abc import Sequence
from typing import NamedTuple

from ..nomad.versions import Version
from . import checks
from .errors import Refusal, named
from .folding import fold
from .functions import functions_of
from .kinds import Kind
from .lookups import LOOKUPS
from .nodes import Command, Dot, Function, Literal, Operand, Parentheses, Pipeline, Tree, Variable
from .records import Call, Failure, Mention
from .scope import Scope
from .values import NOTHING, UNKNOWN, Origin, Value, constant

# Functions that make a decision on their arguments, so that an empty one is provided for.
_TESTS = frozenset(
    """and or not eq ne lt le gt ge in contains regexMatch parseBool sprig_default sprig_coalesce
    sprig_empty sprig_all sprig_any sprig_ternary sprig_compact sprig_contains sprig_hasPrefix
    sprig_hasSuffix sprig_has sprig_regexMatch sprig_deepEqual""".split()  # noqa: SIM905
)
# Testing their result says nothing about whether an argument was empty.
_BUILDERS = frozenset(("print", "printf", "println", *LOOKUPS))


class Reach(enum.IntEnum):
    NEVER = 0
    MAYBE = 1
    CERTAIN = 2

    def given(self, truth: bool | None) -> "Reach":
        """The reach of code that also needs a condition, which is None if it is unknown."""
        if truth is None:
            return min(self, Reach.MAYBE)
        return self if truth else Reach.NEVER


class Place(NamedTuple):
    dot: Value
    reach: Reach

    def given(self, truth: bool | None) -> "Place":
        return Place(self.dot, self.reach.given(truth))

    @property
    def certain(self) -> bool:
        return self.reach is Reach.CERTAIN


class Evaluator:
    def __init__(self, tree: Tree, version: Version) -> None:
        self.scope = Scope(NOTHING)
        self.calls: list[tuple[Call, Origin]] = []
        self.failures: list[Failure] = []
        self.fields_of_nothing: list[Mention] = []
        # What each variable that is set with "=" can hold now, while no branch or loop blurs it.
        self.assigned: dict[Origin, tuple[str, ...]] = {}
        self._reassigned = tree.reassigned
        self._version, self._functions = version, functions_of(version)

    def fail(self, offset: int, message: str | None, place: Place, fix: str = "") -> None:
        if message and place.reach:
            self.failures.append(Failure(offset, message, fix, place.certain))

    def refuse(self, offset: int, refusal: Refusal | None, place: Place) -> None:
        if refusal:
            self.fail(offset, refusal.message, place, refusal.fix)

    def remembered(self, name: str, value: Value) -> Value:
        """What a variable is known to hold for as long as it lives."""
        if name in self._reassigned:
            return Value(origin=Origin([value]))
        return value if value.constant is None else value._replace(origin=value.origin or Origin())

    def bind(self, pipeline: Pipeline, value: Value, place: Place) -> None:
        for name in pipeline.variables:
            if not pipeline.assigns:
                self.scope.declare(name, self.remembered(name, value))
            elif origin := self._variable(pipeline.offset, name, place).origin:
                origin.add(value)
                self.assigned[origin] = value.texts if place.certain else ()

    def evaluate(self, pipeline: Pipeline, place: Place) -> Value:
        """The pipeline's value. Its own variables are left to `bind`."""
        piped: tuple[Value, ...] = ()
        for command in pipeline.commands:
            piped = (self._command(command, piped, place),)
        return piped[0]

    def _command(self, command: Command, piped: tuple[Value, ...], place: Place) -> Value:
        head, rest = command[0], command[1:]
        if isinstance(head, Function) and not head.fields:
            return self._call(head, rest, piped, place)
        if isinstance(head, Literal) or not head.fields:
            if rest or piped:
                fix = 'a function comes first, as in "eq A B"; parentheses group its arguments'
                message = "arguments are given to something that is not a function"
                self.fail(head.offset, message, place, fix)
                self._operands(rest, place.given(False))
            elif isinstance(head, Literal) and head.value is None:
                self.fail(head.offset, '"nil" can only be an argument', place)
            return self._operand(head, place)
        receiver = self._receiver(head, place)
        # A method of nothing is skipped together with its arguments.
        is_called = receiver.kind in (Kind.SCRATCH, Kind.DICT) and len(head.fields) == 1
        if is_called and receiver.is_filled_map and (rest or piped):
            field = named("field", "." + head.fields[0])
            self.fail(head.offset, f"{field} of a map is given arguments", place)
        self._operands(rest, place if is_called else place.given(None))
        return self._field(head, receiver, place)

    def _operands(self, operands: Sequence[Operand], place: Place) -> list[Value]:
        return [self._operand(operand, place) for operand in operands]

    def _operand(self, operand: Operand, place: Place) -> Value:
        if isinstance(operand, Literal):
            return constant(operand.value)
        receiver = self._receiver(operand, place)
        return self._field(operand, receiver, place) if operand.fields else receiver

    def _receiver(self, operand: Dot | Variable | Function | Parentheses, place: Place) -> Value:
        """The operand's value without its fields."""
        if isinstance(operand, Dot):
            return place.dot
        if isinstance(operand, Variable):
            return self._variable(operand.offset, operand.name, place)
        if isinstance(operand, Function):
            return self._call(operand, (), (), place)
        value = self.evaluate(operand.pipeline, place)
        # A declaration in parentheses may be skipped, which leaves an older variable in force.
        self.bind(operand.pipeline, Value(origin=value.origin), place)
        return value

    def _variable(self, offset: int, name: str, place: Place) -> Value:
        if name in self.scope:
            value = self.scope[name]
            texts = value.origin and name in self._reassigned and self.assigned.get(value.origin)
            return value._replace(texts=texts) if texts else value
        message = f"{named('variable', name)} has not been declared when this runs"
        self.fail(offset, message, place, 'declare it earlier with ":="')
        return UNKNOWN

    def _field(
        self, operand: Dot | Variable | Function | Parentheses, receiver: Value, place: Place
    ) -> Value:
        if receiver.kind is Kind.NOTHING:
            if place.reach:
                name = "." + ".".join(operand.fields)
                self.fields_of_nothing.append(Mention(operand.offset, name, place.certain))
            return NOTHING
        if isinstance(found := checks.field(receiver.kind, operand.fields), Kind):
            return Value(found)
        self.refuse(operand.offset, found, place)
        return UNKNOWN

    def _call(
        self, head: Function, operands: Sequence[Operand], piped: tuple[Value, ...], place: Place
    ) -> Value:
        name, signature = head.name, self._functions[head.name]
        if name in ("and", "or"):
            arguments = [*self._until_decided(operands, name == "or", place), *piped]
        else:
            arguments = [*self._operands(operands, place), *piped]
        checked = arguments if place.certain else [_unless_tested(one) for one in arguments]
        refusal = checks.wrong_call(name, operands, checked, self._version)
        self.refuse(head.offset, refusal, place)
        if name in _TESTS:
            for argument in arguments:
                argument.note_test()
        origin = Origin(() if name in _BUILDERS else arguments)
        constants = tuple(argument.constant for argument in arguments)
        call = Call(head.offset, name, constants, place.certain, False)
        if place.reach:
            self.calls.append((call, origin))
        result = Value(signature.result, None, origin, is_awaited(name, arguments))
        return result if refusal else self._result(call, arguments, result, place)

    def _result(self, call: Call, arguments: Sequence[Value], result: Value, place: Place) -> Value:
        """`result`, with what the arguments of a well-formed call tell of it."""
        return fold(call.function, arguments, result)

    def _until_decided(self, operands: Sequence[Operand], stop: bool, place: Place) -> list[Value]:
        """`and` and `or` evaluate no argument after one that settles the answer."""
        values = []
        for operand in operands:
            value = self._operand(operand, place)
            values.append(value)
            place = place.given(None if value.truth is None else value.truth != stop)
        return values


def _unless_tested(value: Value) -> Value:
    """A test of a constant may be what keeps it out of a branch that would refuse it."""
    return value._replace(constant=None) if value.origin and value.origin.tested else value


def is_awaited(name: str, arguments: Sequence[Value]) -> bool:
    if name == "nomadVar":  # which gives nothing at once for an empty path
        return bool(arguments and arguments[0].constant)
    return name == "secret" and bool(arguments)
