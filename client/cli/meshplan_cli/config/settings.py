"""What meshplan.toml says, in the form that the commands use.

A run with no meshplan.toml needs only the defaults here, and does not import msgspec.
"""

import functools
import os
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from meshplan.v1.diagnostic_pb2 import Severity
from meshplan.v1.input_pb2 import Masking, StandIns, Target
from meshplan.v1.report_pb2 import Suppression
from meshplan.v1.route_pb2 import TraefikSettings
from meshplan_server.base.patterns import compile_re2

if TYPE_CHECKING:
    from meshplan_cli.config import schema

    Text = str  # once it is read, it is a string like any other
else:

    class Text(str):
        """A string that is not blank. The spaces around it are dropped when the file is read."""


# The wildcards of a pattern, as regular expressions.
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class Environment(NamedTuple):
    """One `[environments.NAME]` table, with what it takes from the rest of the file."""

    table: "schema.Environment"
    target: Target
    consul_datacenters: Mapping[str, str]
    traefik: TraefikSettings
    jobs: "Sequence[schema.JobRule]"


@dataclass
class JobSettings:
    """One job file's settings. Its paths are absolute, or relative to the working directory."""

    var_files: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    working_directory: str = "."
    nodes: int = 0
    other_directories: list[str] = field(default_factory=list)  # tried if they hold more files
    apart: bool = False
    variant: str = ""
    stand_in_vars: list[str] = field(default_factory=list)
    stand_in_files: list[str] = field(default_factory=list)
    stand_in_undeclared: bool = False
    template: str = ""
    possible_templates: list[str] = field(default_factory=list)
    shared_variables: Mapping[str, str] = field(default_factory=dict)  # given only if declared
    # These three name some of the `var_files`.
    stand_in_var_files: list[str] = field(default_factory=list)  # a missing one gets stand-ins
    optional_var_files: list[str] = field(default_factory=list)  # a missing one is left out
    shared_var_files: list[str] = field(default_factory=list)  # also if it is for other jobs

    def stand_ins(self) -> StandIns:
        return StandIns(
            variables=self.stand_in_vars,
            files=self.stand_in_files,
            undeclared=self.stand_in_undeclared,
            template=self.template,
            possible_templates=self.possible_templates,
        )


@dataclass
class PlainKeys:
    """The keys at the top of meshplan.toml that the commands use just as they are written."""

    paths: Sequence[Text] = ()
    include: Sequence[Text] = ()
    exclude: Sequence[Text] = ()
    fail_on: Literal["change", "replace", "warning", "error", "never"] = "error"
    fail_on_broken: Literal["any", "touched"] = "any"
    strict: bool = False
    preserve_counts: bool = False
    outside_services: Sequence[Text] = ()
    consul_domains: Sequence[Text] = ()
    consul_config_entries: Sequence[Text] = ()


@dataclass
class Config(PlainKeys):
    """All the settings of a meshplan.toml. `Config()` holds the defaults."""

    file: str = ""
    folder: str = "."  # what its paths are relative to
    former_fail_on: str = ""  # the old side's, if the change edits it; it holds as well
    target: Target = field(default_factory=Target)
    consul_datacenters: Mapping[str, str] = field(default_factory=dict)
    traefik: TraefikSettings = field(default_factory=TraefikSettings)
    masking: Masking = field(default_factory=Masking)
    public_vars: Sequence[str] = ()
    severities: Mapping[str, Severity.ValueType] = field(default_factory=dict)  # by finding code
    suppressions: Sequence[Suppression] = ()
    jobs: "Sequence[schema.JobRule]" = ()
    environments: Mapping[str, Environment] = field(default_factory=dict)
    environment: str = ""  # the one that these settings are for

    def environments_of(self, path: str) -> list[str]:
        inside = self._inside(path) if self.environments else ""
        return [
            name
            for name, own in self.environments.items()
            if matches(own.table.files, inside) and not matches(own.table.exclude, inside)
        ]

    def in_environment(self, name: str) -> "Config":
        """The settings of an environment. The name is empty for the jobs that are in none."""
        if not name:
            return self
        own = self.environments[name]
        return replace(
            self,
            environment=name,
            target=own.target,
            consul_datacenters=own.consul_datacenters,
            traefik=own.traefik,
            jobs=[*self.jobs, *own.jobs],
        )

    def includes(self, path: str) -> bool:
        return bool(self.include) and matches(self.include, self._inside(path))

    def resolve(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.folder, os.path.expanduser(path)))

    def excludes(self, path: str) -> bool:
        return bool(self.exclude) and matches(self.exclude, self._inside(path))

    def for_job(self, path: str, working_directory: str = ".") -> JobSettings:
        """The settings of a job file: every `[[jobs]]` table that matches applies, in order."""
        settings = self.for_no_file()
        settings.working_directory = working_directory
        inside = self._inside(path) if self.jobs else ""

        def filled(template: str) -> str:
            return self.resolve(path_for(inside, template))

        unknown: list[str] = []
        for rule in self.jobs:
            if matches(rule.files, inside) and not matches(rule.exclude, inside):
                settings.var_files += map(filled, (*rule.var_files, *rule.optional_var_files))
                settings.optional_var_files += map(filled, rule.optional_var_files)
                shared = (one for one in rule.optional_var_files if "{name}" not in one)
                settings.shared_var_files += map(filled, shared)
                settings.variables |= rule.vars
                settings.nodes = rule.nodes or settings.nodes
                if rule.working_directory is not None:
                    folders = map(filled, rule.working_directory)
                    settings.working_directory, *settings.other_directories = folders
                settings.variant = settings.variant if rule.variant is None else rule.variant
                settings.apart = settings.apart if rule.apart is None else rule.apart
                if rule.stand_in_undeclared is not None:
                    settings.stand_in_undeclared = rule.stand_in_undeclared
                if isinstance(rule.template, str):
                    settings.template = rule.template
                elif rule.template is not None:
                    settings.template = ""
                    settings.possible_templates += rule.template
                settings.stand_in_vars += rule.stand_in_vars
                settings.stand_in_files += map(posixpath.normpath, rule.stand_in_files)
                unknown += map(filled, rule.stand_in_files)
        settings.stand_in_var_files = [
            one for one in settings.var_files if any(fnmatchcase(one, o) for o in unknown)
        ]
        return settings

    def for_no_file(self) -> JobSettings:
        own = self.environments.get(self.environment)
        return JobSettings(shared_variables=own.table.vars if own else {})

    def _inside(self, path: str) -> str:
        return os.path.relpath(path, self.folder).replace(os.sep, "/")


def path_for(job: str, template: str) -> str:
    """A path of `[[jobs]]`, with `{dir}` and `{name}` filled in for one job file."""
    folder, file_name = posixpath.split(job)
    return template.replace("{dir}", folder or ".").replace("{name}", short_name(file_name))


def short_name(file_name: str) -> str:
    """The file's name without its suffixes, which is what `{name}` stands for."""
    return re.sub(r"(\.nomad)?(\.hcl|\.json)?$", "", file_name, count=1)


def matches(patterns: Sequence[str], path: str) -> bool:
    valid_unicode = path.encode(errors="replace").decode()  # RE2 takes nothing else
    return any(_compiled(pattern).fullmatch(valid_unicode) for pattern in patterns)


@functools.cache
def _compiled(pattern: str) -> Any:
    """A pattern's expression in RE2. Only `*` and `?` are special in a pattern.

    RE2 never backtracks, so a pattern with many stars is as quick as any other.
    """
    pattern = re.sub(r"\*{3,}", "**", pattern).rstrip("/")
    anywhere = "" if "/" in pattern else _WILDCARDS["**/"]
    pieces = re.split(r"(\*\*/|\*\*|\*|\?)", pattern.removeprefix("./").lstrip("/"))
    body = "".join(_WILDCARDS.get(piece) or re.escape(piece) for piece in pieces)
    return compile_re2(f"(?s){anywhere}{body}(?:/.*)?")
