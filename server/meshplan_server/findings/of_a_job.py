"""The findings about one job, sorted into what an update brings and what the job had before."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan.v1.plan_pb2 import ACTION_NONE, ACTION_REPLACE, ACTION_UNKNOWN, Finding
from meshplan_server.admission import AdmittedJob
from meshplan_server.base.remembered import remembered
from meshplan_server.callers.defaults import exposes_every_path
from meshplan_server.callers.entries import Entries
from meshplan_server.findings import catalog
from meshplan_server.findings.consul import expose_vanished
from meshplan_server.findings.loop import Raised, RuleLoop
from meshplan_server.findings.preexisting import Fault, held_before
from meshplan_server.findings.remedies import costs, refreshing
from meshplan_server.findings.rules import Concern, Rule
from meshplan_server.plan import GroupUpdate, JobUpdate
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.plan.group_version import GroupVersion, groups_of
from meshplan_server.task_start.group import GroupStart

if TYPE_CHECKING:
    from meshplan_server.findings.placement import Replayed

# A job with more of one kind in one group has other troubles, and each takes time to word.
_MOST_OF_A_RULE = 50


def in_job(loop: RuleLoop, admitted: AdmittedJob) -> list[Finding]:
    """What the rules say of how a job is written, with no update in view."""
    found = _as_written(loop, map(GroupStart, groups_of(admitted).values()))
    return worst_first(raised.in_job(admitted, fault.group) for fault, raised in found.items())


def in_group(side: GroupVersion) -> Iterable[Raised]:
    """What the rules say of how one group is written."""
    return _as_written(RuleLoop(), [GroupStart(side)]).values()


def in_desired_job(loop: RuleLoop, update: JobUpdate) -> tuple[list[Finding], list[Finding]]:
    """The findings about how the desired job is written: the new ones, and the preexisting."""
    new: list[Finding] = []
    preexisting: list[Finding] = []
    if not update.after:
        return new, preexisting
    is_new = not update.before
    starts = (GroupStart(g.new, g.old, update, in_new_job=is_new) for g in update.groups if g.new)
    found = _as_written(loop, starts)
    old_faults = _held_before(update, found)
    starting = {group.name for group in update.groups if _starts_allocations(group)}
    for fault, raised in found.items():
        is_met = raised.concern.severity == SEVERITY_ERROR and (
            fault.group in starting if fault.group else bool(starting)
        )
        finding = _with_cost_of_replacing(raised, update).in_job(update.after, fault.group)
        (preexisting if fault in old_faults and not is_met else new).append(finding)
    return new, preexisting


def of_the_update(
    loop: RuleLoop, versions: Sequence[GroupAnalysis], entries: Entries
) -> Iterator[Finding]:
    """What the update does to one group. What holds for several of its versions is said once."""
    found: list[tuple[Raised, AdmittedJob]] = []
    for group in versions:
        if group.update.earlier_version is not None and group.update.action == ACTION_NONE:
            continue
        said = {(raised.rule.code, raised.concern.message) for raised, _ in found}
        is_a_guess = partial(_update_rests_on_a_stand_in, group)
        for raised in loop.run(catalog.UPDATE_RULES, group, rests_on_a_stand_in=is_a_guess):
            side, path = _side_of(raised.concern, group), raised.concern.field.path
            if raised.rule is expose_vanished and exposes_every_path(entries, side.job, path):
                continue
            if (raised.rule.code, raised.concern.message) not in said:
                found.append((raised, side))
    name = versions[0].update.name
    given = [(raised.concern.fix, raised.concern.severity) for raised, _ in found]
    for (raised, side), fix in zip(found, refreshing.one_for_all(versions[0], given), strict=True):
        yield Raised(raised.rule, raised.concern._replace(fix=fix)).in_job(side, name)


def of_the_whole_job(loop: RuleLoop, update: JobUpdate) -> Iterator[Finding]:
    for raised in loop.run(catalog.WHOLE_JOB_RULES, update):
        assert update.after
        yield raised.in_job(update.after, "")


def of_refusals(loop: RuleLoop, update: JobUpdate) -> Iterator[Finding]:
    """What keeps the cluster from acting on the job, even from stopping it."""
    side = update.after or update.before
    assert side
    for raised in loop.run(catalog.REFUSAL_RULES, update):
        group = raised.concern.field.path.group
        yield raised.in_job(side, group.read(side.job).name if group else "")


def on_the_cluster(loop: RuleLoop, replayed: Replayed) -> Iterator[Finding]:
    """What becomes of the desired job on the nodes that the request gives."""
    update = replayed.update
    assert update.after
    for raised in loop.run(catalog.placement_rules(), replayed):
        group = raised.concern.field.path.group
        name = group.read(update.job).name if group else ""
        yield _with_cost_of_replacing(raised, update).in_job(update.after, name)


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: -finding.severity)


def _as_written(
    loop: RuleLoop,
    groups: Iterable[GroupStart],
    rules: Sequence[Rule[GroupStart]] = catalog.JOB_RULES,
) -> dict[Fault, Raised]:
    """A rule sees one group at a time, so what it says of the job itself is kept only once."""
    found: dict[Fault, Raised] = {}
    for group in groups:
        is_a_guess = partial(_text_rests_on_a_stand_in, group)
        for raised in loop.run(
            rules, group, rests_on_a_stand_in=is_a_guess, most_of_a_rule=_MOST_OF_A_RULE
        ):
            name = group.group.name if raised.concern.field.path.group else ""
            found.setdefault(
                Fault(raised.rule.code, raised.concern.severity, name, raised.concern.message),
                raised,
            )
    return found


def _held_before(update: JobUpdate, found: dict[Fault, Raised]) -> set[Fault]:
    """Only the rules and groups that may have had one of these faults are asked about the past."""
    if not (found and update.before):
        return set()
    rules = list(dict.fromkeys(raised.rule for raised in found.values()))
    names = {fault.group for fault in found}
    olds = (
        GroupStart(group.old.before_the_upgrade(), update=update)
        for group in update.groups
        if group.old and (group.name in names or "" in names or _loses_a_task(group))
    )
    return held_before(_as_written(RuleLoop(), olds, rules), found, update.before.job, update.job)


def _loses_a_task(group: GroupUpdate) -> bool:
    """Such a task may be in another group now, as all are when a group is renamed."""
    return bool(group.old and not (group.new and group.old.tasks.keys() <= group.new.tasks.keys()))


def _text_rests_on_a_stand_in(group: GroupStart, concern: Concern) -> bool:
    path = concern.rests_on or concern.field.path
    return group.side.admitted.rests_on_a_stand_in(path, concern.message)


def _update_rests_on_a_stand_in(group: GroupAnalysis, concern: Concern) -> bool:
    return _side_of(concern, group).rests_on_a_stand_in(concern.field.path)


def _side_of(concern: Concern, group: GroupAnalysis) -> AdmittedJob:
    before = group.update.old.admitted if group.update.old else group.job.before
    side = before if concern.field.in_current else group.job.after or before
    assert side
    return side


def _with_cost_of_replacing(raised: Raised, update: JobUpdate) -> Raised:
    """An edit of how a job is written may replace groups that the update leaves running."""
    concern, running = raised.concern, _left_running(update)
    if not (running and update.after and concern.fix.text) or concern.severity < SEVERITY_WARNING:
        return raised
    stakes = costs.stakes_at(update.after, concern.field.path)
    at_stake = (one for one in stakes if one.group in running)
    return raised.with_fix_text(costs.with_a_replacement(concern.fix.text, at_stake))


@remembered
def _left_running(update: JobUpdate) -> set[str]:
    return {g.name for g in update.groups if g.allocs.running and g.overall != ACTION_REPLACE}


def _starts_allocations(group: GroupUpdate) -> bool:
    return bool(group.counts.place or group.counts.destructive) or group.overall == ACTION_UNKNOWN
