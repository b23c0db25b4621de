"""Gives each allocation one remedy, which is safe for its group."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from meshplan.v1.audit_pb2 import Drift
from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan.v1.plan_pb2 import REMEDY_RESCHEDULE, REMEDY_RESTART
from meshplan.v1.runbook_pb2 import StaleEdit
from meshplan_server.audit.causes import Remedy
from meshplan_server.audit.commands import Commands
from meshplan_server.audit.jobs import Jobs
from meshplan_server.cluster import Allocation
from meshplan_server.findings.remedies import refreshing
from meshplan_server.findings.rules import Fix
from meshplan_server.plan.group_version import GroupVersion

_VERBS = {REMEDY_RESTART: "restart", REMEDY_RESCHEDULE: "stop"}


class Ailing(NamedTuple):
    """A drift of a running allocation. Its fix has yet to be given its remedy."""

    drift: Drift
    remedy: Remedy
    allocation: Allocation
    side: GroupVersion


def complete(
    ailing: list[Ailing], stale_edits: Iterable[StaleEdit], jobs: Jobs, commands: Commands
) -> None:
    to_replace = {one.allocation.id for one in ailing if one.remedy is Remedy.REPLACE}
    of_the_group = {
        id_: Fix(edit.finding.fix, edit.finding.command, edit.finding.remedy)
        for edit in stale_edits
        if edit.finding.severity >= SEVERITY_WARNING
        for id_ in edit.allocation_ids
    }
    newest = {id(history[0].job) for history in jobs.histories()}
    # Allocations of one group and version share what is worked out about it.
    sides = {(id(one.side.job), one.side.at): one.side for one in ailing}
    for drift, remedy, allocation, side in ailing:
        id_, is_own = allocation.id, remedy in (Remedy.RESTART, Remedy.REPLACE)
        replace = id_ in to_replace or not is_own
        fix = of_the_group.get(id_)
        if not fix or (replace and fix.remedy == REMEDY_RESTART):
            fix = refreshing.for_one_allocation(
                sides[id(side.job), side.at], replace=replace, is_behind=id(side.job) not in newest
            )
            if fix.remedy in _VERBS:
                fix = fix._replace(command=commands.on_allocation(_VERBS[fix.remedy], allocation))
        drift.fix = drift.fix.replace("{remedy}", fix.text)
        if is_own:
            drift.command = fix.command
