"""Where requests that set `live` go: to a server that reads the cluster, or to a reader here."""

import argparse
import os
from collections.abc import Iterable
from typing import Any

from meshplan._files import display_name
from meshplan.v1.diagnostic_pb2 import Assumption
from meshplan.v1.plan_service_pb2 import GetVersionRequest
from meshplan_cli import consul_knowledge, output
from meshplan_cli.backend import Backend
from meshplan_cli.exits import UsageError

_ONLY_FOR_READING_HERE = ("address", "consul", "consul_address", "replies", "save_replies")


class LiveBackend:
    """Decides once for a command whether the server reads the cluster, or this process does."""

    def __init__(self, args: argparse.Namespace, backend: Backend) -> None:
        self._args, self._backend = args, backend
        self.reads_here = not _is_read_by_the_server(args, backend)
        if args.send_nomad_token and self.reads_here:
            raise UsageError("--send-nomad-token is for a server that reads the cluster itself")
        if args.show_secrets and not (self.reads_here or args.send_nomad_token):
            output.complain(
                "warning: the server reads with its own token, and so withholds what only the"
                " cluster holds; --send-nomad-token has it read with yours"
            )

    def call(self, method: str, request: Any) -> Any:
        """As `Backend.call`, but the replies of PlanFleet come as a list."""
        if not self.reads_here:
            return _whole(method, self._backend.call(method, request))
        # A command that asks a live server loads no reader.
        from meshplan_cli.cluster_reading import reader_settings
        from meshplan_server.api.live import LiveMethods

        args = self._args
        with_consul = method != "AuditRegistrations" and consul_knowledge.goes_with_nomad(args)
        with reader_settings(args, with_consul=with_consul) as settings:
            live = LiveMethods(settings, send=self._backend.call if args.server else None)
            return _whole(method, live.call(method, request))

    def nomad_address(self) -> str:
        """The address that is read from here, without its login. Otherwise it is empty."""
        if not self.reads_here or self._args.replies:
            return ""
        from meshplan_cli.cluster_reading import reader_settings
        from meshplan_server.reader import endpoints

        with reader_settings(self._args) as settings:
            return endpoints.nomad(settings).url

    def warn_of_another_version(self, assumptions: Iterable[Assumption]) -> None:
        """A version from meshplan.toml may have been forgotten there, unlike one from a flag."""
        for one in assumptions:
            if one.code == "other-nomad-version" and not self._args.nomad_version:
                output.complain(f"warning: {one.message}")


def scope_from_environment(given: str | None, variable: str) -> str:
    """A server never sees this machine's variables, so the request says what they choose."""
    return display_name(given or os.environ.get(variable, ""))


def _is_read_by_the_server(args: argparse.Namespace, backend: Backend) -> bool:
    flags = [name for name in _ONLY_FOR_READING_HERE if getattr(args, name, None)]
    if args.server_live and flags:
        flag = flags[0].replace("_", "-")
        raise UsageError(f"--{flag} cannot go with --server-live, which reads nothing here")
    if not args.server_live and (not args.server or flags or os.environ.get("NOMAD_ADDR")):
        return False
    # An older server would not know the field `live`, and would plan every job as a new one.
    is_live: bool = backend.call("GetVersion", GetVersionRequest()).live
    if args.server_live and not is_live:
        raise UsageError(f"the server at {args.server} reads no cluster: start it with --live")
    return is_live


def _whole(method: str, reply: Any) -> Any:
    return list(reply) if method == "PlanFleet" else reply
