"""What the client does with the checks of Nomad's own services, which it runs itself.

It knows a check by a key that leaves out the service and part of the request. A check whose key
stays goes on as it was started, for as long as the allocation lives.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from meshplan.v1.plan_pb2 import ACTION_IN_PLACE, ACTION_REPLACE, ACTION_RESTART
from meshplan.v1.service_pb2 import Check, CheckRestart
from meshplan_server.nomad.checks import nomad_check_key, nomad_check_request
from meshplan_server.plan.needs.need import Consumer, Need, changed_values
from meshplan_server.registrations.delta import WorkloadServices
from meshplan_server.registrations.entry import Entry
from meshplan_server.registrations.services import WorkloadService

# Beside the request, a check keeps the name under which its results are listed.
SERVICE_NAME = "service name"


class _Check(NamedTuple):
    key: Hashable
    unit: WorkloadService
    spec: Check
    position: int

    @property
    def settings(self) -> dict[str, Any]:
        request = nomad_check_request(self.spec, self.unit.spec, self.unit.env.fill)
        return request | {SERVICE_NAME: self.unit.service.name}

    @property
    def entry(self) -> Entry:
        # Checks that are wholly alike share one entry.
        own = (entry for entry in self.unit.checks if entry.path[-1] == self.position)
        return next(own, self.unit.service)


def of_nomad_checks(old: WorkloadServices, new: WorkloadServices) -> Iterator[Need]:
    before, after = _checks(old), _checks(new)
    running, wanted = _first_of_each(before), _first_of_each(after)
    if running.keys() != wanted.keys():
        yield Need(ACTION_IN_PLACE, Consumer.CHECK_RUNNER)
    was_armed, should_be_armed = _armed(before), _armed(after)
    armed = _armed_after_update(before, after, new)
    for key, check in wanted.items():
        task = check.spec.task
        if key in running and (kept := changed_values(running[key].settings, check.settings)):
            yield Need(ACTION_REPLACE, Consumer.CHECK_RUNNER, task, entry=check.entry, values=kept)
        # A restart lets go of every check, and watches those that the job then says.
        if key in should_be_armed and key not in armed:
            yield Need(ACTION_RESTART, Consumer.DISARMED_WATCHER, task, entry=check.entry)
        elif key in armed and key not in should_be_armed:
            yield Need(ACTION_RESTART, Consumer.CHECK_WATCHER, task, entry=check.entry)
        elif was_armed.get(key) != should_be_armed.get(key):
            yield Need(ACTION_IN_PLACE, Consumer.CHECK_WATCHER, task, entry=check.entry)


def _checks(units: WorkloadServices) -> list[_Check]:
    return [
        _Check(nomad_check_key(check, unit.target, unit.env.fill), unit, check, position)
        for unit in units.values()
        if unit.in_nomad
        for position, check in enumerate(unit.spec.checks)
    ]


def _first_of_each(checks: list[_Check]) -> dict[Hashable, _Check]:
    first: dict[Hashable, _Check] = {}
    for check in checks:
        first.setdefault(check.key, check)
    return first


def _armed(checks: Iterable[_Check]) -> dict[Hashable, CheckRestart]:
    return {one.key: one.spec.check_restart for one in checks if one.spec.check_restart.limit > 0}


def _armed_after_update(
    before: list[_Check], after: list[_Check], services: WorkloadServices
) -> set[Hashable]:
    """The checks that can restart a task after an update in place.

    For the group and then for each task, the client first watches the new checks, and then stops
    watching those of removed services, even where a new check has the same key.
    """
    watched: dict[str, list[_Check]] = defaultdict(list)
    let_go: dict[str, list[Hashable]] = defaultdict(list)
    for check in after:
        watched[check.unit.service.task].append(check)
    for check in before:
        if check.unit.service.key not in services:
            let_go[check.unit.service.task].append(check.key)
    armed = set(_armed(before))
    for owner in sorted(watched.keys() | let_go.keys()):
        armed.update(_armed(watched[owner]))
        armed.difference_update(let_go[owner])
    return armed
