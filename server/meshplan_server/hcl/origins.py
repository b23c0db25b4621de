"""Follows a character of a string back to where it is written, in whichever file that is."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from meshplan_server.base.escapes import Alignment, word_at
from meshplan_server.base.source import Source, Span

from .calls import Call
from .context import Context, Expression, Scope
from .conversion import to_bool, to_string
from .expressions import (
    ForDirective,
    IfDirective,
    Literal,
    ObjectLiteral,
    Template,
    TupleLiteral,
    Wrapped,
)
from .files import clean_path
from .json_parser import JsonString
from .operators import Conditional
from .problems import HclError
from .references import Reference
from .values import Object, Series, Value
from .written_text import WrittenText, reread

_TRIM_THE_END = ("chomp", "trimsuffix")
_TRIM_THE_START = ("trim", "trimprefix", "trimspace")
_MOST_STEPS = 1000


class _Bound(NamedTuple):
    node: Expression
    scope: Scope


class _Parts(NamedTuple):
    """What a string is made of, and the offset in it at which each part starts."""

    parts: list[_Bound]
    starts: list[int]


class Origins:
    """Evaluates again what it needs, within what is left of the document's budget."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._parts: dict[_Bound, _Parts] = {}
        self._files: dict[str, tuple[Source, Alignment]] = {}
        self._definitions: dict[int, _Bound] | None = None

    def span(self, expression: Expression, scope: Scope, offset: int) -> Span | None:
        """None if the text is computed, or comes from the command line."""
        self._context.discarding += 1  # its warnings have been given
        try:
            return self._follow(_Bound(expression, scope), offset)
        except HclError:
            return None
        finally:
            self._context.discarding -= 1

    def _follow(self, here: _Bound, offset: int) -> Span | None:
        for _ in range(_MOST_STEPS):
            node, scope = here
            if isinstance(node, WrittenText):
                return word_at(scope.source, node.position(offset))
            if isinstance(node, Call) and node.name == "file" and not node.expands_last:
                return self._in_file(node, scope, offset)
            if isinstance(node, Reference) and node.root not in ("var", "local", *scope.names):
                return scope.span(node)  # left for the client, as it is written
            if here not in self._parts:
                self._parts[here] = self._split(node, scope)
            parts, starts = self._parts[here]
            if not parts:
                break
            index = max(bisect_right(starts, offset) - 1, 0)
            here, offset = parts[index], offset - starts[index]
        return None

    def _in_file(self, call: Call, scope: Scope, offset: int) -> Span | None:
        path = clean_path(to_string(call.arguments[0].evaluate(scope)))
        if path not in self._files:
            files = self._context.files
            source = Source(path, ((files and files.read(path)) or b"").decode())
            text = to_string(call.evaluate(scope))
            self._files[path] = source, Alignment(text, source.text, 0, len(source.text))
        source, alignment = self._files[path]
        return word_at(source, alignment.position(offset))

    def _split(self, node: Expression, scope: Scope) -> _Parts:
        if isinstance(node, Template) and not _has_bare_text(node):
            return _joined(_Bound(part, scope) for part in node.parts if not isinstance(part, str))
        if isinstance(node, ForDirective):
            scopes = node.loop.scopes(scope)
            return _joined(_Bound(node.content, inner.child()) for inner in scopes)
        if isinstance(node, Call) and node.name in _TRIM_THE_START + _TRIM_THE_END:
            whole, rest = (to_string(one.evaluate(scope)) for one in (node.arguments[0], node))
            cut = whole.find(rest) if node.name in _TRIM_THE_START else 0
            return _Parts([_Bound(node.arguments[0], scope)], [-cut])
        if isinstance(node, (Literal, Template, JsonString)):
            inner = reread(node, scope)
            # Inside a JSON string the offsets of a nested string are not those of the file.
            if inner and isinstance(node, Literal) and inner.evaluate(scope) != node.value:
                inner = None
        elif isinstance(node, (IfDirective, Conditional)):
            inner = node.then if to_bool(node.condition.evaluate(scope)) else node.otherwise
        elif isinstance(node, Wrapped):
            inner = node.inner
        else:
            definition = self._definition(node.evaluate(scope))
            is_known = definition and definition.node is not node
            return _Parts([definition] if definition and is_known else [], [0])
        return _Parts([_Bound(inner, scope)] if inner else [], [0])

    def _definition(self, value: Value) -> _Bound | None:
        """A string stays the same object on its way through names, collections and loops."""
        if self._definitions is None:
            self._definitions = {}
            for expression, scope, result in self._context.evaluated:
                for node, text in _strings(expression, result):
                    self._definitions.setdefault(id(text), _Bound(node, scope))
        return self._definitions.get(id(value))


def _has_bare_text(node: str | Expression) -> bool:
    """Whether a template has to be read again to learn where its text is."""
    if isinstance(node, Template):
        return any(map(_has_bare_text, node.parts))
    if isinstance(node, IfDirective):
        return _has_bare_text(node.then) or _has_bare_text(node.otherwise)
    return _has_bare_text(node.content) if isinstance(node, ForDirective) else isinstance(node, str)


def _joined(parts: Iterable[_Bound]) -> _Parts:
    lengths = {part: len(to_string(part.node.evaluate(part.scope))) for part in parts}
    kept = [part for part, length in lengths.items() if length]
    return _Parts(kept, list(accumulate((lengths[part] for part in kept[:-1]), initial=0)))


def _strings(node: Expression, value: Value) -> Iterator[tuple[Expression, str]]:
    """Each string in a value, with the part of the expression that gave it."""
    pairs: Iterable[tuple[Expression, Value]] = ()
    if isinstance(value, str) and len(value) > 1:  # Python shares the shorter ones
        yield node, value
    elif isinstance(node, TupleLiteral) and isinstance(value, Series):
        pairs = zip(node.items, value, strict=False)
    elif isinstance(node, ObjectLiteral) and isinstance(value, Object):
        items = {_key(key): item for key, item in node.pairs}
        pairs = ((items[name], value[name]) for name in value if name in items)
    for item, part in pairs:
        yield from _strings(item, part)


def _key(node: Expression) -> Value:
    if isinstance(node, JsonString):
        return node.text
    return node.value if isinstance(node, Literal) else None
