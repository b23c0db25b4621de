"""The parts of Consul's config entries that a plan reads, as Consul's API spells them.

The rules read an entry by its keys, since a file may spell those in several ways. These types say
what is saved of the entries that come from Consul, and a test holds the rules to them.
"""

from typing import Annotated, Any

from typing_extensions import TypedDict

from meshplan_server.cluster.allow_list import WHOLE, Presence

# A job may take any key off its proxy, and the plan then looks for that key here.
_ProxySettings = Annotated[dict[str, Any], WHOLE]
_Unread = dict[str, Presence]


class _Place(TypedDict, total=False):
    Partition: str
    Namespace: str
    Peer: Presence
    SamenessGroup: Presence


class _Destination(_Place, total=False):
    Service: str
    ServiceSubset: str
    Datacenter: str


class _Split(_Destination, total=False):
    Weight: float


class _Failover(_Destination, total=False):
    Datacenters: Presence
    Targets: list[_Destination]


class _PathPrefix(TypedDict, total=False):
    PathPrefix: str


class _Match(TypedDict, total=False):
    HTTP: _PathPrefix | _Unread  # a header that a request must have is often a secret


class _Route(TypedDict, total=False):
    Match: _Match
    Destination: _Destination


class _Permission(_Match, total=False):
    Action: str
    JWT: Presence


class _Source(_Place, total=False):
    Name: str
    Action: str
    Permissions: list[_Permission]


class _LinkedService(TypedDict, total=False):
    Name: str
    Partition: str
    Namespace: str


class _Listener(TypedDict, total=False):
    """A listener of an ingress gateway, or a rule of an http-route."""

    Protocol: str
    Services: list[_LinkedService]


class _Path(TypedDict, total=False):
    Path: str


class _Expose(TypedDict, total=False):
    Paths: list[_Path]


class _MeshGateway(TypedDict, total=False):
    Mode: str


class _UpstreamConfig(TypedDict, total=False):
    Defaults: _ProxySettings
    Overrides: list[_ProxySettings]


class PlannedEntry(TypedDict, total=False):
    Kind: str
    Name: str
    Partition: str
    Namespace: str
    # Of proxy-defaults and service-defaults
    Config: _ProxySettings
    Expose: _Expose
    MeshGateway: _MeshGateway
    Protocol: str
    LocalConnectTimeoutMs: int
    LocalRequestTimeoutMs: int
    MaxInboundConnections: int
    BalanceInboundConnections: str
    UpstreamConfig: _UpstreamConfig
    Destination: _Unread
    # Of the other kinds
    Sources: list[_Source]
    Routes: list[_Route]
    Splits: list[_Split]
    Redirect: _Destination
    DefaultSubset: str
    Failover: dict[str, _Failover]
    Listeners: list[_Listener]
    Rules: list[_Listener]
    Services: list[_LinkedService]
