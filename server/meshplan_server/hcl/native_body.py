"""A body in the native syntax."""

from collections.abc import Mapping, Sequence

from meshplan_server.base.source import Span

from .bodies import Attribute, Block, Body
from .body_parser import AttributeNode, BlockNode, BodyNode
from .context import Expression
from .expressions import Literal, ObjectLiteral, TupleLiteral
from .problems import HclError, quoted
from .text import normalized


class NativeBody(Body):
    _node: BodyNode

    def written(self, block_labels: Mapping[str, int]) -> tuple[list[Attribute], list[Block]]:
        scope = self.scope
        attributes, blocks = self._node
        if scope.names and not self._afford(len(attributes) + len(blocks)):
            return [], []
        return (
            [Attribute(node, scope) for node in attributes.values()],
            [Block(b.type, b.labels, scope.span(b), NativeBody(b.body, scope)) for b in blocks],
        )

    def assignments(self) -> Sequence[Attribute]:
        attributes, blocks = self.written({})
        for block in blocks:
            message = f"only attributes belong here, not the block {quoted(block.type)}"
            self.scope.context.error("unknown-block", message, block.span, 'assign it with "="')
        return attributes

    def attributes(self) -> Sequence[Attribute]:
        try:
            return [Attribute(node, self.scope) for node in self._as_attributes(self._node)]
        except HclError as failure:
            self.scope.context.report(failure.at(Span(self.scope.source, 0, 0)).problem)
            return ()

    def _as_attributes(self, body: BodyNode) -> list[AttributeNode]:
        """Rewrites a body so that the blocks of each type are one attribute: a list of objects."""
        attributes, blocks = body
        if blocks or self.scope.names:
            self.scope.context.spend(10 * len(attributes) + 20 * len(blocks))
        by_type: dict[str, list[BlockNode]] = {}
        for block in blocks:
            by_type.setdefault(block.type, []).append(block)
        nodes = [_wrapped(node) for node in attributes.values() if node.name not in by_type]
        for type_, alike in by_type.items():
            first = alike[0]
            self._warn_of_surprises(first, attributes.get(type_))
            objects = TupleLiteral(first.start, first.end, [self._as_object(b) for b in alike])
            nodes.append(AttributeNode(type_, first.start, first.start + len(type_), objects))
        return sorted(nodes, key=lambda node: node.start)

    def _as_object(self, block: BlockNode) -> Expression:
        start, end = block.start, block.end
        pairs: list[tuple[Expression, Expression]] = [
            (Literal(start, end, normalized(node.name)), node.expression)
            for node in self._as_attributes(block.body)
        ]
        result = ObjectLiteral(start, end, pairs)
        for label in reversed(block.labels):
            key = Literal(start, end, normalized(label))
            result = ObjectLiteral(start, end, [(key, TupleLiteral(start, end, [result]))])
        return result

    def _warn_of_surprises(self, block: BlockNode, hidden: AttributeNode | None) -> None:
        context, source = self.scope.context, self.scope.source
        if block.type == "dynamic" and "for_each" in block.body[0]:
            context.warn(
                "dynamic-not-expanded",
                'Nomad does not expand a dynamic block here; it passes on a key named "dynamic"',
                self.scope.span(block),
                "build the value with a for expression: name = [for x in ... : { ... }]",
            )
        if hidden:
            context.warn(
                "attribute-overridden",
                f"Nomad ignores this attribute, because a block is also named {quoted(block.type)}",
                Span(source, hidden.start, hidden.name_end),
                "keep either the attribute or the block",
            )


def _wrapped(node: AttributeNode) -> AttributeNode:
    """`name = { ... }` is read like the block `name { ... }`, as a list of one object."""
    literal = node.expression
    if not isinstance(literal, ObjectLiteral):
        return node
    wrapper = TupleLiteral(literal.start, literal.end, [literal])
    return node._replace(expression=wrapper)
