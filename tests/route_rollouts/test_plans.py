"""Holds meshplan to the table, which tests/real/test_routes_in_rollouts.py holds to Traefik."""

from itertools import pairwise

import pytest

from meshplan.v1 import route_pb2
from meshplan.v1.input_pb2 import Cluster
from tests.fleet.jobs import fleet
from tests.route_rollouts.cases import CASES, NODES, Seen
from tests.tag_sets.comparison import route_warnings

_OUTAGES = {
    Seen.SERVED: {route_pb2.ROUTE_OUTAGE_UNSPECIFIED},
    Seen.SERVED_BY_THE_CANARY_TOO: {route_pb2.ROUTE_OUTAGE_UNSPECIFIED},
    # The last old allocation of a small group goes with the promotion.
    Seen.DOWN_UNTIL_PROMOTION: {
        route_pb2.ROUTE_OUTAGE_UNTIL_PROMOTION,
        route_pb2.ROUTE_OUTAGE_UNTIL_REPLACED,
    },
    Seen.DOWN_FOR_A_WHILE: {
        route_pb2.ROUTE_OUTAGE_UNTIL_REPLACED,
        route_pb2.ROUTE_OUTAGE_BETWEEN_JOBS,
    },
    Seen.DOWN_FOR_GOOD: {route_pb2.ROUTE_OUTAGE_LASTING},
}


@pytest.mark.parametrize("name", CASES)
def test_the_plan_says_what_traefik_answers(name):
    for (before, after), (_, seen) in zip(
        pairwise(CASES[name].states(name)), CASES[name].steps, strict=True
    ):
        reply = fleet(before, after, cluster=Cluster(node_count=NODES))
        outage = max((one.outage for one in reply.routes), default=0)
        warnings = [one.message for one in route_warnings(reply)]

        assert not any(job.diagnostics for job in reply.jobs)
        assert outage in _OUTAGES[seen], (seen, warnings)
        assert bool(warnings) == (seen is not Seen.SERVED), warnings
