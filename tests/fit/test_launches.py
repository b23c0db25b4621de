"""Whether the launches of a periodic or parameterized job find room, and how that is said."""

import pytest

from meshplan.v1 import RENDER_FORMAT_MARKDOWN, RENDER_FORMAT_TEXT, RenderOptions
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_INFO, SEVERITY_WARNING
from meshplan.v1.fit_pb2 import FitVerdict
from meshplan.v1.input_pb2 import Masking
from meshplan_server.render import render_fleet
from tests.fit.clusters import allocation, cluster, group, job, node
from tests.fleet.jobs import fleet
from tests.support import plan

DAILY = 'periodic { crons = ["@daily"] }\n'
NEVER = ("BLOCKS", [("launch-never-placed", SEVERITY_ERROR)])
WAITS = ("DEPENDS", [("launch-may-wait", SEVERITY_WARNING)])
NOTED = ("DEPENDS", [("launch-may-wait", SEVERITY_INFO)])
FITS = ("FITS", [])
ONE_NODE, FULL = [node(0)], [allocation(0, memory=900, of="other")]
CSI = """volume "data" {
  type = "csi"
  source = "data"
  access_mode = "single-node-writer"
  attachment_mode = "file-system"
}"""


def cron(more="", kind="batch", launcher=DAILY, inside="", **of_the_group):
    return job(group(more=inside, **of_the_group), kind=kind, more=launcher + more)


def answer(reply):
    verdict = FitVerdict.Name(reply.groups[0].fit.verdict).removeprefix("FIT_VERDICT_")
    found = (one for one in reply.findings if one.code.startswith(("launch-", "rollout-")))
    return verdict, [(one.code, one.severity) for one in found]


@pytest.mark.parametrize(
    ("text", "nodes", "load", "expected"),
    [
        pytest.param(cron(memory=1000), ONE_NODE, [], FITS, id="exactly fits"),
        pytest.param(cron(memory=1001), ONE_NODE, [], NEVER, id="larger than any node"),
        pytest.param(cron('datacenters = ["dc9"]'), ONE_NODE, [], NEVER, id="no node qualifies"),
        pytest.param(
            cron(launcher="parameterized {}", memory=1001), ONE_NODE, [], NEVER, id="dispatched"
        ),
        pytest.param(cron(), ONE_NODE, FULL, WAITS, id="no room now"),
        pytest.param(cron(), [node(0, Status="down")], [], WAITS, id="its node is down"),
        pytest.param(cron(), [node(0, Drain=True)], [], WAITS, id="its node drains"),
        pytest.param(
            cron(memory=1001), [node(0, Status="down")], [], NEVER, id="down and too small"
        ),
        pytest.param(cron(count=9), ONE_NODE, [], NOTED, id="they take turns"),
        pytest.param(
            cron(count=2, inside="constraint { distinct_hosts = true }"),
            ONE_NODE,
            [],
            NOTED,
            id="they take turns on one host",
        ),
        pytest.param(
            cron(),
            ONE_NODE,
            [allocation(0, memory=900, of="shop/periodic-1")],
            NOTED,
            id="its last launch holds the room",
        ),
        pytest.param(cron(count=0, memory=1001), ONE_NODE, [], ("UNSPECIFIED", []), id="none"),
        pytest.param(cron(kind="sysbatch"), [node(0), node(1)], [], FITS, id="on every node"),
        pytest.param(cron(kind="sysbatch"), [node(0), node(1)], FULL, WAITS, id="on all but one"),
        pytest.param(cron(kind="sysbatch", memory=1001), ONE_NODE, [], NEVER, id="on none"),
    ],
)
def test_a_launch_blocks_only_if_it_could_never_be_placed(text, nodes, load, expected):
    assert answer(plan(None, text, cluster=cluster(nodes, load))) == expected


def test_a_volume_that_another_job_holds_may_be_free_by_then():
    writer = allocation(0, of="other")
    volume = {"ID": "data", "PluginID": "p", "AccessMode": "single-node-writer"}
    volume |= {"WriteAllocs": {writer["ID"]: None}, "Allocations": [writer]}
    nodes = [node(0, CSINodePlugins={"p": {"Healthy": True, "NodeInfo": {"MaxVolumes": 9}}})]
    for volumes, expected in (([volume], WAITS), ([], NEVER)):
        given = cluster(nodes, [writer], volumes=volumes)
        assert answer(plan(None, cron(inside=CSI), cluster=given)) == expected


def test_it_is_no_error_unless_the_change_brings_launches():
    large, given = cron(memory=1001), cluster(ONE_NODE)
    disabled = cron(launcher='periodic {\ncrons = ["@daily"]\nenabled = false\n}', memory=1001)
    for old, new in ((large, large), (None, disabled)):
        expected = ("BLOCKS", [("launch-never-placed", SEVERITY_WARNING)])
        assert answer(plan(old, new, cluster=given)) == expected
    assert answer(plan(cron(), cron(), cluster=cluster(ONE_NODE, FULL))) == NOTED
    assert answer(plan(large, None, cluster=given)) == ("UNSPECIFIED", [])


def test_the_fix_names_what_an_empty_node_holds():
    [finding] = plan(None, cron(memory=1200), cluster=cluster(ONE_NODE, FULL)).findings
    assert "to 1000" in finding.fix
    assert "the most free is 1000" in finding.details[0]


def test_a_part_of_the_cluster_proves_no_fit():
    reply = plan(None, cron(), cluster=cluster(ONE_NODE, whole=False))
    assert answer(reply) == ("UNSPECIFIED", [])
    assert [one.code for one in reply.not_checked] == ["fit-not-known"]


def test_a_launch_cannot_probe_the_meta_of_a_private_node():
    def answer_to(pattern):
        probe = f'constraint {{\nattribute = "${{meta.key}}"\nregexp = "{pattern}"\n}}'
        given = cluster([node(0, Meta={"key": "abc"})], FULL)
        return answer(
            plan(None, cron(probe), cluster=given, masking=Masking(cluster_is_private=True))
        )

    assert answer_to("^a") == answer_to("^b")


@pytest.mark.parametrize("form", [RENDER_FORMAT_TEXT, RENDER_FORMAT_MARKDOWN])
@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (None, cron(), "is new, and runs at each launch, fits now"),
        (None, cron(memory=1001), "NEVER PLACED"),
        (None, cron(count=9), "MAY WAIT"),
        (cron(), cron(image="app:2"), "applies from the next launch, fits now"),
        (cron(), cron().replace("daily", "hourly"), "which applies from the next launch"),
        (cron(), None, "is launched no more; what is already launched runs on"),
    ],
)
def test_a_summary_says_what_becomes_of_the_launches(old, new, said, form):
    before = {"other": job(group(), name="other")} | ({"a": old} if old else {})
    after = {"other": job(group(count=2), name="other")} | ({"a": new} if new else {})
    reply = fleet(before, after, cluster=cluster(ONE_NODE))
    summary = render_fleet(reply, RenderOptions(format=form)).split("<details")[0].split("───")[0]
    assert said in summary


@pytest.mark.parametrize(
    ("old", "new", "is_stopped", "said"),
    [
        (None, cron(), False, "is new, and runs at each launch   fits now"),
        (cron(), None, False, "is launched no more"),
        (cron(), cron(), True, "is launched again   fits now"),
    ],
)
def test_a_job_that_comes_or_goes_is_not_said_to_stay(old, new, is_stopped, said):
    given = cluster(ONE_NODE)
    given.job_stopped = is_stopped
    text = plan(old, new, cluster=given, render=RenderOptions(format=RENDER_FORMAT_TEXT)).rendered
    assert said in text
    assert "nothing changes" not in text
