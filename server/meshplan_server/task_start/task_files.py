"""What is in a task's folder before the task starts.

Paths are resolved in a stand-in for the allocation's folder.
"""

import enum
import posixpath
from collections.abc import Iterator
from functools import cached_property

from meshplan.v1.task_pb2 import Task, Template
from meshplan_server.base.remembered import remembered
from meshplan_server.plan.group_version import GroupVersion

TASK, SHARED = "/allocation/task", "/allocation/alloc"
_VARIABLES = {
    "${NOMAD_TASK_DIR}": f"{TASK}/local",
    "${NOMAD_SECRETS_DIR}": f"{TASK}/secrets",
    "${NOMAD_ALLOC_DIR}": SHARED,
}
FOLDERS = frozenset(
    [TASK, SHARED]
    + [f"{TASK}/{name}" for name in ("local", "secrets", "tmp")]
    + [f"{SHARED}/{name}" for name in ("data", "logs", "tmp")]
)
_CONFINED = ("docker", "podman", "exec", "java")  # to their own folder and `alloc`, but for mounts
_WITHOUT_CHROOT = ("docker", "podman", "raw_exec")
_ORDER = {"prestart": 0, "": 1, "poststart": 2, "poststop": 3}
_LONGEST_PATH = 4096
# The client writes these between the templates and the start: sockets, a proxy's bootstrap and DNS.
_WRITTEN_LAST = (".sock", "/envoy_bootstrap.json", f"{TASK}/resolv.conf")


class Entry(enum.Enum):
    """What is at a path."""

    FILE = "a file"
    FOLDER = "a folder"
    NOTHING = "nothing"


def resolve(written: str, *, is_destination: bool = True) -> str | None:
    """None if it rests on another variable, or may be meant for Windows."""
    path = written
    for name, folder in _VARIABLES.items():
        if path.startswith(name):
            path = folder + path.removeprefix(name)
            break
    else:
        path = f"{TASK}/{path}" if is_destination else posixpath.join(TASK, path)
    is_plain = len(path) < _LONGEST_PATH and not any(mark in path for mark in ("${", "\\", ":"))
    return posixpath.normpath(path) if is_plain else None


def is_in(path: str, *folders: str) -> bool:
    return any(path == folder or path.startswith(f"{folder}/") for folder in folders)


def folders_above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


class _GroupFiles:
    """What the tasks of a group can put in each other's way."""

    def __init__(self, side: GroupVersion) -> None:
        self._side, self.group = side, side.group

    @cached_property
    def writers(self) -> int:
        """How many tasks may write to `alloc`."""
        return sum(not task.kind.startswith("connect-proxy") for task in self.group.tasks)

    @cached_property
    def has_unconfined_task(self) -> bool:
        return any(task.driver not in _CONFINED for task in self.group.tasks)

    @cached_property
    def is_in_doubt(self) -> bool:
        """Whether a stand-in may hide a file that the group writes or mounts."""
        unknowns = self._side.admitted.written.unknowns
        return bool(unknowns and unknowns.bear_on_files(self._side.at))

    @cached_property
    def first_intruders(self) -> list[Task]:
        """The two that start first, of the tasks that can write to another task's folder."""
        return sorted(filter(_can_leave_its_folder, self.group.tasks), key=_order)[:2]


@remembered
def _files_of(side: GroupVersion) -> _GroupFiles:
    return _GroupFiles(side)


def _order(task: Task) -> int:
    return _ORDER.get(task.lifecycle.hook, 0)


def _can_leave_its_folder(task: Task) -> bool:
    if task.driver not in _CONFINED or task.volume_mounts:
        return True
    if any(key in task.config for key in ("volumes", "mount", "mounts")):
        return True
    written = [one.destination for one in task.templates]
    written += [one.destination for one in task.artifacts]
    return any(not is_in(resolve(one) or "", TASK, SHARED) for one in written)


class TaskFiles:
    def __init__(self, side: GroupVersion, task: Task) -> None:
        self._group, self.task = _files_of(side), task

    @cached_property
    def rendered(self) -> dict[str | None, Template]:
        return {resolve(one.destination): one for one in self.task.templates}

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
        paths = {resolve(one) for one in (*written, "../alloc/logs", "alloc/logs", "private")}
        # In a chroot the shared folder is mounted in the task's own as well.
        shared = [path for path in paths if path and is_in(path, SHARED, f"{TASK}/alloc")]
        paths.update(path.replace(SHARED, f"{TASK}/alloc", 1) for path in shared)
        paths.update(path.replace(f"{TASK}/alloc", SHARED, 1) for path in shared)
        return paths

    def at_the_start(self, path: str) -> Entry | None:
        """What is there once the templates are written. None if the job does not settle that."""
        if path in FOLDERS:
            return Entry.FOLDER
        if not is_in(path, TASK, SHARED) or self._group.is_in_doubt:
            return None
        if path in self.rendered:
            return Entry.FILE
        if path in self._holders:
            return Entry.FOLDER
        is_open = self._may_hold_anything or self.may_hold(path) or path.endswith(_WRITTEN_LAST)
        return None if is_open else Entry.NOTHING

    @cached_property
    def _holders(self) -> set[str]:
        paths = [*self.rendered, *(resolve(one.destination) for one in self.task.artifacts)]
        paths += [resolve(one.filepath) for one in (self.task.identity, *self.task.identities)]
        paths.append(resolve(f"local/{self.task.dispatch_payload.file}"))
        return {folder for path in paths if path for folder in folders_above(path)}

    @cached_property
    def _may_hold_anything(self) -> bool:
        # A path that leaves the two folders may come back in by the task's name.
        return (
            self._group.has_unconfined_task
            or any(not is_in(path or "", TASK, SHARED) for path in (*self.rendered, *self._filled))
            or any(one.source or "writeToFile" in one.data for one in self.task.templates)
        )

    def may_hold(self, path: str) -> bool:
        """Whether something may be there before the templates are read."""
        task, filled = self.task, self._filled
        if None in filled or path in filled or not filled.isdisjoint(folders_above(path)):
            return True
        folder, _, name = path.rpartition("/")
        if folder == f"{TASK}/secrets" and name.endswith(("_token", ".jwt")):
            return True
        is_own = folder == TASK or is_in(path, f"{TASK}/local", f"{TASK}/secrets", SHARED)
        if not is_own and task.driver not in _WITHOUT_CHROOT:
            return True  # the client copies the host's files into a chroot
        others = (one for one in self._group.first_intruders if one.name != task.name)
        return any(_order(other) < _order(task) for other in others)
