"""Fetching the job that a plan is against, and all that can go wrong on the way."""

import json
import stat
from dataclasses import replace

import httpx
import pytest

from meshplan.v1 import unread_pb2 as pb
from meshplan.v1.input_pb2 import Target
from meshplan.v1.job_pb2 import Job
from meshplan_server.cluster import facts
from meshplan_server.cluster.requests import NODE_POOLS
from meshplan_server.reader.errors import ReadError
from meshplan_server.reader.reading import read_cluster
from tests.audit.world import WEB, World, stored
from tests.live.cluster import NOMAD_TOKEN, Cluster, json_reply, refusal, settings, status
from tests.support import plan

JOB = "/v1/job/web"


@pytest.fixture
def cluster():
    world = World()
    world.run(WEB)
    cluster = Cluster(world.replies())
    cluster.nomad[f"{JOB}/allocations"] = world.allocations
    scheduler = {"PreemptionConfig": {}, "PauseEvalBroker": False}
    cluster.nomad["/v1/operator/scheduler/configuration"] = scheduler
    return cluster


def fetch(cluster, job=(), target=None, variables=(), **fields):
    jobs = [Job(**{"id": "web"} | dict(job))]
    return read_cluster(settings(cluster, variables, **fields), target or Target(), jobs)


def failure(cluster, **options):
    with pytest.raises(ReadError) as raised:
        fetch(cluster, **options)
    assert NOMAD_TOKEN not in str(raised.value)
    return str(raised.value)


def missing(cluster):
    return {entry.fact: entry.cause for entry in cluster.unread}


def members(*builds, region="global"):
    servers = [{"Status": "alive", "Tags": {"region": region, "build": b}} for b in builds]
    others = [
        {"Status": "alive", "Tags": {"region": "elsewhere", "build": "1.7.0"}},
        {"Status": "left", "Tags": {"region": region, "build": "1.7.0"}},
    ]
    return {"ServerRegion": region, "Members": servers + others}


def test_an_unchanged_file_plans_as_unchanged(cluster):
    running = fetch(cluster)
    running.inventory.write_into(running.cluster)
    reply = plan(
        running.jobs[0].stored.as_input(), WEB, target=running.target, cluster=running.cluster
    )
    assert (list(reply.changes), reply.groups[0].first_pass.ignore) == ([], 1)
    assert json.loads(running.cluster.nodes_json)[0]["Name"] == "n1"
    assert {request.headers["X-Nomad-Token"] for request in cluster.requests} == {NOMAD_TOKEN}


@pytest.mark.parametrize("name", ["namespace", "region"])
@pytest.mark.parametrize("winner", ["file", "flag", "variable"])
def test_the_file_wins_over_the_flag_and_that_over_the_variable(cluster, name, winner):
    target = Target(**{name: "flag"} if winner != "variable" else {})
    job = {name: "file"} if winner == "file" else {}
    running = fetch(cluster, job, target, variables={f"NOMAD_{name.upper()}": "variable"})
    assert getattr(running.target, name) == cluster.asked(JOB)[0].url.params[name] == winner


def test_global_means_the_agents_region(cluster):
    cluster.nomad[JOB]["Region"] = "eu"
    cluster.nomad["/v1/agent/members"] = refusal
    assert fetch(cluster, job={"region": "global"}).target.region == "eu"
    assert "region" not in cluster.asked(JOB)[0].url.params


def test_the_version_is_that_of_the_regions_oldest_server(cluster):
    cluster.nomad["/v1/agent/members"] = members("1.10.1+ent", "1.9.7+ent")
    target = fetch(cluster).target
    assert (target.nomad_version, target.enterprise) == ("1.9.7", True)
    assert fetch(cluster, target=Target(nomad_version="1.8.0")).target.nomad_version == "1.8.0"


def test_a_configured_version_that_is_not_the_servers_is_warned_of(site, shell):
    shell.write({"meshplan.toml": 'target = { nomad_version = "1.8.0" }', "web.hcl": WEB})
    assert "1.8.0, as configured, but the servers run 1.11.3" in shell.run("plan web.hcl").err


def test_a_version_that_cannot_be_read_is_missing_unless_it_is_given(cluster):
    cluster.nomad["/v1/agent/members"] = cluster.nomad["/v1/nodes"] = refusal
    running = fetch(cluster)
    assert (running.target.nomad_version, running.cluster.nodes_json) == ("", "")
    assert missing(running.cluster)[pb.FACT_SERVERS] == pb.UNREAD_CAUSE_REFUSED
    given = fetch(cluster, target=Target(nomad_version="1.9.7"))
    assert pb.FACT_SERVERS not in missing(given.cluster)


@pytest.mark.parametrize(
    ("is_server", "region", "trusted"),
    [(True, "global", True), (False, "global", False), (True, "elsewhere", False)],
)
def test_settings_are_taken_only_from_a_server_of_the_region(cluster, is_server, region, trusted):
    config = {
        "Region": region,
        "Server": {"Enabled": is_server, "JobDefaultPriority": 60},
        "Consuls": [{"ServiceIdentity": {"Audience": ["consul.io"], "TTL": 10**9}}],
        "Vaults": [{"DefaultIdentity": None}],
    }
    cluster.nomad["/v1/agent/self"] = {"config": config}
    target = fetch(cluster).target
    assert (target.HasField("identities"), target.default_priority) == (trusted, 60 * trusted)
    assert target.identities.consul_service.ttl.seconds == trusted
    assert not target.identities.HasField("vault")


def test_only_nomads_own_404_makes_a_job_new(cluster):
    cluster.nomad[JOB] = status(404, "job not found")
    assert fetch(cluster).jobs[0].stored is None
    cluster.nomad[JOB] = status(404, "<h1>Not Found</h1>")
    assert "is NOMAD_ADDR the address of its HTTP API?" in failure(cluster)


def test_a_jobs_id_stays_one_step_of_the_path(cluster):
    failure(cluster, job={"id": "../a?b#c"})
    assert cluster.requests[-1].url.raw_path.startswith(b"/v1/job/..%2Fa%3Fb%23c?")


def raising(error):
    def answer(_):
        raise error

    return answer


@pytest.mark.parametrize(
    ("answer", "attempts", "message"),
    [
        (refusal, 1, "the token in NOMAD_TOKEN must be valid and have the read-job capability"),
        (status(500, f"rpc error: ACL token not found: {NOMAD_TOKEN}"), 1, "refused GET"),
        (status(500, "No cluster leader"), 3, "(500: No cluster leader)"),
        (status(302, headers={"Location": "http://consul/"}), 1, "failed to answer"),
        (raising(httpx.ConnectError("refused")), 3, "no connection to Nomad at http://nomad:4646"),
        (raising(httpx.RemoteProtocolError("peer closed")), 3, "gave no whole answer"),
        (raising(httpx.ReadTimeout("")), 3, "within 30 s"),
        (status(200, "<html>"), 1, "something unexpected: reply: invalid JSON"),
        ({"ID": "web"}, 1, "reply: object missing required field `Status`"),
    ],
)
def test_each_failure_has_its_own_message(cluster, answer, attempts, message):
    cluster.nomad[JOB] = answer
    assert message in failure(cluster)
    assert len(cluster.asked(JOB)) == attempts
    assert {request.url.host for request in cluster.requests} == {"nomad"}


def test_a_passing_failure_is_outlasted(cluster):
    answers = iter([httpx.Response(429), cluster.nomad[JOB]])
    cluster.nomad[JOB] = lambda _: next(answers)
    assert fetch(cluster).jobs[0].stored


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"NOMAD_ADDR": f"ftp://me:{NOMAD_TOKEN}@nomad"}, "must look like"),
        ({"NOMAD_ADDR": "http://nomad:port"}, "must look like"),
        ({"NOMAD_TOKEN": f"{NOMAD_TOKEN}\nX: y"}, "a character that no token has"),
        ({"NOMAD_SKIP_VERIFY": "maybe"}, "true or false"),
        ({"NOMAD_NAMESPACE": "*"}, "one namespace"),
        ({"NOMAD_ADDR": "https://nomad", "NOMAD_CACERT": __file__}, "NOMAD_CACERT cannot be used"),
        ({"NOMAD_ADDR": "https://nomad", "NOMAD_CLIENT_CERT": "a.pem"}, "set together"),
    ],
)
def test_bad_settings_are_refused_before_any_request(cluster, variables, message):
    assert message in failure(cluster, variables=variables)
    assert not cluster.requests


def test_a_login_in_the_address_is_sent_and_never_shown(cluster):
    cluster.nomad[JOB] = refusal
    assert "hunter2" not in failure(cluster, nomad_address="http://me:hunter2@nomad:4646")
    assert cluster.requests[0].headers["Authorization"] == "Basic bWU6aHVudGVyMg=="


def test_saved_replies_stand_in_for_the_cluster(cluster, tmp_path):
    live = fetch(cluster, {"namespace": "prod"}, save_replies=str(tmp_path))
    saved = tmp_path / "nomad" / "job.web@prod.json"
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert not any(NOMAD_TOKEN in path.read_text() for path in saved.parent.iterdir())

    cluster.requests.clear()
    replayed = fetch(cluster, {"namespace": "prod"}, replies=str(tmp_path))
    assert (replayed.target, replayed.jobs[0].stored) == (live.target, live.jobs[0].stored)
    assert missing(replayed.cluster) == missing(live.cluster)
    assert not cluster.requests
    saved.unlink()
    (saved.parent / "jobs.json").unlink()

    assert saved.name in failure(cluster, job={"namespace": "prod"}, replies=str(tmp_path))


def test_versions_the_deployment_and_nomads_time_are_read_and_replayed(cluster, tmp_path):
    versions = [stored(WEB, number, JobModifyIndex=10 * number) for number in (2, 1)]
    allocations = [one | {"JobVersion": 0} for one in cluster.nomad[f"{JOB}/allocations"]]
    dated = {"Date": "Tue, 01 Sep 2026 12:00:00 GMT"}
    cluster.nomad |= {
        JOB: versions[0],
        f"{JOB}/versions": {"Versions": versions},
        f"{JOB}/deployment": {"ID": "d1", "Status": "paused", "JobVersion": 2},
        f"{JOB}/allocations": lambda _: json_reply(allocations, headers=dated),
        f"/v1/allocation/{allocations[0]['ID']}": {"Job": stored(WEB, 0)},
    }
    [live] = fetch(cluster, save_replies=str(tmp_path)).jobs
    assert [job["Version"] for job in json.loads(live.state.versions_json)] == [2, 1, 0]
    assert json.loads(live.state.deployment_json)["Status"] == "paused"
    assert live.state.now.ToJsonString() == "2026-09-01T12:00:00Z"
    assert (live.stored.modify_index, missing(live.state)) == (20, {})
    assert fetch(cluster, replies=str(tmp_path)).jobs == [live]

    (tmp_path / "nomad" / "job.web.allocations.head").unlink()
    assert not fetch(cluster, replies=str(tmp_path)).jobs[0].state.HasField("now")


def test_what_may_not_be_read_of_a_job_is_listed(cluster):
    cluster.nomad[JOB] = stored(WEB, 3)
    [found] = fetch(cluster).jobs
    refused = (pb.FACT_VERSIONS, pb.FACT_DEPLOYMENT)
    assert missing(found.state) == dict.fromkeys(refused, pb.UNREAD_CAUSE_REFUSED)
    assert not found.state.deployment_json


def test_a_nomad_that_has_stopped_answering_is_not_waited_for_again(cluster):
    cluster.nomad["/v1/agent/members"] = raising(httpx.ReadTimeout(""))
    assert "did not answer" in failure(cluster)
    assert len(cluster.requests) == 3


def test_a_row_of_the_table_is_enough_to_read_save_and_miss_a_fact(cluster, tmp_path, monkeypatch):
    row = replace(facts.FACTS[pb.FACT_NODE_POOLS], requests=(NODE_POOLS,), field="node_pools_json")
    monkeypatch.setitem(facts.FACTS, pb.FACT_NODE_POOLS, row)
    assert missing(fetch(cluster).cluster)[pb.FACT_NODE_POOLS] == pb.UNREAD_CAUSE_REFUSED
    cluster.nomad["/v1/node/pools"] = [{"Name": "team", "Meta": {"unread": "field"}}]
    for folder in ("save_replies", "replies"):
        reading = fetch(cluster, **{folder: str(tmp_path)})
        assert json.loads(reading.cluster.node_pools_json) == [{"Name": "team"}]
