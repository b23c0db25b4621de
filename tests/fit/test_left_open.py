"""Ends and fates that rest on a drain's pace, or on the order in which Nomad tries nodes."""

import json

import pytest

from meshplan.v1 import plan_pb2 as pb
from meshplan_server.render import words
from tests.fit.clusters import allocation, cluster, group, job, node
from tests.fit.test_answers import DEPENDS, FITS
from tests.fit.test_unsettled import of_version, stored
from tests.support import plan

EDITED = 'constraint {\nattribute = "${attr.cpu.arch}"\nvalue = "amd64"\n}'
SICK = {"docker": {"Detected": True, "Healthy": False}}


@pytest.mark.parametrize(
    ("kind", "spare", "verdict"),
    [
        pytest.param("service", 512, DEPENDS, id="updated in place"),
        pytest.param("service", 768, FITS, id="there is room for it too"),
        pytest.param("batch", 512, FITS, id="batch work is left to finish"),
    ],
)
def test_what_stays_on_a_draining_node_needs_room_too(kind, spare, verdict):
    old, new = job(group(count=2), kind=kind), job(group(count=3, more=EDITED), kind=kind)
    nodes = [node(0, DrainStrategy={}), node(1, spare)]
    reply = plan(old, new, cluster=cluster(nodes, [allocation(0, 0), allocation(1, 1)]))
    fit = reply.groups[0].fit
    assert fit.verdict == verdict
    assert any("a drain that is under way" in one for one in fit.reasons) == (verdict == DEPENDS)


def test_a_migration_competes_with_another_group():
    nodes = [node(0, DrainStrategy={}), node(1, 256)]
    reply = plan(job(group()), job(group(), group("new")), cluster=cluster(nodes, [allocation(0)]))
    assert [one.fit.verdict for one in reply.groups] == [DEPENDS, DEPENDS]


def reasons(reply):
    """The reason for each allocation's fate, in the order of their IDs."""
    entries = reply.groups[0].allocations
    assert all(
        (one.fate == pb.FATE_UNKNOWN) == (one.reason in ("class-decides", "may-be-woken"))
        for one in entries
    )
    return [why for _, why in sorted((id, one.reason) for one in entries for id in one.ids)]


@pytest.mark.parametrize(
    ("classes", "told", "headline"),
    [
        ("aab", ["class-decides"] * 2, "2 UNKNOWN"),
        ("abb", ["new-version", "node-infeasible"], "replace 1, update 1 in place"),
    ],
)
def test_a_node_answers_for_its_class_in_an_update_in_place(classes, told, headline):
    nodes = [node(number, ComputedClass=name) for number, name in enumerate(classes)]
    nodes[1]["Drivers"] = SICK
    given = cluster(nodes, [allocation(0, 0), allocation(1, 1)])
    reply = plan(job(group(count=2)), job(group(count=2, more=EDITED)), cluster=given)
    assert (reasons(reply), words.verdict(reply.groups[0])) == (told, headline)


@pytest.mark.parametrize(("memory", "reason"), [(1000, "no-new-deployment"), (300, "may-be-woken")])
def test_a_node_that_lacks_room_may_take_a_system_job_past_its_one_batch(memory, reason):
    update = "update { max_parallel = 1 }"
    old, new = (job(group(more=update, memory=m), kind="system") for m in (256, 400))
    given = cluster(
        [node(0), node(1), node(2, memory)],
        [of_version(0, allocation(number)) for number in range(3)],
        deployment={"ID": "d", "JobVersion": 0, "Status": "failed", "TaskGroups": {"web": {}}},
    )
    reply = plan(json.dumps(stored(old)), new, cluster=given)
    assert sorted(reasons(reply)) == [reason, reason, "tasks-changed"]
