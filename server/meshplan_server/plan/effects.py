"""What one difference makes Nomad do to one group, as its scheduler's `tasksUpdated` decides.

Most fields declare that in `protos/`. Those whose effect depends on the context name a rule here.
"""

from collections.abc import Callable, Hashable
from itertools import chain, islice
from typing import Any, NamedTuple

from meshplan.options.v1.options_pb2 import UPDATE_REPLACE
from meshplan.v1.job_pb2 import Job
from meshplan.v1.plan_pb2 import (
    ACTION_IN_PLACE,
    ACTION_REPLACE,
    ACTION_UNKNOWN,
    CHANGE_KIND_REORDERED,
    Action,
)
from meshplan.v1.service_pb2 import Service
from meshplan.v1.task_pb2 import Task
from meshplan_server.admission import AdmittedJob
from meshplan_server.base.remembered import remembered
from meshplan_server.diff import Difference
from meshplan_server.diff.difference import EMPTY_OR_UNSET
from meshplan_server.nomad.job_types import runs_on_every_node
from meshplan_server.nomad.ports import is_reserved
from meshplan_server.nomad.target import Target
from meshplan_server.nomad.versions import Trait
from meshplan_server.plan import equality
from meshplan_server.plan.group_version import GroupVersion, shared_tasks


class Context(NamedTuple):
    """The two versions of a group, which a rule may need in order to judge a difference."""

    old: GroupVersion
    new: GroupVersion
    target: Target
    # The answers of rules that judge a whole list, however many differences there are in it.
    answers: dict[object, Any]

    def job_with(self, difference: Difference) -> Job:
        """The job that the difference's path leads into."""
        return (self.new if difference.new_path else self.old).job


Rule = Callable[[Difference, Context], bool]  # whether the difference forces a replacement


def effect_of(difference: Difference, context: Context) -> Action.ValueType:
    if difference.field.name == "unrecognized":
        return ACTION_UNKNOWN
    name = difference.declared.rule
    replaces = RULES[name](difference, context) if name else is_declared_replacing(difference)
    return ACTION_REPLACE if replaces else ACTION_IN_PLACE


def is_declared_replacing(difference: Difference) -> bool:
    field = difference.field
    if difference.reason == EMPTY_OR_UNSET:
        return False
    if difference.kind == CHANGE_KIND_REORDERED and field.unordered:
        return False
    return (difference.declared.update or field.presence) == UPDATE_REPLACE


def by_the_node(difference: Difference, context: Context) -> bool:
    """Such an edit replaces only the allocations on nodes that it rules out, as the fates tell."""
    return False


def job_name(difference: Difference, context: Context) -> bool:
    return runs_on_every_node(context.new.job)


def meta(difference: Difference, context: Context) -> bool:
    if task := difference.path.task:
        return is_seen_by(task.read(context.job_with(difference)).name, difference, context)
    # All tasks that lack the key see the same value, so it is enough to include one of them.
    having = _tasks_by_meta_key(context).get(str(difference.keys[0]), [])
    names = chain(islice(_shared_tasks(context), len(having) + 1), having)
    return any(is_seen_by(name, difference, context) for name in names)


def is_seen_by(name: str, difference: Difference, context: Context) -> bool:
    """Whether an edit of `meta` changes the value that a task sees. A nearer block may hide it."""
    key, path = str(difference.keys[0]), difference.path
    edited = "task" if path.task else "group" if path.group else "job"

    def seen(side: GroupVersion) -> tuple[str, str | None]:
        for level, owner in (("task", side.tasks[name]), ("group", side.group), ("job", side.job)):
            if key in owner.meta:
                return level, owner.meta[key]
        return "", None

    if name not in _shared_tasks(context):
        return False
    was, now = seen(context.old), seen(context.new)
    return was[1] != now[1] and edited in (was[0], now[0])


@remembered
def _shared_tasks(context: Context) -> dict[str, tuple[Task, Task]]:
    return {pair[1].name: pair for pair in shared_tasks(context.old, context.new)}


@remembered
def _tasks_by_meta_key(context: Context) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name, (old, new) in _shared_tasks(context).items():
        for key in {*old.meta, *new.meta}:
            found.setdefault(key, []).append(name)
    return found


def consul(difference: Difference, context: Context) -> bool:
    if difference.field.name in ("cluster", "partition"):
        return True
    changed = (
        difference.field.name == "namespace" or (difference.before or difference.after).namespace
    )
    return context.target.enterprise and bool(changed)


def cni(difference: Difference, context: Context) -> bool:
    return context.target.has(Trait.CNI_ARGUMENTS_REPLACE) and difference.reason != EMPTY_OR_UNSET


def static_port(difference: Difference, context: Context) -> bool:
    sides = ((context.old, difference.old_path), (context.new, difference.new_path))
    return any(is_reserved(path.parent.read(side.job)) for side, path in sides if path)


def connect(difference: Difference, context: Context) -> bool:
    """`connectServiceUpdated` compares each new service with the first old one of its name."""
    service = difference.path.service.read(context.job_with(difference))
    olds, news = (side.services.get(service.name, []) for side in (context.old, context.new))
    if len(olds) > 1 or len(news) > 1:
        return False  # `quirks.services_of_one_name` judges these
    if not (olds and news and news[0].HasField("connect")):
        return False
    return connect_replaces(difference, olds[0], news[0])


def connect_replaces(difference: Difference, old: Service, new: Service) -> bool:
    """Whether a difference under the `connect` rule between these services forces replacement."""
    inside = difference.path.in_service
    if len(inside) == 1:  # the port, the cluster, or the whole block
        return True
    if inside[1:3] == ("sidecar_task", "resources") and len(inside) > 3:
        was, now = (service.connect.sidecar_task.resources for service in (old, new))
        if inside[3] == "numa":
            return False
        if inside[3] == "devices":
            return not equality.same_devices(was, now)
        if inside[3] == "networks":
            return not equality.same_requested_networks(was, now)
    return is_declared_replacing(difference)


def devices(difference: Difference, context: Context) -> bool:
    name = difference.path.task.read(context.job_with(difference)).name
    return name in _tasks_with_other_devices(context)


@remembered
def _tasks_with_other_devices(context: Context) -> set[str]:
    return {
        new.name
        for old, new in shared_tasks(context.old, context.new)
        if not equality.same_devices(old.resources, new.resources)
    }


def affinities(difference: Difference, context: Context) -> bool:
    return context.target.has(Trait.PLACEMENT_PREFERENCES_REPLACE) and _affinities_differ(context)


@remembered
def _affinities_differ(context: Context) -> bool:
    (job_was, job_set), (job_now, _) = (
        _job_affinities(side.admitted) for side in (context.old, context.new)
    )
    old, new = (
        equality.terms(chain(group.affinities, *(task.affinities for task in group.tasks)))
        for group in (context.old.group, context.new.group)
    )
    if context.target.has(Trait.AFFINITY_ORDER_REPLACES):
        return job_was + old != job_now + new
    # As `equality.same_set`, which would copy the job's for each group.
    had = set(old)
    is_kept = all(one in job_set or one in had for one in chain(job_now, new))
    return not is_kept or len(job_was) + len(old) != len(job_now) + len(new)


@remembered
def _job_affinities(admitted: AdmittedJob) -> tuple[list[Hashable], set[Hashable]]:
    terms = equality.terms(admitted.job.affinities)
    return terms, set(terms)


def spreads(difference: Difference, context: Context) -> bool:
    return context.target.has(Trait.PLACEMENT_PREFERENCES_REPLACE) and _spreads_differ(context)


@remembered
def _spreads_differ(context: Context) -> bool:
    old, new = (
        _job_spreads(side.admitted) + _spread_terms(side.group.spreads)
        for side in (context.old, context.new)
    )
    return old != new


@remembered
def _job_spreads(admitted: AdmittedJob) -> list[object]:
    return _spread_terms(admitted.job.spreads)


def _spread_terms(blocks: Any) -> list[object]:
    return [
        (one.attribute, one.weight, [(t.value, t.percent) for t in one.targets]) for one in blocks
    ]


# By the names that `rule` gives them in `protos/`.
RULES: dict[str, Rule] = {"datacenters": by_the_node, "node_pool": by_the_node} | {
    rule.__name__: rule
    for rule in (job_name, meta, consul, cni, static_port, connect, devices, affinities, spreads)
}
