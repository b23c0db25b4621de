"""Finds the Traefiks that tags speak to, and the settings that each may have."""

from collections.abc import Iterator, Sequence

from meshplan.v1.route_pb2 import TraefikSettings
from meshplan_server.balancers.model import Provider, Registration, Setups


def setups(
    registrations: Sequence[Registration], provider: Provider, stated: TraefikSettings
) -> Iterator[Setups]:
    """One entry for each prefix. The registrations are those of every step of a change."""
    yield from ()
