"""The input and the result of the two reconcilers, which decide each allocation's fate."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from meshplan.v1.plan_pb2 import (
    ACTION_NONE,
    ACTION_REPLACE,
    ACTION_UNKNOWN,
    FATE_IN_PLACE,
    FATE_REPLACED,
    FATE_RESCHEDULED,
    FATE_STOPPED,
    FATE_UNKNOWN,
    FATE_UNTOUCHED,
    Fate,
)
from meshplan_server.cluster.history import Deployment
from meshplan_server.cluster.refusals import Refusal
from meshplan_server.nomad.target import Target
from meshplan_server.plan.cohorts import Cohort, total
from meshplan_server.plan.comparison import Comparison
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.plan.populations import Population
from meshplan_server.plan.reasons import Reason
from meshplan_server.plan.rollout import DesiredUpdates, RolloutState

# The fates of allocations that stay wanted, whether they go on running or get a successor.
# The mildest comes first.
STAYING = (FATE_UNTOUCHED, FATE_IN_PLACE, FATE_REPLACED, FATE_UNKNOWN)


class Situation(NamedTuple):
    """All that decides the fates in one group."""

    name: str
    job_type: str
    new: GroupVersion | None
    population: Population
    compared: Callable[[int | None], Comparison | None]  # with a version, if that is given
    is_new_version: bool
    job_stops: bool
    deployment: Deployment | None  # the latest
    controlling_deployment: Deployment | None  # the same, if it still controls the rollout
    target: Target

    def updated(self, cohort: Cohort) -> Cohort:
        """Decides the fate of allocations that stay wanted, by their version and their node."""
        condition = cohort.condition
        if not (comparison := self.compared(condition.version)):
            return cohort.meets(FATE_UNKNOWN, Reason.VERSION_NOT_GIVEN)
        verdict = comparison.verdict
        if verdict == ACTION_REPLACE:
            return cohort.meets(FATE_REPLACED, Reason.TASKS_CHANGED)
        if not condition.is_live:
            return cohort.meets(FATE_UNTOUCHED, cohort.reason)
        if verdict == ACTION_UNKNOWN:
            return cohort.meets(FATE_UNKNOWN, Reason.UNRECOGNIZED_FIELD)
        if verdict == ACTION_NONE:
            return cohort.meets(FATE_UNTOUCHED, cohort.reason)
        if condition.host.excluded_by:
            return cohort.meets(FATE_REPLACED, Reason.NODE_EXCLUDED)
        if condition.host.unmet:
            return cohort.meets(FATE_REPLACED, Reason.NODE_INFEASIBLE)
        if condition.host.status == "down":
            return cohort.meets(FATE_UNTOUCHED, Reason.NODE_DOWN)
        if condition.refusal:
            return cohort.meets(FATE_REPLACED, Reason.NODE_REFUSES)
        return cohort.meets(FATE_IN_PLACE, Reason.NEW_VERSION)


@dataclass
class Fates:
    """What becomes of a group's allocations, whichever versions they run."""

    cohorts: list[Cohort]
    wanted: int
    place: int = 0  # the new allocations, apart from those that replace one in an update
    progress: RolloutState = field(default_factory=RolloutState)
    doubtful_nodes: int = 0

    def meeting(self, *fates: Fate.ValueType) -> list[Cohort]:
        return [cohort for cohort in self.cohorts if cohort.fate in fates]

    def because(self, *reasons: Reason) -> list[Cohort]:
        return [cohort for cohort in self.cohorts if cohort.reason in reasons]

    @property
    def live(self) -> list[Cohort]:
        return [cohort for cohort in self.cohorts if cohort.condition.is_live]

    @property
    def running(self) -> int:
        return total(self.live)

    @property
    def kept(self) -> int:
        """How many allocations run and are still wanted."""
        return total(cohort for cohort in self.live if cohort.fate in STAYING)

    @property
    def outlasting(self) -> int:
        """How many allocations run, and still do after the first pass."""
        spared = (FATE_IN_PLACE, FATE_UNKNOWN)
        return total(c for c in self.live if not c.first_pass or c.fate in spared)

    @property
    def displaced(self) -> int:
        """How many allocations are still wanted, but run outside the new datacenters or pool."""
        return total(c for c in self.live if c.fate in STAYING and c.condition.host.excluded_by)

    @property
    def finished(self) -> int:
        """How many batch or sysbatch allocations have finished their work, and will run again."""
        return total(c for c in self.because(Reason.RUNS_AGAIN) if c.condition.status != "failed")

    @property
    def excluded_by(self) -> set[str]:
        """The fields of the job that rule out a node on which the group would otherwise stay."""
        return {name for c in self._updated_or_moved() for name in c.condition.host.excluded_by}

    @property
    def unmet(self) -> list[Refusal]:
        """The reasons why nodes no longer qualify, where that moves or stops an allocation."""
        found = (cohort.condition.host.unmet for cohort in self.because(Reason.NODE_INFEASIBLE))
        return [refusal for refusal in dict.fromkeys(found) if refusal]

    @property
    def assumed_on_allowed_nodes(self) -> bool:
        return any(c.condition.host.assumed_in_reach for c in self._updated_or_moved())

    @property
    def started(self) -> int:
        """How many allocations start in all. A canary that already runs saves one start."""
        return max(self.place + total(self.meeting(FATE_REPLACED)) - self.progress.standing_in, 0)

    def counts(self) -> DesiredUpdates:
        """The counts of the whole rollout."""
        stop = in_place = destructive = ignore = 0
        for cohort in self.cohorts:
            fate, size, is_live = cohort.fate, cohort.size, cohort.condition.is_live
            if fate == FATE_IN_PLACE:
                in_place += size
            elif fate == FATE_REPLACED:
                destructive += size
            elif fate == FATE_STOPPED:
                stop += size if is_live else 0
            elif fate == FATE_UNTOUCHED:
                ignore += size if is_live or cohort.members else 0
            elif fate == FATE_RESCHEDULED and cohort.condition.status == "complete":
                ignore += size  # Nomad places a new one, and leaves the finished one alone
        return DesiredUpdates(self.place, stop, in_place, destructive, ignore)

    def _updated_or_moved(self) -> list[Cohort]:
        return [c for c in self.live if c.fate in STAYING or c.reason is Reason.NODE_EXCLUDED]
