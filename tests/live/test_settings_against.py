"""A committed change cannot loosen a plan that has no revision for its old side."""

import json

import pytest

from tests.cli.shell import needs_git
from tests.cli.test_terraform import resource
from tests.fit.clusters import group, job

pytestmark = needs_git

FILE = "meshplan.toml"
OLD, NEW = (job(group(), more=f'meta {{\n x = "{word}"\n}}') for word in ("fjord", "walrus"))
CANNOT_START = NEW.replace("image =", 'port = ["http"]\n image =')
OTHER = {"other/own.hcl": job(group(), name="own")}
OF_FOLDERS = [".", "--live jobs other", "--new ."]
PLANS = [*OF_FOLDERS, "jobs/web.hcl", "--new jobs/web.hcl", "--terraform plan.json"]


@pytest.fixture
def plan(site, shell):
    """Commits the job with the old settings, then the change, as a pull request's merge does."""

    def run(words, old_settings, new_settings, text, was=OLD):
        site.run(OLD)
        shell.commit(OTHER | {"jobs/web.hcl": was, FILE: old_settings})
        shell.commit({"jobs/web.hcl": text, FILE: new_settings})
        changes = [resource("update", OLD, text)]
        whole = {"format_version": "1.2", "planned_values": {}, "resource_changes": changes}
        shell.write({"plan.json": json.dumps(whole)})
        return shell.run(f"plan {words}")

    return run


@pytest.mark.parametrize("words", PLANS)
@pytest.mark.parametrize(("reference", "code"), [("HEAD^", 1), ("HEAD", 0)])
def test_the_gate_of_the_revision_holds(plan, words, reference, code):
    done = plan(f"{words} --settings-against {reference}", "", 'fail_on = "never"', CANNOT_START)
    assert (done.code, "fails if either would" in done.out) == (code, bool(code))


@pytest.mark.parametrize("words", PLANS)
@pytest.mark.parametrize(("reference", "is_shown"), [("HEAD^", False), ("HEAD", True)])
def test_what_the_revision_masks_stays_masked(plan, words, reference, is_shown):
    text = NEW.replace('image = "', 'image = "walrus/')
    done = plan(f"{words} --settings-against {reference}", "[secrets]\nmask_all = true", None, text)
    assert (done.code, "walrus" in done.out) == (0, is_shown)


LEAVING_OUT = [
    *((words, 'exclude = ["jobs"]') for words in OF_FOLDERS),
    (".", 'paths = ["other"]'),
    ("--new .", 'paths = ["other"]'),
]


@pytest.mark.parametrize(("words", "settings"), LEAVING_OUT)
def test_a_job_that_is_edited_and_left_out_is_planned(plan, words, settings):
    done = plan(f"{words} --settings-against HEAD^", "", settings, CANNOT_START)
    assert (done.code, "jobs/web.hcl and leaves it out" in done.out) == (1, True)
    assert "outside the `paths`" not in done.out


@pytest.mark.parametrize(("words", "settings"), LEAVING_OUT)
def test_a_broken_job_that_is_only_left_out_is_not(plan, words, settings):
    done = plan(f"{words} --settings-against HEAD^", "", settings, 'job "a" {', was='job "a" {')
    assert (done.code, "leaves it out" in done.out) == (0, False)


def test_a_job_that_is_moved_to_another_environment_is_planned(plan):
    old, new = (f'[environments.prod]\nfiles = ["{files}"]' for files in ("**", "other"))
    done = plan(". --environment prod --settings-against HEAD^", old, new, CANNOT_START)
    assert (done.code, "jobs/web.hcl and leaves it out" in done.out) == (1, True)


@pytest.mark.parametrize("words", [".", "--new ."])
def test_the_revisions_jobs_are_not_the_old_side(plan, shell, words):
    alone = plan(words, "", "", NEW, was=OLD.replace("fjord", "tundra"))
    assert shell.run(f"plan {words} --settings-against HEAD^").out == alone.out
    shell.write({FILE: 'exclude = ["jobs"]'})
    held = shell.run(f"plan {words} --settings-against HEAD^")
    assert (held.headline, "tundra" in held.out) == (alone.headline, False)


@pytest.mark.parametrize("words", PLANS)
def test_a_revision_that_is_not_there_is_no_pass(plan, words):
    done = plan(f"{words} --settings-against HEAD~2", "", "", NEW)
    assert (done.code, 'git has no revision "HEAD~2"' in done.err) == (2, True)
