"""Tells callers apart, so that each can be given a share of a worker.

No single mark does that. Callers may share a token, and behind a sidecar they all come from
loopback. So a caller is a path of marks, from the hardest to forge to the easiest, and a worker is
shared out at each step of the path. Whoever forges a later mark gains nothing over callers that
differ in an earlier one.
"""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate

from meshplan_server.rpc.access import Access
from meshplan_server.rpc.wire import Wire

# Each entry is a circle of calls, narrower than the one before: all with the same credentials,
# those of them from one host, those that a proxy there forwards for one client, and those on one
# connection.
Circles = tuple[tuple[object, ...], ...]

_SERVICE_IDENTITY = re.compile(r"\bURI=([^;,]*)")


def circles_of(wire: Wire, access: Access) -> Circles:
    credentials = access.digest_of(wire.last_value_of("authorization")), wire.client_certificate
    host, _, port = wire.peer.rpartition(":")
    return tuple(accumulate((mark,) for mark in (credentials, host, _forwarded_for(wire), port)))


def _forwarded_for(wire: Wire) -> str:
    """The client that a proxy names. Each proxy appends, so the last entry is the nearest one's."""
    identities: list[str] = _SERVICE_IDENTITY.findall(wire.last_value_of("x-forwarded-client-cert"))
    addresses = wire.last_value_of("x-forwarded-for").split(",")
    return (identities or addresses)[-1].strip()


class Shares:
    """How many of some calls are in each circle."""

    def __init__(self, calls: Iterable[Circles]) -> None:
        self._counts = Counter(circle for circles in calls for circle in circles)

    def of(self, circles: Circles) -> list[int]:
        return [self._counts[circle] for circle in circles]

    def lead(self, one: Circles, over: Circles) -> int:
        """How many more calls one caller has than another, in the widest circles that part them."""
        for own, other in zip(one, over, strict=True):
            if own != other:
                return self._counts[own] - self._counts[other]
        return 0
