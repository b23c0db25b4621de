"""Runs the command of `--render-with`, and finds the job files that it writes."""

import argparse
import errno
import os
import re
import subprocess
import sys
from contextlib import suppress

from meshplan._files import read_file
from meshplan_cli.disk import Disk
from meshplan_cli.exits import UsageError
from meshplan_cli.publicity import SideFiles, withheld, words_of
from meshplan_cli.repository import git_commands
from meshplan_cli.repository.sniffing import SUFFIXES, looks_like_a_job, may_be_a_job
from meshplan_cli.repository.trees import files_below
from meshplan_server.render.words import printable

_PRINTED = "rendered.nomad.hcl"  # the name of a job that the command prints
_COLOR = r"\x1b\[[\d;]*m"
# The time of every file before the command runs. Not 0, which some archivers refuse.
_LONG_AGO = 10**18
_A_DAY = 24 * 60 * 60 * 10**9


class Command:
    def __init__(self, args: argparse.Namespace) -> None:
        self._line: str = args.render_with
        self._shows_secrets: bool = args.show_secrets
        self._values = [assignment.partition("=")[2] for assignment in args.var]

    def run(self, top: str, start: str, disk: Disk, side: SideFiles, label: str) -> list[str]:
        """The job files that it writes in the copy of a side, relative to the copy's `top`."""
        os.makedirs(start, exist_ok=True)
        _set_the_times(top, disk)
        before = _stamps(top, disk)
        done = subprocess.run(
            ["/bin/sh", "-c", self._line],
            cwd=start,
            env=git_commands.environment() | {"PWD": start, "MAKEFLAGS": _make_flags()},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        if done.returncode:
            # Its standard output may be a job, with its secrets.
            said = re.sub(_COLOR, "", done.stderr.decode(errors="replace"))
            shown = said if self._shows_secrets else withheld(said, self._known_words(side))
            sys.stderr.write("".join(f"{printable(line)}\n" for line in shown.splitlines()))
            cause = f"failed on the {label} side, with exit code {done.returncode}"
            if shown != said:
                cause += "; --show-secrets shows all that it said"
            raise UsageError(f"the command of --render-with {cause}")

        new = (path for path, stamp in _stamps(top, disk).items() if stamp != before.get(path))
        written = [path for path in new if may_be_a_job(path) and _is_a_job(top, path, disk)]
        if not written and looks_like_a_job("", done.stdout):
            with suppress(FileNotFoundError):
                os.remove(printed := os.path.join(start, _PRINTED))  # it may be a link to any file
            with open(printed, "xb") as file:
                file.write(done.stdout)
            return [os.path.relpath(printed, top)]
        return written

    def _known_words(self, side: SideFiles) -> set[str]:
        """The words of the tracked files, the system's errors, and the command less its values."""
        assigned = re.findall(r"""=("[^"]*"|'[^']*'|\S*)""", self._line)
        # The user's shell may have put the value of a variable into the command.
        expanded = (value for value in os.environ.values() if value in self._line)
        values = words_of([*assigned, *self._values, *expanded])
        errors = words_of(map(os.strerror, errno.errorcode))
        return {*side.public_words, *errors, *(words_of([self._line]) - values)}


def _set_the_times(top: str, disk: Disk) -> None:
    """Makes the job files older than all others, so that a build takes them to be out of date."""
    for path, is_linked in files_below(top, disk.allows):
        if not is_linked and not os.path.islink(full := os.path.join(top, path)):
            is_a_job = path.endswith(SUFFIXES) and _is_a_job(top, path, disk)
            time = _LONG_AGO - _A_DAY if is_a_job else _LONG_AGO
            os.utime(full, ns=(time, time))


def _make_flags() -> str:
    """Has make build every target, since a committed file between a source and a job may be stale.

    A make that runs meshplan has put its own flags there, and after `--` its variables.
    """
    own, mark, variables = os.environ.get("MAKEFLAGS", "").partition("-- ")
    return f"{own} -B {mark}{variables}".strip()


def _is_a_job(top: str, path: str, disk: Disk) -> bool:
    """Raises OutOfBoundsError for a link to the outside, as a build may leave to its result."""
    return looks_like_a_job(path, read_file(disk.resolve(os.path.join(top, path), path)))


def _stamps(top: str, disk: Disk) -> dict[str, tuple[int, int]]:
    def stamp(path: str) -> tuple[int, int]:
        status = os.stat(path, follow_symlinks=disk.allows(path))
        return status.st_mtime_ns, status.st_ino

    return {path: stamp(os.path.join(top, path)) for path, _ in files_below(top, disk.allows)}
