"""The command line's --server flags."""

import pytest

from meshplan_cli.main import main
from tests.clients.behaviour import write
from tests.clients.tokens import as_another_machine, unvisited, without_proxies
from tests.rpc.certificates import make_credentials
from tests.rpc.running import LocalServer
from tests.support import EXAMPLES

PLAN = ["plan", *(str(EXAMPLES / f"upstream-port/{one}.nomad.hcl") for one in ("before", "after"))]
JOB = """job "j" {
  meta { text = file("../shared/text") }
  group "g" {
    task "t" {
      driver = "exec"
      config { command = "/bin/true" }
    }
  }
}
"""


def test_a_server_with_mutual_tls_and_a_token_gives_the_local_plan(tmp_path, capsys, monkeypatch):
    files = make_credentials(tmp_path)
    write(tmp_path, {"token": "# for CI\n\n  first-token\r\nwrong-token\n"})
    local = main(PLAN), capsys.readouterr()
    with LocalServer(**files.mutual, token_file=files.tokens) as server:
        remote = [*PLAN, "--server", server.address, "--server-ca", files.ca]
        remote += ["--server-client-cert", files.client.cert]
        remote += ["--server-client-key", files.client.key]
        assert main(remote) == 2
        assert "UNAUTHENTICATED" in capsys.readouterr().err
        with_file = [*remote, "--server-token-file", str(tmp_path / "token")]
        assert (main(with_file), capsys.readouterr()) == local
        monkeypatch.setenv("MESHPLAN_SERVER_TOKEN", "second-token")
        assert (main(remote), capsys.readouterr()) == local


@pytest.mark.parametrize("text", ["# only a comment\n", "two words"])
def test_a_bad_token_file_is_named_and_not_quoted(tmp_path, capsys, text):
    write(tmp_path, {"token": text})
    assert main([*PLAN, "--server=127.0.0.1:1", f"--server-token-file={tmp_path}/token"]) == 2
    expected = "it must hold one token a line, in ASCII and with no spaces"
    assert capsys.readouterr().err == f"meshplan: {tmp_path}/token: {expected}\n"


def test_a_token_goes_to_another_machine_without_tls_only_if_allowed(capsys, monkeypatch):
    without_proxies(monkeypatch)
    monkeypatch.setenv("MESHPLAN_SERVER_TOKEN", "a-token")
    with unvisited() as address:
        assert main(["explain", "--server", as_another_machine(address)]) == 2
    assert "give --server-tls or --server-ca" in capsys.readouterr().err
    with LocalServer() as server:
        explain = ["explain", "--server", as_another_machine(server.address)]
        assert main([*explain, "--allow-plaintext-token"]) == 0
        monkeypatch.setenv("MESHPLAN_ALLOW_PLAINTEXT_TOKEN", "true")
        assert main(explain) == 0


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--server-tls", "--server-tls needs --server"),
        ("--server 127.0.0.1:1 --server-client-cert x", "go together"),
        ("--server 127.0.0.1:1 --server-ca missing.pem", "missing.pem: No such file"),
    ],
)
def test_bad_flags(capsys, flags, cause):
    assert main([*PLAN, *flags.split()]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("command", [["parse"], ["plan", "--new"]])
def test_a_server_gets_a_file_from_outside_only_if_allowed(tmp_path, capsys, monkeypatch, command):
    write(tmp_path, {"work/job.hcl": JOB, "shared/text": "hello"})
    monkeypatch.chdir(tmp_path / "work")
    assert main([*command, "job.hcl"]) == 0
    local = capsys.readouterr().out
    with LocalServer() as server:
        remote = [*command, "job.hcl", "--server", server.address]
        assert main(remote) == 2
        assert "--server-may-read" in capsys.readouterr().err
        assert main([*remote, "--server-may-read", "../shared"]) == 0
        assert capsys.readouterr().out == local
