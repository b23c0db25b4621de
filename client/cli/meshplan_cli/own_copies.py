"""Notices when two job files share a working directory, though each has its own copy of a file.

A plan of two plain files reads `file()` from one place for both, so it cannot see the difference
between such copies.
"""

import argparse
import os
from collections.abc import Iterator

from meshplan._files import Gatherer, read_file
from meshplan.v1.conclusion_pb2 import NotChecked
from meshplan.v1.input_pb2 import FileQuery, JobInput
from meshplan.v1.plan_service_pb2 import PlanUpdateRequest
from meshplan_cli.disk import Disk
from meshplan_cli.inputs import JobLoader
from meshplan_cli.paths import is_inside
from meshplan_cli.publicity import shown_path

_DIFFERENT = "each job file has its own copy, and they differ, but both jobs read the same one"
_UNREADABLE = "each job file seems to have its own copy, and one of those cannot be read"
_FIX = (
    'plan the two folders instead, or set working_directory = "{dir}" for both job files in'
    " meshplan.toml; --may-read allows a folder outside the repository"
)


def not_compared(
    args: argparse.Namespace, request: PlanUpdateRequest, loader: JobLoader
) -> Iterator[NotChecked]:
    """An entry for each file that both jobs read, if their copies differ or cannot be compared."""
    old_top, new_top = tops = _tops(*args.files)
    if old_top == new_top or not all(map(os.path.isfile, args.files)):
        return
    old, new = request.current.file, request.desired.file
    working_directory, disk = loader.folders_read[0], loader.disks.for_files(*args.files)
    names = {file.name for file in old.files} & {file.name for file in new.files}
    queries = (query for query in loader.file_queries(request.desired) if query.pattern)
    patterns = {os.path.normpath(f"{query.path or '.'}/{query.pattern}") for query in queries}
    for name in sorted(names | patterns):
        # The file that was read may be either job's copy, or a third one.
        read = os.path.join(working_directory, name)
        beside = os.path.join(os.path.dirname(args.files[1]), name)
        places = (
            (read, old_top),
            (read, new_top),
            (beside, new_top),
            (os.path.join(new_top, name), new_top),
        )
        copies = {os.path.relpath(path, top) for path, top in places if is_inside(path, top)}
        compare = _other_matches if name in patterns else _difference
        if why := max((compare(copy, tops, disk) for copy in copies), default=""):
            what = f"an edit to {name if args.show_secrets else shown_path(name, new)}"
            yield NotChecked(code="own-copies", what=what, why=why, fix=_FIX, required=True)


def _tops(old_file: str, new_file: str) -> tuple[str, str]:
    """The folders in which the two sides begin: "a" and "b" for "a/jobs/web" and "b/jobs/web"."""
    old, new = (os.path.dirname(os.path.abspath(path)) for path in (old_file, new_file))
    while old != new and os.path.basename(old) == os.path.basename(new):
        old, new = os.path.dirname(old), os.path.dirname(new)
    return old, new


def _difference(path: str, tops: tuple[str, str], disk: Disk) -> str:
    """Why the two folders' copies of a file are in doubt. Empty if they are equal, or not two."""
    if not all(_may_hold(top, path, disk) for top in tops):
        return ""
    try:
        old, new = (read_file(disk.resolve(os.path.join(top, path))) for top in tops)
    except OSError:
        return _UNREADABLE
    return "" if old == new else _DIFFERENT


def _other_matches(pattern: str, tops: tuple[str, str], disk: Disk) -> str:
    """As `_difference`, for the names that a pattern of `fileset()` finds in the two folders."""
    jobs = JobInput(), JobInput()
    try:
        for job, top in zip(jobs, tops, strict=True):
            Gatherer(job, disk.folder(top)).add([FileQuery(pattern=pattern)])
    except OSError:
        return ""  # each file that was read has its own entry
    old, new = ({file.name for file in job.file.files} for job in jobs)
    return _DIFFERENT if old and new and old != new else ""


def _may_hold(top: str, name: str, disk: Disk) -> bool:
    """Whether a folder has the file. Where the plan may not read, no link is followed to tell."""
    if disk.allows(path := os.path.join(top, name)):
        return os.path.isfile(path)
    return os.path.lexists(os.path.join(top, name.split(os.sep)[0]))
