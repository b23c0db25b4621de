"""Holds whole rollouts to a real Nomad, pass by pass."""

import itertools
import json
import time
from contextlib import contextmanager

import pytest

from meshplan.v1.plan_pb2 import (
    STEP_KIND_AUTOMATIC_PROMOTION,
    STEP_KIND_MANUAL_PROMOTION,
    STEP_KIND_SCHEDULE,
    STEP_KIND_STALL,
)
from tests import support
from tests.differential import observing
from tests.lab import tools
from tests.lab.nomad_lab import Lab

NODES = 5
_ids = itertools.count()


@pytest.fixture(scope="module")
def lab():
    with Lab(tools.NOMAD, nodes=NODES) as running:
        yield running


def group(name="web", count=1, image="app:1", **update):
    task = {"Name": "app", "Driver": "docker", "Config": {"image": image}}
    names = {"parallel": "MaxParallel", "canary": "Canary", "auto": "AutoPromote"}
    strategy = {names[key]: value for key, value in update.items()}
    return {"Name": name, "Count": count, "Tasks": [task], "Update": strategy or None}


def new(name="web", count=1, **update):
    return group(name, count, "app:2", **update)


@contextmanager
def scheduler_paused(lab):
    """So that a pass sees all of the clients' reports, and not the first few."""
    lab.http("POST", "/v1/operator/scheduler/configuration", {"PauseEvalBroker": True})
    try:
        yield
    finally:
        lab.http("POST", "/v1/operator/scheduler/configuration", {"PauseEvalBroker": False})


class Rollout:
    """Plays the clients and the operator, and notes by group what Nomad does."""

    def __init__(self, lab, job):
        self._lab, self._job, self.steps = lab, job, {}
        self._seen = lab.allocations(job)

    def play(self):
        self._lab.register(self._job)
        while self._note_pass() or self._promote_by_hand():
            with scheduler_paused(self._lab):
                self._report_health()
                self._await_automatic_promotion()
            self._lab.evaluate(self._job)
            assert sum(map(len, self.steps.values())) < 40, "the rollout does not end"
        return self.steps

    def _note_pass(self):
        before, self._seen = self._seen, self._lab.allocations(self._job)
        work = observing.work_between(before, self._seen, self._job["Type"] == "system")
        work = observing.without_zeros({name: c | {"ignore": 0} for name, c in work.items()})
        for name, counts in work.items():
            self.steps.setdefault(name, []).append(counts)
        return bool(work)

    def _report_health(self):
        active = [a for a in self._seen if a["ClientStatus"] != "complete"]
        self._lab.mark([a for a in active if a["DesiredStatus"] != "run"], "complete")
        unhealthy = [a for a in active if not (a["DeploymentStatus"] or {}).get("Healthy")]
        self._lab.mark(observing.live(unhealthy))

    def _awaiting_promotion(self):
        """The deployment, and its groups with canaries once all of those are healthy."""
        deployment = self._lab.deployment(self._job)
        groups = deployment["TaskGroups"] if deployment else {}
        waiting = {n: g for n, g in groups.items() if g["DesiredCanaries"] and not g["Promoted"]}
        ready = all(g["HealthyAllocs"] >= g["DesiredCanaries"] for g in waiting.values())
        return deployment, waiting if ready else {}

    def _await_automatic_promotion(self):
        deployment = self._lab.deployment(self._job)
        groups = deployment["TaskGroups"] if deployment else {}
        canaried = {name: state for name, state in groups.items() if state["DesiredCanaries"]}
        if all(state["AutoPromote"] for state in canaried.values()):
            deadline = time.monotonic() + 10
            while self._awaiting_promotion()[1] and time.monotonic() < deadline:
                time.sleep(0.05)
        for name, state in (self._lab.deployment(self._job) or {}).get("TaskGroups", {}).items():
            noted = {"manual", "automatic"} & set(map(str, self.steps.get(name, ())))
            if state["DesiredCanaries"] and state["Promoted"] and not noted:
                self.steps[name].append("automatic")

    def _promote_by_hand(self):
        deployment, waiting = self._awaiting_promotion()
        if waiting:
            request = {"DeploymentID": deployment["ID"], "All": True}
            self._lab.http("POST", f"/v1/deployment/promote/{deployment['ID']}", request)
            for name in waiting:
                self.steps[name].append("manual")
            self._lab.evaluate(self._job)
            self._note_pass()
        return bool(waiting)


def predicted(before, after):
    plan = support.plan(json.dumps(before), json.dumps(after), nodes=NODES)
    words = {
        STEP_KIND_MANUAL_PROMOTION: "manual",
        STEP_KIND_AUTOMATIC_PROMOTION: "automatic",
        STEP_KIND_STALL: "stall",
    }
    return {
        one.name: [
            observing.counters(step.counts) if step.kind == STEP_KIND_SCHEDULE else words[step.kind]
            for step in one.rollout
            for _ in range(step.times)
        ]
        for one in plan.groups
        if one.rollout
    }


def jobs(kind, old_groups, new_groups, **changes):
    before = {"ID": f"rollout-{next(_ids)}", "Type": kind, "TaskGroups": old_groups}
    return before, before | {"TaskGroups": new_groups} | changes


def check(lab, before, after):
    lab.run(before)
    try:
        assert predicted(before, after) == Rollout(lab, after).play()
    finally:
        lab.stop(after)


@pytest.mark.parametrize("canary", [0, 1, 2, 5])
@pytest.mark.parametrize(
    ("old", "wanted", "parallel"),
    [(3, 3, 1), (5, 5, 2), (2, 3, 1), (2, 6, 2), (3, 5, 4), (6, 3, 2), (3, 1, 1)],
)
def test_service(lab, old, wanted, parallel, canary):
    after = new(count=wanted, parallel=parallel, canary=canary)
    check(lab, *jobs("service", [group(count=old)], [after]))


@pytest.mark.parametrize(
    "after",
    [
        pytest.param([new(count=3, parallel=0)], id="no limit"),
        pytest.param([new(count=3, canary=1, auto=True)], id="automatic promotion"),
        pytest.param([group(count=5, canary=1)], id="scaling up makes no canary"),
        pytest.param([new("other", count=3, canary=1)], id="renamed group"),
        pytest.param(
            [new(count=3, canary=1, auto=True), new("api", count=2, canary=1)],
            id="one manual group holds back the other",
        ),
        pytest.param(
            [new(count=3, canary=1, auto=True), new("api", count=2)],
            id="a group with no canaries does not wait",
        ),
        pytest.param(
            [new(count=3, canary=1, auto=True), group("api", count=2, canary=1)],
            id="a manual group that is not replaced",
        ),
    ],
)
def test_groups_of_one_deployment(lab, after):
    check(lab, *jobs("service", [group(count=3), group("api", count=2)], after))


@pytest.mark.parametrize(
    "update",
    [
        {},
        {"parallel": 2},
        {"parallel": 0},
        {"parallel": 1, "canary": 20},
        {"parallel": 2, "canary": 30},
        {"parallel": 5, "canary": 50},
        {"parallel": 2, "canary": 60},
        {"parallel": 2, "canary": 100},
        {"parallel": 5, "canary": 100},
        {"parallel": 2, "canary": 20, "auto": True},
    ],
    ids=str,
)
def test_system(lab, update):
    check(lab, *jobs("system", [group()], [new(**update)]))


@pytest.mark.parametrize("kind", ["system", "sysbatch", "service", "batch"])
def test_renamed_job(lab, kind):
    check(lab, *jobs(kind, [group()], [group()], Name="renamed"))


@pytest.mark.parametrize("kind", ["batch", "sysbatch"])
def test_jobs_with_no_limit(lab, kind):
    check(lab, *jobs(kind, [group(count=2)], [new(count=3)]))


def test_task_scaling_resubmitted_is_no_change(lab):
    scaled = group(count=2)
    scaled["Tasks"][0]["ScalingPolicies"] = [{"Type": "vertical_cpu", "Max": 500}]
    before, after = jobs("service", [scaled], [scaled])
    assert predicted(before, after) == {}
    check(lab, before, after)


def test_group_scaling_is_a_new_version_only_once(lab):
    scaled = group(count=2) | {"Scaling": {"Max": 5}}
    before, after = jobs("service", [scaled], [scaled])
    lab.run(before)
    for expected in ({"web": [{"in_place": 2}]}, {}):
        assert predicted(lab.job(before), after) == expected
        assert Rollout(lab, after).play() == expected


@pytest.mark.parametrize(("was_parallel", "counter"), [(0, "place"), (1, "canary")])
def test_canaries_with_no_limit_are_never_promoted(lab, was_parallel, counter):
    olds, news = [group(count=2, parallel=was_parallel)], [new(count=2, parallel=0, canary=1)]
    before, after = jobs("service", olds, news)
    old = lab.run(before)
    lab.register(after)
    first_pass = observing.work_between(old, lab.allocations(after), per_node=False)
    assert first_pass == {"web": {"ignore": 2, counter: 1}}
    assert predicted(before, after) == {"web": [{counter: 1}, "stall"]}
    lab.mark(observing.live(lab.allocations(after)))
    assert (lab.deployment(after) or {"JobVersion": 0})["JobVersion"] == 0
    lab.stop(after)
