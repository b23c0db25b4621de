"""What a plan for nodes says beyond its counts: outages, data, findings, and what to run."""

import pytest

from meshplan import InvalidInputError
from meshplan.v1.conclusion_pb2 import CONCLUSION_FAIL, CONCLUSION_INCOMPLETE, CONCLUSION_PASS
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan.v1.fit_pb2 import FIT_VERDICT_BLOCKS
from meshplan_server.api.methods import plan_nodes
from tests.drains.sites import Site, codes, group, job, service

CALLS_SHOP = (
    'template {\ndestination = "local/a"\ndata = "{{ range nomadService \\"shop\\" }}{{ end }}"\n}'
)
VOLUME = 'volume "data" {\ntype = "host"\nsource = "pg"\n%s\n}'


def caller():
    return job("blog", memory=10).replace('driver = "docker"', f'driver = "docker"\n{CALLS_SHOP}')


def outages(found):
    return [(a.service, a.lasts, [one.job.id for one in a.callers]) for a in found.outages]


def commands(reply):
    return [step.command for step in reply.runbook if step.command]


def test_a_drain_that_harms_nothing_is_quiet_and_gives_its_command():
    reply = Site(1024, 1024).run(job(count=2, more=service("shop")), on=[0, 1]).plan(drain=[0])
    assert (reply.conclusion, codes(reply), list(reply.not_checked)) == (CONCLUSION_PASS, [], [])
    assert commands(reply) == ["nomad node drain -enable -yes id-0"]


def test_the_later_nodes_take_no_successor_while_the_first_drains():
    reply = Site(1024, 1024, 1024).plan(drain=[0, 1], ignore_system=True)
    assert commands(reply) == [
        "nomad node eligibility -disable id-1",
        "nomad node drain -enable -yes -ignore-system id-0",
        "nomad node drain -enable -yes -ignore-system id-1",
    ]


def test_a_service_that_ends_short_fails_and_gets_a_command_only_once_that_is_accepted():
    site = Site(1024, 256).run(job(count=2), on=[0, 1])
    reply = site.plan(drain=[0])
    assert (reply.conclusion, commands(reply)) == (CONCLUSION_FAIL, [])
    accepted = {"code": "displaced-group-ends-short", "job": "shop", "reason": "it is a test"}
    reply = site.plan(drain=[0], suppressions=[accepted])
    assert (reply.conclusion, len(commands(reply))) == (CONCLUSION_PASS, 1)


def test_batch_work_that_ends_short_is_a_warning_with_the_command_that_starts_it_anew():
    reply = Site(1024, 1024).run(job(kind="batch"), on=[0]).plan(drain=[0])
    assert (reply.conclusion, reply.findings[0].finding.severity) == (
        CONCLUSION_PASS,
        SEVERITY_WARNING,
    )
    assert commands(reply)[-1] == "nomad job eval -namespace=default shop"


@pytest.mark.parametrize(("memory", "lasts"), [(1024, False), (100, True)])
def test_a_service_of_one_goes_down_for_its_callers(memory, lasts):
    site = Site(1024, memory).run(job(more=service("shop")), on=[0]).run(caller(), on=[1])
    reply = site.plan(drain=[0])
    assert outages(group(reply)) == [("shop", lasts, ["blog"])]
    [found] = [one for one in reply.findings if one.finding.code == "displaced-service-goes-down"]
    assert [one.id for one in found.related_jobs] == ["blog"]


@pytest.mark.parametrize(("others", "want"), [([1], []), ([], [("shop", False, ["blog"])])])
def test_another_job_keeps_the_service_up_only_if_it_runs(others, want):
    site = Site(1024, 1024).run(job(more=service("shop")), on=[0]).run(caller(), on=[1])
    site.run(job("twin", more=service("shop")), on=others)
    assert outages(group(site.plan(drain=[0]))) == want


@pytest.mark.parametrize(
    ("written", "change", "kinds"),
    [
        ({"more": "ephemeral_disk {\nsticky = true\n}"}, "drain", ["ephemeral_disk"]),
        ({"more": "ephemeral_disk {\nmigrate = true\n}"}, "drain", []),
        ({"more": "ephemeral_disk {\nmigrate = true\n}"}, "lose", ["ephemeral_disk"]),
        ({"more": VOLUME % ""}, "drain", ["host_volume"]),
        ({"more": VOLUME % "read_only = true"}, "drain", []),
        ({"more": VOLUME % "", "kind": "system"}, "drain", []),
        ({"config": 'volumes = ["/srv/pg:/data"]'}, "lose", ["mount"]),
        ({}, "lose", []),
    ],
)
def test_the_data_that_stays_behind(written, change, kinds):
    site = Site(1024, 1024).run(job(**written), on=[0])
    for node in site.nodes:
        node["HostVolumes"] = {"pg": {}}
    reply = site.plan(**{change: [0]})
    assert [one.kind for one in group(reply).data_left_behind] == kinds
    assert ("displaced-data-stays-behind" in codes(reply)) == bool(kinds)


def test_paused_scheduling_fails_the_plan():
    site = Site(1024, 1024).run(job(count=2), on=[0, 1])
    site.scheduler["PauseEvalBroker"] = True
    reply = site.plan(drain=[0])
    assert (reply.conclusion, codes(reply)) == (CONCLUSION_FAIL, ["displaced-while-paused"])


@pytest.mark.parametrize(
    ("lacking", "code"), [("jobs", "job-not-read"), ("whole", "fit-not-known")]
)
def test_a_plan_that_may_miss_an_allocation_is_incomplete(lacking, code):
    request = Site(1024, 1024).run(job(count=2), on=[0, 1]).request(drain=[0])
    if lacking == "jobs":
        request.ClearField("jobs")
    request.cluster.whole_cluster = lacking != "whole"
    reply = plan_nodes(request)
    assert (reply.conclusion, commands(reply)) == (CONCLUSION_INCOMPLETE, [])
    assert code in [one.code for one in reply.not_checked if one.required]


def test_losing_any_node_lists_those_that_cannot_be_spared_with_what_goes_down():
    site = Site(1024, 700, 300).run(job(memory=800, more=service("shop")), on=[0])
    site.run(job("wiki", 2), on=[1, 2]).run(caller(), on=[2])
    reply = site.plan(lose_any=True)
    assert reply.nodes_tried == 3
    assert [(one.node.name, one.verdict) for one in reply.losses] == [
        ("node-0", FIT_VERDICT_BLOCKS),
        ("node-1", FIT_VERDICT_BLOCKS),
    ]
    assert outages(group(reply.losses[0])) == [("shop", True, ["blog"])]
    assert [(one.job.id, one.finding.severity) for one in reply.findings] == [
        ("shop", SEVERITY_ERROR),
        ("wiki", SEVERITY_ERROR),
    ]


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({}, "invalid-node-change"),
        ({"drain": [0], "lose_any": True}, "invalid-node-change"),
        ({"drain": [0], "lose": [0]}, "invalid-node-change"),
        ({"lose": [0], "ignore_system": True}, "invalid-node-change"),
        ({"lose": [7]}, "no-such-node"),
    ],
)
def test_a_request_that_names_no_clear_change_is_refused(change, code):
    with pytest.raises(InvalidInputError) as raised:
        Site(1024, 1024).plan(**change)
    assert [one.code for one in raised.value.diagnostics] == [code]


@pytest.mark.parametrize(("victim", "listed"), [("service", ["node-0"]), ("batch", [])])
def test_a_node_cannot_be_spared_if_its_successors_evict_a_service(victim, listed):
    site = Site(256, 256).run(job(of_the_job="priority = 80"), on=[0])
    site.run(job("blog", kind=victim), on=[1])
    site.scheduler["PreemptionConfig"] = {"ServiceSchedulerEnabled": True}
    reply = site.plan(lose_any=True)
    assert [one.node.name for one in reply.losses if one.verdict != FIT_VERDICT_BLOCKS] == listed
    assert sum("may evict another service" in one.finding.message for one in reply.findings) == len(
        listed
    )
