"""Whether rollouts that each fit alone still fit when they are all submitted."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from meshplan_server.fit import system
from meshplan_server.fit.needs import Holding
from meshplan_server.fit.outcome import Outcome, RuledOut
from meshplan_server.fit.placing import placers_of
from meshplan_server.fit.replay import Replay
from meshplan_server.fit.room import Site
from meshplan_server.fit.verdicts import explain
from meshplan_server.fit.work import JobWork
from meshplan_server.nomad.job_types import runs_on_every_node


class Shortage(NamedTuple):
    job: int  # its position among the rollouts
    group: str
    resource: str  # as in RuledOut.kind
    reason: str
    rivals: tuple[int, ...]  # the jobs that took more room on the nodes that lack it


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
        loads.mover = position
        if runs_on_every_node(job.job):
            found = system.outcomes(job, loads).items()
            stuck += [(position, name, one.ruled_out) for name, one in found if one.ruled_out]
        else:
            replays[position] = Replay(job, placers_of(job), hopeful=True, loads=loads)
    for loads.mover, replay in replays.items():
        for group in replay.groups:
            if group.is_canarying:
                replay.advance(group)
    while replays:
        before = _work_left(replays)
        for loads.mover, replay in replays.items():
            replay.run()
        replays = {i: one for i, one in replays.items() if not all(g.is_done for g in one.groups)}
        if _work_left(replays) == before:
            break
    for position, replay in replays.items():
        for group in replay.groups:
            if group.turn():
                explain(replay, group, outcome := Outcome())
                stuck.append((position, group.placer.name, outcome.ruled_out))
    return sorted(_named(stuck, loads))


def _work_left(replays: dict[int, Replay]) -> int:
    return sum(g.placements + len(g.canaries) for one in replays.values() for g in one.groups)


class _Loads(dict[Site, Holding]):
    """Shared by the jobs. It remembers how much each has taken on each node."""

    def __init__(self) -> None:
        self.mover = 0
        self.taken: dict[Site, dict[int, tuple[int, ...]]] = {}

    def __setitem__(self, site: Site, load: Holding) -> None:
        by_job = self.taken.setdefault(site, {})
        was, now = _amounts(self.get(site) or site.load), _amounts(load)
        so_far = by_job.get(self.mover, (0,) * len(now))
        by_job[self.mover] = tuple(t + n - w for t, n, w in zip(so_far, now, was, strict=True))
        super().__setitem__(site, load)


def _amounts(load: Holding) -> tuple[int, ...]:
    return (*load[:4], len(load.ports), len(load.cores), len(load.devices))


def _named(stuck: list[tuple[int, str, list[RuledOut]]], loads: _Loads) -> Iterator[Shortage]:
    kinds = ("cpu", "memory", "disk", "node_max_allocs", "ports", "cores", "devices")
    for position, name, ruled_out in stuck:
        for one in ruled_out:
            if (kind := one.refusal.kind) not in kinds:
                continue
            rivals = {
                rival
                for site in one.sites
                for rival, taken in loads.taken.get(site, {}).items()
                if rival != position and (taken[kinds.index(kind)] > 0 or kind == "ports")
            }
            if rivals:
                yield Shortage(position, name, kind, one.text, tuple(sorted(rivals)))
                break
