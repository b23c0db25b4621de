"""What Consul refuses of a gateway's config entry, and the gateways that only entries tell of."""

import pytest

from meshplan.v1 import unread_pb2 as pb
from tests.fleet.findings import ERROR, INFO, WARNING, alone, changed, edited, severities
from tests.fleet.jobs import API, job, meshed, service, terminating
from tests.fleet.test_config_entries import defaults_of_all, entry, knowing, redirect, router


def behind(name="api", more=""):
    return f'service {{\nname = "{name}"\n{more}\n}}'


def listener(protocol, *services, port=8080):
    inside = "\n".join(services or [behind()])
    return f'listener {{\nport = {port}\nprotocol = "{protocol}"\n{inside}\n}}'


def gateway(*blocks, group=""):
    text = job(
        "edge",
        service("edge", "gateway {\ningress {\n" + "\n".join(blocks) + "\n}\n}"),
        group=group,
    )
    return text.replace('"bridge"', '"bridge"\nport "a" {\nto = 8080\n}\nport "b" {\nto = 8081\n}')


def edge(protocol, name="api", **options):
    return gateway(listener(protocol, behind(name)), **options)


def hosts(*names, of="api"):
    return behind(of, f"hosts = {list(names)}".replace("'", '"'))


def tls(settings):
    return gateway(listener("http"), f"tls {{\n{settings}\n}}")


HEADERS = behind(more='request_headers {\nremove = ["a"]\n}')
CIPHERS = 'cipher_suites = ["TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"]'
REFUSALS = {
    "one port twice": (gateway(listener("tcp"), listener("tcp", behind("b"))), "port 8080"),
    "one service on two ports": (gateway(listener("tcp"), listener("tcp", port=8081)), ""),
    "two services on tcp": (gateway(listener("tcp", behind(), behind("b"))), "several services"),
    "two services on grpc": (gateway(listener("grpc", behind(), behind("b"))), ""),
    "one service twice": (gateway(listener("http", hosts("a"), hosts("b"))), '"api" twice'),
    "one host twice": (gateway(listener("http", hosts("a"), hosts("a", of="b"))), '"a" twice'),
    "one host on two ports": (
        gateway(listener("http", hosts("a")), listener("http", hosts("a"), port=8081)),
        "",
    ),
    "wildcards": (gateway(listener("http", hosts("*", "*.a.example", "a.example:80"))), ""),
    "an inner wildcard": (gateway(listener("http", hosts("api.*"))), "first label"),
    "any host with TLS": (
        gateway(listener("http", hosts("*")), "tls {\nenabled = true\n}"),
        "certificate",
    ),
    "headers on tcp": (gateway(listener("tcp", HEADERS)), "request_headers"),
    "headers on http": (gateway(listener("http", HEADERS)), ""),
    "an unknown version": (tls('tls_min_version = "TLSv1.2"'), "not a version"),
    "versions cross": (tls('tls_min_version = "TLSv1_3"\ntls_max_version = "TLSv1_2"'), "older"),
    "any newest version": (tls('tls_min_version = "TLSv1_3"\ntls_max_version = "TLS_AUTO"'), ""),
    "ciphers for 1.3": (tls(f'tls_min_version = "TLSv1_3"\n{CIPHERS}'), "cipher suites"),
    "ciphers for 1.2": (tls(f'tls_min_version = "TLSv1_2"\n{CIPHERS}'), ""),
    "a linked service twice": (job("out", terminating("db", "db")), '"db" twice'),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_what_consul_refuses_in_any_entry(case):
    text, words = REFUSALS[case]
    found = [one for one in alone(None, text).findings if one.code == "consul-refuses-gateway"]
    assert [words in one.message for one in found] == [True] * bool(words)


def speaks(protocol, name="api"):
    return entry("service-defaults", name, Protocol=protocol)


def in_consul(*entries, **rest):
    return knowing(live=entries, intention_answers={"allows_other_calls": True}, **rest)


def moving(old, new, *standing):
    return knowing(*standing, before=[speaks(old)], after=[speaks(new)])


TCP, HTTP, ALL_HTTP = speaks("tcp"), speaks("http"), defaults_of_all(protocol="http")
OTHER = edge("tcp", "other")
# Each has the gateway's job before and after, what is known of Consul, and what the plan says.
PROTOCOLS = {
    "nothing is known": (OTHER, edge("http"), knowing(), None),
    "its defaults agree": (OTHER, edge("http"), knowing(speaks("HTTP")), None),
    "its defaults differ": (OTHER, edge("http"), knowing(TCP), (ERROR, "refuses the job")),
    "in a new job": (None, edge("grpc"), knowing(HTTP), (ERROR, '"http"')),
    "http2 is not http": (OTHER, edge("http2"), knowing(HTTP), (ERROR, '"http2"')),
    "tcp is no fallback": (OTHER, edge("tcp"), knowing(HTTP), (ERROR, '"tcp"')),
    "with no allocations": (OTHER, edge("http", group="count = 0"), knowing(TCP), (ERROR, "")),
    "its own defaults win": (OTHER, edge("tcp"), knowing(TCP, ALL_HTTP), None),
    "the defaults of all agree": (OTHER, edge("http"), knowing(ALL_HTTP), None),
    "the defaults of all differ": (OTHER, edge("tcp"), knowing(ALL_HTTP), (WARNING, "may refuse")),
    "and Consul has no others": (OTHER, edge("tcp"), in_consul(ALL_HTTP), (ERROR, "")),
    "Consul has none at all": (OTHER, edge("http"), in_consul(), (ERROR, '"tcp"')),
    "Consul has none, for tcp": (OTHER, edge("tcp"), in_consul(), None),
    "no file is for it": (OTHER, edge("http"), knowing(speaks("http", "b")), (INFO, "may refuse")),
    "defaults with no protocol": (
        OTHER,
        edge("http"),
        in_consul(ALL_HTTP, speaks("")),
        (WARNING, "may refuse"),
    ),
    "files disagree": (OTHER, edge("grpc"), knowing(TCP, HTTP), None),
    "a wildcard": (OTHER, edge("http", "*"), in_consul(TCP), None),
    "the defaults come with it": (OTHER, edge("http"), knowing(after=[HTTP]), (INFO, "until")),
    "a file is not yet in Consul": (
        OTHER,
        edge("http"),
        in_consul(TCP) | knowing(HTTP, live=[TCP]),
        (WARNING, "until"),
    ),
    "the listener alone moves": (edge("http"), edge("grpc"), knowing(HTTP), (ERROR, "")),
    "it catches up": (edge("tcp"), edge("http"), in_consul(HTTP), None),
    "both leave tcp": (edge("tcp"), edge("http"), moving("tcp", "http"), (INFO, "until")),
    "both leave http": (edge("http"), edge("grpc"), moving("http", "grpc"), (WARNING, "changes")),
    "it leaves tcp unaided": (edge("tcp"), edge("http"), knowing(), (WARNING, "changes")),
    "the defaults alone move": (
        edge("http"),
        edge("http"),
        moving("http", "grpc"),
        (WARNING, "Consul will refuse"),
    ),
    "the defaults go": (
        edge("http"),
        edge("http"),
        knowing(before=[HTTP]),
        (WARNING, "Consul may refuse"),
    ),
    "they move behind tcp": (edge("tcp"), edge("tcp"), moving("tcp", "http"), (WARNING, "next")),
    "and a router comes": (
        edge("tcp"),
        edge("tcp"),
        knowing(after=[HTTP, router(PathPrefix="/a")]),
        (WARNING, "Consul will refuse"),
    ),
    "they have moved behind tcp": (
        edge("tcp"),
        edge("tcp").replace("app:1", "app:2"),
        in_consul(HTTP),
        (ERROR, "refuses the job"),
    ),
    "and the job is left alone": (edge("tcp"), edge("tcp"), in_consul(HTTP), None),
    "what runs disproves the files": (
        edge("http"),
        edge("http").replace("app:1", "app:2"),
        knowing(TCP),
        None,
    ),
    "the entry outlives its job": (
        edge("http"),
        None,
        moving("http", "tcp"),
        (WARNING, "Consul will refuse"),
    ),
    "the listener goes": (edge("http"), OTHER, moving("http", "tcp"), None),
}


def about_protocols(reply):
    findings = (one.finding for one in reply.findings)
    return [one for one in findings if one.code.startswith("ingress-protocol")]


@pytest.mark.parametrize("case", PROTOCOLS)
def test_a_listener_has_the_protocol_of_its_service(case):
    before, after, consul, expected = PROTOCOLS[case]
    sides = [{"edge": text} if text else {} for text in (before, after)]
    found = about_protocols(changed([API], *sides, consul=consul))
    assert [one.severity for one in found] == (expected[0] if expected else [])
    assert all(expected[1] in one.message for one in found)


@pytest.mark.parametrize(
    "options",
    [
        {
            "cluster": {
                "unread": [{"fact": pb.FACT_CONFIG_ENTRIES, "cause": pb.UNREAD_CAUSE_HIDDEN}]
            }
        },
        {"consul": knowing(intention_answers={"allows_other_calls": True, "namespace": "far"})},
    ],
)
def test_consuls_default_is_not_certain_where_entries_may_be_unseen(options):
    reply = edited([API], OTHER, edge("http"), **{"consul": in_consul()} | options)
    assert [one.severity for one in about_protocols(reply)] == INFO
    assert bool(reply.not_checked) == ("cluster" in options)


TO_API = {"Services": [{"Name": "api"}]}
LISTENS = entry("ingress-gateway", "edge", Listeners=[TO_API | {"Protocol": "http"}])
GATEWAYS = [LISTENS, entry("http-route", "a", Rules=[TO_API]), entry("tcp-route", "a", **TO_API)]


@pytest.mark.parametrize("leading", GATEWAYS)
def test_a_gateway_that_no_job_configures_is_a_caller(leading):
    standing, renamed = [job("other", meshed("other"))], job("api", meshed("next"))

    def cuts(after, consul):
        return severities(edited(standing, API, after, consul=consul))

    assert cuts(None, knowing(leading)) == cuts(renamed, knowing(leading)) == WARNING
    assert cuts(API.replace(":1", ":2"), knowing(leading)) == []
    assert cuts(None, knowing(before=[leading])) == []
    assert cuts(renamed, knowing(leading, after=[redirect("api", Service="next")])) == []


def test_the_entry_of_a_job_is_left_to_that_job():
    before = {"api": API, "edge": edge("http")}
    for after in ({}, {"edge": OTHER}):
        assert severities(changed([], before, after, consul=in_consul(HTTP, LISTENS))) == []


def test_an_entry_that_no_job_writes_holds_the_protocol_too():
    [found] = about_protocols(changed([API], {}, {}, consul=moving("http", "grpc", LISTENS)))
    assert "Consul will refuse" in found.message
