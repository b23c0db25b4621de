"""Reduces a job to what it offers and whom it calls, so that the job itself can be let go."""

from collections.abc import Iterator

from meshplan.v1.connect_pb2 import Upstream
from meshplan.v1.service_pb2 import Service
from meshplan_server.admission import AdmittedJob
from meshplan_server.callers.model import (
    ANY,
    Call,
    Claim,
    Footprint,
    Kind,
    Listing,
    Offer,
    Site,
    Way,
)
from meshplan_server.callers.sites import Workload
from meshplan_server.callers.text_calls import TextCalls
from meshplan_server.nomad import mesh
from meshplan_server.nomad.environment import REFERENCE
from meshplan_server.nomad.job_types import runs_on_every_node
from meshplan_server.plan.group_version import GroupVersion, groups_of
from meshplan_server.schema.paths import Path, Steps

_BEHIND = {
    "ingress": (Way.THROUGH_AN_INGRESS, Kind.INGRESS),
    "terminating": (Way.THROUGH_A_GATEWAY, Kind.TERMINATING),
}


def footprint_of(admitted: AdmittedJob) -> Footprint:
    job = admitted.job
    counted = () if runs_on_every_node(job) else job.groups
    footprint = Footprint(
        groups=frozenset(group.name for group in job.groups),
        idle_groups=frozenset(group.name for group in counted if not group.count),
        is_stopped=job.stop,
    )
    for side in groups_of(admitted).values():
        readers = list(_readers(side))
        for reader in readers:
            reader.add_to(footprint)
        # A transparent proxy calls in its own service's name.
        first = max(readers, key=lambda reader: reader.is_transparent, default=None)
        footprint.calls += TextCalls(side, first.name if first else "").all()
    return footprint


def _readers(side: GroupVersion) -> Iterator["_ServiceReader"]:
    group, at = side.group, side.at
    owners = [(task, at.child("tasks", t)) for t, task in enumerate(group.tasks) if task.services]
    for task, path in [(None, at), *owners]:
        workload = Workload(side, task)
        for index, service in enumerate((task or group).services):
            yield _ServiceReader(workload, path.child("services", index), service)


def _protocol_of(upstream: Upstream) -> str:
    """Consul reads the keys of an upstream's `config` in any case."""
    keys = (key for key in sorted(upstream.config) if key.lower() == "protocol")
    return next((upstream.config[key].string_value for key in keys), "")


class _ServiceReader:
    def __init__(self, workload: Workload, at: Path, service: Service) -> None:
        self._workload, self._at, self._service = workload, at, service
        self._in_nomad = service.provider == "nomad"
        self._tenancy = (
            workload.in_nomad() if self._in_nomad else workload.in_consul(service.cluster)
        )
        self.name = workload.filled(service.name)
        self.is_transparent = service.connect.sidecar_service.proxy.HasField("transparent_proxy")

    def add_to(self, footprint: Footprint) -> None:
        kind = mesh.gateway_kind(self._service)
        footprint.offers.append(self._own_offer(kind))
        footprint.calls += self._upstreams()
        footprint.has_transparent_proxy |= self.is_transparent
        if kind not in _BEHIND:
            return
        content = getattr(self._service.connect.gateway, kind).SerializeToString(deterministic=True)
        entry, site = f"{kind}-gateway/{self._service.name}", self._site("connect", "gateway", kind)
        footprint.claims.append(Claim(entry, self._tenancy, content, site))
        (way, how), place = _BEHIND[kind], (self._tenancy, self._workload.datacenters)
        for name, protocol, at in self._behind_the_gateway(kind):
            site = self._site("connect", "gateway", kind, *at)
            footprint.offers.append(Offer(name, way, *place, site))
            if name != ANY:
                call = Call(self.name, name, how, *place, "", site, protocol=protocol)
                footprint.calls.append(call)

    def _own_offer(self, gateway: str) -> Offer:
        service, filled = self._service, self._workload.filled
        in_mesh = service.connect.native or service.connect.HasField("sidecar_service")
        way = Way.IN_NOMAD if self._in_nomad else Way.DIRECTLY if in_mesh else Way.IN_THE_CATALOG
        listing = Listing(
            tuple(sorted(map(filled, service.tags))),
            tuple(sorted(service.meta.items())),
            service.port,
            (service.address, service.address_mode),
        )
        unsettled = [tag for tag in listing.tags if "${" in tag]
        possible = [REFERENCE.sub(ANY, filled(tag)) for tag in (*unsettled, *service.canary_tags)]
        if service.enable_tag_override or any(map(self._workload.is_unknown, listing.tags)):
            possible.append(ANY)
        place = self._tenancy, self._workload.datacenters
        return Offer(self.name, way, *place, self._site(), listing, tuple(possible), gateway)

    def _upstreams(self) -> Iterator[Call]:
        filled = self._workload.filled
        for index, upstream in enumerate(self._service.connect.sidecar_service.proxy.upstreams):
            # Another cluster answers for a peer, and a query may lead anywhere.
            if upstream.destination_peer or upstream.destination_type == "prepared_query":
                continue
            tenancy = self._tenancy.within(
                filled(upstream.destination_partition), filled(upstream.destination_namespace)
            )
            name, datacenter = map(filled, (upstream.destination_name, upstream.datacenter))
            site = self._site("connect", "sidecar_service", "proxy", "upstreams", index)
            call = Call(
                self.name,
                name,
                Kind.UPSTREAM,
                tenancy,
                self._workload.datacenters,
                datacenter,
                site,
                protocol=filled(_protocol_of(upstream)),
            )
            yield call._replace(home=self._tenancy) if tenancy != self._tenancy else call

    def _behind_the_gateway(self, kind: str) -> Iterator[tuple[str, str, Steps]]:
        """Each service's name, the protocol of its listener if it has one, and its place."""
        gateway = self._service.connect.gateway
        for position, listener in enumerate(gateway.ingress.listeners):
            for index, behind in enumerate(listener.services):
                yield behind.name, listener.protocol, ("listeners", position, "services", index)
        if kind == "terminating":  # an invalid job may have a gateway of both kinds
            for index, linked in enumerate(gateway.terminating.services):
                yield linked.name, "", ("services", index)

    def _site(self, *inside: str | int) -> Site:
        return self._workload.site(self._at.child(*inside))
