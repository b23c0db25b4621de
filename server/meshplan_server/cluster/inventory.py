"""The nodes and what takes up room on them. Many plans can share these, so none edits them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

if TYPE_CHECKING:
    from meshplan.v1.input_pb2 import Cluster
    from meshplan_server.cluster.records import Allocation, Node

_Key = TypeVar("_Key", bound=Hashable)


class Nodes(dict[str, "Node"]):
    """The nodes by their IDs, with what has been worked out from them."""

    def __init__(self, nodes: Iterable[Node] = (), earlier: Nodes | None = None) -> None:
        """`earlier` are the same cluster's nodes before some of them changed."""
        super().__init__((node.id, node) for node in nodes)
        self.answers: dict[object, Any] = {}  # for `remembered` functions
        # The rooms that `fit/room.py` built last. It builds anew only those that have changed.
        self.rooms: dict[object, Any] = {} if earlier is None else earlier.rooms


class Load:
    """The allocations that take up room, of every job."""

    def __init__(self, allocations: Iterable[Allocation] = ()) -> None:
        self.on_node: dict[str, list[Allocation]] = {}
        self.of_job: dict[tuple[str, str], list[Allocation]] = {}  # by namespace and ID
        # Those that are about to give up their room are only here, by namespace and ID.
        self.stopping: dict[tuple[str, str], list[Allocation]] = {}
        for allocation in allocations:
            if allocation.holds_room:
                self.on_node.setdefault(allocation.node_id, []).append(allocation)
                self.of_job.setdefault(_job_of(allocation), []).append(allocation)
            elif allocation.is_stopping:
                self.stopping.setdefault(_job_of(allocation), []).append(allocation)

    def updated(self, allocations: Iterable[Allocation]) -> Load:
        """The load with newer records of some allocations. It shares the lists that stay."""
        if not (newer := list(allocations)):
            return self
        load = Load()
        load.on_node = _updated(self.on_node, newer, attrgetter("node_id"))
        load.of_job = _updated(self.of_job, newer, _job_of)
        load.stopping = _updated(self.stopping, newer, _job_of, attrgetter("is_stopping"))
        return load

    def without(self, allocations: Iterable[Allocation]) -> Load:
        from msgspec.structs import replace

        return self.updated(replace(one, client_status="complete") for one in allocations)


class Inventory(NamedTuple):
    """It takes the place of a Cluster's two long lists, which are "[]" if they were read."""

    nodes: Nodes
    load: Load
    # The allocations of the jobs that are planned or audited, with those that have ended.
    listed: Sequence[Allocation] = ()

    def write_into(self, cluster: Cluster) -> None:
        """Fills in those lists, for a request that is sent elsewhere."""
        import msgspec

        if cluster.nodes_json:
            cluster.nodes_json = msgspec.json.encode(list(self.nodes.values())).decode()
        if cluster.allocations_json:
            lists = (*self.load.of_job.values(), *self.load.stopping.values(), self.listed)
            by_id = {allocation.id: allocation for listed in lists for allocation in listed}
            cluster.allocations_json = msgspec.json.encode(list(by_id.values())).decode()


def _job_of(allocation: Allocation) -> tuple[str, str]:
    return allocation.namespace, allocation.job_id


def _updated(
    lists: dict[_Key, list[Allocation]],
    newer: list[Allocation],
    key_of: Callable[[Allocation], _Key],
    belongs: Callable[[Allocation], bool] = attrgetter("holds_room"),
) -> dict[_Key, list[Allocation]]:
    touched: dict[_Key, dict[str, Allocation]] = {}
    for allocation in newer:
        if (key := key_of(allocation)) not in touched:
            touched[key] = {held.id: held for held in lists.get(key, ())}
        touched[key][allocation.id] = allocation
    result = dict(lists)
    for key, by_id in touched.items():
        result[key] = list(filter(belongs, by_id.values()))
        if not result[key]:
            del result[key]
    return result
