"""Finds the groups that a change to the nodes displaces, and has them compete for the room."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from meshplan.v1.fit_pb2 import (
    FIT_VERDICT_BLOCKS,
    FIT_VERDICT_FITS,
)
from meshplan_server.base.cancellation import stop_if_cancelled
from meshplan_server.cluster import ClusterState
from meshplan_server.cluster.refusals import Refusal
from meshplan_server.displacement.change import NodeChange
from meshplan_server.displacement.contest import Contest, Settled
from meshplan_server.displacement.demands import Demand, Displaced
from meshplan_server.displacement.evictions import spare_the_higher_priorities
from meshplan_server.displacement.group_forecast import (
    BEHIND_A_CANARY,
    VERDICTS,
    GroupForecast,
    conclude,
)
from meshplan_server.displacement.standing import StandingJob

_DRAINED, _LOST = Refusal("status", "being drained"), Refusal("status", "lost")


@dataclass
class Forecast:
    change: NodeChange
    groups: list[GroupForecast]  # the worst first
    contest: Contest
    settled: Settled
    demands: list[Demand]

    def one_must_lose(self) -> Iterator[list[GroupForecast]]:
        """Each set of service groups of which one certainly ends short, though it is open which."""
        for demands in self.settled.one_must_lose:
            groups = {demand.group for demand in demands}
            if len(listed := [one for one in self.groups if one.group in groups]) > 1:
                yield listed


class Forecaster:
    """It serves any number of changes to one cluster."""

    def __init__(self, cluster: ClusterState, jobs: Mapping[tuple[str, str], StandingJob]) -> None:
        """`jobs` are keyed by namespace and ID."""
        self._cluster, self._jobs = cluster, jobs
        self._moving = [job for job in jobs.values() if any(g.is_moving for g in job.groups)]

    def forecast(self, change: NodeChange, budget: int, *, explained: bool = True) -> Forecast:
        stop_if_cancelled()
        nodes = sorted(change.named | change.earlier_drains.keys())
        evaluated = dict.fromkeys(self._jobs_on(nodes))
        displaced = [
            Displaced(group, change, is_evaluated=job in evaluated)
            for job in {**evaluated, **dict.fromkeys(self._moving)}
            for group in job.groups
        ]
        rooms = displaced[0].group.job.rooms if displaced else {}
        leaving = {
            rooms[one]: _LOST if one in change.lost else _DRAINED for one in change.named if rooms
        }
        named = change.named
        listed = [
            GroupForecast(one, on_the_nodes)
            for one in displaced
            if (on_the_nodes := [a for a in one.group.live if a.node_id in named])
        ]
        contest = Contest(displaced, leaving, budget)
        while True:
            demands = [demand for one in displaced for demand in one.demands]
            # A group that is not listed may evict, once a successor has taken its room.
            asked = {demand for one in displaced for demand in one.placements}
            asked.update(demand for one in listed for demand in one.displaced.system_rollout)
            settled = contest.settle(demands, asked, explained=explained)
            held_back = [_hold_back(one.displaced, settled) for one in listed]
            if not any(held_back):
                break
        spare_the_higher_priorities(settled)
        groups = {one.group for one in listed}
        for one in listed:
            conclude(one, contest, settled, demands, groups)
        listed.sort(key=lambda one: (VERDICTS.index(one.verdict), one.group.unique_name))
        return Forecast(change, listed, contest, settled, demands)

    def evicts_a_service(self, forecast: GroupForecast) -> bool:
        """Whether the group's successors may evict a service's allocation, or an unknown job's."""
        victims = (one.allocation for one in forecast.evictions)
        jobs = (self._jobs.get((one.namespace or "default", one.job_id)) for one in victims)
        return any(job is None or job.job.type == "service" for job in jobs)

    def _jobs_on(self, node_ids: Iterable[str]) -> Iterator[StandingJob]:
        on_node = self._cluster.load.on_node
        placed = (allocation for node_id in node_ids for allocation in on_node.get(node_id, ()))
        keys = sorted({(one.namespace or "default", one.job_id) for one in placed})
        return (self._jobs[key] for key in keys if key in self._jobs)


def _hold_back(displaced: Displaced, settled: Settled) -> bool:
    """A canary that finds no node ends its group's pass. Tells whether that changed a demand."""
    canaries, successors = displaced.canaries, displaced.successors
    if not (canaries and successors) or successors.work.doubt:
        return False
    if (verdict := settled.outcomes[canaries].verdict) == FIT_VERDICT_FITS:
        return False
    is_in_every_pass = not any(one.id in displaced.group.canaries for one in displaced.drained)
    if verdict == FIT_VERDICT_BLOCKS and is_in_every_pass and displaced.olds_staying:
        displaced.successors = None
    else:
        work = successors.work._replace(doubt=BEHIND_A_CANARY)
        displaced.successors = replace(successors, work=work)
    return True
