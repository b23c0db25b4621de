"""A task's template, as its checks see it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from meshplan.v1.task_pb2 import Task, Template
from meshplan_server.base.text import quote
from meshplan_server.plan.group_version import GroupVersion, ParsedTemplate
from meshplan_server.schema.paths import Path

if TYPE_CHECKING:
    from meshplan_server import gotemplate


class Fault(NamedTuple):
    at: Path
    offset: int | None
    message: str
    fix: str
    details: Sequence[str]
    severity: int


class TaskTemplate(NamedTuple):
    side: GroupVersion
    task: Task
    block: Template
    at: Path

    @property
    def parsed(self) -> ParsedTemplate | None:
        """None for plain text in which no check has anything to find, which spares the parser."""
        block, data = self.block, self.block.data
        marks = (block.left_delimiter or "{{", "{{", "[[", "${")
        matters = data and (block.env or any(mark in data for mark in marks))
        return self.side.parsed(block) if matters else None

    @property
    def tree(self) -> gotemplate.Template | None:
        parsed = self.parsed
        return None if isinstance(parsed, Exception) else parsed

    @property
    def reads(self) -> Sequence[gotemplate.Read]:
        if not (tree := self.tree):
            return ()
        from meshplan_server import gotemplate

        return gotemplate.reads(tree)

    def fault(
        self, place: int | str, what: str, fix: str, *details: str, severity: int = 0
    ) -> Fault:
        """`place` is an offset in the template's text, or one of its fields."""
        message = f"template {quote(self.block.destination)} of task {quote(self.task.name)} {what}"
        if isinstance(place, str):
            return Fault(self.at.child(place), None, message, fix, details, severity)
        # Nomad's own messages count these lines, and a computed text has no other position.
        data = self.block.data
        line = data.count("\n", 0, min(place, len(data) - 1)) + 1
        details = (*details, f"on line {line} of the template")
        return Fault(self.at.child("data"), place, message, fix, details, severity)


def templates_of(side: GroupVersion) -> Iterator[TaskTemplate]:
    for position, task in enumerate(side.group.tasks):
        for index, block in enumerate(task.templates):
            yield TaskTemplate(
                side, task, block, side.at.child("tasks", position, "templates", index)
            )
