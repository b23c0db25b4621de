"""A change cannot have git start a program, and its text cannot give a CI runner a command."""

import json
import re
import tomllib
from pathlib import Path

import pytest

from tests.cli.shell import needs_git
from tests.fleet.jobs import API, job

NEWER = API.replace("app:1", "app:2")
COMMAND = re.compile(r"^\s*::|##\[")


@pytest.fixture
def trap(shell, tmp_path):
    """A program in the repository, which leaves the file `ran` if it is started."""
    shell.write({"trap": f"#!/bin/sh\n: >{tmp_path}/ran\nexec cat\n"})
    Path("trap").chmod(0o755)
    return tmp_path / "trap"


@needs_git
@pytest.mark.parametrize("line", ["plan --against HEAD jobs", "plan --new jobs", "init --print"])
def test_a_folder_that_looks_like_a_repository_is_only_a_folder(shell, trap, monkeypatch, line):
    settings = f"[core]\nrepositoryformatversion = 0\nworktree = .\nfsmonitor = {trap}\n"
    bare = {"HEAD": "ref: refs/heads/main\n", "config": settings, "objects/a": "", "refs/a": ""}
    shell.write(bare | {"api.hcl": API}, "jobs")
    shell.commit({})
    monkeypatch.chdir("jobs" if line.startswith("init") else ".")
    assert (shell.run(line).code, trap.with_name("ran").exists()) == (0, False)


@needs_git
@pytest.mark.parametrize("flags", ["", "--render-with 'touch api.hcl'"])
def test_neither_hooks_nor_a_filter_that_the_change_brings_in_are_run(shell, trap, flags):
    shell.commit({"api.hcl": API})
    shell.commit({"api.hcl": NEWER, ".gitattributes": "* filter=new"})
    Path("post-index-change").symlink_to("trap")
    for key in ("filter.new.clean", "filter.new.smudge", "core.fsmonitor"):
        shell.git(f"config {key} {trap}")
    shell.git(f"config core.hooksPath {trap.parent}")
    Path("api.hcl").touch()
    done = shell.run(f"plan --against HEAD^ {flags}")
    assert (done.headline, Path("ran").exists()) == ("1 job: 1 changed", False)


@needs_git
class TestAFilterInUse:
    READER = job("api", top='meta {\n x = file("locked")\n}')

    @pytest.fixture(autouse=True)
    def _repository(self, shell):
        shell.git("init -q -b main")
        for key in ("clean", "smudge"):
            shell.git(f"config filter.rot.{key} 'tr a-z n-za-m'")
        shell.commit({"api.hcl": self.READER, ".gitattributes": "locked filter=rot", "locked": "a"})

    def test_it_gives_the_old_side(self, shell, sent):
        shell.write({"locked": "b"})
        assert [one.files[0].data for one in sent("plan --against HEAD")] == [b"a", b"b"]

    def test_dropping_it_does_not_lay_the_file_open(self, shell, sent):
        shell.write({".gitattributes": ""})
        assert [one.files[0].public for one in sent("plan --against HEAD")] == [False, False]


@pytest.mark.parametrize(
    "line",
    [
        "plan old new",
        "plan old new --color always",
        "plan old new --format markdown",
        "plan old new --format json",
        "plan old new --format sarif",
        "plan old/a.hcl new/a.hcl",
        "plan '::error::##[error]' new",
        "plan old new '--##[error]'",
        "plan old new --show-secrets --render-with 'cat said >&2; exit 1'",
        "validate new",
        "validate ::error::.nomad",
        "parse new/a.hcl",
        "init --print",
    ],
)
def test_no_line_is_a_command_for_the_runner(shell, line):
    text = "::error::a\n \t::error::b\r::error::c\u2028::error::d ##[error]e\n"
    template = f'template {{\n destination = "local/x"\n data = {json.dumps(text + "@")}\n}}\n'
    for side in ("old", "new"):
        own = API.replace("driver", template.replace("@", side) + "driver")
        broken = f'job "b" {{\n::error::##[error]{side}\n}}'
        files = {"a.hcl": own, "::error::##[error].nomad": broken, "said": text}
        shell.write(files, side)
    shell.write({"::error::.nomad": job("c")})
    done = shell.run(line)
    said = re.sub(r"\x1b\[[\d;]*m", "", done.out + done.err)
    assert "error" in said
    assert list(filter(COMMAND.search, said.splitlines())) == []


def test_json_and_toml_keep_their_values(shell):
    shell.write({"##[a]/a.nomad": job("a", top='meta {\n x = "##[error]"\n}')})
    shell.write({"##[a]/b.nomad": job("b", top='meta {\n x = file("##[b]")\n}')})
    assert shell.run("parse '##[a]/a.nomad'").json["Job"]["Meta"] == {"x": "##[error]"}
    rules = tomllib.loads(shell.run("init --print").out)["jobs"]
    assert [path for rule in rules for path in rule.get("stand_in_files", [])] == ["##[b]"]
