"""Each kind of disagreement that a real Nomad has shown, with Nomad's answer."""

import json

import pytest

from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.plan_pb2 import ACTION_IN_PLACE, ACTION_NONE, ACTION_REPLACE
from tests import support
from tests.jobspec.jobs import action, api_json, as_stored, errors, hcl, sidecar

DC = 'datacenters = ["dc1"]'


def first_task(job):
    return job["TaskGroups"][0]["Tasks"][0]


def overlay_of(job):
    return job["TaskGroups"][0]["Services"][0]["Connect"]["SidecarTask"]


@pytest.mark.parametrize(
    ("place", "block", "empty"),
    [
        ("group", "network {{\ndns {{\n{}\n}}\n}}", "options = []"),
        ("group", "network {{\ncni {{\n{}\n}}\n}}", "args = {}"),
        ("task", 'action "a" {{\ncommand = "a"\n{}\n}}', "args = []"),
        ("task", 'identity {{\nname = "a"\n{}\n}}', "aud = []"),
        ("task", 'scaling "cpu" {{\n{}\n}}', "policy {}"),
    ],
)
def test_some_empty_values_differ_from_none(place, block, empty):
    unset, written = (hcl(**{place: block.format(inside)}) for inside in ("", empty))
    plan = support.plan(unset, written)
    assert [change.reason for change in plan.changes] == ["empty-or-unset"]
    assert (plan.groups[0].action, plan.groups[0].needs) == (ACTION_IN_PLACE, ACTION_NONE)
    assert action(as_stored(written), written) == ACTION_NONE
    assert action(as_stored(written), unset) == ACTION_IN_PLACE


def test_other_empty_values_do_not():
    assert action(hcl(group="service {}"), hcl(group="service { tags = [] }")) == ACTION_NONE


def test_filling_an_empty_list_is_one_change():
    old, new = (hcl(group=f"network {{\ndns {{ options = {v} }}\n}}") for v in ("[]", '["a"]'))
    assert len(support.plan(old, new).changes) == 1


def test_old_releases_show_unset_dns_lists_either_way():
    text = hcl(DC, 'network {\ndns { servers = ["10.0.0.2"] }\n}')
    stored = as_stored(text, "1.4.9")
    assert action(stored, text, "1.4.9") == ACTION_REPLACE
    stored["TaskGroups"][0]["Networks"][0]["DNS"].update(Options=[], Searches=[])
    assert action(stored, text, "1.4.9") == ACTION_NONE


def test_explicit_zeros_in_json():
    assert errors(support.parse(api_json(job={"Name": ""})))
    assert action(api_json(), api_json(job={"Payload": ""})) == ACTION_IN_PLACE
    assert action(api_json(), api_json(task={"Identities": [{}]})) == ACTION_IN_PLACE
    assert action(api_json(), api_json(task={"Identities": []})) == ACTION_NONE


def test_the_number_of_a_dynamic_port_is_not_compared():
    old, new = (
        api_json(group={"Networks": [{"DynamicPorts": [{"Label": "a", "Value": value}]}]})
        for value in (0, 80)
    )
    assert action(old, new) == ACTION_IN_PLACE


@pytest.mark.parametrize(
    ("values", "expected"),
    [("ba", ACTION_IN_PLACE), ("aa", ACTION_IN_PLACE), ("ac", ACTION_REPLACE)],
)
def test_a_devices_constraints_are_a_loose_set(values, expected):
    def job(values):
        rules = [{"LTarget": "${device.model}", "Operand": "!=", "RTarget": v} for v in values]
        return api_json(task={"Resources": {"Devices": [{"Name": "gpu", "Constraints": rules}]}})

    assert action(job("ab"), job(values)) == expected


def native(overlay=None, **service):
    service = {"Name": "web", "PortLabel": "80", "Connect": {"Native": True}, **service}
    service["Connect"]["SidecarTask"] = overlay
    return api_json(group={"Networks": [{}], "Services": [service]})


def test_dns_in_an_unused_sidecar_task_is_overlooked():
    old, dns, mbits = (
        native({"Resources": {"Networks": [network]}})
        for network in ({}, {"DNS": {}}, {"MBits": 1})
    )
    assert (action(old, dns), action(old, mbits)) == (ACTION_IN_PLACE, ACTION_REPLACE)


def test_an_unused_sidecar_task_is_not_completed_but_needs_its_destinations():
    job = as_stored(native({"Resources": {"Networks": [{"DynamicPorts": [{"Label": "a"}]}]}}))
    assert not overlay_of(job)["Resources"]["Networks"][0]["DynamicPorts"][0]["HostNetwork"]
    assert errors(support.parse(native({"VolumeMounts": [{"Volume": "data"}]})))


def test_static_ports_of_a_sidecar_task_stay_dynamic():
    overlay = 'sidecar_task {\nresources {\nnetwork {\nport "a" { static = 80 }\n}\n}\n}'
    [network] = overlay_of(as_stored(hcl(group=sidecar(beside=overlay))))["Resources"]["Networks"]
    assert (network["ReservedPorts"], network["DynamicPorts"][0]["Value"]) == (None, 80)


def test_a_sidecar_tasks_default_identity_leaves_a_null():
    text = hcl(group=sidecar(beside="sidecar_task {\nidentity { env = true }\n}"))
    stored = as_stored(text)
    assert overlay_of(stored)["Identities"] == [None]
    assert action(stored, text) == ACTION_NONE
    assert action(stored, stored) == ACTION_REPLACE
    assert as_stored(json.dumps(stored))["TaskGroups"][0]["Tasks"][1]["Identities"] == []


def test_a_schedule_with_no_cron_is_dropped():
    assert as_stored(hcl(task="schedule {}")) == as_stored(hcl())


def test_a_native_services_checks_get_their_task_too_late():
    check = {"Type": "tcp", "Interval": 10**10, "Timeout": 10**9}
    found, named = native(Checks=[check]), native(Checks=[check], TaskName="app")
    assert (action(found, found), action(named, named)) == (ACTION_IN_PLACE, ACTION_NONE)


@pytest.mark.parametrize(("index", "expected"), [(12, ACTION_IN_PLACE), (0, ACTION_NONE)])
def test_a_scaling_policy_counts_only_while_it_has_an_index(index, expected):
    text = hcl(group="scaling { max = 3 }")
    stored = as_stored(text)
    stored["TaskGroups"][0]["Scaling"]["CreateIndex"] = index
    assert action(stored, text) == expected


def test_a_tasks_scaling_policy_counts_only_in_enterprise():
    text = hcl(task='scaling "cpu" { max = 500 }')
    assert (action(text, text), action(text, text, "1.11.3+ent")) == (ACTION_NONE, ACTION_IN_PLACE)


@pytest.mark.parametrize(("held", "expected"), [([], ACTION_IN_PLACE), (None, ACTION_NONE)])
def test_a_multiregion_block_with_no_region(held, expected):
    text = hcl("multiregion {}")
    stored = as_stored(text)
    stored["Multiregion"]["Regions"] = held
    assert action(stored, text) == expected


@pytest.mark.parametrize(("held", "expected"), [(None, ACTION_IN_PLACE), ([], ACTION_NONE)])
def test_an_expose_block_with_no_path(held, expected):
    text = hcl(group=sidecar("proxy {\nexpose {}\n}"))
    stored = json.dumps(as_stored(text)).replace('"Paths": null', f'"Paths": {json.dumps(held)}')
    assert action(stored, text) == expected


@pytest.mark.parametrize(("was_parallel", "place", "canary"), [(0, 1, 0), (1, 0, 1)])
def test_canaries_with_no_limit_are_marked_if_there_was_a_deployment(was_parallel, place, canary):
    old = hcl(group=f"update {{ max_parallel = {was_parallel} }}")
    new = hcl(group="update {\nmax_parallel = 0\ncanary = 1\n}", task='user = "a"')
    first_pass = support.plan(old, new).groups[0].first_pass
    assert (first_pass.place, first_pass.canary) == (place, canary)


@pytest.mark.parametrize(
    ("text", "version"),
    [
        (hcl(task='identity {\nname = "a"\nextra_claims = []\n}'), "1.11.3"),
        (hcl(f"{DC}\nnode_pool = null"), "1.5.6"),
        (hcl(f"{DC}\nvault {{ disable_file = true }}", task='vault { policies = ["a"] }'), "1.5.6"),
    ],
)
def test_a_field_of_a_later_release_is_refused_even_where_it_does_nothing(text, version):
    assert [error.code for error in errors(support.parse(text, version))] == [
        "field-not-in-version"
    ]


@pytest.mark.parametrize(("kind", "has_block"), [("system", False), ("sysbatch", True)])
def test_reschedule_blocks_before_1_11(kind, has_block):
    [group] = as_stored(hcl(f'type = "{kind}"'), "1.9.7")["TaskGroups"]
    assert (group["ReschedulePolicy"] is not None) == has_block


def test_numa_devices_are_lost_before_1_11_1():
    text = hcl(task='resources {\ndevice "gpu" {}\nnuma { devices = ["gpu"] }\n}')
    old, new = (first_task(as_stored(text, v))["Resources"]["NUMA"] for v in ("1.9.7", "1.11.3"))
    assert (old["Devices"], new["Devices"]) == (None, ["gpu"])


def test_task_services_alone_add_no_consul_constraint_in_1_7():
    text = hcl(DC, task="service {}")
    old, new = (as_stored(text, v)["TaskGroups"][0]["Constraints"] for v in ("1.6.3", "1.7.7"))
    assert (len(old), new) == (1, None)


def test_a_tasks_scaling_policy_has_no_default_type_before_1_9():
    text = api_json(task={"ScalingPolicies": [{"Max": 9}]})
    assert first_task(as_stored(text, "1.7.7"))["ScalingPolicies"][0]["Type"] == ""


def test_an_empty_lifecycle_is_dropped_by_old_releases_and_refused_by_new_ones():
    text = hcl(DC, task="lifecycle {}")
    assert first_task(as_stored(text, "1.6.3"))["Lifecycle"] is None
    assert errors(support.parse(text))


def test_the_unnamed_identity_came_before_the_named_ones():
    stored = as_stored(hcl(task="identity { env = true }"), "1.5.6")
    assert first_task(stored)["Identity"] == {"Env": True, "File": False}


def test_a_new_group_of_a_system_job_also_reaches_the_new_datacenters():
    old = hcl(f'type = "system"\n{DC}')
    new = hcl('type = "system"').replace('"web"', '"api"')
    nodes = [{"ID": name, "Name": name, "Datacenter": name} for name in ("dc1", "dc2")]
    running = {"ID": "a", "JobID": "shop", "TaskGroup": "web", "Name": "shop.web[0]"}
    running |= {"NodeID": "dc1", "DesiredStatus": "run", "ClientStatus": "running"}
    cluster = Cluster(nodes_json=json.dumps(nodes), allocations_json=json.dumps([running]))
    assert support.group(support.plan(old, new, cluster=cluster), "api").first_pass.place == 2


def test_dropping_a_groups_only_volume_leaves_an_empty_map():
    text = hcl(group='volume "data" { source = "data" }')
    stored = as_stored(text)
    assert stored["TaskGroups"][0]["Volumes"] == {}
    assert (action(stored, text), action(stored, stored)) == (ACTION_NONE, ACTION_IN_PLACE)


@pytest.mark.parametrize(("value", "codes"), [('["a"]', ["crashes-scheduler"]), ('"a"', [])])
def test_a_list_in_a_secrets_config_is_warned_of(value, codes):
    secret = f'secret "a" {{\nprovider = "nomad"\npath = "a"\nconfig {{ b = {value} }}\n}}'
    assert [one.code for one in support.parse(hcl(group=secret)).diagnostics] == codes
