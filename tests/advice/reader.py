"""Reads a printed fix as its reader would, and makes the edits that it names.

It knows nothing of a finding's code or of the planner. It has only the finding's words and path,
and the old job, for a fix that says to keep something as it was. The edits that it knows are in
`rollout_edits.py` and `field_edits.py`.
"""

import json
import re

from tests.advice.desk import Desk

# Each is a way to follow a fix. A rider goes with whichever way of its sentence is taken.
_WAYS, RIDERS = [], []
NAME = r'"([^"]+)"'


def way(pattern, table=_WAYS):
    return lambda edit: table.append((re.compile(pattern), edit)) or edit


def followed(scene, finding):
    """For each way to follow the fix that is understood: its words, and the desk afterwards."""
    for sentence in finding.fix.split("; or "):
        riders = [(edit, hit) for pattern, edit in RIDERS for hit in pattern.finditer(sentence)]
        rest = sentence
        for _, hit in riders:
            rest = rest.replace(hit[0], "")
        for pattern, edit in _WAYS:
            for hit in pattern.finditer(rest):
                desk = Desk(scene, finding)
                for step, words in ((edit, hit), *riders):
                    step(desk, *words.groups())
                yield hit[0], desk


def assign(block, settings):
    for name, value in re.findall(r'(\w+) = (\w+|"[^"]*")', settings):
        setattr(block, name, json.loads(value))
