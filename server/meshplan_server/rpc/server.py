"""Starts and stops the server."""

from concurrent.futures import ThreadPoolExecutor

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from meshplan_server.rpc import service

_MAX_MESSAGE_BYTES = 64 * 2**20
_THREADS = 4


class ListenError(Exception):
    """The address cannot be listened on."""


class Server:
    def __init__(self, address: str) -> None:
        """Listens at once. With port 0, `port` is the one that was chosen."""
        options = [
            ("grpc.max_receive_message_length", _MAX_MESSAGE_BYTES),
            # On by default, which would let a second server share the port without a word.
            ("grpc.so_reuseport", 0),
        ]
        self._server = grpc.server(
            ThreadPoolExecutor(_THREADS), [service.handler()], options=options
        )
        self._health = health.HealthServicer()
        self._health.set(service.SERVICE.full_name, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        names = [service.SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, self._server)
        try:
            self.port = self._server.add_insecure_port(address)
        except RuntimeError:
            raise ListenError(
                f"cannot listen on {address}: it is in use, or is not HOST:PORT"
            ) from None
        self._server.start()

    def stop(self, grace: float) -> None:
        """Lets calls in flight finish for up to `grace` seconds."""
        self._health.enter_graceful_shutdown()
        self._server.stop(grace).wait()
