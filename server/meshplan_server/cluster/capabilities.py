"""The drivers and network modes of a job, and whether its namespace allows them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from meshplan.v1.job_pb2 import Job
from meshplan_server.schema.paths import ROOT, Path

if TYPE_CHECKING:
    from meshplan_server.cluster.records import NamespaceCapabilities


class Use(NamedTuple):
    """One place at which a job asks for something that a namespace can forbid."""

    kind: Literal["task_drivers", "network_modes"]
    name: str
    at: Path


def used_by(admitted: Job) -> Iterator[Use]:
    """The tasks that Nomad adds count. A task's own network, or the lack of any, does not."""
    for index, group in enumerate(admitted.groups):
        at = ROOT.child("groups", index)
        for position, task in enumerate(group.tasks):
            yield Use("task_drivers", task.driver, at.child("tasks", position, "driver"))
        for position, network in enumerate(group.networks):
            mode = network.mode or "host"
            yield Use("network_modes", mode, at.child("networks", position, "mode"))


def forbidding_list(capabilities: NamespaceCapabilities, use: Use) -> str:
    """The namespace's setting that forbids the use, or "". An empty enabled list allows all."""
    enabled, disabled = f"enabled_{use.kind}", f"disabled_{use.kind}"
    if use.name in (getattr(capabilities, disabled) or ()):
        return disabled
    return "" if use.name in (getattr(capabilities, enabled) or [use.name]) else enabled
