"""A real Nomad client and a real Consul agent: predictions come true, and commands mend drift."""

import json

import pytest

from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.plan_service_pb2 import DiffRegistrationsRequest
from meshplan_server.api import methods
from tests.lab import tools
from tests.lab.consul_stand_in import REAL_CONSUL_URL
from tests.lab.mesh_lab import NOMAD_URL, MeshLab
from tests.lab.polling import fetch, wait_for
from tests.lab.shell import Shell, causes
from tests.live.site import ageless
from tests.support import job_input, replace_once

SLEEP = """
      driver = "raw_exec"
      config {
        command = "/bin/sleep"
        args    = ["3600"]
      }
"""
DEBUG_SERVICE = """
    service {
      name = "debug"
      port = "debug"
      check {
        type     = "tcp"
        interval = "30s"
        timeout  = "1s"
      }
    }
"""
BEFORE = f"""
job "agent" {{
  type = "system"
  update {{
    health_check     = "task_states"
    min_healthy_time = "1s"
  }}
  group "agent" {{
    network {{
      mode = "bridge"
      port "metrics" {{ to = 9100 }}
      port "debug" {{}}
    }}
    service {{
      name         = "metrics"
      port         = "metrics"
      address_mode = "alloc"
      tags         = ["rack-${{meta.rack}}", "${{NOMAD_ALLOC_ID}}"]
      check {{
        type     = "http"
        path     = "/metrics"
        interval = "30s"
        timeout  = "1s"
      }}
    }}
    {DEBUG_SERVICE}
    service {{
      name = "api"
      port = "8080"
      connect {{
        sidecar_service {{
          proxy {{
            local_service_port = 8081
          }}
        }}
        sidecar_task {{ {SLEEP} }}
      }}
    }}
    service {{
      name = "caller"
      port = "8090"
      connect {{
        sidecar_service {{
          proxy {{
            config {{ protocol = "http" }}
            upstreams {{
              destination_name = "db"
              local_bind_port  = 5432
            }}
          }}
        }}
        sidecar_task {{ {SLEEP} }}
      }}
    }}
    task "setup" {{
      lifecycle {{ hook = "prestart" }}
      driver = "raw_exec"
      config {{ command = "/bin/true" }}
      service {{ name = "setup" }}
    }}
    task "app" {{
      {SLEEP}
      service {{ name = "app" }}
    }}
  }}
}}
"""
AFTER = replace_once(BEFORE, DEBUG_SERVICE, "")
SHELL = Shell(NOMAD_ADDR=NOMAD_URL, CONSUL_HTTP_ADDR=REAL_CONSUL_URL)
VIEWS = pytest.mark.parametrize("view", [["--agent"], []], ids=["agent", "catalog"])


@pytest.fixture(scope="module")
def lab():
    with MeshLab(tools.NOMAD, tools.CNI_PLUGINS, tools.CONSUL) as lab:
        lab.run(lab.parse(BEFORE))
        yield lab


def consul(method, path, body=None):
    status, data = fetch(method, REAL_CONSUL_URL + path, body and json.dumps(body).encode())
    assert status == 200, data
    return json.loads(data or "null")


def held_ids():
    checks = [id_ for id_ in consul("GET", "/v1/agent/checks") if id_.startswith("_nomad")]
    return {*consul("GET", "/v1/agent/services"), *checks}


def in_catalog(id_):
    return id_ in consul("GET", "/v1/catalog/node/lab-node")["Services"]


def prefix(lab):
    [running] = [a for a in lab.allocations("agent") if a["ClientStatus"] == "running"]
    return f"_nomad-task-{running['ID']}-group-agent"


def test_the_removal_of_a_service_happens_as_predicted(lab):
    cluster = Cluster(
        allocations_json=json.dumps(lab.allocations("agent")), nodes_json=json.dumps([lab.node()])
    )
    stored = json.dumps(lab.api("GET", "/v1/job/agent"))
    changes = methods.diff_registrations(
        DiffRegistrationsRequest(
            current=job_input(stored), desired=job_input(AFTER), cluster=cluster
        )
    ).changes
    assert [(c.before.name, c.HasField("after"), c.skipped) for c in changes] == [
        ('service: "debug" check', False, False),
        ("debug", False, False),
    ]
    removed = {change.before.id for change in changes}
    ids, services = held_ids(), consul("GET", "/v1/agent/services")
    assert removed < ids

    lab.run(lab.parse(AFTER))

    assert held_ids() == ids - removed
    kept = {id_: service for id_, service in services.items() if id_ not in removed}
    assert consul("GET", "/v1/agent/services") == kept


@VIEWS
def test_a_healthy_cluster_is_clean(lab, view):
    consul("PUT", "/v1/agent/service/register", {"Name": "legacy-db", "Port": 5432})
    code, reply = SHELL.audit(*view)
    assert (code, causes(reply)) == (0, [])
    assert reply["audited"]["services"] >= 6
    assert "values-not-known" not in {one["code"] for one in reply["passed_over"]}


@VIEWS
def test_an_orphan_sidecar_on_the_live_allocation_is_found_and_removed(lab, view):
    orphan = f"{prefix(lab)}-it's $(gone)-8080-sidecar-proxy"
    proxy = {"Kind": "connect-proxy", "Proxy": {"DestinationServiceName": "gone"}}
    body = {"ID": orphan, "Name": "gone-sidecar-proxy", "Port": 1, **proxy}
    consul("PUT", "/v1/agent/service/register", body)
    wait_for("the catalog", lambda: in_catalog(orphan))

    code, reply = SHELL.meshplan("audit", "--confirm-after=0.1", *view)
    assert (code, causes(reply)) == (1, [("orphan-sidecar", orphan)])
    text = SHELL.run("meshplan", "audit", "--confirm-after=0", *view, check=False).stdout
    [command] = [line for line in text.splitlines() if "consul services deregister" in line]
    SHELL.run("sh", "-c", command)

    assert orphan not in held_ids()
    wait_for("the catalog", lambda: not in_catalog(orphan))
    assert SHELL.audit(*view)[0] == 0


def test_a_leak_on_a_node_with_no_agent_is_removed_from_the_catalog(lab):
    copied = f"{prefix(lab)}-metrics-metrics"
    foreign = "_nomad-task-00000000-1111-2222-3333-444444444444-group-web-web-http"
    for id_ in (copied, foreign):
        service = {"ID": id_, "Service": "metrics"}
        body = {"Node": "old-name", "Address": "192.0.2.99", "Service": service}
        consul("PUT", "/v1/catalog/register", body)

    code, reply = SHELL.audit()
    assert (code, causes(reply)) == (1, [("wrong-node", copied)])
    SHELL.mend(reply)

    assert list(consul("GET", "/v1/catalog/node/old-name")["Services"]) == [foreign]
    assert SHELL.audit()[0] == 0


def test_a_silent_update_is_found_and_a_restart_mends_it(lab):
    lab.run(lab.parse(replace_once(AFTER, "8081", "8082")))

    code, reply = SHELL.audit("--agent")
    sidecar = f"{prefix(lab)}-api-8080-sidecar-proxy"
    assert (code, causes(reply)) == (1, [("silent-update", sidecar)])
    assert [field["field"] for field in reply["drifts"][0]["fields"]] == [
        "proxy.local_service_port"
    ]
    SHELL.mend(reply)

    def is_clean():
        code, reply = SHELL.audit("--agent")
        return code == 0 and reply["audited"].get("allocations") == 1

    wait_for("a clean audit", is_clean, timeout=60)
    assert consul("GET", "/v1/agent/services")[sidecar]["Proxy"]["LocalServicePort"] == 8082


def test_saved_replies_give_the_same_audit(lab, tmp_path):
    live = SHELL.audit(f"--save-replies={tmp_path}")
    assert live[1]["audited"]["allocations"] == 1
    code, replayed = SHELL.audit(f"--replies={tmp_path}")
    assert (code, ageless(replayed)) == (live[0], ageless(live[1]))
