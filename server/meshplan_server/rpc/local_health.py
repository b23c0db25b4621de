"""Tells `serve --check` the health of a server with TLS, for which it has no client's credentials.

The answer comes from a socket in Linux's abstract namespace, which only this machine can reach.
"""

import socket
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from meshplan_server.rpc.counters import Counters
from meshplan_server.rpc.listening import Endpoint
from meshplan_server.rpc.settings import StartError

_SERVING, _NOT_SERVING = b"1", b"0"


def tell_health(endpoint: Endpoint, rows: Sequence[Counters], held: ExitStack) -> None:
    """Answers until `held` closes. The server is serving if all its workers are."""
    if sys.platform != "linux":
        return
    listener = held.enter_context(socket.socket(socket.AF_UNIX))
    try:
        listener.bind(_name(endpoint))
    except OSError as error:
        raise StartError(f"cannot listen for `serve --check`: {error.strerror}") from None
    listener.listen()

    def keep_answering() -> None:
        while listener.fileno() != -1:
            with suppress(OSError), listener.accept()[0] as asker:
                asker.send(_SERVING if all(row.get("serving") for row in rows) else _NOT_SERVING)

    threading.Thread(target=keep_answering, daemon=True).start()


def says_not_serving(endpoint: Endpoint, timeout: float) -> bool:
    """False if the server is not on this machine. Raises OSError if it does not answer."""
    if sys.platform != "linux":
        return False
    with socket.socket(socket.AF_UNIX) as asker, suppress(ConnectionRefusedError):
        asker.settimeout(timeout)
        asker.connect(_name(endpoint))
        return asker.recv(1) != _SERVING
    return False


def _name(endpoint: Endpoint) -> str:
    return f"\0meshplan health {endpoint.addresses[0]}"
