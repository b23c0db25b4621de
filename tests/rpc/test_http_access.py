"""Who may call over HTTP: no web page, and only those who may call over gRPC."""

import ssl

import pytest

from meshplan_server.rpc.access import read_access
from meshplan_server.rpc.settings import Settings
from tests.rpc.certificates import make_credentials
from tests.rpc.posting import WITH_HTTP, post
from tests.rpc.running import LocalServer


@pytest.fixture(scope="module")
def server():
    with LocalServer(**WITH_HTTP, http_hosts="Plans.test, other.test") as server:
        yield server


@pytest.mark.parametrize(
    ("sent", "status", "named"),
    [
        ({"origin": "https://page.test"}, 403, "Origin"),
        ({"origin": "null"}, 403, "Origin"),
        ({"origin": "http://localhost:3000", "host": "localhost:3000"}, 403, "Origin"),
        ({"verb": "OPTIONS", "origin": "https://page.test"}, 403, "Origin"),
        ({"host": "page.test:8080"}, 403, "--http-hosts"),
        ({"host": "127.0.0.1.page.test"}, 403, "--http-hosts"),
        ({"host": "localhost.page.test"}, 403, "--http-hosts"),
        ({"host": "localhost:80@page.test"}, 403, "--http-hosts"),
        ({"host": ""}, 403, "--http-hosts"),
        ({"verb": "GET"}, 405, "POST"),
        ({"verb": "OPTIONS"}, 405, "POST"),
        ({"content_type": None}, 415, "application/json"),
        ({"content_type": "json"}, 415, "application/json"),
        ({"content_type": "text/plain; application/json"}, 415, "application/json"),
        ({"content_type": "application/x-www-form-urlencoded"}, 415, "application/json"),
        ({"content_type": "multipart/form-data"}, 415, "application/json"),
        ({"content_type": "application/grpc-web"}, 415, "application/json"),
    ],
)
def test_what_a_web_page_can_send_is_refused(server, sent, status, named):
    answer = post(server, "GetVersion", {}, **sent)
    assert (answer.status, named in answer.json["message"]) == (status, True)
    assert not [name for name in answer.headers if name.lower().startswith("access-control")]
    assert server.records[-1]["event"] == "http-refused"
    assert "page.test" not in repr(server.records)


@pytest.mark.parametrize(
    "sent",
    [
        {"host": "localhost:9191"},
        {"host": "[::1]:80"},
        {"host": "192.0.2.1"},
        {"host": "plans.TEST:80"},
        {"content_type": "Application/JSON; charset=utf-8"},
        {"user_agent": "caf\xe9"},
    ],
)
def test_what_a_program_sends_is_answered(server, sent):
    assert post(server, "GetVersion", {}, **sent).json["version"]


def test_an_unknown_method_is_told_the_known_ones(server):
    status, code, message = post(server, "Plan", {}).refusal
    assert (status, code, "PlanUpdate" in message) == (404, "unimplemented", True)


def test_a_token_is_required_before_the_body_is_read_and_then_any_host_will_do(tmp_path):
    with LocalServer(**WITH_HTTP, token_file=make_credentials(tmp_path).tokens) as server:
        for header in (None, "Bearer wrong-token", "first-token"):
            answer = post(server, "GetVersion", {}, authorization=header)
            assert answer.refusal[:2] == (401, "unauthenticated")
            assert server.records[-1]["request_bytes"] == 0
        allowed = {"authorization": "Bearer first-token", "host": "any.test"}
        assert post(server, "GetVersion", {}, **allowed).status == 200
        assert post(server, "GetVersion", {}, **allowed, origin="https://any.test").status == 403
    assert "-token" not in repr(server.records)


def test_client_certificates_are_required_and_a_reload_replaces_them(tmp_path):
    (tmp_path / "new").mkdir()
    old, new = make_credentials(tmp_path), make_credentials(tmp_path / "new")

    def is_answered(trusted, own):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_verify_locations(trusted.ca)
        if own:
            tls.load_cert_chain(own.cert, own.key)
        try:
            return post(server, "GetVersion", {}, tls=tls).status == 200
        except OSError:
            return False

    with LocalServer(**WITH_HTTP, **old.mutual) as server:
        assert not is_answered(old, None)
        assert not is_answered(old, old.stranger)
        with pytest.raises(ConnectionError):
            post(server, "GetVersion", {})
        assert server.records == []
        assert is_answered(old, old.client)
        server.replace_access(read_access(Settings(**new.mutual)))
        assert is_answered(new, new.client)
        assert not is_answered(new, old.client)
        assert not is_answered(old, new.client)
