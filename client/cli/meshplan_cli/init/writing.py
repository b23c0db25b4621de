"""Writes what `meshplan init` found as a meshplan.toml, and as a report."""

import json
import posixpath
import textwrap
from collections.abc import Callable, Iterator, Sequence

from meshplan._files import display_name
from meshplan_cli.init.jobs import FoundJob
from meshplan_cli.init.layout import pattern_of
from meshplan_cli.init.tables import Section, Tables
from meshplan_cli.repository.sniffing import SUFFIXES
from meshplan_server.base.text import first_few, plural
from meshplan_server.nomad.versions import DEFAULT
from meshplan_server.render.words import printable

_WIDEST_LINE = 100
_USUAL_TEMPLATES = {"*.j2", "*.tftpl", "*.tmpl", "*.tpl"}  # the first such job may come later
_HEAD = """\
# Written by `meshplan init`. Every key is described in meshplan's docs/configuration.md.
version = 1

# A job that cannot be planned fails the run only if the change touched or broke it.
fail_on_broken = "touched"
"""
_TARGET = f'# [target]\n# nomad_version = "{DEFAULT}"  # the version that your servers run\n'


def settings_text(jobs: Sequence[FoundJob], tables: Tables) -> str:
    blocks = [_HEAD]
    comment = "Files that match these patterns are planned too, if they hold a job."
    blocks.append(f"# {comment}\n{_line('include', _other_names(jobs))}")
    if skeletons := [pattern_of(job.path) for job in jobs if job.is_a_skeleton]:
        comment = "These cannot run as they are, and seem to be kept only for copying."
        blocks.append(f"# {comment}\n{_line('exclude', skeletons)}")
    blocks += [_TARGET, *(_section(one) for one in tables.sections() if one.tables)]
    return "\n".join(blocks)


def report(jobs: Sequence[FoundJob], tables: Tables) -> Iterator[str]:
    broken = [job for job in jobs if job.error and not job.is_a_skeleton]
    unfollowed = [job for job in jobs if job.why_not_followed]
    readable = sum(not (job.error or job.why_not_followed) for job in jobs)
    yield f"Found {plural(len(jobs), 'job file')}, of which {readable} can be read."
    facts: dict[str, Callable[[FoundJob], object]] = {
        "with another suffix": lambda job: not job.path.endswith(SUFFIXES),
        "with file() paths from another folder": lambda job: job.working_directory not in ("", "."),
        "with var files": lambda job: job.var_files or job.environments,
        "in several environments": lambda job: job.environments,
        "with stand-ins for variables that have no value": lambda job: job.stand_ins.variables,
        "with stand-ins for files that are not here": FoundJob.missing_files,
        "with declarations in other files": lambda job: job.is_joined,
        "read as unrendered templates": lambda job: job.template,
        "kept only for copying, and excluded": lambda job: job.is_a_skeleton,
        "sharing a job ID": lambda job: job.path in tables.twins.paths,
    }
    for fact, holds in facts.items():
        if paths := [job.path for job in jobs if holds(job)]:
            yield f"  {len(paths)} {fact}: {first_few(paths, 3)}"
    if unfollowed:
        yield ""
        yield "These are checked only if you render them with --render-with:"
        yield from (f"  {job.path}: {job.why_not_followed}" for job in unfollowed)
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
    return sorted({f"*{suffix}" if suffix else stem for stem, suffix in parts} | _USUAL_TEMPLATES)


def _section(section: Section) -> str:
    comment = textwrap.wrap(printable(section.comment), _WIDEST_LINE - 2, break_on_hyphens=False)
    tables = (
        "".join([f"{section.header}\n", *(_line(key, value) for key, value in keys.items())])
        for keys in section.tables
    )
    return "".join(f"# {line}\n" for line in comment) + "\n".join(tables)


def _line(key: str, value: str | bool | Sequence[str]) -> str:
    """The TOML that sets a key, or nothing if the value is empty."""
    if not value:
        return ""
    if isinstance(value, bool):
        return f"{key} = true\n"
    if isinstance(value, str):
        return f"{key} = {_string(value)}\n"
    items = [_string(item) for item in value]
    if len(short := f"{key} = [{', '.join(items)}]\n") <= _WIDEST_LINE:
        return short
    return "".join([f"{key} = [\n", *(f"  {item},\n" for item in items), "]\n"])


def _string(text: str) -> str:
    # TOML's escapes are JSON's, but for the delete character.
    return json.dumps(display_name(text), ensure_ascii=False).replace("\x7f", "\\u007f")
