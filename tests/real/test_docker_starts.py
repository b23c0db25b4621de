"""The comparison of test_starts.py, with a real Docker daemon in place of the stand-in.

MESHPLAN_SEED          picks the jobs
MESHPLAN_DOCKER_JOBS   how many
"""

import os

import pytest

from tests.lab.start_lab import RealDockerLab
from tests.starts.comparison import MISSED, compare
from tests.starts.generator import generate
from tests.starts.trial import record
from tests.task_start import docker_cases

SEED = os.environ.get("MESHPLAN_SEED", "1")
JOBS = int(os.environ.get("MESHPLAN_DOCKER_JOBS", "100"))


@pytest.fixture(scope="module")
def lab():
    with RealDockerLab() as lab:
        yield lab


def test_the_cases_of_the_unit_tests_start_or_fail_as_they_say(lab):
    wanted = dict.fromkeys(docker_cases.STARTS, "starts")
    wanted |= {text: "fails" for text, _ in docker_cases.ERRORS}
    cases = [
        {"job": text.replace('"shop"', f'"case-{number}"'), "wanted": outcome}
        for number, (text, outcome) in enumerate(wanted.items())
    ]

    assert [one for one in record(lab, cases) if one["outcome"] != one["wanted"]] == []


def test_jobs_start_before_they_are_damaged(lab):
    numbers = range(JOBS, JOBS + 10)
    cases = [generate(SEED, number, mutated=False, for_real_docker=True) for number in numbers]

    assert [one for one in record(lab, cases) if one["outcome"] != "starts"] == []


def test_meshplan_foresees_which_jobs_fail(lab, capsys):
    cases = [generate(SEED, number, for_real_docker=True) for number in range(JOBS)]
    comparison = compare(record(lab, cases))
    with capsys.disabled():
        print(f"\nseed {SEED}, Docker {lab.docker_version}\n{comparison.report()}")

    assert comparison.disagreements.keys() <= {MISSED}
    assert comparison.share_foreseen >= 0.95
    # Agreement means little unless many jobs start, and Docker itself refuses many.
    assert comparison.outcomes["starts"] > 0.25 * JOBS
    assert comparison.foreseen["docker-conflict"] > 0.1 * JOBS
    assert comparison.exempted.total() < 0.25 * JOBS
