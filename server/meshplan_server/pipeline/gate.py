"""The request's gate: it raises severities, sets findings aside, and gives the conclusion."""

from collections import Counter
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import NamedTuple

from meshplan.v1 import conclusion_pb2 as pb
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan.v1.fleet_pb2 import MeshFinding
from meshplan.v1.plan_pb2 import (
    ACTION_NONE,
    ACTION_REPLACE,
    ACTION_STOP,
    ACTION_UNKNOWN,
    REMEDY_EDIT_FIRST,
    Finding,
    JobSummary,
)
from meshplan.v1.report_pb2 import SuppressedFinding, Suppression
from meshplan_server.base import wildcards
from meshplan_server.base.problems import bad_input
from meshplan_server.base.text import plural, quote
from meshplan_server.findings import catalog
from meshplan_server.findings.of_a_job import worst_first
from meshplan_server.pipeline.not_checked import JOB_NOT_PLANNED
from meshplan_server.pipeline.plan import Plan

_DISRUPTIVE = {ACTION_REPLACE: "replaced", ACTION_STOP: "stopped", ACTION_UNKNOWN: "unknown"}


@dataclass
class Tally:
    """The counts on which a gate trips."""

    severities: Counter[int] = field(default_factory=Counter)  # of the findings that stand
    actions: Counter[int] = field(default_factory=Counter)  # of the groups
    changed_jobs: int = 0
    drifts: int = 0
    unread_changes: int = 0  # changes that were not read, and may change jobs

    def add_findings(self, findings: Iterable[Finding]) -> None:
        self.severities.update(finding.severity for finding in findings)

    def add_plan(self, plan: Plan) -> None:
        actions = [group.action for group in plan.groups]
        self.add_findings(plan.findings)
        self.actions.update(actions)
        self.changed_jobs += plan.job_changes or any(action != ACTION_NONE for action in actions)


class Concluded(NamedTuple):
    """The four fields with which every plan, validation and audit ends, under their names there."""

    conclusion: pb.Conclusion.ValueType
    conclusion_reasons: list[str]
    not_checked: list[pb.NotChecked]
    suppressed_not_checked: list[pb.NotChecked]


class Gate:
    def __init__(self, given: pb.Gate, suppressions: Sequence[Suppression]) -> None:
        """Raises InvalidInputError, since a gate with a slip in it would quietly pass too much."""
        if not all(one.code and one.reason.strip() for one in suppressions):
            cause = "every suppression needs the code of a finding, and a reason"
            raise bad_input("suppressions", "invalid-suppression", cause)
        if not set(given.fail_on) <= set(pb.FailOn.values()):
            raise bad_input("gate", "invalid-gate", "fail_on has a value that this server lacks")
        known = list(catalog.all_codes()) if given.severities else []
        for code in sorted(given.severities):
            catalog.require_known(code, known, "gate")
            if given.severities[code] not in range(SEVERITY_ERROR + 1):
                raise bad_input("gate", "invalid-gate", f"{quote(code)} has no known severity")
        self._given, self._suppressions = given, suppressions

    def reason_to_suppress(self, about: Finding | pb.NotChecked, job: JobSummary) -> str:
        """The reason that the request gives to set this aside. Empty if it stands."""
        for suppression in self._suppressions:
            if (
                suppression.code == about.code
                and wildcards.matches(suppression.namespace or "*", job.namespace)
                and wildcards.matches(suppression.job or "*", job.id)
                and wildcards.matches(suppression.group or "*", about.group)
            ):
                return suppression.reason
        return ""

    def raise_severity(self, finding: Finding) -> None:
        least = self._given.severities.get(finding.code)
        if least and least > finding.severity:
            finding.severity = least
            if least == SEVERITY_ERROR and not finding.remedy:
                finding.remedy = REMEDY_EDIT_FIRST

    def sift(
        self, findings: Sequence[Finding], job: JobSummary
    ) -> tuple[list[Finding], list[SuppressedFinding]]:
        """The findings that stand and those that are set aside, each with the worst first."""
        standing, suppressed = [], []
        for finding in findings:
            self.raise_severity(finding)
        for finding in worst_first(findings):
            if reason := self.reason_to_suppress(finding, job):
                suppressed.append(SuppressedFinding(finding=finding, reason=reason))
            else:
                standing.append(finding)
        return standing, suppressed

    def weighed(self, findings: Sequence[MeshFinding]) -> list[MeshFinding]:
        """The worst first, with their severities raised. One that is set aside has its reason."""
        for found in findings:
            self.raise_severity(found.finding)
            found.suppression_reason = self.reason_to_suppress(found.finding, found.job)
        return sorted(findings, key=lambda found: -found.finding.severity)

    def marked(self, entries: Iterable[pb.NotChecked], job: JobSummary) -> list[pb.NotChecked]:
        """Copies of the entries, each once. One that is set aside has its `suppression_reason`."""
        copies = [copy(entry) for entry in _distinct(entries)]
        for entry in copies:
            owner = entry.job if entry.HasField("job") else job
            entry.suppression_reason = (
                "" if entry.required else self.reason_to_suppress(entry, owner)
            )
        return copies

    def conclude(self, tally: Tally, entries: Iterable[pb.NotChecked]) -> Concluded:
        """Gives the conclusion. `marked` must have told which of the entries are set aside."""
        every = _distinct(entries)
        standing = [entry for entry in every if not entry.suppression_reason]
        suppressed = [entry for entry in every if entry.suppression_reason]
        missing, tripped = self._missing(standing), self._tripped(tally)
        conclusion = pb.CONCLUSION_FAIL if tripped else pb.CONCLUSION_PASS
        if missing:
            conclusion = pb.CONCLUSION_INCOMPLETE
        return Concluded(conclusion, [*missing, *tripped], standing, suppressed)

    def _missing(self, entries: list[pb.NotChecked]) -> list[str]:
        required = [entry for entry in entries if entry.required]
        others = [entry for entry in required if entry.code != JOB_NOT_PLANNED]
        reasons = list(dict.fromkeys(f"incomplete: {entry.why}" for entry in others))
        if invalid := len(required) - len(others):
            reasons.append(f"{plural(invalid, 'job')} could not be planned")
        if self._given.strict and (codes := sorted({e.code for e in entries if not e.required})):
            reasons.append(f"incomplete, as the gate is strict: {', '.join(codes)}")
        return reasons

    def _tripped(self, tally: Tally) -> list[str]:
        """Why the first gate that trips does so. An unknown action counts as the worst."""
        for gate in self._given.fail_on or [pb.FAIL_ON_ERROR]:
            counts = [(tally.severities[SEVERITY_ERROR], "error", ""), (tally.drifts, "drift", "")]
            if gate == pb.FAIL_ON_WARNING:
                counts.append((tally.severities[SEVERITY_WARNING], "warning", ""))
            elif gate == pb.FAIL_ON_REPLACE:
                counts += [(tally.actions[act], "group", fate) for act, fate in _DISRUPTIVE.items()]
            elif gate == pb.FAIL_ON_CHANGE:
                counts.append((tally.changed_jobs, "job", "changed"))
            if gate in (pb.FAIL_ON_REPLACE, pb.FAIL_ON_CHANGE):
                counts.append((tally.unread_changes, "change", "not read"))
            said = [
                f"{plural(count, noun)} {fate}".strip() for count, noun, fate in counts if count
            ]
            if said and gate != pb.FAIL_ON_NEVER:
                name = pb.FailOn.Name(gate or pb.FAIL_ON_ERROR).removeprefix("FAIL_ON_").lower()
                return [f"failing on {name}: {', '.join(said)}"]
        return []


def _distinct(entries: Iterable[pb.NotChecked]) -> list[pb.NotChecked]:
    return list({entry.SerializeToString(deterministic=True): entry for entry in entries}.values())
