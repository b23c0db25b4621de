"""meshplan init"""

import argparse
import os
import sys
from contextlib import suppress

from meshplan_cli import config, inputs
from meshplan_cli.backend import Backend
from meshplan_cli.disk import Disk
from meshplan_cli.exits import OK, UsageError
from meshplan_cli.paths import is_inside, repository_top
from meshplan_cli.progress import Progress
from meshplan_cli.repository.listing import Listing
from meshplan_cli.repository.trees import STRAY_LINK, files_below
from meshplan_cli.survey.jobs import FoundJob, Surveyor
from meshplan_cli.survey.writing import report, settings_text
from meshplan_server.api.wording import printable

_GENERATED = "If a tool generates your jobs, plan them with --render-with COMMAND."


def run(args: argparse.Namespace) -> int:
    if os.path.lexists(config.FILE_NAME) and not args.print:
        raise UsageError(
            f"{config.FILE_NAME} is there already, and is left as it is; --print shows what would"
            " be written"
        )
    plain = argparse.Namespace(server=None, may_read=[], config=None, files=[], var=[], var_file=[])
    backend = Backend(plain)
    # The file is for all who use the repository, whatever this shell happens to have set.
    loader = inputs.JobLoader(plain, config.Config(), backend)
    loader.environment_variables.clear()
    files, passed_over = _files(loader.disks.for_folders("."))
    surveyor = Surveyor(files, loader, backend)
    jobs: list[FoundJob] = []
    with Progress() as progress:
        for path in surveyor.paths:
            progress.show(f"reading job {len(jobs) + 1} of {len(surveyor.paths)}")
            jobs.append(surveyor.survey(path))

    lines = [*report(jobs), *(f"Not read: {path}: {cause}" for path, cause in passed_over.items())]
    lines += [_GENERATED] * (not jobs)
    if args.print:
        sys.stdout.write(settings_text(jobs))
    else:
        with open(config.FILE_NAME, "x", encoding="utf-8") as file:
            file.write(settings_text(jobs))
        lines += ["", f"Wrote {config.FILE_NAME}. Next: meshplan plan --against HEAD"]
    print(*map(printable, lines), sep="\n", file=sys.stderr if args.print else sys.stdout)
    return OK


def _files(disk: Disk) -> tuple[list[str], dict[str, str]]:
    """Those that git does not ignore, or outside a repository all; and why others are not read."""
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
