"""On a real Nomad client: the harm is real, and the printed fix cures it and loses no data."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgspec
import pytest

from meshplan.v1.audit_pb2 import AuditRegistrationsRequest
from meshplan.v1.plan_pb2 import ACTION_IN_PLACE, ACTION_REPLACE, ACTION_RESTART
from meshplan_server.audit.commands import Commands
from meshplan_server.cluster import records
from tests.lab import tools
from tests.lab.mesh_lab import NOMAD_URL, MeshLab
from tests.lab.polling import fetch, wait_for
from tests.support import group, plan, replace_once

JOB = """
job "%(id)s" {
  datacenters = ["dc1"]
  type        = "%(type)s"
  group "web" {
    %(update)s
    %(disk)s
    meta { release = "1" }
    network {
      mode = "bridge"
      %(port)s
    }
    service {
      name = "%(id)s"
      port = "8080"
      connect {
        sidecar_service {
          proxy {
            local_service_port = 8081
            upstreams {
              destination_name = "db"
              local_bind_port  = 5432
            }
          }
        }
        sidecar_task {
          driver = "raw_exec"
          config {
            command = "/bin/sleep"
            args    = ["3600"]
          }
          resources {
            cpu    = 20
            memory = 20
          }
        }
      }
    }
    task "app" {
      driver = "raw_exec"
      config {
        command = "/bin/sh"
        args    = ["-c", "echo $NOMAD_UPSTREAM_PORT_db | tee -a %(files)s; exec sleep 3600"]
      }
      resources {
        cpu    = 20
        memory = 20
      }
    }
  }
}
"""
STICKY = "ephemeral_disk { sticky = true }"
CANARY = "canary = 1\nauto_promote = true\n"
MOVED, UNSENT, NEW_META = ("5432", "5433"), ("8081", "8082"), ('release = "1"', 'release = "2"')


def job(id_, type_="service", *, disk="", canary="", static=0):
    update = f'update {{\n{canary}min_healthy_time = "1s"\n}}'
    return JOB % {
        "id": id_,
        "type": type_,
        "update": "" if type_ == "batch" else update,
        "disk": disk,
        "port": f'port "http" {{ static = {static} }}' if static else "",
        "files": "local/starts ../alloc/data/starts",
    }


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


def running(lab, id_):
    allocations = lab.api("GET", f"/v1/job/{id_}/allocations")
    return [a for a in allocations if (a["DesiredStatus"], a["ClientStatus"]) == ("run", "running")]


def running_ids(lab, id_):
    return {allocation["ID"] for allocation in running(lab, id_)}


def expect_starts(lab, id_, *ports, folder="alloc/data"):
    """The upstream's port at each start that the one running allocation has a record of."""

    def records():
        urls = (
            f"{NOMAD_URL}/v1/client/fs/cat/{one}?path={folder}/starts"
            for one in running_ids(lab, id_)
        )
        return [tuple(fetch("GET", url)[1].decode().split()) for url in urls]

    wait_for(f"{id_} to have started with {ports}", lambda: records() == [ports], 60)


def submit(lab, *versions):
    for version in versions:
        lab.run(lab.parse(version))


def only_finding(code, before, after, **options):
    [finding] = [
        one for one in plan(before, after, nodes=1, **options).findings if one.code == code
    ]
    return finding


def follow_command(lab, id_, finding):
    deployment = lab.api("GET", f"/v1/job/{id_}/deployment")
    assert ("once the deployment has ended" in finding.fix) == bool(deployment)
    assert not deployment or deployment["Status"] == "successful"
    run_command(finding.command)


def replaced_by_command(lab, id_, version="", **shape):
    before = job(id_, **shape)
    after = replace_once(before, *MOVED)
    verdict = group(plan(before, after, version=version, nodes=1), "web")
    assert (verdict.action, verdict.needs) == (ACTION_IN_PLACE, ACTION_REPLACE)
    submit(lab, before)
    [first] = running_ids(lab, id_)
    submit(lab, after)
    assert proxy_in_consul(lab, id_)["Upstreams"][0]["LocalBindPort"] == 5433
    run_command(f"nomad alloc restart {first}")
    expect_starts(lab, id_, "5432", "5432")
    follow_command(lab, id_, only_finding("stale-upstream-address", before, after, version=version))
    expect_starts(lab, id_, "5433")


def replaced_by_edit(lab, id_, **shape):
    before = job(id_, **shape)
    after = replace_once(before, *MOVED)
    finding = only_finding("stale-upstream-address", before, after)
    assert not finding.command
    assert finding.fix.startswith("add or change a value in the meta")
    after = replace_once(after, *NEW_META)
    if "remove canary and auto_promote" in finding.fix:
        after = replace_once(after, CANARY, "")
    submit(lab, before, after)
    expect_starts(lab, id_, *(MOVED if "disk" in shape else MOVED[1:]))


def restarted(lab, id_, **shape):
    # Nomad sends a proxy that has an upstream again at every update.
    before = re.sub(r"upstreams {[^}]*}", "", job(id_, **shape))
    before = replace_once(before, "$NOMAD_UPSTREAM_PORT_db", "none")
    after = replace_once(before, *UNSENT)
    verdict = group(plan(before, after, nodes=1), "web")
    assert (verdict.action, verdict.needs) == (ACTION_IN_PLACE, ACTION_RESTART)
    submit(lab, before, after)
    assert proxy_in_consul(lab, id_)["LocalServicePort"] == 8081
    follow_command(lab, id_, only_finding("consul-not-updated", before, after))
    wait_for("the new port", lambda: proxy_in_consul(lab, id_).get("LocalServicePort") == 8082, 60)
    expect_starts(lab, id_, "none", "none")


def proxy_in_consul(lab, id_):
    with lab.consul.lock:
        services = list(lab.consul.services.values())
    return next((s["Proxy"] for s in services if s["Service"] == f"{id_}-sidecar-proxy"), {})


def disk_lost_to_a_canary(lab, id_):
    before = job(id_, disk=STICKY, canary=CANARY)
    after = replace_once(replace_once(before, *MOVED), *NEW_META)
    assert "remove canary" in only_finding("sticky-data-lost", before, after).fix
    submit(lab, before, after)
    expect_starts(lab, id_, "5433")


def disk_lost_to_a_stop(lab, id_):
    before = job(id_, disk=STICKY)
    assert "will not get" in only_finding("sticky-data-lost", before, None).message
    submit(lab, before)
    lab.stop(id_)
    submit(lab, replace_once(before, *MOVED))
    expect_starts(lab, id_, "5433")


def local_lost_to_a_rename(lab, id_):
    before = job(id_, disk=STICKY)
    after = replace_once(replace_once(before, *MOVED), 'task "app"', 'task "main"')
    assert "local/" in only_finding("sticky-data-lost", before, after).message
    submit(lab, before, after)
    expect_starts(lab, id_, *MOVED)
    expect_starts(lab, id_, "5433", folder="main/local")


def gap_closed_by_a_canary(lab, id_):
    before = job(id_)
    assert "canary = 1" in only_finding("service-gap", before, replace_once(before, *NEW_META)).fix
    submit(lab, before)
    first = running_ids(lab, id_)
    submit(lab, replace_once(job(id_, canary="canary = 1\n"), *NEW_META))
    assert running_ids(lab, id_) > first


def renamed_in_two_updates(lab, id_):
    before = job(id_)
    after = replace_once(before, 'group "web"', 'group "www"')
    assert only_finding("group-renamed", before, after).fix.startswith('add "www" first')
    both = before.rstrip().removesuffix("}") + after[after.index('group "www"') :]
    submit(lab, before)
    first = running_ids(lab, id_)
    submit(lab, both)
    overlapping = running_ids(lab, id_)
    submit(lab, after)
    assert overlapping > first
    assert running_ids(lab, id_) == overlapping - first


def replaced_as_an_audit_says(lab, id_):
    before = job(id_, "system")
    submit(lab, before, replace_once(before, *MOVED))
    [allocation] = msgspec.convert(running(lab, id_), list[records.Allocation])
    run_command(Commands(AuditRegistrationsRequest()).on_allocation("stop", allocation))
    expect_starts(lab, id_, "5433")


SIDE_BY_SIDE = {
    "reschedule-service": replaced_by_command,
    "reschedule-system": partial(replaced_by_command, type_="system"),
    "reschedule-batch": partial(replaced_by_command, type_="batch"),
    # The command for 1.4 is built from older subcommands, which this Nomad still has.
    "reschedule-old": partial(replaced_by_command, version="1.4.9"),
    "edit-sticky": partial(replaced_by_edit, disk=STICKY),
    "edit-sticky-canary": partial(replaced_by_edit, disk=STICKY, canary=CANARY),
    "edit-sticky-system": partial(replaced_by_edit, type_="system", disk=STICKY, canary=CANARY),
    "restart-service": restarted,
    "restart-system": partial(restarted, type_="system"),
    "restart-sticky": partial(restarted, disk=STICKY),
    "lost-to-canary": disk_lost_to_a_canary,
    "lost-to-stop": disk_lost_to_a_stop,
    "lost-to-rename": local_lost_to_a_rename,
    "gap": gap_closed_by_a_canary,
    "two-updates": renamed_in_two_updates,
    "audit": replaced_as_an_audit_says,
}
# While a static port passes from one allocation to the next, the node takes no other placement.
ALONE = {
    "static-service": partial(replaced_by_command, static=9001),
    "static-system": partial(replaced_by_edit, type_="system", static=9002),
}


@pytest.fixture(scope="module")
def outcomes(lab):
    """They mostly wait for Nomad, so they share the time."""
    with ThreadPoolExecutor(8) as pool:
        return {id_: pool.submit(scenario, lab, id_) for id_, scenario in SIDE_BY_SIDE.items()}


@pytest.mark.parametrize("id_", SIDE_BY_SIDE)
def test_nomad_does_what_the_plan_says(outcomes, id_):
    assert outcomes[id_].result() is None  # raises what the scenario raised


@pytest.mark.parametrize("id_", ALONE)
def test_the_fix_suits_a_static_port(lab, id_):
    ALONE[id_](lab, id_)
