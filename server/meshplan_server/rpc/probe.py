"""Asks the server that runs with the same settings whether it is well."""

import socket

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from meshplan_server.rpc.listening import Endpoint, resolve
from meshplan_server.rpc.local_health import says_not_serving
from meshplan_server.rpc.settings import Settings

_SECONDS = 3
_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def is_serving(settings: Settings) -> bool:
    """Whether the server answers its health check.

    The settings hold no client's credentials. So with TLS this only connects to the port, and
    asks the server for its health by a local socket.
    """
    listening = resolve(settings.listen)
    ip = _LOOPBACK_FOR.get(listening.ips[0], listening.ips[0])
    try:
        if settings.tls_cert:
            socket.create_connection((ip, listening.port), _SECONDS).close()
            return not says_not_serving(listening, _SECONDS)
        [address] = Endpoint((ip,), listening.port).addresses
        with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
            stub = health_pb2_grpc.HealthStub(channel)
            check = stub.Check  # type: ignore[attr-defined]
            reply = check(health_pb2.HealthCheckRequest(), timeout=_SECONDS)
    except (OSError, grpc.RpcError):
        return False
    return bool(reply.status == health_pb2.HealthCheckResponse.SERVING)
