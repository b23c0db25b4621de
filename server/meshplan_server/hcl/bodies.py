"""Bodies, blocks and attributes, bound to their scope: what a decoder reads."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from meshplan_server.base.source import Span

from .body_parser import AttributeNode
from .calls import keyword
from .context import Expression, Scope, Varying, evaluate
from .conversion import mismatch, to_string
from .expressions import Literal, TupleLiteral
from .json_parser import JsonString
from .plain import Plain, to_plain
from .problems import HclError, error, quoted
from .values import Keyed, Object, Series, Value, entries

# What an item that a dynamic block generates costs, counting the decoder's work on it.
_STEPS_PER_GENERATED_ITEM = 14


class Attribute:
    """`name = expression`. After `value()`, `volatile` says whether it differs on every run."""

    def __init__(self, node: AttributeNode, scope: Scope) -> None:
        self._node = node
        self.name, self.expression = node.name, node.expression
        self.scope = scope
        self.volatile = False

    @property
    def span(self) -> Span:
        return Span(self.scope.source, self._node.start, self.expression.end)

    @property
    def name_span(self) -> Span:
        return Span(self.scope.source, self._node.start, self._node.name_end)

    @property
    def value_span(self) -> Span:
        return self.scope.span(self.expression)

    def span_in_value(self, offset: int) -> Span | None:
        """Where a character of its text is written, if that can be known."""
        return self.scope.context.origins.span(self.expression, self.scope, offset)

    @property
    def item_spans(self) -> list[Span]:
        """Where each element is written, if the value is a list in brackets."""
        items = self.expression.items if isinstance(self.expression, TupleLiteral) else []
        return [self.scope.span(item) for item in items]

    def value(self) -> Value:
        """Evaluates the expression. Raises HclError."""
        if type(self.expression) is Literal and not self.scope.names:
            return self.expression.value
        result = evaluate(self.expression, self.scope)
        if isinstance(result, Varying):
            self.volatile = result.is_random
            self.scope.context.saw_volatile |= result.is_random
            return result.first
        return result

    def is_excused(self, failure: HclError) -> bool:
        """Whether a value that does not suit its field may be the fault of a stand-in."""
        stand_ins = self.scope.context.stand_ins
        return bool(stand_ins and stand_ins.excuses(failure, self.expression, self.scope))

    def unquoted(self) -> Expression:
        """The expression of a type or keyword, which the JSON syntax writes as a string."""
        if isinstance(self.expression, JsonString):
            return self.expression.parser(self.scope).whole_expression()
        return self.expression


class Block(NamedTuple):
    """`type "label" { body }`. `volatile` says whether a computed label differs on every run."""

    type: str
    labels: Sequence[str]
    span: Span  # of its header
    body: Body
    volatile: bool = False


class Body:
    """The inside of a block. Its methods append problems to the document and never raise."""

    is_json = False

    def __init__(self, node: Any, scope: Scope) -> None:
        self._node = node
        self.scope = scope

    def written(self, block_labels: Mapping[str, int]) -> tuple[list[Attribute], list[Block]]:
        """The attributes and blocks as they stand in the file."""
        raise NotImplementedError

    def assignments(self) -> Sequence[Attribute]:
        """The attributes of a body that may hold no blocks."""
        raise NotImplementedError

    def attributes(self) -> Sequence[Attribute]:
        """The body as a map. A nested block or an object literal is a list of objects."""
        return self.assignments()

    def within(self, scope: Scope) -> Body:
        """The same text in another scope."""
        return type(self)(self._node, scope)

    def content(
        self, block_labels: Mapping[str, int]
    ) -> tuple[Sequence[Attribute], Sequence[Block]]:
        """All attributes and blocks in source order, with `dynamic` blocks expanded.

        `block_labels` gives the number of labels of each block type that belongs here. Other
        names are returned too; a `dynamic` block of another type comes back as one block.
        """
        attributes, blocks = self.written(block_labels)
        return attributes, self._expanded(blocks, block_labels)

    def free_form(self) -> list[tuple[str, Plain, Span, bool]]:
        """Key, value, place and volatility of each entry. A null entry is left out."""
        found: list[tuple[str, Plain, Span, bool]] = []
        for attribute in self.attributes():
            try:
                value = to_plain(attribute.value())
            except HclError as failure:
                self.scope.context.report(failure.at(attribute.value_span).problem)
                continue
            if value is not None:
                found.append((attribute.name, value, attribute.span, attribute.volatile))
        return found

    def known_content(
        self, attribute_names: Sequence[str], block_labels: Mapping[str, int]
    ) -> tuple[dict[str, Attribute], list[Block]]:
        """The content of one of the language's own blocks. Whatever else is there is reported."""
        context = self.scope.context
        attributes, blocks = self.written(block_labels)
        for attribute in attributes:
            if attribute.name not in attribute_names:
                fix = context.did_you_mean(attribute.name, [*attribute_names, *block_labels])
                if attribute.name in block_labels:
                    fix = 'write it as a block, without "="'
                message = f"the attribute {quoted(attribute.name)} does not belong here"
                context.error("unknown-attribute", message, attribute.name_span, fix)
        known_blocks = []
        for block in blocks:
            wanted = block_labels.get(block.type)
            if wanted is None:
                fix = context.did_you_mean(block.type, [*attribute_names, *block_labels])
                if block.type in attribute_names:
                    fix = 'write it as an attribute, with "="'
                message = f"the block {quoted(block.type)} does not belong here"
                context.error("unknown-block", message, block.span, fix)
            elif wanted != len(block.labels):
                context.report(_wrong_labels(block.type, wanted, block.span).problem)
            else:
                known_blocks.append(block)
        return {a.name: a for a in attributes if a.name in attribute_names}, known_blocks

    def _afford(self, items: int) -> bool:
        try:
            self.scope.context.spend(_STEPS_PER_GENERATED_ITEM * items)
        except HclError as failure:
            self.scope.context.report(failure.at(Span(self.scope.source, 0, 0)).problem)
            return False
        return True

    def _expanded(self, blocks: list[Block], block_labels: Mapping[str, int]) -> list[Block]:
        expanded = []
        for block in blocks:
            if block.type != "dynamic":
                expanded.append(block)
                continue
            try:
                expanded += list(_generate(block, block_labels))
            except HclError as failure:
                self.scope.context.report(failure.at(block.span).problem)
        return expanded


def _wrong_labels(type_: str, wanted: int, span: Span) -> HclError:
    count = {0: "no label", 1: "one label"}.get(wanted, f"{wanted} labels")
    return error("wrong-labels", f"a {quoted(type_)} block takes {count}", span)


def _generate(dynamic: Block, block_labels: Mapping[str, int]) -> Iterator[Block]:
    """dynamic "type" { for_each = ...  iterator = name  labels = [...]  content { ... } }"""
    if len(dynamic.labels) != 1:
        raise _wrong_labels("dynamic", 1, dynamic.span)
    type_, outer = dynamic.labels[0], dynamic.body.scope
    if type_ not in block_labels:
        yield Block(type_, (), dynamic.span, dynamic.body)
        return
    names = ("for_each", "iterator", "labels") if block_labels[type_] else ("for_each", "iterator")
    settings, contents = dynamic.body.known_content(names, {"content": 0})
    if "for_each" not in settings:
        raise error("invalid-dynamic", 'a dynamic block needs "for_each"')
    if len(contents) != 1:
        raise error("invalid-dynamic", 'a dynamic block needs exactly one "content" block')
    iterator = keyword(settings["iterator"].unquoted()) if "iterator" in settings else type_
    if iterator is None:
        span = settings["iterator"].value_span
        raise error("invalid-dynamic", "the iterator must be one name, without quotes", span)
    label_expressions = _label_expressions(settings.get("labels"), type_, block_labels[type_])

    for binding in _iterations(settings["for_each"], dynamic):
        scope = outer.child()
        scope.names[iterator] = binding
        labels, volatile = [], False
        for expression in label_expressions:
            label = evaluate(expression, scope)
            if isinstance(label, Varying):
                volatile |= label.is_random
                label = label.first
            try:
                labels.append(to_string(label))
            except HclError as failure:
                raise failure.at(scope.span(expression)) from None
        yield Block(type_, labels, dynamic.span, contents[0].body.within(scope), volatile)


def _label_expressions(labels: Attribute | None, type_: str, wanted: int) -> list[Expression]:
    if labels is None:
        if wanted:
            message = f'a dynamic {quoted(type_)} block needs "labels"'
            raise error("invalid-dynamic", message, fix=f"add labels = [{type_}.key]")
        return []
    if not isinstance(labels.expression, TupleLiteral):
        message = '"labels" must be written out in square brackets'
        raise error("invalid-dynamic", message, labels.value_span)
    if len(labels.expression.items) != wanted:
        raise _wrong_labels(type_, wanted, labels.value_span)
    return labels.expression.items


def _iterations(for_each: Attribute, dynamic: Block) -> Iterator[Value | Varying]:
    """The iterator's value for each element."""
    result = evaluate(for_each.expression, for_each.scope)
    if isinstance(result, Varying) and result.guess:
        assert for_each.scope.context.stand_ins
        result = for_each.scope.context.stand_ins.to_iterate(result, dynamic.span)
    collection, other = (
        (result.first, result.second) if isinstance(result, Varying) else (result, None)
    )
    if not isinstance(collection, (Series, Keyed)):
        raise mismatch('a collection for "for_each"', collection).at(for_each.value_span)
    for_each.scope.context.spend(2 * _STEPS_PER_GENERATED_ITEM * len(collection))
    others = iter(entries(other) if isinstance(other, (Series, Keyed)) else ())
    for key, value in entries(collection):
        binding = Object({"key": key, "value": value})
        if isinstance(result, Varying):
            other_key, other_value = next(others, (None, None))
            second = Object({"key": other_key, "value": other_value})
            yield Varying(binding, second, result.guess, result.is_random)
        else:
            yield binding
