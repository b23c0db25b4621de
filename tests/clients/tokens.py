"""Which tokens every client sends, and where. A subclass gives the `drive` fixture."""

import os
import select
import socket
from contextlib import contextmanager
from functools import partial

import pytest

from tests.clients.behaviour import FLEET, PARSE, bare_server, codes
from tests.clients.drivers import Script
from tests.rpc.certificates import make_credentials
from tests.rpc.running import LocalServer

LOCAL = [
    "LocalHost:50051",
    "127.8.9.10",
    "[::1]:50051",
    "[::ffff:127.0.0.1]:50051",
    "dns:///localhost:50051",
    "dns:127.0.0.1:50051",
    "unix:///run/meshplan.sock",
]
NOT_LOCAL = [
    "127.0.0.1.example.invalid:50051",
    "localhost.example.invalid:50051",
    "localhost:50051@example.invalid",
    "unix.example.invalid:50051",
    "[2001:db8::1]:50051",
    "dns:///192.0.2.1:50051",
    "dns://192.0.2.53/localhost:50051",
    "ipv4:127.0.0.1:50051,192.0.2.1:50051",
]


def is_refused(drive, address, **settings):
    """The script has no call, so the client connects to nothing even if it accepts the address."""
    try:
        drive(Script(address, [], token="a-token", **settings))
    except ValueError as error:
        if "without TLS" not in str(error) or "a-token" in str(error):
            raise
        return True
    return False


def as_another_machine(address):
    """0.0.0.0 is no loopback address, yet a connection to it reaches the test's own server."""
    return address.replace("127.0.0.1", "0.0.0.0")


def without_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@contextmanager
def unvisited():
    """Yields an address that takes connections, and fails if one was made."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        assert select.select([listener], [], [], 0)[0] == [], "a connection was made"


@contextmanager
def header_server():
    """Yields an address, and a list that gets the values of each call's token headers."""
    seen = []

    def answer(requests, context):
        seen.append({})
        for name, value in context.invocation_metadata():
            if name in ("authorization", "x-nomad-token"):
                seen[-1].setdefault(name, []).append(value)
        yield from [b"" for _ in requests]

    with bare_server(answer) as address:
        yield address, seen


def with_nomad_token(scope, address, token, **settings):
    """A script of one call, with a Nomad token that is the client's or that call's own."""
    if scope == "client":
        return Script(address, [PARSE], nomad_token=token, **settings)
    return Script(address, [PARSE._replace(nomad_token=token)], **settings)


class TokenBehaviour:
    @pytest.fixture
    def guarded(self, tmp_path, monkeypatch):
        """The address of a server that has no TLS and requires a token."""
        without_proxies(monkeypatch)
        (tmp_path / "tokens").write_text("a-token")
        with LocalServer(token_file=tmp_path / "tokens") as server:
            yield server.address

    @pytest.mark.parametrize("address", LOCAL + NOT_LOCAL)
    def test_a_token_needs_tls_except_on_this_machine(self, drive, address):
        assert is_refused(drive, address) == (address in NOT_LOCAL)

    def test_the_refusal_comes_before_any_connection(self, drive, monkeypatch):
        without_proxies(monkeypatch)
        with unvisited() as address, pytest.raises(ValueError, match="without TLS"):
            drive(Script(as_another_machine(address), [PARSE], 1, "a-token"))

    def test_tls_or_the_option_or_having_no_token_lifts_it(self, drive, guarded, tmp_path):
        address = as_another_machine(guarded)
        assert not is_refused(drive, address, ca=make_credentials(tmp_path).ca)
        allowed = Script(address, [PARSE], token="a-token", allow_plaintext_token=True)
        assert codes(drive(allowed)) == ["OK"]
        assert codes(drive(Script(address, [PARSE]))) == ["UNAUTHENTICATED"]

    @pytest.mark.parametrize("call", [PARSE, FLEET], ids=["unary", "stream"])
    @pytest.mark.parametrize("shared", [None, "shared"])
    def test_a_calls_nomad_token_replaces_the_clients_for_that_call(self, drive, call, shared):
        calls = [call, call._replace(nomad_token=" own\n"), call]
        with header_server() as (address, seen):
            assert codes(drive(Script(address, calls, token="a", nomad_token=shared))) == ["OK"] * 3
        usual = {"authorization": ["Bearer a"]} | ({"x-nomad-token": [shared]} if shared else {})
        assert seen == [usual, usual | {"x-nomad-token": ["own"]}, usual]

    @pytest.mark.parametrize("scope", ["client", "call"])
    @pytest.mark.parametrize("token", ["", " \n", "hunter2\nhunter3", "hunter2é"])
    def test_an_empty_or_malformed_nomad_token_is_refused_and_not_quoted(self, drive, scope, token):
        """With no token in its place, the server would read with its own."""
        with header_server() as (address, seen):
            with pytest.raises(ValueError, match="a Nomad token is one word of ASCII") as caught:
                drive(with_nomad_token(scope, address, token))
            assert (seen, "hunter2" in str(caught.value)) == ([], False)

    @pytest.mark.parametrize("scope", ["client", "call"])
    def test_a_nomad_token_needs_tls_or_the_option_too(self, drive, scope, monkeypatch):
        without_proxies(monkeypatch)
        with header_server() as (address, seen):
            script = partial(with_nomad_token, scope, as_another_machine(address), "hunter2")
            with pytest.raises(ValueError, match="without TLS") as caught:
                drive(script())
            assert (seen, "hunter2" in str(caught.value)) == ([], False)
            assert codes(drive(script(allow_plaintext_token=True))) == ["OK"]
        assert seen == [{"x-nomad-token": ["hunter2"]}]

    def test_a_call_to_this_machine_goes_through_no_proxy(self, drive, guarded, monkeypatch):
        with unvisited() as proxy:
            for name in ("grpc_proxy", "https_proxy", "HTTPS_PROXY", "http_proxy"):
                monkeypatch.setenv(name, f"http://{proxy}")
            monkeypatch.setenv("GRPC_ADDRESS_HTTP_PROXY", proxy)
            monkeypatch.setenv("GRPC_ADDRESS_HTTP_PROXY_ENABLED_ADDRESSES", "127.0.0.0/8")
            assert codes(drive(Script(guarded, [PARSE], 10, "a-token"))) == ["OK"]
