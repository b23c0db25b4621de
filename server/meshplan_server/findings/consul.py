"""Rules about what Consul is told, and what it is left with."""

import shlex
from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_INFO, SEVERITY_WARNING
from meshplan.v1.plan_pb2 import ACTION_REPLACE, CHANGE_KIND_REMOVED, REMEDY_AFTERWARDS
from meshplan_server.base.text import quote
from meshplan_server.findings.remedies import refreshing
from meshplan_server.findings.rules import At, Concern, Fix, rule
from meshplan_server.nomad.checks import check_identity
from meshplan_server.nomad.versions import Trait
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.registrations.consul_faults import consul_faults
from meshplan_server.registrations.delta import CONFIG_ENTRY_KEPT
from meshplan_server.task_start.group import GroupStart

_ONCE_UNUSED = "once this gateway has stopped, and if no other job has one of its name"


@rule("never-reaches-consul", SEVERITY_WARNING, SEVERITY_INFO)
def never_reaches_consul(group: GroupAnalysis) -> Iterator[Concern]:
    """The change edits a field that Nomad never sends to Consul.

    Nomad overwrites a sidecar's `envoy_stats_tags` and `bind_port`, and never sends a check's
    `notes`. No restart or replacement helps.
    """
    for difference in group.update.own:
        if difference.kind == CHANGE_KIND_REMOVED:
            continue
        field, at = difference.field.full_name, At.of(difference)
        if field == "Proxy.config" and difference.keys[0] in ("envoy_stats_tags", "bind_port"):
            key = difference.keys[0]
            fix = (
                "remove it, and set the port with sidecar_service.port"
                if key == "bind_port"
                else "remove it; Envoy gets Nomad's own tags"
            )
            if key == "bind_port" and group.update.action != ACTION_REPLACE:
                fix = refreshing.replacing_edit(group, f"{fix}, which replaces the group")
            yield Concern(
                at, f"Nomad overwrites {key}, so this value never reaches Consul", Fix(fix)
            )
        elif field == "Check.notes":
            message = (
                "a check's notes never reach Consul, though editing them registers the check anew"
            )
            fix = "put what others should see in the service's meta"
            yield Concern(at, message, Fix(fix), severity=SEVERITY_INFO)


@rule("expose-vanished", SEVERITY_WARNING)
def expose_vanished(group: GroupAnalysis) -> Iterator[Concern]:
    """A proxy's whole `expose` block is gone from the new job.

    Whatever calls those paths from outside the mesh, such as a metrics scraper, is cut off. The
    block is easily lost by accident, because tools spell it in two ways in Nomad's JSON.
    """
    old, new = group.update.old, group.update.new
    if not (old and new and group.update.own):
        return
    kept = {s.name: s for s in new.group.services if s.connect.HasField("sidecar_service")}
    for index, service in enumerate(old.group.services):
        from_checks = {check.path for check in service.checks if check.expose}
        exposed = service.connect.sidecar_service.proxy.expose.paths
        lost = [one.path for one in exposed if one.path not in from_checks]
        if (
            lost
            and service.name in kept
            and not kept[service.name].connect.sidecar_service.proxy.expose.paths
        ):
            paths = ", ".join(quote(path.partition("?")[0]) for path in lost)
            message = f"service {quote(service.name)} no longer exposes {paths} outside the mesh"
            fix = Fix(
                "if that was not meant, put the expose block back, and submit the job from its HCL"
            )
            at = old.at.child("services", index, "connect", "sidecar_service", "proxy", "expose")
            yield Concern(At(at, in_current=True), message, fix)


@rule("config-entry-left-behind", SEVERITY_WARNING, SEVERITY_INFO)
def config_entry_left_behind(group: GroupAnalysis) -> Iterator[Concern]:
    """A gateway is removed or renamed, and its config entry stays in Consul.

    Nomad writes these entries and never deletes one. A stale ingress entry can block a later change
    of a service's protocol. When the whole job is stopped it is information. In a plan of several
    jobs it is listed with the findings across jobs. It is left out if another job has that gateway.
    """
    for delta in group.deltas:
        if delta.skipped == CONFIG_ENTRY_KEPT:
            entry = delta.entry
            flags = ["-kind", entry.id.partition("/")[0], "-name", entry.name]
            flags += ["-namespace", entry.namespace] if entry.namespace else []
            flags += ["-partition", entry.partition] if entry.partition else []
            command = f"consul config delete {shlex.join(flags)}"
            fix = Fix(f"{_ONCE_UNUSED}, run `{command}`", command, REMEDY_AFTERWARDS)
            severity = SEVERITY_INFO if group.job.will_stop else SEVERITY_WARNING
            message = f"config entry {quote(entry.id)} stays in Consul"
            yield Concern(At(entry.path, in_current=True), message, fix, severity=severity)


@rule("consul-refuses-service", SEVERITY_ERROR)
def consul_refuses_service(group: GroupStart) -> Iterator[Concern]:
    """Consul refuses a service's registration, and only the Nomad client's log says so.

    A meta key has other characters than letters, digits, `_` and `-`, or starts with `consul-`;
    meta or a weight is too large; the address is `0.0.0.0`; an upstream is listed twice or has no
    port; or two exposed paths share a port. The tasks run. A new allocation is not registered, and
    one that is updated in place keeps its old registration until it restarts.
    """
    details = ["Consul keeps what it has, and gets nothing from a new or restarted allocation"]
    if not group.target.has(Trait.CONSUL_SYNC_OUTLIVES_A_REFUSAL):
        details.append("this Nomad's sync stops at a refusal, which holds up the node's other jobs")
    for service in group.services:
        faults = list(consul_faults(service, as_canary=False))
        if service.spec.canary_meta and group.group.update.canary:
            faults += consul_faults(service, as_canary=True)
        for fault in faults:
            message = f"Consul refuses {service.title}: {fault.cause}"
            yield Concern(At(fault.at), message, Fix(fault.fix), details)


@rule("duplicate-check", SEVERITY_ERROR)
def duplicate_check(group: GroupStart) -> Iterator[Concern]:
    """A service has the same check twice, so its deployment never becomes healthy.

    The two checks get the same ID, so Consul keeps only one. Nomad waits for two results.
    """
    update = group.group.update
    if not update.max_parallel or update.health_check != "checks":
        return
    if group.job.type != "service" or not group.group.count:
        return
    for service, at in group.side.all_services():
        if service.provider != "consul":
            continue
        seen: dict[str, int] = {}
        for index, check in enumerate(service.checks):
            if seen.setdefault(check_identity(check), index) != index:
                message = (
                    f"service {quote(service.name)} has one check twice, so the deployment"
                    " will fail"
                )
                yield Concern(
                    At(at.child("checks", index)), message, Fix("remove one, or name them apart")
                )
