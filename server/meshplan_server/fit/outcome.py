"""What a replay says of one group."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from meshplan.v1.fit_pb2 import (
    FIT_STEP_UNSPECIFIED,
    FIT_VERDICT_BLOCKS,
    FIT_VERDICT_DEPENDS,
    FIT_VERDICT_FITS,
    FIT_VERDICT_UNSPECIFIED,
    FitEdit,
    FitStep,
    FitVerdict,
)
from meshplan_server.cluster.records import Allocation
from meshplan_server.cluster.refusals import Certainty, Refusal
from meshplan_server.fit.room import NodeRoom
from meshplan_server.fit.work import JobWork
from meshplan_server.plan.reasons import Reason

_UNITS = {"cpu": " MHz", "memory": " MB", "disk": " MB"}


class RuledOut(NamedTuple):
    """The nodes that refuse an allocation for the same reason."""

    refusal: Refusal  # for an amount, that of the node with the most free
    rooms: list[NodeRoom]  # that node first

    @property
    def nodes(self) -> int:
        return len(self.rooms)

    @property
    def example(self) -> str:
        return self.rooms[0].node.label

    @property
    def text(self) -> str:
        refusal = self.refusal
        if not refusal.needed:
            return refusal.text
        needs = f"{refusal.needed}{_UNITS.get(refusal.kind, '')}"
        return f"{refusal.text}: needs {needs}; the most free is {refusal.free}, on {self.example}"


class Evicted(NamedTuple):
    """An allocation of another job that a rollout evicts, or may."""

    allocation: Allocation
    room: NodeRoom
    is_certain: bool


@dataclass
class GroupFit:
    verdict: FitVerdict.ValueType = FIT_VERDICT_UNSPECIFIED
    wanted: int = 0
    reached: int = 0
    old_running: int = 0
    step: FitStep.ValueType = FIT_STEP_UNSPECIFIED
    number: int | None = None  # the index of the allocation at that step
    ruled_out: list[RuledOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # why it is not certain, or what it costs
    # Why the nodes refuse a placement in the first pass, of a rollout that finishes all the same.
    waits: list[RuledOut] = field(default_factory=list)
    edits: list[FitEdit] = field(default_factory=list)
    evictions: list[Evicted] = field(default_factory=list)
    evicts: bool = False  # it evicts some of them, whatever Nomad chooses
    none_evicted: bool = False  # no replay evicted, but the search ran out of its budget
    none_blocked: bool = False  # no replay blocked, but the search ran out of its budget
    needs_freed_room: bool = False  # it fits, but perhaps only in room that it frees on the way
    is_a_ceiling: bool = False  # the load is known only in part, so `reached` may be lower
    # By ID, the allocations whose fates cannot be told. The plan counts one way that they may go.
    open_fates: dict[str, Reason] = field(default_factory=dict)
    # Of a system job: the nodes on which it runs now, those on which it ends up running, and why
    # it leaves the others.
    nodes_before: int = 0
    nodes_after: int = 0
    left: list[RuledOut] = field(default_factory=list)

    def decide(
        self, job: JobWork, *, may_finish: bool, may_block: bool, doubts: Iterable[Refusal]
    ) -> None:
        """Sets the verdict from the ends that are possible, or notes why there can be none."""
        unknown = [one.text for one in doubts if one.certainty is Certainty.UNKNOWN]
        if not job.cluster.has_every_node:
            self.notes.append("some allocations are on nodes that the request does not give")
        elif not may_finish:
            self.verdict, self.is_a_ceiling = FIT_VERDICT_BLOCKS, not job.is_whole
        elif not job.is_whole:
            self.notes.append("only the whole cluster can show that it fits")
        elif not may_block:
            self.verdict = FIT_VERDICT_FITS
        elif unknown:
            self.notes += dict.fromkeys(unknown)
        else:
            self.verdict = FIT_VERDICT_DEPENDS
            self.notes += dict.fromkeys(one.text for one in doubts)


def tally(refused: Iterable[tuple[NodeRoom, Refusal]]) -> list[RuledOut]:
    """Groups the nodes by their reason. The reasons that came nearest to a fit are first."""
    kinds: dict[str, RuledOut] = {}
    for room, refusal in refused:
        best, rooms = kinds.setdefault(refusal.text, RuledOut(refusal, []))
        rooms.append(room)
        if refusal.free > best.free:
            rooms[0], rooms[-1] = room, rooms[0]
            kinds[refusal.text] = RuledOut(refusal, rooms)
    return sorted(kinds.values(), key=lambda one: (_distance(one.refusal), -one.nodes))


def _distance(refusal: Refusal) -> int:
    far = ("volume", "network", "driver", "constraint", "status", "pool", "datacenter")
    return far.index(refusal.kind) + 1 if refusal.kind in far else 0
