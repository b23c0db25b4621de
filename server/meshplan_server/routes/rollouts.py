"""Which tagged services run in each group before a change, during its rollout and after it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from meshplan.v1.plan_pb2 import (
    ACTION_UNKNOWN,
    STEP_KIND_AUTOMATIC_PROMOTION,
    STEP_KIND_MANUAL_PROMOTION,
    STEP_KIND_SCHEDULE,
)
from meshplan_server.admission import AdmittedJob
from meshplan_server.callers.model import JobKey, Likelihood
from meshplan_server.callers.sites import datacenters_of, key_of
from meshplan_server.nomad.job_types import launches_children, runs_on_every_node
from meshplan_server.plan import GroupUpdate, JobUpdate
from meshplan_server.plan.group_version import GroupVersion, groups_of
from meshplan_server.plan.rollout import max_parallel
from meshplan_server.registrations.task_env import TaskEnv
from meshplan_server.routes.tagged import TaggedService, declared_with_route_tags, tagged_services
from meshplan_server.schema import durations


class Allocations(NamedTuple):
    """The allocations of one group that run one version."""

    services: tuple[TaggedService, ...]
    are_several: Likelihood
    has_canaries_in_rollouts: bool
    are_canaries: bool = False


class Pace(NamedTuple):
    """How the old allocations of a group give way to the new."""

    # Whether old ones still run after the scheduler's first pass.
    old_linger: Likelihood = Likelihood.NO
    # Whether old ones run beside new ones that are not canaries.
    versions_overlap: Likelihood = Likelihood.NO
    has_canaries: bool = False
    canaries_meet_old: Likelihood = Likelihood.NO  # in a system job they take the old ones' places
    is_promoted_by_hand: bool = False
    rounds: int = 0  # the passes after which both versions run, the canaries' included
    least_round: int = 0  # in nanoseconds


@dataclass(frozen=True, eq=False)
class RoutedGroup:
    name: str
    before: tuple[Allocations, ...]
    after: tuple[Allocations, ...]
    pace: Pace = field(default_factory=Pace)
    # Whether the running allocations can take the new tags and names in an update in place.
    services_can_go_first: bool = False

    @cached_property
    def is_edited(self) -> bool:
        return self.before != self.after

    @property
    def touches_routes(self) -> bool:
        return self.is_edited or self.pace.has_canaries

    @cached_property
    def kept_services(self) -> set[TaggedService]:
        olds = {service for allocations in self.before for service in allocations.services}
        return olds.intersection(service for one in self.after for service in one.services)

    @cached_property
    def may_hide_tags(self) -> bool:
        return any(service.tags.is_in_doubt for one in self.after for service in one.services)


@dataclass(frozen=True, eq=False)
class RoutedJob:
    key: JobKey
    datacenters: tuple[str, ...]  # those of either version
    groups: tuple[RoutedGroup, ...]

    @classmethod
    def running(cls, admitted: AdmittedJob) -> RoutedJob:
        """A job that stays as it is."""
        groups = [
            RoutedGroup(name, allocations, allocations)
            for name, side in groups_of(admitted).items()
            if (allocations := _as_written(side))
        ]
        return cls(key_of(admitted.job), _datacenters([admitted]), tuple(groups))

    @classmethod
    def submitted(cls, update: JobUpdate, stopped_first: Iterable[GroupUpdate]) -> RoutedJob:
        """`stopped_first` has the groups that are stopped before the job is submitted."""
        stops = {group.name: group for group in stopped_first}
        groups = (_submitted(one, stops.get(one.name, one), update) for one in update.groups)
        routed = tuple(group for group in groups if group.before or group.after)
        return cls(key_of(update.job), _datacenters([update.before, update.after]), routed)

    def as_new(self) -> RoutedJob:
        groups = tuple(RoutedGroup(group.name, (), group.after) for group in self.groups)
        return RoutedJob(self.key, self.datacenters, groups)


def _datacenters(versions: Iterable[AdmittedJob | None]) -> tuple[str, ...]:
    names = (name for one in versions if one for name in datacenters_of(one))
    return tuple(dict.fromkeys(names))


def _as_written(side: GroupVersion) -> tuple[Allocations, ...]:
    if side.job.stop or launches_children(side.job):
        return ()
    is_per_node = runs_on_every_node(side.job)
    return tuple(_allocations(side, 1 if is_per_node else side.group.count, is_per_node))


def _allocations(
    side: GroupVersion, count: int, is_per_node: bool, *, are_canaries: bool = False
) -> Iterator[Allocations]:
    if count and (services := tagged_services(side)):
        are_several = Likelihood.YES if count > 1 else Likelihood.NO
        if is_per_node or side.at in side.admitted.groups_of_unknown_count:
            are_several = Likelihood.MAYBE
        yield Allocations(services, are_several, bool(side.group.update.canary), are_canaries)


def _submitted(group: GroupUpdate, running: GroupUpdate, job: JobUpdate) -> RoutedGroup:
    before = tuple(_running(running, job.counts_per_node))
    if not group.new:
        return RoutedGroup(group.name, before, ())
    after = tuple(_allocations(group.new, group.allocs.wanted, job.counts_per_node))
    olds = [one.old for one in group.versions if one.old]
    can_go_first = bool(before and after and job.changes) and all(
        _can_take(old, group.new) for old in olds
    )
    return RoutedGroup(group.name, before, after, _pace(group, group.new, job), can_go_first)


def _running(group: GroupUpdate, is_per_node: bool) -> Iterator[Allocations]:
    for version in group.versions:
        live = [cohort for cohort in version.cohorts if cohort.condition.is_live]
        canaries = sum(member.is_canary for cohort in live for member in cohort.members)
        if old := version.old:
            yield from _allocations(old, sum(one.size for one in live) - canaries, is_per_node)
            yield from _allocations(old, canaries, is_per_node, are_canaries=True)


def _pace(group: GroupUpdate, side: GroupVersion, job: JobUpdate) -> Pace:
    """Follows the steps of the rollout. An old allocation has gone before its successor starts."""
    old, rounds, canaries_replace = group.allocs.running, 0, runs_on_every_node(side.job)
    lingers = overlaps = has_new = has_canaries = False
    for kind, counts, times in group.steps:
        has_new |= kind in (STEP_KIND_AUTOMATIC_PROMOTION, STEP_KIND_MANUAL_PROMOTION)
        if kind != STEP_KIND_SCHEDULE:
            continue
        leaving = counts.stop + counts.destructive + counts.in_place
        leaving += counts.canary if canaries_replace else 0
        has_new |= bool(counts.place or counts.destructive or counts.in_place)
        has_canaries |= bool(counts.canary)
        if group.counts.destructive and old > leaving:
            lingers, overlaps = True, overlaps or has_new
            rounds += times if old > leaving * times else times - 1
        old -= leaving * times
    # With a count that is not known, any limit on the rollout may leave old allocations for later.
    count_decides = bool(group.is_count_unknown or job.counts_per_node)
    may_be_paced = bool(group.counts.destructive and max_parallel(side))

    def likelihood(holds: bool) -> Likelihood:
        if count_decides or group.overall == ACTION_UNKNOWN:
            return Likelihood.MAYBE if may_be_paced or not count_decides else Likelihood.NO
        return Likelihood.YES if holds else Likelihood.NO

    return Pace(
        old_linger=likelihood(lingers),
        versions_overlap=likelihood(overlaps),
        has_canaries=has_canaries,
        canaries_meet_old=likelihood(lingers) if canaries_replace else Likelihood.YES,
        is_promoted_by_hand=any(step.kind == STEP_KIND_MANUAL_PROMOTION for step in group.steps),
        rounds=0 if count_decides else rounds,
        least_round=durations.nanoseconds(side.group.update.min_healthy_time),
    )


def _can_take(old: GroupVersion, new: GroupVersion) -> bool:
    """Whether the old group, given only the new tags and names, would register the new routes."""
    earlier = declared_with_route_tags(old)
    if _tied_to_allocations(old) != _tied_to_allocations(new):
        return False
    for was, now in zip(earlier, declared_with_route_tags(new), strict=True):
        as_it_runs = TaskEnv(old.anywhere, was.task)
        texts = [now.spec.name, *now.spec.tags, *now.spec.canary_tags]
        if any(as_it_runs.fill(text) != now.env.fill(text) for text in texts):
            return False
    return True


def _tied_to_allocations(side: GroupVersion) -> list[object]:
    """What must stay the same in each service if its tags are to be submitted ahead.

    Renaming a service renames its sidecar's task, and a new port needs a task that listens there.
    """
    return [
        (
            one.task.name if one.task else "",
            one.spec.provider,
            one.spec.name if one.spec.HasField("connect") else None,
            {tag for tag in one.spec.tags if ".server." in tag.lower()},
        )
        for one in declared_with_route_tags(side)
    ]
