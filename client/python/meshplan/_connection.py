"""What the two clients share: how to connect, when to try again, and what an error means."""

from __future__ import annotations

import copy
import math
import random
import re
import time
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import grpc
from google.protobuf.any_pb2 import Any as AnyMessage
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from meshplan._addresses import PlaintextTokenError, is_local_target
from meshplan._errors import InvalidInputError, MeshplanError, ServiceError
from meshplan._files import StrPath
from meshplan.v1.diagnostic_pb2 import InvalidInput
from meshplan.v1.plan_service_pb2_grpc import PlanServiceStub

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 2.0
_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.lb_policy_name", "round_robin"),
    # gRPC's own second would outlast most of the retries.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 5000),
    # A frozen server keeps its connections open. Only a ping tells it from a slow one.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 5000),
    ("grpc.http2.ping_timeout_ms", 5000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
]
# A proxy from the environment would carry a call to this machine, and its token, somewhere else.
_NO_PROXY = [("grpc.enable_http_proxy", 0), ("grpc.address_http_proxy_enabled_addresses", "")]
# A request far over the server's limit is refused by gRPC itself, in words that name no setting.
_TOO_LARGE = re.compile(r"SERVER: Received message larger than max \((?P<bytes>\d+) vs")
_DETAILS_FIELD = 3  # of google.rpc.Status


@dataclass(frozen=True, kw_only=True)
class TLS:
    """Paths of PEM files. With no `ca`, gRPC's usual authorities are trusted."""

    ca: StrPath | None = None
    cert: StrPath | None = None
    key: StrPath | None = None
    server_name: str | None = None  # the name in the server's certificate, if not the address's

    def __post_init__(self) -> None:
        if bool(self.cert) != bool(self.key):
            raise ValueError("a client certificate and its key go together")


class Connection:
    _grpc: ModuleType  # grpc or grpc.aio

    def __init__(
        self,
        address: str,
        *,
        timeout: float = 60.0,
        retries: int = 4,
        tls: TLS | None = None,
        token: str | None = None,
        nomad_token: str | None = None,
        allow_plaintext_token: bool = False,
    ) -> None:
        """Connects on the first call. `address` is HOST:PORT or any gRPC target.

        `timeout` is a call's deadline in seconds, and includes its `retries`.

        `token` admits the caller to the server. `nomad_token` is the one with which a live server
        reads Nomad for these calls; with None, it reads with its own.

        Without `tls`, a token is sent only to loopback or a Unix socket. Any other address raises
        ValueError, unless `allow_plaintext_token` says that something else encrypts the connection.
        """
        is_local = is_local_target(address)
        self._may_send_tokens = tls is not None or is_local or allow_plaintext_token
        self._headers: dict[str, str] = {}
        if token is not None:
            self._headers["authorization"] = f"Bearer {self._sendable(token, 'a token')}"
        if nomad_token is not None:
            self._set_nomad_token(nomad_token)
        options = [*_CHANNEL_OPTIONS, *(_NO_PROXY if is_local else ())]
        self._timeout, self._retries = timeout, retries
        if tls is None:
            self._channel = self._grpc.insecure_channel(address, options)
        else:
            files = (Path(one).read_bytes() if one else None for one in (tls.ca, tls.key, tls.cert))
            name = [("grpc.ssl_target_name_override", tls.server_name)] if tls.server_name else []
            self._channel = self._grpc.secure_channel(
                address, grpc.ssl_channel_credentials(*files), [*options, *name]
            )
        self._stub = PlanServiceStub(self._channel)
        self._owns_channel = True

    def with_nomad_token(self, nomad_token: str) -> Self:
        """A client that shares this one's connection, and whose calls bring this Nomad token.

        It costs next to nothing, so make one for each person that a service acts for. Closing it
        leaves the connection open. None or an empty token raises ValueError, since the server
        would read with its own.
        """
        client = copy.copy(self)
        client._owns_channel = False
        client._set_nomad_token(nomad_token)
        return client

    def _set_nomad_token(self, nomad_token: str) -> None:
        header = {"x-nomad-token": self._sendable(nomad_token, "a Nomad token")}
        self._headers = self._headers | header  # a new dict, since copies share the old one

    def _sendable(self, token: str | None, name: str) -> str:
        """The token without the space around it. Raises ValueError if it may not be sent."""
        word = (token or "").strip()
        if not re.fullmatch(r"[!-~]+", word):
            raise ValueError(f"{name} is one word of ASCII")
        if not self._may_send_tokens:
            raise PlaintextTokenError(
                f"{name} is not sent to another machine without TLS: give tls=TLS(), or"
                " allow_plaintext_token=True if something else encrypts the connection"
            )
        return word

    def _attempts(self, method: str, timeout: float | None) -> Attempts:
        seconds = self._timeout if timeout is None else timeout
        metadata = tuple(self._headers.items())
        return Attempts(getattr(self._stub, method), metadata, seconds, self._retries)


class Attempts:
    """The tries of one call. No method has side effects, so any can be repeated."""

    def __init__(self, method: Any, metadata: object, seconds: float, retries: int) -> None:
        self._method, self._metadata = method, metadata
        self._deadline = time.monotonic() + seconds
        self._pause = _FIRST_PAUSE_SECONDS
        self.retries_left = retries

    def start(self, request: object) -> Any:
        seconds = self._deadline - time.monotonic()
        return self._method(request, timeout=seconds, metadata=self._metadata)

    def pause_after(self, error: grpc.RpcError) -> float:
        """How long to wait before the next try. Raises the client's error if there is none."""
        pause = self._pause * random.uniform(0.8, 1.2)
        if (
            not _may_pass(error)
            or self.retries_left <= 0
            or time.monotonic() + pause >= self._deadline
        ):
            raise _decoded(error) from error
        self.retries_left -= 1
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
        return pause


def _may_pass(error: Any) -> bool:
    """A server that stops cancels the calls that have arrived and are not yet begun."""
    if error.code() == grpc.StatusCode.CANCELLED:
        return not (error.details() or "").startswith(("Channel closed", "Locally cancelled"))
    return bool(error.code() == grpc.StatusCode.UNAVAILABLE)


def _decoded(error: Any) -> MeshplanError:
    for name, value in error.trailing_metadata() or ():
        if name == "grpc-status-details-bin":
            for detail in _status_details(value):
                if detail.Unpack(invalid := InvalidInput()):
                    return InvalidInputError(invalid.diagnostics, invalid.omitted)
    message = error.details() or ""
    if too_large := _TOO_LARGE.search(message):
        mib = math.ceil(int(too_large["bytes"]) / 2**20)
        message = f"the request is too large: raise the server's --max-message-mib to {mib} or more"
    return ServiceError(error.code().name, message)


def _status_details(status: bytes) -> list[AnyMessage]:
    """The details of a google.rpc.Status, read without the package that has its schema."""
    fields: Any = UnknownFieldSet(Empty.FromString(status))  # its stubs omit that it is iterable
    return [AnyMessage.FromString(one.data) for one in fields if one.field_number == _DETAILS_FIELD]
