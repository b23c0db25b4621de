"""A plan of a repository or a folder reads nothing outside it, unless a flag allows that."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.cli.shell import needs_git
from tests.cli.test_terraform import resource
from tests.fleet.jobs import API, job

pytestmark = needs_git

SECRET = "walrus-comet"
OUTSIDE = {
    "text": SECRET,
    "values.hcl": f'a = "{SECRET}"',
    f"{SECRET}.nomad.hcl": job("hidden", top=f'meta {{\n x = "{SECRET}"\n}}'),
    "entry.hcl": f'Kind = "service-defaults"\nName = "{SECRET}"',
    "settings.toml": f"{SECRET} = 1",
}
RULE = '[[jobs]]\nfiles = ["**"]\n'
COMMANDS = [
    "plan --against HEAD",
    "plan --against HEAD --render-with 'touch api.hcl'",
    "plan . .",
    "plan --new .",
    "plan --new api.hcl",
    "validate .",
    "validate api.hcl",
    "parse api.hcl",
]


def using(expression):
    return 'variable "a" { default = "" }\n' + job("api", top=f"meta {{\n x = {expression}\n}}")


@pytest.fixture
def confined(shell, tmp_path, monkeypatch):
    """Runs a command in a repository, which must say the same if the files beside it are gone."""
    shell.write(OUTSIDE, "outside")
    shell.commit({"api.hcl": using('""')}, "repository")
    monkeypatch.chdir("repository")
    monkeypatch.setenv("HOME", str(tmp_path / "outside"))

    def run(line, stdin=""):
        done = shell.run(line, stdin)
        assert SECRET not in done.out + done.err
        shutil.rmtree(tmp_path / "outside")
        assert shell.run(line, stdin) == done
        shell.write(OUTSIDE, tmp_path / "outside")
        return done

    return run


@pytest.mark.parametrize("line", COMMANDS)
def test_every_command_refuses_an_outside_file_unless_it_is_allowed(shell, confined, line):
    shell.write({"api.hcl": using('file("../outside/text")')})
    done = confined(line)
    assert done.code == 2
    assert all(word in done.err for word in ("api.hcl", "../outside/text", "--may-read"))
    assert shell.run(f"{line} --may-read ../outside").code == 0


@pytest.mark.parametrize(
    "expression",
    [
        'filebase64("~/text")',
        'file(abspath("../outside/text"))',
        'try(file("to-text"), "")',
        'fileexists("to-folder/text")',
        'file(".git/config")',
        'file("to-git/config")',
        'join("", fileset("../outside", "*"))',
        'join("", fileset("to-folder", "**"))',
        'join("", fileset(".", "*/*.hcl"))',
        'join("", fileset(".git", "*"))',
    ],
)
@pytest.mark.parametrize("side", ["old", "new"])
def test_no_function_and_no_link_leads_outside(shell, confined, expression, side):
    links = {"to-text": "../outside/text", "to-folder": "../outside", "to-git": ".git"}
    for link, target in links.items():
        os.symlink(target, link)
    shell.commit({"api.hcl": using(expression)} if side == "old" else {})
    shell.write({"api.hcl": using(expression if side == "new" else '""')})
    done = confined("plan --against HEAD")
    assert (done.code, "cannot be read: it is outside the repository" in done.err) == (2, True)


def test_a_link_that_comes_back_does_not_tell_whether_it_passed_a_folder(shell, confined):
    os.symlink("../outside/../repository/api.hcl", "round")
    shell.write({"api.hcl": using('fileexists("round")')})
    assert confined("parse api.hcl").json["Job"]["Meta"] == {"x": "true"}


def test_fileset_passes_over_gits_own_folder(shell, confined):
    shell.write({"api.hcl": using('join(" ", fileset(".", "**"))')})
    assert confined("parse api.hcl").json["Job"]["Meta"] == {"x": "api.hcl"}


@pytest.mark.parametrize(
    "settings",
    [
        RULE + 'working_directory = "../outside"',
        RULE + 'var_files = ["~/values.hcl"]',
        RULE + 'var_files = ["link/values.hcl"]',
        RULE + 'var_files = [".git/config"]',
        'consul_config_entries = ["../outside"]',
        'consul_config_entries = ["link/entry.hcl"]',
    ],
)
@pytest.mark.parametrize("line", ["plan --against HEAD", "plan --new .", "plan --new api.hcl"])
def test_the_settings_cannot_widen_it(shell, confined, settings, line):
    os.symlink("../outside", "link")
    shell.write({"meshplan.toml": settings, "text": "1", "api.hcl": using('file("text")')})
    done = confined(line)
    assert (done.code, "--may-read" in done.err) == (2, True)


def test_paths_cannot_widen_it(shell, confined):
    os.symlink("../outside", "link")
    shell.write({"meshplan.toml": 'paths = ["link/values.hcl"]'})
    assert "--may-read" in confined("plan --against HEAD").err


@pytest.mark.parametrize("line", ["plan --against HEAD", "plan --new .", "validate ."])
def test_links_among_the_jobs_are_named_and_not_followed(shell, confined, line):
    os.symlink("../outside", "folder")
    os.symlink("../outside/values.hcl", "values.hcl")
    done = confined(line)
    assert (done.code, "a link that leads outside" in done.out + done.err) == (0, True)
    os.symlink(f"../outside/{SECRET}.nomad.hcl", "web.nomad.hcl")
    done = confined(line)
    assert (done.code, "web.nomad.hcl cannot be read" in done.err) == (2, True)


@pytest.mark.parametrize(
    ("link", "target", "line"),
    [
        ("web.hcl", f"{SECRET}.nomad.hcl", "validate web.hcl"),
        ("v", "values.hcl", "plan --against HEAD -var-file v"),
        ("jobs", ".", "plan --new jobs"),
    ],
)
def test_a_named_path_is_the_users_own_unless_a_commit_redirects_it(
    shell, confined, link, target, line
):
    os.symlink(f"../outside/{target}", link)
    assert "cannot be read" not in shell.run(line).err
    shell.git(f"add {link}")
    assert "a committed link leads it out" in confined(line).err


def test_a_committed_link_does_not_bring_in_other_settings(shell, confined):
    os.symlink("../outside/settings.toml", "meshplan.toml")
    shell.commit({})
    assert "a committed link leads it out" in confined("plan --against HEAD").err


def test_a_named_var_file_may_be_anywhere(shell, confined):
    assert shell.run("plan --against HEAD -var-file ../outside/values.hcl").code == 0


def test_a_folder_in_no_repository_is_its_own_limit(shell):
    shell.write({"text": SECRET, "old/api.hcl": API, "new/api.hcl": using('file("../text")')})
    assert "outside the folder that is planned" in shell.run("plan old new").err
    shell.write({"new/api.hcl": using('file("text")')})
    assert "is found from" not in shell.run("plan old new").err


def test_a_stand_in_takes_the_place_of_an_outside_file(shell, confined):
    settings = RULE + 'var_files = ["../outside/values.hcl"]\nstand_in_files = ["../outside/*"]'
    shell.write({"meshplan.toml": settings, "api.hcl": using('file("../outside/text")')})
    done = confined("plan --against HEAD")
    assert (done.code, "<file ../outside/text>" in done.out) == (0, True)


@pytest.mark.parametrize(
    ("expression", "headline"),
    [
        ('file("link")', "1 job: no change"),
        ('fileexists("../outside/text")', "1 job: no change"),
        ('join("", fileset("../outside", "*"))', "1 job: no change, 1 already broken"),
    ],
)
def test_what_init_writes_plans(shell, confined, expression, headline):
    os.symlink("../outside/text", "link")
    shell.commit({"api.hcl": using(expression)})
    Path("meshplan.toml").write_text(confined("init --print").out)
    done = confined("plan --against HEAD")
    assert (done.code, done.headline) == (0, headline)


@pytest.mark.parametrize(("edited", "code"), [('file("../outside/values.hcl")', 2), ('"a"', 0)])
def test_a_refusal_fails_a_change_that_touches_the_job_without_mending_it(
    shell, confined, edited, code
):
    shell.commit({"api.hcl": using('file("../outside/text")')})
    shell.write({"api.hcl": using(edited)})
    assert confined("plan --against HEAD --fail-on-broken touched").code == code


@pytest.mark.parametrize(("actions", "code"), [("update", 2), ("no-op", 0)])
def test_terraforms_allow_fs(confined, actions, code):
    after = using('file("../outside/text")')
    before = after if actions == "no-op" else API
    change = resource(actions, before, after, hcl2=[{"allow_fs": True}])
    plan = {"format_version": "1.2", "planned_values": {}, "resource_changes": [change]}
    done = confined("plan --terraform -", json.dumps(plan))
    assert (done.code, "--may-read" in done.err) == (code, bool(code))


@pytest.mark.parametrize("part", ["var.a", 'file("ignored")'])
def test_a_refused_path_does_not_show_what_it_was_built_from(shell, confined, part):
    shell.write({".gitignore": "ignored", "ignored": SECRET})
    shell.write({"api.hcl": using(f'file("../outside/${{{part}}}")')})
    done = confined(f"plan --against HEAD -var a={SECRET}")
    assert "../outside/(masked)-(masked) cannot be read" in done.err


def test_the_hint_about_a_missing_file_does_not_look_outside(shell, confined):
    shell.write({"jobs/web.hcl": using('file("outside/text")')})
    assert "[missing-file]" in confined("validate jobs/web.hcl").err


def test_a_link_that_a_generator_leaves_needs_the_flag(shell, confined, tmp_path):
    line = f"plan --against HEAD --render-with 'ln -s {tmp_path}/outside result'"
    assert "result: it is outside the repository" in confined(line).err
    assert shell.run(f"{line} --may-read ../outside").headline == "1 job: no change"


def test_a_failed_generator_shows_only_words_that_the_reader_has(shell, confined, monkeypatch):
    monkeypatch.setenv("NOMAD_VAR_a", SECRET)
    line = "plan --against HEAD --render-with 'echo docker refused $NOMAD_VAR_a >&2; exit 1'"
    assert confined(line).err.startswith("docker refused (masked)-(masked)\n")
    assert SECRET in shell.run(f"{line} --show-secrets").err


@pytest.mark.parametrize(
    "line",
    [
        f"-var a={SECRET} plan --new api.hcl",
        f"plan --new api.hcl -va=a={SECRET}",
        f"plan --new api.hcl -var-file a={SECRET}",
        f"validate api.hcl -var a=1 b={SECRET}",
    ],
)
def test_a_misplaced_variable_is_not_quoted(confined, line):
    assert confined(line).code == 2
