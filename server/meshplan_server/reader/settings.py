"""What the reader is told by whoever runs it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import httpx

if TYPE_CHECKING:
    from meshplan_server.reader.connections import Connections

Environment = Mapping[str, str]


def _ignore(_: str) -> None:
    pass


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A text that is left empty is taken from the variable that each product's command reads."""

    environ: Environment = field(repr=False)  # tokens and TLS settings come only from here
    nomad_address: str = ""
    consul_address: str = ""
    nomad_token_file: str = ""  # it replaces NOMAD_TOKEN, and is read for each reading
    # The Nomad token that came with a call to a server. It replaces the server's own.
    callers_token: str | None = field(default=None, repr=False)
    timeout: float = 30.0  # in seconds, for each answer
    allow_plaintext_token: bool = False
    with_consul: bool = False  # whether Consul's config entries and the names of keys are read
    with_fit: bool = True  # whether each node and its load are read
    replies: str = ""  # a folder of saved replies that stands in for the cluster
    save_replies: str = ""  # a folder in which to save the replies
    show_progress: Callable[[str], None] = _ignore
    warn: Callable[[str], None] = _ignore
    connections: Connections | None = None  # to be shared; otherwise each reading has its own
    transport: httpx.BaseTransport | None = None  # replaces the network

    @property
    def with_vault(self) -> bool:
        """Whether there is a Vault to ask, should a job use one."""
        if self.replies:
            return os.path.isdir(os.path.join(self.replies, "vault"))
        return bool(self.environ.get("VAULT_ADDR"))
