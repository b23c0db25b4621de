"""Where every client sends a token without TLS. A subclass gives the `drive` fixture."""

import os
import select
import socket
from contextlib import contextmanager

import pytest

from tests.clients.behaviour import PARSE, codes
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

    def test_a_call_to_this_machine_goes_through_no_proxy(self, drive, guarded, monkeypatch):
        with unvisited() as proxy:
            for name in ("grpc_proxy", "https_proxy", "HTTPS_PROXY", "http_proxy"):
                monkeypatch.setenv(name, f"http://{proxy}")
            monkeypatch.setenv("GRPC_ADDRESS_HTTP_PROXY", proxy)
            monkeypatch.setenv("GRPC_ADDRESS_HTTP_PROXY_ENABLED_ADDRESSES", "127.0.0.0/8")
            assert codes(drive(Script(guarded, [PARSE], 10, "a-token"))) == ["OK"]
