"""Lists the files of a work tree and a revision, with those in submodules and linked folders."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field

from meshplan._files import display_name
from meshplan.v1.fleet_pb2 import PassedOver
from meshplan_cli.disk import Disk
from meshplan_cli.exits import UsageError
from meshplan_cli.paths import ancestry, is_inside
from meshplan_cli.repository.git import Revision
from meshplan_cli.repository.git_commands import Git, native_path
from meshplan_cli.repository.trees import STRAY_LINK, DiskTree

_NOT_CHECKED_OUT = "a submodule that is not checked out; run `git submodule update --init`"
_NO_OLD_COMMIT = "a submodule that lacks its old commit; fetch its history"
_REMOVED = "a submodule that is removed, with any jobs that it held"
_NOT_A_SUBMODULE = "a git repository of its own, and no submodule; plan it by itself"
_LEADS_OUTSIDE = "a link to a folder outside the repository, of which git keeps no old version"
_MOST_LINKS_IN_A_ROW = 8


@dataclass
class Listing:
    """All paths are absolute."""

    files: set[str] = field(default_factory=set)  # of either side
    changed: set[str] = field(default_factory=set)
    borrowed: set[str] = field(default_factory=set)  # in a submodule, or behind a link
    passed_over: dict[str, PassedOver] = field(default_factory=dict)

    def add(self, root: str, revision: Revision | None) -> None:
        """A repository, and its submodules. Without `revision`, all its files are new."""
        listed = Git(root).records("ls-files", "-z", "-t", "-co", "--exclude-standard")
        tagged = [(record[0], native_path(root, record[2:])) for record in listed]
        sparse = {path for tag, path in tagged if tag == "S" and not os.path.exists(path)}
        now = {path for _, path in tagged} - sparse
        self.files |= now | (set(revision.paths()) - sparse if revision else set())
        self.changed |= {path for tag, path in tagged if tag == "?" or not revision}
        self.changed |= revision.changed if revision else set()
        old = set(revision.submodules() if revision else ()) - sparse
        new = {path for path in now if os.path.isdir(path) and not os.path.islink(path)}
        for inner in sorted(old | new):
            self._add_submodule(inner, revision if inner in old else None, inner in new)

    def keep_only_tracked(self, revision: Revision, staged: Revision) -> None:
        """Makes it the listing of a revision and the index, in place of the work tree."""
        tracked = {*revision.paths(), *staged.paths()}
        self.files &= tracked | self.borrowed
        self.changed |= staged.changed
        self.passed_over = {
            path: one
            for path, one in self.passed_over.items()
            if not tracked.isdisjoint(ancestry(path))
        }

    def _add_submodule(self, root: str, outer: Revision | None, is_kept: bool) -> None:
        self.files.discard(root)
        if root.endswith(os.sep):
            self.changed.discard(root)
            self._pass_over(root.rstrip(os.sep), "nested-repository", _NOT_A_SUBMODULE)
        elif not is_kept or not os.path.exists(os.path.join(root, ".git")):
            self._pass_over(root, "submodule", _NOT_CHECKED_OUT if is_kept else _REMOVED)
        else:
            try:
                revision = outer.submodule(root) if outer else None
            except UsageError:
                self._pass_over(root, "submodule", _NO_OLD_COMMIT)
                return
            known = set(self.files)
            self.add(root, revision)
            self.borrowed |= self.files - known

    def follow_links(self, revision: Revision, disk: Disk, is_read: Callable[[str], bool]) -> None:
        """Adds what is behind each link to a folder that is not read under its own name."""
        kept, root = sorted(self.files), revision.root
        waiting = {*revision.links(), *filter(os.path.islink, kept)}
        for _ in range(_MOST_LINKS_IN_A_ROW):
            links, waiting = waiting, set()
            for link in sorted(links):
                for target in {revision.followed(link), os.path.realpath(link)} - {link}:
                    if not disk.allows(target):
                        self._pass_over(link, "linked-folder", STRAY_LINK)
                    elif not is_inside(target, root):
                        if os.path.isdir(target) or not os.path.exists(target):
                            self._pass_over(link, "linked-folder", _LEADS_OUTSIDE)
                    elif not is_read(target) and not is_inside(link, target):
                        waiting |= self._add_behind(link, target, kept)

    def _add_behind(self, link: str, target: str, kept: list[str]) -> set[str]:
        """Returns the further links that are there."""
        behind = {
            link + path[len(target) :]: path for path in kept if path.startswith(target + os.sep)
        }
        self.files.update(behind)
        self.borrowed.update(behind)
        moved = link in self.changed
        self.changed.update(new for new, path in behind.items() if moved or path in self.changed)
        return {new for new, path in behind.items() if os.path.islink(path)}

    def _pass_over(self, path: str, code: str, message: str) -> None:
        self.passed_over[path] = PassedOver(
            name=display_name(os.path.relpath(path)),
            code=code,
            message=message,
            may_hide_changes=path in self.changed,
        )


class WorkTree(DiskTree):
    def __init__(self, disk: Disk, listing: Listing) -> None:
        super().__init__(disk)
        self._listing = listing

    def copy(self, root: str, destination: str) -> None:
        """Less the files that git ignores, as on the other side."""
        for path in sorted(self._listing.files):
            folder = os.path.dirname(path)
            if os.path.lexists(path) and os.path.realpath(folder) == folder:
                place = os.path.join(destination, os.path.relpath(path, root))
                os.makedirs(os.path.dirname(place), exist_ok=True)
                if os.path.islink(path) or os.path.isfile(path):
                    shutil.copy(path, place, follow_symlinks=False)
        os.makedirs(destination, exist_ok=True)
