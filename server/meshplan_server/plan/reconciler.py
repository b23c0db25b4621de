"""Decides the fate of each allocation of a service or batch group, so that it reaches its count."""

from collections.abc import Sequence

from meshplan.v1.plan_pb2 import (
    FATE_MIGRATED,
    FATE_REPLACED,
    FATE_RESCHEDULED,
    FATE_STOPPED,
    FATE_UNKNOWN,
    FATE_UNTOUCHED,
    Fate,
)
from meshplan_server.cluster.history import GroupDeployment
from meshplan_server.cluster.timing import Retry
from meshplan_server.nomad.versions import Trait
from meshplan_server.plan.cohorts import (
    Cohort,
    Condition,
    Split,
    any_of,
    below,
    lowest,
    named,
    names_of,
    total,
    where,
)
from meshplan_server.plan.fates import STAYING, Fates, Situation
from meshplan_server.plan.reasons import Reason
from meshplan_server.plan.rollout import RolloutState

_NOT_DEPLOYED = GroupDeployment()
_PLENTY = 2**63


def decide(situation: Situation) -> Fates:
    population = situation.population
    if population.wanted:
        return _Reconciler(situation).fates()
    # Stopping a job leaves ended allocations alone, but removing a group stops them too.
    return Fates(
        [
            cohort.meets(FATE_UNTOUCHED, Reason.ENDED)
            if situation.job_stops and not cohort.condition.is_live
            else cohort.meets(FATE_STOPPED, Reason.NOT_WANTED)
            for cohort in population.cohorts
        ],
        wanted=0,
    )


class _Reconciler:
    def __init__(self, situation: Situation) -> None:
        self._situation, self._count = situation, situation.population.wanted
        latest, controlling = situation.deployment, situation.controlling_deployment
        self._state = (
            controlling.groups.get(situation.name, _NOT_DEPLOYED) if controlling else _NOT_DEPLOYED
        )
        self._halt = None
        if controlling and (controlling.is_paused or controlling.has_failed):
            self._halt = (
                Reason.DEPLOYMENT_FAILED if controlling.has_failed else Reason.DEPLOYMENT_PAUSED
            )
        was = latest.groups.get(situation.name, _NOT_DEPLOYED) if latest else _NOT_DEPLOYED
        self._drops_canaries = not was.promoted and (not controlling or controlling.has_failed)

        self._decided: list[Cohort] = []
        self._holding: list[Cohort] = []  # these count towards the group, even if they have ended
        self._migrating: list[Cohort] = []
        self._due: list[Cohort] = []  # failed, and to be rescheduled now
        self._lost: list[Cohort] = []
        self._ended: list[Cohort] = []  # batch work that a new version forgets
        self._placements_left = 0  # how many more allocations the first pass may place
        self._put_off = 0  # how many successors must wait for a later pass

    def fates(self) -> Fates:
        cohorts = self._situation.population.cohorts
        undecided, others = where(cohorts, lambda one: one.gives_way is None)
        for cohort in others + self._settle_reconnected(undecided):
            self._sort(cohort)
        canaries = [one for one in self._holding + self._due if self._is_canary(one.condition)]
        waiting: list[Cohort] = []
        if self._state.awaits_promotion:  # until then canaries are extra to the count
            waiting, self._holding = where(self._holding, self._is_canary)
        self._stop_surplus(canaries, waiting)

        taken = total(self._holding) + total(self._migrating) + total(self._due)
        free = max(self._count - taken, 0)
        updated = [self._updated(cohort) for cohort in self._holding + waiting]
        self._placements_left = self._placements_beside_canaries(updated, total(canaries))
        rescheduled, succeeded_lost, migrated = (
            self._reschedule(),
            self._succeed_lost(free),
            self._migrate(),
        )
        # If more were due than the count, not every successor that was put off is needed.
        put_off = min(self._put_off, max(self._count - (taken - self._put_off), 0))
        missing = 0 if self._halt else free - total(succeeded_lost) + put_off
        rerun, forgotten = lowest(self._ended, missing)
        self._decide(rerun, FATE_RESCHEDULED, Reason.RUNS_AGAIN)
        self._decide(forgotten, FATE_UNTOUCHED, Reason.ENDED)

        urgent = rescheduled + succeeded_lost
        is_canarying = self._state.awaits_promotion and not self._halt
        progress = RolloutState(
            urgent=total(urgent),
            migrating=total(migrated),
            urgent_canaries=total(where(urgent, self._is_canary)[0]) if is_canarying else 0,
            canaries=total(canaries),
            standing_in=total(waiting) if is_canarying else 0,
            awaits_promotion=is_canarying,
            promoted=self._state.promoted,
            in_flight=self._in_flight(updated),
        )
        place = missing + progress.urgent + progress.migrating
        return Fates(updated + self._decided, self._count, place, progress)

    def _decide(self, cohorts: list[Cohort], fate: Fate.ValueType, reason: Reason) -> list[Cohort]:
        self._decided += [cohort.meets(fate, reason) for cohort in cohorts]
        return cohorts

    def _is_canary(self, condition: Condition) -> bool:
        return condition.canary and bool(self._situation.controlling_deployment)

    def _is_outdated(self, condition: Condition) -> bool:
        comparison = self._situation.compared(condition.version)
        return not comparison or comparison.version.certain

    def _settle_reconnected(self, cohorts: list[Cohort]) -> list[Cohort]:
        """Keeps one of each pair of a reconnected allocation and its successor.

        Nomad decides by scores that a stub does not show, so the choice is marked as made by
        chance.
        """
        if not cohorts or self._situation.is_new_version:
            return cohorts
        marked = [cohort._replace(by_chance=True) for cohort in cohorts]
        originals, replacements = where(marked, lambda one: one.reconnects)
        self._decide(replacements, FATE_STOPPED, Reason.NODE_RECONNECTED)
        return originals

    def _sort(self, cohort: Cohort) -> None:
        condition, situation = cohort.condition, self._situation
        if not condition.is_live and situation.job_type == "batch" and situation.is_new_version:
            self._ended.append(cohort)
        elif condition.canary and self._drops_canaries:
            self._decide([cohort], FATE_STOPPED, Reason.UNPROMOTED_CANARY)
        elif not condition.is_live:
            self._sort_ended(cohort)
        elif self._is_canary(condition) and (condition.lost or condition.migrates):
            # It is not moved. Another is placed if the group is then short.
            why = Reason.NODE_LOST if condition.lost else Reason.MARKED_TO_MIGRATE
            self._decide([cohort], FATE_STOPPED, why)
        elif condition.migrates and condition.host.status != "disconnected":
            self._migrating.append(cohort)
        elif condition.lost:
            self._lost.append(cohort)
        elif condition.host.is_out_of_touch:
            is_due = condition.retry is Retry.DUE and not self._is_held_by_deployment(condition)
            silent = cohort._replace(reason=Reason.NODE_DISCONNECTED)
            (self._due if is_due else self._holding).append(silent)
        elif (condition.reconnects and self._is_outdated(condition)) or (
            condition.gives_way and not situation.is_new_version
        ):
            self._decide([cohort], FATE_STOPPED, Reason.NODE_RECONNECTED)
        else:
            self._holding.append(cohort)

    def _sort_ended(self, cohort: Cohort) -> None:
        condition = cohort.condition
        if condition.status != "failed":
            if self._situation.job_type == "batch":
                self._holding.append(cohort._replace(reason=Reason.ENDED))
            else:
                self._decide([cohort], FATE_UNTOUCHED, Reason.ENDED)
        elif condition.retry is Retry.NEVER:
            self._holding.append(cohort._replace(reason=Reason.NO_ATTEMPTS_LEFT))
        elif self._is_held_by_deployment(condition):
            self._holding.append(cohort._replace(reason=Reason.FAILED_IN_DEPLOYMENT))
        elif condition.retry is Retry.DUE:
            self._due.append(cohort)
        else:
            self._holding.append(cohort._replace(reason=Reason.RESCHEDULE_NOT_DUE))

    def _is_held_by_deployment(self, condition: Condition) -> bool:
        controlling = self._situation.controlling_deployment
        return (
            bool(controlling and controlling.is_active)
            and condition.in_deployment
            and not condition.released
        )

    def _stop_surplus(self, canaries: list[Cohort], waiting: list[Cohort]) -> None:
        """Stops the allocations beyond the count.

        A disconnected allocation does not count, yet may be stopped. A failed one counts, and is
        stopped only by some releases.
        """
        counted = [one for one in self._holding if one.condition.status != "unknown"]
        surplus = total(counted) + total(self._migrating) - self._count
        if surplus <= 0:
            return
        everyone = self._holding + waiting + self._migrating + self._due + self._lost
        stops_failed = self._situation.target.has(Trait.SURPLUS_INCLUDES_FAILED)
        stoppable, dead = where(self._holding, lambda one: one.is_live or stops_failed)

        def stop(split: Split, reason: Reason = Reason.SURPLUS) -> list[Cohort]:
            nonlocal surplus
            # Where Nomad picks at random, the plan spares those that face the harshest update,
            # so that it never promises an update in place where Nomad may replace.
            mildest_first = sorted(split[0], key=lambda one: STAYING.index(self._updated(one).fate))
            picked, spared = any_of(mildest_first, surplus)
            surplus -= total(self._decide(picked, FATE_STOPPED, reason))
            return spared + split[1]

        if canaries and not waiting and not self._state.awaits_promotion:
            promoted, others = where(stoppable, self._is_canary)
            namesakes = named(others, set(names_of(canaries)))
            stoppable = stop(namesakes, Reason.CANARY_PROMOTED) + promoted
        if before := self._migrating:
            self._migrating = stop(_highest(before, names_of(before, distinct=True), surplus))
            gone = set(names_of(before)) - set(names_of(self._migrating + self._holding))
            everyone = named(everyone, gone)[1]
        stoppable = stop(_highest(stoppable, names_of(everyone, distinct=True), surplus))
        self._holding = stop((stoppable, [])) + dead

    def _updated(self, cohort: Cohort) -> Cohort:
        updated = self._situation.updated(cohort)
        if self._halt and updated.fate == FATE_REPLACED:
            return cohort.meets(FATE_UNTOUCHED, self._halt)
        return updated

    def _placements_beside_canaries(self, updated: list[Cohort], canaries: int) -> int:
        new = self._situation.new
        if not (new and self._situation.target.has(Trait.FIRST_PASS_CAPPED_AT_COUNT)):
            return _PLENTY
        replaces = any(cohort.fate == FATE_REPLACED for cohort in updated)
        lacking = new.group.update.canary - canaries if replaces and not self._state.promoted else 0
        return self._count - max(lacking, 0)

    def _give_successors(
        self, cohorts: list[Cohort], fate: Fate.ValueType, reason: Reason
    ) -> list[Cohort]:
        """Places a successor for each allocation. Those that the pass cannot serve are stopped."""
        succeeded, put_off = any_of(cohorts, self._placements_left)
        self._placements_left -= total(succeeded)
        self._put_off += total(self._decide(put_off, FATE_STOPPED, Reason.PASS_IS_FULL))
        return self._decide(succeeded, fate, reason)

    def _reschedule(self) -> list[Cohort]:
        has_failed = self._halt is Reason.DEPLOYMENT_FAILED
        stuck, due = where(self._due, lambda one: has_failed and one.in_deployment)
        self._decide(stuck, FATE_UNTOUCHED, Reason.DEPLOYMENT_FAILED)
        silent, failed = where(due, lambda one: one.is_live)
        succeeded = self._give_successors(failed, FATE_RESCHEDULED, Reason.RESCHEDULE_DUE)
        return succeeded + self._give_successors(silent, FATE_RESCHEDULED, Reason.NODE_DISCONNECTED)

    def _succeed_lost(self, free: int) -> list[Cohort]:
        """Gives lost allocations successors, up to the count, whatever a deployment is doing."""
        succeeded_lost, dropped = any_of(self._lost, min(free, self._placements_left))
        self._decide(dropped, FATE_STOPPED, Reason.NODE_LOST)
        return self._give_successors(succeeded_lost, FATE_RESCHEDULED, Reason.NODE_LOST)

    def _migrate(self) -> list[Cohort]:
        ending, moving = where(self._migrating, lambda one: one.gets_no_successor)
        self._decide(ending, FATE_STOPPED, Reason.MARKED_TO_MIGRATE)
        return self._give_successors(moving, FATE_MIGRATED, Reason.MARKED_TO_MIGRATE)

    def _in_flight(self, cohorts: list[Cohort]) -> int:
        """How much of `max_parallel` the deployment's allocations take while not yet healthy."""
        if not self._situation.controlling_deployment:
            return 0
        own = [
            cohort
            for cohort in cohorts
            if cohort.condition.in_deployment and cohort.fate != FATE_UNKNOWN
        ]
        if any(cohort.condition.healthy is False for cohort in own):
            return _PLENTY  # one that is unhealthy stops the rollout
        return total(cohort for cohort in own if cohort.condition.healthy is None)


def _highest(cohorts: list[Cohort], names: Sequence[int], count: int) -> Split:
    """Picks the allocations that have one of the last `count` of these indexes."""
    if count <= 0 or not names:
        return [], cohorts
    others, picked = below(cohorts, names[max(len(names) - count, 0)])
    return picked, others
