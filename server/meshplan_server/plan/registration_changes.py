"""Turns the verdict on each group into what happens to its registrations."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from meshplan.options.v1.options_pb2 import READ_NEVER
from meshplan.v1.plan_pb2 import FATE_IN_PLACE, FATE_UNKNOWN, FATE_UNTOUCHED
from meshplan_server.base.remembered import remembered
from meshplan_server.cluster import Allocation, ClusterState
from meshplan_server.cluster.history import History
from meshplan_server.plan.cohorts import Cohort, total
from meshplan_server.plan.group_update import GroupUpdate
from meshplan_server.plan.group_version import GroupVersion, groups_of
from meshplan_server.plan.job_update import JobUpdate
from meshplan_server.plan.populations import Populations
from meshplan_server.plan.reasons import Reason
from meshplan_server.registrations import delta
from meshplan_server.registrations.config_entries import config_entries
from meshplan_server.registrations.delta import Delta, WorkloadServices
from meshplan_server.registrations.entry import Entry
from meshplan_server.registrations.failures import Failures
from meshplan_server.registrations.placement import Placement
from meshplan_server.registrations.services import has_variables, workload_services


@remembered
def _services_anywhere(side: GroupVersion) -> WorkloadServices:
    return workload_services(side.anywhere, side.at, side.target)


def _services(side: GroupVersion, placement: Placement) -> WorkloadServices:
    if not placement.allocation:
        return _services_anywhere(side)
    return workload_services(placement, side.at, side.target)


class InPlaceUpdate:
    """What an update in place would do to one allocation's registrations.

    `outcome` is what happens. Needs are worked out from `deltas` and `reachable` instead. These
    leave aside a service that cannot be registered, since a restart or a replacement would not
    register it either.
    """

    def __init__(self, old: GroupVersion, new: GroupVersion, placement: Placement) -> None:
        allocation, target = placement.allocation, new.target
        updated = new.placed(allocation, placement.node) if allocation else new.anywhere
        self.held, self.wanted = _services(old, placement), _services(new, updated)
        self.reachable = self.wanted
        if any(has_variables(s) for task in new.group.tasks for s in task.services):
            self.reachable = workload_services(updated, new.at, target, started_as=placement)
        self.deltas = delta.in_place(self.held, self.reachable, self.wanted)
        self.outcome = self.deltas
        if self.deltas:
            failures = Failures(self.wanted, self.held, target)
            self.outcome = failures.marked(self.deltas)
            self.deltas = [
                replace(one, skipped="") if failures.concern(one.entry) else one
                for one in self.deltas
            ]
            self.reachable = {
                key: unit
                for key, unit in self.reachable.items()
                if not failures.concern(unit.service)
            }


class RegistrationChanges:
    """Works out, once, the changes to the registrations of each group and version."""

    def __init__(self, update: JobUpdate) -> None:
        self._cluster = update.cluster
        self._in_place: dict[tuple[str, int | None], InPlaceUpdate | None] = {}
        old, new = (
            config_entries(job, update.target) if job else {}
            for job in (update.current, update.desired)
        )
        self.config_entries: dict[str, list[Delta]] = defaultdict(list)
        for change in delta.of_config_entries(old, new):
            self.config_entries[change.entry.group].append(change)

    def in_place(self, group: GroupUpdate) -> InPlaceUpdate | None:
        """The group's update in place, or None if no difference could show in a registration."""
        key = group.name, group.earlier_version
        if key not in self._in_place:
            old, new = group.old, group.new
            read = any(d.declared.read not in (0, READ_NEVER) for d, _ in group.judged)
            result = InPlaceUpdate(old, new, old.anywhere) if old and new and read else None
            self._in_place[key] = result
        return self._in_place[key]

    def of_group(self, group: GroupUpdate) -> list[Delta]:
        """The group's changes. Each says for how many allocations it stands."""
        updated, stopped = map(total, _updated_and_stopped(group))
        deltas = self._of_the_new_version(group)
        if updated and (in_place := self.in_place(group)):
            deltas += _for(updated, in_place.outcome)
        if stopped and group.old:
            deltas += _for(stopped, delta.stopping(_services_anywhere(group.old)))
        return deltas

    def of_allocations(self, group: GroupUpdate) -> list[Delta]:
        """The group's changes, with those of each running allocation listed apart."""
        old, new, deltas = group.old, group.new, self._of_the_new_version(group)
        if not old:
            return deltas
        updated, stopped = (
            [one for cohort in cohorts for one in cohort.members]
            for cohorts in _updated_and_stopped(group)
        )
        if new and self.in_place(group):
            for allocation in updated:
                placement = _placement(old, allocation, self._cluster)
                deltas += _naming(allocation, InPlaceUpdate(old, new, placement).outcome)
        for allocation in stopped:
            units = _services(old, _placement(old, allocation, self._cluster))
            deltas += _naming(allocation, delta.stopping(units))
        return deltas

    def _of_the_new_version(self, group: GroupUpdate) -> list[Delta]:
        """The changes that concern no running allocation. They are listed with the current job."""
        if group.earlier_version is not None:
            return []
        return self.config_entries[group.name] + self._starting(group)

    def _starting(self, group: GroupUpdate) -> list[Delta]:
        started = group.allocs.started
        if not started or not group.new:
            return []
        units = _services_anywhere(group.new)
        return _for(started, Failures(units, None, group.new.target).marked(delta.starting(units)))


def standing(history: History) -> Iterator[tuple[Entry, Allocation | None, int]]:
    """Yields each entry that a running job has registered, its allocation if given, and a count."""
    running, cluster = history.current, history.cluster
    assert running
    job, target = running.job, running.target
    entries: dict[str, list[Entry]] = defaultdict(list)
    for entry in config_entries(job, target).values():
        entries[entry.group].append(entry)
    populations, versions = Populations(history, job, target), {history.version: groups_of(running)}
    for name, current in versions[history.version].items():
        yield from ((entry, None, 1) for entry in entries[name])
        for cohort in populations.of(name, current, current).cohorts:
            if not cohort.condition.is_live:
                continue
            if (version := cohort.condition.version) not in versions:
                versions[version] = groups_of(history.job(version))
            side = versions[version].get(name, current)
            placements = [(_placement(side, one, cluster), 1) for one in cohort.members]
            for placement, instances in placements or [(side.anywhere, cohort.size)]:
                for unit in workload_services(placement, side.at, target).values():
                    yield from ((entry, placement.allocation, instances) for entry in unit.entries)


def _placement(side: GroupVersion, allocation: Allocation, cluster: ClusterState) -> Placement:
    return side.placed(allocation, cluster.nodes.get(allocation.node_id))


def _updated_and_stopped(group: GroupUpdate) -> tuple[list[Cohort], list[Cohort]]:
    """The running allocations that the whole rollout updates in place, and those that it stops."""
    updated, stopped = [], []
    for cohort in (cohort for cohort in group.cohorts if cohort.condition.is_live):
        if cohort.fate in (FATE_IN_PLACE, FATE_UNKNOWN):
            updated.append(cohort)
        elif cohort.fate != FATE_UNTOUCHED and cohort.reason is not Reason.NODE_DISCONNECTED:
            stopped.append(cohort)
    return updated, stopped


def _for(instances: int, deltas: list[Delta]) -> list[Delta]:
    for change in deltas:
        change.instances = instances
    return deltas


def _naming(allocation: Allocation, deltas: list[Delta]) -> list[Delta]:
    for change in deltas:
        change.allocation = allocation
    return deltas
