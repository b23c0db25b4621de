"""The tables of meshplan.toml. Users keep these files, so keys are only ever added.

The keys at the top of the file that hold a plain value are declared in `settings.PlainKeys`.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

import msgspec

from meshplan_cli.config.settings import PlainKeys, Text

FORMAT_VERSION = 1

Count = Annotated[int, msgspec.Meta(ge=1, le=9_999_999)]
Language = Literal["terraform", "levant", "jinja", "go", "envsubst", "search-and-replace"]


class Duration(str):
    """A length of time as Nomad writes it, such as "1h"."""


class Release(str):
    """A program's version, which may be written as a number, as in `version = 3.1`."""


class Folders(tuple[str, ...]):
    """One folder, or a list of them."""


class Table(msgspec.Struct, forbid_unknown_fields=True):
    pass


class Identity(Table):
    aud: Sequence[str] = ()
    ttl: Duration | None = None
    env: bool | None = None
    file: bool | None = None


class Identities(Table):
    vault: Identity | None = None
    consul_service: Identity | None = None
    consul_task: Identity | None = None


class Target(Table):
    nomad_version: str | None = None
    enterprise: bool | None = None
    region: str | None = None
    namespace: str | None = None
    default_priority: Count | None = None
    max_priority: Count | None = None
    max_count: Count | None = None
    identities: Identities | None = None
    consul_datacenters: Mapping[str, Text] | None = None


class Traefik(Table):
    version: Release | None = None
    prefix: Text | None = None
    entry_points: Sequence[Text] | None = None


class Secrets(Table):
    key_patterns: Sequence[Text] = ()
    mask_all: bool = False
    public_vars: Sequence[Text] = ()


class JobRule(Table):
    """One `[[jobs]]` table."""

    files: Annotated[Sequence[Text], msgspec.Meta(min_length=1)]
    exclude: Sequence[Text] = ()
    var_files: Sequence[Text] = ()
    optional_var_files: Sequence[Text] = ()
    vars: Mapping[str, str] = {}
    working_directory: Folders | None = None
    nodes: Count | None = None
    apart: bool | None = None
    variant: str | None = None
    stand_in_vars: Sequence[Text] = ()
    stand_in_files: Sequence[Text] = ()
    stand_in_undeclared: bool | None = None
    template: Language | Sequence[Language] | None = None


class Environment(Table):
    files: Sequence[Text] = (Text("**"),)
    exclude: Sequence[Text] = ()
    var_files: Sequence[Text] = ()
    vars: Mapping[str, str] = {}
    target: Target = msgspec.field(default_factory=Target)
    traefik: Traefik = msgspec.field(default_factory=Traefik)
    jobs: Sequence[JobRule] = ()


class Suppress(Table):
    code: Text
    reason: Text
    namespace: str = ""
    job: str = ""
    group: str = ""


class Tables(Table):
    version: Count = FORMAT_VERSION
    target: Target = msgspec.field(default_factory=Target)
    traefik: Traefik = msgspec.field(default_factory=Traefik)
    secrets: Secrets = msgspec.field(default_factory=Secrets)
    severity: Mapping[str, Literal["warning", "error"]] = {}
    jobs: Sequence[JobRule] = ()
    suppress: Sequence[Suppress] = ()
    environments: Mapping[str, Environment] = {}


# The whole file: its tables and its plain keys.
File = msgspec.defstruct(
    "File",
    [(key.name, key.type, key.default) for key in dataclasses.fields(PlainKeys)],
    bases=(Tables,),
)
