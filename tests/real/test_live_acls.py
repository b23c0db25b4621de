"""The readers against a Nomad and a Consul that have ACLs on, with the documented policies."""

import json
import re

import pytest

from tests.lab.nomad_lab import simulated_node
from tests.lab.polling import wait_for
from tests.lab.secured_lab import (
    CONSUL_ROOT,
    CONSUL_URL,
    POLICIES,
    SecuredLab,
    consul,
    register_in_consul,
    secured_consul,
)
from tests.lab.shell import Shell, causes, gaps
from tests.live.site import ageless
from tests.support import replace_once

CONSUL_LOGIN = "nomad:made-up-consul-password"

WEB = """
job "web" {
  group "web" {
    count = 2
    network {
      port "http" {}
    }
    service {
      name = "web"
      port = "http"
      tags = ["blue"]
      check {
        type     = "tcp"
        interval = "1h"
        timeout  = "1s"
      }
    }
    task "app" {
      driver = "docker"
      config { image = "web:1" }
      vault {}
      template {
        data        = "{{ key \\"greeting\\" }}"
        destination = "local/greeting"
      }
    }
  }
}
"""
PLAIN = """
job "plain" {
  namespace = "team"
  region    = "global"
  group "plain" {
    task "app" {
      driver = "docker"
      config { image = "plain:1" }
    }
  }
}
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")

    def write(name, text):
        (folder / name).write_text(text)
        return str(folder / name)

    return write


@pytest.fixture(scope="module")
def lab(files):
    with SecuredLab(f'auth = "{CONSUL_LOGIN}"') as lab:
        attributes = simulated_node(0, lab.version)["Attributes"]
        lab.add_nodes(1, Attributes=attributes | {"unique.consul.name": "lab-node"})
        for namespace in ("prod", "team"):
            lab.http("POST", f"/v1/namespace/{namespace}", {"Name": namespace})
        root = lab.shell().having(NOMAD_NAMESPACE="prod")
        for name, text in (("web", WEB), ("plain", PLAIN)):
            root.run("nomad", "job", "run", "-detach", files(f"{name}.nomad.hcl", text))
        for job in ({"ID": "web", "Namespace": "prod"}, {"ID": "plain", "Namespace": "team"}):
            wait_for("allocations", lambda job=job: lab.allocations(job))
            lab.mark(lab.allocations(job))
        yield lab


@pytest.fixture(scope="module")
def consul_token(lab):
    """Starts Consul, and registers in it what the lab's simulated client would."""
    with secured_consul() as token:
        register_in_consul(lab, {"ID": "web", "Namespace": "prod"})
        wait_for("the catalog", lambda: len(consul("GET", "/v1/health/checks/web")) == 2)
        yield token


@pytest.fixture
def auditor(lab, consul_token):
    shell = lab.shell(POLICIES["nomad-audit"], "audit")
    return shell.having(CONSUL_HTTP_ADDR=CONSUL_URL, CONSUL_HTTP_TOKEN=consul_token)


@pytest.mark.parametrize(
    "rules",
    [POLICIES["nomad-plan"], 'namespace "prod" { capabilities = ["read-job"] }'],
    ids=["documented policy", "read-job alone"],
)
def test_an_unchanged_file_plans_as_unchanged(lab, files, rules):
    shell = lab.shell(rules).having(NOMAD_NAMESPACE="prod")
    code, plan = shell.meshplan("plan", files("web.nomad.hcl", WEB), "--fail-on=change")
    assert (code, plan.get("changes")) == (0, None)
    assert [group["first_pass"] for group in plan["groups"]] == [{"ignore": 2}]
    assert (plan["target"]["region"], plan["target"]["namespace"]) == ("eu", "prod")
    assert plan["target"]["nomad_version"] == lab.version


def test_the_files_namespace_wins_as_it_did_for_nomad_job_run(lab, files):
    shell = lab.shell(POLICIES["nomad-plan"])
    file = files("plain.nomad.hcl", PLAIN)
    code, plan = shell.meshplan("plan", file, "--namespace=prod", "--fail-on=change")
    assert (code, plan["target"]["namespace"]) == (0, "team")


def test_identities_that_the_job_never_had_come_from_the_servers_settings(lab, files):
    additions = (
        'template {\n data = "x"\n destination = "local/x"\n }\n'
        'vault {}\n service { name = "plain" }\n driver ='
    )
    edited = replace_once(PLAIN, "driver =", additions)
    _, plan = lab.shell(POLICIES["nomad-plan"]).meshplan("plan", files("edited.hcl", edited))
    identities = plan["target"]["identities"]
    assert identities == {
        "vault": {"aud": ["vault.io"], "ttl": "3600s"},
        "consul_service": {"aud": ["consul.io"], "ttl": "7200s"},
        "consul_task": {"aud": ["consul.io"], "ttl": "10800s", "file": True},
    }
    assert [group["action"] for group in plan["groups"]] == ["ACTION_REPLACE"]


def test_a_job_that_nomad_lacks_is_new_but_a_namespace_that_it_lacks_is_an_error(lab, files):
    shell, file = lab.shell(POLICIES["nomad-plan"]), files("web.nomad.hcl", WEB)
    _, plan = shell.meshplan("plan", file)
    assert [group["action"] for group in plan["groups"]] == ["ACTION_CREATE"]
    done = shell.run("meshplan", "plan", file, "--namespace=prdo", check=False)
    assert (done.returncode, done.stderr) == (2, 'meshplan: Nomad has no namespace "prdo"\n')


@pytest.mark.parametrize("token", ["", "99999999-8888-7777-6666-555555555555"])
def test_a_refusal_names_the_variable_and_not_the_token(lab, files, token):
    shell = Shell(NOMAD_ADDR=lab.address, NOMAD_TOKEN=token)
    done = shell.run("meshplan", "plan", files("web.nomad.hcl", WEB), check=False)
    assert done.returncode == 2
    assert re.search("refused GET /v1/job/web .*NOMAD_TOKEN.*read-job", done.stderr)
    assert "9999" not in done.stderr


@pytest.mark.parametrize("view", [["--agent"], []], ids=["agent", "catalog"])
def test_the_documented_policies_are_enough_for_an_audit(auditor, view):
    code, reply = auditor.audit(*view)
    assert (code, gaps(reply), causes(reply)) == (0, set(), [])
    assert reply["audited"] == {"allocations": 3, "services": 2, "checks": 2, "histories": 3}


@pytest.mark.parametrize(
    "rules",
    [
        'namespace "team" { policy = "read" }',
        'namespace "*" { policy = "read" }\nnamespace "prod" { policy = "deny" }',
    ],
    ids=["one namespace", "all but one"],
)
def test_jobs_that_the_token_may_not_read_are_no_leak_and_no_clean_bill(lab, auditor, rules):
    token = lab.token("narrow", rules + '\nnode { policy = "read" }')
    narrow = auditor.having(NOMAD_TOKEN=token)
    code, reply = narrow.audit()
    assert (code, causes(reply)) == (2, [])
    assert gaps(reply) == {"allocation-not-given", "namespaces-hidden"}
    assert narrow.audit("--namespace=team")[0] == 0


@pytest.mark.parametrize("view", [["--agent"], []], ids=["agent", "catalog"])
def test_with_no_consul_token_nothing_is_called_missing(auditor, view):
    code, reply = auditor.having(CONSUL_HTTP_TOKEN="").audit(*view)
    assert (code, causes(reply)) == (2, [])


def test_no_saved_file_holds_a_credential_and_a_replay_is_the_same(lab, auditor, files, tmp_path):
    assert CONSUL_LOGIN in json.dumps(lab.http("GET", "/v1/agent/self"))
    edited = files("more.nomad.hcl", replace_once(WEB, "count = 2", "count = 3"))
    plan = ["plan", edited, "--namespace=prod"]
    token = lab.token("planner", POLICIES["nomad-plan"])
    shell = auditor.having(NOMAD_TOKEN=token)
    # A token that had to be masked in a reply would draw a warning.
    assert "(masked)" not in shell.run("meshplan", "snapshot", tmp_path / "snapshot").stderr
    live = shell.meshplan(*plan, f"--save-replies={tmp_path}/plan")
    assert live[1]["groups"][0]["fit"]["verdict"]
    for folder in ("snapshot", "plan"):
        code, replayed = Shell().meshplan(*plan, f"--replies={tmp_path}/{folder}")
        assert (code, ageless(replayed)) == (live[0], ageless(live[1]))
    audited = shell.audit(f"--save-replies={tmp_path}/audit")
    code, replayed = Shell().audit(f"--replies={tmp_path}/audit")
    assert (audited[0], code, ageless(replayed)) == (0, 0, ageless(audited[1]))

    assert len(list(tmp_path.glob("*/nomad/acl.token.self.json"))) == 3
    hidden = (token, shell.variables["CONSUL_HTTP_TOKEN"], CONSUL_LOGIN, "SecretID")
    for file in tmp_path.glob("*/*/*"):
        assert not any(one in file.read_text() for one in hidden), file


def test_a_leaked_check_and_a_collected_allocation_are_mended(auditor):
    service = next(iter(consul("GET", "/v1/agent/services")))
    check = {"ID": "_nomad-check-0123", "Name": "old", "ServiceID": service, "TTL": "1h"}
    consul("PUT", "/v1/agent/check/register", check)
    gone = "_nomad-task-00000000-1111-2222-3333-444444444444-group-web-web-http"
    consul("PUT", "/v1/agent/service/register", {"ID": gone, "Name": "web"})

    code, reply = auditor.audit("--agent")
    assert code == 1
    assert causes(reply) == [("allocation-gone", gone), ("removed-from-job", check["ID"])]
    auditor.having(CONSUL_HTTP_TOKEN=CONSUL_ROOT).mend(reply)
    assert auditor.audit("--agent")[0] == 0
