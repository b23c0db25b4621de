"""Parses the rule of a router, which is an expression in Go's syntax."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle, islice, product
from typing import NamedTuple

from meshplan_server.balancers.traefik.options import Dialect, Matcher
from meshplan_server.balancers.traefik.releases import spelled
from meshplan_server.balancers.traefik.values import FORMATS, is_in_format
from meshplan_server.balancers.unknowns import has_unknown, may_be_anything, quoted
from meshplan_server.base.go_literals import string_value
from meshplan_server.base.patterns import any_number_of
from meshplan_server.base.spelling import is_one_slip_from, suggest

_IN_QUOTES = any_number_of(r'[^"\\\n]+|\\.')
_TOKEN = re.compile(
    rf"""(?P<blank>[ \t\r]+|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z))
    |(?P<value>`[^`]*+`|"{_IN_QUOTES}")
    |(?P<name>\w+)
    |(?P<unclosed>[`"](?s:.*))
    |(?P<other>'[^'\n]{{0,300}}'|&&|\|\||(?s:.))""",
    re.VERBOSE,
)
_HOST_IN_ANY_FORM = re.compile(r"""(?i)\bhost(?:sni)? ?[(:] ?['"`]?([^\s'"`(),;*]+)""")
MOST_ADDRESSES = 20
_EXAMPLES = {"http": "Host(`example.com`) && PathPrefix(`/api`)", "tcp": "HostSNI(`example.com`)"}


class Mistake(NamedTuple):
    reason: str  # it follows "the rule"
    fix: str


class Rule(NamedTuple):
    addresses: tuple[str, ...] = ()
    meaning: tuple[str, ...] = ()  # equal for rules that differ only in spelling
    mistake: Mistake | None = None  # why Traefik refuses it
    dead_end: Mistake | None = None  # why a matcher that Traefik accepts matches no request
    matches_nothing: bool = False  # every alternative has such a matcher
    names_a_server: bool = False  # which only TLS can tell


class _Token(NamedTuple):
    kind: str  # "name", "value", "unclosed", "end", or the token itself
    text: str


class _Call(NamedTuple):
    name: str
    values: tuple[str, ...]


class _Way(NamedTuple):
    """One of the alternatives by which a request can match."""

    host: str = ""
    path: str = ""
    is_dead: bool = False


class _Refused(Exception):
    def __init__(self, reason: str, fix: str) -> None:
        self.mistake = Mistake(reason, fix)


def read_rule(text: str, protocol: str, rule_syntax: str, dialect: Dialect) -> Rule:
    """Reads the rule in the most forgiving of the syntaxes that may be in force."""
    tokens = list(_tokens(text))
    hosts = (found[1] for found in islice(_HOST_IN_ANY_FORM.finditer(text), MOST_ADDRESSES))
    unparsed = Rule(tuple(dict.fromkeys(hosts)), (text,))
    if any(has_unknown(token.text) for token in tokens if token.kind not in ("value", "'")):
        return unparsed
    try:
        steps = _parse(tokens, _EXAMPLES[protocol])
    except _Refused as refusal:
        return unparsed._replace(mistake=refusal.mistake)

    syntaxes = dialect.syntaxes(rule_syntax)
    readings = [_judge(steps, dialect.matchers[syntax, protocol]) for syntax in syntaxes]
    rule = min(readings, key=lambda one: (bool(one.mistake), bool(one.dead_end)))
    if rule.mistake and len(syntaxes) == 1:
        other = "v2" if syntaxes == ("v3",) else "v3"
        if not _judge(steps, dialect.matchers[other, protocol]).mistake:
            return rule._replace(mistake=_of_other_syntax(rule.mistake, other, dialect))
    return rule


def _tokens(text: str) -> Iterator[_Token]:
    last = ""
    for found in _TOKEN.finditer(text.rstrip(" \t\r\n")):
        kind = found.lastgroup or ""
        if kind == "other":
            kind = "'" if found[0][0] == "'" else found[0]
        # As in Go, a line may end only where the expression clearly goes on.
        if kind != "blank" and (kind != "\n" or last in ("name", "value", ")")):
            yield _Token(kind, found[0])
            last = kind
    yield _Token("end", "")


def _parse(tokens: Sequence[_Token], example: str) -> list[_Call | str]:
    """The matchers and operators in order. It keeps a count of brackets, and does not recurse."""
    steps: list[_Call | str] = []
    rest, depth, wants_matcher = iter(tokens), 0, True
    for token in rest:
        if wants_matcher and token.kind == "name":
            steps.append(_call(token.text, rest, example))
            wants_matcher = False
        elif token.kind in (("(", "!") if wants_matcher else ("&&", "||")):
            steps.append(token.kind)
            depth += token.kind == "("
            wants_matcher = True
        elif not wants_matcher and token.kind == ")" and depth:
            steps.append(token.kind)
            depth -= 1
        elif wants_matcher:
            raise _unexpected(token, "a matcher", example)
        elif token.kind == ")" or (token.kind == "end" and depth):
            raise _Refused("has unbalanced brackets", "close each bracket once")
        elif token.kind != "end":
            raise _unexpected(token, '"&&" or "||"', example)
    return steps


def _call(name: str, rest: Iterator[_Token], example: str) -> _Call:
    if (token := next(rest)).kind != "(":
        raise _unexpected(token, f"a bracket after {quoted(name)}", example)
    values = []
    while (token := next(rest)).kind != ")":
        if token.kind in ("'", "name", "/", "*"):
            reason = f"gives {quoted(name)} a value that is not in backticks or double quotes"
            raise _Refused(reason, f"put each value between backticks, as in {example}")
        if token.kind != "value":
            raise _unexpected(token, "a value", example)
        value = token.text[1:-1] if has_unknown(token.text) else string_value(token.text)
        if value is None:
            reason = f"gives {quoted(name)} a value with an invalid escape in double quotes"
            raise _Refused(reason, "put the value between backticks, which have no escapes")
        values.append(value)
        if (token := next(rest)).kind == ")":
            break
        if token.kind != ",":
            raise _unexpected(token, "a closing bracket", example)
    return _Call(name, tuple(values))


def _unexpected(token: _Token, wanted: str, example: str) -> _Refused:
    if token.kind == "unclosed":
        return _Refused("has a quotation that is not closed", "end each value as it begins")
    if token.kind == "\n":
        return _Refused("has a line that ends too early", 'break lines only after "&&" or "||"')
    # A value is not shown, since it may be a secret that a header must carry.
    words = {"end": "nothing", "value": "a value", "'": "a single quote", "name": "a word"}
    found = words.get(token.kind) or quoted(token.text)
    return _Refused(f"has {found} where it needs {wanted}", f"write it in the form {example}")


def _judge(steps: Sequence[_Call | str], matchers: Mapping[str, Matcher]) -> Rule:
    mistake = dead_end = None
    meaning: list[str] = []
    server_names: list[str] = []
    ways = _Ways()
    for step in steps:
        if isinstance(step, str):
            meaning.append(step)
            ways.operator(step)
        elif matcher := matchers.get(step.name):
            is_host = matcher.address_part == "host"
            meaning += [
                matcher.name,
                *(f"`{one.lower() if is_host else one}" for one in step.values),
            ]
            server_names += step.values if matcher.name == "HostSNI" else ()
            mistake = mistake or _value_mistake(step, matcher)
            formats = zip(step.values, cycle(matcher.takes))
            ends = [_dead_end(step.name, value, name) for value, name in formats]
            dead_end = dead_end or next(filter(None, ends), None)
            ways.operand(list(_ways_of(step, matcher, ends)))
        else:
            mistake = mistake or _unknown_matcher(step.name, matchers)
            ways.operand([_Way()])
    found = ways.close()
    addresses = (way.host + ("" if way.host and way.path == "/" else way.path) for way in found)
    first_name = server_names[0] if server_names else "*"
    return Rule(
        tuple(dict.fromkeys(filter(None, addresses))),
        tuple(meaning),
        mistake,
        dead_end,
        matches_nothing=len(found) < MOST_ADDRESSES and all(way.is_dead for way in found),
        names_a_server=first_name != "*" and not may_be_anything(first_name),
    )


def _unknown_matcher(name: str, matchers: Mapping[str, Matcher]) -> Mistake:
    names = list(dict.fromkeys(matcher.name for matcher in matchers.values()))
    # Matchers have lost parts of their names, as HostHeader has.
    starts = [one for one in names if name.lower().startswith(one.lower())]
    slips = [one for one in names if is_one_slip_from(name.lower(), one.lower())]
    meant = max(slips or starts, key=len, default="") or suggest(name, names)
    fix = f"write {meant}" if meant else f"use one of {', '.join(names)}"
    return Mistake(f"has the unknown matcher {quoted(name)}", fix)


def _value_mistake(call: _Call, matcher: Matcher) -> Mistake | None:
    name, count, most = quoted(call.name), len(call.values), len(matcher.takes)
    if not call.values or not all(call.values):
        return Mistake(f"gives {name} an empty value", "fill in the value, or drop the matcher")
    if count < matcher.least or (count % most if matcher.repeats else count > most):
        if most == 1:
            fix = f'give each value a {matcher.name} of its own, and join them with "||"'
            return Mistake(f"gives {name} several values", fix)
        fix = f"write a name and a value, as in {matcher.name}(`name`, `value`)"
        return Mistake(f"gives {name} the wrong number of values", fix)
    for value, format_name in zip(call.values, cycle(matcher.takes)):
        if not is_in_format(format_name, value):
            wanted = FORMATS[format_name].description
            return Mistake(f"gives {name} a value that is not {wanted}", f"write {wanted}")
    return None


def _dead_end(name: str, value: str, format_name: str) -> Mistake | None:
    value_format = FORMATS[format_name]
    if value_format.matches_nothing and re.search(value_format.matches_nothing, value[:300]):
        return Mistake(f"gives {quoted(name)} a value that no request has", value_format.advice)
    return None


def _of_other_syntax(mistake: Mistake, other: str, dialect: Dialect) -> Mistake:
    refuser = f"Traefik {spelled(dialect.release)}" if dialect.release else "its ruleSyntax"
    reason = f"{mistake.reason}, as the syntax of version {other[1]} allows and {refuser} does not"
    is_three = not dialect.release or dialect.release >= (3,)
    fix = f"{mistake.fix}; or set ruleSyntax={other} on the router" if is_three else mistake.fix
    return Mistake(reason, fix)


def _ways_of(call: _Call, matcher: Matcher, ends: Sequence[Mistake | None]) -> Iterator[_Way]:
    if len(matcher.takes) > 1 or not call.values:
        yield _Way(is_dead=any(ends))
        return
    for value, end in islice(zip(call.values, ends, strict=True), MOST_ADDRESSES):
        host = value if matcher.address_part == "host" and value != "*" else ""
        yield _Way(host, value if matcher.address_part == "path" else "", bool(end))


class _Ways:
    """Multiplies a rule out into its alternatives, as its operators and matchers go by."""

    def __init__(self) -> None:
        self._done: list[_Way] = []  # those before the last "||" in the open bracket
        self._current = [_Way()]
        self._is_negated = False
        self._outer: list[tuple[list[_Way], list[_Way], bool]] = []

    def operator(self, symbol: str) -> None:
        if symbol == "!":
            self._is_negated = not self._is_negated
        elif symbol == "||":
            self._done, self._current = self.close(), [_Way()]
        elif symbol == "(":
            self._outer.append((self._done, self._current, self._is_negated))
            self._done, self._current, self._is_negated = [], [_Way()], False
        elif symbol == ")":
            inner = self.close()
            self._done, self._current, self._is_negated = self._outer.pop()
            self.operand(inner)

    def operand(self, ways: Sequence[_Way]) -> None:
        if not self._is_negated:
            self._current = [
                _Way(one.host or other.host, one.path or other.path, one.is_dead or other.is_dead)
                for one, other in islice(product(self._current, ways), MOST_ADDRESSES)
            ]
        self._is_negated = False

    def close(self) -> list[_Way]:
        return (self._done + self._current)[:MOST_ADDRESSES]
