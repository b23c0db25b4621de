"""Tells whether the old and the new definition of one name are ever in a catalog together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from meshplan_server.balancers.model import Fault
from meshplan_server.callers.model import JobKey, Likelihood
from meshplan_server.routes.catalogs import Catalog, Instance, Stage
from meshplan_server.routes.rollouts import RoutedGroup

_MOST_COMPARED = 8  # of the registrations of one side; more of them would tell nothing new


class Meeting(NamedTuple):
    old: Instance
    new: Instance
    sure: Likelihood


class _Definition(NamedTuple):
    side: int
    instance: Instance


def meetings(conflict: Fault, catalog: Catalog) -> list[Meeting]:
    """One meeting between two jobs if there is any, and otherwise one in each group."""
    olds: dict[JobKey, list[_Definition]] = defaultdict(list)
    news: dict[JobKey, list[_Definition]] = defaultdict(list)
    for side, places in enumerate(conflict.sides):
        for place in places:
            if (instance := catalog.of(place)).stage is not Stage.STEADY:
                version = olds if instance.stage is Stage.OLD else news
                version[instance.job].append(_Definition(side, instance))
    of_jobs = ([of_one[0] for of_one in version.values()] for version in (olds, news))
    for old, new in _differing(*of_jobs):
        if old.instance.job != new.instance.job:
            return [_meeting(old, new, Likelihood.YES)]
    return [meeting for job in news for meeting in _within_a_job(olds[job], news[job])]


def _within_a_job(olds: list[_Definition], news: list[_Definition]) -> Iterator[Meeting]:
    olds_of: dict[RoutedGroup, list[_Definition]] = defaultdict(list)
    news_of: dict[RoutedGroup, list[_Definition]] = defaultdict(list)
    for of_group, version in ((olds_of, olds), (news_of, news)):
        for one in version:
            of_group[one.instance.group].append(one)
    lingering = [one for one in olds if one.instance.group.pace.old_linger]
    for group, own in news_of.items():
        pairs = [*_differing(olds_of[group], own), *_differing(lingering, own)]
        found = [_meeting(old, new, _meet(old.instance, new.instance)) for old, new in pairs]
        # Of a canary and a later allocation, the second tells better how long it lasts.
        best = max(found, key=lambda meeting: meeting.sure, default=None)
        if best and best.sure:
            yield best


def _differing(
    olds: list[_Definition], news: list[_Definition]
) -> Iterator[tuple[_Definition, _Definition]]:
    regular_first = sorted(news, key=lambda one: one.instance.stage is Stage.CANARY)
    pairs = product(regular_first[:_MOST_COMPARED], olds[:_MOST_COMPARED])
    return ((old, new) for new, old in pairs if old.side != new.side)


def _meet(old: Instance, new: Instance) -> Likelihood:
    if old.group is not new.group:
        return old.group.pace.old_linger
    if new.stage is Stage.CANARY:
        return new.group.pace.canaries_meet_old
    takes_its_place = (
        old.allocation_index is not None and old.allocation_index == new.allocation_index
    )
    return Likelihood.NO if takes_its_place else new.group.pace.versions_overlap


def _meeting(old: _Definition, new: _Definition, sure: Likelihood) -> Meeting:
    if old.instance.is_in_doubt or new.instance.is_in_doubt:
        sure = min(sure, Likelihood.MAYBE)
    return Meeting(old.instance, new.instance, sure)
