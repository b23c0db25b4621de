"""Every file that a user hands over may be saved as Windows saves it."""

import pytest

from meshplan_server.reader import endpoints
from meshplan_server.reader.saved import Replies
from meshplan_server.reader.settings import Settings
from tests.fleet.jobs import API
from tests.rpc.running import LocalServer

pytestmark = pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])


def test_the_settings_and_a_var_file(shell, encoding):
    files = {
        "meshplan.toml": '[[jobs]]\r\nfiles = ["api.hcl"]\r\nvar_files = ["values.hcl"]\r\n',
        "values.hcl": 'tag = "zwölf"\r\n',
    }
    shell.write({name: text.encode(encoding) for name, text in files.items()})
    shell.write({"api.hcl": 'variable "tag" {}\n' + API.replace("app:1", "app:${var.tag}")})
    [group] = shell.run("parse api.hcl").json["Job"]["TaskGroups"]
    assert group["Tasks"][0]["Config"]["image"].endswith("app:zwölf")


def test_a_job_gets_its_variables_and_files(shell, encoding):
    text = 'variable "tag" {}\n' + API.replace("app:1", '${file("name")}:${var.tag}')
    shell.write({"api.hcl": text.encode(encoding), "name": "shop"})
    [group] = shell.run("parse api.hcl -var tag=7").json["Job"]["TaskGroups"]
    assert group["Tasks"][0]["Config"]["image"].endswith("shop:7")


def test_token_files(shell, tmp_path, encoding):
    shell.write({"token": "the-token\r\n".encode(encoding)})
    with LocalServer(token_file=tmp_path / "token") as server:
        explain = f"explain --server {server.address}"
        assert shell.run(explain).code == 2
        assert shell.run(f"{explain} --server-token-file token").code == 0
    consul = endpoints.consul(Settings(environ={"CONSUL_HTTP_TOKEN_FILE": "token"}))
    assert consul.headers == {"X-Consul-Token": "the-token"}


def test_saved_replies(tmp_path, encoding):
    (tmp_path / "nomad").mkdir()
    (tmp_path / "nomad/jobs.json").write_text('["zwölf"]', encoding)
    (tmp_path / "nomad/jobs.head").write_text('{"status": 203}', encoding)
    reply = Replies(tmp_path, "Nomad").answer("/v1/jobs", {})
    assert (reply.status_code, reply.content) == (203, '["zwölf"]'.encode())
