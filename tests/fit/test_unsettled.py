"""Rollouts beside a job that waits for room, and those of a job whose deployment is under way."""

import json

import pytest

from meshplan.v1 import fit_pb2 as pb
from meshplan.v1.plan_pb2 import FATE_REPLACED, FATE_STOPPED
from meshplan.v1.plan_service_pb2 import ParseJobRequest
from meshplan_server.api import methods
from tests.fit.clusters import allocation, cluster, group, job, node
from tests.fit.test_answers import BLOCKS, DEPENDS, FITS, UNKNOWN, constraint, found
from tests.support import job_input, plan


def stored(text, version=0):
    parsed = methods.parse_job(ParseJobRequest(job=job_input(text)))
    body = json.loads(parsed.nomad_json)
    return body.get("Job", body) | {"Version": version, "Status": "running"}


def waiting(memory, more="", kind="service", name="queue"):
    text = job(group(memory=memory, more=more), name=name, kind=kind)
    return [{"Job": stored(text), "Queued": {"web": 1}}]


def handing_on(waiting_jobs, more=""):
    """Allocation 0 can grow only on node 2, and allocation 1 only in the room that it leaves."""
    nodes = [node(0, 700), node(1, 500), node(2, 600)]
    running = [allocation(0, 0, 500), allocation(1, 1, 500)]
    old, new = (job(group("web", 2, more, memory=memory)) for memory in (500, 600))
    return plan(old, new, cluster=cluster(nodes, running, waiting_jobs=waiting_jobs))


@pytest.mark.parametrize(
    ("waiting_jobs", "verdict"),
    [
        pytest.param([], FITS, id="nothing waits"),
        pytest.param(waiting(650), DEPENDS, id="it fits in the freed room"),
        pytest.param(waiting(650, kind="system"), DEPENDS, id="so does a system job"),
        pytest.param(waiting(750), FITS, id="it is too big for that"),
        pytest.param(
            waiting(650, constraint("${attr.cpu.arch}", "=", "arm64")), FITS, id="no node qualifies"
        ),
        pytest.param(waiting(650, name="shop"), FITS, id="it is the planned job"),
    ],
)
def test_a_job_that_waits_may_take_the_freed_room(waiting_jobs, verdict):
    reply = handing_on(waiting_jobs)
    assert reply.groups[0].fit.verdict == verdict
    details = [line for one in found(reply, "rollout-may-block") for line in one.details]
    assert any('job "queue" already waits' in line for line in details) == (verdict == DEPENDS)


def test_nothing_comes_between_the_placements_of_one_pass():
    reply = handing_on(waiting(650), "update { max_parallel = 2 }")
    assert reply.groups[0].fit.verdict == FITS


def of_version(number, one, **fields):
    return one | {"ID": f"{one['ID']}-v{number}", "JobVersion": number, **fields}


def resubmitted(nodes, running, status="running", update="canary = 1", **state):
    """Plans version 1 again while its deployment is not over. It grows from 400 to 600 MB."""
    old, new = (job(group("web", 2, f"update {{ {update} }}", memory=m)) for m in (400, 600))
    deployment = {"ID": "d", "JobVersion": 1, "Status": status, "TaskGroups": {"web": state}}
    versions = [stored(new, 1), stored(old, 0)]
    given = cluster(nodes, running, versions=versions, deployment=deployment)
    return plan(json.dumps(versions[0]), new, cluster=given)


OLDS = [of_version(0, allocation(number, number, 400)) for number in (0, 1)]
CANARY = of_version(1, allocation(2, 0, 600), DeploymentStatus={"Canary": True, "Healthy": True})


@pytest.mark.parametrize(
    ("sizes", "canaries", "verdict", "step"),
    [
        ((600, 400, 600), [CANARY], FITS, pb.FIT_STEP_UNSPECIFIED),
        ((400, 400, 600), [CANARY], BLOCKS, pb.FIT_STEP_REPLACE),
        ((600, 600, 500), [], BLOCKS, pb.FIT_STEP_CANARY),
    ],
)
def test_canaries_that_are_under_way_are_replayed_from_there(sizes, canaries, verdict, step):
    nodes = [node(number, memory) for number, memory in enumerate(sizes)]
    placed = [one["ID"] for one in canaries]
    reply = resubmitted(nodes, OLDS + canaries, DesiredCanaries=1, PlacedCanaries=placed)
    fit = reply.groups[0].fit
    assert (fit.verdict, fit.step, fit.wanted) == (verdict, step, 2)


@pytest.mark.parametrize(("spare", "verdict"), [(600, UNKNOWN), (100, BLOCKS)])
def test_a_paused_deployment_still_moves_what_is_drained(spare, verdict):
    moving = OLDS[1] | {"DesiredTransition": {"Migrate": True}}
    nodes = [node(0, 400), node(1, DrainStrategy={}), node(2, spare)]
    reply = resubmitted(nodes, [OLDS[0], moving], "paused", "max_parallel = 1")
    fit = reply.groups[0].fit
    assert (fit.verdict, bool(found(reply, "rollout-blocks"))) == (verdict, verdict == BLOCKS)
    assert verdict == UNKNOWN or (fit.reached, fit.old_running, fit.wanted) == (0, 1, 2)


@pytest.mark.parametrize(("memory", "verdict"), [(1000, UNKNOWN), (300, BLOCKS)])
def test_the_canary_of_a_rollout_that_stalls_needs_room_too(memory, verdict):
    update = "update {\ncanary = 1\nmax_parallel = 0\n}"
    old, new = (job(group(more=update, image=image)) for image in ("app:1", "app:2"))
    reply = plan(old, new, cluster=cluster([node(0, memory)], [allocation(0)]))
    assert (reply.groups[0].fit.verdict, len(found(reply, "rollout-stalls"))) == (verdict, 1)


@pytest.mark.parametrize(("spare", "verdict"), [(1000, FITS), (500, BLOCKS), (600, DEPENDS)])
def test_what_is_drained_moves_in_the_old_version_beside_the_canary(spare, verdict):
    old, new = (job(group("web", 2, "update { canary = 1 }", memory=m)) for m in (400, 600))
    nodes = [node(0, 600), node(1, DrainStrategy={}), node(2, spare)]
    running = [
        allocation(0, 0, 400),
        allocation(1, 1, 400) | {"DesiredTransition": {"Migrate": True}},
    ]
    assert plan(old, new, cluster=cluster(nodes, running)).groups[0].fit.verdict == verdict


def test_a_system_job_that_stays_on_its_draining_node_does_not_block():
    old, new = (job(group(image=image), kind="system") for image in ("app:1", "app:2"))
    reply = plan(old, new, cluster=cluster([node(0, DrainStrategy={})], [allocation(0)]))
    assert (reply.groups[0].fit.verdict, found(reply, "rollout-blocks")) == (FITS, [])


def test_a_system_allocation_that_distinct_property_leaves_out_stops_by_chance():
    rule = 'constraint { distinct_property = "${meta.rack}" }'
    old, new = job(group(), kind="system"), job(group(more=rule, image="app:2"), kind="system")
    nodes = [node(number, Meta={"rack": "a"}) for number in (0, 1)]
    [web] = plan(old, new, cluster=cluster(nodes, [allocation(0), allocation(1)])).groups
    fates = sorted((one.fate, len(one.ids), one.by_chance) for one in web.allocations)
    assert fates == [(FATE_REPLACED, 1, True), (FATE_STOPPED, 1, True)]


def test_an_old_version_that_no_node_takes_waits_for_the_promotion():
    canary = "update { canary = 1 }"
    only_there = constraint("${node.unique.name}", "=", "node-1")
    old, new = (
        job(group("web", 2, f"{canary}\n{only_there}")),
        job(group("web", 2, canary, image="b")),
    )
    moving = allocation(1, 1) | {"DesiredTransition": {"Migrate": True}}
    given = cluster([node(0), node(1, DrainStrategy={})], [allocation(1, 0), moving])
    reply = plan(old, new, cluster=given)
    [waits] = found(reply, "placement-waits")
    assert reply.groups[0].fit.verdict == FITS
    assert any(line.endswith('"node-1" is not met') for line in waits.details)


@pytest.mark.parametrize(("was_a_canary", "verdict"), [(False, FITS), (True, UNKNOWN)])
def test_a_system_jobs_old_canary_on_a_draining_node_holds_up_the_promotion(was_a_canary, verdict):
    update = "update {\ncanary = 100\nmax_parallel = 2\n}"
    old, new = (job(group(more=update, image=one), kind="system") for one in ("app:1", "app:2"))
    running = [allocation(0) | {"DeploymentStatus": {"Canary": was_a_canary}}, allocation(1)]
    given = cluster([node(0, DrainStrategy={}), node(1)], running)
    assert plan(old, new, cluster=given).groups[0].fit.verdict == verdict
