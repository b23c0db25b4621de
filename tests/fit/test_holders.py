"""Ports and host volumes that something else holds."""

import json

import pytest

from tests.fit.clusters import allocation, cluster, group, job, node
from tests.fit.test_answers import BLOCKS, DEPENDS, FITS, PORT, UNKNOWN
from tests.support import plan

ALONE, SHARED = "single-node-single-writer", "single-node-multi-writer"


def volume(more=""):
    return f'volume "data" {{\ntype = "host"\nsource = "data"\n{more}\n}}'


def mode(name):
    return volume(f'access_mode = "{name}"\nattachment_mode = "file-system"')


def with_dynamic_volumes(count, users=(), modes=(ALONE, SHARED)):
    nodes = [node(n, HostVolumes={"data": {"ID": f"v{n}"}}) for n in range(count)]
    offered = [{"AccessMode": one, "AttachmentMode": "file-system"} for one in modes]
    volumes = [
        {"ID": f"v{n}", "State": "ready", "RequestedCapabilities": offered, "Allocations": users}
        for n in range(count)
    ]
    return cluster(nodes, users, host_volumes=volumes)


def verdicts(text, given, **fields):
    return [one.fit.verdict for one in plan(None, text, cluster=given, **fields).groups]


@pytest.mark.parametrize(
    ("first", "second", "nodes", "verdict"),
    [
        (ALONE, ALONE, 1, DEPENDS),
        (ALONE, SHARED, 1, DEPENDS),
        (SHARED, SHARED, 1, FITS),
        (ALONE, ALONE, 2, FITS),
        (ALONE, SHARED, 2, FITS),
    ],
)
def test_a_single_writer_shares_its_volume_with_no_other_group(first, second, nodes, verdict):
    text = job(group("a", more=mode(first)), group("b", more=mode(second)))
    assert verdicts(text, with_dynamic_volumes(nodes)) == [verdict] * 2


@pytest.mark.parametrize(("more", "verdict"), [("", BLOCKS), ("read_only = true", DEPENDS)])
def test_only_a_writer_certainly_keeps_a_single_writer_out(more, verdict):
    asked = volume(f'access_mode = "{ALONE}"\nattachment_mode = "file-system"\n{more}')
    assert verdicts(job(group(count=2, more=asked)), with_dynamic_volumes(1)) == [verdict]


@pytest.mark.parametrize(
    ("asked", "offered", "verdict"),
    [(ALONE, [ALONE], BLOCKS), (SHARED, [SHARED], FITS), (SHARED, [ALONE, SHARED], UNKNOWN)],
)
def test_another_job_uses_the_volume(asked, offered, verdict):
    given = with_dynamic_volumes(1, [allocation(0, of="other")], offered)
    assert verdicts(job(group(more=mode(asked))), given) == [verdict]


@pytest.mark.parametrize(("version", "other_group"), [("1.11.3", DEPENDS), ("2.0.4", FITS)])
def test_a_static_host_volume_cannot_be_sticky(version, other_group):
    text = job(group("a", more=volume("sticky = true")), group("b"))
    given = cluster([node(0, HostVolumes={"data": {}})])
    assert verdicts(text, given, version=version) == [BLOCKS, other_group]


@pytest.mark.parametrize(("version", "other_group"), [("1.11.3", DEPENDS), ("2.0.4", FITS)])
def test_a_pass_that_fails_updates_nothing_in_place(version, other_group):
    new = job(group("a", more=volume("sticky = true")), group("b"))
    given = cluster([node(0, HostVolumes={"data": {}})], [allocation(0, name="b")])
    reply = plan(job(group("b")), new, cluster=given, version=version)
    assert {one.name: one.fit.verdict for one in reply.groups} == {"a": BLOCKS, "b": other_group}


@pytest.mark.parametrize("kind", ["service", "system"])
@pytest.mark.parametrize(
    ("load", "reserved", "reason"),
    [
        ([allocation(0, of="proxy", port=80)], "", 'port 80 is taken by job "proxy"'),
        (
            [allocation(0, port=80) | {"Namespace": "test"}],
            "",
            'port 80 is taken by job "shop" in namespace "test"',
        ),
        ([], "22,80-90", "port 80 is reserved by the client"),
    ],
)
def test_a_port_clash_names_the_holder(kind, load, reserved, reason):
    record = node(0, ReservedResources={"Networks": {"ReservedHostPorts": reserved}})
    fit = (
        plan(None, job(group(more=PORT), kind=kind), cluster=cluster([record], load)).groups[0].fit
    )
    assert [one.message for one in fit.ruled_out] == [reason]


@pytest.mark.parametrize(
    ("changed", "verdict"), [({"State": "absent"}, BLOCKS), ({"AccessMode": SHARED}, FITS)]
)
def test_what_the_reader_adds_to_a_volume(changed, verdict):
    given = with_dynamic_volumes(1, [allocation(0, of="other")])
    given.host_volumes_json = json.dumps([json.loads(given.host_volumes_json)[0] | changed])
    assert verdicts(job(group(more=mode(SHARED))), given) == [verdict]


@pytest.mark.parametrize(
    ("running", "version", "verdict"),
    [
        pytest.param([allocation(0, memory=400)], "1.11.3", FITS, id="it grows where it is"),
        pytest.param(
            [allocation(0, memory=400), allocation(0, memory=600, of="other")],
            "1.11.3",
            BLOCKS,
            id="it may not move to the empty node",
        ),
        pytest.param(
            [allocation(0, memory=400), allocation(0, memory=600, of="other")],
            "1.11.2",
            UNKNOWN,
            id="an earlier release may move it",
        ),
    ],
)
def test_a_successor_is_bound_to_the_sticky_volume_of_its_predecessor(running, version, verdict):
    given = with_dynamic_volumes(2, modes=["single-node-writer"])
    given.allocations_json = json.dumps(running)
    old, new = (job(group(more=volume("sticky = true"), memory=memory)) for memory in (400, 500))
    assert plan(old, new, cluster=given, version=version).groups[0].fit.verdict == verdict


def test_the_claims_of_one_group_may_bind_another():
    sticky, given = volume("sticky = true"), with_dynamic_volumes(2, modes=["single-node-writer"])
    given.allocations_json = json.dumps([allocation(0, name="a")])
    old, new = job(group("a", more=sticky)), job(group("a", more=sticky), group("b", more=sticky))
    assert plan(old, new, cluster=given).groups[1].fit.verdict == DEPENDS


@pytest.mark.parametrize(("asked", "verdict"), [(ALONE, DEPENDS), (SHARED, FITS)])
def test_a_system_job_is_passed_over_while_its_single_writer_stops(asked, verdict):
    old, new = (job(group(more=mode(asked), image=one), kind="system") for one in ("a", "b"))
    running = [allocation(0), allocation(0) | {"ID": "earlier", "DesiredStatus": "stop"}]
    [web] = plan(old, new, cluster=with_dynamic_volumes(1, running)).groups
    assert web.fit.verdict == verdict
