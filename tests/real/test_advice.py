"""On a real client: a live plan's runbook stops before harm, and its fixes then keep the data."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab import tools
from tests.lab.mesh_lab import NOMAD_URL, MeshLab
from tests.lab.polling import wait_for
from tests.lab.shell import Shell
from tests.real.test_fixes import (
    MOVED,
    NEW_META,
    STICKY,
    expect_starts,
    job,
    running,
    running_ids,
    submit,
)
from tests.support import replace_once

SHELL = Shell(NOMAD_ADDR=NOMAD_URL)
BY_HAND = "canary = 1\n"
CACHE = 'upstreams {\ndestination_name = "cache"\nlocal_bind_port = 6379\n}\nupstreams {'
READS_CACHE = ', "${NOMAD_UPSTREAM_ADDR_cache}"]'


@pytest.fixture(scope="module")
def lab():
    with MeshLab(tools.NOMAD, tools.CNI_PLUGINS) as started:
        yield started


def live_plan(file, text, *flags):
    file.write_text(text)
    done = SHELL.run("meshplan", "plan", str(file), "--format=json", *flags, check=False)
    return json.loads(done.stdout)


def fix(plan, code):
    return next(one["fix"] for one in plan["findings"] if one["code"] == code)


def assert_stops(plan):
    assert {step["kind"] for step in plan["runbook"]} == {"RUNBOOK_STEP_KIND_EDIT"}


def follow(file, text):
    """Runs the runbook of a file, which must then have nothing left to do."""
    for step in live_plan(file, text)["runbook"]:
        assert step["kind"] != "RUNBOOK_STEP_KIND_EDIT", step
        SHELL.run("sh", "-c", step.get("command", ""))
    assert "runbook" not in live_plan(file, text)


def canary_withdrawn_before_its_promotion(lab, id_, file):
    before = job(id_, disk=STICKY, canary=BY_HAND)
    after = replace_once(replace_once(before, *MOVED), *NEW_META)
    submit(lab, before)
    assert_stops(live_plan(file, after))
    submit(lab, after)
    waiting = live_plan(file, after)
    assert_stops(waiting)
    assert fix(waiting, "sticky-data-lost").startswith("remove canary and auto_promote")
    follow(file, replace_once(after, BY_HAND, ""))
    expect_starts(lab, id_, *MOVED)


def mended_before_it_is_replaced(lab, id_, file):
    plain = job(id_)
    before = replace_once(plain, "upstreams {", CACHE)
    before = replace_once(before, 'sleep 3600"]', f'sleep 3600"{READS_CACHE}')
    after = replace_once(replace_once(before, CACHE, "upstreams {"), *MOVED)
    submit(lab, before, after)
    stale = live_plan(file, after)
    assert_stops(stale)
    assert "NOMAD_UPSTREAM_ADDR_cache" in fix(stale, "stale-upstream-address")
    follow(file, replace_once(after, READS_CACHE, "]"))
    expect_starts(lab, id_, "5433")


def gate_passed_by_an_edit(lab, id_, file):
    before = job(id_)
    after = replace_once(before, *MOVED)
    submit(lab, before)
    assert 'a value in the meta of group "web"' in fix(
        live_plan(file, after), "stale-upstream-address"
    )
    follow(file, replace_once(after, *NEW_META))
    expect_starts(lab, id_, "5433")


def autoscaled_count_kept(lab, id_, file):
    before = job(id_, disk="count = 1\nscaling {\nmin = 1\nmax = 3\n}")
    submit(lab, replace_once(before, "count = 1", "count = 2"))
    for step in live_plan(file, replace_once(before, *NEW_META))["runbook"]:
        SHELL.run("sh", "-c", step.get("command", ""))
    assert [one["JobVersion"] for one in running(lab, id_)] == [1, 1]


def retried_without_touching_a_database(lab, id_, file):
    database = job(f"{id_}-db", disk=STICKY, canary="canary = 1\nauto_promote = true\n")
    database = database[database.index('group "web"') :].replace('"web"', '"db"')
    before = job(id_, disk="count = 2").rstrip().removesuffix("}") + database
    after = before.replace(*NEW_META, 1).replace('time = "1s"', 'time = "2m"', 1)
    submit(lab, before)
    [kept] = [one["ID"] for one in running(lab, id_) if one["TaskGroup"] == "db"]
    file.write_text(after)
    SHELL.run("nomad", "job", "run", "-detach", str(file))
    wait_for("a new allocation", lambda: len(lab.allocations(id_)) == 4)
    deployment = lab.api("GET", f"/v1/job/{id_}/deployment")
    SHELL.run("nomad", "deployment", "fail", "-detach", deployment["ID"])
    failed = live_plan(file, after)
    assert_stops(failed)
    assert 'a value in the meta of group "web"' in fix(failed, "deployment-blocks-rollout")
    follow(file, before.replace('release = "1"', 'release = "3"', 1))
    assert kept in running_ids(lab, id_)


SCENARIOS = {
    "canary": canary_withdrawn_before_its_promotion,
    "cannot-start": mended_before_it_is_replaced,
    "gate": gate_passed_by_an_edit,
    "autoscaled": autoscaled_count_kept,
    "retry": retried_without_touching_a_database,
}


@pytest.fixture(scope="module")
def outcomes(lab, tmp_path_factory):
    """They mostly wait for Nomad, so they share the time."""
    folder = tmp_path_factory.mktemp("jobs")
    with ThreadPoolExecutor(len(SCENARIOS)) as pool:
        return {
            id_: pool.submit(scenario, lab, id_, folder / f"{id_}.nomad.hcl")
            for id_, scenario in SCENARIOS.items()
        }


@pytest.mark.parametrize("id_", SCENARIOS)
def test_following_the_plan_does_no_harm(outcomes, id_):
    assert outcomes[id_].result() is None  # raises what the scenario raised
