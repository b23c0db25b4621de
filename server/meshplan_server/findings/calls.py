"""Rules about calls that will not get through, and about templates that watch a service."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice

from meshplan.v1.diagnostic_pb2 import SEVERITY_INFO, SEVERITY_WARNING
from meshplan.v1.plan_pb2 import ACTION_IN_PLACE, ACTION_NONE
from meshplan_server.base.advice import ONE_NAMESPACE
from meshplan_server.base.text import quote
from meshplan_server.callers.graph import MOST_PROVIDERS, Catalog, Mesh
from meshplan_server.callers.intentions import Ruling, Verdict, changed_rulings, ruling_on
from meshplan_server.callers.model import ANY, Call, JobKey, Kind, Offer, Site, Way
from meshplan_server.callers.unanswered import Cause, Miss, Misses
from meshplan_server.findings import inputs
from meshplan_server.findings.mesh_words import (
    capped,
    describe,
    distinct,
    name_jobs,
    stakes_left_running,
    stakes_of_jobs,
)
from meshplan_server.findings.remedies import costs
from meshplan_server.findings.rules import Concern, Fix, rule


@rule("unanswered-call", SEVERITY_WARNING, inputs=[inputs.other_jobs, inputs.config_entries])
def unanswered_call(mesh: Mesh) -> Iterator[Concern]:
    """A job starts to call a service that no job offers, and a similar service exists.

    Either the name looks like a misspelling, or the service exists and cannot be reached in that
    way: it is an ingress gateway, has no sidecar, lacks the tag, has the other provider, or is in
    another Nomad namespace. It is also reported when a config entry stops redirecting the name, or
    when the call is plain TCP and only a router or a splitter gives the name a meaning. A name that
    resembles no known service is taken to be registered elsewhere, and so is any name in
    `outside_services`.
    """
    for miss in Misses(mesh):
        call, offer = miss.call, miss.offer
        problem, fix = _explained(miss)
        fix = costs.weighed(fix, stakes_of_jobs(mesh, (call.site.job, offer.site.job)))
        edited = [call.site, offer.site] if miss.cause is Cause.NO_SIDECAR else [call.site]
        fix = costs.with_a_replacement(fix, stakes_left_running(mesh, edited))
        if miss.cause is not Cause.INGRESS_GATEWAY:
            fix += "; if something else answers it, list it in outside_services"
        message = f"{name_jobs([call.site.job])} calls {quote(call.name)}, {problem}"
        others = [] if offer.site.job == call.site.job else [offer.site.job]
        yield Concern(
            call.site,
            message,
            Fix(fix),
            [describe(call)],
            related_jobs=others,
            related_sites=[offer.site],
        )


def _explained(miss: Miss) -> tuple[str, str]:
    call, offer = miss.call, miss.offer
    owner, meant = name_jobs([offer.site.job]), quote(offer.name)
    match miss.cause:
        case Cause.INGRESS_GATEWAY:
            problem = f"an ingress gateway of {owner}, which takes no calls from inside the mesh"
            return problem, "call the service behind the gateway"
        case Cause.NO_SUCH_TAG:
            problem = f"with the tag {quote(call.tag)}, which {owner} does not give it"
            return problem, "add the tag to the service, or ask without it"
        case Cause.NO_SIDECAR:
            problem = f"through the mesh, but {owner} gives it no sidecar"
            return problem, "give the service a sidecar, or put it behind a terminating gateway"
        case Cause.OTHER_PROVIDER if offer.way is Way.IN_NOMAD:
            problem = f'through Consul, but {owner} registers it with provider "nomad"'
            return problem, "look it up with nomadService, or register it in Consul too"
        case Cause.OTHER_PROVIDER:
            problem = f"with nomadService, but {owner} registers it in Consul"
            return problem, 'look it up with service, or register it with provider "nomad" too'
        case Cause.OTHER_NAMESPACE:
            problem = f"with nomadService, which sees only its own namespace, but {owner} offers it"
            return problem, f"{ONE_NAMESPACE}, or use Consul for this service"
        case Cause.REDIRECT_GONE:
            problem = f"which no job offers and config entries no longer lead to {meant}"
            return problem, f"keep the entry until its callers ask for {meant}"
        case Cause.ROUTES_PASSED_OVER:
            problem = f"which no job offers; only HTTP requests are routed to {meant}"
            return problem, f'call it with another protocol than "tcp", or ask for {meant}'
        case Cause.LIKE_NAME:
            return f"which no given job offers; {owner} offers {meant}", f"write {meant} if meant"


@rule(
    "upstream-denied",
    SEVERITY_WARNING,
    SEVERITY_INFO,
    inputs=[inputs.config_entries, inputs.intention_checks],
)
def upstream_denied(mesh: Mesh) -> Iterator[Concern]:
    """Consul denies a new call through the mesh, or the intentions are edited to deny an old one.

    Of the intentions that match a call, the one with the most exact destination decides, and then
    the one with the most exact source. An intention with permissions counts as a denial only if it
    denies every request. If none matches, Consul's default policy decides, and a plan that reads
    Consul asks for that.

    It is information if the default policy is not known, and the destination has intentions of
    which none matches. It is also information if a wildcard denies the call and some config entries
    could not be read.
    """
    for call, ruling in changed_rulings(mesh):
        if ruling.verdict is Verdict.DENIED:
            yield _denied(mesh, call, ruling)
        elif ruling.verdict is Verdict.BY_DEFAULT and ruling.entry:
            message = (
                f"no intention allows {quote(call.caller)} to call {quote(call.name)}, so Consul's"
                " default policy decides"
            )
            fix = f"if that is to deny, {_allowing(call)}"
            yield Concern(call.site, message, Fix(fix), [describe(call)], SEVERITY_INFO)


def _denied(mesh: Mesh, call: Call, ruling: Ruling) -> Concern:
    consul, denies = mesh.consul, "Consul denies"
    if ruling.entry:
        denies = "the intentions may deny" if ruling.is_in_doubt else "the intentions deny"
        who = "every source" if ruling.source == ANY else quote(ruling.source)
        cause = f"{ruling.entry.in_words} denies {who}"
    elif consul.allows_by_default(call) is False:
        cause = "no intention allows the call, and Consul's default policy is to deny"
    else:
        cause = "that is the answer of Consul's intention check"
    message = (
        f"{denies} calls from {quote(call.caller)} to {quote(call.name)}, which"
        f" {name_jobs([call.site.job])} makes"
    )
    fix, in_files = _allowing(call), ruling_on(call, consul, consul.as_written)
    if in_files.verdict is Verdict.ALLOWED and in_files.entry:
        fix = f"first write {in_files.entry.in_words} to Consul, which has another version of it"
    severity = SEVERITY_INFO if ruling.is_in_doubt else SEVERITY_WARNING
    details = [describe(call), cause]
    return Concern(call.site, message, Fix(f"if the call is meant, {fix}"), details, severity)


def _allowing(call: Call) -> str:
    return f"allow the source {quote(call.caller)} in the service-intentions of {quote(call.name)}"


@rule("service-edit-restarts-task", SEVERITY_WARNING, SEVERITY_INFO)
def service_edit_restarts_task(mesh: Mesh) -> Iterator[Concern]:
    """Editing a service in place restarts a task, because one of its templates reads that service.

    The edit changes what the template renders, such as the service's tags or port, and the
    template's `change_mode` is "restart", which is the default. Every allocation with that template
    restarts within its `splay`, whatever the `update` block says. It is information if the template
    is in another job, which most likely means to follow the service. At most ten jobs or groups
    that edit one service are named.
    """
    readers: dict[tuple[Site, str], list[Call]] = defaultdict(list)
    edited_by: dict[object, dict[JobKey, list[Site]]] = {}
    for call in mesh.after.calls:
        if call.restarts_on is None or mesh.is_new(call) or mesh.loss(call):
            continue
        if mesh.action(call.site) not in (ACTION_NONE, ACTION_IN_PLACE):
            continue
        key = (call.question, call.site.job.region, call.datacenters, call.restarts_on)
        if key not in edited_by:
            edited_by[key] = _edited_by_job(mesh, call)
        others = islice(edited_by[key].values(), MOST_PROVIDERS)
        for edited in dict.fromkeys(chain(*others, edited_by[key].get(call.site.job, ()))):
            readers[edited, call.name].append(call)
    for (site, name), calls in readers.items():
        jobs = distinct(call.site.job for call in calls)
        whose = "its tasks" if jobs == [site.job] else f"the tasks of {name_jobs(jobs)}"
        yield Concern(
            site,
            f"{name_jobs([site.job])} edits service {quote(name)} in place, which restarts"
            f" {whose} whose templates read it",
            Fix(
                costs.with_a_replacement(
                    'if the program can reload the file, change_mode = "signal" with a'
                    " change_signal avoids such restarts; that edit replaces its group once",
                    stakes_left_running(mesh, (call.site for call in calls)),
                )
            ),
            capped([describe(call) for call in calls]),
            SEVERITY_WARNING if site.job in jobs else SEVERITY_INFO,
            related_jobs=[job for job in jobs if job != site.job],
            related_sites=[call.site for call in calls],
        )


def _edited_by_job(mesh: Mesh, call: Call) -> dict[JobKey, list[Site]]:
    """The first few services of each job that the template sees change."""
    was, now = (_seen_by(mesh, side, call) for side in (mesh.before, mesh.after))
    found: dict[JobKey, list[Site]] = defaultdict(list)
    for group in was | now:
        old, new = was.get(group, {}), now.get(group, {})
        if old.keys() != new.keys() and len(sites := found[group[0]]) < MOST_PROVIDERS:
            sites.append(next(iter((new or old).values())).site)
    return found


def _seen_by(
    mesh: Mesh, side: Catalog, call: Call
) -> dict[tuple[JobKey, str], dict[object, Offer]]:
    """For each group that is updated in place, its services by what the template shows of them."""
    fields = sorted(call.restarts_on or ())
    seen: dict[tuple[JobKey, str], dict[object, Offer]] = defaultdict(dict)
    # `connect` lists the sidecars, whose fields are not their services'.
    shows_the_service = call.kind is not Kind.CONNECT_LOOKUP
    for offer in mesh.resolve(side, call).offers:
        if mesh.action(offer.site) == ACTION_IN_PLACE:
            shown = [getattr(offer.listing, field) for field in fields if shows_the_service]
            seen[offer.site.job, offer.site.group][tuple(shown)] = offer
    return seen
