"""Gateways that are registered, and then listen where their callers cannot reach them."""

from collections.abc import Iterator

from meshplan_server.base.text import quote
from meshplan_server.nomad import mesh
from meshplan_server.registrations.declared import Declared, Fault


def terminating_gateway(service: Declared) -> Iterator[Fault]:
    """Nomad fills in the port to bind only from the port that it would have made itself."""
    spec = service.spec
    if mesh.gateway_kind(spec) != "terminating":
        return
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
