"""Ends a plan with what to run, in order and each once. It reads the written reply."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from meshplan.v1 import plan_pb2
from meshplan.v1 import runbook_pb2 as pb
from meshplan.v1.conclusion_pb2 import CONCLUSION_INCOMPLETE
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan.v1.input_pb2 import JobFile, Masking
from meshplan.v1.plan_pb2 import Finding
from meshplan.v1.plan_service_pb2 import PlanUpdateResponse
from meshplan.v1.runbook_pb2 import RunbookStep, Submission
from meshplan_server.base.shell import word
from meshplan_server.base.text import quote
from meshplan_server.findings.remedies import commands
from meshplan_server.findings.remedies.refreshing import has_deployment
from meshplan_server.findings.remedies.submitting import against_going_on
from meshplan_server.masking import Masker
from meshplan_server.nomad.job_types import is_batch, launches_children
from meshplan_server.plan import JobUpdate
from meshplan_server.plan.job_update import Submitter
from meshplan_server.reply.variable_flags import variable_flags

_UNDER_WAY = (
    plan_pb2.JOB_STATE_DEPLOYING,
    plan_pb2.JOB_STATE_AWAITING_PROMOTION,
    plan_pb2.JOB_STATE_PAUSED,
)
_EDITS = (plan_pb2.REMEDY_EDIT_FIRST, plan_pb2.REMEDY_REPLACE, plan_pb2.REMEDY_MEND)
_RESTARTS = {plan_pb2.REMEDY_RESTART: "restart", plan_pb2.REMEDY_RESCHEDULE: "replace"}


class Runbook(NamedTuple):
    """The steps that rest on no finding. A fleet keeps these until its last findings are known."""

    preparations: list[RunbookStep]
    rollout: list[RunbookStep]
    against_resuming: str  # the edit that must come before its paused deployment goes on, if any
    is_batch: bool

    @classmethod
    def of(cls, submitting: Submitting, masker: Masker) -> Runbook:
        update = submitting.update
        edit = against_going_on(update) if submitting.resumes() else ""
        preparations, rollout = list(submitting.preparations()), list(submitting.rollout())
        return cls(preparations, rollout, masker.sentence(edit), is_batch(update.job))

    def steps(self, findings: Iterable[Finding], conclusion: int) -> list[RunbookStep]:
        """`findings` are all that stand for the job, and have been masked."""
        alarms = [one for one in findings if one.severity >= SEVERITY_WARNING]
        # An edit makes another plan, so no command of this one may follow it.
        if edits := list(_edits(alarms)):
            return edits
        if in_two_steps := list(_services_first(alarms)):
            return in_two_steps
        if self.against_resuming:
            return [
                _step(pb.RUNBOOK_STEP_KIND_EDIT, f"stop: {self.against_resuming}, and plan again")
            ]
        steps = [*self.rollout, *_restarts(alarms, self.is_batch)]
        steps += _follow_ups(alarms, {step.command for step in steps})
        if steps and conclusion == CONCLUSION_INCOMPLETE:
            words = "stop: this plan is incomplete; get what it lacks checked, and plan again"
            return [_step(pb.RUNBOOK_STEP_KIND_PLAN_AGAIN, words)]
        return [*_decisions(alarms), *self.preparations, *steps] if steps else []


def _edits(alarms: list[Finding]) -> Iterator[RunbookStep]:
    """Where data would be lost, a start would fail, or only an edit replaces a group safely."""
    by_group: dict[str, list[Finding]] = {}
    for one in alarms:
        if one.remedy in _EDITS:
            by_group.setdefault(one.group, []).append(one)
    for group, found in by_group.items():
        where = f"group {quote(group)}" if group else "the job"
        words = f"stop: first edit {where} as the fix for {_codes(found)} says, and plan again"
        if all(one.severity < SEVERITY_ERROR for one in found):
            words += "; to go on all the same, suppress the finding"
        yield _step(pb.RUNBOOK_STEP_KIND_EDIT, words, group=group)


def _services_first(alarms: list[Finding]) -> Iterator[RunbookStep]:
    """Where a route is dropped unless the services change before the allocations are replaced."""
    if found := [one for one in alarms if one.remedy == plan_pb2.REMEDY_SERVICES_FIRST]:
        words = (
            "first keep only the edits of the services' tags and names that"
            f" {_codes(found)} is about; plan that, which must be an update in place, and submit it"
        )
        yield _step(pb.RUNBOOK_STEP_KIND_EDIT, words)
        words = "then put the other edits back, and plan again; that rollout drops no route"
        yield _step(pb.RUNBOOK_STEP_KIND_EDIT, words)


def _decisions(alarms: list[Finding]) -> Iterator[RunbookStep]:
    if open_ := [one for one in alarms if one.remedy == plan_pb2.REMEDY_UNSPECIFIED]:
        words = f"decide on {_codes(open_)}: follow the fix and plan again, or accept it"
        yield _step(pb.RUNBOOK_STEP_KIND_DECIDE, words)


def _restarts(alarms: list[Finding], is_batch_job: bool) -> Iterator[RunbookStep]:
    """A group has one remedy, which all its findings give."""
    mending = {one.group: one for one in alarms if one.remedy in _RESTARTS}
    for group, one in mending.items():
        words = f"{_RESTARTS[one.remedy]} the allocations of group {quote(group)}"
        words += ", so that edits take effect"
        if is_batch_job:
            words = f"only if its work may start over, {words}"
        if not one.command:
            words += f"; the fix for {one.code} says how"
        yield _step(pb.RUNBOOK_STEP_KIND_RESTART, words, one.command, group)


def _follow_ups(alarms: list[Finding], given: set[str]) -> list[RunbookStep]:
    """Each of these fixes has a condition that only its reader can judge, so none is run."""
    later = {
        one.fix: one
        for one in alarms
        if one.remedy == plan_pb2.REMEDY_AFTERWARDS and not (one.command and one.command in given)
    }
    return [
        _step(pb.RUNBOOK_STEP_KIND_FOLLOW_UP, f"for {one.code}: {fix}", group=one.group)
        for fix, one in later.items()
    ]


class Submitting:
    """How one job is submitted, and how its deployment is then followed."""

    def __init__(
        self,
        update: JobUpdate,
        plan: PlanUpdateResponse,
        submission: Submission,
        file: JobFile,
        masking: Masking,
    ) -> None:
        assert update.after
        self.update, self._plan, self._submission = update, plan, submission
        self._file, self._masking = file, masking
        self._desired, self._job = update.after, update.after.job

    def preparations(self) -> Iterator[RunbookStep]:
        target = self.update.target
        if running := target.previous:
            words = (
                f"upgrade the servers first: they run Nomad {running.version},"
                f" and this plan is for {target.version}"
            )
            yield _step(pb.RUNBOOK_STEP_KIND_PREPARE, words)
        if address := self._submission.nomad_address:
            words, command = "name the Nomad that was read", f"export NOMAD_ADDR={word(address)}"
            yield _step(pb.RUNBOOK_STEP_KIND_PREPARE, words, command)

    def rollout(self) -> Iterator[RunbookStep]:
        plan, job, deployment = self._plan, self._job, self._plan.standing.deployment_id
        goes_on, status = self._goes_on(), commands.on_job("status", job)
        kinds = {step.kind for group in plan.groups for step in group.rollout}
        stalls = plan_pb2.STEP_KIND_STALL in kinds
        by_hand = plan_pb2.STEP_KIND_MANUAL_PROMOTION in kinds or (
            goes_on and self._awaits_an_operator()
        )
        if self.resumes():
            words = "if the reason for the pause is over, resume the deployment"
            yield _step(pb.RUNBOOK_STEP_KIND_RESUME, words, commands.resume(job, deployment))
        # Nomad also acts on an unchanged job: it places a system allocation where one has failed.
        submits = plan.job_changes or (not goes_on and plan_pb2.STEP_KIND_SCHEDULE in kinds)
        is_a_pack = self.update.submitter is Submitter.PACK
        if submits:
            yield self._submit_the_pack() if is_a_pack else self._submit(detach=by_hand or stalls)
        deploys = submits and self._deploys() and not stalls
        if by_hand:
            words = "look until the canaries are healthy, and try them"
            yield _step(pb.RUNBOOK_STEP_KIND_WAIT, words, status)
            words = "promote them; this returns when the deployment has ended"
            yield _step(pb.RUNBOOK_STEP_KIND_PROMOTE, words, commands.on_job("promote", job))
        elif goes_on or (deploys and is_a_pack):
            if goes_on and deployment:
                status = commands.on_deployment("status -monitor", job, deployment)
            words = "wait for the deployment, and go on only if it has succeeded"
            yield _step(pb.RUNBOOK_STEP_KIND_WAIT, words, status)
        elif deploys:
            words = "wait: that command follows the deployment, and fails if the deployment does"
            yield _step(pb.RUNBOOK_STEP_KIND_WAIT, words)

    def _goes_on(self) -> bool:
        return not self._plan.job_changes and self._plan.standing.state in _UNDER_WAY

    def resumes(self) -> bool:
        return self._goes_on() and self._plan.standing.deployment_status == "paused"

    def _awaits_an_operator(self) -> bool:
        """Whether the deployment has canaries to promote by hand, even if it is paused for now."""
        states = (
            self.update.controlling_deployment.groups if self.update.controlling_deployment else {}
        )
        return any(
            group.name in states
            and states[group.name].awaits_promotion
            and not group.update.auto_promote
            for group in self._job.groups
        )

    def _deploys(self) -> bool:
        job = self._job
        runs = not (job.stop or launches_children(job))
        return runs and has_deployment(job, self._desired.target)

    def _preserves_counts(self) -> bool:
        alarms = (one for one in self._plan.findings if one.severity >= SEVERITY_WARNING)
        is_advised = any(one.remedy == plan_pb2.REMEDY_PRESERVE_COUNTS for one in alarms)
        return is_advised or self.update.preserves_counts

    def _submit_the_pack(self) -> RunbookStep:
        """The pack's folder and variables are not known, so there is no whole command to give."""
        given, flags = self._submission, []
        if given.HasField("check_index"):
            flags.append(f"--check-index={given.check_index}")
        if self._preserves_counts():
            flags.append("--preserve-counts")
        words = (
            f"submit the job with `{' '.join(['nomad-pack run', *flags])}`, giving it the pack,"
            " name and variables from which this file was rendered"
        )
        return _step(pb.RUNBOOK_STEP_KIND_SUBMIT, words)

    def _submit(self, *, detach: bool) -> RunbookStep:
        given = self._submission
        step = _step(pb.RUNBOOK_STEP_KIND_SUBMIT, "submit the job")
        words = ["nomad job run"]
        if self._preserves_counts():
            step.description += ", with the counts that run now"
        if given.HasField("check_index"):
            words.append(f"-check-index {given.check_index}")
            step.description += "; Nomad refuses if it has changed since this plan"
        words.append(commands.scope(self._job))
        if detach:
            words.append("-detach")
        if self._preserves_counts():
            words.append("-preserve-counts")
        written = self._desired.written
        if written.is_api_json or not self._file.ByteSize():  # a typed job has no text
            words.append("-json")
        else:
            words += variable_flags(self._file, given.variable_files, written, self._masking, step)
        file = given.file or self._file.name or "-"
        if file == "-":
            step.description += "; give it the job on standard input"
        words.append(word(f"./{file}" if file.startswith("-") and file != "-" else file))
        step.command = " ".join(words)
        if given.working_directory:
            step.command = f"(cd -- {word(given.working_directory)} && {step.command})"
        return step


def _codes(findings: Iterable[Finding]) -> str:
    return ", ".join(dict.fromkeys(one.code for one in findings))


def _step(
    kind: pb.RunbookStepKind.ValueType, description: str, command: str = "", group: str = ""
) -> RunbookStep:
    return RunbookStep(kind=kind, description=description, command=command, group=group)
