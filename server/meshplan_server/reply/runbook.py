"""Ends a plan with what to run, in order and each once. It reads the finished reply."""

from __future__ import annotations

from collections.abc import Iterator

from meshplan.v1 import plan_pb2
from meshplan.v1 import runbook_pb2 as pb
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan.v1.plan_service_pb2 import PlanUpdateRequest, PlanUpdateResponse
from meshplan.v1.runbook_pb2 import RunbookStep
from meshplan_server.base.shell import word
from meshplan_server.base.text import quote
from meshplan_server.findings import remedies
from meshplan_server.nomad.job_types import launches_children
from meshplan_server.plan import JobUpdate
from meshplan_server.reply.variable_flags import variable_flags

_UNDER_WAY = (
    plan_pb2.JOB_STATE_DEPLOYING,
    plan_pb2.JOB_STATE_AWAITING_PROMOTION,
    plan_pb2.JOB_STATE_PAUSED,
)


def runbook(
    request: PlanUpdateRequest, update: JobUpdate, plan: PlanUpdateResponse
) -> list[RunbookStep]:
    book = _Runbook(request, update, plan)
    steps = [*book.rollout(), *book.restarts()]
    if steps and (address := request.submission.nomad_address):
        words, command = "name the Nomad that was read", f"export NOMAD_ADDR={word(address)}"
        steps.insert(0, _step(pb.RUNBOOK_STEP_KIND_PREPARE, words, command))
    if steps and (running := update.target.previous):
        words = (
            f"upgrade the servers first: they run Nomad {running.version},"
            f" and this plan is for {update.target.version}"
        )
        steps.insert(0, _step(pb.RUNBOOK_STEP_KIND_PREPARE, words))
    return [*book.edits(), *steps]


class _Runbook:
    def __init__(
        self, request: PlanUpdateRequest, update: JobUpdate, plan: PlanUpdateResponse
    ) -> None:
        assert update.after
        self._request, self._desired, self._plan = request, update.after, plan
        self._ruling = update.ruling
        job = self._job = update.after.job
        self._scope = " ".join(map(word, remedies.scope(job)))
        self._on_job = f"{self._scope} {'-- ' * job.id.startswith('-')}{word(job.id)}"
        self._alarms = [one for one in plan.findings if one.severity >= SEVERITY_WARNING]

    def edits(self) -> Iterator[RunbookStep]:
        """For errors that no command mends, and for groups that only an edit replaces safely."""
        codes: dict[str, list[str]] = {}
        for one in self._alarms:
            if remedies.is_an_edit(one.fix) or (one.severity == SEVERITY_ERROR and not one.command):
                codes.setdefault(one.group, []).append(one.code)
        for group, found in codes.items():
            where = f"group {quote(group)}" if group else "the job"
            words = f"first edit {where} as the fix for {', '.join(dict.fromkeys(found))} says"
            yield _step(pb.RUNBOOK_STEP_KIND_EDIT, f"{words}, and plan again", group=group)

    def rollout(self) -> Iterator[RunbookStep]:
        plan, standing = self._plan, self._plan.standing
        goes_on = not plan.job_changes and standing.state in _UNDER_WAY
        kinds = {step.kind for group in plan.groups for step in group.rollout}
        by_hand = plan_pb2.STEP_KIND_MANUAL_PROMOTION in kinds or (
            goes_on and self._awaits_an_operator()
        )
        deployment = f"{self._scope} {word(standing.deployment_id)}"
        if goes_on and standing.deployment_status == "paused":
            words = "if the reason for the pause is over, resume the deployment"
            command = f"nomad deployment resume -detach {deployment}"
            yield _step(pb.RUNBOOK_STEP_KIND_RESUME, words, command)
        # Nomad also acts on an unchanged job: it places a system allocation where one has failed.
        submits = plan.job_changes or (not goes_on and plan_pb2.STEP_KIND_SCHEDULE in kinds)
        if submits:
            yield self._submit(detach=by_hand or plan_pb2.STEP_KIND_STALL in kinds)
        if by_hand:
            words = "look until the canaries are healthy, and try them"
            yield _step(pb.RUNBOOK_STEP_KIND_WAIT, words, f"nomad job status {self._on_job}")
            words = "promote them; this returns when the deployment has ended"
            yield _step(pb.RUNBOOK_STEP_KIND_PROMOTE, words, f"nomad job promote {self._on_job}")
        elif goes_on:
            words = "wait for the deployment, and go on only if it has succeeded"
            command = f"nomad deployment status -monitor {deployment}"
            if not standing.deployment_id:
                command = f"nomad job status {self._on_job}"
            yield _step(pb.RUNBOOK_STEP_KIND_WAIT, words, command)
        elif submits and self._deploys() and plan_pb2.STEP_KIND_STALL not in kinds:
            words = "wait: that command follows the deployment, and fails if the deployment does"
            yield _step(pb.RUNBOOK_STEP_KIND_WAIT, words)

    def restarts(self) -> Iterator[RunbookStep]:
        """A group has one remedy, which all its findings give."""
        mending = (one for one in self._alarms if remedies.is_a_refresh(one.command))
        for group, command in {one.group: one.command for one in mending}.items():
            verb = "replace" if remedies.replaces(command) else "restart"
            words = f"{verb} the allocations of group {quote(group)}, so that edits take effect"
            if self._job.type in ("batch", "sysbatch"):
                words = f"only if its work may start over, {words}"
            yield _step(pb.RUNBOOK_STEP_KIND_RESTART, words, command, group)

    def _awaits_an_operator(self) -> bool:
        """Whether the deployment has canaries to promote by hand, even if it is paused for now."""
        states = self._ruling.groups if self._ruling else {}
        return any(
            group.name in states
            and states[group.name].awaits_promotion
            and not group.update.auto_promote
            for group in self._job.groups
        )

    def _deploys(self) -> bool:
        job = self._job
        runs = not (job.stop or launches_children(job))
        return runs and remedies.has_deployment(job, self._desired.target)

    def _submit(self, *, detach: bool) -> RunbookStep:
        request, given = self._request, self._request.submission
        step = _step(pb.RUNBOOK_STEP_KIND_SUBMIT, "submit the job")
        words = ["nomad job run"]
        if given.HasField("check_index"):
            words.append(f"-check-index {given.check_index}")
            step.description += "; Nomad refuses if it has changed since this plan"
        words += [self._scope, *["-detach"] * detach]
        words += ["-preserve-counts"] * request.preserve_counts
        written = self._desired.written
        words += ["-json"] if written.is_api_json else variable_flags(request, written, step)
        file = given.file or request.desired.file.name
        if file == "-":
            step.description += "; give it the job on standard input"
        words.append(word(f"./{file}" if file.startswith("-") and file != "-" else file))
        step.command = " ".join(words)
        if given.working_directory:
            step.command = f"(cd -- {word(given.working_directory)} && {step.command})"
        return step


def _step(
    kind: pb.RunbookStepKind.ValueType, description: str, command: str = "", group: str = ""
) -> RunbookStep:
    return RunbookStep(kind=kind, description=description, command=command, group=group)
