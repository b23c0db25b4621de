"""Run by .ci/container: the image under a real Docker daemon, alone and as the job in deploy/."""

import json
import re

import httpx
import pytest

from meshplan import Client, ServiceError
from meshplan.v1.fleet_pb2 import FleetFile
from tests.fit.clusters import job
from tests.lab.docker_lab import IMAGE, REPOSITORY
from tests.lab.mesh_lab import NOMAD_URL
from tests.lab.polling import wait_for
from tests.lab.shell import Shell
from tests.real.container.deployed import PATIENCE, Deployed, documented, shop, verdict
from tests.rpc.running import AFTER, BEFORE
from tests.support import plan, replace_once

# It takes three quarters of the node's 200,000 MB, in a namespace that the caller does not name.
HOG = job(
    """group "hog" {
      task "hog" {
        driver       = "docker"
        kill_timeout = "1s"
        config { image = "lab/debian:13" }
        resources { memory = 150000 }
      }
    }
    """,
    name="hog",
    more='namespace = "team"',
)


def post(address, method, request, token):
    url = f"http://{address}/meshplan.v1.PlanService/{method}"
    headers = {"Authorization": f"Bearer {token}"}
    return httpx.post(url, json=request, headers=headers, timeout=PATIENCE, trust_env=False)


def test_the_image_has_the_python_of_the_default_base_and_no_root(lab):
    [wanted] = re.findall(r"BASE=python:([\d.]+)", (REPOSITORY / "Dockerfile").read_text())
    said = lab.docker("run", "--rm", "--entrypoint=sh", IMAGE, "-c", "id -u; python --version")
    assert said.startswith(f"10001\nPython {wanted}.")


def test_the_image_will_not_serve_just_anyone_unasked(lab):
    refused = lab.shell.run("docker", "run", "--rm", IMAGE, check=False)
    assert (refused.returncode, "--allow-unauthenticated" in refused.stderr) == (2, True)


def test_the_container_plans_on_its_published_ports_and_reports_its_health(lab, tmp_path):
    more = (
        "--detach --name alone --health-interval 2s --env MESHPLAN_WORKERS=2"
        " --publish 127.0.0.1:8080:8080 --env MESHPLAN_HTTP_LISTEN=0.0.0.0:8080"
    )
    _, _, commands = documented("docker build").partition("\n")  # the lab has built it
    operator = Deployed(lab, tmp_path)
    operator.run(replace_once(commands, "--rm", more))

    def state(field):
        return lab.docker("inspect", f"--format={{{{.State.{field}}}}}", "alone")

    wait_for("Docker's health check", lambda: state("Health.Status") == "healthy", PATIENCE)
    with Client("127.0.0.1:50051", token=operator.token) as client:
        assert client.plan_update(BEFORE, AFTER) == plan(BEFORE, AFTER)
        assert list(client.plan_fleet([FleetFile(desired=AFTER)]))[-1].summary.added == 1
    request = {"desired": {"file": {"name": "shop.hcl", "text": shop(256)}}}
    [group] = post("127.0.0.1:8080", "PlanUpdate", request, operator.token).json()["groups"]
    assert group["action"] == "ACTION_CREATE"
    assert post("127.0.0.1:8080", "PlanUpdate", request, "wrong").status_code == 401
    lab.docker("stop", "alone")
    assert state("ExitCode") == "0"


def test_the_job_sees_every_namespace_by_its_identity(lab, deployed):
    with deployed.client() as client:
        assert verdict(client, memory=64_000) == "FITS"
        lab.api("POST", "/v1/namespace/team", {"Name": "team"})
        lab.api("POST", "/v1/jobs", {"Job": lab.parse(HOG)})
        wait_for("the hog", lambda: lab.api("GET", "/v1/allocations?namespace=team"), PATIENCE)
        assert [verdict(client, memory) for memory in (64_000, 32_000)] == ["BLOCKS", "FITS"]
    lab.api("DELETE", "/v1/job/hog?namespace=team")


def test_the_job_answers_in_json_and_to_the_command_line(lab, deployed):
    replica, text = deployed.replicas()[0], shop(300_000)
    request = {"desired": {"file": {"name": "shop.hcl", "text": text}}, "live": {}}
    address = replica.address("connect-proxy-meshplan-http")
    reply = post(address, "PlanUpdate", request, deployed.token).json()
    assert reply["groups"][0]["fit"]["verdict"] == "FIT_VERDICT_BLOCKS"
    assert reply["conclusion"] == "CONCLUSION_FAIL"

    (file := deployed.folder / "shop.hcl").write_text(text)
    in_ci = Shell(MESHPLAN_SERVER_TOKEN=deployed.token, MESHPLAN_ALLOW_PLAINTEXT_TOKEN="true")
    server = f"--server={replica.address('connect-proxy-meshplan')}"
    code, printed = in_ci.meshplan("plan", file, server, "--server-live")
    assert (code, printed["groups"][0]["fit"]) == (1, reply["groups"][0]["fit"])


def test_reaching_the_job_is_not_enough_to_borrow_its_identity(deployed):
    with deployed.client(token=None) as client, pytest.raises(ServiceError, match="UNAUTH"):
        verdict(client)
    address = deployed.replicas()[0].address("connect-proxy-meshplan-http")
    assert post(address, "AuditRegistrations", {"live": {}}, "wrong").status_code == 401


def test_a_callers_nomad_token_takes_the_place_of_the_identity(lab, deployed):
    rules = {"Name": "narrow", "Rules": 'namespace "team" { policy = "read" }'}
    lab.api("POST", "/v1/acl/policy/narrow", rules)
    narrow = lab.api("POST", "/v1/acl/token", {"Type": "client", "Policies": ["narrow"]})
    with deployed.client() as client:
        assert verdict(client.with_nomad_token(lab.shell.variables["NOMAD_TOKEN"])) == "FITS"
        with pytest.raises(ServiceError, match="PERMISSION_DENIED"):
            verdict(client.with_nomad_token(narrow["SecretID"]))


def test_the_identity_may_write_nothing_and_read_no_other_secret(lab, deployed):
    replica = deployed.replicas()[0]
    lab.api("PUT", "/v1/var/billing", {"Items": {"password": "made-up"}})
    headers = {"X-Nomad-Token": replica.identity}
    with httpx.Client(base_url=NOMAD_URL, headers=headers, trust_env=False) as nomad:
        assert nomad.get("/v1/job/meshplan").status_code == 200
        assert nomad.post("/v1/jobs", json={"Job": lab.parse(shop(256))}).status_code == 403
        assert nomad.get("/v1/var/billing").status_code == 403
        assert nomad.get(f"/v1/client/fs/ls/{replica.id}").status_code == 403
    logs = lab.shell.run("docker", "logs", replica.container).stderr
    assert "call" in {json.loads(line)["event"] for line in logs.splitlines()}
    assert not any(secret in logs for secret in (headers["X-Nomad-Token"], deployed.token))


def test_no_call_is_lost_when_one_replica_is_killed_and_the_other_restarted(lab, deployed):
    first, second = deployed.replicas()
    with deployed.under_load():
        lab.docker("kill", first.container)
        first.wait_for_calls(restarts=1)
        lab.api("POST", f"/v1/client/allocation/{second.id}/restart", {"TaskName": "server"})
        second.wait_for_calls(restarts=1)
    ends = [
        [event["ExitCode"] for event in one.task["Events"] if event["Type"] == "Terminated"]
        for one in (first, second)
    ]
    assert ends == [[137], [0]]
