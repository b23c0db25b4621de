"""Parses the structure of a template: its blocks and definitions."""

from ..base.text import WHITE_SPACE
from ..nomad.versions import Version, holds
from . import catalogue
from .errors import TemplateError, named
from .lexer import Lexer, Token
from .nodes import MAIN, Action, Arm, Body, Choice, Include, Jump, Node, Range, Text, Tree
from .pipelines import PipelineParser
from .scope import Scope


class Parser(PipelineParser):
    def __init__(self, lexer: Lexer, version: Version) -> None:
        super().__init__(version)
        self._pieces = lexer.pieces()
        self._bodies: dict[str, Body] = {}
        self._blank: set[str] = set()
        self._open_ranges = 0

    def tree(self) -> Tree:
        body, stop = self._nodes(at_top=True)
        if stop:
            raise TemplateError(stop.offset, f'"{stop.kind}" belongs to no "if", "with" or "range"')
        self._define(0, MAIN, body)
        return Tree(self._bodies, frozenset(self.reassigned))

    def _nodes(self, *, at_top: bool) -> tuple[Body, Token | None]:
        """Nodes up to an `else`, an `end` or the end of the text; and which of them it was."""
        nodes: list[Node] = []
        for piece in self._pieces:
            if isinstance(piece, Text):
                nodes.append(piece)
                continue
            self.start(piece)
            kind = self.peek().kind
            if kind in ("else", "end"):
                return tuple(nodes), self.take()
            if kind == "define" and at_top:
                self._definition(self.take())
            else:
                nodes.append(self._node(piece.offset, kind))
        return tuple(nodes), None

    def _node(self, offset: int, kind: str) -> Node:
        if kind in ("if", "with"):
            return self._choice(self.take())
        if kind == "range":
            return self._range(self.take())
        if kind in ("break", "continue"):
            return self._jump(self.take())
        if kind in ("template", "block"):
            return self._include(self.take())
        if kind == "define":
            raise TemplateError(offset, '"define" cannot stand inside another block')
        return Action(offset, self.pipeline())

    def _body(self, opening: Token) -> tuple[Body, Token]:
        self.descend(opening.offset)
        body, stop = self._nodes(at_top=False)
        self.ascend()
        if stop is None:
            raise TemplateError(opening.offset, f'this "{opening.kind}" has no "end"')
        if stop.kind == "end":
            self.close("end")
        return body, stop

    def _last_body(self, opening: Token) -> Body:
        body, stop = self._body(opening)
        if stop.kind == "else":
            raise TemplateError(stop.offset, f'this "else" is one too many for "{opening.kind}"')
        return body

    def _otherwise(self, opening: Token, stop: Token) -> Body:
        if stop.kind == "end":
            return ()
        if (token := self.peek()).kind in ("if", "with"):
            message = f'"else {token.kind}" cannot follow "{opening.kind}"'
            if token.kind == opening.kind:
                message = f'"else with" needs Nomad {catalogue.ELSE_WITH.rstrip("-")} or later'
            fix = f'write "else" and "{token.kind}" as two actions, and add an "end"'
            raise TemplateError(token.offset, message, fix)
        self.close("else")
        return self._last_body(opening)

    def _choice(self, opening: Token) -> Choice:
        """choice = keyword pipeline body {"else" keyword pipeline body} ["else" body] "end" """
        mark, keyword, offset = self.scope.mark(), opening.kind, opening.offset
        arms = []
        while True:
            condition = self.pipeline(keyword)
            body, stop = self._body(opening)
            arms.append(Arm(offset, condition, body))
            if stop.kind == "end" or self.peek().kind != keyword:
                break
            if keyword == "with" and not holds(catalogue.ELSE_WITH, self.version):
                break
            offset = self.take().offset
        otherwise = self._otherwise(opening, stop)
        self.scope.leave(mark)
        return Choice(opening.offset, keyword, tuple(arms), otherwise)

    def _range(self, opening: Token) -> Range:
        """range = "range" pipeline body ["else" body] "end" """
        mark = self.scope.mark()
        pipeline = self.pipeline("range")
        self._open_ranges += 1
        body, stop = self._body(opening)
        self._open_ranges -= 1
        otherwise = self._otherwise(opening, stop)
        self.scope.leave(mark)
        return Range(opening.offset, pipeline, body, otherwise)

    def _jump(self, token: Token) -> Jump:
        self.close(token.kind)
        if not self._open_ranges:
            raise TemplateError(token.offset, f'"{token.kind}" stands outside any "range"')
        return Jump(token.offset, token.kind)

    def _include(self, opening: Token) -> Include:
        """include = "template" string [pipeline] | "block" string pipeline body "end" """
        name = self._name()
        if opening.kind == "template" and self.peek().kind == "close":
            return Include(opening.offset, name, None)
        pipeline = self.pipeline(opening.kind)
        if opening.kind == "block":
            self._named_body(opening, name)
        return Include(opening.offset, name, pipeline)

    def _definition(self, opening: Token) -> None:
        """definition = "define" string body "end" """
        name = self._name()
        self.close("define")
        self._named_body(opening, name)

    def _name(self) -> str:
        name = self.peek().value
        if not isinstance(name, str):
            raise self.unexpected("where a template's name in quotes belongs")
        self.take()
        return name

    def _named_body(self, opening: Token, name: str) -> None:
        """A named template sees neither the variables nor the loops around it."""
        outer = self.scope, self._open_ranges
        self.scope, self._open_ranges = Scope(None), 0
        self._define(opening.offset, name, self._last_body(opening))
        self.scope, self._open_ranges = outer

    def _define(self, offset: int, name: str, body: Body) -> None:
        """A blank body neither replaces another nor clashes with it."""
        blank = all(isinstance(node, Text) and not node.text.strip(WHITE_SPACE) for node in body)
        if name not in self._bodies or name in self._blank:
            self._bodies[name] = body
            self._blank.discard(name)
            if blank:
                self._blank.add(name)
        elif not blank:
            raise TemplateError(offset, f"{named('template', name)} is defined twice")
