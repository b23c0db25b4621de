"""One runbook for all the jobs of a fleet, in the order in which no call is left unanswered."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy

from meshplan.v1 import runbook_pb2 as pb
from meshplan.v1.plan_pb2 import Finding
from meshplan.v1.runbook_pb2 import RunbookStep
from meshplan_server.callers.graph import Mesh
from meshplan_server.callers.model import JobKey
from meshplan_server.callers.order import order_of
from meshplan_server.reply.runbook import Runbook, in_order
from meshplan_server.reply.submitting import step


class Release:
    def __init__(
        self,
        mesh: Mesh,
        runbooks: Mapping[JobKey, Runbook],
        alarms: Mapping[JobKey, Sequence[Finding]],
        in_several_files: Collection[JobKey],
    ) -> None:
        """`alarms` are each job's warnings and errors, with those that it sets off across jobs."""
        self._members, self._order = mesh.members, order_of(mesh)
        self._changed = {job for job, member in mesh.members.items() if member.is_submitted}
        self._in_circles = {job for circle in self._order.circles for job in circle}
        self._awaited = {wait.first for wait in self._order.waits}
        jobs = sorted({*self._changed, *runbooks, *alarms})
        self._alarms = {job: alarms.get(job, ()) for job in jobs}
        self._runbooks = {
            job: runbooks[job]
            if job in runbooks and job not in in_several_files
            else self._without_commands(job, is_in_several_files=job in in_several_files)
            for job in jobs
        }

    def steps(self, conclusion: int) -> list[RunbookStep]:
        edits: list[RunbookStep] = []
        decisions: list[RunbookStep] = []
        preparations: dict[tuple[str, str], RunbookStep] = {}  # each once, for all the jobs
        for job, runbook in self._runbooks.items():
            edits += self._of(job, runbook.edits(self._alarms[job]))
            decisions += self._of(job, runbook.decisions(self._alarms[job]))
            preparations |= {(one.description, one.command): one for one in runbook.preparations}
        actions = []
        stages = filter(None, (list(self._stage(jobs)) for jobs in self._stages()))
        for number, stage in enumerate(stages, 1):
            for one in stage:
                one.stage = number
            actions += stage
        return in_order(edits, [*decisions, *preparations.values()], actions, conclusion)

    def _without_commands(self, job: JobKey, *, is_in_several_files: bool) -> Runbook:
        """A job that changes still has its turn, since the jobs after it may need it."""
        if job not in self._changed:
            return Runbook()
        stops = self._stops(job)
        kind = pb.RUNBOOK_STEP_KIND_STOP if stops else pb.RUNBOOK_STEP_KIND_SUBMIT
        why = "several files hold the job" if is_in_several_files else "this plan has no command"
        words = f"{why}: if it is to be {'stopped' if stops else 'submitted'}, do that now"
        turn = [step(kind, f"{words}, and wait until that has taken effect")]
        return Runbook(rollout=turn, detached_rollout=turn, stops=stops)

    def _stops(self, job: JobKey) -> bool:
        after = self._members[job].after
        return not after or after.is_stopped

    def _stages(self) -> Iterator[list[JobKey]]:
        """The order's stages, with the jobs that it leaves free.

        The order takes an unchanged job to be in effect, so what is left to do for one comes first.
        A stop is hard to undo, so it comes last unless a submission waits for it.
        """
        yield [job for job in self._runbooks if job not in self._changed]
        first, *later = self._order.stages or [[]]
        free = self._changed.difference(*self._order.stages)
        stages, early = [sorted({*first, *free}), *later], self._submitted_or_needed()
        yield from ([job for job in stage if job in early] for stage in stages)
        yield from ([job for job in stage if job not in early] for stage in stages)

    def _submitted_or_needed(self) -> set[JobKey]:
        """The jobs that are submitted, and all that one of them waits for, at any remove."""
        waits = self._order.waits_by_job()
        found: set[JobKey] = set()
        pending = [job for job in self._changed if not self._stops(job)]
        while pending:
            if (job := pending.pop()) not in found:
                found.add(job)
                pending += [wait.first for wait in waits.get(job, ())]
        return found

    def _stage(self, jobs: list[JobKey]) -> Iterator[RunbookStep]:
        """Jobs that wait for each other all start before any is waited for."""
        together = [job for job in jobs if job in self._in_circles]
        for job in together:
            yield from self._of(job, self._runbooks[job].detached_rollout[:1])
        for job in together:
            yield from self._to_the_end(job, self._runbooks[job].detached_rollout[1:])
        for job in jobs:
            if job not in self._in_circles:
                yield from self._to_the_end(job, self._runbooks[job].rollout)

    def _to_the_end(self, job: JobKey, rollout: Sequence[RunbookStep]) -> Iterator[RunbookStep]:
        runbook = self._runbooks[job]
        # A wait with no command only says that the step before it waits, which is not said of each.
        steps = [one for one in rollout if one.command or one.kind != pb.RUNBOOK_STEP_KIND_WAIT]
        settling = runbook.settling if job in self._awaited else ()
        return self._of(job, [*steps, *settling, *runbook.afterwards(self._alarms[job])])

    def _of(self, job: JobKey, steps: Iterable[RunbookStep]) -> Iterator[RunbookStep]:
        for one in map(copy, steps):
            if job in self._members:  # a job that could not be read may still have a finding
                one.job.CopyFrom(self._members[job].summary)
            yield one
