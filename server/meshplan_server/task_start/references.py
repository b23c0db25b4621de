"""Finds the references to variables that will not be there."""

import enum
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from meshplan.v1.task_pb2 import Task
from meshplan_server import gotemplate
from meshplan_server.base.text import quote
from meshplan_server.hcl import HclError
from meshplan_server.hcl.client_text import ClientText, Name, parse_client_text
from meshplan_server.nomad.environment import REFERENCE
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.schema.paths import Path
from meshplan_server.task_start import texts
from meshplan_server.task_start.mentions import is_on_a_comment_line
from meshplan_server.task_start.texts import Text
from meshplan_server.task_start.variables import Presence, Variables

# The functions that a client offers in `config`.
CONFIG_FUNCTIONS = (
    *("abs", "coalesce", "concat", "hasindex", "int", "jsondecode", "jsonencode", "length"),
    *("lower", "max", "min", "reverse", "strlen", "substr", "upper"),
)
_OBJECTS = ("env.", "attr.", "meta.", "secret.", "node.attr.", "node.meta.")
_ONLY_TEXT = ("image", "command", "entrypoint", "args")
# Anything else, such as ${1} or ${host}, is more likely meant for the program that reads the text.
_LIKE_A_VARIABLE = re.compile(r"[A-Z][A-Z0-9]*(?:_|$)|(?i:nomad_|node\.)")


class Outcome(enum.Enum):
    FAILS = enum.auto()
    MAY_FAIL = enum.auto()  # unless the client's own environment has the name
    STAYS_TEXT = enum.auto()
    IS_EMPTY = enum.auto()


class Unknown(NamedTuple):
    name: str
    where: str
    at: Path
    outcome: Outcome
    variables: Variables
    in_env: bool = False
    offset: int | None = None  # within a template


class ConfigText(NamedTuple):
    text: Text
    parsed: ClientText | HclError


def config_texts(task: Task, at: Path) -> list[ConfigText]:
    """The strings of a task's `config` that hold an expression for the client to evaluate."""
    written = texts.of_config(task, at)
    computed = (one for one in written if "${" in one.text or "%{" in one.text)
    return [ConfigText(one, _parsed(one.text)) for one in computed]


def resolve(text: str, variables: Variables) -> str | None:
    """What a string of `config` comes to, if the job alone settles that."""
    parsed = _parsed(text)
    if isinstance(parsed, HclError) or parsed.parts is None:
        return None
    pieces = [p if isinstance(p, str) else variables.value(_spelt(p)) for p in parsed.parts]
    return None if None in pieces else "".join(filter(None, pieces))


def in_config(config: Iterable[ConfigText], variables: Variables) -> Iterator[Unknown]:
    for (where, at, _), parsed in config:
        if isinstance(parsed, HclError):
            continue
        for name in parsed.names:
            as_text = at.in_task[1] in _ONLY_TEXT and name in (parsed.parts or ())
            presence = _presence_in_config(name, variables, as_text=as_text)
            if presence in (Presence.UNSET, Presence.CLIENT):
                outcome = Outcome.FAILS if presence is Presence.UNSET else Outcome.MAY_FAIL
                yield Unknown(_spelt(name), where, at, outcome, variables)


def in_texts(
    given: Iterable[Text], variables: Variables, *, in_env: bool = False
) -> Iterator[Unknown]:
    for where, at, text in given:
        for name in REFERENCE.findall(text):
            if variables.presence(name, in_env=in_env) is not Presence.UNSET:
                continue
            # A script's shell expands what Nomad has left.
            is_script = not {"command", "args"}.isdisjoint(at.in_service[2:3])
            is_meant = name.startswith("NOMAD_") if is_script else _LIKE_A_VARIABLE.match(name)
            if is_meant or (name.startswith("secret.") and variables.group_has_secrets):
                yield Unknown(name, where, at, Outcome.STAYS_TEXT, variables, in_env)


def in_templates(
    side: GroupVersion, task: Task, at: Path, variables: Variables
) -> Iterator[Unknown]:
    for index, template in enumerate(task.templates):
        tree = side.parsed(template)
        for read in gotemplate.reads(tree) if isinstance(tree, gotemplate.Template) else ():
            name, call = read.name, read.call
            if call.function not in ("env", "mustEnv") or not name or call.handles_empty:
                continue
            if variables.presence(name) is not Presence.UNSET:
                continue
            must = call.function == "mustEnv" and call.certain
            if must or not is_on_a_comment_line(template.data, call.offset):
                where = f"template {quote(template.destination)}"
                place = at.child("templates", index, "data")
                outcome = Outcome.FAILS if must else Outcome.IS_EMPTY
                yield Unknown(name, where, place, outcome, variables, offset=call.offset)


def _parsed(text: str) -> ClientText | HclError:
    try:
        return parse_client_text(text)
    except HclError as error:
        return error


def _spelt(name: Name) -> str:
    """`env` holds every variable under its whole name."""
    return ".".join(name[1:] if name[0] == "env" and name[1:] else name)


def _presence_in_config(name: Name, variables: Variables, *, as_text: bool) -> Presence:
    """There a name with dots is a way through objects, and a part of that way is an object."""
    spelt = _spelt(name)
    if name[0] == "env" and spelt.startswith(("attr.", "meta.", "node.")):
        return Presence.UNSET
    presence = variables.presence(spelt)
    if presence in (Presence.UNSET, Presence.CLIENT):
        is_holder = any(known.startswith(f"{spelt}.") for known in _OBJECTS)
        if is_holder or variables.any_starts_with(f"{spelt}."):
            return Presence.UNSET if as_text else Presence.POSSIBLE
    return presence
