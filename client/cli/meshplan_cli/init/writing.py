"""Writes what `meshplan init` found as a meshplan.toml, and as a report."""

import json
import posixpath
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from meshplan._files import display_name
from meshplan_cli.init.jobs import FoundJob
from meshplan_cli.repository.sniffing import SUFFIXES
from meshplan_server.base.text import first_few, plural
from meshplan_server.nomad.versions import DEFAULT
from meshplan_server.render.words import printable

_WIDEST_LINE, _MOST_NAMES = 100, 6
_HEAD = """\
# Written by `meshplan init`. Every key is described in meshplan's docs/configuration.md.
version = 1

# A job that cannot be planned fails the run only if the change touched or broke it.
fail_on_broken = "touched"
"""
_TARGET = f'# [target]\n# nomad_version = "{DEFAULT}"  # the version that your servers run\n'


def settings_text(jobs: Sequence[FoundJob]) -> str:
    blocks = [_HEAD]
    if patterns := _other_names(jobs):
        blocks.append(f"# Jobs are also in these files.\n{_line('include', patterns)}")
    blocks += [_TARGET, *_job_tables(jobs), *_environments(jobs)]
    return "\n".join(blocks)


def report(jobs: Sequence[FoundJob]) -> Iterator[str]:
    broken = [job for job in jobs if job.error]
    yield f"Found {plural(len(jobs), 'job file')}, of which {len(jobs) - len(broken)} can be read."
    sharing = _sharing_an_id(jobs)
    facts: dict[str, Callable[[FoundJob], object]] = {
        "with another suffix": lambda job: not job.path.endswith(SUFFIXES),
        "with file() paths from another folder": lambda job: _folder(job) not in (None, "."),
        "with var files": lambda job: job.var_files or job.environments,
        "in several environments": lambda job: job.environments,
        "with stand-ins for variables that have no value": lambda job: job.stand_ins.variables,
        "with stand-ins for files that are not here": _missing_files,
        "read as unrendered templates": lambda job: job.template,
        "sharing a job ID, and planned apart": lambda job: job.path in sharing,
    }
    for fact, holds in facts.items():
        if paths := [job.path for job in jobs if holds(job)]:
            yield f"  {len(paths)} {fact}: {first_few(paths, 3)}"
    if broken:
        yield ""
        yield "These cannot be read. They fail a plan only if the change touches them:"
    for job in broken:
        assert job.error
        at = job.error.range
        line = f":{at.line}" if at.file == display_name(job.path) else ""
        yield f"  {job.path}{line}: [{job.error.code}] {job.error.message}"
        if job.may_be_hcl1:
            yield "    it looks like HCL1, which meshplan does not read and Nomad 1.11 refuses"


def _other_names(jobs: Sequence[FoundJob]) -> list[str]:
    """Patterns for the jobs with an unusual suffix. Other files that match do no harm."""
    names = (posixpath.basename(job.path) for job in jobs if not job.path.endswith(SUFFIXES))
    parts = (posixpath.splitext(name) for name in names)
    return sorted({f"*{suffix}" if suffix else stem for stem, suffix in parts})


def _job_tables(jobs: Sequence[FoundJob]) -> Iterator[str]:
    def tables(comment: str, value_of: Callable[[FoundJob], str]) -> Iterator[str]:
        alike: dict[str, list[FoundJob]] = defaultdict(list)
        for job in filter(value_of, jobs):
            alike[value_of(job)].append(job)
        for index, (lines, members) in enumerate(alike.items()):
            head = "" if index else f"# {comment}\n"
            yield f"{head}[[jobs]]\n{_line('files', _patterns(members, jobs))}{lines}"

    folders = Counter(filter(None, map(_folder, jobs)))
    usual = "{dir}" if folders["{dir}"] > folders["."] else "."
    if usual != ".":
        comment = "file() paths are relative to each job's own folder."
        yield _for_every_job(comment, _line("working_directory", usual))
    yield from tables(
        "The folder against which these jobs' file() paths resolve.",
        lambda job: _line("working_directory", _folder(job) if _folder(job) != usual else None),
    )
    yield from tables(
        "Var files that fit these jobs. Check that you deploy with them.",
        lambda job: _line("var_files", job.var_files),
    )
    yield from tables(
        "Templates of jobs, whose placeholders are unknown. --render-with plans the true jobs.",
        lambda job: _line("template", job.template),
    )
    yield from tables(
        "Files that are not in the repository. Where one is missing, its text is unknown.",
        lambda job: _line("stand_in_files", _missing_files(job)),
    )
    # These two are habits of a repository, so its next job is likely to need them as well.
    if unset := sorted({name for job in jobs for name in job.stand_ins.variables}):
        comment = "Variables with no value here are unknown, and not checked. Now: "
        comment += first_few(unset, _MOST_NAMES)
        yield _for_every_job(comment, _line("stand_in_vars", ["*"]))
    if sharing := sorted(_sharing_an_id(jobs)):
        comment = (
            "Files that share a job ID are each planned apart. If they are for different clusters,"
            f" environments say it better. Now: {first_few(sharing, _MOST_NAMES)}"
        )
        yield _for_every_job(comment, "apart = true\n")


def _for_every_job(comment: str, lines: str) -> str:
    head = textwrap.fill(
        printable(comment),
        _WIDEST_LINE,
        initial_indent="# ",
        subsequent_indent="# ",
        break_on_hyphens=False,
    )
    return f"{head}\n[[jobs]]\n{_line('files', ['**'])}{lines}"


def _environments(jobs: Sequence[FoundJob]) -> Iterator[str]:
    members: dict[str, list[FoundJob]] = defaultdict(list)
    for job in jobs:
        for name in job.environments:
            members[name].append(job)
    comment = "# These jobs have var files that are alternatives, and are planned with each.\n"
    for name, own in sorted(members.items()):
        yield f"{comment}[environments.{name}]\n{_line('files', _patterns(own, jobs))}"
        comment = ""
        for var_file in dict.fromkeys(job.environments[name] for job in own):
            users = _patterns([job for job in own if job.environments[name] == var_file], jobs)
            lines = _line("files", users) + _line("var_files", [var_file])
            yield f"[[environments.{name}.jobs]]\n{lines}"


def _folder(job: FoundJob) -> str | None:
    is_its_own = job.working_directory == posixpath.dirname(job.path)
    return "{dir}" if is_its_own else job.working_directory


def _missing_files(job: FoundJob) -> list[str]:
    """The files that the job lacks, except those whose path itself rests on a stand-in."""
    return [path for path in job.stand_ins.files if "<var." not in path]


def _sharing_an_id(jobs: Sequence[FoundJob]) -> set[str]:
    uses = Counter(identity for job in jobs for identity in job.identities)
    return {job.path for job in jobs if any(uses[one] > 1 for one in job.identities)}


def _patterns(members: Sequence[FoundJob], jobs: Sequence[FoundJob]) -> list[str]:
    """Patterns that match just the `members`. A folder stands for several, if it has no others."""
    meant, every = _counts_by_folder(members), _counts_by_folder(jobs)
    paths = {job.path for job in members}
    others = {_suffix(job) for job in jobs if job.path not in paths}
    patterns = []
    for job in members:
        if job.template and _suffix(job) not in ("", *SUFFIXES, *others):
            patterns.append(f"*{_suffix(job)}")
            continue
        whole = (one for one in _folders_of(job.path) if 2 < meant[one] == every[one])
        path = next(whole, job.path)
        patterns.append("**" if not path else path if "/" in path else f"/{path}")
    return list(dict.fromkeys(patterns))


def _suffix(job: FoundJob) -> str:
    return posixpath.splitext(job.path)[1]


def _counts_by_folder(jobs: Iterable[FoundJob]) -> Counter[str]:
    return Counter(folder for job in jobs for folder in _folders_of(job.path))


def _folders_of(path: str) -> list[str]:
    """The folders that hold a path, the outermost first."""
    steps = path.split("/")
    return ["/".join(steps[:depth]) for depth in range(len(steps))]


def _line(key: str, value: str | Sequence[str] | None) -> str:
    """The TOML that sets a key, or nothing if the value is empty."""
    if not value:
        return ""
    if isinstance(value, str):
        return f"{key} = {_string(value)}\n"
    items = [_string(item) for item in value]
    if len(short := f"{key} = [{', '.join(items)}]\n") <= _WIDEST_LINE:
        return short
    return "".join([f"{key} = [\n", *(f"  {item},\n" for item in items), "]\n"])


def _string(text: str) -> str:
    # TOML's escapes are JSON's, but for the delete character.
    return json.dumps(display_name(text), ensure_ascii=False).replace("\x7f", "\\u007f")
