"""What meshplan.toml says, in the form that the commands use."""

import functools
import os
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from meshplan.v1.input_pb2 import Masking, Target
from meshplan.v1.report_pb2 import Suppression

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class JobRule(NamedTuple):
    """One `[[jobs]]` table."""

    files: Sequence[str]
    var_files: Sequence[str] = ()
    vars: Mapping[str, str] = {}
    working_directory: str | None = None
    nodes: int | None = None
    apart: bool | None = None
    stand_in_vars: Sequence[str] = ()
    stand_in_files: Sequence[str] = ()
    template: str = ""


class Environment(NamedTuple):
    """One `[environments.NAME]` table. Its target is complete."""

    target: Target
    consul_datacenters: Mapping[str, str]
    jobs: Sequence[JobRule]
    files: Sequence[str] = ("**",)
    exclude: Sequence[str] = ()
    var_files: Sequence[str] = ()
    vars: Mapping[str, str] = {}


@dataclass
class JobSettings:
    """For one job file. Paths are relative to the working directory, or absolute."""

    var_files: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    working_directory: str = "."
    nodes: int = 0
    apart: bool = False
    stand_in_vars: list[str] = field(default_factory=list)
    stand_in_files: list[str] = field(default_factory=list)
    template: str = ""
    shared_variables: Mapping[str, str] = field(default_factory=dict)  # for a job that declares one
    optional_var_files: list[str] = field(default_factory=list)  # stood in for where missing


@dataclass
class Config:
    file: str = ""
    folder: str = "."  # what its paths are relative to
    paths: Sequence[str] = ()
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    fail_on: str = "error"
    former_fail_on: str = ""  # the old side's, if the change edits it; it holds as well
    fail_on_broken: str = "any"
    preserve_counts: bool = False
    outside_services: Sequence[str] = ()
    consul_domains: Sequence[str] = ()
    consul_config_entries: Sequence[str] = ()
    target: Target = field(default_factory=Target)
    consul_datacenters: Mapping[str, str] = field(default_factory=dict)
    masking: Masking = field(default_factory=Masking)
    public_vars: Sequence[str] = ()
    suppressions: Sequence[Suppression] = ()
    jobs: Sequence[JobRule] = ()
    environments: Mapping[str, Environment] = field(default_factory=dict)
    environment: str = ""  # the one that these settings are for

    def environments_of(self, path: str) -> list[str]:
        inside = self._inside(path) if self.environments else ""
        return [
            name
            for name, one in self.environments.items()
            if _matches(one.files, inside) and not _matches(one.exclude, inside)
        ]

    def in_environment(self, name: str) -> "Config":
        """The name is empty for the jobs that are in none."""
        if not name:
            return self
        own = self.environments[name]
        return replace(
            self,
            environment=name,
            target=own.target,
            consul_datacenters=own.consul_datacenters,
            jobs=[*self.jobs, JobRule(own.files, own.var_files), *own.jobs],
        )

    def includes(self, path: str) -> bool:
        return bool(self.include) and _matches(self.include, self._inside(path))

    def resolve(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.folder, os.path.expanduser(path)))

    def excludes(self, path: str) -> bool:
        return bool(self.exclude) and _matches(self.exclude, self._inside(path))

    def for_job(self, path: str, working_directory: str = ".") -> JobSettings:
        """Every rule that matches applies, in order."""
        settings = self.for_no_file()
        settings.working_directory = working_directory
        inside = self._inside(path) if self.jobs else ""
        folder, file_name = posixpath.split(inside)
        name = short_name(file_name)

        def filled(template: str) -> str:
            return self.resolve(template.replace("{dir}", folder or ".").replace("{name}", name))

        optional: list[str] = []
        for rule in self.jobs:
            if _matches(rule.files, inside):
                settings.var_files += map(filled, rule.var_files)
                settings.variables |= rule.vars
                settings.nodes = rule.nodes or settings.nodes
                if rule.working_directory is not None:
                    settings.working_directory = filled(rule.working_directory)
                settings.apart = settings.apart if rule.apart is None else rule.apart
                settings.template = rule.template or settings.template
                settings.stand_in_vars += rule.stand_in_vars
                settings.stand_in_files += map(posixpath.normpath, rule.stand_in_files)
                optional += map(filled, rule.stand_in_files)
        if optional:
            settings.optional_var_files = [
                one for one in settings.var_files if any(fnmatchcase(one, o) for o in optional)
            ]
        return settings

    def for_no_file(self) -> JobSettings:
        own = self.environments.get(self.environment)
        return JobSettings(shared_variables=own.vars if own else {})

    def _inside(self, path: str) -> str:
        return os.path.relpath(path, self.folder).replace(os.sep, "/")


def short_name(file_name: str) -> str:
    """What `{name}` stands for."""
    return re.sub(r"(\.nomad)?(\.hcl|\.json)?$", "", file_name, count=1)


def _matches(patterns: Sequence[str], path: str) -> bool:
    return any(_compiled(pattern).fullmatch(path) for pattern in patterns)


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """As in .gitignore: one with no slash matches at any depth, and a folder all that it holds."""
    pattern = re.sub(r"\*{3,}", "**", pattern).rstrip("/")
    anywhere = "" if "/" in pattern else _WILDCARDS["**/"]
    pieces = re.split(r"(\*\*/|\*\*|\*|\?)", pattern.removeprefix("./").lstrip("/"))
    body = "".join(_WILDCARDS.get(piece) or re.escape(piece) for piece in pieces)
    return re.compile(f"{anywhere}{body}(?:/.*)?", re.DOTALL)
