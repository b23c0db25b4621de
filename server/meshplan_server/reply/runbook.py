"""Ends a plan with what to run, in order and each once. It reads the written reply."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from meshplan.v1 import plan_pb2
from meshplan.v1 import runbook_pb2 as pb
from meshplan.v1.conclusion_pb2 import CONCLUSION_INCOMPLETE
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan.v1.plan_pb2 import Finding
from meshplan.v1.runbook_pb2 import RunbookStep
from meshplan_server.base.text import quote
from meshplan_server.findings.remedies.submitting import against_going_on
from meshplan_server.masking import Masker
from meshplan_server.nomad.job_types import is_batch
from meshplan_server.reply.submitting import Submitting, step

_EDITS = (plan_pb2.REMEDY_EDIT_FIRST, plan_pb2.REMEDY_REPLACE, plan_pb2.REMEDY_MEND)
_RESTARTS = {plan_pb2.REMEDY_RESTART: "restart", plan_pb2.REMEDY_RESCHEDULE: "replace"}


class Runbook(NamedTuple):
    """The steps that rest on no finding. A fleet keeps these until its last findings are known.

    Its methods take `alarms`: the warnings and errors that stand for the job, masked.
    """

    preparations: Sequence[RunbookStep] = ()
    rollout: Sequence[RunbookStep] = ()
    # The same rollout, with a first step that returns at once, so that another job can start too.
    detached_rollout: Sequence[RunbookStep] = ()
    # What must follow the rollout if another job waits for this one.
    settling: Sequence[RunbookStep] = ()
    against_resuming: str = ""  # the edit that must come before its paused deployment goes on
    is_batch: bool = False
    stops: bool = False
    inspection: str = ""  # for a revert, the command that prints the version, for editing

    @classmethod
    def of(cls, submitting: Submitting, masker: Masker) -> Runbook:
        update = submitting.update
        edit = against_going_on(update) if submitting.resumes() else ""
        return cls(
            preparations=list(submitting.preparations()),
            rollout=list(submitting.rollout()),
            detached_rollout=list(submitting.rollout(detached=True)),
            settling=list(submitting.settling()),
            against_resuming=masker.sentence(edit),
            is_batch=is_batch(update.job),
            stops=update.will_stop and not update.was_stopped,
            inspection=submitting.inspection(),
        )

    def steps(self, alarms: Sequence[Finding], conclusion: int) -> list[RunbookStep]:
        """The whole runbook of the job, if it is rolled out alone."""
        actions = [*self.rollout, *self.afterwards(alarms)]
        before = [*self.decisions(alarms), *self.preparations]
        return in_order(self.edits(alarms), before, actions, conclusion)

    def edits(self, alarms: Sequence[Finding]) -> list[RunbookStep]:
        """What must change before any command is run."""
        if self.stops:
            return list(_against_a_stop(alarms))
        edits = list(_edits(alarms)) or list(_services_first(alarms))
        if self.against_resuming and not edits:
            words = f"stop: {self.against_resuming}, and plan again"
            edits = [step(pb.RUNBOOK_STEP_KIND_EDIT, words)]
        if edits and self.inspection:
            words = (
                "a stored version cannot be edited: plan a revert to another version, or save what"
                f" `{self.inspection}` prints and go on with that file"
            )
            edits.insert(0, step(pb.RUNBOOK_STEP_KIND_EDIT, words))
        return edits

    def decisions(self, alarms: Sequence[Finding]) -> Iterator[RunbookStep]:
        if open_ := [one for one in alarms if one.remedy == plan_pb2.REMEDY_UNSPECIFIED]:
            how = f"; to edit the stored version, save what `{self.inspection}` prints"
            yield decision_on(open_, how if self.inspection and not self.stops else "")

    def afterwards(self, alarms: Sequence[Finding]) -> list[RunbookStep]:
        """What is left to do once the rollout has ended."""
        restarts = list(_restarts(alarms, self.is_batch))
        given = {one.command for one in (*self.rollout, *restarts)}
        return [*restarts, *_follow_ups(alarms, given)]


def in_order(
    edits: list[RunbookStep], before: list[RunbookStep], actions: list[RunbookStep], conclusion: int
) -> list[RunbookStep]:
    """The steps of one job or of many. `before` is what to decide and prepare for the actions."""
    # An edit makes another plan, so no command of this one may follow it.
    if edits:
        return edits
    if actions and conclusion == CONCLUSION_INCOMPLETE:
        words = "stop: this plan is incomplete; get what it lacks checked, and plan again"
        return [step(pb.RUNBOOK_STEP_KIND_PLAN_AGAIN, words)]
    return [*before, *actions] if actions else []


def decision_on(findings: Sequence[Finding], more: str = "") -> RunbookStep:
    words = f"decide on {codes_of(findings)}: follow the fix and plan again, or accept it"
    return step(pb.RUNBOOK_STEP_KIND_DECIDE, words + more)


def alarms_among(findings: Iterable[Finding]) -> list[Finding]:
    return [one for one in findings if one.severity >= SEVERITY_WARNING]


def _against_a_stop(alarms: Sequence[Finding]) -> Iterator[RunbookStep]:
    """No edit of a job that stops can mend these, so their fixes are about other jobs or data."""
    if found := [one for one in alarms if one.remedy in _EDITS]:
        words = (
            f"do not stop the job yet: first follow the fix for {codes_of(found)}, and plan again"
        )
        yield step(pb.RUNBOOK_STEP_KIND_EDIT, words + _or_suppress(found))


def _or_suppress(found: Sequence[Finding]) -> str:
    if any(one.severity == SEVERITY_ERROR for one in found):
        return ""
    return "; to go on all the same, suppress the finding"


def _edits(alarms: Sequence[Finding]) -> Iterator[RunbookStep]:
    """Where data would be lost, a start would fail, or only an edit replaces a group safely."""
    by_group: dict[str, list[Finding]] = {}
    for one in alarms:
        if one.remedy in _EDITS:
            by_group.setdefault(one.group, []).append(one)
    for group, found in by_group.items():
        # The fix for a whole job may be a change to the cluster, such as ending a pause.
        act = f"edit group {quote(group)}" if group else "do"
        words = f"stop: first {act} as the fix for {codes_of(found)} says, and plan again"
        yield step(pb.RUNBOOK_STEP_KIND_EDIT, words + _or_suppress(found), group=group)


def _services_first(alarms: Sequence[Finding]) -> Iterator[RunbookStep]:
    """Where a route is dropped unless the services change before the allocations are replaced."""
    if found := [one for one in alarms if one.remedy == plan_pb2.REMEDY_SERVICES_FIRST]:
        words = (
            "first keep only the edits of the services' tags and names that"
            f" {codes_of(found)} is about; plan that, which must be an update in place,"
            " and submit it"
        )
        yield step(pb.RUNBOOK_STEP_KIND_EDIT, words)
        words = "then put the other edits back, and plan again; that rollout drops no route"
        yield step(pb.RUNBOOK_STEP_KIND_EDIT, words)


def _restarts(alarms: Sequence[Finding], is_batch_job: bool) -> Iterator[RunbookStep]:
    """A group has one remedy, which all its findings give."""
    mending = {one.group: one for one in alarms if one.remedy in _RESTARTS}
    for group, one in mending.items():
        words = f"{_RESTARTS[one.remedy]} the allocations of group {quote(group)}"
        words += ", so that edits take effect"
        if is_batch_job:
            words = f"only if its work may start over, {words}"
        if not one.command:
            words += f"; the fix for {one.code} says how"
        yield step(pb.RUNBOOK_STEP_KIND_RESTART, words, one.command, group)


def _follow_ups(alarms: Sequence[Finding], given: set[str]) -> list[RunbookStep]:
    """Each of these fixes has a condition that only its reader can judge, so none is run."""
    later = {
        one.fix: one
        for one in alarms
        if one.remedy == plan_pb2.REMEDY_AFTERWARDS and not (one.command and one.command in given)
    }
    return [
        step(pb.RUNBOOK_STEP_KIND_FOLLOW_UP, f"for {one.code}: {fix}", group=one.group)
        for fix, one in later.items()
    ]


def codes_of(findings: Iterable[Finding]) -> str:
    return ", ".join(dict.fromkeys(one.code for one in findings))
