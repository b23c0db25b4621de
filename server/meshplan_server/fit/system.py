"""A system or sysbatch rollout. Each node stands alone, and an old allocation always stops."""

from __future__ import annotations

from collections import defaultdict
from itertools import permutations
from typing import NamedTuple

from meshplan.v1.fit_pb2 import FIT_STEP_PLACE, FIT_STEP_REPLACE
from meshplan_server.cluster.refusals import Certainty, Refusal
from meshplan_server.fit.needs import Holding
from meshplan_server.fit.outcome import Outcome, tally
from meshplan_server.fit.placing import Layout, Placer, layout_of, placers_of
from meshplan_server.fit.room import Site, sites_of
from meshplan_server.fit.work import JobWork, Running
from meshplan_server.nomad.versions import Trait

_MOST_ORDERED = 5  # allocations on one node, of which every order is tried
_OF_ROOM = ("ports", "cores", "node_max_allocs", "cpu", "memory", "disk")
_COMPETING = Refusal(
    "memory", "the job's groups compete for the room on a node", certainty=Certainty.CHANCE
)
_PAST_THE_LIMIT = Refusal(
    "distinct_property",
    "it may move to other nodes, and a later evaluation may then exceed distinct_property",
    certainty=Certainty.CHANCE,
)
_OVERCOUNTED = Refusal(
    "distinct_property",
    "distinct_property counts too many where several allocations are updated in one pass, and with"
    " no deployment only another evaluation makes up for that",
    certainty=Certainty.CHANCE,
)
_STALLING = Refusal(
    "max_parallel",
    "if every node that a pass picks no longer qualifies, Nomad starts no further pass",
    certainty=Certainty.CHANCE,
)


class _Group:
    def __init__(self, placer: Placer) -> None:
        self.placer, self.outcome = placer, Outcome()
        self.olds: dict[Site | None, list[Running]] = defaultdict(list)
        self.currents: dict[Site | None, list[Running]] = defaultdict(list)
        for one in placer.work.outdated:
            self.olds[one.site].append(one)
        for one in placer.work.current:
            self.currents[one.site].append(one)
        self.short: list[tuple[Site, Refusal]] = []  # qualify, and lack room
        self.unqualified: list[tuple[Site, Refusal]] = []
        self.running_on: set[Site] = set()
        self.doubts: dict[Refusal, None] = {}
        self.is_anywhere = False  # some node surely qualifies
        self.replaced = self.dropped = 0  # olds, on nodes that qualify and that no longer do

    def runs(self, site: Site, doubt: Refusal | None = None) -> None:
        self.outcome.reached += 1
        self.running_on.add(site)
        self.is_anywhere |= not doubt
        if doubt:
            self.doubts[doubt] = None


class _Ask(NamedTuple):
    group: _Group
    number: int
    old: Running | None


def outcomes(job: JobWork, loads: dict[Site, Holding] | None = None) -> dict[str, Outcome]:
    placers = placers_of(job)
    layout = layout_of(job, placers, {} if loads is None else loads)
    groups = [_Group(one) for one in placers]
    for work in job.groups:
        for one in work.surplus:
            layout.stop(work.name, one)
    sites = sites_of(job.cluster, job.target).values()
    asks = [(site, [ask for g in groups for ask in _asks(layout, g, site)]) for site in sites]
    for _, found in asks:
        for group, _, old in found:
            if old:
                layout.stop(group.placer.name, old)
    for site, found in asks:
        _place(layout, site, found)
    for group in groups:
        if _may_be_overcounted(job, layout, group.placer):
            group.doubts[_OVERCOUNTED] = None
    return {one.placer.name: _concluded(job, one) for one in groups}


def _asks(layout: Layout, group: _Group, site: Site) -> list[_Ask]:
    """What is still to be placed on the node, once updates in place are made."""
    placer = group.placer
    olds, taken = group.olds.get(site, []), set()
    asks = []
    for one in group.currents.get(site, ()):
        taken.add(one.number)
        group.runs(site)
    for old in olds:
        taken.add(old.number)
        offer = placer.in_place(layout, old) if old.in_place else None
        if offer and offer.holding:
            layout.remove(placer.name, old)
            layout.add(placer.name, site, offer.holding)
            group.runs(site, offer.refusal)
        else:
            asks.append(_Ask(group, old.number, old))
    if site.node.id in placer.work.finished:
        group.is_anywhere = True
        return asks
    return asks + [_Ask(group, one, None) for one in placer.work.missing if one not in taken]


def _place(layout: Layout, site: Site, asks: list[_Ask]) -> None:
    at_risk = _left_to_chance(layout, site, asks) if len(asks) > 1 else []
    for ask in asks:
        group, number, old = ask
        holding, refusal, evicts = group.placer.offer(layout, site, number, old)
        is_short = not holding and refusal and (refusal.kind in _OF_ROOM or refusal.needed)
        if ask in at_risk:
            group.doubts[_COMPETING] = None
        if holding:
            layout.add(group.placer.name, site, holding)
            group.runs(site, refusal)
            group.outcome.evicts |= evicts
        elif refusal and is_short:
            # On a node that may not qualify, the lack of room may never be met.
            doubt = _COMPETING if ask in at_risk else group.placer.standing(site, number)
            if doubt:
                group.doubts[doubt] = None
            group.short.append((site, refusal._replace(certainty=(doubt or refusal).certainty)))
        elif refusal:
            group.unqualified.append((site, refusal))
            # Nomad stops those outside its nodes at once, and only the others take a turn.
            group.dropped += bool(old) and refusal.kind not in ("status", "datacenter", "pool")
        if old and (holding or is_short):
            group.replaced += 1
            group.outcome.step = FIT_STEP_REPLACE if is_short else group.outcome.step


def _left_to_chance(layout: Layout, site: Site, asks: list[_Ask]) -> list[_Ask]:
    """Those that fit in some orders and not in others."""

    def failing(order: tuple[_Ask, ...]) -> list[_Ask]:
        trial, failed = Layout([], {site: layout.load(site)}), []
        trial.counts, trial.vacated = layout.counts, layout.vacated
        for ask in order:
            if holding := ask.group.placer.offer(trial, site, ask.number, ask.old).holding:
                trial.add(ask.group.placer.name, site, holding)
            else:
                failed.append(ask)
        return failed

    able = tuple(ask for ask in asks if not failing((ask,)))
    if len({ask.group for ask in able}) < 2 or not failing(able):
        return []
    if len(able) > _MOST_ORDERED:
        return list(able)
    return [ask for order in permutations(able) for ask in failing(order)]


def _may_be_overcounted(job: JobWork, layout: Layout, placer: Placer) -> bool:
    """A node that a constraint rules out leaves no blocked evaluation, so nothing tries again."""
    if placer.work.max_parallel and job.target.has(Trait.SYSTEM_DEPLOYMENTS):
        return False
    for limit in placer.limits:
        counted = (work for work in job.groups if limit.group in (None, work.name))
        updated: dict[object, list[Running]] = defaultdict(list)
        for old in (old for work in counted for old in work.outdated):
            if old.site and limit.refusal.kind == "distinct_property":
                updated[limit.key(old.site)].append(old)
        for key, olds in updated.items():
            extra = max(1, sum(old.in_place for old in olds) - 1)
            if len(olds) > 1 and layout.counts.get(key, 0) + extra > limit.most:
                return True
    return False


def _concluded(job: JobWork, group: _Group) -> Outcome:
    outcome, work = group.outcome, group.placer.work
    outcome.wanted = outcome.reached + len(group.short)
    before = {one.site for one in (*work.outdated, *work.current) if one.site}
    outcome.nodes_before, outcome.nodes_after = len(before), len(group.running_on)
    outcome.left = tally(pair for pair in group.unqualified if pair[0] in before)
    is_nowhere = not outcome.wanted and not group.is_anywhere
    if is_nowhere or group.short:
        outcome.ruled_out = tally(group.unqualified if is_nowhere else group.short)
        outcome.step = outcome.step or (
            FIT_STEP_REPLACE if is_nowhere and before else FIT_STEP_PLACE
        )

    limit, updates = work.max_parallel, group.replaced + group.dropped
    if (
        job.target.has(Trait.SYSTEM_DEPLOYMENTS)
        and not work.canaries
        and 0 < limit <= group.dropped
    ):
        if is_nowhere:
            outcome.nodes_after = outcome.old_running = group.dropped - limit
        elif updates > limit:
            group.doubts[_STALLING] = None
    # Where only the choice of nodes decides which take a value's places, room may decide too.
    by_property = bool(group.placer.limits) and any(
        refusal.kind == "distinct_property" for _, refusal in group.unqualified
    )
    if by_property and job.job.type == "sysbatch" and work.outdated:
        group.doubts[_PAST_THE_LIMIT] = None
    is_short = any(refusal.is_certain for _, refusal in group.short)
    outcome.decide(
        job,
        may_finish=not is_nowhere and (not is_short or by_property),
        may_block=bool(group.doubts or group.short),
        doubts=group.doubts,
    )
    return outcome
