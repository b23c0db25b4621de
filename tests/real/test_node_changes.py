"""Holds meshplan to a real Nomad server on what becomes of the groups on nodes that leave.

MESHPLAN_SEED           picks the clusters
MESHPLAN_NODE_CHANGES   how many. With this set, an end that may be chance is also run again.
"""

import os
from functools import partial

from tests.lab.judging import with_a_second_run
from tests.node_changes.comparison import compare
from tests.node_changes.generator import generate
from tests.node_changes.trial import record

SEED = os.environ.get("MESHPLAN_SEED", "1")
IS_SAMPLE = "MESHPLAN_NODE_CHANGES" not in os.environ
CHANGES = int(os.environ.get("MESHPLAN_NODE_CHANGES", "16"))


def test_meshplan_foresees_what_drains_and_losses_do(capsys):
    cases = [generate(SEED, number) for number in range(CHANGES)]
    if IS_SAMPLE:  # one crowded node can hold a tenth of all its groups
        judge = partial(compare, most_depends=0.5)
        score = with_a_second_run(cases, partial(record, replays=0), judge)
    else:
        score = compare(record(cases))
    with capsys.disabled():
        print(f"\nseed {SEED}\n{score.report()}")

    assert not list(score.disagreements)
    # Agreement means little unless both ends were there to be judged.
    assert score.tally["groups that rightly fit"] > CHANGES
    assert score.tally["groups that rightly block"] > 0.2 * CHANGES
