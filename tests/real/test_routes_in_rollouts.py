"""Holds a table of rollouts to real Nomad, Consul and Traefik on which of them interrupt a route.

tests/route_rollouts/test_plans.py holds meshplan to the same table.

MESHPLAN_ROUTE_ROLLOUTS   how many of the table's cases are run, from its top
"""

import os
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

from tests.lab import route_lab
from tests.lab.polling import wait_for
from tests.route_rollouts.cases import CASES, HOST
from tests.route_rollouts.lab import RolloutLab

NAMES = list(CASES)[: int(os.environ.get("MESHPLAN_ROUTE_ROLLOUTS", "5"))]


def play(lab, name):
    host, states = HOST.replace("ID", name), CASES[name].states(name)
    lab.submit({}, states[0])
    wait_for(f"an answer from {host}", lambda: route_lab.get(host)[0] == 200)
    seen = [lab.watch(before, after, host) for before, after in pairwise(states)]
    for job in states[-1]:
        lab.api("DELETE", f"/v1/job/{job}")
    return seen


@pytest.fixture(scope="module")
def outcomes():
    """They mostly wait for Nomad, so they share the time."""
    with RolloutLab() as lab, route_lab.traefik(route_lab.Setup()), ThreadPoolExecutor(6) as pool:
        yield {name: pool.submit(play, lab, name) for name in NAMES}


@pytest.mark.parametrize("name", NAMES)
def test_the_table_has_what_traefik_answers(outcomes, name):
    assert outcomes[name].result() == [seen for _, seen in CASES[name].steps]
