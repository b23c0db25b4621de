"""Learns what Nomad's servers are and how they are set up, as far as the token may ask."""

from contextlib import suppress

from msgspec import UNSET

from meshplan.v1.common_pb2 import Identity
from meshplan.v1.input_pb2 import Target
from meshplan.v1.unread_pb2 import FACT_SERVER_LIMITS, FACT_SERVER_SETTINGS, FACT_SERVERS
from meshplan_server.cluster import lookup_records as lookups
from meshplan_server.cluster import requests
from meshplan_server.nomad.versions import DEFAULT, Trait, Version
from meshplan_server.reader.errors import UnreadError, lacking_in_saved_reply
from meshplan_server.reader.nomad import Nomad

_NO_LIMIT = 2**32 - 1  # Nomad writes it as 0, which in a Target means the default


def complete(target: Target, nomad: Nomad, *, with_settings: bool) -> Version | None:
    """Fills in what the target leaves unset, and returns the servers' version if it is known."""
    region, builds, failure = nomad.region, [], None
    try:
        members = nomad.read(requests.MEMBERS)
        region = region or members.server_region
        alive = (member.tags for member in members.members if member.status == "alive")
        builds = [tags.build for tags in alive if tags and tags.region == region]
    except UnreadError as error:
        failure = error
    config = lookups.AgentConfig()
    if with_settings or not builds:
        with nomad.unread.noting(FACT_SERVER_SETTINGS, only_outage=not with_settings):
            # A proxy in front of Nomad may not serve the agent's own endpoints.
            if reply := nomad.find(requests.AGENT):
                config = reply.value.config
    region = region or config.region or _only_region(nomad)
    # The agent may be a client, or a server of another region, and those have their own settings.
    server = config.server if config.region == region else None
    if server and server.enabled:
        if config.version and not builds:
            builds = [f"{config.version.version}+{config.version.version_metadata}"]
        if with_settings:
            _add_settings(target, server, config)
            _add_limits(target, server, config, nomad, _oldest(builds))

    target.region = target.region or region
    target.enterprise |= any("+ent" in build for build in builds)
    if (oldest := _oldest(builds)) and not target.nomad_version:
        target.nomad_version = str(oldest)
    elif oldest and (_oldest([target.nomad_version]) or oldest) > oldest:
        target.upgrade_from = str(oldest)
    if failure and (failure.is_outage or not target.nomad_version):
        nomad.unread.note(FACT_SERVERS, failure)
    return oldest


def agents_region(nomad: Nomad) -> str:
    """The region of the agent that is asked. It is empty if it cannot be read."""
    local, target = Nomad(nomad.api, ""), Target()
    local.unread = nomad.unread
    complete(target, local, with_settings=False)
    return target.region


def _only_region(nomad: Nomad) -> str:
    with nomad.unread.noting(FACT_SERVERS, only_outage=True):
        if (reply := nomad.find(requests.REGIONS)) and len(reply.value) == 1:
            return reply.value[0]
    return ""


def _oldest(builds: list[str]) -> Version | None:
    """During an upgrade, Nomad holds new behaviour back until every server has it."""
    versions = []
    for build in builds:
        with suppress(ValueError):
            versions.append(Version.parse(build.partition("+")[0].partition("-")[0]))
    return min(versions, default=None)


def _add_settings(
    target: Target, server: lookups.ServerConfig, config: lookups.AgentConfig
) -> None:
    target.default_priority = target.default_priority or server.job_default_priority or 0
    target.max_priority = target.max_priority or server.job_max_priority or 0
    consuls, vaults = config.consuls or [], config.vaults or []
    # A target has room for the identities of one cluster each. With more, the stored job tells.
    if target.HasField("identities") or len(consuls) != 1 or len(vaults) != 1:
        return
    identities = target.identities
    identities.SetInParent()
    _copy(vaults[0].default_identity, identities.vault)
    _copy(consuls[0].service_identity, identities.consul_service)
    _copy(consuls[0].task_identity, identities.consul_task)


def _add_limits(
    target: Target,
    server: lookups.ServerConfig,
    config: lookups.AgentConfig,
    nomad: Nomad,
    version: Version | None,
) -> None:
    if isinstance(limit := server.job_max_count, int) and not target.max_count:
        target.max_count = limit if 0 < limit < _NO_LIMIT else _NO_LIMIT
    vaults = config.vaults or ([config.vault] if config.vault else [])
    target.vault_disabled |= bool(vaults) and all(one.enabled in (None, False) for one in vaults)
    has_a_limit = (version or DEFAULT).within(Trait.LIMITS_TOTAL_COUNT.releases)
    knows_vault = any(one.enabled is not UNSET for one in vaults)
    if nomad.api.is_replaying and limit is UNSET and (has_a_limit or not knows_vault):
        missing = lacking_in_saved_reply("JobMaxCount and Vault's Enabled")
        nomad.unread.note(FACT_SERVER_LIMITS, missing)


def _copy(configured: lookups.Identity | None, out: Identity) -> None:
    if configured is None:
        return
    out.SetInParent()
    out.aud.extend(configured.audience or ())
    if configured.env:
        out.env = True
    if configured.file:
        out.file = True
    if configured.filepath:
        out.filepath = configured.filepath
    if configured.ttl:
        out.ttl.FromNanoseconds(configured.ttl)
