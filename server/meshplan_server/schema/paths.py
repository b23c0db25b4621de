"""Paths into a job, and their form in the API."""

from __future__ import annotations

import re
from typing import Any, TypeAlias

from meshplan.v1 import diagnostic_pb2
from meshplan.v1.job_pb2 import Job
from meshplan_server.base.text import quote
from meshplan_server.schema.table import JOB, Block

Steps: TypeAlias = tuple[str | int, ...]

_PLAIN_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")
# An artifact's identity is a URL, which is long and may hold a password.
_NAMED_BY_POSITION = {"Artifact"}


class Path(Steps):
    """The way from a job to one of its fields: field names, each followed by any index or key.

    `group`, `task` and `service` lead to the block that the field is in. They are empty, and so
    false, where it is in none.
    """

    def child(self, *steps: str | int) -> Path:
        return Path(self + steps)

    @property
    def parent(self) -> Path:
        return Path(self[:-1])

    @property
    def enclosing_block(self) -> Path:
        """For a block in a list, such as a check: the block that has the list."""
        return Path(self[:-2])

    @property
    def group(self) -> Path:
        return Path(self[:2]) if self._enters("groups", 0) else ROOT

    @property
    def task(self) -> Path:
        return Path(self[:4]) if self._enters("tasks", 2) and self[0] == "groups" else ROOT

    @property
    def service(self) -> Path:
        """A group's or a task's."""
        start = 4 if self._enters("tasks", 2) else 2
        is_inside = self._enters("services", start) and self[0] == "groups"
        return Path(self[: start + 2]) if is_inside else ROOT

    @property
    def in_group(self) -> Steps:
        """The steps after `group`."""
        return self._after(self.group)

    @property
    def in_task(self) -> Steps:
        return self._after(self.task)

    @property
    def in_service(self) -> Steps:
        return self._after(self.service)

    def read(self, job: Job) -> Any:
        """What is there. The path may go through blocks and lists, but not through maps."""
        here: Any = job
        for step in self:
            here = here[step] if isinstance(step, int) else getattr(here, step)
        return here

    def _enters(self, field: str, start: int) -> bool:
        """Whether the step at `start` is that list, and an element of it follows."""
        return len(self) > start + 1 and self[start] == field

    def _after(self, block: Path) -> Steps:
        return self[len(block) :] if block else ()


ROOT = Path()  # the job itself


def member(key: str) -> str:
    """How a map key is appended to a printed path."""
    return f".{key}" if _PLAIN_KEY.fullmatch(key) else f"[{quote(key)}]"


def name_of(block: Block, message: Any) -> str:
    """What a block in a list is called; empty if only its position tells."""
    if not block.identity or block.name in _NAMED_BY_POSITION:
        return ""
    return str(getattr(message, block.identity[0]))


def is_set(job: Job, path: Path) -> bool:
    """Whether the job has the field. Inside a free-form value, whether it has the outer key."""
    block, here, steps = JOB, job, iter(path)
    for name in steps:
        if not (field := block.by_name.get(str(name))):
            return False
        if field.is_single:
            if not here.HasField(field.name):  # type: ignore[arg-type]
                return False
            here = getattr(here, field.name)
        else:
            values, key = getattr(here, field.name), next(steps, None)
            if key is None:
                return bool(values)
            if key not in (values if field.is_map else range(len(values))):
                return False
            here = values[key]
        if not field.is_block:
            break
        block = field.block
    return True


def export(job: Job, path: Path, out: diagnostic_pb2.Path) -> None:
    """Writes the API's form of a path, naming blocks as `job` does."""
    block, text, steps = JOB, "", iter(path)
    here: Any = job
    add = out.segments.add
    for name in steps:
        field = block.by_name[str(name)]
        text += "." + field.title
        here = getattr(here, field.name)
        key = None if field.is_single else next(steps, None)
        if key is None:
            add(field=field.name)
        elif isinstance(key, str):
            add(field=field.name, key=key)
            text += f"[{quote(key)}]" if field.is_block else member(key)
            here = here.get(key)
        else:
            here = here[key]
            label = name_of(field.block, here) if field.is_block else ""
            add(field=field.name, index=key, key=label or None)
            text += f"[{quote(label) if label else key}]"
        if not field.is_block:
            break
        block = field.block
    for step in steps:  # inside a free-form value
        if isinstance(step, str):
            add(key=step)
            text += member(step)
        else:
            add(index=step)
            text += f"[{step}]"
    out.text = text[1:]
