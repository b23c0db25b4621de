"""What an audit must not report, and what it must admit that it could not judge."""

import json

import pytest

from meshplan import InvalidInputError
from meshplan.v1 import audit_pb2 as pb
from meshplan_server.audit import audit_registrations
from tests.audit.world import (
    UNKNOWN_SERVICE,
    WEB,
    World,
    assert_clean,
    codes,
    found,
    stored,
)
from tests.lab.consul_stand_in import ConsulStandIn
from tests.support import job_input, replace_once


@pytest.fixture
def world():
    world = World("n1", "n2")
    world.prefix = world.run(WEB)
    world.web = world.services[f"{world.prefix}-group-web-web-http"]
    world.sidecar = world.services[world.web["ID"] + "-sidecar-proxy"]
    return world


def assert_incomplete(reply, *gaps):
    assert (found(reply), codes(reply.gaps)) == ([], set(gaps))
    assert reply.verdict == pb.AUDIT_VERDICT_INCOMPLETE


def test_what_is_not_nomads(world):
    for id_ in ("legacy-db", "legacy-db-sidecar-proxy", "_nomad-client-abc", "_nomad-server-abc"):
        world.plant(id_)
    maintenance = f"_service_maintenance:{world.web['ID']}"
    world.checks[maintenance] = {"CheckID": maintenance, "ServiceID": world.web["ID"]}
    world.config_entries += [{"Kind": "ingress-gateway", "Name": "theirs"}]
    reply = world.audit()
    assert_clean(reply)
    counts = {omission.code: omission.count for omission in reply.passed_over}
    assert counts == {"not-nomads": 4, "config-entry-not-claimed": 1, "versions-not-given": 0}


def test_another_cluster_on_the_same_consul(world):
    world.plant(UNKNOWN_SERVICE, on="their-node")
    reply = world.audit(catalog=True)
    assert_clean(reply)
    assert "other-cluster" in codes(reply.passed_over)

    del world.nodes[1]["Attributes"]  # now "their-node" may be that node's agent
    assert_incomplete(world.audit(catalog=True), "allocation-not-given")


def test_an_agent_that_was_renamed_under_its_node(world):
    world.agents["new-name"], world.agents["n1"] = world.agents["n1"], ConsulStandIn()
    world.dead_agents.add("n1")
    assert_clean(world.audit(catalog=True))


def test_what_consul_fills_in(world):
    world.web["Tags"] = world.web["Tags"][::-1]
    world.web["TaggedAddresses"]["consul-virtual"] = {"Address": "240.0.0.1", "Port": 1}
    world.web |= {"Datacenter": "dc1", "Proxy": {"Mode": "", "Expose": {}}, "Connect": {}}
    proxy = world.sidecar["Proxy"]
    proxy["Mode"], proxy["Config"]["protocol"] = "direct", "http"
    proxy["Expose"] = {"Checks": True, "Paths": [{"Path": "/health", "ParsedFromCheck": True}]}
    proxy["Upstreams"][0] |= {
        "DestinationNamespace": "default",
        "MeshGateway": {"Mode": "local"},
        "Config": {"protocol": "tcp"},
    }
    proxy["Upstreams"].append({"DestinationName": "*", "CentrallyConfigured": True})
    assert_clean(world.audit())


def test_tag_override():
    world = World()
    world.run(replace_once(WEB, "canary_tags =", "enable_tag_override = true\ncanary_tags ="))
    for service in world.services.values():
        if service["Service"] != "worker":
            service["Tags"] = ["primary"]
    assert_clean(world.audit())


def test_a_canary_beside_the_older_version(world):
    newer = stored(replace_once(WEB, '"worker"', '"helper"'), version=1)
    canary = world.run(newer, DeploymentStatus={"Canary": True})
    assert world.services[f"{canary}-group-web-web-http"]["Tags"] == ["canary"]
    assert_clean(world.audit())
    assert world.audit().audited.allocations == 2

    del world.jobs[0]
    assert_incomplete(world.audit(), "version-not-given")


@pytest.mark.parametrize("numbered", [True, False])
def test_a_file_stands_only_for_the_newest_version(world, numbered):
    newer = replace_once(WEB, '"worker"', '"helper"')
    world.run(stored(newer, version=1), DeploymentStatus={"Canary": True})
    world.jobs.clear()
    for allocation in () if numbered else world.allocations:
        del allocation["JobVersion"]
    request = world.request()
    request.jobs.append(job_input(newer))
    reply = audit_registrations(request)
    assert_incomplete(reply, "version-not-given")
    assert list(reply.gaps[0].examples) == [world.allocations[0]["ID"]]


@pytest.mark.parametrize(
    "state",
    [
        pytest.param({"ClientStatus": "pending"}, id="starting"),
        pytest.param({"DesiredStatus": "stop"}, id="stopping"),
        pytest.param({"DesiredStatus": "evict"}, id="preempted"),
        pytest.param({"TaskStates": {"app": {"State": "dead"}}}, id="only poststop tasks left"),
        pytest.param(
            {"TaskStates": {"app": {"State": "running", "Events": [{"Type": "Restart Signaled"}]}}},
            id="restarting",
        ),
    ],
)
def test_an_allocation_in_transition_may_have_its_services_or_not(world, state):
    world.allocations[0] |= state
    assert_clean(world.audit())
    world.services.clear()
    assert_clean(world.audit())
    assert "in-transition" in codes(world.audit().passed_over)


@pytest.mark.parametrize(
    ("state", "held"), [("dead", False), ("pending", False), ("pending", True), ("running", True)]
)
def test_a_task_that_runs_to_completion(state, held):
    setup = """task "setup" {
      driver = "exec"
      lifecycle { hook = "poststart" }
      service { name = "setup" }
    }
    task "app" {"""
    world = World()
    prefix = world.run(replace_once(WEB, 'task "app" {', setup))
    world.allocations[0]["TaskStates"]["setup"]["State"] = state
    if held:
        meta = {"external-source": "nomad"}
        world.plant(f"{prefix}-setup-setup-", Service="setup", Port=0, Meta=meta)
    assert_clean(world.audit())


def test_values_that_only_the_client_knows_fit_anything_in_their_place(world):
    edits = '"worker-${SHARD}"\naddress_mode = "driver"\nport = 80\ntags = ["on-${HOSTNAME}"]'
    world.jobs[0] = stored(replace_once(WEB, '"worker"', edits))
    worker = world.services.pop(f"{world.prefix}-app-worker-")
    worker |= {"Service": "worker-7", "Address": "172.17.0.2", "Port": 80, "Tags": ["on-n1"]}
    id_ = world.plant(f"{world.prefix}-app-worker-7-80")
    world.services[id_] = worker | {"ID": id_}
    assert_clean(world.audit())
    assert "values-not-known" in codes(world.audit().passed_over)

    world.services[id_]["Tags"] = ["off-n1"]
    assert found(world.audit()) == [("not-synced", id_)]


def test_an_agent_answers_only_for_its_own_node(world):
    world.run(WEB, on="n2")
    reply = world.audit()
    assert_clean(reply)
    assert "other-agent" in codes(reply.passed_over)
    assert_incomplete(world.audit(consul={"node_name": ""}), "agent-not-named")


def test_the_wrong_agent_is_not_a_clean_bill(world):
    state = {"node_name": "a-consul-server", "services_json": "{}", "checks_json": "{}"}
    assert_incomplete(world.audit(consul=state), "no-node-in-view")


def test_nodes_that_the_catalog_lacks(world):
    world.run(WEB, on="n2")
    del world.agents["n2"]
    assert_incomplete(world.audit(catalog=True), "node-not-in-catalog")
    world.nodes[1]["Attributes"]["consul.datacenter"] = "dc2"
    assert_clean(world.audit(catalog=True))


def test_jobs_and_allocations_that_were_not_given(world):
    world.plant(UNKNOWN_SERVICE)
    assert found(world.audit()) == [("allocation-gone", UNKNOWN_SERVICE)]
    assert_clean(world.audit(scope=pb.ALLOCATION_SCOPE_CHOSEN))
    world.jobs.clear()
    reply = world.audit(scope=pb.ALLOCATION_SCOPE_UNSPECIFIED)
    assert_incomplete(reply, "allocation-not-given", "job-not-given")


def test_jobs_of_one_name_in_two_namespaces(world):
    other = replace_once(WEB, 'job "web" {', 'job "web" {\nnamespace = "team"')
    world.run(replace_once(other, '"blue"', '"green"'))
    assert_clean(world.audit())


def test_nothing_is_missing_from_a_filtered_answer(world):
    world.services.clear()
    assert_incomplete(world.audit(consul={"filtered": True}), "consul-filtered")


def test_a_consul_namespace_that_was_not_read(world):
    world.jobs[0]["TaskGroups"][0]["Consul"] = {"Namespace": "team"}
    world.services.clear()
    enterprise = {"target": {"enterprise": True}}
    assert_incomplete(world.audit(**enterprise), "namespace-not-read")
    assert_clean(world.audit(consul={"namespace": "other"}, **enterprise))
    assert len(world.audit(consul={"namespace": "*"}, **enterprise).drifts) == 3


def test_parts_that_are_not_given_are_named(world):
    world.checks.clear()
    reply = world.audit(consul={"checks_json": "", "config_entries_json": ""})
    assert_clean(reply)
    assert codes(reply.passed_over) == {
        "checks-not-given",
        "config-entries-not-given",
        "versions-not-given",
    }


def test_stubs_without_resources_leave_ports_unchecked(world):
    del world.allocations[0]["AllocatedResources"]
    assert_incomplete(world.audit(), "ports-not-given")


def nested(depth):
    return {"a": nested(depth - 1)} if depth else {}


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        ({"services_json": "{"}, "services_json: invalid JSON"),
        ({"services_json": '{"a": {"ID": "a"}}'}, "missing required field `Service`"),
        (
            {"services_json": '{"a": {"ID": "a", "Service": "a", "Port": 1e12}}'},
            ".Port: expected `int`",
        ),
        (
            {
                "services_json": json.dumps(
                    {"a": {"ID": "a", "Service": "a", "Proxy": {"Config": nested(90)}}}
                )
            },
            "nested more than",
        ),
        ({"catalog_json": "[]"}, "not both"),
        ({"services_json": ""}, "nothing to audit"),
    ],
)
def test_a_bad_consul_state_is_refused(world, state, cause):
    with pytest.raises(InvalidInputError) as raised:
        world.audit(consul=state)
    assert cause in raised.value.diagnostics[0].message


def test_an_audit_needs_allocations_and_unambiguous_jobs(world):
    request = world.request()
    request.cluster.allocations_json = ""
    with pytest.raises(InvalidInputError, match="without the allocations"):
        audit_registrations(request)
    world.jobs.append(stored(replace_once(WEB, '"blue"', '"green"')))
    with pytest.raises(InvalidInputError, match="given twice"):
        world.audit()
