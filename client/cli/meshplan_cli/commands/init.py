"""meshplan init"""

import argparse
import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from meshplan_cli import config, inputs
from meshplan_cli.disk import Disk
from meshplan_cli.exits import OK, UsageError
from meshplan_cli.init.jobs import FoundJob, JobFinder
from meshplan_cli.init.tables import Tables
from meshplan_cli.init.writing import report, settings_text
from meshplan_cli.paths import is_inside, repository_top
from meshplan_cli.progress import Progress
from meshplan_cli.repository.listing import Listing
from meshplan_cli.repository.trees import STRAY_LINK, files_below
from meshplan_server.render.words import printable

_GENERATED = "If a tool generates your jobs, plan them with --render-with COMMAND."


def run(args: argparse.Namespace) -> int:
    if not args.print:
        _refuse_to_overwrite()
    plain = argparse.Namespace(server=None, may_read=[], config=None, files=[], var=[], var_file=[])
    # The file is for all who use the repository, whatever this shell happens to have set.
    loader = inputs.JobLoader(plain, config.Config())
    loader.environment_variables.clear()
    files, passed_over = _files(loader.disks.for_folders("."))
    finder = JobFinder(files, loader)
    jobs: list[FoundJob] = []
    with Progress() as progress:
        for path in finder.paths:
            progress.show(f"reading job {len(jobs) + 1} of {len(finder.paths)}")
            jobs.append(finder.examine(path))

    tables = Tables(jobs, files)
    lines, text = list(report(jobs, tables)), settings_text(jobs, tables)
    lines += (f"Not read: {path}: {cause}" for path, cause in passed_over.items())
    if not jobs:
        lines.append(_GENERATED)
    if args.print:
        sys.stdout.write(text)
    else:
        _write_whole(text)
        lines += ["", f"Wrote {config.FILE_NAME}. Next: meshplan plan --against HEAD"]
    print(*map(printable, lines), sep="\n", file=sys.stderr if args.print else sys.stdout)
    return OK


def _write_whole(text: str) -> None:
    """Writes meshplan.toml whole or not at all, so that a failed run can be repeated."""
    with tempfile.TemporaryDirectory(prefix=".meshplan-", dir=".") as scratch:
        draft = Path(scratch, config.FILE_NAME)
        draft.write_text(text, encoding="utf-8")
        _refuse_to_overwrite()
        draft.rename(config.FILE_NAME)


def _refuse_to_overwrite() -> None:
    if os.path.lexists(config.FILE_NAME):
        raise UsageError(
            f"{config.FILE_NAME} is there already, and is left as it is; --print shows what would"
            " be written"
        )


def _files(disk: Disk) -> tuple[list[str], dict[str, str]]:
    """The files that git does not ignore, and for each path that cannot be read, the cause."""
    listing = Listing()
    if top := repository_top("."):
        with suppress(UsageError):
            listing.add(top, None)
    paths = sorted(os.path.relpath(path) for path in listing.files if is_inside(path, "."))
    if not listing.files:
        paths = sorted(path for path, _ in files_below(".", disk.allows))
    causes = {
        one.name: one.message for path, one in listing.passed_over.items() if is_inside(path, ".")
    }
    causes |= {path: STRAY_LINK for path in paths if not disk.allows(path)}
    return [path for path in paths if path not in causes], causes
