"""What a plan says of a rollout's fit, and what it leaves unsaid."""

import subprocess
import sys

import pytest

from meshplan.v1 import fit_pb2 as pb
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.plan_pb2 import ACTION_REPLACE, FATE_REPLACED
from meshplan.v1.report_pb2 import RENDER_FORMAT_MARKDOWN, RENDER_FORMAT_TEXT
from meshplan_server.base.problems import InvalidInputError
from tests.fit.clusters import allocation, cluster, group, job, node
from tests.support import plan

FITS, BLOCKS, DEPENDS = pb.FIT_VERDICT_FITS, pb.FIT_VERDICT_BLOCKS, pb.FIT_VERDICT_DEPENDS
UNKNOWN = pb.FIT_VERDICT_UNSPECIFIED
CANARY = "update { canary = 1 }"
PORT = 'network {\nport "http" { static = 80 }\n}'


def constraint(attribute, operator, value):
    return (
        f'constraint {{\nattribute = "{attribute}"\noperator = "{operator}"\nvalue = "{value}"\n}}'
    )


def found(reply, code):
    return [one for one in reply.findings if one.code == code]


def fit_of(current, desired, given, **fields):
    return plan(current, desired, cluster=given, **fields).groups[0].fit


def grown(**fields):
    """The first of two allocations can grow, and the second cannot."""
    given = cluster([node(0, 612), node(3, 540)], [allocation(0, 0), allocation(3, 1)])
    return plan(job(group(count=2)), job(group(count=2, memory=612)), cluster=given, **fields)


def test_a_block_gives_the_step_what_runs_the_reason_and_an_edit():
    reply = grown()
    fit, [finding] = reply.groups[0].fit, found(reply, "rollout-blocks")
    assert (fit.verdict, fit.step, fit.reached, fit.old_running) == (
        BLOCKS,
        pb.FIT_STEP_REPLACE,
        1,
        1,
    )
    [kind] = fit.ruled_out
    assert (kind.kind, kind.needed, kind.most_free, kind.node) == ("memory", 612, 540, "node-3")
    assert [(one.setting, one.value) for one in fit.edits] == [("memory", 540)]
    assert (finding.severity, finding.group) == (SEVERITY_ERROR, "web")
    assert "successor of allocation 1" in finding.message
    assert finding.details == [
        "at that point 1 of 2 run the new version, and 1 the old one",
        "2 nodes: memory: needs 612 MB; the most free is 540, on node-3",
    ]
    assert "by 72 MB, to 540" in finding.fix


@pytest.mark.parametrize("form", [RENDER_FORMAT_TEXT, RENDER_FORMAT_MARKDOWN])
def test_the_verdict_is_shown_and_room_is_no_longer_assumed(form):
    reply = grown(render={"format": form})
    assert "BLOCKS at 1 of 2" in reply.rendered
    codes = {one.code for one in reply.assumptions}
    assert "placements-healthy" in codes
    assert "placements-succeed" not in codes


def test_a_constraint_is_named_with_its_line():
    text = job(group(more=constraint("${meta.rack}", "=", "a")))
    fit = fit_of(None, text, cluster([node(0), node(1, Status="down")]))
    line = text.splitlines().index("constraint {") + 1
    assert [(one.kind, one.range.line) for one in fit.ruled_out] == [
        ("constraint", line),
        ("status", 0),
    ]
    assert f"(line {line})" in fit.reasons[1]
    assert [one.setting for one in fit.edits] == ["constraint"]


@pytest.mark.parametrize(
    ("old", "new", "memory", "edit"),
    [
        (group(), group(image="app:2", more=CANARY), 300, ("canary", 0)),
        (group(), group(count=3), 600, ("count", 2)),
        (group(memory=256), group(count=2, memory=128), 256, ("max_parallel", 2)),
        (group(more=PORT), group(count=2, more=PORT), 1000, ("static", 0)),
    ],
)
def test_edits_that_finish(old, new, memory, edit):
    given = cluster([node(0, memory)], [allocation(0, port=80 * (PORT in old))])
    fit = fit_of(job(old), job(new), given)
    assert fit.verdict == BLOCKS
    assert edit in [(one.setting, one.value) for one in fit.edits]


def test_a_system_job_that_outgrows_its_nodes_is_said_to_end_on_none():
    old, new = (job(group(memory=size), kind="system") for size in (256, 1001))
    reply = plan(old, new, cluster=cluster([node(0), node(1)], [allocation(0), allocation(1)]))
    [finding] = found(reply, "rollout-blocks")
    assert "runs on 2 nodes now, and WILL END UP ON NONE" in finding.message


def test_a_system_job_that_leaves_a_node_is_warned_of():
    old, new = (job(group(), kind="system", more=more) for more in ("", 'datacenters = ["dc1"]'))
    nodes = [node(0), node(1, Datacenter="dc2")]
    reply = plan(old, new, cluster=cluster(nodes, [allocation(0), allocation(1)]))
    [finding] = found(reply, "fewer-nodes")
    assert reply.groups[0].fit.verdict == FITS
    assert finding.details == ['node node-1: not in the job\'s datacenters: "dc1" (line 3)']


def test_an_update_in_place_that_its_node_refuses_is_a_replacement():
    apart = "constraint { distinct_hosts = true }"
    given = cluster(
        [node(0), node(1), node(2)], [allocation(0, 0), allocation(0, 1), allocation(1, 2)]
    )
    [web] = plan(job(group(count=3)), job(group(count=3, more=apart)), cluster=given).groups
    assert (web.action, web.fit.verdict) == (ACTION_REPLACE, FITS)
    replaced = [list(one.ids) for one in web.allocations if one.fate == FATE_REPLACED]
    assert replaced == [["shop-web-0-0"]]
    assert "distinct_hosts" in web.causes[0].note


@pytest.mark.parametrize(("memory", "verdict"), [(1000, UNKNOWN), (1001, BLOCKS)])
def test_nodes_alone_prove_a_block_and_no_fit(memory, verdict):
    given = cluster([node(0)], whole=False)
    assert fit_of(None, job(group(memory=memory)), given).verdict == verdict


def test_some_of_the_nodes_prove_nothing():
    given = cluster([node(0)], [allocation(7, of="other")], whole=False)
    assert fit_of(None, job(group(memory=1001)), given).verdict == UNKNOWN


@pytest.mark.parametrize("kind", ["service", "system"])
@pytest.mark.parametrize(
    "left_out",
    ["Meta", "Attributes", "Drivers", "HostVolumes", "NodeResources", "Status", "NodePool"],
)
def test_what_a_record_leaves_out_gives_no_verdict(left_out, kind):
    volume = 'volume "data" {\ntype = "host"\nsource = "data"\n}'
    rules = [constraint("${meta.rack}", "=", "a"), constraint("${attr.kernel.name}", "=", "linux")]
    text = job(group(more="\n".join([*rules, volume, PORT])), kind=kind, more='node_pool = "p"')
    record = node(0, Meta={"rack": "a"}, HostVolumes={"data": {}}, NodePool="p")
    assert fit_of(None, text, cluster([record])).verdict == FITS
    del record[left_out]
    reply = plan(None, text, cluster=cluster([record]))
    assert (reply.groups[0].fit.verdict, list(reply.findings)) == (UNKNOWN, [])


@pytest.mark.parametrize(
    ("scheduler", "jobs", "verdict"),
    [
        ({"SchedulerConfig": {"PreemptionConfig": {}}}, [{"ID": "other", "Priority": 40}], FITS),
        ({"PreemptionConfig": {}}, [{"ID": "other", "Priority": 41}], BLOCKS),
        ({"PreemptionConfig": {}}, None, UNKNOWN),
        (None, [{"ID": "other", "Priority": 40}], UNKNOWN),
    ],
)
def test_preemption_needs_the_settings_and_the_priorities(scheduler, jobs, verdict):
    load = [allocation(0, memory=900, of="other")]
    given = cluster([node(0)], load, scheduler=scheduler, jobs=jobs)
    reply = plan(None, job(group(), kind="system"), cluster=given)
    assert reply.groups[0].fit.verdict == verdict
    assert bool(found(reply, "preempts-other-jobs")) == (verdict == FITS)


@pytest.mark.parametrize(
    ("state", "count", "verdict"),
    [("ready", 1, FITS), ("ready", 2, BLOCKS), ("pending", 1, BLOCKS), (None, 1, UNKNOWN)],
)
def test_a_dynamic_host_volume(state, count, verdict):
    mode = "single-node-single-writer"
    volume = f'volume "data" {{\ntype = "host"\nsource = "data"\naccess_mode = "{mode}"\n}}'
    offered = [{"AccessMode": mode, "AttachmentMode": "file-system"}]
    volumes = state and [{"ID": "v", "State": state, "RequestedCapabilities": offered}]
    given = cluster([node(0, HostVolumes={"data": {"ID": "v"}})], host_volumes=volumes)
    assert fit_of(None, job(group(count=count, more=volume)), given).verdict == verdict


def test_a_namespace_or_pool_that_does_not_exist():
    text = job(group(), more='namespace = "prdo"\nnode_pool = "gpu"')
    given = Cluster(namespaces_json='[{"Name": "prod"}]', node_pools_json='[{"Name": "default"}]')
    namespace, pool = found(plan(None, text, cluster=given), "not-in-cluster")
    assert (namespace.fix, pool.severity) == ('did you mean "prod"?', SEVERITY_ERROR)
    assert not plan(None, text, cluster=Cluster(node_pools_json="[]")).findings


@pytest.mark.parametrize(
    ("config", "has"),
    [
        ('args = ["${meta.zone}"]', {"Meta": {"zone": "a"}}),
        ('args = ["${attr.os.name}"]', {"attributes": {"os.name": "debian"}}),
        ("privileged = true", {"attributes": {"driver.docker.privileged.enabled": "true"}}),
        *(
            (
                f'volumes = ["{path}:/srv"]',
                {"attributes": {"driver.docker.volumes.enabled": "true"}},
            )
            for path in ("/srv", "${NOMAD_ALLOC_DIR}/c")
        ),
    ],
)
def test_nodes_settle_what_a_task_needs_of_its_client(config, has):
    def severities(*nodes):
        reply = plan(None, job(group(config=config)), cluster=cluster(nodes))
        return [one.severity for one in found(reply, "node-cannot-start-task")]

    assert severities(node(0), node(1, Status="down", **has)) == [SEVERITY_ERROR]
    assert severities(node(0), node(1, **has)) == [SEVERITY_WARNING]
    assert severities(node(0, Status="down"), node(1, **has)) == []
    assert severities({"ID": "stub", "Datacenter": "dc1"}) == []


@pytest.mark.parametrize(
    "config",
    [
        'volumes = ["local/a:/a", "../alloc/b:/b"]',
        'args = ["${meta.connect.log_level}", "${attr.kernel.name}"]',
    ],
)
def test_what_every_client_gives_is_not_reported(config):
    reply = plan(None, job(group(config=config)), cluster=cluster([node(0)]))
    assert not found(reply, "node-cannot-start-task")


@pytest.mark.parametrize(("memory", "advice"), [(512, "set canary = 1"), (511, "first make room")])
def test_a_canary_is_advised_only_if_it_fits(memory, advice):
    port = 'network {\nport "http" {}\n}'
    old, new = (job(group(image=image, more=port)) for image in ("app:1", "app:2"))
    reply = plan(old, new, cluster=cluster([node(0, memory)], [allocation(0, port=20001)]))
    assert advice in found(reply, "service-gap")[0].fix


def test_groups_that_each_need_every_node_are_decided_without_a_search():
    apart = "constraint { distinct_hosts = true }"
    text = job(*(group(name, 40, apart) for name in "abc"))
    reply = plan(None, text, cluster=cluster([node(n) for n in range(40)]))
    assert [one.fit.verdict for one in reply.groups] == [FITS] * 3


def test_groups_that_compete_depend_on_nomad():
    reply = plan(
        None, job(group("a", memory=600), group("b", memory=600)), cluster=cluster([node(0)])
    )
    assert [one.fit.verdict for one in reply.groups] == [DEPENDS] * 2
    assert {one.severity for one in found(reply, "rollout-may-block")} == {SEVERITY_WARNING}


@pytest.mark.parametrize("replies", [{"jobs": {}}, {"scheduler": []}, {"volumes": [{"ID": 7}]}])
def test_a_malformed_reply_is_bad_input(replies):
    with pytest.raises(InvalidInputError, match=f"{next(iter(replies))}_json"):
        plan(None, job(group()), cluster=cluster([node(0)], **replies))


def test_a_plan_with_no_nodes_imports_none_of_it():
    script = (
        "import sys; from tests.support import plan; from tests.fit.clusters import group, job;"
        "plan(job(group()), job(group(image='app:2')));"
        "print([m for m in sys.modules if '_server.fit' in m or m.endswith('cluster.records')])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
