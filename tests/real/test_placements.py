"""Holds meshplan to a real Nomad server on how a rollout ends in a tight cluster, and at what cost.

MESHPLAN_SEED       picks the clusters
MESHPLAN_CLUSTERS   how many
"""

import os

from tests.lab.judging import with_a_second_run
from tests.placements.comparison import compare
from tests.placements.generator import generate
from tests.placements.trial import record

SEED = os.environ.get("MESHPLAN_SEED", "1")
IS_SAMPLE = "MESHPLAN_CLUSTERS" not in os.environ
CLUSTERS = int(os.environ.get("MESHPLAN_CLUSTERS", "60"))


def test_meshplan_foresees_which_rollouts_finish(capsys):
    cases = [generate(SEED, number) for number in range(CLUSTERS)]
    score = with_a_second_run(cases, record, compare) if IS_SAMPLE else compare(record(cases))
    with capsys.disabled():
        print(f"\nseed {SEED}\n{score.report()}")

    assert not list(score.disagreements)
    # Agreement means little unless both ends were there to be judged.
    assert score.tally["groups that rightly fit"] > 0.3 * CLUSTERS
    assert score.tally["groups that rightly block"] > 0.2 * CLUSTERS
    assert score.tally["allocations with the right fate"] > CLUSTERS
