"""The parts of Consul's replies, and of Nomad's catalog, that an audit reads."""

from typing import Annotated, Any, NotRequired

import msgspec
from typing_extensions import TypedDict

from meshplan_server.callers.replies import PlannedEntry
from meshplan_server.cluster.allow_list import WHOLE, AllowList, KeptBy
from meshplan_server.cluster.shapes import Shape

SERVICE_PREFIX = "_nomad-task-"

_Number = Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)]
_Settings = Annotated[dict[str, Any], WHOLE]


class AddressReply(TypedDict, total=False):
    Address: str
    Port: _Number


class WeightsReply(TypedDict, total=False):
    Passing: _Number
    Warning: _Number


class MeshGatewayReply(TypedDict, total=False):
    Mode: str


class UpstreamReply(TypedDict, total=False):
    DestinationType: str
    DestinationName: str
    DestinationNamespace: str
    DestinationPartition: str
    DestinationPeer: str
    Datacenter: str
    LocalBindAddress: str
    LocalBindPort: _Number
    LocalBindSocketPath: str
    LocalBindSocketMode: str
    MeshGateway: MeshGatewayReply | None
    Config: _Settings | None
    CentrallyConfigured: bool


class ExposedPathReply(TypedDict, total=False):
    Path: str
    Protocol: str
    LocalPathPort: _Number
    ListenerPort: _Number
    ParsedFromCheck: bool


class ExposeReply(TypedDict, total=False):
    Paths: list[ExposedPathReply] | None


class ProxyReply(TypedDict, total=False):
    Mode: str
    LocalServiceAddress: str
    LocalServicePort: _Number
    Upstreams: list[UpstreamReply] | None
    Expose: ExposeReply | None
    Config: _Settings | None


class ConnectReply(TypedDict, total=False):
    Native: bool


class _AnyService(TypedDict):
    """All that is read of a service that Nomad did not register."""

    ID: str
    Service: str
    Kind: NotRequired[str]


class ServiceReply(_AnyService, total=False):
    Address: str
    Port: _Number
    Tags: list[str] | None
    Meta: dict[str, str] | None
    TaggedAddresses: dict[str, AddressReply] | None
    Weights: WeightsReply | None
    EnableTagOverride: bool
    Connect: ConnectReply | None
    Proxy: ProxyReply | None
    Namespace: str
    Partition: str


_OF_ANY_SERVICE, _OF_NOMADS_SERVICE = AllowList(_AnyService), AllowList(ServiceReply)


def _kept_of_service(service: dict[str, Any]) -> object:
    is_nomads = service["ID"].startswith(SERVICE_PREFIX)
    return (_OF_NOMADS_SERVICE if is_nomads else _OF_ANY_SERVICE).kept(service)


_Service = Annotated[ServiceReply, KeptBy(_kept_of_service)]


class CheckReply(TypedDict):
    CheckID: str
    Node: NotRequired[str]
    Name: NotRequired[str]
    Status: NotRequired[str]
    ServiceID: NotRequired[str]
    ServiceName: NotRequired[str]
    Namespace: NotRequired[str]
    Partition: NotRequired[str]


class NodeReply(TypedDict):
    Node: str


class CatalogNodeReply(TypedDict):
    Node: NodeReply | None
    Services: list[_Service] | dict[str, _Service] | None


class SdsReply(TypedDict, total=False):
    ClusterName: str
    CertResource: str


class TlsReply(TypedDict, total=False):
    Enabled: bool
    TLSMinVersion: str
    TLSMaxVersion: str
    CipherSuites: list[str] | None
    SDS: SdsReply | None


class HeadersReply(TypedDict, total=False):
    Add: dict[str, str] | None
    Set: dict[str, str] | None
    Remove: list[str] | None


class IngressServiceReply(TypedDict, total=False):
    Name: str
    Hosts: list[str] | None
    TLS: TlsReply | None
    RequestHeaders: HeadersReply | None
    ResponseHeaders: HeadersReply | None
    MaxConnections: _Number | None
    MaxPendingRequests: _Number | None
    MaxConcurrentRequests: _Number | None


class ListenerReply(TypedDict, total=False):
    Port: _Number
    Protocol: str
    Services: list[IngressServiceReply] | None


class LinkedServiceReply(TypedDict, total=False):
    Name: str
    CAFile: str
    CertFile: str
    KeyFile: str
    SNI: str


class ConfigEntryReply(TypedDict):
    Kind: str
    Name: str
    Namespace: NotRequired[str]
    Partition: NotRequired[str]
    TLS: NotRequired[TlsReply | None]
    Listeners: NotRequired[list[ListenerReply] | None]
    Services: NotRequired[list[LinkedServiceReply] | None]


class NomadServiceReply(TypedDict):
    ID: str
    ServiceName: str
    Namespace: str
    JobID: str
    AllocID: str
    Datacenter: NotRequired[str]
    Address: NotRequired[str]
    Port: NotRequired[_Number]
    Tags: NotRequired[list[str] | None]


NOMAD_SERVICES = Shape(list[NomadServiceReply])
SERVICES = Shape(dict[str, _Service])
AGENT_CHECKS = Shape(dict[str, CheckReply])
# Consul answers null, or a null node, for one that has just left.
CATALOG = Shape(list[CatalogNodeReply | None])
CATALOG_CHECKS = Shape(list[CheckReply])
# A plan reads terminating gateways too, and both commands save them in the same file.
CONFIG_ENTRIES = Shape(list[ConfigEntryReply], list[PlannedEntry])
