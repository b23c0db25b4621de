"""Rules about a service that is taken away while it is still called."""

from collections import defaultdict
from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan_server.base.remembered import remembered
from meshplan_server.base.text import quote
from meshplan_server.callers import gateways
from meshplan_server.callers.graph import Mesh
from meshplan_server.callers.model import DECLARED, JobKey, Likelihood, Loss, Offer, Way
from meshplan_server.findings import inputs
from meshplan_server.findings.mesh_words import (
    capped,
    describe,
    distinct,
    name_jobs,
)
from meshplan_server.findings.rules import Concern, Fix, rule

_GATEWAYS = {Way.THROUGH_A_GATEWAY: "terminating", Way.THROUGH_AN_INGRESS: "ingress"}


@rule(
    "upstream-cut",
    SEVERITY_ERROR,
    SEVERITY_WARNING,
    inputs=[inputs.other_jobs, inputs.config_entries],
)
def upstream_cut(mesh: Mesh) -> Iterator[Concern]:
    """A service leaves the mesh while a job still has it as an upstream or behind a gateway.

    The service is removed or renamed, loses its sidecar, is scaled to zero, or is dropped by its
    terminating gateway, and no other job in the plan offers it. A service that none of the jobs
    ever offered is taken to be registered elsewhere.

    It is a warning, and not an error, where the cut is not certain:

    - Only one job is planned, so another job may offer the service.
    - It depends on the jobs' Consul datacenters or namespaces, or on a name that is set at
      placement.
    - Config entries also lead the calls to another destination.
    - The caller is a gateway that only an `ingress-gateway`, `http-route` or `tcp-route` entry
      tells of, and that may not run.
    """
    for offer, name, losses in _cuts(mesh, declared=True):
        is_certain = losses[0].is_certain and not mesh.is_one_job
        fix = f"keep {quote(name)} in the mesh until its callers no longer ask for it"
        yield _concern(mesh, offer, name, losses, fix)._replace(
            severity=SEVERITY_ERROR if is_certain else SEVERITY_WARNING
        )
    yield from _cuts_of_entries(mesh)


def _cuts_of_entries(mesh: Mesh) -> Iterator[Concern]:
    cuts: dict[str, dict[str, Loss]] = defaultdict(dict)
    for entry, loss in gateways.losses_of_entries(mesh):
        cuts[loss.call.name][entry.in_words] = loss
    for name, by_entry in cuts.items():
        offer = _lost_offer(mesh, loss := next(iter(by_entry.values())))
        message = (
            f"{name_jobs([offer.site.job])} {_what_it_does(mesh, offer, loss)}, but a gateway still"
            f" leads to {quote(name)}"
        )
        fix = Fix(f"keep {quote(name)} in the mesh until no gateway's config entry leads to it")
        details = capped([f"{entry} leads to it" for entry in by_entry])
        yield Concern(offer.site, message, fix, details, SEVERITY_WARNING)


@rule("lookup-cut", SEVERITY_WARNING, inputs=[inputs.other_jobs])
def lookup_cut(mesh: Mesh) -> Iterator[Concern]:
    """A service goes away while a template still looks it up, or a text still has its DNS name.

    The service is removed, renamed or scaled to zero, moves to the other provider, or loses the tag
    or the sidecar that the caller asks for, and no other given job offers it. A template then
    renders nothing for it, and its DNS name no longer resolves. It is never an error, since the job
    does not show whether its program needs the answer.
    """
    for offer, name, losses in _cuts(mesh, declared=False):
        fix = (
            f"keep {quote(name)} as it is until its callers no longer ask for it; if something else"
            " registers it, list it in outside_services"
        )
        yield _concern(mesh, offer, name, losses, fix)


def _cuts(mesh: Mesh, *, declared: bool) -> Iterator[tuple[Offer, str, list[Loss]]]:
    cuts: dict[tuple[Offer, str, bool], list[Loss]] = defaultdict(list)
    calls = (call for call in mesh.after.calls if (call.kind in DECLARED) == declared)
    for loss in filter(None, map(mesh.loss, calls)):
        cuts[_lost_offer(mesh, loss), loss.call.name, loss.is_certain].append(loss)
    return ((offer, name, losses) for (offer, name, _), losses in cuts.items())


def _concern(mesh: Mesh, offer: Offer, name: str, losses: list[Loss], fix: str) -> Concern:
    calls = [loss.call for loss in losses]
    callers = distinct(call.site.job for call in calls)
    details = capped([describe(call) for call in calls])
    verb = "still calls" if len(callers) == 1 else "still call"
    if not losses[0].is_certain:
        verb = verb if calls[0].is_one_of_several else "may call"
        details.append(_doubt(losses[0]))
    message = (
        f"{name_jobs([offer.site.job])} {_what_it_does(mesh, offer, losses[0])}, but"
        f" {name_jobs(callers)} {verb} {quote(name)}"
    )
    sites = [call.site for call in calls]
    return Concern(
        offer.site, message, Fix(fix), details, related_jobs=callers, related_sites=sites
    )


def _lost_offer(mesh: Mesh, loss: Loss) -> Offer:
    """A gateway that stays is not to blame when the service behind it goes."""
    suspects = list(loss.was.offers)
    if any(offer.way is Way.THROUGH_A_GATEWAY for offer in suspects):
        suspects += [o for o in mesh.before.named(loss.call.name) if o.way is Way.IN_THE_CATALOG]
    return next((offer for offer in suspects if _is_withdrawn(mesh, offer, loss)), suspects[0])


def _is_withdrawn(mesh: Mesh, offer: Offer, loss: Loss) -> bool:
    running = (one for one in mesh.after.named(offer.name) if one.site.job == offer.site.job)
    kept = [one for one in running if one.identity == offer.identity]
    return not kept or bool(loss.call.tag and kept[0].listing.tags != offer.listing.tags)


def _what_it_does(mesh: Mesh, offer: Offer, loss: Loss) -> str:
    member, service = mesh.members[offer.site.job], f"service {quote(loss.call.name)}"
    if not member.after or member.after.is_stopped:
        return "is stopped"
    named = _offers_by_name(mesh)[offer.site.job, offer.name]
    if alike := [other for other in named if other.way is offer.way]:
        if all(other.site.group in member.after.idle_groups for other in alike):
            return f"leaves no allocation of {service}"
        if not any(other.identity == offer.identity for other in alike):
            return f"moves {service}"
        if loss.call.tag:
            return f"takes the tag {quote(loss.call.tag)} off {service}"
        return f"has {service}, which config entries take out of the mesh"
    if offer.way in _GATEWAYS:
        return f"drops {service} from its {_GATEWAYS[offer.way]} gateway"
    if kept := {other.way for other in named} - _GATEWAYS.keys():
        if offer.way is Way.IN_NOMAD or kept == {Way.IN_NOMAD}:
            provider = "consul" if offer.way is Way.IN_NOMAD else "nomad"
            return f'moves {service} to provider "{provider}"'
        if offer.way is Way.DIRECTLY and not loss.call.tag:
            return f"takes the sidecar away from {service}"
        return f"changes {service}"
    fresh = _new_offers_by_group(mesh)[offer.site.job, offer.site.group]
    if len(fresh) == 1:
        return f"renames {service} to {quote(fresh[0].name)}"
    return f"removes {service}"


@remembered
def _offers_by_name(mesh: Mesh) -> dict[tuple[JobKey, str], list[Offer]]:
    """After the change, also those of groups that run nothing."""
    found = defaultdict(list)
    for job, member in mesh.members.items():
        for offer in member.after.offers if member.after else ():
            found[job, offer.name].append(offer)
    return found


@remembered
def _new_offers_by_group(mesh: Mesh) -> dict[tuple[JobKey, str], list[Offer]]:
    found = defaultdict(list)
    for job, member in mesh.members.items():
        known = {offer.name for offer in member.before.offers} if member.before else set()
        for offer in member.after.offers if member.after else ():
            if offer.name not in known and offer.way not in _GATEWAYS:
                found[job, offer.site.group].append(offer)
    return found


def _doubt(loss: Loss) -> str:
    if loss.call.is_one_of_several:
        return "config entries give these calls another destination too"
    if loss.now.sure is Likelihood.MAYBE:
        rest = name_jobs(distinct(offer.site.job for offer in loss.now.offers))
        has_the_tag = any(loss.call.tag in offer.listing.tags for offer in loss.now.offers)
        is_about_tags = loss.call.tag and not has_the_tag
        on = "its tags" if is_about_tags else "Consul's datacenters and namespaces"
        return f"{rest} may still answer: that depends on {on}"
    if loss.was.offers[0].way is Way.IN_NOMAD:
        return "the jobs may not be in one region"
    return "the jobs may not be in one Consul datacenter and namespace"
