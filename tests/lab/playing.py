"""Plays every client of a lab until a rollout has ended or is stuck.

Unlike `Lab.settle`, this forces no evaluation and takes a failed placement as an answer, so a
rollout ends where Nomad alone would leave it. The lab must be doing nothing else.
"""

import time
from datetime import datetime

_SPELL = 0.25  # seconds between two looks at a server that seems idle
_WATCHER_DELAY = 1.6  # the deployment watcher starts a pass 1.25 s after a report of health
_LONGEST_WATCHER_DELAY = 20  # on rare occasions it starts none for a system job's allocation
_DRAINER_DELAY = 2.5  # the drainer gathers the allocations that it marks for a second
_SOON = 120  # seconds: an evaluation that is due within them is awaited
_IDLE_WORKER = ("WaitingToDequeue", "Paused", "Backoff", "UnknownWorkloadStatus")


def is_due(evaluation):
    """Whether the scheduler has it in hand, or soon will."""
    until = evaluation.get("WaitUntil")
    later = until and datetime.fromisoformat(until).timestamp() > time.time() + _SOON
    return evaluation["Status"] == "pending" and not later and not evaluation.get("Wait")


def is_of(job, thing):
    """Whether an allocation or an evaluation belongs to the job."""
    return (thing["Namespace"], thing["JobID"]) == (job.get("Namespace") or "default", job["ID"])


def holding_room(lab):
    """The allocations of every job that no client has yet reported as ended."""
    everything = lab.http("GET", "/v1/allocations?namespace=*&resources=true&task_states=false")
    return [one for one in everything if one["ClientStatus"] in ("pending", "running")]


def is_scheduling(lab):
    """A blocked evaluation that has been woken shows nowhere but in the workers."""
    workers = lab.http("GET", "/v1/agent/schedulers")["schedulers"]
    return any(worker["workload_status"] not in _IDLE_WORKER for worker in workers)


def _is_healthy(allocation):
    return (allocation["DeploymentStatus"] or {}).get("Healthy")


def _is_owed_a_pass(job, deployment, allocations, evaluations):
    """The watcher follows each report of health with a pass, however busy the machine is."""
    seen = max(
        max(one.get("SnapshotIndex") or 0, one["CreateIndex"])
        for one in evaluations
        if is_of(job, one) and one["Status"] != "canceled"
    )
    return any(
        one["DeploymentStatus"]["ModifyIndex"] > seen
        for one in allocations
        if is_of(job, one)
        and _is_healthy(one)
        and one["JobVersion"] == deployment["JobVersion"]
        and deployment["TaskGroups"].get(one["TaskGroup"])
    )


def awaits_promotion(state):
    """`state` is one group's in a deployment."""
    return bool(state and state["DesiredCanaries"] and not state["Promoted"])


def _may_be_drained(lab, allocations):
    """Whether the drainer has allocations to look at. Batch ones wait for its deadline."""
    draining = {node["ID"] for node in lab.http("GET", "/v1/nodes") if node["Drain"]}
    return any(one["NodeID"] in draining and "batch" not in one["JobType"] for one in allocations)


def play(lab, job, timeout=180, *, ends=True, starts=True, promotes=True):
    """Allocations that were told to stop, of any job, end before new ones turn healthy.

    To leave a rollout under way, turn off that allocations end, that they start, or that canaries
    are promoted. With all three off, this only waits until the server is at rest.
    """
    began, idle, reported, before = time.monotonic(), 0, 0, None
    while time.monotonic() < began + timeout:
        evaluations = lab.http("GET", "/v1/evaluations?namespace=*")
        statuses = {one["Status"] for one in evaluations}
        if any(map(is_due, evaluations)) or ("blocked" in statuses and is_scheduling(lab)):
            idle = 0
            time.sleep(0.05)
            continue
        active = holding_room(lab)
        stopping = [one for one in active if one["DesiredStatus"] != "run"]
        if ends and stopping:
            idle = 0
            lab.mark(stopping, "complete")
            time.sleep(_SPELL if "blocked" in statuses else 0)  # freed room wakes those
            continue
        starting = [one for one in active if one not in stopping and not _is_healthy(one)]
        if starts and starting:
            lab.mark(starting)
            idle, reported = 0, time.monotonic()
            continue
        deployment = lab.deployment(job)
        if deployment and deployment["Status"] == "running":
            wait = reported + _WATCHER_DELAY - time.monotonic()
            is_late = time.monotonic() > max(reported, began) + _LONGEST_WATCHER_DELAY
            if wait > 0 or (not is_late and _is_owed_a_pass(job, deployment, active, evaluations)):
                idle = 0
                time.sleep(max(_SPELL, wait - 0.25))
                continue
            has_canaries = any(map(awaits_promotion, deployment["TaskGroups"].values()))
            if promotes and has_canaries and lab.promote(deployment):
                idle = 0
                continue
        now = [(one["ID"], one["ModifyIndex"]) for one in (*evaluations, *active)]
        idle, before = idle + 1 if now == before else 0, now
        looks = 3 if "blocked" in statuses else 1
        if _may_be_drained(lab, active):
            looks = _DRAINER_DELAY / _SPELL
        if idle >= looks:
            return
        time.sleep(_SPELL if looks > 1 else 0.02)
    raise TimeoutError(f"job {job['ID']} never came to rest")
