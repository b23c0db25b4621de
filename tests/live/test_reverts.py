"""meshplan plan --revert"""

import json

import pytest

from meshplan import InvalidInputError, Planner
from meshplan.v1 import Job, Revert, Submission
from tests.audit.world import stored
from tests.fit.clusters import group, job
from tests.fleet import jobs as mesh
from tests.live.changing import MANAGER
from tests.live.cluster import refusal, status
from tests.live.site import codes, commands, steps, verdict
from tests.rpc.running import LocalServer
from tests.support import job_input, plan

VERSIONS = "/v1/job/shop/versions"
GUARD = """test "$(nomad job inspect -namespace=default -t '{{.JobModifyIndex}}' shop)" = 7 && """
OLD_VALUE, NEW_VALUE = "plum-anchor-vellum", "quince-harbour-slate"


def shop(image, count=2, more="", **fields):
    return job(group(count=count, image=image, more=more, **fields))


@pytest.fixture
def revert(site, shell):
    def run(words="shop 0"):
        done = shell.run(f"plan --revert {words} --format json")
        return done.code, done.json

    return run


def test_the_version_and_its_count_come_back(site, shell, revert):
    site.run_versions(shop("app:1"), shop("app:2"), shop("app:2", count=4))
    code, reply = revert()
    assert (code, reply["reverts_to"], verdict(reply)) == (0, "0", "FITS")
    assert reply["changes"][0]["path"]["segments"][-1]["field"] == "count"
    assert reply["groups"][0]["first_pass"] == {"stop": 2, "destructive": 1, "ignore": 1}
    assert steps(reply) == ["REVERT", "WAIT"]
    assert commands(reply) == [GUARD + "nomad job revert -namespace=default shop 0"]
    text = shell.run("plan --revert shop 0").out
    assert text.startswith('job "shop" · revert to version 0 · ')
    assert '"app:2" → "app:1"' in text
    assert "revert to version 0" in shell.run("plan --revert shop 0 --format markdown").out[:99]


def test_a_version_with_a_canary_waits_for_its_promotion(site, revert):
    site.run_versions(shop("app:1", more="update { canary = 1 }"), shop("app:2"))
    _, reply = revert()
    assert steps(reply) == ["REVERT", "WAIT", "PROMOTE"]
    assert commands(reply)[0].endswith("nomad job revert -namespace=default -detach shop 0")


def test_the_command_names_the_namespace_the_region_and_the_address(site, revert):
    where = 'namespace = "team"\nregion = "eu"'
    site.run_versions(*(job(group(image=image), more=where) for image in ("app:1", "app:2")))
    _, reply = revert("shop 0 --namespace team --region eu --address http://nomad:4646")
    export, command = commands(reply)
    assert export == "export NOMAD_ADDR=http://nomad:4646"
    assert command.count(" -namespace=team -region=eu ") == 2
    assert site.asked(VERSIONS)[0].url.params["namespace"] == "team"


def test_a_stopped_version_stops_the_job_and_cuts_its_callers(site, revert):
    site.run_versions(mesh.API, mesh.API)[0]["Stop"] = True
    _, reply = revert("api 0")
    assert (reply["groups"][0]["action"], steps(reply)) == ("ACTION_STOP", ["REVERT"])
    assert "which stops it" in reply["runbook"][0]["description"]
    site.run(mesh.WEB)
    code, reply = revert("api 0")
    assert (code, "upstream-cut" in codes(reply), steps(reply)) == (1, True, ["EDIT"])


def test_a_stopped_job_starts_again(site, revert):
    site.run_versions(shop("app:1"), shop("app:1"))[1]["Stop"] = True
    site.load.clear()
    site.nomad["/v1/job/shop/allocations"] = []
    _, reply = revert()
    assert (reply["groups"][0]["first_pass"], steps(reply)) == ({"place": 2}, ["REVERT", "WAIT"])


def test_a_version_like_the_current_one_needs_no_command(site, revert):
    site.run_versions(shop("app:1"), shop("app:2"), shop("app:1"))
    code, reply = revert()
    assert (code, reply.get("job_changes"), steps(reply)) == (0, None, [])


def test_what_the_old_version_needs_of_the_cluster_is_read(site, revert):
    template = 'template {\ndestination = "a"\ndata = "{{ nomadVar \\"nomad/jobs/shop\\" }}"\n}'
    old = shop("app:1").replace("resources {", f"{template}\nresources {{")
    site.run_versions(old, shop("app:2"))
    code, reply = revert()
    assert (code, steps(reply)) == (1, ["EDIT", "EDIT"])
    assert "nomad/jobs/shop" in reply["findings"][0]["message"]
    saving = "`nomad job inspect -namespace=default -version=0 shop`"
    assert saving in reply["runbook"][0]["description"]


def test_an_autoscaled_count_cannot_be_preserved(site, shell, revert):
    scaling = "scaling {\nmin = 1\nmax = 9\n}"
    site.run_versions(shop("app:1", 2, scaling), shop("app:1", 3, scaling))
    shell.write({"meshplan.toml": "preserve_counts = true"})
    _, reply = revert()
    [finding] = reply["findings"]
    assert finding["fix"].endswith("run `nomad job scale -namespace=default shop web 3`")
    assert steps(reply) == ["DECIDE", "REVERT", "WAIT"]
    assert "preserve" not in json.dumps(reply["runbook"])


def test_a_tag_names_a_version_unless_several_have_it(site, revert):
    versions = site.run_versions(shop("app:1"), shop("app:1", 3), shop("app:2"))
    versions[1]["VersionTag"] = {"Name": "good"}
    _, reply = revert("shop good")
    assert commands(reply)[0].endswith(" shop 1")
    assert "version_tag" not in json.dumps(reply["changes"])
    versions[0]["VersionTag"] = {"Name": "good"}
    assert 'versions 1, 0 of job "shop" have that tag' in str(revert("shop good"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("shop 3", 'version 3 is the current one of job "shop"'),
        ("shop 1", 'no version 1 of job "shop"; it keeps versions 3, 2, 0, and is at 3'),
        ("shop 4", "no version 4"),
        (f"shop {'9' * 5000}", "has that tag"),
        ("shop ''", "a revert needs a job's ID, and a version or tag"),
        ("shpo 0", 'Nomad has no job "shpo" in namespace "default" to revert'),
        ("shop 0 --preserve-counts", "no --preserve-counts"),
        ("shop 0 shop.hcl", "no path"),
        ("shop 0 -var a=b", "no job declares such a variable"),
    ],
    ids=lambda text: text[:30],
)
def test_what_cannot_be_reverted_is_an_error(site, shell, words, message):
    versions = site.run_versions(*(shop(f"app:{number}") for number in range(4)))
    site.nomad[VERSIONS]["Versions"].remove(versions[1])
    # An allocation still runs the version that Nomad has dropped, which does not bring it back.
    allocation = site.nomad["/v1/job/shop/allocations"][0]
    allocation["JobVersion"] = 1
    site.nomad[f"/v1/allocation/{allocation['ID']}"] = allocation | {"Job": versions[1]}
    done = shell.run(f"plan --revert {words}")
    assert (done.code, message in done.err) == (2, True), done.err


def test_a_version_on_which_nomads_revert_panics_is_refused(site, shell):
    sidecar = mesh.service("api", "sidecar_service {}\nsidecar_task {\nidentity { env = true }\n}")
    site.run_versions(mesh.job("api", sidecar), mesh.API)
    done = shell.run("plan --revert api 0")
    assert (done.code, "Nomad's server panics" in done.err) == (2, True)


@pytest.mark.parametrize("answer", [refusal, status(500)])
def test_versions_that_cannot_be_read_are_not_said_to_be_gone(site, shell, answer):
    site.run_versions(shop("app:1"), shop("app:2"))
    site.nomad[VERSIONS] = answer
    done = shell.run("plan --revert shop 0")
    assert (done.code, "versions could not be read" in done.err) == (2, True)


def test_a_snapshot_and_a_server_give_the_same_plan(site, shell, revert):
    site.run_versions(shop("app:1"), shop("app:2"))
    _, live = revert()
    assert shell.run("snapshot saved").code == 0
    with LocalServer() as server:
        for more in ("--replies saved", f"--server {server.address}"):
            _, reply = revert(f"shop 0 {more}")
            assert (reply["groups"], reply["runbook"]) == (live["groups"], live["runbook"])


def with_values():
    return [job(group(), more=f'meta {{ relay = "{one}" }}') for one in (OLD_VALUE, NEW_VALUE)]


@pytest.mark.parametrize("format_", ["text", "json", "markdown", "sarif"])
def test_the_values_of_neither_side_are_shown(site, shell, format_):
    site.run_versions(*with_values())
    done = shell.run(f"plan --revert shop 0 --verbose --format {format_}")
    assert (done.code, "plum" in done.out, "quince" in done.out) == (0, False, False)
    assert OLD_VALUE in shell.run("plan --revert shop 0 --show-secrets").out


def test_a_servers_own_token_shows_no_value_whatever_the_request_asks(nomad, served):
    nomad.secure()
    nomad.run_versions(*with_values())
    asked = {"revert": Revert(job_id="shop", version=0), "live": True, "show_secrets": True}
    reply = served.plan_update(**asked)
    assert (reply.changes[0].masked, "plum" in str(reply)) == (True, False)
    assert OLD_VALUE in str(served.with_nomad_token(MANAGER).plan_update(**asked))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"desired": Job(id="shop")}, "`desired` cannot be set"),
        ({"current": Job(id="shop")}, "`current` cannot be set"),
        ({"preserve_counts": True}, "Nomad cannot preserve them"),
        ({"revert": Revert(job_id="shop")}, "a version or tag"),
    ],
)
def test_a_live_request_holds_only_the_revert(site, fields, message):
    site.run_versions(shop("app:1"), shop("app:2"))
    with pytest.raises(InvalidInputError, match=message):
        Planner(live=True).plan_update(
            **{"revert": Revert(job_id="shop", version=0), "live": True} | fields
        )


def test_without_live_the_caller_gives_both_stored_versions():
    old, now = (json.dumps(stored(shop(f"app:{number}"), number)) for number in range(2))
    [step, _] = plan(now, old, revert=Revert(), submission=Submission()).runbook
    assert step.command == "nomad job revert -namespace=default shop 0"
    assert "nothing checks" in step.description
    for desired, revert in ((shop("app:0"), Revert()), (None, Revert()), (old, Revert(version=5))):
        with pytest.raises(InvalidInputError, match=r"^revert: "):
            plan(now, job_input(desired), revert=revert)
