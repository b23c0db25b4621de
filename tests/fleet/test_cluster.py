"""PlanFleet with one cluster for all its jobs."""

import pytest

from meshplan import InvalidInputError
from meshplan.v1 import fleet_pb2 as pb
from meshplan.v1.fit_pb2 import FIT_VERDICT_BLOCKS, FIT_VERDICT_FITS
from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.plan_service_pb2 import PlanFleetRequest
from meshplan.v1.unread_pb2 import FACT_NODES, FACT_VERSIONS, Unread
from meshplan_server.cluster import ClusterState, decoding
from meshplan_server.fleet import plan_fleet
from tests.fit.clusters import allocation, cluster, group, job, node
from tests.fleet.jobs import API, merged
from tests.support import job_input

ONE_NODE = cluster([node(0)], [allocation(0, of="a"), allocation(0, of="b")])


def plan(shared, *files):
    requests = [PlanFleetRequest(options=pb.FleetOptions(cluster=shared))]
    return merged(plan_fleet(requests + [PlanFleetRequest(file=one) for one in files]))


def edit(name, own=None, more="", **new):
    old, new = (job(one, name=name) for one in (group(), group(more=more, **new)))
    return pb.FleetFile(current=job_input(old), desired=job_input(new), cluster=own)


def verdicts(reply):
    return [one.plan.groups[0].fit.verdict for one in reply.jobs]


def test_each_job_finds_its_allocations_in_the_cluster_which_is_read_once(monkeypatch):
    read, original = [], decoding.listed
    monkeypatch.setattr(decoding, "listed", lambda *args: read.append(args[1]) or original(*args))
    reply = plan(ONE_NODE, edit("a", memory=744), edit("b", memory=745))
    assert verdicts(reply) == [FIT_VERDICT_FITS, FIT_VERDICT_BLOCKS]
    assert (read.count("nodes_json"), read.count("allocations_json")) == (1, 1)


def test_a_file_with_nodes_of_its_own_is_on_another_cluster():
    own = cluster([node(0, 2000)], [allocation(0, of="b")])
    reply = plan(ONE_NODE, edit("a", memory=744), edit("b", own, memory=2000))
    assert (verdicts(reply), list(reply.findings)) == ([FIT_VERDICT_FITS] * 2, [])


@pytest.mark.parametrize(
    ("change", "resource"),
    [
        ({"memory": 600}, "memory"),
        ({"resources": "cpu = 5000"}, "CPU"),
        ({"more": 'network {\nport "p" { static = 80 }\n}'}, "ports"),
    ],
)
def test_the_resource_that_runs_out_is_named(change, resource):
    [found] = plan(ONE_NODE, edit("a", **change), edit("b", **change)).findings
    assert found.finding.message.endswith(f"together they run out of {resource}")
    assert (found.job.id, [one.id for one in found.related_jobs]) == ("b", ["a"])


def test_a_canary_that_only_waits_for_another_jobs_promotion_is_no_shortage():
    files = [edit(name, more="update { canary = 1 }", memory=300) for name in "ab"]
    reply = plan(ONE_NODE, *files)
    assert (verdicts(reply), list(reply.findings)) == ([FIT_VERDICT_FITS] * 2, [])


def test_variants_of_one_job_do_not_crowd_each_other():
    files = [edit("a", memory=memory) for memory in (600, 700)]
    for file in files:
        file.apart = True
    assert not plan(ONE_NODE, *files).findings


def test_a_bad_cluster_fails_the_call_and_not_each_job():
    with pytest.raises(InvalidInputError, match="nodes_json"):
        plan(Cluster(nodes_json="{"), edit("a"))


def test_an_unmanaged_job_is_never_stopped_and_never_a_failure():
    files = [pb.FleetFile(current=job_input(text), unmanaged=True) for text in (API, "{")]
    summary = plan(ONE_NODE, *files).summary
    assert (summary.unmanaged, summary.removed, summary.invalid) == (2, 0, 0)
    assert "incomplete-mesh" in [one.code for one in summary.assumptions]
    with pytest.raises(InvalidInputError, match="unmanaged"):
        plan(ONE_NODE, pb.FleetFile(desired=job_input(API), unmanaged=True))


def test_a_job_has_the_age_of_the_shared_cluster_and_what_either_left_unread():
    nodes, versions = Unread(fact=FACT_NODES), Unread(fact=FACT_VERSIONS)
    shared = ClusterState(Cluster(unread=[nodes], age={"seconds": 3}))
    own = shared.for_job(Cluster(unread=[versions]))
    assert (own.unread, own.age, shared.unread) == ([nodes, versions], 3 * 10**9, [nodes])
    assert ClusterState(Cluster()).age is None


def with_priority(name, priority, **of_the_group):
    return job_input(job(group(**of_the_group), name=name, more=f"priority = {priority}"))


def preempting(*allocations, **priorities):
    stubs = [
        {"ID": name, "Namespace": "default", "Priority": at} for name, at in priorities.items()
    ]
    scheduler = {"PreemptionConfig": {"ServiceSchedulerEnabled": True}}
    return cluster([node(0)], allocations, scheduler=scheduler, jobs=stubs)


def test_what_a_job_has_given_up_is_not_evicted_too():
    """The low job has moved to another port by the time the high one needs its room."""
    port = 'network {{\nport "http" {{ static = {} }}\n}}'.format
    old, new = (with_priority("low", 20, memory=400, more=port(number)) for number in (80, 81))
    reply = plan(
        preempting(allocation(0, memory=400, of="low", port=80), low=20),
        pb.FleetFile(current=old, desired=new),
        pb.FleetFile(desired=with_priority("zhigh", 70, memory=700)),
    )
    assert (verdicts(reply), list(reply.findings)) == ([FIT_VERDICT_FITS] * 2, [])


@pytest.mark.parametrize(("priority_of_middle", "is_short"), [(65, True), (20, False)])
def test_only_what_lower_jobs_hold_by_then_can_be_evicted(priority_of_middle, is_short):
    """The middle job takes the room that the low one leaves, and the high one needs 700 MB."""
    old, new = (with_priority("low", 20, memory=memory) for memory in (500, 100))
    reply = plan(
        preempting(allocation(0, memory=500, of="low"), low=20),
        pb.FleetFile(current=old, desired=new),
        pb.FleetFile(desired=with_priority("middle", priority_of_middle, memory=500)),
        pb.FleetFile(desired=with_priority("zhigh", 70, memory=700)),
    )
    assert verdicts(reply) == [FIT_VERDICT_FITS] * 3
    assert [one.finding.code for one in reply.findings] == ["no-room-together"] * is_short
