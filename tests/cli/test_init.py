import os
import tomllib
from pathlib import Path

import pytest

from tests.cli.shell import needs_git
from tests.fleet.jobs import API, TASK, job

pytestmark = needs_git
TAGGED = 'variable "tag" {}\n' + API.replace("app:1", "app:1-${var.tag}")
UNDECLARED = API.replace("app:1", "app:1-${var.tag}")
DECLARATION = 'variable "tag" {\n  default = "a"\n}\n'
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
        ("api.tpl.hcl", job("api", group='count = {{ index (ds "vars") "size" }}'), {}),
        (
            "api.nomad",
            job("api", group='count = {{ key "size" }}'),
            {"deploy.sh": "consul-template -once \\\n -template api.nomad:out"},
        ),
        ("api/job.hcl", UNDECLARED, {"api/parts/tag.hcl": DECLARATION}),
        ("jobs/api.hcl", UNDECLARED, {"variables.hcl": DECLARATION}),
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
        (
            {"web/api.hcl": reading("a.conf"), "web/a.conf": "1"},
            "web/a.conf",
            'job "api" · changed',
        ),
        (
            {"api.hcl": TAGGED, "api.vars": 'tag = "1"', "x.vars": 'y = "1"'},
            "api.vars",
            'job "api" · changed',
        ),
        (
            {"jobs/api.hcl": TAGGED, "vars/api.hcl": 'tag = "1"'},
            "vars/api.hcl",
            'job "api" · changed',
        ),
        (
            {"api.hcl": TAGGED, "dev.vars": 'tag = "1"', "prod.vars": 'tag = "1"'},
            "prod.vars",
            'job "api" · prod · changed',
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


def tagged(name):
    return TAGGED.replace('job "api"', f'job "{name}"')


def with_values(name):
    return {f"{name}.hcl": tagged(name), f"{name}.vars.hcl": 'tag = "7"'}


def in_its_folder(name):
    return {f"apps/{name}/job.nomad": tagged(name), f"apps/{name}/vars.hcl": 'tag = "7"'}


def in_two_environments(name):
    values = {f"vars/{stage}/{name}.hcl": 'tag = "7"' for stage in ("dev", "prod")}
    return {f"jobs/{name}.hcl": tagged(name), **values}


def reading_beside(name, path):
    return {f"{name}/{name}.hcl": job(name, top=f'meta {{\n x = file("{path}")\n}}')}


# The files of one job, by its name.
HABITS = {
    "own var file": with_values,
    "var file in its folder": in_its_folder,
    "environments": in_two_environments,
    "shared var file": lambda name: {f"{name}.hcl": tagged(name), "common.vars": 'tag = "7"'},
    "set by the deploy": lambda name: {f"apps/{name}/{name}.hcl": tagged(name)},
    "file beside it": lambda name: reading_beside(name, "conf") | {f"{name}/conf": ""},
    "secret file": lambda name: reading_beside(name, f"secrets/{name}.env"),
    "twin folders": lambda name: {f"{place}/{name}.hcl": job(name) for place in ("eu", "us")},
    "twin names": lambda name: {f"{name}.{stage}.hcl": job(name) for stage in ("dev", "prod")},
    "twins in its folder": lambda name: {f"{name}/{one}.hcl": job(name) for one in ("dev", "prod")},
    "Terraform": lambda name: {
        f"modules/{name}/job.hcl": job(name, group="count = ${count}"),
        f"modules/{name}/main.tf": 'templatefile("job.hcl", {})',
    },
    "pack": lambda name: {f"packs/{name}/templates/{name}.nomad.tpl": job("[[ .my.name ]]")},
    "ID from the deploy": lambda name: {f"{name}.nomad": job("[[ .name ]]")},
}


@pytest.mark.parametrize("habit", HABITS)
def test_a_new_job_beside_its_like_needs_no_edit(shell, habit):
    initialised(shell, HABITS[habit]("web") | {"other/db.hcl": job("db")})
    shell.write(HABITS[habit]("mail") | {"plain.hcl": job("plain")})
    done = shell.run("plan --against HEAD --format json")
    added = [one for one in done.json["jobs"] if "mail" in one["desired_file"]]
    assert (done.code, {one["status"] for one in added}) == (0, {"FLEET_JOB_STATUS_ADDED"})
    if "var file" in habit or habit == "environments":
        assert not any("stand_ins" in one for one in added)


@pytest.mark.parametrize(
    ("copy", "name"), [("eu/a.hcl", "web"), ("us/z.hcl", "web"), ("a.hcl", "db"), ("z.hcl", "odd")]
)
def test_a_copy_that_keeps_its_id_is_refused_beside_twins(shell, copy, name):
    others = {"db.hcl": job("db"), "odd.hcl": job("odd"), "odd2.hcl": job("odd")}
    initialised(shell, HABITS["twin folders"]("web") | HABITS["twin folders"]("api") | others)
    shell.write({copy: job(name)})
    done = shell.run("plan --against HEAD")
    assert (done.code, "duplicate-job" in done.err) == (2, True)


@pytest.mark.parametrize(
    ("placeholder", "beside"),
    [
        ("${TAG}", {"deploy.sh": 'envsubst < "$1" | nomad job run -'}),
        ("${tag}", {"main.tf": 'templatefile("${path.module}/jobs/web.nomad", {})'}),
        ("__TAG__", {"Makefile": "sed s/__TAG__/1/ jobs/web.nomad"}),
        ("{{ tag }}", {"play.yml": "- template:\n    src: jobs/web.nomad"}),
    ],
)
def test_a_plain_job_may_gain_the_placeholders_of_its_neighbours(shell, placeholder, beside):
    def with_it(name):
        return job(name, top=f'meta {{\n tag = "{placeholder}"\n}}')

    plain = {"jobs/db.nomad": job("db"), "own/a.nomad": job("a"), "own/b.nomad": job("b")}
    initialised(shell, plain | beside | {"jobs/web.nomad": with_it("web")})
    shell.write({"jobs/db.nomad": with_it("db"), "own/a.nomad": with_it("a")})
    done = shell.run("plan --against HEAD --format json")
    templates = {one["job"]["id"] for one in done.json["jobs"] if "stand_ins" in one}
    assert (done.code, templates) == (0, {"web", "db"})


def test_a_variable_of_the_task_makes_no_template(shell):
    task = TASK.replace("config {", 'env {\n PORT = "1"\n}\nconfig {\n args = ["${PORT}"]')
    initialised(shell, {"api.hcl": job("api", task=task)})
    assert "template" not in Path("meshplan.toml").read_text()


def test_a_dummy_id_that_most_jobs_have_is_no_duplicate(shell):
    initialised(shell, {f"{name}.hcl": job("example") for name in "abcde"})
    shell.write({"f.hcl": job("example")})
    assert shell.run("plan --against HEAD").code == 0


@pytest.mark.parametrize("path", ["ci/web.hcl", "fixed/db.hcl"])
def test_no_wildcard_covers_a_job_that_has_all_its_values(shell, path):
    files = {"ci/api.hcl": TAGGED, "ci/web.hcl": tagged("web"), "ci/web.vars": 'tag = "1"'}
    initialised(shell, files := files | {"fixed/db.hcl": DECLARATION + job("db")})
    shell.write({path: 'variable "forgotten" {}\n' + files[path]})
    assert "unset-variable" in shell.run("plan --against HEAD").err


@pytest.mark.parametrize(
    ("script", "text", "code"),
    [
        ("deploy.sh", 'nomad job run \\\n  -var "tag=$TAG" "$1"', 0),
        (".github/workflows/deploy.yml", "env:\n  NOMAD_VAR_tag: 1", 0),
        ("main.tf", 'resource "nomad_job" "api" {\n  jobspec = file("jobs/api.hcl")\n}', 0),
        ("deploy.sh", 'terraform apply -var a=1\nnomad job run "$1"', 2),
        ("other/deploy.sh", 'nomad job run -var "tag=$TAG" "$1"', 2),
    ],
)
def test_a_script_may_show_that_the_deploy_sets_variables(shell, script, text, code):
    jobs = {"jobs/api.hcl": DECLARATION + UNDECLARED, "other/db.hcl": job("db")}
    initialised(shell, jobs | {script: text})
    shell.write({"jobs/api.hcl": TAGGED})
    assert shell.run("plan --against HEAD").code == code


def test_only_the_change_that_gives_a_job_its_first_variable_without_a_value_warns(shell):
    initialised(shell, {"api.hcl": API})
    shell.write({"api.hcl": TAGGED})
    done = shell.run("plan --against HEAD")
    assert (done.code, "warning[input-missing]" in done.out) == (0, True)
    shell.commit({})
    shell.write({"api.hcl": 'variable "more" {}\n' + TAGGED.replace("app:1", "app:2")})
    assert shell.run("plan --against HEAD --fail-on warning").code == 0


@pytest.mark.parametrize(("name", "code"), [("main.tf", 0), ("notes.txt", 1)])
def test_a_job_that_terraform_deploys_may_become_its_template(shell, name, code):
    resource = 'resource "nomad_job" "api" {\n  jobspec = file("api.hcl")\n}'
    initialised(shell, {"api.hcl": API, name: resource})
    shell.write({"api.hcl": API.replace("app:1", "app:${tag}")})
    assert shell.run("plan --against HEAD").code == code


@pytest.mark.parametrize(("folder", "code"), [("jobs/archive", 0), ("jobs/apps", 1)])
def test_a_new_job_may_take_the_id_of_a_retired_one(shell, folder, code):
    initialised(shell, {f"{folder}/api.hcl": API, "jobs/db.hcl": job("db")})
    shell.write({"jobs/api.hcl": API.replace("app:1", "app:2")})
    assert shell.run("plan --against HEAD --fail-on warning").code == code


@pytest.mark.parametrize("second", ["a/api.hcl", "z/api.nomad", "z/api/job.hcl", "api-mesh.hcl"])
def test_a_second_file_that_is_named_after_its_job_is_a_warning_once(shell, second):
    initialised(shell, {"jobs/api.hcl": API})
    shell.write({second: API.replace("app:1", "app:2")})
    done = shell.run("plan --against HEAD --format json")
    jobs = {one["desired_file"]: one for one in done.json["jobs"]}
    assert (done.code, jobs["jobs/api.hcl"]["status"]) == (0, "FLEET_JOB_STATUS_UNCHANGED")
    [finding] = jobs[second]["plan"]["findings"]
    assert (finding["code"], "jobs/api.hcl" in finding["message"]) == ("second-file-for-job", True)
    assert shell.run("plan --against HEAD --fail-on warning").code == 1
    shell.commit({})
    assert shell.run("plan --against HEAD --strict --fail-on warning").code == 0
    Path("meshplan.toml").write_text("version = 1")
    assert "duplicate-job" in shell.run("plan --against HEAD").err


def test_a_second_file_of_the_same_name_is_an_alternative_whatever_the_id(shell):
    initialised(shell, {"nfs/node.hcl": API})
    shell.write({"nfs-old/node.hcl": API})
    done = shell.run("plan --against HEAD")
    assert (done.code, "warning[second-file-for-job]" in done.out) == (0, True)


@pytest.mark.parametrize("copy", ["a.hcl", "z.hcl", "api/worker.hcl", "mail/job.hcl"])
def test_a_copy_under_another_name_is_the_file_that_is_refused(shell, copy):
    initialised(shell, {"jobs/api.hcl": API})
    shell.write({copy: API})
    done = shell.run("plan --against HEAD")
    assert (done.code, done.err.startswith(f"{copy}:1:1: error[duplicate-job]")) == (2, True)


@pytest.mark.parametrize("other", ["other/tag.hcl", "jobs/image.pkr.hcl", "jobs/variables.tf"])
def test_a_declaration_that_is_not_the_jobs_excuses_nothing(shell, other):
    initialised(shell, {"jobs/api.hcl": UNDECLARED, other: DECLARATION})
    shell.write({"jobs/api.hcl": UNDECLARED.replace("app:1", "app:2")})
    assert shell.run("plan --against HEAD").code == 2


@pytest.mark.parametrize(("other", "code"), [({}, 0), ({"db/job.hcl": job("db")}, 2)])
def test_a_new_job_is_taken_to_be_joined_only_where_most_are(shell, other, code):
    initialised(shell, {"api/job.hcl": UNDECLARED, "api/tag.hcl": DECLARATION, **other})
    shell.write({"mail/job.hcl": job("mail", top="region = var.region")})
    assert shell.run("plan --against HEAD").code == code


def test_an_edit_to_a_file_that_is_joined_with_a_job_is_not_checked(shell):
    initialised(shell, {"api/job.hcl": UNDECLARED, "api/tag.hcl": DECLARATION})
    shell.write({"api/tag.hcl": DECLARATION.replace('"a"', '"b"')})
    done = shell.run("plan --against HEAD --fail-on change")
    assert (done.code > 0, "not checked[generator-input] api/tag.hcl" in done.out) == (True, True)


def test_a_lookup_outside_a_template_block_is_a_mistake_if_no_script_renders_the_job(shell):
    text = job("api", group='count = {{ key "size" }}')
    initialised(shell, {"api.hcl": text})
    shell.write({"api.hcl": text.replace("app:1", "app:2")})
    assert shell.run("plan --against HEAD").code == 2


@pytest.mark.parametrize(
    "first",
    [
        {"api.nomad": TAGGED},
        {"api.nomad.tpl": job("api", group="count = [[ .count ]]")},
        {"api.nomad": API.replace("app:1", "app:${tag}")},
    ],
)
def test_the_first_job_of_a_repository_needs_no_edit(shell, first):
    shell.commit({"main.tf": ""})
    shell.run("init")
    shell.commit({})
    shell.write(first)
    done = shell.run("plan --against HEAD")
    assert (done.code, "1 added" in done.headline) == (0, True)


@pytest.mark.parametrize(
    ("text", "beside"),
    [
        (TAGGED, {}),
        (reading("secrets/a.env"), {}),
        (API.replace("app:1", "app:${TAG}"), {"deploy.sh": "envsubst < jobs/api.hcl"}),
    ],
)
def test_a_job_may_leave_the_folder_that_held_all_jobs(shell, text, beside):
    initialised(shell, {"jobs/api.hcl": text, "jobs/db.hcl": job("db"), **beside})
    Path("jobs/api.hcl").unlink()
    shell.write({"archive/api.hcl": text})
    assert shell.run("plan --against HEAD --fail-on change").code == 0


def test_a_var_file_that_is_named_as_a_job_is_none(shell):
    done = initialised(shell, {"api.hcl": API, "vars.nomad": 'datacenters = ["a"]'})
    assert "Found 1 job file" in done.out


@pytest.mark.parametrize(("script", "code"), [("", 2), ("envsubst < api.hcl | nomad run -", 0)])
def test_a_shells_default_is_a_mistake_unless_a_script_fills_it_in(shell, script, code):
    text = API.replace("app:1", "app:${TAG:-1}")
    initialised(shell, {"api.hcl": text, "deploy.sh": script})
    shell.write({"api.hcl": text.replace("app:", "other:")})
    assert shell.run("plan --against HEAD").code == code


def test_only_the_change_that_brings_a_duplicate_fails(shell):
    initialised(shell, {"a.hcl": API})
    shell.write({"b.hcl": API.replace("app:1", "app:2")})
    assert shell.run("plan --against HEAD").code == 2
    shell.commit({})
    for name in ("a.hcl", "b.hcl"):
        shell.write({name: API.replace("app:1", f"app:{name}")})
        edited = shell.run("plan --against HEAD")
        assert (edited.code, f"app:{name}" in edited.out) == (0, True)
        shell.commit({})
    for name in ("a.hcl", "b.hcl"):
        Path(name).rename(f"moved-{name}")
    assert shell.run("plan --against HEAD").code == 0
    shell.write({"third.hcl": API})
    assert shell.run("plan --against HEAD").code == 2


@pytest.mark.parametrize(("path", "code"), [("job-template.hcl", 0), ("web.hcl", 2)])
def test_a_skeleton_is_excluded(shell, path, code):
    blank = job("", group='count = ""')
    initialised(shell, {"api.hcl": API, path: blank})
    shell.commit({})
    shell.write({path: blank.replace("app:1", "app:2")})
    assert shell.run("plan --against HEAD").code == code


def test_a_job_may_move_below_the_folder_from_which_it_is_run(shell):
    text = reading("../files/a.conf")
    initialised(shell, {"jobs/api.hcl": text, "files/a.conf": ""})
    shell.write({"jobs/api.hcl": None, "jobs/shop/api.hcl": text})
    assert shell.run("plan --against HEAD").headline == "1 job: no change"


def test_a_listing_is_of_the_jobs_own_folder_although_the_top_has_more(shell):
    text = job("api", top='meta {\n x = join(",", fileset(".", "*.yml"))\n}')
    initialised(shell, {"web/api.hcl": text} | dict.fromkeys(("web/a.yml", "b.yml", "c.yml"), ""))
    shell.write({"d.yml": ""})
    assert shell.run("plan --against HEAD").headline == "1 job: no change"


def test_no_stand_in_hides_the_loss_of_a_tracked_file(shell):
    jobs = reading_beside("web", "app.conf") | reading_beside("db", "app.conf")
    initialised(shell, jobs | {"web/app.conf": ""})
    shell.write({"web/app.conf": None})
    assert "missing-file" in shell.run("plan --against HEAD").err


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
    folders = {"files": ["**"], "working_directory": ["{dir}", "."]}
    values = {"files": ["**"], "stand_in_vars": ["*"]}
    assert written.pop("include") == ["*.j2", "*.tftpl", "*.tmpl", "*.tpl"]
    assert written == {"version": 1, "fail_on_broken": "touched", "jobs": [folders, values]}


def test_no_job_at_all(shell):
    assert "--render-with" in initialised(shell, {"jobs.nix": "{ }"}).out


def test_it_overwrites_nothing(shell):
    shell.write({"meshplan.toml": "# mine\n", "api.job": API})
    assert shell.run("init").code == 2
    assert "*.job" in tomllib.loads(shell.run("init --print").out)["include"]
    assert Path("meshplan.toml").read_text() == "# mine\n"
