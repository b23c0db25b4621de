"""Plans as `terraform show -json` prints them, cut down to what is read."""

import json

import pytest

from tests.fleet.jobs import API, WEB

NEWER = API.replace("app:1", "app:2")
RENAMED = API.replace('job "api"', 'job "api2"')
WITH_VARIABLE = 'variable "word" {}\n' + API.replace("app:1", "app:${var.word}")


def resource(actions, before=None, after=None, name="api", marks=(), **settings):
    def side(text):
        given = text if isinstance(text, dict) else {"jobspec": text}
        return text and {"hcl2": [], **given, **settings}

    change = {
        "actions": actions.split(),
        "before": side(before),
        "after": side(after),
        **dict(marks),
    }
    return {
        "address": f"nomad_job.{name}",
        "mode": "managed",
        "type": "nomad_job",
        "name": name,
        "change": change,
    }


@pytest.fixture
def plan(shell):
    def run(*resources, flags="--format json", **top):
        other = {
            "address": "a.b",
            "mode": "managed",
            "type": "a",
            "change": {"before": {"stop": 1}},
        }
        whole = {
            "format_version": "1.2",
            "planned_values": {},
            "resource_changes": [other, *resources],
        }
        shell.write({"plan.json": json.dumps(whole | top)})
        return shell.run(f"plan --terraform plan.json {flags}")

    return run


def outcome(done):
    reply = json.loads(done.out)
    groups = {job["job"]["id"]: job.get("plan", {}).get("groups", [{}]) for job in reply["jobs"]}
    actions = {name: group.get("action", "ACTION_NONE")[7:] for name, [group] in groups.items()}
    found = [one["finding"] for one in reply.get("findings", ())]
    return actions, [f"{one['severity'][9:].lower()} {one['code']}" for one in found]


KEEP, UNKNOWN = {"deregister_on_destroy": False}, {"after_unknown": {"jobspec": True}}
RECREATES, KEEPS = "warning terraform-recreates-job", "terraform-keeps-job"
CASES = {
    "no-op": ([resource("no-op", API, API)], {"api": "NONE"}, []),
    "update": ([resource("update", API, NEWER)], {"api": "REPLACE"}, []),
    "only a setting": ([resource("update", API, API)], {"api": "NONE"}, []),
    "scaled since": (
        [resource("update", API, API, task_groups=[{"name": "main", "count": 5}])],
        {"api": "IN_PLACE"},
        [],
    ),
    "rerun if dead": (
        [resource("update", {"jobspec": API, "status": "dead", "type": "service"}, API)],
        {"api": "CREATE"},
        [],
    ),
    "delete": ([resource("delete", API)], {"api": "STOP"}, []),
    "kept": ([resource("delete", API, **KEEP)], {"api": "NONE"}, [f"info {KEEPS}"]),
    "forgotten": ([resource("forget", API)], {"api": "NONE"}, [f"info {KEEPS}"]),
    "orphaned": (
        [resource("update", API, RENAMED)],
        {"api": "NONE", "api2": "CREATE"},
        [f"warning {KEEPS}"],
    ),
    "another ID": (
        [resource("delete create", API, RENAMED)],
        {"api": "STOP", "api2": "CREATE"},
        [],
    ),
    "replaced": ([resource("delete create", API, API)], {"api": "REPLACE"}, [RECREATES]),
    "replaced, but kept": ([resource("delete create", API, API, **KEEP)], {"api": "NONE"}, []),
    "created first": (
        [resource("create delete", API, API), resource("no-op", WEB, WEB, name="web")],
        {"api": "STOP", "web": "NONE"},
        ["error terraform-stops-job", "error upstream-cut"],
    ),
    "renamed": (
        [resource("create", None, API, name="new"), resource("delete", API)],
        {"api": "REPLACE"},
        [RECREATES],
    ),
    "unknown, and so cutting nobody off": (
        [
            resource("update", API, {"id": "api"}, marks=UNKNOWN),
            resource("no-op", WEB, WEB, name="web"),
        ],
        {"api": "UNKNOWN", "web": "NONE"},
        ["warning unknown-until-apply"],
    ),
    "unknown variables": (
        [resource("update", API, API, marks={"after_unknown": {"hcl2": [{"vars": True}]}})],
        {"api": "UNKNOWN"},
        ["warning unknown-until-apply"],
    ),
}


@pytest.mark.parametrize(("resources", "actions", "findings"), CASES.values(), ids=CASES)
def test_what_the_provider_does(plan, resources, actions, findings):
    done = plan(*resources)
    assert outcome(done) == (actions, findings)
    assert done.code == any(one.startswith("error") for one in findings)


def test_a_new_job_that_is_unknown_is_never_no_change(plan):
    done = plan(resource("create", None, {"id": ""}, marks=UNKNOWN), flags="--fail-on change")
    assert (done.code, "nomad_job.api" in done.out) == (1, True)


def state_of(**jobs):
    """The state from which a plan starts, with each job in a module of its own."""
    modules = [
        {
            "address": f"module.{name}",
            "resources": [
                {"address": f"nomad_job.{name}", "mode": "managed", "type": "nomad_job", **stored}
            ],
        }
        for name, stored in jobs.items()
    ]
    return {"values": {"root_module": {"child_modules": modules}}}


def test_a_job_that_target_leaves_out_still_calls_the_others(plan):
    state = state_of(api={"values": {"jobspec": API}}, web={"values": {"jobspec": WEB}})
    done = plan(resource("delete", API), prior_state=state)
    assert outcome(done) == ({"api": "STOP", "web": "NONE"}, ["error upstream-cut"])
    assert "leaves out nomad_job.web" in done.out


def test_what_the_state_marks_sensitive_is_not_shown(plan):
    def said(**marks):
        broken = {"values": {"jobspec": with_text("tulip").replace("]", "]]")}, **marks}
        return plan(prior_state=state_of(api=broken)).out

    assert "tulip" in said()
    assert "tulip" not in said(sensitive_values={"jobspec": True})


def test_preserved_counts_are_those_that_run(plan):
    settings = {"preserve_counts": True, "task_groups": [{"name": "main", "count": 5}]}
    assert "replace 5" in plan(resource("update", API, NEWER, **settings), flags="").out


def with_word(word):
    return {"jobspec": WITH_VARIABLE, "hcl2": [{"vars": {"word": word}}]}


def with_text(word):
    return API.replace('"app:1"', f'"app:1"\ncap_add = ["{word}"]')


@pytest.mark.parametrize("form", ["text", "json", "markdown", "sarif"])
@pytest.mark.parametrize(
    ("mark", "side"),
    [({"hcl2": [{"vars": {"word": True}}]}, with_word), ({"jobspec": True}, with_text)],
)
def test_what_is_marked_sensitive_is_not_shown(plan, mark, side, form):
    sides = side("tulip-1"), side("tulip 2")
    marks = {f"{s}_sensitive": mark for s in ("before", "after")}
    assert "tulip" in plan(resource("update", *sides), flags=f"--format {form}").out
    done = plan(resource("update", *sides, marks=marks), flags=f"--format {form}")
    assert "tulip" not in done.out + done.err


def test_the_provider_reads_no_variable_from_the_environment(plan, monkeypatch):
    monkeypatch.setenv("NOMAD_VAR_word", "1")
    assert plan(resource("create", None, WITH_VARIABLE)).code == 2


def test_sarif_points_at_the_resource(plan, shell):
    shell.write({"apps/main.tf": '\nresource "nomad_job" "api" {\n}'})
    inside = resource("delete create", API, API) | {"module_address": 'module.apps["a.b"]'}
    calls = {"root_module": {"module_calls": {"apps": {"source": "./apps"}}}}
    [run] = json.loads(plan(inside, flags="--format sarif", configuration=calls).out)["runs"]
    place = run["results"][0]["locations"][0]["physicalLocation"]
    assert (place["artifactLocation"]["uri"], place["region"]) == ("apps/main.tf", {"startLine": 2})


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("PK\3\4", "terraform show -json"),
        ('{"format_version": "1.0", "values": {}}', "planned_values"),
        ('{"format_version": "2.0", "planned_values": {}}', "upgrade meshplan"),
        ('{"format_version": "1.2", "planned_values": {}, "errored": true}', "could not finish"),
    ],
)
def test_what_is_no_plan_is_refused(shell, text, says):
    shell.write({"plan.json": text})
    done = shell.run("plan --terraform plan.json")
    assert (done.code, says in done.err) == (2, True)


def test_a_fix_goes_through_terraform(plan):
    before = API.replace("network {", "scaling {\nmin = 1\nmax = 9\n}\nnetwork {")
    done = plan(resource("update", before, before.replace("app:1", "app:2")))
    assert "set preserve_counts = true in the job's nomad_job resource" in done.out
    assert "nomad job run" not in done.out


def test_stopping_a_job_that_is_left_over_names_it_and_its_data(plan):
    before = API.replace("network {", "ephemeral_disk { sticky = true }\nnetwork {")
    done = plan(resource("delete", before, deregister_on_destroy=False))
    [kept] = json.loads(done.out)["findings"]
    assert "`nomad job stop -namespace=default api`; the data in" in kept["finding"]["fix"]


def test_a_job_that_terraform_moves_is_not_to_be_stopped_by_hand(plan):
    moved = API.replace('job "api" {', 'job "api" {\nnamespace = "other"')
    done = plan(resource("delete create", API, moved))
    assert len(json.loads(done.out)["jobs"]) == 2
    assert "nomad job stop" not in done.out
