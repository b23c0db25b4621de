"""meshplan plan --stop and --stop-job, on a cluster."""

import pytest

from tests.fleet import jobs as mesh
from tests.live.site import codes, commands, steps

GUARD = """test "$(nomad job inspect -namespace=default -t '{{.JobModifyIndex}}' web)" = 7 && """


@pytest.fixture
def plan(site, shell):
    for text in (mesh.API, mesh.WEB):
        site.run(text, JobModifyIndex=7)
    shell.write({"api.hcl": mesh.API, "web.hcl": mesh.WEB})
    return lambda words: shell.run(f"plan {words} --format json")


@pytest.mark.parametrize(
    "words",
    [
        "--stop-job api",
        "--stop-job api --stop-job api",
        "--stop-job api --replies saved",
        "--stop api.hcl --live",
        "--stop api.hcl --replies saved",
        "--stop api.hcl --address http://nomad:4646",
    ],
)
def test_the_running_callers_are_named_and_no_command_cuts_them(plan, shell, words):
    shell.run("snapshot saved")
    done = plan(words)
    [cut] = [one for one in done.json["findings"] if one["code"] == "upstream-cut"]
    assert cut["message"] == 'job "api" is stopped, but job "web" still calls "api"'
    assert (done.code, steps(done.json)) == (1, ["EDIT"])
    assert done.json["runbook"][0]["description"].startswith("do not stop the job yet")


@pytest.mark.parametrize("words", ["--stop-job web", "--stop web.hcl --live"])
def test_a_job_that_nothing_calls_gets_its_command(plan, words):
    done = plan(words)
    assert (done.code, steps(done.json)) == (0, ["STOP"])
    assert commands(done.json) == [GUARD + "nomad job stop -namespace=default web"]


@pytest.mark.parametrize("status", ["running", "failed", "successful"])
def test_the_command_does_not_follow_a_deployment_that_would_fail_it(site, plan, status):
    site.nomad["/v1/job/web/deployment"] = {"ID": "d1", "JobVersion": 0, "Status": status}
    [command] = commands(plan("--stop-job web").json)
    assert (" -detach " in command) == (status != "successful")


def test_a_lookup_that_is_cut_is_left_to_the_operator(site, plan):
    template = 'template {\ndestination = "a"\ndata = "{{ service \\"web\\" }}"\n}\nconfig {'
    site.run(mesh.job("reader").replace("config {", template))
    reply = plan("--stop-job web").json
    assert (codes(reply), steps(reply)) == ({"lookup-cut"}, ["DECIDE", "STOP"])


def test_a_file_alone_reads_no_cluster_and_says_so(site, plan):
    done = plan("--stop api.hcl")
    assert (done.code, codes(done.json), steps(done.json), site.requests) == (0, set(), [], [])
    assert "--live reads them" in done.err


def test_a_job_that_has_stopped_needs_nothing(site, plan):
    site.nomad["/v1/job/web"]["Stop"] = True
    done = plan("--stop-job web")
    assert (done.code, steps(done.json)) == (0, [])


def test_a_caller_stops_before_what_it_calls(plan):
    done = plan("--stop-job api --stop-job web")
    assert (done.code, steps(done.json)) == (0, ["STOP web", "WAIT web", "STOP api"])


@pytest.mark.parametrize("more", ["", "--stop-job web"])
def test_no_command_loses_a_sticky_disk(site, plan, more):
    site.run(mesh.job("db", group="ephemeral_disk { sticky = true }"))
    [step] = plan(f"--stop-job db {more}").json["runbook"]
    assert "first follow the fix for sticky-data-lost" in step["description"]


def test_jobs_without_files_take_the_settings_of_the_chosen_environment(plan, shell):
    shell.write({"meshplan.toml": '[environments.prod]\ntarget = { nomad_version = "1.9.7" }'})
    for words in ("--stop-job web", "--stop-job web --stop-job api"):
        assert "1.9.7" not in plan(words).out
        assert '"nomad_version": "1.9.7"' in plan(f"{words} --environment prod").out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--stop api --live", "there is no file api; to stop running jobs by their IDs, give"),
        ("--stop api.hcl web.hcl --live", "--stop takes one file"),
        ("--stop-job apo", 'Nomad has no job "apo" in namespace "default" to stop'),
        ("--stop-job apo api.hcl", 'Nomad has no job "apo"'),
        ("--stop-job api api.hcl", 'job "api" is to be stopped, and is in this plan twice'),
        ("--stop-job ''", "no ID"),
        ("--stop-job api --new", "not allowed with"),
        ("--new api.hcl --live", "--live cannot go with"),
    ],
)
def test_a_mistake_stops_nothing(plan, shell, words, message):
    done = shell.run(f"plan {words}")
    assert (done.code, message in done.err, "nomad job stop" in done.out) == (2, True, False)
