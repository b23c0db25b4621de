"""Finds positions in Nomad's JSON. Nothing is scanned until a position is asked for."""

import json
import re
from collections.abc import Iterable

from meshplan_server.base.escapes import Alignment, word_at
from meshplan_server.base.source import Source, Span
from meshplan_server.jobspec.positions import Positions
from meshplan_server.schema import JOB, Kind
from meshplan_server.schema.paths import Steps

_SEPARATORS = re.compile(r"[\s,:]*")
_skip_value = json.JSONDecoder(parse_int=len, parse_float=len).raw_decode

Member = tuple[int, int, int]  # where it starts, where its value starts, where it ends


class JsonPositions(Positions):
    def __init__(self, source: Source, root: Steps) -> None:
        """`root` is the way to the job: through its wrapper, if it has one."""
        self._source, self._root = source, root
        self._scanned: dict[int, dict[str | int, Member]] = {}
        self._lowered: dict[int, dict[str, Member]] = {}
        self._aligned: dict[int, Alignment] = {}

    def span_of_keys(self, keys: Steps) -> Span:
        """The position of a member, by the JSON's own keys."""
        return self._span(self._follow(keys))

    def span(self, path: Steps) -> Span:
        return self._span(self._member(path))

    def span_in_text(self, path: Steps, offset: int) -> Span | None:
        text, (_, start, end) = self._source.text, self._member(path)
        if text[start] != '"':
            return None
        if start not in self._aligned:
            value = _skip_value(text, start)[0]
            self._aligned[start] = Alignment(value, text, start + 1, end - 1, backslashes=True)
        return word_at(self._source, self._aligned[start].position(offset))

    def _member(self, path: Steps) -> Member:
        here, block, steps = self._follow(()), JOB, iter(path)
        for name in steps:
            field = block.by_name[str(name)]
            if field is block.unrecognized:
                return self._descend(here, steps)
            members = self._in_lower_case(here)
            if field.full_name == "Network.ports":
                here, block = self._port(members, int(next(steps, -1))) or here, field.block
                continue
            names = [n.lower() for n in (*field.json_aliases, field.json) if n.lower() in members]
            names.sort(key=lambda name: self._source.text.startswith("null", members[name][1]))
            if not names:
                break
            here = members[names[0]]
            if not field.is_single:
                here = self._members(here).get(next(steps, -1), here)
            if field.kind is not Kind.BLOCK:
                here = self._descend(here, steps)
            else:
                block = field.block
        return here

    def _span(self, member: Member) -> Span:
        start, value, end = member
        return Span(self._source, start, value + 1 if self._source.text[value] in "{[" else end)

    def _follow(self, keys: Steps) -> Member:
        start = self._source.text.index("{")
        return self._descend((start, start, start + 1), self._root + keys)

    def _descend(self, here: Member, keys: Iterable[str | int]) -> Member:
        for key in keys:
            here = self._members(here).get(key, here)
        return here

    def _port(self, network: dict[str, Member], index: int) -> Member | None:
        """The schema has the reserved ports and then the dynamic ones in one list."""
        for key in ("reservedports", "dynamicports"):
            ports = self._members(network[key]) if key in network else {}
            if index in ports:
                return ports[index]
            index -= len(ports)
        return None

    def _in_lower_case(self, block: Member) -> dict[str, Member]:
        if block[1] not in self._lowered:
            self._lowered[block[1]] = {str(k).lower(): m for k, m in self._members(block).items()}
        return self._lowered[block[1]]

    def _members(self, container: Member) -> dict[str | int, Member]:
        offset = container[1]
        if offset not in self._scanned:
            self._scanned[offset] = self._scan(offset)
        return self._scanned[offset]

    def _scan(self, offset: int) -> dict[str | int, Member]:
        text, opener = self._source.text, self._source.text[offset]
        members: dict[str | int, Member] = {}
        if opener not in "{[":
            return members
        start = _next_token(text, offset + 1)
        while text[start] not in "]}":
            key, value = len(members), start
            if opener == "{":
                key, value = _skip_value(text, start)
                value = _next_token(text, value)
            end = _skip_value(text, value)[1]
            members[key] = (start, value, end)
            start = _next_token(text, end)
        return members


def _next_token(text: str, offset: int) -> int:
    separators = _SEPARATORS.match(text, offset)
    return separators.end() if separators else offset
