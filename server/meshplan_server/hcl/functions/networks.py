"""Functions on CIDR prefixes."""

import re
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_network

from ..conversion import to_int
from ..numbers import Number
from ..types import NUMBER, STRING
from ..values import List
from . import Function, invalid

_MOST_NEW_BITS = 32  # Nomad's own limit


def _network(prefix: str) -> IPv4Network | IPv6Network:
    try:
        if re.fullmatch(r"[0-9a-fA-F:.]{2,45}/[0-9]{1,9}", prefix):
            return ip_network(prefix, strict=False)
    except ValueError:
        pass
    raise invalid("the prefix is not in CIDR notation, such as 10.0.0.0/16")


def _address(network: IPv4Network | IPv6Network, number: int) -> str:
    if network.version == 4:
        return str(IPv4Address(number))
    return str(IPv6Address(number).ipv4_mapped or IPv6Address(number))


def _length(network: IPv4Network | IPv6Network, new_bits: int) -> int:
    if new_bits > min(_MOST_NEW_BITS, network.max_prefixlen - network.prefixlen):
        raise invalid("the prefix cannot be extended by so many bits")
    return network.prefixlen + new_bits


def cidrhost(prefix: str, written_host: Number) -> str:
    network, host = _network(prefix), to_int(written_host)
    if not -network.num_addresses <= host < network.num_addresses:
        raise invalid("the prefix has no host with this number")
    return _address(network, int(network[host]))


def cidrnetmask(prefix: str) -> str:
    return str(_network(prefix).netmask)


def cidrsubnet(prefix: str, written_bits: Number, written_number: Number) -> str:
    network, new_bits, number = _network(prefix), to_int(written_bits), to_int(written_number)
    length = _length(network, new_bits)
    if new_bits < 0 or not 0 <= number < 1 << new_bits:
        raise invalid("the new bits cannot hold this subnet number")
    start = int(network.network_address) | number << (network.max_prefixlen - length)
    return f"{_address(network, start)}/{length}"


def cidrsubnets(prefix: str, *all_new_bits: Number) -> List:
    network = _network(prefix)
    free = int(network.network_address)
    subnets = []
    for new_bits in map(to_int, all_new_bits):
        if new_bits < 1:
            raise invalid("each subnet must extend the prefix by at least one bit")
        length = _length(network, new_bits)
        size = 1 << (network.max_prefixlen - length)
        start = -(-free // size) * size
        free = start + size
        if start > int(network.broadcast_address):
            raise invalid("the prefix has no room for all these subnets")
        subnets.append(f"{_address(network, start)}/{length}")
    return List(subnets, STRING)


FUNCTIONS = {
    "cidrhost": Function(cidrhost, (STRING, NUMBER), cost=25),
    "cidrnetmask": Function(cidrnetmask, (STRING,), cost=40),
    "cidrsubnet": Function(cidrsubnet, (STRING, NUMBER, NUMBER), cost=20),
    "cidrsubnets": Function(cidrsubnets, (STRING,), rest=NUMBER, cost=30),
}
