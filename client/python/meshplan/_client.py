"""The synchronous client."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

import grpc

from meshplan._connection import Attempts, Connection
from meshplan._methods import Methods
from meshplan.v1.plan_service_pb2 import PlanFleetRequest


class Client(Connection, Methods):
    """Calls a meshplan server. Safe to share between threads; close it, or use it in `with`.

    A job is a JobInput, as `load_job` gives, or a typed Job. Calls raise InvalidInputError or
    ServiceError.
    """

    _grpc = grpc

    def call(self, method: str, request: Any, *, timeout: float | None = None) -> Any:
        if method == "PlanFleet":
            requests = list(request)
            return self._stream(self._attempts(method, timeout), requests)
        attempts = self._attempts(method, timeout)
        while True:
            try:
                return attempts.start(request)
            except grpc.RpcError as error:
                time.sleep(attempts.pause_after(error))

    def _stream(self, attempts: Attempts, requests: list[PlanFleetRequest]) -> Iterator[Any]:
        while True:
            replies = attempts.start(iter(requests))
            try:
                for reply in replies:
                    attempts.retries_left = 0  # the caller would see this reply twice
                    yield reply
                return
            except grpc.RpcError as error:
                time.sleep(attempts.pause_after(error))
            finally:
                replies.cancel()

    def close(self) -> None:
        if self._owns_channel:
            self._channel.close()
