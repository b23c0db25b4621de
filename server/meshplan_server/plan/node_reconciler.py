"""Decides the fate of each allocation of a system or sysbatch group, node by node."""

from meshplan.v1.plan_pb2 import (
    FATE_IN_PLACE,
    FATE_REPLACED,
    FATE_RESCHEDULED,
    FATE_STOPPED,
    FATE_UNTOUCHED,
)
from meshplan_server.nomad.versions import Trait
from meshplan_server.plan.cohorts import Cohort, total
from meshplan_server.plan.fates import STAYING, Fates, Situation
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.plan.reasons import COUNTED_TWICE, NOT_RUN_AGAIN, PAST_THE_LIMIT, Reason
from meshplan_server.plan.rollout import RolloutState


def decide(situation: Situation) -> Fates:
    population = situation.population
    cohorts = [
        (_of_running if cohort.condition.is_live else _of_ended)(cohort, situation)
        for cohort in population.cohorts
    ]
    places = population.wanted * population.nodes
    named = [cohort for cohort in cohorts if not cohort.condition.unwanted_name]
    at_home = [cohort for cohort in named if cohort.condition.host.takes_allocations]
    filled = total(cohort for cohort in at_home if cohort.fate != FATE_RESCHEDULED)
    # These stay on a node that would get no new one.
    stranded = total(
        cohort
        for cohort in named
        if cohort.condition.is_live
        and cohort.fate in STAYING
        and not cohort.condition.host.takes_allocations
    )
    left_out = [one for one in cohorts if one.condition.refusal == PAST_THE_LIMIT]
    if left_out or (filled < places and situation.new and has_distinct_property(situation.new)):
        # Nomad picks among more nodes than it may use, and a successor may go to another.
        cohorts = [
            one._replace(by_chance=one.fate == FATE_REPLACED or one in left_out) for one in cohorts
        ]
    if any(one.condition.refusal == COUNTED_TWICE for one in cohorts):
        drawn = (FATE_IN_PLACE, FATE_REPLACED)
        cohorts = [one._replace(by_chance=one.by_chance or one.fate in drawn) for one in cohorts]
    return Fates(
        cohorts,
        wanted=places + stranded,
        place=max(places - filled, 0),
        progress=_progress(cohorts, situation),
        doubtful_nodes=population.doubtful_nodes if population.wanted else 0,
    )


def has_distinct_property(side: GroupVersion) -> bool:
    rules = (*side.job.constraints, *side.group.constraints)
    return any(rule.operator == "distinct_property" for rule in rules)


def _of_running(cohort: Cohort, situation: Situation) -> Cohort:
    condition, host = cohort.condition, cohort.condition.host
    if condition.unwanted_name:
        return cohort.meets(FATE_STOPPED, Reason.NOT_WANTED)
    if condition.migrates:
        return cohort.meets(FATE_STOPPED, Reason.MARKED_TO_MIGRATE)
    if condition.expired or (host.status == "down" and condition.status != "unknown"):
        return cohort.meets(FATE_STOPPED, Reason.NODE_LOST)
    if condition.status == "unknown" or host.status == "disconnected":
        return cohort.meets(FATE_UNTOUCHED, Reason.NODE_DISCONNECTED)
    if host.status == "draining":
        return cohort.meets(FATE_UNTOUCHED, Reason.NODE_DRAINING)
    if host.status == "ineligible" and "node_pool" not in host.excluded_by:
        comparison = situation.compared(condition.version)
        if comparison and not comparison.version.certain:
            return situation.updated(cohort)
        stops = situation.target.has(Trait.NEW_VERSION_STOPS_ON_INELIGIBLE_NODES)
        return cohort.meets(FATE_STOPPED if stops else FATE_UNTOUCHED, Reason.NODE_INELIGIBLE)
    if host.excluded_by:
        return cohort.meets(FATE_STOPPED, Reason.NODE_EXCLUDED)
    updated = situation.updated(cohort)
    if condition.refusal.endswith(NOT_RUN_AGAIN):
        return cohort.meets(FATE_STOPPED, Reason.NODE_REFUSES)
    is_ruled_out = host.unmet or condition.refusal == PAST_THE_LIMIT
    if is_ruled_out and updated.fate == FATE_REPLACED:  # its successor has no other node to go to
        return cohort.meets(FATE_STOPPED, Reason.NODE_INFEASIBLE)
    return updated


def _of_ended(cohort: Cohort, situation: Situation) -> Cohort:
    condition, left = cohort.condition, cohort.meets(FATE_UNTOUCHED, Reason.ENDED)
    if condition.unwanted_name or not condition.host.takes_allocations:
        return left
    if situation.job_type == "system":  # it has no reschedule policy: any evaluation will do
        return cohort.meets(FATE_RESCHEDULED, Reason.RUNS_AGAIN)
    updated = situation.updated(left)
    is_replaced = updated.fate == FATE_REPLACED
    return cohort.meets(FATE_RESCHEDULED, Reason.RUNS_AGAIN) if is_replaced else updated


def _progress(cohorts: list[Cohort], situation: Situation) -> RolloutState:
    evictions = total(cohort for cohort in cohorts if cohort.reason is Reason.NODE_INFEASIBLE)
    left = [one for one in cohorts if one.fate == FATE_UNTOUCHED and one.condition.is_live]
    canaries = total(cohort for cohort in left if cohort.condition.canary)
    # A canary of an earlier deployment keeps its mark, and its node is the first to get another.
    renewed = [one for one in cohorts if one.condition.canary]
    progress = RolloutState(
        evictions=evictions,
        canaries=canaries,
        former_canaries=total(one for one in renewed if one.fate == FATE_REPLACED),
        failed_canaries=total(one for one in renewed if one.fate == FATE_RESCHEDULED),
    )
    if not (controlling := situation.controlling_deployment):
        return progress
    state = controlling.groups.get(situation.name)
    own = (one for one in left if one.condition.in_deployment)
    return progress._replace(
        promoted=bool(state and state.promoted),
        in_flight=total(cohort for cohort in own if cohort.condition.healthy is None),
        halted=not controlling.is_active,  # a pause does not hold a system job back
    )
