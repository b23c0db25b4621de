"""Follows a template with a task's own values, to find the lookups that it will really make.

The trace knows only the text. Here `env` has its values, so a path that `printf` builds is known,
and a branch that is not taken is left out. What the cluster holds is known by name alone.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from . import checks
from .evaluator import Place
from .known_functions import UnknownError, apply
from .lookups import LOOKUPS, Source
from .nodes import Dot, Function, Parentheses, Pipeline, Range, Variable
from .records import Call
from .rehearsal import Environment
from .template import Template
from .tracer import Tracer
from .values import NOTHING, Origin, Sample, Value, constant

# The names of a map's fields, each with those inside it. None stands for names that are not known.
Names: TypeAlias = Mapping[str, "Names | None"]
# What is known of a lookup's result: the names in it, or else whether the item exists.
Known: TypeAlias = Callable[[Call], Names | bool | None]


_MOST_ARGUMENTS = 8  # of one call, that are tried as missing


class FieldUse(NamedTuple):
    """A field that the template takes from a lookup's result."""

    offset: int
    path: tuple[str, ...]  # from the result itself, as ("Data", "data", "user")
    steps: int  # how many of the last names are taken here, and not by an earlier action
    certain: bool
    is_indexed: bool = False  # it is taken with `index`
    handles_empty: bool = False  # it is tested, compared or given a default
    must_exist: bool = False  # it goes to a function that fails if it is given nothing
    is_looped_over: bool = False


class FollowedLookup(NamedTuple):
    call: Call
    fields: Sequence[FieldUse]


def follow(template: Template, environment: Environment, known: Known) -> list[FollowedLookup]:
    """The calls that read from Nomad, Consul or Vault, in the order in which they are met."""
    follower = _Follower(template, environment, known)
    follower.run()
    return [FollowedLookup(call, _uses(parts)) for call, parts in follower.parts.items()]


class _Part(Origin):
    """A lookup's result or a field of it. It travels with the value through variables and dot."""

    def __init__(self, lookup: Call, names: Names | None, use: FieldUse | None = None) -> None:
        super().__init__()
        self.lookup, self.names, self.use = lookup, names, use


def _uses(parts: Sequence[_Part]) -> list[FieldUse]:
    """A field that is tested in one place is optional in all."""
    uses = [(part.use, part.tested) for part in parts if part.use]
    tested = {use.path for use, is_tested in uses if is_tested}
    return [use._replace(handles_empty=use.path in tested) for use, _ in uses]


class _Follower(Tracer):
    def __init__(self, template: Template, environment: Environment, known: Known) -> None:
        super().__init__(template.tree, template.version)
        self._environment, self._known = environment, known
        self.parts: dict[Call, list[_Part]] = {}
        self._looped_over: Pipeline | None = None

    def _range(self, node: Range, place: Place) -> None:
        self._looped_over = node.pipeline
        super()._range(node, place)

    def evaluate(self, pipeline: Pipeline, place: Place) -> Value:
        value = super().evaluate(pipeline, place)
        part = value.origin
        if pipeline is self._looped_over and isinstance(part, _Part) and part.use:
            part.use = part.use._replace(is_looped_over=True)
        return value

    def bind(self, pipeline: Pipeline, value: Value, place: Place) -> None:
        super().bind(pipeline, value, place)
        for name in self._reassigned.intersection(() if pipeline.assigns else pipeline.variables):
            if origin := self.scope[name].origin:
                self.assigned[origin] = value.texts

    def _variable(self, offset: int, name: str, place: Place) -> Value:
        """A variable that is set again is known for as long as the way to here is."""
        value = super()._variable(offset, name, place)
        return value._replace(constant=value.texts[0]) if len(value.texts) == 1 else value

    def _result(self, call: Call, arguments: Sequence[Value], result: Value, place: Place) -> Value:
        name, first = call.function, arguments[0] if arguments else NOTHING
        self._note_what_must_exist(name, arguments, place)
        if lookup := LOOKUPS.get(name):
            if lookup.source is Source.ENV:
                return self._variable_of_the_task(call, result)
            is_local = lookup.source is Source.FILE
            return result if is_local or not place.reach else self._looked_up(call, result)
        keys = [one.constant for one in arguments[1:] if isinstance(one.constant, str)]
        if name == "index" and isinstance(first.origin, _Part) and len(keys) == len(arguments) - 1:
            return self._inside(first.origin, call.offset, keys, place, is_indexed=True)
        if name in ("and", "or"):
            return _decided(arguments, name == "or") or result
        if name == "not" and first.truth is not None:
            return constant(not first.truth)
        return _computed(name, arguments) or super()._result(call, arguments, result, place)

    def _field(
        self, operand: Dot | Variable | Function | Parentheses, receiver: Value, place: Place
    ) -> Value:
        if isinstance(receiver.origin, _Part):
            return self._inside(receiver.origin, operand.offset, operand.fields, place)
        return super()._field(operand, receiver, place)

    def _variable_of_the_task(self, call: Call, result: Value) -> Value:
        name = call.arguments[0]
        try:
            value = self._environment(name) if isinstance(name, str) else Sample()
        except UnknownError:
            return result
        if value is None:
            default = call.arguments[1] if call.function == "envOrDefault" else ""
            return result if default is None else constant(default)
        return result if isinstance(value, Sample) else constant(value)

    def _looked_up(self, call: Call, result: Value) -> Value:
        self.parts.setdefault(call, [])
        known = self._known(call)
        if call.function in ("keyExists", "nomadVarExists") and isinstance(known, bool):
            return constant(known)
        if call.function == "keyOrDefault" and known is False and call.arguments[1] is not None:
            return constant(call.arguments[1])
        if call.function == "pkiCert":
            return result._replace(awaited=True)
        if not result.awaited:
            return result
        return result._replace(origin=_Part(call, known if isinstance(known, Mapping) else None))

    def _inside(
        self,
        whole: _Part,
        offset: int,
        fields: Sequence[str],
        place: Place,
        *,
        is_indexed: bool = False,
    ) -> Value:
        if not fields:
            return Value(origin=whole)
        names, is_missing = whole.names, False
        for field in fields:
            is_missing |= names is not None and field not in names
            names = names.get(field) if names else None
        path = (*(whole.use.path if whole.use else ()), *fields)
        use = FieldUse(offset, path, len(fields), place.certain, is_indexed)
        part = _Part(whole.lookup, names, use)
        if place.reach:
            self.parts[whole.lookup].append(part)
        return Value(constant=False if is_missing else None, origin=part, is_filled_map=bool(names))

    def _note_what_must_exist(self, name: str, arguments: Sequence[Value], place: Place) -> None:
        for index, argument in enumerate(arguments[:_MOST_ARGUMENTS] if place.reach else ()):
            part = argument.origin
            if isinstance(part, _Part) and part.use and part.use.certain == place.certain:
                without = [*arguments[:index], NOTHING, *arguments[index + 1 :]]
                if checks.wrong_call(name, (), without, self._version):
                    part.use = part.use._replace(must_exist=True)


def _decided(arguments: Sequence[Value], stop: bool) -> Value | None:
    """The argument that `and` or `or` gives, if the truth of those before it is known."""
    for argument in arguments[:-1]:
        if argument.truth is None:
            return None
        if argument.truth == stop:
            return argument
    return arguments[-1]


def _computed(name: str, arguments: Sequence[Value]) -> Value | None:
    if any(one.constant is None or isinstance(one.origin, _Part) for one in arguments):
        return None
    try:
        value = apply(name, [one.constant for one in arguments])
    except UnknownError:
        return None
    return constant(value) if type(value) in (str, int, bool) else None
