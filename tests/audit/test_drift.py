"""What an audit finds, and the command that it gives for each."""

import json
import shlex
import subprocess

import pytest

from meshplan.v1 import RENDER_FORMAT_TEXT, RenderOptions
from meshplan.v1 import audit_pb2 as pb
from meshplan_server.base.shell import word
from meshplan_server.render import render_audit
from tests.audit.world import GATEWAY, UNKNOWN_SERVICE, WEB, World, assert_clean, found, stored
from tests.support import replace_once

VIEWS = pytest.mark.parametrize("catalog", [False, True], ids=["agent", "catalog"])
ALLOCATION = "00000001-0000-0000-0000-000000000000"
PREFIX = f"_nomad-task-{ALLOCATION}"
SERVICE, WORKER = f"{PREFIX}-group-web-web-http", f"{PREFIX}-app-worker-"
SIDECAR = f"{SERVICE}-sidecar-proxy"
RESTART = f"nomad alloc restart -namespace=default {ALLOCATION}"


@pytest.fixture
def world():
    world = World("n1", "n2")
    world.run(WEB)
    return world


def own_check(world):
    [id_] = [id_ for id_ in world.checks if id_.startswith("_nomad-check-")]
    return id_


@VIEWS
def test_a_true_state_is_clean_and_counted(world, catalog):
    reply = world.audit(catalog=catalog)
    assert_clean(reply)
    assert reply.audited == pb.AuditCounts(allocations=1, services=3, checks=3)


@VIEWS
def test_leaks_on_a_live_allocation_come_sidecar_first(world, catalog):
    old = world.plant(f"{PREFIX}-group-web-old-http")
    world.plant(f"{old}-sidecar-proxy", Kind="connect-proxy")
    orphan = world.plant(f"{PREFIX}-group-web-gone-1-sidecar-proxy", Kind="connect-proxy")
    reply = world.audit(catalog=catalog)
    assert found(reply) == [
        ("removed-from-job", f"{old}-sidecar-proxy"),
        ("removed-from-job", old),
        ("orphan-sidecar", orphan),
    ]
    assert reply.verdict == pb.AUDIT_VERDICT_DRIFTED
    last = reply.drifts[-1]
    assert (last.kind, last.job_id, last.consul_node) == (pb.DRIFT_KIND_LEAKED, "web", "n1")
    assert (last.command, last.run_on_node) == (f"consul services deregister -id={orphan}", catalog)


def test_where_the_agent_is_dead_the_command_goes_to_the_catalog(world):
    world.plant(UNKNOWN_SERVICE, on="n2", Namespace="team")
    world.dead_agents.add("n2")
    [drift] = world.audit(catalog=True, consul={"address": "http://consul:8500"}).drifts
    *_, url, _, data = shlex.split(drift.command)
    assert (drift.cause, drift.run_on_node) == ("allocation-gone", False)
    assert url == "consul:8500/v1/catalog/deregister"
    assert json.loads(data) == {
        "Datacenter": "dc1",
        "Node": "n2",
        "ServiceID": UNKNOWN_SERVICE,
        "Namespace": "team",
    }


@pytest.mark.parametrize(
    ("status", "cause", "kind", "has_command"),
    [
        ("complete", "allocation-stopped", pb.DRIFT_KIND_LEAKED, True),
        ("failed", "allocation-stopped", pb.DRIFT_KIND_LEAKED, True),
        ("lost", "allocation-lost", pb.DRIFT_KIND_STRANDED, True),
        ("unknown", "allocation-unknown", pb.DRIFT_KIND_STRANDED, False),
    ],
)
def test_an_allocation_that_does_not_run(world, status, cause, kind, has_command):
    world.allocations[0]["ClientStatus"] = status
    reply = world.audit()
    assert found(reply) == [(cause, SIDECAR), (cause, SERVICE), (cause, WORKER)]
    assert {(d.kind, bool(d.command)) for d in reply.drifts} == {(kind, has_command)}
    world.services.clear()
    world.checks.clear()
    assert_clean(world.audit())


@VIEWS
def test_a_copy_on_another_nodes_agent_is_a_leak_and_no_more(world, catalog):
    copy = world.plant(world.run(WEB, on="n2") + "-app-worker-")
    [drift] = world.audit(catalog=catalog).drifts
    assert (drift.cause, drift.id, drift.consul_node) == ("wrong-node", copy, "n1")


def test_the_service_of_a_finished_task_is_a_leak(world):
    world.allocations[0]["TaskStates"]["app"]["State"] = "dead"
    world.jobs[0]["TaskGroups"][0]["Tasks"][0]["Lifecycle"] = {"Hook": "prestart"}
    world.jobs[0]["TaskGroups"][0]["Tasks"].append({"Name": "main", "Driver": "exec"})
    assert found(world.audit()) == [("task-finished", WORKER)]


@VIEWS
@pytest.mark.parametrize("id_", [WORKER, SIDECAR])
def test_a_missing_service(world, catalog, id_):
    del world.services[id_]
    [drift] = world.audit(catalog=catalog).drifts
    assert (drift.kind, drift.id, drift.command) == (pb.DRIFT_KIND_MISSING, id_, RESTART)
    assert not drift.HasField("held")


@VIEWS
def test_checks_that_are_missing_leaked_or_stale(world, catalog):
    id_ = own_check(world)
    check = world.checks.pop(id_)
    assert found(world.audit(catalog=catalog)) == [("not-registered", id_)]

    world.checks["old"] = check | {"CheckID": "_nomad-check-old"}
    [drift] = world.audit(catalog=catalog).drifts
    assert (drift.kind, drift.expected.id) == (pb.DRIFT_KIND_STALE, id_)

    world.checks[id_] = check
    [drift] = world.audit(catalog=catalog).drifts
    assert drift.kind == pb.DRIFT_KIND_LEAKED
    assert drift.command.endswith("/v1/agent/check/deregister/_nomad-check-old")


@pytest.mark.parametrize(
    ("id_", "path", "value", "field", "cause"),
    [
        (SERVICE, ["Port"], 1, "port", "not-synced"),
        (SERVICE, ["Service"], "other", "name", "not-synced"),
        (SERVICE, ["Tags"], ["blue", "rack-r2"], "tags", "not-synced"),
        (SERVICE, ["Meta", "extra"], "x", "meta.extra", "not-synced"),
        (SERVICE, ["Weights", "Passing"], 5, "weights.passing", "not-synced"),
        (SERVICE, ["Connect"], {"Native": True}, "native", "silent-update"),
        (SIDECAR, ["Proxy", "LocalServicePort"], 1, "proxy.local_service_port", "silent-update"),
        (SIDECAR, ["Proxy", "Config", "bind_port"], 1, "proxy.config.bind_port", "silent-update"),
        (SIDECAR, ["Proxy", "Upstreams"], [], 'proxy.upstreams["db"]', "not-synced"),
        (
            SIDECAR,
            ["Proxy", "Upstreams", 0, "LocalBindPort"],
            1,
            'proxy.upstreams["db"].local_bind_port',
            "not-synced",
        ),
    ],
)
def test_a_stale_field_is_named(world, id_, path, value, field, cause):
    holder = world.services[id_] = json.loads(json.dumps(world.services[id_]))
    for step in path[:-1]:
        holder = holder[step]
    holder[path[-1]] = value
    [drift] = world.audit().drifts
    assert (drift.kind, drift.id, drift.cause) == (pb.DRIFT_KIND_STALE, id_, cause)
    assert ([change.field for change in drift.fields], drift.command) == ([field], RESTART)


def test_a_default_check_is_a_field_of_its_sidecar(world):
    del world.checks[f"service:{SIDECAR}:2"]
    [drift] = world.audit().drifts
    assert (drift.id, [change.field for change in drift.fields]) == (SIDECAR, ["checks"])


def test_a_restart_is_not_offered_where_only_a_replacement_helps():
    world = World()
    world.run(replace_once(WEB, '"worker"', '"worker"\ntags = ["${NOMAD_UPSTREAM_PORT_db}"]'))
    world.services[WORKER]["Tags"] = ["5431"]
    [drift] = world.audit(nomad_address="https://nomad:4646", target={"region": "eu"}).drifts
    assert drift.command == (
        f"nomad alloc stop -address=https://nomad:4646 -region=eu -namespace=default {ALLOCATION}"
        " && nomad job eval -address=https://nomad:4646 -region=eu -namespace=default web"
    )


def test_config_entries_that_are_missing_or_stale():
    world = World()
    world.run(GATEWAY)
    [entry] = world.config_entries
    written = json.dumps(entry)
    entry |= {"TLS": {"Enabled": False}, "Meta": {"a": "b"}, "Namespace": "default", "Hash": 1}
    assert_clean(world.audit())

    entry["Listeners"][0]["Services"][0]["Hosts"] = ["other.example.com"]
    [stale] = world.audit().drifts
    assert [change.field for change in stale.fields] == ['listeners["8080"].services["web"].hosts']
    world.config_entries.clear()
    [missing] = world.audit().drifts
    assert (missing.kind, missing.id) == (pb.DRIFT_KIND_MISSING, "ingress-gateway/edge")
    words = ["printf", "%s", written, "|", "consul", "config", "write", "-"]
    assert shlex.split(missing.command) == shlex.split(stale.command) == words


@pytest.mark.parametrize("how", ["stopped", "renamed"])
def test_a_config_entry_outlives_its_gateway(how):
    world = World()
    world.run(GATEWAY)
    if how == "stopped":
        world.jobs[0]["Stop"] = True
    else:
        world.jobs.append(stored(replace_once(WEB, 'job "web"', 'job "edge"'), version=1))
    assert_clean(world.audit(catalog=True))  # a gateway still runs with it

    world.services.clear()
    world.allocations[0]["ClientStatus"] = "pending"
    assert_clean(world.audit(catalog=True))  # one is about to

    world.allocations.clear()
    [drift] = world.audit(catalog=True).drifts
    assert (drift.cause, drift.job_id) == ("config-entry-kept", "edge")
    assert drift.command == "consul config delete -kind=ingress-gateway -name=edge"


def test_secrets_on_either_side_are_masked():
    world = World()
    world.run(replace_once(WEB, 'tier = "front"', 'api_token = "hunter2-new"'))
    world.services[SERVICE]["Meta"] = {"api_token": "hunter2-old", "external-source": "nomad"}
    world.plant(f"{PREFIX}-app-old-", Tags=["dsn=postgres://app:hunter2@db/app"])
    header = 'request_headers {\nset { Authorization = "hunter2" }\n}\nhosts ='
    world.run(replace_once(GATEWAY, "hosts =", header))
    world.config_entries.clear()

    reply = world.audit()
    assert len(reply.drifts) == 3
    assert b"hunter2" not in reply.SerializeToString()
    assert not reply.drifts[0].command
    shown = world.audit(show_secrets=True)
    assert "hunter2" in shown.drifts[0].command
    assert 'Consul has "hunter2-old", the job "hunter2-new"' in render_audit(
        shown, RenderOptions(format=RENDER_FORMAT_TEXT)
    )


@pytest.mark.parametrize("text", ["plain", "it's $(id) `id` *", "a\nb", "\x1b[2J%s\\", "é\u202e"])
def test_a_word_reaches_the_program_as_it_is(text):
    quoted = word(text)
    assert quoted.isprintable()
    printed = subprocess.run(["sh", "-c", f"printf %s {quoted}"], capture_output=True).stdout
    assert printed == text.encode()


def test_the_text_leads_with_the_verdict_and_cannot_steer_a_terminal(world):
    assert render_audit(world.audit(), RenderOptions(format=RENDER_FORMAT_TEXT)).startswith(
        "clean: "
    )
    world.plant(f"{PREFIX}-app-\x1b[2J-", Service="\x1b[2J")
    text = render_audit(world.audit(), RenderOptions(format=RENDER_FORMAT_TEXT))
    assert text.startswith("DRIFT: 1 leaked · 1 thing not checked · FAIL\n")
    assert "\x1b" not in text
    world.jobs.clear()
    assert render_audit(world.audit(), RenderOptions(format=RENDER_FORMAT_TEXT)).startswith(
        "not all audited: no drift in the rest · 2 things not checked · INCOMPLETE\n"
    )
