"""A template's `source` and `destination` on the client's disk.

Paths are resolved in a stand-in for the allocation's folder.
"""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from functools import cached_property

from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan.v1.task_pb2 import Task
from meshplan_server.base.text import quote
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.task_start.templates import TaskTemplate, TemplateFault, templates_of

_TASK, _SHARED = "/allocation/task", "/allocation/alloc"
_VARIABLES = {
    "${NOMAD_TASK_DIR}": f"{_TASK}/local",
    "${NOMAD_SECRETS_DIR}": f"{_TASK}/secrets",
    "${NOMAD_ALLOC_DIR}": _SHARED,
}
_FOLDERS = frozenset(
    [_TASK, _SHARED]
    + [f"{_TASK}/{name}" for name in ("local", "secrets", "tmp")]
    + [f"{_SHARED}/{name}" for name in ("data", "logs", "tmp")]
)
_IN_CONTAINER = ("/local/", "/secrets/", "/alloc/")
_CONFINED = ("docker", "podman", "exec", "java")  # to their own folder and `alloc`, but for mounts
_WITHOUT_CHROOT = ("docker", "podman", "raw_exec")
_ORDER = {"prestart": 0, "": 1, "poststart": 2, "poststop": 3}
_LONGEST_PATH = 4096
_SANDBOX = "check that the clients set template.disable_file_sandbox"


def _resolve(written: str, *, is_destination: bool = True) -> str | None:
    """None if it rests on another variable, or may be meant for Windows."""
    path = written
    for name, folder in _VARIABLES.items():
        if path.startswith(name):
            path = folder + path.removeprefix(name)
            break
    else:
        path = f"{_TASK}/{path}" if is_destination else posixpath.join(_TASK, path)
    is_plain = len(path) < _LONGEST_PATH and not any(mark in path for mark in ("${", "\\", ":"))
    return posixpath.normpath(path) if is_plain else None


def _is_in(path: str, *folders: str) -> bool:
    return any(path == folder or path.startswith(f"{folder}/") for folder in folders)


def _folders_above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def outside_sandbox(template: TaskTemplate) -> Iterator[TemplateFault]:
    block = template.block
    for field, written in (("source", block.source), ("destination", block.destination)):
        path = written and _resolve(written, is_destination=field == "destination")
        # A path may leave the task's folder and come back in by the task's name.
        if not path or _is_in(path, _TASK, _SHARED, f"/allocation/{template.task.name}"):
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
    group, files = _GroupFiles(side), None
    for template in templates_of(side):
        if files is None or files.task is not template.task:
            files = _TaskFiles(group, template.task)
        yield from _unwritable(template, files)
        block = template.block
        if block.source and block.data:
            fix = "remove one of the two"
            yield template.fault("source", "has both source and data, so the task fails", fix)
        elif block.source:
            yield from _unreadable(template, files)


def _unwritable(template: TaskTemplate, files: _TaskFiles) -> Iterator[TemplateFault]:
    path = _resolve(template.block.destination)
    if path in _FOLDERS:
        fix = "add the name of a file to the destination"
        yield template.fault("destination", "cannot be written: that is a folder", fix)
    elif path and len(files.rendered) > 1:
        for folder in _folders_above(path):
            if folder in files.rendered and folder not in _FOLDERS:
                other = quote(files.rendered[folder])
                what = f"cannot be written: another template makes {other} a file"
                yield template.fault("destination", what, "give one of the two another path")


def _unreadable(template: TaskTemplate, files: _TaskFiles) -> Iterator[TemplateFault]:
    source = template.block.source
    path = _resolve(source, is_destination=False)
    if not path or not _is_in(path, _TASK, _SHARED):
        return
    if path in _FOLDERS:
        what = f"cannot read its source {quote(source)}: that is a folder"
        yield template.fault("source", what, "add the name of a file to the source")
    elif not files.may_hold(path):
        yield template.fault(
            "source",
            f"reads its source {quote(source)}, which nothing puts on the client",
            "for a file beside the job, write data = file(...); or fetch it with an artifact block",
            "a source is read on the client, before any of the task's templates is written",
        )


class _GroupFiles:
    """What the tasks of a group can put in each other's way."""

    def __init__(self, side: GroupVersion) -> None:
        self.group = side.group

    @cached_property
    def writers(self) -> int:
        """How many tasks may write to `alloc`."""
        return sum(not task.kind.startswith("connect-proxy") for task in self.group.tasks)

    @cached_property
    def first_intruders(self) -> list[Task]:
        """The two that start first, of the tasks that can write to another task's folder."""
        return sorted(filter(_can_leave_its_folder, self.group.tasks), key=_order)[:2]


def _order(task: Task) -> int:
    return _ORDER.get(task.lifecycle.hook, 0)


def _can_leave_its_folder(task: Task) -> bool:
    if task.driver not in _CONFINED or task.volume_mounts:
        return True
    if any(key in task.config for key in ("volumes", "mount", "mounts")):
        return True
    written = [one.destination for one in task.templates]
    written += [one.destination for one in task.artifacts]
    return any(not _is_in(_resolve(one) or "", _TASK, _SHARED) for one in written)


class _TaskFiles:
    def __init__(self, group: _GroupFiles, task: Task) -> None:
        self._group, self.task = group, task

    @cached_property
    def rendered(self) -> dict[str | None, str]:
        return {_resolve(one.destination): one.destination for one in self.task.templates}

    @cached_property
    def _filled(self) -> set[str | None]:
        """The files and folders that get content before the templates are read."""
        task, disk = self.task, self._group.group.ephemeral_disk
        written = [one.destination or "local" for one in task.artifacts]
        # Templates with `once` have a runner of their own, which may be done first.
        if len({one.once for one in task.templates}) > 1:
            written += [one.destination for one in task.templates]
        if task.dispatch_payload.file:
            written.append(f"local/{task.dispatch_payload.file}")
        if disk.sticky or disk.migrate:
            written += ["local", "../alloc/data", "alloc/data"]
        if self._group.writers > 1:
            written += ["../alloc", "alloc"]
        written += [one.filepath for one in (task.identity, *task.identities) if one.filepath]
        paths = {_resolve(one) for one in (*written, "../alloc/logs", "alloc/logs", "private")}
        # In a chroot the shared folder is mounted in the task's own as well.
        shared = [path for path in paths if path and _is_in(path, _SHARED, f"{_TASK}/alloc")]
        paths.update(path.replace(_SHARED, f"{_TASK}/alloc", 1) for path in shared)
        paths.update(path.replace(f"{_TASK}/alloc", _SHARED, 1) for path in shared)
        return paths

    def may_hold(self, path: str) -> bool:
        task, filled = self.task, self._filled
        if None in filled or path in filled or not filled.isdisjoint(_folders_above(path)):
            return True
        folder, _, name = path.rpartition("/")
        if folder == f"{_TASK}/secrets" and name.endswith(("_token", ".jwt")):
            return True
        is_own = folder == _TASK or _is_in(path, f"{_TASK}/local", f"{_TASK}/secrets", _SHARED)
        if not is_own and task.driver not in _WITHOUT_CHROOT:
            return True  # the client copies the host's files into a chroot
        others = (one for one in self._group.first_intruders if one.name != task.name)
        return any(_order(other) < _order(task) for other in others)
