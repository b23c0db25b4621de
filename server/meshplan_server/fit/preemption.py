"""The room that a job may take from others of lower priority."""

from meshplan_server.cluster.records import Preemption
from meshplan_server.cluster.refusals import Certainty, Refusal, untold
from meshplan_server.fit.needs import Holding, total
from meshplan_server.fit.room import Site
from meshplan_server.fit.work import JobWork

_PRIORITY_GAP = 10
_BY_CHANCE = Refusal(
    "preemption",
    "it fits only if Nomad finds allocations of lower priority to evict",
    certainty=Certainty.CHANCE,
)


class Evictions:
    def __init__(self, work: JobWork) -> None:
        self._job, self._cluster = work.job, work.cluster
        self._is_known = work.cluster.preemption is not None
        self._is_on = getattr(work.cluster.preemption or Preemption(), work.job.type, False)
        self._found: dict[Site, tuple[Holding, Refusal] | None] = {}

    def on(self, site: Site) -> tuple[Holding, Refusal] | None:
        """All that might be evicted, and why that is not certain."""
        if self._is_known and not self._is_on:
            return None
        if site not in self._found:
            self._found[site] = self._victims(site)
        return self._found[site]

    def _victims(self, site: Site) -> tuple[Holding, Refusal] | None:
        job, victims = self._job, []
        doubt = _BY_CHANCE if self._is_known else untold("preemption", "the scheduler's settings")
        for one in site.allocations:
            if one.is_of(job.namespace, job.id) or job.priority <= _PRIORITY_GAP:
                continue
            priority = self._cluster.priorities.get((one.namespace or "default", one.job_id))
            if priority is None and self._is_on:
                doubt = untold("preemption", "the priorities of the jobs that might be evicted")
            elif priority is None or priority > job.priority - _PRIORITY_GAP:
                continue
            victims.append(site.holdings[one.id])
        return (total(victims), doubt) if victims else None
