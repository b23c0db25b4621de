"""Follows a container's mounts back to its task's files, to find those that cannot be made."""

import posixpath
import re
from collections import Counter
from functools import cached_property
from itertools import islice

from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan_server.base.problems import Problem
from meshplan_server.base.spelling import Guesses, suggest
from meshplan_server.base.text import quote
from meshplan_server.task_start.drivers import mounts
from meshplan_server.task_start.drivers.formats import HOME
from meshplan_server.task_start.drivers.mounts import Mount
from meshplan_server.task_start.drivers.subject import SOURCE_MISSING, Problems, Settings, Subject
from meshplan_server.task_start.task_files import (
    TASK,
    Entry,
    TaskFiles,
    folders_above,
    is_in,
    resolve,
)

# Docker puts these in every container, whatever its image.
_IN_EVERY_CONTAINER = {
    **dict.fromkeys(("/etc/hostname", "/etc/hosts", "/etc/resolv.conf"), Entry.FILE),
    **dict.fromkeys(mounts.FILES_IN_PROC, Entry.FILE),
    **dict.fromkeys(("/dev", "/etc", "/proc", "/sys"), Entry.FOLDER),
}
_IN_MOST_IMAGES = {
    **dict.fromkeys(("/bin/sh", "/etc/group", "/etc/passwd", "/etc/shadow"), Entry.FILE),
    **dict.fromkeys(
        ("/bin", "/home", "/opt", "/root", "/run", "/tmp", "/usr", "/var"), Entry.FOLDER
    ),
}
# A name with an ending such as a file has. A folder may end in ".d", or be named after a domain.
_NAMED_LIKE_A_FILE = r"[^/]\.(?!(?:d|com|net|org|io|git|local)$)[a-z][a-z0-9]{0,9}$"
_LONGEST_TARGET = 4096
_MOST_TEMPLATES = 500  # of those that a fix chooses from


class Container:
    """What a container finds at its paths, as far as that comes from its task's folder."""

    def __init__(self, subject: Subject, settings: Settings) -> None:
        self.files = TaskFiles(subject.side, subject.task)
        self.mounts = list(mounts.of_task(subject, settings))
        own = {at: Mount((), "bind", source, at) for at, source in mounts.OF_NOMAD.items()}
        self._by_target = {mounts.cleaned(one.target): one for one in self.mounts if one.target}
        self._by_target |= own
        # A mount with an unknown target may hide any other.
        self.is_known = all(0 < len(one.target or "") < _LONGEST_TARGET for one in self.mounts)

    def mount_around(self, path: str) -> tuple[str, Mount] | None:
        """The innermost mount that holds this path, and its target."""
        found = next((one for one in folders_above(path) if one in self._by_target), None)
        return (found, self._by_target[found]) if found else None

    def beneath(self, path: str) -> str | None:
        """The path on the client that the container would see here, but for a mount on it."""
        if not (around := self.mount_around(path)) or not (source := on_client(around[1])):
            return None
        return source + path.removeprefix(around[0])

    def behind(self, path: str) -> str | None:
        """The path on the client that the container sees here."""
        if not self.is_known or len(path) >= _LONGEST_TARGET:
            return None
        return on_client(self._by_target[path]) if path in self._by_target else self.beneath(path)

    def entry(self, path: str | None) -> Entry | None:
        """What is at a path on the client, once Docker has made the sources of "volumes"."""
        found = self.files.at_the_start(path) if path else None
        return Entry.FOLDER if found is Entry.NOTHING and path in self._made else found

    @cached_property
    def _made(self) -> set[str]:
        sources = (on_client(one) for one in self.mounts if one.mode is not None)
        return {path for source in sources if source for path in (source, *folders_above(source))}


def on_client(mount: Mount) -> str | None:
    """The source of a bind mount, if it is given from the task's folder."""
    if mount.kind != "bind" or mount.source is None or mount.source.startswith(("/", HOME)):
        return None
    return resolve(mount.source)


def sources(subject: Subject, settings: Settings) -> Problems:
    files, guesses = TaskFiles(subject.side, subject.task), Guesses()
    for mount in mounts.of_config(subject, settings):
        source, path = mount.source or "", on_client(mount)
        if mount.kind == "bind" and is_in(source, *mounts.OF_NOMAD):
            yield from _at_the_nodes_root(subject, files, mount)
        if not path or files.at_the_start(path) is not Entry.NOTHING:
            continue
        fix = guesses.allow(path) and _fix_by_a_template(files, mount, path)
        fix = fix or "write it with a template or an artifact block"
        cause = f"it mounts {quote(source)}, which nothing puts in its folder"
        is_made = mount.mode is not None and subject.task.driver == "docker"
        if not is_made or not files.rendered.keys().isdisjoint(folders_above(path)):
            yield subject.failure(SOURCE_MISSING, mount.at, cause, fix)
        elif any(re.search(_NAMED_LIKE_A_FILE, one or "") for one in (path, mount.target)):
            message = (
                f"task {quote(subject.task.name)} gets an empty folder at"
                f" {quote(mount.target or '')}: {cause}"
            )
            at = subject.at.child(*mount.at)
            yield Problem(SOURCE_MISSING, at, message, fix, SEVERITY_WARNING)


def _at_the_nodes_root(subject: Subject, files: TaskFiles, mount: Mount) -> Problems:
    """A node may have such a folder too, so the task's own must have what the source names."""
    source = mount.source or ""
    folder, slash, rest = source[1:].partition("/")
    own = mounts.OF_NOMAD[f"/{folder}"] + slash + rest
    if (path := resolve(own)) and files.at_the_start(path) in (Entry.FILE, Entry.FOLDER):
        message = (
            f"task {quote(subject.task.name)} mounts {quote(source)} of the node, and not of its"
            " own folder: a source is a path outside the container"
        )
        fix = f"write the source as {quote(own)}"
        yield Problem(SOURCE_MISSING, subject.at.child(*mount.at), message, fix, SEVERITY_WARNING)


def _fix_by_a_template(files: TaskFiles, mount: Mount, path: str) -> str:
    """Names the template that was probably meant to write the source."""
    paths = [one for one in islice(files.rendered, _MOST_TEMPLATES) if one]
    names = {posixpath.basename(one or "") for one in (path, mount.target)}
    meant = next((one for one in paths if posixpath.basename(one) in names), None)
    by_name = {posixpath.basename(one): one for one in paths}
    meant = meant or by_name.get(suggest(posixpath.basename(path), by_name) or "")
    if not meant:
        return ""
    return f"mount {quote(posixpath.relpath(meant, TASK))} instead, which a template writes"


def places(subject: Subject, settings: Settings) -> Problems:
    """A file goes only over a file and a folder over a folder, and a new place must be made."""
    container = Container(subject, settings)
    if not container.is_known:
        return
    targets = [mounts.cleaned(mount.target or "") for mount in container.mounts]
    beneath = Counter(map(container.beneath, targets))
    for mount, target in zip(container.mounts, targets, strict=True):
        source, around = on_client(mount), container.mount_around(target)
        is_a_folder = mount.kind in ("tmpfs", "volume")
        new = Entry.FOLDER if is_a_folder else container.entry(source)
        path = container.beneath(target)
        old = container.entry(path) if around else _IN_EVERY_CONTAINER.get(target)
        usual = None if around else _IN_MOST_IMAGES.get(target)
        if target in mounts.OF_NOMAD or new is Entry.NOTHING:
            continue  # these are reported already
        if new and old and old not in (new, Entry.NOTHING):
            cause = f"it mounts {new.value} on {quote(target)}, which is {old.value}"
            fix = f"mount {old.value} there, or choose another target"
            yield subject.runtime_refusal(mount.at, cause, fix)
        elif new and usual and new is not usual:
            cause = (
                f"it mounts {new.value} on {quote(target)}, which is {usual.value} in most images"
            )
            fix = f"mount {usual.value} there, or choose another target"
            yield subject.engine_refusal(mount.at, cause, fix, certain=False)
        elif around and container.entry(on_client(around[1])) is Entry.FILE:
            cause = f"its mount on {quote(target)} is inside {quote(around[0])}, which is a file"
            yield subject.runtime_refusal(mount.at, cause, "choose another target")
        # Another mount may make the same place, through a folder that it can write to.
        elif around and around[1].is_read_only and old is Entry.NOTHING and beneath[path] == 1:
            cause = (
                f"Docker cannot make a place for the mount on {quote(target)}, since"
                f" {quote(around[0])} is mounted read-only"
            )
            fix = "choose a target outside that mount, or let the outer mount be written to"
            yield subject.runtime_refusal(mount.at, cause, fix)
