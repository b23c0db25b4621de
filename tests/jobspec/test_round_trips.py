import json

import pytest

from meshplan.v1.plan_pb2 import ACTION_NONE, ACTION_REPLACE, ACTION_UNKNOWN
from tests import support
from tests.differential.generator import THEMES, Generator
from tests.jobspec.jobs import action, api_json, as_stored, errors, hcl, sidecar

EXPOSED = hcl(
    job='datacenters = ["dc1"]',
    group=sidecar("""proxy {
      expose {
        path {
          path = "/metrics"
          local_path_port = 9000
          listener_port = "metrics"
        }
      }
    }"""),
)


def proxy_of(job):
    return job["TaskGroups"][0]["Services"][0]["Connect"]["SidecarService"]["Proxy"]


@pytest.mark.parametrize("number", range(0, len(THEMES), 4))
def test_every_form_of_a_job_is_stored_alike(number):
    generator = Generator(f"round-trip/{number}")
    text = generator.write(generator.job("shop", THEMES[number], growth=3))
    parsed = support.parse(text)
    assert support.parse(parsed.job).nomad_json == parsed.nomad_json

    stored = json.dumps(as_stored(text))
    typed = support.parse(stored).job
    assert support.parse(typed).nomad_json == support.parse(stored).nomad_json
    for current in (stored, typed):
        assert not support.plan(current, text, target=parsed.target).changes


def test_hcl_and_submitted_json_give_one_job():
    from_hcl = hcl(
        group='count = 2\nnetwork {\nport "a" {}\nport "b" { static = 80 }\n}',
        task='kill_timeout = "9s"\nconfig {\nmount { type = "bind" }\n}',
    )
    network = {"DynamicPorts": [{"Label": "a"}], "ReservedPorts": [{"Label": "b", "Value": 80}]}
    from_json = api_json(
        group={"Count": 2, "Networks": [network]},
        task={"KillTimeout": 9 * 10**9, "Config": {"mount": [{"type": "bind"}]}},
    )
    assert as_stored(from_hcl) == as_stored(from_json)


@pytest.mark.parametrize("block", ["Expose", "ExposeConfig"])
@pytest.mark.parametrize("paths", ["Paths", "Path"])
def test_both_spellings_of_expose_are_read(block, paths):
    job = as_stored(EXPOSED)
    proxy_of(job)[block] = {paths: proxy_of(job).pop("Expose")["Paths"]}
    assert action(job, EXPOSED) == ACTION_NONE
    assert proxy_of(as_stored(json.dumps(job)))["Expose"]["Paths"][0]["Path"] == "/metrics"


@pytest.mark.parametrize(
    ("version", "block", "paths"),
    [("1.4.4", "ExposeConfig", "Path"), ("1.4.5", "Expose", "Paths"), ("", "Expose", "Paths")],
)
def test_expose_is_exported_as_the_target_reads_it(version, block, paths):
    assert proxy_of(as_stored(EXPOSED, version))[block][paths][0]["LocalPathPort"] == 9000


def test_the_export_has_only_the_fields_of_its_version():
    old, new = (as_stored(EXPOSED, version) for version in ("1.4.9", "1.11.3"))
    assert "NodePool" not in old
    assert "Identity" not in old["TaskGroups"][0]["Tasks"][0]
    assert new["NodePool"] == "default"


def with_future_field(value):
    job = as_stored(hcl())
    job["TaskGroups"][0]["Tasks"][0]["Sandbox"] = value
    return job


def test_a_servers_unknown_fields_survive():
    value = {"Level": 2, "Paths": ["/a", None], "Ratio": 0.5}
    typed = support.parse(json.dumps(with_future_field(value))).job
    assert as_stored(typed)["TaskGroups"][0]["Tasks"][0]["Sandbox"] == value


def test_a_change_in_an_unknown_field_is_never_no_change():
    stored = with_future_field({"Level": 2})
    assert action(stored, with_future_field({"Level": 3})) == ACTION_UNKNOWN
    assert action(stored, hcl()) == ACTION_UNKNOWN
    assert action(stored, hcl(task='user = "web"')) == ACTION_REPLACE
    assert action(stored, stored) == ACTION_NONE
    assert action(with_future_field(None), hcl()) == ACTION_NONE


def test_unknown_fields_in_written_json_are_dropped_with_a_warning():
    reply = support.parse(api_json(task={"KillTimout": 1}))
    [warning] = reply.diagnostics
    assert not errors(reply)
    assert (warning.code, warning.fix) == ("unknown-field", 'did you mean "KillTimeout"?')
    assert reply.nomad_json == support.parse(api_json()).nomad_json


@pytest.mark.parametrize("call", ["uuidv4()", 'bcrypt("x")'])
def test_a_random_value_replaces_at_every_submission(call):
    text = hcl(task=f"env {{ RUN = {call} }}")
    for current in (text, json.dumps(as_stored(text))):
        plan = support.plan(current, text)
        [change] = plan.changes
        assert change.unknown
        assert not change.HasField("after")
        assert plan.groups[0].action == ACTION_REPLACE
        assert plan == support.plan(current, text)


def test_a_random_value_that_does_not_reach_the_job_changes_nothing():
    text = hcl(task="env { LENGTH = strlen(uuidv4()) }")
    assert action(text, text) == ACTION_NONE
