"""Gives a worker the cluster that `--live` reads, and reports how the reading goes."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from meshplan_server.api.served import Caller, ServedCluster
from meshplan_server.reader import endpoints
from meshplan_server.reader.errors import ReadError
from meshplan_server.reader.settings import Settings as ReaderSettings
from meshplan_server.rpc.counters import Counters
from meshplan_server.rpc.logs import Log
from meshplan_server.rpc.settings import Settings, StartError


class LiveCluster:
    def __init__(
        self, settings: Settings, counters: Counters, log: Log, on_readable: Callable[[bool], None]
    ) -> None:
        """Raises StartError. `on_readable` is called when reading starts or stops working."""
        self._counters, self._log, self._on_readable = counters, log, on_readable
        self._problem: str | None = None
        with _as_start_error():
            self._cluster = ServedCluster(_for_the_reader(settings), self._report)
        self.start, self.close = self._cluster.start, self._cluster.close

    def call(
        self,
        method: str,
        request: Any,
        nomad_token: str | None,
        while_waiting: Callable[[], AbstractContextManager[object]],
    ) -> Any:
        return self._cluster.call(method, request, Caller(nomad_token, while_waiting))

    def _report(self) -> None:
        status = self._cluster.status()
        self._counters.set(
            readable=not status.problem,
            read_at=status.read_at,
            index=status.index,
            nodes=status.nodes,
            allocations=status.allocations,
            jobs=status.jobs,
        )
        if status.problem == self._problem:
            return
        self._problem = status.problem
        self._on_readable(not status.problem)
        if status.problem:
            self._log.write("error", "cluster-unreadable", cause=status.problem)
        else:
            self._log.write("info", "cluster-readable", index=status.index, nodes=status.nodes)


def check_settings(settings: Settings) -> None:
    """Raises StartError if no worker could read with these settings. It makes no connection."""
    with _as_start_error():
        ServedCluster(_for_the_reader(settings), lambda: None).close()


def has_credentials(settings: Settings) -> bool:
    """Whether the server shows its cluster a token, a login or a certificate of its own."""
    given = _for_the_reader(settings)
    with _as_start_error():
        sources = [endpoints.nomad(given), endpoints.consul(given)]
        sources += [endpoints.vault(given)] if given.with_vault else []
    return any(
        source.has_token
        or "Authorization" in source.headers
        or given.environ.get(f"{source.product.upper()}_CLIENT_CERT")
        for source in sources
    )


def _for_the_reader(settings: Settings) -> ReaderSettings:
    return ReaderSettings(
        environ=os.environ,
        nomad_token_file=str(settings.nomad_token_file or ""),
        timeout=settings.read_timeout,
        allow_plaintext_token=settings.allow_plaintext_token,
    )


@contextmanager
def _as_start_error() -> Iterator[None]:
    try:
        yield
    except ReadError as error:
        raise StartError(str(error)) from None
