"""Who offers which service and who calls it, across a fleet, before and after a change."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from meshplan.v1.plan_pb2 import ACTION_NONE, Action
from meshplan.v1.unread_pb2 import Unread
from meshplan_server.base import wildcards
from meshplan_server.callers import dns, routes
from meshplan_server.callers.entries import Consul, Entries
from meshplan_server.callers.model import (
    ANY,
    DECLARED,
    INTO_THE_MESH,
    Call,
    Footprint,
    JobKey,
    Kind,
    Likelihood,
    Loss,
    Member,
    Offer,
    Resolution,
    Site,
    Tenancy,
    Wait,
    Way,
)
from meshplan_server.nomad.environment import REFERENCE
from meshplan_server.registrations.services import SIDECAR_SUFFIX

_REGISTERED = (Way.DIRECTLY, Way.IN_THE_CATALOG)
_WAYS = {
    **dict.fromkeys(INTO_THE_MESH, (Way.DIRECTLY,)),
    **dict.fromkeys((Kind.TERMINATING, Kind.SERVICE_LOOKUP, Kind.SERVICE_DNS), _REGISTERED),
    Kind.NOMAD_LOOKUP: (Way.IN_NOMAD,),
    Kind.INGRESS_DNS: (Way.THROUGH_AN_INGRESS,),
}
# Consul's catalog and DNS ignore case. A certificate's name and Nomad's catalog do not.
_CASE_MATTERS = (Kind.UPSTREAM, Kind.INGRESS, Kind.TERMINATING, Kind.NOMAD_LOOKUP)
MOST_PROVIDERS = 10  # of a service that very many groups offer, these stand for the rest


class Catalog:
    """The offers and calls before the change, or after it. Config entries have routed the calls."""

    def __init__(
        self, footprints: Iterable[Footprint | None], entries: Entries, domains: Iterable[str]
    ) -> None:
        self.entries = entries
        self.offers: dict[str, list[Offer]] = defaultdict(list)  # by name in lower case
        self.calls: list[Call] = []
        for footprint in filter(None, footprints):
            for written in footprint.running_calls():
                if call := dns.located(written, domains):
                    self.calls += routes.followed(call, entries)
            for offer in footprint.running_offers():
                self.offers[offer.name.lower()].append(offer)
        self.ways = {offer.way for offer in self.every_offer()}
        self.unsettled = {
            name: REFERENCE.sub(ANY, name) for name in self.offers if REFERENCE.search(name)
        }
        # By the text before a pattern's first wildcard and after its last, and by their lengths.
        self._by_ends: dict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
        for place, (name, pattern) in enumerate(self.unsettled.items()):
            self._by_ends[pattern.partition(ANY)[0], pattern.rpartition(ANY)[2]].append(
                (place, name)
            )
        self._lengths = {(len(head), len(tail)) for head, tail in self._by_ends}
        self.answers: dict[object, Resolution] = {}

    def may_become(self, name: str) -> list[str]:
        """The offered names with variables in them that placement may turn into this name."""
        ends = {(name[:head], name[len(name) - tail :]) for head, tail in self._lengths}
        near = sorted(pair for key in ends for pair in self._by_ends.get(key, ()))
        return [one for _, one in near if wildcards.matches(self.unsettled[one], name)]

    def every_offer(self) -> Iterator[Offer]:
        return (offer for alike in self.offers.values() for offer in alike)

    def named(self, name: str) -> list[Offer]:
        return self.offers.get(name.lower(), [])


class Mesh:
    """The jobs of a plan, with what each offers and calls before and after the change."""

    def __init__(
        self,
        members: Mapping[JobKey, Member],
        consul: Consul,
        *,
        consul_datacenters: Mapping[str, str],
        enterprise: bool,
        is_whole_cluster: bool,
        unread: Sequence[Unread],
        has_unreadable_jobs: bool,
        waits_for_routes: Sequence[Wait] = (),
    ) -> None:
        self.waits_for_routes = waits_for_routes
        self.members, self.consul = dict(sorted(members.items())), consul
        self.unread, self.has_unreadable_jobs = unread, has_unreadable_jobs
        # A job that is planned alone shows nothing of what other jobs offer.
        self.is_one_job = len(members) == 1 and not is_whole_cluster
        self.answers: dict[object, Any] = {}
        self._consul, self._enterprise = dict(consul_datacenters), enterprise
        everyone, domains = self.members.values(), self.consul.domains
        self.before = Catalog((one.before for one in everyone), self.consul.before, domains)
        self.after = Catalog((one.after for one in everyone), self.consul.after, domains)
        self._nomad_datacenters = {
            name
            for catalog in (self.before, self.after)
            for offer in catalog.every_offer()
            for name in offer.datacenters
        }
        self._old_calls = {call.identity for call in self.before.calls}
        self._new_calls = {call.identity for call in self.after.calls}

    def action(self, site: Site) -> Action.ValueType:
        return self.members[site.job].actions.get(site.group, ACTION_NONE)

    def offers_under(self, catalog: Catalog, call: Call, action: Action.ValueType) -> list[Offer]:
        """The first few offers that answer the call, and whose groups have this action."""
        offers = self.resolve(catalog, call).offers
        if (key := (id(offers), action)) not in self.answers:  # the catalog keeps the offers
            found = (offer for offer in offers if self.action(offer.site) == action)
            self.answers[key] = list(islice(found, MOST_PROVIDERS))
        return list(self.answers[key])

    def is_new(self, call: Call) -> bool:
        return call.identity not in self._old_calls

    def new_calls(self) -> list[Call]:
        return [call for call in self.after.calls if self.is_new(call)]

    def withdrawn_offers(self) -> list[Offer]:
        """The offers that go, or that a catalog lists differently after the change."""
        kept = {(offer.identity, offer.listing) for offer in self.after.every_offer()}
        return [one for one in self.before.every_offer() if (one.identity, one.listing) not in kept]

    def writes_config_entries(self) -> bool:
        """Whether a job that is submitted has a gateway, whose config entry Nomad then writes."""
        return any(
            member.is_submitted and member.after and member.after.claims
            for member in self.members.values()
        )

    def dropped_calls(self) -> Iterator[Call]:
        return (call for call in self.before.calls if call.identity not in self._new_calls)

    def loss(self, call: Call) -> Loss | None:
        """How the change takes a call's destination away, in the datacenter where that is worst."""
        if call.kind is Kind.TERMINATING and self.is_new(call):
            return None  # the service is on its way out of Nomad
        losses = []
        for origin in self._origins(call):
            was, now = (self._resolve(side, call, origin) for side in (self.before, self.after))
            if now.sure < was.sure and not self.consul.is_outside(call.name):
                losses.append(Loss(call, was, now))
        if losses and call.kind not in DECLARED and self._is_still_answered(call, losses):
            return None
        return max(losses, key=lambda loss: loss.is_certain, default=None)

    def _is_still_answered(self, call: Call, losses: list[Loss]) -> bool:
        """Whether a doubtful loss is none: jobs that share a datacenter likely share a Consul."""
        only_in_doubt = all(loss.now.sure is Likelihood.MAYBE for loss in losses)
        return only_in_doubt and self.resolve(self.after, call).sure is Likelihood.YES

    def resolve(self, catalog: Catalog, call: Call) -> Resolution:
        found = (self._resolve(catalog, call, origin) for origin in self._origins(call))
        return max(found, key=lambda resolution: resolution.sure)

    def _origins(self, call: Call) -> tuple[str, ...]:
        everywhere = ANY in call.datacenters and self._consul
        return tuple(sorted(self._consul)) if everywhere else call.datacenters

    def _resolve(self, catalog: Catalog, call: Call, origin: str) -> Resolution:
        key = call.question, call.site.job.region, origin
        if key not in catalog.answers:
            rated = [pair for pair in self._candidates(catalog, call, origin) if pair[0]]
            best = max((sure for sure, _ in rated), default=Likelihood.NO)
            catalog.answers[key] = Resolution(best, tuple(o for sure, o in rated if sure is best))
        return catalog.answers[key]

    def _candidates(
        self, catalog: Catalog, call: Call, origin: str
    ) -> Iterator[tuple[Likelihood, Offer]]:
        def rate(side: Catalog, name: str, *ways: Way) -> list[tuple[Likelihood, Offer]]:
            offers = [offer for offer in side.named(name) if offer.way in ways]
            if call.kind in _CASE_MATTERS and name not in side.unsettled:
                offers = [offer for offer in offers if offer.name == name]
            return [(self._answers(offer, call, origin), offer) for offer in offers]

        def best(side: Catalog, *ways: Way) -> Likelihood:
            return max((sure for sure, _ in rate(side, call.name, *ways)), default=Likelihood.NO)

        ways = _WAYS[call.kind]
        if call.kind in INTO_THE_MESH and catalog.entries.has_gateway_for(call.name):
            ways = _REGISTERED
        yield from rate(catalog, call.name, *ways)
        for name in catalog.may_become(call.name.lower()):
            yield from ((min(sure, Likelihood.MAYBE), o) for sure, o in rate(catalog, name, *ways))
        if call.kind is Kind.INGRESS_DNS:
            yield from rate(catalog, ANY, *ways)
        elif Way.IN_THE_CATALOG in ways and call.name.endswith(SIDECAR_SUFFIX):
            yield from rate(catalog, call.name.removesuffix(SIDECAR_SUFFIX), Way.DIRECTLY)
        if call.kind not in INTO_THE_MESH or Way.THROUGH_A_GATEWAY not in catalog.ways:
            return
        # A gateway only leads to what is registered. A name that it lists and no job ever had, or
        # that it takes over from a job, is registered outside Nomad.
        backing, had_backing = best(catalog, *_REGISTERED), best(self.before, *_REGISTERED)
        listed_all_along = best(self.before, Way.THROUGH_A_GATEWAY)
        limit = backing if had_backing and listed_all_along else Likelihood.YES
        for sure, offer in rate(catalog, call.name, Way.THROUGH_A_GATEWAY):
            yield min(sure, limit), offer
        if had_backing or backing:
            for sure, offer in rate(catalog, ANY, Way.THROUGH_A_GATEWAY):
                yield min(sure, backing), offer

    def _answers(self, offer: Offer, call: Call, origin: str) -> Likelihood:
        if offer.way is Way.IN_NOMAD:
            return min(_same_in_nomad(offer.tenancy, call.tenancy), _has_tag(offer, call))
        places = (self._same_datacenter(call, origin, offer, name) for name in offer.datacenters)
        tenancy = self.same_tenancy(offer.tenancy, call.tenancy)
        return min(tenancy, max(places), _has_tag(offer, call))

    def same_tenancy(self, one: Tenancy, other: Tenancy) -> Likelihood:
        if (one.cluster, one.partition) != (other.cluster, other.partition):
            return Likelihood.NO
        if one.namespace == other.namespace:
            return Likelihood.YES
        # Only Enterprise has namespaces, so jobs that name two cast doubt on the target.
        return Likelihood.NO if self._enterprise else Likelihood.MAYBE

    def _same_datacenter(self, call: Call, origin: str, offer: Offer, pattern: str) -> Likelihood:
        wanted = call.consul_datacenter or self._consul.get(origin)
        mapped = {
            consul for name, consul in self._consul.items() if wildcards.overlap(pattern, name)
        }
        if wanted and mapped:
            return Likelihood.YES if wanted in mapped else Likelihood.NO
        if not call.consul_datacenter:
            together = call.site.job.region == offer.site.job.region and wildcards.overlap(
                pattern, origin
            )
            return Likelihood.YES if together else Likelihood.MAYBE
        if pattern == wanted:
            return Likelihood.YES
        # Where jobs run in a datacenter of that name, Nomad's names are taken to be Consul's.
        named_alike = wanted in self._nomad_datacenters
        return Likelihood.NO if named_alike and ANY not in pattern else Likelihood.MAYBE


def _same_in_nomad(one: Tenancy, other: Tenancy) -> Likelihood:
    if one == other:
        return Likelihood.YES
    # A job that is submitted to "global" goes to the agent's region, whatever that is called.
    may_meet = one.namespace == other.namespace and "global" in (one.partition, other.partition)
    return Likelihood.MAYBE if may_meet else Likelihood.NO


def _has_tag(offer: Offer, call: Call) -> Likelihood:
    if not call.tag:
        return Likelihood.YES
    fold = str if call.kind in _CASE_MATTERS else str.lower
    wanted = fold(call.tag)
    if wanted in map(fold, offer.listing.tags):
        return Likelihood.YES
    # A sidecar may have tags of its own.
    may_have = call.kind in INTO_THE_MESH or call.name.endswith(SIDECAR_SUFFIX)
    if may_have or any(wildcards.matches(fold(one), wanted) for one in offer.possible_tags):
        return Likelihood.MAYBE
    return Likelihood.NO
