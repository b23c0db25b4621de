"""The room that a job may take from others of lower priority."""

from collections.abc import Sequence

from meshplan.v1.job_pb2 import Job
from meshplan_server.cluster.records import Preemption
from meshplan_server.cluster.refusals import Certainty, Refusal, not_given
from meshplan_server.fit.resources import Usage, total
from meshplan_server.fit.room import NodeRoom
from meshplan_server.fit.work import JobWork

_PRIORITY_GAP = 10
_BY_CHANCE = Refusal(
    "preemption",
    "it fits only if Nomad finds allocations of lower priority to evict",
    certainty=Certainty.CHANCE,
)


class Evictions:
    def __init__(self, work: JobWork) -> None:
        self._job, self._cluster, self._moved_on = work.job, work.cluster, work.moved_on
        self._is_known = work.cluster.preemption is not None
        self._is_on = getattr(work.cluster.preemption or Preemption(), work.job.type, False)
        self._found: dict[NodeRoom, tuple[Usage, Refusal] | None] = {}

    def on(self, room: NodeRoom) -> tuple[Usage, Refusal] | None:
        """What the job might evict from the node, and why that is not certain. None if nothing."""
        if self._is_known and not self._is_on:
            return None
        if moved := self._moved_on(room):
            return self._victims(room, moved)
        if room not in self._found:
            self._found[room] = self._victims(room, ())
        return self._found[room]

    def _victims(
        self, room: NodeRoom, moved: Sequence[tuple[Job, Usage]]
    ) -> tuple[Usage, Refusal] | None:
        """What the `moved` jobs hold now counts, and not their allocations as they were read."""
        job = self._job
        highest = job.priority - _PRIORITY_GAP
        victims = [held for other, held in moved if held.allocations and other.priority <= highest]
        settled = [job, *(other for other, _ in moved)]
        doubt = (
            _BY_CHANCE if self._is_known else not_given("preemption", "the scheduler's settings")
        )
        for allocation in room.allocations:
            if highest <= 0 or any(allocation.is_of(one.namespace, one.id) for one in settled):
                continue
            priority = self._cluster.priorities.get(
                (allocation.namespace or "default", allocation.job_id)
            )
            if priority is None and self._is_on:
                doubt = not_given("preemption", "the priorities of the jobs that might be evicted")
            elif priority is None or priority > highest:
                continue
            victims.append(room.usages[allocation.id])
        return (total(victims), doubt) if victims else None
