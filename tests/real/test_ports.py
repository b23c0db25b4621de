"""Holds meshplan to real Nomad, Consul and Docker on which addresses of a job answer.

MESHPLAN_SEED        picks the jobs
MESHPLAN_PORT_JOBS   how many of the table's jobs are run, and how many random ones
"""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.ports.cases import CASES
from tests.ports.generator import generate
from tests.ports.lab import PortLab
from tests.ports.warned import callers_in, warnings

SEED = os.environ.get("MESHPLAN_SEED", "1")
JOBS = int(os.environ.get("MESHPLAN_PORT_JOBS", "18"))


@pytest.fixture(scope="module")
def unanswered():
    with PortLab() as lab, ThreadPoolExecutor(6) as pool:
        yield lambda jobs: list(pool.map(lab.unanswered, jobs))


def test_the_table_has_what_a_real_client_does(unanswered):
    names = random.Random(SEED).sample(list(CASES), min(JOBS, len(CASES)))
    found = dict(zip(names, unanswered(CASES[name].job for name in names), strict=True))
    assert found == {name: set(CASES[name].unanswered.split()) for name in names}


def test_no_warning_is_about_an_address_that_answers(unanswered):
    pairs = generate(SEED, JOBS)
    dead = unanswered(after for after, _ in pairs)
    said = [set().union(*map(callers_in, warnings(*pair))) for pair in pairs]
    print(f"{JOBS} jobs, {sum(map(bool, dead))} with a dead address, {sum(map(bool, said))} warned")
    assert [pair for pair, a, b in zip(pairs, said, dead, strict=True) if a - b] == []
    assert any(said)
