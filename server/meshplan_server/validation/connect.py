"""The rules for the `connect` blocks of a group's services."""

from meshplan.v1.connect_pb2 import Proxy, TransparentProxy
from meshplan.v1.service_pb2 import Service
from meshplan_server.base.advice import OTHERS_TO_ANOTHER_GROUP
from meshplan_server.nomad import formats
from meshplan_server.nomad.ports import is_reserved
from meshplan_server.nomad.versions import Trait
from meshplan_server.schema.paths import Path
from meshplan_server.validation.gateway import check_gateway
from meshplan_server.validation.report import (
    CONFLICT,
    INVALID,
    INVALID_NAME,
    MISSING,
    NOT_ALLOWED,
    PORT_COLLISION,
    UNKNOWN_PORT,
    UNSUITABLE_NETWORK,
    Report,
    either,
    named,
)
from meshplan_server.validation.scope import GroupScope

_Listeners = dict[str | tuple[str, int], str]  # a socket or an address, and the upstream there


def check_mesh(report: Report, scope: GroupScope) -> None:
    members = [pair for pair in enumerate(scope.group.services) if pair[1].HasField("connect")]
    listeners: _Listeners = {}
    for index, service in members:
        service_at, connect = scope.at.child("services", index), service.connect
        at = service_at.child("connect")
        if service.provider == "nomad":
            cause = "Connect needs Consul, and this service's provider is Nomad"
            report.error(NOT_ALLOWED, at, cause, 'remove the block, or set provider = "consul"')
            continue
        has_sidecar, has_gateway = connect.HasField("sidecar_service"), connect.HasField("gateway")
        roles = has_sidecar + connect.native + has_gateway
        if roles != 1:
            fix = "give it exactly one of sidecar_service, gateway and native = true"
            cause = f"the connect block gives the service {'several roles' if roles else 'no role'}"
            report.error(CONFLICT if roles else MISSING, at, cause, fix)
        if has_sidecar:
            _check_network(report, scope, at.child("sidecar_service"), "a sidecar", ("bridge",))
            _check_lower_case(report, scope, service, service_at)
            proxy, proxy_at = connect.sidecar_service.proxy, at.child("sidecar_service", "proxy")
            _check_upstreams(report, proxy, listeners, proxy_at)
            if proxy.HasField("transparent_proxy"):
                here = proxy_at.child("transparent_proxy")
                _check_transparent_proxy(report, proxy.transparent_proxy, here)
                if len(members) == 1:
                    _check_transparent_network(report, scope, proxy.transparent_proxy, here)
                else:
                    cause = "a transparent proxy must be the only Connect service of its group"
                    report.error(CONFLICT, here, cause, OTHERS_TO_ANOTHER_GROUP)
        elif connect.native:
            _check_native(report, scope, service, service_at)
        elif has_gateway:
            _check_network(report, scope, at.child("gateway"), "a gateway", ("bridge", "host"))
            check_gateway(report, connect.gateway, at.child("gateway"))


def _check_network(
    report: Report, scope: GroupScope, at: Path, what: str, modes: tuple[str, ...]
) -> None:
    """An exposed check needs the same network as the sidecar that it cannot do without."""
    if len(scope.group.networks) != 1:
        cause = (
            f"{what} needs exactly one network in its group, which has {len(scope.group.networks)}"
        )
        path = scope.at.child("networks", 1) if scope.group.networks else at
        report.error(UNSUITABLE_NETWORK, path, cause, 'give it one network { mode = "bridge" }')
        return
    mode = scope.group.networks[0].mode
    if mode in modes:
        return
    if report.has(Trait.CONNECT_ON_CNI_NETWORKS):
        if mode.startswith("cni/"):
            return
        modes = (*modes, "cni/NAME")
    found = f"in mode {named(mode)}" if mode else "that does not state its mode"
    fix = report.did_you_mean(mode, modes[:1]) or f"set mode to {either(modes)}"
    path = scope.at.child("networks", 0, "mode")
    report.error(UNSUITABLE_NETWORK, path, f"{what} cannot run in a network {found}", fix)


def _check_lower_case(report: Report, scope: GroupScope, service: Service, at: Path) -> None:
    for kind, name, owner in (("service", service.name, at), ("group", scope.group.name, scope.at)):
        if name != name.lower():
            cause = f"{kind} {named(name)} has a sidecar, so its name cannot have capitals"
            fix = f"name it {named(name.lower())}"
            if "${" in name:
                fix = "use only lower case, and no variable that is set after submission"
            report.error(INVALID_NAME, owner.child("name"), cause, fix)


def _check_native(report: Report, scope: GroupScope, service: Service, at: Path) -> None:
    if service.task:
        scope.check_task_name(report, service.task, at.child("task"))
    else:
        fix = "name the task that speaks Connect; Nomad infers it only for one task and a network"
        report.missing(at, "task", "the native service", fix)
    if not service.port and report.has(Trait.NATIVE_SERVICE_NEEDS_PORT):
        report.missing(at, "port", "the native service")


def _check_upstreams(report: Report, proxy: Proxy, listeners: _Listeners, at: Path) -> None:
    for index, upstream in enumerate(proxy.upstreams):
        listener: str | tuple[str, int] = upstream.local_bind_address, upstream.local_bind_port
        field = "local_bind_port"
        if upstream.local_bind_socket_path and report.has(Trait.UPSTREAMS_DIFFER_BY_SOCKET):
            listener, field = upstream.local_bind_socket_path, "local_bind_socket_path"
        if listener in listeners:
            cause = f"upstream {named(listeners[listener])} already listens there in this group"
            fix = f"give each upstream a {field} of its own"
            report.error(PORT_COLLISION, at.child("upstreams", index, field), cause, fix)
        else:
            listeners[listener] = upstream.destination_name


def _check_transparent_proxy(report: Report, proxy: TransparentProxy, at: Path) -> None:
    for index, text in enumerate(proxy.exclude_outbound_cidrs):
        if not formats.is_network(text):
            cause = f"entry {index + 1} of exclude_outbound_cidrs is not a CIDR block"
            fix = 'write an address and a prefix length, as in "10.0.0.0/8"'
            report.error(INVALID, at.child("exclude_outbound_cidrs", index), cause, fix)
    users: list[tuple[Path, str]] = [(at.child("uid"), proxy.uid)] if proxy.uid else []
    users += [
        (at.child("exclude_uids", index), uid) for index, uid in enumerate(proxy.exclude_uids)
    ]
    for path, uid in users:
        if formats.unsigned(uid, 16) is None:
            cause = f"{named(uid)} is not a user ID that the proxy can use"
            report.error(INVALID, path, cause, "write a number from 0 to 65535")


def _check_transparent_network(
    report: Report, scope: GroupScope, proxy: TransparentProxy, at: Path
) -> None:
    for index, network in enumerate(scope.group.networks):
        dns = network.dns
        if (dns.servers or dns.searches or dns.options) and not proxy.no_dns:
            cause = "the transparent proxy sends DNS queries to Consul, so these settings clash"
            fix = "remove the dns block, or set no_dns = true in transparent_proxy"
            report.error(CONFLICT, scope.at.child("networks", index, "dns"), cause, fix)
    static = {
        p.label: None for network in scope.group.networks for p in network.ports if is_reserved(p)
    }
    for index, label in enumerate(proxy.exclude_inbound_ports):
        if label not in static and formats.unsigned(label, 16) is None:
            cause = f"{named(label)} is neither a port number nor the label of a static port"
            path, fix = at.child("exclude_inbound_ports", index), "write the port's number"
            report.unknown(path, cause, label, static, fix, UNKNOWN_PORT)
