"""Finds a task of the same job that may write what another one waits for."""

from collections.abc import Iterator

from meshplan.v1 import lookup_pb2 as pb
from meshplan.v1.task_pb2 import Task
from meshplan_server.nomad import mesh
from meshplan_server.plan.group_version import GroupVersion, groups_of
from meshplan_server.task_start import texts
from meshplan_server.task_start.lookups import TaskLookup, lookups_of
from meshplan_server.task_start.templates import templates_of


def task_that_names(made: TaskLookup, side: GroupVersion) -> Task | None:
    """Another task that has the item's path in a text of its own, such as a script."""
    # `vault kv put` takes a path without the "data" step, so only the end is looked for.
    end = "/".join(made.lookup.path.rpartition("/data/")[2].split("/")[-2:])
    for group in groups_of(side.admitted).values() if end else ():
        for task, text in _texts_of(group):
            is_other = (group.group.name, task.name) != (made.lookup.group, made.lookup.task)
            if is_other and end in text and _may_write(task, made.lookup.store):
                return task
    for other in lookups_of(side):
        if other.lookup.kind == pb.LOOKUP_KIND_WRITE and end and other.lookup.path.endswith(end):
            return None if other.key == made.key else other.task
    return None


def earlier_task(made: TaskLookup, side: GroupVersion) -> Task | None:
    """A prestart task that has the means to write to the lookup's store."""
    if made.task.lifecycle.hook == "prestart":
        return None
    earlier = (task for task in side.group.tasks if task.lifecycle.hook == "prestart")
    return next((task for task in earlier if _may_write(task, made.lookup.store, True)), None)


def _may_write(task: Task, store: pb.Store.ValueType, needs_a_token: bool = False) -> bool:
    if mesh.is_proxy(task):
        return False
    if not needs_a_token or store == pb.STORE_CONSUL_KEYS:
        return True
    if store == pb.STORE_VAULT:
        return task.HasField("vault") or "VAULT_TOKEN" in task.env
    return task.identity.env or task.identity.file or "NOMAD_TOKEN" in task.env


def _texts_of(side: GroupVersion) -> Iterator[tuple[Task, str]]:
    for task in side.group.tasks:
        at = side.task_at(task.name)
        for text in (*texts.of_config(task, at), *texts.of_env(task, at)):
            yield task, text.text
    for template in templates_of(side):
        for piece in template.tree.trace.texts if template.tree else ():
            yield template.task, piece.text
