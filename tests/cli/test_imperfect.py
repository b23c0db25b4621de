"""The settings for repositories with broken jobs, variants, environments and missing values."""

import pytest

from tests.fleet.jobs import API, WEB, job, meshed

TOLERANT = {"meshplan.toml": 'fail_on_broken = "touched"\n'}
NEWER = API.replace("app:1", "app:2")
TAGGED = 'variable "tag" {}\n' + API.replace("app:1", "app:${var.tag}")
READING = job("api", top='meta {\n x = file("a.conf")\n}')
BROKEN = job("old") + "}"
ENVIRONMENTS = """
[environments.staging]
var_files = ["staging.vars"]
target = { nomad_version = "1.9.7" }
[environments.prod]
vars = { tag = "1" }
"""


def actions(done):
    plans = (one.get("plan", {}) for one in done.json["jobs"])
    return [group["action"] for plan in plans for group in plan.get("groups", ())]


@pytest.mark.parametrize(
    ("edits", "code", "headline"),
    [
        ({}, 0, "2 jobs: no change, 1 already broken"),
        ({"api.hcl": NEWER}, 0, "2 jobs: 1 changed, 1 already broken"),
        ({"api.hcl": API + "}"}, 2, "2 jobs: 1 not planned, 1 already broken"),
        ({"old.hcl": BROKEN + "\n"}, 2, "2 jobs: 1 not planned"),
        ({"old.hcl": job("old")}, 0, "2 jobs: 1 changed"),
        ({"old.hcl": None}, 0, "2 jobs: changes that were not read, 1 already broken"),
        ({"a.hcl": API}, 2, "3 jobs: 1 not planned, 1 already broken"),
    ],
)
def test_only_what_the_change_touched_fails(compare, edits, code, headline):
    done = compare(TOLERANT | {"api.hcl": API, "old.hcl": BROKEN}, edits)
    assert (done.code, done.headline) == (code, headline)


@pytest.mark.parametrize("edits", [{}, {"old.hcl": job("old")}])
def test_without_the_setting_any_broken_job_fails(compare, edits):
    assert compare({"old.hcl": BROKEN}, edits).code == 2


@pytest.mark.parametrize("wanted", ["text", "markdown", "sarif", "json"])
def test_a_tolerated_job_is_named_in_every_format(compare, wanted):
    done = compare({"old.hcl": BROKEN}, {}, f"--fail-on-broken touched --format {wanted}")
    assert (done.code, done.err, "old.hcl" in done.out) == (0, "", True)


@pytest.mark.parametrize(
    ("old", "action"),
    [
        (API.replace("driver =", "drvier ="), "ACTION_REPLACE"),
        (job("api", meshed("api"), top="priority = 1000"), "ACTION_IN_PLACE"),
        (TAGGED, "ACTION_UNKNOWN"),  # the tag that runs may be the one that is now written
        (TAGGED.replace("app:", "other:"), "ACTION_REPLACE"),
        (API + "}", "ACTION_UNKNOWN"),
    ],
)
def test_mending_is_planned_as_well_as_can_be(compare, old, action):
    done = compare(TOLERANT | {"api.hcl": old}, {"api.hcl": API}, "--format json")
    assert (done.code, actions(done)) == (0, [action])
    assert "old-version-broken" in done.out


def test_an_error_is_printed_once(compare):
    done = compare({"old.hcl": BROKEN}, {"old.hcl": f"\n{BROKEN}"})
    assert (done.out + done.err).count("error[") == 1


@pytest.mark.parametrize(
    ("edits", "headline"),
    [
        ({"b.hcl": NEWER.replace("app:2", "app:3")}, "2 jobs: 1 changed"),
        ({"a.hcl": None, "b.hcl": None, "c.hcl": NEWER, "d.hcl": API}, "2 jobs: no change"),
        ({"c.hcl": API}, "3 jobs: 1 added"),
    ],
)
def test_files_that_share_an_id_are_planned_apart(compare, edits, headline):
    settings = {"meshplan.toml": '[[jobs]]\nfiles = ["**"]\napart = true'}
    done = compare(settings | {"a.hcl": API, "b.hcl": NEWER}, edits)
    assert (done.code, done.headline) == (0, headline)


def test_a_move_to_another_namespace_leaves_the_job_running(compare):
    done = compare({"a.hcl": job("a")}, {"a.hcl": job("a", top='namespace = "shop"')})
    assert "warning[job-left-running]" in done.out
    assert "nomad job stop -namespace=default a" in done.out


def test_no_region_may_be_the_old_region(compare):
    done = compare({"a.hcl": job("a", top='region = "eu"')}, {"a.hcl": job("a")})
    assert "job-left-running" not in done.out


class TestEnvironments:
    FILES = (("meshplan.toml", ENVIRONMENTS), ("api.hcl", TAGGED), ("staging.vars", 'tag = "1"'))

    def test_each_has_its_own_values_and_target(self, compare):
        done = compare(dict(self.FILES), {"staging.vars": 'tag = "2"'}, "--format json")
        jobs = {one["job"]["environment"]: one for one in done.json["jobs"]}
        assert jobs["prod"]["status"] == "FLEET_JOB_STATUS_UNCHANGED"
        assert jobs["staging"]["plan"]["target"]["nomad_version"] == "1.9.7"
        assert (done.json["summary"]["changed"], done.json["summary"]["unchanged"]) == (1, 1)

    def test_one_can_be_chosen(self, compare):
        done = compare(dict(self.FILES), {"staging.vars": 'tag = "2"'}, "--environment prod")
        assert done.headline == "1 job: no change"

    def test_each_has_a_mesh_of_its_own(self, compare):
        settings = "".join(f'[environments.{one}]\nfiles = ["{one}"]\n' for one in ("eu", "us"))
        files = {"eu/api.hcl": API, "eu/web.hcl": WEB, "us/api.hcl": API, "db.hcl": job("db")}
        done = compare(files | {"meshplan.toml": settings}, {"eu/api.hcl": None})
        assert (done.code, done.headline) == (1, "4 jobs: 1 removed")
        assert 'error[upstream-cut] eu: job "api"' in done.out

    def test_a_job_that_joins_one_is_added_there(self, compare):
        old = '[environments.eu]\n[environments.us]\nexclude = ["api.hcl"]\n'
        edits = {"meshplan.toml": old.replace("api.hcl", "other.hcl")}
        assert (
            'job "api" · us · added' in compare({"meshplan.toml": old, "api.hcl": API}, edits).out
        )

    def test_declaring_them_deploys_nothing(self, compare):
        edits = {"meshplan.toml": "[environments.eu]\n"}
        assert compare(TOLERANT | {"api.hcl": API}, edits).headline == "1 job: no change"

    def test_commands_about_one_file(self, shell):
        shell.write(dict(self.FILES))
        assert "--environment: staging, prod" in shell.run("parse api.hcl").err
        assert "app:1" in shell.run("parse api.hcl --environment prod").out
        assert "has no environment qa" in shell.run("parse api.hcl --environment qa").err
        assert "api.hcl in staging: valid for Nomad 1.9.7" in shell.run("validate .").out


@pytest.mark.parametrize(
    ("text", "settings", "listed"),
    [
        (TAGGED, 'stand_in_vars = ["tag"]', "var.tag"),
        (TAGGED, 'var_files = ["{name}.vars"]\nstand_in_files = ["*.vars"]', "var.tag"),
        (READING, 'stand_in_files = ["./a.conf"]', "file a.conf"),
    ],
)
def test_stand_ins(compare, text, settings, listed):
    files = {"meshplan.toml": f'[[jobs]]\nfiles = ["api.hcl"]\n{settings}', "api.hcl": text}
    done = compare(files, {"api.hcl": text.replace("app:", "new:")})
    assert (done.code, done.headline, listed in done.out) == (0, "1 job: 1 changed", True)


def test_parse_prints_no_stand_in(shell):
    settings = '[[jobs]]\nfiles = ["**"]\nstand_in_vars = ["*"]'
    shell.write({"meshplan.toml": settings, "api.hcl": TAGGED})
    assert (shell.run("validate api.hcl").code, shell.run("parse api.hcl").code) == (0, 2)


@pytest.mark.parametrize("command", ["validate .", "plan --new .", "plan --new web/api.hcl"])
def test_a_missing_file_names_the_setting_that_finds_it(shell, command):
    shell.write({"web/api.hcl": READING})
    assert "stand_in_files" in shell.run(command).err
    shell.write({"web/a.conf": ""})
    assert 'working_directory = "{dir}"' in shell.run(command).err


def test_an_untouched_broken_job_may_list_folders(compare):
    text = job("old", top='meta {\n x = join(",", fileset(".", "conf/**"))\n}\nprio = 1')
    listed = dict.fromkeys(("conf/a/1", "conf/a/sub/2", "conf/a.txt", "conf/z.txt"), "x")
    done = compare(TOLERANT | listed | {"old.hcl": text}, {})
    assert (done.code, done.headline) == (0, "1 job: no change, 1 already broken")


@pytest.mark.parametrize(
    ("values", "code"),
    [
        ({}, 0),
        ({"shared.vars": 'other = "1"'}, 0),
        ({"api.vars": 'other = "1"'}, 2),
    ],
)
@pytest.mark.parametrize("command", ["validate api.hcl", "parse api.hcl", "plan --new ."])
def test_an_optional_var_file_may_be_missing_or_for_other_jobs(shell, command, values, code):
    settings = '[[jobs]]\nfiles = ["**"]\noptional_var_files = ["shared.vars", "{name}.vars"]'
    shell.write({"meshplan.toml": settings, "api.hcl": API, **values})
    assert shell.run(command).code == code


@pytest.mark.parametrize("folder", ["web", "."])
def test_the_working_directory_that_has_the_files_is_used(compare, folder):
    settings = '[[jobs]]\nfiles = ["**"]\nworking_directory = [".", "{dir}"]'
    files = {"meshplan.toml": settings, "web/api.hcl": READING, f"{folder}/a.conf": "1"}
    assert compare(files, {f"{folder}/a.conf": "2"}).headline == "1 job: 1 changed"


def test_a_job_that_moves_to_another_variant_is_unchanged(compare):
    settings = '[[jobs]]\nfiles = ["trials"]\nvariant = "trial"'
    edits = {"trials/api.hcl": None, "api.hcl": API}
    done = compare({"meshplan.toml": settings, "trials/api.hcl": API}, edits)
    assert done.headline == "1 job: no change"


@pytest.mark.parametrize("text", [BROKEN, API.replace("driver =", "drvier ="), TAGGED])
@pytest.mark.parametrize(("edit", "code"), [("", 0), ("\n", 2)])
def test_a_broken_job_may_be_moved_but_not_edited(compare, text, edit, code):
    done = compare(TOLERANT | {"m.hcl": text}, {"m.hcl": None, "jobs/m.hcl": text + edit})
    assert done.code == code
