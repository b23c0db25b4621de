"""The input of a replay: what an update asks of the scheduler, before any node is chosen."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Self

from meshplan.v1.job_pb2 import Job
from meshplan_server.cluster.refusals import Refusal
from meshplan_server.cluster.state import ClusterState
from meshplan_server.fit.resources import ResourceAsk, Usage
from meshplan_server.fit.room import NodeRoom
from meshplan_server.nomad.target import Target
from meshplan_server.schema.paths import Path


class Running(NamedTuple):
    """One of the job's allocations."""

    id: str
    number: int  # the index in its name
    room: NodeRoom | None  # None if it is not known where it runs
    usage: Usage = Usage()
    in_place: bool = False  # nothing in the job forces a replacement
    has_ended: bool = False  # it has failed or finished, and only holds its place in the group


class Scoring(NamedTuple):
    """How Nomad chooses among the nodes that fit an allocation."""

    drawn: int  # how many of them it compares, at the least
    spreads: bool  # whether it prefers the emptiest node, and not the fullest
    group_count: int


class GroupWork(NamedTuple):
    """What the rollout has to do for one group."""

    name: str
    at: Path | None  # None for a group that the update removes
    ask: ResourceAsk
    outdated: tuple[Running, ...] = ()  # those to be updated, lowest index first
    current: tuple[Running, ...] = ()  # those that are left as they are
    surplus: tuple[Running, ...] = ()  # those that stop in the first pass
    missing: tuple[int, ...] = ()  # the indexes to place; for a system job, on each node
    canaries: int = 0  # placed if any allocation is replaced
    placed_canaries: tuple[Running, ...] = ()  # those that already wait for their promotion
    max_parallel: int = 0  # 0: no limit
    finished: frozenset[str] = frozenset()  # the nodes on which a system group has nothing to do
    # The nodes on which it has claimed its sticky volume. None if that is not known.
    claims: frozenset[NodeRoom] | None = None
    waived: Path | None = None  # a constraint to pass over
    # The rest is set only where nodes are drained or lost.
    rooms: Sequence[NodeRoom] | None = None  # if only these nodes are worth trying
    doubt: Refusal | None = None  # why Nomad may make none of these placements
    scoring: Scoring | None = None  # if it is not set, Nomad may pick any node that fits
    spare: int = 0  # how many of the missing ones the group can do without
    lost: tuple[Running, ...] = ()  # those that stop in the pass that places their successors

    @property
    def wanted(self) -> int:
        return len(self.outdated) + len(self.current) + len(self.missing)

    def all_replaced(self) -> Self:
        """The same work after an edit that forces a replacement."""
        olds = (one._replace(in_place=False) for one in (*self.outdated, *self.current))
        return self._replace(
            outdated=tuple(sorted(olds, key=lambda one: one.number)),
            current=(),
            surplus=(*self.surplus, *self.placed_canaries),
            placed_canaries=(),
        )


class JobWork(NamedTuple):
    """What the rollout has to do for a job, and the cluster on which it does that."""

    cluster: ClusterState
    job: Job
    target: Target
    groups: tuple[GroupWork, ...]
    is_new: bool
    is_whole: bool  # all that holds room is known, so a fit can be proved
    attached: Mapping[str, set[str]]  # by node ID, the CSI volumes that the job uses there now
    # The successors that Nomad places in an old version, because the new one is not yet promoted.
    downgraded: tuple["JobWork", ...] = ()
    leaving: Mapping[NodeRoom, Refusal] = {}  # the nodes that are about to be drained or lost
    # In a replay of several jobs: those that have changed a node's load, and what each now holds.
    moved_on: Callable[[NodeRoom], Sequence[tuple[Job, Usage]]] = lambda room: ()

    def with_group(self, edited: GroupWork) -> Self:
        groups = (edited if one.name == edited.name else one for one in self.groups)
        return self._replace(groups=tuple(groups))
