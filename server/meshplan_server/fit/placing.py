"""Tries one allocation on one node, given where the job's others are at that moment."""

import copy
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import NamedTuple, Self

from msgspec import UNSET

from meshplan.v1.group_pb2 import Volume
from meshplan_server.base.text import quote
from meshplan_server.cluster import node_values
from meshplan_server.cluster.qualification import Qualification
from meshplan_server.cluster.refusals import Certainty, Refusal, not_given, strongest
from meshplan_server.cluster.volumes import (
    AT_THE_LIMIT,
    CANNOT_BE_STICKY,
    ONE_WRITER_PER_NODE,
    nodes_by_host_volume,
    source_of,
)
from meshplan_server.fit.layout import EACH_NODE, Layout, Limit
from meshplan_server.fit.preemption import Evictions, MadeRoom
from meshplan_server.fit.resources import Usage, minus
from meshplan_server.fit.room import PLENTY, NodeRoom, rooms_of
from meshplan_server.fit.stopping import clash_in
from meshplan_server.fit.work import GroupWork, JobWork, Running
from meshplan_server.nomad import formats
from meshplan_server.nomad.job_types import runs_on_every_node
from meshplan_server.nomad.versions import Trait
from meshplan_server.schema.paths import Path

_CLAIMED = Refusal("volume", "the group has claimed its sticky volume on another node")


class TrialPlacement(NamedTuple):
    """The result of trying one allocation on one node.

    It fits if there is only a `usage`, and does not if there is only a `refusal`. If there are
    both, Nomad may or may not take the node, and `refusal` says why.
    """

    usage: Usage | None
    refusal: Refusal | None
    evicts: MadeRoom | None = None  # set if it fits only by evicting


class GroupFitter:
    """Tries one group's allocations on nodes. It serves replays that start from the same layout."""

    def __init__(self, job: JobWork, work: GroupWork, at: Path, evictions: Evictions) -> None:
        self.job, self.work, self.name, self.ask = job, work, work.name, work.ask
        self.rooms, self.evictions = rooms_of(job.cluster, job.target), evictions
        self.qualification = Qualification(job.cluster, job.job, at, job.target, work.waived)
        self.limits = list(self._limits())
        # It refuses nothing, and only has the layout count the group's allocations on each node.
        counter = Limit(frozenset([work.name]), EACH_NODE, PLENTY, Refusal("", ""))
        self.on_each_node = counter if work.scoring else None
        for request in self.qualification.volumes:
            request.attached = job.attached
        volumes = [one.volume for one in self.qualification.volumes]
        self.differs_by_index = any(one.per_alloc for one in volumes)
        self._has_unknown_claims = (
            any(one.sticky for one in volumes) and not job.is_new and work.claims is None
        )
        self.csi_volumes = sum(
            work.wanted if one.per_alloc else 1 for one in volumes if one.type == "csi"
        )
        self.csi_volumes_of_others = 0  # that other groups of the replay may attach to a node first
        # Groups whose network test Nomad may apply to this one, which has none of its own.
        self.network_peers: list[GroupFitter] = []
        self.doubt = work.doubt  # why Nomad may make none of its placements
        self.failing_pass: Refusal | None = None  # why it may not even update them in place
        self._disqualifications: dict[NodeRoom, Refusal | None] = {}
        self._first_tries: list[tuple[Running, TrialPlacement | None]] | None = None

    def _limits(self) -> Iterator[Limit]:
        is_system, own = runs_on_every_node(self.job.job), frozenset([self.name])
        for rule, at in self.qualification.distinct:
            scope = own if at.group else frozenset(work.name for work in self.job.groups)
            if rule.operator == "distinct_property":
                most = node_values.integer(rule.value) if rule.value else 1
                text = f"distinct_property {quote(rule.attribute)} is at its limit of {most}"
                yield Limit(scope, rule.attribute, most or 0, Refusal(rule.operator, text, at))
            elif formats.truth(rule.value) is not False and not is_system:
                text = f"distinct_hosts: already has one of the {'group' if at.group else 'job'}"
                yield Limit(scope, EACH_NODE, 1, Refusal(rule.operator, text, at))
        for request in self.qualification.volumes:
            if request.volume.type == "host" and not request.volume.per_alloc:
                yield from self._limits_of_a_volume(request.volume, request.at)
        if self.work.claims:  # this one only counts, so that a claim can be seen to be unmet
            yield Limit(own, EACH_NODE, PLENTY, _CLAIMED)

    @cached_property
    def _doubt_of_claims(self) -> Refusal:
        groups = self.job.job.groups
        if sum(any(one.sticky for one in group.volumes.values()) for group in groups) > 1:
            text = "while one group has left a sticky volume, Nomad binds the others to it too"
            return Refusal("volume", text, certainty=Certainty.CHANCE)
        return not_given("volume", "the claims on the group's sticky volumes")

    def _of_claims(self, layout: Layout, room: NodeRoom, old: Running | None) -> Refusal | None:
        """While the group has left a sticky volume that it claimed, no other node qualifies."""
        left = (*layout.vacated, *([old.room] if old and old.room else ()))
        claims, counting = self.work.claims or (), self.limits[-1]
        unmet = [one for one in left if one in claims and not layout.counts.get(counting.key(one))]
        return _CLAIMED if unmet and room not in unmet else None

    def _limits_of_a_volume(self, volume: Volume, at: Path) -> Iterator[Limit]:
        """The job's groups that keep this one from a host volume on their node, or may.

        A single writer is refused a dynamic volume that another allocation writes to. Nomad lets
        it share in any other way, but rejects what later passes place on that node.
        """
        is_single, name = volume.access_mode == ONE_WRITER_PER_NODE, quote(volume.source)
        writing, sharing = set(), set()
        for work in self.job.groups:
            for other in work.at.read(self.job.job).volumes.values() if work.at else ():
                if (other.type, other.source, other.per_alloc) != ("host", volume.source, False):
                    continue
                if is_single and not other.read_only and self.job.cluster.host_volumes:
                    writing.add(work.name)
                elif is_single or other.access_mode == ONE_WRITER_PER_NODE:
                    sharing.add(work.name)
        if writing:
            refusal = Refusal("volume", f"host volume {name} has its one writer", at)
            yield Limit(frozenset(writing), EACH_NODE, 1, refusal)
        if sharing:
            text = f"once a single writer shares host volume {name}, Nomad places no more there"
            refusal = Refusal("volume", text, at, Certainty.CHANCE)
            yield Limit(frozenset(sharing), EACH_NODE, 1, refusal)

    @property
    def is_any_node_as_good(self) -> bool:
        """Whether each placement uses up exactly one place, whichever node it goes to."""
        shared = sum(not limit.is_per_node for limit in self.limits)
        return shared < 2 and not (self.differs_by_index or self.work.claims)

    @property
    def has_victims(self) -> bool:
        """Whether any node holds something that the group may evict."""
        evictions = self.evictions
        return evictions.are_possible and any(map(evictions.victims_on, self.rooms.values()))

    def evicting_only(self, evictable: Collection[str]) -> Self:
        """A fitter that spares all allocations but those with these IDs."""
        clone = copy.copy(self)
        clone.evictions = Evictions(self.job, evictable)
        return clone

    def candidates(self, number: int) -> list[NodeRoom]:
        """The nodes worth trying for the allocation with this index in its name."""
        if self.work.rooms is not None:
            return list(self.work.rooms)
        offering = nodes_by_host_volume(self.job.cluster.nodes)
        for request in self.qualification.volumes:
            if request.volume.type == "host" and offering is not None:
                nodes = offering.get(source_of(request.volume, number), ())
                return [self.rooms[node.id] for node in nodes]
        return list(self.rooms.values())

    def disqualification(self, room: NodeRoom, number: int) -> Refusal | None:
        """Why the node cannot take the allocation however empty it is, or None."""
        if room not in self._disqualifications:
            refusal = self.job.leaving.get(room) or self.qualification.for_new(room.node)
            peers = self.network_peers
            if not refusal and any(peer.qualification.of_network(room.node) for peer in peers):
                text = "Nomad may test it for the network of another group, which it lacks"
                refusal = Refusal("network", text, certainty=Certainty.CHANCE)
            self._disqualifications[room] = refusal or self.doubt
        refusal = self._disqualifications[room]
        if not self.qualification.volumes or (refusal and refusal.is_certain):
            return refusal
        adding = self.csi_volumes_of_others + (self.csi_volumes if self.work.wanted > 1 else 0)
        return strongest(refusal, self.qualification.of_volumes(room.node, number, adding))

    def qualifies_somewhere(self, number: int) -> bool:
        """Whether some node may take the allocation, if only it had room."""
        refusals = (self.disqualification(room, number) for room in self.rooms.values())
        return any(not (refusal and refusal.is_certain) for refusal in refusals)

    def try_on(
        self,
        layout: Layout,
        room: NodeRoom,
        number: int,
        old: Running | None = None,
        *,
        evicting: bool = True,
    ) -> TrialPlacement:
        """Tries a new allocation. The caller has taken its predecessor `old` out of the layout.

        What is evicted stays in the layout, since it is not known which allocations those are.
        """
        against = self.disqualification(room, number)
        if against and room in layout.vacated and against.text.startswith(AT_THE_LIMIT):
            text = "a CSI volume counts towards a node's limit until its allocation has ended"
            against = against._replace(text=text, certainty=Certainty.CHANCE)
        if self.limits:
            against = strongest(
                against, self.of_limits(layout, room), self._overcount(layout, room)
            )
        if against and against.is_certain:
            return TrialPlacement(None, against)
        if self.work.claims and (claimed := self._of_claims(layout, room, old)):
            return TrialPlacement(None, claimed)
        if self._has_unknown_claims and not (old and old.room is room):
            against = against or self._doubt_of_claims
        load = layout.load(room)
        if room in layout.stopping and (clash := clash_in(load)):
            return TrialPlacement(None, clash)
        usage, refusal = room.try_beside(load, self.ask)
        made = None
        if evicting and not usage and (stopping := layout.stopping.get(room)):
            # Nomad's plan is taken only if it also fits once the stopping ones have ended.
            if self.try_on(layout.once_stopped(), room, number, old).usage:
                made = self.evictions.sees_room(room, load, self.ask, stopping.allocations)
        elif evicting and not usage:
            made = self.evictions.make_room(room, load, self.ask, layout.vacated.get(room, ()))
        if not made:
            return TrialPlacement(usage, (against or refusal) if usage else refusal)
        if not made.usage:
            return TrialPlacement(None, made.refusal)
        return TrialPlacement(made.usage, against or made.refusal, made)

    @cached_property
    def _counted_twice(self) -> Counter[object]:
        """How many allocations too many Nomad counts, by the key of their limit.

        In the first pass it counts twice each that is updated in place, and one of several that are
        lost together. With a deployment, the next pass makes up for it.
        """
        if any(one.max_parallel for one in self.job.groups) or runs_on_every_node(self.job.job):
            return Counter()
        counted = [
            (limit, work)
            for limit in self.limits
            for work in self.job.groups
            if work.name in limit.groups and limit.refusal.kind == "distinct_property"
        ]
        lost = Counter(limit.key(a.room) for limit, work in counted for a in work.lost if a.room)
        return Counter(key for key, count in lost.items() if count > 1) + Counter(
            limit.key(old.room)
            for limit, work in counted
            for old in work.outdated
            if old.in_place and old.room
        )

    def _overcount(self, layout: Layout, room: NodeRoom) -> Refusal | None:
        for limit in self.limits if self._counted_twice else ():
            key = limit.key(room)
            if layout.counts.get(key, 0) + self._counted_twice[key] >= limit.most:
                text = (
                    "distinct_property counts too many of those that are updated in place or lost,"
                    " and with no deployment only another evaluation makes up for that"
                )
                return limit.refusal._replace(text=text, certainty=Certainty.CHANCE)
        return None

    def first_tries(self, start: Layout) -> list[tuple[Running, TrialPlacement | None]]:
        """Each outdated allocation, with its node's answer if it may be updated in place."""
        if self._first_tries is None:
            self._first_tries = [
                (old, self.in_place(start, old) if old.in_place else None)
                for old in self.work.outdated
            ]
        return self._first_tries

    def in_place(self, layout: Layout, old: Running) -> TrialPlacement:
        """Tries the new version on the allocation's own node, as if the old one had left."""
        if not (room := old.room):
            return TrialPlacement(old.usage, None)
        against = self.qualification.for_update(room.node) or self.failing_pass
        if self.qualification.volumes:
            against = strongest(against, self.qualification.of_volumes(room.node, old.number))
        if self.limits:
            layout.count(self.name, room, -1)
            against = strongest(against, self.of_limits(layout, room))
            layout.count(self.name, room, 1)
        if against and against.is_certain:
            return TrialPlacement(None, against)
        load, stopping = minus(layout.load(room), old.usage), layout.stopping.get(room)
        if stopping and (clash := clash_in(load)):
            return TrialPlacement(None, clash)
        usage, refusal = room.try_beside(load, self.ask)
        if not usage and runs_on_every_node(self.job.job):
            # The system scheduler counts on evictions here too, and then makes none.
            leaving = stopping.allocations if stopping else ()
            made = self.evictions.sees_room(room, load, self.ask, leaving)
            usage, refusal = (made.usage, made.refusal) if made else (None, refusal)
        if not usage:
            return TrialPlacement(None, refusal)
        kept = old.usage._replace(cpu=usage.cpu, memory=usage.memory, disk=usage.disk)
        return TrialPlacement(kept, against or refusal)

    def explained(self, layout: Layout, room: NodeRoom, refusal: Refusal) -> Refusal:
        """The refusal, with the jobs that hold a static port if that is what the node lacks."""
        if not refusal.port:
            return refusal
        gone = layout.vacated.get(room, ())
        holders = {
            one.job_label(self.job.job.namespace): None
            for one in room.allocations
            if one.id not in gone
            if any(port.number == refusal.port for port in room.usages[one.id].ports)
        }
        if holders:
            return refusal._replace(text=f"{refusal.text} by {' and '.join(holders)}")
        if room.reserves(refusal.port):
            return refusal._replace(text=f"port {refusal.port} is reserved by the client")
        return refusal

    def of_limits(self, layout: Layout, room: NodeRoom) -> Refusal | None:
        doubt = None
        for limit in self.limits:
            key = _, _, value = limit.key(room)
            if value is UNSET:
                doubt = not_given(limit.refusal.kind, f"the node's {quote(limit.target)}")
            elif value is None:
                text = f"distinct_property {quote(limit.target)} is not set"
                return limit.refusal._replace(text=text)
            elif layout.counts.get(key, 0) + self._stopping(layout, room, limit) >= limit.most:
                if limit.refusal.is_certain:
                    return limit.refusal
                doubt = limit.refusal
        return doubt

    def _stopping(self, layout: Layout, room: NodeRoom, limit: Limit) -> int:
        """How many stopping allocations count towards the limit. None do for distinct_property."""
        if room not in layout.stopping or limit.refusal.kind == "distinct_property":
            return 0
        job, found = self.job.job, layout.stopping[room].allocations
        return sum(a.is_of(job.namespace, job.id) and a.task_group in limit.groups for a in found)


def fitters_of(job: JobWork) -> list[GroupFitter]:
    """A fitter for each group that is to run any allocation."""
    evictions = Evictions(job)
    fitters = [
        GroupFitter(job, one, one.at, evictions) for one in job.groups if one.at and one.wanted
    ]
    with_network = [
        fitter for fitter in fitters if fitter.work.at and fitter.work.at.read(job.job).networks
    ]
    peers = [fitter for fitter in with_network if fitter.work.outdated or fitter.work.missing]
    for fitter in set(fitters).difference(with_network):
        fitter.network_peers = peers
    if job.target.has(Trait.STICKY_STATIC_VOLUME_FAILS_THE_PASS):
        doubt = strongest(*map(_if_the_pass_may_fail, fitters))
        for fitter in fitters:
            fitter.doubt, fitter.failing_pass = fitter.doubt or doubt, doubt
    return fitters


def _if_the_pass_may_fail(fitter: GroupFitter) -> Refusal | None:
    """Tells if Nomad may pick a node on which a sticky volume is static, and so place nothing."""
    rules, work = fitter.qualification, fitter.work
    if not (work.outdated or work.missing) or not any(one.volume.sticky for one in rules.volumes):
        return None
    for room in fitter.candidates(0):
        refusal = strongest(rules.for_new(room.node), rules.of_volumes(room.node, 0))
        if refusal and refusal.text.endswith(CANNOT_BE_STICKY):
            text = f"Nomad places nothing of the job if it picks a node on which {refusal.text}"
            return refusal._replace(text=text, certainty=Certainty.CHANCE)
    return None


def layout_of(job: JobWork, fitters: list[GroupFitter], loads: dict[NodeRoom, Usage]) -> Layout:
    """The layout before the rollout starts. Some of the fitters may be of other jobs."""
    limits = (limit for one in fitters for limit in (*one.limits, one.on_each_node))
    layout = Layout(list(filter(None, limits)), loads)
    jobs = {id(one): one for one in (job, *(fitter.job for fitter in fitters))}
    for work in (work for one in jobs.values() for work in one.groups):
        for one in (*work.outdated, *work.current, *work.surplus, *work.placed_canaries):
            layout.count(work.name, one.room, 1)
    return layout
