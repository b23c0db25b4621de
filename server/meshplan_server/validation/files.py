"""The rules for what puts files in a task's directory: templates, artifacts and payloads."""

import re

from meshplan.v1.task_pb2 import Artifact, Task, Template
from meshplan_server.nomad import environment, formats
from meshplan_server.schema.durations import nanoseconds
from meshplan_server.schema.paths import Path
from meshplan_server.validation.report import CONFLICT, INVALID, MISSING, Report, either

_CHANGE_MODES = ("restart", "noop", "signal", "script")
_PERMISSIONS = re.compile(r"0*+[0-7]{0,4}")
_DIGEST_DIGITS = {"md5": 32, "sha1": 40, "sha256": 64, "sha512": 128}


def check_files(report: Report, task: Task, at: Path) -> None:
    report.unique(at, "templates", task.templates, "a template for", key="destination")
    for index, template in enumerate(task.templates):
        _check_template(report, template, at.child("templates", index))
    for index, artifact in enumerate(task.artifacts):
        _check_artifact(report, artifact, at.child("artifacts", index))
    path = at.child("dispatch_payload", "file")
    _check_destination(report, "task/local", task.dispatch_payload.file, path)


def _check_destination(report: Report, directory: str, destination: str, path: Path) -> None:
    if formats.leaves_allocation(directory, destination):
        cause = "this path leads out of the allocation's directory"
        report.error(INVALID, path, cause, 'keep it inside, for example under "local/"')


def _check_template(report: Report, template: Template, at: Path) -> None:
    if not (template.source or template.data):
        report.error(MISSING, at, "the template is empty", "set data or source")
    if not template.destination:
        report.missing(at, "destination", "the template")
    _check_destination(report, "task", template.destination, at.child("destination"))
    _check_change_mode(report, template, at)
    report.lasts(at, "splay", template.splay)
    if not _PERMISSIONS.fullmatch(template.perms):
        fix = 'write up to four octal digits, such as "0644"'
        report.error(INVALID, at.child("perms"), "perms is not a file mode", fix)
    wait = template.wait
    is_bounded = wait.HasField("min") and wait.HasField("max")
    if is_bounded and nanoseconds(wait.min) > nanoseconds(wait.max):
        cause = "the shortest wait is longer than the longest"
        report.error(CONFLICT, at.child("wait", "min"), cause, "lower min, or raise max")


def _check_change_mode(report: Report, template: Template, at: Path) -> None:
    mode = template.change_mode
    report.one_of(at, "change_mode", mode, _CHANGE_MODES)
    if mode == "signal":
        if not template.change_signal:
            report.missing(at, "change_signal", "the template", 'name one, such as "SIGHUP"')
        if template.env:
            cause = "a signal cannot change the environment of a running task"
            fix = 'set change_mode to "restart" or "noop"'
            report.error(CONFLICT, at.child("change_mode"), cause, fix)
    elif mode == "script" and not template.HasField("change_script"):
        cause = 'change_mode is "script", but there is no script to run'
        report.error(MISSING, at.child("change_mode"), cause, "add a change_script block")
    elif mode == "script" and not template.change_script.command:
        report.missing(at.child("change_script"), "command", "the change script")


def _check_artifact(report: Report, artifact: Artifact, at: Path) -> None:
    if not artifact.source:
        report.missing(at, "source", "the artifact")
    report.one_of(at, "mode", artifact.mode, ("", "any", "file", "dir"))
    _check_destination(report, "task", artifact.destination, at.child("destination"))
    checksum = artifact.options.get("checksum")
    if checksum is None or environment.REFERENCE.search(checksum):
        return
    path = at.child("options", "checksum")
    algorithm, _, digest = checksum.strip().partition(":")
    if not (digits := _DIGEST_DIGITS.get(algorithm)):
        cause = "the checksum does not start with a known algorithm and a colon"
        fix = report.did_you_mean(algorithm, _DIGEST_DIGITS)
        report.error(INVALID, path, cause, fix or f"start it with {either(_DIGEST_DIGITS)} and :")
    elif len(digest) != digits or not re.fullmatch("[0-9A-Fa-f]*", digest):
        fix = f"write {digits} hexadecimal digits after the colon"
        report.error(INVALID, path, f"this is not a whole {algorithm} checksum", fix)
