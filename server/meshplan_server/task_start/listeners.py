"""Works out which network each task of a group is in, and so which tasks an address can reach.

meshplan cannot see what a program listens on. A task counts as a listener wherever it may be one.
"""

import enum
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from meshplan_server.base.remembered import remembered
from meshplan_server.nomad import mesh
from meshplan_server.registrations.placement import Number, Port
from meshplan_server.registrations.services import runs_to_completion
from meshplan_server.schema import values
from meshplan_server.task_start import texts
from meshplan_server.task_start.destinations import Destination, port_of
from meshplan_server.task_start.group import GroupStart, TaskStart
from meshplan_server.task_start.local_ports import Told, told_to

_CONTAINER_DRIVERS = ("docker", "podman")
_PROCESS_DRIVERS = ("exec", "exec2", "java", "raw_exec")
_PROGRAM_KEYS = ("args", "command", "entrypoint", "image")
_ONLY_WAITS = r"\bsleep(?: \w+)?(?:; done)?$|/dev/null$|/pause\b"
_JOINS_A_TASK = r"task:(.+)|container:(.+)-\$\{NOMAD_ALLOC_ID\}"


class Network(enum.Enum):
    """The network that a task runs in."""

    HOST = enum.auto()
    GROUP = enum.auto()  # the bridge or CNI network that Nomad makes for the allocation
    CONTAINER = enum.auto()  # a container's own, from which only what it lists is published
    NONE = enum.auto()
    UNKNOWN = enum.auto()  # it may be any of these


class Listener:
    """A task, as something that may listen on a port."""

    def __init__(self, start: TaskStart, group: "Listeners") -> None:
        self.start, self.task, self._group = start, start.task, group
        self.is_a_container = self.task.driver in _CONTAINER_DRIVERS

    @cached_property
    def holder(self) -> "Listener":
        """The task whose container's network this one joins, or else the task itself."""
        mode = self._setting("network_mode")
        found = re.fullmatch(_JOINS_A_TASK, mode) if isinstance(mode, str) else None
        return self._group.by_name.get("".join(found.groups("")), self) if found else self

    @cached_property
    def network(self) -> Network:
        return self.holder._own_network()

    @property
    def lacks_an_address(self) -> bool:
        """Whether its driver reports none for it, in which case the node's address is used."""
        if self.network is Network.GROUP:
            return self.task.driver == "docker"
        return self.is_a_container and self.network in (Network.HOST, Network.NONE)

    @cached_property
    def published(self) -> set[str | None]:
        """The labels that its `config` asks to publish. None stands for one that is not known."""
        if not (written := self._setting("ports")):
            return set(self.start.side.anywhere.task_ports(self.task))
        items = written if isinstance(written, list) else [written]
        return {self.start.resolve(str(one)) for one in items}

    @cached_property
    def has_doubtful_settings(self) -> bool:
        """Whether its ports or network are not known, or have a finding of their own."""
        start = self.start
        keys = (str(key) for one in start.driver_problems for key in one.at.in_task[1:2])
        return (
            None in self.published
            or any("port" in key or "network" in key for key in keys)
            or start.side.admitted.rests_on_a_stand_in(start.at.child("config", "ports"))
        )

    @cached_property
    def told(self) -> Told:
        return told_to(self.start.side, self.task)

    @property
    def only_waits(self) -> bool:
        """Whether it seems to do nothing, as a task does that is only there to hold services."""
        words = texts.of_config(self.task, self.start.at, only=_PROGRAM_KEYS)
        return any(re.search(_ONLY_WAITS, one.text) for one in words)

    @property
    def serves(self) -> bool:
        """Whether it runs beside the group's main tasks, or has services of its own."""
        task = self.task
        is_beside = not runs_to_completion(task) or task.lifecycle.hook == "poststart"
        return is_beside or bool(task.services)

    def may_bind(self, label: str, port: Port, owner: "Listener | None") -> bool:
        """Whether this task, on the host's network, may listen on the host's side of a port.

        `owner` is the task whose service names the port.
        """
        is_static = isinstance(port.value, int)
        is_mapped = self._inner_side(label, port) != port.value
        is_a_bystander = self is not owner and (
            runs_to_completion(self.task) or bool(owner and owner.network is Network.CONTAINER)
        )
        if not is_mapped and (is_static or not is_a_bystander):
            return True  # a program may read its port's variable without the job saying so
        if mesh.is_proxy(self.task) or self.told.host_side(label, port):
            return True
        # Nothing is mapped on the host's network, but NOMAD_PORT_<label> still gives the `to`.
        if self.told.inner_side(label):
            return not is_mapped
        return is_static and port.to not in self.told.numbers

    def _own_network(self) -> Network:
        driver, is_shared = self.task.driver, self._group.mode != "host"
        if is_shared and driver != "docker":  # only docker lets a task leave its group's network
            return Network.GROUP
        if not self.is_a_container:
            return Network.HOST if driver in _PROCESS_DRIVERS else Network.UNKNOWN
        written = self._setting("network_mode")
        mode = self.start.resolve(str(written)) if written else ""
        if is_shared and mode == "":
            return Network.GROUP
        if mode is None or ":" in mode or (is_shared and self.has_doubtful_settings):
            return Network.UNKNOWN
        return {"host": Network.HOST, "none": Network.NONE}.get(mode, Network.CONTAINER)

    def _inner_side(self, label: str, port: Port) -> Number:
        """The number that NOMAD_PORT_<label> gives it, which the deprecated `port_map` can set."""
        maps = self._setting("port_map")
        for one in maps if isinstance(maps, list) else [maps]:
            if isinstance(one, dict) and isinstance(number := one.get(label), int):
                return number
        return port.inside

    def _setting(self, key: str) -> values.Plain:
        return values.load(self.task.config[key]) if key in self.task.config else None


class Listeners:
    """The tasks of one group, and the ways that lead to them."""

    def __init__(self, group: GroupStart) -> None:
        networks = group.group.networks
        self.side, self.mode = group.side, (networks[0].mode if networks else "") or "host"
        self.by_name = {one.task.name: Listener(one, self) for one in group.tasks}
        self._serving: dict[Network, list[Listener]] = defaultdict(list)
        self._publishing: dict[str | None, list[Listener]] = defaultdict(list)
        every = list(self.by_name.values())
        # In a group with no main task, a prestart task is what serves.
        for listener in [one for one in every if one.serves] or every:
            self._serving[listener.network].append(listener)
            if listener.network is Network.CONTAINER:
                for label in listener.holder.published:
                    self._publishing[label].append(listener)

    def reached_by(self, destination: Destination) -> Iterator[Listener]:
        """The tasks that may answer at the destination."""
        owner = self.owner(destination)
        if owner and destination.mode == "driver" and not owner.lacks_an_address:
            yield owner
            return
        yield from self._serving[Network.UNKNOWN]
        if destination.mode == "alloc":
            yield from self._serving[Network.GROUP]
            return
        label, port = self.port_at(destination)
        if port:
            yield from self._serving[Network.GROUP] if self.mode != "none" else ()
            yield from self._publishing[label]
        for listener in self._serving[Network.HOST]:
            if not port or listener.may_bind(label, port, owner):
                yield listener
        yield from (one for one in self._doubtful if label not in one.holder.published)

    def arrival(self, destination: Destination, listener: Listener) -> Number:
        """The number on which a task must listen in order to answer at the destination."""
        port = self.port_at(destination)[1]
        is_mapped = destination.mode == "host" and listener.network is not Network.HOST
        return port.inside if port and is_mapped else destination.number

    def owner(self, destination: Destination) -> Listener | None:
        task = destination.service.task
        return self.by_name[task.name] if task else None

    def meant_by(self, destination: Destination, label: str) -> Listener:
        """The task that is most likely meant to listen on a port which leads to none."""

        def likelihood(one: Listener) -> tuple[bool, ...]:
            return (
                not runs_to_completion(one.task) and not mesh.is_proxy(one.task),
                one.told.inner_side(label),
                one.task.name == destination.service.spec.task,
                one.network is Network.CONTAINER,
                not one.task.lifecycle.hook,
                not one.only_waits,
            )

        return (self.owner(destination) or max(self.by_name.values(), key=likelihood)).holder

    def port_at(self, destination: Destination) -> tuple[str, Port | None]:
        """The port, with its label, whose side on the host has the destination's number."""
        named = port_of(destination.service, destination.label)
        if named and named.value == destination.number:
            return destination.label, named
        return self._by_host_side.get(destination.number, ("", None))

    def label_mapped_to(self, number: Number) -> str:
        """The label of a port that leads to this number inside the allocation, or empty."""
        return self._by_inner_side.get(number, "")

    def any_is_told(self, number: Number) -> bool:
        return any(one.told.number(number) for one in self.by_name.values())

    @cached_property
    def only_wait(self) -> bool:
        """Whether the group seems to be there only to register what runs outside it."""
        return all(one.only_waits for one in self.by_name.values())

    @cached_property
    def has_unknown_ports(self) -> bool:
        """Whether the number of any port rests on a stand-in."""
        return any(
            self.side.admitted.rests_on_a_stand_in(self.side.at.child("networks", 0, "ports", n))
            for n in range(len(self.side.anywhere.labels))
        )

    @cached_property
    def _doubtful(self) -> list[Listener]:
        containers = self._serving[Network.CONTAINER]
        return [one for one in containers if one.holder.has_doubtful_settings]

    @cached_property
    def _by_host_side(self) -> dict[Number, tuple[str, Port | None]]:
        placement = self.side.anywhere
        of_tasks = (placement.task_ports(task) for task in placement.group.tasks)
        every = (one for ports in (*of_tasks, placement.ports) for one in ports.items())
        return {port.value: (label, port) for label, port in every}

    @cached_property
    def _by_inner_side(self) -> dict[Number, str]:
        ports = reversed(self.side.anywhere.ports.items())
        return {port.inside: label for label, port in ports if not mesh.is_generated_port(label)}


@remembered
def listeners_of(group: GroupStart) -> Listeners:
    return Listeners(group)
