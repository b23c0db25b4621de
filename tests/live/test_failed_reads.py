"""Fails each read of a live plan in turn. A plan that did not look must never pass in silence."""

import json

import httpx
import pytest

from meshplan_server.callers.entry_kinds import KINDS
from tests.fit.clusters import group, job
from tests.fleet import jobs as mesh
from tests.live.cluster import EMPTY_CONSUL, ENVIRONMENT, refusal, status
from tests.live.history import upstream_edit
from tests.live.site import SCHEDULER, codes
from tests.live.stores import VARIABLES, Stores, reading
from tests.live.test_room import CSI, shop, with_csi

BLAME = ("token that has", "token may not", "token in", "policy =", "capabilit", "-hidden")


def blocking_rollout(site):
    site.run(shop())
    site.run(shop(500, name="other"), 500)
    site.nomad[SCHEDULER] = {"PreemptionConfig": {"ServiceSchedulerEnabled": True}}
    return shop(501), "rollout-blocks"


def cut_caller(site):
    site.run(mesh.API)
    site.run(mesh.WEB)
    return mesh.job("api", mesh.meshed("renamed")), "upstream-cut"


def stale_edit(site):
    edited = upstream_edit()
    site.run_edited(edited)
    return edited.texts[-1], "stale-upstream-address"


def missing_volume(site):
    site.run(shop())
    with_csi(site, "another")
    return shop(more=CSI % "", count=1), "rollout-blocks"


def missing_pool(site):
    return job(group(), more='node_pool = "gpus"'), "not-in-cluster"


def missing_data(site):
    Stores(site)
    site.nomad["/v1/acl/token/self"] = {"Type": "management"}
    lookups = '{{ key "app/port" }}{{ nomadVar "common/smtp" }}{{ secret "secret/default/web/a" }}'
    return reading(lookups), "lookup-fails"


def cut_off(_):
    raise httpx.RemoteProtocolError("peer closed connection without sending complete message body")


def half_of(site, request):
    """A body that ends early, with nothing but its own syntax to show it."""
    text = site.transport.handle_request(request).text
    return status(200, text[: len(text) // 2])


@pytest.fixture(
    params=[blocking_rollout, cut_caller, stale_edit, missing_volume, missing_pool, missing_data]
)
def finding(request, site, shell, monkeypatch):
    """Sets a scene whose plan fails when all is read, and gives the code that it fails with."""
    if request.param in (blocking_rollout, cut_caller):  # the others are quicker without Consul
        monkeypatch.setenv("CONSUL_HTTP_ADDR", ENVIRONMENT["CONSUL_HTTP_ADDR"])
    site.consul |= EMPTY_CONSUL
    site.grant(**{"*": ["read-job", "list-jobs"]})
    for name, value in VARIABLES.items() if request.param is missing_data else ():
        monkeypatch.setenv(name, value)
    text, code = request.param(site)
    shell.write({"jobs/job.nomad.hcl": text})
    return code


def errors(reply):
    """The codes of the errors in a plan of one job or of many."""
    plans = [one.get("plan", {}) for one in reply.get("jobs", ())]
    found = [
        one.get("finding", one) for part in (reply, *plans) for one in part.get("findings", ())
    ]
    return {one["code"] for one in found if one["severity"] == "SEVERITY_ERROR"}


@pytest.mark.parametrize("planned", ["jobs/job.nomad.hcl", "jobs"])
def test_no_failed_read_passes_in_silence(site, shell, finding, planned):
    whole = shell.run(f"plan {planned} --format json")
    assert (whole.code, finding in errors(whole.json)) == (1, True)
    reads = {(request.url.host, request.url.path): request for request in site.requests}
    assert len(reads) > 10

    for (host, path), request in reads.items():
        cut = cut_off if planned == "jobs" else half_of(site, request)
        for answer in (refusal, status(429), status(500, "No cluster leader"), cut):
            with pytest.MonkeyPatch.context() as patch:
                patch.setitem(getattr(site, host), path, answer)
                done = shell.run(f"plan {planned} --format json")
            said = done.out + done.err
            if answer is refusal:
                assert done.code or done.json.get("not_checked"), path
                continue
            assert done.code == 2, path
            assert path in said
            assert not [words for words in BLAME if words in said], path
            assert not done.out or done.json["conclusion"] == "CONCLUSION_INCOMPLETE"


def test_one_file_and_a_folder_of_it_give_the_same_answer(shell, finding):
    one, many = (
        shell.run(f"plan {flag} jobs/job.nomad.hcl --format json") for flag in ("", "--live")
    )
    [plan] = [entry["plan"] for entry in many.json["jobs"] if "plan" in entry]
    assert errors(one.json) == errors(many.json)
    assert codes(one.json, "not_checked") == codes(many.json, "not_checked")
    assert one.json["runbook"] == plan["runbook"]


@pytest.mark.parametrize("answer", [status(500, "No cluster leader"), cut_off])
def test_saved_replies_keep_an_outage(site, shell, answer):
    site.nomad["/v1/nodes"] = answer
    shell.write({"shop.hcl": shop()})
    for flag in ("--save-replies", "--replies"):
        [entry] = shell.run(f"plan shop.hcl {flag} saved --format json").json["not_checked"]
        assert (entry["code"], entry["required"]) == ("nodes-not-read", True)


@pytest.mark.parametrize("sides", ["old/a.hcl new/a.hcl", "old new"])
@pytest.mark.parametrize(("answer", "code"), [(refusal, 0), (status(503), 2)])
def test_an_offline_plan_names_the_consul_that_it_could_not_read(site, shell, sides, answer, code):
    site.consul |= {f"/v1/config/{kind}": answer for kind in KINDS}
    shell.write({"old/a.hcl": mesh.job("web", mesh.meshed("web")), "new/a.hcl": mesh.WEB})
    done = shell.run(f"plan {sides} --consul-address consul:8500 --format json")
    assert (done.code, codes(done.json, "not_checked")) == (code, {"config-entries-not-read"})
    assert ("service_prefix" in json.dumps(done.json)) == (answer is refusal)
