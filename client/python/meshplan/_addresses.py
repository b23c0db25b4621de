"""Tells the addresses that stay on this machine, where a token needs no TLS, from the others."""

import ipaddress
import re

_HOST_AND_PORT = re.compile(r"(?:\[(?P<ipv6>[0-9a-fA-F:.]+)\]|(?P<host>[\w.]+))(?::[0-9]+)?")


class PlaintextTokenError(ValueError):
    """A token would leave this machine without TLS."""


def is_loopback(host: str) -> bool:
    """No name is looked up, since the answer could differ by the time of the connection."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def is_local_target(target: str) -> bool:
    """Whether a gRPC target is a Unix socket, or has only loopback addresses.

    A target that names its own DNS server, as `dns://SERVER/localhost` does, is not local.
    """
    scheme, _, rest = target.partition(":")
    if scheme in ("unix", "unix-abstract"):
        return True
    if scheme in ("ipv4", "ipv6"):
        addresses = rest.removeprefix("///").split(",")
    elif scheme == "dns":
        addresses = [rest.removeprefix("///")]
    else:
        addresses = [target]
    matches = map(_HOST_AND_PORT.fullmatch, addresses)
    return all(match and is_loopback(match["ipv6"] or match["host"]) for match in matches)
