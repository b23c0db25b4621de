"""A template's `source`, its `destination` and what it reads with `file`, on the client's disk."""

import posixpath
from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan_server.base.text import quote
from meshplan_server.gotemplate import Source
from meshplan_server.gotemplate.rehearsal import Run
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
from meshplan_server.task_start.template_environment import environment_of
from meshplan_server.task_start.templates import TaskTemplate, TemplateFault, templates_of

_SEEN_BY_THE_TASK = {
    "NOMAD_TASK_DIR": "/local",
    "NOMAD_SECRETS_DIR": "/secrets",
    "NOMAD_ALLOC_DIR": "/alloc",
}
_IN_CONTAINER = tuple(f"{folder}/" for folder in _SEEN_BY_THE_TASK.values())
# By driver, what `env` gives for the folders. Only with raw_exec are those paths on the host.
_FOLDER_VARIABLES = {
    **dict.fromkeys(("docker", "podman", "exec"), _SEEN_BY_THE_TASK),
    "raw_exec": {name: resolve(f"${{{name}}}") or "" for name in _SEEN_BY_THE_TASK},
}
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


def _files_read(template: TaskTemplate) -> Iterator[tuple[int, str, bool]]:
    """The offset and path of each call of `file`, and whether every rendering makes the call."""
    reads = [read for read in template.reads if read.source is Source.FILE]
    if not (reads and template.tree):
        return
    folders = _FOLDER_VARIABLES.get(template.task.driver, {})
    environment = environment_of(template)
    met = Run(template.tree, lambda name: folders.get(name) or environment(name), True).files
    for read in reads:
        offset = read.call.offset
        path = met.get(offset, read.name or "").strip()
        if path and not any(mark in path for mark in ("${", "\\", ":")):
            yield offset, posixpath.normpath(path), read.call.certain or offset in met


def files_outside_sandbox(template: TaskTemplate) -> Iterator[TemplateFault]:
    for offset, path, _ in _files_read(template):
        if path.startswith("/") and not path.startswith((*_IN_CONTAINER, f"{TASK}/")):
            what = 'calls "file" with a path outside the folder that a client allows'
            yield template.fault(offset, what, _SANDBOX)


def unreadable_files(template: TaskTemplate) -> Iterator[TemplateFault]:
    """`file` does not start from the task's folder, and sees nothing of the task's mounts."""
    for offset, path, is_certain in _files_read(template):
        if not path.startswith("/"):
            what = "a relative path, which a client does not take from the task's folder"
            fix = "give the full path on the host, or make the file the template's source"
            why = "it starts from the client's working directory, which the sandbox never allows"
            is_certain &= path.startswith(("local/", "secrets/", "alloc/", "../alloc/"))
        elif path.startswith(_IN_CONTAINER):
            what = "a path as the task sees it, though the client reads it on the host"
            fix = "make the file the template's source, or read it in the task itself"
            why = "NOMAD_TASK_DIR and its like are paths on the host only with raw_exec"
            is_certain = False  # without its sandbox, a client may have such a folder of its own
        elif is_in(path, TASK) and _is_missing(path, template):
            what = "the path of a file that nothing puts on the client"
            fix = "fetch the file with an artifact block, or write it with a prestart task"
            why = "a template is rendered before its task starts"
            is_certain &= len(template.side.group.tasks) == 1
        else:
            continue
        severity = SEVERITY_ERROR if is_certain else SEVERITY_WARNING
        yield template.fault(offset, f'calls "file" with {what}', fix, why, severity=severity)


def _is_missing(path: str, template: TaskTemplate) -> bool:
    """Unlike a source, the file may be one that an earlier template of the task has written."""
    files = TaskFiles(template.side, template.task)
    return not (files.may_hold(path) or path in files.rendered or None in files.rendered)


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
