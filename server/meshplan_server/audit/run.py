"""AuditRegistrations: decides what can be said of each allocation, and of what is left over."""

from __future__ import annotations

from typing import NamedTuple

from meshplan.v1 import audit_pb2 as pb
from meshplan_server.audit import nomad_catalog
from meshplan_server.audit.agents import Agents
from meshplan_server.audit.allocations import RunningAllocation, is_settled, report_all
from meshplan_server.audit.config_entries import audit_config_entries
from meshplan_server.audit.consul_state import AllocRegistrations, ConsulRegistrations
from meshplan_server.audit.jobs import GivenJob, Jobs
from meshplan_server.audit.report import DriftReport, Owner
from meshplan_server.audit.stale_edits import audit_stale_edits
from meshplan_server.base.problems import bad_input
from meshplan_server.cluster import Allocation, ClusterState
from meshplan_server.cluster.inventory import Inventory
from meshplan_server.cluster.statuses import ENDED
from meshplan_server.intake import Intake
from meshplan_server.masking import Masker
from meshplan_server.pipeline import assumptions
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.plan.needs import Consumer
from meshplan_server.registrations.placement import Placement
from meshplan_server.registrations.services import WorkloadService, workload_services
from meshplan_server.schema.paths import ROOT

# By client status: why an allocation that does not run has nothing to register.
_NOT_RUNNING = {
    "complete": "allocation-stopped",
    "failed": "allocation-stopped",
    "lost": "allocation-lost",
    "unknown": "allocation-unknown",
}
_AGENT_GUESSED = (
    "the agent's node was not named, so it is taken to serve the nodes whose services it holds, or"
    " else the only node"
)


def audit_registrations(
    request: pb.AuditRegistrationsRequest, inventory: Inventory | None = None
) -> pb.AuditRegistrationsResponse:
    """Audits what the request holds. Raises InvalidInputError."""
    masker = Masker(request.show_secrets, request.masking)
    intake = Intake(masker)
    audit = _Audit(request, ClusterState(request.cluster, inventory), intake, masker)
    audit.run()
    reply = audit.report.reply()
    reply.diagnostics.extend(intake.diagnostics)
    reply.without_consul = audit.is_without_consul
    audit.jobs.target.export(reply.target)
    reply.assumptions.extend(audit.jobs.target.assumptions())
    reply.assumptions.extend(assumptions.of_its_age(request.cluster))
    if audit.agents.is_guessed:
        reply.assumptions.add(code="agent-guessed", message=_AGENT_GUESSED)
    masker.scrub(reply)
    return reply


class _Running(NamedTuple):
    given: GivenJob
    side: GroupVersion
    placement: Placement
    units: list[WorkloadService]


class _Audit:
    def __init__(
        self,
        request: pb.AuditRegistrationsRequest,
        cluster: ClusterState,
        intake: Intake,
        masker: Masker,
    ) -> None:
        self._scope, self._masker = request.scope, masker
        self._has_versions = bool(request.cluster.versions_json)
        self._has_nomads_catalog = bool(request.nomad_services_json)
        self._in_nomad = nomad_catalog.by_allocation(request.nomad_services_json)
        # For each allocation that has been looked up, the IDs of its services in Nomad's catalog.
        self._ids_in_nomad: dict[str, list[str]] = {}
        self._compared: set[str] = set()
        self._cluster = cluster
        masker.meet_names(self._cluster.names())
        self._allocations = {one.id: one for one in self._cluster.allocations()}
        self.jobs = Jobs(request, intake, self._allocations.values())
        has_more = self._has_versions or self._has_nomads_catalog
        self._in_consul = ConsulRegistrations(
            request.consul, self._allocations, is_optional=has_more
        )
        self.is_without_consul = not (
            self._in_consul.has_services or self._in_consul.has_config_entries
        )
        if (self._in_consul.has_services or has_more) and not self._cluster.has_allocations:
            cause = "services cannot be audited without the allocations that register them"
            fix = "set allocations_json; if there are none, to []"
            raise bad_input("cluster", "invalid-cluster", cause, fix)
        self.agents = Agents(
            request.consul, self._in_consul, self._allocations, self._cluster.nodes
        )
        self.report = DriftReport(request, self.jobs, self._in_consul, masker)

    def run(self) -> None:
        in_consul, report = self._in_consul, self.report
        if in_consul.has_services:
            self._services()
        if in_consul.has_config_entries:
            knows_every_job = self._scope == pb.ALLOCATION_SCOPE_ALL
            audit_config_entries(
                self.jobs, in_consul, self.agents, report, knows_every_job=knows_every_job
            )
        self._nomads_catalog()
        report.audited.allocations = len(self._compared)
        if self._has_versions:
            catalogs = {
                Consumer.REGISTRATION: in_consul.has_services,
                Consumer.NOMAD_CATALOG: self._has_nomads_catalog,
            }
            seen = [reader for reader, is_given in catalogs.items() if is_given]
            audit_stale_edits(self.jobs, self._cluster, report, self._masker, seen_directly=seen)
        for warning in self.agents.warnings():
            report.warn(warning)
        parts = {"versions-not-given": self._has_versions}
        if self.is_without_consul:
            parts["consul-not-given"] = False
        else:
            parts["services-not-given"] = in_consul.has_services
            parts["checks-not-given"] = in_consul.has_checks
            parts["config-entries-not-given"] = in_consul.has_config_entries
        for code in (code for code, is_given in parts.items() if not is_given):
            report.omit(code)

    def _nomads_catalog(self) -> None:
        report = self.report
        for id_, allocation in self._allocations.items():
            status, held = allocation.client_status, self._in_nomad.get(id_, [])
            if status in ENDED:
                nomad_catalog.report_leaks(report, _owner(allocation, ""), held)
            elif not self._has_nomads_catalog and not self.is_without_consul:
                report.omit("nomad-provider", self._ids_in_nomad.get(id_, ()))
            elif not allocation.is_running:
                if self.is_without_consul:
                    report.omit("in-transition", [id_])
            elif (held or self._ids_in_nomad.get(id_) != []) and (
                running := self._as_it_runs(allocation)
            ):
                own = [unit for unit in running.units if unit.in_nomad]
                if not self._has_nomads_catalog:
                    report.omit("nomad-provider", (unit.service.id for unit in own))
                elif own or held:
                    self._compared.add(id_)
                    owner = _owner(allocation, "", running.side)
                    nomad_catalog.audit_nomad_services(report, owner, running.placement, own, held)
        for id_, held in self._in_nomad.items():
            if id_ in self._allocations:
                continue
            if self._scope == pb.ALLOCATION_SCOPE_UNSPECIFIED:
                report.omit("allocation-not-given", (service.id for service in held))
            else:
                nomad_catalog.report_leaks(report, Owner(allocation_id=id_), held)

    def _services(self) -> None:
        in_consul, report = self._in_consul, self.report
        report.omit("not-nomads", in_consul.not_nomads)
        if self.agents.places and not self.agents.own_nodes:
            report.omit("no-node-in-view")
        for id_, allocation in self._allocations.items():
            self._allocation(allocation, in_consul.by_allocation.get(id_, {}))
        for id_, on_nodes in in_consul.by_allocation.items():
            if id_ not in self._allocations:
                for registered in on_nodes.values():
                    self._without_allocation(registered)

    def _allocation(self, allocation: Allocation, on_nodes: dict[str, AllocRegistrations]) -> None:
        report, id_, status = self.report, allocation.id, allocation.client_status
        if code := _NOT_RUNNING.get(status):
            for node, registered in on_nodes.items():
                report_all(report, code, _owner(allocation, node), registered)
            return
        if not allocation.is_running:
            report.omit("in-transition", [id_])
            return
        own_node, reason = self.agents.places[allocation.node_id]
        for name, registered in on_nodes.items():
            if name != own_node and (own_node is not None or reason == "other-agent"):
                report_all(report, "wrong-node", _owner(allocation, name), registered)
        if reason in ("other-agent", "other-datacenter"):
            report.omit(reason, [id_])
            return
        if running := self._as_it_runs(allocation):
            self._running(allocation, running, own_node, reason, on_nodes)

    def _as_it_runs(self, allocation: Allocation) -> _Running | None:
        """What an allocation runs. If that is not known, the reason is reported once."""
        id_, found = allocation.id, self._look_up(allocation)
        if not isinstance(found, str):
            self._ids_in_nomad[id_] = [unit.service.id for unit in found.units if unit.in_nomad]
            return found
        if id_ not in self._ids_in_nomad:
            self._ids_in_nomad[id_] = []
            self.report.omit(found, [id_])
        return None

    def _look_up(self, allocation: Allocation) -> _Running | str:
        given = self.jobs.run_by(allocation)
        if isinstance(given, str):
            return given
        names = [group.name for group in given.job.groups]
        if allocation.task_group not in names:
            return "version-not-given"
        index = names.index(allocation.task_group)
        side = GroupVersion(given.job, index, given.target, given.admitted)
        node = self._cluster.nodes.get(allocation.node_id)
        placement = Placement(given.job, side.group, allocation, node)
        if not is_settled(placement, allocation):
            return "in-transition"
        target = self.jobs.client_target(given, node)
        units = workload_services(placement, ROOT, target, with_short_lived=True)
        return _Running(given, side, placement, list(units.values()))

    def _running(
        self,
        allocation: Allocation,
        running: _Running,
        own_node: str | None,
        reason: str,
        on_nodes: dict[str, AllocRegistrations],
    ) -> None:
        report, id_, (given, side, placement, units) = self.report, allocation.id, running
        uses_consul = any(unit.spec.provider != "nomad" for unit in units)
        if own_node is None and uses_consul:
            report.omit(reason, [id_])
            return
        if uses_consul and placement.ports and not allocation.allocated_resources:
            report.omit("ports-not-given", [id_])
        name = own_node or ""
        self._compared.add(id_)
        RunningAllocation(
            report,
            self.agents,
            _owner(allocation, name, side),
            on_nodes.get(name) or AllocRegistrations(name, id_),
            has_checks=self._in_consul.has_checks,
            once_exposed=lambda: self.jobs.once_exposed(given, self._cluster),
        ).audit(placement, units)

    def _without_allocation(self, registered: AllocRegistrations) -> None:
        report, is_whole = self.report, self._scope == pb.ALLOCATION_SCOPE_ALL
        if self._scope == pb.ALLOCATION_SCOPE_CHOSEN:
            report.omit("not-chosen", registered.services)
        elif is_whole and registered.node in self.agents.own_nodes:
            owner = Owner(allocation_id=registered.allocation_id, node=registered.node)
            report_all(report, "allocation-gone", owner, registered)
        elif is_whole and self.agents.knows_every_node:
            is_gone = self._in_consul.agent_is_gone(registered.node)
            report.omit("dead-node" if is_gone else "other-cluster", registered.services)
        else:
            report.omit("allocation-not-given", registered.services)


def _owner(allocation: Allocation, node: str, side: GroupVersion | None = None) -> Owner:
    namespace = allocation.namespace
    return Owner(namespace, allocation.job_id, allocation.id, node, allocation, side)
