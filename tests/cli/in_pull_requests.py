"""The GitHub action's steps as a runner would run them, and the pre-commit hooks.

.ci/pull-requests installs their tools and runs this file. `gh` is a stand-in.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.fleet.jobs import TASK, job
from tests.support import example

TOP = Path(__file__).parents[2]
ACTION = yaml.safe_load((TOP / "action.yml").read_text())
STEPS = {step["name"]: step for step in ACTION["runs"]["steps"]}
HOOKS = yaml.safe_load((TOP / ".pre-commit-hooks.yaml").read_text())
MODULES = "venv pip ensurepip sitecustomize hatchling meshplan meshplan_cli argparse"
PROGRAMS = "bash env python python3 pip git gh jq cat mktemp"
GH = """#!/usr/bin/env bash
case "$*" in
  "api user"*) echo '{"message": "not for this token"}'; exit 1 ;;
  *--paginate*) cat "$RUNNER_TEMP/comments" ;;
  *) echo "$*" >"$RUNNER_TEMP/request"; cat >"$RUNNER_TEMP/body" ;;
esac
"""
UNKNOWN_DRIVER = job("other", task=TASK.replace("docker", "firecracker"))
MARKER = "<!-- meshplan: plan -->"


def git(folder, *words):
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    subprocess.run(["git", "-C", folder, *identity, *words], check=True, capture_output=True)


@pytest.fixture
def repository(tmp_path):
    """Its last commit moves an upstream's port, which is an error."""
    git(tmp_path, "init")
    for side in ("before", "after"):
        (tmp_path / "web.nomad.hcl").write_text(example("upstream-port", side))
        git(tmp_path, "add", ".")
        git(tmp_path, "commit", "-m", side)
    return tmp_path


def plant(checkout, programs=PROGRAMS):
    """Programs and modules that leave a mark. Returns variables that would find them."""
    (checkout / "bin").mkdir()
    for name in MODULES.split():
        (checkout / f"{name}.py").write_text(f"open('{checkout}/ran-{name}', 'w')")
    for name in programs.split():
        for path in (checkout / name, checkout / "bin" / name):
            path.write_text(f"#!/bin/sh\n: >{checkout}/ran-{name}\n")
            path.chmod(0o755)
    return {"PATH": f".:{checkout}/bin:", "PYTHONPATH": f".:{checkout}"}


class Runner:
    def __init__(self, temp, checkout):
        self.temp, self.checkout = temp, checkout
        (temp / "gh").write_text(GH)
        (temp / "gh").chmod(0o755)

    def step(self, name, folder, variables=(), **context):
        """Its exit code. `context` adds to the inputs' defaults."""
        known = {f"inputs.{key}": one["default"] for key, one in ACTION["inputs"].items()}
        known |= {"github.event.pull_request.number": "7", **context}
        known |= {f"steps.plan.outputs.{key}": value for key, value in self.outputs().items()}
        own = {key: known[text[4:-3]] for key, text in STEPS[name].get("env", {}).items()}
        runner = {
            "GITHUB_ACTION_PATH": str(TOP),
            "GITHUB_BASE_REF": "",
            "GITHUB_OUTPUT": str(self.temp / "output"),
            "GITHUB_REPOSITORY": "shop/jobs",
            "GITHUB_STEP_SUMMARY": str(self.temp / "summary"),
            "RUNNER_TEMP": str(self.temp),
            "GITHUB_WORKSPACE": str(folder),
            **dict(variables),
        }
        runner["PATH"] = f"{runner.get('PATH', '')}{self.temp}:{os.environ['PATH']}"
        command = [shutil.which("bash"), "-eo", "pipefail", "-c", STEPS[name]["run"]]
        return subprocess.run(command, cwd=folder, env=os.environ | runner | own).returncode

    def outputs(self):
        path = self.temp / "output"
        return dict(re.findall(r"(.*?)=(.*)", path.read_text() if path.exists() else ""))


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    runner = Runner(tmp_path_factory.mktemp("runner"), tmp_path_factory.mktemp("checkout"))
    assert runner.step("Install", runner.checkout, plant(runner.checkout)) == 0
    return runner


@pytest.mark.parametrize(
    ("inputs", "code", "says"),
    [
        ({}, 1, "stale-upstream-address"),
        ({"inputs.fail-on": "never"}, 0, "stale-upstream-address"),
        ({"inputs.arguments": "--nomad-version\n1.9.7\n"}, 1, "Nomad 1.9.7"),
        ({"inputs.against": "no-such-branch"}, 2, "no-such-branch"),
        ({"inputs.arguments": "--no-such-flag"}, 2, "no-such-flag"),
    ],
)
def test_a_plan_is_written_whatever_its_exit_code(runner, repository, inputs, code, says):
    assert runner.step("Plan", repository, **inputs, **{"inputs.sarif": "true"}) == 0
    markdown, sarif = (Path(runner.outputs()[name]).read_text() for name in ("markdown", "sarif"))
    assert says in markdown
    assert (runner.temp / "summary").read_text().endswith(markdown)
    [run] = json.loads(sarif)["runs"]
    assert run["invocations"][0]["executionSuccessful"] == (code != 2)
    assert runner.step("Gate", repository) == code


@pytest.mark.parametrize(("base_branch", "code"), [("main", 1), ("", 0)], ids=["pull", "push"])
def test_a_pull_request_keeps_its_gate_whatever_is_planned(runner, repository, base_branch, code):
    (repository / "meshplan.toml").write_text('fail_on = "never"')
    (repository / "old.nomad.hcl").write_text(example("upstream-port", "before"))
    git(repository, "add", ".")
    git(repository, "commit", "-m", "no gate")
    inputs = {"inputs.against": "", "inputs.arguments": "old.nomad.hcl\nweb.nomad.hcl"}
    assert runner.step("Plan", repository, {"GITHUB_BASE_REF": base_branch}, **inputs) == 0
    assert runner.step("Gate", repository) == code


@pytest.mark.parametrize(("strict", "code"), [("true", 2), ("false", 0)])
def test_an_incomplete_plan_is_posted_and_fails_the_step(runner, repository, strict, code):
    (repository / "other.nomad.hcl").write_text(UNKNOWN_DRIVER)
    git(repository, "add", ".")
    git(repository, "commit", "-m", "a driver that meshplan does not know")
    (runner.temp / "comments").write_text("[]")
    inputs = {"inputs.strict": strict}
    codes = [runner.step(name, repository, **inputs) for name in ("Plan", "Comment", "Gate")]
    assert codes == [0, 0, code]
    headline = json.loads((runner.temp / "body").read_text())["body"].splitlines()[1]
    assert "1 thing not checked" in headline
    assert ("meshplan: INCOMPLETE" in headline) == (code == 2)


def test_an_incomplete_plan_fails_the_hook(runner, repository):
    (repository / "meshplan.toml").write_text("strict = true")
    (repository / "other.nomad.hcl").write_text(UNKNOWN_DRIVER)
    git(repository, "add", ".")
    variables = os.environ | {"PATH": f"{runner.temp}/meshplan/bin:{os.environ['PATH']}"}
    for hook in HOOKS:
        command = [*hook["entry"].split(), "other.nomad.hcl"]
        done = subprocess.run(command, cwd=repository, env=variables, capture_output=True)
        assert (done.returncode, b"INCOMPLETE" in done.stdout) == (2, True)


def comment(id_, body, kind):
    return {"id": id_, "body": body, "user": {"login": "someone", "type": kind}}


@pytest.mark.parametrize(
    ("last_page", "request_"),
    [
        ([], "POST repos/shop/jobs/issues/7/comments"),
        ([comment(3, f"{MARKER}\nold", "Bot")], "PATCH repos/shop/jobs/issues/comments/3"),
    ],
)
def test_only_its_own_comment_is_rewritten(runner, repository, last_page, request_):
    first_page = [comment(1, "coverage fell", "Bot"), comment(2, f"{MARKER}\nforged", "User")]
    (runner.temp / "comments").write_text(json.dumps(first_page) + json.dumps(last_page))
    assert [runner.step(name, repository) for name in ("Plan", "Comment")] == [0, 0]
    assert (runner.temp / "request").read_text().endswith(f"{request_}\n")
    assert json.loads((runner.temp / "body").read_text())["body"].startswith(f"{MARKER}\n### ")


@pytest.mark.parametrize(
    ("page", "old", "new", "code"),
    [("tutorial.md", "", "", 0), ("ci.md", "", "", 0), ("ci.md", "fail-on:", "fail-no:", 1)],
)
def test_the_manuals_workflow_passes_actionlint(tmp_path, page, old, new, code):
    workflow = re.findall(r"```yaml\n(.*?)```", (TOP / "docs" / page).read_text(), re.DOTALL)[0]
    git(tmp_path, "init")
    (tmp_path / ".github/workflows").mkdir(parents=True)
    (tmp_path / ".github/workflows/plan.yml").write_text(
        workflow.replace("OWNER/meshplan@COMMIT", "./").replace(old, new)
    )
    shutil.copy(TOP / "action.yml", tmp_path)
    assert subprocess.run(["actionlint"], cwd=tmp_path).returncode == code


def test_the_hooks(repository, tmp_path_factory):
    (repository / "web.nomad.hcl").write_text(example("upstream-port", "before"))
    git(repository, "add", ".")
    done = subprocess.run(
        ["pre-commit", "try-repo", TOP],
        cwd=repository,
        env=os.environ | {"PRE_COMMIT_HOME": str(tmp_path_factory.mktemp("pre-commit"))},
        capture_output=True,
        text=True,
    )
    assert re.search(r"(?m)^meshplan\.+Failed", done.stdout), done.stdout
    assert re.search(r"(?m)^meshplan validate\.+Passed", done.stdout)
    assert "stale-upstream-address" in done.stdout


@pytest.mark.parametrize("hook", HOOKS, ids=lambda hook: hook["id"])
def test_no_hook_takes_a_program_from_the_repository(runner, repository, hook):
    variables = os.environ | plant(repository)
    variables["PATH"] = f"{runner.temp}/meshplan/bin:{variables['PATH']}{os.environ['PATH']}"
    command = [*hook["entry"].split(), "web.nomad.hcl"]
    done = subprocess.run(command, cwd=repository, env=variables, capture_output=True)
    assert (done.returncode, bool(done.stdout), list(repository.glob("ran-*"))) == (0, True, [])


def test_the_hook_that_validates_takes_no_file_for_a_flag():
    [_, hook] = HOOKS
    names = ["web.nomad", "jobs/-a.nomad.hcl", "--config=a.nomad", "-var-file=b.nomad.json"]
    assert [name for name in names if re.search(hook["files"], name)] == names[:2]


@pytest.mark.parametrize("given", [{}, {"EXIT_CODE": ""}])
def test_the_gate_stays_shut_without_an_exit_code(given):
    variables = os.environ | given
    assert subprocess.run(["bash", "-c", STEPS["Gate"]["run"]], env=variables).returncode == 2


def test_no_step_takes_a_program_from_the_checkout(runner, repository):
    hostile = plant(repository)
    (runner.temp / "comments").write_text("[]")
    codes = [runner.step(name, repository, hostile) for name in ("Plan", "Comment", "Gate")]
    assert (codes, list(repository.glob("ran-*"))) == ([0, 0, 1], [])


def test_the_install_took_no_program_from_the_checkout(runner):
    assert list(runner.checkout.glob("ran-*")) == []


def test_the_working_directory_is_no_link(runner, repository):
    (repository / "deploy").symlink_to(".")
    assert runner.step("Plan", repository, **{"inputs.working-directory": "deploy"}) == 2
