import re

import pytest

from meshplan.v1.report_pb2 import RENDER_FORMAT_MARKDOWN, RENDER_FORMAT_TEXT
from tests.fleet.jobs import API, TASK, job, meshed, service
from tests.support import example, plan


def text(before, after, **options):
    return plan(before, after, render={"format": RENDER_FORMAT_TEXT, **options}).rendered


def with_template(lines):
    data = "".join(f"{line}\n" for line in lines)
    template = f'template {{\ndestination = "local/t"\ndata = <<EOF\n{data}EOF\n}}\n'
    return job("a", task=TASK.replace("config {", template + "config {"))


PORT = [example("upstream-port", side) for side in ("before", "after")]


def test_the_answer_comes_first():
    lines = [re.sub(r" +new.hcl:\d+", "", line) for line in text(*PORT).splitlines()]
    assert lines[:8] == [
        'job "shop" · 1 error · Nomad 1.11.3 · FAIL',
        "failing on error: 1 error",
        "",
        'group "storefront"   update 2 in place   NOT IN EFFECT until replaced',
        '  ~ service "storefront" › upstream "catalog" › local_bind_port: 8080 → 8888',
        '  Consul  ~ storefront-sidecar-proxy ×2   upstream "catalog" :8080 → :8888',
        "",
        'group "catalog"      nothing changes (Nomad will count 1 in-place update)',
    ]
    assert lines[9].startswith("error[stale-upstream-address] ")
    assert lines[-1].startswith("  fix: ")


def test_nothing_is_rendered_unasked():
    assert not plan(*PORT).rendered


def test_information_alone_does_not_say_not_in_effect():
    shown = text(*(example("system-upstream", side) for side in ("before", "after")))
    assert "info[missing-upstream-variable]" in shown
    assert "NOT IN EFFECT" not in shown


def test_colour_changes_nothing_else():
    colored = text(*PORT, color=True)
    assert colored != text(*PORT) == re.sub(r"\x1b\[[\d;]+m", "", colored)


def test_what_nomad_injects_is_folded_under_the_edit():
    lines = text(job("api", service("api")), API).splitlines()
    assert lines[3].startswith('  + service "api" › connect')
    assert lines[4] == (
        '      ↳ so Nomad adds network › port "connect-proxy-api", task "connect-proxy-api"'
        "   forces replacement"
    )


def test_what_groups_inherit_names_the_jobs_field():
    shown = text(API, job("api", meshed("api"), top="update {\n max_parallel = 3\n}"))
    assert "~ from the job's update › max_parallel" in shown
    assert shown.count("→ 3") == 1


def test_a_template_is_shown_as_a_line_diff():
    old = [f"line {number}" for number in range(1, 21)]
    shown = text(with_template(old), with_template([*old[:9], "other", *old[10:]]))
    assert [line[6:] for line in shown.splitlines()[4:11]] == [
        *("@ line 8", "  line 8", "  line 9", "- line 10", "+ other", "  line 11", "  line 12")
    ]


def test_a_huge_diff_is_cut_and_says_so():
    old, new = ([f"{side} {number}" for number in range(3000)] for side in "ab")
    assert "… and 1000 more changed lines" in text(with_template(old), with_template(new))


def test_a_difference_late_in_a_long_value_stays_in_sight():
    old, new = (API.replace("app:1", "x" * 300 + end) for end in ("one", "two"))
    assert re.search(r'…x+one" → …x+two"', text(old, new))


def test_a_masked_change_is_still_a_change():
    old, new = (with_template(["a", f"password = {value}"]) for value in ("one", "two"))
    assert "(a masked part changes)" in text(old, new)


@pytest.mark.parametrize("escape", [r"\u001b[8m", r"\u009b8m", r"\r", r"\u202e", r"\u0007"])
@pytest.mark.parametrize("color", [False, True])
def test_job_text_cannot_steer_the_terminal(escape, color):
    old = API.replace('"main"', f'"m{escape}"').replace("app:1", f"a\\n{escape}")
    shown = text(old, old.replace("a\\n", "b\\n" + escape), color=color)
    assert re.sub(r"\x1b\[(?:[012]|(?:1;)?3\d)m|\n", "", shown).isprintable()


@pytest.mark.parametrize("wanted", [RENDER_FORMAT_TEXT, RENDER_FORMAT_MARKDOWN])
def test_a_rendered_reply_holds_no_command_for_a_ci_runner(wanted):
    old, new = (with_template(["::error::a ##[error]", last]) for last in "12")
    said = text(old, new, format=wanted)
    assert r"\::error::a ##\u005berror]" in said
