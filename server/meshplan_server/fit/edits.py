"""The smallest edits with which a blocked rollout finishes. Each is replayed before it is given."""

from collections.abc import Callable, Iterator
from itertools import islice

from meshplan.v1.fit_pb2 import FIT_VERDICT_FITS, FitEdit
from meshplan.v1.job_pb2 import Job
from meshplan_server.base.advice import LOOSEN_A_CONSTRAINT
from meshplan_server.cluster.qualification import constraint_text
from meshplan_server.fit.outcome import GroupFit
from meshplan_server.fit.search import BUDGET
from meshplan_server.fit.verdicts import outcomes
from meshplan_server.fit.work import GroupWork, JobWork
from meshplan_server.nomad.job_types import runs_on_every_node
from meshplan_server.schema.paths import is_set

_MOST_EDITS = 3
_LEAST = {"cpu": 1, "memory": 10, "disk": 10}  # that Nomad accepts


def edits_for(job: JobWork, work: GroupWork, outcome: GroupFit, written: Job) -> list[FitEdit]:
    """Up to three edits. `written` tells the author's constraints from those that Nomad adds."""
    return list(islice(_Trials(job, work, outcome).edits(written), _MOST_EDITS))


class _Trials:
    def __init__(self, job: JobWork, work: GroupWork, outcome: GroupFit) -> None:
        self._job, self._work = job, work
        self._refusals = [one.refusal for one in outcome.ruled_out]

    def _finishes(self, edited: GroupWork) -> bool:
        found = outcomes(
            self._job.with_group(edited), BUDGET // 20, edited.name, explained=False
        ).get(edited.name)
        return bool(found and found.verdict == FIT_VERDICT_FITS)

    def _nearest(self, now: int, far: int, edit: Callable[[int], GroupWork]) -> int | None:
        """Bisects for the value nearest to `now` with which the rollout finishes.

        The rollout blocks with `now`. The result is None if it does not even finish with `far`.
        """
        if now == far or not self._finishes(edit(far)):
            return None
        while abs(now - far) > 1:
            middle = (now + far) // 2
            now, far = (now, middle) if self._finishes(edit(middle)) else (middle, far)
        return far

    def edits(self, written: Job) -> Iterator[FitEdit]:
        """The edits that work. Those that change only how the rollout proceeds come first."""
        is_system = runs_on_every_node(self._job.job)
        if not is_system:
            yield from self._of_the_rollout()
        for kind, least in _LEAST.items():
            yield from self._of_an_amount(kind, least)
        if not is_system:
            yield from self._of_the_count()
        yield from self._of_ports()
        yield from self._of_constraints(written)

    def _of_the_rollout(self) -> Iterator[FitEdit]:
        work = self._work
        if work.outdated and work.missing and 0 < work.max_parallel < work.wanted:
            limit = self._nearest(
                work.max_parallel, work.wanted, lambda n: work._replace(max_parallel=n)
            )
            if limit:
                yield FitEdit(
                    setting="max_parallel", value=limit, message=f"set max_parallel = {limit}"
                )
        canaries = self._nearest(work.canaries, 0, lambda n: work._replace(canaries=n))
        if canaries:
            yield FitEdit(setting="canary", value=canaries, message=f"set canary = {canaries}")
        elif canaries == 0:
            yield FitEdit(setting="canary", message="remove canary and auto_promote")

    def _of_an_amount(self, kind: str, least: int) -> Iterator[FitEdit]:
        work = self._work.all_replaced()
        now: int = getattr(work.ask, kind)
        assert work.at
        group = work.at.read(self._job.job)
        if kind == "disk":  # it must hold the logs
            least += sum(one.logs.max_files * one.logs.max_file_size for one in group.tasks)
        else:
            least *= len(group.tasks)
        if now <= least or all(one.kind != kind for one in self._refusals):
            return

        def edited(amount: int) -> GroupWork:
            return work._replace(ask=work.ask._replace(**{kind: amount}))  # type: ignore[arg-type]

        if amount := self._nearest(now, least, edited):
            unit = "MHz" if kind == "cpu" else "MB"
            what = "ephemeral_disk" if kind == "disk" else kind
            text = f"lower the group's {what} by {now - amount} {unit}, to {amount}"
            if kind != "disk" and len(group.tasks) > 1:
                text += " in all"
            yield FitEdit(setting=kind, value=amount, message=text)

    def _of_the_count(self) -> Iterator[FitEdit]:
        work = self._work
        running = work.wanted - len(work.missing)
        count = self._nearest(
            work.wanted, running or 1, lambda n: work._replace(missing=work.missing[: n - running])
        )
        if count:
            yield FitEdit(setting="count", value=count, message=f"set count = {count}")

    def _of_ports(self) -> Iterator[FitEdit]:
        work = self._work.all_replaced()
        taken = {one.at for one in self._refusals if one.kind == "ports"}
        if static := [port for port in work.ask.ports if port.number and port.at in taken]:
            others = [port for port in work.ask.ports if port not in static]
            ports = (*others, *(port._replace(number=0) for port in static))
            if self._finishes(work._replace(ask=work.ask._replace(ports=ports))):
                numbers = " and ".join(str(port.number) for port in static)
                text = f"use a dynamic port in place of {numbers}, if its callers can find it"
                yield FitEdit(setting="static", message=text)

    def _of_constraints(self, written: Job) -> Iterator[FitEdit]:
        kinds = ("constraint", "distinct_hosts", "distinct_property")
        for refusal in self._refusals:
            at = refusal.at if refusal.kind in kinds else None
            if at and is_set(written, at) and self._finishes(self._work._replace(waived=at)):
                rule = at.read(self._job.job)
                named = rule.operator if refusal.kind == "distinct_hosts" else constraint_text(rule)
                yield FitEdit(setting="constraint", message=f"{LOOSEN_A_CONSTRAINT} {named}")
