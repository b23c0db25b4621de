"""What `${...}` stands for in a group's services or in one task: Nomad's `TaskEnv`."""

import re
from functools import cached_property

from meshplan.v1.task_pb2 import Task
from meshplan_server.base.remembered import remembered
from meshplan_server.nomad import environment
from meshplan_server.nomad.meta import FilledMeta
from meshplan_server.registrations.placement import Placement, Port, host_port, unknown

_NODE_PREFIXES = ("attr.", "meta.", "node.")
_PORT_VARIABLE = re.compile(r"NOMAD_(HOST_|ALLOC_)?(ADDR|IP|PORT|INTERFACE)_(.*)")
_OF_ANY_ALLOCATION = {
    name: unknown(name)
    for name in ("NOMAD_ALLOC_ID", "NOMAD_SHORT_ALLOC_ID", "NOMAD_ALLOC_NAME", "NOMAD_ALLOC_INDEX")
}


class TaskEnv:
    """Each family of variables is built only when a name in it is asked for."""

    def __init__(
        self, placement: Placement, task: Task | None = None, *, is_as_started: bool = False
    ) -> None:
        """`is_as_started` says that it is that of the version before an update in place."""
        self._placement, self._task, self.is_as_started = placement, task, is_as_started
        self._env: dict[str, str] | None = None
        self.values_read: dict[str, str] = {}  # of the job's env and meta, and of the node

    def fill(self, text: str) -> str:
        """A value that is too long stays unknown, since references can double it at each step."""
        if "${" not in text:
            return text
        room = environment.MOST_FILLED_IN

        def fitted(reference: re.Match[str]) -> str:
            nonlocal room
            value = self._value_of(reference)
            if len(value) > room:
                return unknown(reference[1])
            room -= len(value)
            return value

        return environment.REFERENCE.sub(fitted, text)

    def _value_of(self, reference: re.Match[str]) -> str:
        name = reference[1]
        if (value := self._own_value(name)) is not None:
            self.values_read[name] = value
            return value
        port = _PORT_VARIABLE.fullmatch(name)
        value = self._of_port(*port.groups()) if port else self._settled(name)
        if value is not None:
            if name.startswith(_NODE_PREFIXES):
                self.values_read[name] = value
            return value
        return unknown(name) if self._may_be_set_later(name) else reference[0]

    def _own_value(self, name: str) -> str | None:
        """A value of meta or env, each of which may refer to those before it."""
        task = self._task
        if task and name in task.env and not self._meta.being_filled:
            if self._env is None:
                self._env = {}
                for key, text in sorted(task.env.items()):
                    self._env[key] = self.fill(text)
            if name in self._env:
                return self._env[name]
        return self._meta.get(name, self.fill) if name.startswith("NOMAD_META_") else None

    @cached_property
    def _meta(self) -> FilledMeta:
        return FilledMeta(self._placement.meta.under(self._task.meta if self._task else {}))

    def _may_be_set_later(self, name: str) -> bool:
        node, task = self._placement.node, self._task
        if name.startswith(_NODE_PREFIXES):
            # A node stub has neither attributes nor meta.
            return not node or not (node.meta if name.startswith("meta.") else node.attributes)
        if not task or name.startswith("NOMAD_"):
            return False
        return name.startswith("secret.") or self._has_env_template

    @cached_property
    def _has_env_template(self) -> bool:
        return any(template.env for template in self._task.templates) if self._task else False

    def _of_port(self, side: str | None, part: str, label: str) -> str | None:
        placement, port = self._placement, self._port(label)
        if not port:
            return None
        if part == "PORT":
            return str(port.value if side == "HOST_" else port.inside)
        if side != "ALLOC_":
            outside = {"IP": port.host_ip, "ADDR": host_port(port.host_ip, port.value)}
            return outside.get(part)
        # A group's services are filled in before the allocation's own address exists.
        if not self._task or all(n.mode in ("", "host") for n in placement.group.networks):
            return None
        if part == "INTERFACE":
            return placement.interface()
        address = placement.inner_address()
        return address if part == "IP" else host_port(address, port.inside)

    def _port(self, label: str) -> Port | None:
        """Finds a port by its label, as that is spelled in a variable's name."""
        if port := _group_ports(self._placement).get(label) or self._own_ports.get(label):
            return port
        owner, port = _ports_of_tasks(self._placement).get(label, ("", None))
        return None if self._task and owner == self._task.name else port

    @cached_property
    def _own_ports(self) -> dict[str, Port]:
        ports = self._placement.task_ports(self._task) if self._task else {}
        return {_in_a_name(label): port for label, port in ports.items()}

    def _settled(self, name: str) -> str | None:
        """What the job, the allocation and the node say."""
        return self._of_the_task.get(name, _group_variables(self._placement).get(name))

    @cached_property
    def _of_the_task(self) -> dict[str, str]:
        return _task_variables(self._task) if self._task else {}


def _in_a_name(label: str) -> str:
    return environment.variable_name("_" + label)[1:]


@remembered
def _group_ports(placement: Placement) -> dict[str, Port]:
    return {_in_a_name(label): port for label, port in placement.ports.items()}


@remembered
def _ports_of_tasks(placement: Placement) -> dict[str, tuple[str, Port]]:
    """The tasks' own ports, by the names under which other tasks know them, with their owners."""
    return {
        _in_a_name(f"{task.name}_{label}"): (task.name, port)
        for task in placement.group.tasks
        for label, port in placement.task_ports(task).items()
    }


@remembered
def _group_variables(placement: Placement) -> dict[str, str]:
    variables = placement.job_variables | {"NOMAD_NAMESPACE": placement.job.namespace}
    return variables | _allocation_variables(placement) | _node_variables(placement)


def _allocation_variables(placement: Placement) -> dict[str, str]:
    if not (allocation := placement.allocation):
        return _OF_ANY_ALLOCATION
    return {
        "NOMAD_ALLOC_ID": allocation.id,
        "NOMAD_SHORT_ALLOC_ID": allocation.id[:8],
        "NOMAD_ALLOC_NAME": allocation.name,
        "NOMAD_ALLOC_INDEX": str(allocation.index),
        "node.unique.id": allocation.node_id,
    }


def _node_variables(placement: Placement) -> dict[str, str]:
    if not (node := placement.node):
        return {"NOMAD_DC": unknown("NOMAD_DC")}
    names = {
        "node.unique.name": node.name,
        "node.class": node.node_class,
        "node.pool": node.node_pool,
    }
    return {
        "NOMAD_DC": node.datacenter,
        "node.datacenter": node.datacenter,
        **{key: name if isinstance(name, str) else unknown(key) for key, name in names.items()},
        **{f"attr.{key}": value for key, value in (node.attributes or {}).items()},
        **{f"meta.{key}": value for key, value in (node.meta or {}).items()},
    }


def _task_variables(task: Task) -> dict[str, str]:
    resources = task.resources
    folders = ("NOMAD_ALLOC_DIR", "NOMAD_TASK_DIR", "NOMAD_SECRETS_DIR")
    variables = {name: unknown(name) for name in folders}
    variables["NOMAD_TASK_NAME"] = task.name
    variables["NOMAD_MEMORY_LIMIT"] = str(resources.memory)
    variables["NOMAD_CPU_LIMIT"] = str(resources.cpu or unknown("NOMAD_CPU_LIMIT"))
    if resources.cores:
        variables["NOMAD_CPU_CORES"] = unknown("NOMAD_CPU_CORES")
    if resources.memory_max:  # set only if the cluster allows oversubscription
        variables["NOMAD_MEMORY_MAX_LIMIT"] = unknown("NOMAD_MEMORY_MAX_LIMIT")
    return variables
