"""Reads what a replay of rollouts needs: the nodes, their load, and what else decides a fit."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import msgspec
from msgspec import UNSET, Raw, UnsetType

from meshplan.v1.diagnostic_pb2 import Assumption
from meshplan.v1.input_pb2 import Cluster
from meshplan_cli.live import volumes
from meshplan_cli.live.api import NotFoundError, UnavailableError, segment
from meshplan_cli.live.directory import Directory
from meshplan_cli.live.nomad import READ_NODES
from meshplan_cli.live.phrases import Phrase
from meshplan_cli.live.volumes import Record, Submitted
from meshplan_server.api.nomad_replies import AllocationReply, NodeReply, Shape, records
from meshplan_server.api.placement import may_preempt
from meshplan_server.api.wording import plural, quote

_ENDED = ("complete", "failed", "lost")
_NOT_ENDED = " and ".join(f'ClientStatus != "{status}"' for status in _ENDED)
_READ_ALL = 'namespace "*" { capabilities = ["read-job"] }'
_UNCHECKED = "there is room, which was not checked, since "
_ASSUMED = {
    "nodes-not-read": f"{_UNCHECKED}the nodes could not be read; that takes {READ_NODES}",
    "allocations-not-read": f"{_UNCHECKED}the cluster's allocations could not be read",
    "namespaces-hidden": (
        f"{_UNCHECKED}the token may not see every namespace's allocations; that takes {_READ_ALL}"
    ),
    "scheduler-not-read": (
        "only system jobs preempt, since the scheduler's settings could not be read; that takes"
        ' operator { policy = "read" }'
    ),
}
_MOST_NAMED = 3


class _Placed(msgspec.Struct, gc=False):
    """An allocation, less what says nothing of the room that it holds."""

    ID: str
    Name: str
    JobID: str
    TaskGroup: str
    NodeID: str
    DesiredStatus: str
    ClientStatus: str
    Namespace: str | UnsetType = UNSET
    JobVersion: int | UnsetType | None = UNSET
    AllocatedResources: Raw = Raw(b"null")


_PLACED = Shape(list[_Placed], list[records.Allocation], list[AllocationReply], is_long=True)
_NODE = Shape(Record, NodeReply, records.Node, is_long=True)
_SCHEDULER = Shape(Record, records.SchedulerReply, is_long=True)


class Room:
    def __init__(self, directory: Directory) -> None:
        self._directory, self._nomad = directory, directory.nomad
        self.assumptions: list[Assumption] = []  # in place of what could not be read
        self.nodes = 0  # how many are listed
        self._cluster = Cluster()
        self._load: dict[str, _Placed] | None = None

    def read(self, jobs: Sequence[Submitted], *, in_full: bool) -> None:
        """Unless `in_full`, only the list of nodes."""
        stubs = None
        with suppress(UnavailableError):
            stubs = self._nomad.nodes()
            self.nodes = len(stubs)
        self._read_pools({one.job.node_pool for one in jobs}, stubs or [])
        if stubs is None:
            self._assume("nodes-not-read")
        elif in_full:
            is_whole = self._read_load()
            nodes, unread = self._read_nodes(stubs)
            self._cluster.nodes_json = _as_text([*nodes, *unread])
            self._cluster.whole_cluster = is_whole and not unread
            self._read_preemption({one.job.type or "service" for one in jobs})
            self._read_volumes(volumes.named_by(jobs, nodes))
        else:
            self._cluster.nodes_json = _as_text(stubs)

    def around(self, states: Iterable[Cluster]) -> Cluster:
        """With the allocations of these jobs, of which their own lists tell more."""
        cluster, others = Cluster(), dict(self._load or {})
        cluster.CopyFrom(self._cluster)
        own = [
            one for state in states for one in msgspec.json.decode(state.allocations_json or "[]")
        ]
        for one in own:
            if placed := others.pop(one["ID"], None):
                one["AllocatedResources"] = placed.AllocatedResources
        if own or self._load is not None:
            cluster.allocations_json = _as_text([*own, *others.values()])
        return cluster

    def _assume(self, code: str, message: str = "") -> None:
        self.assumptions.append(Assumption(code=code, message=message or _ASSUMED[code]))

    def _read_load(self) -> bool:
        """Whether that is all of it."""
        query = {"namespace": "*", "resources": "true", "task_states": "false"}
        try:
            listed = self._nomad.pages("allocations", _PLACED, "", filter=_NOT_ENDED, **query)
        except UnavailableError:
            self._assume("allocations-not-read")
            return False
        self._load = {
            one.ID: one
            for one in listed
            if one.DesiredStatus == "run" and one.ClientStatus not in _ENDED
        }
        if not (is_whole := self._directory.access.in_every_namespace("read-job")):
            self._assume("namespaces-hidden")
        return is_whole

    def _read_nodes(self, stubs: list[NodeReply]) -> tuple[list[Record], list[NodeReply]]:
        """Those that were read in full, and the stubs of those that could not be."""
        listed = {one["ID"]: one for one in stubs}
        joined = {one.NodeID for one in (self._load or {}).values()} - listed.keys()
        failed: set[str] = set()

        def read(node_id: str) -> Record | None:
            # After one failure there is no proof to be had, and each may take long.
            if not failed or self._nomad.api.is_replaying:
                try:
                    node = self._nomad.read(f"/v1/node/{segment(node_id)}", _NODE, READ_NODES)
                    return {
                        key: value for key, value in node.items() if key in _NODE.allowed.fields
                    }
                except UnavailableError as error:
                    if isinstance(error, NotFoundError) and error.answer == Phrase.NO_NODE:
                        return None
            failed.add(node_id)
            return None

        nodes = self._nomad.api.each("nodes", read, [*listed, *sorted(joined)])
        if unread := [stub for node_id, stub in listed.items() if node_id in failed]:
            cause = f"{plural(len(unread), 'node')} could not be read in full"
            self._assume("nodes-not-read", _UNCHECKED + cause)
        return list(filter(None, nodes)), unread

    def _read_preemption(self, job_types: set[str]) -> None:
        cluster = self._cluster
        try:
            settings = self._nomad.read("/v1/operator/scheduler/configuration", _SCHEDULER, "")
            cluster.scheduler_json = _as_text(settings)
        except UnavailableError:
            self._assume("scheduler-not-read")
        # The list is long where jobs are dispatched, and only its priorities are of use.
        if not may_preempt(cluster.scheduler_json, job_types):
            return
        if (jobs := self._directory.jobs) is not None:
            kept = ("ID", "Namespace", "Priority")
            live = (job for job in jobs if job["Status"] != "dead")
            cluster.jobs_json = _as_text([{key: job.get(key) for key in kept} for job in live])
        elif cluster.scheduler_json or "system" in job_types:
            message = (
                "no other job is preempted, since their priorities could not be read; that takes"
                " the list-jobs capability"
            )
            self._assume("priorities-not-read", message)

    def _read_volumes(self, names: list[volumes.VolumeName]) -> None:
        found, unread = volumes.read_volumes(self._directory, names)
        unknown = [
            {"ID": one.id, "Namespace": one.namespace} for one in unread if one.kind == "csi"
        ]
        csi, host = ([v for k, v in found.items() if k.kind == kind] for kind in ("csi", "host"))
        if any(one.kind == "csi" for one in names):
            self._cluster.volumes_json = _as_text([*csi, *unknown])
        if host:
            self._cluster.host_volumes_json = _as_text(host)
        if unread:
            named = _some([one.id for one in unread])
            self._assume("volumes-not-read", f"volumes that could not be read can be used: {named}")

    def _read_pools(self, named: set[str], nodes: list[NodeReply]) -> None:
        """The list that is sent need only be right about the pools that the jobs name."""
        in_use = {"", "default", "all", *(one.get("NodePool", "") for one in nodes)}
        lacks = {name: self._directory.lacks_pool(name) for name in sorted(named - in_use)}
        if unknown := [name for name, is_lacking in lacks.items() if is_lacking is None]:
            message = f"node pools that could not be read exist: {_some(unknown)}"
            self._assume("pools-not-read", message)
        if absent := {name for name, is_lacking in lacks.items() if is_lacking}:
            pools = {*in_use, *named, *(self._directory.pools or ())} - {"", *absent}
            self._cluster.node_pools_json = _as_text([{"Name": name} for name in sorted(pools)])


def _as_text(value: object) -> str:
    return msgspec.json.encode(value).decode(errors="replace")


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(map(quote, names[:_MOST_NAMED])) + f" and {more} more" * (more > 0)
