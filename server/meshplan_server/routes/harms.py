"""The faults that a change brings to one route, for good or for a while."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable
from typing import NamedTuple

from meshplan_server.balancers.model import Fault, Part, Place, Route, Table, Trouble
from meshplan_server.callers.model import Likelihood, Site
from meshplan_server.routes.catalogs import Instance, Stage
from meshplan_server.routes.meetings import meetings
from meshplan_server.routes.steps import Steps


class When(enum.Enum):
    """For how long a harm lasts, the longest first."""

    FOR_GOOD = enum.auto()
    BETWEEN_JOBS = enum.auto()
    IN_THE_ROLLOUT = enum.auto()
    WITH_A_CANARY = enum.auto()


class Harm(NamedTuple):
    when: When
    fault: Fault
    blamed: Instance  # what the change edits, if the fault rests on any such thing
    others: tuple[Instance, ...]  # the other registrations that bring the fault about
    is_certain: bool
    site: Site  # the tag at fault, or else the blamed list of tags
    stops_the_route: bool = False

    @property
    def ends_at_promotion(self) -> bool:
        is_of_a_canary = self.blamed.stage is Stage.CANARY and self.blamed.has_canary_tags
        return self.when is When.WITH_A_CANARY or (
            self.when is When.IN_THE_ROLLOUT and is_of_a_canary
        )


class Harms:
    """`is_gone` tells whether nothing defines a name any more, where that can be known."""

    def __init__(self, steps: Steps, is_gone: Callable[[Steps, Part], Likelihood]) -> None:
        self.steps, self._catalog, self._is_gone = steps, steps.catalog, is_gone
        # By the identity of a fault, which many routes may share. The tables keep the faults.
        self._certain: dict[int, bool] = {}
        self._found: dict[tuple[int, When], Harm | None] = {}

    def is_broken(self, route: Route) -> bool:
        return any(map(self._is_certain, route.stopped_by))

    def of(self, router: Part) -> list[Harm]:
        """A fault counts at the first step that has it, and only if no earlier state had it."""
        steps, harms = self.steps, []
        known: dict[object, bool] = {}  # whether each earlier fault is certain
        for when, table, earlier in (
            (When.FOR_GOOD, steps.after, [steps.before]),
            (When.WITH_A_CANARY, steps.with_canaries, [steps.after, steps.with_earlier_canaries]),
            (When.IN_THE_ROLLOUT, steps.together, [steps.with_canaries]),
        ):
            for fault in (one for past in earlier for one in _faults(past, router)):
                known[fault.identity] = known.get(fault.identity) or self._is_certain(fault)
            stoppers = {id(one) for one in _faults(table, router, stopping=True)}
            for fault in _faults(table, router):
                was_certain = known.get(fault.identity)
                is_new = was_certain is None or (self._is_certain(fault) and not was_certain)
                if is_new and (harm := self._harm_of(fault, when)):
                    is_certain = harm.is_certain or self._takes_a_served_route(harm, router)
                    stops = id(fault) in stoppers
                    harms.append(harm._replace(is_certain=is_certain, stops_the_route=stops))
        return harms

    def _takes_a_served_route(self, harm: Harm, router: Part) -> bool:
        """A sidecar's fault is not in doubt where the route was served without that sidecar."""
        before = self.steps.before.routes.get(router)
        is_served = before is not None and not before.faults
        return harm.fault.trouble is Trouble.SIDECAR and is_served and not harm.blamed.is_in_doubt

    def _harm_of(self, fault: Fault, when: When) -> Harm | None:
        if (key := (id(fault), when)) not in self._found:
            is_passing = when is When.IN_THE_ROLLOUT
            self._found[key] = self._passing(fault) if is_passing else self._standing(fault, when)
        return self._found[key]

    def _standing(self, fault: Fault, when: When) -> Harm | None:
        involved = self._instances(fault.places)
        if fault.trouble is Trouble.MISSING and isinstance(name := fault.subject, Part):
            if not (fault.is_certain or self._is_gone(self.steps, name)):
                return None
            definers = self._instances(self.steps.before.defined.get(name, ()))
            involved = [one for one in definers if one.stage is Stage.OLD] + involved
        if when is When.WITH_A_CANARY:
            canaries = (one for one in involved if one.stage is Stage.CANARY)
            blamed = next((one for one in canaries if one.differs_as_a_canary), None)
        else:
            blamed = max(involved, key=lambda one: (one.is_edited, one.stage is not Stage.STEADY))
        if not blamed:
            return None
        others = tuple(one for one in involved if one is not blamed)
        return Harm(when, fault, blamed, others, self._is_certain(fault), self._site(fault, blamed))

    def _passing(self, fault: Fault) -> Harm | None:
        """The first of its `others` is the old registration that the blamed one meets."""
        found = meetings(fault, self._catalog) if fault.trouble is Trouble.CONFLICT else []
        if not found:
            return None
        old, new, sure = max(found, key=lambda meeting: meeting.sure)
        when = When.IN_THE_ROLLOUT if old.job == new.job else When.BETWEEN_JOBS
        others = (old, *(meeting.new for meeting in found if meeting.new is not new))
        is_certain = fault.is_certain and sure is Likelihood.YES
        return Harm(when, fault, new, others, is_certain, self._site(fault, new))

    def _site(self, fault: Fault, blamed: Instance) -> Site:
        """What the change takes away is shown where the service's tags are now, if it stays."""
        if blamed.stage is Stage.OLD:
            services = (service for one in blamed.group.after for service in one.services)
            kept = (one.tags.site for one in services if one.name == blamed.service.name)
            return next(kept, blamed.site)
        tags = (place.tag for place in fault.places if self._catalog.of(place) is blamed)
        return blamed.tags.site_of(next(tags, None))

    def _is_certain(self, fault: Fault) -> bool:
        if id(fault) not in self._certain:
            holds = fault.is_certain
            if fault.trouble is Trouble.MISSING and isinstance(fault.subject, Part):
                holds |= self._is_gone(self.steps, fault.subject) is Likelihood.YES
            sides = fault.sides or [fault.places]
            sure = sum(any(not one.is_in_doubt for one in self._instances(s)) for s in sides)
            self._certain[id(fault)] = holds and sure >= min(len(sides), 2)
        return self._certain[id(fault)]

    def _instances(self, places: Iterable[Place]) -> list[Instance]:
        return [self._catalog.of(place) for place in places]


def _faults(table: Table | None, router: Part, *, stopping: bool = False) -> tuple[Fault, ...]:
    if not (table and (route := table.routes.get(router))):
        return ()
    return route.stopped_by if stopping else route.faults
