"""Attributes and blocks of the native syntax."""

import re
from typing import NamedTuple, TypeAlias

from meshplan_server.base.patterns import any_number_of
from meshplan_server.base.source import Source

from .context import Context, Expression
from .expression_parser import ExpressionParser
from .expressions import Literal
from .problems import error, quoted
from .scanner import END, NAME, NEWLINE, PLAIN_STRING
from .text import normalized

# Most lines of a job are one of three simple kinds, which one match reads whole. Whatever this
# pattern passes over is read token by token, with the same result.
_PLAIN = r"[ !#&-\[\]-~]*+"  # printable ASCII but for the four characters " $ % \
_COMMENTS = any_number_of(r"#[^\n]*+[ \t\n]*+")
_SIMPLE_LINE = re.compile(
    rf"[ \t\n]*+{_COMMENTS}(?:([a-zA-Z_][\w-]*+) *+(?:"
    rf'= *+(?:"({_PLAIN})"|([0-9]{{1,18}})|(true|false))'
    rf'|(?:"({_PLAIN})" *+)?(\{{)'
    r")|(\}))\r?\n",
    re.ASCII,
)
_STRING, _INTEGER, _BOOL, _LABEL, _OPENING, _CLOSING = range(2, 8)  # the groups above


class AttributeNode(NamedTuple):
    name: str
    start: int
    name_end: int
    expression: Expression


class BlockNode(NamedTuple):
    """`start` and `end` enclose the header: the type and the labels."""

    type: str
    labels: list[str]
    start: int
    end: int
    body: "BodyNode"


BodyNode: TypeAlias = tuple[dict[str, AttributeNode], list[BlockNode]]


class BodyParser(ExpressionParser):
    """Between the items of a body there is no current token, only the offset `end`."""

    def __init__(self, source: Source, context: Context) -> None:
        super().__init__(source, context)
        self.context = context

    def file(self) -> BodyNode:
        """file = BOM? body"""
        self.end = int(self.text.startswith("\ufeff"))
        return self._body(None)

    def _body(self, opening: int | None) -> BodyNode:
        """body = ((attribute | block) NEWLINE)*

        Given the offset of a block's opening brace, also reads its closing line.
        """
        attributes: dict[str, AttributeNode] = {}
        blocks: list[BlockNode] = []
        text, match, budget = self.text, _SIMPLE_LINE.match, self.budget
        while True:
            budget.items_left -= 1
            line = match(text, self.end) if budget.items_left > 0 else None
            kind = line.lastindex if line else None
            item: AttributeNode | BlockNode
            if line is None or (kind == _CLOSING and opening is None):
                self.skip_blank_lines()
                self.count(0)
                if self.kind != NAME:
                    self._end_of_body(opening)
                    return attributes, blocks
                item = self._item()
                if isinstance(item, BlockNode):
                    blocks.append(item)
                    continue
            else:
                self.end = line.end()
                if kind == _CLOSING:
                    budget.items_left += 1
                    return attributes, blocks
                start, end = line.span(1)
                if kind == _OPENING:
                    label, labels = line[_LABEL], []
                    if label is not None:
                        labels, end = [label], line.end(_LABEL) + 1
                    self.start = start
                    self.descend()
                    body = self._body(line.start(_OPENING))
                    self.depth -= 1
                    blocks.append(BlockNode(line[1], labels, start, end, body))
                    continue
                if kind == _STRING:
                    value = Literal(line.start(_STRING) - 1, line.end(_STRING) + 1, line[_STRING])
                elif kind == _INTEGER:
                    value = Literal(line.start(_INTEGER), line.end(_INTEGER), int(line[_INTEGER]))
                else:
                    value = Literal(line.start(_BOOL), line.end(_BOOL), line[_BOOL] == "true")
                item = AttributeNode(line[1], start, end, value)
            if attributes.setdefault(item.name, item) is not item:
                message = f"{quoted(item.name)} is set twice in one block"
                span = self.span(item.start, item.name_end)
                self.count(2)
                self.context.error("duplicate-attribute", message, span, "remove one of the two")

    def _end_of_body(self, opening: int | None) -> None:
        if opening is not None and self.kind == END:
            span = self.span(opening, opening + 1)
            raise error("syntax", "this block is never closed", span, 'add the missing "}"')
        if opening is not None and self.accept("}"):
            self._end_of_line("the block")
        elif self.kind != END:
            fix = 'remove the extra "}"' if self.token == "}" else ""
            if self.token.startswith('"'):
                fix = 'names in a block cannot be quoted; for such keys write env = { "a.b" = ... }'
            raise self.expected("the name of an attribute or a block", fix)

    def _end_of_line(self, after: str) -> None:
        if self.kind not in (NEWLINE, END):
            fix = "remove the comma" if self.token == "," else ""
            raise self.expected(f"a new line after {after}", fix)

    def _item(self) -> AttributeNode | BlockNode:
        """attribute = name "=" expression"""
        name, start, end = self.token, self.start, self.end
        self.advance()
        if not self.accept("="):
            return self._block(name, start, end)
        attribute = AttributeNode(name, start, end, self.expression())
        self._end_of_line("the attribute")
        return attribute

    def _block(self, type_: str, start: int, end: int) -> BlockNode:
        """block = name label* "{" (NEWLINE body | attribute?) "}" """
        depth = self.depth
        labels: list[str] = []
        while self.token != "{":
            self.descend()  # in a free-form body each label is a level of the value
            label, end = self._label(bool(labels))
            labels.append(label)
        self.depth = max(depth, self.depth - 1)
        opening = self.start
        self.count()
        self.descend()
        self.advance()
        body = self._body(opening) if self.kind in (NEWLINE, END) else self._one_line_body()
        self.depth = depth
        return BlockNode(type_, labels, start, end, body)

    def _label(self, follows_label: bool) -> tuple[str, int]:
        """label = name | string. Returns its text and the offset of its end."""
        self.count()
        token, end = self.token, self.end
        if self.kind in (NAME, PLAIN_STRING):
            self.advance()
            return token.strip('"'), end
        if token != '"':
            fix = 'put the "{" on the line of the block\'s name' if self.kind == NEWLINE else ""
            if token == "." and not follows_label:
                fix = 'names in a block cannot hold dots; write meta = { "a.b" = ... }'
            raise self.expected('"{"' if follows_label else '"=" or "{"', fix)
        label = self.quoted_template()
        if not isinstance(label, Literal):
            fix = 'use a dynamic block with "labels", or set "name" inside the block'
            span = self.span(label.start, label.end)
            raise error("syntax", 'a label cannot hold "${...}" or "%{...}"', span, fix)
        return normalized(str(label.value)), label.end

    def _one_line_body(self) -> BodyNode:
        attributes = {}
        fix = "a block on one line holds at most one attribute; put each item on its own line"
        if self.token != "}":
            start, end = self.start, self.end
            name = self.name('the name of an attribute, or "}"')
            self.expect("=", fix)
            attributes[name] = AttributeNode(name, start, end, self.expression())
        self.expect("}", fix)
        self._end_of_line("the block")
        return attributes, []
