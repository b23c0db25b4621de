"""Gathers a group's needs, building only the views that its differences can reach."""

from typing import Any

from meshplan.options.v1 import options_pb2
from meshplan.v1.group_pb2 import Group
from meshplan.v1.plan_pb2 import (
    ACTION_IN_PLACE,
    ACTION_NONE,
    ACTION_REPLACE,
    ACTION_RESTART,
    ACTION_UNKNOWN,
    CHANGE_KIND_REORDERED,
    Action,
)
from meshplan_server.nomad import mesh
from meshplan_server.nomad.ports import is_reserved
from meshplan_server.plan.group_update import GroupUpdate
from meshplan_server.plan.group_version import shared_tasks
from meshplan_server.plan.needs.need import Consumer, Need
from meshplan_server.plan.needs.registrations import of_registrations
from meshplan_server.plan.needs.tasks import of_environments, of_task, shared_variables
from meshplan_server.plan.registration_changes import InPlaceUpdate
from meshplan_server.registrations.delta import Delta

_LEVELS = {
    options_pb2.READ_LIVE: ACTION_IN_PLACE,
    options_pb2.READ_AT_TASK_START: ACTION_RESTART,
    options_pb2.READ_AT_ALLOCATION_START: ACTION_REPLACE,
}
# Where these force a replacement, the allocation has to be somewhere else, or known as another.
_RULES_OF_PLACE = ("datacenters", "node_pool", "consul")


def level_of(group: GroupUpdate, needs: list[Need]) -> Action.ValueType:
    if group.action == ACTION_UNKNOWN:
        return ACTION_UNKNOWN
    return max((need.level for need in needs), default=ACTION_NONE)


def needs_of(
    group: GroupUpdate, in_place: InPlaceUpdate | None, entries: list[Delta]
) -> list[Need]:
    """The group's needs. `entries` holds the changes to its config entries."""
    old, new = group.old, group.new
    if not (old and new and group.allocs.running and group.allocs.wanted):
        return []
    needs = [
        Need(ACTION_IN_PLACE, Consumer.REGISTRATION, delta=one) for one in entries if one.after
    ]
    viewed: set[str | int] = set()
    for difference, effect in group.judged:
        read = difference.declared.read
        if effect == ACTION_REPLACE and difference.declared.rule in _RULES_OF_PLACE:
            needs.append(Need(ACTION_REPLACE, Consumer.FIELD, difference=difference))
        elif difference.kind == CHANGE_KIND_REORDERED and difference.field.unordered:
            viewed.update(difference.path)
        elif read in _LEVELS:
            needs.append(Need(_LEVELS[read], Consumer.FIELD, difference=difference))  # type: ignore[index]
        elif read == options_pb2.READ_THROUGH_VIEW:
            viewed.update(difference.path)
    if "networks" in viewed and _network(old.group) != _network(new.group):
        needs.append(Need(ACTION_REPLACE, Consumer.NETWORK))
    if "meta" in viewed or (viewed and shared_variables(old) != shared_variables(new)):
        edited = {str(one.keys[0]) for one, _ in group.judged if one.declared.rule == "meta"}
        needs += of_environments(old, new, edited)
    if "templates" in viewed or "kind" in viewed:
        for before, after in shared_tasks(old, new):
            needs += of_task(old, new, before, after)
    if in_place:
        needs += of_registrations(in_place, is_in_place=group.action != ACTION_REPLACE)
    return needs


def _network(group: Group) -> list[Any]:
    """The group's network as its tasks see it.

    The order of ports does not count, nor does a label that Nomad generated.
    """
    tasks = sorted(group.tasks, key=lambda task: task.name)
    return [
        (
            network.mode or "host",
            sorted(
                (
                    "" if mesh.is_generated_port(p.label) else p.label,
                    p.static if is_reserved(p) else 0,
                    p.to,
                    p.host_network,
                )
                for p in network.ports
            ),
        )
        for network in (*group.networks, *(n for task in tasks for n in task.resources.networks))
    ]
