"""Counts the lines that run, which is the same on any machine. benchmarks/growth.py times them."""

import pytest

from benchmarks.growth import steps, workload
from meshplan_server.base import spelling
from meshplan_server.plan import job_edits

STEP = 5
# Those in which each of many parts has a reason to look at all the others.
SHAPES = [
    "groups that call one",
    "groups that lose their callee",
    "groups with a CSI volume each",
    "groups with one CSI volume",
    "groups without deployments",
    "periodic groups",
    "renamed groups",
    "replaced groups",
    "job meta x services",
    "job meta x DNS names",
    "job meta x upstreams",
    "edited job meta x groups",
    "edited constraints x groups",
    "edited affinities x groups",
    "edited spreads x groups",
    "edited group meta x tasks",
    "sidecars",
    "renamed sidecars",
    "sidecars' bootstraps",
    "sidecar tasks",
    "tasks that gain a script check",
    "host ports x tasks",
    "ports x task services",
    "host ports x task services",
    "task networks",
    "upstreams x task services",
    "new upstreams x templates",
    "CSI volumes x tasks",
    "unknown ports x tasks",
    "services on unknown ports",
    "groups with one middleware",
    "routed services with canaries",
    "jobs with one middleware",
    "jobs that take one router",
    "jobs in pairs that wait",
    "jobs with computed names",
    "jobs that watch one service",
    "jobs with one service",
]
# A finding names only ten callers and ten providers, and a guess costs more among longer names.
FIRST_SIZES = {
    "groups that call one": 11,
    "groups that lose their callee": 11,
    "unknown ports x tasks": 11,
    "services on unknown ports": 11,
    "jobs that watch one service": 11,
    "jobs with computed names": 11,
    "jobs with one service": 15,
    "groups with one middleware": 11,
    "jobs with one middleware": 11,
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_further_part_costs_no_more_than_the_last(shape, monkeypatch):
    # So that these small jobs are past the point where some stand for the rest.
    monkeypatch.setattr(job_edits, "MOST_IN_ALL", 0)
    monkeypatch.setattr(spelling, "_MOST_GUESSES", 1)
    workload(shape, 2)()
    first = FIRST_SIZES.get(shape, STEP)
    small, medium, large = (steps(workload(shape, first + more * STEP)) for more in range(3))
    for_each_pair = ((large - medium) - (medium - small)) / (2 * STEP**2)
    assert for_each_pair < 2
