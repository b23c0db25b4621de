"""Records what a real server does when each case's nodes are drained or lost, as lines of JSON.

    tests/lab/isolated .venv/bin/python -m tests.node_changes.trial --seed 1 --count 500 FILE

Cases that the file already holds are skipped, so a run can be taken up again.
"""

from contextlib import suppress
from functools import partial

from tests.lab import recording
from tests.lab.own_servers import record_each
from tests.node_changes.change import Change
from tests.node_changes.cluster import Cluster
from tests.node_changes.comparison import DEPENDS, plan_change
from tests.node_changes.generator import generate
from tests.node_changes.outcomes import may_be_chance, short_groups

AT_A_TIME = 32
REPLAYS = 2


def _meshplan_is_unsure(record):
    with suppress(Exception):  # the comparison meets the same error, and reports it with the case
        return any(group["verdict"] == DEPENDS for group in plan_change(record)["groups"])
    return False


def _run(lab, empty, case, replays):
    cluster = Cluster(lab, case)
    cluster.build(empty)
    state, nodes = lab.save(), cluster.choose_nodes()
    record = {key: case[key] for key in ("id", "kind", "features", "ignore_system")}
    record |= {"nomad": lab.version, **nodes, **cluster.read_at_last_moment()}
    record["runs"] = [Change(lab, nodes, case["ignore_system"]).run()]
    if replays and (may_be_chance(record) or _meshplan_is_unsure(record)):
        for _ in range(replays):
            lab.restore(state)
            cluster.act_last_moment()
            record["runs"].append(Change(lab, nodes, case["ignore_system"]).run())
    return record


def record(cases, at_a_time=AT_A_TIME, replays=REPLAYS):
    """Yields a record of each case, in order. `replays` is for the ends that may be chance."""
    return record_each(partial(_run, replays=replays), cases, at_a_time)


def _kind(one):
    if "undecided" in one:
        return one["undecided"]
    return "a group ends short" if short_groups(one, one["runs"][0]) else "every group fits"


def main():
    parser = recording.trial_parser(__doc__, 500, AT_A_TIME)
    parser.add_argument("--replays", type=int, default=REPLAYS)
    options = parser.parse_args()
    cases = [generate(options.seed, number) for number in range(options.count)]
    run = partial(record, at_a_time=options.at_a_time, replays=options.replays)
    recording.extend(options.file, cases, run, _kind)


if __name__ == "__main__":
    main()
