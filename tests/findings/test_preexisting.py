"""A plan is about its change."""

import pytest

from meshplan.v1 import (
    RENDER_FORMAT_MARKDOWN,
    RENDER_FORMAT_TEXT,
    SEVERITY_INFO,
    SEVERITY_WARNING,
    Suppression,
)
from tests.findings.test_variables import ERROR, UNKNOWN, WARNING, args, job, said
from tests.support import plan

BROKEN, DOUBTFUL = args("${A}"), job(task='env { A = "${NOMAD_DCC}" }')
PERIODIC = 'type = "batch"\nperiodic { crons = ["@daily"] }'


def in_place(text):
    return text.replace('job "shop" {', 'job "shop" {\npriority = 60')


def replaced(text):
    return text.replace("app:1", "app:2")


@pytest.mark.parametrize(
    ("before", "after", "findings", "preexisting"),
    [
        pytest.param(job(), DOUBTFUL, [WARNING], [], id="a new warning"),
        pytest.param(DOUBTFUL, replaced(DOUBTFUL), [], [WARNING], id="an old warning"),
        pytest.param(DOUBTFUL, job(), [], [], id="a mended one"),
        pytest.param(BROKEN, in_place(BROKEN), [], [ERROR], id="an old error that nothing meets"),
        pytest.param(BROKEN, replaced(BROKEN), [ERROR], [], id="that a replacement meets"),
        pytest.param(
            BROKEN,
            args("${A}", group="count = 2"),
            [ERROR],
            [],
            id="that one more allocation meets",
        ),
        pytest.param(BROKEN, args("${A}", "${B}", group="count = 0"), [ERROR], [ERROR], id="both"),
        pytest.param(
            job(job=PERIODIC), args("${A}", job=PERIODIC), [ERROR], [], id="new in a periodic job"
        ),
        pytest.param(BROKEN, None, [], [], id="a stop"),
    ],
)
def test_what_counts(before, after, findings, preexisting):
    reply = plan(before, after)
    assert said(one for one in reply.findings if one.code == UNKNOWN) == findings
    assert said(reply.preexisting) == preexisting


TASK = """
    task "app" {
      driver = "docker"
      config { image = "app:1" }
      vault { policies = ["db", "mail"] }
      template {
        destination = "local/app.conf"
        data        = "{{ env \\"NOMAD_DCC\\" }}"
      }
    }
"""
SHOP = f"""
job "shop" {{
  group "web" {{
    max_client_disconnect = "1h"
    network {{
      mode = "bridge"
      port "http" {{ to = 8080 }}
    }}
    service {{
      name = "front"
      port = "http"
      connect {{
        sidecar_service {{}}
      }}
    }}
    {TASK}
  }}
}}
"""
OLD_WARNINGS = ["ignored-field", "ignored-setting", UNKNOWN, "wrong-service-port"]


@pytest.mark.parametrize(
    ("old", "new", "brought"),
    [
        pytest.param('job "shop"', '\n\njob "shop"', [], id="lines move"),
        pytest.param('"web"', '"site"', [], id="group renamed"),
        pytest.param('"app"', '"server"', [], id="task renamed"),
        pytest.param('"front"', '"shop"', [], id="service renamed"),
        pytest.param('"http"', '"www"', [], id="port renamed"),
        pytest.param("app.conf", "app.ini", [], id="template renamed"),
        pytest.param("8080", "9090", [], id="a number in the message"),
        pytest.param('"db", "mail"', '"mail"', [], id="a shorter list"),
        pytest.param(
            TASK, TASK.replace("app", "x") + TASK, ["ignored-setting", UNKNOWN], id="copy"
        ),
    ],
)
def test_an_old_warning_outlives_an_edit(old, new, brought):
    reply = plan(SHOP, SHOP.replace(old, new), version="1.11.3")
    assert sorted(one.code for one in reply.preexisting) == OLD_WARNINGS
    assert sorted(one.code for one in reply.findings if one.code in OLD_WARNINGS) == brought
    assert not reply.diagnostics


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        pytest.param('"mail"', '"mail", "pay"', "ignored-setting", id="a longer list"),
        pytest.param("NOMAD_DCC", "NOMAD_DCS", UNKNOWN, id="another slip"),
    ],
)
def test_another_value_at_fault_is_a_new_warning(old, new, code):
    reply = plan(SHOP, SHOP.replace(old, new).replace('"app"', '"server"'), version="1.11.3")
    assert [one.code for one in reply.findings if one.code in OLD_WARNINGS] == [code]


def test_a_fault_that_moves_to_a_task_that_was_sound_is_new():
    sound = TASK.replace("NOMAD_DCC", "NOMAD_DC")
    before = SHOP.replace(TASK, TASK + sound.replace('"app"', '"other"'))
    after = SHOP.replace(TASK, sound + TASK.replace('"app"', '"other"'))
    assert UNKNOWN in [one.code for one in plan(before, after).findings]


def test_of_two_diagnostics_with_one_message_the_added_one_stands():
    before = job(task="env {\nA = first\n}")
    reply = plan(before, before.replace("A = first", "B = second\nA = first"))
    assert [one.source_line for one in reply.diagnostics] == ["B = second"]
    assert [one.code for one in reply.preexisting] == ["undefined-name"]


def test_a_diagnostic_that_the_change_mends_is_no_warning():
    [mended] = plan(job(task="env { A = first }"), job()).diagnostics
    assert (mended.input, mended.severity) == ("current", SEVERITY_INFO)


def test_a_diagnostic_that_every_update_meets_is_never_preexisting():
    secret = 'secret "s" {\nprovider = "nomad"\npath = "a"\nconfig { b = ["a"] }\n}'
    reply = plan(job(group=secret), replaced(job(group=secret)))
    standing = [(one.code, one.severity) for one in reply.diagnostics if one.input == "desired"]
    assert standing == [("crashes-scheduler", SEVERITY_WARNING)]


@pytest.mark.parametrize("form", [RENDER_FORMAT_TEXT, RENDER_FORMAT_MARKDOWN])
def test_old_findings_take_a_line_and_the_usual_notes_none(form):
    reply = plan(DOUBTFUL, replaced(DOUBTFUL), render={"format": form})
    assert [one.code for one in reply.findings] == ["service-gap"]
    assert len(reply.assumptions) > 1
    assert "NOMAD_DCC" not in reply.rendered
    assert "service-gap" not in reply.rendered
    assert "replace 1, with a gap in service" in reply.rendered
    assert "from this change: 1 warning" in reply.rendered
    assert "all run at their count" not in reply.rendered


def test_what_is_suppressed_is_not_counted_as_old():
    accepted = [Suppression(code=UNKNOWN, reason="the program expands it")]
    assert not plan(DOUBTFUL, replaced(DOUBTFUL), suppressions=accepted).preexisting


def test_a_driver_that_is_not_checked_is_named():
    reply = plan(None, job("anything = 1", driver="lxc"))
    [said_so] = [one for one in reply.assumptions if one.code == "driver-not-checked"]
    assert ('"lxc"' in said_so.message, said_so.group, list(reply.findings)) == (True, "web", [])
