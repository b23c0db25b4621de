import http.server
import json
import os
import subprocess
import sys
import threading

import pytest

from tests.fleet.jobs import API, job
from tests.support import example, parse

NEWER = API.replace("app:1", "app:2")
TAGGED = API.replace('port = "8080"', 'port = "8080"\ntags = ["blue"]')
WITH_VARIABLE = 'variable "tag" {\n default = "1"\n}\n' + API.replace("app:1", "app:${var.tag}")
PORT = [example("upstream-port", side) for side in ("before", "after")]
UNREAD_PORT = [text.replace("${NOMAD_UPSTREAM_ADDR_catalog}", "x") for text in PORT]


def stored(text, **more):
    return json.dumps(json.loads(parse(text).nomad_json) | {"Status": "running", **more})


@pytest.mark.parametrize(
    ("sides", "tripped"),
    [
        pytest.param((API, API), "", id="no change"),
        pytest.param((API, TAGGED), "change", id="in place"),
        pytest.param((API, NEWER), "change replace", id="replace"),
        pytest.param(UNREAD_PORT, "change warning", id="warning"),
        pytest.param(PORT, "change replace warning error", id="error"),
        pytest.param(
            (stored(API, Future=1), stored(API, Future=2)), "change replace warning", id="unknown"
        ),
    ],
)
def test_gates(shell, sides, tripped):
    shell.write(dict(zip(("old", "new"), sides, strict=True)))
    for gate in ("change", "replace", "warning", "error", "never"):
        done = shell.run(f"plan old new --fail-on {gate}")
        assert done.code == (gate in tripped), gate
        assert (f"failing on {gate}: " in done.err) == (gate in tripped)
    assert shell.run("plan old new").code == ("error" in tripped)


@pytest.mark.parametrize("line", ["plan old new", "validate new", "parse new", "registrations new"])
@pytest.mark.parametrize("form", ["text", "json"])
def test_a_server_gives_the_same_answer(shell, server, line, form):
    shell.write({"old": PORT[0], "new": PORT[1]})
    here = shell.run(f"{line} --format {form}")
    assert here.out
    assert shell.run(f"{line} --format {form} --server {server.address}") == here
    if form == "json":
        assert here.json["target"]["nomad_version"] == "1.11.3"


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("plan", "plan takes OLD and NEW"),
        ("plan a a a", "plan takes OLD and NEW"),
        ("plan a missing", "missing: No such file"),
        ("plan . missing", "missing: No such file"),
        ("plan a .", "two files or two folders"),
        ("plan .", "no job file was found"),
        ("plan --live", "--live takes files and folders"),
        ("plan a a --no-fit", "Nomad is read only for"),
        ("plan - -", "only one of the files"),
        ("plan a broken", "broken:1:"),
        ("plan a binary", "binary:1:"),
        ("plan a other", "this is not an update"),
        ("plan a a -var x", "NAME=VALUE"),
        ("plan a a -var x=1", "no job declares"),
        ("plan a a -var-file missing", "missing: No such file"),
        ("plan a a --nomad-version soon", "not a version number"),
        ("plan a a --nodes 0", "whole number"),
        ("plan a a --secret-key (", "not a regular expression"),
        ("plan a a --replies saved", "Nomad is read only for"),
        ("plan a a --config missing", "missing: No such file"),
        ("parse broken", "broken:1:"),
        ("parse .", "Is a directory"),
        ("validate a missing", "missing cannot be read"),
        ("registrations broken", "broken:1:"),
    ],
)
def test_bad_input_exits_with_2_and_the_cause(shell, line, says):
    shell.write({"a": API, "other": job("x"), "broken": "job {{", "binary": bytes(range(256))})
    done = shell.run(line)
    assert done.code == 2
    assert says in done.err


@pytest.mark.parametrize("form", ["json", "markdown", "sarif"])
def test_a_refusal_is_also_in_the_format_asked_for(shell, form):
    shell.write({"a": API, "b": API.replace("driver", "drover")})
    done = shell.run(f"plan a b --fail-on never --format {form}")
    assert done.code == 2
    assert "drover" in done.out


def test_an_internal_error_has_no_traceback(shell, monkeypatch):
    monkeypatch.delenv("MESHPLAN_DEBUG")
    monkeypatch.setattr("meshplan_cli.config.load", lambda _: {}["hunter2"])
    done = shell.run("parse a")
    assert done.code == 2
    assert done.err == "meshplan: internal error (KeyError); MESHPLAN_DEBUG=1 shows where\n"


def test_standard_input_new_and_stop(shell):
    shell.write({"a": API})
    assert "<stdin>:" in shell.run("plan a -", stdin=NEWER).out
    assert "place 1" in shell.run("plan --new -", stdin=API).out
    assert "stop 1" in shell.run("plan --stop a").out
    assert "place 1" in shell.run("plan a --stopped a").out


def test_variables_take_nomads_precedence(shell, monkeypatch):
    shell.write({"old": API, "new": WITH_VARIABLE, "one": 'tag = "file"', "two": 'tag = "later"'})
    monkeypatch.setenv("NOMAD_VAR_tag", "environment")
    assert '"app:environment"' in shell.run("plan old new").out
    assert '"app:later"' in shell.run("parse new -var-file one --var-file=two").out
    assert '"app:flag"' in shell.run("parse -var tag=flag new -var-file=one").out
    assert '"app:1" → "app:flag"' in shell.run("plan old new --var=tag=flag").out


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ('file("./t/a.txt")', "A"),
        ('file(file("pointer"))', "A"),
        ('join("", [for f in fileset("t", "**/*.txt") : file("t/${f}")])', "AB"),
        ('join("", [for f in fileset("t", "*.{txt,md}") : file("t/${f}")])', "AC"),
        ('fileexists("nothing") ? "yes" : "no"', "no"),
    ],
)
@pytest.mark.parametrize("remote", [False, True])
def test_file_functions_see_the_working_directory(shell, server, remote, expression, value):
    shell.write({"t/a.txt": "A", "t/deep/b.txt": "B", "t/c.md": "C", "pointer": "t/a.txt"})
    shell.write({"jobs/a": job("a", top=f"meta {{\n x = {expression}\n}}")})
    flags = f"--server {server.address}" * remote
    assert shell.run(f"parse jobs/a {flags}").json["Job"]["Meta"] == {"x": value}
    assert "the one working directory" in shell.run(f"plan jobs/a jobs/a {flags}").out


def test_a_server_gets_no_file_from_outside_unless_allowed(shell, server, monkeypatch):
    shell.write({"note": "N", "in/a": job("a", top='meta {\n x = file("../note")\n}')})
    monkeypatch.chdir("in")
    line = f"parse a --server {server.address}"
    assert "--server-may-read" in shell.run(line).err
    assert shell.run(f"{line} --server-may-read ..").code == 0


def test_validate_reports_every_file_and_takes_folders(shell):
    shell.write({"j/a.hcl": API, "j/b.hcl": API.replace("driver", "drover"), "j/v.hcl": "x = 1"})
    done = shell.run("validate j")
    assert (done.code, done.out.count("valid for")) == (2, 1)
    assert "j/b.hcl:" in done.err


def test_one_file_is_planned_against_the_live_job(shell, monkeypatch):
    replies = {
        "/v1/job/api": stored(API, Version=0, JobModifyIndex=1),
        "/v1/job/api/allocations": "[]",
        "/v1/job/api/deployment": "null",
    }

    class Nomad(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            path = self.path.partition("?")[0]
            body = replies.get(path, "job not found").encode()
            self.send_response(200 if path in replies else 404 if "/job/" in path else 403)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    shell.write({"new": NEWER, "other": job("other"), "broken": "job {{"})
    with http.server.HTTPServer(("127.0.0.1", 0), Nomad) as nomad:
        threading.Thread(target=nomad.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("NOMAD_ADDR", f"http://127.0.0.1:{nomad.server_port}")
        update, new, broken = (shell.run(f"plan {name}") for name in ("new", "other", "broken"))
        nomad.shutdown()
    assert '"app:1" → "app:2"' in update.out
    assert "place 1" in new.out
    assert (update.code, new.code, broken.code) == (0, 0, 2), update.err


@pytest.mark.parametrize(
    ("flags", "variables", "colored"),
    [
        ("", {}, True),
        ("", {"NO_COLOR": "1"}, False),
        ("", {"TERM": "dumb"}, False),
        ("--color=always", {"NO_COLOR": "1"}, False),
        ("--color=never", {}, False),
    ],
)
def test_colour_on_a_terminal(shell, flags, variables, colored):
    shell.write({"a": API})
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "meshplan_cli", "plan", "a", "a", *flags.split()]
    subprocess.run(
        command, stdout=theirs, env=os.environ | {"TERM": "xterm"} | variables, check=True
    )
    shown = os.read(ours, 4096)
    for end in (ours, theirs):
        os.close(end)
    assert (b"\x1b[" in shown) == colored
    assert "\x1b" not in shell.run("plan a a").out
