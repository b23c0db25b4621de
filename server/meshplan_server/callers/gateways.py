"""The services behind ingress and API gateways, and the protocols that Consul holds them to."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from meshplan_server.callers import routes
from meshplan_server.callers.entries import Entries, Entry, behind_gateway
from meshplan_server.callers.entry_kinds import GATEWAY_KINDS
from meshplan_server.callers.graph import Mesh
from meshplan_server.callers.model import ANY, NOWHERE, Call, Footprint, Kind, Loss, Tenancy
from meshplan_server.hcl.hcl1 import text_of


class Listener(NamedTuple):
    """One service of an ingress listener that Consul holds after the change, or is sent."""

    call: Call
    old_protocol: str = ""  # empty if the gateway does not listen for that service yet
    is_submitted: bool = False
    has_a_job: bool = True  # false if only a config entry holds it


def listeners(mesh: Mesh) -> Iterator[Listener]:
    """Nomad writes a gateway's entry whatever its group's count, and never deletes one."""
    kept = _written_by_jobs(member.after for member in mesh.members.values())
    for member in mesh.members.values():
        olds = {(call.caller, call.name): call for call in _ingress_calls(member.before)}
        for call in _ingress_calls(member.after):
            old = olds.get((call.caller, call.name))
            yield Listener(call, old.protocol if old else "", member.is_submitted)
        for call in olds.values():
            if f"ingress-gateway/{call.caller}" not in kept:
                yield Listener(call, call.protocol, has_a_job=False)
    for _, call in _calls_of_entries(mesh):
        if call.protocol and (offers := mesh.after.named(call.name)):
            yield Listener(call._replace(site=offers[0].site), call.protocol, has_a_job=False)


def is_refused(call: Call, entries: Entries) -> bool:
    """Whether Consul refuses these entries while it holds the listener.

    It is less strict here than when the listener is written: a tcp listener may be left in front of
    a service that speaks HTTP, as long as that has no router and no splitter.
    """
    protocol = entries.protocol_of(call.tenancy, call.name)
    is_tolerated = call.protocol == "tcp" and not entries.reads_requests(call.tenancy, call.name)
    return protocol.name not in ("", call.protocol) and not is_tolerated


def losses_of_entries(mesh: Mesh) -> Iterator[tuple[Entry, Loss]]:
    """The services that the change takes from gateways which no job of the plan configures."""
    for entry, written in _calls_of_entries(mesh):
        for call in routes.followed(written, mesh.after.entries):
            # Where such a gateway runs is not known, so it is taken to be beside the service.
            for offer in mesh.before.named(call.name)[:1]:
                if loss := mesh.loss(call._replace(site=offer.site, datacenters=offer.datacenters)):
                    yield entry, loss


def _ingress_calls(footprint: Footprint | None) -> list[Call]:
    calls = footprint.calls if footprint and footprint.claims else ()
    return [call for call in calls if call.kind is Kind.INGRESS and "${" not in call.name]


def _calls_of_entries(mesh: Mesh) -> Iterator[tuple[Entry, Call]]:
    entries = [one for one in mesh.after.entries.values() if one.key.kind in GATEWAY_KINDS]
    sides = (side for member in mesh.members.values() for side in (member.before, member.after))
    written = _written_by_jobs(sides) if entries else set()
    for entry in entries:
        key = entry.key
        home = Tenancy("default", key.partition, key.namespace)
        for behind, protocol in behind_gateway(entry.body):
            name = text_of(behind, "Name")
            if name not in ("", ANY) and f"{key.kind}/{key.name}" not in written:
                tenancy = home.within(text_of(behind, "Partition"), text_of(behind, "Namespace"))
                call = Call(key.name, name, Kind.INGRESS, tenancy, (ANY,), "", NOWHERE)
                yield entry, call._replace(protocol=protocol)


def _written_by_jobs(footprints: Iterable[Footprint | None]) -> set[str]:
    return {claim.id for footprint in filter(None, footprints) for claim in footprint.claims}
