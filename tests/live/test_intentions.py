"""A plan asks Consul whether it allows the calls that the change adds."""

import json
from pathlib import Path

import httpx
import pytest

from tests.fleet.findings import WARNING, changed, severities
from tests.fleet.jobs import API, WEB, job, meshed
from tests.fleet.test_config_entries import entry, intentions, knowing, permission, redirect
from tests.live.cluster import EMPTY_CONSUL, ENVIRONMENT, INTENTION_CHECK, refusal, status
from tests.live.site import ageless, codes

IDLE_WEB = job("web", meshed("web"))
HTTP = entry("service-defaults", "api", Protocol="http")
SOME_REQUESTS = intentions("api", web=[permission("allow", PathExact="/a")])
NOT_CHECKED = "intentions-not-checked"


@pytest.fixture
def consul(site, shell, monkeypatch):
    """Gives a function that sets Consul's entries, and its answers by destination."""
    monkeypatch.setenv("CONSUL_HTTP_ADDR", ENVIRONMENT["CONSUL_HTTP_ADDR"])
    site.run(API)
    site.run(IDLE_WEB)
    shell.write({"jobs/web.hcl": WEB, "old.hcl": IDLE_WEB})

    def set_up(*entries, default, **by_destination):
        def check(request):
            answer = by_destination.get(request.url.params["destination"], default)
            return answer(request) if callable(answer) else {"Allowed": answer}

        site.consul |= EMPTY_CONSUL | {INTENTION_CHECK: check}
        for body in map(json.loads, entries):
            path = f"/v1/config/{body['Kind']}"
            site.consul[path] = [*site.consul[path], body]

    return set_up


def denials(done):
    found = (one.get("finding", one) for one in done.json.get("findings", ()))
    return [one["severity"][9:] for one in found if one["code"] == "upstream-denied"]


def asked(site):
    pairs = (request.url.params for request in site.asked(INTENTION_CHECK))
    return [(one["source"], one["destination"]) for one in pairs if one["source"] == "web"]


# Each has Consul's entries and answers, the findings, and whether something was not checked.
ANSWERS = {
    "denied by default": ([], {"default": False}, ["WARNING"], False),
    "allowed by default": ([intentions("api", other="allow")], {"default": True}, [], False),
    "allowed by name": (
        [intentions("api", web="allow")],
        {"default": False, "api": True},
        [],
        False,
    ),
    "allowed by what the token cannot list": ([], {"default": False, "api": True}, [], False),
    "some requests are allowed": ([HTTP, SOME_REQUESTS], {"default": False}, [], False),
    "no request is allowed": (
        [HTTP, intentions("api", web=[permission("deny", PathExact="/a")])],
        {"default": False},
        ["WARNING"],
        False,
    ),
    "the others are allowed": (
        [HTTP, intentions("api", web=[permission("deny", PathExact="/a")])],
        {"default": True, "api": False},
        [],
        False,
    ),
    "a token for the destination alone": (
        [],
        {"default": refusal, "api": False},
        ["WARNING"],
        False,
    ),
    "which may be blind to permissions": ([HTTP], {"default": refusal, "api": False}, [], True),
    "a token that is blind to the destination": ([], {"default": False, "api": refusal}, [], True),
    "a token without the right": ([], {"default": refusal}, [], True),
    "which an entry makes up for": (
        [intentions("api", web="allow")],
        {"default": refusal},
        [],
        False,
    ),
    "a Consul with no mesh": (
        [],
        {"default": status(500, "Connect must be enabled in order to use this endpoint")},
        [],
        False,
    ),
}


@pytest.mark.parametrize("case", ANSWERS)
def test_what_consuls_answers_make_of_a_new_upstream(consul, shell, case):
    entries, answers, expected, is_not_checked = ANSWERS[case]
    consul(*entries, **answers)
    live = shell.run("plan jobs/web.hcl --format json --fail-on never --save-replies saved")
    assert (live.code, denials(live)) == (0, expected)
    assert (NOT_CHECKED in codes(live.json, "not_checked")) == is_not_checked
    assert denials(shell.run("plan jobs/web.hcl --format json --replies saved")) == expected


@pytest.mark.parametrize(("default", "expected"), [(False, ["WARNING"]), (True, [])])
def test_every_kind_of_plan_knows_the_default_policy(consul, shell, default, expected):
    consul(default=default)
    live = shell.run("plan jobs/web.hcl --format json")
    shell.run("snapshot saved")
    assert ageless(shell.run("plan jobs/web.hcl --format json --replies saved").json) == live.json
    for planned in ("jobs/web.hcl", "jobs", "old.hcl jobs/web.hcl --consul"):
        assert denials(shell.run(f"plan {planned} --format json")) == expected


def test_only_new_calls_are_asked_about_and_where_they_end(consul, site, shell):
    consul(redirect("old", Service="next"), default=False)
    site.jobs.pop()
    site.run(WEB)
    shell.write({"jobs/web.hcl": job("web", meshed("web", "api", "old", "a/b", "${meta.a}"))})
    shell.run("plan jobs/web.hcl")
    assert asked(site) == [("web", "next")]


@pytest.mark.parametrize(
    "answers", [{"default": status(500)}, {"default": True, "api": status(503)}]
)
def test_an_outage_is_not_put_down_to_the_token(consul, shell, answers):
    consul(**answers)
    done = shell.run("plan jobs/web.hcl --format json")
    [entry] = done.json["not_checked"]
    assert (done.code, entry["code"], "token" in json.dumps(entry)) == (2, NOT_CHECKED, False)


def test_hidden_routes_of_gateways_bear_only_on_a_service_that_goes(consul, site, shell):
    consul(default=False)
    filtered = {"X-Consul-Results-Filtered-By-ACLs": "true"}
    site.consul["/v1/config/http-route"] = status(200, "[]", headers=filtered)
    shell.run("snapshot saved")
    done = shell.run("plan jobs/web.hcl --replies saved --format json")
    assert (denials(done), codes(done.json, "not_checked")) == (["WARNING"], set())
    shell.write({"api.hcl": job("api", meshed("next"))})
    [entry] = shell.run("plan api.hcl --format json").json["not_checked"]
    assert ("http-route" in entry["why"], 'mesh = "read"' in entry["fix"]) == (True, True)


def test_an_answer_with_no_decision_is_no_denial(consul, shell):
    consul(default=lambda _: httpx.Response(200, json={}))
    done = shell.run("plan jobs/web.hcl --format json")
    assert (done.code, denials(done)) == (2, [])


def test_a_snapshot_from_before_these_questions_says_what_it_lacks(consul, shell):
    consul(default=False)
    shell.run("plan jobs/web.hcl --save-replies saved")
    for file in Path("saved/consul").glob("connect.*"):
        file.unlink()
    done = shell.run("plan jobs/web.hcl --format json --fail-on never --replies saved")
    assert (done.code, denials(done), codes(done.json, "not_checked")) == (0, [], {NOT_CHECKED})


ALLOWS, DENIES_ALL = intentions("api", web="allow"), intentions("*", any="deny")


@pytest.mark.parametrize(
    ("before", "entries", "is_allowed_now", "expected"),
    [
        pytest.param(IDLE_WEB, {"after": [ALLOWS]}, False, [], id="its intention comes with it"),
        pytest.param(WEB, {"before": [ALLOWS], "live": [ALLOWS]}, True, WARNING, id="it goes"),
        pytest.param(WEB, {"after": [intentions("api", web="deny")]}, False, [], id="still denied"),
        pytest.param(
            IDLE_WEB,
            {"before": [DENIES_ALL], "live": [DENIES_ALL]},
            False,
            [],
            id="a wildcard goes",
        ),
    ],
)
def test_the_changes_own_entries_come_before_consuls_answer(
    before, entries, is_allowed_now, expected
):
    check = {"source": "web", "destination": "api", "allowed": is_allowed_now}
    known = knowing(**entries, intention_answers={"allows_other_calls": False, "checks": [check]})
    reply = changed([API], {"web": before}, {"web": WEB}, consul=known)
    assert severities(reply, "upstream-denied") == expected


def test_a_file_that_consul_has_not_got_yet_is_named_as_the_fix(consul, shell):
    consul(intentions("api", other="allow"), default=False)
    shell.write({"jobs/api.json": intentions("api", other="allow", web="allow")})
    assert "first write config entry" in shell.run("plan jobs").out
