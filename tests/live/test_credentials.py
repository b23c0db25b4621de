"""Which token is sent, and whether over TLS: by meshplan, and by an audit's `curl` command."""

import json
import os
import shutil
import ssl
import subprocess
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from meshplan_server.reader import endpoints
from meshplan_server.reader.errors import ReadError
from tests.audit.world import UNKNOWN_SERVICE, World
from tests.live.test_connections import get, serving
from tests.rpc.certificates import issue

SHELLS = ("sh", "bash")


class Echo(BaseHTTPRequestHandler):
    """Answers with how the request came, and its token."""

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        scheme = "https" if isinstance(self.connection, ssl.SSLSocket) else "http"
        body = json.dumps(f"{scheme} {self.headers.get('X-Consul-Token', 'anonymous')}").encode()
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    def do_PUT(self):
        self.do_GET()


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """One server of each scheme. The certificate comes from an intermediate authority."""
    folder = tmp_path_factory.mktemp("authorities")
    root = issue(folder, "root")
    intermediate = issue(folder, "intermediate", root, is_authority=True)
    own = issue(folder, "server", intermediate)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(own.cert, own.key)
    plain, secure = (HTTPServer(("127.0.0.1", 0), Echo) for _ in range(2))
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    with serving(plain), serving(secure):
        yield SimpleNamespace(
            http=f"127.0.0.1:{plain.server_port}",
            https=f"127.0.0.1:{secure.server_port}",
            ca=intermediate.cert,
            sibling_ca=issue(folder, "sibling", root, is_authority=True).cert,
        )


def by_meshplan(address, variables):
    return get(endpoints.consul, address, variables)


def by_curl(address, variables, shell="sh"):
    if not shutil.which("curl"):
        pytest.skip("curl is not installed")
    world = World("n1")
    world.plant(UNKNOWN_SERVICE, on="n1")
    world.dead_agents.add("n1")
    [drift] = world.audit(catalog=True, consul={"address": address}).drifts
    environment = {"PATH": os.environ["PATH"], **variables}
    command = [shell, "-c", drift.command]
    return subprocess.run(command, env=environment, capture_output=True, text=True).stdout.strip(
        '"'
    )


@pytest.fixture(params=["meshplan", *SHELLS])
def send(request):
    if request.param in SHELLS:
        return lambda address, variables: by_curl(address, variables, request.param)
    return by_meshplan


@pytest.mark.parametrize(
    ("prefix", "switch", "scheme"),
    [
        ("http://", "true", "https"),
        ("http://", "1", "https"),
        ("", "True", "https"),
        ("https://", "false", "https"),
        ("http://", "false", "http"),
        ("", "", "http"),
    ],
)
def test_consul_http_ssl_turns_tls_on_and_never_off(servers, send, prefix, switch, scheme):
    address = prefix + getattr(servers, scheme)
    variables = {"CONSUL_HTTP_SSL": switch, "CONSUL_CACERT": servers.ca, "CONSUL_HTTP_TOKEN": "t"}
    assert send(address, variables) == f"{scheme} t"
    assert send("", variables | {"CONSUL_HTTP_ADDR": address}) == f"{scheme} t"


def test_there_is_no_falling_back_to_clear_text(servers):
    address, variables = f"http://{servers.http}", {"CONSUL_HTTP_SSL": "true"}
    with pytest.raises(ReadError, match="no TLS connection to Consul at https://"):
        by_meshplan(address, variables)
    assert by_curl(address, variables) == ""


@pytest.mark.parametrize(
    ("content", "expected"), [(" from-file\r\n", "from-file"), (" \n", "from-variable")]
)
def test_the_token_file_wins_unless_it_is_blank(servers, send, tmp_path, content, expected):
    (file := tmp_path / "my token").write_text(content)
    variables = {"CONSUL_HTTP_TOKEN_FILE": str(file), "CONSUL_HTTP_TOKEN": "from-variable"}
    assert send(f"http://{servers.http}", variables) == f"http {expected}"


def test_no_other_token_stands_in_for_a_missing_file(servers, tmp_path):
    variables = {"CONSUL_HTTP_TOKEN_FILE": str(tmp_path / "gone"), "CONSUL_HTTP_TOKEN": "other"}
    with pytest.raises(ReadError, match="CONSUL_HTTP_TOKEN_FILE cannot be read"):
        by_meshplan(servers.http, variables)
    assert by_curl(servers.http, variables) == "http anonymous"


@pytest.mark.parametrize(
    ("endpoint", "variable"),
    [(endpoints.nomad, "NOMAD_CACERT"), (endpoints.consul, "CONSUL_CACERT")],
)
def test_an_intermediate_authority_vouches_for_its_own_only(servers, endpoint, variable):
    address = f"https://{servers.https}"
    assert get(endpoint, address, {variable: servers.ca}) == "https anonymous"
    with pytest.raises(ReadError, match="certificate verify failed"):
        get(endpoint, address, {variable: servers.sibling_ca})
