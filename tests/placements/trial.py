"""Records how far a real server gets with each case's rollout, as lines of JSON.

    tests/lab/isolated .venv/bin/python -m tests.placements.trial --seed 1 --count 1000 FILE

Each case has a server to itself: room that is freed anywhere wakes every blocked evaluation.
Cases that the file already holds are skipped, so a run can be taken up again.
"""

import threading
from contextlib import ExitStack

from tests.lab import recording, tools
from tests.lab.nomad_lab import Lab, NomadError
from tests.lab.playing import holding_room, play
from tests.placements.cluster import build, snapshot
from tests.placements.generator import generate
from tests.placements.outcomes import left_to_chance, outcome

AT_A_TIME = 16
_ATTEMPTS = 40
_REPLAYS = 2


def _roll_out(lab, job):
    lab.register(job)
    play(lab, job)
    at_end = holding_room(lab)
    return outcome(lab.job(job), at_end, lab.evaluate(job), holding_room(lab))


def _verdicts(ends):
    return {name: end["blocked"] for name, end in ends.items()}


def _prepare(lab, empty, case_id):
    """Builds the first attempt whose old version fits."""
    for attempt in range(_ATTEMPTS):
        case = generate(*case_id.rsplit("/", 1), attempt)
        lab.restore(empty)
        try:
            build(lab, case)
        except NomadError as error:
            if not str(error).startswith("placement failed"):
                raise
        else:
            return case
    raise NomadError("no attempt's old version fits")


def _run(lab, empty, case_id):
    case = _prepare(lab, empty, case_id)
    job, cluster = lab.parse(case["after"]), snapshot(lab, case)
    state, plan = lab.save(), lab.plan(job)
    ends = _roll_out(lab, job)
    chance = left_to_chance(lab.job(job), cluster, case["after"], ends)
    # An end that one more pass would have changed must come about again to be believed.
    runs = [ends]
    for _ in range(_REPLAYS if "another pass helps" in chance else 0):
        lab.restore(state)
        runs.append(_roll_out(lab, job))
    differ = any(_verdicts(run) != _verdicts(ends) for run in runs)
    record = {key: case[key] for key in ("id", "title", "features", "after")}
    return record | {
        "nomad": lab.version,
        "outcome": ends,
        "depends": "must" if differ else "may" if chance else "no",
        "chance": chance,
        "nomad_plan_fails": bool(plan["FailedTGAllocs"]),
        "cluster": cluster,
    }


def record(cases, at_a_time=AT_A_TIME):
    """Yields a record of each case, in order."""
    tools.require_isolated_network()
    mine, idle = threading.local(), [Lab(tools.NOMAD, nodes=0) for _ in range(at_a_time)]

    def run(case):
        if not hasattr(mine, "lab"):
            mine.lab = labs.enter_context(idle.pop())
            mine.empty = mine.lab.save()
        try:
            return _run(mine.lab, mine.empty, case["id"])
        except (NomadError, TimeoutError) as error:
            return {"id": case["id"], "title": case["title"], "undecided": str(error)}

    with ExitStack() as labs:
        yield from recording.in_threads(run, cases, at_a_time)


def _kind(one):
    if "undecided" in one:
        return one["undecided"]
    return "blocks" if any(_verdicts(one["outcome"]).values()) else "fits"


def main():
    options = recording.trial_parser(__doc__, 1000, AT_A_TIME).parse_args()
    cases = [generate(options.seed, number) for number in range(options.count)]
    recording.extend(options.file, cases, lambda cases: record(cases, options.at_a_time), _kind)


if __name__ == "__main__":
    main()
