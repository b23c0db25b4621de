"""The one switch that lets the command send a token without TLS, on any of its connections."""

import argparse
from collections.abc import Mapping

from meshplan_cli.exits import UsageError

FLAG, VARIABLE = "--allow-plaintext-token", "MESHPLAN_ALLOW_PLAINTEXT_TOKEN"
_TRUE, _FALSE = ("1", "t", "true"), ("0", "f", "false")


class PlaintextError(UsageError):
    def __init__(self, credential: str, receiver: str, how_to_use_tls: str) -> None:
        super().__init__(
            f"{credential} was not sent to {receiver}, since without TLS anyone on the way could"
            f" read it. To use TLS, {how_to_use_tls}. If something else encrypts the connection,"
            f" give {FLAG} or set {VARIABLE}=true."
        )


def add_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        FLAG,
        action="store_true",
        help=f"send tokens and logins to other machines without TLS; or set {VARIABLE}=true",
    )


def switch(environ: Mapping[str, str], name: str, *, default: bool = False) -> bool:
    """Reads a variable that is true or false, as Nomad and Consul spell those."""
    text = environ.get(name, "").lower()
    if text and text not in _TRUE + _FALSE:
        raise UsageError(f"{name} must be true or false")
    return text in _TRUE if text else default
