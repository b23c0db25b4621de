"""Whether rollouts that each fit alone still fit when they are all submitted."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from meshplan.v1.job_pb2 import Job
from meshplan_server.fit import system
from meshplan_server.fit.outcome import GroupFit, RuledOut
from meshplan_server.fit.placing import fitters_of
from meshplan_server.fit.replay import Replay
from meshplan_server.fit.resources import Usage, minus, plus
from meshplan_server.fit.room import NodeRoom
from meshplan_server.fit.verdicts import explain
from meshplan_server.fit.work import JobWork
from meshplan_server.nomad.job_types import runs_on_every_node


class Shortage(NamedTuple):
    job: int  # its position among the rollouts
    group: str
    resource: str  # as in RuledOut.kind
    reason: str
    competitors: tuple[int, ...]  # the jobs that took more room on the nodes that lack it


def shortages(rollouts: Sequence[JobWork]) -> list[Shortage]:
    """The groups that block when all the rollouts run at once. Each must fit alone.

    They must share one cluster. It replays one order: system jobs first, then every
    job's canaries, then the rest. So a shortage can happen, though another order may avoid it,
    and finding none proves no fit.
    """
    loads = _Loads([work.job for work in rollouts])
    whole = (pair for pair in enumerate(rollouts) if pair[1].is_whole)
    jobs = {position: work._replace(moved_on=loads.moved_on) for position, work in whole}
    stuck: list[tuple[int, str, list[RuledOut]]] = []
    replays: dict[int, Replay] = {}
    for position, job in sorted(jobs.items(), key=lambda pair: not runs_on_every_node(pair[1].job)):
        loads.moving_job = position
        if runs_on_every_node(job.job):
            found = system.outcomes(job, loads).items()
            stuck += [(position, name, one.ruled_out) for name, one in found if one.ruled_out]
        else:
            replays[position] = Replay(job, fitters_of(job), optimistic=True, loads=loads)
    for loads.moving_job, replay in replays.items():
        for group in replay.groups:
            if group.is_canarying:
                replay.advance(group)
    while replays:
        before = _work_left(replays)
        for loads.moving_job, replay in replays.items():
            replay.run()
        replays = {i: one for i, one in replays.items() if not all(g.is_done for g in one.groups)}
        if _work_left(replays) == before:
            break
    for position, replay in replays.items():
        for group in replay.groups:
            if group.turn():
                explain(replay, group, outcome := GroupFit())
                stuck.append((position, group.fitter.name, outcome.ruled_out))
    return sorted(_named(stuck, loads))


def _work_left(replays: dict[int, Replay]) -> int:
    return sum(g.placements_left + len(g.canaries) for one in replays.values() for g in one.groups)


class _Loads(dict[NodeRoom, Usage]):
    """The nodes' loads, shared by all the jobs. It records what each holds where it has moved."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._jobs, self.moving_job = jobs, 0
        self._held: dict[NodeRoom, dict[int, Usage]] = {}

    def __setitem__(self, room: NodeRoom, load: Usage) -> None:
        by_job, was = self._held.setdefault(room, {}), self.get(room) or room.load
        held = by_job.get(self.moving_job) or room.held_by(self._jobs[self.moving_job])
        by_job[self.moving_job] = minus(plus(held, load), was)
        super().__setitem__(room, load)

    def moved_on(self, room: NodeRoom) -> list[tuple[Job, Usage]]:
        return [(self._jobs[job], held) for job, held in self._held.get(room, {}).items()]

    def taken_on(self, room: NodeRoom) -> Iterator[tuple[int, list[int]]]:
        """Each job that has moved on the node, with how much more it holds than at the start."""
        for job, held in self._held.get(room, {}).items():
            now, was = _amounts(held), _amounts(room.held_by(self._jobs[job]))
            yield job, [amount - before for amount, before in zip(now, was, strict=True)]


def _amounts(load: Usage) -> tuple[int, ...]:
    counts = len(load.ports), len(load.cores), len(load.devices)
    return load.cpu, load.memory, load.disk, load.allocations, *counts


def _named(stuck: list[tuple[int, str, list[RuledOut]]], loads: _Loads) -> Iterator[Shortage]:
    kinds = ("cpu", "memory", "disk", "node_max_allocs", "ports", "cores", "devices")
    for position, name, ruled_out in stuck:
        for one in ruled_out:
            if (kind := one.refusal.kind) not in kinds:
                continue
            competitors = {
                competitor
                for room in one.rooms
                for competitor, taken in loads.taken_on(room)
                if competitor != position and (taken[kinds.index(kind)] > 0 or kind == "ports")
            }
            if competitors:
                yield Shortage(position, name, kind, one.text, tuple(sorted(competitors)))
                break
