"""Collects what an audit finds, puts it through the gate, and writes the reply."""

from __future__ import annotations

from typing import NamedTuple

from meshplan.v1 import audit_pb2 as pb
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, Diagnostic
from meshplan.v1.plan_pb2 import Finding, JobSummary
from meshplan.v1.registration_pb2 import REGISTRATION_KIND_NOMAD_SERVICE
from meshplan.v1.runbook_pb2 import StaleEdit
from meshplan_server.audit import remedies
from meshplan_server.audit.causes import CAUSES, Remedy
from meshplan_server.audit.commands import Commands
from meshplan_server.audit.consul_state import ConsulRegistrations
from meshplan_server.audit.jobs import Jobs
from meshplan_server.audit.omissions import Omissions
from meshplan_server.cluster import Allocation
from meshplan_server.masking import Masker
from meshplan_server.masking.registrations import EntryMasker, note_what_a_catalog_holds
from meshplan_server.pipeline.gate import Gate, Tally
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.registrations.entry import Body, Entry
from meshplan_server.reply.registrations import export_entry, export_fields

_SECRET_IN_COMMAND = (
    "; the command to write it holds a secret, so it is given only if secrets are shown"
)


class Owner(NamedTuple):
    """The job and the allocation that a registration belongs to, and its Consul node."""

    job_namespace: str = ""
    job_id: str = ""
    allocation_id: str = ""
    node: str = ""
    allocation: Allocation | None = None
    side: GroupVersion | None = None  # the group, if the allocation runs


class DriftReport:
    def __init__(
        self,
        request: pb.AuditRegistrationsRequest,
        jobs: Jobs,
        in_consul: ConsulRegistrations,
        masker: Masker,
    ) -> None:
        self._in_consul, self._masker, self._commands = in_consul, masker, Commands(request)
        self._jobs, self._gate = jobs, Gate(request.gate, request.suppressions)
        self._filtered = request.consul.filtered
        self._namespace_was_chosen = bool(request.consul.namespace)
        self._first_look = set(map(_identity, request.first_look_drifts))
        self._drifts: list[pb.Drift] = []
        self._ailing: list[remedies.Ailing] = []
        self._stale_edits: list[StaleEdit] = []
        self._warnings: list[Diagnostic] = []
        self._omissions = Omissions(request.cluster.unread, jobs.catalogs_in_use())
        self.omit = self._omissions.add
        self.audited = pb.AuditCounts()
        if self._filtered:
            self.omit("consul-filtered")

    def omit_for_namespace(self, id_: str) -> None:
        self.omit("other-namespace" if self._namespace_was_chosen else "namespace-not-read", [id_])

    def drift(
        self,
        code: str,
        owner: Owner,
        *,
        expected: Entry | None = None,
        held: Entry | None = None,
        sides: tuple[Body, Body] | None = None,
    ) -> None:
        cause, subject = CAUSES[code], expected or held
        assert subject
        in_consul = subject.kind != REGISTRATION_KIND_NOMAD_SERVICE
        if self._filtered and in_consul and cause.kind == pb.DRIFT_KIND_MISSING:
            return
        drift = pb.Drift(
            kind=cause.kind,
            cause=code,
            message=cause.message,
            fix=cause.fix,
            job_id=owner.job_id,
            job_namespace=owner.job_namespace,
            allocation_id=owner.allocation_id,
            consul_node=owner.node,
        )
        if held:
            note_what_a_catalog_holds(self._masker, held.body, owner.allocation_id)
        if expected:
            export_entry(expected, owner.allocation, self._masker, drift.expected)
        if held:
            held.filled_from = subject.filled_from
            export_entry(held, owner.allocation, self._masker, drift.held)
            drift.held.body_json = ""  # that is what Nomad sends, which this is not
        if sides:
            masker = EntryMasker(self._masker, subject)
            export_fields(sides, (masker, masker), drift.fields)
        drift.id = drift.held.id or drift.expected.id
        if self._first_look and _identity(drift) not in self._first_look:
            self.omit("not-confirmed", [drift.id or drift.allocation_id])
            return
        self._add_command(drift, cause.remedy, owner, subject)
        self._drifts.append(drift)
        if owner.allocation and owner.side and "{remedy}" in cause.fix:
            self._ailing.append(remedies.Ailing(drift, cause.remedy, owner.allocation, owner.side))

    def stale_edit(self, edit: StaleEdit) -> None:
        finding = edit.finding
        if command := finding.command:
            finding.command = self._commands.at_the_nomad_read(command)
            finding.fix = finding.fix.replace(command, finding.command)
        self._stale_edits.append(edit)

    def warn(self, warning: Diagnostic) -> None:
        finding = Finding(code=warning.code, severity=warning.severity)
        if self.stands(finding, JobSummary()):
            warning.severity = finding.severity
            self._warnings.append(warning)

    def stands(self, finding: Finding, job: JobSummary) -> bool:
        """Raises the finding's severity as the gate asks, and tells whether it is to be shown."""
        self._gate.raise_severity(finding)
        if is_suppressed := bool(self._gate.reason_to_suppress(finding, job)):
            self.omit("suppressed", [finding.code])
        return not is_suppressed

    def reply(self) -> pb.AuditRegistrationsResponse:
        drifts, edits = self._drifts, self._stale_edits
        remedies.complete(self._ailing, edits, self._jobs, self._commands)
        drifts.sort(key=lambda drift: (drift.job_namespace, drift.job_id, drift.allocation_id))
        edits.sort(key=lambda edit: (-edit.finding.severity, edit.job.namespace, edit.job.id))
        gaps, passed_over, not_checked = self._omissions.left_out()
        tally = Tally(drifts=len(drifts))
        tally.add_findings(edit.finding for edit in edits)
        has_drifted = drifts or tally.severities[SEVERITY_ERROR]
        verdict = pb.AUDIT_VERDICT_DRIFTED if has_drifted else pb.AUDIT_VERDICT_CLEAN
        tally.severities.update(warning.severity for warning in self._warnings)
        return pb.AuditRegistrationsResponse(
            verdict=pb.AUDIT_VERDICT_INCOMPLETE if gaps else verdict,
            drifts=drifts,
            stale_edits=edits,
            warnings=self._warnings,
            gaps=gaps,
            passed_over=passed_over,
            audited=self.audited,
            **self._gate.conclude(tally, self._gate.marked(not_checked, JobSummary()))._asdict(),
        )

    def _add_command(self, drift: pb.Drift, remedy: Remedy, owner: Owner, subject: Entry) -> None:
        commands, in_catalog = self._commands, self._in_consul.is_catalog
        if remedy is Remedy.DEREGISTER and self._in_consul.agent_is_gone(owner.node):
            drift.command = commands.deregister_in_catalog(subject, owner.node)
        elif remedy is Remedy.DEREGISTER:
            drift.command = commands.deregister_at_agent(subject, is_the_agent_read=not in_catalog)
            drift.run_on_node = in_catalog
        elif remedy is Remedy.DELETE_SERVICE:
            drift.command = commands.delete_service(subject)
        elif remedy is Remedy.DELETE_ENTRY:
            drift.command = commands.delete_entry(subject)
        elif remedy is Remedy.WRITE_ENTRY and drift.expected.masked:
            drift.fix += _SECRET_IN_COMMAND
        elif remedy is Remedy.WRITE_ENTRY:
            drift.command = commands.write_entry(subject, drift.expected.body_json)


def _identity(drift: pb.Drift) -> tuple[object, ...]:
    """What tells a drift from the others. No part of it is masked in a reply."""
    return drift.kind, drift.id, drift.allocation_id, drift.consul_node
