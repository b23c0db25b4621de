"""What each node has to give, and whether one more allocation fits beside its load."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec import UNSET

from meshplan.v1.job_pb2 import Job
from meshplan_server.base.text import quote
from meshplan_server.cluster import devices, node_values, records
from meshplan_server.cluster.refusals import Certainty, Refusal, not_given
from meshplan_server.cluster.state import ClusterState
from meshplan_server.fit.resources import (
    HeldPort,
    PortAsk,
    ResourceAsk,
    Usage,
    plus,
    total,
    usage_of,
)
from meshplan_server.nomad.target import Target
from meshplan_server.nomad.versions import Trait

PLENTY = 2**62
_USUAL_DYNAMIC_PORTS = (20000, 32000)
_NO_ADDRESSES = not_given("ports", "the node's addresses")
_TRAITS = (
    Trait.RESERVED_CPU_COUNTS_TWICE,
    Trait.STATIC_PORT_ON_ANY_ADDRESS,
    Trait.POSTSTART_TASKS_HOLD_ROOM,
)


class NodeRoom:
    """A node's capacity and its present load. A replay never edits it, but keeps its own loads."""

    def __init__(
        self,
        node: records.Node,
        allocations: Sequence[records.Allocation],
        traits: frozenset[Trait],
    ) -> None:
        self.node, self.allocations = node, allocations
        # A room can outlive the request, so it keeps nothing else of the target.
        self._has = traits.__contains__
        self._resources = has = node.node_resources or records.NodeResources()
        self._reserved = kept = node.reserved_resources or records.Reserved()
        self._topology = (has.processors and has.processors.topology) or records.Topology()
        self.memory = (
            has.memory.mb - (kept.memory.mb if kept.memory else 0) if has.memory else PLENTY
        )
        self.disk = has.disk.mb - (kept.disk.mb if kept.disk else 0) if has.disk else PLENTY
        self.cpu = self._all_cpu() - (kept.cpu.cpu_shares if kept.cpu else 0)
        self.most_allocations = node.node_max_allocs or PLENTY
        # This is set if the request leaves something out, so that the node may be fuller.
        self.doubt: Refusal | None = None
        if max(self.cpu, self.memory, self.disk) > PLENTY // 2:
            self.doubt = not_given("memory", "the node's resources")
        elif not all(one.allocated_resources for one in allocations):
            self.doubt = not_given("memory", "the resources of the node's allocations")

    def like(self, node: records.Node, allocations: Sequence[records.Allocation]) -> "NodeRoom":
        """The room of another node, by the same rules."""
        return NodeRoom(node, allocations, frozenset(filter(self._has, _TRAITS)))

    def _all_cpu(self) -> int:
        topology = self._topology
        if topology.override_total_compute:
            return topology.override_total_compute
        if not topology.cores:
            return self._resources.cpu.cpu_shares if self._resources.cpu else PLENTY
        if self._has(Trait.RESERVED_CPU_COUNTS_TWICE):
            usable = sum(_speed(core) for core in topology.cores if not core.disable)
            return usable - topology.override_withold_compute
        return sum(map(_speed, topology.cores))

    @cached_property
    def usages(self) -> dict[str, Usage]:
        """What each allocation on the node holds, by the allocation's ID."""
        return {one.id: self.usage_of(one) for one in self.allocations}

    @cached_property
    def load(self) -> Usage:
        """It does not rest on `usages`, which few nodes need and a server would keep for all."""
        return total(map(self.usage_of, self.allocations))

    def held_by(self, job: Job) -> Usage:
        own = (one for one in self.allocations if one.is_of(job.namespace, job.id))
        return total(map(self.usage_of, own))

    def usage_of(self, allocation: records.Allocation) -> Usage:
        return usage_of(allocation.allocated_resources, self._has(Trait.POSTSTART_TASKS_HOLD_ROOM))

    @cached_property
    def cores(self) -> dict[int, int] | None:
        """The MHz of each core that a task may reserve, lowest ID first. None if not given."""
        cpu, kept = self._resources.cpu, self._reserved.cpu
        if self._topology.cores:
            found = {core.id: _speed(core) for core in self._topology.cores if not core.disable}
        elif cpu and cpu.total_cpu_cores:
            found = dict.fromkeys(
                cpu.reservable_cpu_cores or (), cpu.cpu_shares // cpu.total_cpu_cores
            )
        else:
            return None
        withheld = (kept and kept.reserved_cpu_cores) or ()
        return {core: found[core] for core in sorted(found) if core not in withheld}

    @cached_property
    def _addresses(self) -> dict[str, dict[str, list[range]]]:
        """For each host network its addresses, each with the ports that are reserved on it."""
        kept = self._reserved.networks
        everywhere = list(_port_ranges(kept.reserved_host_ports)) if kept else []
        reserved: dict[str, list[range]] = {}
        found: dict[str, dict[str, list[range]]] = {}
        for network in self._resources.node_networks or ():
            for address in network.addresses or ():
                ranges = reserved.setdefault(address.address, list(everywhere))
                ranges += _port_ranges(address.reserved_ports)
                found.setdefault(address.alias, {})[address.address] = ranges
        return found

    @cached_property
    def _dynamic(self) -> range:
        low, high = _USUAL_DYNAMIC_PORTS
        resources = self._resources
        return range(resources.min_dynamic_port or low, (resources.max_dynamic_port or high) + 1)

    @cached_property
    def _dynamic_capacity(self) -> dict[str, int]:
        return {
            address: len(self._dynamic) - _overlap(self._dynamic, reserved)
            for addresses in self._addresses.values()
            for address, reserved in addresses.items()
        }

    @cached_property
    def has_one_address(self) -> bool:
        """Whether each host network has one address, so that a static port can be held once."""
        return all(len(addresses) == 1 for addresses in self._addresses.values())

    @cached_property
    def has_only_one_address(self) -> bool:
        """Whether all its host networks have the same one address."""
        return len(self._dynamic_capacity) == 1

    def has_amounts_for(self, usage: Usage) -> bool:
        """Whether the CPU, memory and disk of this usage are free on the node now."""
        load = plus(self.load, usage)
        return load.cpu <= self.cpu and load.memory <= self.memory and load.disk <= self.disk

    def reserves(self, port: int) -> bool:
        """Whether the client keeps the port from all jobs, on any of its addresses."""
        lists = (ranges for addresses in self._addresses.values() for ranges in addresses.values())
        return any(port in one for ranges in lists for one in ranges)

    def may_be_dynamic(self, port: int) -> bool:
        return port in self._dynamic

    def spare_dynamic_ports(self, load: Usage) -> int:
        """A number of dynamic ports that is certainly free on every address."""
        return min(self._dynamic_capacity.values(), default=0) - len(load.ports)

    def try_beside(self, load: Usage, ask: ResourceAsk) -> tuple[Usage | None, Refusal | None]:
        """Gives what the allocation would hold, or the first thing to run out, in Nomad's order.

        If it gives both, the allocation may or may not fit.
        """
        cpu, doubt = ask.cpu, self.doubt
        ports: list[HeldPort] = []
        instances: list[str] = []
        cores: list[int] = []
        for refusal in (
            self._take_ports(load, ask, ports) if ask.ports else None,
            self._take_devices(load, ask, instances) if ask.devices else None,
            self._take_cores(load, ask, cores) if ask.cores else None,
        ):
            if refusal and refusal.is_certain:
                return None, refusal
            doubt = doubt or refusal
        if cores and self.cores:
            cpu += sum(self.cores[core] for core in cores)
        if load.allocations >= self.most_allocations:
            return None, Refusal("node_max_allocs", "at its node_max_allocs")
        if cpu > self.cpu - load.cpu:
            return None, _short("cpu", cpu, self.cpu - load.cpu)
        if ask.memory > self.memory - load.memory:
            return None, _short("memory", ask.memory, self.memory - load.memory)
        if ask.disk > self.disk - load.disk:
            return None, _short("disk", ask.disk, self.disk - load.disk)
        held = Usage(cpu, ask.memory, ask.disk, 1, (*ports,), (*cores,), (*instances,))
        return held, doubt

    def _take_ports(self, load: Usage, ask: ResourceAsk, taken: list[HeldPort]) -> Refusal | None:
        if self._resources.node_networks is UNSET:
            return _NO_ADDRESSES
        doubt = None
        for port in ask.ports:
            if (alias := node_values.getter(port.host_network)(self.node)) is UNSET:
                return doubt or _NO_ADDRESSES
            addresses = list(self._addresses.get(alias or "", {}).items())
            if port.number and not self._has(Trait.STATIC_PORT_ON_ANY_ADDRESS):
                del addresses[1:]
            held = (*load.ports, *taken)
            free = (one for one, kept in addresses if self._is_free(port, one, kept, held))
            if (address := next(free, None)) is None:
                text = f"port {port.number} is taken" if port.number else "no dynamic port is free"
                return Refusal("ports", text, port.at, port=port.number)
            taken.append(HeldPort(address, port.number, port.ignores_collision))
            if port.number and port.ignores_collision and (address, port.number, False) in held:
                text = (
                    f"port {port.number} is held without ignore_collision, which Nomad may refuse"
                )
                doubt = doubt or Refusal("ports", text, port.at, Certainty.CHANCE)
        return doubt

    def _is_free(
        self, port: PortAsk, address: str, reserved: list[range], held: tuple[HeldPort, ...]
    ) -> bool:
        if number := port.number:
            return port.ignores_collision or not (
                (address, number, False) in held
                or (address, number, True) in held
                or any(number in one for one in reserved)
            )
        if (capacity := self._dynamic_capacity[address]) > len(held):
            return True
        numbers = Counter(one.number for one in held if one.address == address)
        return capacity > numbers[0] + sum(one in self._dynamic for one in numbers)

    def _take_devices(self, load: Usage, ask: ResourceAsk, taken: list[str]) -> Refusal | None:
        if self._resources.devices is UNSET:
            return not_given("devices", "the node's devices")
        doubt = None
        for request in ask.devices:
            busy = {*load.devices, *taken}
            models = [
                [one for one in devices.healthy_instances(device, request) if one not in busy]
                for device in self._resources.devices or ()
            ]
            enough = [free for free in models if len(free) >= request.count]
            if not enough:
                most = max(map(len, models), default=0)
                text = f"devices {quote(request.name)}"
                return doubt or Refusal("devices", text, needed=request.count, free=most)
            if len(enough) > 1 and len(ask.devices) > 1 and not taken:
                doubt = self._if_models_compete(ask, busy)
            taken += enough[0][: request.count]
        return doubt

    def _if_models_compete(self, ask: ResourceAsk, busy: set[str]) -> Refusal | None:
        """Tells if Nomad may give one request the model of device that another request needs."""
        asked = sum(request.count for request in ask.devices)
        for request in ask.devices[1:]:
            models = (devices.healthy_instances(d, request) for d in self._resources.devices or ())
            if all(len(set(found) - busy) < asked for found in models):
                text = "its device requests compete for the same models"
                return Refusal("devices", text, certainty=Certainty.CHANCE)
        return None

    def _take_cores(self, load: Usage, ask: ResourceAsk, taken: list[int]) -> Refusal | None:
        if self.cores is None:
            return not_given("cores", "the node's cores")
        free = [core for core in self.cores if core not in load.cores]
        taken += free[: ask.cores]
        return _short("cores", ask.cores, len(free)) if len(free) < ask.cores else None


def rooms_of(cluster: ClusterState, target: Target) -> dict[str, NodeRoom]:
    """The room of each node, by its ID. Each is built once, however many jobs are replayed."""
    traits = frozenset(filter(target.has, _TRAITS))
    if (key := (NodeRoom, traits)) not in cluster.answers:
        earlier, built = cluster.nodes.rooms.get(key, {}), {}
        for node_id, node in cluster.nodes.items():
            room, allocations = earlier.get(node_id), cluster.load.on_node.get(node_id, ())
            is_unchanged = room and room.node is node and room.allocations is allocations
            built[node_id] = room if is_unchanged else NodeRoom(node, allocations, traits)
        cluster.answers[key] = cluster.nodes.rooms[key] = built
    rooms: dict[str, NodeRoom] = cluster.answers[key]
    return rooms


def _short(kind: str, needed: int, free: int) -> Refusal:
    return Refusal(kind, kind, None, Certainty.CERTAIN, needed, max(free, 0))


def _speed(core: records.Core) -> int:
    return core.base_speed or core.max_speed or core.guess_speed


def _port_ranges(text: str) -> Iterator[range]:
    """The ranges in a list such as "22,80-90"."""
    for part in text.split(",") if text else ():
        first, _, last = part.partition("-")
        low, high = node_values.integer(first.strip()), node_values.integer((last or first).strip())
        if low is not None and high is not None:
            yield range(low, high + 1)


def _overlap(span: range, ranges: list[range]) -> int:
    count, start = 0, span.start
    for one in sorted(ranges, key=lambda one: one.start):
        count += max(min(one.stop, span.stop) - max(one.start, start), 0)
        start = max(start, one.stop)
    return count
