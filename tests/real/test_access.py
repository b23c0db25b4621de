"""What meshplan concludes of a token's reach, held to what Nomad's lists really show it.

A token gets its policies in four ways: by name, through a role, as the anonymous one, or as the
workload identity of a job that they are bound to. Each namespace runs one job.
"""

from pathlib import Path

import pytest

from meshplan_server.cluster import requests
from meshplan_server.reader import endpoints
from meshplan_server.reader.access import Access
from meshplan_server.reader.api import Api
from meshplan_server.reader.errors import UnreadError
from meshplan_server.reader.nomad import Nomad
from meshplan_server.reader.settings import Settings
from tests.fit.clusters import group, job
from tests.lab.nodes import custom_node
from tests.lab.secured_lab import SecuredLab
from tests.lab.shell import Shell

NAMESPACES = {"default", "prod", "team-a"}
LISTS = {"read-job": requests.LOAD, "list-jobs": requests.JOBS}
READ_ALL = 'namespace "*" { policy = "read" }'
# Each has two policies, and what they grant everywhere. No two in a row see the same.
CASES = {
    "everything": (READ_ALL, "", {"read-job", "list-jobs"}),
    "one namespace denied": (READ_ALL, 'namespace "prod" { policy = "deny" }', set()),
    "one only listed": (
        READ_ALL,
        'namespace "prod" { capabilities = ["list-jobs"] }',
        {"list-jobs"},
    ),
    "a pattern only read": (
        READ_ALL,
        'namespace "t*" { capabilities = ["read-job"] }',
        {"read-job"},
    ),
    "a rule for variables alone": (
        READ_ALL,
        'namespace "prod" { variables { path "*" { capabilities = ["list"] } } }',
        set(),
    ),
    "one namespace": ('namespace "prod" { policy = "read" }', "", set()),
    "half from each policy": (
        'namespace "*" { capabilities = ["read-job"] }',
        'namespace "*" { capabilities = ["list-jobs"] }',
        {"read-job", "list-jobs"},
    ),
    "nothing": ("", "", set()),
}


@pytest.fixture(scope="module")
def lab():
    with SecuredLab() as lab:
        node = custom_node(0, lab.version, memory=1000)
        lab.put_node(node)
        for name in NAMESPACES:
            lab.http("POST", f"/v1/namespace/{name}", {"Name": name})
            lab.run(lab.parse(job(group(memory=100), name="app", more=f'namespace = "{name}"')))
        [allocation] = lab.http("GET", "/v1/allocations")
        asked = {"AllocIDs": [allocation["ID"]], "AuthToken": node["SecretID"]}
        [as_the_node_gets_it] = lab.rpc("Alloc.GetAllocs", asked)[b"Allocs"]
        [identity] = as_the_node_gets_it[b"SignedIdentities"].values()

        set_policies(lab, "", "")
        lab.http("POST", "/v1/acl/role", {"Name": "role", "Policies": [{"Name": "second"}]})

        def token(**rights):
            return lab.http("POST", "/v1/acl/token", {"Type": "client", **rights})["SecretID"]

        lab.tokens = {
            "by name": token(Policies=["first", "second"]),
            "through a role": token(Policies=["first"], Roles=[{"Name": "role"}]),
            "anonymous": "",
            "identity": identity.decode(),
        }
        yield lab


def set_policies(lab, first, second):
    bound = {"Namespace": "default", "JobID": "app"}
    for name, rules in {
        "first": first,
        "second": second,
        "anonymous": f"{first}\n{second}",
    }.items():
        policy = {"Name": name, "Rules": f'{rules}\nplugin {{ policy = "list" }}'}
        policy["JobACL"] = None if name == "anonymous" else bound
        lab.http("POST", f"/v1/acl/policy/{name}", policy)


def reading(lab, token):
    settings = Settings(environ={"NOMAD_ADDR": lab.address, "NOMAD_TOKEN": token})
    return Api(endpoints.nomad(settings), settings)


def shown_everywhere(access):
    shown = set()
    for capability in LISTS:
        try:
            access.require_everywhere(capability)
            shown.add(capability)
        except UnreadError as error:
            if error.is_outage:
                raise
    return shown


def seen_everywhere(nomad):
    def namespaces_in(request):
        try:
            return {item.namespace for item in nomad.whole_list(request)}
        except UnreadError as error:
            if error.is_outage:
                raise
            return set()

    return {capability for capability, one in LISTS.items() if namespaces_in(one) == NAMESPACES}


def can_be_shown(lab, holder, everywhere):
    """Before 1.11 only the event stream shows that an identity misses no namespace."""
    if holder != "identity" or lab.version_info >= (1, 11):
        return everywhere
    return everywhere if lab.version_info >= (1, 9, 6) and "read-job" in everywhere else set()


@pytest.mark.parametrize("holder", ["by name", "through a role", "anonymous", "identity"])
def test_a_token_is_shown_to_see_everything_just_when_it_does(lab, holder):
    earlier_grants = object()
    for case, (first, second, everywhere) in CASES.items():
        set_policies(lab, first, second)
        with reading(lab, lab.tokens[holder]) as api:
            nomad = Nomad(api, "eu")
            access = Access(nomad)
            assert seen_everywhere(nomad) == everywhere, case
            assert shown_everywhere(access) == can_be_shown(lab, holder, everywhere), case
            assert earlier_grants != access.grants == Access(nomad).grants, case
            earlier_grants = access.grants


def test_the_shipped_policy_gives_an_identity_the_plan_of_a_management_token(lab, tmp_path):
    rules = (Path(__file__).parents[2] / "deploy" / "read-only.policy.hcl").read_text()
    if lab.version_info < (1, 10):
        rules = rules.replace(', "host-volume-read"', "")
    set_policies(lab, rules, "")
    (file := tmp_path / "app.nomad.hcl").write_text(job(group(memory=200), name="app"))
    shell = Shell(NOMAD_ADDR=lab.address, NOMAD_TOKEN=lab.tokens["identity"])
    code, plan = shell.meshplan("plan", file)
    [expected] = lab.shell().meshplan("plan", file)[1]["groups"]
    assert (code, expected["fit"]["verdict"]) == (0, "FIT_VERDICT_FITS")
    assert (plan["groups"] == [expected]) == bool(can_be_shown(lab, "identity", {"read-job"}))

    saved = shell.meshplan("plan", file, f"--save-replies={tmp_path}/saved")
    assert (
        Shell().meshplan("plan", file, f"--replies={tmp_path}/saved")[1]["groups"]
        == saved[1]["groups"]
    )
