"""Collects what an audit finds, and writes it into the reply, masked."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from meshplan.v1 import audit_pb2 as pb
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR
from meshplan.v1.registration_pb2 import REGISTRATION_KIND_NOMAD_SERVICE
from meshplan.v1.runbook_pb2 import StaleEdit
from meshplan_server.audit import remedies
from meshplan_server.audit.causes import CAUSES, GAPS, PASSED_OVER, Remedy
from meshplan_server.audit.commands import Commands
from meshplan_server.audit.consul_state import ConsulRegistrations
from meshplan_server.audit.jobs import Jobs
from meshplan_server.cluster import Allocation
from meshplan_server.masking import Masker
from meshplan_server.masking.registrations import EntryMasker, note_what_a_catalog_holds
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.registrations.entry import Body, Entry
from meshplan_server.registrations.placement import readable
from meshplan_server.reply.registrations import export_entry, export_fields

_EXAMPLES = 5
_SECRET_IN_COMMAND = (
    "; the command to write it holds a secret, so it is given only if secrets are shown"
)


class Owner(NamedTuple):
    """Whose a registration is, and where."""

    job_namespace: str = ""
    job_id: str = ""
    allocation_id: str = ""
    node: str = ""
    allocation: Allocation | None = None
    side: GroupVersion | None = None  # the group, if the allocation runs


def omission(code: str, message: str, names: list[str]) -> pb.Omission:
    examples = map(readable, sorted(set(names))[:_EXAMPLES])
    return pb.Omission(code=code, message=message, count=len(names), examples=examples)


def verdict_of(reply: pb.AuditRegistrationsResponse) -> pb.AuditVerdict.ValueType:
    if reply.gaps:
        return pb.AUDIT_VERDICT_INCOMPLETE
    is_broken = any(one.finding.severity == SEVERITY_ERROR for one in reply.stale_edits)
    return pb.AUDIT_VERDICT_DRIFTED if reply.drifts or is_broken else pb.AUDIT_VERDICT_CLEAN


class DriftReport:
    def __init__(
        self, request: pb.AuditRegistrationsRequest, in_consul: ConsulRegistrations, masker: Masker
    ) -> None:
        self._in_consul, self._masker, self._commands = in_consul, masker, Commands(request)
        self._filtered = request.consul.filtered
        self._namespace_was_chosen = bool(request.consul.namespace)
        self._drifts: list[pb.Drift] = []
        self._ailing: list[remedies.Ailing] = []
        self._stale_edits: list[StaleEdit] = []
        self._omitted: dict[str, list[str]] = defaultdict(list)
        self.audited = pb.AuditCounts()
        if self._filtered:
            self.omit("consul-filtered")

    def omit(self, code: str, names: Iterable[str] | None = None) -> None:
        """With no names, for what cannot be counted."""
        listed = list(names or ())
        if listed or names is None:
            self._omitted[code] += listed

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
            export_fields(*sides, EntryMasker(self._masker, subject), drift.fields)
        drift.id = drift.held.id or drift.expected.id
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

    def write(self, reply: pb.AuditRegistrationsResponse, jobs: Jobs) -> None:
        remedies.complete(self._ailing, self._stale_edits, jobs, self._commands)
        reply.stale_edits.extend(
            sorted(
                self._stale_edits, key=lambda e: (-e.finding.severity, e.job.namespace, e.job.id)
            )
        )
        reply.drifts.extend(
            sorted(self._drifts, key=lambda d: (d.job_namespace, d.job_id, d.allocation_id))
        )
        for messages, out in ((GAPS, reply.gaps), (PASSED_OVER, reply.passed_over)):
            for code, message in messages.items():
                if (names := self._omitted.get(code)) is not None:
                    out.append(omission(code, message, names))
        reply.audited.CopyFrom(self.audited)
        reply.verdict = verdict_of(reply)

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
