"""A plan for nodes as text and as Markdown. The replies are written here, not planned."""

import re

import pytest

from meshplan.v1.nodes_pb2 import DisplacedGroup, PlanNodesResponse
from meshplan.v1.report_pb2 import RENDER_FORMAT_MARKDOWN, RENDER_FORMAT_TEXT, RenderOptions
from meshplan_server.render import render_nodes
from tests.render.hostile import TRAPS
from tests.render.test_markdown import without_code

NODE = {"id": "508074a4-f657", "name": "node-0"}
FAILS = {"conclusion": "CONCLUSION_FAIL", "conclusion_reasons": ["failing on error: 1 error"]}
DRAIN = {"description": "Drain the node.", "command": "nomad node drain -enable 508074a4-f657"}


def text(reply, **options):
    return render_nodes(reply, RenderOptions(format=RENDER_FORMAT_TEXT, **options))


def markdown(reply, **options):
    return render_nodes(reply, RenderOptions(format=RENDER_FORMAT_MARKDOWN, **options))


def summary(name, kind="service"):
    return {"id": name, "namespace": "default", "type": kind}


def displaced(name, counts=(3, 2, 3), verdict="FITS", kind="service", **fields):
    counted = dict(zip(("running_before", "fewest_running", "running_after"), counts, strict=True))
    verdict = f"FIT_VERDICT_{verdict}"
    return DisplacedGroup(
        job=summary(name, kind), name="main", verdict=verdict, **counted, **fields
    )


def stuck(name="db", said="no node can take its successor"):
    """A group of which everything that can be said is said."""
    return displaced(
        name,
        (1, 0, 0),
        "BLOCKS",
        reasons=[said],
        ruled_out=[{"message": said, "nodes": 2, "node": "node-1"}],
        ways_to_fit=["add a node", said],
        waits_because=said,
        outages=[
            {"service": name, "lasts": True, "callers": [{"job": summary(name), "group": "a"}]}
        ],
        data_left_behind=[{"message": said}],
        evictions=[{"namespace": "team", "job": name, "group": "b", "certain": True}] * 2,
    )


def error(message):
    return {"finding": {"code": "some-code", "severity": "SEVERITY_ERROR", "message": message}}


def planned(*groups, **fields):
    usual = {
        "nodes": [NODE],
        "conclusion": "CONCLUSION_PASS",
        "target": {"nomad_version": "1.11.3"},
    }
    return PlanNodesResponse(groups=groups, **usual | fields)


def losing_any(count, groups=1):
    losses = [
        {
            "node": {"id": f"{number:08}-f657", "name": f"node-{number}", "lost": True},
            "verdict": "FIT_VERDICT_BLOCKS",
            "groups": [stuck(f"db{index}") for index in range(groups)],
        }
        for number in range(count)
    ]
    return planned(nodes=[], nodes_tried=1000, losses=losses, **FAILS if count else {})


def test_all_is_well_in_a_few_lines():
    reply = planned(displaced("shop"), displaced("logs", (3, 2, 2), kind="system"), runbook=[DRAIN])
    assert text(reply).splitlines() == [
        'drain node "node-0" · all 2 groups fit · Nomad 1.11.3 · PASS',
        "",
        "  group        before  lowest  after",
        "  shop › main       3       2      3   fits",
        "  logs › main       3       2      2   stays on the other nodes",
        "",
        "to run:",
        "  1. Drain the node.",
        "     nomad node drain -enable 508074a4-f657",
    ]
    assert markdown(reply).startswith("### ✅ meshplan: PASS · drain node `node-0` · all 2 groups")


def test_the_worst_comes_first_with_all_that_is_known_of_it():
    reply = planned(displaced("shop"), stuck(said="x"), waits_for_deadline=True, **FAILS)
    assert text(reply).splitlines() == [
        'drain node "node-0" · 1 of 2 groups will end short · 1 outage · waits for its deadline'
        " · Nomad 1.11.3 · FAIL",
        "failing on error: 1 error",
        "",
        "  group        before  lowest  after",
        "  db › main         1       0      0   ENDS SHORT, DOWN, holds the drain, leaves data"
        " behind, evicts others",
        "  shop › main       3       2      3   fits",
        "",
        "db › main",
        "  Why              x",
        "  Ruled out        2 nodes: x",
        "  To make room     add a node",
        "                   or x",
        '  Outage           service "db" stays down, and is called by db › a',
        "  Holds the drain  x",
        "  Data             x",
        "  Evicts           2 allocations of team/db › b",
    ]
    assert text(reply) == re.sub(r"\x1b\[[\d;]+m", "", text(reply, color=True))


@pytest.mark.parametrize(
    ("group", "said"),
    [
        (displaced("a", (1, 0, 1)), "fits, with a gap"),
        (displaced("a", (0, 0, 1)), "fits"),
        (displaced("a", (2, 2, 2), kind="system"), "stays"),
        (displaced("a", (1, 0, 0), kind="system"), "runs on no other node"),
        (
            displaced("a", (1, 0, 0), "DEPENDS", outages=[{"lasts": True}]),
            "MAY END SHORT, MAY GO DOWN",
        ),
    ],
)
def test_a_row_says_no_more_and_no_less_than_its_counts(group, said):
    assert text(planned(group)).splitlines()[3].endswith(f"   {said}")


def test_what_is_not_known_shows_no_count_and_no_green_mark():
    reply = planned(displaced("shop", (3, 0, 0), "UNSPECIFIED"))
    assert "3       ?      ?   NOT KNOWN" in text(reply)
    assert markdown(reply).startswith("### ⚠️ ")


@pytest.mark.parametrize("reply", [planned(), planned(displaced("shop")), losing_any(0)])
def test_good_news_is_qualified_if_something_was_not_checked(reply):
    reply.not_checked.add(code="namespaces-hidden", what="the rest", why="it is hidden")
    for shown in (text(reply), markdown(reply)):
        assert re.match(r".*(there|fits|short) as far as checked", shown)
        assert "it is hidden" in shown
    reply.not_checked[0].required = True
    assert " · how it ends is not known · " in text(reply)


def test_nodes_that_are_drained_and_lost_together_are_named():
    nodes = [NODE, NODE | {"name": "node-1"}, NODE | {"name": "node-2", "lost": True}]
    assert text(planned(nodes=nodes)).splitlines() == [
        'drain 2 nodes, and lose node "node-2" · nothing runs there · Nomad 1.11.3 · PASS',
        'to drain: "node-0", "node-1"; to lose: "node-2"',
    ]


def test_each_node_that_cannot_be_spared_has_its_services():
    assert text(losing_any(1)).splitlines()[:5] == [
        "lose any one of 1000 nodes · 1 cannot be spared · Nomad 1.11.3 · FAIL",
        "failing on error: 1 error",
        "",
        "  node-0 (00000000)   ENDS SHORT      db0 › main 1 → 0",
        '      DOWN  service "db0" stays down, and is called by db0 › a',
    ]
    assert len(text(losing_any(0)).splitlines()) == 1


def test_among_many_groups_only_those_that_need_a_look_have_a_row():
    reply = planned(*(displaced(f"job-{number}") for number in range(199)), stuck(), **FAILS)
    for render in (text, markdown):
        assert "199 groups that simply fit" in render(reply)
        assert ("job-7" in render(reply), "job-7" in render(reply, verbose=True)) == (False, True)


MANY_GROUPS = planned(
    *(stuck(f"db{number}") for number in range(200)),
    findings=[error(f"db{number} ends short") for number in range(200)],
    runbook=[DRAIN],
    **FAILS,
)


@pytest.mark.parametrize(
    ("reply", "counted", "last"),
    [
        (MANY_GROUPS, "175 more groups", "db199"),
        (losing_any(1000, 9), "975 more nodes", "node-999"),
    ],
    ids=["200 groups", "1,000 nodes"],
)
def test_a_large_plan_is_bounded_and_counts_what_it_leaves_out(reply, counted, last):
    shown = text(reply)
    assert (len(shown.splitlines()) < 200, counted in shown, last in shown) == (True, True, False)
    assert last in text(reply, verbose=True)
    for limit in (1000, 65_000):
        document = markdown(reply, max_bytes=limit)
        assert len(document.encode()) <= limit
        assert "**Left out to fit:**" in document
        assert all(step.command in document for step in reply.runbook)


@pytest.mark.parametrize("trap", [*TRAPS, "a\nb\x1b[2J"])
def test_names_and_messages_stay_text(trap):
    node, group = {"id": "508074a4", "name": trap}, stuck(trap, trap)
    drained = planned(group, nodes=[node, node | {"lost": True}], findings=[error(trap)])
    lost = planned(nodes=[], losses=[{"node": node, "groups": [group]}])
    for reply, bars in ((drained, 6), (lost, 5)):
        shown = markdown(reply)
        rest = re.sub(r"<br>|\*\*|^### |\n> the gate", "", without_code(shown))
        assert not re.findall(r"[<>\[\]@`*_~$#&\\\x1b]|example|smile", rest)
        assert {row.count("|") for row in shown.splitlines() if row.startswith("|")} == {bars}
        assert not re.search(r"\x1b|^b", text(reply), re.MULTILINE)
