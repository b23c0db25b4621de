"""Walks a template as Go would run it, with values that are only partly known."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from ..nomad.versions import Version
from . import checks
from .errors import named
from .evaluator import Evaluator, Place, Reach
from .kinds import ELEMENTS, LISTS, WHOLE_NUMBERS, Kind
from .lookups import LOOKUPS
from .nodes import MAIN, Action, Body, Choice, Dot, Include, Range, Text, Tree
from .records import Call, Failure, Mention, Trace
from .scope import Scope
from .values import NOTHING, UNKNOWN, Origin, Value, constant

_Record = TypeVar("_Record", Call, Failure, Mention)


def trace(tree: Tree, version: Version) -> Trace:
    return Tracer(tree, version).run()


class Tracer(Evaluator):
    """A named template is walked at most four times: certain or not, with data or without."""

    def __init__(self, tree: Tree, version: Version) -> None:
        super().__init__(tree, version)
        self._bodies = tree.bodies
        self._texts: list[Mention] = []
        self._conditions: dict[int, bool] = {}
        self._outputs: dict[int, tuple[str, ...]] = {}
        self._in_first_round = self._may_have_jumped = False
        # consul-template passes no data, so dot starts as nothing.
        self._current = (MAIN, Place(NOTHING, Reach.CERTAIN))
        self._pending = [self._current]
        self._seen = {self._current}
        self._runs_any_template = False
        self._lists: dict[Origin | None, tuple[Call, Place]] = {}  # by what each lookup gave
        self._untested_indexes: list[tuple[Call, Call]] = []

    def run(self) -> Trace:
        self._walk_next()
        conditions, outputs = dict(self._conditions), dict(self._outputs)
        while self._pending:
            self._walk_next()
        calls = (
            call._replace(handles_empty=True) if origin.tested or _has_default(call) else call
            for call, origin in self.calls
        )
        return Trace(
            _once_each(calls),
            _once_each(self.failures),
            _once_each(self.fields_of_nothing),
            _once_each(self._texts),
            conditions,
            outputs,
            tuple(self._untested_indexes),
            frozenset(name for name, _ in self._seen),
        )

    def _result(self, call: Call, arguments: Sequence[Value], result: Value, place: Place) -> Value:
        if call.function in LOOKUPS and result.kind in LISTS:
            self._lists[result.origin] = (call, place)
        elif call.function == "index" and arguments[1:] and (origin := arguments[0].origin):
            lookup, made_at = self._lists.get(origin, (call, None))
            # Every branch and loop makes a place of its own.
            if made_at is place and place.reach and not origin.tested:
                self._untested_indexes.append((call, lookup))
        return super()._result(call, arguments, result, place)

    def _walk_next(self) -> None:
        name, place = self._current = self._pending.pop()
        self.scope = Scope(self.remembered("$", place.dot))
        earlier_calls = len(self.calls)
        self._body(self._bodies[name], place)
        for call, _ in self.calls[earlier_calls:]:
            if call.function == "executeTemplate" and call.arguments:
                self._executed(call)

    def _executed(self, call: Call) -> None:
        name, place = call.arguments[0], Place(UNKNOWN, Reach.MAYBE)
        if isinstance(name, str):
            reach = Reach.CERTAIN if call.certain else Reach.MAYBE
            if self._is_defined(call.offset, name, Place(UNKNOWN, reach)):
                self._queue(name, place)
        elif not self._runs_any_template:
            self._runs_any_template = True
            for other in self._bodies:
                if other != MAIN:
                    self._queue(other, place)

    def _queue(self, name: str, place: Place) -> None:
        if (name, place) not in self._seen:
            self._seen.add((name, place))
            self._pending.append((name, place))

    def _is_defined(self, offset: int, name: str, place: Place) -> bool:
        if name not in self._bodies:
            fix = 'add a "define" with that name to this template; others are not visible'
            self.fail(offset, f"{named('template', name)} is not defined", place, fix)
        return name in self._bodies

    def _body(self, body: Body, place: Place) -> None:
        if not place.reach:
            return
        mark = self.scope.mark()
        for node in body:
            if self._may_have_jumped:
                place = place.given(None)
            if isinstance(node, Text):
                self._texts.append(Mention(node.offset, node.text, place.certain))
            elif isinstance(node, Action):
                self._action(node, place)
            elif isinstance(node, Choice):
                self._choice(node, place)
            elif isinstance(node, Range):
                self._range(node, place)
            elif isinstance(node, Include):
                self._include(node, place)
            elif self._in_first_round:
                self._may_have_jumped = True
        self.scope.leave(mark)

    def _action(self, node: Action, place: Place) -> None:
        pipeline = node.pipeline
        value = self.evaluate(pipeline, place)
        self.bind(pipeline, value, place)
        if not pipeline.variables:
            self.refuse(node.offset, checks.wrong_output(value.kind), place)
        if value.texts and not self._in_first_round:
            self._outputs[pipeline.offset] = value.texts
        last = pipeline.commands[-1][0]
        writes_dot = isinstance(last, Dot) and not last.fields and not pipeline.variables
        if writes_dot and value.kind is Kind.NOTHING:
            self.fields_of_nothing.append(Mention(last.offset, ".", place.certain))

    def _choice(self, node: Choice, place: Place) -> None:
        mark = self.scope.mark()
        for arm in node.arms:
            value = self.evaluate(arm.condition, place)
            self.bind(arm.condition, value, place)
            value.note_test()
            truth = True if value.awaited else value.truth
            if truth is not None and not self._in_first_round:
                self._conditions[arm.offset] = truth
            dot = value if node.keyword == "with" else place.dot
            self._body(arm.body, Place(dot, place.reach.given(truth)))
            place = place.given(None if value.truth is None else not value.truth)
        self._body(node.otherwise, place)
        self.scope.leave(mark)

    def _range(self, node: Range, place: Place) -> None:
        """Nothing inside counts as certain, but for failures in the first round of a `loop`."""
        mark = self.scope.mark()
        value = self.evaluate(node.pipeline, place)
        fault = checks.wrong_range(value.kind, len(node.pipeline.variables), self._version)
        self.refuse(node.offset, fault, place)
        self.assigned = {}
        if value.counts_from is not None and place.certain and not self._in_first_round:
            self._first_round(node, constant(value.counts_from))
        self.bind(node.pipeline, UNKNOWN, place)
        counts = value.kind in WHOLE_NUMBERS
        element = Value(value.kind if counts else ELEMENTS.get(value.kind, Kind.ANY))
        outside = self.scope.mark()
        if not node.pipeline.assigns:
            self.bind(
                node.pipeline._replace(variables=node.pipeline.variables[-1:]), element, place
            )
        if node.otherwise:
            value.note_test()
        runs = False if value.kind is Kind.NOTHING else None
        self._body(node.body, Place(element, place.reach.given(runs)))
        self.scope.leave(outside)
        self._body(node.otherwise, place.given(None))
        self.scope.leave(mark)

    def _first_round(self, node: Range, number: Value) -> None:
        """Keeps only what is sure to fail. The rest would not hold for the later rounds."""
        kept, known = (self.calls, self.fields_of_nothing, self._texts), len(self.failures)
        self.calls, self.fields_of_nothing, self._texts = [], [], []
        place, mark = Place(number, Reach.CERTAIN), self.scope.mark()
        self._in_first_round = True
        self.bind(node.pipeline, number if len(node.pipeline.variables) == 1 else UNKNOWN, place)
        self._body(node.body, place)
        self._in_first_round = self._may_have_jumped = False
        self.scope.leave(mark)
        self.assigned = {}
        self.failures[known:] = [one for one in self.failures[known:] if one.certain]
        self.calls, self.fields_of_nothing, self._texts = kept

    def _include(self, node: Include, place: Place) -> None:
        data: Value = NOTHING
        if node.pipeline:
            data = self.evaluate(node.pipeline, place)
            self.bind(node.pipeline, data, place)
            data.note_test()  # it is not followed into the template, which may well test it
        if self._is_defined(node.offset, node.name, place):
            inside = Place(NOTHING if data.kind is Kind.NOTHING else UNKNOWN, place.reach)
            if place.certain and (node.name, inside) == self._current:
                self.fail(
                    node.offset, f"{named('template', node.name)} calls itself for ever", place
                )
            self._queue(node.name, inside)


def _has_default(call: Call) -> bool:
    return call.function in LOOKUPS and LOOKUPS[call.function].handles_missing


def _once_each(records: Iterable[_Record]) -> tuple[_Record, ...]:
    """One record for each offset, a certain one if there is any."""
    by_offset: dict[int, _Record] = {}
    for record in records:
        if record.certain or record.offset not in by_offset:
            by_offset[record.offset] = record
    return tuple(by_offset[offset] for offset in sorted(by_offset))
