"""meshplan plan DIR"""

import json

import pytest

from meshplan_server.api.config_entries import KINDS
from tests.cli.shell import needs_git
from tests.fit.clusters import group, job
from tests.fleet import jobs as mesh
from tests.live.cluster import ENVIRONMENT, refusal, status
from tests.live.history import upstream_edit
from tests.live.site import ageless, codes, verdict

SIZED = 'variable "memory" {}\n' + job(group(memory="var.memory"))


def sized(name, memory=256, count=1, more=""):
    return job(group(count=count, memory=memory), name=name, more=more)


def statuses(fleet):
    return {
        one.get("job", {}).get("id") or one["desired_file"]: one["status"].split("_")[-1].lower()
        for one in fleet["jobs"]
    }


def plan_of(fleet, name):
    return next(one["plan"] for one in fleet["jobs"] if one.get("job", {}).get("id") == name)


@pytest.fixture
def plan(site, shell):
    def run(files, words="jobs"):
        shell.write({f"jobs/{name}.nomad.hcl": text for name, text in files.items()})
        done = shell.run(f"plan {words} --format json")
        return done.code, done.json if done.out else done.err

    return run


def test_each_job_is_held_against_what_runs_and_the_others_are_left_alone(site, plan, shell):
    for name in ("same", "drifted", "elsewhere"):
        site.run(sized(name, 100), 100)
    site.jobs += [
        {"ID": "over", "Namespace": "default", "Status": "dead"},
        {"ID": "cron/1", "Namespace": "default", "Status": "running", "ParentID": "cron"},
    ]
    code, fleet = plan({"a": sized("same", 100), "b": sized("drifted"), "c": sized("new")})
    assert (code, statuses(fleet)) == (
        0,
        {"same": "unchanged", "drifted": "changed", "new": "added", "elsewhere": "unmanaged"},
    )
    assert [verdict(plan_of(fleet, name)) for name in ("drifted", "new")] == ["FITS"] * 2
    assert (len(site.asked("/v1/node/id-0")), site.asked("/v1/job/over")) == (1, [])
    assert "Left alone  elsewhere: running" in shell.run("plan jobs").out
    assert "**Left alone:** `elsewhere`" in shell.run("plan jobs --format markdown").out


def test_a_job_that_is_left_alone_trips_no_gate(site, plan):
    site.run(sized("same"))
    site.run(sized("elsewhere"))
    assert plan({"a": sized("same")}, "jobs --fail-on change")[0] == 0


def test_an_unchanged_job_shows_an_edit_that_never_took_effect(site, plan, shell):
    edited = upstream_edit()
    site.run_edited(edited)
    code, fleet = plan({"shop": edited.texts[-1]})
    [edit] = plan_of(fleet, "shop")["stale_edits"]
    assert (code, statuses(fleet)) == (1, {"shop": "unchanged"})
    assert edit["finding"]["code"] == "stale-upstream-address"
    assert "nothing changes   NOT IN EFFECT" in shell.run("plan jobs").out


def test_calls_from_a_job_in_no_file_count(site, plan, shell):
    site.run(mesh.API)
    site.run(mesh.WEB)
    code, fleet = plan({"api": mesh.job("api", mesh.meshed("renamed"))})
    [cut] = fleet["findings"]
    assert (code, cut["finding"]["code"], cut["related_jobs"][0]["id"]) == (
        1,
        "upstream-cut",
        "web",
    )
    assert "Nomad):" not in shell.run("plan jobs").out
    assert "in%20Nomad" not in shell.run("plan jobs --format sarif").out

    site.nomad["/v1/job/web"] = refusal
    assert "other-jobs-not-read" in codes(plan({})[1]["summary"], "assumptions")
    site.nomad["/v1/jobs"] = refusal
    assert "other-jobs-hidden" in codes(plan({})[1]["summary"], "assumptions")


@pytest.mark.parametrize(("memory", "warnings"), [(500, 0), (501, 1)])
def test_jobs_that_fit_alone_may_not_fit_together(plan, memory, warnings):
    code, fleet = plan(
        {"a": sized("a", 500, 2), "b": sized("b", memory, 2)}, "jobs --fail-on warning"
    )
    assert [verdict(one["plan"]) for one in fleet["jobs"]] == ["FITS"] * 2
    assert [one["finding"]["message"] for one in fleet.get("findings", ())] == [
        'jobs "a" and "b" each fit alone, but together they run out of memory'
    ] * warnings
    assert code == warnings


def test_a_job_that_blocks_alone_crowds_no_other(plan):
    code, fleet = plan({"a": sized("a", 600, 3), "b": sized("b", 600)})
    assert (code, verdict(plan_of(fleet, "a")), fleet.get("findings")) == (1, "BLOCKS", None)


def test_a_job_that_cannot_be_planned_stops_no_other(site, plan):
    site.run(sized("old"))
    site.nomad["/v1/job/secret"] = refusal
    files = {
        "old": sized("old").replace('task "app"', 'task "alloc"'),
        "secret": sized("secret"),
        "astray": sized("astray", more='namespace = "prdo"'),
        "broken": "job {{",
        "good": sized("good"),
    }
    code, fleet = plan(files)
    failed = ["old", *(f"jobs/{name}.nomad.hcl" for name in ("secret", "astray", "broken"))]
    assert (code, statuses(fleet)) == (2, dict.fromkeys(failed, "invalid") | {"good": "added"})
    assert 'no namespace \\"prdo\\"' in json.dumps(fleet)


def test_a_newer_version_is_the_target_and_refuses_job_by_job(site, plan):
    site.nomad["/v1/agent/members"]["Members"][0]["Tags"]["build"] = "1.9.7"
    files = {"a": sized("a").replace('task "app"', 'task "alloc"'), "b": sized("b")}
    assert statuses(plan(files)[1]) == {"a": "added", "b": "added"}
    code, fleet = plan(files, "jobs --nomad-version 1.11.3")
    assert (code, statuses(fleet)) == (2, {"a": "invalid", "b": "added"})
    assert fleet["summary"]["target"]["nomad_version"] == "1.11.3"


def test_a_bad_token_is_said_once(site, plan):
    site.nomad["/v1/job/a"] = site.nomad["/v1/job/b"] = refusal
    code, said = plan({"a": sized("a"), "b": sized("b")})
    assert (code, said.count("refused GET")) == (2, 1)


def test_a_job_of_another_region_is_named_and_not_planned(plan):
    files = {"a": sized("a"), "b": sized("b", more='region = "us"')}
    code, fleet = plan(files, "jobs --fail-on change")
    assert (code, statuses(fleet), codes(fleet, "passed_over")) == (
        1,
        {"a": "added"},
        {"other-region"},
    )


def test_a_region_that_only_the_stored_job_tells_is_no_move(site, plan):
    site.nomad["/v1/agent/members"] = site.nomad["/v1/agent/self"] = refusal
    site.run(sized("a"), Region="eu")
    assert statuses(plan({"a": sized("a")})[1]) == {"a": "unchanged"}


def test_one_environment_is_planned_with_its_variables(site, plan, shell):
    site.run(sized("shop", 300))
    environments = "[environments.{}]\nvars = {{ memory = '{}' }}\n"
    settings = environments.format("prod", 300) + environments.format("test", 100)
    shell.write({"meshplan.toml": f"version = 1\n{settings}"})
    assert "--environment: prod, test" in plan({"shop": SIZED})[1]
    assert statuses(plan({}, "jobs --environment prod")[1]) == {"shop": "unchanged"}
    assert statuses(plan({}, "jobs --environment test")[1]) == {"shop": "changed"}


def test_a_job_with_stand_ins_is_planned_only_with_its_true_values(site, plan, shell):
    site.run(sized("shop", 300))
    rule = '[[jobs]]\nfiles = ["jobs"]\nstand_in_vars = ["*"]'
    shell.write({"meshplan.toml": f"version = 1\n{rule}"})
    code, fleet = plan({"shop": SIZED})
    assert (code, codes(fleet, "not_checked")) == (2, {"stand-ins"})
    assert (statuses(fleet), codes(fleet, "passed_over")) == ({"shop": "unmanaged"}, {"stand-ins"})
    assert statuses(plan({}, "jobs -var memory=300")[1]) == {"shop": "unchanged"}


@needs_git
def test_files_are_found_as_for_a_revision(plan, shell):
    settings = 'version = 1\npaths = ["jobs"]\nexclude = ["draft*"]'
    shell.commit({".gitignore": "made*", "meshplan.toml": settings, "out.nomad.hcl": sized("out")})
    files = {name: sized(name) for name in ("a", "draft", "made")}
    assert statuses(plan(files, ".")[1]) == {"a": "added"}
    assert set(statuses(plan({}, "--live jobs out.nomad.hcl")[1])) == {"a", "out"}


def test_a_server_and_a_snapshot_give_the_same_plan(site, plan, shell, server):
    site.run(sized("a"))
    site.run(sized("elsewhere"))
    shell.run("snapshot saved")
    live = plan({"a": sized("a", 600), "b": sized("b", 600), "c": sized("c", 600)})
    assert live[1]["findings"][0]["finding"]["code"] == "no-room-together"
    assert plan({}, f"jobs --server {server.address}") == live
    site.requests.clear()
    assert (ageless(plan({}, "jobs --replies saved")[1]), site.requests) == (live[1], [])


def test_the_consul_of_the_environment_is_read_and_goes_into_a_snapshot(
    site, plan, shell, monkeypatch
):
    def cuts(flags=""):
        _, fleet = plan({"api": mesh.job("api", mesh.meshed("renamed"))}, f"jobs {flags}")
        return "upstream-cut" in [one["finding"]["code"] for one in fleet.get("findings", ())]

    site.run(mesh.API)
    site.run(mesh.WEB)
    redirect = {"Kind": "service-resolver", "Name": "api", "Redirect": {"Service": "renamed"}}
    site.consul |= {f"/v1/config/{kind}": [] for kind in KINDS}
    site.consul["/v1/config/service-resolver"] = [redirect]
    assert cuts()
    monkeypatch.setenv("CONSUL_HTTP_ADDR", ENVIRONMENT["CONSUL_HTTP_ADDR"])
    assert not cuts()
    shell.run("snapshot saved")
    monkeypatch.delenv("CONSUL_HTTP_ADDR")
    assert not cuts("--replies saved")


@pytest.mark.parametrize("path", ["jobs", "jobs/api.nomad.hcl"])
def test_the_comment_names_who_calls_a_job_that_goes_down(site, shell, path):
    site.run(mesh.API)
    site.run(mesh.WEB)
    shell.write({"jobs/api.nomad.hcl": mesh.API.replace("app:1", "app:2")})
    above_the_table = shell.run(f"plan {path} --format markdown").out.partition("| Job |")[0]
    assert "`web`" in above_the_table.partition("**Outage:** job `api` is down")[2]


def test_the_comment_shows_the_edit_before_the_stored_jobs_proxy(site, shell):
    site.run(mesh.API)
    shell.write({"api.nomad.hcl": mesh.job("api", mesh.meshed("renamed"))})
    row = shell.run("plan api.nomad.hcl --format markdown").out.partition("| `api` | ")[2]
    assert row.index('service "renamed"') < row.index("connect-proxy-api")


def test_a_job_whose_id_ends_like_an_endpoint_is_read_from_its_versions(site, shell):
    text, path = job(group(memory=10), name="team/services"), "/v1/job/team/services"
    site.nomad[f"{path}/versions"] = {"Versions": [site.run(text, memory=10)]}
    del site.nomad[path]
    site.nomad["/v1/job/team/plan/versions"] = status(404, "job versions not found")
    shell.write({"old.hcl": text, "jobs/new.hcl": job(group(memory=10), name="team/plan")})
    shell.run("snapshot saved")
    for flags in ("", "--replies saved"):
        assert "no change" in shell.run(f"plan old.hcl {flags}").out
        folder = shell.run(f"plan jobs {flags}").out
        assert "1 added" in folder
        assert "Left alone  team/services" in folder
