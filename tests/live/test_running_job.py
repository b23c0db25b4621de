"""Fetching the job that a plan is against, and all that can go wrong on the way."""

import json
import stat

import httpx
import pytest

from meshplan.v1.input_pb2 import Target
from meshplan.v1.job_pb2 import Job
from meshplan_cli.exits import UsageError
from meshplan_cli.live import running_job
from tests.audit.world import WEB, World, stored
from tests.live.cluster import ENVIRONMENT, NOMAD_TOKEN, Cluster, flags, json_reply, refusal, status
from tests.support import plan

JOB = "/v1/job/web"


@pytest.fixture
def cluster():
    world = World()
    world.run(WEB)
    cluster = Cluster(world.replies())
    cluster.nomad[f"{JOB}/allocations"] = world.allocations
    cluster.nomad["/v1/operator/scheduler/configuration"] = {"PreemptionConfig": {}}
    return cluster


def fetch(cluster, *words, job=None, target=None, **variables):
    return running_job(
        flags("plan", "web.hcl", *words),
        Job(**{"id": "web"} | (job or {})),
        target or Target(),
        transport=cluster.transport,
        environ=ENVIRONMENT | variables,
    )


def failure(cluster, *words, **options):
    with pytest.raises(UsageError) as raised:
        fetch(cluster, *words, **options)
    assert NOMAD_TOKEN not in str(raised.value)
    return str(raised.value)


def members(*builds, region="global"):
    servers = [{"Status": "alive", "Tags": {"region": region, "build": b}} for b in builds]
    others = [
        {"Status": "alive", "Tags": {"region": "elsewhere", "build": "1.7.0"}},
        {"Status": "left", "Tags": {"region": region, "build": "1.7.0"}},
    ]
    return {"ServerRegion": region, "Members": servers + others}


def test_an_unchanged_file_plans_as_unchanged(cluster):
    running = fetch(cluster)
    reply = plan(running.current, WEB, target=running.target, cluster=running.cluster)
    assert (list(reply.changes), reply.groups[0].first_pass.ignore) == ([], 1)
    assert json.loads(running.cluster.nodes_json)[0]["Name"] == "n1"
    assert {request.headers["X-Nomad-Token"] for request in cluster.requests} == {NOMAD_TOKEN}


@pytest.mark.parametrize("name", ["namespace", "region"])
@pytest.mark.parametrize("winner", ["file", "flag", "variable"])
def test_the_file_wins_over_the_flag_and_that_over_the_variable(cluster, name, winner):
    words = [f"-{name}=flag"] if winner != "variable" else []
    job = {name: "file"} if winner == "file" else {}
    running = fetch(cluster, *words, job=job, **{f"NOMAD_{name.upper()}": "variable"})
    assert getattr(running.target, name) == cluster.asked(JOB)[0].url.params[name] == winner


def test_global_means_the_agents_region(cluster):
    cluster.nomad[JOB]["Region"] = "eu"
    assert fetch(cluster, job={"region": "global"}).target.region == "eu"
    assert "region" not in cluster.asked(JOB)[0].url.params


def test_the_version_is_that_of_the_regions_oldest_server(cluster, capsys):
    cluster.nomad["/v1/agent/members"] = members("1.10.1+ent", "1.9.7+ent")
    target = fetch(cluster).target
    assert (target.nomad_version, target.enterprise) == ("1.9.7", True)
    assert fetch(cluster, target=Target(nomad_version="1.8.0")).target.nomad_version == "1.8.0"
    assert "1.8.0, as configured, but the servers run 1.9.7" in capsys.readouterr().err


def test_a_version_that_cannot_be_read_is_said(cluster, capsys):
    cluster.nomad["/v1/agent/members"] = cluster.nomad["/v1/nodes"] = refusal
    running = fetch(cluster)
    assert (running.target.nomad_version, running.cluster.nodes_json) == ("", "")
    assert "--nomad-version" in capsys.readouterr().err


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
    assert fetch(cluster).current is None
    cluster.nomad[JOB] = status(404, "<h1>Not Found</h1>")
    assert "is NOMAD_ADDR the address of its HTTP API?" in failure(cluster)


def test_a_jobs_id_stays_one_step_of_the_path(cluster):
    failure(cluster, job={"id": "../a?b#c"})
    assert cluster.requests[0].url.raw_path.startswith(b"/v1/job/..%2Fa%3Fb%23c?")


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
        (raising(httpx.ReadTimeout("")), 3, "within 30 s"),
        (status(200, "<html>"), 1, "something unexpected: reply: invalid JSON"),
        ({"ID": "web"}, 1, "reply.Status: field required"),
    ],
)
def test_each_failure_has_its_own_message(cluster, answer, attempts, message):
    cluster.nomad[JOB] = answer
    assert message in failure(cluster)
    assert len(cluster.requests) == attempts


def test_a_passing_failure_is_outlasted(cluster):
    answers = iter([httpx.Response(429), cluster.nomad[JOB]])
    cluster.nomad[JOB] = lambda _: next(answers)
    assert fetch(cluster).current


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
    assert message in failure(cluster, **variables)
    assert not cluster.requests


def test_a_login_in_the_address_is_sent_and_never_shown(cluster):
    cluster.nomad[JOB] = refusal
    assert "hunter2" not in failure(cluster, NOMAD_ADDR="http://me:hunter2@nomad:4646")
    assert cluster.requests[0].headers["Authorization"] == "Basic bWU6aHVudGVyMg=="


def test_saved_replies_stand_in_for_the_cluster(cluster, tmp_path):
    live = fetch(cluster, "--namespace=prod", "--save-replies", tmp_path)
    saved = tmp_path / "nomad" / "job.web@prod.json"
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert not any(NOMAD_TOKEN in path.read_text() for path in saved.parent.iterdir())

    cluster.requests.clear()
    assert fetch(cluster, "--namespace=prod", "--replies", tmp_path) == live
    assert not cluster.requests
    saved.unlink()

    assert saved.name in failure(cluster, "--namespace=prod", "--replies", tmp_path)


def test_versions_the_deployment_and_nomads_time_are_read_and_replayed(cluster, tmp_path):
    versions = [stored(WEB, number, JobModifyIndex=10 * number) for number in (2, 1)]
    allocations = [one | {"JobVersion": 0} for one in cluster.nomad[f"{JOB}/allocations"]]
    dated = {"Date": "Tue, 01 Sep 2026 12:00:00 GMT"}
    cluster.nomad |= {
        JOB: versions[0],
        f"{JOB}/versions": {"Versions": versions},
        f"{JOB}/deployment": {"ID": "d1", "Status": "paused"},
        f"{JOB}/allocations": lambda _: json_reply(allocations, headers=dated),
        f"/v1/allocation/{allocations[0]['ID']}": {"Job": stored(WEB, 0)},
    }
    live = fetch(cluster, "--save-replies", tmp_path)
    assert [job["Version"] for job in json.loads(live.cluster.versions_json)] == [2, 1, 0]
    assert json.loads(live.cluster.deployment_json)["Status"] == "paused"
    assert live.cluster.now.ToJsonString() == "2026-09-01T12:00:00Z"
    assert (live.check_index, live.assumptions) == (20, [])
    assert fetch(cluster, "--replies", tmp_path) == live

    (tmp_path / "nomad" / "job.web.allocations.head").unlink()
    assert not fetch(cluster, "--replies", tmp_path).cluster.HasField("now")


def test_what_may_not_be_read_is_an_assumption(cluster):
    cluster.nomad[JOB] = stored(WEB, 3)
    running = fetch(cluster)
    assert [one.code for one in running.assumptions] == ["versions-not-read", "deployment-not-read"]
    assert not running.cluster.deployment_json
