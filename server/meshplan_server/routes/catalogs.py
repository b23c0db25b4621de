"""Sorts the jobs' registrations into the catalogs that one load balancer each may read."""

from __future__ import annotations

import enum
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from meshplan_server.balancers.model import Place, Provider, Registration
from meshplan_server.base import wildcards
from meshplan_server.callers.model import ANY, JobKey, Likelihood, Site, Tenancy
from meshplan_server.registrations.services import SIDECAR_SUFFIX
from meshplan_server.routes.rollouts import Allocations, RoutedGroup, RoutedJob
from meshplan_server.routes.tagged import TaggedService, Tags, in_one_allocation


class Stage(enum.Enum):
    """When a registration is in the catalog."""

    STEADY = enum.auto()  # before the change and after it, and just the same
    OLD = enum.auto()
    NEW = enum.auto()
    CANARY = enum.auto()  # of the new version, in this rollout or in the next
    EARLIER_CANARY = enum.auto()  # of the old version, had it been rolled out once more


class Instance(NamedTuple):
    """Where a registration comes from."""

    job: JobKey
    group: RoutedGroup
    service: TaggedService
    stage: Stage
    tags: Tags  # the list in the job that gives it its tags
    allocation_index: int | None  # unset if it stands for any, since all register alike
    is_in_doubt: bool  # it may not exist, or may have other tags

    @property
    def site(self) -> Site:
        return self.tags.site

    @property
    def is_edited(self) -> bool:
        """Whether the change adds, edits or removes its service."""
        return self.stage is not Stage.STEADY and self.service not in self.group.kept_services

    @property
    def has_canary_tags(self) -> bool:
        return self.tags is self.service.canary_tags

    @property
    def differs_as_a_canary(self) -> bool:
        """Whether it registers something else than the allocation whose place it will take."""
        return self.has_canary_tags or self.allocation_index is not None


class Scope(NamedTuple):
    """Which catalog a service is registered in, leaving its datacenter aside."""

    provider: Provider
    region: str
    tenancy: Tenancy

    @classmethod
    def of(cls, job: JobKey, service: TaggedService) -> Scope:
        return cls(service.provider, job.region, service.tenancy)


class Catalog:
    """Every registration that one catalog holds at any step of a change."""

    def __init__(self, scope: Scope) -> None:
        self.scope, self.provider = scope, scope.provider
        self.instances: dict[Registration, Instance] = {}

    def at(self, *stages: Stage) -> list[Registration]:
        return [one for one, instance in self.instances.items() if instance.stage in stages]

    def of(self, place: Place) -> Instance:
        return self.instances[place.registration]

    def add(self, job: JobKey, group: RoutedGroup) -> None:
        for stage, allocations in _stages(group):
            for service in allocations.services:
                if Scope.of(job, service) == self.scope:
                    self._add_service(job, group, stage, allocations, service)

    def _add_service(
        self,
        job: JobKey,
        group: RoutedGroup,
        stage: Stage,
        allocations: Allocations,
        service: TaggedService,
    ) -> None:
        is_canary = allocations.are_canaries
        tags = (service.canary_tags if is_canary else None) or service.tags
        # Two allocations are enough to show what differs between any number of them.
        indexes = [0, 1] if allocations.are_several and not is_canary else [0]
        for index in indexes if service.differs_by_allocation else [0]:
            allocation = job, group.name, index, is_canary
            name = in_one_allocation(service.name, allocation, index)
            texts = tuple(in_one_allocation(text, allocation, index) for text in tags.texts)
            may_not_exist = index > 0 and allocations.are_several is Likelihood.MAYBE
            known_index = index if service.differs_by_allocation else None
            instance = Instance(
                job, group, service, stage, tags, known_index, may_not_exist or tags.is_in_doubt
            )
            own = Registration(
                name=name,
                tags=texts,
                is_native=service.is_native,
                has_port=service.has_port,
                has_check=service.has_check,
                closed_ports=service.closed_ports,
            )
            self.instances[own] = instance
            if of_sidecar := service.sidecar_tags:
                written = (in_one_allocation(one, allocation, index) for one in of_sidecar.texts)
                sidecar = Registration(
                    name=name + SIDECAR_SUFFIX,
                    tags=tuple(written) or texts,
                    sidecar_of=own,
                    closed_ports=service.closed_ports_of_sidecar,
                )
                self.instances[sidecar] = instance._replace(
                    tags=of_sidecar if of_sidecar.texts else tags,
                    is_in_doubt=instance.is_in_doubt or of_sidecar.is_in_doubt,
                )


def _stages(group: RoutedGroup) -> Iterator[tuple[Stage, Allocations]]:
    if group.is_edited:
        yield from ((Stage.OLD, allocations) for allocations in group.before)
    for allocations in group.after:
        yield Stage.NEW if group.is_edited else Stage.STEADY, allocations
    if group.pace.has_canaries:
        yield from _canaries(Stage.CANARY, group.after)
    elif group.is_edited:
        yield from _canaries(Stage.CANARY, group.after)
        yield from _canaries(Stage.EARLIER_CANARY, group.before)


def _canaries(stage: Stage, versions: Sequence[Allocations]) -> Iterator[tuple[Stage, Allocations]]:
    for allocations in versions[:1]:
        if allocations.has_canaries_in_rollouts:
            yield stage, allocations._replace(are_canaries=True)


def catalogs_touched(
    jobs: Sequence[RoutedJob], consul_datacenters: Mapping[str, str], *, is_one_cluster: bool
) -> Iterator[Catalog]:
    """The catalogs in which the change edits a registration or starts a canary.

    Jobs in different datacenters may be on different clusters, and so may the variants of one job
    that several files hold. Such jobs are never taken to share a catalog.
    """
    variants = Counter(job.key for job in jobs)
    scopes: dict[tuple[Scope, RoutedJob | None], dict[RoutedJob, None]] = defaultdict(dict)
    for job in jobs:
        versions = (one for group in job.groups for one in (*group.before, *group.after))
        for service in (service for version in versions for service in version.services):
            scopes[Scope.of(job.key, service), job if variants[job.key] > 1 else None][job] = None
    for (scope, _), members in scopes.items():
        together: Iterator[Sequence[RoutedJob]] = iter([list(members)])
        if scope.provider is Provider.CONSUL:
            together = _by_datacenter(list(members), consul_datacenters)
        elif not is_one_cluster:
            together = _by_datacenter(list(members), {})
        for neighbours in together:
            groups = [(job.key, group) for job in neighbours for group in job.groups]
            if any(group.touches_routes for _, group in groups):
                catalog = Catalog(scope)
                for key, group in groups:
                    catalog.add(key, group)
                yield catalog


def _by_datacenter(
    jobs: Sequence[RoutedJob], consul_datacenters: Mapping[str, str]
) -> Iterator[Sequence[RoutedJob]]:
    """The jobs of each datacenter. One that may run in several is among those of each."""
    by_pattern: dict[str, list[int]] = defaultdict(list)
    for position, job in enumerate(jobs):
        for pattern in job.datacenters:
            by_pattern[pattern].append(position)
    with_wildcards = [pattern for pattern in by_pattern if ANY in pattern]
    positions: dict[str, set[int]] = defaultdict(set)
    names = [name for name in by_pattern if ANY not in name]
    for name, own in by_pattern.items():
        if ANY in name and any(wildcards.matches(name, one) for one in names):
            continue
        wider = (by_pattern[one] for one in with_wildcards if wildcards.matches(one, name))
        positions[consul_datacenters.get(name, name)].update(own, *wider)
    for found in dict.fromkeys(tuple(sorted(one)) for one in positions.values()):
        yield [jobs[position] for position in found]
