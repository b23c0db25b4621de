"""Finds where a task's part of a job speaks of a run-time variable."""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from meshplan.v1.task_pb2 import Task, Template
from meshplan_server import gotemplate
from meshplan_server.base.text import quote
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.task_start import texts

_NAME = re.compile(r"(?<![A-Za-z0-9_])NOMAD_[A-Za-z0-9_.-]*[A-Za-z0-9_]")
_LONGEST_LINE = 1000


class Mention(NamedTuple):
    name: str  # as far as it goes, which in a shell script may be past the variable's own end
    where: str
    # Whether Nomad itself looks exactly this name up: `${NAME}`, or `env "NAME"` in a template.
    exact: bool

    def among(self, names: Collection[str]) -> str | None:
        """The variable that it speaks of, if that is one of these."""
        if self.name in names or self.exact:
            return self.name if self.name in names else None
        ends = [found.start() for found in re.finditer(r"[.-]", self.name)]
        return next((self.name[:end] for end in reversed(ends) if self.name[:end] in names), None)


def mentions(side: GroupVersion, task: Task) -> Iterator[Mention]:
    """In all the text that is filled in from, or run with, the task's environment."""
    at = side.task_at(task.name)
    meta = texts.of_meta(side, task, at, _may_mention)
    yield from _in(texts.of_env(task, at), texts.of_config(task, at), meta)
    for template in task.templates:
        yield from _in_template(side, template)
    yield from _in(
        texts.of_artifacts(task, at),
        texts.of_services(task, at),
        texts.of_group_script_checks(side, task),
    )


def _may_mention(text: str) -> bool:
    return "NOMAD_" in text


def _in(*sources: Iterable[texts.Text]) -> Iterator[Mention]:
    for where, _, text in chain(*sources):
        for found in _NAME.finditer(text):
            is_braced = text.endswith("${", 0, found.start()) and text.startswith("}", found.end())
            yield Mention(found[0], where, is_braced)


def _in_template(side: GroupVersion, template: Template) -> Iterator[Mention]:
    """Its literal text counts too, since that may be a script."""
    tree, where = side.parsed(template), f"template {quote(template.destination)}"
    if not isinstance(tree, gotemplate.Template):
        return
    for read in gotemplate.reads(tree):
        is_env = read.source is gotemplate.Source.ENV
        if is_env and read.name and not is_on_a_comment_line(template.data, read.call.offset):
            yield Mention(read.name, where, True)
    for piece in tree.trace.texts:
        for found in _NAME.finditer(piece.text):
            if not is_on_a_comment_line(template.data, piece.offset + found.start()):
                yield Mention(found[0], where, False)


def is_on_a_comment_line(data: str, offset: int) -> bool:
    """Of the file that is rendered, whose reader most likely passes such a line over."""
    start = data.rfind("\n", max(offset - _LONGEST_LINE, 0), offset) + 1
    return data[start : start + _LONGEST_LINE].lstrip(" \t").startswith(("#", "//"))
