"""Finds the ports of its own allocation that a task's text names, by number or by variable."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

from meshplan.v1.task_pb2 import Task
from meshplan_server.base.remembered import remembered
from meshplan_server.base.text import quote
from meshplan_server.nomad import mesh
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.registrations.placement import Number, Port
from meshplan_server.schema.paths import Path
from meshplan_server.task_start import texts
from meshplan_server.task_start.mentions import is_on_a_comment_line, mentions

_HOST = (
    r"(?:(?<![\w.-])(?:127(?:\.\d{1,3}){3}|localhost)(?![\w.-])|\[::1\]"
    r"|NOMAD_UPSTREAM_IP_[\w.-]{1,200}[\"} ]{0,5})"
)
_PORT = r"(\d{1,5})(?!\w|\.\d)"
_LOCAL_HOST = re.compile(_HOST)
_ADDRESS = re.compile(f"{_HOST}:{_PORT}")
# A whole value, as in DB_PORT = "5432", or a setting, as in `port: 5432`.
_PORT_ALONE = re.compile(rf"(?i)(?:^(?=\d+$)|port[\"' ]{{0,3}}[=: ][\"' ]{{0,3}}){_PORT}")
_NUMBER = re.compile(rf"(?<![\d.]){_PORT}")
_PORT_VARIABLE = re.compile(r"NOMAD_(HOST_|ALLOC_)?(PORT|ADDR)_(.+)")


class Told(NamedTuple):
    """What the job's text tells one task of ports. Labels are spelt as in a variable's name."""

    numbers: frozenset[int]
    inner_sides: frozenset[str]
    host_sides: frozenset[str]
    has_unknown_text: bool

    def number(self, number: Number) -> bool:
        """Whether it may be told this number."""
        return self.has_unknown_text or number in self.numbers

    def host_side(self, label: str, port: Port) -> bool:
        """Whether it may be told the number that this port has on the host."""
        return self.number(port.value) or _in_a_name(label) in self.host_sides

    def inner_side(self, label: str) -> bool:
        """Whether it surely reads the number that this port has inside the allocation."""
        return _in_a_name(label) in self.inner_sides


def told_to(side: GroupVersion, task: Task) -> Told:
    own = [one for one in _texts_of(side, task, _has_a_number) if one.at[-1] != "image"]
    numbers = frozenset(
        int(hit[1])
        for _, _, text in own
        for hit in _NUMBER.finditer(text)
        if not is_on_a_comment_line(text, hit.start())
    )
    inner_sides, host_sides = set[str](), set[str]()
    for mention in mentions(side, task):
        if found := _PORT_VARIABLE.fullmatch(mention.name):
            is_inner = found[1] == "ALLOC_" or (not found[1] and found[2] == "PORT")
            (inner_sides if is_inner else host_sides).add(_in_a_name(found[3]))
    places = [side.task_at(task.name).child("env"), *(one.at for one in own)]
    has_unknown_text = any(one.source for one in task.templates) or any(
        map(side.admitted.rests_on_a_stand_in, places)
    )
    return Told(numbers, frozenset(inner_sides), frozenset(host_sides), has_unknown_text)


def _in_a_name(label: str) -> str:
    return re.sub(r"\W", "_", label)


def _has_a_number(text: str) -> bool:
    return bool(_NUMBER.search(text))


class Spelt(NamedTuple):
    place: str  # in words
    at: Path


@remembered
def spelt_ports(side: GroupVersion) -> dict[int, list[Spelt]]:
    """By port. A port with no host counts only if its task names a local host somewhere."""
    found: dict[int, list[Spelt]] = defaultdict(list)
    for task in side.group.tasks:
        every = () if mesh.is_proxy(task) else _texts_of(side, task, _has_a_host)
        # An edit of the job's own meta would replace the other groups too.
        own = [one for one in every if one.at.group]
        has_local_host = any(_LOCAL_HOST.search(one.text) for one in own)
        for where, at, text in own if has_local_host else ():
            ports = {
                int(hit[1])
                for hit in chain(_ADDRESS.finditer(text), _PORT_ALONE.finditer(text))
                if not is_on_a_comment_line(text, hit.start())
            }
            for port in ports:
                found[port].append(Spelt(f"{where} of task {quote(task.name)}", at))
    return found


def _texts_of(
    side: GroupVersion, task: Task, meta_matters: Callable[[str], bool]
) -> Iterator[texts.Text]:
    at = side.task_at(task.name)
    yield from texts.of_env(task, at)
    yield from texts.of_config(task, at)
    yield from texts.of_meta(side, task, at, meta_matters)
    for index, template in enumerate(task.templates):
        where = f"template {quote(template.destination)}"
        yield texts.Text(where, at.child("templates", index, "data"), template.data)


def _has_a_host(text: str) -> bool:
    return bool(_LOCAL_HOST.search(text))
