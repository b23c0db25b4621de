"""Findings and diagnostics as SARIF 2.1.0, which code hosts show on the lines they are about."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice
from typing import Any
from urllib.parse import quote

from meshplan.v1.conclusion_pb2 import Conclusion
from meshplan.v1.diagnostic_pb2 import (
    SEVERITY_ERROR,
    SEVERITY_WARNING,
    Assumption,
    Diagnostic,
    Severity,
    SourceRange,
)
from meshplan.v1.nodes_pb2 import PlanNodesResponse
from meshplan.v1.plan_pb2 import Finding, JobSummary
from meshplan.v1.plan_service_pb2 import (
    FleetJob,
    ParseJobResponse,
    PlanFleetResponse,
    PlanUpdateResponse,
)
from meshplan_server.base.text import plural
from meshplan_server.findings.catalog import explanations
from meshplan_server.pipeline.not_checked import JOB_NOT_PLANNED
from meshplan_server.render import conclusion
from meshplan_server.render.assumptions import SNAPSHOT_AGE
from meshplan_server.render.diagnostics import SETTINGS_CHANGED, without_repeats
from meshplan_server.render.fleet import has_open_deployment, name_of, not_read
from meshplan_server.render.words import printable

Json = dict[str, Any]
# Where a range is in the files as they are now. If its file is gone: None, or if asked, its path.
Locator = Callable[[SourceRange, bool], SourceRange | None]

_LEVELS = {SEVERITY_ERROR: "error", SEVERITY_WARNING: "warning"}
# GitHub refuses a whole file that has more results than this, or over 1,000 locations in one
# result. Of those it keeps 100.
_MOST_RESULTS, _MOST_LOCATIONS = 25_000, 100


class SarifLog:
    """A log that replies are added to.

    Findings are its results, and all else is a notification. Suppressed findings are left out,
    since GitHub shows them whatever they are marked as.
    """

    def __init__(self, locate: Locator) -> None:
        self._locate = locate
        self._results: list[Json] = []
        self._notifications: list[Json] = []
        self._is_complete = True
        self._properties: Json = {}

    def add_fleet(self, fleet: PlanFleetResponse) -> None:
        files = {job.job.SerializeToString(): _file_of(job) for job in fleet.jobs}
        for found in fleet.findings:
            file = files.get(found.job.SerializeToString(), "")
            self._add(found.finding, found.job, file, found.related_ranges)
        for job in fleet.jobs:
            self._add_findings(job.plan, _file_of(job))
            if has_open_deployment(job):
                self._notify("warning", f"{name_of(job)}: {job.plan.standing.summary}")
            self.add_diagnostics(() if job.tolerated else without_repeats(job.diagnostics))
        for names, cause in not_read(fleet):
            self._notify("warning", f"Not read: {', '.join(names)}: {cause}")
        self._add_conclusion(fleet, fleet.summary.assumptions)

    def add_plan(self, plan: PlanUpdateResponse, file: str = "") -> None:
        """`file` holds the job. A finding that has no place of its own is put there."""
        self._add_findings(plan, file)
        self._add_conclusion(plan, plan.assumptions)

    def add_nodes(self, reply: PlanNodesResponse) -> None:
        for found in reply.findings:
            self._add(found.finding, found.job)
        self._add_conclusion(reply, reply.assumptions)

    def add_validation(self, reply: ParseJobResponse) -> None:
        for finding in reply.findings:
            self._add(finding, JobSummary(id=finding.range.file))
        self.add_diagnostics(reply.diagnostics)
        self._add_conclusion(reply, reply.assumptions)

    def add_diagnostics(self, diagnostics: Iterable[Diagnostic]) -> None:
        for one in diagnostics:
            if one.range.file:
                finding = Finding(code=one.code, severity=one.severity, message=one.message)
                finding.MergeFrom(Finding(fix=one.fix, path=one.path, range=one.range))
                self._add(finding, JobSummary(id=one.range.file))
            else:
                self._is_complete &= one.severity != SEVERITY_ERROR
                self._notify(_level(one.severity), one.message)

    def as_json(self, version: str) -> Json:
        results, notifications = self._results, self._notifications
        if (left := len(results) - _MOST_RESULTS) > 0:
            worst_first = ("error", "warning", "note").index
            results = sorted(results, key=lambda one: worst_first(one["level"]))[:_MOST_RESULTS]
            said = f"Left out to fit: {plural(left, 'result')}, the least severe"
            notifications = [*notifications, _notification("warning", [said])]
        codes = sorted({result["ruleId"] for result in results})
        driver = {"name": "meshplan", "version": version, "rules": [_rule(code) for code in codes]}
        invocation = {
            "executionSuccessful": self._is_complete,
            "toolExecutionNotifications": notifications,
        }
        run = {
            "tool": {"driver": driver},
            "columnKind": "unicodeCodePoints",
            "invocations": [invocation],
            "results": results,
            "properties": self._properties,
        }
        schema = "https://json.schemastore.org/sarif-2.1.0.json"
        return {"$schema": schema, "version": "2.1.0", "runs": [run]}

    def _add_findings(self, plan: PlanUpdateResponse, file: str) -> None:
        for finding in plan.findings:
            self._add(finding, plan.job, file)
        self.add_diagnostics(one for one in plan.diagnostics if one.input != "current")

    def _add_conclusion(
        self, reply: conclusion.ConcludedReply, assumptions: Iterable[Assumption]
    ) -> None:
        # The errors of a job that cannot be planned are results, of a run that succeeded.
        missing = {entry.code for entry in reply.not_checked if entry.required}
        self._is_complete &= missing <= {JOB_NOT_PLANNED}
        self._properties["conclusion"] = Conclusion.Name(reply.conclusion)
        self._properties["conclusionReasons"] = list(reply.conclusion_reasons)
        for like in conclusion.like_entries(reply.not_checked):
            said = (f"Not checked ({like.code}): {like.what}", like.why, like.fix)
            self._notify("error" if like.required else "warning", *filter(None, said))
        for code, message, reason in conclusion.suppressed_entries(reply):
            self._notify("note", f"Suppressed ({code}): {message}", f"Reason: {reason}")
        for assumption in assumptions:
            if assumption.code in (SETTINGS_CHANGED, SNAPSHOT_AGE):
                self._notify("note", assumption.message)

    def _notify(self, level: str, *lines: str) -> None:
        self._notifications.append(_notification(level, lines))

    def _add(
        self,
        finding: Finding,
        job: JobSummary,
        file: str = "",
        related: Sequence[SourceRange] = (),
    ) -> None:
        # What is removed has no line any more. Its callers do.
        given = (at for at in (finding.range, *related) if at.file)
        places = islice(filter(None, (self._locate(at, False) for at in given)), _MOST_LOCATIONS)
        first, *others = list(places) or [self._last_place(finding, job, file)]
        lines = [finding.message, *finding.details]
        if finding.fix:
            lines.append(f"Fix: {finding.fix}")
        identity = "\0".join((job.namespace, job.id, finding.code, finding.path.text))
        if job.environment:
            identity += f"\0{job.environment}"
        result: Json = {
            "ruleId": finding.code,
            "level": _level(finding.severity),
            "message": {"text": _text(lines)},
            "locations": [_location(first)],
            "partialFingerprints": {"field/v1": hashlib.sha256(identity.encode()).hexdigest()},
        }
        if others:
            numbered = enumerate(others, 1)
            result["relatedLocations"] = [{"id": n, **_location(at)} for n, at in numbered]
        self._results.append(result)

    def _last_place(self, finding: Finding, job: JobSummary, file: str) -> SourceRange:
        """The place of a finding that is on no line of today's files.

        GitHub refuses a whole file for one result without a location. So this is the file where the
        finding was, or else its job's file. A job that is in no file stands under its name.
        """
        known = [at for at in (finding.range, SourceRange(file=file)) if at.file]
        located = filter(None, (self._locate(at, True) for at in known))
        return next(chain(located, known), SourceRange(file=job.id or "job"))


def _file_of(job: FleetJob) -> str:
    return job.desired_file or job.current_file


def _notification(level: str, lines: Iterable[str]) -> Json:
    return {"level": level, "message": {"text": _text(lines)}}


def _text(lines: Iterable[str]) -> str:
    """The text of a message, in which nothing reads as one of SARIF's links."""
    text = "\n".join(map(printable, lines))
    return text.replace("](", "] (")


def _level(severity: Severity.ValueType) -> str:
    return _LEVELS.get(severity, "note")


def _location(at: SourceRange) -> Json:
    region = {
        "startLine": at.line or 1,
        "startColumn": at.column,
        "endLine": at.end_line,
        "endColumn": at.end_column,
    }
    uri = f"file://{quote(at.file)}" if at.file.startswith("/") else quote(at.file)
    return {
        "physicalLocation": {
            "artifactLocation": {"uri": uri},
            "region": {name: number for name, number in region.items() if number},
        }
    }


def _rule(code: str) -> Json:
    if not (known := explanations().get(code)):
        return {"id": code, "shortDescription": {"text": code.replace("-", " ").capitalize()}}
    return {
        "id": code,
        "shortDescription": {"text": known.summary},
        "fullDescription": {"text": " ".join((known.details or known.summary).split())},
        "help": {"text": f"{known.summary}\n\n{known.details}".strip()},
        "defaultConfiguration": {"level": _level(known.severities[0])},
    }
