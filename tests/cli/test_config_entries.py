"""Where the command line finds Consul's config entries."""

import json

import httpx
import pytest

from meshplan.v1 import unread_pb2 as pb
from meshplan_server.api.config_entries import holds_config_entries
from meshplan_server.reader.reading import read_consul
from tests.fleet.jobs import API, WEB, job, meshed
from tests.live.cluster import CONSUL_TOKEN, EMPTY_CONSUL, Cluster, settings, status

IDLE_WEB = job("web", meshed("web"))
DENIAL = {
    "Kind": "service-intentions",
    "Name": "api",
    "Sources": [{"Name": "*", "Action": "deny"}],
}
DENIED = 'kind = "service-intentions"\nname = "api"\nsources = [{ name = "web", action = "deny" }]'
ALLOWED = DENIED.replace("deny", "allow")


def codes(done):
    assert done.code == 0, done.err
    return [one.get("finding", one)["code"] for one in done.json.get("findings", ())]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (DENIED, True),
        (json.dumps(DENIAL), True),
        (DENIED[:-2], True),
        (f"server = true\nconfig_entries {{\nbootstrap = [{{\n{DENIED}\n}}]\n}}", True),
        (f'job "a" {{\nmeta {{\na = <<E\n{DENIED}\nE\nb = f(1)\n}}\n}}', False),
        ('service {\n  kind = "terminating-gateway"\n}', False),
        (f"# {DENIED.splitlines()[0]}\na = 1", False),
    ],
)
def test_an_entry_is_known_by_its_content(text, expected):
    assert holds_config_entries(text) is expected


def test_each_folder_has_its_own_entries(shell):
    shell.write({"api.hcl": API, "web.hcl": WEB, "mesh/a.hcl": ALLOWED}, "old")
    shell.write({"api.hcl": API, "web.hcl": WEB, "mesh/b.json": json.dumps(DENIAL)}, "new")
    assert codes(shell.run("plan old new --format json")) == ["upstream-denied"]
    assert codes(shell.run("plan new old --format json")) == []
    assert "mesh/b.json" in shell.run("plan old new").out


def test_a_revision_has_its_own_entries_also_outside_the_paths_of_jobs(shell):
    settings = 'paths = ["jobs"]'
    shell.commit({"meshplan.toml": settings, "jobs/web.hcl": WEB, "consul/api.hcl": ALLOWED})
    shell.write({"consul/api.hcl": DENIED})
    assert codes(shell.run("plan --against HEAD --format json")) == ["upstream-denied"]
    shell.commit({})
    assert codes(shell.run("plan --against HEAD --format json")) == []


def test_each_environment_has_its_own_entries(shell):
    shell.write(
        {"meshplan.toml": '[environments.a]\nfiles = ["a"]\n[environments.b]\nfiles = ["b"]'}
    )
    shell.commit({"a/w.hcl": IDLE_WEB, "b/w.hcl": IDLE_WEB, "a/i.hcl": ALLOWED, "b/i.hcl": DENIED})
    shell.write({"a/w.hcl": WEB, "b/w.hcl": WEB})
    [one] = shell.run("plan --against HEAD --format json").json["findings"]
    assert one["job"]["environment"] == "b"
    assert "--environment" in shell.run("plan --against HEAD --consul --replies .").err


def test_a_plan_of_one_job_reads_the_entries_that_the_settings_name(shell):
    shell.write({"old.hcl": IDLE_WEB, "new.hcl": WEB, "consul/api.hcl": DENIED})
    assert "upstream-denied" not in codes(shell.run("plan old.hcl new.hcl --format json"))
    shell.write({"meshplan.toml": 'consul_config_entries = ["consul"]'})
    assert "upstream-denied" in codes(shell.run("plan old.hcl new.hcl --format json"))


def test_outside_names_are_declared_in_the_settings(shell):
    shell.commit({"api.hcl": API, "web.hcl": WEB})
    shell.write({"web.hcl": job("web", meshed("web", "apii"))})
    assert codes(shell.run("plan --against HEAD --format json")) == ["unanswered-call"]
    shell.write({"meshplan.toml": 'outside_services = ["apii"]'})
    assert codes(shell.run("plan --against HEAD --format json")) == []


def test_saved_replies_stand_for_consul_and_a_missing_one_is_an_assumption(shell):
    saved = {"saved/consul/config.service-intentions.json": json.dumps([DENIAL])}
    shell.write({"old.hcl": IDLE_WEB, "new.hcl": WEB, **saved})
    done = shell.run("plan old.hcl new.hcl --consul --replies saved --format json")
    assert "upstream-denied" in codes(done)
    assert "config-entries-not-read" in [one["code"] for one in done.json["assumptions"]]


def read(answers):
    cluster = Cluster({"consul": EMPTY_CONSUL | answers})
    return read_consul(settings(cluster, with_consul=True))


def test_live_entries_are_passed_on_whole():
    known = read({"/v1/config/service-intentions": [DENIAL]})
    assert ([json.loads(one.text) for one in known.consul.live_entries], known.cluster.unread) == (
        [[DENIAL]],
        [],
    )


def test_an_old_consuls_intentions_become_entries():
    intention = {"SourceName": "web", "DestinationName": "api", "Action": "deny"}
    known = read(
        {
            "/v1/config/service-intentions": status(400, "invalid config entry kind"),
            "/v1/connect/intentions": [intention | {"SourceNS": "default", "DestinationNS": "x"}],
        }
    )
    [[entry]] = [json.loads(one.text) for one in known.consul.live_entries]
    assert (entry["Namespace"], entry["Name"], entry["Sources"][0]["Name"]) == ("x", "api", "web")


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (status(403, f"Permission denied for {CONSUL_TOKEN}"), pb.UNREAD_CAUSE_REFUSED),
        (status(200, "<html>"), pb.UNREAD_CAUSE_FAILED),
        (
            httpx.Response(200, json=[], headers={"X-Consul-Results-Filtered-By-ACLs": "true"}),
            pb.UNREAD_CAUSE_HIDDEN,
        ),
    ],
)
def test_what_consul_withholds_is_named(answer, cause):
    [unread] = read({"/v1/config/service-router": answer}).cluster.unread
    assert (unread.fact, unread.cause) == (pb.FACT_CONFIG_ENTRIES, cause)
    assert CONSUL_TOKEN not in unread.detail


def test_a_kind_that_consul_lacks_is_asked_for_once():
    asked = []

    def unknown(request):
        asked.append(request)
        return httpx.Response(500, text="invalid config entry kind: terminating-gateway")

    assert not read({"/v1/config/terminating-gateway": unknown}).cluster.unread
    assert len(asked) == 1
