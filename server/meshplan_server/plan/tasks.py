"""What happens to each task of a group, and which are restarted only as bystanders."""

from collections.abc import Collection, Iterable, Iterator

from meshplan.v1.plan_pb2 import ACTION_CREATE, ACTION_NONE, ACTION_REPLACE, ACTION_STOP, TaskPlan
from meshplan_server.base.remembered import remembered
from meshplan_server.diff import Difference
from meshplan_server.nomad import mesh
from meshplan_server.plan.effects import Context, is_seen_by
from meshplan_server.plan.group_update import GroupUpdate


def task_plans(group: GroupUpdate) -> Iterator[TaskPlan]:
    """A plan for each task. `group` is the update from the current job, with its earlier ones."""
    leading, news = group.leading, group.new.tasks if group.new else {}
    olds = {name: task for one in leading if one.old for name, task in one.old.tasks.items()}
    bystanders: set[str] = set()
    if group.overall == ACTION_REPLACE and group.context:
        bystanders.update(news.keys() & olds.keys())
        causes = [(d, one.context) for one in leading if one.context for d, _ in one.causes]
        # Those of one task go first, which leaves fewer tasks for the others to look at.
        for cause, context in sorted(causes, key=lambda pair: not pair[0].path.task):
            if bystanders:
                bystanders.difference_update(_concerned(cause, context, bystanders))
    for name in news | olds:
        action, stays = group.overall, name in olds and name in news
        if not stays and action != ACTION_NONE:
            running, wanted = group.allocs.running, group.allocs.wanted
            comes, goes = name in news and wanted, name in olds and running
            action = ACTION_CREATE if comes else ACTION_STOP if goes else ACTION_NONE
        yield TaskPlan(
            name=name,
            action=action,
            bystander=action == ACTION_REPLACE and name in bystanders,
            proxy=mesh.is_proxy(news.get(name) or olds[name]),
        )


def _concerned(cause: Difference, context: Context, among: Collection[str]) -> Iterable[str]:
    """The tasks that a cause of replacement concerns. Tasks outside `among` may be left out."""
    job, path = context.job_with(cause), cause.path
    if cause.declared.rule == "meta":
        names = [path.task.read(job).name] if path.task else among
        return [name for name in names if is_seen_by(name, cause, context)]
    if path.task:
        return [path.task.read(job).name]
    users = _users(context)
    if path.service:
        return users.get(("service", path.service.read(job).name), ())
    match path.in_group:
        case ("volumes", volume, *_):
            return users.get(("volume", volume), ())
        case ("networks", _, "ports", _) if name := mesh.service_of_port(path.read(job).label):
            serving = users.get(("service", name), ())
            return [task for task in serving if mesh.is_proxy(context.new.tasks[task])]
    return [name for name in among if name in context.new.tasks]


@remembered
def _users(context: Context) -> dict[tuple[str, object], list[str]]:
    """The tasks that run each Connect service, and those that mount each volume."""
    found: dict[tuple[str, object], list[str]] = {}
    for name, task in context.new.tasks.items():
        found.setdefault(("service", task.kind.partition(":")[2]), []).append(name)
        for mount in task.volume_mounts:
            found.setdefault(("volume", mount.volume), []).append(name)
    return found
