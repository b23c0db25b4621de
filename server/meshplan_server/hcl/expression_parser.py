"""Expressions of the native syntax. Each method is one rule of the grammar."""

from . import numbers
from .calls import Call, keyword
from .context import Expression
from .expressions import For, Invalid, Literal, Loop, ObjectLiteral, TupleLiteral, Wrapped
from .operators import PRECEDENCE, Chain, Conditional, Unary
from .problems import HclError
from .references import GetAttribute, Index, Reference, Splat, Step, Traversal
from .scanner import END, NAME, NEWLINE, NUMBER, PLAIN_STRING
from .template_parser import TemplateParser
from .text import normalized

CONSTANTS = {"true": True, "false": False, "null": None}


class ExpressionParser(TemplateParser):
    """Each rule starts on its first token and ends on the token after its last."""

    def whole_expression(self) -> Expression:
        """A text that is one expression and nothing else."""
        self.open_bracket(skips_newlines=True)
        node = self.expression()
        if self.kind != END:
            raise self.expected("the end of the expression")
        return node

    def expression(self) -> Expression:
        """expression = operation ("?" expression ":" expression)?"""
        self.descend()
        node = self._operand()
        if self.token in PRECEDENCE:
            node = self._operation(node, 1)
        if self.accept("?"):
            then = self.expression()
            self.expect(":")
            node = Conditional(node, then, self.expression())
        self.depth -= 1
        return node

    def _operation(self, first: Expression, lowest: int) -> Expression:
        """operation = operand (operator operand)*, with operators of at least this precedence"""
        self.descend()
        rest = []
        while (level := PRECEDENCE.get(self.token, 0)) >= lowest:
            symbol = self.token
            self.advance()
            operand = self._operand()
            if PRECEDENCE.get(self.token, 0) > level:
                operand = self._operation(operand, level + 1)
            rest.append((symbol, operand))
        self.depth -= 1
        return Chain(first, rest)

    def _operand(self) -> Expression:
        """operand = ("-" | "!") operand | term step*"""
        self.count(2)
        if self.kind == NAME:
            return self._named()
        if self.token in ("-", "!"):
            start, symbol = self.origin + self.start, self.token
            self.descend()
            self.advance()
            unary = Unary(start, symbol, self._operand())
            self.depth -= 1
            return unary
        return self._with_steps(self._term())

    def _with_steps(self, node: Expression) -> Expression:
        return Traversal(node, self._steps()) if self.token in (".", "[") else node

    def _term(self) -> Expression:
        """term = string | heredoc | number | tuple | object | "(" expression ")" """
        start, token = self.origin + self.start, self.token
        if self.kind == PLAIN_STRING:
            self.advance()
            return Literal(start, start + len(token), normalized(token[1:-1]))
        if self.kind == NUMBER:
            return self._number()
        if token == '"':
            return self.quoted_template()
        if token == "[":
            return self._tuple()
        if token == "{":
            return self._object()
        if token in ("<<", "<<-"):
            return self.heredoc()
        if token == "(":
            outer = self.open_bracket(skips_newlines=True)
            inner = self.expression()
            return Wrapped(start, self.close_bracket(")", outer), inner)
        raise self.expected("a value", 'put "${...}" in quotes' if token == "$" else "")

    def _number(self) -> Literal:
        span = self.span(self.start, self.end)
        try:
            value = numbers.parse(self.token)
        except HclError as failure:
            raise failure.at(span) from None
        if value is None:
            raise self.mistake("this is not a number", "put a version or an address in quotes")
        if not self.token.isdigit():
            self.count(2)
        self.advance()
        return Literal(span.start, span.end, value)

    def _named(self) -> Expression:
        """named = (call | "true" | "false" | "null" | name) step*"""
        start, end, name = self.origin + self.start, self.origin + self.end, self.token
        self.advance()
        if self.token in ("(", "::"):
            return self._with_steps(self._call(start, name))
        if name in CONSTANTS:
            return self._with_steps(Literal(start, end, CONSTANTS[name]))
        steps = self._steps()
        constant = 0
        for step in steps:
            if isinstance(step, Splat) or (
                isinstance(step, Index) and type(step.key) is not Literal
            ):
                break
            constant, end = constant + 1, step.end
        written = self.text[start - self.origin : end - self.origin]
        reference = Reference(start, written, name, steps[:constant])
        return Traversal(reference, steps[constant:]) if constant < len(steps) else reference

    def _call(self, start: int, name: str) -> Call:
        """call = name ("::" name)* "(" (expression ("," expression)* ("," | "...")?)? ")" """
        names = [name]
        while self.accept("::"):
            self.count()
            names.append(self.name("the name of a function"))
        if self.token != "(":
            raise self.expected('"("')
        outer = self.open_bracket(skips_newlines=True)
        arguments = []
        expands_last = False
        while self.token != ")":
            arguments.append(self.expression())
            expands_last = self.accept("...")
            if expands_last or not self.accept(","):
                break
        end = self.close_bracket(")", outer, '")"' if expands_last else '"," or ")"')
        return Call(start, end, "::".join(names), arguments, expands_last)

    def _steps(self) -> list[Step]:
        """step = "." member | "." "*" ("." member)* | "[" expression "]" | "[" "*" "]" step*"""
        steps: list[Step] = []
        into = steps  # an attribute splat takes the dotted steps that follow it
        while self.token in (".", "["):
            self.count()
            start = self.origin + self.start
            if self.accept("."):
                if self.token == "*" and into is steps:
                    into = []
                    steps.append(Splat(start, self.origin + self.end, into))
                    self.advance()
                else:
                    into.append(self._member(start))
                    steps[-1].end = into[-1].end
                continue
            into = steps
            outer = self.open_bracket(skips_newlines=True)
            if self.accept("*"):
                end = self.close_bracket("]", outer)
                self.descend()
                rest = self._steps()
                self.depth -= 1
                steps.append(Splat(start, rest[-1].end if rest else end, rest))
            else:
                key = self.expression()
                steps.append(Index(start, self.close_bracket("]", outer), key))
        return steps

    def _member(self, start: int) -> Step:
        """member = name | digits"""
        end = self.origin + self.end
        if self.kind == NUMBER and "." not in self.token:
            return Index(start, end, self._number())
        if self.kind == NUMBER:
            raise self.mistake("two indexes cannot be joined by a dot", "write them as [0][1]")
        return GetAttribute(start, end, normalized(self.name('a name after "."')))

    def _tuple(self) -> Expression:
        """tuple = "[" (for | expression ("," expression)* ","?)? "]" """
        start = self.origin + self.start
        outer = self.open_bracket(skips_newlines=True)
        if self.token == "for":
            return self._for(start, "]", outer)
        items = []
        while self.token != "]":
            items.append(self.expression())
            if not self.accept(","):
                break
        return TupleLiteral(start, self.close_bracket("]", outer, '"," or "]"'), items)

    def _object(self) -> Expression:
        """object = "{" (for | (key ("=" | ":") expression ("," | NEWLINE))*) "}" """
        start = self.origin + self.start
        outer = self.open_bracket(skips_newlines=False)
        if self.token == "for":
            self.skips_newlines = True
            return self._for(start, "}", outer)
        pairs = []
        while self.token != "}":
            key = self._key()
            if not (self.accept("=") or self.accept(":")):
                raise self.expected('"=" after the key')
            pairs.append((key, self.expression()))
            if self.token != "," and self.kind != NEWLINE:
                break
            self.skip_blank_lines()
        return ObjectLiteral(start, self.close_bracket("}", outer, '",", a new line or "}"'), pairs)

    def _key(self) -> Expression:
        """key = name | expression"""
        first = self.token
        key = self.expression()
        if keyword(key) or (first in CONSTANTS and isinstance(key, Literal)):
            return Literal(key.start, key.end, normalized(first))
        if isinstance(key, Reference):
            fix = "put the key in quotes, or in parentheses if it is a reference"
            return Invalid(key.start, key.end, "a key with a dot or an index is ambiguous", fix)
        return key

    def _for(self, start: int, closer: str, outer: bool) -> For:
        """for = loop ":" (expression "=>")? expression "..."? ("if" expression)?"""
        loop = self.loop()
        self.expect(":")
        key, item, groups = None, self.expression(), False
        if closer == "}":
            self.expect("=>")
            key, item, groups = item, self.expression(), self.accept("...")
        condition = self.expression() if self.accept("if") else None
        return For(start, self.close_bracket(closer, outer), loop, key, item, groups, condition)

    def loop(self) -> Loop:
        """loop = "for" (name ",")? name "in" expression"""
        self.advance()
        key_name, value_name = None, self.name('a name after "for"')
        if self.accept(","):
            key_name, value_name = value_name, self.name('a name after ","')
        self.expect("in")
        return Loop(key_name, value_name, self.expression())
