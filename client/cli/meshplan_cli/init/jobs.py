"""Finds a repository's job files, and the settings with which each can be read."""

import functools
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import get_args

from meshplan._files import display_name
from meshplan._text import decoded_text
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING, Diagnostic
from meshplan.v1.input_pb2 import StandIns
from meshplan.v1.plan_service_pb2 import ParseJobRequest, ParseJobResponse
from meshplan_cli.config import JobSettings
from meshplan_cli.config.schema import Language
from meshplan_cli.disk import Disk, content
from meshplan_cli.init.layout import folders_of, words_of
from meshplan_cli.init.scripts import Scripts
from meshplan_cli.init.var_files import VarFiles
from meshplan_cli.inputs import JobLoader, JobSource
from meshplan_cli.publicity import SideFolder
from meshplan_cli.refusals import unreadable
from meshplan_cli.repository import declarations
from meshplan_cli.repository.sniffing import looks_like_a_job, may_be_a_job
from meshplan_cli.repository.trees import DiskTree
from meshplan_server.base.file_names import is_named_as_a_template

# A key in quotes or with dots, a comma after an attribute, or an attribute beside a brace.
_ONLY_IN_HCL1 = re.compile(rb'\s*(?:"[^"]*"\s*=|[\w-]+\.[\w.-]+\s*=|.*=.*,\s*$|\w+\s*\{.*=[^}]*$)')
_STAND_IN = re.compile(r"<var\.|<file |__\w+__")  # as a reply shows one
_SKELETONS = frozenset(("blank", "boilerplate", "skeleton", "template"))
# How a job that is kept for copying marks what must be filled in.
_BLANK = re.compile(rb'= *(?:""|,|\n)|TODO|FIXME|CHANGE_?ME')
_JOB_ID = re.compile(rb'(?m)^job "([\w.-]+)"')
_MOST_FOLDERS_TO_TRY = 12


@dataclass
class FoundJob:
    path: str
    template: str = ""
    working_directory: str = ""  # empty if it reads no file
    var_files: list[str] = field(default_factory=list)
    # Var files of which only one applies at a time, by a name for each.
    environments: dict[str, str] = field(default_factory=dict)
    stand_ins: StandIns = field(default_factory=StandIns)
    may_become_a_template: bool = False  # Terraform deploys it, and it has no "${name}" yet
    has_variables: bool = False
    is_given_variables: bool = False  # by a script that deploys it
    is_joined: bool = False  # with other files, which declare its variables and locals
    identities: set[tuple[str, ...]] = field(default_factory=set)
    error: Diagnostic | None = None
    may_be_hcl1: bool = False
    is_a_skeleton: bool = False  # it is kept to be copied, and its blanks keep it from running
    why_not_followed: str = ""  # for a template that gives no job without its values

    def missing_files(self) -> list[str]:
        """The files that the job lacks, except those whose path itself rests on a stand-in."""
        return [path for path in self.stand_ins.files if not _STAND_IN.search(path)]


class JobFinder:
    def __init__(self, files: Sequence[str], loader: JobLoader) -> None:
        """`files` are relative to the working directory."""
        self._files, self._loader = files, loader
        self._disk = loader.disks.for_folders(".")
        self._clone = _FreshClone(self._disk, files)
        self.paths = [p for p in files if may_be_a_job(p) and looks_like_a_job(p, content(p))]
        self._var_files = VarFiles(files, self.paths)
        self._scripts = Scripts(files, self.paths)

    def examine(self, path: str) -> FoundJob:
        data = content(path)
        # Stand-ins for everything, so that one reading tells all that is missing.
        settings = JobSettings(stand_in_vars=["*"], stand_in_files=["*"])
        settings, reply = self._as_a_template(path, data, settings)
        job = FoundJob(path, reply.stand_ins.template)
        if not job.template and path in self._scripts.jobs_of_terraform:
            as_one = self._read(path, data, replace(settings, possible_templates=["terraform"]))
            job.may_become_a_template = not as_one.stand_ins.template
        if job.template != "levant" and self._is_declared_nearby(path, data, reply):
            job.is_joined, settings = True, replace(settings, stand_in_undeclared=True)
            reply = self._read(path, data, settings)
        declared = declarations.declared_in(decoded_text(data))
        job.has_variables = any(name.startswith("var.") for name in declared)
        job.is_given_variables = path in self._scripts.jobs_given_variables
        if reply.file_queries or reply.stand_ins.files:
            first, *others = list(dict.fromkeys(self._folders(path, reply)))[:_MOST_FOLDERS_TO_TRY]
            settings = replace(settings, working_directory=first, other_directories=others)
            reply = self._read(path, data, settings)
            settings = self._loader.settings_used[display_name(path)]
        fitting = [
            one
            for one in self._var_files.for_job(path, data)
            if _errors(self._read(path, data, replace(settings, var_files=[one]))) <= _errors(reply)
        ]
        job.var_files, job.environments = self._var_files.arranged(path, fitting)
        for name, own in job.environments.items() or [("", "")]:
            if var_files := [*job.var_files, own] if own else job.var_files:
                reply = self._read(path, data, replace(settings, var_files=var_files))
            _record(job, name, reply)
        if reply.file_queries:
            job.working_directory = settings.working_directory
        if job.error or any(one.severity == SEVERITY_ERROR for one in reply.findings):
            words = words_of(posixpath.basename(path).partition(".")[0])
            job.is_a_skeleton = bool(_SKELETONS.intersection(words) and _BLANK.search(data))
        # A broken job may be read far enough to clash with its twin.
        if not job.identities and job.error and (header := _JOB_ID.search(data)):
            job.identities.add(("", "global", "default", os.fsdecode(header[1])))
        if job.error and job.error.code == "syntax":
            lines = data.split(b"\n")[job.error.range.line - 1 :]
            job.may_be_hcl1 = bool(lines and _ONLY_IN_HCL1.match(lines[0]))
        return job

    def _as_a_template(
        self, path: str, data: bytes, plain: JobSettings
    ) -> tuple[JobSettings, ParseJobResponse]:
        """The planner sees for itself what must be a template. What only may be needs a sign."""
        reply = self._read(path, data, plain)
        settings = replace(plain, possible_templates=list(get_args(Language)))
        other = reply if reply.stand_ins.template else self._read(path, data, settings)
        if (language := other.stand_ins.template) and (
            is_named_as_a_template(path)
            or (_faults(other) < _faults(reply) and not _is_a_common_mistake(language, reply))
            or self._scripts.fill_in(path, language)
        ):
            return replace(plain, possible_templates=[language]), other
        return plain, reply

    def _is_declared_nearby(self, path: str, data: bytes, reply: ParseJobResponse) -> bool:
        """Whether files above, beside or below a job declare most of what it fails to declare."""
        if {"unknown-local", "unknown-variable"}.isdisjoint(code for code, _ in _errors(reply)):
            return False
        folders = folders_of(path)
        nearby = {
            name
            for other, names in self._declarations.items()
            if posixpath.dirname(other) in folders or folders[-1] in folders_of(other)
            for name in names
        }
        missing = declarations.undeclared_in(decoded_text(data))
        return 2 * len(missing & nearby) > len(missing)

    @functools.cached_property
    def _declarations(self) -> dict[str, set[str]]:
        """The variables and locals that each file other than a job declares."""
        others = filter(declarations.may_declare_for_a_job, set(self._files) - set(self.paths))
        return {path: declarations.declared_in(decoded_text(content(path))) for path in others}

    def _folders(self, path: str, reply: ParseJobResponse) -> Iterator[str]:
        """The working directories to try: its own, those above it, and those with its files."""
        folder = path
        while folder:
            folder = posixpath.dirname(folder)
            yield folder or "."
        for wanted in reply.stand_ins.files:
            # A bare name may well be that of another job's file.
            holders = [one for one in self._files if one.endswith(f"/{wanted}")]
            for one in holders:
                if "/" in wanted or one.startswith(posixpath.dirname(path) + "/"):
                    yield one.removesuffix(f"/{wanted}")

    def _read(self, path: str, data: bytes, settings: JobSettings) -> ParseJobResponse:
        loader, name = self._loader, display_name(path)
        try:
            values = loader.values(self._disk, settings.var_files)
            source = JobSource(self._clone, path, name, data, values)
            job, refusals = loader.from_source(source, settings, lambda: False)
        except OSError as error:
            return ParseJobResponse(diagnostics=[unreadable(error, name)])
        reply: ParseJobResponse = loader.backend.call("ParseJob", ParseJobRequest(job=job))
        reply.diagnostics.extend(refusals)
        return reply


class _FreshClone(DiskTree):
    """The repository without the files that git ignores."""

    def __init__(self, disk: Disk, files: Sequence[str]) -> None:
        super().__init__(disk)
        self._kept = set(map(os.path.realpath, files))

    def folder(self, path: str) -> SideFolder:
        return _FolderOfAClone(super().folder(path), self._kept)


class _FolderOfAClone:
    def __init__(self, folder: SideFolder, kept: set[str]) -> None:
        self._folder, self._kept = folder, kept
        self.walk, self.absolute, self.is_public = folder.walk, folder.absolute, folder.is_public

    def read(self, path: str) -> bytes | None:
        data, full = self._folder.read(path), os.path.join(self.absolute(), path)
        return data if data is not None and os.path.realpath(full) in self._kept else None


def _is_a_common_mistake(language: str, plain: ParseJobResponse) -> bool:
    """Plain jobs often have "${NAME:-default}" in a string, or a lookup outside a template."""
    has_bad_syntax = any(code == "syntax" for code, _ in _errors(plain))
    return language == "go" or (language == "envsubst" and has_bad_syntax)


def _faults(reply: ParseJobResponse) -> tuple[int, int]:
    """How many errors keep the job from being read, and how many other things seem wrong."""
    said = [one.severity for one in reply.diagnostics] + [one.severity for one in reply.findings]
    return len(_errors(reply)), sum(severity >= SEVERITY_WARNING for severity in said)


def _errors(reply: ParseJobResponse) -> set[tuple[str, str]]:
    return {(one.code, one.message) for one in reply.diagnostics if one.severity == SEVERITY_ERROR}


def _record(job: FoundJob, environment: str, reply: ParseJobResponse) -> None:
    for part in ("variables", "files"):
        known = getattr(job.stand_ins, part)
        known.extend([one for one in getattr(reply.stand_ins, part) if one not in known])
    errors = (one for one in reply.diagnostics if one.severity == SEVERITY_ERROR)
    job.error = job.error or next(errors, None)
    if not (job.error or reply.HasField("job")):
        job.why_not_followed = next((one.why for one in reply.not_checked), "")
    if (read := reply.job).id and not _STAND_IN.search(read.id):
        place = read.region or "global", read.namespace or "default"
        job.identities.add((environment, *place, read.id))
