"""Says how one group on the leaving nodes ends, and how low it gets on the way."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial

from meshplan.v1.fit_pb2 import (
    FIT_VERDICT_BLOCKS,
    FIT_VERDICT_DEPENDS,
    FIT_VERDICT_FITS,
    FIT_VERDICT_UNSPECIFIED,
    FitVerdict,
)
from meshplan_server.cluster import Allocation
from meshplan_server.displacement import wording
from meshplan_server.displacement.contest import Contest, Settled
from meshplan_server.displacement.demands import Demand, Displaced, by_chance
from meshplan_server.displacement.evictions import EvictionsByOthers
from meshplan_server.displacement.pacing import pace
from meshplan_server.displacement.standing import StandingGroup
from meshplan_server.fit.outcome import Evicted, GroupFit
from meshplan_server.fit.resources import Usage, minus, total
from meshplan_server.plan.rollout import max_parallel

# The worst comes first.
VERDICTS = (FIT_VERDICT_BLOCKS, FIT_VERDICT_DEPENDS, FIT_VERDICT_UNSPECIFIED, FIT_VERDICT_FITS)
_AMOUNTS = ("cpu", "memory", "disk")
BEHIND_A_CANARY = by_chance(
    "Nomad tries the group's canary first, and gives up on its other allocations if that fails"
)


@dataclass(eq=False)
class GroupForecast:
    displaced: Displaced
    on_the_nodes: list[Allocation]  # the live ones on the nodes that the change names
    verdict: FitVerdict.ValueType = FIT_VERDICT_FITS
    running_before: int = 0
    running_after: int = 0
    fewest_running: int = 0
    notes: list[str] = field(default_factory=list)
    waits_because: str = ""
    # Its demands whose failure leaves it short, each with its outcome. The worst comes first.
    outcomes: list[tuple[Demand, GroupFit]] = field(default_factory=list)
    evictions: list[Evicted] = field(default_factory=list)

    @property
    def group(self) -> StandingGroup:
        return self.displaced.group

    @property
    def is_a_service(self) -> bool:
        return self.group.job.job.type == "service"

    @property
    def none_blocked(self) -> bool:
        """Whether it is in doubt only because the search ran out of its budget."""
        unsure = [fit for _, fit in self.outcomes if fit.verdict == FIT_VERDICT_DEPENDS]
        return bool(unsure) and all(fit.none_blocked for fit in unsure)


def conclude(
    forecast: GroupForecast,
    contest: Contest,
    settled: Settled,
    demands: list[Demand],
    listed: Collection[StandingGroup],
) -> None:
    """Fills in the forecast of one of the groups that are `listed`, from how the contest ended."""
    _from_its_own_demands(forecast, settled, demands)
    _add_evictions_of_rivals(forecast, settled, listed)
    if any(outcome.evictions for outcome in settled.outcomes.values()):
        _weigh_evictions(forecast, EvictionsByOthers(forecast.displaced, contest, settled), demands)


def _from_its_own_demands(forecast: GroupForecast, settled: Settled, demands: list[Demand]) -> None:
    displaced, group = forecast.displaced, forecast.group
    canaries, successors = displaced.canaries, displaced.successors
    own = list(filter(None, (canaries, successors)))
    fits = [settled.outcomes[demand] for demand in displaced.placements]
    placed = sum(fit.reached for fit in fits)
    fits += [settled.outcomes[demand] for demand in displaced.system_rollout]
    forecast.evictions = list({a.allocation.id: a for fit in fits for a in fit.evictions}.values())
    needed = len(displaced.gone) - len(displaced.not_replaced)
    is_behind_a_canary = not successors and needed > displaced.canaries_gone
    if not (displaced.canaries_gone or is_behind_a_canary):
        own = [one for one in own if one is not canaries]
    forecast.outcomes = [(demand, settled.outcomes[demand]) for demand in own]
    forecast.outcomes.sort(key=lambda pair: VERDICTS.index(pair[1].verdict))
    if forecast.outcomes:
        forecast.verdict = forecast.outcomes[0][1].verdict
    if displaced.not_replaced or (canaries and is_behind_a_canary):
        forecast.verdict = FIT_VERDICT_BLOCKS
        forecast.notes += [BEHIND_A_CANARY.text] if canaries and is_behind_a_canary else []
    forecast.notes += (note for pair in forecast.outcomes for note in wording.of_outcome(*pair))
    forecast.notes += wording.about_successors(displaced)
    if forecast.verdict == FIT_VERDICT_UNSPECIFIED:
        placed = 0

    forecast.running_before = sum(one.is_running for one in group.live if group.is_heard(one))
    forecast.running_after = len(displaced.staying) + placed
    _follow_the_drain(forecast, placed)
    if group.is_on_every_node and displaced.rollout and _may_outgrow(displaced.rollout, demands):
        forecast.verdict = FIT_VERDICT_DEPENDS
        forecast.notes.append(wording.SYSTEM_JOB_ROLLS_ON)
    if group.has_canaries and group.job.promotes_itself:
        forecast.running_after = min(forecast.running_after, group.count)
        if forecast.verdict == FIT_VERDICT_BLOCKS:
            forecast.verdict = FIT_VERDICT_DEPENDS
            forecast.notes.append("its canaries may be promoted first, which changes what it needs")
    forecast.fewest_running = min(forecast.fewest_running, forecast.running_after)


def _may_outgrow(rollout: Demand, demands: list[Demand]) -> bool:
    """Whether a system job's new version may not fit a node, once all that may go there has."""
    for old in rollout.work.outdated:
        asks = [rollout.work.ask]
        for other in (one.work for one in demands if one is not rollout):
            asks += [other.ask] * other.wanted if old.room in (other.rooms or ()) else []
        grows = any(getattr(asks[0], kind) > getattr(old.usage, kind) for kind in _AMOUNTS)
        added = total(Usage(ask.cpu, ask.memory, ask.disk) for ask in asks)
        if grows and not (
            old.room and old.room.has_amounts_for(minus(added, Usage(*old.usage[:3])))
        ):
            return True
    return False


def _follow_the_drain(forecast: GroupForecast, placed: int) -> None:
    """Finds the lowest count, and whether the group is still on the nodes at the deadline."""
    displaced, group = forecast.displaced, forecast.group
    left = [*displaced.staying, *displaced.drained]
    olds = len(displaced.olds_staying) if group.rolls_on else 0
    rolling = min(max_parallel(group.side) or olds, olds)
    if not forecast.is_a_service:
        # A drain stops these last, and by then the pending ones have started.
        running = sum(one.is_running for one in left)
        forecast.fewest_running = max(min(running, len(displaced.staying)) - rolling, 0)
        if displaced.is_on_a_drained_node and group.job.job.type != "system":
            forecast.waits_because = wording.BATCH_WORK_WAITS
        return
    limit = group.side.group.migrate.max_parallel
    play = partial(
        pace,
        running=sum(one.is_running for one in left),
        staying=len(displaced.staying),
        draining=len(displaced.drained),
        placed_anyway=len(displaced.lost) + group.owed,
        placed_in_the_end=placed,
    )
    # Until Nomad misses a lost node, the drainer takes what was on it to be healthy. That holds
    # for its first wave, and may for the others.
    healthy, lost = sum(one.has_reported_health for one in left), len(displaced.lost)
    paced = play(least=group.count - limit, healthy=healthy + lost)
    unaware = play(least=group.count - limit - lost, healthy=healthy)
    fewest = min(paced.fewest_running, unaware.fewest_running)
    forecast.fewest_running = max(fewest - rolling - displaced.canaries_replaced_twice, 0)
    if (
        paced.held
        and displaced.is_on_a_drained_node
        and forecast.verdict != FIT_VERDICT_UNSPECIFIED
    ):
        is_sure = forecast.verdict != FIT_VERDICT_DEPENDS
        forecast.waits_because = wording.why_it_waits(displaced, paced.held, is_sure=is_sure)


def _add_evictions_of_rivals(
    forecast: GroupForecast, settled: Settled, listed: Collection[StandingGroup]
) -> None:
    """What a group that is not listed evicts is told with those that it competes with, or hits."""
    found = {one.allocation.id: one for one in forecast.evictions}
    rivals = {rival for own in forecast.displaced.placements for rival in settled.rivals[own]}
    own = {allocation.id for allocation in forecast.displaced.staying}
    for demand, outcome in settled.outcomes.items():
        hits = any(one.allocation.id in own for one in outcome.evictions)
        for one in outcome.evictions if demand.group not in listed else ():
            if hits or demand in rivals:
                found.setdefault(one.allocation.id, one._replace(is_certain=False))
    forecast.evictions = list(found.values())


def _weigh_evictions(
    forecast: GroupForecast, evictions: EvictionsByOthers, demands: list[Demand]
) -> None:
    victims = len(evictions.own_victims())
    forecast.fewest_running = max(forecast.fewest_running - victims, 0)
    forecast.notes += [wording.MAY_BE_EVICTED] if victims else []
    if forecast.verdict == FIT_VERDICT_BLOCKS:
        blocked = (one for one, fit in forecast.outcomes if fit.verdict == FIT_VERDICT_BLOCKS)
        is_open = not forecast.displaced.not_replaced and all(
            map(evictions.may_leave_room, blocked)
        )
    else:
        is_open = forecast.verdict == FIT_VERDICT_FITS and evictions.may_take_its_room(demands)
    if is_open:
        forecast.verdict = FIT_VERDICT_DEPENDS
        forecast.notes += [] if victims else [wording.BESIDE_EVICTIONS]
    if forecast.verdict != FIT_VERDICT_FITS:
        forecast.running_after = max(forecast.running_after - victims, 0)
        displaced, group = forecast.displaced, forecast.group
        least = group.count - group.side.group.migrate.max_parallel
        may_stall = forecast.running_after < least and displaced.is_on_a_drained_node
        if victims and may_stall and forecast.is_a_service and not forecast.waits_because:
            forecast.waits_because = wording.why_it_waits(displaced, victims, is_sure=False)
