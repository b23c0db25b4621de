"""The commands of the pre-commit hooks, which judge the commit and not the work tree."""

import os
import shutil

import pytest

from tests.cli.shell import needs_git
from tests.fleet.jobs import API, job

pytestmark = needs_git
PLAN = "plan --against HEAD --staged"
NEWER = API.replace("app:1", "app:2")
READING = job("api", top='meta {\n x = file("a.conf")\n}')
POLICY = 'path "secret/*" {\n  capabilities = ["read"]\n}\n'


def stage(shell, files):
    shell.write(files)
    shell.git("add -A")


@pytest.mark.parametrize("flags", ["", "--staged", "--render-with 'touch api.hcl'"])
def test_before_the_first_commit_every_job_is_new(shell, flags):
    shell.git("init -q")
    stage(shell, {"api.hcl": API})
    done = shell.run(f"plan --against HEAD {flags}")
    assert (done.code, done.headline) == (0, "1 job: 1 added")


def test_a_commit_before_the_first_job_passes(shell):
    shell.git("init -q")
    stage(shell, {"README.md": "Our jobs."})
    assert shell.run(PLAN).code == 0


@pytest.mark.parametrize(
    "beside", [{"draft.nomad": "}"}, {"copy.hcl": API}, {"api.hcl": "}"}, {"api.hcl": None}]
)
def test_what_is_not_staged_is_not_planned(shell, beside):
    shell.commit({"api.hcl": API})
    stage(shell, {"api.hcl": NEWER})
    shell.write(beside)
    done = shell.run(PLAN)
    assert (done.code, done.headline, "app:2" in done.out) == (0, "1 job: 1 changed", True)


def test_a_file_that_the_commit_lacks_is_missing(shell):
    shell.commit({"api.hcl": API})
    stage(shell, {"api.hcl": READING})
    shell.write({"a.conf": "1"})
    assert "missing-file" in shell.run(PLAN).err
    shell.git("add a.conf")
    assert shell.run(PLAN).code == 0


def test_a_generator_runs_on_what_is_staged(shell):
    shell.commit({"api.in": API})
    stage(shell, {"api.in": NEWER})
    shell.write({"api.in": API})
    assert "app:2" in shell.run(f"{PLAN} --render-with 'cat api.in'").out


def test_the_index_that_git_gives_a_hook_counts(shell, monkeypatch):
    shell.commit({"api.hcl": API})
    shutil.copy(".git/index", ".git/index.lock.copy")
    monkeypatch.setenv("GIT_INDEX_FILE", os.path.abspath(".git/index.lock.copy"))
    stage(shell, {"api.hcl": NEWER})
    assert shell.run(PLAN).headline == "1 job: 1 changed"
    monkeypatch.delenv("GIT_INDEX_FILE")
    assert shell.run(PLAN).headline == "1 job: no change"


def test_staged_needs_a_revision(shell):
    assert "--staged needs --against" in shell.run("plan --staged api.hcl").err


@pytest.mark.parametrize(
    ("path", "text", "code"),
    [("a.nomad.hcl", POLICY, 0), ("drafts/a.nomad.hcl", API + "}", 0), ("a.nomad", API + "}", 2)],
)
def test_only_jobs_are_validated(shell, path, text, code):
    shell.commit({"meshplan.toml": 'exclude = ["drafts"]', path: text})
    assert shell.run(f"validate {path}").code == 2
    assert shell.run(f"validate --only-jobs {path}").code == code
