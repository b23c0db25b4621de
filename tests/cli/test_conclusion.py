"""The exit code repeats the planner's conclusion, for plans and for validations."""

import os
from pathlib import Path

import pytest

from meshplan_cli.backend import Backend
from tests.cli.shell import needs_git
from tests.fleet.jobs import API, TASK, job

CANNOT_START = API.replace("image =", 'port = ["http"]\n image =')
UNKNOWN_DRIVER = API.replace("docker", "firecracker")
TEMPLATE = 'template {\ndestination = "local/a"\ndata = file("conf/app.tpl")\n}\nconfig {'
READS = job("shop", task=TASK.replace("config {", TEMPLATE))
SUPPRESSED = '[[suppress]]\ncode = "{}"\nreason = "we know"'


@pytest.mark.parametrize("command", ["plan --new jobs/a.hcl", "plan --new jobs", "validate jobs"])
@pytest.mark.parametrize(
    ("text", "settings", "flags", "conclusion"),
    [
        (API, "", "--strict", "PASS"),
        (CANNOT_START, "", "", "FAIL"),
        (CANNOT_START, "", "--fail-on never", "PASS"),
        (CANNOT_START, 'fail_on = "never"', "", "PASS"),
        (CANNOT_START, 'fail_on = "never"', "--fail-on error", "FAIL"),
        (UNKNOWN_DRIVER, "", "", "PASS"),
        (UNKNOWN_DRIVER, "", "--strict --fail-on never", "INCOMPLETE"),
        (UNKNOWN_DRIVER, "strict = true", "", "INCOMPLETE"),
        (UNKNOWN_DRIVER, SUPPRESSED.format("driver-not-checked"), "--strict", "PASS"),
    ],
)
def test_the_exit_code_is_the_conclusions(shell, command, text, settings, flags, conclusion):
    shell.write({"jobs/a.hcl": text, "meshplan.toml": settings})
    done = shell.run(f"{command} {flags} --format json")
    assert done.json["conclusion"] == f"CONCLUSION_{conclusion}"
    assert done.code == ["PASS", "FAIL", "INCOMPLETE"].index(conclusion)
    reasons = done.json.get("conclusion_reasons", [])
    assert done.err.splitlines() == [f"meshplan: {reason}" for reason in reasons]
    assert bool(reasons) == bool(done.code)


@pytest.mark.parametrize("command", ["plan --new jobs/a.hcl", "plan --new jobs", "validate jobs"])
def test_a_reply_without_a_conclusion_is_no_pass(shell, monkeypatch, command):
    def as_an_older_server(self, method, request, real=Backend.call):
        answer = real(self, method, request)
        replies = list(answer) if method == "PlanFleet" else [answer]
        replies[-1].ClearField("conclusion")
        return replies if method == "PlanFleet" else answer

    monkeypatch.setattr(Backend, "call", as_an_older_server)
    shell.write({"jobs/a.hcl": API})
    done = shell.run(command)
    assert (done.code, "has no conclusion" in done.err) == (2, True)


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_the_highest_conclusion_of_the_environments_counts(shell, order):
    settings = "".join(f'[environments.{name}]\nfiles = ["{name}.hcl"]\n' for name in order)
    shell.write({"meshplan.toml": settings, "a.hcl": CANNOT_START, "b.hcl": API})
    done = shell.run("plan --new .")
    assert (done.code, done.err) == (1, "meshplan: a: failing on error: 1 error\n")
    shell.write({"b.hcl": API.replace("driver", "drivre")})
    assert shell.run("plan --new .").code == 2


def test_validate_never_calls_a_job_with_an_error_valid(shell):
    shell.write({"a.hcl": CANNOT_START, "b.hcl": API})
    done = shell.run("validate a.hcl b.hcl")
    assert (done.code, done.err) == (1, "meshplan: a.hcl: failing on error: 1 error\n")
    assert done.out.startswith("a.hcl: accepted by Nomad 1.11.3, but has 1 error · FAIL\n")
    assert done.out.endswith("\nb.hcl: valid for Nomad 1.11.3\n")


@pytest.mark.parametrize("gate", ["change", "replace"])
def test_validate_takes_a_gate_about_changes_for_error(shell, gate):
    shell.write({"meshplan.toml": f'fail_on = "{gate}"', "a.hcl": CANNOT_START, "b.hcl": API})
    assert shell.run("validate b.hcl").code == 0
    assert "failing on error" in shell.run("validate a.hcl").err


@pytest.mark.parametrize("other", ["refused.hcl", "missing.hcl"])
def test_a_job_that_cannot_be_validated_outweighs_a_failure(shell, other):
    shell.write({"a.hcl": CANNOT_START, "refused.hcl": API.replace("driver", "drivre")})
    done = shell.run(f"validate {other} a.hcl --format json")
    assert (done.code, done.json["conclusion"]) == (2, "CONCLUSION_INCOMPLETE")


def test_what_validate_did_not_read_is_not_checked(shell):
    shell.write({"jobs/a.hcl": API, "jobs/b.job": job("b")})
    done = shell.run("validate jobs --format json")
    [entry] = done.json["not_checked"]
    assert (done.code, entry["code"], entry["what"]) == (0, "looks-like-a-job", "jobs/b.job")
    done = shell.run("validate jobs --strict")
    assert (done.code, "not checked[looks-like-a-job] jobs/b.job" in done.out) == (2, True)
    shell.write({"meshplan.toml": SUPPRESSED.format("looks-like-a-job")})
    done = shell.run("validate jobs --strict")
    assert (done.code, "jobs/b.job: we know" in done.out) == (0, True)


@needs_git
@pytest.mark.parametrize("wanted", ["text", "markdown"])
def test_an_unknown_count_is_not_one(shell, wanted):
    text = 'variable "replicas" {\ntype = number\n}\n' + job("shop", group="count = var.replicas")
    shell.write({"shop.nomad.hcl": text})
    shell.run("init")
    shell.commit({})
    shell.write({"shop.nomad.hcl": text.replace("app:1", "app:2")})
    done = shell.run(f"plan --against HEAD --format {wanted}")
    assert (done.code, "replace 1" in done.out) == (0, False)
    assert "replace all (the count is not known)" in done.out


@pytest.mark.parametrize(
    ("old", "new", "old_copy", "new_copy"),
    [
        ("old/shop.hcl", "shop.hcl", "old/conf", "conf"),
        ("shop.hcl", "new/shop.hcl", "conf", "new/conf"),
        ("old/shop.hcl", "new/shop.hcl", "old/conf", "new/conf"),
        ("old/jobs/shop.hcl", "jobs/shop.hcl", "old/conf", "conf"),
        ("old/jobs/shop.hcl", "new/jobs/shop.hcl", "old/jobs/conf", "new/jobs/conf"),
    ],
)
def test_two_files_with_their_own_copies_are_never_no_change(shell, old, new, old_copy, new_copy):
    copies = ("conf", old_copy, new_copy)
    shell.write({old: READS, new: READS} | {f"{copy}/app.tpl": "workers 2" for copy in copies})
    done = shell.run(f"plan {old} {new} --fail-on change")
    assert (done.code, "checked" in done.out) == (0, False)
    shell.write({f"{new_copy}/app.tpl": "workers 4"})
    done = shell.run(f"plan {old} {new} --fail-on never")
    assert (done.code, "not checked[own-copies] an edit to conf/app.tpl" in done.out) == (2, True)
    assert "no change" not in done.out
    assert "nothing changes" not in done.out


@pytest.mark.parametrize("extra", ["old/conf/b.tpl", "new/conf/b.tpl"])
@pytest.mark.parametrize("folder", ["old", "new"])
def test_a_file_that_only_one_copy_of_a_fileset_has(shell, monkeypatch, extra, folder):
    lists = job("shop", top='meta {\n x = join(",", fileset("conf", "*.tpl"))\n}')
    for side in ("old", "new"):
        shell.write({"shop.hcl": lists, "conf/a.tpl": "", f"conf/{side}.txt": ""}, side)
    monkeypatch.chdir(folder)
    command = "plan ../old/shop.hcl ../new/shop.hcl"
    assert shell.run(command).code == 0
    shell.write({extra: ""}, "..")
    done = shell.run(command)
    assert (done.code, "not checked[own-copies] an edit to conf/*.tpl" in done.out) == (2, True)


def test_one_copy_for_two_files_is_no_alarm(shell):
    shell.write({"old/shop.hcl": READS, "a.hcl": READS, "b.hcl": READS, "conf/app.tpl": "x"})
    for old in ("old/shop.hcl", "a.hcl"):
        assert shell.run(f"plan {old} b.hcl --strict --fail-on change").code == 0


def test_the_fix_for_own_copies_shows_the_edit(shell):
    shell.write({"old/shop.hcl": READS, "old/conf/app.tpl": "workers 2"})
    shell.write({"shop.hcl": READS, "conf/app.tpl": "workers 4"})
    shell.write({"meshplan.toml": '[[jobs]]\nfiles = ["**"]\nworking_directory = "{dir}"'})
    assert shell.run("plan old/shop.hcl shop.hcl --fail-on replace").code == 1


@needs_git
def test_a_copy_that_may_not_be_read_is_not_taken_for_the_same(shell, monkeypatch):
    files = {"shop.hcl": READS, "conf/app.tpl": "workers 2"}
    shell.commit(files, "repository")
    shell.write({"shop.hcl": READS}, "old")
    monkeypatch.chdir("repository")
    assert shell.run("plan ../old/shop.hcl shop.hcl").code == 0
    shell.write(files, "../old")
    done = shell.run("plan ../old/shop.hcl shop.hcl")
    assert (done.code, "cannot be read" in done.out) == (2, True)
    assert shell.run("plan ../old/shop.hcl shop.hcl --may-read ../old").code == 0


def test_an_init_that_fails_leaves_nothing_behind(shell, monkeypatch):
    def write_half(path, text, encoding):
        path.write_bytes(text[:20].encode(encoding))
        raise OSError(28, "No space left on device")

    shell.write({"a.hcl": API})
    with monkeypatch.context() as full_disk:
        full_disk.setattr(Path, "write_text", write_half)
        assert (shell.run("init").code, os.listdir()) == (2, ["a.hcl"])
    assert (shell.run("init").code, sorted(os.listdir())) == (0, ["a.hcl", "meshplan.toml"])
