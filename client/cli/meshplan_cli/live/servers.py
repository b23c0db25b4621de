"""Learns what Nomad's servers are and how they are set up, as far as the token may ask."""

from contextlib import suppress
from typing import NotRequired

from typing_extensions import TypedDict

from meshplan.v1.common_pb2 import Identity
from meshplan.v1.input_pb2 import Target
from meshplan_cli.live.api import Api, UnavailableError
from meshplan_cli.live.nomad import READ_NODES, Nomad
from meshplan_server.api.nomad_replies import Shape, Version


class _Tags(TypedDict, total=False):
    region: str
    build: str


class _Member(TypedDict):
    Status: NotRequired[str]
    Tags: NotRequired[_Tags | None]


class _Members(TypedDict):
    ServerRegion: str
    Members: list[_Member]


class _Identity(TypedDict, total=False):
    Audience: list[str] | None
    Env: bool | None
    File: bool | None
    Filepath: str
    TTL: int | None


class _Integration(TypedDict, total=False):
    DefaultIdentity: _Identity | None
    ServiceIdentity: _Identity | None
    TaskIdentity: _Identity | None


class _Server(TypedDict, total=False):
    Enabled: bool
    JobDefaultPriority: int | None
    JobMaxPriority: int | None


class _Build(TypedDict, total=False):
    Version: str
    VersionMetadata: str


class _Config(TypedDict, total=False):
    Region: str
    Version: _Build | None
    Server: _Server | None
    Consuls: list[_Integration] | None
    Vaults: list[_Integration] | None


class _Agent(TypedDict):
    config: _Config


_MEMBERS, _AGENT, _REGIONS = Shape(_Members), Shape(_Agent), Shape(list[str])


def complete(target: Target, nomad: Nomad, *, with_settings: bool) -> Version | None:
    """Fills in what is unset, and returns the servers' version if the token may ask for it."""
    config: _Config = {}
    versions: list[str] = []
    region = nomad.region
    with suppress(UnavailableError):
        members = nomad.read("/v1/agent/members", _MEMBERS, READ_NODES)
        region = region or members["ServerRegion"]
        for member in members["Members"]:
            tags = member.get("Tags") or {}
            if member.get("Status") == "alive" and tags.get("region") == region:
                versions.append(tags.get("build", ""))
    if with_settings or not versions:
        with suppress(UnavailableError):
            config = nomad.read("/v1/agent/self", _AGENT, 'agent { policy = "read" }')["config"]
    region = region or config.get("Region", "") or _only_region(nomad)
    # The agent may be a client, or a server of another region, and those have their own settings.
    is_the_server = (config.get("Server") or {}).get("Enabled") and config.get("Region") == region
    if is_the_server and not versions:
        build = config.get("Version") or {}
        versions = [build.get("Version", "") + "+ent" * (build.get("VersionMetadata") == "ent")]

    target.region = target.region or region
    target.enterprise |= any("+ent" in version for version in versions)
    if (oldest := _oldest(versions)) and not target.nomad_version:
        target.nomad_version = str(oldest)
    elif oldest and (_oldest([target.nomad_version]) or oldest) > oldest:
        target.upgrade_from = str(oldest)
    if is_the_server and with_settings:
        _add_settings(target, config)
    return oldest


def agents_region(api: Api) -> str:
    """Empty if it cannot be read."""
    complete(target := Target(), Nomad(api, ""), with_settings=False)
    return target.region


def _only_region(nomad: Nomad) -> str:
    with suppress(UnavailableError):
        regions = nomad.read("/v1/regions", _REGIONS, "no policy")
        return regions[0] if len(regions) == 1 else ""
    return ""


def _oldest(texts: list[str]) -> Version | None:
    """During an upgrade, Nomad holds new behaviour back until every server has it."""
    versions = []
    for text in texts:
        with suppress(ValueError):
            versions.append(Version.parse(text.partition("+")[0].partition("-")[0]))
    return min(versions, default=None)


def _add_settings(target: Target, config: _Config) -> None:
    server = config.get("Server") or {}
    target.default_priority = target.default_priority or server.get("JobDefaultPriority") or 0
    target.max_priority = target.max_priority or server.get("JobMaxPriority") or 0
    consuls, vaults = config.get("Consuls") or [], config.get("Vaults") or []
    # A target has room for the identities of one cluster each. With more, the stored job tells.
    if target.HasField("identities") or len(consuls) != 1 or len(vaults) != 1:
        return
    identities = target.identities
    identities.SetInParent()
    _copy(vaults[0].get("DefaultIdentity"), identities.vault)
    _copy(consuls[0].get("ServiceIdentity"), identities.consul_service)
    _copy(consuls[0].get("TaskIdentity"), identities.consul_task)


def _copy(configured: _Identity | None, out: Identity) -> None:
    if configured is None:
        return
    out.SetInParent()
    out.aud.extend(configured.get("Audience") or ())
    if configured.get("Env"):
        out.env = True
    if configured.get("File"):
        out.file = True
    if path := configured.get("Filepath"):
        out.filepath = path
    if ttl := configured.get("TTL"):
        out.ttl.FromNanoseconds(ttl)
