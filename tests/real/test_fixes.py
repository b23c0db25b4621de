"""On a real Nomad client: the old value really stays, and the printed fix really cures it."""

import os
import subprocess

import pytest

from meshplan.v1.plan_pb2 import ACTION_IN_PLACE, ACTION_REPLACE, ACTION_RESTART
from tests.lab import tools
from tests.lab.mesh_lab import NOMAD_URL, MeshLab, fetch, wait_for
from tests.support import group, plan

JOB = """
job "%(id)s" {
  datacenters = ["dc1"]
  type        = "%(type)s"
  group "web" {
    update { min_healthy_time = "1s" }
    network { mode = "bridge" }
    service {
      name = "%(id)s"
      port = "8080"
      connect {
        sidecar_service {
          proxy {
            %(proxy)s
          }
        }
        sidecar_task {
          driver = "raw_exec"
          config {
            command = "/bin/sleep"
            args    = ["3600"]
          }
        }
      }
    }
    task "app" {
      driver = "raw_exec"
      config {
        command = "/bin/sh"
        args    = ["-c", "echo $NOMAD_UPSTREAM_ADDR_db >> local/starts; exec sleep 3600"]
      }
    }
  }
}
"""
UPSTREAM = 'upstreams {\n destination_name = "db"\n local_bind_port = %d\n}'


@pytest.fixture(scope="module")
def lab():
    with MeshLab(tools.NOMAD, tools.CNI_PLUGINS) as running:
        yield running


def run_command(command):
    path = f"{os.path.dirname(tools.NOMAD)}:{os.environ['PATH']}"
    environment = {"PATH": path, "NOMAD_ADDR": NOMAD_URL}
    done = subprocess.run(
        command,
        shell=True,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def running_allocation(lab, job_id):
    allocations = lab.api("GET", f"/v1/job/{job_id}/allocations")
    live = [a for a in allocations if (a["DesiredStatus"], a["ClientStatus"]) == ("run", "running")]
    return live[0]["ID"] if len(live) == 1 else None


def addresses_at_each_start(lab, job_id):
    allocation = running_allocation(lab, job_id)
    status, text = fetch("GET", f"{NOMAD_URL}/v1/client/fs/cat/{allocation}?path=app/local/starts")
    return text.decode().split() if status == 200 else []


def proxy_in_consul(lab, job_id):
    with lab.consul.lock:
        services = list(lab.consul.services.values())
    return next((s["Proxy"] for s in services if s["Service"] == f"{job_id}-sidecar-proxy"), {})


@pytest.mark.parametrize(
    ("job_type", "planned_for"),
    # The command for 1.4 is built from older subcommands, which this Nomad still has.
    [("service", "1.11.3"), ("system", "1.11.3"), ("service", "1.4.9")],
)
def test_a_moved_upstream_stays_stale_until_the_printed_replacement(lab, job_type, planned_for):
    job_id = f"moved-{job_type}-{planned_for.replace('.', '')}"
    before, after = (
        JOB % {"id": job_id, "type": job_type, "proxy": UPSTREAM % port} for port in (5432, 5433)
    )
    reply = plan(before, after, version=planned_for, nodes=1)
    assert (group(reply, "web").action, group(reply, "web").needs) == (
        ACTION_IN_PLACE,
        ACTION_REPLACE,
    )
    [finding] = reply.findings
    assert finding.code == "stale-upstream-address"

    lab.run(lab.parse(before))
    first = running_allocation(lab, job_id)
    lab.run(lab.parse(after))
    assert running_allocation(lab, job_id) == first
    assert proxy_in_consul(lab, job_id)["Upstreams"][0]["LocalBindPort"] == 5433
    run_command(f"nomad alloc restart {first}")
    wait_for("the restart", lambda: len(addresses_at_each_start(lab, job_id)) == 2, 60)
    assert addresses_at_each_start(lab, job_id) == ["127.0.0.1:5432"] * 2

    run_command(finding.command)
    wait_for(
        "the new address", lambda: addresses_at_each_start(lab, job_id) == ["127.0.0.1:5433"], 60
    )


def test_a_proxy_edit_stays_out_of_consul_until_the_printed_restart(lab):
    before, after = (
        JOB % {"id": "unsent", "type": "service", "proxy": f"local_service_port = {port}"}
        for port in (8081, 8082)
    )
    reply = plan(before, after)
    assert (group(reply, "web").action, group(reply, "web").needs) == (
        ACTION_IN_PLACE,
        ACTION_RESTART,
    )
    [finding] = reply.findings
    assert finding.code == "consul-not-updated"

    lab.run(lab.parse(before))
    first = running_allocation(lab, "unsent")
    lab.run(lab.parse(after))
    assert lab.api("GET", "/v1/job/unsent/deployment")["Status"] == "successful"
    assert proxy_in_consul(lab, "unsent")["LocalServicePort"] == 8081

    run_command(finding.command)
    wait_for(
        "the new port", lambda: proxy_in_consul(lab, "unsent").get("LocalServicePort") == 8082, 60
    )
    assert running_allocation(lab, "unsent") == first
