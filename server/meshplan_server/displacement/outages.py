"""Finds the services of which no instance runs while some groups are down, and who calls them."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from meshplan_server.callers.graph import Mesh
from meshplan_server.callers.model import Call, JobKey, Offer, Way
from meshplan_server.displacement.group_forecast import GroupForecast

_Workload = tuple[JobKey, str]
_OWN_SERVICES = (Way.DIRECTLY, Way.IN_THE_CATALOG, Way.IN_NOMAD)


class Outage(NamedTuple):
    service: str
    lasts: bool
    calls: list[Call]  # one for each group that makes any


class Outages:
    def __init__(self, make_mesh: Callable[[], Mesh]) -> None:
        """The mesh holds every running job as it is. It is made only if some group goes down."""
        self._make_mesh = make_mesh

    def of(self, groups: Sequence[GroupForecast]) -> dict[GroupForecast, list[Outage]]:
        """The outages of each group that has any."""
        down = {one.group.site.workload: one for one in groups if _goes_down(one)}
        for_good = {workload for workload, one in down.items() if not one.running_after}
        found: dict[GroupForecast, list[Outage]] = {}
        for workload, forecast in down.items():
            outages: dict[str, Outage] = {}
            for offer in self._offers.get(workload, ()):
                if (alike := self._providers_like(offer)) <= down.keys():
                    outages[offer.name] = Outage(offer.name, alike <= for_good, [])
            # A call may reach only some of a service's instances, as by a tag, or pass a gateway.
            for call, providers in self._calls.get(workload, ()):
                caller = call.site.workload
                if providers <= down.keys() and caller != workload and caller not in for_good:
                    outage = Outage(call.name, providers <= for_good, [])
                    calls = outages.setdefault(call.name, outage).calls
                    calls += [] if any(one.site.workload == caller for one in calls) else [call]
            if outages:
                found[forecast] = list(outages.values())
        return found

    @cached_property
    def mesh(self) -> Mesh:
        return self._make_mesh()

    @cached_property
    def _offers(self) -> dict[_Workload, list[Offer]]:
        found: dict[_Workload, list[Offer]] = {}
        for offer in self.mesh.before.every_offer():
            if offer.way in _OWN_SERVICES:
                found.setdefault(offer.site.workload, []).append(offer)
        return found

    def _providers_like(self, offer: Offer) -> set[_Workload]:
        return {
            other.site.workload
            for other in self.mesh.before.named(offer.name)
            if other.way in _OWN_SERVICES and other.tenancy == offer.tenancy
        }

    @cached_property
    def _calls(self) -> dict[_Workload, list[tuple[Call, frozenset[_Workload]]]]:
        """The calls that each group answers, each with all the groups that answer it."""
        mesh, found = self.mesh, dict[_Workload, list[tuple[Call, frozenset[_Workload]]]]()
        for call in mesh.before.calls:
            if not (call.is_one_of_several or mesh.consul.is_outside(call.name)):
                offers = mesh.resolve(mesh.before, call).offers
                providers = frozenset(offer.site.workload for offer in offers)
                for workload in providers:
                    found.setdefault(workload, []).append((call, providers))
        return found


def _goes_down(forecast: GroupForecast) -> bool:
    return bool(forecast.running_before and not forecast.fewest_running)
