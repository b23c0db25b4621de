"""A change cannot loosen its own gate: of the two sides' meshplan.toml, the stricter counts."""

import pytest

from meshplan_cli.backend import Backend
from tests.cli.shell import needs_git
from tests.fleet.jobs import API, job

NEWER = API.replace("app:1", "app:2")
CANNOT_START = API.replace("image =", 'port = ["http"]\n image =')
JOBS = {"jobs/api.hcl": API, "other/own.hcl": job("own")}
BREAKS = {"jobs/api.hcl": CANNOT_START}
FILE = "meshplan.toml"
SAID = "meshplan.toml: "


def gate(value):
    return {FILE: value and f'fail_on = "{value}"'}


@pytest.mark.parametrize(
    ("old", "new", "text", "flags", "code"),
    [
        ("error", "never", CANNOT_START, "", 1),
        ("never", "error", CANNOT_START, "", 1),
        ("never", "never", CANNOT_START, "", 0),
        ("replace", "warning", NEWER, "", 1),
        ("warning", "replace", NEWER, "", 1),
        ("warning", "error", NEWER, "", 0),
        ("change", None, NEWER, "", 1),
        (None, "never", CANNOT_START, "", 1),
        ("change", "error", CANNOT_START, "--fail-on never", 0),
    ],
)
def test_the_run_fails_if_either_gate_trips(compare, old, new, text, flags, code):
    done = compare(JOBS | (gate(old) if old else {}), gate(new) | {"jobs/api.hcl": text}, flags)
    assert (done.code, SAID in done.out) == (code, old != new and not flags)


@needs_git
@pytest.mark.parametrize("settings", ['fail_on = "never"', 'exclude = ["api.hcl"]'])
def test_the_first_meshplan_toml_does_not_hide_a_broken_job(shell, settings):
    shell.commit(JOBS)
    shell.write(BREAKS | {FILE: settings})
    done = shell.run("plan --against HEAD")
    assert (done.code, '"api" · changed' in done.out, SAID in done.out) == (1, True, True)


STRICT, UNKNOWN_DRIVER = "strict = true", API.replace("docker", "firecracker")
GAP_WARNS, GAP_FAILS = (f'[severity]\nservice-gap = "{name}"' for name in ("warning", "error"))


@pytest.mark.parametrize(
    ("old", "new", "text", "code", "says"),
    [
        (STRICT, "", UNKNOWN_DRIVER, 2, "turns strict off"),
        ("", STRICT, UNKNOWN_DRIVER, 2, ""),
        (GAP_FAILS, "", NEWER, 1, "lowers the severity of service-gap"),
        (GAP_FAILS, GAP_WARNS, NEWER, 1, "lowers the severity of service-gap"),
        (GAP_WARNS, GAP_FAILS, NEWER, 1, ""),
        (GAP_WARNS, GAP_WARNS, NEWER, 0, ""),
    ],
)
def test_strict_and_severities_follow_the_stricter_side(compare, old, new, text, code, says):
    done = compare(JOBS | {FILE: old}, {FILE: new, "jobs/api.hcl": text})
    assert (done.code, SAID in done.out, says in done.out) == (code, bool(says), True)


@pytest.mark.parametrize(
    "command", [pytest.param("--against HEAD", marks=needs_git), "../old ."], ids=["git", "folders"]
)
def test_a_named_file_that_was_broken_had_the_default_gate(shell, monkeypatch, command):
    before = JOBS | {"ci.toml": "fail_on ="}
    shell.write(before, "old")
    (shell.commit if "HEAD" in command else shell.write)(before, "new")
    shell.write(BREAKS | {"ci.toml": 'fail_on = "never"'}, "new")
    monkeypatch.chdir("new")
    done = shell.run(f"plan {command} --config ci.toml")
    assert (done.code, "its gate is the default one" in done.err) == (1, True)


@pytest.mark.parametrize("wanted", ["text", "markdown", "json", "sarif"])
def test_every_format_says_so(compare, wanted):
    done = compare(JOBS | gate("change"), gate("never"), f"--format {wanted}")
    assert "fails if either would" in done.out


@needs_git
@pytest.mark.parametrize(
    ("old", "edits"),
    [
        (FILE, {f"jobs/{FILE}": ""}),
        (FILE, {FILE: None, f"jobs/{FILE}": 'fail_on = "never"'}),
        (f"jobs/{FILE}", {f"jobs/{FILE}": None, FILE: ""}),
    ],
)
def test_a_nearer_or_moved_file_does_not_help(shell, monkeypatch, old, edits):
    shell.commit(JOBS | {old: 'fail_on = "change"'})
    shell.write(edits | {"jobs/api.hcl": NEWER})
    monkeypatch.chdir("jobs")
    assert shell.run("plan --against HEAD").code == 1


def test_two_checkouts_have_their_own_files_above_the_folders(shell):
    shell.write(JOBS | {FILE: 'exclude = ["jobs/x"]\nfail_on = "change"', "jobs/x": ""}, "old")
    shell.write(JOBS | {f"jobs/{FILE}": 'exclude = ["api.hcl"]', "jobs/api.hcl": NEWER}, "new")
    done = shell.run("plan old/jobs new/jobs")
    assert (done.code, done.headline) == (1, "1 job: 1 changed")


ENVIRONMENTS = '[environments.prod]\nfiles = ["{}"]\n[environments.test]\nfiles = ["{}"]\n'
LEAVING_OUT = [
    ("", 'exclude = ["jobs"]', ""),
    ("", 'paths = ["other"]', ""),
    ('paths = ["jobs", "other"]', 'paths = ["other"]', ""),
    ("", 'exclude = ["jobs"]', "--render-with 'touch */*.hcl'"),
    (ENVIRONMENTS.format("**", "x"), ENVIRONMENTS.format("other", "x"), "--environment prod"),
    (ENVIRONMENTS.format("**", "x"), 'exclude = ["jobs"]', ""),
]


@pytest.mark.parametrize(
    ("old", "new", "flags"),
    [
        *LEAVING_OUT,
        (ENVIRONMENTS.format("**", "**"), ENVIRONMENTS.format("other", "**"), "--environment prod"),
    ],
)
def test_a_job_that_is_edited_and_left_out_is_planned(compare, old, new, flags):
    done = compare(JOBS | {FILE: old}, BREAKS | {FILE: new}, flags)
    assert (done.code, "jobs/api.hcl and leaves it out" in done.out) == (1, True)
    assert "outside the `paths`" not in done.out


@pytest.mark.parametrize(("old", "new", "flags"), LEAVING_OUT)
def test_a_broken_job_that_is_only_left_out_is_not(compare, old, new, flags):
    done = compare(JOBS | {"jobs/api.hcl": 'job "api" {', FILE: old}, {FILE: new}, flags)
    assert (done.code, done.headline) == (0, "1 job: no change")


def test_a_job_that_both_sides_leave_out_is_not(compare):
    assert compare(JOBS | {FILE: 'exclude = ["jobs"]'}, BREAKS).headline == "1 job: no change"


def test_an_edit_to_what_the_job_reads_counts(compare):
    reader = {"jobs/api.hcl": job("api", top='meta {\n x = file("text")\n}'), "text": "1"}
    assert compare(JOBS | reader, {"text": None, FILE: 'exclude = ["jobs"]'}).code == 2


def test_deleting_the_file_that_includes_a_job_does_not_help(compare):
    files = JOBS | {"db.job": API.replace("api", "db"), FILE: 'include = ["*.job"]'}
    assert compare(files, {"db.job": CANNOT_START.replace("api", "db"), FILE: None}).code == 1


def test_a_new_suppression_counts_and_is_shown(compare):
    settings = '[[suppress]]\ncode = "invalid-driver-config"\nreason = "known"'
    done = compare(JOBS, BREAKS | {FILE: settings})
    assert (done.code, "adds a suppression of invalid-driver-config" in done.out) == (0, True)


@pytest.fixture
def requests(monkeypatch):
    """The options of each plan, and the variables that its new jobs call public."""
    real, seen = Backend.call, []

    def call(self, method, request):
        if method == "PlanFleet":
            first, *rest = request = list(request)
            seen.append((first.options.masking, rest[0].file.desired.file.public_variables))
        return real(self, method, request)

    monkeypatch.setattr(Backend, "call", call)
    return seen


def test_what_either_side_masks_is_masked(compare, requests):
    old = '[secrets]\nmask_all = true\nkey_patterns = ["a", "("]\npublic_vars = ["x", "y"]'
    new = '[secrets]\nkey_patterns = ["b"]\npublic_vars = ["y", "z"]'
    declared = "".join(f'variable "{name}" {{ default = 1 }}\n' for name in "xyz")
    done = compare({"api.hcl": declared + API, FILE: old}, {FILE: new})
    [(masking, public)] = requests
    assert (masking.all_env_and_templates, set(masking.key_patterns)) == (True, {"a", "b"})
    assert (done.code, public) == (0, ["y"])
    assert "edits mask_all and key_patterns and public_vars" in done.out
