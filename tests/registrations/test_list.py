"""ListRegistrations: what is known, what is marked unknown, and what is masked."""

import hashlib
import json

import pytest

from meshplan.v1 import registration_pb2 as pb
from tests.registrations.jobs import (
    CHECK,
    PREFIX,
    job,
    listed,
    placed,
    service,
    sidecar,
    upstream,
)


@pytest.mark.parametrize(
    ("port", "setting", "address", "number"),
    [
        ('"http"', "", "192.0.2.1", 20001),
        ('"http"', 'address_mode = "host"', "192.0.2.1", 20001),
        ("8080", "", "", 8080),
        ("", "", "198.51.100.1", 0),
        ('"http"', 'address = "${meta.rack}.example.com"', "r1.example.com", 20001),
        ('"http"', 'address_mode = "alloc"', "172.26.64.2", 8080),
        ('"admin"', 'address_mode = "alloc"', "172.26.64.2", 9000),
        ('"http"', 'address_mode = "alloc_ipv6"', "fd00::2", 8080),
    ],
)
def test_address_modes(port, setting, address, number):
    [one] = listed(job(service(setting, port=port)), cluster=placed())
    assert (one.service.address, one.service.port, list(one.unknown)) == (address, number, [])
    assert one.id == f"{PREFIX}-group-web-web-" + port.strip('"')


def test_a_tasks_service_with_no_port_does_not_get_the_groups_address():
    [one] = listed(job(task=service(port="")), cluster=placed())
    assert (one.id, one.service.address) == (f"{PREFIX}-app-web-", "")


@pytest.mark.parametrize(
    ("setting", "config"), [('address_mode = "driver"', ""), ("", 'network_mode = "mine"')]
)
def test_a_drivers_address_stays_unknown_after_placement(setting, config):
    [one] = listed(job(task=service(setting), config=config), cluster=placed())
    assert (one.service.port, list(one.unknown), one.body_json) == (8080, ["address"], "")


def test_a_check_does_not_take_its_services_address_mode():
    text = job(service('address_mode = "alloc"', CHECK % ""))
    parent, check = listed(text, cluster=placed())
    digest = hashlib.sha1(f"{parent.id}uphttp/10s2srequire_healthy".encode()).hexdigest()
    assert (check.id, check.check.http) == (f"_nomad-check-{digest}", "http://192.0.2.1:20001/")


def test_before_placement_its_values_are_marked_and_never_made_up():
    tags = 'tags = ["${NOMAD_JOB_NAME}", "i${NOMAD_ALLOC_INDEX}", "${meta.rack}", "${nonsense}"]'
    text = job(service(tags, CHECK % "", sidecar()) + service(name="admin", port='"admin"'))
    web, proxy, check, admin = everything = listed(text.replace("count = 1", "count = 3"))
    assert {(one.id, one.body_json, one.instances) for one in everything} == {("", "", 3)}
    assert list(web.unknown) == ["address", "port", "tags[1]", "tags[2]"]
    assert web.service.tags == ["shop", "i${NOMAD_ALLOC_INDEX}", "${meta.rack}", "${nonsense}"]
    assert not web.service.HasField("port")
    assert (admin.service.port, list(admin.unknown)) == (9000, ["address"])
    assert "proxy.config.bind_port" in proxy.unknown
    assert list(check.unknown) == ["http"]

    web = listed(text, cluster=placed(), show_secrets=True)[0]
    assert (web.service.tags, list(web.unknown)) == (["shop", "i3", "r1", "${nonsense}"], [])


@pytest.mark.parametrize(
    ("is_canary", "canary_meta", "tags", "track"),
    [
        (False, 'canary_meta { track = "new" }', ["live"], "old"),
        (True, 'canary_meta { track = "new" }', ["trial"], "new"),
        (True, "", ["trial"], "old"),
    ],
)
def test_a_canary_carries_its_own_tags_and_meta(is_canary, canary_meta, tags, track):
    lines = ('tags = ["live"]', 'canary_tags = ["trial"]', 'meta { track = "old" }', canary_meta)
    [one] = listed(job(service(*lines)), cluster=placed(DeploymentStatus={"Canary": is_canary}))
    assert one.service.tags == tags
    assert one.service.meta == {"track": track, "external-source": "nomad"}


@pytest.mark.parametrize("enterprise", [True, False])
def test_namespaces_and_partitions(enterprise):
    consul = 'consul {\n namespace = "%s"\n partition = "east"\n}\n'
    text = job(
        consul % "team" + service(CHECK % "", sidecar()), consul % "own" + service(name="app")
    )
    everything = listed(text, cluster=placed(), target={"enterprise": enterprise})
    expected = ["team", "team", "team", "own"] if enterprise else [""] * 4
    assert [one.namespace for one in everything] == expected
    assert {one.partition for one in everything} == {"east"}
    assert json.loads(everything[0].body_json).get("Namespace", "") == expected[0]


def test_nomads_own_services_have_no_registered_checks():
    [one] = listed(job(service('provider = "nomad"', CHECK % "")), cluster=placed())
    assert (one.kind, one.namespace) == (pb.REGISTRATION_KIND_NOMAD_SERVICE, "default")
    assert json.loads(one.body_json)["Datacenter"] == "dc1"


def test_what_does_not_stand_is_not_listed():
    short_lived = job(task=service() + 'lifecycle { hook = "poststop" }')
    main = 'task "main" {\n driver = "exec"\n}\ntask "app"'
    assert listed(short_lived.replace('task "app"', main), cluster=placed()) == []
    assert listed(job(service()), cluster=placed(ClientStatus="complete")) == []


def test_secrets_are_masked_in_both_forms_of_the_body_but_still_make_the_id():
    check = CHECK % 'header { Authorization = ["hunter2"] }'
    proxy = 'config { api_token = "hunter2" }\n' + upstream(1, 'config { password = "hunter2" }')
    text = job(service('meta { db_password = "hunter2" }', check, sidecar(proxy=proxy)))
    masked, shown = (listed(text, cluster=placed(), show_secrets=show) for show in (False, True))
    assert [list(one.masked) for one in masked] == [
        ["meta.db_password"],
        ["proxy.upstreams[0].config.password", "proxy.config.api_token"],
        ["header.Authorization"],
    ]
    assert not any(b"hunter2" in one.SerializeToString() for one in masked)
    assert all("hunter2" in one.body_json for one in shown)
    assert [one.id for one in masked] == [one.id for one in shown]


def test_a_secret_stays_masked_where_interpolation_puts_it():
    check = (CHECK % 'header { X-Caller = ["${ALIAS}"] }').replace('"/"', '"/${DB_PASSWORD}"')
    env = 'env {\n DB_PASSWORD = "hunter 2"\n ALIAS = "${NOMAD_META_token}"\n COLOUR = "blue"\n}\n'
    text = job('meta { token = "hunter3" }', env + service('tags = ["${COLOUR}"]', check))
    parent, check = listed(text, cluster=placed())
    assert (list(parent.service.tags), list(check.masked)) == (
        ["blue"],
        ["http", "header.X-Caller"],
    )
    assert b"hunter" not in check.SerializeToString()
    parent, _ = listed(text, cluster=placed(), masking={"all_env_and_templates": True})
    assert list(parent.service.tags) == ["(masked)"]
