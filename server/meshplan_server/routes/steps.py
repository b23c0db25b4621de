"""The routes that one load balancer builds from one catalog, at each step of a change."""

from __future__ import annotations

from functools import cached_property

from meshplan_server.balancers.model import Balancer, Part, Registration, Table
from meshplan_server.base.cancellation import stop_if_cancelled
from meshplan_server.routes.catalogs import Catalog, Stage


class Steps:
    """Each table is built once, and only if its registrations differ from another's."""

    def __init__(self, catalog: Catalog, balancer: Balancer) -> None:
        self.catalog, self.balancer = catalog, balancer
        olds, news = catalog.at(Stage.OLD), catalog.at(Stage.NEW)
        self._is_rolled = bool(olds and news)
        self.before = self._built(catalog.at(Stage.STEADY, Stage.OLD))
        self.after = (
            self._built(catalog.at(Stage.STEADY, Stage.NEW)) if olds or news else self.before
        )

    @cached_property
    def unused(self) -> set[Part]:
        """What tags define after the change, and no route then uses."""
        used = {part for route in self.after.routes.values() for part in route.uses}
        return self.after.defined.keys() - used

    @cached_property
    def with_canaries(self) -> Table:
        """The new version with a canary of its own beside it."""
        return self._with(Stage.CANARY, Stage.NEW) or self.after

    @cached_property
    def with_earlier_canaries(self) -> Table:
        """The same for the old version, which tells what the change did not bring."""
        return self._with(Stage.EARLIER_CANARY, Stage.OLD) or self.before

    @cached_property
    def together(self) -> Table | None:
        """All that runs at any time during the rollouts.

        Not all of it runs at once, so a conflict here counts only if its sides meet.
        """
        if not self._is_rolled:
            return None
        canaries = self.catalog.at(Stage.CANARY)
        started = [one for one in canaries if self.catalog.instances[one].group.pace.has_canaries]
        return self._built(self.catalog.at(Stage.STEADY, Stage.OLD, Stage.NEW) + started)

    def _with(self, canaries: Stage, version: Stage) -> Table | None:
        added = self.catalog.at(canaries)
        if not any(self.catalog.instances[one].differs_as_a_canary for one in added):
            return None
        return self._built(self.catalog.at(Stage.STEADY, version) + added)

    def _built(self, registrations: list[Registration]) -> Table:
        stop_if_cancelled()
        return self.balancer.build(registrations)
