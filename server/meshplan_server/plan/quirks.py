"""The cases in which Nomad acts on a job although the fields that it compares are unchanged."""

from collections import Counter
from collections.abc import Iterator

from meshplan.v1.network_pb2 import Dns
from meshplan.v1.plan_pb2 import CHANGE_KIND_UNCHANGED
from meshplan_server.admission import AdmittedJob
from meshplan_server.base.text import quote
from meshplan_server.diff import Declared, Difference, compare_blocks
from meshplan_server.diff.difference import EMPTY_OR_UNSET
from meshplan_server.jobspec.json_marks import Trace
from meshplan_server.nomad.versions import Trait
from meshplan_server.plan.effects import Context, connect_replaces
from meshplan_server.plan.equality import same_devices
from meshplan_server.schema import JOB
from meshplan_server.schema.paths import ROOT, Path


def unchanged(path: Path, reason: str, note: str) -> Difference:
    """A cause of an action that shows in no field's value. The path is in the desired job."""
    field = JOB.by_name["groups"]
    return Difference(
        field, CHANGE_KIND_UNCHANGED, Declared(), None, path, reason=reason, note=note
    )


def never_unchanged(before: AdmittedJob, after: AdmittedJob) -> Iterator[Difference]:
    """Why Nomad stores a new version of a job that is submitted again as it was."""
    job, traces = after.job, before.written.traces
    for path in after.completed_late:
        note = "Nomad fills in this block only after comparing, so each submission is a new version"
        yield unchanged(path, "completed-after-comparison", note)
    if Trace.EMPTY_REGIONS in traces:
        note = "the stored multiregion block has an empty list of regions, which no submission has"
        yield unchanged(ROOT.child("multiregion"), "multiregion-without-regions", note)
    if Trace.NULL_EXPOSE_PATHS in traces:
        note = "an expose block with no path is stored in a form that no submission equals"
        for index, group in enumerate(job.groups):
            for position, service in enumerate(group.services):
                proxy = service.connect.sidecar_service.proxy
                if proxy.HasField("expose") and not proxy.expose.paths:
                    at: Path = ROOT.child(
                        "groups", index, "services", position, "connect", "sidecar_service"
                    )
                    yield unchanged(at.child("proxy", "expose"), "expose-without-paths", note)
    if before.written.is_stored and _has_unsteady_list(before):
        note = "this Nomad holds one of the job's empty lists in a form that no submission equals"
        yield unchanged(ROOT, EMPTY_OR_UNSET, note)
    if Trace.UNINDEXED_POLICY in traces and Trace.INDEXED_POLICY not in traces:
        return
    # A policy gets indexes, which a submitted one lacks, in the version that makes or changes it.
    note = "after a scaling block is added or changed, the next submission is a new version too"
    for index, group in enumerate(job.groups):
        if group.HasField("scaling"):
            yield unchanged(ROOT.child("groups", index, "scaling"), "scaling-block", note)
        for position, task in enumerate(group.tasks):
            if task.scaling_policies and before.target.enterprise:
                at = ROOT.child("groups", index, "tasks", position, "scaling_policies", 0)
                yield unchanged(at, "scaling-block", note)


def _has_unsteady_list(stored: AdmittedJob) -> bool:
    """Whether the stored job has an empty list that no submitted job can equal.

    In the copy that some releases compare with, a DNS list is never unset, and a list of hosts is
    never empty.
    """
    unsteady = stored.target.rules.unsteady_lists
    for group in stored.job.groups if unsteady else ():
        connects = [service.connect for service in group.services]
        listeners = [one for connect in connects for one in connect.gateway.ingress.listeners]
        has_empty_hosts = any(s.empty_fields for one in listeners for s in one.services)
        if has_empty_hosts and "IngressService.hosts" in unsteady:
            return True
        networks = list(group.networks)
        for task in (*group.tasks, *(connect.sidecar_task for connect in connects)):
            networks += task.resources.networks  # type: ignore[attr-defined]
        for dns in (network.dns for network in networks if network.HasField("dns")):
            if _leaves_a_list_out(dns) and "Dns.servers" in unsteady:
                return True
    return False


def replacing(context: Context) -> Iterator[Difference]:
    """The causes that replace a group whenever the job has a new version."""
    yield from services_of_one_name(context)
    yield from _devices_of_one_name(context)
    if context.target.has(Trait.PARTIAL_DNS_REPLACES):
        yield from _partial_dns(context)


def _leaves_a_list_out(dns: Dns) -> bool:
    return sum(not one for one in (dns.servers, dns.searches, dns.options)) > len(dns.empty_fields)


def _partial_dns(context: Context) -> Iterator[Difference]:
    """Finds `dns` blocks that omit a list, which Nomad tells apart from the stored empty one."""
    note = "this Nomad sees a change in any dns block that leaves out servers, searches or options"
    side = context.new
    owners = [(side.group.networks, side.at)] + [
        (task.resources.networks, side.at.child("tasks", index, "resources"))
        for index, task in enumerate(side.group.tasks)
    ]
    for networks, at in owners:
        for index, network in enumerate(networks):
            if network.HasField("dns") and _leaves_a_list_out(network.dns):
                yield unchanged(at.child("networks", index, "dns"), "partial-dns-block", note)


def services_of_one_name(context: Context) -> Iterator[Difference]:
    old, new = context.old, context.new
    uses = Counter(s.name for s in old.group.services) | Counter(s.name for s in new.group.services)
    first = {s.name: index for index, s in reversed(list(enumerate(old.group.services)))}
    for index, service in enumerate(new.group.services):
        if uses[service.name] < 2 or service.name not in first or not service.HasField("connect"):
            continue
        was = first[service.name]
        at, to = old.at.child("services", was), new.at.child("services", index)
        pair = old.group.services[was], service
        found = compare_blocks(*pair, at, to)
        if any(one.declared.rule == "connect" and connect_replaces(one, *pair) for one in found):
            note = (
                "Nomad compares this Connect service with the first service that was named"
                f" {quote(service.name)}, and the two differ"
            )
            yield unchanged(to, "services-of-one-name", note)


def _devices_of_one_name(context: Context) -> Iterator[Difference]:
    old, new = context.old, context.new
    note = "Nomad compares every device request with the last one of its name"
    for index, task in enumerate(new.group.tasks):
        if len(task.resources.devices) > 1 and task.name in old.tasks:
            was = old.tasks[task.name].resources
            if was.devices == task.resources.devices and not same_devices(was, task.resources):
                at = new.at.child("tasks", index, "resources", "devices")
                yield unchanged(at, "devices-of-one-name", note)
    for index, service in enumerate(new.group.services):
        now = service.connect.sidecar_task.resources
        if len(now.devices) > 1 and not same_devices(now, now):
            olds = (s.connect.sidecar_task for s in old.group.services if s.name == service.name)
            if any(overlay.resources.devices == now.devices for overlay in olds):
                at = new.at.child(
                    "services", index, "connect", "sidecar_task", "resources", "devices"
                )
                yield unchanged(at, "devices-of-one-name", note)
