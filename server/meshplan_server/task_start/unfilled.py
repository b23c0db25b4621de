"""Finds references to variables that are set, in places where the client does not fill them in.

A task's secrets reach its `env`, its `config`, its services and what an artifact downloads. They
reach nothing else. The checks of Nomad's own services have only the group's variables.
"""

import enum
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from meshplan.v1.task_pb2 import Task
from meshplan_server import gotemplate
from meshplan_server.base.text import quote
from meshplan_server.nomad.environment import REFERENCE
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.schema.paths import Path
from meshplan_server.task_start import texts
from meshplan_server.task_start.mentions import is_on_a_comment_line
from meshplan_server.task_start.texts import Text
from meshplan_server.task_start.variables import Presence, Variables, of_the_group

_SECRET = re.compile(r"\$\{secret\.")
_LISTS = ("tags", "canary_tags", "header", "args")


class Place(enum.Enum):
    """A part of a job in which some of its variables are not filled in."""

    META = "meta"
    PATH = "a path on the client"
    TEMPLATE = "a template"
    GROUP_SERVICE = "a group's service"
    NOMAD_CHECK = "a check that Nomad runs itself"
    CHECK_BODY = "a check's body"


class Unfilled(NamedTuple):
    name: str
    text: Text
    place: Place
    offset: int | None = None  # within a template
    is_empty: bool = False  # whether it becomes an empty string, and does not stay as text


def in_services(side: GroupVersion, given: Iterable[Text], known: Variables) -> Iterator[Unfilled]:
    """`given` are texts of services whose owner, a task or the group, has the variables `known`."""
    for text in given:
        if place := _place_in_a_service(side, text.at):
            for name in REFERENCE.findall(text.text):
                if _is_withheld(side, name, place, known):
                    yield Unfilled(name, text, place)


def secrets_of(side: GroupVersion, task: Task, at: Path, known: Variables) -> Iterator[Unfilled]:
    """The task's references to its secrets, outside its services."""
    meta = texts.of_meta(side, task, at, _reads_a_secret)
    for place, given in ((Place.META, meta), (Place.PATH, _paths(task, at))):
        for text in given:
            names = filter(known.is_of_a_secret_block, REFERENCE.findall(text.text))
            yield from (Unfilled(name, text, place) for name in names)
    for index, template in enumerate(task.templates):
        tree = side.parsed(template) if "secret." in template.data else None
        if not isinstance(tree, gotemplate.Template):
            continue
        where = f"template {quote(template.destination)}"
        text = Text(where, at.child("templates", index, "data"), template.data)
        for name, offset, is_empty in _variables_in(tree):
            if known.is_of_a_secret_block(name) and not is_on_a_comment_line(text.text, offset):
                yield Unfilled(name, text, Place.TEMPLATE, offset, is_empty)


def secrets_in_lists(side: GroupVersion, task: Task, at: Path, known: Variables) -> Iterator[Path]:
    """The tags, headers and arguments into which only some releases fill the task's secrets."""
    own = texts.of_services(task, at, _SECRET)
    filled = (text for text in own if not _place_in_a_service(side, text.at))
    for text in (*filled, *texts.of_group_script_checks(side, task)):
        names = REFERENCE.findall(text.text)
        if _field_of(text.at) in _LISTS and any(map(known.is_of_a_secret_block, names)):
            yield text.at


def _reads_a_secret(text: str) -> bool:
    return bool(_SECRET.search(text))


def _paths(task: Task, at: Path) -> Iterator[Text]:
    for index, template in enumerate(task.templates):
        for field in ("source", "destination"):
            path = at.child("templates", index, field)
            yield Text(f"a template's {field}", path, getattr(template, field))
    for index, artifact in enumerate(task.artifacts):
        path = at.child("artifacts", index, "destination")
        yield Text("an artifact's destination", path, artifact.destination)


def _variables_in(tree: gotemplate.Template) -> Iterator[tuple[str, int, bool]]:
    """Each name with its offset, and whether it is read with `env` and not written as `${...}`."""
    for piece in tree.trace.texts:
        for found in REFERENCE.finditer(piece.text):
            yield found[1], piece.offset + found.start(), False
    for read in gotemplate.reads(tree):
        if read.call.function == "env" and read.name:
            yield read.name, read.call.offset, True


def _field_of(at: Path) -> str | int:
    """The field of a service, or of one of its checks, that a text is in."""
    steps = at.in_service
    return steps[2] if steps[0] == "checks" else steps[0]


def _place_in_a_service(side: GroupVersion, at: Path) -> Place | None:
    if at.in_service[0] == "checks":
        if _field_of(at) == "body":
            return Place.CHECK_BODY
        is_sent = _field_of(at) in ("path", "header", "method")
        if is_sent and at.task and at.service.read(side.job).provider == "nomad":
            return Place.NOMAD_CHECK
    return None if at.task else Place.GROUP_SERVICE


def _is_withheld(side: GroupVersion, name: str, place: Place, known: Variables) -> bool:
    if known.is_of_a_secret_block(name):
        return True
    if place is Place.GROUP_SERVICE:
        return False
    is_set = known.presence(name) is Presence.SET or name in known.from_templates.names
    if place is Place.CHECK_BODY:
        return is_set or name.startswith(("attr.", "meta."))
    return is_set and of_the_group(side).presence(name) is Presence.UNSET
