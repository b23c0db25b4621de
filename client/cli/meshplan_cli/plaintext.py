"""The flag that lets the command send a token without TLS, on any of its connections."""

import argparse
import os

from meshplan_cli.exits import UsageError
from meshplan_server.base.plaintext import FLAG, VARIABLE

_TRUE, _FALSE = ("1", "t", "true"), ("0", "f", "false")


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
