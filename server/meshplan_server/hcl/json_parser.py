"""JSON with positions and repeated keys, which HCL's JSON syntax needs and `json` drops."""

import json
import re

from meshplan_server.base.patterns import any_number_of

from . import numbers
from .context import Expression, Scope
from .conversion import to_string
from .expression_parser import CONSTANTS, ExpressionParser
from .expressions import Literal, ObjectLiteral, TupleLiteral, evaluate_as
from .problems import error
from .scanner import END, NAME, NUMBER, PLAIN_STRING, SYMBOL, Scanner
from .text import normalized
from .values import Object, Value

# The groups are in the order of the scanner's token kinds. JSON has no NEWLINE.
_STRING_TEXT = any_number_of(r'[^"\\\0-\x1f]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4}')
_TOKEN = (
    r"[ \t\r\n]*+(?:([a-zA-Z]++)"
    rf'|("{_STRING_TEXT}")'
    r"|(-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:[eE][+-]?[0-9]++)?)"
    r"|((?!))|((?s:.))|(\Z))"
)


def decode_string(token: str) -> str:
    """The text of a well-formed JSON string. As in Go, half a surrogate pair becomes U+FFFD."""
    return re.sub("[\ud800-\udfff]", "\ufffd", json.loads(token))


class JsonString(Expression):
    """A template, except where only constants are allowed. It is parsed when first needed."""

    def __init__(self, start: int, end: int, text: str, depth: int) -> None:
        self.start, self.end, self.text, self.depth = start, end, text, depth
        self._template: Expression | None = None

    def parser(self, scope: Scope) -> ExpressionParser:
        scope.context.spend(25 + (len(self.text) >> 4))
        parser = ExpressionParser(scope.source, scope.context, self.text, self.start + 1)
        parser.depth = self.depth
        return parser

    def template(self, scope: Scope) -> Expression:
        if self._template is None:
            self._template = self.parser(scope).bare_template()
        return self._template

    def evaluate(self, scope: Scope) -> Value:
        if scope.is_constant or ("${" not in self.text and "%{" not in self.text):
            scope.context.spend(1 + (len(self.text) >> 6))
            return normalized(self.text)
        return self.template(scope).evaluate(scope)


class JsonObject(ObjectLiteral):
    """Either a value, in which a key may not repeat, or a body, in which it may."""

    def __init__(self, start: int, end: int, members: list[tuple[JsonString, Expression]]) -> None:
        super().__init__(start, end, list(members))
        self.members = members

    def evaluate(self, scope: Scope) -> Value:
        scope.context.spend(5 + 2 * len(self.members))
        attributes: dict[str, Value] = {}
        for key, item in self.members:
            name = evaluate_as(to_string, key, scope)
            if name in attributes:
                raise error("duplicate-key", "this key is given twice", scope.span(key))
            attributes[name] = item.evaluate(scope)
        return Object(attributes)


class JsonParser(Scanner):
    def file(self) -> Expression:
        """file = value"""
        self._tokens = re.compile(_TOKEN).finditer(self.text)
        self.advance()
        root = self._value()
        if self.kind != END:
            raise self.expected("the end of the JSON text")
        return root

    def advance(self) -> None:
        found = next(self._tokens)
        self.kind = found.lastindex or END
        self.token = found[self.kind]
        self.start, self.end = found.span(self.kind)
        if self.kind == SYMBOL and self.token == '"':
            raise self.mistake(
                "this string is not closed, or has a bad escape or control character"
            )

    def _value(self) -> Expression:
        """value = object | array | string | number | "true" | "false" | "null" """
        self.count(2 if self.token in ("{", "[") else 1)
        if self.kind == PLAIN_STRING:
            return self._string()
        if self.token in ("{", "["):
            self.descend()
            node = self._object() if self.token == "{" else self._array()
            self.depth -= 1
        elif self.kind == NUMBER:
            self.count(0 if self.token.isdigit() else 2)
            node = Literal(self.start, self.end, numbers.parse(self.token))
        elif self.kind == NAME and self.token in CONSTANTS:
            node = Literal(self.start, self.end, CONSTANTS[self.token])
        else:
            raise self.expected("a JSON value")
        self.advance()
        return node

    def _string(self) -> JsonString:
        node = JsonString(self.start, self.end, decode_string(self.token), self.depth)
        self.advance()
        return node

    def _object(self) -> Expression:
        """object = "{" (string ":" value ("," string ":" value)*)? "}" """
        start = self.start
        members: list[tuple[JsonString, Expression]] = []
        self.advance()
        while self._has_next("}", bool(members)):
            if self.kind != PLAIN_STRING:
                raise self.expected("a key in double quotes")
            key = self._string()
            self.expect(":")
            members.append((key, self._value()))
        return JsonObject(start, self.end, members)

    def _array(self) -> Expression:
        """array = "[" (value ("," value)*)? "]" """
        start = self.start
        items: list[Expression] = []
        self.advance()
        while self._has_next("]", bool(items)):
            items.append(self._value())
        return TupleLiteral(start, self.end, items)

    def _has_next(self, closer: str, needs_comma: bool) -> bool:
        if self.token == closer:
            return False
        if needs_comma and not self.accept(","):
            raise self.expected(f'"," or "{closer}"')
        if self.token == closer:
            raise self.expected("another item", "JSON allows no comma after the last item")
        return True
