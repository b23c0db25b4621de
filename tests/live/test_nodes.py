"""What a plan for nodes reads, what it says if it may not, and who may learn what from it."""

import shutil

import pytest

from meshplan import InvalidInputError, Planner, ServiceError
from meshplan.v1.conclusion_pb2 import CONCLUSION_INCOMPLETE
from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.live_pb2 import Live
from meshplan.v1.report_pb2 import RENDER_FORMAT_TEXT, RenderOptions
from tests.audit.world import stored
from tests.fit.clusters import allocation, group, job
from tests.fleet import jobs as mesh
from tests.live.changing import MANAGER, NARROW
from tests.live.cluster import EMPTY_CONSUL, ENVIRONMENT, refusal, status
from tests.live.site import ageless, codes
from tests.live.test_room import CSI, shop, with_csi
from tests.released.history import RECORDED

DRAIN = "plan --drain node-0 --format json"
SERVICE = 'service {\nname = "shop"\n}'
CALLER = job(group(config='args = ["shop.service.consul"]'), name="caller")


def verdicts(reply):
    return {
        one["job"]["id"]: one.get("verdict", "").removeprefix("FIT_VERDICT_")
        for one in reply.get("groups", ())
    }


def run_on_the_second_node(site, text, memory=256, **fields):
    name = site.run(text, memory, **fields)["ID"]
    for one in (site.load[-1], *site.nomad[f"/v1/job/{name}/allocations"]):
        one["NodeID"] = "id-1"


@pytest.fixture
def called(site):
    """The only allocation of "shop" runs on node-0, and that of its caller on node-1."""
    for one in site.nodes:
        one["Attributes"]["consul.version"] = "1.20.0"
    site.run(shop(more=SERVICE, count=1))
    run_on_the_second_node(site, CALLER)
    return site


def test_only_the_jobs_on_the_node_are_read_whole_and_the_others_are_callers(called, shell):
    done = shell.run(DRAIN)
    [outage] = done.json["groups"][0]["outages"]
    assert (done.code, verdicts(done.json)) == (0, {"shop": "FITS"})
    assert [one["job"]["id"] for one in outage["callers"]] == ["caller"]
    paths = [request.url.path for request in called.requests]
    assert len(paths) == len(set(paths))
    assert not {"/v1/job/caller/allocations", "/v1/vars"} & set(paths)


@pytest.mark.parametrize("why", ["draining", "canary", "old version", "system job"])
def test_a_job_that_may_want_room_is_read_whole_too(called, shell, why):
    if why == "draining":
        called.nodes[1]["DrainStrategy"] = {}
    elif why == "canary":
        called.load[-1]["DeploymentStatus"] = {"Canary": True}
    else:
        called.nomad["/v1/job/caller"] |= {"Type": "system"} if "job" in why else {"Version": 1}
    shell.run(DRAIN)
    assert called.asked("/v1/job/caller/deployment")


def test_earlier_versions_are_read_only_while_one_runs(site, shell):
    current = site.run(shop(900), Version=1)
    site.nomad["/v1/job/shop/versions"] = {"Versions": [current, stored(shop())]}
    assert verdicts(shell.run(DRAIN).json) == {"shop": "BLOCKS"}
    assert not site.asked("/v1/job/shop/versions")
    for one in (site.load[0], site.nomad["/v1/job/shop/allocations"][0]):
        one["JobVersion"] = 0
    assert "not_checked" not in shell.run(DRAIN).json
    assert site.asked("/v1/job/shop/versions")


@pytest.mark.parametrize("flags", ["--drain node-0", "--lose id-0 --drain node-1", "--lose any"])
def test_every_way_of_reading_gives_the_same_plan(called, shell, server, flags):
    def plan(more):
        done = shell.run(f"plan {flags} --format json {more}")
        return done.code, ageless(done.json)

    live = plan("--save-replies saved")
    assert shell.run("snapshot whole").code == 0
    for more in ("--replies saved", "--replies whole", f"--server {server.address}"):
        assert plan(more) == live, more


@pytest.mark.parametrize("namespace", ["*", "team"])
def test_the_shells_namespace_narrows_nothing(called, shell, monkeypatch, namespace):
    monkeypatch.setenv("NOMAD_NAMESPACE", namespace)
    assert verdicts(shell.run(DRAIN).json) == {"shop": "FITS"}


def test_the_volumes_of_the_stored_jobs_are_read(site, shell):
    with_csi(site, "data", "unused")
    site.run(shop(more=CSI % "", count=1))
    assert verdicts(shell.run(DRAIN).json) == {"shop": "FITS"}
    assert not site.asked("/v1/volume/csi/unused")
    site.nomad["/v1/volume/csi/data"]["Schedulable"] = False
    assert verdicts(shell.run(DRAIN).json) == {"shop": "BLOCKS"}


def test_an_allocation_that_moved_after_the_load_was_read_counts_once(site, shell):
    site.run(shop(count=1))
    own = site.nomad["/v1/job/shop/allocations"]
    own[:] = [own[0] | {"DesiredStatus": "stop"}, allocation(1) | {"AllocatedResources": None}]
    [found] = shell.run(DRAIN).json["groups"]
    assert (found["verdict"], found["running_before"]) == ("FIT_VERDICT_FITS", 1)


def test_a_launched_job_is_read_live_and_left_to_its_parent_in_a_snapshot(site, shell, server):
    parent = site.run(
        job(group(), kind="batch", name="report", more='periodic { cron = "@daily" }')
    )
    site.load.clear()
    site.nomad["/v1/job/report/allocations"] = []
    site.run(job(group(), kind="batch", name="report/periodic-1"), ParentID=parent["ID"])
    live = shell.run(DRAIN).json
    assert site.asked("/v1/job/report/periodic-1")
    assert (list(verdicts(live)), live["waits_for_deadline"]) == (["report/periodic-1"], True)
    shell.run("snapshot whole")
    shutil.copytree("whole/nomad", "older/nomad", ignore=lambda *_: ["in-snapshot.json"])
    del site.jobs[-1]  # as if it were launched after the jobs were listed
    shell.run("snapshot busy")
    for more in ("whole", "older", "busy", f"whole --server {server.address}"):
        saved = shell.run(f"{DRAIN} --replies {more}")
        assert (saved.code, saved.json["groups"]) == (0, live["groups"])


@pytest.mark.parametrize("flags", ["--drain node-0", "--lose any"])
def test_no_failed_read_passes_in_silence(site, shell, flags):
    site.grant(**{"*": ["read-job", "list-jobs"]})
    site.run(shop(600), 600)
    site.nomad["/v1/nodes"][0]["Name"] = "node-0"
    command = f"plan {flags} --format json"
    assert shell.run(command).code == 1
    for path in {request.url.path for request in site.requests}:
        for answer in (refusal, status(500, "No cluster leader")):
            with pytest.MonkeyPatch.context() as patch:
                patch.setitem(site.nomad, path, answer)
                done = shell.run(command)
            assert done.code in ((1, 2) if answer is refusal else (2,)), path
            assert answer is refusal or path in done.out + done.err


@pytest.mark.parametrize("path", ["/v1/job/shop", "/v1/job/shop/allocations"])
@pytest.mark.parametrize("answer", [refusal, status(404, "job not found")])
def test_a_job_on_the_node_that_cannot_be_read_does_not_vanish(site, shell, path, answer):
    site.run(shop())
    site.nomad[path] = answer
    done = shell.run("plan --drain node-0 --fail-on never")
    assert (done.code, "INCOMPLETE" in done.out, '"shop"' in done.out) == (2, True, True)
    assert "nomad node drain" not in done.out


@pytest.mark.parametrize(
    ("name", "code", "missing"), [("shop", 2, "job-not-read"), ("caller", 0, "incomplete-mesh")]
)
def test_a_stored_job_that_makes_no_sense_is_required_only_on_the_node(
    called, shell, server, name, code, missing
):
    called.nomad[f"/v1/job/{name}"]["TaskGroups"][0]["Tasks"][0]["KillTimeout"] = "soon"
    for more in ("", f"--server {server.address}"):
        done = shell.run(f"{DRAIN} {more}")
        assert (done.code, codes(done.json, "not_checked")) == (code, {missing})


def test_a_snapshot_of_a_released_meshplan_is_enough(shell):
    done = shell.run(f"plan --lose n1 --format json --replies {RECORDED / '947506d' / 'snapshot'}")
    assert (done.code, verdicts(done.json)) == (0, {"web": "FITS"})


def test_consuls_config_entries_lead_to_callers_by_another_name(site, shell, monkeypatch):
    site.run(mesh.job("shop", mesh.meshed("shop")))
    run_on_the_second_node(site, mesh.job("caller", mesh.meshed("caller", "store")))
    redirect = {"Kind": "service-resolver", "Name": "store", "Redirect": {"Service": "shop"}}
    site.consul |= EMPTY_CONSUL | {"/v1/config/service-resolver": [redirect]}

    def callers():
        [outage] = shell.run(DRAIN).json["groups"][0]["outages"]
        return [one["job"]["id"] for one in outage.get("callers", ())]

    assert callers() == []
    monkeypatch.setenv("CONSUL_HTTP_ADDR", ENVIRONMENT["CONSUL_HTTP_ADDR"])
    assert callers() == ["caller"]


@pytest.mark.parametrize("path", ["/v1/nodes", "/v1/allocations"])
def test_without_a_list_nothing_is_planned_and_the_right_is_named(called, shell, path):
    called.nomad[path] = refusal
    done = shell.run("plan --drain node-0")
    assert (done.code, done.out, "use a Nomad token that has" in done.err) == (2, "", True)
    with pytest.raises(ServiceError, match="PERMISSION_DENIED"):
        Planner(live=True).plan_nodes(drain="node-0", live=True)


@pytest.mark.parametrize("nodes", [{"drain": "node-0"}, {"lose_any": True}])
def test_a_token_that_misses_a_namespace_gets_no_pass_and_no_name(nomad, served, nodes):
    nomad.secure()
    nomad.run(shop(count=1))
    nomad.run(shop(700, name="payroll"), 700, Namespace="team")
    for token in (None, MANAGER):
        assert "payroll" in str(served.with_nomad_token(token).plan_nodes(**nodes, live=True))
    narrow = served.with_nomad_token(NARROW).plan_nodes(**nodes, live=True)
    assert (narrow.conclusion, "payroll" in str(narrow)) == (CONCLUSION_INCOMPLETE, False)
    assert "namespaces-hidden" in {entry.code for entry in narrow.not_checked}


def test_a_caller_who_may_not_list_the_nodes_learns_none_from_the_kept_ones(nomad, served):
    nomad.secure()
    listed = nomad.nomad["/v1/nodes"]
    nomad.nomad["/v1/nodes"] = lambda request: (
        refusal(request) if request.headers["X-Nomad-Token"] == NARROW else listed
    )
    with pytest.raises(ServiceError, match="PERMISSION_DENIED") as raised:
        served.with_nomad_token(NARROW).plan_nodes(drain="node-00", live=True)
    assert "node-0" not in str(raised.value)


def planted(place):
    return f"plum{place}vellum"


def on_meta(key, test):
    return f'constraint {{\nattribute = "${{meta.{key}}}"\n{test}\n}}'


@pytest.fixture
def with_values(nomad):
    """Jobs of which a drain of node-0 has much to say, and nodes, with a value in every place."""
    nomad.secure()
    usual = {"attributes": {"consul.version": "1.20.0"}}
    meta = {key: planted(key) for key in ("tier", "rack", "zone")}
    nomad.set_node(0, Meta=meta, **usual)
    nomad.set_node(1, Meta={"zone": planted("other"), "rack": planted("elsewhere")}, **usual)
    groups = {
        "pinned": {"more": on_meta("tier", f'value = "{planted("tier")}"')},
        "matched": {"more": on_meta("rack", f'regexp = "^{planted("rack")}"')},
        "spread": {"more": 'constraint { distinct_property = "${meta.zone}" }', "count": 2},
        "called": {"more": f'service {{\nname = "called"\ntags = ["{planted("tag")}"]\n}}'},
        "mounted": {"config": f'volumes = ["/srv/{planted("path")}:/data"]'},
        "caller": {
            "config": f'args = ["http://called.service.consul/{planted("url")}"]',
            "count": 2,
        },
    }
    for name, fields in groups.items():
        nomad.run(job(group(memory=10, **fields), name=name), 10)


@pytest.mark.usefixtures("with_values")
@pytest.mark.parametrize("nodes", [{"drain": "node-0"}, {"lose_any": True}])
def test_the_servers_own_token_shows_no_value_of_a_job_or_a_node(served, nodes):
    render = RenderOptions(format=RENDER_FORMAT_TEXT, verbose=True)
    reply = served.plan_nodes(**nodes, live=True, show_secrets=True, render=render)
    assert all(f"{name} › web" in reply.rendered for name in ("pinned", "matched", "spread"))
    assert "plum" not in str(reply)


@pytest.mark.usefixtures("with_values")
def test_a_user_who_may_read_the_cluster_sees_its_values_only_on_request(served, shell):
    own = served.with_nomad_token(MANAGER).plan_nodes(drain="node-0", live=True, show_secrets=True)
    assert planted("tier") in str(own)
    assert planted("tier") in shell.run("plan --drain node-0 --show-secrets").out
    for form in ("text", "json", "markdown", "sarif"):
        assert "plum" not in shell.run(f"plan --drain node-0 --verbose --format {form}").out


@pytest.mark.parametrize("flags", ["--drain db01.example.com", "--lose any"])
def test_a_node_is_named_even_if_a_job_holds_its_name(site, shell, flags):
    name = site.nodes[0]["Name"] = "db01.example.com"
    pinned = f'constraint {{\nattribute = "${{node.unique.name}}"\nvalue = "{name}"\n}}'
    site.run(shop(more=pinned, count=1))
    done = shell.run(f"plan {flags}")
    assert (done.code, name in done.out, "(masked)" in done.out) == (1, True, False)


def test_a_server_plans_from_the_lists_that_it_keeps(nomad, served):
    nomad.run(shop())
    served.plan_nodes(drain="node-0", live=True)
    nomad.read_whole()
    assert served.plan_nodes(drain="node-0", live=True).cluster_index == nomad.index
    assert nomad.read_whole() == {"/v1/job/shop/allocations", "/v1/job/shop/deployment"}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"jobs": [Planner().parse_job({"file": {"text": shop()}}).job]}, "`jobs` cannot be set"),
        ({"cluster": Cluster(whole_cluster=True)}, "`cluster` cannot be set"),
        ({"live": Live(without_fit=True)}, "`without_fit` leaves out"),
        ({"drain": "node-2"}, 'no node is named "node-2"'),
        ({"drain": "id-"}, "fits 2 nodes"),
        ({"drain": ()}, "name nodes in"),
    ],
)
def test_a_bad_live_request_is_refused(served, fields, message):
    with pytest.raises(InvalidInputError, match=message):
        served.plan_nodes(**{"drain": "node-0", "live": True} | fields)


def test_without_a_cluster_a_live_request_is_refused():
    with pytest.raises(ServiceError, match=r"FAILED_PRECONDITION: .*--live"):
        Planner().plan_nodes(drain="node-0", live=True)
