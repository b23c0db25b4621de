"""Tells whether a group's tasks may write to the folders that an `ephemeral_disk` hands on."""

import re
from itertools import chain

from meshplan.v1.task_pb2 import Task
from meshplan_server.nomad import mesh
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.task_start import texts

# A container's working directory is its image's, so it reaches these folders only by name.
_CONTAINERS = ("docker", "podman")
_SHARED_FOLDER = r"(?<![\w.-])alloc(?![\w.-])|NOMAD_ALLOC_DIR"
_IN_LOCAL = r"(?:(?<![\w.-])(?<!usr/)local(?![\w.-])|NOMAD_TASK_DIR\}?)/?([\w./-]*)"


def may_write_to_the_disk(side: GroupVersion) -> bool:
    """False only if every task is a container whose job text names neither `alloc` nor `local`.

    Naming a file that one of the task's templates renders does not count, since it is made anew.
    """
    return any(_may_write(side, task) for task in side.group.tasks)


def _may_write(side: GroupVersion, task: Task) -> bool:
    if mesh.is_proxy(task):
        return False  # Nomad's own proxy, which keeps nothing
    if task.driver not in _CONTAINERS or task.artifacts or any(t.source for t in task.templates):
        return True
    at = side.task_at(task.name)
    settings = chain(
        texts.of_env(task, at), texts.of_config(task, at), texts.of_meta(side, task, at, bool)
    )
    text = "\n".join(chain((one.text for one in settings), (one.data for one in task.templates)))
    rendered = {name for one in task.templates for name in re.findall(_IN_LOCAL, one.destination)}
    return bool(re.search(_SHARED_FOLDER, text) or set(re.findall(_IN_LOCAL, text)) - rendered)
