"""Each allocation's fate in a system or sysbatch job, and whether a node qualifies."""

import pytest

from meshplan.v1 import plan_pb2 as pb
from meshplan.v1.fit_pb2 import FIT_VERDICT_BLOCKS, FIT_VERDICT_UNSPECIFIED
from meshplan_server.cluster.operators import holds
from tests.plan.states import alarms, allocation, deployment, fates, first_pass, node, shop, submit
from tests.support import group

NAMES = ("n1", "n2", "n3")
NODES = [node(name) for name in NAMES]
ON_EACH = [allocation(0, node=name) for name in NAMES]


def system(image=1, **fields):
    return shop(image, kind="system", **fields)


@pytest.mark.parametrize(
    ("version", "fate", "warned"),
    [("1.11.3", "stopped: node-ineligible", True), ("1.9.7", "untouched: node-ineligible", False)],
)
def test_a_new_version_and_an_ineligible_node(version, fate, warned):
    nodes = [node("n1", SchedulingEligibility="ineligible"), *NODES[1:]]
    reply = submit(system(tag="b"), [system()], ON_EACH, nodes=nodes, version=version)
    assert fates(reply)["v0-0-n1"] == fate
    assert alarms(reply) == ["node-loses-system-allocation"] * warned
    assert '"n1"' in reply.findings[0].message


def test_an_unchanged_file_spares_an_ineligible_node():
    nodes = [node("n1", SchedulingEligibility="ineligible"), *NODES[1:]]
    reply = submit(system(), [system()], ON_EACH, nodes=nodes)
    assert (first_pass(reply), list(reply.findings)) == ({}, [])


def test_a_stop_is_warned_of_once_whether_or_not_the_edit_asked_for_it():
    rack = 'constraint {\nattribute = "${meta.rack}"\noperator = "!="\nvalue = "old"\n}'
    nodes = [node("n1", Meta={"rack": "old"}), *NODES[1:]]
    asked = submit(system(job=rack), [system()], ON_EACH, nodes=nodes)
    unasked = submit(system(job=rack, tag="b"), [system(job=rack)], ON_EACH, nodes=nodes)
    assert first_pass(asked) == first_pass(unasked) == {"in_place": 2, "stop": 1}
    assert (alarms(asked), alarms(unasked)) == (["fewer-nodes"], ["node-loses-system-allocation"])


def test_any_submission_places_where_one_has_failed_or_a_node_is_new():
    allocations = [allocation(0, status="failed"), ON_EACH[1]]
    reply = submit(system(), [system()], allocations, nodes=NODES)
    assert first_pass(reply) == {"place": 2}
    assert fates(reply)["v0-0-n1"] == "rescheduled: runs-again"


def test_a_node_whose_record_leaves_it_open_is_judged_by_where_the_job_runs():
    stubs = [{"ID": name, "Datacenter": "dc1"} for name in NAMES]
    reply = submit(system(), [system()], ON_EACH[:2], nodes=stubs)
    assert first_pass(reply) == {}
    assert "other-nodes-do-not-qualify" in [one.code for one in reply.assumptions]


def test_a_driver_that_a_stub_does_not_list_is_unknown_to_the_fates_and_to_the_fit():
    stub = {key: value for key, value in node("n1").items() if key not in ("Attributes", "Meta")}
    before, after = (shop(tag=tag, count=1).replace('"docker"', '"podman"') for tag in "ab")
    reply = submit(after, [before], [allocation(0)], nodes=[stub])
    assert fates(reply) == {"v0-0-n1": "in_place: new-version"}
    assert group(reply, "web").fit.verdict == FIT_VERDICT_UNSPECIFIED
    in_full = submit(after, [before], [allocation(0)], nodes=[node("n1")])
    assert fates(in_full) == {"v0-0-n1": "replaced: node-infeasible"}
    assert group(in_full, "web").fit.verdict == FIT_VERDICT_BLOCKS


def test_a_system_job_is_not_counted_on_a_node_that_lacks_its_network_mode():
    job = system(inside='network { mode = "cni/overlay" }')
    host_only = node("n2", NodeResources={"Networks": [{"Mode": "host"}]})
    with_overlay = node("n3", NodeResources={"Networks": [{"Mode": "cni/overlay"}]})
    reply = submit(job, [job], ON_EACH[:1], nodes=[NODES[0], host_only, with_overlay])
    assert first_pass(reply) == {"place": 1}


def test_which_node_goes_first_is_left_to_chance():
    entries = group(submit(system(2), [system()], ON_EACH, nodes=NODES), "web").allocations
    assert [(len(one.ids), one.first_pass, one.by_chance) for one in entries] == [
        (1, True, True),
        (2, False, True),
    ]


@pytest.mark.parametrize("status", ["failed", "cancelled"])
def test_after_a_deployment_that_ended_badly_a_rollout_stops_at_one_batch(status):
    reply = submit(system(2), [system()], ON_EACH, nodes=NODES, latest=deployment(0, status))
    told = ["replaced: tasks-changed", *["untouched: no-new-deployment"] * 2]
    assert sorted(fates(reply).values()) == told
    assert alarms(reply) == ["deployment-blocks-rollout"]
    assert reply.standing.effect == pb.DEPLOYMENT_EFFECT_CONTINUES


@pytest.mark.parametrize(("edit", "again"), [({}, 0), ({"tag": "b"}, 0), ({"image": 2}, 2)])
def test_sysbatch_work_runs_again_only_after_an_edit_that_replaces(edit, again):
    ended = [allocation(0, status="complete"), allocation(0, node="n2", status="failed")]
    reply = submit(shop(kind="sysbatch", **edit), [shop(kind="sysbatch")], ended, nodes=NODES[:2])
    assert group(reply, "web").first_pass.place == again
    assert alarms(reply) == ["finished-work-runs-again" if again else "failed-allocation-stays"]


@pytest.mark.parametrize(
    ("left", "operator", "right", "expected"),
    [
        ("10", "=", "10.0", False),
        (None, "!=", "x", True),
        (None, "!=", None, False),
        ("", "is_set", "", True),
        (None, "is_not_set", "", True),
        (None, "<", "1", False),
        ("9", "<", "10", True),
        ("9.5", "<", "10", True),
        ("1.2.3", "<", "1.10.0", False),
        ("linux-6", "regexp", r"x-\d", True),
        ("a, b,c", "set_contains", "c,b", True),
        ("a,b", "set_contains", "a,d", False),
        ("a,b", "set_contains_any", "a,d", True),
        ("v1.6", "semver", ">= 0.4.0, < 2", True),
        ("1.7.0-beta.1", "semver", ">= 1.7.0-a", True),
        ("1.7.0-beta.1", "semver", ">= 1.7.0", False),
        ("6.1.0-18-amd64", "semver", ">= 5.10", True),
        ("6.1.0-18-amd64", "version", ">= 5.10", False),
        ("1.9.7+ent", "version", "~> 1.8", True),
        ("1.9.7", "version", "~> 1.8.0", False),
        ("linux", "version", ">= 1", False),
    ],
)
def test_a_constraint(left, operator, right, expected):
    assert holds(operator, left, right) is expected
