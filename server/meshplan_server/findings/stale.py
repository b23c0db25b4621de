"""Runs the rules about updates without effect over the updates that allocations have had."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan.v1.plan_pb2 import ACTION_NONE, ACTION_REPLACE, Action, Finding
from meshplan_server.base.text import first_few
from meshplan_server.cluster import Allocation
from meshplan_server.cluster.starts import COLLECTED, Start
from meshplan_server.findings import catalog
from meshplan_server.findings.loop import RuleLoop
from meshplan_server.findings.remedies import refreshing
from meshplan_server.findings.rules import Fix
from meshplan_server.nomad import mesh
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.plan.needs import Consumer
from meshplan_server.plan.stale import Timeline

_RESTARTED = (
    "a task has started since the edit, which mends this only if its Nomad agent was restarted"
    " before it"
)


@dataclass
class Stale:
    finding: Finding
    held: int  # the oldest version whose value is kept
    allocation_ids: list[str] = field(default_factory=list)


@dataclass
class StaleGroup:
    """What some running allocations of one group lack."""

    found: dict[tuple[str, str], Stale] = field(default_factory=dict)  # by code and message
    level: Action.ValueType = ACTION_NONE
    not_known: list[str] = field(default_factory=list)  # allocations whose start cannot be told
    analysis: GroupAnalysis | None = None  # any one that led to a finding


def by_start(
    timeline: Timeline, allocations: Iterable[tuple[Allocation, int]]
) -> dict[Start, list[str]]:
    """The IDs of allocations, each given with the version that it runs."""
    cohorts: dict[Start, list[str]] = defaultdict(list)
    for allocation, version in allocations:
        cohorts[timeline.submissions.start_of(allocation, version)].append(allocation.id)
    return cohorts


def find_stale(
    timeline: Timeline,
    group: str,
    cohorts: dict[Start, list[str]],
    last: int | None = None,
    *,
    leaving_out: Collection[Consumer] = (),
) -> StaleGroup:
    """Up to version `last`, or else to the one that each allocation runs."""
    result = StaleGroup()
    for start, ids in cohorts.items():
        end = start.runs if last is None else last
        if not timeline.knows(start, end, group):
            result.not_known += ids
        for held, analysis in timeline.lacks(start, end, group):
            needs = [need for need in analysis.needs if need.consumer not in leaving_out]
            result.level = max([result.level, *(need.level for need in needs)])
            findings = list(_findings(analysis._replace(needs=needs)))
            if findings and held == start.allocation:
                _weigh_restarts(findings, timeline, start, end, analysis)
            for finding in findings:
                stale = result.found.setdefault(key_of(finding), Stale(finding, held))
                stale.finding = max(stale.finding, finding, key=lambda one: one.severity)
                stale.held = min(stale.held, held)
                stale.allocation_ids += ids
                result.analysis = analysis
    return result


def key_of(finding: Finding) -> tuple[str, str]:
    return finding.code, finding.message


def give_one_remedy(
    analysis: GroupAnalysis, findings: Sequence[Finding], *, is_behind: bool = False
) -> None:
    """For one group's findings, which may come from different versions."""
    given = [(Fix(one.fix, one.command, one.remedy), one.severity) for one in findings]
    unified = refreshing.one_for_all(analysis, given, is_behind=is_behind)
    for finding, fix in zip(findings, unified, strict=True):
        finding.fix, finding.command, finding.remedy = fix


def since(stale: Stale) -> str:
    """A finding's first detail."""
    count = len(stale.allocation_ids)
    shown = first_few([id_[:8] for id_ in stale.allocation_ids], 3)
    who = f"allocation {shown} still has" if count == 1 else f"{count} allocations ({shown}) have"
    return f"an earlier edit never took effect: {who} this as in version {stale.held}"


def _findings(analysis: GroupAnalysis) -> Iterator[Finding]:
    for raised in RuleLoop().run(catalog.STALE_RULES, analysis):
        side = analysis.job.before if raised.concern.field.in_current else analysis.job.after
        assert side
        finding = raised.in_job(side, analysis.update.name)
        if side.written.is_stored:
            finding.ClearField("range")  # that is no file of the user's
        yield finding


def _weigh_restarts(
    findings: list[Finding], timeline: Timeline, start: Start, end: int, analysis: GroupAnalysis
) -> None:
    """A Nomad agent that restarts sets its allocations up anew, and that leaves no trace.

    So only what no task can have read since is certain.
    """
    tasks = analysis.update.side.tasks
    own = [held for name, held in start.tasks if name in tasks and not mesh.is_proxy(tasks[name])]
    if analysis.level != ACTION_REPLACE or set(own) <= {start.allocation}:
        return
    latest = COLLECTED if COLLECTED in own else max(own)
    later = None if latest == end else timeline.in_place(latest, end, analysis.update.name)
    certain = {key_of(one) for one in _findings(later)} if later else set()
    for finding in findings:
        if finding.severity == SEVERITY_ERROR and key_of(finding) not in certain:
            finding.severity = SEVERITY_WARNING
            finding.details.append(_RESTARTED)
