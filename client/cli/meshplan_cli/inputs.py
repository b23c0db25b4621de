"""Turns flags, settings and files into the parts of a request."""

import argparse
import errno
import functools
import os
import sys
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

from meshplan import InvalidInputError
from meshplan._confinement import OutOfBoundsError
from meshplan._files import (
    READ_LIMIT,
    add_variables,
    display_name,
    gather_files,
    may_declare,
    read_file,
)
from meshplan._text import decoded_text
from meshplan.v1.diagnostic_pb2 import Diagnostic
from meshplan.v1.input_pb2 import File, FileQuery, JobFile, JobInput, Masking, Target
from meshplan.v1.plan_service_pb2 import ParseJobRequest
from meshplan_cli.backend import Backend
from meshplan_cli.config import Config, JobSettings
from meshplan_cli.disk import Disk, Disks
from meshplan_cli.exits import UsageError
from meshplan_cli.lookups import Lookups, Watched
from meshplan_cli.publicity import SideFiles, mark_job_file, shown_path
from meshplan_cli.refusals import LoadedJob, unreadable
from meshplan_cli.var_files import with_those_that_apply
from meshplan_server.api.reading import file_queries


def target(args: argparse.Namespace, config: Config) -> Target:
    """The Nomad to plan for. A flag wins over meshplan.toml."""
    merged = Target()
    merged.CopyFrom(config.target)
    names = ("nomad_version", "namespace", "region")
    texts = {name: display_name(getattr(args, name, None) or "") for name in names}
    merged.MergeFrom(Target(enterprise=args.enterprise, **texts))  # type: ignore[arg-type]
    return merged


def masking(args: argparse.Namespace, config: Config) -> Masking:
    merged = Masking(all_env_and_templates=args.mask_all)
    merged.key_patterns.extend(map(display_name, args.secret_key))
    merged.MergeFrom(config.masking)
    return merged


def add_committed_texts(
    file: JobFile, disk: Disk, path: str, settings: JobSettings, var_files: Sequence[str]
) -> None:
    """Lets a live plan show those of the running job's values that HEAD's files have too."""
    if not (file.public and disk.is_public(path)):
        return
    read = [os.path.join(settings.working_directory, one.name) for one in file.files if one.public]
    values = filter(disk.is_public, (*settings.var_files, *var_files))
    known = {file.data, *(one.data for one in (*file.files, *file.variable_files) if one.public)}
    for data in map(disk.committed, (path, *values, *read)):
        if data and data not in known and len(data) < READ_LIMIT:
            file.public_texts.append(decoded_text(data))


class JobSource(NamedTuple):
    """A job file that has been read, with its var files."""

    side: SideFiles
    path: str | None  # None for standard input and for a pipe
    name: str
    data: bytes
    values: Sequence[File]


class JobLoader:
    """Reads job files, with their variables and the files that they ask for.

    A `-var` goes only to the jobs that declare it, so that one flag can serve many jobs.
    """

    def __init__(self, args: argparse.Namespace, config: Config, *, stand_ins: bool = True) -> None:
        """Without `stand_ins`, every value must be there."""
        self._args, self.config, self.backend = args, config, Backend(args)
        self._uses_stand_ins = stand_ins
        if not all("=" in assignment for assignment in args.var):
            raise UsageError("-var takes NAME=VALUE")
        self._variables = dict(assignment.split("=", 1) for assignment in args.var)
        self._unused = set(self._variables)
        self.environment_variables = {
            k: v for k, v in os.environ.items() if k.startswith("NOMAD_VAR_")
        }
        self._read_standard_input = False
        # A pipe can be read only once, and the two sides of a job mostly ask for the same files.
        self._var_file = functools.cache(read_file)
        self._file_queries = functools.lru_cache(maxsize=8)(
            lambda job: file_queries(JobInput.FromString(job))
        )
        self.disks = Disks(args)
        self.folders_read: list[str] = []
        self.settings_used: dict[str, JobSettings] = {}  # as they came out, by the job file's name
        self.lookups = Lookups(self.disks, stand_ins)

    def load(self, path: str, successor: str = "-", disk: Disk | None = None) -> JobInput:
        """Reads one job. If no `[[jobs]]` table matches it, those of its `successor` apply.

        Raises InvalidInputError if the job needs a file that may not be read.
        """
        disk = disk or self.disks.for_files(path)
        if (settings := self.settings(path)) == self.settings("-"):
            settings = self.settings(successor)
        name = "<stdin>" if path == "-" else display_name(path)

        def read(var_file: str) -> bytes | None:
            return self._var_file(real) if os.path.exists(real := disk.resolve(var_file)) else None

        try:
            data = self._standard_input() if path == "-" else read_file(disk.resolve(path))
            settings = with_those_that_apply(settings, data, read, stand_ins=self._uses_stand_ins)
            values = self.values(disk, [*settings.var_files, *self._args.var_file])
        except OutOfBoundsError as error:
            raise InvalidInputError([unreadable(error, name)]) from None
        own = path if path != "-" and os.path.isfile(path) else None
        source = JobSource(disk, own, name, data, values)
        job, refusals = self.from_source(source, settings, lambda: disk.is_public(self.config.file))
        if refusals:
            raise InvalidInputError(refusals)
        return job

    def values(self, disk: Disk, var_files: Sequence[str]) -> list[File]:
        return [
            File(
                name=display_name(path),
                data=self._var_file(disk.resolve(path)),
                public=disk.is_public(path),
            )
            for path in var_files
        ]

    def settings(self, path: str) -> JobSettings:
        return self.config.for_no_file() if path == "-" else self.config.for_job(path)

    def nodes(self, settings: JobSettings) -> int:
        return int(self._args.nodes or settings.nodes)

    def from_source(
        self, source: JobSource, settings: JobSettings, has_public_settings: Callable[[], bool]
    ) -> LoadedJob:
        job, data = JobInput(), source.data
        job.file.name, job.file.data = source.name, data
        job.file.variable_files.extend(source.values)
        declared = {k: v for k, v in self._variables.items() if may_declare(data, k)}
        self._unused -= declared.keys()
        shared = {k: v for k, v in settings.shared_variables.items() if may_declare(data, k)}
        configured = settings.variables | shared
        add_variables(job.file, configured | declared, self.environment_variables)
        if self._uses_stand_ins:
            job.file.stand_ins.CopyFrom(settings.stand_ins())
        if settings.other_directories:
            settings = replace(settings, working_directory=self._best_folder(job, source, settings))
        self.settings_used[source.name] = settings
        refused = self.add_files(job, source.side, settings.working_directory)

        public = {name for name in self.config.public_vars if may_declare(data, name)}
        if configured and has_public_settings():
            public |= configured.keys() - declared.keys()
        job.file.public_variables.extend(sorted(public))
        if source.path:
            mark_job_file(job.file, source.side.is_public_job(source.path), source.side)
        if refused:
            reply = self.backend.call("ParseJob", ParseJobRequest(job=job))
            refused = {k: v for k, v in refused.items() if k not in reply.stand_ins.files}
        return LoadedJob(job, self.refusals(job, refused))

    def _best_folder(self, job: JobInput, source: JobSource, settings: JobSettings) -> str:
        """The first working directory that has all of the job's files, or else the most of them."""
        found: dict[str, int] = {}
        for folder in (settings.working_directory, *settings.other_directories):
            trial, lookups = copy(job), Lookups(self.disks, offers_stand_ins=False)
            watched = Watched(source.side.folder(folder), lookups, source.name)
            looks_for_files = gather_files(trial, watched, self.file_queries)
            if not looks_for_files or (trial.file.files and not lookups.missing):
                return folder
            found[folder] = len(trial.file.files)
        return max(found, key=found.__getitem__)

    def add_files(self, job: JobInput, side: SideFiles, working_directory: str) -> dict[str, str]:
        """Adds what the job's file functions read. Returns the refused paths, with the causes."""
        folder = side.folder(working_directory)
        watched = Watched(folder, self.lookups, job.file.name)
        if gather_files(job, watched, self.file_queries):
            self.folders_read.append(folder.absolute())
        for file in job.file.files:
            file.public = folder.is_public(file.name)
        return watched.refused

    def refusals(self, job: JobInput, refused: dict[str, str]) -> list[Diagnostic]:
        shows_all = getattr(self._args, "show_secrets", False)
        errors = (
            OSError(errno.EACCES, cause, path if shows_all else shown_path(path, job.file))
            for path, cause in refused.items()
        )
        return [unreadable(error, job.file.name) for error in errors]

    def refuse_unused_variables(self) -> None:
        if self._unused:
            names = ", ".join(sorted(self._unused))
            raise UsageError(
                f"-var sets {display_name(names)}, but no job declares such a variable"
            )

    def _standard_input(self) -> bytes:
        if self._read_standard_input:
            raise UsageError("standard input can be only one of the files")
        self._read_standard_input = True
        return sys.stdin.buffer.read(READ_LIMIT)

    def file_queries(self, job: JobInput) -> list[FileQuery]:
        """What the job's file functions look for. Versions that are alike share one answer."""
        nameless = copy(job)
        nameless.file.name = ""
        for values in nameless.file.variable_files:
            values.name, values.public = "", False
        return self._file_queries(nameless.SerializeToString(deterministic=True))
