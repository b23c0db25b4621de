"""Limits the HTTP connections that carry no call. uvicorn sets no time limit for headers."""

import asyncio
import socket
from collections import Counter
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

_MOST_WITHOUT_CALL = 256


class Lobby:
    """The connections that have no call. It closes one that stays too long, or is one too many."""

    def __init__(self, idle_timeout: float) -> None:
        self._idle_timeout = idle_timeout
        self._timers: dict[Connection, asyncio.TimerHandle] = {}  # in the order of entering

    def enter(self, connection: "Connection") -> None:
        if connection in self._timers or connection not in connection.connections:
            return
        if len(self._timers) >= _MOST_WITHOUT_CALL:
            by_host = Counter(one.host for one in self._timers)
            self._close(max(self._timers, key=lambda one: by_host[one.host]))
        timer = connection.loop.call_later(self._idle_timeout, self._close, connection)
        self._timers[connection] = timer

    def leave(self, connection: "Connection") -> None:
        if timer := self._timers.pop(connection, None):
            timer.cancel()

    def _close(self, connection: "Connection") -> None:
        self.leave(connection)
        connection.transport.abort()


class Connection(H11Protocol):
    """uvicorn's HTTP/1.1 connection. Each of its requests finds it in the state of its scope."""

    def __init__(self, lobby: Lobby, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._lobby = lobby
        self.app_state = {"connection": self}

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        # Otherwise each reply's body would wait some 40 ms for its headers to be acknowledged.
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.host, port = self.client or ("", 0)
        # As gRPC writes it, so that a host is one caller over both protocols.
        address = f"ipv6:%5B{self.host}%5D" if ":" in self.host else f"ipv4:{self.host}"
        self.peer = f"{address}:{port}"
        tls = transport.get_extra_info("ssl_object")
        self.client_certificate: bytes = (tls and tls.getpeercert(binary_form=True)) or b""
        self.has_no_call()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._lobby.leave(self)

    def has_call(self) -> None:
        self._lobby.leave(self)

    def has_no_call(self) -> None:
        self._lobby.enter(self)
