"""A saved folder holds only what is read, and gives the same answers as the cluster."""

import ast
import json
from pathlib import Path

import httpx
import pytest

from meshplan_server import callers
from meshplan_server.callers.replies import PlannedEntry
from meshplan_server.cluster.allow_list import AllowList
from tests.audit.world import GATEWAY, UNKNOWN_SERVICE, WEB, World
from tests.live.cluster import (
    CONSUL_TOKEN,
    EMPTY_CONSUL,
    ENVIRONMENT,
    INTENTION_CHECK,
    NOMAD_TOKEN,
    status,
)
from tests.live.site import SCHEDULER, ageless, codes, verdict
from tests.live.test_room import CSI, shop, with_csi
from tests.released.cluster import CONSUL_PASSWORD, TOKEN
from tests.released.history import RECORDED

SECRET = "never-to-be-saved"
CALLER = WEB.replace('job "web"', 'job "caller"')
# In these objects every key is data, so a key that is added to one would be read.
OF_ANY_KEY = {"Attributes", "Meta", "Drivers", "Tasks", "TaskStates", "CSINodePlugins"}
OF_ANY_KEY |= {"TaggedAddresses", "HTTP", "WriteAllocs", "SignedIdentities", "Services"}


def planted(value, key=""):
    """The reply as a later release might give it, with a new secret field in every record."""
    if isinstance(value, list):
        return [planted(one) for one in value]
    if not isinstance(value, dict) or key == "Config":  # a proxy's settings are read whole
        return value
    if "TaskGroups" in value and "Version" in value:  # a job, which is saved whole
        return value | dict.fromkeys(("VaultToken", "ConsulToken", "NomadTokenID"), SECRET)
    inner = {name: planted(one, name) for name, one in value.items()}
    return inner if key in OF_ANY_KEY else inner | {"NewField": SECRET}


def plant_everywhere(cluster):
    for replies in (cluster.nomad, cluster.consul):
        replies |= {path: planted(reply) for path, reply in replies.items()}


def files_with(text, folder="saved"):
    files = [file for file in Path(folder).rglob("*") if file.is_file()]
    assert files
    return [file.name for file in files if text in file.name + file.read_text()]


@pytest.fixture
def with_consul(monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def secured(site, shell, with_consul):
    """A cluster that has a secret in each place where a real one has them."""
    site.run(shop())
    site.grant(**{"*": ["read-job", "list-jobs"]})
    with_csi(site, "data")
    nomad = site.nomad
    nomad["/v1/acl/token/self"]["SecretID"] = SECRET
    nomad["/v1/acl/policy/p"]["Rules"] = f"# {SECRET}"
    nomad["/v1/agent/self"] = {"config": {"Region": "global", "Consuls": [{"Auth": SECRET}]}}
    nomad["/v1/volume/csi/data"] |= {
        "Secrets": {"password": SECRET},
        "MountOptions": {"MountFlags": [SECRET]},
        "WriteAllocs": {"gone": {"SignedIdentities": {"app": SECRET}}},
    }
    events = {"app": {"State": "running", "Events": [{"Type": "Started", "Message": SECRET}]}}
    for one in (*site.load, *nomad["/v1/job/shop/allocations"]):
        one |= {"TaskStates": events, "SignedIdentities": {"app": SECRET}}
    has_header = {"Header": [{"Name": "Authorization", "Exact": SECRET}]}
    permissions = [{"Action": "deny", "HTTP": has_header}, {"Action": "allow"}]
    source = {"Name": "*", "Permissions": permissions}
    site.consul |= EMPTY_CONSUL | {
        "/v1/config/service-defaults": [
            {"Kind": "service-defaults", "Name": "db", "EnvoyExtensions": [{"Script": SECRET}]}
        ],
        "/v1/config/service-intentions": [
            {"Kind": "service-intentions", "Name": "*", "Sources": [source]}
        ],
    }
    site.consul[INTENTION_CHECK] = lambda request: {
        "Allowed": "default" in request.url.query.decode()
    }
    plant_everywhere(site)
    shell.write({"jobs/shop.hcl": shop(more=CSI % "", count=1), "jobs/caller.hcl": CALLER})
    return site


@pytest.mark.parametrize("planned", ["jobs/shop.hcl", "jobs"])
@pytest.mark.parametrize("saving", ["snapshot saved", "plan {} --save-replies saved"])
def test_a_plan_saves_no_unread_field_and_needs_none(secured, shell, saving, planned):
    live = shell.run(f"plan {planned} --format json")
    assert "FIT_VERDICT_FITS" in live.out
    shell.run(saving.format(planned))
    assert files_with(SECRET) == files_with("NewField") == []
    assert ageless(shell.run(f"plan {planned} --format json --replies saved").json) == live.json


def test_a_denial_is_as_conditional_in_the_folder_as_in_consul(secured, shell):
    def findings():
        shell.run("plan jobs/caller.hcl --save-replies saved")
        return codes(shell.run("plan jobs/caller.hcl --replies saved --format json").json)

    assert "upstream-denied" not in findings()
    [intention] = secured.consul["/v1/config/service-intentions"]
    intention["Sources"][0]["Permissions"][0]["HTTP"] = {"PathPrefix": "/"}
    assert "upstream-denied" in findings()


def test_every_key_that_the_rules_read_of_an_entry_is_saved():
    def names_in(allowed):
        inner = [*allowed.fields.values(), *filter(None, [allowed.of_items, allowed.of_any_key])]
        return set(allowed.fields).union(*map(names_in, inner))

    read = {
        call.args[1].value
        for file in Path(callers.__file__).parent.glob("*.py")
        for call in ast.walk(ast.parse(file.read_text()))
        if isinstance(call, ast.Call)
        and getattr(call.func, "id", "") in ("value_of", "text_of", "block_of", "blocks_of")
        and isinstance(call.args[1], ast.Constant)
    }
    only_in_files = {"config_entries", "bootstrap"}
    assert read - names_in(AllowList(PlannedEntry)) == only_in_files


def test_an_audit_saves_no_unread_field_and_needs_none(site, shell, with_consul):
    world = World("n1", "n2")
    world.run(WEB)
    world.run(GATEWAY, on="n2")
    world.plant(UNKNOWN_SERVICE)
    world.plant("not-from-nomad", Tags=[SECRET], Meta={"password": SECRET})
    replies = world.replies()
    site.nomad, site.consul = replies["nomad"], replies["consul"]
    for check in site.consul["/v1/health/state/any"]:
        check["Output"] = SECRET
    plant_everywhere(site)
    live = shell.run("audit --confirm-after 0 --format json --save-replies saved").json
    assert files_with(SECRET) == files_with("NewField") == []
    replayed = shell.run("audit --format json --replies saved").json
    for drift in (*live["drifts"], *replayed["drifts"]):
        del drift["command"]  # the live one names Consul's address
    assert [one["code"] for one in replayed.pop("assumptions")] == ["snapshot-age"]
    assert (replayed, len(live["drifts"])) == (live, 1)


def test_a_jobs_unknown_fields_are_saved(site, shell):
    site.run(shop(), FromALaterNomad={"Depth": 2})
    shell.run("snapshot saved")
    assert json.loads(Path("saved/nomad/job.shop.json").read_text())["FromALaterNomad"] == {
        "Depth": 2
    }


@pytest.mark.parametrize(
    "answer",
    [
        status(403, f"Permission denied for {SECRET}", headers={"X-Echo": SECRET}),
        status(400, f"bad request: {SECRET}"),
        status(200, f"<html>{SECRET}</html>"),
        status(200, json.dumps({"SchedulerConfig": SECRET})),
    ],
    ids=["refusal", "other error", "not JSON", "another shape"],
)
def test_an_unexpected_reply_is_not_saved_and_fails_alike(site, shell, answer):
    site.nomad[SCHEDULER] = answer
    shell.write({"shop.hcl": shop()})
    live = shell.run("plan shop.hcl --save-replies saved --format json")
    assert files_with(SECRET) == []
    replayed = shell.run("plan shop.hcl --replies saved --format json")
    assert replayed.code == live.code
    assert "scheduler-not-read" in codes(replayed.json, "assumptions")


@pytest.mark.parametrize(("text", "code"), [("job not found\n", 0), ("proxy: job not found", 2)])
def test_only_nomads_own_words_make_a_saved_job_new(site, shell, text, code):
    site.nomad["/v1/job/shop"] = httpx.Response(404, text=text)
    shell.write({"shop.hcl": shop()})
    for flag in ("--save-replies", "--replies"):
        assert shell.run(f"plan shop.hcl {flag} saved").code == code


@pytest.mark.parametrize("token", [NOMAD_TOKEN, CONSUL_TOKEN])
def test_the_users_own_token_is_not_saved_even_from_a_job(site, shell, with_consul, token):
    site.run(shop(), Meta={"deployer": token})
    done = shell.run("snapshot saved")
    assert files_with(token) == []
    assert "job.shop.json holds a token" in done.err
    assert token not in done.err


def test_a_job_named_v1_does_not_take_the_place_of_a_list(site, shell):
    site.run(shop(name="v1"))
    shell.write({"v1.hcl": shop(300, name="v1")})
    shell.run("snapshot saved")
    assert Path("saved/nomad/job.v1.allocations.json").exists()
    assert verdict(shell.run("plan v1.hcl --replies saved --format json").json) == "FITS"


OLD = RECORDED / "947506d/snapshot"


@pytest.mark.parametrize(
    "line",
    [
        f"plan shop.hcl --replies {OLD} --no-fit --format json",
        f"plan shop.hcl shop.hcl --consul --replies {OLD}",
        f"plan --live shop.hcl --replies {OLD}",
        f"audit --replies {OLD}",
        f"snapshot {OLD}",
    ],
)
def test_every_command_says_to_rotate_what_an_old_folder_holds(shell, line):
    shell.write({"shop.hcl": shop()})
    done = shell.run(line)
    assert f"{OLD}/nomad/acl.token.self.json holds a Nomad token. Rotate it" in done.err
    assert f"{OLD}/nomad/agent.self.json holds the Nomad agent's login to Consul" in done.err
    assert done.err.count("Rotate") == 2
    assert TOKEN not in done.out + done.err
    assert CONSUL_PASSWORD not in done.out + done.err


@pytest.mark.parametrize(
    ("name", "reply", "is_exposed"),
    [
        ("acl.token.self", {"SecretID": SECRET}, True),
        ("acl.token.self", {"AccessorID": "acls-disabled", "SecretID": ""}, False),
        ("agent.self", {"config": {"Consul": {"Auth": SECRET}}}, True),
        ("agent.self", {"config": {"Vault": {"Token": SECRET}}}, True),
        ("agent.self", {"config": {"Consul": {"Auth": "", "Token": "<redacted>"}}}, False),
        ("job.web@prod", {"ConsulToken": "", "VaultToken": SECRET}, True),
        ("job.web@prod", {"ConsulToken": "", "VaultToken": ""}, False),
        ("allocation.a", {"SignedIdentities": {"app": SECRET}}, True),
        ("volume.csi.a", {"Secrets": {"password": SECRET}}, True),
        ("volume.csi.a", {"Secrets": {"password": "[REDACTED]"}}, False),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_which_old_replies_hold_a_credential(site, shell, name, reply, is_exposed, encoding):
    text = json.dumps(reply, indent=2).encode(encoding)
    shell.write({f"saved/nomad/{name}.json": text, "shop.hcl": shop()})
    done = shell.run("plan shop.hcl --save-replies saved")
    assert (f"{name}.json holds" in done.err) == is_exposed
    assert SECRET not in done.err
