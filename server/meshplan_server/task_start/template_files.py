"""A template's `source` and `destination` on the client's disk."""

from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan_server.base.text import quote
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.task_start.task_files import (
    FOLDERS,
    SHARED,
    TASK,
    TaskFiles,
    folders_above,
    is_in,
    resolve,
)
from meshplan_server.task_start.templates import TaskTemplate, TemplateFault, templates_of

_IN_CONTAINER = ("/local/", "/secrets/", "/alloc/")
_SANDBOX = "check that the clients set template.disable_file_sandbox"


def outside_sandbox(template: TaskTemplate) -> Iterator[TemplateFault]:
    block = template.block
    for field, written in (("source", block.source), ("destination", block.destination)):
        path = written and resolve(written, is_destination=field == "destination")
        # A path may leave the task's folder and come back in by the task's name.
        if not path or is_in(path, TASK, SHARED, f"/allocation/{template.task.name}"):
            continue
        what = f"has its {field} {quote(written)} outside the folders that a client allows"
        if field == "destination":
            fix = f'write under "local/", "secrets/" or "../alloc/", or {_SANDBOX}'
            yield template.fault(field, what, fix, severity=SEVERITY_WARNING)
        elif written.startswith(_IN_CONTAINER):
            fix = "an absolute source is on the host; start it with ${NOMAD_TASK_DIR} or its like"
            yield template.fault(field, what, fix, severity=SEVERITY_WARNING)
        else:
            yield template.fault(field, what, _SANDBOX)


def unusable_paths(side: GroupVersion) -> Iterator[TemplateFault]:
    files = None
    for template in templates_of(side):
        if files is None or files.task is not template.task:
            files = TaskFiles(side, template.task)
        yield from _unwritable(template, files)
        block = template.block
        if block.source and block.data:
            fix = "remove one of the two"
            yield template.fault("source", "has both source and data, so the task fails", fix)
        elif block.source:
            yield from _unreadable(template, files)


def _unwritable(template: TaskTemplate, files: TaskFiles) -> Iterator[TemplateFault]:
    path = resolve(template.block.destination)
    if path in FOLDERS:
        fix = "add the name of a file to the destination"
        yield template.fault("destination", "cannot be written: that is a folder", fix)
    elif path and len(files.rendered) > 1:
        for folder in folders_above(path):
            if folder in files.rendered and folder not in FOLDERS:
                other = quote(files.rendered[folder].destination)
                what = f"cannot be written: another template makes {other} a file"
                yield template.fault("destination", what, "give one of the two another path")


def _unreadable(template: TaskTemplate, files: TaskFiles) -> Iterator[TemplateFault]:
    source = template.block.source
    path = resolve(source, is_destination=False)
    if not path or not is_in(path, TASK, SHARED):
        return
    if path in FOLDERS:
        what = f"cannot read its source {quote(source)}: that is a folder"
        yield template.fault("source", what, "add the name of a file to the source")
    elif not files.may_hold(path):
        yield template.fault(
            "source",
            f"reads its source {quote(source)}, which nothing puts on the client",
            "for a file beside the job, write data = file(...); or fetch it with an artifact block",
            "a source is read on the client, before any of the task's templates is written",
        )
