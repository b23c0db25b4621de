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
from meshplan.v1.input_pb2 import Masking, Target
from meshplan.v1.report_pb2 import Suppression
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
    jobs: "Sequence[schema.JobRule]"


@dataclass
class JobSettings:
    """One job file's settings. Its paths are absolute, or relative to the working directory."""

    var_files: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    working_directory: str = "."
    nodes: int = 0
    apart: bool = False
    stand_in_vars: list[str] = field(default_factory=list)
    stand_in_files: list[str] = field(default_factory=list)
    template: str = ""
    shared_variables: Mapping[str, str] = field(default_factory=dict)  # given only if declared
    optional_var_files: list[str] = field(default_factory=list)  # a missing one gets stand-ins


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
            if _matches(own.table.files, inside) and not _matches(own.table.exclude, inside)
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
            jobs=[*self.jobs, *own.jobs],
        )

    def includes(self, path: str) -> bool:
        return bool(self.include) and _matches(self.include, self._inside(path))

    def resolve(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.folder, os.path.expanduser(path)))

    def excludes(self, path: str) -> bool:
        return bool(self.exclude) and _matches(self.exclude, self._inside(path))

    def for_job(self, path: str, working_directory: str = ".") -> JobSettings:
        """The settings of a job file: every `[[jobs]]` table that matches applies, in order."""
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
        settings.optional_var_files = [
            one for one in settings.var_files if any(fnmatchcase(one, o) for o in optional)
        ]
        return settings

    def for_no_file(self) -> JobSettings:
        own = self.environments.get(self.environment)
        return JobSettings(shared_variables=own.table.vars if own else {})

    def _inside(self, path: str) -> str:
        return os.path.relpath(path, self.folder).replace(os.sep, "/")


def short_name(file_name: str) -> str:
    """The file's name without its suffixes, which is what `{name}` stands for."""
    return re.sub(r"(\.nomad)?(\.hcl|\.json)?$", "", file_name, count=1)


def _matches(patterns: Sequence[str], path: str) -> bool:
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
