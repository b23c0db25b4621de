"""TLS and Unix sockets, against servers of the test's own."""

import datetime
import socketserver
import ssl
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from meshplan_server.cluster.requests import Request
from meshplan_server.cluster.shapes import Shape
from meshplan_server.reader import endpoints
from meshplan_server.reader.api import Api
from meshplan_server.reader.errors import ReadError
from tests.live.cluster import settings

SERVER_NAME = "server.global.nomad"


class Greeter(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b'HTTP/1.0 200 OK\r\nContent-Length: 7\r\n\r\n"hello"')


@contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def get(endpoint_of, address, variables=(), **fields):
    given = settings(None, variables, nomad_address=address, consul_address=address, **fields)
    with Api(endpoint_of(given), given) as api:
        return api.get(Request("/v1/greeting", Shape(str))).value


@pytest.fixture(scope="module")
def mutual_tls(tmp_path_factory):
    """A server's address, and the one self-signed certificate that both sides use."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string(f"CN={SERVER_NAME}"), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(SERVER_NAME)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, path = serialization.Encoding.PEM, tmp_path_factory.mktemp("tls") / "both.pem"
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.write_bytes(certificate.public_bytes(pem) + private)

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=path)
    context.load_cert_chain(path)
    context.verify_mode = ssl.CERT_REQUIRED
    server = HTTPServer(("127.0.0.1", 0), Greeter)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with serving(server):
        yield f"127.0.0.1:{server.server_port}", path


def test_nomads_tls_variables(mutual_tls):
    address, pem = mutual_tls
    client = {"NOMAD_CLIENT_CERT": str(pem), "NOMAD_CLIENT_KEY": str(pem)}

    def get_with(**variables):
        return get(endpoints.nomad, f"https://{address}", client | variables)

    assert get_with(NOMAD_CACERT=str(pem), NOMAD_TLS_SERVER_NAME=SERVER_NAME) == "hello"
    assert get_with(NOMAD_CAPATH=str(pem.parent), NOMAD_TLS_SERVER_NAME=SERVER_NAME) == "hello"
    assert get_with(NOMAD_SKIP_VERIFY="1") == "hello"
    for lacking in ({"NOMAD_CACERT": str(pem)}, {"NOMAD_TLS_SERVER_NAME": SERVER_NAME}):
        with pytest.raises(ReadError, match=r"no TLS connection.*NOMAD_CACERT"):
            get_with(**lacking)


def test_vaults_tls_variables_and_proxy(mutual_tls):
    address, pem = mutual_tls
    variables = {
        "VAULT_ADDR": f"https://{address}",
        "VAULT_CACERT_BYTES": pem.read_text(),
        "VAULT_TLS_SERVER_NAME": SERVER_NAME,
        "VAULT_CLIENT_CERT": str(pem),
        "VAULT_CLIENT_KEY": str(pem),
    }
    assert get(endpoints.vault, "", variables) == "hello"
    with pytest.raises(ReadError, match="VAULT_CACERT_BYTES cannot be used"):
        get(endpoints.vault, "", variables | {"VAULT_CACERT_BYTES": "no certificate"})
    with serving(HTTPServer(("127.0.0.1", 0), Greeter)) as proxy:
        behind = {
            "VAULT_ADDR": "http://vault.test",
            "VAULT_PROXY_ADDR": f"127.0.0.1:{proxy.server_port}",
        }
        assert get(endpoints.vault, "", behind) == "hello"


def test_consuls_tls_variables_and_token_file(mutual_tls, tmp_path):
    address, pem = mutual_tls
    (tmp_path / "token").write_text("from-a-file\n")
    variables = {
        "CONSUL_HTTP_ADDR": address,
        "CONSUL_HTTP_SSL": "true",
        "CONSUL_HTTP_SSL_VERIFY": "false",
        "CONSUL_HTTP_TOKEN_FILE": str(tmp_path / "token"),
        "CONSUL_CLIENT_CERT": str(pem),
        "CONSUL_CLIENT_KEY": str(pem),
    }
    endpoint = endpoints.consul(settings(None, variables))
    assert get(endpoints.consul, "", variables) == "hello"
    assert endpoint.headers == {"X-Consul-Token": "from-a-file"}
    assert "from-a-file" not in repr(endpoint)


def test_a_unix_socket():
    # pytest's own folders can be too long for a socket's path.
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(socketserver.UnixStreamServer(f"{folder}/api", Greeter)),
    ):
        assert get(endpoints.nomad, f"unix://{folder}/api") == "hello"
