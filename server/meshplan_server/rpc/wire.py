"""What the one path of a call needs from the protocol that carries the call."""

from collections.abc import Callable, Sequence
from typing import NamedTuple


class Wire(NamedTuple):
    """The connection of one call, over gRPC or over HTTP."""

    protocol: str  # "grpc" or "http"
    headers: Sequence[tuple[str, str]]  # with names in lower case
    peer: str  # as gRPC writes it, such as "ipv4:127.0.0.1:40222"
    client_certificate: bytes  # in DER; empty if the server asked for none
    # Ends the call with a status code's name and a message. Any thread may call it.
    cut: Callable[[str, str], None]

    def values_of(self, header: str) -> list[str]:
        return [value for name, value in self.headers if name == header]

    def last_value_of(self, header: str) -> str:
        return ["", *self.values_of(header)][-1]
