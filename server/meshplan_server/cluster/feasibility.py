"""Whether a node qualifies for a group: constraints, drivers and host volumes. Not its room."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import UNSET, UnsetType

from meshplan.v1.group_pb2 import Group
from meshplan.v1.job_pb2 import Job
from meshplan_server.base.text import quote
from meshplan_server.cluster import node_values
from meshplan_server.cluster.operators import holds
from meshplan_server.cluster.records import Node
from meshplan_server.schema.paths import ROOT, Path


class Requirement(NamedTuple):
    """A constraint; or, with the operator "driver" or "volume", one of those by its name."""

    operator: str
    left: str
    right: str = ""  # of a volume: "writable", or nothing

    @property
    def subject(self) -> str:
        kind = self.operator if self.operator in ("driver", "volume") else "constraint"
        return f"{kind} {quote(self.left)}"


class Feasibility(NamedTuple):
    unmet: Requirement | None = None  # the first that the node is known to fail
    is_certain: bool = True  # false if it fails none, but its record leaves some open


def requirements_of(job: Job, group: Group, at: Path) -> dict[Requirement, Path]:
    """Each with the field that asks for it. `at` is the group's path."""
    return dict(_requirements(job, group, at))


def _requirements(job: Job, group: Group, at: Path) -> Iterator[tuple[Requirement, Path]]:
    tasks = [(task, at.child("tasks", index)) for index, task in enumerate(group.tasks)]
    owners: list[tuple[Any, Path]] = [(job, ROOT), (group, at), *tasks]
    for owner, path in owners:
        for index, one in enumerate(owner.constraints):
            if not one.operator.startswith("distinct_"):  # these are about other allocations
                asked = Requirement(one.operator, one.attribute, one.value)
                yield asked, path.child("constraints", index)
    for task, path in tasks:
        yield Requirement("driver", task.driver), path.child("driver")
    for name, volume in sorted(group.volumes.items()):
        if volume.type == "host" and not volume.per_alloc:
            access = "" if volume.read_only else "writable"
            yield Requirement("volume", volume.source, access), at.child("volumes", name)


class Checker:
    """Nodes are much alike, so each comparison of two values is made once."""

    def __init__(self) -> None:
        self._answers: dict[tuple[str, str | None, str | None], bool] = {}

    def check(self, requirements: tuple[Requirement, ...], node: Node) -> Feasibility:
        is_certain = True
        for requirement in requirements:
            met = self._meets(requirement, node)
            if met is False:
                return Feasibility(requirement)
            is_certain &= met is not UNSET
        return Feasibility(None, is_certain)

    def _meets(self, requirement: Requirement, node: Node) -> bool | UnsetType:
        operator, subject, asked = requirement
        if operator == "driver":
            return _has_driver(node, subject)
        if operator == "volume":
            return _has_volume(node, subject, writable=bool(asked))
        left, right = node_values.reader(subject)(node), node_values.reader(asked)(node)
        if left is UNSET or right is UNSET:
            return UNSET
        if (key := (operator, left, right)) not in self._answers:
            self._answers[key] = holds(*key)
        return self._answers[key]


def _has_driver(node: Node, name: str) -> bool | UnsetType:
    found = node_values.has_driver(node, name)
    # A stub has no attributes, but lists every driver of its client.
    return False if found is UNSET and node.drivers and name not in node.drivers else found


def _has_volume(node: Node, name: str, *, writable: bool) -> bool | UnsetType:
    if node.host_volumes is UNSET:
        return UNSET
    volume = (node.host_volumes or {}).get(name)
    return volume is not None and not (writable and volume.read_only)
