"""Writes what a new group runs, which no change says if its whole job is new."""

from meshplan.v1.group_pb2 import Group
from meshplan.v1.task_pb2 import Task
from meshplan.v1.value_pb2 import Value
from meshplan_server.masking import Masker
from meshplan_server.schema import JOB, values


def write_outline(group: Group, masker: Masker, out: Value) -> None:
    brief = Group(networks=group.networks, tasks=map(_in_brief, group.tasks))
    field = JOB.by_name["groups"]
    outline = values.describe(field, brief)
    values.store(out, masker.described(field, outline, False, is_desired=True))


def _in_brief(task: Task) -> Task:
    config = {key: task.config[key] for key in ("image", "command") if key in task.config}
    return Task(name=task.name, driver=task.driver, config=config, resources=task.resources)
