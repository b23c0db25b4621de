"""Where requests go: to the planner in this process, or to a server."""

import argparse
import os
from typing import Any

import meshplan
from meshplan._addresses import PlaintextTokenError
from meshplan_cli import plaintext
from meshplan_cli.exits import UsageError
from meshplan_server.api.methods import METHODS, plan_fleet
from meshplan_server.api.token_files import tokens_in
from meshplan_server.base.plaintext import refusal


class Backend:
    """Either way, bad input raises InvalidInputError."""

    def __init__(self, args: argparse.Namespace) -> None:
        given = [name for name, value in vars(args).items() if value and name.startswith("server_")]
        if given and not args.server:
            raise UsageError(f"--{given[0].replace('_', '-')} needs --server")
        self._client = _connect(args) if args.server else None

    def call(self, method: str, request: Any) -> Any:
        """PlanFleet takes an iterable of requests and gives an iterator of replies."""
        if self._client:
            return self._client.call(method, request)
        if method == "PlanFleet":
            return plan_fleet(request, read_ahead=True)
        return METHODS[method](request)


def _connect(args: argparse.Namespace) -> "meshplan.Client":
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its own messages would repeat ours
    files = {"ca": args.server_ca, "cert": args.server_client_cert, "key": args.server_client_key}
    token = os.environ.get("MESHPLAN_SERVER_TOKEN") or None
    if args.server_token_file:
        token = _first_token(args.server_token_file)
    nomad_token = None
    if getattr(args, "send_nomad_token", False):
        nomad_token = os.environ.get("NOMAD_TOKEN", "").strip()
        if not nomad_token:
            raise UsageError("--send-nomad-token needs a token in NOMAD_TOKEN")
    try:
        return meshplan.Client(
            args.server,
            timeout=args.server_timeout or 60,
            tls=meshplan.TLS(**files) if args.server_tls or any(files.values()) else None,
            token=token,
            nomad_token=nomad_token,
            allow_plaintext_token=plaintext.is_allowed(args),
        )
    except PlaintextTokenError:
        receiver, fix = f"the server at {args.server}", "give --server-tls or --server-ca"
        raise UsageError(refusal("the token", receiver, fix)) from None
    except ValueError as error:
        raise UsageError(f"cannot call {args.server}: {error}") from None


def _first_token(path: str) -> str:
    with open(path, "rb") as file:
        try:
            return tokens_in(file.read())[0]
        except ValueError as error:
            raise UsageError(f"{path}: {error}") from None
