"""Registrations that arrive, and then send their callers where nothing of the job listens."""

from collections.abc import Iterator
from itertools import islice

from meshplan.v1.group_pb2 import Group
from meshplan.v1.service_pb2 import Check
from meshplan.v1.task_pb2 import Task
from meshplan_server.base.remembered import remembered
from meshplan_server.base.text import quote
from meshplan_server.nomad import mesh
from meshplan_server.registrations.client_faults import address_fault, check_mode, check_title
from meshplan_server.registrations.declared import Declared, Fault, port_number
from meshplan_server.registrations.placement import Placement

# Each group looks through the others for its callers, so a huge job is not searched whole.
_MOST_GROUPS_SEARCHED = 32


def hopeless_checks(service: Declared) -> Iterator[Fault]:
    for index, check in enumerate(service.spec.checks):
        if check.type == "script":
            continue
        if service.in_nomad and (fault := address_fault(service, index)):
            if fault.at.parent != service.at:  # else the service itself is not registered
                cause = f"a check of {service.title} can never pass: {fault.cause}"
                yield fault._replace(cause=cause)
        elif found := _misses_the_bridge(service, check):
            cause = f"{check_title(check)} of {service.title} {found[0]}"
            yield Fault(service.at.child("checks", index), cause, found[1])


def _misses_the_bridge(service: Declared, check: Check) -> tuple[str, str] | None:
    """The cause and the fix."""
    placement, written = service.placement, check.port or service.spec.port
    group, mode = placement.group, check_mode(service, check)
    if not _is_bridged(group):
        return None
    if mode == "driver" and _has_no_address(service):
        port = placement.ports.get(written)
        number = port.to if port else port_number(written)
        fix = 'remove "address_mode", and name a port of the group\'s network by its label'
    elif mode == "host" and not check.expose and written not in placement.labels:
        number = port_number(service.certain(written) or "")
        fix = ""
    else:
        return None
    if not isinstance(number, int) or number <= 0 or _may_listen_on_host(service, number):
        return None
    cause = f"goes to port {number} of the host, not of the allocation"
    return cause, fix or _way_in(service, check, number)


def _way_in(service: Declared, check: Check, number: int) -> str:
    for label, port in service.placement.ports.items():
        if port.to == number and not mesh.is_generated_port(label):
            return f"set port = {quote(label)} on the check"
    if service.spec.connect.HasField("sidecar_service") and check.type in ("http", "grpc"):
        fix = "set expose = true on the check"
        return f'{fix}, and remove its "port"' if check.port else fix
    return 'set address_mode = "alloc" on the check, and have the task listen on every address'


def wrong_ports(service: Declared) -> Iterator[Fault]:
    spec = service.spec
    if spec.address_mode == "driver":
        yield from _through_the_driver(service)
    elif spec.connect.HasField("sidecar_service"):
        yield from _behind_the_sidecar(service)
    elif mesh.gateway_kind(spec) == "terminating":
        yield from _terminating_gateway(service)


def _through_the_driver(service: Declared) -> Iterator[Fault]:
    label, at = service.spec.port, service.at.child("address_mode")
    port = service.placement.ports.get(label)
    number = port.to if port else port_number(label)
    if _has_no_address(service) and number and not _may_listen_on_host(service, number):
        cause = (
            f'{service.title} is registered with no address: address_mode "driver" finds none for '
            "a container in its group's network"
        )
        yield Fault(at, cause, 'make it a service of the group, with address_mode = "alloc"')
    elif port and not port.to and service.task and service.task.driver == "docker":
        cause = (
            f'{service.title} is registered with no port: address_mode "driver" takes the "to" of '
            f"port {quote(label)}, and that has none"
        )
        yield Fault(at, cause, "give the service the number of the port inside the container")


def _behind_the_sidecar(service: Declared) -> Iterator[Fault]:
    """Consul points a sidecar at the port that its service is registered with."""
    spec, placement = service.spec, service.placement
    port, proxy = placement.ports.get(spec.port), spec.connect.sidecar_service.proxy
    if not port or not port.to or port.to == port.value or spec.address_mode.startswith("alloc"):
        return
    if proxy.local_service_port or proxy.local_service_address or not _is_bridged(placement.group):
        return
    if any(other.inside == port.value for other in placement.ports.values()):
        return
    if _is_meant_to_be_called(service):
        cause = (
            f"the sidecar of {service.title} forwards calls to the host's side of port "
            f"{quote(spec.port)}, not to {port.to}, so calls through the mesh fail"
        )
        fix = f"set local_service_port = {port.to} in the sidecar's proxy block"
        yield Fault(service.at.child("port"), cause, fix)


def _is_meant_to_be_called(service: Declared) -> bool:
    """Most sidecars with this fault only call out, which it does not harm."""
    spec, sidecar = service.spec, service.spec.connect.sidecar_service
    if not sidecar.proxy.upstreams and not sidecar.proxy.HasField("transparent_proxy"):
        return True
    if any(tag.endswith(".consulcatalog.connect=true") for tag in (*spec.tags, *sidecar.tags)):
        return True  # Traefik calls it through the mesh
    return spec.name in _called_in_the_job(service.placement)


@remembered
def _called_in_the_job(placement: Placement) -> set[str]:
    groups = islice(placement.job.groups, _MOST_GROUPS_SEARCHED)
    return {name for group in groups for name in _called_by(group)}


def _called_by(group: Group) -> Iterator[str]:
    for service in group.services:
        connect = service.connect
        yield from (one.destination_name for one in connect.sidecar_service.proxy.upstreams)
        for listener in connect.gateway.ingress.listeners:
            yield from (behind.name for behind in listener.services)


def _terminating_gateway(service: Declared) -> Iterator[Fault]:
    """Nomad fills in the port to bind only from the port that it would have made itself."""
    spec = service.spec
    binds = spec.connect.gateway.proxy.envoy_gateway_bind_addresses
    if "default" not in binds or binds["default"].port >= 0 or "${" in spec.name:
        return
    if mesh.terminating_port_label(spec.name) not in service.placement.labels:
        cause = (
            f"terminating gateway {quote(spec.name)} has a port of its own on a bridge, so Nomad "
            "tells its Envoy to bind port -1"
        )
        fix = 'remove the service\'s "port", and Nomad gives the gateway one'
        yield Fault(service.at.child("port"), cause, fix)


def unmapped_listeners(service: Declared) -> Iterator[Fault]:
    listeners = service.spec.connect.gateway.ingress.listeners
    networks = service.placement.group.networks
    if not listeners or len(networks) != 1 or networks[0].mode not in ("", "host", "bridge"):
        return
    bridged, ports = networks[0].mode == "bridge", service.placement.ports.values()
    covered = {port.inside if bridged else port.value for port in ports}
    for index, listener in enumerate(listeners):
        number = listener.port
        if number in covered:
            continue
        if bridged:
            cause = "cannot be reached through the node: no port maps to it"
            fix = f"add a port with to = {number} to the group's network"
        else:
            cause = "takes a host port that its group does not reserve, so another job may hold it"
            fix = f"add a port with static = {number} to the group's network"
        at = service.at.child("connect", "gateway", "ingress", "listeners", index)
        yield Fault(at, f"ingress listener {number} {cause}", fix)


def _is_bridged(group: Group) -> bool:
    return bool(group.networks) and group.networks[0].mode == "bridge"


def _leaves_the_bridge(task: Task) -> bool:
    return "network_mode" in task.config


def _has_no_address(service: Declared) -> bool:
    """Docker reports none for a container that has joined another's network."""
    task = service.task
    if not task or task.driver != "docker":
        return False
    return _is_bridged(service.placement.group) and not _leaves_the_bridge(task)


def _may_listen_on_host(service: Declared, number: int | str) -> bool:
    placement = service.placement
    return any(port.value == number for port in placement.ports.values()) or any(
        map(_leaves_the_bridge, placement.group.tasks)
    )
