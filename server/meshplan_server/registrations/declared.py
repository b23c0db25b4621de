"""A service as its job declares it, with all that a client needs to register it."""

import re
from typing import NamedTuple

from meshplan.v1.service_pb2 import Service
from meshplan.v1.task_pb2 import Task
from meshplan_server.base.text import quote
from meshplan_server.registrations.placement import UNKNOWN, Placement, is_unknown
from meshplan_server.registrations.task_env import TaskEnv
from meshplan_server.schema.paths import Path


class Fault(NamedTuple):
    at: Path
    cause: str  # it quotes the job as written, since a value that was filled in may be a secret
    fix: str


class Declared(NamedTuple):
    placement: Placement
    task: Task | None
    env: TaskEnv
    spec: Service
    at: Path

    @property
    def in_nomad(self) -> bool:
        return self.spec.provider == "nomad"

    @property
    def title(self) -> str:
        owner = f" of task {quote(self.task.name)}" if self.task else ""
        return f"service {quote(self.spec.name)}{owner}"

    def filled(self, text: str) -> str:
        """As `env.fill`, but unknown wherever a dispatch or a launch may set the value."""
        if "${" not in text:
            return text
        job = self.placement.job
        if job.HasField("parameterized") or job.HasField("periodic"):
            return UNKNOWN + text
        return self.env.fill(text)

    def certain(self, text: str) -> str | None:
        """The text as it is registered, or None if any part of it cannot be known."""
        value = self.filled(text)
        # A task may see more variables than its job shows, such as the client's own. And in the
        # name of this one variable a label keeps its dashes, which `env` does not follow.
        may_be_set = "${" if self.task else "${NOMAD_ALLOC_PORT_"
        return None if is_unknown(value) or may_be_set in value else value


def port_number(text: str) -> int | None:
    """What a port that is no label stands for."""
    return int(text) if re.fullmatch(r"[+-]?[0-9]{1,18}", text) else None
