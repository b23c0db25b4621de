import os
import tomllib
from pathlib import Path

import pytest

from tests.cli.shell import needs_git
from tests.fleet.jobs import API, job

pytestmark = needs_git
TAGGED = 'variable "tag" {}\n' + API.replace("app:1", "app:1-${var.tag}")
RULED = """variable "size" {
  type = object({ count = number })
  validation {
    condition     = var.size.count > 2
    error_message = "Too few."
  }
}
"""
HCL1 = job("old", top='meta {\n "a.b" = "c"\n}')


def reading(path):
    return job("api", top=f'meta {{\n x = file("{path}")\n}}')


def initialised(shell, files):
    shell.commit(files)
    done = shell.run("init")
    assert (done.code, shell.run("plan --against HEAD").code) == (0, 0)
    return done


@pytest.mark.parametrize(
    ("path", "text", "beside"),
    [
        ("web/nomad.job", API, {}),
        ("Nomadfile", API, {}),
        ("é/a [b].nomad", API, {"copy.nomad": API}),
        ("api.hcl", TAGGED, {}),
        ("api.hcl", RULED + job("api", group="count = var.size.count"), {}),
        ("web/api.hcl", reading("a.conf"), {"web/a.conf": ""}),
        ("a/b/api.hcl", reading("conf/a.conf"), {"deploy/conf/a.conf": ""}),
        ("api.hcl", reading("secrets.env"), {}),
        ("api.tpl", job("${name}", group="count = ${count}"), {}),
        ("api.nomad", job("api", group="count = [[ .count ]]"), {}),
        ("api.nomad.j2", "{# a job #}\n" + job("api", group="count = {{ count }}"), {}),
        (
            "api.nomad",
            API.replace("app:1", "app:1-${tag}"),
            {"main.tf": 'templatefile("api.nomad", {})'},
        ),
        ("api.hcl", API, {"old.nomad": HCL1}),
    ],
)
def test_afterwards_an_edit_is_planned(shell, path, text, beside):
    initialised(shell, {path: text, **beside})
    shell.write({path: text.replace("app:1", "app:2")})
    done = shell.run("plan --against HEAD --fail-on warning")
    verdict = "replace all" if "count =" in text else "replace 1"
    assert (done.code, "1 changed" in done.headline, verdict in done.out) == (0, True, True)


@pytest.mark.parametrize(
    ("files", "edited", "row"),
    [
        ({"web/api.hcl": reading("a.conf"), "web/a.conf": "1"}, "web/a.conf", "~ api"),
        ({"api.hcl": TAGGED, "api.vars": 'tag = "1"', "x.vars": 'y = "1"'}, "api.vars", "~ api"),
        ({"jobs/api.hcl": TAGGED, "vars/api.hcl": 'tag = "1"'}, "vars/api.hcl", "~ api"),
        (
            {"api.hcl": TAGGED, "dev.vars": 'tag = "1"', "prod.vars": 'tag = "1"'},
            "prod.vars",
            "~ prod: api",
        ),
    ],
)
def test_the_files_that_a_job_needs_are_found(shell, files, edited, row):
    initialised(shell, files)
    shell.write({edited: files[edited].replace("1", "2")})
    done = shell.run("plan --against HEAD")
    assert ("1 changed" in done.headline, row in done.out) == (True, True)


@pytest.mark.parametrize("path", ["job[1].hcl", "!x.hcl", "#x.hcl", "!a/x.hcl", "a[1]/x.hcl", "!x"])
def test_a_name_that_is_special_in_a_pattern_is_still_matched(shell, path):
    initialised(shell, {path: TAGGED, "values.vars": 'tag = "1"'})
    shell.write({"values.vars": 'tag = "2"'})
    assert shell.run("plan --against HEAD").headline == "1 job: 1 changed"


def test_it_suits_a_fresh_clone(shell, monkeypatch):
    monkeypatch.setenv("NOMAD_VAR_tag", "1")
    files = {"a.hcl": TAGGED.replace('"api"', '"a"'), "api.hcl": reading("mine.env")}
    initialised(shell, files | {".gitignore": "mine.env", "mine.env": ""})
    monkeypatch.delenv("NOMAD_VAR_tag")
    os.remove("mine.env")
    assert shell.run("plan --against HEAD").headline == "2 jobs: no change"


def test_it_says_what_it_cannot_read(shell):
    done = initialised(shell, {"api.hcl": API, "old.nomad": HCL1})
    assert "2 job files, of which 1 can be read" in done.out
    assert "old.nomad:3: [syntax]" in done.out
    assert "HCL1" in done.out


def test_a_tidy_repository_needs_little(shell):
    initialised(shell, {"api.hcl": API, "README.md": API})
    written = tomllib.loads(Path("meshplan.toml").read_text())
    assert written == {"version": 1, "fail_on_broken": "touched"}


def test_no_job_at_all(shell):
    assert "--render-with" in initialised(shell, {"jobs.nix": "{ }"}).out


def test_it_overwrites_nothing(shell):
    shell.write({"meshplan.toml": "# mine\n", "api.job": API})
    assert shell.run("init").code == 2
    assert tomllib.loads(shell.run("init --print").out)["include"] == ["*.job"]
    assert Path("meshplan.toml").read_text() == "# mine\n"
