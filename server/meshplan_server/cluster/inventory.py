"""All that a request tells of the nodes and their load. It is read once, for any number of jobs."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from typing import Any

from msgspec import UNSET

from meshplan.v1.input_pb2 import Cluster
from meshplan_server.cluster import records
from meshplan_server.cluster.likeness import Likenesses
from meshplan_server.cluster.records import Allocation, Node, Volume, decode


class Inventory:
    """A list that the request leaves out is None."""

    def __init__(self, given: Cluster) -> None:
        nodes = decode(given.nodes_json or "[]", list[Node], "nodes_json")
        self.nodes = {node.id: node for node in nodes}
        self.on_node: dict[str, list[Allocation]] = defaultdict(list)
        for one in decode(given.allocations_json or "[]", list[Allocation], "allocations_json"):
            if one.holds_room:
                self.on_node[one.node_id].append(one)
        # An allocation on a node that is not listed shows that the list is only a part.
        self.has_every_node = bool(nodes) and self.on_node.keys() <= self.nodes.keys()
        self.is_whole = given.whole_cluster and bool(given.allocations_json)

        self.preemption = preemption_in(given.scheduler_json)
        jobs = decode(given.jobs_json or "[]", list[records.JobStub], "jobs_json")
        self.priorities = {(job.namespace, job.id): job.priority for job in jobs}
        self.csi_volumes = _volumes(given.volumes_json, "volumes_json")
        self.host_volumes = _volumes(given.host_volumes_json, "host_volumes_json")
        self.namespaces = _names(given.namespaces_json, "namespaces_json")
        self.node_pools = _names(given.node_pools_json, "node_pools_json")
        self.likenesses = Likenesses()
        # What later stages work out from this alone, kept for the next job.
        self.derived: dict[object, Any] = {}

    @cached_property
    def mixed_classes(self) -> dict[str, list[Node]]:
        """For each computed class whose nodes differ in what its hash leaves out, one of each kind.

        Within a pass Nomad lets the first node that it tries answer for the whole class.
        """
        kinds: dict[str, dict[object, Node]] = defaultdict(dict)
        for node in self.nodes.values():
            if node.computed_class and node.status == "ready":
                kinds[node.computed_class].setdefault(_outside_the_class(node), node)
        return {name: list(found.values()) for name, found in kinds.items() if len(found) > 1}

    @cached_property
    def lists_host_volumes(self) -> bool:
        return all(node.host_volumes is not UNSET for node in self.nodes.values())

    @cached_property
    def with_host_volume(self) -> dict[str, list[Node]]:
        found: dict[str, list[Node]] = defaultdict(list)
        for node in self.nodes.values():
            for name in node.host_volumes or ():
                found[name].append(node)
        return dict(found)

    @cached_property
    def csi_volumes_in_use(self) -> dict[str, set[tuple[str, str]]]:
        """By node, as far as the given volumes' claims tell."""
        in_use: dict[str, set[tuple[str, str]]] = defaultdict(set)
        for key, volume in (self.csi_volumes or {}).items():
            for node_id in {one.node_id for one in volume.allocations or () if one.holds_room}:
                in_use[node_id].add(key)
        return dict(in_use)


def preemption_in(scheduler_json: str) -> records.Preemption | None:
    reply = decode(scheduler_json or "{}", records.SchedulerReply, "scheduler_json")
    return (reply.scheduler_config or reply).preemption_config


def _volumes(text: str, name: str) -> dict[tuple[str, str], Volume] | None:
    if not text:
        return None
    return {(one.namespace or "default", one.id): one for one in decode(text, list[Volume], name)}


def _names(text: str, name: str) -> list[str] | None:
    """No cluster has none, so an empty list is one that a token could not read."""
    return [one.name for one in decode(text or "[]", list[records.Named], name)] or None


def _outside_the_class(node: Node) -> object:
    resources = node.node_resources or records.NodeResources()
    drivers = (node.drivers or {}).items()
    networks = resources.node_networks or ()
    return (
        node.scheduling_eligibility,
        frozenset((name, one and one.detected and one.healthy) for name, one in drivers),
        frozenset(one.mode for one in resources.networks or ()),
        frozenset(one.alias for network in networks for one in network.addresses or ()),
        tuple(sum(one.healthy for one in d.instances or ()) for d in resources.devices or ()),
    )
