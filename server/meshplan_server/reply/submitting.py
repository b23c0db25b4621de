"""The steps that submit, revert or stop one job, and that follow its deployment."""

from collections.abc import Iterator
from functools import cached_property

from meshplan.v1 import plan_pb2
from meshplan.v1 import runbook_pb2 as pb
from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan.v1.input_pb2 import JobFile, Masking
from meshplan.v1.plan_service_pb2 import PlanUpdateResponse
from meshplan.v1.runbook_pb2 import RunbookStep, Submission
from meshplan_server.base.shell import word
from meshplan_server.findings.remedies import commands
from meshplan_server.findings.remedies.refreshing import has_deployment
from meshplan_server.jobspec import WrittenJob
from meshplan_server.nomad.job_types import launches_children
from meshplan_server.plan import JobUpdate
from meshplan_server.plan.job_update import Submitter
from meshplan_server.reply.variable_flags import variable_flags

_UNDER_WAY = (
    plan_pb2.JOB_STATE_DEPLOYING,
    plan_pb2.JOB_STATE_AWAITING_PROMOTION,
    plan_pb2.JOB_STATE_PAUSED,
)
_NO_TROUBLE = ("", "successful")  # as the status of a job's latest deployment


def step(
    kind: pb.RunbookStepKind.ValueType, description: str, command: str = "", group: str = ""
) -> RunbookStep:
    return RunbookStep(kind=kind, description=description, command=command, group=group)


def naming_nomad(address: str) -> Iterator[RunbookStep]:
    """With no address, the commands go by the NOMAD_ADDR that their reader has."""
    if address:
        words, command = "name the Nomad that was read", f"export NOMAD_ADDR={word(address)}"
        yield step(pb.RUNBOOK_STEP_KIND_PREPARE, words, command)


class Submitting:
    """How one job is submitted, reverted or stopped, and how its deployment is then followed."""

    def __init__(
        self,
        update: JobUpdate,
        plan: PlanUpdateResponse,
        submission: Submission,
        file: JobFile,
        masking: Masking,
    ) -> None:
        self.update, self._plan, self._submission = update, plan, submission
        self._file, self._masking, self._job = file, masking, update.job

    def preparations(self) -> Iterator[RunbookStep]:
        target = self.update.target
        if running := target.previous:
            words = (
                f"upgrade the servers first: they run Nomad {running.version},"
                f" and this plan is for {target.version}"
            )
            yield step(pb.RUNBOOK_STEP_KIND_PREPARE, words)
        yield from naming_nomad(self._submission.nomad_address)

    def rollout(self, *, detached: bool = False) -> Iterator[RunbookStep]:
        job, deployment = self._job, self._plan.standing.deployment_id
        status = commands.on_job("status", job)
        if self.update.will_stop:
            if self._plan.job_changes:
                yield self._start(detach=detached)
            return
        if self.resumes():
            words = "if the reason for the pause is over, resume the deployment"
            yield step(pb.RUNBOOK_STEP_KIND_RESUME, words, commands.resume(job, deployment))
        by_hand = self._is_promoted_by_hand()
        if self._submits():
            yield self._start(detach=detached or by_hand or self._stalls())
        is_followed = not detached and self.update.submitter is not Submitter.PACK
        if by_hand:
            words = "look until the canaries are healthy, and try them"
            yield step(pb.RUNBOOK_STEP_KIND_WAIT, words, status)
            words = "promote them; this returns when the deployment has ended"
            yield step(pb.RUNBOOK_STEP_KIND_PROMOTE, words, commands.on_job("promote", job))
        elif self._goes_on() or (self._deploys() and not is_followed):
            if self._goes_on() and deployment:
                status = commands.on_deployment("status -monitor", job, deployment)
            words = "wait for the deployment, and go on only if it has succeeded"
            yield step(pb.RUNBOOK_STEP_KIND_WAIT, words, status)
        elif self._deploys():
            words = "wait: that command follows the deployment, and fails if the deployment does"
            yield step(pb.RUNBOOK_STEP_KIND_WAIT, words)

    def settling(self) -> Iterator[RunbookStep]:
        """Without a deployment, Nomad's commands return before any task has started or ended."""
        if self._submits() and not (self._deploys() or launches_children(self._job)):
            state = "have stopped" if self.update.will_stop else "run the new version, and are well"
            status = commands.on_job("status", self._job)
            yield step(pb.RUNBOOK_STEP_KIND_WAIT, f"look until its allocations {state}", status)

    def inspection(self) -> str:
        """For a revert, the command that prints the stored version as a job file."""
        if self.update.submitter is not Submitter.REVERT:
            return ""
        return commands.on_job("inspect", self._job, f"-version={self._plan.reverts_to}")

    @cached_property
    def _kinds(self) -> set[int]:
        return {one.kind for group in self._plan.groups for one in group.rollout}

    def _submits(self) -> bool:
        # Nomad also acts on an unchanged job: it places a system allocation where one has failed.
        schedules = plan_pb2.STEP_KIND_SCHEDULE in self._kinds
        return self._plan.job_changes or (schedules and not self._goes_on())

    def _stalls(self) -> bool:
        return plan_pb2.STEP_KIND_STALL in self._kinds

    def _is_promoted_by_hand(self) -> bool:
        is_planned = plan_pb2.STEP_KIND_MANUAL_PROMOTION in self._kinds
        return is_planned or (self._goes_on() and self._awaits_an_operator())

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
        """Whether it starts a deployment that comes to an end."""
        runs = not (self.update.will_stop or launches_children(self._job) or self._stalls())
        return self._submits() and runs and has_deployment(self._job, self.update.target)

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
        return step(pb.RUNBOOK_STEP_KIND_SUBMIT, words)

    def _start(self, *, detach: bool) -> RunbookStep:
        """The step that hands the change to Nomad."""
        # With no new deployment, the command would follow the last one, and fail as that did.
        detach |= not self._deploys() and self._plan.standing.deployment_status not in _NO_TROUBLE
        job, flags = self._job, ["-detach"] if detach else []
        if not self.update.after:
            command = commands.on_job("stop", job, *flags)
            return self._guarded(pb.RUNBOOK_STEP_KIND_STOP, "stop the job", command)
        if self.update.submitter is Submitter.REVERT:
            words = f"revert the job to version {self._plan.reverts_to}"
            if self.update.will_stop:
                words += ", which stops it"
            command = f"{commands.on_job('revert', job, *flags)} {self._plan.reverts_to}"
            return self._guarded(pb.RUNBOOK_STEP_KIND_REVERT, words, command)
        if self.update.submitter is Submitter.PACK:
            return self._submit_the_pack()
        return self._submit(self.update.after.written, detach=detach)

    def _guarded(self, kind: pb.RunbookStepKind.ValueType, words: str, command: str) -> RunbookStep:
        """For a command that has no -check-index, and that takes an unknown ID for a prefix."""
        if not self._submission.HasField("check_index"):
            return step(kind, f"{words}; nothing checks that it is still as in this plan", command)
        words += (
            "; the test fails if the job has changed since this plan, but cannot see a change"
            " between the two commands"
        )
        index = commands.on_job("inspect", self._job, "-t", "{{.JobModifyIndex}}")
        return step(kind, words, f'test "$({index})" = {self._submission.check_index} && {command}')

    def _submit(self, written: WrittenJob, *, detach: bool) -> RunbookStep:
        given = self._submission
        out = step(pb.RUNBOOK_STEP_KIND_SUBMIT, "submit the job")
        words = ["nomad job run"]
        if self._preserves_counts():
            out.description += ", with the counts that run now"
        if given.HasField("check_index"):
            words.append(f"-check-index {given.check_index}")
            out.description += "; Nomad refuses if it has changed since this plan"
        words.append(commands.scope(self._job))
        if detach:
            words.append("-detach")
        if self._preserves_counts():
            words.append("-preserve-counts")
        if written.is_api_json or not self._file.ByteSize():  # a typed job has no text
            words.append("-json")
        else:
            words += variable_flags(self._file, given.variable_files, written, self._masking, out)
        file = given.file or self._file.name or "-"
        if file == "-":
            out.description += "; give it the job on standard input"
        words.append(word(f"./{file}" if file.startswith("-") and file != "-" else file))
        out.command = " ".join(words)
        if given.working_directory:
            out.command = f"(cd -- {word(given.working_directory)} && {out.command})"
        return out
