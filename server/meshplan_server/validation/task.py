"""The rules for a task, whether it is written or is a proxy that the server adds."""

import re

from meshplan.v1.task_pb2 import Schedule, Task
from meshplan_server.nomad import mesh
from meshplan_server.nomad.versions import Trait
from meshplan_server.schema.durations import nanoseconds
from meshplan_server.schema.paths import Path
from meshplan_server.validation import credentials, files, placement, resources
from meshplan_server.validation.report import (
    CONFLICT,
    INVALID,
    INVALID_NAME,
    NOT_ALLOWED,
    NameRule,
    Report,
    named,
    time_text,
)
from meshplan_server.validation.scope import GroupScope
from meshplan_server.validation.volumes import check_csi_plugin, check_mounts

_TASK_NAME = NameRule(re.compile(r"[^/\\\0]+"), "a name with no slash, backslash or null in it")
_ACTION_NAME = NameRule(re.compile(r"[^\0\t\n\f\r ]{1,128}"), "1 to 128 characters and no spaces")
_OLDER_ACTION_NAME = NameRule(re.compile(r"[A-Za-z0-9-]{1,128}"), "1 to 128 letters, digits and -")
_HOOKS = ("prestart", "poststart", "poststop")
_PROXY_KIND = f"{mesh.SIDECAR}:"
_SCHEDULE_FIELDS = {"start": 6, "end": 2}


def check_task(report: Report, scope: GroupScope, task: Task, index: int) -> None:
    at = scope.at.child("tasks", index)
    _check_name(report, task.name, at)
    if not task.driver:
        report.missing(at, "driver", f"task {named(task.name)}", 'set one, such as "docker"')
    _check_stopping(report, scope, task, at)
    resources.check_resources(report, task.resources, at.child("resources"))
    resources.check_logs(report, scope, task.logs, at.child("logs"))
    if task.HasField("lifecycle"):
        report.one_of(at.child("lifecycle"), "hook", task.lifecycle.hook, _HOOKS)
    check_mounts(report, scope, task.volume_mounts, at)
    credentials.check_identities(report, task, at)
    if index < len(scope.written.tasks):
        _check_written_task(report, scope, task, scope.written.tasks[index], at)


def _check_written_task(
    report: Report, scope: GroupScope, task: Task, written: Task, at: Path
) -> None:
    """What `sidecar_task` has no way to set."""
    placement.check_constraints(report, written.constraints, at, within="a task")
    placement.check_node_affinities(report, task.affinities, at)
    files.check_files(report, task, at)
    credentials.check_access(report, scope.group, task, at)
    if task.kind.startswith(_PROXY_KIND) and task.kind != _PROXY_KIND:
        _check_own_proxy(report, scope, task, at)
    _check_actions(report, task, at)
    if task.HasField("csi_plugin"):
        check_csi_plugin(report, task.csi_plugin, at.child("csi_plugin"))
    if task.schedule.HasField("cron"):  # without one, Nomad drops the schedule
        _check_schedule(report, task.schedule, at.child("schedule"))


def _check_name(report: Report, name: str, at: Path) -> None:
    if not name:
        report.missing(at, "name", "the task")
    elif name == "alloc" and report.has(Trait.TASK_NAME_ALLOC_IS_RESERVED):
        cause = '"alloc" is the name of the directory that a group\'s tasks share'
        report.error(INVALID_NAME, at.child("name"), cause, "give the task another name")
    else:
        report.name(at.child("name"), "a task", name, _TASK_NAME)


def _check_stopping(report: Report, scope: GroupScope, task: Task, at: Path) -> None:
    report.lasts(at, "shutdown_delay", task.shutdown_delay)
    timeout = report.lasts(at, "kill_timeout", task.kill_timeout)
    deadline = nanoseconds(scope.group.update.progress_deadline)
    if timeout <= deadline or report.job_type != "service" or deadline < 0:
        return
    # Zero means that there is no deadline, which two releases overlooked.
    rule = (
        Trait.KILL_TIMEOUT_WITHIN_DEADLINE if deadline else Trait.KILL_TIMEOUT_WITHIN_ZERO_DEADLINE
    )
    if report.has(rule):
        cause = (
            f"kill_timeout ({time_text(timeout)}) is longer than the progress_deadline"
            f" ({time_text(deadline)}) of the group's update block"
        )
        fix = "lower kill_timeout, or raise progress_deadline"
        report.error(CONFLICT, at.child("kill_timeout"), cause, fix)


def _check_own_proxy(report: Report, scope: GroupScope, task: Task, at: Path) -> None:
    service = task.kind.removeprefix(_PROXY_KIND)
    if service not in scope.sidecar_services:
        cause = f"the group has no service {named(service)} with a sidecar for this task to run"
        fix = "add a sidecar_service to that service"
        report.unknown(at.child("kind"), cause, service, scope.sidecar_services, fix)
    if task.services:
        cause = "a sidecar proxy cannot have a service of its own"
        report.error(NOT_ALLOWED, at.child("services", 0), cause, "move it up to the group")
    if task.leader:
        cause = "a sidecar proxy cannot be the group's leader"
        report.error(NOT_ALLOWED, at.child("leader"), cause, "make the application the leader")


def _check_actions(report: Report, task: Task, at: Path) -> None:
    rule = _ACTION_NAME if report.has(Trait.FREE_ACTION_NAMES) else _OLDER_ACTION_NAME
    report.unique(at, "actions", task.actions, "an action")
    for index, action in enumerate(task.actions):
        here = at.child("actions", index)
        report.name(here.child("name"), "an action", action.name, rule)
        if not action.command:
            report.missing(here, "command", "the action")


def _check_schedule(report: Report, schedule: Schedule, at: Path) -> None:
    if not report.target.enterprise:
        report.needs_enterprise(at, "a task's schedule")
    else:
        for field, wanted in _SCHEDULE_FIELDS.items():
            text = getattr(schedule.cron, field)
            if text.count(" ") + 1 != wanted or "," in text or "/" in text:
                fix = f"write {wanted} fields, with single spaces between and no list or step"
                cause = f"the schedule's {field} is not in the form that Nomad reads"
                report.error(INVALID, at.child("cron", field), cause, fix)
