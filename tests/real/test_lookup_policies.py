"""Checks lookups with exactly the policies in deploy/: live, from a snapshot, and from a server."""

import pytest

from tests.lab.data_lab import DataLab
from tests.lab.relay import Relays
from tests.lab.secured_lab import POLICIES
from tests.lab.served import LiveServer, plan_of
from tests.lab.shell import Shell
from tests.lookups.draft import VALUE, block, task

DATA = {
    "variables": {"nomad/jobs/shop": {"user": VALUE}},
    "keys": {"shop/workers": VALUE},
    "vault": [
        ["POST", "secret/data/default/shop/db", {"data": {"password": VALUE}}],
        ["POST", "kv1/shop/mail", {"password": VALUE}],
    ],
    "vault_policies": {
        "shop": 'path "secret/data/default/shop/*" { capabilities = ["read"] }',
        "mail": 'path "kv1/shop/*" { capabilities = ["read"] }',
    },
    "vault_roles": {"storefront": {"token_policies": ["shop"]}},
    "vault_entities": {"shop": {"groups": [["mail"]]}},
}
TEMPLATE = """data = <<-EOT
{{ with nomadVar "nomad/jobs/shop" }}{{ len . }}{{ end }}
{{ key "shop/workers" }}
{{ with secret "secret/data/default/shop/db" }}{{ .Data.data.password }}{{ end }}
{{ with secret "kv1/shop/mail" }}{{ len .Data }}{{ end }}
EOT"""
WORKING_JOB = block(
    'job "shop"',
    task(
        "app",
        "exec sleep 3600",
        block("vault", 'role = "storefront"'),
        block("template", 'destination = "local/out"', TEMPLATE),
    ),
)
# Each is a text of the working job, what takes its place, and the code of the finding.
SLIPS = {
    "variable": ("nomad/jobs/shop", "nomad/jobs/shop/app", "lookup-fails"),
    "key": ("shop/workers", "shop/worker", "lookup-fails"),
    "secret": ("shop/db", "shop/dbs", "lookup-fails"),
    "secret in KV v1": ("shop/mail", "shop/mails", "lookup-fails"),
    "field": ("password", "passwort", "lookup-gives-nothing"),
    "role": ("storefront", "storefronts", "vault-login-fails"),
}
JOBS = {name: WORKING_JOB.replace(old, new) for name, (old, new, _) in SLIPS.items()}
JOBS["none"] = WORKING_JOB


@pytest.fixture(scope="module")
def lab():
    with DataLab() as lab:
        lab.fill(DATA)
        yield lab


@pytest.fixture(scope="module")
def tokens(lab):
    return {
        "NOMAD_TOKEN": lab.nomad_token(POLICIES["nomad-plan"]),
        "CONSUL_HTTP_TOKEN": lab.consul_token(POLICIES["consul"]),
        "VAULT_TOKEN": lab.vault_token(POLICIES["vault"]),
    }


@pytest.fixture(scope="module")
def relays(lab):
    with Relays(lab) as relays:
        yield relays


@pytest.fixture(autouse=True)
def _no_value_is_asked_for(relays):
    yield
    assert relays.take_refused() == []


@pytest.fixture(scope="module")
def variables(relays, tokens):
    return relays.variables(tokens)


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    file = tmp_path_factory.mktemp("jobs") / "job.nomad.hcl"

    def plan(shell, slip, *options):
        file.write_text(JOBS[slip])
        return shell.meshplan("plan", file, *options)[1]

    return plan


@pytest.fixture(scope="module")
def live_plans(plan, variables):
    return {slip: plan(Shell(**variables), slip) for slip in JOBS}


def verdict(reply, *left_out):
    """What a reply says of the job, apart from where in the file it is."""
    assert VALUE not in str(reply)
    kept = {"code", "severity", "message", "details", "fix"} - set(left_out)
    findings = [{name: one.get(name) for name in kept} for one in reply.get("findings", ())]
    return reply["conclusion"], findings, reply.get("not_checked", [])


def test_the_working_job_passes_with_nothing_left_unchecked(live_plans):
    assert verdict(live_plans["none"]) == ("CONCLUSION_PASS", [], [])


@pytest.mark.parametrize("slip", SLIPS)
def test_a_plan_finds_what_is_missing(live_plans, slip):
    _, missing, code = SLIPS[slip]
    [finding] = live_plans[slip]["findings"]

    assert finding["code"] == code
    assert missing in finding["message"]


def test_a_snapshot_gives_the_same_findings_offline(live_plans, plan, variables, tmp_path):
    Shell(**variables).run("meshplan", "snapshot", folder := tmp_path / "cluster")

    for slip, live in live_plans.items():
        assert verdict(plan(Shell(), slip, "--replies", folder)) == verdict(live)
    saved = "".join(file.read_text() for file in folder.rglob("*") if file.is_file())
    assert "shop/workers" in saved
    secrets = [VALUE, *(text for name, text in variables.items() if name.endswith("_TOKEN"))]
    assert [text for text in secrets if text in saved] == []


def test_a_live_server_gives_the_same_findings(live_plans, variables):
    others = {name: text for name, text in variables.items() if name != "NOMAD_TOKEN"}
    with LiveServer(token=variables["NOMAD_TOKEN"], **others) as server:
        for slip, live in live_plans.items():
            question = plan_of(JOBS[slip])
            assert verdict(server.ask(question, variables["NOMAD_TOKEN"]).content) == verdict(live)
            # A caller with no token is not told the nearest name, which only the cluster holds.
            assert verdict(server.ask(question).content, "fix") == verdict(live, "fix")


@pytest.mark.parametrize(
    ("agent", "token", "path"),
    [
        ("nomad_api", "NOMAD_TOKEN", "/v1/var/nomad/jobs/shop"),
        ("vault_api", "VAULT_TOKEN", "/v1/secret/data/default/shop/db"),
        ("vault_api", "VAULT_TOKEN", "/v1/kv1/shop/mail"),
    ],
)
def test_the_policies_let_no_value_be_read(lab, tokens, agent, token, path):
    as_root = getattr(lab, agent)

    assert VALUE in str(as_root("GET", path))
    with pytest.raises(OSError, match=": 403 "):
        as_root._replace(token=tokens[token])("GET", path)


@pytest.mark.parametrize(
    ("agent", "address", "method", "path"),
    [
        ("nomad_api", "NOMAD_ADDR", "GET", "/v1/var/nomad/jobs/shop"),
        ("nomad_api", "NOMAD_ADDR", "PUT", "/v1/system/gc"),
        ("consul_api", "CONSUL_HTTP_ADDR", "GET", "/v1/kv/shop?recurse"),
        ("vault_api", "VAULT_ADDR", "GET", "/v1/secret/data/default/shop/db"),
        ("vault_api", "VAULT_ADDR", "GET", "/v1/kv1/shop/mail"),
    ],
)
def test_the_relays_notice_writes_and_reads_of_values(
    lab, relays, variables, agent, address, method, path
):
    with pytest.raises(OSError, match=": 403 "):
        getattr(lab, agent)._replace(url=variables[address])(method, path)

    assert relays.take_refused() == [f"{method} {path}"]


def test_the_working_job_starts(lab, live_plans):
    """It comes last, and after the plans, which are of a job that is new."""
    result = lab.watch(lab.submit(WORKING_JOB))

    assert result == {"outcome": "starts", "words": f"1\n{VALUE}\n{VALUE}\n1\n"}
