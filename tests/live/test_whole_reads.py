"""A list, a job and a snapshot are read whole, or the plan says that they were not."""

import json
import os
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.audit.world import stored
from tests.live.cluster import json_reply, refusal, status
from tests.live.site import SCHEDULER, codes, verdict
from tests.live.test_room import shop

JOB = "/v1/job/shop"


@pytest.fixture
def plan(site, shell):
    """Each node has 256 MB of the job, and 500 MB of another."""
    site.run(shop())
    site.run(shop(500, name="other"), 500)

    def run(text, flags=""):
        shell.write({"shop.hcl": text})
        return shell.run(f"plan shop.hcl --format json {flags}")

    return run


def in_two_pages(items):
    """The second page repeats an item of the first, as Nomad's own can."""

    def answer(request):
        if request.url.params.get("next_token"):
            return items[1:]
        return json_reply(items[:2], headers={"X-Nomad-NextToken": "2.x"})

    return answer


def test_a_list_is_asked_for_in_one_piece(site, plan):
    plan(shop())
    assert not [request for request in site.requests if "per_page" in request.url.params]


def test_an_item_on_two_pages_counts_once(site, plan):
    site.nomad["/v1/allocations"] = in_two_pages(site.load[::-1])
    assert [verdict(plan(shop(memory)).json) for memory in (500, 501)] == ["FITS", "BLOCKS"]


@pytest.mark.parametrize("lost", [".head", ".json", "+2%2Ex.json"])
def test_a_saved_list_that_has_lost_a_file_is_not_whole(site, plan, lost):
    site.nomad["/v1/allocations"] = in_two_pages(site.load)
    plan(shop(501), "--save-replies saved")
    os.remove(f"saved/nomad/allocations~running{lost}")
    done = plan(shop(501), "--replies saved")
    assert (done.code, verdict(done.json)) == (2, "")
    assert codes(done.json, "not_checked") == {"allocations-not-read"}


def test_a_list_that_is_saved_again_replaces_all_its_pages(site, plan):
    site.nomad["/v1/allocations"] = in_two_pages(site.load)
    plan(shop(), "--save-replies saved")
    site.nomad["/v1/allocations"] = site.load
    plan(shop(), "--save-replies saved")
    assert verdict(plan(shop(500), "--replies saved").json) == "FITS"


@pytest.mark.parametrize("shown_by", ["versions", "allocations", "load"])
def test_a_job_that_changes_between_two_reads_is_read_again(site, plan, shown_by):
    old, new = stored(shop(), 1), stored(shop(300), 2)
    answers = iter([old])
    site.nomad[JOB] = lambda _: next(answers, new)
    history = [new, old] if shown_by == "versions" else [old]
    site.nomad[f"{JOB}/versions"] = {"Versions": [*history, stored(shop(), 0)]}
    if shown_by != "versions":
        listed = site.load if shown_by == "load" else site.nomad[f"{JOB}/allocations"]
        listed[0]["JobVersion"] = 2
        site.nomad[f"/v1/allocation/{listed[0]['ID']}"] = {"Job": new}
    assert plan(shop(), "--fail-on change").code == 1
    assert len(site.asked(JOB)) == 2

    site.nomad[JOB] = old
    live, replayed = (plan(shop(), f"{flag} saved") for flag in ("--save-replies", "--replies"))
    assert (replayed.code, 'job "shop" changed while' in replayed.err) == (2, True)
    # If only the load has a newer version, that is of a job which was purged.
    assert live.code == (0 if shown_by == "load" else 2)


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("path", [JOB, f"{JOB}/deployment", "/v1/node/id-1", "/v1/volumes"])
def test_a_snapshot_that_meets_an_outage_leaves_nothing(site, plan, shell, path, exists):
    if exists:
        os.mkdir("saved")
    answer, site.nomad[path] = site.nomad[path], status(500, "No cluster leader")
    done = shell.run("snapshot saved")
    assert (done.code, f"GET {path} (500: No cluster leader)" in done.err) == (2, True)
    assert list(Path().rglob("*")) == ([Path("saved")] if exists else [])

    site.nomad[path] = answer
    assert shell.run("snapshot saved")[::2] == (0, "")
    assert sorted(os.listdir("saved")) == ["manifest.json", "nomad"]
    assert plan(shop(300), "--replies saved").code == 0


@pytest.mark.parametrize("below", [".", "saved"])
def test_what_a_killed_snapshot_left_is_cleared(plan, shell, below):
    shell.write({".saved.unfinished-x/nomad/jobs.json": "[]"}, below)
    assert plan(shop(), "--replies saved").code == 2
    assert shell.run("snapshot saved").code == 0
    assert not list(Path().rglob(".saved*"))


def test_a_snapshot_lists_what_was_refused(site, plan, shell):
    site.nomad["/v1/job/other"] = site.nomad[SCHEDULER] = refusal
    done = shell.run("snapshot saved")
    assert (done.code, done.out.startswith("saved 1 job ")) == (0, True)
    assert '"other"' in done.err
    assert 'operator { policy = "read" }' in done.err
    unread = json.loads(Path("saved/manifest.json").read_text())["unread"]
    refused = {one["fact"] for one in unread if one["cause"] == "UNREAD_CAUSE_REFUSED"}
    assert refused == {"FACT_JOB", "FACT_OTHER_JOBS", "FACT_SCHEDULER"}


def test_a_plan_from_a_snapshot_says_how_old_it_is(plan, shell):
    shell.run("snapshot saved")
    manifest = json.loads(Path("saved/manifest.json").read_text())
    manifest["taken"] = (datetime.now(UTC) - timedelta(days=3, hours=1)).isoformat()
    shell.write({"saved/manifest.json": json.dumps(manifest)})
    assert "3 days ago" in plan(shop(300), "--replies saved").out


def test_no_copy_of_a_snapshot_that_lacks_a_file_passes(plan, shell):
    shell.run("snapshot saved")
    files = [file.relative_to("saved") for file in Path("saved").rglob("*") if file.is_file()]
    assert Path("manifest.json") in files
    for number, file in enumerate(files):
        shutil.copytree("saved", copy := Path(f"copy-{number}"))
        (copy / file).unlink()
        done = plan(shop(300), f"--replies {copy}")
        assert (done.code, file.name in done.out + done.err) == (2, True), file


def test_a_snapshot_asks_an_old_nomad_for_nothing_that_it_lacks(site, plan, shell):
    site.nomad["/v1/agent/members"]["Members"][0]["Tags"]["build"] = "1.5.15"
    assert shell.run("snapshot saved").code == 0
    assert [request.url.params["type"] for request in site.asked("/v1/volumes")] == ["csi"]
    assert not site.asked("/v1/node/pools")


def test_an_allocation_that_only_the_load_has_counts_in_both_kinds_of_plan(site, plan, shell):
    site.nomad[f"{JOB}/allocations"].pop()
    alone = plan(shop(300)).json
    fleet = shell.run("plan --live shop.hcl --format json").json
    [among_others] = [one["plan"] for one in fleet["jobs"] if "plan" in one]
    assert alone["groups"] == among_others["groups"]
    assert "replace 2" in shell.run("plan --live shop.hcl").out
