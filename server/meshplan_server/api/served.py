"""Answers live requests for other programs: whose token reads, and which status a failure has."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

from meshplan import ServiceError
from meshplan.v1.unread_pb2 import UNREAD_CAUSE_REFUSED
from meshplan_server.api.live import LiveMethods
from meshplan_server.base.problems import bad_input
from meshplan_server.reader import callers, endpoints
from meshplan_server.reader.connections import Connections
from meshplan_server.reader.errors import NoSuchPlaceError, PlaintextError, ReadError, UnreadError
from meshplan_server.reader.kept import KeptCluster, Status
from meshplan_server.reader.phrases import Phrase
from meshplan_server.reader.settings import Settings


@dataclass(frozen=True)
class Caller:
    nomad_token: str | None = None  # None: the server's own token is used
    # It wraps the time that the call spends waiting for Nomad or Consul.
    while_waiting: Callable[[], AbstractContextManager[object]] = nullcontext


class ServedCluster:
    """The cluster behind one worker of `meshplan serve --live`. Any thread may call it."""

    def __init__(self, settings: Settings, on_change: Callable[[], None]) -> None:
        """Raises ReadError if the settings are unusable. It makes no connection.

        `on_change` is called after each check of Nomad, which may have changed the status.
        """
        # Nomad sets NOMAD_NAMESPACE for a task, and that must not become the callers' default.
        environ = {
            key: value for key, value in settings.environ.items() if key != "NOMAD_NAMESPACE"
        }
        self._settings = _with_consul_if_named(
            replace(settings, environ=environ, connections=Connections())
        )
        endpoints.nomad(self._settings).load_tls()
        if self._settings.with_consul:
            endpoints.consul(self._settings).load_tls()
        if self._settings.with_vault:
            endpoints.vault(self._settings).load_tls()
        self._kept = KeptCluster(self._settings, on_change)

    def start(self) -> None:
        self._kept.start()

    def status(self) -> Status:
        return self._kept.status

    def close(self) -> None:
        self._kept.close()

    def call(self, method: str, request: Any, caller: Caller) -> Any:
        """Answers any method, as `METHODS` does. Raises InvalidInputError and ServiceError."""
        settings = replace(self._settings, callers_token=caller.nomad_token)
        live = LiveMethods(
            settings,
            self._kept,
            is_private=lambda: not callers.has_own_rights(settings),
            while_waiting=caller.while_waiting,
        )

        def is_denied(error: UnreadError) -> bool:
            """Whether the call lacks a right, as opposed to the server being unable to read."""
            has_token = caller.nomad_token is not None
            if has_token and _is_refusal(error):
                return True
            if not (_is_refusal(error) or (has_token and Phrase.NOT_AUTHENTICATED in error.answer)):
                self._kept.ask_for_a_check()  # so that the status tells of an outage at once
                return False
            with caller.while_waiting():
                return not self._kept.why_unreadable()

        return _answered(live, method, request, is_denied)


def call_in_process(method: str, request: Any) -> Any:
    """Reads the cluster that this process's variables name, for this call alone."""
    live = LiveMethods(_with_consul_if_named(Settings(environ=os.environ)))
    return _answered(live, method, request, _is_refusal)


def _with_consul_if_named(settings: Settings) -> Settings:
    return replace(settings, with_consul=bool(settings.environ.get("CONSUL_HTTP_ADDR")))


def _is_refusal(error: UnreadError) -> bool:
    return error.cause == UNREAD_CAUSE_REFUSED


def _answered(
    live: LiveMethods, method: str, request: Any, is_denied: Callable[[UnreadError], bool]
) -> Any:
    def replies() -> Iterator[Any]:
        with _statuses(is_denied):
            yield from live.call(method, request)

    if method == "PlanFleet":
        return replies()
    with _statuses(is_denied):
        return live.call(method, request)


@contextmanager
def _statuses(is_denied: Callable[[UnreadError], bool]) -> Iterator[None]:
    try:
        yield
    except NoSuchPlaceError as error:
        raise bad_input("target", "no-such-namespace", str(error)) from None
    except PlaintextError as error:
        raise ServiceError("FAILED_PRECONDITION", str(error)) from None
    except ReadError as error:
        is_final = isinstance(error, UnreadError) and is_denied(error)
        raise ServiceError("PERMISSION_DENIED" if is_final else "UNAVAILABLE", str(error)) from None
