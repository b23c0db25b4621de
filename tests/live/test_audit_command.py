"""`meshplan audit`, from the HTTP replies to the exit code."""

import io
import json
import re
import shlex

import httpx
import pytest

from meshplan_cli.progress import Progress
from tests.audit.world import GATEWAY, UNKNOWN_SERVICE, WEB, World, stored
from tests.lab.shell import causes, gaps
from tests.live.cluster import (
    CONSUL_TOKEN,
    ENVIRONMENT,
    Cluster,
    json_reply,
    refusal,
    status,
)
from tests.support import replace_once


@pytest.fixture
def world():
    world = World("n1", "n2")
    world.run(WEB)
    world.run(WEB, on="n2")
    return world


@pytest.fixture
def run(shell, monkeypatch):
    def run(cluster, *words, **variables):
        """The exit code, and the reply or else the error."""
        monkeypatch.setattr(httpx, "HTTPTransport", lambda **_: cluster.transport)
        for name, value in (ENVIRONMENT | variables).items():
            monkeypatch.setenv(name, value)
        done = shell.run(f"audit --format=json --confirm-after=0 {shlex.join(map(str, words))}")
        return done.code, done.json if done.out else done.err

    return run


def test_clean_is_0_and_drift_is_1(world, run):
    cluster = Cluster(world.replies())
    assert run(cluster)[0] == 0
    world.plant(UNKNOWN_SERVICE)
    code, reply = run(cluster)
    assert (code, causes(reply)) == (1, [("allocation-gone", UNKNOWN_SERVICE)])
    for request in cluster.requests:
        assert ("X-Consul-Token" in request.headers) == (request.url.host == "consul")
        assert ("X-Nomad-Token" in request.headers) == (request.url.host == "nomad")


def test_an_agents_view_names_that_agent_in_its_commands(world, run):
    world.plant(UNKNOWN_SERVICE)
    cluster = Cluster(world.replies())
    cluster.consul["/v1/agent/services"] = world.services
    cluster.consul["/v1/agent/checks"] = {k: c | {"Node": "n1"} for k, c in world.checks.items()}
    code, reply = run(cluster, "--agent")
    assert (code, reply["audited"]["allocations"]) == (1, 1)
    assert reply["drifts"][0]["command"] == (
        f"consul services deregister -http-addr=http://consul:8500 -id={UNKNOWN_SERVICE}"
    )


def test_the_users_secret_patterns_apply(world, run):
    world.plant(UNKNOWN_SERVICE, Meta={"build": "4.7.11"})
    cluster = Cluster(world.replies())
    assert "4.7.11" in json.dumps(run(cluster))
    assert "4.7.11" not in json.dumps(run(cluster, "--secret-key=^build$"))


def test_every_page_is_read(world, run):
    def paged(request):
        page = int(request.url.params.get("next_token", 0))
        headers = {} if page else {"X-Nomad-NextToken": "1"}
        return json_reply([world.allocations[page]], headers=headers)

    cluster = Cluster(world.replies())
    cluster.nomad["/v1/allocations"] = paged
    code, reply = run(cluster)
    assert (code, reply["audited"]["allocations"]) == (0, 2)
    cluster.nomad["/v1/allocations"] = status(200, "[]", headers={"X-Nomad-NextToken": "1"})
    assert "does not end" in run(cluster)[1]


@pytest.mark.parametrize(
    ("product", "path", "gap"),
    [
        ("nomad", "/v1/jobs", "jobs-not-read"),
        ("nomad", "/v1/job/web", "job-not-given"),
        ("nomad", "/v1/nodes", "nodes-not-read"),
        ("nomad", "/v1/acl/token/self", "namespaces-hidden"),
        ("consul", "/v1/health/state/any", "checks-not-read"),
        ("consul", "/v1/config/terminating-gateway", "config-entries-not-read"),
    ],
)
def test_a_partial_read_is_2_and_no_drift(world, run, product, path, gap):
    cluster = Cluster(world.replies())
    getattr(cluster, product)[path] = refusal
    code, reply = run(cluster)
    assert (code, reply["verdict"], causes(reply)) == (2, "AUDIT_VERDICT_INCOMPLETE", [])
    assert gap in gaps(reply)


def test_without_consuls_services_the_audit_is_incomplete(world, run):
    cluster = Cluster(world.replies())
    cluster.consul["/v1/catalog/node-services/n2"] = status(
        403, f"token {CONSUL_TOKEN} lacks permission"
    )
    code, reply = run(cluster)
    [gap] = reply["gaps"]
    assert (code, gap["code"], causes(reply)) == (2, "consul-not-read", [])
    assert re.search(r"token \(masked\) lacks.*Consul token.*node_prefix", gap["message"])


def test_a_nomad_from_before_its_own_catalog_is_not_asked_for_it(world, run):
    cluster = Cluster(world.replies())
    cluster.nomad["/v1/agent/members"]["Members"][0]["Tags"]["build"] = "1.2.6"
    cluster.nomad["/v1/services"] = status(404)
    assert "gaps" not in run(cluster)[1]


@pytest.mark.parametrize(
    ("header", "token", "filtered"),
    [
        ({"X-Consul-Results-Filtered-By-ACLs": "true"}, CONSUL_TOKEN, True),
        ({"X-Consul-Default-ACL-Policy": "deny"}, "", True),
        ({"X-Consul-Default-ACL-Policy": "deny"}, CONSUL_TOKEN, False),
    ],
)
def test_a_filtered_answer_is_known_live_and_saved(world, run, tmp_path, header, token, filtered):
    cluster = Cluster(world.replies())
    emptied = json.dumps({"Node": {"Node": "n1"}, "Services": []})
    cluster.consul["/v1/catalog/node-services/n1"] = status(200, emptied, headers=header)
    for flag in ("--save-replies", "--replies"):
        code, reply = run(cluster, flag, tmp_path, CONSUL_HTTP_TOKEN=token)
        assert (code, len(causes(reply))) == ((2, 0) if filtered else (1, 3))


def test_one_namespace_leaves_the_others_alone(world, run):
    world.plant(UNKNOWN_SERVICE)
    cluster = Cluster(world.replies())
    assert run(cluster, NOMAD_NAMESPACE="default")[0] == 0
    assert cluster.asked("/v1/allocations")[0].url.params["namespace"] == "default"


def test_an_allocation_on_an_older_version_is_held_against_that(world, run):
    old, first = world.jobs[0], world.allocations[0]
    world.run(stored(replace_once(WEB, '"blue"', '"green"'), version=1))
    cluster = Cluster(world.replies())
    for allocation in (first, world.allocations[1]):
        cluster.nomad[f"/v1/allocation/{allocation['ID']}"] = allocation | {"Job": old}
    code, reply = run(cluster)
    assert (code, reply["audited"]["allocations"]) == (0, 3)


def test_a_jobs_history_shows_whose_a_config_entry_was(run):
    world = World()
    world.run(GATEWAY)
    world.allocations.clear()
    world.services.clear()
    world.jobs.append(stored(replace_once(WEB, 'job "web"', 'job "edge"'), version=1))
    cluster = Cluster(world.replies())
    cluster.nomad["/v1/job/edge/versions"] = {"Versions": world.jobs[::-1]}
    assert causes(run(cluster)[1]) == [("config-entry-kept", "ingress-gateway/edge")]


def test_only_drift_that_lasts_is_reported(world, run):
    lasting, passing, late = (f"{UNKNOWN_SERVICE}-{number}" for number in range(3))
    looks = iter([(lasting, passing), (lasting, late)])

    def node(_):
        planted = {id_: {"ID": id_, "Service": "old"} for id_ in next(looks)}
        return {"Node": {"Node": "n1"}, "Services": world.services | planted}

    cluster = Cluster(world.replies())
    cluster.consul["/v1/catalog/node-services/n1"] = node
    code, reply = run(cluster, "--confirm-after=0.01")
    assert (code, causes(reply)) == (1, [("allocation-gone", lasting)])
    assert [one["examples"] for one in reply["passed_over"]] == [[late]]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_only_on_a_terminal_and_is_wiped(is_terminal):
    class Stream(io.StringIO):
        def isatty(self):
            return is_terminal

    with Progress(stream := Stream(), quiet_seconds=0) as progress:
        progress.show("reading jobs: 1 of 2")
    assert stream.getvalue() == "\r\x1b[Kreading jobs: 1 of 2\r\x1b[K" * is_terminal
