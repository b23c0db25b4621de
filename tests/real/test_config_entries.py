"""Holds what meshplan makes of config entries and intentions against a real Consul."""

import itertools
import json
import subprocess

import pytest

from meshplan.v1.consul_pb2 import ConsulKnowledge
from meshplan_server.callers.entries import Consul
from meshplan_server.callers.model import Tenancy
from tests.fleet import chains
from tests.fleet.jobs import job, meshed
from tests.lab import secured_lab, tools
from tests.lab.consul_agent import plain_consul
from tests.lab.consul_stand_in import REAL_CONSUL_URL
from tests.lab.secured_lab import consul_with_acls

ADDRESS = f"-http-addr={REAL_CONSUL_URL}"
REDIRECT = 'kind = "service-resolver", name = "old"\nredirect { "service" = "a" }'


@pytest.fixture
def consul():
    with plain_consul():
        yield


def run(*words, text=None):
    command = [tools.CONSUL, *words[:2], ADDRESS, *words[2:]]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=False)


def is_denied(folder, source, destination):
    files = folder / "old.hcl", folder / "new.hcl"
    files[0].write_text(job("j", meshed(source)))
    files[1].write_text(job("j", meshed(source, destination)))
    words = ["plan", *files, "--consul-address", REAL_CONSUL_URL, "--format", "json"]
    done = subprocess.run([".venv/bin/meshplan", *words], capture_output=True, check=True)
    plan = json.loads(done.stdout)
    assert "config-entries-not-read" not in [one["code"] for one in plan["assumptions"]]
    found = [(one["code"], one["severity"]) for one in plan["findings"]]
    return ("upstream-denied", "SEVERITY_WARNING") in found


@pytest.mark.usefixtures("consul")
def test_a_call_is_denied_where_consul_denies_it(tmp_path):
    for intention in ("-deny * *", "-allow x *", "-deny * a", "-allow y a"):
        assert run("intention", "create", *intention.split()).returncode == 0
    for pair in itertools.product("xy", "ab"):
        assert is_denied(tmp_path, *pair) == ("Denied" in run("intention", "check", *pair).stdout)
    assert not is_denied(tmp_path, "x", "old")
    assert run("config", "write", "-", text=REDIRECT).returncode == 0
    assert is_denied(tmp_path, "x", "old")


def test_a_call_ends_where_consuls_discovery_chain_ends():
    with consul_with_acls():
        counts, differences = chains.compare(sets=60, seed=1)
    assert differences == []
    assert counts["agree, and are led on"] > 200


def test_a_service_has_the_protocol_of_its_discovery_chain():
    api, here = secured_lab.consul, Tenancy(*["default"] * 3)
    with consul_with_acls():
        entries = [
            {"Kind": "service-defaults", "Name": name, "Protocol": protocol}
            for name, protocol in (("empty", ""), ("capitals", "GRPC"), ("plain", "tcp"))
        ]
        for config in ({}, {"protocol": "http"}, {"Protocol": "HTTP2"}):
            written = [*entries, {"Kind": "proxy-defaults", "Name": "global", "Config": config}]
            for entry in written:
                api("PUT", "/v1/config", entry)
            known = Consul(ConsulKnowledge(live_entries=[{"text": json.dumps(written)}]), ())
            for name in ("empty", "capitals", "plain", "none"):
                chain = api("GET", f"/v1/discovery-chain/{name}")["Chain"]
                assert known.live.protocol_of(here, name).name == chain["Protocol"]
