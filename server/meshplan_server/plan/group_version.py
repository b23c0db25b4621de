"""A task group as one version of its job has it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any, TypeAlias

from meshplan.v1.group_pb2 import Group
from meshplan.v1.job_pb2 import Job
from meshplan.v1.service_pb2 import Service
from meshplan.v1.task_pb2 import Task, Template
from meshplan_server import gotemplate
from meshplan_server.admission import AdmittedJob
from meshplan_server.cluster import Allocation, Node
from meshplan_server.nomad.target import Target
from meshplan_server.registrations.placement import Placement
from meshplan_server.schema.paths import ROOT, Path

ParsedTemplate: TypeAlias = gotemplate.Template | gotemplate.TemplateError


class GroupVersion:
    def __init__(self, job: Job, index: int, target: Target, admitted: AdmittedJob) -> None:
        """`admitted` tells what the author wrote, including what the server drops."""
        self.job, self.target, self.admitted = job, target, admitted
        self._index = index
        self.group: Group = job.groups[index]
        self.at: Path = ROOT.child("groups", index)
        self.answers: dict[object, Any] = {}
        self._templates: dict[tuple[str, str, str], ParsedTemplate] = admitted.templates

    def before_the_upgrade(self) -> GroupVersion:
        """The same group on the Nomad that stored it."""
        previous = self.target.previous
        if not (previous and self.admitted.written.is_stored):
            return self
        earlier = GroupVersion(self.job, self._index, previous, self.admitted)
        earlier._templates = {}  # that release has other functions
        return earlier

    def parsed(self, template: Template) -> ParsedTemplate:
        """The tree of the template's `data`, or its syntax error. Each text is parsed once."""
        key = template.data, template.left_delimiter, template.right_delimiter
        if key not in self._templates:
            try:
                self._templates[key] = gotemplate.parse(key[0], self.target.version, *key[1:])
            except gotemplate.TemplateError as error:
                self._templates[key] = error
        return self._templates[key]

    def all_services(self) -> Iterator[tuple[Service, Path]]:
        """The services of the group and of its tasks, each with its path."""
        for index, service in enumerate(self.group.services):
            yield service, self.at.child("services", index)
        for position, task in enumerate(self.group.tasks):
            for index, service in enumerate(task.services):
                yield service, self.at.child("tasks", position, "services", index)

    @cached_property
    def tasks(self) -> dict[str, Task]:
        return {task.name: task for task in self.group.tasks}

    def task_at(self, name: str) -> Path:
        return self.at.child("tasks", self._task_positions[name])

    @cached_property
    def _task_positions(self) -> dict[str, int]:
        return {task.name: index for index, task in enumerate(self.group.tasks)}

    @cached_property
    def services(self) -> dict[str, list[Service]]:
        """The group's own services, by name."""
        named: dict[str, list[Service]] = {}
        for service in self.group.services:
            named.setdefault(service.name, []).append(service)
        return named

    @cached_property
    def service_names(self) -> set[str]:
        return {service.name for service, _ in self.all_services()}

    @cached_property
    def anywhere(self) -> Placement:
        """Stands for any one allocation of the group, with its ports and addresses unknown."""
        return self.placed(None, None)

    def placed(self, allocation: Allocation | None, node: Node | None) -> Placement:
        return Placement(self.job, self.group, allocation, node, self.admitted.meta)


def groups_of(admitted: AdmittedJob | None) -> dict[str, GroupVersion]:
    if not admitted:
        return {}
    job, target = admitted.job, admitted.target
    return {
        group.name: GroupVersion(job, index, target, admitted)
        for index, group in enumerate(job.groups)
    }


def shared_tasks(old: GroupVersion, new: GroupVersion) -> list[tuple[Task, Task]]:
    return [(old.tasks[name], task) for name, task in new.tasks.items() if name in old.tasks]
