"""The rules for a group."""

from meshplan_server.nomad.job_types import is_batch
from meshplan_server.validation import credentials, disconnect, placement, policies
from meshplan_server.validation.network import check_networks
from meshplan_server.validation.report import CONFLICT, INVALID_NAME, MISSING, Report, named
from meshplan_server.validation.scope import GroupScope
from meshplan_server.validation.service import check_services
from meshplan_server.validation.task import check_task
from meshplan_server.validation.volumes import check_volumes

_SMALLEST_DISK = 10


def check_group(report: Report, scope: GroupScope) -> None:
    group, at = scope.group, scope.at
    if not group.name:
        report.missing(at, "name", "the group")
    elif "\0" in group.name:
        cause = "the group's name has a null character"
        report.error(INVALID_NAME, at.child("name"), cause, "remove it")
    _check_count(report, scope)
    report.at_least(at.child("ephemeral_disk"), "size", group.ephemeral_disk.size, _SMALLEST_DISK)
    report.lasts(at, "shutdown_delay", group.shutdown_delay)
    if group.HasField("max_run_duration"):
        report.lasts(at, "max_run_duration", group.max_run_duration, 1)
        if not is_batch(report.job):
            report.not_for_job_type(at.child("max_run_duration"), "max_run_duration")
    # The constraints that the server adds come last, and are sound.
    placement.check_constraints(report, scope.written.constraints, at)
    placement.check_preferences(report, group, at)
    policies.check_policies(report, scope)
    disconnect.check_disconnect(report, scope)
    credentials.check_cluster(report, "Consul", group.consul.cluster, at.child("consul"))
    check_volumes(report, group, at)
    check_networks(report, scope)
    check_services(report, scope)
    _check_tasks(report, scope)


def _check_count(report: Report, scope: GroupScope) -> None:
    group, at, count = scope.group, scope.at, scope.group.count
    report.at_least(at, "count", count, 0)
    if report.job_type == "system" and count > 1:
        fix = "remove the count: the group runs once on every node"
        report.not_for_job_type(at.child("count"), "a count above 1", fix)
    if not group.HasField("scaling"):
        return
    scaling, here = group.scaling, at.child("scaling")
    if report.job_type == "system":
        report.not_for_job_type(here, "a scaling block in a group")
        return
    report.one_of(here, "type", scaling.type, ("horizontal",))
    report.at_least(here, "min", scaling.min, 0)
    # In a multiregion job, a count of 0 stands for each region's own.
    is_per_region = count == 0 and bool(report.job.multiregion.regions)
    if not scope.written.scaling.HasField("max"):
        report.missing(here, "max", "the scaling policy")
    elif scaling.max < scaling.min:
        least = "min" if scope.written.scaling.HasField("min") else "the group's count"
        cause = f"max is {scaling.max}, which is less than {least}, {scaling.min}"
        report.error(CONFLICT, here.child("max"), cause, f"raise max, or lower {least}")
    elif count > scaling.max or (count < scaling.min and not is_per_region):
        cause = f"count is {count}, outside the scaling policy's {scaling.min} to {scaling.max}"
        report.error(CONFLICT, at.child("count"), cause, "change the count, or widen the policy")


def _check_tasks(report: Report, scope: GroupScope) -> None:
    at, leader = scope.at, None
    if not scope.group.tasks:
        cause = f"group {named(scope.group.name)} has no task"
        report.error(MISSING, at.child("tasks"), cause, "add a task")
    report.unique(at, "tasks", scope.group.tasks, "a task")
    for index, task in enumerate(scope.group.tasks):
        if task.leader:
            if leader is not None:
                cause = f"task {named(leader)} is already the group's leader"
                fix = "set leader in one task only"
                report.error(CONFLICT, at.child("tasks", index, "leader"), cause, fix)
            leader = task.name if leader is None else leader
        check_task(report, scope, task, index)
