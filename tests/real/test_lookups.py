"""Holds live plans to a real Nomad client on random lookups, data and policies.

MESHPLAN_SEED      picks the cases
MESHPLAN_LOOKUPS   how many
"""

import os

from tests.lab.data_lab import DataLab
from tests.lookups.comparison import compare, share_foreseen
from tests.lookups.generator import generate
from tests.lookups.planning import plan_all
from tests.lookups.trial import record, set_the_scene

SEED = os.environ.get("MESHPLAN_SEED", "1")
CASES = int(os.environ.get("MESHPLAN_LOOKUPS", "40"))


def test_meshplan_foresees_what_becomes_of_lookups(capsys):
    cases = [generate(SEED, number) for number in range(CASES)]
    with DataLab() as lab:
        set_the_scene(lab, cases)
        answers = plan_all(lab, cases)  # first, since some of the jobs write what they read
        records = list(record(lab, cases))
    score = compare(records, answers)
    with capsys.disabled():
        print(f"\nseed {SEED}\n{score.report()}")

    assert not list(score.disagreements)
    assert share_foreseen(score) >= 0.9
    # Agreement means little unless every kind of outcome was there to be judged.
    outcomes = [one["outcome"] for one in records]
    assert set(outcomes) == {"starts", "starts-wrong", "waits", "retries", "fails"}
    assert 0.3 * CASES < outcomes.count("starts") < 0.7 * CASES
