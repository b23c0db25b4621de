"""What the server adds for a check with `expose`: a path on the proxy, and maybe a port."""

import re

from meshplan.v1.connect_pb2 import ExposePath
from meshplan.v1.group_pb2 import Group
from meshplan.v1.service_pb2 import Check, Service
from meshplan_server.admission.admitted import AdmittedJob
from meshplan_server.admission.connect import add_port
from meshplan_server.base.problems import Problem
from meshplan_server.base.text import quote
from meshplan_server.nomad.checks import check_digest, check_identity
from meshplan_server.schema.paths import Path


def inject(admitted: AdmittedJob, group: Group, at: Path) -> None:
    if len(group.networks) != 1:
        return  # validation refuses an exposed check here
    ports = reversed(group.networks[0].ports)
    static_ports = {port.label: port.static for port in ports if port.static > 0}
    for index, service in enumerate(group.services):
        if not service.connect.HasField("sidecar_service"):
            continue
        local_port = static_ports.get(service.port) or _number(service.port)
        paths = service.connect.sidecar_service.proxy.expose.paths
        known = {(p.path, p.protocol, p.local_path_port, p.listener_port) for p in paths}
        for position, check in enumerate(service.checks):
            if _is_exposed(check):
                check_at = at.child("services", index, "checks", position)
                _give_port(admitted, group, service, position, check_at)
                _add_path(admitted, service, check, check_at, local_port, known)


def _is_exposed(check: Check) -> bool:
    return check.expose and check.type.lower() in ("http", "grpc") and check.path.startswith("/")


def _number(port: str) -> int:
    return int(port) if re.fullmatch(r"\+?[0-9]{1,18}", port) else 0


def _give_port(
    admitted: AdmittedJob, group: Group, service: Service, position: int, check_at: Path
) -> None:
    check = service.checks[position]
    if not check.port:
        identity = check_identity(check)
        digest = check_digest(f"{service.name}_{position}", identity, admitted.target)
        check.port = f"svc_{service.name}_ck_{digest[:6]}"
        admitted.injected(check_at.child("port"), check_at)
        add_port(admitted, group, check.port, check_at)


def _add_path(
    admitted: AdmittedJob,
    service: Service,
    check: Check,
    check_at: Path,
    local_port: int,
    known: set[tuple[str, str, int, str]],
) -> None:
    if not local_port:
        cause = f"the check cannot be exposed: service {quote(service.name)} has no fixed port"
        fix = "set the service's port to the number on which the task listens"
        admitted.problems.append(
            Problem("expose-needs-port-number", check_at.child("expose"), cause, fix)
        )
        return
    proxy_at = check_at.service.child("connect", "sidecar_service", "proxy")
    sidecar = service.connect.sidecar_service
    if not sidecar.HasField("proxy"):
        admitted.injected(proxy_at, check_at)
    elif not sidecar.proxy.HasField("expose"):
        admitted.injected(proxy_at.child("expose"), check_at)
    wanted = (check.path, check.protocol, local_port, check.port)
    paths = sidecar.proxy.expose.paths
    if wanted not in known:
        known.add(wanted)
        admitted.injected(proxy_at.child("expose", "paths", len(paths)), check_at)
        path = ExposePath(path=check.path, local_path_port=local_port, listener_port=check.port)
        if check.protocol:
            path.protocol = check.protocol
        paths.append(path)
