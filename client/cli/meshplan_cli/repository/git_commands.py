"""Runs git, only ever to read."""

import os
import subprocess
import weakref
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

from meshplan_cli.exits import UsageError
from meshplan_cli.paths import is_inside, repository_top

LINK, SUBMODULE = "120000", "160000"  # the modes that git gives them
# A hook's variables describe the outer repository, and would mislead git in any other folder.
_OF_THE_OUTER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
# A user's settings may point these into the work tree, where a change can put its own programs.
_NO_PROGRAMS = (f"core.hooksPath={os.devnull}", "core.fsmonitor=", "safe.bareRepository=explicit")
_NO_GIT = "--against needs a git that is installed outside the repository"


def environment() -> dict[str, str]:
    kept = {k: v for k, v in os.environ.items() if k not in _OF_THE_OUTER_REPOSITORY}
    return kept | {"GIT_OPTIONAL_LOCKS": "0"}


@dataclass
class Git:
    """Runs git at the top of a repository."""

    top: str
    settings: Sequence[str] = ()  # each is KEY=VALUE
    index: str = ""  # a file to use in place of the repository's index

    def command(self, *words: str) -> list[str]:
        flags = [word for setting in (*_NO_PROGRAMS, *self.settings) for word in ("-c", setting)]
        return ["git", "-C", self.top, *flags, *words]

    def run(self, *words: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        env = _own_environment(self.top) | ({"GIT_INDEX_FILE": self.index} if self.index else {})
        try:
            return subprocess.run(self.command(*words), input=stdin, capture_output=True, env=env)
        except FileNotFoundError:
            raise UsageError(_NO_GIT) from None

    def output(self, *words: str, stdin: bytes = b"") -> bytes:
        done = self.run(*words, stdin=stdin)
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
            raise UsageError(f"git {words[0]} failed: {said.removeprefix('fatal: ')}")
        return done.stdout

    def records(self, *words: str, stdin: bytes = b"") -> list[str]:
        return os.fsdecode(self.output(*words, stdin=stdin)).split("\0")[:-1]

    def paths(self, *words: str) -> list[str]:
        return [native_path(self.top, name) for name in self.records(*words)]

    def attributes(self, paths: Iterable[str], *words: str) -> Iterable[tuple[str, str]]:
        """Each path with its value, once for each attribute that `check-attr` is asked for."""
        names = b"".join(os.fsencode(path) + b"\0" for path in paths)
        found = self.records("check-attr", "-z", "--stdin", *words, stdin=names)
        return zip(found[::3], found[2::3], strict=True)


def _own_environment(folder: str) -> dict[str, str]:
    """Neither git nor a filter is looked for in a folder that a change can write to."""
    tops = (folder, repository_top(".") or folder)

    def is_safe(place: str) -> bool:
        spellings = (place, os.path.realpath(place))
        return os.path.isabs(place) and not any(is_inside(p, t) for p in spellings for t in tops)

    places = [*filter(is_safe, os.get_exec_path()), os.defpath]
    own = {"PATH": os.pathsep.join(places), "GIT_FLUSH": "1", "GIT_LITERAL_PATHSPECS": "0"}
    return environment() | own


def native_path(root: str, path: str) -> str:
    """Git writes `/` on every system, and paths are compared as text."""
    return os.path.join(root, path.replace("/", os.sep))


class Dialogue:
    """One git process that answers many questions, since its start takes longer than a plan."""

    def __init__(self, folder: str, *words: str) -> None:
        self._folder, self._words = folder, words
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, question: bytes) -> IO[bytes]:
        """Returns the stream from which the answer is to be read."""
        try:
            if not self._process:
                self._process = subprocess.Popen(
                    Git(self._folder).command(*self._words),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    env=_own_environment(self._folder),
                )
                weakref.finalize(self, _finish, self._process)
            assert self._process.stdin
            assert self._process.stdout
            self._process.stdin.write(question)
            self._process.stdin.flush()
        except OSError:
            raise self._failure() from None
        return self._process.stdout

    def fields(self, path: str, count: int) -> list[str]:
        """The answer about a path, for a command that ends each field with a zero byte."""
        stream, answer = self.ask(os.fsencode(path) + b"\0"), b""
        while answer.count(0) < count:
            if not (more := os.read(stream.fileno(), 2**16)):
                raise self._failure()
            answer += more
        return os.fsdecode(answer).split("\0")[:count]

    def _failure(self) -> UsageError:
        return UsageError(f"git {self._words[0]} failed")


def _finish(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError):
        process.communicate()


class Blobs(Dialogue):
    def __init__(self, folder: str) -> None:
        super().__init__(folder, "cat-file", "--batch")

    def read(self, name: str) -> bytes:
        """`name` is an object's ID, or REVISION:PATH."""
        answer = self.ask(os.fsencode(name) + b"\n")
        size = answer.readline().rpartition(b" ")[2].strip()
        if not size.isdigit():
            raise UsageError(f"git cat-file failed: object {name} is missing")
        return answer.read(int(size) + 1)[:-1]
