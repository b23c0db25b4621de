"""Where requests go: to the planner in this process, or to a server."""

import argparse
from typing import Any


class Backend:
    """Either way, bad input raises InvalidInputError."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._client = None
        if args.server:
            from meshplan import Client

            self._client = Client(args.server)

    def call(self, method: str, request: Any) -> Any:
        """PlanFleet takes an iterable of requests and gives an iterator of replies."""
        if self._client:
            return self._client.call(method, request)
        from meshplan_server.planner import METHODS

        return METHODS[method](iter(request) if method == "PlanFleet" else request)
