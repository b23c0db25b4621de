"""The names that Nomad derives for the parts of the mesh, which several stages must agree on."""

import re

from meshplan.v1.service_pb2 import Service
from meshplan.v1.task_pb2 import Task

# The first half of a task's `kind`; the second is the service's name.
SIDECAR, NATIVE = "connect-proxy", "connect-native"
GATEWAY_KINDS = ("ingress", "terminating", "mesh")
_PROXY_PREFIXES = (f"{SIDECAR}:", *(f"connect-{kind}:" for kind in GATEWAY_KINDS))
_GENERATED_PORT = re.compile(
    r"connect-(?:proxy|terminating)-(.*)|connect-mesh-(.*?)(?:-lan)?|svc_(.*)_ck_[0-9a-f]{6}"
)


def is_generated_port(label: str) -> bool:
    return bool(_GENERATED_PORT.fullmatch(label))


def service_of_port(label: str) -> str | None:
    """The service for which Nomad generated the port, if it did."""
    found = _GENERATED_PORT.fullmatch(label)
    return "".join(found.groups("")) if found else None


def is_proxy(task: Task) -> bool:
    return task.kind.startswith(_PROXY_PREFIXES)


def gateway_kind(service: Service) -> str:
    """One of GATEWAY_KINDS, or empty."""
    gateway = service.connect.gateway
    return next((kind for kind in GATEWAY_KINDS if gateway.HasField(kind)), "")  # type: ignore[arg-type]


def sidecar_port_label(service: Service) -> str:
    return service.connect.sidecar_service.port or f"{SIDECAR}-{service.name}"


def terminating_port_label(service_name: str) -> str:
    return f"connect-terminating-{service_name}"


def mesh_lan_port_label(service_name: str) -> str:
    return f"connect-mesh-{service_name}-lan"
