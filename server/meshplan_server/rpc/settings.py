"""The server's settings, from flags and MESHPLAN_* variables."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict


class StartError(Exception):
    """The server cannot start. The message says why."""


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="MESHPLAN_", env_ignore_empty=True, frozen=True, allow_inf_nan=False
    )

    listen: str = "127.0.0.1:50051"
    http_listen: str | None = None
    http_hosts: str = Field("", pattern=r"^[\w., -]*$")
    workers: int = Field(1, ge=1, le=256)
    max_calls: int = Field(64, ge=1, le=4096)
    max_message_mib: int = Field(64, ge=1, le=1024)
    call_timeout: float = Field(600, gt=0, le=86_400)
    idle_timeout: float = Field(60, gt=0, le=86_400)
    frozen_timeout: float = Field(10, gt=0, le=3600)
    live: bool = False
    nomad_token_file: Path | None = None
    read_timeout: float = Field(30, gt=0, le=86_400)
    allow_plaintext_token: bool = False
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None
    token_file: Path | None = None
    allow_unauthenticated: bool = False
    metrics_listen: str | None = None
    drain_delay: float = Field(0, ge=0, le=3600)
    grace: float = Field(10, ge=0, le=3600)
    log_level: Literal["info", "warning", "error"] = "info"

    @property
    def max_message_bytes(self) -> int:
        return self.max_message_mib * 2**20

    @property
    def http_host_names(self) -> list[str]:
        return self.http_hosts.lower().replace(",", " ").split()

    @model_validator(mode="after")
    def _has_what_goes_together(self) -> Self:
        if bool(self.tls_cert) != bool(self.tls_key):
            raise ValueError("--tls-cert and --tls-key go together")
        if self.tls_client_ca and not self.tls_cert:
            raise ValueError("--tls-client-ca needs --tls-cert and --tls-key")
        if self.nomad_token_file and not self.live:
            raise ValueError("--nomad-token-file needs --live")
        return self


def read_settings(flags: dict[str, Any]) -> Settings:
    """The settings from flags and variables. A flag that is not None wins over its variable."""
    given = {name: flags[name] for name in Settings.model_fields if flags.get(name) is not None}
    try:
        return Settings(**given)
    except ValidationError as error:
        problem = error.errors()[0]
        if not problem["loc"]:
            raise StartError(problem["msg"].removeprefix("Value error, ")) from None
        name = str(problem["loc"][0])
        source = f"--{name.replace('_', '-')}" if name in given else f"MESHPLAN_{name.upper()}"
        raise StartError(f"{source}: {problem['msg']}") from None
