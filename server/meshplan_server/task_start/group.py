"""One version of a group as a client sets it up. Each answer is worked out once, on demand."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

from meshplan.v1.conclusion_pb2 import NotChecked
from meshplan.v1.task_pb2 import Task
from meshplan_server.base.problems import Problem
from meshplan_server.cluster import ClusterState
from meshplan_server.cluster.inventory import Nodes
from meshplan_server.nomad.environment import REFERENCE
from meshplan_server.nomad.job_types import is_batch
from meshplan_server.plan import JobUpdate
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.registrations.declared import Declared
from meshplan_server.registrations.services import declared_services
from meshplan_server.schema.paths import Path
from meshplan_server.task_start import drivers, references, texts, unfilled
from meshplan_server.task_start.drivers.permissions import Permission, of_docker
from meshplan_server.task_start.lookups import Trouble
from meshplan_server.task_start.references import ConfigText, Unknown
from meshplan_server.task_start.templates import TaskTemplate, templates_of
from meshplan_server.task_start.unfilled import Unfilled
from meshplan_server.task_start.variables import Variables, of_the_group


class TaskStart:
    def __init__(self, side: GroupVersion, index: int, task: Task) -> None:
        self.side, self.task, self.at = side, task, side.at.child("tasks", index)
        self.variables = Variables(side, task)
        self.resolve = partial(references.resolve, variables=self.variables)
        # Nomad's own `config` for a proxy, which a test holds to be sound.
        self._is_stock = bool(side.admitted and self.at in side.admitted.stock_proxies)

    @cached_property
    def driver_problems(self) -> list[Problem[Path]]:
        if self._is_stock:
            return []
        return list(drivers.check_config(self.side, self.task, self.at, self.resolve))

    @cached_property
    def permissions(self) -> list[Permission]:
        return list(of_docker(self.side, self.task, self.at, self.resolve))

    @cached_property
    def config_texts(self) -> list[ConfigText]:
        return [] if self._is_stock else references.config_texts(self.task, self.at)

    @cached_property
    def unknown_variables(self) -> list[Unknown]:
        if self._is_stock:
            return []
        task, at, variables = self.task, self.at, self.variables
        return [
            *references.in_config(self.config_texts, variables),
            *references.in_texts(texts.of_env(task, at), variables, in_env=True),
            *references.in_texts(self._service_texts, variables),
            *references.in_texts(texts.of_artifacts(task, at), variables),
            *references.in_templates(self.side, task, at, variables),
        ]

    def unfilled_variables(self) -> Iterator[Unfilled]:
        if self.task.services:
            yield from unfilled.in_services(self.side, self._service_texts, self.variables)
        if self.task.secrets:
            yield from unfilled.secrets_of(self.side, self.task, self.at, self.variables)

    @cached_property
    def _service_texts(self) -> list[texts.Text]:
        return list(texts.of_services(self.task, self.at, REFERENCE))


class GroupStart:
    """`previous` is the version that this one is submitted over."""

    def __init__(
        self,
        side: GroupVersion,
        previous: GroupVersion | None = None,
        update: JobUpdate | None = None,
        *,
        in_new_job: bool = False,
    ) -> None:
        """`update` brings the cluster's nodes, and its answers to the group's lookups."""
        self._update, self.answers_to_lookups = update, update.cluster.lookups if update else None
        self.in_new_job = in_new_job  # the plan submits its job for the first time
        self.side, self.previous, self.at = side, previous, side.at
        self.job, self.group, self.target = side.job, side.group, side.target
        self.tasks = [TaskStart(side, index, task) for index, task in enumerate(side.group.tasks)]
        self.answers: dict[object, Any] = {}

    @property
    def is_first(self) -> bool:
        """A rule looks at the fields of the job itself along with its first group."""
        return self.at[-1] == 0

    @property
    def cluster(self) -> ClusterState | None:
        return self._update.cluster if self._update else None

    @property
    def nodes(self) -> Nodes | None:
        """The cluster's nodes, as far as they are known."""
        return self.cluster.nodes if self.cluster else None

    @cached_property
    def services(self) -> list[Declared]:
        """With those of tasks that run to completion."""
        return list(declared_services(self.side.anywhere, self.at, with_short_lived=True))

    @cached_property
    def templates(self) -> list[TaskTemplate]:
        return list(templates_of(self.side))

    @cached_property
    def lookup_outcomes(self) -> list[Trouble | NotChecked]:
        """It is empty unless the cluster has been asked."""
        if self.answers_to_lookups is None or not self._update or self._update.will_stop:
            return []
        from meshplan_server.task_start.lookup_outcomes import outcomes_of

        update, name = self._update, self.group.name
        # A batch job need not run at this moment for its lookups to have been answered.
        has_run = is_batch(self.job) or any(
            g.allocs.running for g in update.groups if g.name == name
        )
        running = self.previous if has_run and not update.was_stopped else None
        return list(outcomes_of(self.side, running, update.cluster))

    @cached_property
    def unknown_variables(self) -> list[Unknown]:
        """The variables that nothing sets, in the group's services and then in its tasks."""
        found = list(references.in_texts(self._service_texts, of_the_group(self.side)))
        # A script check is filled in from the variables of the task that it runs in.
        for task in self.tasks:
            scripts = texts.of_group_script_checks(self.side, task.task)
            found += references.in_texts(scripts, task.variables)
        return found + [one for task in self.tasks for one in task.unknown_variables]

    def unfilled_variables(self) -> Iterator[Unfilled]:
        """The variables that are set, and are read where the client does not fill them in."""
        if self._service_texts:
            yield from unfilled.in_services(self.side, self._service_texts, of_the_group(self.side))
        for task in self.tasks:
            yield from task.unfilled_variables()

    @cached_property
    def _service_texts(self) -> list[texts.Text]:
        """Those of the group's own services, without their script checks."""
        in_services = texts.of_services(self.group, self.at, REFERENCE)
        return [text for text in in_services if not self._is_script(text)]

    def _is_script(self, text: texts.Text) -> bool:
        inside = text.at.in_service
        if inside[0] != "checks":
            return False
        return bool(text.at.service.child(*inside[:2]).read(self.job).type == "script")
