"""Reads the files of a git revision or of the index, without changing the repository."""

import functools
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import suppress
from typing import NamedTuple

from meshplan._confinement import OutOfBoundsError
from meshplan._files import READ_LIMIT, Folder, display_name
from meshplan_cli.disk import Disk
from meshplan_cli.exits import UsageError
from meshplan_cli.paths import ancestry, is_inside, repository_top
from meshplan_cli.publicity import SideFolder, words_of_files
from meshplan_cli.repository import filters
from meshplan_cli.repository.git_commands import LINK, SUBMODULE, Blobs, Git, native_path
from meshplan_cli.repository.trees import DiskTree
from meshplan_server.base.text import quote

_MOST_LINKS = 40
_CONVERSIONS = ("eol", "filter", "ident", "working-tree-encoding")
_NO_CONVERSION = ("unspecified", "unset", "lf")


class _Entry(NamedTuple):
    mode: str
    object_id: str


def _commit(git: Git, reference: str) -> str:
    """The object that a reference names. Before the first commit, HEAD is a tree with no files."""
    name = reference.removesuffix("...")
    done = git.run("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    cause = f"git has no revision {quote(display_name(name))}"
    if done.returncode and ".." in name:
        cause = f"one revision is needed, and {quote(display_name(reference))} is a range"
        raise UsageError(f"{cause}; the new side is the work tree, so give REF or REF...")
    if not done.returncode and name != reference:
        done = git.run("merge-base", done.stdout.decode().strip(), "HEAD")
        cause = f"{quote(display_name(name))} and HEAD have no commit in common"
    if not done.returncode:
        return done.stdout.decode().strip()
    if name == "HEAD" and git.run("rev-parse", "--verify", "--quiet", "HEAD").returncode == 1:
        return git.output("hash-object", "-t", "tree", "--stdin").decode().strip()
    if git.run("rev-parse", "--is-shallow-repository").stdout.strip() == b"true":
        cause += "; this is a shallow clone, so fetch it and its history first"
    raise UsageError(cause)


class Revision:
    """A Tree. What git does not keep, because it is ignored or outside, is read from the disk."""

    def __init__(self, start: str, reference: str, disk: Disk) -> None:
        if not (nearest := repository_top(os.path.realpath(start))):
            raise UsageError(f"a revision is asked for, and {start} is not a git repository")
        top = os.fsdecode(Git(nearest).output("rev-parse", "--show-toplevel")).removesuffix("\n")
        self.root = os.path.normpath(top)
        self._commit, self._disk = _commit(Git(self.root), reference), disk
        self._label = reference[:8] if reference == self._commit else reference
        self._entries = dict(self._listed())
        self._modes = {entry.mode for entry in self._entries.values()}
        self._submodules: dict[str, Revision] = {}
        self._blobs = Blobs(self.root)
        self._blob = functools.lru_cache(maxsize=64)(self._read_blob)
        own = (path for path in self._entries if path.endswith(filters.FILE_NAMES))
        old = {path: self._stored(path) for path in own if self._holds_a_file(path)}
        new = filters.attribute_files(self.root)
        self._git = Git(self.root, filters.settings_without_new_filters(old, new))
        if old != new and filters.filters(old):
            disk.filtered_before |= filters.filtered_in(self.root, self._commit, self._entries)

    def _listed(self) -> Iterator[tuple[str, _Entry]]:
        for record in Git(self.root).records("ls-tree", "-r", "-z", "--full-tree", self._commit):
            facts, _, path = record.partition("\t")
            mode, _, object_id = facts.split()
            yield native_path(self.root, path), _Entry(mode, object_id)

    def paths(self) -> Iterable[str]:
        """Its files, links and submodules."""
        return self._entries.keys()

    def links(self) -> list[str]:
        return [path for path, entry in self._entries.items() if entry.mode == LINK]

    def submodules(self) -> list[str]:
        return [path for path, entry in self._entries.items() if entry.mode == SUBMODULE]

    def submodule(self, root: str) -> "Revision":
        """Raises UsageError if its old commit cannot be read."""
        if root not in self._submodules:
            if os.path.realpath(root) != root or not os.path.exists(os.path.join(root, ".git")):
                raise UsageError(f"the submodule {os.path.relpath(root)} is not checked out")
            self._submodules[root] = Revision(root, self._entries[root].object_id, self._disk)
        return self._submodules[root]

    @functools.cached_property
    def changed(self) -> set[str]:
        """The tracked paths that differ in the work tree."""
        words = ("diff", "-z", "--name-only", "--no-renames", "--ignore-submodules=none")
        return set(self._git.paths(*words, self._commit, "--"))

    def copy(self, root: str, destination: str) -> None:
        """`root` is its own. An index of its own leaves the repository's alone."""
        os.makedirs(destination, exist_ok=True)
        git = Git(self.root, self._git.settings, index=f"{destination}.index")
        listed = (
            f"{entry.mode} {entry.object_id}\t{self._inside(path)}\0"
            for path, entry in self._entries.items()
        )
        git.output("update-index", "-z", "--index-info", stdin=os.fsencode("".join(listed)))
        git.output("checkout-index", "-a", f"--prefix={destination}/")
        with suppress(FileNotFoundError):  # git writes no index for a tree with no files
            os.remove(git.index)
        for inner in self.submodules():
            if os.path.exists(os.path.join(inner, ".git")):
                place = os.path.join(destination, os.path.relpath(inner, self.root))
                self.submodule(inner).copy(inner, place)

    def moves(self) -> Iterator[tuple[str, str]]:
        """The files that git takes to have been renamed since."""
        words = ("diff", "-z", "--name-status", "-M", "--diff-filter=R", self._commit, "--")
        paths = self._git.paths(*words)
        return zip(paths[1::3], paths[2::3], strict=True)

    def read(self, path: str) -> bytes | None:
        return self.read_beside(self.physical(path), DiskTree(self._disk).read)

    def name(self, path: str) -> str:
        return display_name(f"{self._label}:{path}")

    def folder(self, path: str) -> SideFolder:
        return _RevisionFolder(self, self.physical(path), self._disk.folder(path))

    def is_public(self, path: str) -> bool:
        real = self.followed(self.physical(path))
        if submodule := self._submodule_around(real):
            return submodule.is_public(real)
        return self._holds_a_file(real) and not self._disk.is_filtered(real)

    def is_public_job(self, path: str) -> bool:
        """A job that the revision lacks is read from the disk, and may have been named."""
        if self.is_public(path):
            return True
        return self._is_not_kept(self.physical(path)) and self._disk.is_public_job(path)

    @functools.cached_property
    def public_words(self) -> Set[str]:
        """The reader has both sides, so only the files that differ need to be read from git."""
        old = (path for path in sorted(self.changed) if self._holds_a_file(path))
        return self._disk.public_words | words_of_files(map(self._stored, old))

    def physical(self, path: str) -> str:
        """The absolute path as git spells it, whatever links lead to the repository."""
        path = os.path.abspath(path)
        if is_inside(path, self.root):
            return path
        parts = path.split(os.sep)
        for depth in range(2, len(parts) + 1):
            real = os.path.realpath(os.sep.join(parts[:depth]))
            if is_inside(real, self.root):
                return os.path.join(real, *parts[depth:])
        return path

    def read_beside(self, path: str, read_disk: Callable[[str], bytes | None]) -> bytes | None:
        """The disk is asked too, since it usually has the same bytes."""
        real = self.followed(path)
        if submodule := self._submodule_around(real):
            return submodule.read_beside(real, read_disk)
        if not self._holds_a_file(real):
            return read_disk(real) if self._is_not_kept(real) else None
        try:
            on_disk = read_disk(real)
        except OutOfBoundsError:
            if self._disk.allows(real):
                raise  # it is in the repository, but a server may not have it
            on_disk = None  # the change has put a link in its place
        entry = self._entries[real]
        if on_disk is not None and _object_id(on_disk, len(entry.object_id)) == entry.object_id:
            return on_disk
        return self._blob(real)

    def walk_beside(self, path: str, depth: int | None, disk: Folder) -> Iterable[str]:
        """Names that may be files of the revision; reading them tells."""
        names, top = set(disk.walk(path, depth)), self.followed(path)
        if submodule := self._submodule_around(os.path.join(top, "")):
            return submodule.walk_beside(top, depth, disk)
        prefix = os.path.join(top, "")
        below = (file[len(prefix) :] for file in self._entries if file.startswith(prefix))
        names.update(name.replace(os.sep, "/") for name in below)
        return sorted(name for name in names if depth is None or name.count("/") < depth)

    def _holds_a_file(self, path: str) -> bool:
        return path in self._entries and self._entries[path].mode not in (LINK, SUBMODULE)

    def _stored(self, path: str) -> bytes:
        return self._blobs.read(self._entries[path].object_id)

    def _read_blob(self, path: str) -> bytes:
        """As a checkout would write it, line endings and filters included."""
        if path in self._stored_as_they_are:
            return self._stored(path)[:READ_LIMIT]
        words = ("cat-file", "--filters", f"--path={self._inside(path)}")
        return self._git.output(*words, self._entries[path].object_id)[:READ_LIMIT]

    def _inside(self, path: str) -> str:
        return os.path.relpath(path, self.root).replace(os.sep, "/")

    @functools.cached_property
    def _stored_as_they_are(self) -> set[str]:
        """The changed files that a checkout does not convert. These one process can read."""
        said = self._git.run("config", "--get-regexp", r"^core\.(autocrlf|eol)$").stdout.split()
        if not set(said[1::2]) <= {b"false", b"input", b"lf", b"native"}:
            return set()
        answers = self._git.attributes(self.changed, *_CONVERSIONS)
        return self.changed - {path for path, value in answers if value not in _NO_CONVERSION}

    def followed(self, path: str) -> str:
        for _ in range(_MOST_LINKS):
            if (link := self._outermost(LINK, path)) is None:
                break
            target = self._stored(link)
            beside = os.path.join(os.path.dirname(link), os.fsdecode(target))
            path = os.path.normpath(beside + path[len(link) :])
        return path

    def _submodule_around(self, path: str) -> "Revision | None":
        root = self._outermost(SUBMODULE, os.path.dirname(path))
        return self.submodule(root) if root else None

    def _outermost(self, mode: str, path: str) -> str | None:
        """Of the path and the folders that lead to it, the first that has this mode."""
        for one in ancestry(path) if mode in self._modes else ():
            if (entry := self._entries.get(one)) and entry.mode == mode:
                return one
        return None

    def _is_not_kept(self, path: str) -> bool:
        """Whether the path is outside, in `.git` or ignored. The disk then serves both sides."""
        if not is_inside(path, self.root) or ".git" in path[len(self.root) :].split(os.sep):
            return True
        return any(one in self._ignored for one in ancestry(path))

    @functools.cached_property
    def _ignored(self) -> set[str]:
        words = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        return {path.rstrip(os.sep) for path in self._git.paths(*words)}


class Staged(Revision):
    """The files that the next commit will have. They go by their names in the work tree."""

    def __init__(self, start: str, disk: Disk) -> None:
        super().__init__(start, "HEAD", disk)

    def name(self, path: str) -> str:
        return display_name(path)

    @functools.cached_property
    def changed(self) -> set[str]:
        """The staged paths that differ in the work tree."""
        git = Git(self.root, self._git.settings, self._index())
        return set(git.paths("diff", "-z", "--name-only", "--ignore-submodules=none", "--"))

    def _listed(self) -> Iterator[tuple[str, _Entry]]:
        for record in Git(self.root, index=self._index()).records("ls-files", "-z", "--stage"):
            facts, _, path = record.partition("\t")
            mode, object_id, stage = facts.split()
            if stage != "0":
                raise UsageError(
                    f"{display_name(path)} has a conflict, so nothing is staged for it"
                )
            yield native_path(self.root, path), _Entry(mode, object_id)

    def _index(self) -> str:
        """`git commit -a` and `git commit PATH` give their hooks an index of their own."""
        is_of_the_hook = self.root == os.path.realpath(repository_top(".") or ".")
        return os.environ.get("GIT_INDEX_FILE", "") if is_of_the_hook else ""


class _RevisionFolder:
    def __init__(self, revision: Revision, root: str, disk: Folder) -> None:
        self._revision, self._root, self._disk = revision, root, disk

    def read(self, path: str) -> bytes | None:
        return self._revision.read_beside(self._resolve(path), self._disk.read)

    def walk(self, path: str, depth: int | None) -> Iterable[str]:
        return self._revision.walk_beside(self._resolve(path), depth, self._disk)

    def is_public(self, path: str) -> bool:
        return self._revision.is_public(self._resolve(path))

    def absolute(self) -> str:
        return self._disk.absolute()

    def _resolve(self, path: str) -> str:
        return self._revision.physical(os.path.join(self._root, os.path.expanduser(path)))


def _object_id(data: bytes, length: int) -> str:
    algorithm = hashlib.sha1 if length == 40 else hashlib.sha256
    return algorithm(b"blob %d\0" % len(data) + data, usedforsecurity=False).hexdigest()
