"""Finds a repository's job files, and the settings with which each can be read."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from meshplan._files import display_name
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, Diagnostic
from meshplan.v1.input_pb2 import StandIns
from meshplan.v1.plan_service_pb2 import ParseJobRequest, ParseJobResponse
from meshplan_cli.config import JobSettings
from meshplan_cli.disk import Disk, content
from meshplan_cli.init.var_files import VarFiles
from meshplan_cli.inputs import JobLoader, JobSource
from meshplan_cli.publicity import SideFolder
from meshplan_cli.refusals import unreadable
from meshplan_cli.repository.sniffing import looks_like_a_job, may_be_a_job
from meshplan_cli.repository.trees import DiskTree

_PLACEHOLDERS = {
    "levant": re.compile(rb"\[\[.*\]\]"),
    "jinja": re.compile(rb"\{\{.*\}\}|\{%.*%\}"),
    "terraform": re.compile(rb"\$\{[a-z]|%\{"),
}
_TEMPLATE_SUFFIXES = (".tpl", ".tmpl", ".tftpl", ".template")
_TEMPLATEFILE = re.compile(
    rb'(?:templatefile\(\s*|\btemplate\s*=\s*(?:"\$\{)?file\(\s*)"(?:[^"]*/)?([^"/]+)"'
)
# A file that Terraform does not fill in may have these too, but one that it does cannot.
_RUNTIME_REFERENCE = re.compile(rb"(?<!\$)\$\{(?:NOMAD_|attr\.|node\.|meta\.|var\.|local\.)")
# A key in quotes or with dots, a comma after an attribute, or an attribute beside a brace.
_ONLY_IN_HCL1 = re.compile(rb'\s*(?:"[^"]*"\s*=|[\w-]+\.[\w.-]+\s*=|.*=.*,\s*$|\w+\s*\{.*=[^}]*$)')
_MOST_FOLDERS_TO_TRY = 12


@dataclass
class FoundJob:
    path: str
    template: str = ""
    working_directory: str | None = None  # None: it reads no file
    var_files: list[str] = field(default_factory=list)
    # Var files of which only one applies at a time, by a name for each.
    environments: dict[str, str] = field(default_factory=dict)
    stand_ins: StandIns = field(default_factory=StandIns)
    identities: set[tuple[str, ...]] = field(default_factory=set)
    error: Diagnostic | None = None
    may_be_hcl1: bool = False


class JobFinder:
    def __init__(self, files: Sequence[str], loader: JobLoader) -> None:
        """`files` are relative to the working directory."""
        self._files, self._loader = files, loader
        self._disk = loader.disks.for_folders(".")
        self._clone = _FreshClone(self._disk, files)
        self.paths = [p for p in files if may_be_a_job(p) and looks_like_a_job(p, content(p))]
        self._var_files = VarFiles(files, self.paths)
        modules = (content(path) for path in files if path.endswith(".tf"))
        self._filled_in = {os.fsdecode(one) for tf in modules for one in _TEMPLATEFILE.findall(tf)}

    def examine(self, path: str) -> FoundJob:
        data = content(path)
        # Stand-ins for everything, so that one reading tells all that is missing.
        settings = JobSettings(stand_in_vars=["*"], stand_in_files=["*"])
        settings, reply = self._as_a_template(path, data, settings)
        job = FoundJob(path, settings.template)
        if reply.file_queries or reply.stand_ins.files:
            settings, reply = self._from_the_best_folder(path, data, settings, reply)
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
        if job.error and job.error.code == "syntax":
            lines = data.split(b"\n")[job.error.range.line - 1 :]
            job.may_be_hcl1 = bool(lines and _ONLY_IN_HCL1.match(lines[0]))
        return job

    def _as_a_template(
        self, path: str, data: bytes, plain: JobSettings
    ) -> tuple[JobSettings, ParseJobResponse]:
        reply = self._read(path, data, plain)
        for language, placeholder in _PLACEHOLDERS.items():
            is_evident = self._is_evidently(language, path, data)
            if placeholder.search(data) and (is_evident or _may_be(language, data, reply)):
                settings = replace(plain, template=language)
                other = self._read(path, data, settings)
                if not _errors(other) or (is_evident and len(_errors(other)) < len(_errors(reply))):
                    return settings, other
        return plain, reply

    def _is_evidently(self, language: str, path: str, data: bytes) -> bool:
        """Whether a file is surely a template, even if it also reads as a valid job."""
        if language == "jinja":
            return path.endswith((".j2", ".jinja", ".jinja2"))
        if language == "levant":
            is_a_value = re.search(rb'(?m)^[ \t]*[\w-]+[ \t]*=[ \t]*"[^"\n]*\[\[-? *\.', data)
            return bool(is_a_value) and b"left_delimiter" not in data
        is_named_so = path.endswith(_TEMPLATE_SUFFIXES) and not _RUNTIME_REFERENCE.search(data)
        return is_named_so or posixpath.basename(path) in self._filled_in

    def _from_the_best_folder(
        self, path: str, data: bytes, settings: JobSettings, from_the_top: ParseJobResponse
    ) -> tuple[JobSettings, ParseJobResponse]:
        def shortfall(folder: str, reply: ParseJobResponse) -> tuple[int, int]:
            found = [os.path.join(folder, query.path) for query in reply.file_queries]
            readable = sum(map(os.path.exists, filter(self._disk.allows, found)))
            return -readable, len(reply.stand_ins.files)

        replies = {".": from_the_top}
        for folder in list(dict.fromkeys(self._folders(path, from_the_top)))[:_MOST_FOLDERS_TO_TRY]:
            if folder != ".":
                replies[folder] = self._read(
                    path, data, replace(settings, working_directory=folder)
                )
        # Where all are alike, a job is most often run from its own folder.
        own = posixpath.dirname(path) or "."
        best = min(replies, key=lambda folder: (shortfall(folder, replies[folder]), folder != own))
        return replace(settings, working_directory=best), replies[best]

    def _folders(self, path: str, reply: ParseJobResponse) -> Iterator[str]:
        """The working directories to try: the job's, those above, and those with its files."""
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


def _may_be(language: str, data: bytes, plain: ParseJobResponse) -> bool:
    """Whether a job that cannot be read may be a template, and not just a broken job."""
    lines = data.split(b"\n")
    errors = [one for one in plain.diagnostics if one.severity == SEVERITY_ERROR]
    faulty = [lines[one.range.line - 1] for one in errors if 0 < one.range.line <= len(lines)]
    if language == "terraform" and _RUNTIME_REFERENCE.search(data):
        return False
    return any(map(_PLACEHOLDERS[language].search, faulty))


def _errors(reply: ParseJobResponse) -> set[tuple[str, str]]:
    return {(one.code, one.message) for one in reply.diagnostics if one.severity == SEVERITY_ERROR}


def _record(job: FoundJob, environment: str, reply: ParseJobResponse) -> None:
    for part in ("variables", "files"):
        known = getattr(job.stand_ins, part)
        known.extend([one for one in getattr(reply.stand_ins, part) if one not in known])
    errors = (one for one in reply.diagnostics if one.severity == SEVERITY_ERROR)
    job.error = job.error or next(errors, None)
    if read := reply.job if reply.HasField("job") else None:
        place = read.region or "global", read.namespace or "default"
        job.identities.add((environment, *place, read.id))
