"""Fills messages from HCL bodies by walking the schema's table."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, Severity
from meshplan_server import hcl
from meshplan_server.base.problems import FileProblem, Problem
from meshplan_server.base.source import Span
from meshplan_server.base.spelling import did_you_mean
from meshplan_server.base.text import quote
from meshplan_server.hcl import HclError
from meshplan_server.hcl.conversion import to_bool, to_int, to_string
from meshplan_server.hcl.plain import to_int_list, to_string_list, to_string_map
from meshplan_server.jobspec.empties import note_if_empty
from meshplan_server.jobspec.positions import Anchor, Place
from meshplan_server.schema import Block, Field, Kind, durations, values

Reader = Callable[["Decoder", Any, Any, Place], None]  # an attribute or block, its message, place


class Dialect(NamedTuple):
    """Where one kind of block departs from what the table says."""

    attributes: Mapping[str, Reader] = {}
    blocks: Mapping[str, tuple[int, Reader]] = {}  # with the number of labels
    finish: Callable[["Decoder", Any, Place], None] | None = None


@functools.cache
def _declared_labels(block: Block) -> dict[str, int]:
    """How many labels each of the blocks inside a block takes."""
    return {
        name: int(field.is_block and bool(field.block.label or field.is_map))
        for name, field in block.by_hcl.items()
        if field.as_block
    }


class Decoder:
    def __init__(self, dialects: Mapping[str, Dialect], problems: list[FileProblem]) -> None:
        self._dialects, self.problems = dialects, problems

    def report(
        self,
        code: str,
        message: str,
        span: Span,
        fix: str = "",
        severity: Severity.ValueType = SEVERITY_ERROR,
    ) -> None:
        self.problems.append(Problem(code, span, message, fix, severity))

    def block(self, schema: Block, block: hcl.Block, message: Any) -> Place:
        place = Place(block)
        message.SetInParent()
        dialect, labels = self._grammar(schema)
        if block.body.is_json:  # there a map that may be an attribute always is one
            either = {name for name, field in schema.by_hcl.items() if field.as_attribute}
            labels = {name: count for name, count in labels.items() if name not in either}
        attributes, blocks = block.body.content(labels)
        for attribute in attributes:
            field = schema.by_hcl.get(attribute.name)
            try:
                if attribute.name in dialect.attributes:
                    dialect.attributes[attribute.name](self, attribute, message, place)
                elif field and field.as_attribute:
                    self.attribute(field, attribute, message, place)
                else:
                    self._unknown(schema, block, attribute.name, attribute.name_span, False)
            except HclError as error:
                self._failed(error, attribute)
        for inner in blocks:
            if inner.type not in labels:
                self._unknown(schema, block, inner.type, inner.span, True)
            elif len(inner.labels) != labels[inner.type]:
                wanted = "one label, its name" if labels[inner.type] else "no label"
                self.report("wrong-labels", f"a {inner.type} block takes {wanted}", inner.span)
            elif inner.type in dialect.blocks:
                dialect.blocks[inner.type][1](self, inner, message, place)
            else:
                self.nested(schema.by_hcl[inner.type], inner, message, place)
        for field in schema.fields:
            if field.required:
                self.require(field.name, place)
        if dialect.finish:
            dialect.finish(self, message, place)
        return place

    def _grammar(self, schema: Block) -> tuple[Dialect, dict[str, int]]:
        """A block's dialect, and the number of labels of each block that it may hold."""
        dialect = self._dialects.get(schema.name, Dialect())
        own = {name: count for name, (count, _) in dialect.blocks.items()}
        return dialect, _declared_labels(schema) | own

    def require(self, name: str, place: Place) -> None:
        if name not in place.inside:
            cause = f"this {place.anchor.type} block does not set {name}, which is required"
            self.report("missing-field", cause, place.anchor.span, f"add {name} = ...")

    def attribute(self, field: Field, attribute: hcl.Attribute, message: Any, place: Place) -> None:
        """Raises HclError."""
        place.inside[field.name] = attribute
        value: Any = attribute.value()
        if value is None:
            if not field.accepts_null:
                raise _wrong_type("it cannot be null", "leave it out to get the default")
        elif field.is_map:
            getattr(message, field.name).update(to_string_map(value))
            note_if_empty(field, message)
        elif field.is_list:
            if field.kind is Kind.INT:
                items: Any = [_in_range(field, number) for number in to_int_list(value)]
            else:
                items = to_string_list(value)
            getattr(message, field.name).extend(items)
            note_if_empty(field, message)
        elif field.kind is Kind.DURATION:
            durations.store(getattr(message, field.name), _duration(value))
        elif field.kind is Kind.INT:
            setattr(message, field.name, _in_range(field, to_int(value)))
        else:
            convert = to_bool if field.kind is Kind.BOOL else to_string
            setattr(message, field.name, convert(value))

    def nested(self, field: Field, block: hcl.Block, message: Any, place: Place) -> Any:
        """Reads a block into its field, and returns what it filled."""
        target = getattr(message, field.name)
        if not field.is_block or field.is_single:
            if field.name in place.inside:
                first = place.span((field.name,))
                line = first.source.position(first.start)[0]
                cause = f"there can be only one {block.type} here, and line {line} has one"
                self.report("duplicate-block", cause, block.span, "merge the two")
            elif field.is_block:
                place.inside[field.name] = self.block(field.block, block, target)
            else:
                place.inside[field.name] = self._entries(field, block, target)
                note_if_empty(field, message)
            return target
        siblings = place.inside.get(field.name) or place.inside.setdefault(field.name, Place(block))
        if field.is_list:
            key: str | int = len(target)
            element = target.add()
        else:
            key = block.labels[0]
            element = target[key]
            element.Clear()  # of two with one name, Nomad keeps the last
        if field.block.label:
            setattr(element, field.block.label.name, block.labels[0])
        siblings.inside[key] = self.block(field.block, block, element)
        return element

    def _entries(self, field: Field, block: hcl.Block, entries: Any) -> Place:
        place = Place(block)
        if field.kind is Kind.FREE_FORM:
            for key, plain, span, volatile in block.body.free_form():
                values.store(entries[key], plain)
                place.inside[key] = Anchor(span, volatile)
            return place
        for attribute in block.body.attributes():
            place.inside[attribute.name] = attribute
            try:
                value = attribute.value()
                if field.kind is Kind.STRING:
                    entries[attribute.name] = to_string(value)
                else:
                    strings = [] if value is None else to_string_list(value)
                    entries[attribute.name].values.extend(strings)
            except HclError as error:
                self._failed(error, attribute)
        return place

    def _failed(self, error: HclError, attribute: hcl.Attribute) -> None:
        if attribute.is_excused(error):
            return
        problem = error.problem
        if problem.at is None:
            message = f"{attribute.name}: {problem.message}"
            problem = problem._replace(at=attribute.value_span, message=message)
        self.problems.append(problem)

    def _unknown(self, schema: Block, owner: hcl.Block, name: str, at: Span, block: bool) -> None:
        dialect, blocks = self._grammar(schema)
        attributes = [hcl_name for hcl_name, f in schema.by_hcl.items() if f.as_attribute]
        attributes += dialect.attributes
        if name in blocks:
            fix = f"write it as a block: {name} {{ ... }}"
        elif name in attributes:
            fix = f"write it with an equals sign: {name} = ..."
        else:
            fix = did_you_mean(name, [*attributes, *blocks])
        what = "block" if block else "argument"
        self.report("unknown-field", f"{owner.type} has no {what} named {quote(name)}", at, fix)


def _wrong_type(message: str, fix: str = "") -> HclError:
    return HclError(Problem("wrong-type", None, message, fix))


def _in_range(field: Field, number: int) -> int:
    if number not in field.range:
        raise _wrong_type(f"it must be from {field.range.start} to {field.range.stop - 1}")
    return number


def _duration(value: Any) -> int:
    fix = 'write a number and a unit, as in "30s" or "1h30m"; the largest unit is h'
    try:
        if isinstance(value, str):
            return durations.parse(value)
        if not isinstance(value, bool) and (total := to_int(value)) in durations.RANGE:
            return total
    except (ValueError, HclError):
        pass
    raise _wrong_type("it is not a duration", fix)
