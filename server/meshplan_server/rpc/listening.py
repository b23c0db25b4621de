"""Resolves HOST:PORT, and makes sure that no other server is listening there."""

import errno
import ipaddress
import socket
import sys
from contextlib import ExitStack
from typing import NamedTuple

from meshplan_server.rpc.settings import StartError


class Endpoint(NamedTuple):
    ips: tuple[str, ...]
    port: int

    @property
    def addresses(self) -> list[str]:
        return [f"[{ip}]:{self.port}" if ":" in ip else f"{ip}:{self.port}" for ip in self.ips]

    @property
    def is_loopback(self) -> bool:
        return all(ipaddress.ip_address(ip).is_loopback for ip in self.ips)


class Endpoints(NamedTuple):
    grpc: Endpoint
    http: Endpoint | None = None


def resolve(address: str) -> Endpoint:
    """The addresses of HOST:PORT, with IPv4 first. An empty host means every interface."""
    host, colon, port = address.rpartition(":")
    if not (colon and port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 2**16):
        raise StartError(f"cannot listen on {address}: it is not HOST:PORT")
    try:
        found = socket.getaddrinfo(host.strip("[]") or "0.0.0.0", None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise StartError(f"cannot listen on {address}: the host is not known") from None
    return Endpoint(tuple(dict.fromkeys(str(one[4][0]) for one in sorted(found))), int(port))


def reserve(wanted: Endpoint, held: ExitStack) -> Endpoint:
    """Reserves the port until `held` closes, and returns the endpoint with port 0 filled in.

    Workers share their port through SO_REUSEPORT, and so would silently share it with another
    server too. The sockets made here lack that option, so they fail if such a server exists. They
    never listen, so the workers can still bind.
    """
    ips: list[str] = []
    port = wanted.port
    for ip in wanted.ips:
        try:
            port = _bind(ip, port, held)
            ips.append(ip)
        except OSError as error:
            # `localhost` often names ::1 on a machine that has no IPv6.
            if not (ips and error.errno in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)):
                [address] = Endpoint((ip,), port).addresses
                raise StartError(f"cannot listen on {address}: {error.strerror}") from None
    return Endpoint(tuple(ips), port)


def listen(endpoint: Endpoint, *, is_shared: bool) -> list[socket.socket]:
    """Listens on a reserved endpoint, which other workers may share."""
    try:
        return [
            socket.create_server(
                (ip, endpoint.port),
                family=_family(ip),
                reuse_port=is_shared,
                dualstack_ipv6=ip == "::",  # as gRPC does
            )
            for ip in endpoint.ips
        ]
    except OSError as error:
        raise StartError(f"cannot listen on {endpoint.addresses[0]}: {error.strerror}") from None


def _family(ip: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in ip else socket.AF_INET


def _bind(ip: str, port: int, held: ExitStack) -> int:
    holder = held.enter_context(socket.socket(_family(ip)))
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((ip, port))
    port = int(holder.getsockname()[1])
    if sys.platform == "linux":
        # A name in the abstract namespace also finds a server whose workers do not listen yet.
        held.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0meshplan {ip} {port}")
    else:
        holder.close()  # elsewhere even this socket would keep the one worker out
    return port
