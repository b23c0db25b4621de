"""Finds a task of the same job that may write what another one waits for."""

import re
from collections.abc import Iterator

from meshplan.v1 import lookup_pb2 as pb
from meshplan.v1.task_pb2 import Task
from meshplan_server.admission import AdmittedJob
from meshplan_server.base.remembered import remembered
from meshplan_server.nomad import mesh
from meshplan_server.plan.group_version import GroupVersion, groups_of
from meshplan_server.task_start import texts
from meshplan_server.task_start.lookups import TaskLookup, lookups_of
from meshplan_server.task_start.templates import TaskTemplate

_WRITING = r"\b(?:put|write|patch|PUT|POST)\b"


def task_that_names(made: TaskLookup, side: GroupVersion) -> Task | None:
    """Another task that has the item's path in a text of its own, or a template that writes it."""
    if not (end := _end_of(made.lookup.path)):
        return None
    for (group, name), (task, text) in _texts_by_task(side.admitted).items():
        is_other = (group, name) != (made.lookup.group, made.lookup.task)
        # A single word is too common to count by itself.
        if is_other and end in text and ("/" in end or re.search(_WRITING, text)):
            return task
    writes = (one for one in lookups_of(side) if one.lookup.kind == pb.LOOKUP_KIND_WRITE)
    others = (one for one in writes if one.key != made.key and _end_of(one.lookup.path) == end)
    return next((one.task for one in others), None)


def earlier_task(made: TaskLookup, side: GroupVersion) -> Task | None:
    """A prestart task that has the means to write to the lookup's store."""
    if made.task.lifecycle.hook == "prestart":
        return None
    earlier = (task for task in side.group.tasks if task.lifecycle.hook == "prestart")
    return next((task for task in earlier if _has_a_token(task, made.lookup.store)), None)


def _end_of(path: str) -> str:
    """`vault kv put` takes a path without the "data" step, and may take the mount apart."""
    return "/".join(path.rpartition("/data/")[2].split("/")[-2:])


def _has_a_token(task: Task, store: pb.Store.ValueType) -> bool:
    if store == pb.STORE_VAULT:
        return task.HasField("vault") or "VAULT_TOKEN" in task.env
    if store == pb.STORE_NOMAD_VARIABLES:
        return task.identity.env or task.identity.file or "NOMAD_TOKEN" in task.env
    return not mesh.is_proxy(task)  # Consul may need none


@remembered
def _texts_by_task(job: AdmittedJob) -> dict[tuple[str, str], tuple[Task, str]]:
    """By the names of its group and of itself: each task, with all that it is given as one text."""
    return {
        (name, task.name): (task, "\n".join(_texts_of(side, task)))
        for name, side in groups_of(job).items()
        for task in side.group.tasks
    }


def _texts_of(side: GroupVersion, task: Task) -> Iterator[str]:
    at = side.task_at(task.name)
    yield from (one.text for one in (*texts.of_config(task, at), *texts.of_env(task, at)))
    for block in task.templates:
        if tree := TaskTemplate(side, task, block, at).tree:
            yield from (piece.text for piece in tree.trace.texts)
