"""Loses each node in turn, to find those that the cluster cannot do without."""

from collections.abc import Callable
from typing import NamedTuple

from meshplan.v1.fit_pb2 import (
    FIT_VERDICT_BLOCKS,
    FIT_VERDICT_DEPENDS,
    FIT_VERDICT_FITS,
    FitVerdict,
)
from meshplan_server.cluster import ClusterState
from meshplan_server.cluster.inventory import Nodes
from meshplan_server.cluster.records import Node
from meshplan_server.displacement.change import NodeChange
from meshplan_server.displacement.forecast import Forecast, Forecaster
from meshplan_server.displacement.group_forecast import VERDICTS, GroupForecast
from meshplan_server.displacement.large_clusters import doubt_what_evictions_may_change
from meshplan_server.fit.search import BUDGET

# What the searches for all the nodes may spend together, as tries on a node.
_BUDGET_FOR_ALL = 2_000_000


class Loss(NamedTuple):
    node: Node
    verdict: FitVerdict.ValueType
    groups: list[GroupForecast]  # the service groups that do not simply fit
    forecast: Forecast
    evicting: list[GroupForecast]  # the groups whose successors may evict a service's allocation


def nodes_to_try(nodes: Nodes) -> list[Node]:
    up = (node for node in nodes.values() if not node.is_out_of_touch)
    return sorted(up, key=lambda node: (node.label, node.id))


def losses(
    forecaster: Forecaster, cluster: ClusterState, show_progress: Callable[[str], None]
) -> list[Loss]:
    """The losses that leave a service group short, or may. The worst comes first."""
    tried, change, found = nodes_to_try(cluster.nodes), NodeChange().on(cluster), []
    budget = min(_BUDGET_FOR_ALL // max(len(tried), 1), BUDGET)
    for done, node in enumerate(tried):
        show_progress(f"losing each node: {done} of {len(tried)}")
        lost = change._replace(lost=frozenset([node.id]))
        forecast = forecaster.forecast(lost, budget, explained=False)
        evicting = list(filter(forecaster.evicts_a_service, forecast.groups))
        evicting += doubt_what_evictions_may_change(forecast, cluster)
        if loss := _loss_in(forecast, node, evicting):
            found.append(loss)
    return sorted(found, key=_harm)


def _loss_in(forecast: Forecast, node: Node, evicting: list[GroupForecast]) -> Loss | None:
    short = [one for one in forecast.groups if one.is_a_service and one.verdict != FIT_VERDICT_FITS]
    if not (short or evicting):
        return None
    blocks = any(one.verdict == FIT_VERDICT_BLOCKS for one in short)
    one_must_lose = not evicting and any(forecast.one_must_lose())
    verdict = FIT_VERDICT_BLOCKS if blocks or one_must_lose else FIT_VERDICT_DEPENDS
    return Loss(node, verdict, short, forecast, evicting)


def _harm(loss: Loss) -> tuple[int, ...]:
    down = sum(not one.running_after for one in loss.groups)
    lacking = sum(one.running_before - one.running_after for one in loss.groups)
    return VERDICTS.index(loss.verdict), -down, -lacking
