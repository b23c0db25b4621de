"""Finds the changed files that no plan reads, although there is a sign that they feed a job.

Most changed files have no such sign, such as tests and deploy scripts, and are not mentioned.
"""

import functools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from meshplan._files import may_declare
from meshplan._text import decoded_text
from meshplan.v1.input_pb2 import JobFile
from meshplan_cli.config import JobSettings
from meshplan_cli.paths import is_inside
from meshplan_cli.repository import declarations, outlines
from meshplan_cli.repository.comparison import Comparison
from meshplan_cli.repository.outlines import Keys
from meshplan_cli.terraform.feeding import TERRAFORM_SUFFIXES, Configuration
from meshplan_server.api.reading import template_expressions
from meshplan_server.base.file_names import TEMPLATE_SUFFIXES

_RENDER = "to check it, give --render-with the command that makes the jobs"
_OF_A_PACK = f"changed, and a plan reads no variables or helpers of a pack; {_RENDER}"
_INCLUDED = f"changed, and a job's template names it, but a plan does not read it; {_RENDER}"
_JOINED = f"changed, and declares a variable or local that a job reads; {_RENDER}"
_VALUES = f"changed a value that a job's template may use; {_RENDER}"
_GENERATOR = f"changed, and jobs seem to be generated from it; {_RENDER}"
_VAR_FILE = (
    "changed a variable of a job that is not given this file; if it should be, set var_files"
)
_SET_BY_A_SCRIPT = "changed the value that it gives to a job's variable; to check it, give -var"
_OF_TERRAFORM = "changed what a nomad_job resource may be made from; to check it, use --terraform"

_VAR_FILES = (".hcl", ".json", ".nomadvars", ".var", ".vars")
_DATA = (*_VAR_FILES, ".env", ".envrc", ".ini", ".properties", ".tfvars", ".toml", ".yaml", ".yml")
_SCRIPTS = (".bash", ".mk", ".ps1", ".sh", "Jenkinsfile", "Makefile", "justfile", ".yaml", ".yml")
_GENERATORS = (".bzl", ".cue", ".dhall", ".jsonnet", ".libsonnet", ".ncl", ".nix", ".pkl")
_PROGRAMS = (".go", ".js", ".py", ".rb", ".rs", ".ts")
_FRAGMENTS = (*TEMPLATE_SUFFIXES, ".cfg", ".conf", ".nomad", ".txt", ".xml")
_ANY_OF_THESE = (*_DATA, *_SCRIPTS, *_GENERATORS, *_PROGRAMS, *_FRAGMENTS, *TERRAFORM_SUFFIXES)

_OF_A_TEST = re.compile(
    r"(?:^|/)(?:__tests__|e2e|fixtures|molecule|spec|testdata|tests)/|(?:^|/)test_|[._]test\.\w+$"
)
_OF_ANOTHER_TOOL = re.compile(
    r"(?i)(?:^|/)(?:\.(?!env)|(?:docker-)?compose|chart\.|cargo\.|galaxy|openapi|package[.-]"
    r"|pyproject|renovate|requirements|swagger|tsconfig)|[.-]lock\b|[._-](?:example|sample)\b"
)
_NAMED_AS_VALUES = re.compile(r"(?i)(?:\b|_)(?:defaults|inventory|levant|values|variables|vars?)\b")
_WORD = re.compile(r"[A-Za-z][\w-]*(?<![_-])")
# A value that is itself taken from a variable of the shell is as unknown after the edit as before.
_GIVEN_TO_NOMAD = re.compile(r"""(?:-var[ =]+["']?|\bNOMAD_VAR_)([\w-]+)[ ]?[:=] ?["']?+[^$\s]""")
_SET_IN_A_SCRIPT = re.compile(r"""(?<![\w$])([A-Z][A-Z\d_]++) ?[:?]?[:=] ?["']?+[^$\s]""")
_PARTS_OF_A_JOB = [
    re.compile(part, re.IGNORECASE)
    for part in (r"\bjob", r"\b(?:task_?)?groups?\b", r"\btask", r"""\bdriver["']?\s*[:=]""")
]
# Scripts and programs use those words for much else, so they must also have one of Nomad's own.
_ONLY_IN_A_JOB = re.compile(r'(?i)\btask_?groups\b|\bjob \\?"')


class _Job(NamedTuple):
    """What one version of a job file takes from outside."""

    path: str
    data: bytes
    language: str  # empty for a plain job
    expressions: str  # those of its placeholders and directives


class _Edit(NamedTuple):
    path: str
    inside: str  # its path from the top of the repository, with forward slashes
    texts: tuple[str, str]
    lines: Mapping[Keys, Sequence[str]]


def may_feed_a_job(inside: str) -> bool:
    """Going by the path from the top of the repository alone."""
    is_text = inside.endswith(_ANY_OF_THESE) or os.path.basename(inside).startswith(".env")
    return is_text and not _OF_A_TEST.search(inside)


class UnreadInputs:
    def __init__(self, compared: Comparison, jobs: Mapping[str, JobSettings]) -> None:
        """The jobs are read again only if a file that may feed them has changed."""
        self._compared, self._settings = compared, jobs

    def why_it_matters(self, path: str, inside: str) -> str:
        """What to say of a changed file. Empty if there is no sign that it feeds a job."""
        old, new = map(decoded_text, self._compared.contents(path))
        signs: dict[str, Callable[[_Edit], bool]] = {
            _OF_A_PACK: self._is_part_of_a_pack,
            _INCLUDED: self._is_included,
            _JOINED: self._declares_for_a_job,
            _OF_TERRAFORM: lambda edit: self._terraform.feeds_a_job(edit.path, edit.lines),
            _VALUES: self._sets_a_placeholder,
            _VAR_FILE: self._is_a_var_file,
            _SET_BY_A_SCRIPT: self._gives_a_variable,
            _GENERATOR: lambda edit: bool(edit.lines) and self._generates_jobs(edit),
        }
        edit = _Edit(path, inside, (old, new), outlines.edited(old, new))
        return next((cause for cause, holds in signs.items() if holds(edit)), "")

    def _is_part_of_a_pack(self, edit: _Edit) -> bool:
        """A pack may take helpers and variables from another, which has no job of its own."""
        if not any(job.path.endswith(".nomad.tpl") for job in self._templates):
            return False
        folder, name = os.path.split(edit.path)
        if os.path.basename(folder) == "templates":
            folder = os.path.dirname(folder)
        elif name == "metadata.hcl":
            return all(edit.texts) and any(keys[:1] == ("dependency",) for keys in edit.lines)
        elif name != "variables.hcl" or not self._edits_a_variable_in_use(edit):
            return False
        has_metadata = all(self._compared.contents(os.path.join(folder, "metadata.hcl")))
        templates = os.path.join(folder, "templates")
        return has_metadata or any(os.path.dirname(j.path) == templates for j in self._templates)

    def _edits_a_variable_in_use(self, edit: _Edit) -> bool:
        """One that is added or removed matters only if a template used it, and still does."""
        old, new = ({keys[1:2] for keys in outlines.outline(text)} for text in edit.texts)
        pack = os.path.dirname(edit.path)
        own = (pair for pair in self._kept if is_inside(pair[0].path, pack or "."))
        in_use = {(name,) for old_job, new_job in own for name in _words(old_job) & _words(new_job)}
        return any(keys[1:2] in (old & new) | in_use for keys in edit.lines)

    def _is_included(self, edit: _Edit) -> bool:
        quoted = re.compile(rf"""["'`/]{re.escape(os.path.basename(edit.path))}["'`]""")
        return any(all(quoted.search(job.expressions) for job in pair) for pair in self._kept)

    def _declares_for_a_job(self, edit: _Edit) -> bool:
        wanted = self._undeclared if declarations.may_declare_for_a_job(edit.path) else set()
        return bool(wanted) and any(wanted & declarations.declared_in(text) for text in edit.texts)

    def _sets_a_placeholder(self, edit: _Edit) -> bool:
        """In a file whose name does not say that it holds values, only an outermost key counts."""
        names = self._placeholders
        if edit.path.endswith(_SCRIPTS) and names & _names(_SET_IN_A_SCRIPT, edit):
            return True
        is_data = edit.path.endswith(_DATA) or os.path.basename(edit.path).startswith(".env")
        if not is_data or _OF_ANOTHER_TOOL.search(edit.inside):
            return False
        depth = None if _NAMED_AS_VALUES.search(edit.inside) else 1
        values = (keys for keys in edit.lines if keys[:1] != ("variable",))  # not declarations
        # Ansible's playbooks keep their values under the key "vars".
        own = (k[k.index("vars") + 1 :][:1] if "vars" in k else k[:depth] for k in values)
        return any(not names.isdisjoint(keys) for keys in own)

    def _is_a_var_file(self, edit: _Edit) -> bool:
        """Whether a job declares an edited variable, and most of the others that the file sets."""
        if not edit.path.endswith(_VAR_FILES) or _OF_ANOTHER_TOOL.search(edit.inside):
            return False
        every = {keys[0] for text in edit.texts for keys in outlines.outline(text) if keys}
        edited = {keys[0] for keys in edit.lines if keys} & self._words_of_jobs
        return any(
            any(may_declare(job.data, name) for name in edited)
            and 2 * sum(may_declare(job.data, name) for name in every) > len(every)
            for job in self._jobs
        )

    def _gives_a_variable(self, edit: _Edit) -> bool:
        names = _names(_GIVEN_TO_NOMAD, edit) if not edit.path.endswith(_PROGRAMS) else ()
        return any(may_declare(job.data, name) for name in names for job in self._jobs)

    def _generates_jobs(self, edit: _Edit) -> bool:
        """Whether it spells out a job, or is a generator's file and near one that does."""
        if edit.path.endswith((*_PROGRAMS, *_SCRIPTS)):
            return any(_ONLY_IN_A_JOB.search(one) and _spells_out_a_job(one) for one in edit.texts)
        folder, name = os.path.split(edit.path)
        return name.endswith(_GENERATORS) and any(
            own_folder == folder or os.path.splitext(name)[0] in text
            for own_folder, text in self._generated_jobs
        )

    @functools.cached_property
    def _generated_jobs(self) -> set[tuple[str, str]]:
        """The folder and the text of each file that spells out a job in a generator's language."""
        return {
            (os.path.dirname(path), text)
            for path in self._compared.others
            if path.endswith(_GENERATORS)
            for text in map(decoded_text, self._compared.contents(path))
            if _spells_out_a_job(text)
        }

    @functools.cached_property
    def _undeclared(self) -> set[str]:
        """The variables and locals that jobs with `stand_in_undeclared` take from other files."""
        joined = (job for job in self._jobs if self._settings[job.path].stand_in_undeclared)
        return set().union(*(declarations.undeclared_in(decoded_text(job.data)) for job in joined))

    @functools.cached_property
    def _words_of_jobs(self) -> set[str]:
        """A name that is not among these is declared by no job, which spares asking each."""
        return {
            word for job in self._jobs for word in re.findall(r"[\w-]+", decoded_text(job.data))
        }

    @functools.cached_property
    def _terraform(self) -> Configuration:
        return Configuration(self._compared.others, self._compared.contents)

    @functools.cached_property
    def _versions(self) -> list[list[_Job]]:
        """For each job file, its old and its new version, or the one that it has."""

        def versions(path: str, settings: JobSettings) -> Iterator[_Job]:
            @functools.cache
            def version(data: bytes) -> _Job:
                name = self._compared.new.tree.name(path)
                file = JobFile(name=name, data=data, stand_ins=settings.stand_ins())
                language, expressions = template_expressions(file)
                return _Job(path, data, language, "\n".join(expressions))

            return map(version, filter(None, self._compared.contents(path)))

        return [list(versions(path, settings)) for path, settings in self._settings.items()]

    @functools.cached_property
    def _jobs(self) -> list[_Job]:
        return [job for versions in self._versions for job in dict.fromkeys(versions)]

    @functools.cached_property
    def _templates(self) -> list[_Job]:
        return [old for old, _ in self._kept]

    @functools.cached_property
    def _kept(self) -> list[list[_Job]]:
        """The templates that both sides have. What only one side uses shows in the job's plan."""
        return [pair for pair in self._versions if len(pair) == 2 and pair[0].language]

    @functools.cached_property
    def _placeholders(self) -> set[str]:
        """Terraform's templates take their values from its configuration alone."""
        own = (_words(old) & _words(new) for old, new in self._kept if old.language != "terraform")
        return set().union(*own)


def _words(job: _Job) -> set[str]:
    return set(_WORD.findall(job.expressions))


def _names(setting: re.Pattern[str], edit: _Edit) -> set[str]:
    return {name for own in edit.lines.values() for line in own for name in setting.findall(line)}


def _spells_out_a_job(text: str) -> bool:
    return all(part.search(text) for part in _PARTS_OF_A_JOB)
