"""Finds the ports of its own allocation that a task's text writes out as numbers."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from meshplan.v1.task_pb2 import Task
from meshplan_server.base.remembered import remembered
from meshplan_server.base.text import quote
from meshplan_server.nomad import mesh
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.schema.paths import Path
from meshplan_server.task_start import texts
from meshplan_server.task_start.mentions import is_on_a_comment_line

_HOST = (
    r"(?:(?<![\w.-])(?:127(?:\.\d{1,3}){3}|localhost)(?![\w.-])|\[::1\]"
    r"|NOMAD_UPSTREAM_IP_[\w.-]{1,200}[\"} ]{0,5})"
)
_PORT = r"(\d{1,5})(?!\w|\.\d)"
_LOCAL_HOST = re.compile(_HOST)
_ADDRESS = re.compile(f"{_HOST}:{_PORT}")
# A whole value, as in DB_PORT = "5432", or a setting, as in `port: 5432`.
_PORT_ALONE = re.compile(rf"(?i)(?:^(?=\d+$)|port[\"' ]{{0,3}}[=: ][\"' ]{{0,3}}){_PORT}")


class Spelt(NamedTuple):
    place: str  # in words
    at: Path


@remembered
def spelt_ports(side: GroupVersion) -> dict[int, list[Spelt]]:
    """By port. A port with no host counts only if its task names a local host somewhere."""
    found: dict[int, list[Spelt]] = defaultdict(list)
    for task in side.group.tasks:
        own = [] if mesh.is_proxy(task) else list(_texts_of(side, task))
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


def _texts_of(side: GroupVersion, task: Task) -> Iterator[texts.Text]:
    """Only those whose edit replaces this group and no other."""
    at = side.task_at(task.name)
    yield from texts.of_env(task, at)
    yield from texts.of_config(task, at)
    yield from (one for one in texts.of_meta(side, task, at, _has_a_host) if one.at.group)
    for index, template in enumerate(task.templates):
        where = f"template {quote(template.destination)}"
        yield texts.Text(where, at.child("templates", index, "data"), template.data)


def _has_a_host(text: str) -> bool:
    return bool(_LOCAL_HOST.search(text))
