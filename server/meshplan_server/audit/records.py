"""The parts of Consul's replies, and of Nomad's catalog, that an audit reads and saves.

A field has the name that it has in the body of a planned registration, so the two can be compared.
"""

from types import GenericAlias
from typing import Annotated, Any

import msgspec

from meshplan.v1.gateway_pb2 import IngressGateway, TerminatingGateway
from meshplan_server.callers.replies import PlannedEntry
from meshplan_server.cluster.allow_list import WHOLE, AllowList, KeptBy
from meshplan_server.cluster.lookup_records import ConsulNode
from meshplan_server.cluster.records import Record
from meshplan_server.cluster.shapes import Shape
from meshplan_server.registrations.wire import wire_name
from meshplan_server.schema import Block, Kind, block_of

SERVICE_PREFIX = "_nomad-task-"

_Number = Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)]
_SCALARS = {Kind.STRING: str, Kind.INT: _Number, Kind.BOOL: bool}
_Settings = Annotated[dict[str, Any], WHOLE]


class _Held(Record, rename=wire_name, omit_defaults=True):
    """A record of what a catalog holds."""


class _Address(_Held):
    address: str = ""
    port: _Number = 0


class _Weights(_Held):
    passing: _Number = 0
    warning: _Number = 0


class _MeshGateway(_Held):
    mode: str = ""


class _Upstream(_Held):
    destination_type: str = ""
    destination_name: str = ""
    destination_namespace: str = ""
    destination_partition: str = ""
    destination_peer: str = ""
    datacenter: str = ""
    local_bind_address: str = ""
    local_bind_port: _Number = 0
    local_bind_socket_path: str = ""
    local_bind_socket_mode: str = ""
    mesh_gateway: _MeshGateway | None = None
    config: _Settings | None = None
    centrally_configured: bool = False


class _ExposedPath(_Held):
    path: str = ""
    protocol: str = ""
    local_path_port: _Number = 0
    listener_port: _Number = 0
    parsed_from_check: bool = False


class _Expose(_Held):
    paths: list[_ExposedPath] | None = None


class _Proxy(_Held):
    mode: str = ""
    local_service_address: str = ""
    local_service_port: _Number = 0
    upstreams: list[_Upstream] | None = None
    expose: _Expose | None = None
    config: _Settings | None = None


class _Connect(_Held):
    native: bool = False


class _AnyService(_Held):
    """All that is read of a service that Nomad did not register."""

    id: str
    service: str
    kind: str = ""


class HeldService(_AnyService):
    address: str = ""
    port: _Number = 0
    tags: list[str] | None = None
    meta: dict[str, str] | None = None
    tagged_addresses: dict[str, _Address] | None = None
    weights: _Weights | None = None
    enable_tag_override: bool = False
    connect: _Connect | None = None
    proxy: _Proxy | None = None
    namespace: str = ""
    partition: str = ""


_OF_ANY_SERVICE, _OF_NOMADS_SERVICE = AllowList(_AnyService), AllowList(HeldService)


def _kept_of_service(service: dict[str, Any]) -> object:
    is_nomads = service["ID"].startswith(SERVICE_PREFIX)
    return (_OF_NOMADS_SERVICE if is_nomads else _OF_ANY_SERVICE).kept(service)


_Service = Annotated[HeldService, KeptBy(_kept_of_service)]


class HeldCheck(_Held):
    check_id: str
    node: str = ""
    name: str = ""
    status: str = ""
    service_id: str = ""
    service_name: str = ""
    namespace: str = ""
    partition: str = ""


class CatalogNode(_Held):
    node: ConsulNode | None
    services: list[_Service] | dict[str, _Service] | None


class GatewayEntry(_Held):
    """A gateway's config entry. Its settings are those that the job's schema declares."""

    kind: str
    name: str
    namespace: str = ""
    partition: str = ""


def _record_of(*blocks: Block, base: type[_Held] = _Held) -> Any:
    """A record with the fields of these blocks of a job, which Nomad hands on to Consul."""
    fields = []
    for field in (field for block in blocks for field in block.fields if field.json):
        declared: Any = _record_of(field.block) if field.is_block else _SCALARS[field.kind]
        if not field.is_single:
            declared = dict[str, declared] if field.is_map else list[declared]
        fields.append((field.name, declared | None, None))
    return msgspec.defstruct("Settings", fields, bases=(base,))


_GATEWAYS = block_of(IngressGateway()), block_of(TerminatingGateway())
GATEWAY_ENTRY_LIST: Any = GenericAlias(list, _record_of(*_GATEWAYS, base=GatewayEntry))


class NomadService(_Held):
    id: str
    service_name: str
    namespace: str
    job_id: str
    alloc_id: str
    datacenter: str = ""
    address: str = ""
    port: _Number = 0
    tags: list[str] | None = None


NOMAD_SERVICES = Shape(list[NomadService])
SERVICES = Shape(dict[str, _Service])
AGENT_CHECKS = Shape(dict[str, HeldCheck])
# Consul answers null, or a null node, for one that has just left.
CATALOG = Shape(list[CatalogNode | None])
CATALOG_CHECKS = Shape(list[HeldCheck])
# A plan reads these entries too, and both commands save them in the same file.
CONFIG_ENTRIES: Shape[list[GatewayEntry]] = Shape(GATEWAY_ENTRY_LIST, list[PlannedEntry])
