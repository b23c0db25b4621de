"""Works out why no job answers a new call, where the given jobs show a likely cause."""

import enum
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from meshplan_server.callers import likeness, routes
from meshplan_server.callers.graph import Mesh
from meshplan_server.callers.model import INTO_THE_MESH, PROXIED, Call, JobKey, Kind, Offer, Way

# Consul, Nomad and Vault register themselves.
_OF_THE_PLATFORM = ("consul", "nomad", "nomad-client", "vault")
_MOST_DROPPED = 20  # of a group's calls, to hold each new one against


class Cause(enum.Enum):
    INGRESS_GATEWAY = enum.auto()
    NO_SUCH_TAG = enum.auto()
    NO_SIDECAR = enum.auto()
    OTHER_PROVIDER = enum.auto()
    OTHER_NAMESPACE = enum.auto()
    REDIRECT_GONE = enum.auto()
    ROUTES_PASSED_OVER = enum.auto()
    LIKE_NAME = enum.auto()


class Miss(NamedTuple):
    call: Call
    cause: Cause
    offer: Offer  # the one that was most likely meant


class Misses:
    def __init__(self, mesh: Mesh) -> None:
        self._mesh = mesh

    def __iter__(self) -> Iterator[Miss]:
        mesh, seen = self._mesh, set()
        for call in mesh.after.calls:
            if not mesh.is_new(call) or call.identity in seen or self._may_live_elsewhere(call):
                continue
            seen.add(call.identity)
            is_unanswered = not mesh.resolve(mesh.after, call).sure and not mesh.loss(call)
            if is_unanswered and (
                miss := self._by_its_name(call) or self._by_a_route(call) or self._by_another(call)
            ):
                yield miss

    def _may_live_elsewhere(self, call: Call) -> bool:
        name = call.name
        if call.kind is Kind.TERMINATING or "${" in name or self._mesh.consul.is_outside(name):
            return True
        if call.kind in INTO_THE_MESH:
            return not call.passes_over_routes and self._mesh.after.entries.speaks_for(name)
        return call.kind is not Kind.NOMAD_LOOKUP and name.lower() in _OF_THE_PLATFORM

    def _by_its_name(self, call: Call) -> Miss | None:
        """Finds an offer of the same name that does not answer this kind of call."""
        if call.tag and (offer := self._answer(call._replace(tag=""))):
            return Miss(call, Cause.NO_SUCH_TAG, offer)
        plain = call._replace(kind=Kind.SERVICE_DNS, tag="")
        if call.kind in INTO_THE_MESH and (offer := self._answer(plain)):
            if offer.gateway == "ingress":
                return Miss(call, Cause.INGRESS_GATEWAY, offer)
            if offer.way is Way.IN_THE_CATALOG and offer.name == call.name:
                return Miss(call, Cause.NO_SIDECAR, offer)
        named = [offer for offer in self._mesh.after.named(call.name) if offer.name == call.name]
        in_nomad = [offer for offer in named if offer.way is Way.IN_NOMAD]
        in_consul = [offer for offer in named if offer.way in (Way.DIRECTLY, Way.IN_THE_CATALOG)]
        if call.kind is not Kind.NOMAD_LOOKUP:
            is_asked_here = not call.consul_datacenter and not in_consul
            other = in_nomad if is_asked_here else []
        else:
            other = in_consul
            for offer in in_nomad:
                if offer.tenancy.partition == call.tenancy.partition:
                    return Miss(call, Cause.OTHER_NAMESPACE, offer)
        return Miss(call, Cause.OTHER_PROVIDER, other[0]) if other else None

    def _by_a_route(self, call: Call) -> Miss | None:
        """Finds an offer that would answer, if the call did not pass over a router or splitter."""
        if not call.passes_over_routes or call.asked:
            return None
        ends = routes.followed(call._replace(protocol="http"), self._mesh.after.entries)
        offer = next(filter(None, map(self._answer, ends)), None)
        return Miss(call, Cause.ROUTES_PASSED_OVER, offer) if offer else None

    def _by_another(self, call: Call) -> Miss | None:
        group = call.site.job, call.site.group
        for old in self._dropped[*group, None][:_MOST_DROPPED] + self._dropped[*group, call.name]:
            if old.name != call.name and (offer := self._answer(call._replace(name=old.name))):
                if old.asked == call.name and call.kind in PROXIED:
                    return Miss(call, Cause.REDIRECT_GONE, offer)
                if likeness.is_related(call.name, old.name) and not self._is_a_move(call):
                    return Miss(call, Cause.LIKE_NAME, offer)
        for name in self._names.like(call.name):
            offer = self._answer(call._replace(name=name))
            # No group needs a proxy to reach itself.
            if offer and (offer.site.workload != call.site.workload or call.kind not in PROXIED):
                return Miss(call, Cause.LIKE_NAME, offer)
        return None

    def _is_a_move(self, call: Call) -> bool:
        """Whether a job that is not given is as likely to offer the new name."""
        return self._mesh.is_one_job or call.name in self._called_before

    def _answer(self, call: Call) -> Offer | None:
        offers = self._mesh.resolve(self._mesh.after, call).offers
        return next((offer for offer in offers if offer.name.lower() == call.name.lower()), None)

    @cached_property
    def _called_before(self) -> set[str]:
        return {call.name for call in self._mesh.before.calls}

    @cached_property
    def _names(self) -> likeness.Names:
        offers = self._mesh.after.offers.values()
        return likeness.Names({offer.name for alike in offers for offer in alike})

    @cached_property
    def _dropped(self) -> dict[tuple[JobKey, str, str | None], list[Call]]:
        """The calls that each group drops: all under None, and again by the name they asked for."""
        by_group = defaultdict(list)
        for call in self._mesh.dropped_calls():
            for asked in (None, call.asked):
                by_group[call.site.job, call.site.group, asked].append(call)
        return by_group
