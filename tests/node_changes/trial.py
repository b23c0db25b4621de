"""Records what a real server does when each case's nodes are drained or lost, as lines of JSON.

    tests/lab/isolated .venv/bin/python -m tests.node_changes.trial --seed 1 --count 500 FILE

Each case has a server to itself. Cases that the file already holds are skipped, so a run can be
taken up again.
"""

import threading
from contextlib import ExitStack
from http.client import HTTPException

from tests.lab import recording, tools
from tests.lab.nomad_lab import Lab, NomadError
from tests.node_changes.change import Change
from tests.node_changes.cluster import Cluster
from tests.node_changes.generator import generate
from tests.node_changes.outcomes import may_be_chance, short_groups

AT_A_TIME = 32
REPLAYS = 2
_ATTEMPTS = 3


def _run(lab, case, replays):
    cluster = Cluster(lab, case)
    cluster.build()
    state, nodes = lab.save(), cluster.choose_nodes()
    record = {key: case[key] for key in ("id", "kind", "features", "ignore_system")}
    record |= {"nomad": lab.version, "runs": [], **nodes}

    def change():
        record["runs"].append(Change(lab, nodes, case["ignore_system"]).run())

    record |= cluster.read_at_last_moment()
    change()
    for _ in range(replays if may_be_chance(record) else 0):
        lab.restore(state)
        cluster.act_last_moment()
        change()
    return record


def record(cases, at_a_time=AT_A_TIME, replays=REPLAYS):
    """Yields a record of each case, in order."""
    tools.require_isolated_network()
    mine, idle = threading.local(), [Lab(tools.NOMAD, nodes=0) for _ in range(at_a_time)]

    def run(case):
        if not hasattr(mine, "lab"):
            mine.lab = labs.enter_context(idle.pop())
            mine.empty = mine.lab.save()
        for _ in range(_ATTEMPTS):
            try:
                mine.lab.restore(mine.empty)
                return _run(mine.lab, case, replays)
            except (NomadError, TimeoutError) as error:
                return {"id": case["id"], "undecided": str(error)}
            except (OSError, HTTPException, StopIteration):
                print(case["id"], mine.lab.log.read_text()[-3000:], flush=True)
                mine.lab.kill(and_erase=True)
                mine.lab.launch()
        return {"id": case["id"], "undecided": "the server crashes"}

    with ExitStack() as labs:
        yield from recording.in_threads(run, cases, at_a_time)


def _kind(one):
    if "undecided" in one:
        return one["undecided"]
    return "a group ends short" if short_groups(one, one["runs"][0]) else "every group fits"


def main():
    options = recording.trial_parser(__doc__, 500, AT_A_TIME).parse_args()
    cases = [generate(options.seed, number) for number in range(options.count)]
    recording.extend(options.file, cases, lambda cases: record(cases, options.at_a_time), _kind)


if __name__ == "__main__":
    main()
