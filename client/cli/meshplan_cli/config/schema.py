"""The format of meshplan.toml. Users keep these files, so keys are only ever added."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

from meshplan_server.schema import durations

FORMAT_VERSION = 1


def _duration(text: str) -> str:
    try:
        durations.parse(text)
    except ValueError:
        raise ValueError('it must be a duration such as "1h"') from None
    return text


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, pattern=r"^[^\x00]*$")]
Count = Annotated[int, Field(gt=0, lt=10**7)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Identity(Table):
    aud: list[str] = []
    ttl: Annotated[str, AfterValidator(_duration)] | None = None
    env: bool | None = None
    file: bool | None = None


class Identities(Table):
    vault: Identity | None = None
    consul_service: Identity | None = None
    consul_task: Identity | None = None


class Target(Table):
    nomad_version: str = ""
    enterprise: bool = False
    region: str = ""
    namespace: str = ""
    default_priority: Count | None = None
    max_priority: Count | None = None
    max_count: Count | None = None
    identities: Identities | None = None
    consul_datacenters: dict[str, Text] = {}


class Secrets(Table):
    key_patterns: list[Text] = []
    mask_all: bool = False


class Jobs(Table):
    files: list[Text] = Field(min_length=1)
    var_files: list[Text] = []
    vars: dict[str, str] = {}
    working_directory: Text | None = None
    nodes: Count | None = None


class Suppress(Table):
    code: Text
    reason: Text
    namespace: str = ""
    job: str = ""
    group: str = ""


class File(Table):
    version: int = Field(FORMAT_VERSION, ge=1)
    paths: list[Text] = []
    exclude: list[Text] = []
    fail_on: Literal["change", "replace", "warning", "error", "never"] = "error"
    preserve_counts: bool = False
    target: Target = Target()
    secrets: Secrets = Secrets()
    jobs: list[Jobs] = []
    suppress: list[Suppress] = []
