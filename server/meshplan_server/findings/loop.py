"""The one loop that runs rules, and the one way from what they yield to a finding."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, Self

from meshplan.v1.conclusion_pb2 import NotChecked
from meshplan.v1.diagnostic_pb2 import Severity
from meshplan.v1.plan_pb2 import Finding
from meshplan_server.admission import AdmittedJob
from meshplan_server.base.cancellation import stop_if_cancelled
from meshplan_server.base.source import export_span
from meshplan_server.findings.remedies import costs
from meshplan_server.findings.rules import Concern, Rule, Subject
from meshplan_server.schema import paths


class Raised(NamedTuple):
    """A concern, with the rule that raised it. The concern has its severity."""

    rule: Rule[Any]
    concern: Concern

    def with_fix_text(self, text: str) -> Self:
        fix = self.concern.fix._replace(text=text)
        return self._replace(concern=self.concern._replace(fix=fix))

    def in_job(self, side: AdmittedJob, group: str) -> Finding:
        """The finding for a concern about a field of this version of a job."""
        at = self.concern.field
        finding = self._finding(group)
        finding.fix = costs.weighed(finding.fix, costs.stakes_at(side, at.path))
        # For what the server added, point at the field that the author can edit.
        written, written_at = side.written, side.provenance(at.path).written_at
        was_dropped = paths.is_set(written.job, written_at) and not paths.is_set(
            side.job, written_at
        )
        paths.export(written.job if was_dropped else side.job, written_at, finding.path)
        export_span(written.span(written_at, at.offset), finding.range)
        return finding

    def at_site(self) -> Finding:
        """The finding for a concern about a job of which only its sites were kept."""
        site = self.concern.site
        finding = self._finding(site.group)
        finding.path.ParseFromString(site.path)
        if site.range:
            finding.range.ParseFromString(site.range)
        return finding

    def _finding(self, group: str) -> Finding:
        concern = self.concern
        return Finding(
            code=self.rule.code,
            severity=Severity.ValueType(concern.severity),
            group=group,
            message=concern.message,
            details=concern.details,
            fix=concern.fix.text,
            command=concern.fix.command,
            remedy=self.rule.remedy(concern.severity, concern.fix),
        )


class RuleLoop:
    """Runs rules over subjects, and keeps what their inputs lacked.

    A rule still runs when a part of an input is missing. It then says only what is certain from the
    rest, such as that a rollout blocks, and `not_checked` says that it may have missed more.
    """

    def __init__(self) -> None:
        self.not_checked: list[NotChecked] = []

    def run(
        self,
        rules: Sequence[Rule[Subject]],
        subject: Subject,
        *,
        rests_on_a_stand_in: Callable[[Concern], bool] = lambda concern: False,
        most_of_a_rule: int | None = None,
    ) -> Iterator[Raised]:
        """A concern that rests on a stand-in is left out, since the true value may not raise it."""
        stop_if_cancelled()
        for missing_of in dict.fromkeys(needed for rule in rules for needed in rule.inputs):
            self.not_checked += missing_of(subject)
        for rule in rules:
            for concern in islice(rule.check(subject), most_of_a_rule):
                if not rests_on_a_stand_in(concern):
                    severity = concern.severity or rule.severities[0]
                    yield Raised(rule, concern._replace(severity=severity))
