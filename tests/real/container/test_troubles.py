"""What the job in deploy/ does over minutes, which is too long for `.ci/run`.

.ci/container tests/real/container/test_troubles.py
"""

import ssl
import subprocess
import time
from contextlib import suppress

import httpx
import pytest

from meshplan import ServiceError
from tests.lab import tools
from tests.lab.docker_lab import IMAGE, NODE_ADDRESS
from tests.lab.mesh_lab import NOMAD_URL
from tests.lab.polling import wait_for
from tests.lab.secured_lab import POLICIES
from tests.real.container.deployed import PATIENCE, documented, verdict
from tests.support import replace_once

# The grace of the job's `check_restart`, its limit of failed checks, and then some.
LONGER_THAN_A_RESTART_TAKES = 30 + 6 * 5 + 15
CONSUL_ROOT = "11111111-2222-3333-4444-555555555555"
SECURED_CONSUL = f"""
disable_update_check = true
client_addr = "{NODE_ADDRESS}"
cert_file = "dc1-server-consul-0.pem"
key_file = "dc1-server-consul-0-key.pem"
ports {{
  https = 8501, http = -1, grpc = -1, dns = -1
  server = 9300, serf_lan = 9301, serf_wan = -1
}}
acl {{ enabled = true, default_policy = "deny", tokens {{ master = "{CONSUL_ROOT}" }} }}
"""


def restarts(deployed):
    return {one.id: one.task["Restarts"] for one in deployed.replicas()}


def refusal(client):
    try:
        verdict(client)
    except ServiceError as error:
        return error.code
    return None


def test_a_replica_that_cannot_read_leaves_the_mesh_and_is_not_restarted(lab, deployed):
    before, policy = restarts(deployed), lab.api("GET", "/v1/acl/policy/meshplan")
    with deployed.client() as client:
        lab.api("DELETE", "/v1/acl/policy/meshplan")
        assert refusal(client) == "UNAVAILABLE"
        deployed.wait_for_health("critical")
        time.sleep(LONGER_THAN_A_RESTART_TAKES)
        lab.api("POST", "/v1/acl/policy/meshplan", policy)
        assert verdict(client) == "FITS"
    deployed.wait_for_health("passing")
    assert restarts(deployed) == before


def test_the_replicas_outlive_a_restart_of_nomad(lab, deployed):
    before = restarts(deployed)
    with deployed.client() as client:
        with lab.nomad_stopped():
            assert refusal(client) == "UNAVAILABLE"
            deployed.wait_for_health("critical")
        deployed.wait_for_health("passing")
        assert verdict(client) == "FITS"
    assert restarts(deployed) == before


def test_callers_tokens_change_with_no_restart(deployed):
    before = restarts(deployed)
    old = [deployed.client(one) for one in deployed.replicas()]
    deployed.run("openssl rand -hex 32 > tokens")
    deployed.run("nomad var put -force nomad/jobs/meshplan tokens=@tokens")
    for client in old:
        with client:
            wait_for("the old token to end", lambda one=client: refusal(one) == "UNAUTHENTICATED")
    with deployed.client() as client:
        assert verdict(client) == "FITS"
    assert restarts(deployed) == before


def test_a_frozen_replica_is_restarted(lab, deployed):
    replica = deployed.replicas()[0]
    before = replica.task["Restarts"]
    lab.docker("kill", "--signal=STOP", replica.container)
    wait_for("the restart", lambda: replica.task["Restarts"] > before)
    deployed.wait_for_health("passing")
    with deployed.client(replica) as client:
        assert verdict(client) == "FITS"


@pytest.fixture
def secured_consul(deployed):
    """A second Consul, with TLS and ACLs. It leaves its authority and a token beside `tokens`."""
    folder = deployed.folder
    deployed.run("consul tls ca create\nconsul tls cert create -server")
    command = [tools.CONSUL, "agent", "-dev", "-bind=127.0.0.1", f"-hcl={SECURED_CONSUL}"]
    trusted = ssl.create_default_context(cafile=folder / "consul-agent-ca.pem")
    trusted.check_hostname = False
    trusted.verify_flags &= ~ssl.VERIFY_X509_STRICT
    options = {"headers": {"X-Consul-Token": CONSUL_ROOT}, "verify": trusted, "trust_env": False}
    with (
        subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as agent,
        httpx.Client(base_url=f"https://{NODE_ADDRESS}:8501/v1", **options) as consul,
    ):

        def has_policy():
            policy = {"Name": "audit", "Rules": POLICIES["consul-audit"]}
            with suppress(httpx.ConnectError):
                return consul.put("/acl/policy", json=policy).is_success

        try:
            wait_for("Consul's ACLs", has_policy, PATIENCE)
            token = consul.put("/acl/token", json={"Policies": [{"Name": "audit"}]}).json()
            (folder / "consul-token").write_text(token["SecretID"])
            yield consul
        finally:
            agent.terminate()


def test_a_rolling_update_has_the_job_read_consul_over_tls(deployed, secured_consul):
    """An audit finds a leaked service only if the token may see it."""
    leaked = "_nomad-task-00000000-1111-2222-3333-444444444444-group-web-web-http"
    entry = {
        "Node": "lab-node",
        "Address": NODE_ADDRESS,
        "Service": {"ID": leaked, "Service": "web"},
    }
    secured_consul.put("/catalog/register", json=entry).raise_for_status()

    def drifts():
        with deployed.client() as client:
            return {one.id for one in client.audit_registrations(live=True).drifts}

    before = restarts(deployed)
    assert leaked not in drifts()
    deployed.run(documented("nomad var put -force"))
    assert not restarts(deployed).keys() & before.keys()
    assert leaked in drifts()


def test_a_renewed_identity_is_taken_up_with_no_restart(deployed):
    text = (deployed.folder / "deploy" / "meshplan.nomad.hcl").read_text()
    (deployed.folder / "brief.hcl").write_text(replace_once(text, '"1h"', '"30s"'))
    deployed.run(f"nomad job run -var image={IMAGE} -var replicas=1 brief.hcl")
    before, [replica] = restarts(deployed), deployed.replicas()
    first = {"X-Nomad-Token": replica.identity}

    def first_is_accepted():
        return httpx.get(f"{NOMAD_URL}/v1/jobs", headers=first, trust_env=False).is_success

    assert first_is_accepted()
    with deployed.under_load(replica):
        wait_for("the first identity to expire", lambda: not first_is_accepted())
        time.sleep(3)
    assert restarts(deployed) == before
