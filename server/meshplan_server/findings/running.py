"""Runs the rules, and tells what an update brings from what its job had before."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import TYPE_CHECKING, Any, NamedTuple

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING, Severity
from meshplan.v1.plan_pb2 import ACTION_NONE, ACTION_REPLACE, ACTION_UNKNOWN, Finding
from meshplan_server.admission import AdmittedJob
from meshplan_server.base.remembered import remembered
from meshplan_server.base.source import export_span
from meshplan_server.findings import remedies
from meshplan_server.findings.catalog import JOB_RULES, UPDATE_RULES, placement_rules
from meshplan_server.findings.rules import Concern, Rule
from meshplan_server.plan import GroupUpdate, JobUpdate
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.plan.group_version import GroupVersion, groups_of
from meshplan_server.schema import paths
from meshplan_server.startup.group import GroupStartup

if TYPE_CHECKING:
    from meshplan_server.fit.outcome import Outcome

# A job with more of one kind in one group has other troubles, and each takes time to word.
_MOST_OF_A_RULE = 50


class Findings(NamedTuple):
    """Each list has the worst first, and is otherwise in the order of the groups."""

    of_the_change: list[Finding]
    preexisting: list[Finding]


class _Raised(NamedTuple):
    rule: Rule[Any]
    concern: Concern
    group: str  # empty for a field of the job itself

    @property
    def severity(self) -> Severity.ValueType:
        return Severity.ValueType(self.concern.severity) or self.rule.severities[0]

    @property
    def settled(self) -> Concern:
        return self.concern._replace(severity=self.severity)

    @property
    def key(self) -> tuple[str, str, str]:
        """The same for the same fault in two versions of a job, wherever it has moved."""
        return self.rule.code, self.group, self.concern.message


def find_in_job(admitted: AdmittedJob) -> list[Finding]:
    raised = _as_written(map(GroupStartup, groups_of(admitted).values()), JOB_RULES)
    return _worst_first(_finding(one, admitted) for one in raised)


def in_group(side: GroupVersion) -> Iterator[tuple[Rule[Any], Concern]]:
    """What the rules say of how one group is written. Each concern has its severity."""
    return ((one.rule, one.settled) for one in _as_written([GroupStartup(side)], JOB_RULES))


def find(
    update: JobUpdate, groups: list[GroupAnalysis], outcomes: dict[str, Outcome] | None = None
) -> Findings:
    """`outcomes` are those of the replay. None if the request has no inventory."""
    new: list[Finding] = []
    preexisting: list[Finding] = []
    if after := update.after:
        news = (GroupStartup(one.new, one.old) for one in update.groups if one.new)
        written = list(_as_written(news, JOB_RULES))
        held_before = _held_before(update, written)
        starting = {one.name for one in update.groups if _starts_allocations(one)}
        for one in written:
            is_met = one.severity == SEVERITY_ERROR and (
                one.group in starting if one.group else bool(starting)
            )
            is_old = one.key in held_before and not is_met
            (preexisting if is_old else new).append(_finding(_may_replace(one, update), after))
    for _, versions in groupby(groups, key=lambda group: group.update.name):
        new += _of_the_update(list(versions))
    if outcomes is not None:
        new[:0] = _on_the_cluster(update, outcomes)
    return Findings(_worst_first(new), _worst_first(preexisting))


def _may_replace(raised: _Raised, update: JobUpdate) -> _Raised:
    """An edit of how a job is written may replace groups that the update leaves running."""
    concern, running = raised.concern, _left_running(update)
    if not (running and update.after and concern.fix.text) or raised.severity < SEVERITY_WARNING:
        return raised
    stakes = remedies.stakes_at(update.after, concern.at.path)
    text = remedies.with_a_replacement(concern.fix.text, (s for s in stakes if s.group in running))
    return raised._replace(concern=concern._replace(fix=concern.fix._replace(text=text)))


@remembered
def _left_running(update: JobUpdate) -> set[str]:
    return {g.name for g in update.groups if g.allocs.running and g.overall != ACTION_REPLACE}


def _on_the_cluster(update: JobUpdate, outcomes: dict[str, Outcome]) -> Iterator[Finding]:
    from meshplan_server.findings.placement import Replayed

    for rule in placement_rules() if update.after else ():
        for concern in rule.check(Replayed(update, outcomes)):
            assert update.after
            group = concern.at.path.group
            name = group.read(update.job).name if group else ""
            yield _finding(_may_replace(_Raised(rule, concern, name), update), update.after)


def _of_the_update(versions: list[GroupAnalysis]) -> Iterator[Finding]:
    """What holds for several of the versions that a group runs is said once."""
    raised: list[tuple[_Raised, AdmittedJob]] = []
    for group in versions:
        if group.update.earlier_version is not None and group.update.action == ACTION_NONE:
            continue
        said = {one.key for one, _ in raised}
        for rule in UPDATE_RULES:
            for concern in rule.check(group):
                one, side = _Raised(rule, concern, group.update.name), _side_of(concern, group)
                if one.key not in said and not side.rests_on_a_stand_in(concern.at.path):
                    raised.append((one, side))
    concerns = remedies.one_for_all(versions[0], [one.settled for one, _ in raised])
    for (one, side), concern in zip(raised, concerns, strict=True):
        yield _finding(one._replace(concern=concern), side)


def _side_of(concern: Concern, group: GroupAnalysis) -> AdmittedJob:
    before = group.update.old.admitted if group.update.old else group.job.before
    side = before if concern.at.in_current else group.job.after or before
    assert side
    return side


def finding_of(rule: Rule[Any], concern: Concern, group: str, side: AdmittedJob) -> Finding:
    return _finding(_Raised(rule, concern, group), side)


def _as_written(groups: Iterable[GroupStartup], rules: Iterable[Rule[Any]]) -> Iterator[_Raised]:
    """A rule sees one group at a time, so what it says of the job itself is said only once."""
    seen = set()
    for startup in groups:
        admitted = startup.side.admitted
        for rule in rules:
            for concern in islice(rule.check(startup), _MOST_OF_A_RULE):
                if admitted and admitted.rests_on_a_stand_in(concern.at.path, concern.message):
                    continue
                one = _Raised(rule, concern, startup.group.name if concern.at.path.group else "")
                if one.key not in seen:
                    seen.add(one.key)
                    yield one


def _held_before(update: JobUpdate, written: list[_Raised]) -> set[tuple[str, str, str]]:
    """Only the rules and groups that have something to say now are asked about the current job."""
    rules, names = dict.fromkeys(one.rule for one in written), {one.group for one in written}
    olds = (one.old for one in update.groups if one.old and (one.name in names or "" in names))
    startups = (GroupStartup(old.before_the_upgrade()) for old in olds)
    return {one.key for one in _as_written(startups, rules)}


def _starts_allocations(group: GroupUpdate) -> bool:
    return bool(group.counts.place or group.counts.destructive) or group.overall == ACTION_UNKNOWN


def _worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: -finding.severity)


def _finding(raised: _Raised, side: AdmittedJob) -> Finding:
    concern = raised.concern
    finding = Finding(
        code=raised.rule.code,
        severity=raised.severity,
        group=raised.group,
        message=concern.message,
        details=concern.details,
        fix=remedies.weighed(concern.fix.text, remedies.stakes_at(side, concern.at.path)),
        command=concern.fix.command,
        remedy=raised.rule.remedy(raised.severity, concern.fix),
    )
    # For what the server added, point at the field that the author can edit.
    written_at = side.provenance(concern.at.path).written_at
    only_as_written = paths.is_set(side.written.job, written_at) and not paths.is_set(
        side.job, written_at
    )
    paths.export(side.written.job if only_as_written else side.job, written_at, finding.path)
    export_span(side.written.span(written_at, concern.at.offset), finding.range)
    return finding
