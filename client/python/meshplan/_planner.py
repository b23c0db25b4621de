"""The planner in this process."""

from typing import Any

from meshplan._installed import require_planner
from meshplan._methods import Methods


class Planner(Methods):
    """Client's methods and replies, with no server. Safe to share between threads.

    A call runs to its end, whatever its `timeout`. Bad input raises InvalidInputError, and a
    cluster that cannot be read raises ServiceError.
    """

    def __init__(self, *, live: bool = False) -> None:
        """With `live`, each live call reads the cluster that NOMAD_ADDR and its relatives name."""
        require_planner()
        self._is_live = live

    def call(self, method: str, request: Any, *, timeout: float | None = None) -> Any:
        if self._is_live:
            from meshplan_server.api.served import call_in_process

            return call_in_process(method, request)
        from meshplan_server.api.methods import METHODS

        return METHODS[method](request)

    def close(self) -> None:
        """There is nothing to release. It lets a Planner stand where a Client did."""
