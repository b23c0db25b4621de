"""How the rules about several jobs speak of jobs and calls."""

from collections.abc import Iterable, Iterator, Sequence

from meshplan.v1.diagnostic_pb2 import SourceRange
from meshplan.v1.plan_pb2 import ACTION_REPLACE
from meshplan_server.base.advice import Stakes
from meshplan_server.base.source import IN_NOMAD
from meshplan_server.base.text import quote
from meshplan_server.callers.graph import Mesh
from meshplan_server.callers.model import Call, JobKey, Kind, Site

_MOST_NAMES, _MOST_DETAILS = 3, 10
_HOW = {
    Kind.UPSTREAM: "has {it} as an upstream of {caller}",
    Kind.INGRESS: "has {it} behind ingress gateway {caller}",
    Kind.TERMINATING: "has {it} behind terminating gateway {caller}",
    Kind.VIRTUAL: "calls {it} by its .virtual name, in {where}",
    Kind.SERVICE_LOOKUP: "looks {it} up with `service`, in {where}",
    Kind.CONNECT_LOOKUP: "looks {it} up with `connect`, in {where}",
    Kind.NOMAD_LOOKUP: "looks {it} up with `nomadService`, in {where}",
    Kind.SERVICE_DNS: "calls {it} by Consul DNS, in {where}",
    Kind.CONNECT_DNS: "calls {it} by its .connect name, in {where}",
    Kind.INGRESS_DNS: "calls {it} by its .ingress name, in {where}",
}


def stakes_of_jobs(mesh: Mesh, jobs: Iterable[JobKey]) -> Iterator[Stakes]:
    for job in distinct(jobs):
        member = mesh.members[job]
        if footprint := member.after or member.before:
            yield from footprint.stakes


def stakes_left_running(mesh: Mesh, sites: Iterable[Site]) -> Iterator[Stakes]:
    """The stakes of the groups that hold these sites, unless the change replaces them anyway."""
    for site in {site.workload: site for site in sites}.values():
        if mesh.action(site) != ACTION_REPLACE:
            yield from (one for one in stakes_of_jobs(mesh, [site.job]) if one.group == site.group)


def describe(call: Call) -> str:
    it = f"{quote(call.asked)}, which config entries lead to it," if call.asked else "it"
    how = _HOW[call.kind].format(it=it, caller=quote(call.caller), where=call.where)
    if call.passes_over_routes:
        how += ', with protocol "tcp", which passes over routers and splitters'
    return f"{name_group(call.site)} {how}{position(call.site)}"


def name_group(site: Site) -> str:
    return f"{name_jobs([site.job])} group {quote(site.group)}"


def position(site: Site) -> str:
    at = SourceRange.FromString(site.range)
    if at.file.endswith(IN_NOMAD):
        return IN_NOMAD
    return f" ({at.file}:{at.line})" if at.line else ""


def name_jobs(keys: Sequence[JobKey]) -> str:
    names = [
        quote(key.id)
        if key.namespace == "default"
        else f"{quote(key.id)} (namespace {quote(key.namespace)})"
        for key in keys[:_MOST_NAMES]
    ]
    if len(keys) == 1:
        return f"job {names[0]}"
    last = f"{len(keys) - _MOST_NAMES} more" if len(keys) > _MOST_NAMES else names.pop()
    return f"jobs {', '.join(names)} and {last}"


def distinct(keys: Iterable[JobKey]) -> list[JobKey]:
    return list(dict.fromkeys(keys))


def capped(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_DETAILS
    return [*lines[:_MOST_DETAILS], f"and {more} more"] if more > 0 else lines
