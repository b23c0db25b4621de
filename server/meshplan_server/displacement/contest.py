"""Replays the placements of all displaced groups together, since they want the same room."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from meshplan.v1.fit_pb2 import FIT_VERDICT_BLOCKS, FIT_VERDICT_DEPENDS
from meshplan_server.cluster.refusals import Refusal
from meshplan_server.displacement.demands import Demand, Displaced, job_work
from meshplan_server.displacement.standing import StandingJob
from meshplan_server.fit.outcome import GroupFit
from meshplan_server.fit.placing import GroupFitter, fitters_of
from meshplan_server.fit.resources import ResourceAsk
from meshplan_server.fit.room import NodeRoom
from meshplan_server.fit.search import EndSearch
from meshplan_server.fit.verdicts import outcome_of
from meshplan_server.fit.victims import name_evictions, weigh_miscounts
from meshplan_server.fit.work import GroupWork

_NOTHING = ResourceAsk(0, 0, 0, 0, (), ())


@dataclass
class Settled:
    outcomes: dict[Demand, GroupFit] = field(default_factory=dict)
    fitters: dict[Demand, GroupFitter] = field(default_factory=dict)
    # Each demand, with all that may take its room or whose room it may take. It is among them.
    rivals: dict[Demand, list[Demand]] = field(default_factory=dict)
    # Sets of service groups of which each may fit, but of which one certainly does not.
    one_must_lose: list[list[Demand]] = field(default_factory=list)


@dataclass
class Contest:
    """`displaced` has every group of each job that takes part."""

    displaced: Sequence[Displaced]
    leaving: Mapping[NodeRoom, Refusal]
    budget: int  # of each search

    def settle(
        self, demands: Sequence[Demand], asked: Collection[Demand], *, explained: bool
    ) -> Settled:
        """The outcomes of the demands that are `asked` about, when all are placed in any order."""
        settled = Settled()
        for rivals, positions, search in self._searches(demands, asked):
            job = search.fitters[0].job
            found = {at: outcome_of(job, search, at, explained=explained) for at in positions}
            if job.is_whole:
                name_evictions(job, search, found)
                _weigh_miscounts_by_job(rivals, search, found)
            for at, outcome in found.items():
                demand = rivals[at]
                if outcome.verdict in (FIT_VERDICT_BLOCKS, FIT_VERDICT_DEPENDS) and outcome.reached:
                    last = search.with_its_turn_last(search.start, at).groups[at].reached
                    outcome.reached = min(outcome.reached, last)
                settled.outcomes[demand], settled.fitters[demand] = outcome, search.fitters[at]
                settled.rivals[demand] = rivals
            unsure = [
                at
                for at, outcome in found.items()
                if outcome.verdict == FIT_VERDICT_DEPENDS and rivals[at].side.job.type == "service"
            ]
            evicts = any(outcome.evictions for outcome in found.values())
            if (
                len(unsure) > 1
                and not evicts
                and search.cannot_all_finish(unsure, self.budget // 5)
            ):
                settled.one_must_lose.append([rivals[at] for at in unsure])
        return settled

    def all_fit(self, demands: Sequence[Demand], asked: Collection[Demand]) -> bool:
        """Whether it is proved that the demands that are `asked` about fit beside the others."""
        return all(
            search.undecided.isdisjoint(positions) and search.blocking.keys().isdisjoint(positions)
            for _, positions, search in self._searches(demands, asked)
        )

    def _searches(
        self, demands: Sequence[Demand], asked: Collection[Demand]
    ) -> Iterator[tuple[list[Demand], list[int], EndSearch]]:
        for rivals in _by_shared_room(demands):
            if positions := [place for place, one in enumerate(rivals) if one in asked]:
                fitters = self._fitters(rivals)
                yield rivals, positions, EndSearch(fitters[0].job, fitters, self.budget, positions)

    def _fitters(self, rivals: list[Demand]) -> list[GroupFitter]:
        """A fitter for each demand, in their order."""
        freed = [old.room for one in rivals for old in one.work.outdated if old.room]
        by_job: dict[StandingJob, list[Demand]] = {}
        for demand in rivals:
            by_job.setdefault(demand.group.job, []).append(demand)
        found: dict[Demand, GroupFitter] = {}
        for job, own in by_job.items():
            idle = list(self._as_they_stay(job, own))
            for version in {id(one.side.job): one.side for one in own}.values():
                alike = [one for one in own if one.side.job is version.job]
                works = [_also_on(one.work, freed) for one in alike]
                work = job_work(own[0].group, version, [*works, *idle])
                fitters = fitters_of(work._replace(leaving=self.leaving))
                found.update(zip(alike, fitters, strict=True))
                idle = [one._replace(current=()) for one in idle]  # each is counted only once
        attaching = sum(fitter.csi_volumes for fitter in found.values())
        for fitter in found.values():
            fitter.csi_volumes_of_others = attaching - fitter.csi_volumes
        return [found[demand] for demand in rivals]

    def _as_they_stay(self, job: StandingJob, own: list[Demand]) -> Iterator[GroupWork]:
        """The job's allocations that do not move, which count towards its distinct constraints."""
        moving = {old.id for one in own for old in one.work.outdated}
        for one in self.displaced:
            if one.group.job is job:
                on_nodes = one.group.on_nodes
                current = tuple(on_nodes[a.id] for a in one.staying if a.id not in moving)
                lost = tuple(on_nodes[a.id] for a in one.lost)
                yield GroupWork(one.group.unique_name, None, _NOTHING, current=current, lost=lost)


def _weigh_miscounts_by_job(
    rivals: list[Demand], search: EndSearch, found: dict[int, GroupFit]
) -> None:
    """A pass that Nomad rejects for a node holds the work of one job, and of no other."""
    by_job: dict[StandingJob, dict[int, GroupFit]] = {}
    for at, outcome in found.items():
        by_job.setdefault(rivals[at].group.job, {})[at] = outcome
    for outcomes in by_job.values():
        weigh_miscounts(search.fitters[min(outcomes)].job, search, outcomes)


def _also_on(work: GroupWork, rooms: list[NodeRoom]) -> GroupWork:
    if not rooms:
        return work
    return work._replace(rooms=tuple(dict.fromkeys([*(work.rooms or ()), *rooms])))


def _by_shared_room(demands: Sequence[Demand]) -> list[list[Demand]]:
    """Splits the demands into sets that cannot get in each other's way."""
    freed = {old.room for one in demands for old in one.work.outdated if old.room}
    sets: list[tuple[set[object], list[Demand]]] = []
    for demand in demands:
        # The groups of one job may count towards each other's distinct constraints.
        wants: set[object] = {demand.group.job, *(demand.work.rooms or ()), *freed}
        members, apart = [demand], []
        for their_wants, theirs in sets:
            if wants.isdisjoint(their_wants):
                apart.append((their_wants, theirs))
            else:
                wants |= their_wants
                members = theirs + members
        sets = [*apart, (wants, members)]
    return [members for _, members in sets]
