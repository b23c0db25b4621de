"""What a change does to each route, under the settings that suit the route best.

Some of a load balancer's settings decide what it builds, and no job shows them. So each route is
judged under those settings that let it work after the change. If there are none, it is judged
under those that let it work before.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from meshplan.v1.route_pb2 import TraefikSettings
from meshplan.v1.unread_pb2 import FACT_OTHER_JOBS, Unread
from meshplan_server.balancers import fabio
from meshplan_server.balancers.model import Part, Provider, Route, Setups
from meshplan_server.balancers.traefik import setups as traefik
from meshplan_server.callers.model import Likelihood
from meshplan_server.routes.catalogs import Catalog, Stage, catalogs_touched
from meshplan_server.routes.harms import Harm, Harms
from meshplan_server.routes.pools import Stray, strays
from meshplan_server.routes.rollouts import RoutedJob
from meshplan_server.routes.steps import Steps


class RouteFate(NamedTuple):
    router: Part
    judge: Harms  # for the settings under which it is described
    harms: list[Harm]
    stray: Stray | None
    # Whether it is served only under other settings than the likeliest, before and after.
    needs_settings: tuple[bool, bool] = (False, False)

    @property
    def steps(self) -> Steps:
        return self.judge.steps

    @property
    def before(self) -> Route | None:
        return self.steps.before.routes.get(self.router)

    @property
    def after(self) -> Route | None:
        return self.steps.after.routes.get(self.router)

    def works(self, route: Route | None) -> bool:
        return route is not None and not self.judge.is_broken(route)

    def left_unused(self, kind: str) -> list[Part]:
        """What the route used until this change, if that is now defined but unused."""
        used = self.before.uses if self.before and not self.before.stopped_by else ()
        return [part for part in used if part.kind == kind and part in self.steps.unused]


class Traffic:
    """The routes of every catalog that a change touches."""

    def __init__(
        self,
        jobs: Sequence[RoutedJob],
        stated: TraefikSettings,
        consul_datacenters: Mapping[str, str],
        *,
        is_whole_cluster: bool = False,
        unread: Sequence[Unread] = (),
        has_unreadable_jobs: bool = False,
    ) -> None:
        self.unread, self.has_unreadable_jobs = unread, has_unreadable_jobs
        lacks_jobs = has_unreadable_jobs or any(one.fact == FACT_OTHER_JOBS for one in unread)
        self._sees_every_job = is_whole_cluster and not lacks_jobs
        catalogs = catalogs_touched(jobs, consul_datacenters, is_one_cluster=is_whole_cluster)
        self._balancers = [
            [Harms(Steps(catalog, balancer), self._is_gone) for balancer in setups]
            for catalog in catalogs
            for setups in _balancers_of(catalog, stated)
        ]

    @cached_property
    def fates(self) -> list[RouteFate]:
        return [fate for judges in self._balancers for fate in _fates(judges)]

    @property
    def is_edited(self) -> bool:
        return any(judges[0].steps.catalog.at(Stage.OLD, Stage.NEW) for judges in self._balancers)

    @cached_property
    def _defined(self) -> set[object]:
        """A job that may run in several datacenters finds a name that any of them defines."""
        every = (judge.steps for judges in self._balancers for judge in judges)
        return {_name_in(steps, name) for steps in every for name in steps.after.defined}

    def _is_gone(self, steps: Steps, name: Part) -> Likelihood:
        if _name_in(steps, name) in self._defined:
            return Likelihood.NO
        catalog = steps.catalog
        if definers := steps.before.defined.get(name):
            is_gone = not any(catalog.of(place).group.may_hide_tags for place in definers)
        else:
            # Nothing but jobs registers in Nomad's catalog.
            is_gone = self._sees_every_job and catalog.provider is Provider.NOMAD
        return Likelihood.YES if is_gone else Likelihood.MAYBE


def _name_in(steps: Steps, name: Part) -> object:
    return steps.catalog.scope, steps.balancer.prefix, name


def _balancers_of(catalog: Catalog, stated: TraefikSettings) -> Iterator[Setups]:
    registrations = list(catalog.instances)
    yield from traefik.setups(registrations, catalog.provider, stated)
    yield from fabio.setups(registrations, catalog.provider)


def _fates(judges: Sequence[Harms]) -> Iterator[RouteFate]:
    every = (judge.steps for judge in judges)
    tables = (one for steps in every for one in (steps.before, steps.after, steps.with_canaries))
    strayed = {judge: strays(judge.steps) for judge in judges}
    for router in dict.fromkeys(router for table in tables for router in table.routes):
        fates = [RouteFate(router, one, one.of(router), strayed[one].get(router)) for one in judges]
        # Settings under which the tags made no such route before are not the ones in use.
        possible = [fate for fate in fates if fate.before] or fates
        best, likeliest = min(possible, key=_badness), fates[0]
        before = best.works(best.before) and not likeliest.works(likeliest.before)
        after = best.works(best.after) and not likeliest.works(likeliest.after)
        # The route is described under the likeliest settings that serve it as well.
        shown = min(possible, key=_failures) if best.works(best.after) else best
        yield best._replace(judge=shown.judge, needs_settings=(before, after))


def _failures(fate: RouteFate) -> tuple[bool, ...]:
    is_absent = fate.router not in fate.steps.with_canaries.routes
    may_not_work = bool(fate.after and fate.after.stopped_by)
    return not fate.works(fate.after), not fate.works(fate.before), is_absent, may_not_work


def _badness(fate: RouteFate) -> tuple[int, ...]:
    certain = sum(harm.is_certain for harm in fate.harms) + bool(fate.stray)
    *sure_failures, may_not_work = _failures(fate)
    return *sure_failures, certain, may_not_work, len(fate.harms)
