"""Builds a job input from files, with all that its `file()` calls need."""

import errno
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Protocol

from meshplan._text import decoded_text
from meshplan.v1.input_pb2 import FileQuery, JobFile, JobInput

StrPath = str | os.PathLike[str]
# Which files a job looks for. Only an evaluation can tell, so a planner has to be asked.
Prober = Callable[[JobInput], Iterable[FileQuery]]

# One byte over the largest file that the planner takes, which is one that `file()` reads. So it
# refuses any file that was cut short, and we need not read it all.
READ_LIMIT = 8 * 2**20 + 1
_FIRST_READ = 2**16
_MAX_FILES, _MAX_TOTAL_BYTES, _MAX_ROUNDS = 10_000, 24 * 2**20, 50
_CALLS_A_FILE_FUNCTION = re.compile(r"\bfile(?:base64|exists|set)?\s*\(")
_GAP = r"(?:\s|/\*[^*]{0,999}\*/)*"  # blanks and comments between two tokens
_GLOB_CHARACTER = re.compile(r"[*?\[{\\]")


class Folder(Protocol):
    """A working directory. Paths are relative to it, absolute, or start with `~/`."""

    def read(self, path: str) -> bytes | None:
        """At most READ_LIMIT bytes of a file; None if there is none."""

    def walk(self, path: str, depth: int | None) -> Iterable[str]:
        """The files up to `depth` levels below a folder, relative to that folder."""

    def absolute(self) -> str: ...


class DiskFolder:
    def __init__(self, root: StrPath = ".") -> None:
        self._root = os.path.abspath(root)

    def absolute(self) -> str:
        return self._root

    def read(self, path: str) -> bytes | None:
        full = self._resolve(path)
        return read_file(full) if os.path.isfile(full) else None

    def walk(self, path: str, depth: int | None) -> Iterable[str]:
        top = self._resolve(path)
        for folder, below, names in os.walk(top, followlinks=depth is not None):
            inside = os.path.relpath(folder, top).split(os.sep) if folder != top else []
            goes_deeper = depth is None or len(inside) + 1 < depth
            self._hide(folder, below, names, follows_links=goes_deeper and depth is not None)
            below[:] = sorted(below) if goes_deeper else []
            yield from ("/".join([*inside, name]) for name in sorted(names))

    def _hide(self, folder: str, below: list[str], names: list[str], follows_links: bool) -> None:
        """Lets a subclass take folders and files out of a walk."""

    def _resolve(self, path: str) -> str:
        return self._joined(path)

    def _joined(self, path: str) -> str:
        at_home = path == "~" or path.startswith("~/")
        return os.path.join(self._root, os.path.expanduser(path) if at_home else path)


def read_file(path: StrPath) -> bytes:
    with open(path, "rb") as file:
        # Asking for all at once would set aside a buffer of that size for every file.
        start = file.read(_FIRST_READ)
        return start + file.read(READ_LIMIT - len(start)) if len(start) == _FIRST_READ else start


def load_job(
    path: StrPath,
    *,
    variables: Mapping[str, str] | None = None,
    variable_files: Iterable[StrPath] = (),
    environment: Mapping[str, str] | None = None,
) -> JobInput:
    """A job file with its variables. `Client.load_job` also gathers what `file()` reads.

    Of `environment`, such as `os.environ`, only the NOMAD_VAR_* values of the variables that the
    job declares are sent. Raises OSError.
    """
    file = JobFile(name=display_name(path), data=read_file(path))
    add_variables(file, variables or {}, environment or {})
    for values in variable_files:
        file.variable_files.add(name=display_name(values), data=read_file(values))
    return JobInput(file=file)


def display_name(path: StrPath) -> str:
    """A path or an argument as valid Unicode, whatever bytes it came from and in any locale."""
    return os.fspath(path).encode(errors="surrogateescape").decode(errors="replace")


def add_variables(
    file: JobFile, variables: Mapping[str, str], environment: Mapping[str, str]
) -> None:
    file.variables.update(
        {display_name(name): display_name(text) for name, text in variables.items()}
    )
    for key, value in environment.items():
        name = key.removeprefix("NOMAD_VAR_")
        if name != key and may_declare(file.data, name):
            file.environment_variables[display_name(name)] = display_name(value)


def may_declare(data: bytes, variable: str) -> bool:
    """Whether a job file declares the variable. It errs towards yes, and the planner decides."""
    text, name = decoded_text(data), re.escape(variable)
    if re.search(rf'\bvariable{_GAP}"?{name}(?![\w-])', text):
        return True
    in_a_list = re.search(rf'\bvariables{_GAP}\{{|"variables?"\s*:', text)
    return bool(in_a_list and re.search(rf'(?<![\w.-]){name}"?{_GAP}[=:]', text))


def gather_files(job: JobInput, folder: Folder, probe: Prober) -> bool:
    """Adds what the job's file functions look for, and says whether they look for anything."""
    gatherer = Gatherer(job, folder)
    while gatherer.wants_probe:
        gatherer.add(probe(job))
    return gatherer.was_asked


class Gatherer:
    """One file's content can name the next, so the job is probed until it asks for nothing new."""

    def __init__(self, job: JobInput, folder: Folder) -> None:
        self._file, self._folder = job.file, folder
        self._tried = {file.name for file in job.file.files}
        self._rounds = self._bytes = 0
        text = job.file.text or decoded_text(job.file.data)
        self.wants_probe = bool(_CALLS_A_FILE_FUNCTION.search(text))
        self.was_asked = False
        if "abspath" in text:
            job.file.working_directory = display_name(folder.absolute())
        if "pathexpand" in text:
            job.file.home_directory = display_name(os.path.expanduser("~"))

    def add(self, queries: Iterable[FileQuery]) -> None:
        self._rounds += 1
        self.wants_probe = False
        for query in queries:
            self.was_asked = True
            for path in self._candidates(query):
                if path not in self._tried:
                    self._tried.add(path)
                    self._add_file(path)

    def _add_file(self, path: str) -> None:
        if (data := self._folder.read(path)) is None:
            return
        self._file.files.add(name=display_name(path), data=data)
        self._bytes += len(data)
        self.wants_probe = True
        if (
            len(self._file.files) > _MAX_FILES
            or self._bytes > _MAX_TOTAL_BYTES
            or self._rounds > _MAX_ROUNDS
        ):
            cause = (
                f"its file functions reach more than {_MAX_FILES:,} files or"
                f" {_MAX_TOTAL_BYTES // 2**20} MiB, or chain more than {_MAX_ROUNDS} deep"
            )
            raise OSError(errno.EFBIG, cause, self._file.name)

    def _candidates(self, query: FileQuery) -> Iterable[str]:
        if not query.pattern:
            return [query.path]
        # The planner does the exact matching. This only keeps the files that cannot match at home.
        segments = posixpath.normpath(posixpath.join(query.path, query.pattern.lstrip("/"))).split(
            "/"
        )
        fixed = next((i for i, part in enumerate(segments) if _GLOB_CHARACTER.search(part)), None)
        if fixed is None:
            return ["/".join(segments)]
        top, rest = (
            "/".join(segments[:fixed]) or ("/" if fixed else "."),
            "/".join(segments[fixed:]),
        )
        may_match = _loose_pattern(rest).fullmatch
        found = self._folder.walk(top, None if "**" in rest else rest.count("/") + 1)
        return (posixpath.normpath(f"{top}/{path}") for path in found if may_match(path))


def _loose_pattern(glob: str) -> re.Pattern[str]:
    """Matches at least what the glob does: its fixed start and its fixed end."""
    head = re.split(r"[*?\[{\\]", glob)[0]
    tail = re.split(r"[*?\]}\\/]", glob)[-1]
    choices = re.search(r"([^*?\]}\\/]*)\{([^{}*?\[\\/]*)\}$", glob.removesuffix(tail))
    if choices:
        tails = "|".join(re.escape(choices[1] + one + tail) for one in choices[2].split(","))
        return re.compile(f"(?={re.escape(head)}).*(?:{tails})", re.DOTALL)
    return re.compile(f"{re.escape(head)}.*{re.escape(tail)}", re.DOTALL)
