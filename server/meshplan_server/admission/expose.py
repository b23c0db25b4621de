"""What the server adds for a check with `expose`: a path on the proxy, and maybe a port."""

import re

from meshplan.v1.connect_pb2 import ExposePath
from meshplan.v1.group_pb2 import Group
from meshplan.v1.service_pb2 import Check, Service
from meshplan_server import mesh
from meshplan_server.admission.admitted import AdmittedJob
from meshplan_server.admission.connect import add_port
from meshplan_server.problems import Flaw
from meshplan_server.schema.paths import Path, quote


def inject(admitted: AdmittedJob, group: Group, at: Path) -> None:
    if len(group.networks) != 1:
        return  # validation refuses an exposed check here
    for index, service in enumerate(group.services):
        for position, check in enumerate(service.checks):
            if (
                check.expose
                and service.connect.HasField("sidecar_service")
                and _is_exposable(check)
            ):
                _expose(admitted, group, service, position, (*at, "services", index))


def _is_exposable(check: Check) -> bool:
    return check.type.lower() in ("http", "grpc") and check.path.startswith("/")


def _expose(admitted: AdmittedJob, group: Group, service: Service, position: int, at: Path) -> None:
    check, check_at = service.checks[position], (*at, "checks", position)
    if not check.port:
        identity = mesh.check_identity(check)
        digest = mesh.check_digest(f"{service.name}_{position}", identity, admitted.target)
        check.port = f"svc_{service.name}_ck_{digest[:6]}"
        admitted.injected((*check_at, "port"), check_at)
        add_port(admitted, group, check.port, check_at)

    local_port = _local_port(group, service)
    if not local_port:
        cause = f"the check cannot be exposed: service {quote(service.name)} has no fixed port"
        fix = "set the service's port to the number on which the task listens"
        admitted.flaws.append(Flaw("expose-needs-port-number", (*check_at, "expose"), cause, fix))
        return
    proxy_at = (*at, "connect", "sidecar_service", "proxy")
    sidecar = service.connect.sidecar_service
    if not sidecar.HasField("proxy"):
        admitted.injected(proxy_at, check_at)
    elif not sidecar.proxy.HasField("expose"):
        admitted.injected((*proxy_at, "expose"), check_at)
    wanted = (check.path, check.protocol, local_port, check.port)
    paths = sidecar.proxy.expose.paths
    if all((p.path, p.protocol, p.local_path_port, p.listener_port) != wanted for p in paths):
        admitted.injected((*proxy_at, "expose", "paths", len(paths)), check_at)
        path = ExposePath(path=check.path, local_path_port=local_port, listener_port=check.port)
        if check.protocol:
            path.protocol = check.protocol
        paths.append(path)


def _local_port(group: Group, service: Service) -> int:
    for port in group.networks[0].ports:
        if port.label == service.port and port.static > 0:
            return port.static
    return int(service.port) if re.fullmatch(r"\+?[0-9]{1,18}", service.port) else 0
