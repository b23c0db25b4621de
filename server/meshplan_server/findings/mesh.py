"""Rules about what a change to one job does to others."""

from collections import defaultdict
from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_INFO, SEVERITY_WARNING
from meshplan.v1.plan_pb2 import ACTION_REPLACE
from meshplan_server.base.text import quote
from meshplan_server.callers.graph import Mesh
from meshplan_server.callers.model import Call, Claim, Site, Wait, Why
from meshplan_server.callers.order import order_of
from meshplan_server.findings import inputs
from meshplan_server.findings.mesh_words import (
    capped,
    describe,
    distinct,
    name_group,
    name_jobs,
    position,
    stakes_left_running,
)
from meshplan_server.findings.remedies import costs
from meshplan_server.findings.rules import Concern, Fix, rule


@rule("gateway-entry-conflict", SEVERITY_WARNING, SEVERITY_INFO, inputs=[inputs.other_jobs])
def gateway_entry_conflict(mesh: Mesh) -> Iterator[Concern]:
    """Two jobs write the config entry of one gateway, and the one submitted last wins.

    An ingress or terminating gateway's config entry is named after its service, whatever the job's
    Nomad namespace. It is reported when one of the jobs is submitted, and is only information
    while the jobs agree on the entry's content.
    """
    claims: dict[tuple[str, str], list[Claim]] = defaultdict(list)
    for member in mesh.members.values():
        for claim in member.after.claims if member.after and not member.after.is_stopped else ():
            claims[claim.id, claim.tenancy.cluster].append(claim)
    for rivals in claims.values():
        while own := next((c for c in rivals if mesh.members[c.site.job].is_submitted), None):
            sharing = [claim for claim in rivals if mesh.same_tenancy(claim.tenancy, own.tenancy)]
            rivals = [
                claim for claim in rivals if not mesh.same_tenancy(claim.tenancy, own.tenancy)
            ]
            if others := [claim for claim in sharing if claim.site.job != own.site.job]:
                yield _conflict(mesh, own, others)


def _conflict(mesh: Mesh, own: Claim, others: list[Claim]) -> Concern:
    differ = any(claim.content != own.content for claim in others)
    jobs = distinct(claim.site.job for claim in others)
    outcome = (
        "the entries differ, so each submission overwrites the other gateway's routes"
        if differ
        else "the entries are the same for now; an edit to either changes both gateways"
    )
    return Concern(
        own.site,
        f"{name_jobs([own.site.job])} writes the config entry {quote(own.id)}, and so"
        f" {'does' if len(jobs) == 1 else 'do'} {name_jobs(jobs)}",
        Fix(
            costs.with_a_replacement(
                "give each gateway's service a name of its own",
                stakes_left_running(mesh, [own.site]),
            )
        ),
        [outcome, *capped([f"{name_group(claim.site)}{position(claim.site)}" for claim in others])],
        SEVERITY_WARNING if differ else SEVERITY_INFO,
        related_jobs=jobs,
        related_sites=[claim.site for claim in others],
    )


@rule("no-safe-order", SEVERITY_WARNING, SEVERITY_INFO)
def no_safe_order(mesh: Mesh) -> Iterator[Concern]:
    """Some calls fail for a while, in whichever order the jobs are submitted.

    The usual cause is a service that is renamed in the same change as its callers' upstreams. It is
    only information when the jobs merely call each other's new services, since no call that works
    today is lost.
    """
    order = order_of(mesh)
    by_job = order.waits_by_job()
    for circle in order.circles:
        inside = set(circle)
        waits = [wait for job in circle for wait in by_job[job] if wait.first in inside]
        withdrawal = next((wait for wait in waits if wait.why is not Why.NEW_SERVICE), None)
        at, kind = (withdrawal or waits[0]).site, (withdrawal or waits[0]).kind
        users = "callers" if kind == "service" else "users"
        yield Concern(
            at,
            f"{name_jobs(circle)} wait for each other, so some calls fail until all are rolled out",
            Fix(f"add the new {kind}s first, and change their {users} in a second step"),
            capped([f"{name_jobs([wait.then])} after {_reason(wait)}" for wait in waits]),
            SEVERITY_WARNING if withdrawal else SEVERITY_INFO,
            related_jobs=[job for job in circle if job != at.job],
        )


@rule("submission-order", SEVERITY_INFO)
def submission_order(mesh: Mesh) -> Iterator[Concern]:
    """One job should be rolled out before another.

    A job that adds a service goes before those that start to call it. A job that stops calling a
    service goes before the one that takes it away. A job that takes a service over goes before the
    one that gives it up. The same holds for a route, and for a middleware that a route uses.
    """
    order = order_of(mesh)
    circle_of = {job: circle[0] for circle in order.circles for job in circle}
    for job, all_waits in order.waits_by_job().items():
        own = circle_of.get(job)
        if waits := [w for w in all_waits if own is None or circle_of.get(w.first) != own]:
            firsts = distinct(wait.first for wait in waits)
            message = f"roll out {name_jobs(firsts)} before {name_jobs([job])}"
            details = capped([_reason(wait) for wait in waits])
            yield Concern(waits[0].site, message, Fix(""), details, related_jobs=firsts)


@rule("replaced-service-has-callers", SEVERITY_INFO)
def replaced_service_has_callers(mesh: Mesh) -> Iterator[Concern]:
    """The allocations behind a service are replaced, and other groups or jobs call that service.

    The callers' open connections end as each old allocation stops, and a template that looks the
    service up is rendered again. At most ten groups behind one service are named. It is not
    reported in the plan of a single job, because the callers in other jobs are not known.
    """
    callers: dict[tuple[Site, str], list[Call]] = defaultdict(list)
    for call in () if mesh.is_one_job else mesh.after.calls:
        for offer in mesh.offers_under(mesh.after, call, ACTION_REPLACE):
            if call.site.workload != offer.site.workload:
                callers[offer.site, call.name].append(call)
    for (site, name), made in callers.items():
        jobs = distinct(call.site.job for call in made)
        message = (
            f"{name_jobs([site.job])} replaces the allocations behind service {quote(name)}, which"
            f" {name_jobs(jobs)} {'calls' if len(jobs) == 1 else 'call'}"
        )
        details = capped([describe(call) for call in made])
        sites = [call.site for call in made]
        yield Concern(site, message, Fix(""), details, related_jobs=jobs, related_sites=sites)


def _reason(wait: Wait) -> str:
    return f"{name_jobs([wait.first])} {wait.why.value} {wait.kind} {quote(wait.name)}"
