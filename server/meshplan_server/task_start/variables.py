"""Every name that a task, or a group's services, can refer to: what `taskenv.Builder` builds."""

import enum
from functools import cached_property
from typing import NamedTuple

from meshplan.v1.task_pb2 import Task
from meshplan_server import gotemplate
from meshplan_server.base.remembered import remembered
from meshplan_server.gotemplate.env_file import env_file
from meshplan_server.nomad import mesh
from meshplan_server.nomad.job_types import launches_children
from meshplan_server.nomad.meta import Meta
from meshplan_server.nomad.versions import Trait
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.task_start.names import (
    Names,
    as_others_know_them,
    cleaned,
    family_of,
    layers,
    of_old_ports,
)

_OF_EVERY_GROUP = frozenset(
    f"NOMAD_{name}"
    for name in (
        *("ALLOC_ID", "SHORT_ALLOC_ID", "ALLOC_NAME", "ALLOC_INDEX", "GROUP_NAME", "JOB_ID"),
        *("JOB_NAME", "DC", "NAMESPACE", "REGION", "PARENT_CGROUP", "ALLOC_DIR"),
    )
)
_OF_EVERY_TASK = frozenset(
    f"NOMAD_{name}"
    for name in ("TASK_NAME", "TASK_DIR", "SECRETS_DIR", "CPU_LIMIT", "MEMORY_LIMIT")
)
_OF_SOME_NODES = ("attr.", "meta.", "node.attr.", "node.meta.")


class Presence(enum.Enum):
    UNSET = enum.auto()
    CLIENT = enum.auto()  # set only if the Nomad client's own environment has it
    POSSIBLE = enum.auto()  # up to the node, the cluster or what a template renders
    SET = enum.auto()


class _FromTemplates(NamedTuple):
    names: frozenset[str]
    has_others: bool  # names that cannot be known


class Variables:
    """`task` is None for the group's own services. Each family is built only if it is asked for."""

    def __init__(self, side: GroupVersion, task: Task | None = None) -> None:
        self._side, self._task = side, task

    def presence(self, name: str, *, in_env: bool = False) -> Presence:
        """`in_env`: in `env` or `meta`, which are filled in before templates and cleaning."""
        task = self._task
        if name in _OF_EVERY_GROUP or (task and (name in _OF_EVERY_TASK or name in task.env)):
            return Presence.SET
        if name.startswith(_OF_SOME_NODES):
            return Presence.POSSIBLE
        if self._is_listed(name, in_env):
            return Presence.SET
        if self._may_be_set(name):
            return Presence.POSSIBLE
        if not in_env and (name in self.from_templates.names or self.from_templates.has_others):
            return Presence.POSSIBLE
        is_nomads = name.startswith(("NOMAD_", "node.", "secret."))
        return Presence.CLIENT if self._sees_the_client and not is_nomads else Presence.UNSET

    def is_of_a_secret_block(self, name: str) -> bool:
        """Whether it is `secret.BLOCK...`, for a block of the task or of any task of the group."""
        return name.startswith("secret.") and name.split(".")[1] in self.secret_blocks

    @cached_property
    def secret_blocks(self) -> frozenset[str]:
        tasks = [self._task] if self._task else self._side.group.tasks
        return frozenset(secret.name for task in tasks for secret in task.secrets)

    @property
    def group_has_secrets(self) -> bool:
        return bool(of_the_group(self._side).secret_blocks)

    def names(self, *, in_env: bool = False) -> list[str]:
        """Those that can be listed, the job's own first."""
        task, templates = self._task, () if in_env else self.from_templates.names
        own = [*sorted(task.env if task else ()), *sorted(templates)]
        always = sorted(_OF_EVERY_GROUP | _OF_EVERY_TASK if task else _OF_EVERY_GROUP)
        nomads = [name for layer in self._layers for name in layer.spelt(in_env=in_env)]
        others = of_old_ports(self._side).spelt(in_env=in_env)
        nomads += (name for name in others if self._is_listed(name, in_env))
        return list(dict.fromkeys((*own, *always, *nomads)))

    def any_starts_with(self, prefix: str) -> bool:
        own = (self._of_env, self._of_templates, of_old_ports(self._side))
        return any(layer.any_starts_with(prefix) for layer in (*own, *self._layers))

    def value(self, name: str) -> str | None:
        """None unless the job alone settles it."""
        if not name.startswith("NOMAD_") and not (self._task and name in self._task.env):
            return None
        if name in self.from_templates.names or self.from_templates.has_others:
            return None
        return self.written_value(name)

    def written_value(self, name: str) -> str | None:
        """The same, before any template has set a variable."""
        text = self._written_value(name)
        return None if text is None or "${" in text else text

    def is_set_before_templates(self, name: str) -> bool | None:
        """By Nomad or the job. None if that cannot be told."""
        if name in _OF_EVERY_GROUP or name in _OF_EVERY_TASK or self._is_listed(name, False):
            return True
        return None if self._may_be_set(name) else False

    @cached_property
    def from_templates(self) -> _FromTemplates:
        templates = [one for one in self._task.templates if one.env] if self._task else []
        trees = [self._side.parsed(one) for one in templates if not one.source]
        files = [env_file(one) for one in trees if isinstance(one, gotemplate.Template)]
        has_others = len(files) < len(templates) or any(one.sets_unknown_names for one in files)
        names = frozenset(cleaned(name) for one in files for name in one.names)
        return _FromTemplates(names, has_others)

    def _written_value(self, name: str) -> str | None:
        job, task = self._side.job, self._task
        if task and name in task.env:
            return task.env[name]
        # A dispatch may set any meta, and each launch has an ID and a name of its own.
        if name.startswith("NOMAD_META_"):
            return None if job.HasField("parameterized") else self._meta.get(name)
        return None if launches_children(job) else self._side.anywhere.job_variable(name, task)

    def _is_listed(self, name: str, in_env: bool) -> bool:
        for layer in self._layers if in_env else (*self._layers, self._of_env):
            if name in layer.spelt(in_env=in_env):
                return True
        is_a_tasks = name in of_old_ports(self._side).spelt(in_env=in_env)
        return is_a_tasks and name not in self._only_for_others.spelt(in_env=in_env)

    @cached_property
    def _sees_the_client(self) -> bool:
        """Whether the task is given the client's own environment, as one with no image is."""
        if not self._task or self._task.driver in ("docker", "podman"):
            return False
        return self._task.driver != "qemu" or self._side.target.has(Trait.QEMU_SEES_THE_HOST)

    @cached_property
    def _layers(self) -> list[Names]:
        return layers(self._side, self._task)

    @cached_property
    def _of_env(self) -> Names:
        return Names(self._task.env if self._task else ())

    @cached_property
    def _of_templates(self) -> Names:
        return Names(self.from_templates.names)

    @cached_property
    def _only_for_others(self) -> Names:
        return Names(as_others_know_them(self._task) if self._task else ())

    @cached_property
    def _meta(self) -> Meta:
        return self._side.anywhere.meta.under(self._task.meta if self._task else {})

    def _may_be_set(self, name: str) -> bool:
        """By the client's hooks, or under a name that is itself filled in."""
        task, family = self._task, family_of(name)
        if family in ("NOMAD_META", "NOMAD_UPSTREAM") and any(
            family in layer.computed_families for layer in self._layers
        ):
            return True
        if name.startswith("secret."):
            return self.is_of_a_secret_block(name)
        if not task:
            return False
        if name in ("CONSUL_TOKEN", "CONSUL_HTTP_TOKEN"):
            return True
        if name.startswith("CONSUL_") and task.kind:
            return True
        if name.startswith(("NOMAD_ENVOY_", "NOMAD_envoy_")):
            return mesh.is_proxy(task)
        # A device plugin sets what it likes.
        return bool(task.resources.devices) and not name.startswith(("NOMAD_", "node."))


@remembered
def of_the_group(side: GroupVersion) -> Variables:
    """The variables of a group's own services."""
    return Variables(side)
