"""Tries one allocation on one node, given where the job's others are at that moment."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from msgspec import UNSET

from meshplan_server.base.text import quote
from meshplan_server.cluster import node_values
from meshplan_server.cluster.qualification import Qualification
from meshplan_server.cluster.refusals import Certainty, Refusal, strongest, untold
from meshplan_server.cluster.volumes import AT_THE_LIMIT, ONE_WRITER_PER_NODE, nodes_by_host_volume
from meshplan_server.fit.needs import Holding, minus, plus
from meshplan_server.fit.preemption import Evictions
from meshplan_server.fit.room import Site, sites_of
from meshplan_server.fit.work import GroupWork, JobWork, Running
from meshplan_server.nomad.job_types import runs_on_every_node
from meshplan_server.schema.paths import Path

_AMOUNTS = ("cpu", "memory", "disk")


class Limit:
    """At most so many allocations on the nodes that share a value."""

    def __init__(self, group: str | None, target: str, most: int, refusal: Refusal) -> None:
        """`group` is None if those of the whole job count."""
        self.group, self.target, self.most, self.refusal = group, target, most, refusal
        self.is_per_node = target == "${node.unique.id}"
        self._read = node_values.reader(target)

    def key(self, site: Site) -> tuple[str | None, str, node_values.Value]:
        return self.group, self.target, self._read(site.node)


class Layout:
    """The nodes' loads at one moment of a replay. `loads` may be shared with other jobs."""

    def __init__(self, limits: list[Limit], loads: dict[Site, Holding]) -> None:
        self.loads, self._limits = loads, list({(a.group, a.target): a for a in limits}.values())
        self.counts: dict[object, int] = {}  # by the key of a limit
        self.vacated: set[Site] = set()  # an allocation has stopped there

    def copy(self) -> Layout:
        twin = copy.copy(self)
        twin.loads, twin.counts = dict(self.loads), dict(self.counts)
        twin.vacated = set(self.vacated)
        return twin

    def load(self, site: Site) -> Holding:
        return self.loads.get(site) or site.load

    def count(self, group: str, site: Site | None, change: int) -> None:
        for limit in self._limits if site else ():
            if site and limit.group in (None, group):
                key = limit.key(site)
                self.counts[key] = self.counts.get(key, 0) + change

    def add(self, group: str, site: Site | None, holding: Holding) -> None:
        if site:
            self.loads[site] = plus(self.load(site), holding)
            self.count(group, site, 1)

    def remove(self, group: str, one: Running) -> None:
        if one.site:
            self.loads[one.site] = minus(self.load(one.site), one.holding)
            self.count(group, one.site, -1)

    def resize(self, one: Running, resized: Holding) -> None:
        """An update in place changes only amounts."""
        if one.site:
            load, held = self.load(one.site), one.holding
            self.loads[one.site] = load.with_amounts(
                load.cpu + resized.cpu - held.cpu,
                load.memory + resized.memory - held.memory,
                load.disk + resized.disk - held.disk,
            )

    def stop(self, group: str, one: Running) -> None:
        self.remove(group, one)
        if one.site:
            self.vacated.add(one.site)


class Offer(NamedTuple):
    """With both a holding and a refusal, Nomad may or may not take the node."""

    holding: Holding | None
    refusal: Refusal | None
    evicts: bool = False


class Placer:
    """One group on the nodes, for replays that all start from one layout."""

    def __init__(self, job: JobWork, work: GroupWork, at: Path, evictions: Evictions) -> None:
        self.job, self.work, self.name, self.need = job, work, work.name, work.need
        self.sites, self._evictions = sites_of(job.cluster, job.target), evictions
        self.rules = Qualification(job.cluster, job.job, at, job.target, work.waived)
        self.limits = list(self._limits())
        for request in self.rules.volumes:
            request.attached = job.attached
        volumes = [one.volume for one in self.rules.volumes]
        self.differs_by_index = any(one.per_alloc for one in volumes)
        self._is_sticky = any(one.sticky for one in volumes) and not job.is_new
        self._csi_volumes = sum(
            work.wanted if one.per_alloc else 1 for one in volumes if one.type == "csi"
        )
        # Groups whose network test Nomad may apply to this one, which has none of its own.
        self.lenders: list[Placer] = []
        self._standing: dict[Site, Refusal | None] = {}
        self._first_tries: list[tuple[Running, Offer | None]] | None = None

    def _limits(self) -> Iterator[Limit]:
        for rule, at in self.rules.distinct:
            scope = self.name if at.group else None
            if rule.operator == "distinct_property":
                most = node_values.integer(rule.value) if rule.value else 1
                text = f"distinct_property {quote(rule.attribute)} is at its limit of {most}"
                yield Limit(scope, rule.attribute, most or 0, Refusal(rule.operator, text, at))
            elif node_values.truth(rule.value) is not False and not runs_on_every_node(
                self.job.job
            ):
                text = f"distinct_hosts: already has one of the {'group' if scope else 'job'}"
                yield Limit(scope, "${node.unique.id}", 1, Refusal(rule.operator, text, at))
        for one in self.rules.volumes:
            volume = one.volume
            is_alone = volume.type == "host" and volume.access_mode == ONE_WRITER_PER_NODE
            if is_alone and not volume.per_alloc and self.job.cluster.host_volumes:
                text = f"host volume {quote(volume.source)} has its one writer"
                yield Limit(self.name, "${node.unique.id}", 1, Refusal("volume", text, one.at))

    @property
    def is_alike(self) -> bool:
        """Whether each placement uses up exactly one place, whichever node it goes to."""
        shared = sum(not limit.is_per_node for limit in self.limits)
        return shared < 2 and not self.differs_by_index

    def candidates(self, number: int) -> list[Site]:
        """The nodes worth trying."""
        offering = nodes_by_host_volume(self.job.cluster)
        for one in self.rules.volumes:
            if one.volume.type == "host" and offering is not None:
                return [self.sites[n.id] for n in offering.get(one.source(number), ())]
        return list(self.sites.values())

    def standing(self, site: Site, number: int) -> Refusal | None:
        """What is against the node whatever its load."""
        if site not in self._standing:
            refusal = self.rules.for_new(site.node)
            if not refusal and any(one.rules.of_network(site.node) for one in self.lenders):
                text = "Nomad may test it for the network of another group, which it lacks"
                refusal = Refusal("network", text, certainty=Certainty.CHANCE)
            self._standing[site] = refusal
        refusal = self._standing[site]
        if not self.rules.volumes or (refusal and refusal.is_certain):
            return refusal
        adding = self._csi_volumes if self.work.wanted > 1 else 0
        return strongest(refusal, self.rules.of_volumes(site.node, number, adding))

    def offer(self, layout: Layout, site: Site, number: int, old: Running | None = None) -> Offer:
        """For a new allocation. Its predecessor `old` has been taken out of the layout."""
        against = self.standing(site, number)
        if against and site in layout.vacated and against.text.startswith(AT_THE_LIMIT):
            text = "a CSI volume counts towards a node's limit until its allocation has ended"
            against = against._replace(text=text, certainty=Certainty.CHANCE)
        if self.limits:
            against = strongest(
                against, self.of_limits(layout, site), self._overcount(layout, site)
            )
        if against and against.is_certain:
            return Offer(None, against)
        if self._is_sticky and not (old and old.site is site):
            against = against or untold("volume", "the claims on the group's sticky volumes")
        load = layout.load(site)
        holding, refusal = site.offer(load, self.need)
        if holding or not refusal or not (victims := self._evictions.on(site)):
            return Offer(holding, (against or refusal) if holding else refusal)
        holding, doubt = site.offer(minus(load, victims[0]), self.need)
        if not holding:
            return Offer(None, doubt)
        is_sure = refusal.kind in _AMOUNTS and self._evicts_surely(site, load, victims[1])
        return Offer(holding, against or doubt or (None if is_sure else victims[1]), True)

    @cached_property
    def _counted_twice(self) -> Counter[object]:
        """Those updated in place, in the first pass. With a deployment the next makes up for it."""
        if any(one.max_parallel for one in self.job.groups) or runs_on_every_node(self.job.job):
            return Counter()
        return Counter(
            limit.key(old.site)
            for limit in self.limits
            for work in self.job.groups
            for old in work.outdated
            if old.in_place and old.site and limit.group in (None, work.name)
            if limit.refusal.kind == "distinct_property"
        )

    def _overcount(self, layout: Layout, site: Site) -> Refusal | None:
        for limit in self.limits if self._counted_twice else ():
            key = limit.key(site)
            if layout.counts.get(key, 0) + self._counted_twice[key] >= limit.most:
                text = (
                    "distinct_property counts twice what is updated in place, and with no"
                    " deployment only another evaluation makes up for that"
                )
                return limit.refusal._replace(text=text, certainty=Certainty.CHANCE)
        return None

    def _evicts_surely(self, site: Site, load: Holding, doubt: Refusal) -> bool:
        """Nomad overlooks the job's own allocations when it counts, and evicted ones move."""
        job = self.job.job
        if doubt.certainty is Certainty.UNKNOWN or self.need.cores or site.node.node_max_allocs:
            return False
        others = sum(not one.is_of(job.namespace, job.id) for one in site.allocations)
        is_only_one = len(self.job.groups) == 1 and self.work.wanted == 1
        return load.allocations == others and (runs_on_every_node(job) or is_only_one)

    def first_tries(self, start: Layout) -> list[tuple[Running, Offer | None]]:
        """Each outdated allocation, with its node's answer if it may be updated in place."""
        if self._first_tries is None:
            self._first_tries = [
                (old, self.in_place(start, old) if old.in_place else None)
                for old in self.work.outdated
            ]
        return self._first_tries

    def in_place(self, layout: Layout, old: Running) -> Offer:
        """Nomad tries the new version on the allocation's own node, as if it had left."""
        if not (site := old.site):
            return Offer(old.holding, None)
        against = self.rules.for_update(site.node)
        if self.rules.volumes:
            against = strongest(against, self.rules.of_volumes(site.node, old.number))
        if self.limits:
            layout.count(self.name, site, -1)
            against = strongest(against, self.of_limits(layout, site))
            layout.count(self.name, site, 1)
        if against and against.is_certain:
            return Offer(None, against)
        holding, refusal = site.offer(minus(layout.load(site), old.holding), self.need)
        if not holding:
            return Offer(None, refusal)
        kept = old.holding.with_amounts(holding.cpu, holding.memory, holding.disk)
        return Offer(kept, against or refusal)

    def of_limits(self, layout: Layout, site: Site) -> Refusal | None:
        doubt = None
        for limit in self.limits:
            key = limit.key(site)
            if key[2] is UNSET:
                doubt = untold(limit.refusal.kind, f"the node's {quote(limit.target)}")
            elif key[2] is None:
                return limit.refusal._replace(text=f"distinct_property {quote(key[1])} is not set")
            elif layout.counts.get(key, 0) >= limit.most:
                return limit.refusal
        return doubt


def placers_of(job: JobWork) -> list[Placer]:
    """For the groups that are to run anything."""
    evictions = Evictions(job)
    placers = [Placer(job, one, one.at, evictions) for one in job.groups if one.at and one.wanted]
    busy = {one: one.work.at.read(job.job).networks for one in placers if one.work.at}
    lenders = [
        one
        for one, networks in busy.items()
        if networks and (one.work.outdated or one.work.missing)
    ]
    for one, networks in busy.items():
        one.lenders = [] if networks else lenders
    return placers


def layout_of(job: JobWork, placers: list[Placer], loads: dict[Site, Holding]) -> Layout:
    """As the job runs now."""
    layout = Layout([limit for one in placers for limit in one.limits], loads)
    for work in job.groups:
        for one in (*work.outdated, *work.current, *work.surplus):
            layout.count(work.name, one.site, 1)
    return layout
