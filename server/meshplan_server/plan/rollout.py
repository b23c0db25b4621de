"""Plays out the scheduler's passes for one group, taking every new allocation to become healthy."""

from typing import NamedTuple

from meshplan.v1.plan_pb2 import (
    STEP_KIND_AUTOMATIC_PROMOTION,
    STEP_KIND_MANUAL_PROMOTION,
    STEP_KIND_SCHEDULE,
    STEP_KIND_STALL,
    StepKind,
)
from meshplan_server.nomad.job_types import runs_on_every_node
from meshplan_server.nomad.target import Target
from meshplan_server.nomad.versions import Trait
from meshplan_server.plan.group_version import GroupVersion


class DesiredUpdates(NamedTuple):
    """Allocations by what is done to them, in one pass or in a whole rollout."""

    place: int = 0
    stop: int = 0
    in_place: int = 0
    destructive: int = 0
    ignore: int = 0
    canary: int = 0


class Step(NamedTuple):
    kind: StepKind.ValueType
    counts: DesiredUpdates = DesiredUpdates()
    times: int = 1


class RolloutState(NamedTuple):
    """How far a group's rollout has come already. The defaults are those of a settled group."""

    # Placements that wait for no deployment: for failed and lost allocations, and for migrations.
    urgent: int = 0
    migrating: int = 0
    urgent_canaries: int = 0  # how many of the urgent ones are canaries
    evictions: int = 0  # stops in a system job that wait their turn as replacements do
    canaries: int = 0  # how many are placed already
    standing_in: int = 0  # how many of those will take another allocation's place
    former_canaries: int = 0  # in a system job, these are all replaced by new canaries
    failed_canaries: int = 0  # in a system job, their successors count as canaries too
    awaits_promotion: bool = False
    promoted: bool = False
    in_flight: int = 0  # how much of max_parallel is taken by allocations that are not healthy yet
    halted: bool = False  # nothing will set off another pass


def max_parallel(side: GroupVersion) -> int:
    """How many of the group's allocations are replaced at once. 0 is all."""
    job, own = side.job, side.group.update.max_parallel
    if not runs_on_every_node(job):
        return own
    return (own if side.target.has(Trait.SYSTEM_DEPLOYMENTS) else 0) or job.update.max_parallel


class Rollouts:
    """The rollouts of one job's groups, which share a deployment."""

    def __init__(self, target: Target, *, has_deployment: bool, former_canaries: int) -> None:
        """`has_deployment` is true if the job has had a deployment, or gets one now.

        `former_canaries` counts the canaries of an earlier deployment, in all groups, that get a
        successor.
        """
        self._former_canaries = former_canaries
        self._target, self._has_deployment = target, has_deployment
        self._promoted_by_hand = False
        self._job_wide_slots_used = 0
        self.shared_a_limit = False

    def steps(
        self, counts: DesiredUpdates, progress: RolloutState, side: GroupVersion | None
    ) -> list[Step]:
        """The steps of one group's rollout. The first is the first pass, even if it is empty."""
        if not side or not (counts.destructive or progress.evictions or progress.awaits_promotion):
            return [Step(STEP_KIND_SCHEDULE, counts)]
        if not runs_on_every_node(side.job):
            return self._service(counts, progress, side)
        if not self._target.has(Trait.SYSTEM_DEPLOYMENTS):
            return self._system_without_deployment(counts, progress, side)
        steps = self._system(counts, progress, side)
        return steps[:1] if progress.halted else steps

    def settled(self, steps: list[Step]) -> list[Step]:
        """Makes a promotion manual if any group's is. Call it after `steps` for every group."""
        manual = Step(STEP_KIND_MANUAL_PROMOTION)
        return [
            manual
            if step.kind == STEP_KIND_AUTOMATIC_PROMOTION and self._promoted_by_hand
            else step
            for step in steps
        ]

    def _promotion(self, side: GroupVersion) -> Step:
        self._promoted_by_hand |= not side.group.update.auto_promote
        return Step(STEP_KIND_AUTOMATIC_PROMOTION)

    def _service(
        self, counts: DesiredUpdates, progress: RolloutState, side: GroupVersion
    ) -> list[Step]:
        update = side.group.update
        if progress.awaits_promotion or (update.canary and not progress.promoted):
            return self._with_canaries(counts, progress, side)
        limit = update.max_parallel or side.group.count
        in_flight = progress.in_flight if update.max_parallel else 0
        # New allocations use up the limit before any replacement does.
        return _in_batches(counts, limit - in_flight - (counts.place - progress.migrating), limit)

    def _with_canaries(
        self, counts: DesiredUpdates, progress: RolloutState, side: GroupVersion
    ) -> list[Step]:
        limit, count = side.group.update.max_parallel, side.group.count
        lacking = max(side.group.update.canary - progress.canaries, 0) if counts.destructive else 0
        capped = self._target.has(Trait.FIRST_PASS_CAPPED_AT_COUNT)
        at_once = min(lacking, count) if capped else lacking
        replacing, again = progress.urgent + progress.migrating, progress.urgent_canaries
        first = counts._replace(
            place=replacing - again,
            canary=at_once + again,
            destructive=0,
            ignore=counts.ignore + counts.destructive,
        )
        if not limit:
            # The group is in no deployment, so nothing is promoted. Any deployment of the job,
            # even a past one, is enough for the new allocations to be marked as canaries.
            if not self._has_deployment:
                first = first._replace(place=first.place + first.canary, canary=0)
            return [Step(STEP_KIND_SCHEDULE, first), Step(STEP_KIND_STALL)]
        steps = [Step(STEP_KIND_SCHEDULE, first), *_repeated("canary", lacking - at_once, at_once)]
        steps.append(self._promotion(side))

        # Promoted canaries first fill the places that the group has gained, then retire old ones.
        # What was placed beside the canaries is of the old version too.
        canaries, gained = progress.standing_in + lacking, counts.place - replacing
        place, stop = max(gained - canaries, 0), max(canaries - gained, 0)
        old = counts.destructive + first.place
        rest = DesiredUpdates(place=place, stop=stop, destructive=max(old - stop, 0))
        return steps + _in_batches(rest, limit - place, limit)

    def _system(
        self, counts: DesiredUpdates, progress: RolloutState, side: GroupVersion
    ) -> list[Step]:
        update, evictions = side.group.update, progress.evictions
        limit = max_parallel(side) or counts.destructive + evictions
        free = limit - progress.in_flight
        if not (update.canary and update.max_parallel) or progress.promoted:
            return _in_batches(counts, free, limit, evictions)
        if not counts.destructive:  # no limit holds for what would have been canaries
            return _in_batches(counts, evictions if free > 0 else 0, limit, evictions)
        share = -(-update.canary * (counts.destructive + progress.canaries) // 100)
        # Nomad takes the former canaries of every group off each group's share.
        others = max(min(share, limit) - progress.canaries - self._former_canaries, 0)
        lacking = min(progress.former_canaries + others, counts.destructive)
        at_once, left = lacking if free > 0 else 0, counts.destructive - lacking
        first = counts._replace(
            destructive=0, canary=at_once, ignore=counts.ignore + counts.destructive - at_once
        )
        steps = [Step(STEP_KIND_SCHEDULE, first), *_repeated("canary", lacking - at_once, limit)]
        return [*steps, self._promotion(side), *_repeated("destructive", left, limit)]

    def _system_without_deployment(
        self, counts: DesiredUpdates, progress: RolloutState, side: GroupVersion
    ) -> list[Step]:
        """The steps before Nomad 1.11, where only the job's own `update` limits all its groups."""
        update, rolled = side.job.update, counts.destructive + progress.evictions
        if not (update.max_parallel and update.stagger.ByteSize()):
            return [Step(STEP_KIND_SCHEDULE, counts)]
        free = max(update.max_parallel - self._job_wide_slots_used, 0)
        self.shared_a_limit |= self._job_wide_slots_used > 0 and rolled > free
        self._job_wide_slots_used += rolled
        return _in_batches(counts, free, update.max_parallel, progress.evictions)


def _in_batches(counts: DesiredUpdates, first: int, limit: int, evictions: int = 0) -> list[Step]:
    now = max(min(first, counts.destructive), 0)
    later, late_stops = counts.destructive - now, max(evictions - max(first - now, 0), 0)
    opening = counts._replace(
        destructive=now, stop=counts.stop - late_stops, ignore=counts.ignore + later + late_stops
    )
    rest = _repeated("destructive", later, limit) + _repeated("stop", late_stops, limit)
    return [Step(STEP_KIND_SCHEDULE, opening), *rest]


def _repeated(counter: str, total: int, each: int) -> list[Step]:
    times, rest = divmod(total, each) if total else (0, 0)
    batches = ((each, times), (rest, 1))
    return [
        Step(STEP_KIND_SCHEDULE, DesiredUpdates(**{counter: n}), t) for n, t in batches if n and t
    ]


def for_display(steps: list[Step]) -> list[Step]:
    """The steps without the allocations that are left alone, and with equal neighbours merged."""
    merged: list[Step] = []
    for kind, counts, times in steps:
        counts = counts._replace(ignore=0)
        if merged and (merged[-1].kind, merged[-1].counts) == (kind, counts):
            merged[-1] = Step(kind, counts, merged[-1].times + times)
        elif any(counts) or kind != STEP_KIND_SCHEDULE:
            merged.append(Step(kind, counts, times))
    return merged
