"""Reads the long lists that the plans of all jobs share: the other jobs, the nodes and the load."""

from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

from meshplan.v1 import unread_pb2 as pb
from meshplan_server.cluster import requests
from meshplan_server.cluster.inventory import Load, Nodes
from meshplan_server.cluster.lookup_records import ListedJob
from meshplan_server.cluster.records import Allocation, Node
from meshplan_server.cluster.sharing import Sharing
from meshplan_server.reader.directory import Directory
from meshplan_server.reader.errors import UnreadError, UnreadLog
from meshplan_server.reader.jobs import JobName, StoredJob, stored_job


@dataclass(kw_only=True)
class Shared:
    """One reading of those lists. Once it is made, it is never edited."""

    listed_jobs: list[ListedJob] | UnreadError
    running_jobs: dict[JobName, StoredJob] = field(default_factory=dict)
    nodes: Nodes | None = None  # None if they could not be listed
    load: Load | None = None  # None if it was not read
    # The allocations that Nomad has left on nodes that it has purged. They take up no room.
    stranded: list[Allocation] = field(default_factory=list)
    is_whole: bool = False  # whether every node was read in full, and all that runs on them
    unread: UnreadLog
    index: int = 0


class SharedReader:
    """Reads the lists, and each item of them that is not known already."""

    def __init__(
        self,
        directory: Directory,
        known_nodes: Mapping[str, Node] = {},
        known_jobs: Mapping[JobName, StoredJob] = {},
    ) -> None:
        """A known item is taken only if this reading's own list shows it unchanged."""
        self._directory, self._nomad = directory, directory.nomad
        self._known_nodes, self._known_jobs = known_nodes, known_jobs

    def read(self, planned: Collection[JobName] = ()) -> Shared:
        """`planned` are the jobs that are read apart from these."""
        log = self._nomad.unread
        shared = Shared(listed_jobs=self._directory.listed_jobs, unread=log)
        shared.running_jobs = self._running_jobs(planned)
        with log.noting(pb.FACT_NODES):
            stubs = self._list_nodes()
            if self._nomad.api.settings.with_fit:
                self._read_in_full(stubs, shared)
            else:
                reason = UnreadError("only their list was read", pb.UNREAD_CAUSE_NOT_ASKED)
                log.note(pb.FACT_NODES, reason)
                shared.nodes = Nodes(stubs)
        shared.index = self._nomad.api.index
        return shared

    def _list_nodes(self) -> list[Node]:
        return self._nomad.whole_list(requests.NODES)

    def _read_load(self) -> Load:
        return Load(self._nomad.whole_list(requests.LOAD))

    def _as_nodes(self, nodes: list[Node]) -> Nodes:
        return Nodes(nodes)

    def _running_jobs(self, planned: Collection[JobName]) -> dict[JobName, StoredJob]:
        nomad, stubs = self._nomad, dict[JobName, ListedJob]()
        with nomad.unread.noting(pb.FACT_OTHER_JOBS):
            for stub in self._directory.jobs():
                # A launched job makes the calls of its parent, which is listed too.
                is_running = stub.status != "dead" and not stub.parent_id
                if is_running and (stub.namespace, stub.id) not in planned:
                    stubs[stub.namespace, stub.id] = stub
            self._directory.access.require_everywhere("list-jobs")
        jobs: dict[JobName, StoredJob | UnreadError | None] = {}
        for name, stub in stubs.items():
            known = self._known_jobs.get(name)
            is_unchanged = known and _is_same(known.modify_index, stub.job_modify_index)
            jobs[name] = known if is_unchanged else None
        changed = [name for name, job in jobs.items() if not job]
        results = nomad.read_each(
            pb.FACT_OTHER_JOBS, changed, lambda name: stored_job(nomad, *name), lambda name: name[1]
        )
        jobs.update(zip(changed, results, strict=True))
        return {name: job for name, job in jobs.items() if isinstance(job, StoredJob)}

    def _read_in_full(self, listed: list[Node], shared: Shared) -> None:
        has_all_load = False
        with self._nomad.unread.noting(pb.FACT_ALLOCATIONS):
            shared.load = self._read_load()
            self._directory.access.require_everywhere("read-job")
            has_all_load = True
        stubs = {stub.id: stub for stub in listed}
        on_node = (shared.load or Load()).on_node
        joined_since = on_node.keys() - stubs.keys()
        nodes: dict[str, Node | UnreadError | None] = {
            **{stub.id: unchanged_node(stub, self._known_nodes) for stub in listed},
            **dict.fromkeys(sorted(joined_since)),
        }

        sharing = Sharing()

        def read(node_id: str) -> Node | None:
            reply = self._nomad.find(requests.NODE, node_id)
            return sharing.of_node(reply.value) if reply else None

        def label(node_id: str) -> str:
            return stubs[node_id].label if node_id in stubs else node_id

        changed = [node_id for node_id, node in nodes.items() if node is None]
        results = self._nomad.read_each(pb.FACT_NODES, changed, read, label)
        nodes.update(zip(changed, results, strict=True))
        failed = [node_id for node_id in changed if isinstance(nodes[node_id], UnreadError)]
        whole = [node for node in nodes.values() if isinstance(node, Node)]
        shared.nodes = self._as_nodes(whole + [stubs[one] for one in failed if one in stubs])
        purged = (node_id for node_id in changed if nodes[node_id] is None)
        shared.stranded = [one for node_id in purged for one in on_node.get(node_id, ())]
        shared.is_whole = has_all_load and not failed


class Source:
    """Where the shared lists come from. This one reads them anew; a server's has kept them."""

    def shared_for(self, directory: Directory, planned: Collection[JobName]) -> Shared:
        """The lists as the directory's token reads them now, with or without the planned jobs."""
        return SharedReader(directory).read(planned)

    def nodes_in(self, region: str) -> Mapping[str, Node]:
        """Whole nodes that may be unchanged, for a reader that has listed the nodes itself."""
        return {}

    def reading_apart(self) -> AbstractContextManager[object]:
        """It wraps a reading of all allocations, which takes as much memory as all that is kept."""
        return nullcontext()


def unchanged_node(stub: Node, known: Mapping[str, Node]) -> Node | None:
    """The whole record of a listed node, if it is known as it is now."""
    node = known.get(stub.id)
    is_whole = node is not None and node.node_resources is not None
    return node if node and is_whole and _is_same(node.modify_index, stub.modify_index) else None


def _is_same(known_index: int | None, listed_index: int | None) -> bool:
    """A reply that gives no index says nothing of whether its item has changed."""
    return bool(known_index) and known_index == listed_index
