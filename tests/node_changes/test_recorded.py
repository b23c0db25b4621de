"""Holds meshplan to drains and losses that were recorded from Nomad 1.11.3, with no lab.

`recorded.jsonl.xz` is a file from `trial`, compressed with xz. Its first twenty cases were picked
because meshplan or the judge once got them wrong, so they are harder than most.
"""

import json
import lzma
from pathlib import Path

from tests.node_changes.comparison import compare


def test_meshplan_agrees_with_the_recordings():
    with lzma.open(Path(__file__).with_name("recorded.jsonl.xz")) as lines:
        score = compare(map(json.loads, lines), most_depends=0.25)

    assert not score.disagreements, score.report()
    assert score.tally["groups that rightly fit"] > 100
    assert score.tally["groups that rightly block"] > 25
    assert score.tally["evictions that are named and happen"] > 2
    assert score.tally["drains that rightly wait"] > 2
