"""What the command line tells the planner about the texts that the reader of a plan has."""

import json
import os
import subprocess
from pathlib import Path

import pytest

import meshplan
from tests.cli.shell import needs_git
from tests.cli.test_terraform import WITH_VARIABLE, resource
from tests.fleet.jobs import API, job

pytestmark = needs_git

VARIABLES = "".join(f'variable "{name}" {{ default = "" }}\n' for name in "abcd")
SETTINGS = '[[jobs]]\nfiles = ["**"]\n'


def reading(*paths):
    lines = "".join(f'k{index} = file("{path}")\n' for index, path in enumerate(paths))
    return VARIABLES + job("api", top=f"meta {{\n{lines}}}")


def public(files):
    return {os.path.basename(one.name.rpartition(":")[2]) for one in files if one.public}


@pytest.mark.parametrize(
    "line",
    [
        "plan api.hcl api.hcl",
        "plan . .",
        "plan --new .",
        "plan --against HEAD",
        "validate api.hcl",
        "validate .",
        "parse api.hcl",
        "registrations api.hcl",
    ],
)
def test_only_files_that_git_stores_as_they_are_are_public(shell, sent, line):
    names = ["tracked", "ignored", "locked", "to-tracked", "to-ignored", "lib/inner", "apart/other"]
    shell.commit({"inner": "1"}, "lib")
    os.symlink("tracked", "to-tracked")
    os.symlink("ignored", "to-ignored")
    rules = {".gitignore": "ignored*\napart", ".gitattributes": "locked* filter=crypt"}
    values = {f"{name}.vars": 'a = "1"' for name in names[:3]}
    shell.commit(rules | values | dict.fromkeys(names[:3], "1") | {"api.hcl": reading(*names)})
    shell.commit({"other": "1"}, "apart")
    files = sent(" -var-file ".join([line, *values]))
    assert files
    for file in files:
        assert (file.public, len(file.files), len(file.variable_files)) == (True, 7, 3)
        assert public(file.files) == {"tracked", "to-tracked", "inner"}
        assert public(file.variable_files) == {"tracked.vars"}


def test_each_side_has_its_own_tracked_files(shell, sent):
    shell.commit({"api.hcl": reading("gone"), "gone": "1"})
    shell.write({"api.hcl": reading("staged", "loose"), "gone": None, "staged": "2", "loose": "3"})
    shell.git("add staged")
    assert [public(one.files) for one in sent("plan --against HEAD")] == [{"gone"}, {"staged"}]


def test_outside_a_repository_only_the_job_is_public(shell, sent):
    shell.write({"api.hcl": reading("text"), "text": "1", "v": 'a = "1"'})
    [file] = sent("plan --new . -var-file v")
    assert (file.public, public([*file.files, *file.variable_files])) == (True, set())


def test_a_file_that_another_repository_tracks_is_not_public(shell, sent):
    shell.commit({"api.hcl": reading()}, "jobs")
    shell.commit({"v": 'a = "1"'}, "secrets")
    [file] = sent("validate jobs/api.hcl -var-file secrets/v")
    assert [one.public for one in file.variable_files] == [False]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("plan --new .", {"kept.hcl", "new.hcl"}),
        ("plan --new out", set()),
        ("validate out/built.hcl", {"built.hcl"}),
        ("validate locked.hcl link.hcl", set()),
        ("plan --against HEAD", {"kept.hcl", "new.hcl"}),
        ("plan --against HEAD out/built.hcl", {"built.hcl"}),
    ],
)
def test_which_job_files_are_public(shell, sent, line, expected):
    os.symlink("out/behind", "link.hcl")
    jobs = ("kept.hcl", "locked.hcl", "out/built.hcl", "out/behind")
    rules = {".gitignore": "out", ".gitattributes": "locked* filter=crypt"}
    shell.commit(rules | {name: job(Path(name).stem) for name in jobs})
    shell.write({"new.hcl": job("new"), "locked-new.hcl": job("locked-new")})
    files = sent(line)
    assert {one.HasField("public") for one in files} == {True}
    assert public(files) == expected


def test_where_git_refuses_the_repository_a_job_that_may_be_encrypted_is_not_public(shell, sent):
    shell.write({".git": "", "a/a.hcl": API, "b/b.hcl": job("b"), "b/.gitattributes": "* filter=x"})
    assert public(sent("plan --new .")) == {"a.hcl"}


def test_standard_input_is_left_to_the_planner(sent):
    assert [one.HasField("public") for one in sent("validate -", API)] == [False]


def test_a_rendered_job_is_readable_in_the_words_that_tracked_files_have(shell, sent):
    files = {"api.in": reading("kept", "filled"), "kept": "1", "filled": "2", "locked": "walrus"}
    shell.commit(files | {".gitattributes": "locked filter=crypt", "unused": "lantern"})
    command = "sed s/app:1/app:walrus/ api.in > api.hcl; echo walrus > filled"
    old, new = sent(f"plan --against HEAD --render-with '{command}'")
    for file in (old, new):
        words = set(" ".join(file.public_texts).split())
        assert (file.public, public(file.files)) == (False, {"kept"})
        assert words & {"docker", "app", "walrus", "lantern"} == {"docker", "app"}


@pytest.mark.parametrize(("is_tracked", "expected"), [(True, ["a", "c"]), (False, ["c"])])
def test_public_variables(shell, sent, is_tracked, expected):
    settings = f'[secrets]\npublic_vars = ["c", "z"]\n{SETTINGS}vars = {{ a = "1", b = "2" }}'
    shell.commit({"api.hcl": reading()})
    (shell.commit if is_tracked else shell.write)({"meshplan.toml": settings})
    for line in ("validate api.hcl", "plan --new ."):
        [file] = sent(f"{line} -var b=3 -var c=4 -var d=5")
        assert file.public_variables == expected


@pytest.mark.parametrize(
    ("marks", "is_public", "variables"),
    [
        ({}, True, ["word"]),
        ({"jobspec": True}, False, ["word"]),
        ({"hcl2": [{"vars": {"word": True}}]}, True, []),
        ({"hcl2": [{"vars": True}]}, True, []),
        ({"hcl2": [True]}, True, []),
        ({"hcl2": True}, True, []),
        (True, False, []),
    ],
)
def test_terraforms_marks(shell, sent, marks, is_public, variables):
    side = {"jobspec": WITH_VARIABLE, "hcl2": [{"vars": {"word": "1"}}]}
    change = resource("update", side, side, marks={"after_sensitive": marks})
    plan = {"format_version": "1.2", "planned_values": {}, "resource_changes": [change]}
    old, new = sent("plan --terraform -", json.dumps(plan))
    assert (old.public, new.public) == (True, is_public)
    assert old.public_variables == new.public_variables == variables


@pytest.mark.parametrize(
    "declaration",
    ['variable "a" {}', 'variable"a"{}', "variable /* x */ a {}", "variables {\n a = 1\n}"],
)
def test_only_the_environment_that_a_job_names_is_sent(shell, sent, monkeypatch, declaration):
    shell.write({"api.hcl": f"{declaration}\n{API}"})
    for name in ("a", "ab", "api"):
        monkeypatch.setenv(f"NOMAD_VAR_{name}", "1")
    loaded = meshplan.load_job("api.hcl", environment=os.environ).file
    for file in (loaded, *sent("validate api.hcl")):
        assert file.environment_variables == {"a": "1"}


def test_git_is_started_no_more_often_for_more_jobs(shell, sent, monkeypatch):
    def starts(line):
        started, real = [], subprocess.Popen
        with monkeypatch.context() as patch:
            patch.setattr(subprocess, "Popen", lambda *a, **k: started.append(a) or real(*a, **k))
            sent(line)
        return len(started)

    counts = []
    for number in (2, 9):
        jobs = {f"{n}.hcl": reading(f"{n}.tpl").replace("api", f"j{n}") for n in range(number)}
        shell.commit(jobs | {f"{n}.tpl": "1" for n in range(number)} | {"plain": API})
        counts.append(starts("plan --against HEAD"))
    assert counts[0] == counts[1] > 0
    assert starts("plan plain plain") == 0
