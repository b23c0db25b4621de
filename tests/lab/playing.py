"""Plays every client of a lab until a rollout has ended or is stuck.

Unlike `Lab.settle`, this forces no evaluation and takes a failed placement as an answer, so a
rollout ends where Nomad alone would leave it. The lab must be doing nothing else.
"""

import time

_SPELL = 0.25  # seconds between two looks at a server that seems idle
_WATCHER_DELAY = 1.6  # the deployment watcher starts a pass 1.25 s after a report of health
_IDLE_WORKER = ("WaitingToDequeue", "Paused", "Backoff", "UnknownWorkloadStatus")


def holding_room(lab):
    """The allocations of every job that no client has yet reported as ended."""
    everything = lab.http("GET", "/v1/allocations?namespace=*&resources=true&task_states=false")
    return [one for one in everything if one["ClientStatus"] in ("pending", "running")]


def is_scheduling(lab):
    """A blocked evaluation that has been woken shows nowhere but in the workers."""
    workers = lab.http("GET", "/v1/agent/schedulers")["schedulers"]
    return any(worker["workload_status"] not in _IDLE_WORKER for worker in workers)


def _is_owed_a_pass(job, deployment, allocations, evaluations):
    """The watcher follows each report of health with a pass, however busy the machine is."""
    seen = max(
        max(one.get("SnapshotIndex") or 0, one["CreateIndex"])
        for one in evaluations
        if one["JobID"] == job["ID"] and one["Status"] != "canceled"
    )
    return any(
        one["DeploymentStatus"]["ModifyIndex"] > seen
        for one in allocations
        if (one["JobID"], one["JobVersion"]) == (job["ID"], deployment["JobVersion"])
        and deployment["TaskGroups"].get(one["TaskGroup"])
    )


def _awaits_promotion(deployment):
    states = filter(None, deployment["TaskGroups"].values())
    return any(state["DesiredCanaries"] and not state["Promoted"] for state in states)


def play(lab, job, timeout=180):
    """Allocations that were told to stop, of any job, end before new ones turn healthy."""
    deadline, idle, reported, before = time.monotonic() + timeout, 0, 0, None
    while time.monotonic() < deadline:
        evaluations = lab.http("GET", "/v1/evaluations?namespace=*")
        statuses = {one["Status"] for one in evaluations}
        if "pending" in statuses or ("blocked" in statuses and is_scheduling(lab)):
            idle = 0
            time.sleep(0.05)
            continue
        active = holding_room(lab)
        if stopping := [one for one in active if one["DesiredStatus"] != "run"]:
            idle = 0
            lab.mark(stopping, "complete")
            time.sleep(_SPELL if "blocked" in statuses else 0)  # freed room wakes those
            continue
        if starting := [a for a in active if not (a["DeploymentStatus"] or {}).get("Healthy")]:
            lab.mark(starting)
            idle, reported = 0, time.monotonic()
            continue
        deployment = lab.deployment(job)
        if deployment and deployment["Status"] == "running":
            wait = reported + _WATCHER_DELAY - time.monotonic()
            if _is_owed_a_pass(job, deployment, active, evaluations) or wait > 0:
                idle = 0
                time.sleep(max(_SPELL, wait - 0.25))
                continue
            if _awaits_promotion(deployment) and lab.promote(deployment):
                idle = 0
                continue
        now = [(one["ID"], one["ModifyIndex"]) for one in (*evaluations, *active)]
        idle, before = idle + 1 if now == before else 0, now
        if idle >= (3 if "blocked" in statuses else 1):
            return
        time.sleep(_SPELL if "blocked" in statuses else 0.02)
    raise TimeoutError(f"job {job['ID']} never came to rest")
