"""Each allocation's fate in a service or batch job that is not settled."""

import json

import pytest

from meshplan import InvalidInputError
from meshplan.v1 import plan_pb2 as pb
from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.report_pb2 import RENDER_FORMAT_MARKDOWN, RENDER_FORMAT_TEXT, RenderOptions
from tests.plan.states import (
    NOW,
    SECOND,
    alarms,
    allocation,
    deployment,
    failed,
    fates,
    first_pass,
    node,
    shop,
    stored,
    submit,
)
from tests.support import group, plan

CANARY = "update { canary = 1 }"
NO_ATTEMPTS = "reschedule {\nattempts = 0\nunlimited = false\n}"
HALF_DONE = [allocation(0, 1), allocation(1), allocation(2)]
WAITING = [allocation(0, 1), *map(allocation, range(3))]


def with_a_canary(desired, **fields):
    versions = [shop(1, inside=CANARY), shop(2, inside=CANARY)]
    fields.setdefault("latest", deployment(1, canaries=["v1-0-n1"]))
    return submit(desired, versions, WAITING, **fields)


def test_each_allocation_is_compared_with_its_own_version():
    reply = submit(shop(2, tag="b"), [shop(1), shop(2)], HALF_DONE, latest=deployment(1))
    assert fates(reply) == {
        "v1-0-n1": "in_place: new-version",
        "v0-1-n1": "replaced: tasks-changed",
        "v0-2-n1": "replaced later: tasks-changed",
    }
    got = group(reply, "web")
    [cause] = got.causes
    assert (got.action, cause.before.string_value) == (pb.ACTION_REPLACE, "app:1")
    assert (cause.HasField("from_version"), cause.from_version) == (True, 0)
    assert [one.instances for one in got.registrations] == [2, 1, 2]
    assert not reply.findings  # those that keep running are given nothing that they miss


def test_going_back_is_in_place_for_those_that_never_left():
    reply = submit(shop(1), [shop(1), shop(2)], HALF_DONE, latest=deployment(1))
    assert first_pass(reply) == {"in_place": 2, "destructive": 1}
    assert reply.standing.effect == pb.DEPLOYMENT_EFFECT_CANCELLED


@pytest.mark.parametrize("versions", [(0, 1), (1, 0)], ids=["older first", "newer first"])
@pytest.mark.parametrize("image", [1, 2], ids=["the older image", "the newer image"])
def test_where_chance_picks_which_namesake_stays_the_plan_shows_the_replacement(image, versions):
    namesakes = [allocation(0, version) for version in versions]
    reply = submit(shop(image, tag="b", count=1), [shop(1, count=1), shop(2, count=1)], namesakes)
    assert fates(reply) == {
        f"v{image - 1}-0-n1": "stopped: surplus",
        f"v{2 - image}-0-n1": "replaced: tasks-changed",
    }
    got = group(reply, "web")
    assert got.action == pb.ACTION_REPLACE
    assert all(entry.by_chance for entry in got.allocations)


def test_what_holds_for_several_versions_is_said_once():
    def job(tag, seconds):
        return shop(tag=tag).replace("driver =", f'kill_timeout = "{seconds}s"\ndriver =')

    reply = submit(job("b", 9), [job("a", 7), job("b", 7)], HALF_DONE)
    assert [one.code for one in reply.findings] == ["stale-task-setting"]


def test_a_version_that_cannot_be_had_leaves_the_rest_of_the_plan():
    broken = shop(2).replace("image =", "imag =")
    reply = submit(broken, [shop(1), shop(2)], HALF_DONE, withheld=[0])
    assert group(reply, "web").action == pb.ACTION_UNKNOWN
    assert fates(reply)["v0-1-n1"] == "unknown: version-not-given"
    assert fates(reply)["v1-0-n1"] == "replaced: tasks-changed"
    assert {"invalid-driver-config", "unknown-verdict"} <= set(alarms(reply))


def test_a_version_is_not_missed_where_it_decides_nothing():
    reply = submit(shop(2, count=1), [shop(1), shop(2)], HALF_DONE, withheld=[0])
    assert first_pass(reply) == {"in_place": 1, "stop": 2}
    assert group(reply, "web").action == pb.ACTION_IN_PLACE


def test_a_full_allocation_brings_its_own_version():
    full = [allocation(0, 1), allocation(1, Job=stored(shop(1), 0)), allocation(2)]
    reply = submit(shop(1), [shop(1), shop(2)], full, withheld=[0])
    assert first_pass(reply) == {"in_place": 2, "destructive": 1}


def test_a_secret_of_an_earlier_version_is_masked():
    def job(password):
        return shop().replace("driver =", f'env {{ DB_PASSWORD = "{password}" }}\ndriver =')

    reply = submit(job("Dummy-new-82"), [job("Dummy-old-71"), job("Dummy-new-82")], HALF_DONE)
    assert group(reply, "web").causes[0].masked
    assert "Dummy-" not in str(reply)


def test_an_unchanged_file_leaves_canaries_waiting():
    reply = with_a_canary(shop(2, inside=CANARY))
    assert first_pass(reply) == {}
    assert group(reply, "web").rollout[0].kind == pb.STEP_KIND_MANUAL_PROMOTION
    assert reply.standing.state == pb.JOB_STATE_AWAITING_PROMOTION
    assert reply.standing.effect == pb.DEPLOYMENT_EFFECT_CONTINUES


@pytest.mark.parametrize("form", [RENDER_FORMAT_TEXT, RENDER_FORMAT_MARKDOWN])
def test_a_changed_file_stops_them_and_says_so(form):
    reply = with_a_canary(shop(3, inside=CANARY), render=RenderOptions(format=form))
    assert first_pass(reply) == {"stop": 1, "canary": 1}
    assert fates(reply)["v1-0-n1"] == "stopped: unpromoted-canary"
    assert (
        "version 1 waits for promotion: 1 canary, 3 on version 0;"
        " this submission cancels the deployment and stops 1 canary"
    ) in reply.rendered


def test_a_promoted_canary_retires_its_namesake():
    latest = deployment(1, canaries=["v1-0-n1"], promoted=True)
    reply = with_a_canary(shop(2, inside=CANARY), latest=latest)
    assert fates(reply)["v0-0-n1"] == "stopped: canary-promoted"
    assert first_pass(reply) == {"stop": 1, "destructive": 1}


def test_without_the_deployment_a_canary_is_known_by_its_mark():
    allocations = [allocation(0, 1, DeploymentStatus={"Canary": True}), *WAITING[1:]]
    cluster = Cluster(
        allocations_json=json.dumps(allocations),
        versions_json=json.dumps([stored(shop(1, inside=CANARY), 0)]),
    )
    current = shop(2, inside=CANARY)
    reply = plan(json.dumps(stored(current, 1)), current, cluster=cluster)
    assert first_pass(reply) == {}
    assert "no-deployment-given" in [one.code for one in reply.assumptions]


@pytest.mark.parametrize("status", ["paused", "failed"])
def test_a_halted_deployment_holds_an_unchanged_job_and_not_a_changed_one(status):
    state = [shop(1), shop(2)], HALF_DONE[:2]
    reply = submit(shop(2), *state, latest=deployment(1, status))
    assert (first_pass(reply), alarms(reply)) == ({}, ["deployment-blocks-rollout"])
    assert fates(reply)["v0-1-n1"] == f"untouched: deployment-{status}"
    reply = submit(shop(2, tag="b"), *state, latest=deployment(1, status))
    assert (first_pass(reply), alarms(reply)) == ({"place": 1, "in_place": 1}, [])


@pytest.mark.parametrize(("healthy", "replaced"), [(True, 1), (None, 0), (False, 0)])
def test_the_next_batch_waits_for_the_health_of_the_last(healthy, replaced):
    allocations = [allocation(0, 1, DeploymentStatus={"Healthy": healthy}), *HALF_DONE[1:]]
    reply = submit(shop(2), [shop(1), shop(2)], allocations, latest=deployment(1))
    assert group(reply, "web").first_pass.destructive == replaced


def _tried(*delays):
    return {
        "Events": [{"RescheduleTime": (NOW - 200) * SECOND, "Delay": d * SECOND} for d in delays]
    }


def _policy(function, attempts=0):
    limit = f'attempts = {attempts}\ninterval = "1h"\nunlimited = {str(not attempts).lower()}'
    return f'reschedule {{\ndelay = "30s"\ndelay_function = "{function}"\n{limit}\n}}'


@pytest.mark.parametrize(
    ("policy", "tracker", "ago", "fate"),
    [
        (_policy("constant"), None, 31, "rescheduled: reschedule-due"),
        (_policy("constant"), None, 20, "untouched: reschedule-not-due"),
        (_policy("exponential"), _tried(30), 50, "untouched: reschedule-not-due"),
        (_policy("exponential"), _tried(30), 61, "rescheduled: reschedule-due"),
        (_policy("fibonacci"), _tried(30, 60), 80, "untouched: reschedule-not-due"),
        (_policy("fibonacci"), _tried(30, 60), 91, "rescheduled: reschedule-due"),
        (_policy("constant", 2), _tried(30), 31, "rescheduled: reschedule-due"),
        (_policy("constant", 2), _tried(30, 30), 31, "untouched: no-attempts-left"),
        (NO_ATTEMPTS, None, 9999, "untouched: no-attempts-left"),
    ],
)
def test_a_failed_allocation_follows_its_reschedule_policy(policy, tracker, ago, fate):
    job = shop(count=1, inside=policy)
    reply = submit(job, [job], [failed(0, ago=ago, RescheduleTracker=tracker)])
    assert fates(reply) == {"v0-0-n1": fate}
    assert alarms(reply) == ["failed-allocation-stays"] * fate.endswith("no-attempts-left")


def test_only_a_replacing_edit_revives_one_with_no_attempt_left():
    state = [shop(count=1, inside=NO_ATTEMPTS)], [failed(0, ago=60)]
    [finding] = submit(shop(tag="b", count=1, inside=NO_ATTEMPTS), *state).findings
    assert "meta" in finding.fix  # Nomad cannot be forced where rescheduling is off
    reply = submit(shop(2, count=1, inside=NO_ATTEMPTS), *state)
    assert (first_pass(reply), list(reply.findings)) == ({"destructive": 1}, [])


def test_where_all_have_failed_only_the_canaries_start():
    both = f"{NO_ATTEMPTS}\n{CANARY}"
    reply = submit(shop(2, inside=both), [shop(inside=both)], [failed(n, ago=9) for n in range(3)])
    assert (first_pass(reply), alarms(reply)) == ({"canary": 1}, ["only-canaries-start"])


def test_one_that_is_marked_migrates_outside_the_limit():
    allocations = [allocation(0, DesiredTransition={"Migrate": True}), *HALF_DONE[1:]]
    reply = submit(shop(2), [shop()], allocations)
    assert fates(reply)["v0-0-n1"] == "migrated: marked-to-migrate"
    assert first_pass(reply) == {"place": 1, "destructive": 1}


def test_a_silent_allocation_and_its_replacement_both_stay():
    job = shop(count=1, inside='disconnect { lost_after = "1h" }')
    allocations = [
        allocation(0, node="n2", status="unknown", NextAllocation="v0-0-n1"),
        allocation(0),
    ]
    reply = submit(job, [job], allocations, nodes=[node("n1"), node("n2", Status="disconnected")])
    assert first_pass(reply) == {}
    assert reply.standing.summary == "version 0 is not settled: 1 running, 1 out of touch"


def test_one_on_a_node_that_is_down_gets_a_successor():
    job = shop(count=1)
    reply = submit(job, [job], [allocation(0)], nodes=[node("n1", Status="down")])
    assert fates(reply) == {"v0-0-n1": "rescheduled: node-lost"}


@pytest.mark.parametrize(
    ("record", "fate"),
    [
        (node("n1", Meta={"rack": "r1"}), "in_place: new-version"),
        (node("n1", Meta={"rack": "r2"}), "replaced: node-infeasible"),
        (node("n1", Meta=None), "replaced: node-infeasible"),
        (node("n1", Meta={"rack": "r1"}, Drivers={"exec": {}}), "replaced: node-infeasible"),
        (node("n1", Meta={"rack": "r1"}, Attributes={"os.name": "x"}), "in_place: new-version"),
        ({"ID": "n1", "Datacenter": "dc1"}, "in_place: new-version"),
    ],
)
def test_a_node_costs_a_replacement_only_by_what_its_record_says(record, fate):
    rack = 'constraint {\nattribute = "${meta.rack}"\nvalue = "r1"\n}'
    before, after = (shop(tag=tag, count=1, job=rack) for tag in "ab")
    reply = submit(after, [before], [allocation(0)], nodes=[record])
    blocks = ["rollout-blocks"] * fate.startswith("replaced")  # there is no other node
    assert (fates(reply), alarms(reply)) == ({"v0-0-n1": fate}, blocks)


@pytest.mark.parametrize(
    ("left_out", "fate"),
    [
        (None, "replaced: node-infeasible"),
        ("nomad.version", "in_place: new-version"),
        ("kernel.name", "in_place: new-version"),
        ("cpu.arch", "in_place: new-version"),
    ],
)
def test_attributes_that_were_cut_down_lack_nothing(left_out, fate):
    debian = 'constraint {\nattribute = "${attr.os.name}"\nvalue = "debian"\n}'
    before, after = (shop(tag=tag, count=1, job=debian) for tag in "ab")
    record = node("n1")
    record["Attributes"].pop(left_out, None)
    assert fates(submit(after, [before], [allocation(0)], nodes=[record])) == {"v0-0-n1": fate}


def test_a_pass_places_no_more_than_the_count():
    before, after = (shop(image, count=2, inside="update { canary = 2 }") for image in (1, 2))
    reply = submit(after, [before], [allocation(0), failed(1, ago=999)])
    assert fates(reply)["v0-1-n1"] == "stopped: pass-is-full"
    assert first_pass(reply) == {"canary": 2}


def test_batch_work_of_an_earlier_version_is_forgotten():
    job = shop(2, kind="batch", count=1)
    allocations = [allocation(0, status="complete"), allocation(0, 1, status="complete")]
    reply = submit(job, [shop(kind="batch", count=1), job], allocations, withheld=[0])
    assert (fates(reply), first_pass(reply)) == ({"v1-0-n1": "untouched: ended"}, {})


def test_imagined_allocations_cost_nothing_however_many():
    count = 2**31 - 1
    current = stored(shop(), 0)
    current["TaskGroups"][0]["Count"] = count
    got = group(plan(json.dumps(current), shop(2)), "web")
    assert got.first_pass == pb.Counts(stop=count - 3, destructive=1, ignore=2)
    assert not got.allocations


@pytest.mark.parametrize(
    ("field", "text", "said"),
    [
        ("versions_json", '{"Versions": []}', "versions_json: expected `array`, got `object`"),
        (
            "versions_json",
            '[{"ID": "shop"}]',
            "versions_json[0]: object missing required field",
        ),
        ("nodes_json", '[{"ID": "a", "Datacenter": 1}]', "nodes_json[0].Datacenter: expected"),
        ("jobs_json", '[{"ID": "a", "Priority": "x"}]', "jobs_json[0].Priority: expected"),
        ("deployment_json", "{", "deployment_json: invalid JSON"),
        ("deployment_json", json.dumps(deployment(0) | {"JobID": "other"}), "not a deployment of"),
    ],
)
def test_a_bad_reply_is_refused_by_name(field, text, said):
    with pytest.raises(InvalidInputError) as refusal:
        plan(shop(), shop(), cluster=Cluster(allocations_json="[]", **{field: text}))
    assert said in refusal.value.diagnostics[0].message
