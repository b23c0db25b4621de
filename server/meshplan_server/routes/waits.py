"""Which job must be rolled out before another, so that no route lacks what it uses."""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice

from meshplan_server.balancers.model import Part, Place
from meshplan_server.balancers.unknowns import readable
from meshplan_server.callers.model import Wait, Why
from meshplan_server.routes.catalogs import Instance, Stage
from meshplan_server.routes.changes import Pair, Version

_MOST_DEFINERS = 5  # one is enough for a name to be found


def waits_of(pairs: Sequence[Pair]) -> Iterator[Wait]:
    for old, new in pairs:
        if new and new.works:
            yield from _before_it_works(old, new)
        if old and old.works and old.definer.stage is Stage.OLD:
            steps = old.fate.steps
            for name in old.route.uses:
                if name not in steps.after.defined and not (new and name in new.route.uses):
                    for definer in _some(old, steps.before.defined.get(name, ())):
                        yield _wait(old.definer, definer, Why.LAST_USE, name)


def _before_it_works(old: Version | None, new: Version) -> Iterator[Wait]:
    steps = new.fate.steps
    if old and old.works:
        router = new.fate.router
        shown = router if router.kind == "router" else router._replace(name=new.route.rule)
        yield from _handovers(new, old.route.places, new.route.places, shown)
    for name in new.route.uses:
        was, now = (table.defined.get(name, ()) for table in (steps.before, steps.after))
        if was:
            yield from _handovers(new, was, now, name)
        elif new.definer.stage is Stage.NEW and len(now) <= _MOST_DEFINERS:
            definers = _some(new, now)
            if all(one.job != new.definer.job for one in definers):
                yield from (_wait(one, new.definer, Why.NEW_SERVICE, name) for one in definers)


def _handovers(
    route: Version, was: Collection[Place], now: Collection[Place], name: Part
) -> Iterator[Wait]:
    if max(len(was), len(now)) <= _MOST_DEFINERS:
        olds, news = _some(route, was), _some(route, now)
        if {one.job for one in olds}.isdisjoint(one.job for one in news):
            yield from (_wait(new, old, Why.HANDOVER, name) for old in olds for new in news)


def _some(route: Version, places: Collection[Place]) -> list[Instance]:
    return [route.fate.steps.catalog.of(place) for place in islice(places, _MOST_DEFINERS)]


def _wait(first: Instance, then: Instance, why: Why, name: Part) -> Wait:
    return Wait(first.job, then.job, why, readable(name.name), then.site, name.kind)
