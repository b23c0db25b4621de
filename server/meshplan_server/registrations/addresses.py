"""Works out which address and port a service or check is registered with."""

import ipaddress
import re
from typing import NamedTuple

from meshplan.v1.task_pb2 import Task
from meshplan_server.registrations.placement import Number, Placement, is_unknown, unknown

_NUMBER = re.compile(r"\+?[0-9]{1,9}")
_HOST_AND_PORT = re.compile(r"(?:\[(.*)\]|([^:]*)):([^:]*)", re.DOTALL)
# Docker networks whose addresses are not advertised.
_BUILT_IN_NETWORKS = ("", "bridge", "default", "host", "none")


class Endpoint(NamedTuple):
    address: str = ""
    port: Number = 0


def number(label: str) -> Number:
    """A port that is no label of the job. If it is no number either, registering it fails."""
    if _NUMBER.fullmatch(label):
        return int(label)
    return label if is_unknown(label) else unknown(f"NOMAD_PORT_{label}") if label else 0


def endpoint(
    placement: Placement, task: Task | None, address: str, mode: str, label: str
) -> Endpoint:
    port = placement.ports.get(label)
    if not port and task and label:
        port = placement.task_ports(task).get(label)
    if mode == "auto":
        if address:
            return Endpoint(address, port.value if port else number(label))
        mode = advertised_mode(task)
    if mode == "host":
        if port:
            return Endpoint(port.host_ip, port.value)
        return Endpoint("", number(label)) if label else Endpoint(placement.network_ip(task))
    if mode == "driver":
        if label in placement.ports:
            return Endpoint(unknown("driver.ip"), placement.ports[label].to)
        return Endpoint(unknown("driver.ip"), number(label))
    inner = placement.inner_address(ipv6=mode == "alloc_ipv6")
    return Endpoint(inner, port.inside if port else number(label))


def advertised_mode(task: Task | None) -> str:
    """What address_mode "auto" comes to, for a service that has no `address`."""
    return "driver" if task and _driver_advertises(task) else "host"


def _driver_advertises(task: Task) -> bool:
    """Podman always advertises a container's own address, and Docker on a network of the user's."""
    config = task.config
    if task.driver != "docker":
        return task.driver == "podman"
    network = config["network_mode"].string_value if "network_mode" in config else ""
    ipv6 = "advertise_ipv6_address" in config and config["advertise_ipv6_address"].bool_value
    return ipv6 or (network not in _BUILT_IN_NETWORKS and not network.startswith("container:"))


def tagged(text: str, service_port: Number) -> Endpoint:
    host, port = split_host_port(text) or (text, "")
    return Endpoint(host, number(port) or service_port)


def split_host_port(text: str) -> tuple[str, str] | None:
    found = _HOST_AND_PORT.fullmatch(text)
    return (found[1] or found[2] or "", found[3]) if found else None


def ip_version(text: str) -> int | None:
    try:
        return ipaddress.ip_address(text).version
    except ValueError:
        return None
