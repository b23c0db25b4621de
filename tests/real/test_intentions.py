"""Whether a live plan reports a new call where a real Consul with ACLs denies it."""

import json

import pytest

from tests.fleet.jobs import job, meshed
from tests.lab.secured_lab import (
    CONSUL_URL,
    POLICIES,
    SecuredLab,
    consul,
    consul_token,
    consul_with_acls,
)
from tests.lab.served import LiveServer, fleet_of, plan_of

CALLED = ("allowed", "denied", "unnamed")
CALLER = job("web", meshed("web", *CALLED))
RULES = {
    "manual": POLICIES["consul"],
    "narrow": 'service "unnamed" { policy = "read" }',
    "blind": 'service_prefix "" { policy = "read", intentions = "deny" }',
}


@pytest.fixture(scope="module")
def nomad():
    with SecuredLab() as lab:
        lab.http("POST", "/v1/jobs", {"Job": lab.parse(job("web", meshed("web")))})
        yield lab


@pytest.fixture(scope="module", params=["deny", "allow"])
def denied(request):
    """Runs Consul with that default policy, and gives the services that it keeps "web" from."""
    with consul_with_acls(request.param):
        for name, action in (("allowed", "allow"), ("denied", "deny")):
            intention = {"SourceName": "web", "DestinationName": name, "Action": action}
            consul("POST", "/v1/connect/intentions", intention)
        yield {"denied", "unnamed"} if request.param == "deny" else {"denied"}


@pytest.fixture(scope="module")
def variables(denied):
    return {
        name: {"CONSUL_HTTP_ADDR": CONSUL_URL, "CONSUL_HTTP_TOKEN": consul_token(name, rules)}
        for name, rules in RULES.items()
    }


def warned_of(reply):
    found = (one.get("finding", one) for one in reply.get("findings", ()))
    said = [one["message"] for one in found if one["severity"] == "SEVERITY_WARNING"]
    return {name for name in CALLED if f'calls from "web" to "{name}"' in " ".join(said)}


def test_the_command_line_and_its_snapshot(nomad, denied, variables, tmp_path):
    (file := tmp_path / "web.nomad.hcl").write_text(CALLER)
    shell = nomad.shell().having(**variables["manual"])
    shell.run("meshplan", "snapshot", tmp_path / "saved")
    for flags in ([], ["--replies", tmp_path / "saved"]):
        reply = shell.meshplan("plan", file, *flags)[1]
        assert warned_of(reply) == denied
        assert "intentions-not-checked" not in json.dumps(reply)


def test_a_narrow_token_learns_what_it_may(nomad, denied, variables, tmp_path):
    (file := tmp_path / "web.nomad.hcl").write_text(CALLER)
    blind, narrow = (
        nomad.shell().having(**variables[name]).meshplan("plan", file)[1]
        for name in ("blind", "narrow")
    )
    assert warned_of(blind) == denied
    # Where the default policy is to allow, that also lets every token read.
    is_narrow = "unnamed" in denied
    assert warned_of(narrow) == ({"unnamed"} if is_narrow else denied)
    gaps = {one["code"]: one.get("required") for one in narrow.get("not_checked", ())}
    assert ("intentions-not-checked" in gaps, any(gaps.values())) == (is_narrow, False)


def test_a_live_server_and_a_planner(nomad, denied, variables):
    token = nomad.token("server", POLICIES["nomad-plan"])
    with LiveServer(token=token, NOMAD_ADDR=nomad.address, **variables["manual"]) as server:
        for question in (plan_of(CALLER), fleet_of(CALLER)):
            for ask in (server.ask, server.read_afresh):
                assert warned_of(ask(question).content) == denied
