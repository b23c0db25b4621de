"""Which rules Traefik accepts, and which addresses they name."""

import pytest

from meshplan_server.balancers.unknowns import any_value
from tests.balancers.traefik_tags import routes, service, verdict, words

UNKNOWN = any_value("${meta.x}")

# A rule, and its troubles on 2.11.2, on 3.7.1 and on a release that is not known.
FINE, BAD = ("", "", ""), ("INVALID",) * 3
ONLY_2, ONLY_3 = ("", "INVALID", ""), ("INVALID", "", "")
HTTP_RULES = [
    ("Host(`a`) && (PathPrefix(`/b`) || !Method(`PUT`))", FINE),
    ('host("a") || HOST(`b`,) || Pathprefix(`/`)', FINE),
    ("Host(`a`) ||\n  Host(\n`b`) /* c */ // d\n", FINE),
    ("!!(Host(`a`))", FINE),
    ("Host('a')", BAD),
    ("Host(a)", BAD),
    ("Host:a", BAD),
    ("Host(`a`", BAD),
    ("Host(`a)", BAD),
    ("(Host(`a`)", BAD),
    ("Host(`a`))", BAD),
    ("Host(`a`) & Path(`/`)", BAD),
    ("Host(`a`), Path(`/`)", BAD),
    ("Host(`a`) Path(`/`)", BAD),
    ("Host(`a`) &&", BAD),
    ("Host(`a`)\n|| Host(`b`)", BAD),
    ("Host(`a` || `b`)", BAD),
    ("Host((`a`))", BAD),
    ("`a`", BAD),
    ('Host("a\\.b")', BAD),
    ("pathPrefix(`/`)", BAD),
    ("HostSNI(`a`)", BAD),
    ("Host()", BAD),
    ("Host(``)", BAD),
    ("Host(`é`)", BAD),
    ("PathPrefix(`a`)", BAD),
    ("ClientIP(`10.0.0/8`)", BAD),
    ("PathRegexp(`(`)", BAD),
    ("Host(`a`, `b`) && Header(`c`, `d`)", BAD),
    ("Host(`a`, `b`)", ONLY_2),
    ("Headers(`a`, `b`)", ONLY_2),
    ("HostHeader(`a`)", ONLY_2),
    ("Header(`a`, `b`)", ONLY_3),
    ("PathRegexp(`^/a`)", ONLY_3),
    ("Path(`/{id`)", ONLY_3),
    ("Host(`a:8080`)", ("~IGNORED",) * 3),
    ("Host(`[[ .app.domain ]]`) || Host(`::1`)", FINE),
    ("Host(`${name}:80`) || HostRegexp(`${name}`) || Path(`/${name}`)", FINE),
    ("Host(`a,b`)", ("~IGNORED",) * 3),
    ("Host(`https://a`)", ("~IGNORED",) * 3),
    ("Host(`a`) || Host(`a:8080`)", ("~IGNORED?",) * 3),
    ("Path(`/{id:[0-9]+}`)", ("", "~IGNORED", "")),
    ("HostRegexp(`{any:.+}`)", ("", "~IGNORED", "")),
    ("Query(`a=b`)", ("", "~IGNORED", "")),
    ("HostRegexp(`^.+\\.a$`)", ("~IGNORED", "", "")),
    ("HostRegexp(`a{2}`)", FINE),
    ("Host(`*.a`)", ("~IGNORED", "", "")),
    (UNKNOWN, FINE),
    (f"Host(`a`) {UNKNOWN}", FINE),
    (f"Host(`{UNKNOWN}`) && Path(`{UNKNOWN}`) && ClientIP(`{UNKNOWN}`)", FINE),
    (f"Host('{UNKNOWN}')", BAD),
    (f"Path(`a/{UNKNOWN}`)", BAD),
]


@pytest.mark.parametrize(("rule", "troubles"), HTTP_RULES, ids=ascii)
def test_http_rules(rule, troubles):
    shop = service(f"R.front.rule={rule}")
    found = (routes(shop, version=version)["front"] for version in ("2.11.2", "3.7.1", ""))
    assert tuple(map(verdict, found)) == troubles


TCP_ROUTERS = [
    (["T.db.rule=HostSNI(`*`)"], ""),
    (["T.db.rule=ClientIP(`10.0.0.0/8`)"], ""),
    (["T.db.rule=HostSNI(`a`)"], "INVALID"),
    (["T.db.rule=HostSNI(`a`)", "T.db.tls=true"], ""),
    (["T.db.rule=HostSNI(`a`)", "T.db.tls.passthrough=true"], ""),
    (["T.db.rule=HostSNI(`a/b`)", "T.db.tls=true"], "INVALID"),
    (["T.db.rule=Host(`a`)", "T.db.tls=true"], "INVALID"),
    (["T.db.entrypoints=db"], "INVALID"),
    (
        [
            "T.db.rule=HostSNI(`*`)",
            "T.db.middlewares=m",
            "traefik.tcp.middlewares.m.inflightconn.amount=1",
            "traefik.tcp.middlewares.m.ipallowlist.sourcerange=10.0.0.0/8",
        ],
        "~IGNORED",
    ),
    ([f"T.db.rule=HostSNI(`{UNKNOWN}`)"], ""),
    ([f"T.db.rule=HostSNI(`db.{UNKNOWN}`)"], "INVALID"),
]


@pytest.mark.parametrize(("tags", "troubles"), TCP_ROUTERS, ids=ascii)
def test_tcp_routers(tags, troubles):
    assert verdict(routes(service(*tags))["db"]) == troubles


@pytest.mark.parametrize(
    ("matcher", "meant"),
    [("pathPrefix", "PathPrefix"), ("HeadersRegexp", "HeaderRegexp"), ("HostHeader", "Host")],
)
def test_an_unknown_matcher_gets_the_nearest_one(matcher, meant):
    route = routes(service(f"R.front.rule={matcher}(`/`)"), version="3.7")["front"]
    assert route.faults[0].fix.partition(";")[0] == f"write {meant}"


def test_a_router_may_ask_for_the_old_syntax():
    rule = "R.front.rule=Host(`a`, `b`)"
    assert "ruleSyntax=v2" in words(routes(service(rule), version="3.7")["front"])
    assert verdict(routes(service(rule, "R.front.ruleSyntax=v2"), version="3.7")["front"]) == ""


@pytest.mark.parametrize(
    ("rule", "addresses"),
    [
        ("Host(`A`) && PathPrefix(`/`)", ("A",)),
        ("(Host(`a`) || Host(`b`)) && Path(`/c`)", ("a/c", "b/c")),
        ("Host(`a`) || Host(`b`) && Path(`/c`)", ("a", "b/c")),
        ("Host(`a`, `b`)", ("a", "b")),
        ("Host(`a`) && !(Path(`/b`) || Path(`/c`))", ("a",)),
        ("PathPrefix(`/`)", ("/",)),
        ("HostRegexp(`.+`)", ()),
        ("Host('a.b')", ("a.b",)),
        ("Host:a.b", ("a.b",)),
    ],
)
def test_addresses(rule, addresses):
    assert routes(service(f"R.front.rule={rule}"))["front"].addresses == addresses


@pytest.mark.parametrize(
    ("rule", "troubles"),
    [
        pytest.param("(" * 20_000 + "Host(`a`)" + ")" * 20_000, "", id="deep"),
        pytest.param(" && ".join(["(Host(`a`) || Path(`/b`))"] * 500), "", id="many ways"),
        pytest.param("!" * 20_000, "INVALID", id="no matcher"),
        pytest.param('Host("' + "\\" * 20_001, "INVALID", id="escapes"),
        pytest.param("/*" * 20_000, "INVALID", id="comments"),
    ],
)
def test_a_huge_rule_is_judged(rule, troubles):
    route = routes(service(f"R.front.rule={rule}"))["front"]
    assert verdict(route) == troubles
    assert len(words(route)) < 300
