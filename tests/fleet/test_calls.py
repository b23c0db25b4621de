"""Calls of every kind, across jobs and within one."""

import json

import pytest

from meshplan.v1 import consul_pb2
from meshplan.v1 import fleet_pb2 as pb
from meshplan_server.render.mermaid import graph
from tests.fleet.findings import (
    ERROR,
    INFO,
    WARNING,
    alone,
    changed,
    edited,
    found,
    order,
    severities,
)
from tests.fleet.jobs import API, TASK, WEB, ingress, job, meshed, service


def task_with(block):
    return f"{TASK[:-1]}{block}\n}}"


def template(data, settings=""):
    return f'template {{\ndestination = "local/a"\ndata = {json.dumps(data)}\n{settings}\n}}'


def reader(data, settings="", **job_settings):
    return job("web", task=task_with(template(data, settings)), **job_settings)


def with_env(value, *services):
    return job("web", *services, task=task_with(f"env {{\nA = {json.dumps(value)}\n}}"))


def looking_up(query, function="service", shows=".Address"):
    return f'{{{{ range {function} "{query}" }}}}{{{{ {shows} }}}}{{{{ end }}}}'


def plain(settings="", name="api", **job_settings):
    return job("api", service(name).replace("port", f"{settings}\nport"), **job_settings)


def in_nomad(**job_settings):
    text = plain('provider = "nomad"', **job_settings).replace('"8080"', '"http"')
    return text.replace('mode = "bridge"', 'port "http" {}')


NOMAD_READER = reader(looking_up("api", "nomadService"))
TAGGED, EDGE = plain('tags = ["v1"]'), job("api", ingress("api"))
KINDS = {
    "UPSTREAM": (WEB, API, ""),
    "TRANSPARENT_PROXY": (with_env("http://api.virtual.consul"), API, "transparent proxy"),
    "INGRESS_LISTENER": (job("web", ingress("api")), API, "ingress listener"),
    "TEMPLATE_SERVICE": (reader(looking_up("api")), plain(), "service lookup"),
    "TEMPLATE_CONNECT": (reader(looking_up("api", "connect")), API, "connect lookup"),
    "TEMPLATE_NOMAD_SERVICE": (NOMAD_READER, in_nomad(), "nomadService lookup"),
    "DNS_SERVICE": (with_env("api.service.consul:80"), plain(), "DNS name"),
    "DNS_CONNECT": (with_env("api.connect.consul"), API, "connect DNS name"),
    "DNS_INGRESS": (with_env("api.ingress.consul"), EDGE, "ingress DNS name"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_call_is_cut_and_drawn(kind):
    caller, provider, label = KINDS[kind]
    reply = edited([caller], provider, None)
    [cut] = [one for one in reply.findings if one.finding.code.endswith("-cut")]
    is_declared = kind in ("UPSTREAM", "INGRESS_LISTENER")
    assert [cut.finding.severity] == (ERROR if is_declared else WARNING)
    assert cut.finding.message == 'job "api" is stopped, but job "web" still calls "api"'
    assert is_declared or "api" in caller.splitlines()[cut.related_ranges[0].line - 1]
    [link] = [one for one in reply.links if one.state == pb.MESH_LINK_STATE_CUT]
    assert consul_pb2.CallKind.Name(link.kind) == f"CALL_KIND_{kind}"
    assert f"== cut {label}".strip() + " ==x" in graph(reply.links)


@pytest.mark.parametrize(
    "text",
    [
        "postgres://u:p@api.service.consul:5432/db",
        "API.service.consul.",
        "v1.api.service.consul",
        "api.service.dc1.consul",
        "api.service.${node.datacenter}.consul",
        "api.service.default.ns.dc1.dc.consul",
        "_api._tcp.service.consul",
        "_api._v1.service.consul",
        "a.service.consul,api.service.consul",
        "$${HOST:-api.service.consul}",
        "api.service.home",
    ],
)
def test_a_dns_name_is_found(text):
    reply = edited([with_env(text)], TAGGED, None, consul={"dns_domains": ["home."]})
    assert severities(reply, "lookup-cut") == WARNING


@pytest.mark.parametrize(
    "text",
    [
        "my-api.service.consul",
        "api.other.service.consul",
        "v2.api.service.consul",
        "${meta.x}api.service.consul",
        "$api.service.consul",
        "api.service.name",
        "api.service.consul.example.com",
        "api.service.far.peer.consul",
        "api.query.consul",
        "run\n# api.service.consul",
    ],
)
def test_what_only_looks_like_its_dns_name_is_not(text):
    assert not edited([with_env(text)], TAGGED, None).findings


NAME = "api.service.consul"
CALLERS = {
    "config": (job("web", task=TASK.replace("app:1", f"{NAME}:5000/app:1")), True),
    "meta": (job("web", top=f'meta {{\na = "{NAME}"\n}}'), True),
    "artifact": (job("web", task=task_with(f'artifact {{\nsource = "http://{NAME}/a"\n}}')), True),
    "a tag": (job("web", service("w").replace("port", f'tags = ["to={NAME}"]\nport')), True),
    "through a variable": (
        job("web", task=task_with('env {\nN = "api"\nA = "${N}.service.consul"\n}')),
        True,
    ),
    "a plain template": (reader(f"host = {NAME}"), True),
    "beside an action": (reader(f'{{{{ env "A" }}}} {NAME}'), True),
    "a default": (reader(f'{{{{ keyOrDefault "k" "{NAME}" }}}}'), True),
    "other delimiters": (
        reader('[[ service "api" ]]', 'left_delimiter = "[["\nright_delimiter = "]]"'),
        True,
    ),
    "a tag, a place and a filter": (reader(looking_up("v1.api@dc1~_agent|any")), True),
    "a constant": (reader('{{ $n := "api" }}{{ service $n }}'), True),
    "a computed name": (reader(f'{{{{ env "A" }}}}{NAME}'), False),
    "a certificate's name": (reader(f'{{{{ secret "pki/a" "common_name={NAME}" }}}}'), False),
    "a template's comment": (reader(f'{{{{/* service "api" {NAME} */}}}}'), False),
    "a file's comment": (reader(f"# {NAME}\n# {looking_up('api')}"), False),
    "dead code": (reader('{{ if false }}{{ service "api" }}{{ end }}'), False),
    "a peer": (reader(looking_up("api?peer=far")), False),
    "the other provider": (NOMAD_READER, False),
    "the mesh": (reader(looking_up("api", "connect")), False),
}


@pytest.mark.parametrize("case", CALLERS)
def test_where_a_job_calls(case):
    caller, calls = CALLERS[case]
    assert severities(edited([caller], TAGGED, None), "lookup-cut") == WARNING * calls


@pytest.mark.parametrize(
    ("caller", "before", "after", "says"),
    [
        (NOMAD_READER, in_nomad(), plain(), 'moves service "api" to provider "consul"'),
        (with_env(NAME), plain(), in_nomad(), 'moves service "api" to provider "nomad"'),
        (with_env(NAME), plain(), plain(name="b"), 'renames service "api" to "b"'),
        (with_env(f"v1.{NAME}"), TAGGED, plain(), 'takes the tag "v1" off service "api"'),
        (with_env("api.virtual.consul"), API, plain(), "takes the sidecar away"),
        (reader(looking_up("api-sidecar-proxy")), API, plain(), "takes the sidecar away"),
        (with_env("api.ingress.consul"), EDGE, job("api", ingress("b")), "its ingress gateway"),
    ],
)
def test_a_cut_says_what_was_done(caller, before, after, says):
    [cut] = found(edited([caller], before, after), "lookup-cut")
    assert says in cut.finding.message


def test_a_move_to_another_datacenter_is_not_put_down_to_a_tag_that_stays():
    east, west = (f'datacenters = ["{name}"]' for name in ("east", "west"))
    before, after = (plain('tags = ["v1"]', top=place) for place in (east, west))
    reply = edited([reader(looking_up("v1.api"), top=east)], before, after)
    [cut] = found(reply, "lookup-cut")
    assert cut.finding.details[-1].endswith("depends on Consul's datacenters and namespaces")


def test_nomads_catalog_answers_only_within_a_namespace():
    assert not edited([NOMAD_READER], in_nomad(top='namespace = "x"'), None).findings
    twin = in_nomad(top='namespace = "x"')
    assert severities(edited([NOMAD_READER, twin], in_nomad(), None), "lookup-cut") == WARNING


def test_a_lookup_needs_no_sidecar_and_orders_its_provider_first():
    assert not found(edited([with_env(NAME)], API, plain()), "lookup-cut")
    assert order(changed([], {}, {"a": with_env(NAME), "b": plain()})) == [["api"], ["web"]]


def calling(name):
    return job("web", meshed("web", name))


def offering(name):
    return job("api", meshed(name))


UNANSWERED = {
    "swapped letters": (calling("gatewya"), offering("gateway"), 'offers "gateway"'),
    "a letter more": (calling("dbb"), offering("db"), 'offers "db"'),
    "a separator": (calling("count_api"), offering("count-api"), 'offers "count-api"'),
    "an ending": (with_env("postgresql.service.consul"), offering("postgres"), '"postgres"'),
    "its own group's": (with_env("wbe.service.consul", service("web")), API, 'offers "web"'),
    "an ingress gateway": (calling("edge"), EDGE, "an ingress gateway"),
    "no sidecar": (WEB, plain(), "no sidecar"),
    "no such tag": (with_env(f"v2.{NAME}"), TAGGED, 'the tag "v2"'),
    "Nomad's provider": (with_env(NAME), in_nomad(), 'provider "nomad"'),
    "Consul's provider": (NOMAD_READER, plain(), "registers it in Consul"),
    "another namespace": (NOMAD_READER, in_nomad(top='namespace = "x"'), "its own namespace"),
    "like nothing": (calling("billing"), API, None),
    "another word": (calling("app"), API, None),
    "another number": (calling("redis2"), offering("redis1"), None),
    "a sibling": (calling("redis-b"), offering("redis-a"), None),
    "its own database": (calling("grafanadb"), offering("grafana"), None),
    "Vault's own": (with_env("active.vault.service.consul"), offering("vault"), None),
    "a tag from outside": (with_env(f"v2.{NAME}"), plain("enable_tag_override = true"), None),
}


@pytest.mark.parametrize("case", UNANSWERED)
def test_a_new_call_that_nothing_answers(case):
    caller, provider, says = UNANSWERED[case]
    reply = changed([provider], {}, {"web": caller})
    assert [says in one.finding.message for one in reply.findings] == [True] * bool(says)
    assert not changed([provider], {"web": caller}, {"web": caller.replace(":1", ":2")}).findings


def test_a_name_that_takes_an_offered_ones_place_is_held_to_less():
    assert severities(edited([API], WEB, calling("api-v2")), "unanswered-call") == WARNING
    assert not edited([API], WEB, calling("billing")).findings


def test_a_name_can_be_declared_to_live_outside():
    outside = {"outside_services": ["ap*"]}
    assert not edited([API], WEB, calling("apii"), consul=outside).findings
    assert not edited([WEB], API, None, consul=outside).findings


RETAGGED = plain('tags = ["v2"]')
RESTARTS = {
    "it shows the tags": (reader(looking_up("api", shows=".Tags")), RETAGGED, INFO),
    "it shows everything": (reader('{{ service "api" | toJSON }}'), RETAGGED, INFO),
    "it shows the port": (
        reader(looking_up("api", shows=".Port")),
        TAGGED.replace("8080", "81"),
        INFO,
    ),
    "it starts to find it": (reader(looking_up("v2.api")), RETAGGED, INFO),
    "it shows the address": (reader(looking_up("api")), RETAGGED, []),
    "it shows another's tags": (
        reader(looking_up("api") + looking_up("b", shows=".Tags")),
        RETAGGED,
        [],
    ),
    "it does not restart": (
        reader(looking_up("api", shows=".Tags"), 'change_mode = "noop"'),
        RETAGGED,
        [],
    ),
}


@pytest.mark.parametrize("case", RESTARTS)
def test_whether_an_edit_in_place_restarts_a_reader(case):
    caller, after, expected = RESTARTS[case]
    assert severities(edited([caller], TAGGED, after), "service-edit-restarts-task") == expected


def two_groups(api, caller):
    return api.rstrip()[:-1] + caller[caller.index("group") :].replace('"main"', '"caller"', 1)


SHOWING_TAGS = reader(looking_up("api", shows=".Tags"))
WITHIN = {
    "upstream-cut": (two_groups(API, WEB), two_groups(offering("b"), WEB)),
    "lookup-cut": (two_groups(plain(), with_env(NAME)), two_groups(job("api"), with_env(NAME))),
    "unanswered-call": (None, two_groups(API, calling("apii"))),
    "service-edit-restarts-task": (
        two_groups(TAGGED, SHOWING_TAGS),
        two_groups(RETAGGED, SHOWING_TAGS),
    ),
}


@pytest.mark.parametrize("code", WITHIN)
def test_a_call_within_a_job_is_judged_alone_and_once_in_a_fleet(code):
    before, after = WITHIN[code]
    assert [one.severity for one in alone(before, after).findings if one.code == code] == WARNING
    reply = changed([], {"a": before} if before else {}, {"a": after})
    assert len(found(reply, code)) == 1
    assert code not in [one.code for one in reply.jobs[0].plan.findings]
    suppressed = alone(before, after, suppressions=[{"code": code, "reason": "meant"}]).suppressed
    assert [one.finding.code for one in suppressed] == [code]


def test_a_transparent_proxy_may_call_what_its_job_does_not_name():
    proxy = service("web", "sidecar_service {\nproxy {\ntransparent_proxy {}\n}\n}")
    assumed = edited([job("web", proxy)], API, None).summary.assumptions
    assert "transparent-proxy-calls" in [one.code for one in assumed]


@pytest.mark.parametrize(("left", "is_cut"), [(["a"], False), (["c"], True)])
def test_a_lookup_is_not_cut_while_the_jobs_share_a_datacenter(left, is_cut):
    def within(*names):
        return f"datacenters = {json.dumps(names)}"

    caller = reader(looking_up("api"), top=within("a", "b"))
    reply = edited([caller], plain(top=within("a", "b")), plain(top=within(*left)))
    assert bool(found(reply, "lookup-cut")) == is_cut
