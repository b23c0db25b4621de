"""Whether rollouts that each fit alone still fit when they are all submitted."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from meshplan_server.fit import system
from meshplan_server.fit.outcome import GroupFit, RuledOut
from meshplan_server.fit.placing import fitters_of
from meshplan_server.fit.replay import Replay
from meshplan_server.fit.resources import Usage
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
    jobs = {position: job for position, job in enumerate(rollouts) if job.is_whole}
    loads = _Loads()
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
    """The nodes' loads, shared by all the jobs. It records how much each job takes on each node."""

    def __init__(self) -> None:
        self.moving_job = 0
        self.taken: dict[NodeRoom, dict[int, tuple[int, ...]]] = {}

    def __setitem__(self, room: NodeRoom, load: Usage) -> None:
        by_job = self.taken.setdefault(room, {})
        was, now = _amounts(self.get(room) or room.load), _amounts(load)
        so_far = by_job.get(self.moving_job, (0,) * len(now))
        by_job[self.moving_job] = tuple(t + n - w for t, n, w in zip(so_far, now, was, strict=True))
        super().__setitem__(room, load)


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
                for competitor, taken in loads.taken.get(room, {}).items()
                if competitor != position and (taken[kinds.index(kind)] > 0 or kind == "ports")
            }
            if competitors:
                yield Shortage(position, name, kind, one.text, tuple(sorted(competitors)))
                break
