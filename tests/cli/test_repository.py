import os

import pytest

from meshplan_cli.repository.sniffing import looks_like_a_job
from tests.cli.shell import needs_git
from tests.fleet.jobs import API, WEB, job, meshed
from tests.support import EXAMPLES, parse

NEWER = API.replace("app:1", "app:2")
WITH_VARIABLE = 'variable "tag" {\n default = "1"\n}\n' + API.replace("app:1", "app:${var.tag}")
VAR_FILES = '[[jobs]]\nfiles = ["api.hcl"]\nvar_files = ["vars/{name}.hcl"]\n'
BASE = {"jobs/api.hcl": API, "jobs/web.nomad": WEB}


def reading(expression):
    return job("api", meshed("api"), top=f"meta {{\n x = {expression}\n}}")


@pytest.mark.parametrize(
    ("edits", "code", "headline"),
    [
        ({}, 0, "2 jobs: no change"),
        ({"jobs/api.hcl": NEWER}, 0, "2 jobs: 1 changed"),
        ({"jobs/api.hcl": None}, 1, "2 jobs: 1 removed"),
        ({"jobs/api.hcl": None, "é b/x.nomad.hcl": API}, 0, "2 jobs: no change"),
        ({"jobs/api.hcl": None, "api.json": parse(API).nomad_json}, 0, "2 jobs: no change"),
        ({"db.hcl": job("db").encode("utf-16")}, 0, "3 jobs: 1 added"),
        ({"jobs/api.hcl": ""}, 2, "2 jobs: 1 not planned"),
        ({"x.nomad": "}{", "jobs/api.hcl": NEWER}, 2, "3 jobs: 1 not planned, 1 changed"),
        ({"agent.hcl": "server {\n}", "package.json": "{"}, 0, "2 jobs: no change"),
    ],
)
def test_edits(compare, edits, code, headline):
    done = compare(BASE, edits)
    assert (done.code, done.headline) == (code, headline)


def test_a_broken_file_fails_whatever_the_gate(compare):
    done = compare(BASE, {"jobs/api.hcl": API + "}"}, "--fail-on never --format json")
    assert (done.code, done.json["summary"]["invalid"]) == (2, 1)
    assert "jobs/api.hcl:" in done.err


def test_a_job_that_is_not_submitted_trips_no_gate(compare):
    restless = job("a", top="meta {\n x = uuidv4()\n}", group="scaling {\n max = 2\n}")
    assert compare({"a.hcl": restless}, {"README": "hi"}, "--fail-on change").code == 0


def test_no_job_at_all_is_no_pass(compare):
    done = compare({"README": "hi"}, {})
    assert (done.code, done.err) == (2, "meshplan: no job file was found on either side\n")


@pytest.mark.parametrize(
    "expression",
    [
        'file("t/a")',
        'trimspace(file("t/a"))',
        'file(abspath("t/a"))',
        'join("", [for f in fileset("t", "*") : file("t/${f}")])',
    ],
)
def test_an_edited_template_alone_shows_up(compare, expression):
    done = compare({"api.hcl": reading(expression), "t/a": "one"}, {"t/a": "two"}, "--show-secrets")
    assert '"one" → "two"' in done.out


def test_each_side_has_its_own_set_of_files(compare):
    files = {"api.hcl": reading('join("", fileset("t", "**"))'), "t/d/a": "", "t/b": ""}
    assert '"bd/a" → "bc"' in compare(files, {"t/d/a": None, "t/c": ""}, "--show-secrets").out


def test_an_edited_var_file_alone_shows_up(compare):
    files = {"api.hcl": WITH_VARIABLE, "v.hcl": 'tag = "2"'}
    assert '"app:2" → "app:3"' in compare(files, {"v.hcl": 'tag = "3"'}, "-var-file v.hcl").out


def test_a_new_var_file_is_not_on_the_old_side(compare):
    edits = {"vars/api.hcl": 'tag = "3"', "meshplan.toml": VAR_FILES}
    assert '"app:1" → "app:3"' in compare({"api.hcl": WITH_VARIABLE}, edits).out


def test_each_side_has_its_own_settings(compare):
    files = {"api.hcl": WITH_VARIABLE, "vars/api.hcl": 'tag = "2"', "other.hcl": 'tag = "3"'}
    edits = {"meshplan.toml": VAR_FILES.replace("vars/{name}", "other")}
    assert '"app:2" → "app:3"' in compare(files | {"meshplan.toml": VAR_FILES}, edits).out


def test_a_missing_var_file_fails_only_its_job(compare):
    done = compare(BASE | {"meshplan.toml": VAR_FILES}, {})
    assert (done.code, done.headline) == (2, "2 jobs: 1 not planned")
    assert "vars/api.hcl cannot be read" in done.err


def test_a_var_goes_to_the_jobs_that_declare_it(compare):
    done = compare(BASE, {"jobs/api.hcl": WITH_VARIABLE}, "-var tag=7")
    assert (done.code, done.headline) == (0, "2 jobs: 1 changed")


def test_paths_exclusions_and_working_directories(compare):
    settings = 'paths = ["jobs"]\nexclude = ["drafts"]\n[[jobs]]\nfiles = ["jobs/**"]\n'
    files = {
        "meshplan.toml": settings + 'working_directory = "{dir}"',
        "jobs/api/job.hcl": reading('file("note")'),
        "jobs/api/note": "one",
        "jobs/drafts/a.nomad": "broken",
        "docs/b.nomad": "broken",
    }
    done = compare(files, {"jobs/api/note": "two"})
    assert (done.code, done.headline) == (0, "1 job: 1 changed")


def test_a_server_plans_a_repository(compare, server):
    files = {"api.hcl": reading('trimspace(file("t"))'), "t": "one", "web.hcl": WEB}
    flags = f"--server {server.address} --show-secrets"
    assert '"one" → "two"' in compare(files, {"t": "two"}, flags).out


def test_sarif_points_at_files_that_exist(compare):
    done = compare(BASE, {"jobs/api.hcl": None}, "--format sarif")
    [result] = [one for one in done.json["runs"][0]["results"] if one["level"] == "error"]
    place = result["locations"][0]["physicalLocation"]
    with open(place["artifactLocation"]["uri"]) as file:
        assert "upstreams" in file.readlines()[place["region"]["startLine"] - 1]


def test_folders_inside_two_checkouts_use_their_own_surroundings(shell, monkeypatch):
    files = {"jobs/api.hcl": WITH_VARIABLE, "meshplan.toml": VAR_FILES}
    shell.write(files | {"vars/api.hcl": 'tag = "2"'}, "base")
    shell.write(files | {"vars/api.hcl": 'tag = "3"'}, "head")
    monkeypatch.chdir("head")
    assert '"app:2" → "app:3"' in shell.run("plan ../base/jobs jobs").out


def test_the_example(shell):
    done = shell.run(f"plan {EXAMPLES}/fleet/before {EXAMPLES}/fleet/after")
    assert (done.code, done.headline) == (1, "5 jobs: 2 changed, 1 added, 1 removed")
    assert "Order  fraud → checkout" in done.out
    assert shell.run(f"plan --new {EXAMPLES}/fleet/before").headline == "4 jobs: 4 added"


@needs_git
class TestGit:
    def test_one_file_from_a_subfolder(self, shell, monkeypatch):
        shell.commit(BASE)
        shell.write({"jobs/api.hcl": NEWER})
        monkeypatch.chdir("jobs")
        assert shell.run("plan --against main api.hcl").headline == "1 job: 1 changed"

    def test_one_file_that_was_moved_or_removed(self, shell):
        shell.commit(BASE)
        shell.commit({"jobs/api.hcl": None, "moved.hcl": NEWER, "jobs/web.nomad": None})
        assert shell.run("plan --against HEAD~ moved.hcl").headline == "1 job: 1 changed"
        assert shell.run("plan --against HEAD~ jobs/web.nomad").headline == "1 job: 1 removed"

    def test_three_dots_mean_the_branch_point(self, shell):
        shell.commit(BASE)
        shell.git("branch topic")
        shell.commit({"db.hcl": job("db")})
        shell.git("switch topic")
        assert shell.run("plan --against main").headline == "3 jobs: 1 removed"
        assert shell.run("plan --against main...").headline == "2 jobs: no change"

    def test_ignored_files_are_no_jobs_and_are_shared(self, shell):
        shell.commit({"api.hcl": reading('file("local/x")'), ".gitignore": "local/"})
        shell.write({"local/x": "mine", "local/draft.nomad": "broken"})
        assert shell.run("plan --against HEAD").headline == "1 job: no change"

    def test_converted_line_endings_are_no_change(self, shell):
        files = {"api.hcl": reading('file("t")'), "t": "a\r\nb\r\n"}
        shell.commit(files | {".gitattributes": "t text eol=crlf"})
        assert shell.run("plan --against HEAD").headline == "1 job: no change"

    def test_links_are_followed_as_they_were(self, shell):
        os.symlink("one", "current")
        shell.commit({"api.hcl": reading('file("current/t")'), "one/t": "1", "two/t": "2"})
        os.unlink("current")
        os.symlink("two", "current")
        assert '"1" → "2"' in shell.run("plan --against HEAD").out

    def test_a_submodule_is_read_at_its_old_commit(self, shell):
        shell.commit({"t": "1"}, "shared")
        shell.commit({"api.hcl": reading('file("shared/t")')})
        shell.commit({"t": "2"}, "shared")
        assert '"1" → "2"' in shell.run("plan --against HEAD").out

    def test_a_sparse_checkout_removes_nothing(self, shell):
        shell.commit(BASE | {"more/db.hcl": job("db")})
        shell.git("sparse-checkout set jobs")
        assert shell.run("plan --against HEAD").headline == "2 jobs: no change"

    @pytest.mark.parametrize(
        ("words", "says"),
        [
            ("--against nowhere", 'git has no revision "nowhere"'),
            ("--against=--all", "git has no revision"),
            ("--against HEAD typo", "typo is neither here nor in HEAD"),
            ("--against HEAD jobs ..", "outside the repository"),
            ("--against HEAD -", "not standard input"),
        ],
    )
    def test_mistakes(self, shell, words, says):
        shell.commit(BASE)
        done = shell.run(f"plan {words}")
        assert done.code == 2
        assert says in done.err

    def test_outside_a_repository(self, shell):
        done = shell.run("plan --against HEAD")
        assert (done.code, "is not a git repository" in done.err) == (2, True)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.hcl", "job web {\n}", True),
        ("a.hcl", API.replace("job ", "jb "), True),
        ("a.nomad.hcl", "}", True),
        ("a.nomad.hcl", 'jbo "web" {\n}', True),
        ("a.nomad.hcl", 'variable "a" {}\nJob "web" {\n}', True),
        ("a.nomad.hcl", 'type = "batch"\ngroup "web" {\n}', True),
        ("part.hcl", 'group "a" {\n task "a" {}\n}', False),
        ("lib.hcl", '{% macro a() %}\n group "a" {\n task "a" {}\n}\n{% endmacro %}', False),
        ("part.nomad", '# pasted in\ntask "a" {\n}', False),
        ("inputs.nomad.hcl", 'variable "a" {}', False),
        ("vault.nomad.hcl", 'path "secret/*" {\n capabilities = ["read"]\n}', False),
        ("consul.nomad.hcl", 'service_prefix "" {\n policy = "read"\n}', False),
        ("agent.nomad.hcl", "autopilot {\n}", False),
        ("Dockerfile.nomad", "FROM debian", False),
        ("unit.nomad", "[Unit]\nAfter=network.target", False),
        ("a.nomad.j2", '{{ managed }}\njob "{{ name }}" {\n}', True),
        ("a.hcl.tmpl", f"shared = 1\n{API}", True),
        ("a.tftpl", '%{ if on ~}job "a" {\n}%{ endif }', True),
        ("a.template", "job $NAME {\n}", True),
        ("a.json.tpl", '{"Job": {"TaskGroups": ${groups}}}', True),
        ("templates/a.nomad.tpl", 'job [[ template "name" . ]] {\n}', True),
        ("templates/a.nomad.tpl", '[[ template "whole" . ]]\n', True),
        ("templates/_a.tpl", f'[[ define "whole" ]]\n{API}[[ end ]]', False),
        ("server.nomad.hcl.j2", "{{ managed }}\nserver {\n}", False),
        ("README.md.tpl", f"Try this:\n{API}", False),
        ("a.json", '{"job": {"a": {"group": {}}}}', True),
        ("a.json", '{"Job": {"TaskGroups": [', True),
        ("agent.nomad.hcl", '# the agent\ndata_dir = "/var"', False),
        ("policy.hcl", 'namespace "default" {\n policy = "read"\n}', False),
        ("volume.nomad.hcl", 'id = "data"\ntype = "csi"', False),
        ("inputs.hcl", f"spec = <<EOT\n{API}EOT\n", False),
        ("retired.nomad", f"/*\n{API}*/\n", False),
        ("._a.nomad.hcl", "\0\5\26\7Mac OS X", False),
        ("targets.json", '{"labels": {"job": {"name": "x"}}}', False),
        ("alloc.json", '{"ClientStatus": "running", "Job": {"TaskGroups": []}}', False),
    ],
)
def test_which_files_are_jobs(name, text, expected):
    assert looks_like_a_job(name, text.encode()) == expected
