"""What a live plan reads for its replay, and what it says if it may not."""

import pytest

from tests.fit.clusters import group, job, node
from tests.live.cluster import json_reply, refusal, status
from tests.live.site import SCHEDULER, ageless, codes, verdict

CSI = """volume "data" {
  type = "csi"
  source = "data"
  access_mode = "single-node-writer"
  attachment_mode = "file-system"
  %s
}"""


def shop(memory=256, more="", count=2, **of_the_job):
    return job(group(count=count, memory=memory, more=more), **of_the_job)


@pytest.fixture
def plan(site, shell):
    """Each node has 256 MB of the job, and 500 MB of another."""
    site.run(shop())
    site.run(shop(500, name="other"), 500)

    def run(text, flags=""):
        shell.write({"shop.hcl": text})
        done = shell.run(f"plan shop.hcl --format json {flags}")
        return done.json if done.out else done

    return run


def with_csi(site, *names):
    for one in site.nodes:
        one["CSINodePlugins"] = {"p": {"Healthy": True, "NodeInfo": {"MaxVolumes": 9}}}
    site.nomad["/v1/volumes"] = stubs = [{"ID": name, "Namespace": "default"} for name in names]
    site.nomad |= {f"/v1/volume/csi/{one['ID']}": one | {"PluginID": "p"} for one in stubs}


@pytest.mark.parametrize(("memory", "expected"), [(500, "FITS"), (501, "BLOCKS")])
def test_the_rollout_is_replayed_by_default(plan, memory, expected):
    reply = plan(shop(memory))
    assert (verdict(reply), codes(reply, "assumptions")) == (expected, {"placements-healthy"})


def test_the_flag_reads_no_node_and_no_load(site, plan):
    assert verdict(plan(shop(501), "--no-fit")) == ""
    assert not site.asked("/v1/node/id-0") + site.asked("/v1/allocations") + site.asked(SCHEDULER)


def test_every_page_of_the_load_counts(site, plan):
    def paged(request):
        if request.url.params.get("next_token"):
            return site.load[2:]
        return json_reply(site.load[:2], headers={"X-Nomad-NextToken": "2.x"})

    site.nomad["/v1/allocations"] = paged
    assert verdict(plan(shop(501), "--save-replies saved")) == "BLOCKS"
    assert verdict(plan(shop(501), "--replies saved")) == "BLOCKS"


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("/v1/nodes", "nodes-not-read"),
        ("/v1/node/id-1", "nodes-not-read"),
        ("/v1/allocations", "allocations-not-read"),
        ("/v1/acl/token/self", "namespaces-hidden"),
    ],
)
def test_what_may_not_be_read_is_named_and_is_no_fit(site, plan, path, code):
    site.nomad[path] = refusal
    reply = plan(shop(300))
    assert (verdict(reply), code in codes(reply, "assumptions")) == ("", True)


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"*": ["read-job"], "prod": ["read-job", "submit-job"]}, "FITS"),
        ({"default": ["read-job"]}, ""),
        ({"*": ["read-job"], "prod": ["list-jobs"]}, ""),
        ({"*": ["read-job"], "prod": ["read-job", "deny"]}, ""),
    ],
)
def test_only_a_token_that_reads_every_namespace_proves_a_fit(site, plan, rules, expected):
    site.grant(**rules)
    assert (verdict(plan(shop(500))), verdict(plan(shop(501)))) == (expected, "BLOCKS")


def test_the_text_says_that_the_fit_is_not_known(site, plan, shell):
    site.grant(default=["read-job"])
    plan(shop(300))
    text = shell.run("plan shop.hcl").out
    assert "Fit  not known" in text
    assert "may not see all of the allocations" in text


def test_nodes_may_come_and_go_during_the_read(site, plan):
    site.nomad["/v1/nodes"] = [{"ID": name, "Datacenter": "dc1"} for name in ("id-0", "gone")]
    site.nomad["/v1/node/gone"] = status(404, "node not found")
    assert verdict(plan(shop(500))) == "FITS"


def test_priorities_count_only_where_a_job_may_preempt(site, plan):
    urgent = job(group(count=2, memory=600), more="priority = 90")
    assert verdict(plan(urgent)) == "BLOCKS"
    site.nomad[SCHEDULER] = {"PreemptionConfig": {"ServiceSchedulerEnabled": True}}
    assert verdict(plan(urgent)) == "FITS"
    site.nomad["/v1/jobs"] = refusal
    assert (verdict(reply := plan(urgent)), codes(reply)) == ("", set())
    assert "priorities-not-read" in codes(reply, "assumptions")


def test_a_volume_that_cannot_be_read_is_not_one_that_is_missing(site, plan):
    with_csi(site, "data")
    assert verdict(plan(shop(more=CSI % "", count=1))) == "FITS"
    site.nomad["/v1/volume/csi/data"] = refusal
    reply = plan(shop(more=CSI % "", count=1))
    assert (verdict(reply), "volumes-not-read" in codes(reply, "assumptions")) == ("", True)
    del site.nomad["/v1/volume/csi/data"]
    assert verdict(plan(shop(more=CSI % "", count=1))) == "BLOCKS"


def test_each_allocations_own_volume_is_read_also_if_counts_are_preserved(site, plan):
    with_csi(site, "data[0]", "data[1]")
    assert (
        verdict(plan(shop(more=CSI % "per_alloc = true", count=1), "--preserve-counts")) == "FITS"
    )
    assert verdict(plan(shop(10, more=CSI % "per_alloc = true", count=3))) == "BLOCKS"


@pytest.mark.parametrize(("state", "expected"), [("ready", "FITS"), ("pending", "BLOCKS")])
def test_a_dynamic_host_volume_is_found_through_its_node(site, plan, state, expected):
    site.nodes[0]["HostVolumes"] = {"data": {"ID": "v1"}}
    mode = {"AccessMode": "single-node-writer", "AttachmentMode": "file-system"}
    site.nomad["/v1/volume/host/v1"] = {"ID": "v1", "State": state, "RequestedCapabilities": [mode]}
    assert verdict(plan(shop(10, (CSI % "").replace("csi", "host")))) == expected


def test_a_pool_is_missing_only_if_that_is_shown(site, plan):
    def in_pool(name):
        return plan(job(group(), more=f'node_pool = "{name}"'))

    [finding] = [one for one in in_pool("gpus")["findings"] if one["code"] == "not-in-cluster"]
    assert '"gpu"' in finding["fix"]
    site.grant(**{"*": ["read-job"]})
    assert "not-in-cluster" in codes(in_pool("hidden"))
    site.nomad["/v1/node/pool/hidden"] = refusal
    reply = in_pool("hidden")
    assert "not-in-cluster" not in codes(reply)
    assert "pools-not-read" in codes(reply, "assumptions")


def test_replies_saved_for_one_edit_do_not_vouch_for_another(site, plan):
    with_csi(site, "data")
    live = plan(shop(300), "--save-replies saved")
    site.requests.clear()
    assert plan(shop(300), "--replies saved") == live
    reply = plan(shop(more=CSI % "", count=1), "--replies saved")
    assert (verdict(reply), "volumes-not-read" in codes(reply, "assumptions")) == ("", True)
    assert "meshplan snapshot" in plan(shop(name="other"), "--replies saved").err
    assert "of region global, not of us" in plan(shop(), "--replies saved --region us").err
    assert not site.requests


def test_a_snapshot_serves_any_later_edit(site, plan, shell):
    with_csi(site, "data")
    assert shell.run("snapshot saved").out.startswith("saved 2 jobs and 2 nodes")
    edits = [
        shop(501),
        shop(name="other"),
        shop(244, name="new"),
        shop(more=CSI % "", count=1),
        shop(more=CSI % "per_alloc = true"),
        job(group(), more='node_pool = "gpus"'),
    ]
    live = list(map(plan, edits))
    assert list(map(verdict, live)) == ["BLOCKS", "FITS", "FITS", "FITS", "BLOCKS", ""]
    site.requests.clear()
    assert [ageless(plan(text, "--replies saved")) for text in edits] == live
    assert 'no namespace "prdo"' in plan(shop(), "--replies saved --namespace prdo").err
    assert not site.requests
    assert "is not empty" in shell.run("snapshot saved").err


def test_a_narrow_snapshot_says_so_and_calls_no_hidden_job_new(site, plan, shell):
    site.grant(default=["read-job", "list-jobs"])
    assert "may not see all of the allocations" in shell.run("snapshot saved").err
    assert plan(shop(name="new"), "--replies saved")["groups"][0]["action"] == "ACTION_CREATE"
    assert plan(shop(name="new"), "--replies saved --namespace prod").code == 2


def test_a_job_that_waits_for_room_is_read_with_what_it_asks_for(site, shell):
    """The second allocation can grow only in the room that the first one leaves."""
    site.run(shop(500), 500)
    site.nodes[1]["NodeResources"]["Memory"]["MemoryMB"] = 500
    site.nodes[0]["NodeResources"]["Memory"]["MemoryMB"] = 700
    site.nomad["/v1/node/id-2"] = node(2, 600)
    site.nomad["/v1/nodes"].append({"ID": "id-2", "Datacenter": "dc1"})
    other = site.run(shop(650, count=0, name="other"))
    shell.write({"shop.hcl": shop(600)})

    def plan():
        return shell.run("plan shop.hcl --format json").json

    assert verdict(plan()) == "FITS"
    site.jobs[-1] = other | {"JobSummary": {"Summary": {"web": {"Queued": 1}}}}
    assert verdict(plan()) == "DEPENDS"
    site.nomad["/v1/job/other"] = refusal
    assert (verdict(reply := plan()), "waiting-jobs-not-read" in codes(reply, "not_checked")) == (
        "FITS",
        True,
    )


@pytest.mark.parametrize(
    ("other_asks", "expected"), [("multi-writer", "FITS"), ("single-writer", ""), (None, "BLOCKS")]
)
def test_a_host_volume_is_read_with_how_its_users_hold_it(site, shell, other_asks, expected):
    """With no user, the volume is one of another namespace."""
    modes = [f"single-node-{mode}" for mode in ("multi-writer", "single-writer")]
    volume = CSI.replace('"csi"', '"host"').replace("single-node-writer", "single-node-%s")
    site.nodes[0]["HostVolumes"] = {"data": {"ID": "v"}}
    if other_asks:
        site.run(shop(more=volume % (other_asks, ""), count=1, name="other"))
        offered = [{"AccessMode": mode, "AttachmentMode": "file-system"} for mode in modes]
        found = {"ID": "v", "State": "ready", "RequestedCapabilities": offered}
        site.nomad["/v1/volume/host/v"] = found | {"Allocations": site.load}
    shell.write({"shop.hcl": shop(more=volume % ("multi-writer", ""), count=1)})
    assert verdict(shell.run("plan shop.hcl --format json").json) == expected


@pytest.mark.parametrize(("read_only", "expected"), [("false", "BLOCKS"), ("true", "DEPENDS")])
def test_only_a_writer_surely_keeps_a_single_writer_away(site, shell, read_only, expected):
    volume = CSI.replace('"csi"', '"host"').replace("node-writer", "node-single-writer")
    site.nodes[0]["HostVolumes"] = {"data": {"ID": "v"}}
    site.run(shop(more=volume % f"read_only = {read_only}", count=1, name="other"))
    offered = [{"AccessMode": "single-node-single-writer", "AttachmentMode": "file-system"}]
    found = {"ID": "v", "Name": "data", "State": "ready", "RequestedCapabilities": offered}
    site.nomad["/v1/volume/host/v"] = found | {"Allocations": site.load}
    shell.write({"shop.hcl": shop(more=volume % "", count=1)})
    assert verdict(shell.run("plan shop.hcl --format json").json) == expected
