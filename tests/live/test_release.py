"""The one runbook of a plan of several jobs."""

import json
import re
import subprocess

import pytest

from meshplan.v1 import FleetFile, FleetOptions, PlanFleetRequest, RenderOptions, Submission
from meshplan.v1.report_pb2 import RENDER_FORMAT_MARKDOWN
from meshplan_server.fleet import plan_fleet
from tests.audit.world import stored
from tests.fleet.jobs import job, merged, meshed
from tests.live.site import commands, steps
from tests.support import job_input, replace_once

# The callers sort first, so that the safe order is not that of the names.
APP, STORE = job("app", meshed("app", "store")), job("store", meshed("store"))
LONE_APP = job("app", meshed("app"))


def newer(text):
    return replace_once(text, "app:1", "app:2")


@pytest.fixture
def release(site, shell):
    def run(running, files, more=""):
        for index, text in enumerate(running, 11):
            site.run(text, 50, JobModifyIndex=index)
        shell.write({f"jobs/{number}.nomad.hcl": text for number, text in enumerate(files)})
        return shell.run(f"plan jobs --no-fit {more} --format json").json

    return run


def stages(reply):
    return [one.get("stage", 0) for one in reply["runbook"]]


def test_a_new_service_goes_before_its_caller_and_each_job_has_its_index(release, shell):
    reply = release([LONE_APP], [newer(APP), STORE, job("free")])
    assert steps(reply) == ["SUBMIT free", "SUBMIT store", "SUBMIT app"]
    assert stages(reply) == [1, 1, 2]
    assert commands(reply)[1:] == [
        "nomad job run -check-index 0 -namespace=default jobs/1.nomad.hcl",
        "nomad job run -check-index 11 -namespace=default jobs/0.nomad.hcl",
    ]
    assert [steps(one["plan"]) for one in reply["jobs"]] == [["SUBMIT", "WAIT"]] * 3
    for format_ in ("text", "markdown"):
        shown = shell.run(f"plan jobs --no-fit --format {format_}").out
        assert re.findall("nomad job run -.*", shown) == commands(reply)
        assert re.search("stage 2 of 2\n.* 3. app: submit the job", shown)


def test_a_stage_is_promoted_and_restarted_before_the_next(release):
    canary = job("store", meshed("other"), group="update { canary = 1 }")
    offering = newer(replace_once(canary, '"other"', '"store"'))
    reply = release([LONE_APP, canary], [newer(APP), offering])
    assert steps(reply) == ["SUBMIT store", "WAIT store", "PROMOTE store", "SUBMIT app"]


def test_a_caller_whose_edit_needs_a_restart_gets_it_before_the_service_goes(release):
    def calling(name):
        task = f'env {{ A = "${{NOMAD_UPSTREAM_ADDR_{name}}}" }}\nconfig {{'
        return job("app", meshed("app", name, "store")).replace("config {", task)

    moved = calling("db").replace("9000", "9005")
    moved = re.sub(r'upstreams {\n  destination_name = "store"[^}]*}', "", moved)
    reply = release([calling("db"), STORE], [moved], "--stop-job store")
    assert steps(reply) == ["SUBMIT app", "RESTART app", "STOP store"]


def test_a_job_without_a_deployment_is_looked_at_if_another_waits_for_it(release):
    at_once = "update { max_parallel = 0 }"
    files = [newer(APP), job("store", meshed("store"), group=at_once), job("free", group=at_once)]
    assert steps(release([LONE_APP], files))[-4:] == [
        "SUBMIT free",
        "SUBMIT store",
        "WAIT store",
        "SUBMIT app",
    ]


def test_jobs_that_wait_for_each_other_start_together(release):
    reply = release([], [APP, job("store", meshed("store", "app"))])
    assert steps(reply) == ["SUBMIT app", "SUBMIT store", "WAIT app", "WAIT store"]
    assert all(" -detach " in command for command in commands(reply)[:2])


def test_a_stop_comes_last(release):
    reply = release([job("a"), LONE_APP], [newer(APP), STORE], "--stop-job a")
    assert (steps(reply), stages(reply)) == (["SUBMIT store", "SUBMIT app", "STOP a"], [1, 2, 3])


def test_a_stop_comes_first_if_a_submission_waits_for_it(release):
    reply = release([APP, STORE], [newer(job("store"))], "--stop-job app")
    assert steps(reply) == ["STOP app", "WAIT app", "SUBMIT store"]


def test_a_deployment_under_way_ends_before_anything_is_submitted(site, release):
    site.run(STORE, 50)
    site.nomad["/v1/job/store/deployment"] = {"ID": "d1", "JobVersion": 0, "Status": "running"}
    reply = release([LONE_APP], [newer(APP), STORE])
    assert (steps(reply), stages(reply)) == (["WAIT store", "SUBMIT app"], [1, 2])


@pytest.mark.parametrize(
    ("running", "file", "expected"),
    [
        pytest.param([APP, STORE], job("store"), ["EDIT store"], id="a cut across jobs"),
        pytest.param([], job("big").replace("image", "imag"), ["EDIT big"], id="a job's own error"),
        pytest.param([], 'job "broken" {', ["PLAN_AGAIN"], id="a job that is not planned"),
    ],
)
def test_one_job_holds_back_the_commands_of_all(release, running, file, expected):
    reply = release(running, [job("sound"), file])
    assert (steps(reply), commands(reply)) == (expected, [])


def test_decisions_and_the_address_come_once_and_first(release):
    renamed = [newer(one.replace('name = "store"', 'name = "store2"')) for one in (APP, STORE)]
    reply = release([APP, STORE], renamed, "--address http://nomad:4646")
    assert [one.split()[0] for one in steps(reply)[:3]] == ["DECIDE", "PREPARE", "SUBMIT"]
    assert "no-safe-order" in reply["runbook"][0]["description"]
    assert stages(reply) == [0, 0, 1, 1, 1, 1]


def test_nothing_to_do_is_no_runbook(release):
    assert steps(release([APP, STORE], [APP, STORE])) == []


def planned(*files, **options):
    requests = [PlanFleetRequest(file=one) for one in files]
    return merged(plan_fleet([PlanFleetRequest(options=FleetOptions(**options)), *requests]))


def submitted(text, name="a.hcl", **fields):
    return FleetFile(desired=job_input(text, name), submission=Submission(check_index=0), **fields)


@pytest.mark.parametrize(
    "stores",
    [
        [FleetFile(desired=job_input(STORE))],
        [FleetFile(desired=job_input(STORE), submission=Submission(without_commands=True))],
        [submitted(STORE, apart=True), submitted(newer(STORE), apart=True)],
    ],
    ids=["no submission", "without commands", "two variants"],
)
def test_a_job_that_has_no_command_keeps_its_turn(stores):
    reply = planned(submitted(APP), *stores)
    turns = [(one.job.id, bool(one.command)) for one in reply.runbook]
    assert turns == [("store", False), ("app", True)]


def test_a_hundred_jobs_fit_in_a_comment_with_every_command_or_none():
    def file(number):
        name = f"payments-service-{number:03}"
        calls = [f"payments-service-{number - 1:03}"] if number % 10 else []
        text = 'variable "tag" {}\n' + job(name, meshed(name, *calls))
        one = submitted(text, f"deploy/production/jobs/{name}.nomad.hcl")
        one.desired.file.variables["tag"] = "2024.1"
        one.submission.variable_files.append("deploy/production/common.vars.hcl")
        return one

    for most, commands_shown in ((65_000, 100), (20_000, 0)):
        render = RenderOptions(format=RENDER_FORMAT_MARKDOWN, max_bytes=most)
        reply = planned(*map(file, range(100)), render=render)
        comment = "".join(reply.rendered)
        assert (len(reply.runbook), reply.runbook[-1].stage) == (100, 10)
        assert len(comment.encode()) <= most
        assert comment.count("nomad job run -check-index") == commands_shown
    assert "runbook ×1" in comment


@pytest.mark.parametrize(
    "name", ["-rf", "a;b", "$(touch${IFS}x)", "`id`", "it's\"", "a\nb", "```", "##[a]", "\x1b[2J"]
)
def test_the_block_can_be_pasted_whatever_the_names(name, tmp_path):
    running = json.dumps(stored(job("old"), ID=name, Name="old"))
    stop = FleetFile(current=job_input(running), submission=Submission(check_index=7))
    render = RenderOptions(format=RENDER_FORMAT_MARKDOWN)
    comment = "".join(planned(submitted(job("new"), name), stop, render=render).rendered)
    block = re.search(r"(?s)(`{3,})sh\n(.*)\n\1", comment)[2]
    # The stand-in for `nomad` prints the index, and notes its last argument.
    nomad = 'nomad() { for last; do :; done; printf "%s\\0" "$last" >&2; echo 7; }'
    done = subprocess.run(
        ["/bin/sh", "-ec", f"{nomad}\n{block}"], cwd=tmp_path, capture_output=True, text=True
    )
    file, inspected, stopped, _ = done.stderr.split("\0")
    assert (file.removeprefix("./"), inspected, stopped) == (name, name, name)
    assert (done.returncode, list(tmp_path.iterdir())) == (0, [])
