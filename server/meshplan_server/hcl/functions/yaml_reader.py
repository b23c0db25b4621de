"""`yamldecode`. PyYAML supplies the events; what a scalar means follows Nomad."""

import re
from collections.abc import Iterator

import yaml

from .. import limits, numbers
from ..context import Context
from ..conversion import to_string
from ..problems import HclError
from ..text import normalized
from ..types import STRING
from ..values import Keyed, Object, Series, Tuple, Value, size_of
from . import Function, invalid
from .dates import formatdate
from .encoding import base64_bytes

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_STANDARD = "tag:yaml.org,2002:"
_SCALAR_TAGS = ("", "str", "binary", "bool", "int", "float", "null", "timestamp")
_WORDS: dict[str, Value] = {
    spelling: value
    for words, value in (
        (("y", "yes", "true", "on"), True),
        (("n", "no", "false", "off"), False),
        (("", "~", "null"), None),
        ((".inf", "+.inf"), float("inf")),
        (("-.inf",), float("-inf")),
    )
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_FIRST_CHARACTERS = frozenset("+-.~0123456789yYnNtTfFoO")  # of scalars that may not be strings
_NUMBER = re.compile(
    r"[-+]?(?:\.[0-9]++|[0-9]++(?:\.[0-9]*+)?)(?:[eE][-+]?[0-9]++)?|0o[0-7]+|0x[0-9a-fA-F]+"
)
_TIMESTAMP = re.compile(
    r"(\d{4})-(\d\d?)-(\d\d?)(?:(?:([Tt])| +)(\d\d?):(\d\d?):(\d\d?)(?:[.,]\d+)?"
    r"(?(4)(Z|[+-]\d\d:\d\d)))?",
    re.ASCII,
)


class _Reader:
    def __init__(self, context: Context, events: Iterator[yaml.Event]) -> None:
        self._context = context
        self._events = events
        self._anchors: dict[str, Value] = {}

    def document(self) -> Value:
        next(self._events)
        if not isinstance(next(self._events), yaml.DocumentStartEvent):
            raise invalid("the string holds no YAML document")
        value = self._node(next(self._events), 0)
        next(self._events)
        if not isinstance(next(self._events), yaml.StreamEndEvent):
            raise invalid("the string holds more than one YAML document")
        return value

    def _node(self, event: yaml.Event, depth: int) -> Value:
        self._context.spend(14)
        if depth > limits.NESTING:
            raise limits.too_deep()
        anchor = getattr(event, "anchor", None)
        if isinstance(event, yaml.AliasEvent):
            if anchor not in self._anchors:
                raise invalid("an alias names no finished anchor")
            return self._anchors[anchor]
        self._anchors.pop(anchor or "", None)
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event)
            self._context.spend(size_of(value) + (100 if event.value[4:5] == "-" else 0))
        elif isinstance(event, yaml.SequenceStartEvent) and _tag(event) in ("", "seq"):
            value = Tuple([self._node(item, depth + 1) for item in self._until_end()])
        elif isinstance(event, yaml.MappingStartEvent) and _tag(event) in ("", "map"):
            value = self._mapping(depth + 1)
        else:
            raise invalid("the YAML has a tag that Nomad does not know")
        if anchor:
            self._anchors[anchor] = value
        return value

    def _until_end(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, depth: int) -> Object:
        members: dict[str, Value] = {}
        for key in self._until_end():
            if not isinstance(key, yaml.ScalarEvent):
                raise invalid("a YAML key must be a scalar")
            value = self._node(next(self._events), depth)
            if _tag(key) != "merge" and (key.tag or key.value != "<<"):
                members[to_string(self._node(key, depth))] = value
                continue
            self._context.spend(size_of(value))
            for merged in value if isinstance(value, Series) else [value]:
                if not isinstance(merged, Keyed):
                    raise invalid("only mappings can be merged")
                members.update(merged)  # unlike in standard YAML, the later one wins
        return Object(members)


def _tag(event: yaml.ScalarEvent | yaml.CollectionStartEvent) -> str:
    tag: str = event.tag or ""
    return tag.removeprefix(_STANDARD)


def _scalar(event: yaml.ScalarEvent) -> Value:
    text, tag = normalized(event.value), _tag(event)
    if tag not in _SCALAR_TAGS:
        raise invalid("the YAML has a tag that Nomad does not know")
    if tag == "binary":
        base64_bytes(text)
    if tag in ("str", "binary") or (not tag and event.style in ("'", '"')):
        return text
    if not text or text[0] in _FIRST_CHARACTERS:
        if event.style in ("'", '"'):
            return text
        if text in _WORDS:
            value = _WORDS[text]
            return to_string(value) if event.style and not tag and value is not None else value
        if not tag and text in (".nan", ".NaN", ".NAN"):
            raise invalid("the YAML holds a NaN")
        if tag in ("", "timestamp") and (timestamp := _timestamp(text)):
            return timestamp
        if _NUMBER.fullmatch(text):
            number = _number(text)
            return to_string(number) if event.style and not tag else number
    if tag in ("int", "float"):
        return _number(text.replace("_", ""))
    if tag in ("bool", "timestamp"):
        raise invalid("a YAML scalar does not fit its tag")
    return None if tag else text


def _number(text: str) -> Value:
    number = numbers.parse(text)
    if number is not None:
        return number
    try:
        whole = int(text, 0)
    except ValueError:
        raise invalid("a YAML scalar does not fit its tag") from None
    if not -(1 << 63) <= whole < 1 << 64:
        raise invalid("a YAML number does not fit in 64 bits")
    return whole


def _timestamp(text: str) -> str | None:
    found = _TIMESTAMP.fullmatch(text)
    if not found:
        return None
    year, month, day, _, hour, minute, second, zone = (part.zfill(2) for part in found.groups(""))
    written = f"{year}-{month}-{day}T{hour}:{minute}:{second}{zone if ':' in zone else 'Z'}"
    try:
        return formatdate("YYYY-MM-DD'T'hh:mm:ssZ", written)
    except HclError:
        return None


def yamldecode(context: Context, text: str) -> Value:
    try:
        return _Reader(context, yaml.parse(text, Loader=_Loader)).document()
    except (yaml.YAMLError, ValueError) as failure:
        mark = getattr(failure, "problem_mark", None)
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise invalid(f"the string is not valid YAML{place}") from None


FUNCTIONS = {"yamldecode": Function(yamldecode, (STRING,), uses_context=True, cost=4)}
