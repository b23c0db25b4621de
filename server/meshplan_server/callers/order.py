"""The order in which to submit jobs so that no call is ever left without its destination."""

import graphlib
import itertools
from collections import defaultdict
from collections.abc import Iterator

from meshplan_server.base.remembered import remembered
from meshplan_server.callers.graph import Mesh
from meshplan_server.callers.model import Call, JobKey, Resolution, Site, Wait, Why

_MOST_PROVIDERS = 5


class Order:
    def __init__(self, mesh: Mesh) -> None:
        distinct = {
            (wait.first, wait.then, wait.why, wait.name): wait
            for wait in (*_waits(mesh), *mesh.waits_for_routes)
            if wait.first != wait.then
        }
        self.waits = list(distinct.values())
        self.stages: list[list[JobKey]] = []
        self.circles: list[list[JobKey]] = []  # jobs that each wait for another of them
        self._sort()

    def _sort(self) -> None:
        firsts: dict[JobKey, list[JobKey]] = defaultdict(list)
        for wait in self.waits:
            firsts[wait.then].append(wait.first)
        leader = _leaders(self.waits, firsts)
        members: dict[JobKey, list[JobKey]] = defaultdict(list)
        sorter: graphlib.TopologicalSorter[JobKey] = graphlib.TopologicalSorter()
        for job, head in leader.items():
            members[head].append(job)
            sorter.add(head, *(leader[first] for first in firsts[job] if leader[first] != head))
        sorter.prepare()
        while ready := sorter.get_ready():
            self.stages.append(sorted(job for head in ready for job in members[head]))
            sorter.done(*ready)
        self.circles = sorted(sorted(jobs) for jobs in members.values() if len(jobs) > 1)

    def waits_by_job(self) -> dict[JobKey, list[Wait]]:
        found = defaultdict(list)
        for wait in self.waits:
            found[wait.then].append(wait)
        return found


def _leaders(waits: list[Wait], firsts: dict[JobKey, list[JobKey]]) -> dict[JobKey, JobKey]:
    """Maps each job to one that stands for all in its circle, by Kosaraju's algorithm."""
    thens: dict[JobKey, list[JobKey]] = defaultdict(list)
    for wait in waits:
        thens[wait.first].append(wait.then)
    finished, seen = [], set()
    pending = [(job, False) for job in thens]
    while pending:
        job, is_done = pending.pop()
        if is_done:
            finished.append(job)
        elif job not in seen:
            seen.add(job)
            pending += [(job, True), *((then, False) for then in thens[job])]
    leader: dict[JobKey, JobKey] = {}
    for head in reversed(finished):
        reached = [head]
        while reached:
            if (job := reached.pop()) not in leader:
                leader[job] = head
                reached += firsts[job]
    return leader


@remembered
def order_of(mesh: Mesh) -> Order:
    return Order(mesh)


def _waits(mesh: Mesh) -> Iterator[Wait]:
    for call in mesh.after.calls:
        yield from _before_it_is_answered(mesh, call)
    for call in mesh.dropped_calls():
        # A config entry can drop or add a call of a job that is not submitted.
        if mesh.members[call.site.job].is_submitted and (loss := mesh.loss(call)):
            for site in _submitted(mesh, loss.was):
                yield Wait(call.site.job, site.job, Why.LAST_CALL, call.name, site)


def _before_it_is_answered(mesh: Mesh, call: Call) -> Iterator[Wait]:
    was, now = mesh.resolve(mesh.before, call), mesh.resolve(mesh.after, call)
    if was.offers[:1] == now.offers[:1]:
        return
    providers = {offer.site.job for offer in now.offers}
    if any(offer.site.job in providers for offer in was.offers):
        return
    for first in _submitted(mesh, now):
        if mesh.is_new(call) and was.sure < now.sure and call.site.job not in providers:
            if mesh.members[call.site.job].is_submitted:
                yield Wait(first.job, call.site.job, Why.NEW_SERVICE, call.name, call.site)
        elif was.sure == now.sure:
            for site in _submitted(mesh, was):
                yield Wait(first.job, site.job, Why.HANDOVER, call.name, site)


def _submitted(mesh: Mesh, resolution: Resolution) -> Iterator[Site]:
    """The first few offers of jobs that are submitted. One is enough to answer a call."""
    sites = (offer.site for offer in resolution.offers if mesh.members[offer.site.job].is_submitted)
    return itertools.islice(sites, _MOST_PROVIDERS)
