"""Records what a real server does with the last edit of each history, as lines of JSON.

    tests/lab/isolated .venv/bin/python -m tests.histories.trial --seed 1 --count 1500 FILE

Histories that the file already holds are skipped, so a run can be taken up again.
"""

import time
from datetime import UTC, datetime

from tests.histories.comparison import groups_left_to_chance
from tests.histories.fates import counts_between
from tests.histories.generator import generate
from tests.histories.stage import Stage
from tests.lab import recording, tools
from tests.lab.nomad_lab import Lab, group_updates
from tests.lab.playing import is_due

AT_A_TIME = 40
_HISTORIES_A_SERVER = 250  # each leaves nodes behind, and every pass looks at them all
_ATTEMPTS = 4
_QUIET = 1.5  # seconds; the deployment watcher takes 1.25 to act
_DRY_RUNS = 100  # one order of a small Go map can come up seven times in eight


class MovedError(Exception):
    """Something besides the submission's first pass has touched the job."""


def _marks(things):
    return {one["ID"]: one["ModifyIndex"] for one in things}


def _come_to_rest(stage):
    """Returns the job's evaluations, once a while has passed with no new one."""
    before = None
    for _ in range(200):
        evaluations = stage.lab.evaluations(stage.job)
        busy = any(map(is_due, evaluations)) or time.time() < stage.calm_at
        if not busy and _marks(evaluations) == before:
            return evaluations
        before = None if busy else _marks(evaluations)
        time.sleep(_QUIET)
    raise MovedError("it never came to rest")


def _nodes(stage):
    return [stage.lab.http("GET", f"/v1/node/{node}") for node in stage.nodes]


def _snapshot(stage):
    """What a live reader fetches."""
    lab, job = stage.lab, stage.job
    versions = lab.http("GET", f"/v1/job/{job['ID']}/versions")["Versions"]
    kept = {version["Version"] for version in versions}
    return {
        "job": lab.job(job),
        "versions": versions,
        "deployment": lab.deployment(job),
        "allocations": [
            one
            if one["JobVersion"] in kept
            else one | lab.http("GET", f"/v1/allocation/{one['ID']}")
            for one in lab.allocations(job)
        ],
        "nodes": _nodes(stage),
    }


def _require_one_pass(stage, cluster, evaluations, ours, after):
    """By Raft's indexes: the pass saw the snapshot, and `after` holds its work and no other.

    Whatever the deployment watcher or the drainer does to a job comes with an evaluation.
    """
    if ours["Status"] != "complete":
        raise MovedError("a later evaluation took the place of the submission's")
    began, ended, known = ours["SnapshotIndex"], ours["ModifyIndex"], _marks(evaluations)
    for other in stage.lab.evaluations(stage.job):
        if ours["ID"] in (other["ID"], other.get("PreviousEval")):
            continue
        if other["ID"] not in known and other["CreateIndex"] <= began:
            raise MovedError(f"an evaluation for {other['TriggeredBy']} came first")
        ran = other["Status"] == "complete" and other["ModifyIndex"] != known.get(other["ID"])
        if ran and other["ModifyIndex"] < ended:
            raise MovedError("an earlier evaluation ran")
    known = _marks(cluster["allocations"])
    for one in after:
        if one["ModifyIndex"] != known.get(one["ID"]) and not began < one["ModifyIndex"] < ended:
            raise MovedError("an allocation changed outside the pass")
        if one["ID"] not in known and one["EvalID"] != ours["ID"]:
            raise MovedError("another pass placed an allocation")
    known = _marks(cluster["nodes"])
    if any(known[node["ID"]] < node["ModifyIndex"] < ended for node in _nodes(stage)):
        raise MovedError("a node changed")


def _is_rejected(stage, evaluations, ours):
    """Whether the server refuses what its own scheduler plans, which then tries again and again.

    It does so for a plan that updates a failed allocation on a node that is out of touch.
    """
    known = _marks(evaluations)
    return ours["Status"] == "failed" or any(
        other["TriggeredBy"] == "max-plan-attempts" and other["ID"] not in known
        for other in stage.lab.evaluations(stage.job)
    )


def _now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _varying(lab, job, text, cluster):
    """The groups whose counts meshplan leaves to chance, and in which Nomad shows that they vary.

    Nomad plans the same edit of the same state many times. If every plan has the same counts,
    meshplan is held to them, whatever it says of chance.
    """
    case = {"cluster": cluster, "after": text, "nomad": lab.version, "now": _now()}
    try:
        groups = groups_left_to_chance(case)
    except Exception:  # the comparison meets the same error, and reports it with the case
        return []
    if not groups:
        return []
    plans = [group_updates(lab.plan(job)) for _ in range(_DRY_RUNS)]
    return sorted(g for g in groups if any(plan.get(g) != plans[0].get(g) for plan in plans))


def _try(lab, history):
    stage = Stage(lab, history)
    stage.act()
    job = lab.parse(history["after"])
    evaluations = _come_to_rest(stage)
    cluster = _snapshot(stage)
    varying = _varying(lab, job, history["after"], cluster)
    now = _now()
    ours = lab.register(job)
    after = lab.allocations(job)
    if not (rejected := _is_rejected(stage, evaluations, ours)):
        _require_one_pass(stage, cluster, evaluations, ours, after)
    counts = counts_between(cluster, after)
    for group, failure in (ours.get("FailedTGAllocs") or {}).items():
        counts.setdefault(group, {})["unplaced"] = 1 + failure["CoalescedFailures"]
    known = _marks(cluster["allocations"])
    return {
        "now": now,
        "first_pass": counts,
        "varying": varying,
        "rejected": rejected,
        "touched": [one for one in after if one["ModifyIndex"] != known.get(one["ID"])],
        "cluster": cluster,
    }


def _run(lab, case):
    retries = []
    for attempt in range(_ATTEMPTS):
        history = generate(*case["id"].rsplit("/", 1), attempt)
        told = {key: history[key] for key in ("id", "type", "steps", "edit", "after")}
        told |= {"nomad": lab.version, "retries": retries}
        try:
            return told | _try(lab, history)
        except (MovedError, TimeoutError) as error:
            retries.append(str(error))
    return told | {"undecided": retries[-1]}


def record(cases, at_a_time=AT_A_TIME):
    """Yields a record of each history, in order."""
    tools.require_isolated_network()
    for first in range(0, len(cases), _HISTORIES_A_SERVER):
        with Lab(tools.NOMAD, nodes=0) as lab:
            batch = cases[first : first + _HISTORIES_A_SERVER]
            yield from recording.in_threads(lambda case: _run(lab, case), batch, at_a_time)


def main():
    options = recording.trial_parser(__doc__, 1500, AT_A_TIME).parse_args()
    recording.extend(
        options.file,
        [generate(options.seed, number) for number in range(options.count)],
        lambda cases: record(cases, options.at_a_time),
        lambda one: one.get("undecided", one["type"]),
    )


if __name__ == "__main__":
    main()
