"""A body in HCL's JSON syntax, where only the reader's schema tells a block from an attribute."""

from collections.abc import Iterator, Mapping, Sequence

from .bodies import Attribute, Block, Body
from .body_parser import AttributeNode
from .context import Expression
from .expressions import Literal, TupleLiteral
from .json_parser import JsonObject, JsonString
from .problems import quoted

_COMMENT = "//"


class JsonBody(Body):
    is_json = True

    _node: Expression

    def written(self, block_labels: Mapping[str, int]) -> tuple[list[Attribute], list[Block]]:
        attributes: dict[str, Attribute] = {}
        blocks: list[Block] = []
        for key, node in self._members(self._node):
            wanted = 1 if key.text == "dynamic" else block_labels.get(key.text)
            if wanted is None:
                self._add(attributes, key, node)
            else:
                blocks += self._blocks(key.text, [], key, node, wanted)
        return list(attributes.values()), blocks

    def assignments(self) -> Sequence[Attribute]:
        attributes: dict[str, Attribute] = {}
        if not isinstance(self._node, JsonObject):
            self._expected("a JSON object", self._node)
        else:
            for key, node in self._members(self._node):
                self._add(attributes, key, node)
        return list(attributes.values())

    def _add(self, attributes: dict[str, Attribute], key: JsonString, node: Expression) -> None:
        if key.text in attributes:
            message = f"{quoted(key.text)} is set twice in one block"
            self.scope.context.error("duplicate-attribute", message, self.scope.span(key))
        elif key.text != _COMMENT:
            attribute = AttributeNode(key.text, key.start, key.end, node)
            attributes[key.text] = Attribute(attribute, self.scope)

    def _members(self, node: Expression) -> list[tuple[JsonString, Expression]]:
        """The members of an object, or of all the objects in an array."""
        members = []
        for part in self._alternatives(node):
            if not isinstance(part, JsonObject):
                self._expected("a JSON object", part)
            elif not self.scope.names or self._afford(len(part.members)):
                members += part.members
        return members

    def _alternatives(self, node: Expression) -> list[Expression]:
        if isinstance(node, TupleLiteral):
            return node.items if not self.scope.names or self._afford(len(node.items)) else []
        return [] if isinstance(node, Literal) and node.value is None else [node]

    def _blocks(
        self, type_: str, labels: list[str], key: JsonString, node: Expression, wanted: int
    ) -> Iterator[Block]:
        """Each label is one level of keys. After the last, an array stands for several blocks."""
        if len(labels) == wanted:
            for body in self._alternatives(node):
                yield Block(type_, labels, self.scope.span(key), JsonBody(body, self.scope))
            return
        members = self._members(node)
        if not members:
            self._expected(f"an object whose keys are labels of {quoted(type_)} blocks", node)
        for label, inner in members:
            yield from self._blocks(type_, [*labels, label.text], label, inner, wanted)

    def _expected(self, wanted: str, node: Expression) -> None:
        self.scope.context.error("syntax", f"expected {wanted}", self.scope.span(node))
