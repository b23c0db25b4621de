"""An update with everything that follows from it worked out: the input of findings and replies."""

from typing import NamedTuple

from meshplan.v1.plan_pb2 import ACTION_NONE, ACTION_REPLACE, FATE_REPLACED, Action
from meshplan_server.plan.fates import STAYING
from meshplan_server.plan.group_update import GroupUpdate
from meshplan_server.plan.job_update import JobUpdate
from meshplan_server.plan.needs import Need, level_of, needs_of
from meshplan_server.plan.reasons import Reason
from meshplan_server.plan.registration_changes import RegistrationChanges
from meshplan_server.registrations.delta import Delta, in_safe_order


class GroupAnalysis(NamedTuple):
    """The analysis of one group, for its allocations that run one version of the job."""

    job: JobUpdate
    update: GroupUpdate
    deltas: list[Delta]
    needs: list[Need]
    level: Action.ValueType  # the greatest of the needs


def analyse(job: JobUpdate) -> list[GroupAnalysis]:
    """Analyses each group, first from the current job and then from each earlier version."""
    registrations, groups = RegistrationChanges(job), []
    for update in job.of_every_version:
        deltas = in_safe_order(registrations.of_group(update))
        needs = []
        if _is_concerned(update):
            entries = registrations.config_entries[update.name]
            needs = needs_of(update, registrations.in_place(update), entries)
        level = ACTION_REPLACE if _needs_a_successor(update) else level_of(update, needs)
        groups.append(GroupAnalysis(job, update, deltas, needs, level))
    return groups


def deltas_of(versions: list[GroupAnalysis]) -> list[Delta]:
    """The registration changes of all the versions that one group runs, in a safe order."""
    deltas = (delta for group in versions for delta in group.deltas)
    return sorted(deltas, key=lambda delta: 1 if delta.after else 0 if delta.goes_first else 2)


def _is_concerned(update: GroupUpdate) -> bool:
    """Whether needs are worked out. They are not for a version that no allocation keeps running."""
    stays = any(cohort.fate in STAYING for cohort in update.cohorts)
    is_alone = not update.earlier and update.earlier_version is None
    return stays or is_alone or update.action != ACTION_NONE


def _needs_a_successor(update: GroupUpdate) -> bool:
    """Whether an allocation must be replaced because it has ended, or its node does not qualify."""
    return update.action == ACTION_REPLACE and any(
        cohort.reason is Reason.NODE_INFEASIBLE
        or (cohort.fate == FATE_REPLACED and not cohort.condition.is_live)
        for cohort in update.cohorts
    )
