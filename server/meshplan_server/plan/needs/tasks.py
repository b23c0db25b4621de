"""What a task is given: its environment, its rendered files and its Connect set-up."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from meshplan.v1.plan_pb2 import (
    ACTION_REPLACE,
    ACTION_RESTART,
)
from meshplan.v1.task_pb2 import Task, Template
from meshplan_server import gotemplate
from meshplan_server.nomad import environment, mesh
from meshplan_server.nomad.meta import Meta, meta_names
from meshplan_server.plan.group_version import GroupVersion, shared_tasks
from meshplan_server.plan.needs.need import Consumer, Need, changed_values
from meshplan_server.schema import block_of, values

_MOST_INHERITED = 20


def shared_variables(side: GroupVersion) -> list[object]:
    """All that the variables of every task are built from, apart from meta."""
    upstreams = environment.sidecar_upstreams(side.group)
    return [side.job.name, *((one.destination_name, one.local_bind_port) for _, one in upstreams)]


def of_environments(old: GroupVersion, new: GroupVersion, edited: set[str]) -> Iterator[Need]:
    """The needs of the tasks' environments. `edited` has the keys of any `meta` that differ."""
    shared = changed_values(old.anywhere.job_variables, new.anywhere.job_variables)
    was, now = old.anywhere.meta, new.anywhere.meta
    inherited = _changed_meta(was, now, (name for name, _ in meta_names(sorted(edited))))
    for_most = shared | inherited
    for before, after in shared_tasks(old, new):
        changed: Mapping[str, tuple[Any, Any]] = for_most
        if names := [name for name, _ in meta_names(sorted({*before.meta, *after.meta}))]:
            # The task hides no more than it has, so some of these are seen if any is.
            names += islice(inherited, len(names) + _MOST_INHERITED)
            own = _changed_meta(was.under(before.meta), now.under(after.meta), names)
            changed = ChainMap(own, shared) if own else shared
        if changed:
            yield Need(ACTION_REPLACE, Consumer.ENVIRONMENT, after.name, values=changed)


def _changed_meta(old: Meta, new: Meta, names: Iterable[str]) -> dict[str, tuple[Any, Any]]:
    pairs = ((name, (old.get(name), new.get(name))) for name in names)
    return {name: pair for name, pair in pairs if pair[0] != pair[1]}


def of_task(old: GroupVersion, new: GroupVersion, before: Task, after: Task) -> Iterator[Need]:
    if before.templates != after.templates and _templates(old, before) != _templates(new, after):
        yield Need(ACTION_REPLACE, Consumer.TEMPLATES, after.name)
    if before.kind != after.kind:
        was_native, is_native = (task.kind.startswith(mesh.NATIVE) for task in (before, after))
        if was_native != is_native:
            # What sets a native task up is chosen when the allocation starts, and runs each time
            # the task does.
            yield Need(ACTION_REPLACE if is_native else ACTION_RESTART, Consumer.NATIVE, after.name)
        elif mesh.is_proxy(before) or mesh.is_proxy(after):
            yield Need(ACTION_REPLACE, Consumer.PROXY_IDENTITY, after.name)


def _templates(side: GroupVersion, task: Task) -> list[Any]:
    """A task's templates in comparable form. Order counts only among those that set variables."""
    ordered = sorted(
        task.templates, key=lambda template: "" if template.env else template.destination
    )
    return [
        {
            name: value
            for name, value in values.describe_block(block_of(template), template).items()
            if value or name in ("uid", "gid")
        }
        | {"data": _without_comments(side, template)}
        for template in ordered
    ]


def _without_comments(side: GroupVersion, template: Template) -> str:

    tree = side.parsed(template)
    return gotemplate.canonical(tree) if isinstance(tree, gotemplate.Template) else template.data
