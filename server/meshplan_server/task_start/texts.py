"""The texts of a job that the client fills in from a task's variables."""

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from meshplan.v1.task_pb2 import Task
from meshplan_server.admission import AdmittedJob
from meshplan_server.base.remembered import remembered
from meshplan_server.base.text import quote
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.schema import block_of, values
from meshplan_server.schema.paths import ROOT, Path

_ANY = re.compile("")


class Text(NamedTuple):
    where: str  # in words
    at: Path
    text: str


def of_env(task: Task, at: Path) -> Iterator[Text]:
    return (Text(f"env {key}", at.child("env", key), task.env[key]) for key in sorted(task.env))


def of_config(task: Task, at: Path, only: Collection[str] = ()) -> Iterator[Text]:
    for key in sorted(key for key in task.config if not only or key in only):
        for path, text in _strings(values.load(task.config[key]), at.child("config", key)):
            yield Text(f"config {key}", path, text)


def of_meta(
    side: GroupVersion, task: Task, at: Path, matters: Callable[[str], bool]
) -> Iterator[Text]:
    """The values that matter, without the keys that a nearer block hides."""

    def keys_that_matter(meta: Any) -> list[str]:
        return sorted(key for key, text in meta.items() if matters(text))

    def shared(holder: AdmittedJob | GroupVersion, meta: Any, owner: Path) -> Any:
        if (key := (matters, owner)) not in holder.answers:
            holder.answers[key] = keys_that_matter(meta)
        return holder.answers[key]

    own, group, job = task.meta, side.group.meta, side.job.meta
    for key in keys_that_matter(own):
        yield Text(f"meta {key}", at.child("meta", key), own[key])
    for key in shared(side, group, side.at):
        if key not in own:
            yield Text(f"meta {key}", side.at.child("meta", key), group[key])
    for key in shared(side.admitted, job, ROOT):
        if key not in own and key not in group:
            yield Text(f"meta {key}", ROOT.child("meta", key), job[key])


def of_artifacts(task: Task, at: Path) -> Iterator[Text]:
    for index, artifact in enumerate(task.artifacts):
        for path, text in within(artifact, at.child("artifacts", index), _ANY):
            yield Text("an artifact", path, text)


def of_services(owner: Any, at: Path, sought: re.Pattern[str] = _ANY) -> Iterator[Text]:
    """The texts of a group's or a task's services. A `sidecar_task` is a task of its own by now.

    A service has many texts, so a block or a field is passed over if `sought` is nowhere in it.
    """
    for index, service in enumerate(owner.services):
        for path, text in within(service, at.child("services", index), sought):
            if "sidecar_task" not in path.in_service[:2]:
                yield Text(f"service {quote(service.name)}", path, text)


def of_group_script_checks(side: GroupVersion, task: Task) -> list[Text]:
    """Those that run in the task."""
    return _of_script_checks(side).get(task.name, [])


@remembered
def _of_script_checks(side: GroupVersion) -> dict[str, list[Text]]:
    by_task: dict[str, list[Text]] = {}
    for index, service in enumerate(side.group.services):
        for position, check in enumerate(service.checks):
            if check.type == "script":
                at = side.at.child("services", index, "checks", position)
                where = f"script check {quote(check.name)}"
                found = by_task.setdefault(check.task, [])
                found.append(Text(where, at.child("command"), check.command))
                found += (Text(where, at.child("args"), word) for word in check.args)
    return by_task


def within(message: Any, at: Path, sought: re.Pattern[str]) -> Iterator[tuple[Path, str]]:
    """The texts of a block, apart from blocks and fields in which `sought` is nowhere."""
    if not sought.search(message.SerializeToString().decode(errors="replace")):
        return
    block = block_of(message)
    for descriptor, value in message.ListFields():
        field = block.by_name[descriptor.name]
        if field.is_block and field.is_single:
            yield from within(value, at.child(field.name), sought)
        elif field.is_block:
            for key in sorted(value) if field.is_map else range(len(value)):
                yield from within(value[key], at.child(field.name, key), sought)
        elif type(value) is not str or sought.search(value):
            yield from _strings(values.describe_whole(field, value), at.child(field.name))


def _strings(value: Any, at: Path) -> Iterator[tuple[Path, str]]:
    if isinstance(value, str):
        yield at, value
    elif isinstance(value, list | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _strings(item, at.child(key))
