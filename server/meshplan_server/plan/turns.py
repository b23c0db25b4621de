"""Which of the allocations that a rollout replaces have their turn in the first pass."""

from meshplan.v1.plan_pb2 import FATE_REPLACED, FATE_UNTOUCHED, STEP_KIND_STALL
from meshplan_server.plan.cohorts import Cohort, Split, any_of, lowest, total, where
from meshplan_server.plan.fates import Fates, Situation
from meshplan_server.plan.reasons import Reason
from meshplan_server.plan.rollout import DesiredUpdates, Step


def in_turn(fates: Fates, steps: list[Step], situation: Situation) -> list[Cohort]:
    """The group's cohorts, split so that each is replaced either in the first pass or later."""
    per_node, first = situation.job_type in ("system", "sysbatch"), steps[0].counts
    replaced = fates.meeting(FATE_REPLACED)
    others = [cohort for cohort in fates.cohorts if cohort.fate != FATE_REPLACED]
    evicted = [cohort for cohort in others if cohort.reason is Reason.NODE_INFEASIBLE]
    others = [cohort for cohort in others if cohort.reason is not Reason.NODE_INFEASIBLE]
    if not replaced and not evicted:
        return others
    if per_node:
        now, later = _on_nodes(replaced, evicted, first, fates.counts().stop - first.stop)
    else:
        now, later = lowest(replaced, first.destructive)

    if fates.progress.halted:
        later = [cohort.meets(FATE_UNTOUCHED, Reason.NO_NEW_DEPLOYMENT) for cohort in later]
    elif steps[-1].kind == STEP_KIND_STALL:
        later = [cohort._replace(reason=Reason.ROLLOUT_STALLS) for cohort in later]
    return others + now + [cohort._replace(first_pass=False) for cohort in later]


def _on_nodes(
    replaced: list[Cohort], evicted: list[Cohort], first: DesiredUpdates, late_stops: int
) -> Split:
    """Picks a system job's first pass: former canaries, and then nodes in random order."""
    if late_stops:
        return any_of(replaced + evicted, first.destructive + total(evicted) - late_stops)
    former, others = where(replaced, lambda one: one.canary and bool(first.canary))
    now, later = any_of(others, first.destructive + first.canary - total(former))
    return former + now + evicted, later
