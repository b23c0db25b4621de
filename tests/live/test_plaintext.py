"""Tokens and logins for Nomad and Consul leave this machine only over TLS, unless allowed."""

import os
from http.server import HTTPServer

import pytest

from meshplan_server.reader import endpoints
from meshplan_server.reader.errors import PlaintextError
from tests.clients.tokens import as_another_machine, unvisited, without_proxies
from tests.live.cluster import settings
from tests.live.test_connections import get, serving
from tests.live.test_credentials import Echo
from tests.live.test_room import shop
from tests.released.history import RECORDED

SECRET = "made-up-secret"
COMMANDS = ["plan shop.hcl", "plan --live shop.hcl", "audit", "snapshot saved"]


@pytest.fixture(autouse=True)
def job_file(shell, monkeypatch):
    without_proxies(monkeypatch)
    shell.write({"shop.hcl": shop()})


@pytest.mark.parametrize(
    ("address", "is_refused"),
    [
        ("http://LOCALHOST:4646", False),
        ("127.8.9.10:4646", False),
        ("http://[::1]:4646", False),
        ("unix:///run/nomad.sock", False),
        ("https://nomad.example.invalid", False),
        ("nomad.example.invalid:4646", True),
        ("HTTP://192.0.2.1:4646", True),
        ("http://127.0.0.1.example.invalid", True),
        ("http://localhost.example.invalid", True),
        ("http://localhost:4646@example.invalid", True),
    ],
)
def test_which_addresses_need_tls(address, is_refused):
    try:
        endpoints.nomad(settings(None, {"NOMAD_TOKEN": SECRET}, nomad_address=address))
    except PlaintextError:
        assert is_refused
    else:
        assert not is_refused


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    "variable", ["NOMAD_TOKEN", "NOMAD_HTTP_AUTH", "CONSUL_HTTP_TOKEN", "CONSUL_HTTP_AUTH"]
)
def test_the_refusal_comes_before_any_connection(shell, monkeypatch, command, variable):
    monkeypatch.setenv(variable, SECRET)
    with unvisited() as address:
        for name in ("NOMAD_ADDR", "CONSUL_HTTP_ADDR"):
            monkeypatch.setenv(name, as_another_machine(address))
        done = shell.run(f"{command} --read-timeout 0.1")
    assert done.code == 2
    assert "https:// address" in done.err
    assert "--allow-plaintext-token or set MESHPLAN_ALLOW_PLAINTEXT_TOKEN=true" in done.err
    assert SECRET not in done.err
    assert not os.path.exists("saved")


def test_the_setting_allows_it():
    variables = {"CONSUL_HTTP_TOKEN": SECRET}
    with serving(HTTPServer(("127.0.0.1", 0), Echo)) as server:
        address = as_another_machine(f"127.0.0.1:{server.server_port}")
        assert get(endpoints.consul, address) == "http anonymous"
        sent = get(endpoints.consul, address, variables, allow_plaintext_token=True)
        assert sent == f"http {SECRET}"


def test_the_flag_allows_what_the_variable_does(site, shell, monkeypatch):
    assert shell.run("plan shop.hcl").code == 0
    monkeypatch.delenv("MESHPLAN_ALLOW_PLAINTEXT_TOKEN")
    assert shell.run("plan shop.hcl").code == 2
    assert shell.run("plan shop.hcl --allow-plaintext-token").code == 0


def test_a_request_to_this_machine_goes_through_no_proxy(monkeypatch):
    with serving(HTTPServer(("127.0.0.1", 0), Echo)) as server, unvisited() as proxy:
        monkeypatch.setenv("http_proxy", f"http://{proxy}")
        address, variables = f"localhost:{server.server_port}", {"CONSUL_HTTP_TOKEN": SECRET}
        assert get(endpoints.consul, address, variables, timeout=5) == f"http {SECRET}"


def test_saved_replies_need_no_connection_and_so_no_tls(shell, monkeypatch):
    monkeypatch.setenv("NOMAD_TOKEN", SECRET)
    with unvisited() as address:
        monkeypatch.setenv("NOMAD_ADDR", as_another_machine(address))
        assert shell.run(f"audit --no-consul --replies {RECORDED}/947506d/audit").code == 0
