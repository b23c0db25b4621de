import re

import pytest

from meshplan.v1.report_pb2 import RENDER_FORMAT_MARKDOWN, RenderOptions
from meshplan_server.render import render_fleet
from tests.fleet.jobs import API, WEB, fleet, job, meshed
from tests.render.hostile import hostile_fleet
from tests.support import example, plan


def markdown(reply, max_bytes=0):
    return render_fleet(reply, RenderOptions(format=RENDER_FORMAT_MARKDOWN, max_bytes=max_bytes))


def without_code(document):
    document = re.sub(r"(?ms)^(`{3,})\w+\n.*?^\1$", "", document)
    return re.sub(r"`[^`\n]+`|<code>[^<\n]*</code>", "", document)


def test_one_job_has_a_heading_a_table_and_folded_details():
    sides = (example("upstream-port", side) for side in ("before", "after"))
    lines = plan(*sides, render={"format": RENDER_FORMAT_MARKDOWN}).rendered.splitlines()
    assert lines[0] == "### ❌ meshplan: FAIL · job `shop`: changed · 1 error · Nomad 1.11.3"
    assert lines[2] == "> failing on error: 1 error"
    assert lines[4].startswith("❌ **stale-upstream-address** in `shop`: task `web` will keep")
    assert lines[11] == (
        '| `shop` › `storefront` | `service "storefront" › upstream "catalog" › local_bind_port:'
        " 8080 → 8888` | update 2 in place, **NOT IN EFFECT until replaced** |"
        " ❌ `stale-upstream-address` |"
    )
    assert "<details><summary><code>shop</code> changed</summary>" in lines


def test_no_change_is_one_line():
    shown = markdown(fleet({"a": API}, {"a": API}))
    assert shown == "### ✅ meshplan: PASS · 1 job: no change · Nomad 1.11.3\n"


def test_the_graph_holds_only_the_affected_part():
    apart = {"w": WEB, "x": job("x", meshed("x", "y")), "y": job("y", meshed("y"))}
    graph = markdown(fleet(apart | {"a": API}, apart)).split("```mermaid")[1]
    assert re.findall(r'\["(\w+)', graph) == ["web", "api"]
    assert "n0 == cut ==x n1" in graph


def test_job_text_is_only_ever_code():
    reply = hostile_fleet()
    assert (reply.summary.invalid, reply.summary.removed, len(reply.routes)) == (0, 10, 10)
    shown = markdown(reply)
    our_own = r"</?(details|summary|br)>|\*\*|^### |\n> failing|sidecar_service"
    rest = re.sub(our_own, "", without_code(shown))
    assert not re.findall(r"[<>\[\]@`*_~$#&\\]|example|smile", rest)
    assert without_code(shown).count("<details>") == without_code(shown).count("</details>")
    assert {row.count("|") for row in shown.splitlines() if row.startswith("|")} == {5}
    [graph] = re.findall(r"(?s)```mermaid\n(.*?)```", shown)
    for label in re.findall(r'(?m)^  n\d+\["(.*)"\]$', graph):
        assert re.fullmatch(r"([A-Za-z0-9 -]|#\d+;|<br>)+", label)


@pytest.fixture(scope="module")
def large():
    reply = hostile_fleet()
    copy = type(reply)(jobs=reply.jobs, findings=reply.findings, links=reply.links)
    for _ in range(30):
        reply.MergeFrom(copy)
    return reply


@pytest.mark.parametrize("limit", [0, 1000, 5000, 20_000])
def test_it_keeps_under_the_limit_and_says_what_is_left_out(large, limit):
    shown = markdown(large, limit)
    assert (limit or 65_000) * 0.4 < len(shown.encode()) <= (limit or 65_000)
    assert "**Left out to fit:**" in shown
    assert without_code(shown).count("<details>") == without_code(shown).count("</details>")
    if not limit:
        assert all(
            part in shown for part in ("| Job |", "**upstream-cut**", "```mermaid", "```diff")
        )
