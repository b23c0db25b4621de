"""Holds meshplan to a real Nomad on random jobs and edits.

MESHPLAN_SEED     picks the jobs and edits
MESHPLAN_EDITS    the least number of edits; a run always goes on until every field was edited
MESHPLAN_TRIALS   only these trials, such as "17 230", to repeat a disagreement
MESHPLAN_NOMAD    the Nomad binary
MESHPLAN_REPORT   a file that gets every disagreement, with its jobs, as lines of JSON
"""

import json
import os
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.differential.generator import ROUTES, THEMES
from tests.differential.trial import OTHER_EDITS_A_TRIAL, Outcome, Site, Trial
from tests.lab import tools

SEED = os.environ.get("MESHPLAN_SEED", "1")
EDITS = int(os.environ.get("MESHPLAN_EDITS", "0"))
CHOSEN = [int(number) for number in os.environ.get("MESHPLAN_TRIALS", "").split()]
NOMAD = os.environ.get("MESHPLAN_NOMAD", tools.NOMAD)
# Each has a server of its own, and mostly waits for it. The last has default Consul identities.
SITES = 3


def _trial_numbers():
    number = edits = 0
    while number < len(THEMES) or edits < EDITS:
        yield number
        edits += len(THEMES[number % len(THEMES)]) + OTHER_EDITS_A_TRIAL
        number += 1


def _run_share(share):
    outcome = Outcome()
    if numbers := [number for number in CHOSEN or _trial_numbers() if number % SITES == share]:
        with Site(NOMAD, consul_identities=share == SITES - 1) as site:
            for number in numbers:
                trial = Trial(site, SEED, number, outcome)
                try:
                    trial.run()
                except Exception:
                    trial.disagree("crash", traceback.format_exc(-2))
    return outcome


def test_meshplan_agrees_with_nomad(capsys):
    with ThreadPoolExecutor(SITES) as pool:
        outcomes = list(pool.map(_run_share, range(SITES)))
    tally = sum((outcome.tally for outcome in outcomes[1:]), outcomes[0].tally)
    found = [one for outcome in outcomes for one in outcome.disagreements]
    with capsys.disabled():
        print(f"\nseed {SEED}: {len(found)} disagreements in {dict(tally.most_common())}")
    if report := os.environ.get("MESHPLAN_REPORT"):
        Path(report).write_text("".join(json.dumps(one) + "\n" for one in found))

    assert not found, "\n".join(f"{one['trial']} {one['edit']}: {one['what']}" for one in found)
    if not CHOSEN:
        assert set().union(*(outcome.routes for outcome in outcomes)) == set(ROUTES)
        assert tally["edits"] >= EDITS
        # Agreement means little unless every kind of outcome was there to be judged.
        assert tally["verdicts"] > 0.6 * tally["edits"]
        assert tally["unplaceable"] < 0.05 * tally["edits"]
        outcomes = ("refused", "ignore", "in_place", "destructive", "canary", "place", "stop")
        assert all(tally[name] for name in (*outcomes, "service", "batch", "system", "sysbatch"))
