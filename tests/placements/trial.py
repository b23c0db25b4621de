"""Records how far a real server gets with each case's rollout, as lines of JSON.

    tests/lab/isolated .venv/bin/python -m tests.placements.trial --seed 1 --count 1000 FILE

Cases that the file already holds are skipped, so a run can be taken up again.
"""

import time

from tests.lab import recording
from tests.lab.nomad_lab import NomadError, url_of
from tests.lab.own_servers import MovedError, record_each
from tests.lab.playing import is_of, play
from tests.placements import outcomes, replies
from tests.placements.cluster import build
from tests.placements.generator import generate
from tests.placements.scene import MAX_COUNT
from tests.placements.survey import every_allocation, marks, nomads_plan, outline, survey

AT_A_TIME = 16
_ATTEMPTS = 40
_REPLAYS = 2
_PAUSE_WATCHED = 1  # seconds; an evaluation takes a few milliseconds


def _roll_out(lab, job, cluster):
    """Submits the job to the cluster as it was surveyed, and says what came of it."""
    last_index, before = lab.last_index(), every_allocation(lab)
    try:
        reply = lab.http("POST", url_of(job), {"Job": job})
    except NomadError as error:
        return {"refused": str(error)}
    if marks(before) != cluster["marks"] or reply["JobModifyIndex"] > last_index + 1:
        raise MovedError("the cluster changed between the reading and the submission")
    if cluster["scheduler"]["PauseEvalBroker"]:
        time.sleep(_PAUSE_WATCHED)
        if every_allocation(lab) != before:
            raise NomadError("allocations changed while scheduling was paused")
        return {"never_scheduled": "scheduling is paused"}
    is_parent = job["Periodic"] or job["ParameterizedJob"]
    first = lab.launch_child(job) if is_parent else lab.evaluation_of(reply)
    if "delivery limit" in first.get("StatusDescription", ""):  # the server fails at each attempt
        return {"never_scheduled": first["StatusDescription"]}
    job = {"ID": first["JobID"], "Namespace": first["Namespace"]}
    play(lab, job)
    stored, everything = lab.job(job), every_allocation(lab)
    at_end = [one for one in everything if is_of(job, one)]
    draining = [node["ID"] for node in cluster["nodes"] if node["Drain"]]
    deployment, probe = lab.deployment(job), lab.evaluate(job)
    ends = outcomes.outcome(stored, at_end, probe, lab.allocations(job), draining)
    for name in outcomes.never_promoted(stored, deployment) & ends.keys():
        ends[name]["blocked"] = True
    return {
        "outcome": ends,
        "fates": outcomes.fates(stored, [one for one in before if is_of(job, one)], at_end),
        "evicted": outcomes.evictions(before, everything, at_end),
        "at_end": everything,
        "stored": stored,
    }


def _verdicts(end):
    return {name: group["blocked"] for name, group in end["outcome"].items()}


def _prepare(lab, empty, case_id):
    """Builds the first attempt whose old version fits."""
    for attempt in range(_ATTEMPTS):
        case = generate(*case_id.rsplit("/", 1), attempt)
        try:
            build(lab, empty, case)
        except NomadError as error:
            if not str(error).startswith("placement failed"):
                raise
        else:
            return case
    raise NomadError("no attempt's old version fits")


def _run(lab, empty, first_attempt):
    case = _prepare(lab, empty, first_attempt["id"])
    job = lab.parse(case["after"])
    cluster, state = survey(lab, job), lab.save()
    record = {key: case[key] for key in ("id", "title", "features", "after")}
    record |= {
        "replies": replies.read(lab, case["after"]),
        "nomad_plan": nomads_plan(lab, job, cluster),
    }
    record["before_it"] = list(outline(case, cluster))
    end = _roll_out(lab, job, cluster)
    if "outcome" not in end:
        return record | end
    chance = outcomes.left_to_chance(end.pop("stored"), cluster, case, end["outcome"])
    # An end that one more pass would have changed must come about again to be believed.
    differ = False
    for _ in range(_REPLAYS if "another pass helps" in chance else 0):
        lab.restore(state)
        differ |= _verdicts(_roll_out(lab, job, cluster)) != _verdicts(end)
    depends = "must" if differ else "may" if chance else "no"
    return record | end | {"depends": depends, "chance": chance}


def record(cases, at_a_time=AT_A_TIME):
    """Yields a record of each case, in order."""
    return record_each(_run, cases, at_a_time, f"server {{ job_max_count = {MAX_COUNT} }}")


def _kind(one):
    for key in ("undecided", "refused", "never_scheduled"):
        if key in one:
            return one[key]
    return "blocks" if any(_verdicts(one).values()) else "fits"


def main():
    options = recording.trial_parser(__doc__, 1000, AT_A_TIME).parse_args()
    cases = [generate(options.seed, number) for number in range(options.count)]
    recording.extend(options.file, cases, lambda cases: record(cases, options.at_a_time), _kind)


if __name__ == "__main__":
    main()
