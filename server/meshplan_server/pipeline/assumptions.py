"""Gathers what a plan takes for granted, from each stage that assumes something."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from meshplan.v1.diagnostic_pb2 import Assumption
from meshplan.v1.fit_pb2 import FIT_VERDICT_UNSPECIFIED
from meshplan.v1.group_pb2 import Group
from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.lookup_pb2 import STORE_CONSUL_KEYS
from meshplan.v1.unread_pb2 import UNREAD_CAUSE_NOT_ASKED
from meshplan_server.base.text import first_few, plural, quote
from meshplan_server.pipeline.not_checked import START_NOT_KNOWN
from meshplan_server.plan import JobUpdate
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.plan.assumptions import assumptions_of
from meshplan_server.task_start import drivers
from meshplan_server.task_start.lookup_slips import newly_read

if TYPE_CHECKING:
    from meshplan_server.fit.outcome import GroupFit

# A replay on the whole cluster shows these, so they need not be assumed.
_SHOWN_BY_A_REPLAY = ("same-nodes", "nodes-still-feasible")
_MOST_LOOKUPS = 12
_UNITS_IN_SECONDS = {"day": 86_400, "hour": 3_600, "minute": 60}


def of_the_plan(
    update: JobUpdate, groups: list[GroupAnalysis], fits: Mapping[str, GroupFit]
) -> Iterator[Assumption]:
    is_replayed = fits and all(fit.verdict != FIT_VERDICT_UNSPECIFIED for fit in fits.values())
    for assumed in assumptions_of(update, [delta for group in groups for delta in group.deltas]):
        if is_replayed and assumed.code == "placements-succeed":
            yield Assumption(code="placements-healthy", message="new allocations become healthy")
        elif not (is_replayed and assumed.code in _SHOWN_BY_A_REPLAY and update.cluster.is_whole):
            yield assumed
    yield from of_drivers(group.new.group for group in update.groups if group.new)
    yield from of_reading(update)
    yield from _of_new_lookups(update)


def _of_new_lookups(update: JobUpdate) -> Iterator[Assumption]:
    """With the cluster's answers, only a task's rights in Consul are left to assume."""
    if update.will_stop:
        return
    answers = update.cluster.lookups
    edited = (group.new for group in update.groups if group.new and not group.is_unchanged_overall)
    new = newly_read(edited, (group.old for group in update.groups if group.old), answers)
    if new and answers is None:
        listed = first_few(list(new), _MOST_LOOKUPS)
        message = f"the tasks get what this change newly reads (a live plan checks it): {listed}"
        yield Assumption(code="new-lookups", message=message)
    elif STORE_CONSUL_KEYS in new.values():
        message = "the tasks' own Consul tokens may read the keys that this change newly reads"
        yield Assumption(code="consul-lets-tasks-read", message=message)


def of_reading(update: JobUpdate) -> Iterable[Assumption]:
    """What reading the two versions took for granted. Of two with one code, the desired job's."""
    sides = filter(None, (update.before, update.after))
    return {one.code: one for side in sides for one in side.written.assumptions}.values()


def of_drivers(groups: Iterable[Group]) -> Iterator[Assumption]:
    for group in groups:
        for driver in dict.fromkeys(task.driver for task in group.tasks):
            if not drivers.is_checked(driver):
                message = (
                    f"driver {quote(driver)} accepts its config, which meshplan does not check"
                )
                yield Assumption(code="driver-not-checked", message=message, group=group.name)


def of_unknown_starts(group: str, count: int) -> Assumption:
    message = (
        f"earlier edits have taken effect in {count} of its allocations, whose first version Nomad"
        " no longer has"
    )
    return Assumption(code=START_NOT_KNOWN, message=message, group=group)


def of_the_cluster(cluster: Cluster) -> Iterator[Assumption]:
    """What stands in for each fact that could not be read, and how old the rest is."""
    yield from of_its_age(cluster)
    if unread := [one for one in cluster.unread if one.cause != UNREAD_CAUSE_NOT_ASKED]:
        from meshplan_server.cluster import facts  # a plan with no cluster does not load the table

        yield from map(facts.assumed, unread)


def of_its_age(cluster: Cluster) -> Iterator[Assumption]:
    if cluster.HasField("age"):
        message = f"the cluster is still as it was saved {_ago(cluster.age.seconds)}"
        yield Assumption(code="snapshot-age", message=message)


def _ago(seconds: int) -> str:
    for unit, length in _UNITS_IN_SECONDS.items():
        if seconds >= length:
            return f"{plural(seconds // length, unit)} ago"
    return "less than a minute ago"
