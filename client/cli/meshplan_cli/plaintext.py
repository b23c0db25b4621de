"""The one switch that lets the command send a token without TLS, on any of its connections."""

import argparse
import os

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


def is_allowed(args: argparse.Namespace) -> bool:
    """Whether the flag is given, or the variable is true as Nomad and Consul spell that."""
    text = os.environ.get(VARIABLE, "").lower()
    if text and text not in _TRUE + _FALSE and not args.allow_plaintext_token:
        raise UsageError(f"{VARIABLE} must be true or false")
    return args.allow_plaintext_token or text in _TRUE
