"""What a namespace, the servers and the scheduler refuse or hold back, in every kind of plan."""

import json

import pytest

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan.v1.fit_pb2 import FIT_VERDICT_FITS
from meshplan.v1.input_pb2 import Target
from meshplan_server.base.text import MASK
from tests.fit.clusters import cluster, group, job, node
from tests.live.cluster import refusal
from tests.live.site import SCHEDULER, codes, verdict
from tests.support import job_input, plan

BRIDGE = 'network { mode = "bridge" }\n'
MESHED = BRIDGE + 'service {\nname = "web"\nport = "80"\nconnect {\nsidecar_service {}\n}\n}'
NO_DOCKER = {"DisabledTaskDrivers": ["docker"]}
SHOP = job(group())
IN_A_JAIL = """job "shop" {
  group "web" {
    %s
    task "app" {
      driver = "exec"
      config { command = "/bin/true" }
      %s
    }
  }
}"""
WITH_VAULT = IN_A_JAIL % ("", "vault {}")


def in_namespace(capabilities):
    return cluster([node(0)], namespaces=[{"Name": "default", "Capabilities": capabilities}])


def severities(reply, code):
    return [one.severity for one in reply.findings if one.code == code]


# The real tests put these to Nomad. Each has the capabilities, the job, and what is forbidden.
NAMESPACE_CASES = {
    "no capabilities": (None, SHOP, None),
    "empty lists": ({"EnabledTaskDrivers": [], "EnabledNetworkModes": []}, SHOP, None),
    "disabled": (NO_DOCKER, SHOP, 'driver "docker"'),
    "another is disabled": ({"DisabledTaskDrivers": ["Docker", "exec"]}, SHOP, None),
    "enabled": ({"EnabledTaskDrivers": ["exec", "docker"]}, SHOP, None),
    "another is enabled": ({"EnabledTaskDrivers": ["exec"]}, SHOP, 'driver "docker"'),
    "in both lists": ({"EnabledTaskDrivers": ["docker"], **NO_DOCKER}, SHOP, 'driver "docker"'),
    "a star is no wildcard": ({"EnabledTaskDrivers": ["*"]}, SHOP, 'driver "docker"'),
    "a count of zero": (NO_DOCKER, job(group(count=0)), 'driver "docker"'),
    "an added proxy": (NO_DOCKER, IN_A_JAIL % (MESHED, ""), 'driver "docker"'),
    "mode disabled": ({"DisabledNetworkModes": ["bridge"]}, job(group(more=BRIDGE)), '"bridge"'),
    "mode not enabled": ({"EnabledNetworkModes": ["host"]}, job(group(more=BRIDGE)), '"bridge"'),
    "no mode": ({"DisabledNetworkModes": ["host"]}, job(group(more="network {}")), '"host"'),
    "no network": ({"DisabledNetworkModes": ["host"]}, SHOP, None),
    "a task's network": (
        {"DisabledNetworkModes": ["host"]},
        job(group(resources='network {\nport "http" {}\n}')),
        None,
    ),
    "a CNI network by its name": (
        {"EnabledNetworkModes": ["cni", "cni/a"]},
        job(group(more='network { mode = "cni/b" }')),
        '"cni/b"',
    ),
}


@pytest.mark.parametrize(
    ("capabilities", "text", "forbidden"), NAMESPACE_CASES.values(), ids=NAMESPACE_CASES
)
def test_a_namespace_forbids_drivers_and_network_modes(capabilities, text, forbidden):
    reply = plan(None, text, cluster=in_namespace(capabilities))
    found = [one for one in reply.findings if one.code == "namespace-forbids"]
    assert [(one.severity, forbidden in one.message) for one in found] == (
        [(SEVERITY_ERROR, True)] if forbidden else []
    )
    assert not forbidden or reply.groups[0].fit.verdict != FIT_VERDICT_FITS


def test_the_fix_for_an_added_proxy_names_sidecar_task():
    reply = plan(None, IN_A_JAIL % (MESHED, ""), cluster=in_namespace(NO_DOCKER))
    [finding] = [one for one in reply.findings if one.code == "namespace-forbids"]
    assert "sidecar_task" in finding.fix
    assert finding.range.line > 3


def test_an_unchanged_job_gets_a_warning_and_a_stop_gets_nothing():
    forbidding = in_namespace(NO_DOCKER)
    assert severities(plan(SHOP, SHOP, cluster=forbidding), "namespace-forbids") == [
        SEVERITY_WARNING
    ]
    assert not severities(plan(SHOP, None, cluster=forbidding), "namespace-forbids")


IDLE = job(group(count=0))
PERIODIC = job(group(), kind="batch", more='periodic { crons = ["@daily"] }')


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (None, SHOP, [SEVERITY_ERROR]),
        (SHOP, None, [SEVERITY_ERROR]),
        (SHOP, SHOP, [SEVERITY_WARNING]),  # its allocation is missing
        (IDLE, IDLE, []),
        (None, PERIODIC, [SEVERITY_WARNING]),
        (PERIODIC, None, []),
    ],
)
def test_nothing_is_scheduled_during_a_pause(old, new, expected):
    reply = plan(old, new, cluster=cluster([node(0)], scheduler={"PauseEvalBroker": True}))
    assert severities(reply, "scheduling-paused") == expected
    assert not expected or reply.groups[0].fit.verdict != FIT_VERDICT_FITS


@pytest.mark.parametrize(
    ("version", "acls_disabled", "expected"),
    [
        ("1.11.3", False, [SEVERITY_WARNING]),
        ("1.7.0", True, []),
        ("1.6.3", True, [SEVERITY_ERROR]),
    ],
)
def test_whom_a_rejecting_scheduler_stops(version, acls_disabled, expected):
    given = cluster([node(0)], scheduler={"RejectJobRegistration": True})
    given.acls_disabled = acls_disabled
    reply = plan(None, SHOP, cluster=given, target=Target(nomad_version=version))
    assert severities(reply, "jobs-rejected") == expected
    assert not severities(plan(SHOP, None, cluster=given), "jobs-rejected")


def set_server(site, vault=True, **server):
    settings = {"Server": {"Enabled": True, "JobMaxCount": None, **server}}
    site.nomad["/v1/agent/self"]["config"] |= settings | {"Vaults": [{"Enabled": vault}]}


def forbid_docker(site):
    site.nomad["/v1/namespace/default"]["Capabilities"] = NO_DOCKER
    return SHOP, "namespace-forbids"


def pause(site):
    site.nomad[SCHEDULER]["SchedulerConfig"]["PauseEvalBroker"] = True
    return SHOP, "scheduling-paused"


def reject(site):
    site.nomad[SCHEDULER]["SchedulerConfig"]["RejectJobRegistration"] = True
    site.nomad["/v1/acl/token/self"] = {"Type": "management"}
    return SHOP, "jobs-rejected"


def do_without_vault(site):
    set_server(site, vault=None)
    return WITH_VAULT, "vault-not-enabled"


@pytest.mark.parametrize("scene", [forbid_docker, pause, reject, do_without_vault])
def test_a_file_a_folder_and_a_snapshot_all_say_so(site, shell, scene):
    text, code = scene(site)
    shell.write({"jobs/shop.hcl": text})
    assert shell.run("snapshot saved").code == 0
    for flags in ("", "--replies saved"):
        alone = shell.run(f"plan jobs/shop.hcl --format json {flags}").json
        [in_folder] = shell.run(f"plan jobs --format json {flags}").json["jobs"]
        for reply in (alone, in_folder["plan"]):
            assert code in codes(reply)
            assert verdict(reply) != "FITS"


@pytest.mark.parametrize("scene", [forbid_docker, pause, do_without_vault])
def test_a_live_server_sees_a_setting_as_soon_as_it_changes(nomad, served, scene):
    def found(text):
        reply = served.plan_update(desired=job_input(text), live=True)
        return {one.code: one.message for one in reply.findings}

    assert not found(SHOP)
    text, code = scene(nomad)
    assert MASK not in found(text)[code]


def test_without_acls_a_rejecting_scheduler_takes_the_job(site, shell):
    site.nomad[SCHEDULER]["SchedulerConfig"]["RejectJobRegistration"] = True
    shell.write({"shop.hcl": SHOP})
    reply = shell.run("plan shop.hcl --format json").json
    assert (codes(reply), verdict(reply)) == (set(), "FITS")


@pytest.mark.parametrize(
    ("limit", "counts", "is_refused"),
    [(5, (2, 3), False), (5, (3, 3), True), (None, (50_001,), True), (0, (50_001,), False)],
)
def test_the_servers_limit_the_total_count(site, shell, limit, counts, is_refused):
    set_server(site, JobMaxCount=limit)
    groups = (group(f"g{index}", count) for index, count in enumerate(counts))
    shell.write({"shop.hcl": job(*groups)})
    done = shell.run("plan shop.hcl --no-fit")
    assert (done.code, "job_max_count" in done.err) == (2 * is_refused, is_refused)


def test_the_list_of_namespaces_stands_in_for_one_that_is_refused(site, shell):
    forbid_docker(site)
    site.nomad["/v1/namespace/default"] = refusal
    shell.write({"shop.hcl": SHOP})
    assert "namespace-forbids" in codes(shell.run("plan shop.hcl --format json").json)
    site.nomad["/v1/namespaces"] = refusal
    reply = shell.run("plan shop.hcl --format json").json
    assert (codes(reply), codes(reply, "not_checked")) == (set(), {"namespaces-not-read"})


@pytest.mark.parametrize(
    ("edited", "expected"),
    [
        (SHOP, set()),
        (job(group(image="app:2")), {"scheduler-switches"}),
        (job(group(more="network {}")), {"scheduler-switches", "namespaces"}),
        (job(group(count=2)), {"scheduler-switches", "server-limits"}),
        (WITH_VAULT, {"scheduler-switches", "server-limits", "namespaces"}),
    ],
)
def test_an_older_snapshot_does_not_vouch_for_what_it_left_out(site, shell, edited, expected):
    site.run(SHOP)
    set_server(site)
    shell.write({"shop.hcl": edited})
    shell.run("snapshot saved")

    def not_checked():
        reply = shell.run("plan shop.hcl --format json --replies saved").json
        return {code.removesuffix("-not-read") for code in codes(reply, "not_checked")} - {"vault"}

    assert not_checked() == set()
    shell.write(
        {
            "saved/nomad/namespaces.json": '[{"Name": "default"}]',
            "saved/nomad/operator.scheduler.configuration.json": '{"PreemptionConfig": {}}',
            "saved/nomad/agent.self.json": json.dumps(
                {"config": {"Region": "global", "Server": {"Enabled": True}, "Vaults": [{}]}}
            ),
        }
    )
    assert not_checked() == expected
