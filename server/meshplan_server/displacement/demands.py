"""Turns a group that loses allocations into the placements that Nomad then tries for it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count, islice

from meshplan_server.cluster import Allocation, timing
from meshplan_server.cluster.refusals import Certainty, Refusal, not_given
from meshplan_server.displacement.change import NodeChange
from meshplan_server.displacement.node_choice import scoring_of
from meshplan_server.displacement.open_rooms import open_rooms
from meshplan_server.displacement.standing import StandingGroup
from meshplan_server.fit.placing import fitters_of
from meshplan_server.fit.resources import ask_of
from meshplan_server.fit.room import NodeRoom
from meshplan_server.fit.work import GroupWork, JobWork
from meshplan_server.nomad.versions import Trait
from meshplan_server.plan.group_version import GroupVersion


def by_chance(text: str) -> Refusal:
    return Refusal("status", text, certainty=Certainty.CHANCE)


_ROLLS_ON = by_chance("a rollout that is under way takes and gives up room meanwhile")
_EVALUATED_TOO = by_chance("a system job that is missing on a node may be placed there meanwhile")
_WAKES_UP = by_chance("a job that already waits for room may be tried again meanwhile")
_NO_OLD_ONE_LEFT = by_chance(
    "Nomad places a canary only in a pass that finds an old allocation running, and all of those"
    " may stop together with the canary; `nomad job eval` then brings it back"
)
_PASS_IS_FULL = by_chance(
    "one pass places no more than the count, and until its canaries are promoted no later pass"
    " makes up for the rest"
)
_EVALUATED_AGAIN = by_chance(
    "Nomad replaces drained batch work only if something evaluates the job again, as may happen"
)


@dataclass(eq=False)
class Demand:
    """Placements of one group in one version."""

    group: StandingGroup
    side: GroupVersion
    work: GroupWork

    def on_any_node(self) -> Demand:
        return replace(self, work=self.work._replace(scoring=None))


class Displaced:
    """A group's allocations by what the change does to their nodes, and what the group asks for."""

    def __init__(self, group: StandingGroup, change: NodeChange, *, is_evaluated: bool) -> None:
        """`is_evaluated` tells whether the change makes Nomad evaluate the group's job."""
        self.group, self._change = group, change
        self.lost: list[Allocation] = []
        self.drained: list[Allocation] = []
        self.staying: list[Allocation] = []
        for one in group.kept:
            if one.node_id in change.lost:
                self.lost.append(one)
            else:
                (self.drained if self._is_drained(one) else self.staying).append(one)
        self.gone = self.lost + self.drained
        self.is_on_a_drained_node = any(one.node_id in change.drained for one in self.drained)
        self.canaries_gone = sum(one.id in group.canaries for one in self.gone)
        self.olds_staying = [one for one in self.staying if one.id in group.outdated]
        self.not_replaced: list[Allocation] = []  # Nomad does not even try
        self.canaries: Demand | None = None
        self.successors: Demand | None = None
        self.rollout: Demand | None = None
        self.on_more_nodes: list[Demand] = []  # of a system job, one for each node
        if not group.is_on_every_node:
            self._ask(is_evaluated=is_evaluated)
        elif group.job.job.type == "system" and group.is_queued and (self.gone or change.lost):
            self.on_more_nodes = list(self._for_nodes_that_lack_it())
        if group.rolls_on and self.olds_staying and (self.resizes or not group.is_on_every_node):
            self.rollout = self._demand(group.side, (), doubt=_ROLLS_ON, olds=self.olds_staying)

    @property
    def placements(self) -> list[Demand]:
        """The demands that add to its count."""
        return [*filter(None, (self.canaries, self.successors)), *self.on_more_nodes]

    @property
    def demands(self) -> list[Demand]:
        return [*self.placements, *filter(None, [self.rollout])]

    @property
    def system_rollout(self) -> list[Demand]:
        """The rollout of a system job, if there is one. It evicts what is in its way."""
        return [self.rollout] if self.rollout and self.group.is_on_every_node else []

    @property
    def canaries_replaced_twice(self) -> int:
        """Nomad replaces a disconnected canary at once, and again when its delay is over.

        The second one makes the group too large, so an old allocation is stopped for it.
        """
        if not timing.lost_after(self.group.side.group):
            return 0
        return sum(one.id in self.group.canaries and one.is_running for one in self.lost)

    @property
    def resizes(self) -> bool:
        """Whether its rollout changes how much room its allocations hold."""
        side, on_nodes = self.group.side, self.group.on_nodes
        ask = ask_of(side.group, side.at, side.target)
        held = (on_nodes[one.id].usage for one in self.olds_staying)
        return any(
            (one.cpu, one.memory, one.disk) != (ask.cpu, ask.memory, ask.disk) for one in held
        )

    def _is_drained(self, allocation: Allocation) -> bool:
        """A drain with no deadline never stops what holds it, nor the system jobs beside that."""
        if not (drain := self._change.drain_of(allocation.node_id)):
            return False
        group, is_endless = self.group, drain.deadline == 0
        if group.job.job.type == "service":
            return not (is_endless and group.is_held_by_migrate)
        if group.job.job.type != "system":
            return not is_endless
        if allocation.id in group.outdated:  # a rollout stops it on any node that is not eligible
            return True
        # Only batch work runs on for long with no report of its health.
        neighbours = group.job.cluster.load.on_node.get(allocation.node_id, ())
        is_held = is_endless and not all(one.deployment_status for one in neighbours)
        return not (drain.ignore_system_jobs or is_held)

    def _for_nodes_that_lack_it(self) -> Iterator[Demand]:
        """The loss of a node evaluates every system job, and a drain those that it stops."""
        group, doubt = self.group, None if self.gone else _EVALUATED_TOO
        anywhere = self._demand(group.side, (0,), doubt=doubt)
        occupied = {one.node_id for one in group.live} | self._change.named
        for room in anywhere.work.rooms or ():
            if room.node.id not in occupied:
                yield replace(anywhere, work=anywhere.work._replace(rooms=(room,)))

    def _ask(self, *, is_evaluated: bool) -> None:
        group = self.group
        self.not_replaced = list(self._not_replaced())
        given_up = {one.id for one in self.not_replaced}
        leaving = [a for a in self.gone if a.id not in group.canaries and a.id not in given_up]
        staying = [one for one in self.staying if one.id not in group.canaries]
        places = group.count - group.held - len(staying) - len(given_up - group.canaries)
        may_wake = not is_evaluated and group.waits_for_room and not group.owed
        if group.has_canaries or group.is_halted or not (is_evaluated or may_wake):
            places = min(places, len(leaving) + group.owed)
        if places > 0:
            taken = {one.index for one in (*staying, *leaving, *self.not_replaced)}
            free = (number for number in count() if number not in taken)
            numbers = tuple(islice(chain(sorted(one.index for one in leaving), free), places))
            self.successors = self._demand(
                group.successors_side,
                numbers,
                doubt=_WAKES_UP if may_wake else self._doubt_of_successors(),
                spare=max(places - len(leaving), 0),
            )
            if may_wake and not self.successors.work.rooms:
                self.successors = None  # it goes on waiting
        lacking = group.side.group.update.canary - group.canaries_placed + self.canaries_gone
        if is_evaluated and group.has_canaries and not group.is_halted and lacking > 0:
            may_lack_olds = not self.olds_staying and self._most_at_once > len(group.outdated)
            doubt = _NO_OLD_ONE_LEFT if may_lack_olds else None
            self.canaries = self._demand(group.side, tuple(range(lacking)), doubt=doubt)

    def _not_replaced(self) -> Iterator[Allocation]:
        group = self.group
        if group.is_halted:
            yield from (one for one in self.gone if one.id in group.canaries)
        if not group.replaces_the_silent:
            yield from (one for one in self.lost if one.is_running)
        elif group.misses_its_turn:
            yield from (one for one in self.lost if one.id not in group.canaries)
        if self._drains_batch_work_for_good and not self._may_be_evaluated_again:
            # The deadline of this drain evaluates the job, and so makes up for an earlier drain.
            last = [one for one in self.drained if one.node_id in self._change.drained]
            yield from last or self.drained

    @property
    def _drains_batch_work_for_good(self) -> bool:
        job = self.group.job
        return (
            job.job.type == "batch"
            and bool(self.drained)
            and job.target.has(Trait.DRAINED_BATCH_WORK_IS_NOT_REPLACED)
        )

    @property
    def _may_be_evaluated_again(self) -> bool:
        """A blocked evaluation of the job wakes up, and so does the deadline of another node.

        Another group that loses an allocation may leave such an evaluation behind.
        """
        others = [one for one in self.group.job.groups if one is not self.group]
        own_nodes = {one.node_id for one in self.drained}
        return any(one.is_queued or one.owed for one in others) or any(
            one.node_id in self._change.lost
            or (self._change.drain_of(one.node_id) and one.node_id not in own_nodes)
            for other in others
            for one in other.kept
        )

    @property
    def _most_at_once(self) -> int:
        """The most of its allocations that may stop in one pass."""
        group, limit = self.group, self.group.side.group.migrate.max_parallel
        may_wait = not limit or len(group.kept) - len(self.lost) <= group.count - limit
        at_once = len(self.drained) if may_wait else len(group.kept) - group.count + limit
        return len(self.lost) + min(at_once, len(self.drained))

    def _doubt_of_successors(self) -> Refusal | None:
        group = self.group
        if group.has_canaries and group.has_unknown_version:
            return not_given("status", "the version that its old allocations run")
        is_capped = group.has_canaries and group.job.target.has(Trait.FIRST_PASS_CAPPED_AT_COUNT)
        if is_capped and self._most_at_once > group.count:
            return _PASS_IS_FULL
        is_in_doubt = self._drains_batch_work_for_good and self._may_be_evaluated_again
        return _EVALUATED_AGAIN if is_in_doubt else None

    def _demand(
        self,
        side: GroupVersion,
        numbers: tuple[int, ...],
        *,
        doubt: Refusal | None,
        spare: int = 0,
        olds: Sequence[Allocation] = (),
    ) -> Demand:
        group = self.group
        outdated = sorted((group.on_nodes[one.id] for one in olds), key=lambda one: one.number)
        work = GroupWork(
            name=group.unique_name,
            at=side.at,
            ask=ask_of(side.group, side.at, side.target),
            outdated=tuple(outdated),
            missing=numbers,
        )
        rooms = _open_rooms(group, side, work)
        is_plain = not (doubt or group.is_on_every_node)
        scoring = scoring_of(group, self.gone, rooms, self._change) if is_plain else None
        work = work._replace(rooms=rooms, doubt=doubt, scoring=scoring, spare=spare)
        return Demand(group, side, work)


def job_work(group: StandingGroup, side: GroupVersion, groups: Sequence[GroupWork]) -> JobWork:
    """The input of a replay for some of the work of the group's job, in that version."""
    job = group.job
    return JobWork(
        cluster=job.cluster,
        job=side.job,
        target=job.target,
        groups=tuple(groups),
        is_new=False,
        is_whole=job.cluster.is_whole,
        attached=job.attached,
    )


def _open_rooms(group: StandingGroup, side: GroupVersion, work: GroupWork) -> tuple[NodeRoom, ...]:
    """The answer is kept, since it does not depend on which nodes leave."""
    numbers = {*work.missing, *(one.number for one in work.outdated)}
    if not any(volume.per_alloc for volume in side.group.volumes.values()):
        numbers = {0}
    if (key := (side, *sorted(numbers))) not in group.open_rooms:
        [fitter] = fitters_of(job_work(group, side, [work]))
        group.open_rooms[key] = open_rooms(fitter, sorted(numbers))
    return group.open_rooms[key]
