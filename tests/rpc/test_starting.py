"""Settings, and each reason not to start."""

import os
import re
import socket
from contextlib import ExitStack

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from meshplan_cli import arguments
from meshplan_server.rpc import launch
from meshplan_server.rpc.listening import reserve, resolve
from meshplan_server.rpc.settings import Settings, StartError, read_settings
from tests.rpc.certificates import issue, make_credentials


class WouldListenError(Exception):
    pass


@pytest.fixture
def start(monkeypatch, tmp_path):
    """Goes as far as binding, so that no test listens beyond loopback."""

    def refuse(*_):
        raise WouldListenError

    make_credentials(tmp_path)
    (tmp_path / "empty").write_text("\n")
    (tmp_path / "comments").write_text("#retired-token\n")
    (tmp_path / "token").write_text("nomad-token\n")
    for name in [name for name in os.environ if name.startswith(("NOMAD_", "CONSUL_"))]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(launch, "Signals", lambda: None)
    monkeypatch.setattr(launch, "reserve", refuse)
    return lambda flags: launch.serve(settings(*flags.split()))


def settings(*flags):
    return read_settings(vars(arguments.parse(["serve", *flags])))


def test_every_setting_has_a_flag():
    assert set(Settings.model_fields) <= set(vars(arguments.parse(["serve"])))


def test_a_flag_wins_over_its_variable_and_that_over_the_default(monkeypatch):
    monkeypatch.setenv("MESHPLAN_WORKERS", "3")
    monkeypatch.setenv("MESHPLAN_MAX_CALLS", "5")
    monkeypatch.setenv("MESHPLAN_ALLOW_UNAUTHENTICATED", "true")
    chosen = settings("--max-calls", "7")
    assert (chosen.workers, chosen.max_calls, chosen.listen) == (3, 7, "127.0.0.1:50051")
    assert chosen.allow_unauthenticated


def test_a_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("MESHPLAN_WORKERS", "many")
    with pytest.raises(StartError, match=r"^MESHPLAN_WORKERS: .*integer"):
        settings()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--workers 0", "--workers: "),
        ("--call-timeout 0", "--call-timeout: "),
        ("--grace nan", "--grace: "),
        ("--listen 50051", "not HOST:PORT"),
        ("--listen 127.0.0.1:65536", "not HOST:PORT"),
        ("--listen 0.0.0.0:1", "--allow-unauthenticated"),
        ("--listen :1", "--allow-unauthenticated"),
        ("--listen [::]:1", "--allow-unauthenticated"),
        ("--listen :1 --tls-cert server --tls-key server.key", "--allow-unauthenticated"),
        ("--http-listen 0.0.0.0:1", "anyone who reaches 0.0.0.0:1"),
        ("--http-listen 8080", "not HOST:PORT"),
        ("--http-hosts plans.test:80", "--http-hosts: "),
        ("--live --listen :1", "--allow-unauthenticated"),
        ("--nomad-token-file token", "needs --live"),
        ("--live --nomad-token-file missing", "--nomad-token-file cannot be read: No such file"),
        ("--live --read-timeout 0", "--read-timeout: "),
        ("--tls-cert server", "go together"),
        ("--tls-client-ca ca", "needs --tls-cert"),
        ("--tls-cert server --tls-key client.key", "not a PEM certificate and its"),
        ("--tls-cert server --tls-key server.key --tls-client-ca empty", "no PEM certificate"),
        ("--token-file missing", "missing: No such file"),
        ("--token-file empty", "one token a line"),
        ("--token-file comments", "one token a line"),
        ("--token-file ca", "one token a line"),
    ],
)
def test_refusals(start, flags, cause):
    with pytest.raises(StartError, match=re.escape(cause)):
        start(flags)


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--listen localhost:1",
        "--listen [::1]:1",
        "--listen :1 --allow-unauthenticated",
        "--listen :1 --token-file tokens",
        "--live --nomad-token-file token",
        "--live --nomad-token-file token --listen :1 --token-file tokens",
        "--live --listen :1 --allow-unauthenticated",
        "--listen :1 --tls-cert server --tls-key server.key --tls-client-ca ca",
    ],
)
def test_what_may_listen(start, flags):
    with pytest.raises(WouldListenError):
        start(flags)


@pytest.mark.parametrize("port", ["--listen", "--http-listen"])
@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("NOMAD_TOKEN", "secret"),
        ("MESHPLAN_NOMAD_TOKEN_FILE", "token"),
        ("NOMAD_CLIENT_CERT", "client"),
        ("NOMAD_ADDR", "http://user:secret@127.0.0.1:1"),
        ("CONSUL_HTTP_TOKEN", "secret"),
        ("VAULT_TOKEN", "secret"),
    ],
)
def test_the_servers_credentials_are_never_lent_to_anyone(
    start, monkeypatch, port, variable, value
):
    monkeypatch.setenv("VAULT_ADDR", "http://127.0.0.1:1")
    monkeypatch.setenv(variable, value)
    with pytest.raises(StartError, match="with this server's own credentials"):
        start(f"--live {port} :1 --allow-unauthenticated")


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"NOMAD_ADDR": "ftp://nomad.test"}, "NOMAD_ADDR"),
        ({"NOMAD_ADDR": "https://nomad.test", "NOMAD_CACERT": "missing"}, "NOMAD_CACERT"),
        ({"NOMAD_ADDR": "http://nomad.test", "NOMAD_TOKEN": "secret"}, "--allow-plaintext-token"),
    ],
)
def test_bad_settings_for_the_cluster_stop_the_start(start, monkeypatch, variables, cause):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(StartError, match=cause):
        start("--live")


@pytest.mark.parametrize(
    "make_key",
    [
        ed25519.Ed25519PrivateKey.generate,
        lambda: ec.generate_private_key(ec.SECP521R1()),
        lambda: ec.generate_private_key(ec.SECP256K1()),
        lambda: rsa.generate_private_key(65537, 1024),
    ],
)
def test_a_key_that_grpc_cannot_serve_is_refused(start, tmp_path, make_key):
    issue(tmp_path, "odd", issue(tmp_path, "ca"), key=make_key())
    with pytest.raises(StartError, match=r"^odd\.key: gRPC cannot serve this kind of key"):
        start("--tls-cert odd --tls-key odd.key")


def test_a_port_is_in_use_even_if_its_owner_would_share_it():
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as owner, ExitStack() as held:
        wanted = resolve(f"localhost:{owner.getsockname()[1]}")
        with pytest.raises(StartError, match="already in use"):
            reserve(wanted, held)
