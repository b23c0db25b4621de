"""Finds the Traefiks that tags speak to, and the settings that each may have."""

from collections.abc import Iterator, Sequence
from itertools import islice

from meshplan.v1.route_pb2 import TraefikSettings
from meshplan_server.balancers.model import Provider, Registration, Setups
from meshplan_server.balancers.traefik.prefixes import DEFAULT_PREFIX, MOST_PREFIXES, prefixes_of
from meshplan_server.balancers.traefik.releases import parse_release


def setups(
    registrations: Sequence[Registration], provider: Provider, stated: TraefikSettings
) -> Iterator[Setups]:
    """One entry for each prefix. The registrations are those of every step of a change."""
    stated_prefix = stated.prefix or DEFAULT_PREFIX
    lists = dict.fromkeys(registration.tags for registration in registrations)
    found = {prefix for tags in lists for prefix in prefixes_of(tags, stated_prefix).in_use}
    for prefix in islice(sorted(found, key=lambda one: (one != stated_prefix, one)), MOST_PREFIXES):
        known = stated if prefix == stated_prefix else TraefikSettings(prefix=stated_prefix)
        if found_setups := _setups_of(prefix, registrations, provider, known):
            yield found_setups


def _setups_of(
    prefix: str, registrations: Sequence[Registration], provider: Provider, stated: TraefikSettings
) -> Setups:
    # Most jobs have no tag for Traefik, and need not wait for these to load.
    from meshplan_server.balancers.traefik.building import Traefik
    from meshplan_server.balancers.traefik.choosing import possible_defaults
    from meshplan_server.balancers.traefik.options import dialect_of
    from meshplan_server.balancers.traefik.reading import Reader

    dialect = dialect_of(parse_release(stated.version) if stated.version else None)
    stated_prefix = stated.prefix or DEFAULT_PREFIX
    reader = Reader(provider, prefix, stated_prefix, dialect, dict.fromkeys(stated.entry_points))
    return [Traefik(reader, defaults) for defaults in possible_defaults(reader, registrations)]
