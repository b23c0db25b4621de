"""Finds where a position in an old file is now, since only today's lines can be annotated."""

import difflib
import os

from meshplan.v1.diagnostic_pb2 import SourceRange
from meshplan_cli.paths import repository_top

_MOST_LINES_TO_MATCH = 5_000


class Locations:
    def __init__(self) -> None:
        # By the old file's name: the new name, and both texts if they differ.
        self._old_files: dict[str, tuple[str, bytes, bytes]] = {}
        self._gone: dict[str, str] = {}  # the path that each had
        self._pinned: dict[str, SourceRange] = {}

    def note(self, old_name: str, before: bytes, new_name: str, after: bytes | None) -> None:
        """`after` is None if the file is gone. `new_name` is empty if the job never had one."""
        if after is None:
            self._gone[old_name] = new_name
        else:
            self._old_files[old_name] = (new_name, *((before, after), (b"", b""))[before == after])

    def pin(self, name: str, at: SourceRange | None) -> None:
        """For a job whose text is in no file: the line that stands for all of it."""
        if at:
            self._pinned[name] = at

    def locate(self, at: SourceRange, even_if_gone: bool = False) -> SourceRange | None:
        now = SourceRange()
        now.CopyFrom(self._pinned.get(at.file, at))
        if at.file in self._gone:
            if not even_if_gone:
                return None
            now.file = self._gone[at.file]
        elif known := self._old_files.get(at.file):
            name, before, after = known
            now.file = name
            if before != after:
                now = SourceRange(file=name, line=_line_now(at.line, before, after))
        if not now.file:
            return None
        now.file = _from_the_top(now.file)
        return now


def _line_now(line: int, before: bytes, after: bytes) -> int:
    """A line that is gone is stood for by the one above its place."""
    old, new = (text.splitlines()[:_MOST_LINES_TO_MATCH] for text in (before, after))
    for tag, old_start, old_end, start, end in difflib.SequenceMatcher(
        None, old, new
    ).get_opcodes():
        if old_start < line <= old_end:
            return max(start if tag == "delete" else min(start + line - old_start, end), 1)
    return 1


def _from_the_top(path: str) -> str:
    """Code hosts take paths from the top of the repository."""
    top = repository_top(os.path.dirname(path))
    return (os.path.relpath(path, top) if top else os.path.normpath(path)).replace(os.sep, "/")
