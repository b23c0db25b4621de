"""Nomad's own catalog, edits without effect, shared agents, and one safe remedy for each."""

import json
import os
from unittest import mock

import httpx
import pytest

from meshplan.v1 import audit_pb2 as pb
from meshplan.v1.report_pb2 import RENDER_FORMAT_TEXT, RenderOptions, Suppression
from meshplan_cli import arguments
from meshplan_cli.commands import audit
from meshplan_server.audit import audit_registrations
from meshplan_server.render import render_audit
from tests.audit.world import WEB, World, assert_clean, codes, found, stored
from tests.live.cluster import Cluster
from tests.live.history import JOB, Edited, edits, upstream_edit
from tests.support import job_input, replace_once

OWN = """
job "own" {
  group "own" {
    network {
      port "http" {}
    }
    service {
      name     = "own"
      provider = "nomad"
      port     = "http"
      tags     = ["a", "b"]
    }
    task "app" {
      driver = "docker"
      config { image = "own:1" }
    }
  }
}
"""
EXPOSE = """expose {
  path {
    path            = "/metrics"
    local_path_port = 9100
    listener_port   = "http"
  }
}
upstreams {"""
FROZEN = replace_once(
    WEB, 'name = "worker"', 'name = "worker"\ntags = ["${NOMAD_UPSTREAM_PORT_db}"]'
)


def text_of(reply):
    return render_audit(reply, RenderOptions(format=RENDER_FORMAT_TEXT))


@pytest.fixture
def own():
    """A job with one allocation, and the entry that it has in Nomad's catalog."""
    job = Edited(OWN).running(0)
    id_ = job.allocations[0]["ID"]
    job.entry = {
        "ID": f"_nomad-task-{id_}-group-own-own-http",
        "ServiceName": "own",
        "Namespace": "default",
        "JobID": "own",
        "AllocID": id_,
        "Address": "192.0.2.1",
        "Port": 20000,
        "Tags": ["b", "a"],
    }
    return job


def without_consul(job, services=(), **fields):
    request = pb.AuditRegistrationsRequest(
        jobs=[job_input(json.dumps(job.current))],
        cluster=job.cluster(),
        nomad_services_json=json.dumps(list(services)),
        scope=pb.ALLOCATION_SCOPE_ALL,
        **fields,
    )
    return audit_registrations(request)


def test_nomads_catalog_is_audited(own):
    entry, id_ = own.entry, own.entry["ID"]
    assert_clean(without_consul(own, [entry]))
    assert found(without_consul(own)) == [("nomad-service-missing", id_)]
    reply = without_consul(own, [entry | {"Port": 1}])
    assert found(reply) == [("nomad-service-stale", id_)]
    assert "port: Nomad has 1, the job 20000" in text_of(reply)


@pytest.mark.parametrize("allocation", ["running", "complete", "collected"])
def test_a_leak_in_nomads_catalog_is_deleted(own, allocation):
    leak = own.entry | {"ID": "old", "ServiceName": "gone"}
    held = [own.entry, leak] if allocation == "running" else [leak]
    own.allocations[0]["ClientStatus"] = allocation
    del own.allocations[: allocation == "collected"]
    [drift] = without_consul(own, held).drifts
    assert drift.command == "nomad service delete -namespace=default gone old"


def test_an_allocation_that_is_starting_is_left_alone(own):
    own.allocations[0]["ClientStatus"] = "pending"
    assert_clean(without_consul(own, [own.entry]))


def test_only_certain_breakage_is_drift():
    reply = without_consul(upstream_edit(), nomad_address="http://n:1")
    [edit] = reply.stale_edits
    assert (reply.verdict, reply.audited.histories) == (pb.AUDIT_VERDICT_DRIFTED, 3)
    assert edit.finding.command.startswith("nomad job restart -address=http://n:1 -namespace=")
    assert text_of(reply).count(edit.finding.command) == 1

    reply = without_consul(Edited(*edits(JOB, ('"5s"', '"9s"'))).running(0))
    assert_clean(reply)
    assert text_of(reply).startswith("clean: no drift as far as checked, with 1 warning")


def test_what_is_suppressed_or_cannot_be_traced_is_passed_over():
    accepted = [Suppression(code="stale-upstream-address", reason="tomorrow")]
    for reply, code in (
        (without_consul(upstream_edit(), suppressions=accepted), "suppressed"),
        (without_consul(upstream_edit().collected(0)), "start-not-known"),
    ):
        assert_clean(reply)
        assert (list(reply.stale_edits), code in codes(reply.passed_over)) == ([], True)


def test_an_exposed_path_is_drift_only_if_the_job_once_had_it():
    world = World()
    prefix = world.run(stored(WEB, 1))
    proxy = world.services[f"{prefix}-group-web-web-http-sidecar-proxy"]["Proxy"]
    proxy["Expose"] = {"Paths": [{"Path": "/metrics", "ListenerPort": 8080}]}
    proxy["Upstreams"].append({"DestinationName": "*", "MeshGateway": {"Mode": "local"}})
    assert_clean(world.audit())
    request = world.request()
    request.cluster.versions_json = json.dumps([stored(replace_once(WEB, "upstreams {", EXPOSE))])
    assert [drift.cause for drift in audit_registrations(request).drifts] == ["silent-update"]


def test_two_clients_on_one_consul_agent_are_named():
    world = World("n1", "n2")
    world.run(WEB)
    world.run(WEB, on="n2")
    world.nodes[1]["Attributes"]["unique.consul.name"] = "n1"
    reply = world.audit()
    assert '"n1" and "n2" share' in reply.warnings[0].message
    assert {(drift.cause, drift.command) for drift in reply.drifts} == {("shared-consul-agent", "")}
    world.nodes[1]["Status"] = "down"
    assert not world.audit().warnings


def frozen(text):
    """With one drift that needs a replacement, and one that needs a restart."""
    world = World()
    prefix = world.run(text)
    world.services[f"{prefix}-app-worker-"]["Tags"] = ["1"]
    world.services[f"{prefix}-group-web-web-http"]["Port"] = 1
    return world.audit()


def test_an_allocation_gets_its_strongest_remedy_once():
    reply = frozen(FROZEN)
    [command] = {drift.command for drift in reply.drifts}
    assert (len(reply.drifts), text_of(reply).count(command)) == (2, 1)
    assert command.startswith("nomad alloc stop")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("network {", "ephemeral_disk { sticky = true }\nnetwork {"),
        ('job "web" {', 'job "web" {\ntype = "sysbatch"'),
    ],
)
def test_a_group_that_would_lose_by_it_is_not_told_to_stop(old, new):
    drifts = frozen(replace_once(FROZEN, old, new)).drifts
    assert [drift.command for drift in drifts] == ["", ""]
    assert all('meta of group "web"' in drift.fix for drift in drifts)


def run(job, *words, **variables):
    """Through the command line's readers. Only Nomad answers."""
    world = World()
    world.jobs, world.allocations = [job.current], job.allocations
    cluster = Cluster(world.replies())
    cluster.nomad[f"/v1/job/{job.current['ID']}/versions"] = {"Versions": job.versions}
    entries = [job.entry] if hasattr(job, "entry") else []
    cluster.nomad["/v1/services"] = [{"Namespace": "default", "Services": entries}]
    cluster.nomad["/v1/service/own"] = entries

    def answer(request):
        if request.url.host != "nomad":
            raise httpx.ConnectError("refused")
        return cluster.transport.handle_request(request)

    environ = {"NOMAD_ADDR": "http://nomad:4646"} | variables
    with (
        mock.patch.dict(os.environ, environ, clear=True),
        mock.patch("httpx.HTTPTransport", return_value=httpx.MockTransport(answer)),
    ):
        return audit.run(arguments.parse(["audit", "--confirm-after=0", *map(str, words)]))


def test_consul_may_be_absent_only_if_nothing_names_it_and_no_job_uses_it(own, capsys, tmp_path):
    for flag in ("--save-replies", "--replies"):
        assert run(own, flag, tmp_path / "own") == 0
        assert "(Consul was not read) · 1 thing not checked" in capsys.readouterr().out
        assert run(upstream_edit(), flag, tmp_path / "shop") == 2
        said = capsys.readouterr().out
        assert said.startswith("DRIFT: 1 edit not in effect (Consul was not read)")
        assert "give --no-consul" in said
        assert ("saved less than a minute ago" in said) == (flag == "--replies")
    assert run(own, CONSUL_HTTP_ADDR="consul:8500") == 2
    assert "no connection to Consul" in capsys.readouterr().out
    assert [run(own, "--strict"), run(own, "--strict", "--no-consul")] == [2, 0]
    assert run(upstream_edit(), "--no-consul") == 1


def test_the_gate_of_the_settings_applies(own, tmp_path):
    settings = tmp_path / "meshplan.toml"
    settings.write_text("version = 1\nstrict = true")
    assert run(own, "--config", settings) == 2
    accepted = [f'{{code = "{code}", reason = "x"}}' for code in ("consul-not-read", "dead-node")]
    settings.write_text(f"version = 1\nstrict = true\nsuppress = [{', '.join(accepted)}]")
    assert run(own, "--config", settings) == 0
    job = Edited(*edits(JOB, ('"5s"', '"9s"'))).running(0)
    [edit] = without_consul(job).stale_edits
    raised = f'{edit.finding.code} = "error"\nshared-consul-agent = "error"'
    settings.write_text(f"version = 1\n[severity]\n{raised}")
    assert run(job, "--no-consul", "--config", settings) == 1


def test_a_warning_fails_the_audit_only_if_asked_to(own):
    job = Edited(*edits(JOB, ('"5s"', '"9s"'))).running(0)
    assert [run(job, "--no-consul"), run(job, "--no-consul", "--fail-on=warning")] == [0, 1]
    assert run(own, "--no-consul", "--fail-on=warning") == 0
    own.entry["Port"] = 1
    assert run(own, "--no-consul") == 1
