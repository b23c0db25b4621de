"""What a task needs of its node that the scheduler does not look for."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from msgspec import UNSET

from meshplan_server.base.text import quote
from meshplan_server.cluster import node_values
from meshplan_server.cluster.records import Node
from meshplan_server.hcl import HclError
from meshplan_server.nomad import formats
from meshplan_server.schema.paths import Path
from meshplan_server.task_start.drivers.permissions import upgrade_restricts_modes
from meshplan_server.task_start.group import GroupStart, TaskStart

_MOST_OF_A_TASK = 20
_NOT_PRIVILEGED = (
    "that needs allowed_modes, which no node reports, or allow_privileged, which is off"
)
_SET_BY_EVERY_CLIENT = tuple(
    f"connect.{name}"
    for name in ("sidecar_image", "gateway_image", "log_level", "proxy_concurrency")
)


class Demand(NamedTuple):
    task: str
    at: Path
    cause: str
    lack: str  # what holds on the nodes that fail
    fix: str
    constraint: str  # one that keeps the task off those nodes
    is_lacking_on: Callable[[Node], bool]  # false if the node's record does not tell
    is_certain: bool = True  # whether the task surely fails on a node that lacks it


def demands(group: GroupStart) -> Iterator[Demand]:
    for task in group.tasks:
        found = {one.constraint: one for one in reversed([*_in_config(task), *_of_docker(task)])}
        yield from list(reversed(found.values()))[:_MOST_OF_A_TASK]


def _in_config(task: TaskStart) -> Iterator[Demand]:
    for (where, at, _), parsed in task.config_texts:
        for name in () if isinstance(parsed, HclError) else parsed.names:
            kind, *steps = name[1:] if name[0] == "node" and name[1:] else name
            key, spelt = ".".join(steps), ".".join(name)
            if kind not in ("attr", "meta") or not steps or _may_set_itself(task, spelt):
                continue
            if kind == "meta" and key in _SET_BY_EVERY_CLIENT:
                continue
            side = quote(f"${{{kind}.{key}}}")
            fix = "set it in the clients' meta" if kind == "meta" else "read one that they have"
            yield Demand(
                task.task.name,
                at,
                f"{where} reads {quote(spelt)}",
                "it is not set",
                fix,
                f"that {side} is_set",
                partial(_lacks_variable, kind, key),
            )


def _may_set_itself(task: TaskStart, name: str) -> bool:
    """A task's own variable with dots in its name is found the same way."""
    return name in task.task.env or name in task.variables.from_templates.names


def _lacks_variable(kind: str, key: str, node: Node) -> bool:
    """A name that others continue, as "os" in "os.name", is an object and so is there."""
    read = node_values.meta if kind == "meta" else node_values.attribute
    known = node.meta if kind == "meta" else node.attributes
    return read(node, key) is None and not any(one.startswith(f"{key}.") for one in known or ())


def _of_docker(task: TaskStart) -> Iterator[Demand]:
    for asked in task.permissions:
        if asked.is_for_a_mode and upgrade_restricts_modes(task.side.target):
            continue  # the rules of an upgrade report it
        yield Demand(
            task.task.name,
            asked.at,
            asked.cause,
            _NOT_PRIVILEGED if asked.is_for_a_mode else "the docker driver does not allow that",
            asked.fix,
            f'that "${{attr.{asked.attribute}}}" = "true"',
            partial(_lacks_permission, asked.attribute),
            is_certain=not asked.is_for_a_mode,
        )


def _lacks_permission(attribute: str, node: Node) -> bool:
    """A driver that has reported itself leaves out what it does not allow."""
    has_reported = isinstance(node_values.attribute(node, "driver.docker"), str)
    allows = node_values.attribute(node, attribute)
    return has_reported and allows is not UNSET and not formats.truth(allows or "")
