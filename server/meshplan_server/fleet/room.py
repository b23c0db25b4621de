"""The one cluster of a fleet, and the rollouts that want room on it."""

from collections.abc import Iterable, Sequence

from meshplan.v1.fit_pb2 import FIT_VERDICT_FITS
from meshplan.v1.input_pb2 import Cluster
from meshplan_server.callers.model import JobKey
from meshplan_server.callers.sites import Workload, key_of
from meshplan_server.cluster import ClusterState
from meshplan_server.cluster.inventory import Inventory
from meshplan_server.findings import catalog
from meshplan_server.findings.loop import Raised, RuleLoop
from meshplan_server.findings.together import Rollout
from meshplan_server.fit.updates import work_of
from meshplan_server.pipeline.plan import Plan


class SharedRoom:
    def __init__(self, given: Cluster, inventory: Inventory | None) -> None:
        """Raises InvalidInputError, so that a bad cluster is not blamed on each job."""
        self.cluster = ClusterState(given, inventory)
        self._rollouts: dict[JobKey, Rollout] = {}

    def enter(self, plan: Plan) -> None:
        """Notes a rollout that fits alone. Of the variants of one job, only the last counts."""
        update, verdicts = plan.update, {group.fit.verdict for group in plan.groups if group.fit}
        if not (plan.job_changes and verdicts == {FIT_VERDICT_FITS}):
            return
        if update.cluster.nodes is self.cluster.nodes and (work := work_of(update)):
            groups = {
                one.name: Workload(one.new, None).site(one.new.at)
                for one in update.groups
                if one.new
            }
            key = key_of(update.job)
            self._rollouts[key] = Rollout(key, work, groups)

    def concerns(self) -> Iterable[Raised]:
        rollouts: Sequence[Rollout] = [self._rollouts[key] for key in sorted(self._rollouts)]
        return RuleLoop().run(catalog.shared_room_rules(), rollouts) if len(rollouts) > 1 else ()
