import json

import pytest

from meshplan.v1 import plan_pb2 as pb
from meshplan.v1.input_pb2 import Cluster
from tests.plan.jobs import NEW_IMAGE, WEB, web
from tests.support import group, parse, plan

SYSTEM = (
    ("count = 4", "count = 1"),
    ('datacenters = ["dc1"]', 'datacenters = ["dc1"]\ntype = "system"'),
)


def steps(reply, name="web"):
    """Each step as text: its counts and how often, or its kind."""
    return [
        " ".join(f"{field.name}={n}" for field, n in step.counts.ListFields()) + f" x{step.times}"
        if step.kind == pb.STEP_KIND_SCHEDULE
        else pb.StepKind.Name(step.kind).removeprefix("STEP_KIND_")
        for step in group(reply, name).rollout
    ]


def update(**settings):
    return "update {\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in settings.items()) + "}"


@pytest.mark.parametrize(
    ("settings", "count", "rollout"),
    [
        ({}, 4, ["destructive=1 x4"]),
        ({"max_parallel": 3}, 4, ["destructive=3 x1", "destructive=1 x1"]),
        ({"max_parallel": 0}, 4, ["destructive=4 x1"]),
        (
            {"max_parallel": 2},
            5,
            ["place=1 destructive=1 x1", "destructive=2 x1", "destructive=1 x1"],
        ),
        ({"max_parallel": 2}, 2, ["stop=2 destructive=2 x1"]),
        (
            {"canary": 1, "max_parallel": 2},
            4,
            ["canary=1 x1", "MANUAL_PROMOTION", "stop=1 destructive=2 x1", "destructive=1 x1"],
        ),
        (
            {"canary": 4, "auto_promote": True},
            4,
            ["canary=4 x1", "AUTOMATIC_PROMOTION", "stop=4 x1"],
        ),
        ({"canary": 1, "max_parallel": 0}, 4, ["canary=1 x1", "STALL"]),
    ],
)
def test_a_service_rollout(settings, count, rollout):
    after = web(NEW_IMAGE, ("count = 4", f"count = {count}"), group=update(**settings))
    assert steps(plan(WEB, after)) == rollout


def test_one_group_that_needs_an_operator_holds_back_the_others():
    def job(image):
        other = f'group "b" {{\n{update(canary=1)}\ntask "t" {{\ndriver = "{image}"\n}}\n}}'
        return web(("web:1", image), group=update(canary=1, auto_promote=True), end=other)

    assert "MANUAL_PROMOTION" in steps(plan(job("one"), job("two")))


def test_a_system_rollout_takes_canaries_as_a_percentage():
    after = web(*SYSTEM, NEW_IMAGE, group=update(canary=25, max_parallel=5))
    rollout = ["canary=3 x1", "MANUAL_PROMOTION", "destructive=5 x1", "destructive=2 x1"]
    assert steps(plan(web(*SYSTEM), after, nodes=10)) == rollout


def test_without_a_node_count_a_system_job_is_counted_per_node():
    reply = plan(web(*SYSTEM), web(*SYSTEM, ("blue", "green")))
    assert reply.counts_per_node
    assert group(reply, "web").first_pass == pb.Counts(in_place=1)
    assert "counts-per-node" in [one.code for one in reply.assumptions]


@pytest.mark.parametrize(
    ("current", "desired", "stopped", "action", "first_pass"),
    [
        pytest.param(None, WEB, False, pb.ACTION_CREATE, {"place": 4}, id="new"),
        pytest.param(WEB, None, False, pb.ACTION_STOP, {"stop": 4}, id="stop"),
        pytest.param(WEB, WEB, True, pb.ACTION_CREATE, {"place": 4}, id="start after a stop"),
        pytest.param(WEB, None, True, pb.ACTION_NONE, {}, id="stop again"),
    ],
)
def test_a_whole_job_comes_or_goes(current, desired, stopped, action, first_pass):
    reply = plan(current, desired, cluster=Cluster(job_stopped=stopped))
    got = group(reply, "web")
    assert (got.action, got.first_pass) == (action, pb.Counts(**first_pass))
    acts = action != pb.ACTION_NONE
    assert (reply.job_changes, len(reply.changes), len(got.causes)) == (acts, acts, acts)
    # The service, its sidecar and its check, for each of the four allocations.
    assert [delta.instances for delta in got.registrations] == [4, 4, 4] * acts


def test_preserving_counts_keeps_the_current_count():
    reply = plan(WEB, web(("count = 4", "count = 9")), preserve_counts=True)
    got = group(reply, "web")
    assert (got.wanted, got.first_pass, list(reply.changes)) == (4, pb.Counts(in_place=4), [])


def test_a_periodic_job_has_changes_and_no_allocations():
    batch = 'type = "batch"\nperiodic { cron = "@daily" }'
    reply = plan(web(job=batch), web(NEW_IMAGE, job=batch))
    assert (reply.job.launches_children, reply.job_changes, len(reply.changes)) == (True, True, 1)
    assert (group(reply, "web").action, steps(reply)) == (pb.ACTION_NONE, [])


def allocation(index, node="n1", client="running", desired="run", **fields):
    return {
        "ID": f"alloc-{index}-{node}",
        "Name": f"shop.web[{index}]",
        "JobID": "shop",
        "TaskGroup": "web",
        "NodeID": node,
        "ClientStatus": client,
        "DesiredStatus": desired,
    } | fields


def cluster(*allocations, **datacenters):
    nodes = [{"ID": node, "Datacenter": name} for node, name in datacenters.items()]
    return Cluster(allocations_json=json.dumps(allocations), nodes_json=json.dumps(nodes))


def test_given_allocations_are_counted_and_those_of_others_are_not():
    known = cluster(
        allocation(0),
        allocation(1),
        allocation(2, client="complete", desired="stop"),
        allocation(3, JobID="other"),
        allocation(3, Namespace="other"),
    )
    reply = plan(WEB, web(("blue", "green")), cluster=known)
    assert group(reply, "web").first_pass == pb.Counts(in_place=2, place=2)
    assert "running-at-count" not in [one.code for one in reply.assumptions]


def test_only_the_allocations_in_a_datacenter_that_is_left_are_replaced():
    before = web(('["dc1"]', '["dc1", "dc2"]'))
    known = cluster(*map(allocation, range(3)), allocation(3, "n2"), n1="dc1", n2="dc2")
    got = group(plan(before, WEB, cluster=known), "web")
    assert (got.action, got.first_pass) == (pb.ACTION_REPLACE, pb.Counts(in_place=3, destructive=1))
    assert [cause.path.text for cause in got.causes] == ["datacenters"]

    unknown = plan(before, WEB)
    assert group(unknown, "web").action == pb.ACTION_IN_PLACE
    assert "nodes-still-in-reach" in [one.code for one in unknown.assumptions]


def test_finished_batch_work_runs_again_only_if_the_job_changes():
    job = web(job='type = "batch"')
    known = cluster(allocation(0), *(allocation(n, client="complete") for n in (1, 2, 3)))
    assert group(plan(job, job, cluster=known), "web").first_pass == pb.Counts(ignore=4)
    reply = plan(job, web(("blue", "green"), job='type = "batch"'), cluster=known)
    assert group(reply, "web").first_pass == pb.Counts(place=3, in_place=1, ignore=3)
    assert [one.message for one in reply.findings] == [
        '3 finished allocations of group "web" will run again'
    ]


def test_allocations_on_an_older_version_make_the_verdict_unknown():
    stored = json.dumps(json.loads(parse(WEB).nomad_json) | {"Status": "running", "Version": 7})
    known = cluster(*(allocation(n, JobVersion=6 if n else 7) for n in range(4)))
    reply = plan(stored, WEB, cluster=known)
    got = group(reply, "web")
    assert (got.action, got.needs) == (pb.ACTION_UNKNOWN, pb.ACTION_UNKNOWN)
    assert [one.code for one in reply.findings] == ["unknown-verdict"]


@pytest.mark.parametrize(
    ("version", "action"), [("1.4.9", pb.ACTION_REPLACE), ("1.5.6", pb.ACTION_IN_PLACE)]
)
def test_a_wildcard_covers_a_datacenter_only_where_nomad_has_wildcards(version, action):
    assert group(plan(WEB, web(('["dc1"]', '["dc*"]')), version=version), "web").action == action
