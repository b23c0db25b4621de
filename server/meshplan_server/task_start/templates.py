"""A task's template, as its checks see it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from meshplan.v1.task_pb2 import Task, Template
from meshplan_server import gotemplate
from meshplan_server.base.text import quote
from meshplan_server.plan.group_version import GroupVersion, ParsedTemplate
from meshplan_server.schema.paths import Path


class TemplateFault(NamedTuple):
    at: Path
    offset: int | None
    message: str
    fix: str
    details: Sequence[str]
    severity: int
    rests_on: Path | None = None  # the field that decides it, if that is not the one at fault

    def whatever_is_filled_in(self) -> TemplateFault:
        """For a fault in how the text is marked up, which no value of a stand-in in it mends."""
        return self._replace(rests_on=self.at.parent.child("left_delimiter"))


class TaskTemplate(NamedTuple):
    side: GroupVersion
    task: Task
    block: Template
    at: Path

    @property
    def parsed(self) -> ParsedTemplate | None:
        """The template's tree, or why it has none. None if its text is not in the job."""
        return self.side.parsed(self.block) if self.block.data else None

    @property
    def tree(self) -> gotemplate.Template | None:
        parsed = self.parsed
        return None if isinstance(parsed, Exception) else parsed

    @property
    def reads(self) -> Sequence[gotemplate.Read]:
        return gotemplate.reads(self.tree) if self.tree else ()

    def fault(
        self, place: int | str, what: str, fix: str, *details: str, severity: int = 0
    ) -> TemplateFault:
        """`place` is an offset in the template's text, or one of its fields."""
        message = f"template {quote(self.block.destination)} of task {quote(self.task.name)} {what}"
        if isinstance(place, str):
            return TemplateFault(self.at.child(place), None, message, fix, details, severity)
        # Nomad's own messages count these lines, and a computed text has no other position.
        data = self.block.data
        line = data.count("\n", 0, min(place, len(data) - 1)) + 1
        details = (*details, f"on line {line} of the template")
        return TemplateFault(self.at.child("data"), place, message, fix, details, severity)


def templates_of(side: GroupVersion) -> Iterator[TaskTemplate]:
    for position, task in enumerate(side.group.tasks):
        for index, block in enumerate(task.templates):
            yield TaskTemplate(
                side, task, block, side.at.child("tasks", position, "templates", index)
            )
