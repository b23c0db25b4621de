"""What Traefik makes of the tags of one registration."""

import pytest

from meshplan.v1.route_pb2 import TraefikSettings
from meshplan_server.balancers.model import Part, Provider
from meshplan_server.balancers.traefik.releases import parse_release
from meshplan_server.balancers.traefik.setups import setups
from meshplan_server.balancers.unknowns import any_value
from tests.balancers.traefik_tags import FRONT, RULE, routes, service, tables, verdict, words

USES = "R.front.middlewares=m"
UNKNOWN = any_value("${meta.x}")

# The tags beside the rule of the router "front", its troubles, and words that tell of them.
BESIDE_A_RULE = [
    # Options that drop the registration
    (["R.front.entrypoint=web"], "UNREADABLE", "write entryPoints "),
    (["R.front.entry-points=web"], "UNREADABLE", "write entryPoints "),
    (["R.front.middleware=a@file"], "UNREADABLE", "write middlewares "),
    (["R.front.certresolver=le"], "UNREADABLE", "under tls"),
    (["R.front.tls.entrypoints=web"], "UNREADABLE", "move it"),
    (["R.front.tls.passthrough=true"], "UNREADABLE", '"passthrough"'),
    (["R.front.loadbalancer.server.port=80"], "UNREADABLE", '"loadbalancer"'),
    (["R.front.priority =1"], "UNREADABLE", '"priority "'),
    (["S.s.loadbalancer.port=80"], "UNREADABLE", "under server"),
    (["S.s.loadbalancer.servers[0].url=http://a"], "UNREADABLE", "write server "),
    (["U.dns.rule=HostSNI(`*`)"], "UNREADABLE", '"rule" is not an option of UDP router'),
    (["traefik.https.routers.front.tls=true"], "UNREADABLE", "write http "),
    (["traefik.http.router.front.tls=true"], "UNREADABLE", "write routers "),
    (["traefik.http.front.tls=true"], "UNREADABLE", "under routers"),
    (["traefik.enabled=true"], "UNREADABLE", "write enable "),
    (["traefik.consulcatalog.conect=true"], "UNREADABLE", "write connect "),
    (["M.m.stripprefix.prefix=/a"], "UNREADABLE", "write prefixes "),
    (["M.m.headers.X-Frame-Options=DENY"], "UNREADABLE", '"X-Frame-Options"'),
    (["R.a.b.priority=1"], "UNREADABLE", 'the name "a.b" has a dot'),
    (["R..priority=1"], "UNREADABLE", "an empty name"),
    (["R.front.priority.high=1"], "UNREADABLE", "goes on after"),
    (["M.m.redirectscheme=https"], "UNREADABLE", "takes options"),
    (["S.s.weighted.services[0].name=a"], "UNREADABLE", "not a loadBalancer"),
    (["R.tls.front=true"], "UNREADABLE", 'write "front" before "tls"'),
    (["S.s.loadbalancer.scheme.server=h2c"], "UNREADABLE", 'write "server" before "scheme"'),
    (["M.m.replacepath.server.path=/"], "UNREADABLE", '"server"'),
    (["M.m.loadbalancer.sticky=true"], "UNREADABLE", '"loadbalancer"'),
    (["R.front.tls.enabled=true"], "UNREADABLE", '"enabled"'),
    # A later release may have these
    (["R.front.timeouts.read=1s"], "UNREADABLE?", '"timeouts"'),
    (["M.m.forwardauth.maxHeaderSize=1", USES], "UNREADABLE?", '"maxHeaderSize"'),
    (["M.m.geoblock.countries=a", USES], "UNREADABLE?", '"geoblock"'),
    # Values
    (["R.front.priority=high"], "UNREADABLE", "a whole number"),
    (["S.s.loadbalancer.passhostheader=yes"], "UNREADABLE", "true or false"),
    (["M.m.ratelimit.period=1d"], "UNREADABLE", "a duration"),
    (["M.m.ratelimit.period=60", "S.s.loadbalancer.passhostheader=T", USES], "", ""),
    (["M.m.headers.customRequestHeaders.Any_Name=a=b", USES], "", ""),
    (["M.m.plugin.mine.list[0].any=thing", USES], "", ""),
    (["traefik.HTTP.Routers.front.TLS.domains[0].Main=a", "R.fronT.priority=1"], "", ""),
    (["R.front.tls.options=default", "R.front.entrypoints=any"], "", ""),
    (["R.front.tls.certresolver=any", "R.front.middlewares=a@file, b@nomad"], "", ""),
    # Tags that do nothing
    (["traefik.port=80", "traefik.frontend.rule=Host:a", "traefik.docker.network=a"], "", ""),
    (["#traefik.http.routers.front.tls=true", "R.front.tls=false"], "", ""),
    (["Traefik.http.routers.front.tls=true"], "~IGNORED", 'starts with "Traefik"'),
    ([" traefik.http.routers.front.tls=true"], "~IGNORED", 'starts with " traefik"'),
    (["treafik.http.routers.front.tls=true"], "~IGNORED", 'starts with "treafik"'),
    (["treafik.http.routers.front.tls=true", "R.front.tls=true"], "~IGNORED?", ""),
    (["traefik.htp.routers.front.tls=true"], "~IGNORED", "write http.routers "),
    (["traefik.routers.front.tls=true"], "~IGNORED", "write http.routers "),
    (["R.front.tls: true"], "~IGNORED", "no equals sign"),
    (["S.s.loadbalancer.sticky"], "~IGNORED?", "no equals sign"),
    (["S.s.loadbalancer.server.port: 80"], "~IGNORED", "no equals sign"),
    (["R.front=Host(`b`)"], "~IGNORED", "takes options"),
    (["S.s.loadbalancer.healthcheck=true", "S.s.loadbalancer.healthcheck.path=/"], "", ""),
    (["R.front.tls=yes"], "~IGNORED", "write true"),
    (["R.front.tls=false", "R.front.tls.certresolver=le"], "~IGNORED?", "with all its options"),
    (["R.front.entrypoints[0]=web"], "~IGNORED", "in one tag"),
    (["R.front.tls.domains=a.example.com"], "~IGNORED", "an index"),
    (["R.front.rule=Host(`b`)"], "~IGNORED", "only the last counts"),
    (["R.front.entrypoints=a,b", "R.front.entryPoints=a, b"], "", ""),
    (["traefik.nomad.canary=true"], "~IGNORED", "write consulcatalog.canary"),
    # A second router without a rule
    (["R.frnot.middlewares=a@file"], "~IGNORED", 'write "front" for "frnot"'),
    (["R.back.tls=true"], "~IGNORED?", '"back"'),
    (["R.back.tls=true", "R.back.entrypoints=websecure"], "", ""),
    (["R.front.entrypoints=a", "R.fronts.entrypoints=b", "R.fronts.tls=true"], "", ""),
    # What cannot be built
    (["S.a.loadbalancer.server.port=1", "S.b.loadbalancer.server.port=2"], "INVALID", "2 services"),
    (["R.front.middlewares=a@file,"], "INVALID", "an empty item"),
    (["M.m.compress=true", "M.m.addprefix.prefix=/a", USES], "INVALID", "more than one type"),
    (["M.m.compress=false", USES], "INVALID", "no type"),
    (["M.m.redirectregex.regex=(a", USES], "INVALID", "a regular expression"),
    (["M.m.ipallowlist.sourcerange=10.0.0.0/33", USES], "INVALID", "an IP address"),
    (["M.m.ipallowlist.sourcerange=10.0.0.1, ::1, fd00::/8, 10.0.0.1/08", USES], "", ""),
    (["M.m.basicauth.users=admin", USES], "INVALID", "NAME:HASH"),
    (["M.m.redirectscheme.permanent=true", USES], "INVALID", "no redirectScheme.scheme"),
    (["M.m.headers.framedeny=false", USES], "INVALID", "every option of headers"),
    (["M.m.headers.customResponseHeaders.Server=", USES], "", ""),
    (["M.m.basicauth.removeheader=true", USES], "~INVALID", "has no users"),
    (["M.m.basicauth.usersfile=/users", USES], "", ""),
    (["M.m.circuitbreaker.expression=NetworkErrorRatio() > 0.3", USES], "", ""),
    (["M.m.circuitbreaker.expression=NetworkErrors() > 0.3", USES], "INVALID", "a condition"),
    (['M.m.buffering.retryexpression=RequestMethod() == "GET"', USES], "", ""),
    (["M.m.inflightreq.sourcecriterion.ipstrategy.excludedips=a", USES], "INVALID", "an IP"),
    (
        [f"M.m.inflightreq.sourcecriterion.ipstrategy.{o}" for o in ("excludedips=a", "depth=1")],
        "",
        "",
    ),
    (
        [f"M.m.compress.{one}ContentTypes=a/b" for one in ("included", "excluded")] + [USES],
        "INVALID",
        "exclude each other",
    ),
    (["M.m.chain.middlewares=m", USES], "INVALID", "leads back to itself"),
    (["M.m.redirectregex.regex=(a"], "~INVALID", "any router that uses it"),
    (["M.m.buffering.maxrequestbodybytes=-1", USES], "INVALID", "a number of bytes"),
    (["S.s.loadbalancer.responseforwarding.flushinterval=1d"], "INVALID", "a duration"),
    (["S.s.loadbalancer.server.scheme=443"], "INVALID", "a scheme"),
    (["S.s.loadbalancer.server.scheme=htps"], "~NO_SERVER", "answers 500"),
    (["S.s.loadbalancer.server.scheme=HTTPS"], "", ""),
    (["S.s.loadbalancer.server.port=http"], "INVALID", "not the number of a port"),
    (["S.s.loadbalancer.server.port=70000"], "NO_SERVER", '"70000"'),
    # Names that are looked up
    ([USES], "MISSING?", "unless another job defines it"),
    (["R.front.middlewares=zip@consulcatalog", "M.zip.compress=true"], "", ""),
    (["R.front.middlewares=Zip", "M.zip.compress=true"], "MISSING", 'did you mean "zip"?'),
    (["R.front.middlewares=zip2", "M.zip1.compress=true"], "MISSING?", ""),
    (["R.front.service=shopp"], "MISSING", 'did you mean "shop"?'),
    (["R.front.service=shop", "S.other.loadbalancer.server.port=1"], "MISSING?", ""),
    (["R.front.middlewares=a b@file"], "~IGNORED", "only commas"),
    (["R.front.middlewares=[a]"], "MISSING", "only commas"),
    (["R.front.service=shop.example"], "MISSING", "hyphens"),
    (["R.front.middlewares=a@fiel"], "MISSING", "write @file"),
    (["R.front.middlewares=a@nomad-prod,b@novel,c.d@file"], "", ""),
    (["R.front.middlewares=zip@consul", "M.zip.compress=true"], "~IGNORED", 'write "zip"'),
    (["R.front.middlewares=zip@file", "M.zip.compress=true"], "", ""),
    (["M.zip@file.compress=true"], "~IGNORED", "take the @ out"),
    (["R.front.entrypoints=[web]"], "INVALID", "only commas"),
    (["R.front.entrypoints=[[ .entrypoint ]]"], "", ""),
    (["R.front.tls.options=default@consulcatalog"], "MISSING", "cannot define one"),
    (["R.front.tls.options=modern"], "MISSING", "cannot define one"),
    (
        [
            "S.s.loadbalancer.serverstransport=lenient",
            "traefik.http.serverstransports.lenient.insecureskipverify=true",
        ],
        "MISSING",
        '"lenient"',
    ),
    # Values that are not known
    ([f"R.front.priority={UNKNOWN}", f"R.front.middlewares={UNKNOWN}"], "", ""),
    ([f"S.s.loadbalancer.server.port={UNKNOWN}", f"R.front.tls={UNKNOWN}"], "", ""),
    ([f"M.m.basicauth.users={UNKNOWN}", f"R.front.{UNKNOWN}=1", USES], "", ""),
    (["M.m.redirectscheme.permanent=true", USES, UNKNOWN], "", ""),
]


@pytest.mark.parametrize(("tags", "troubles", "said"), BESIDE_A_RULE, ids=ascii)
def test_tags_beside_a_rule(tags, troubles, said):
    route = routes(service(RULE, *tags))["front"]
    assert verdict(route) == troubles
    assert said in words(route)
    for fault in route.faults:
        assert '"front"' in fault.message or " router " in fault.message
        assert fault.places[0].tag is not None


BY_RELEASE = [
    ("R.front.rulesyntax=v2", "2.11.2", "UNREADABLE"),
    ("R.front.rulesyntax=v2", "3.0", ""),
    ("R.front.observability.metrics=false", "3.0.0", "UNREADABLE"),
    ("R.front.observability.metrics=false", "3.3", ""),
    ("M.m.forwardauth.maxResponseBodySize=1", "2.11.2", "UNREADABLE"),
    ("M.m.forwardauth.maxResponseBodySize=1", "2.11", ""),
    ("M.m.forwardauth.maxResponseBodySize=1", "3.5", "UNREADABLE"),
    ("M.m.forwardauth.maxResponseBodySize=1", "3.7.1", ""),
    ("M.m.headers.accessControlAllowOrigin=*", "", ""),
    ("M.m.headers.accessControlAllowOrigin=*", "2.5", "UNREADABLE"),
    ("S.s.loadbalancer.healthcheck.interval=often", "", ""),
    ("S.s.loadbalancer.healthcheck.interval=often", "3.7", "UNREADABLE"),
    ("R.front.timeouts.read=1s", "3.7", "UNREADABLE"),
    ("R.front.timeouts.read=1s", "3.99", "UNREADABLE?"),
    ("R.front.timeouts.read=1s", "3", "UNREADABLE?"),
    ("R.front.timeouts.read=1s", "2", "UNREADABLE"),
]


@pytest.mark.parametrize(("tag", "version", "troubles"), BY_RELEASE)
def test_a_stated_release_judges_options(tag, version, troubles):
    assert verdict(routes(service(RULE, tag), version=version)["front"]) == troubles


@pytest.mark.parametrize("text", ["", "three", "3.7.1.2", "1.7", "3.x", "3." + "9" * 5000])
def test_what_is_not_a_release_is_refused(text):
    with pytest.raises(ValueError, match="Traefik"):
        parse_release(text)


def test_a_release_may_start_with_a_letter():
    assert parse_release("v2.11.2") == (2, 11, 2)


@pytest.mark.parametrize(
    ("names", "troubles"),
    [("web", ""), ("wbe", "INVALID"), ("web,wbe", "~IGNORED"), (UNKNOWN, "")],
    ids=ascii,
)
def test_stated_entry_points_are_checked(names, troubles):
    shop = service(RULE, f"R.front.entrypoints={names}")
    assert verdict(routes(shop, entry_points=["web", "websecure"])["front"]) == troubles


@pytest.mark.parametrize(
    ("tag", "for_consul", "for_nomad"),
    [
        ("R.front.priority =5", "UNREADABLE", ""),
        ("traefik.enabled=true", "UNREADABLE", "~IGNORED?"),
        ("traefik.enable=yes", "UNREADABLE", "UNREADABLE"),
        ("traefik.consulcatalog.connect=true", "SIDECAR", ""),
    ],
)
def test_the_providers_differ(tag, for_consul, for_nomad):
    shop = service(RULE, tag)
    assert verdict(routes(shop)["front"]) == for_consul
    assert verdict(routes(shop, provider=Provider.NOMAD)["front"]) == for_nomad


def test_a_route_has_what_its_tags_say():
    shop = service(
        RULE, "R.front.entrypoints=a, b", "R.front.tls.certresolver=le", USES, "M.m.compress=true"
    )
    (table,) = tables(shop)
    route = table.routes[FRONT]
    assert (route.rule, route.addresses) == ("Host(`shop.example.com`)", ("shop.example.com",))
    assert (route.entry_points, route.middlewares, route.has_tls) == (("a", "b"), ("m",), True)
    assert (route.servers, route.places) == ((shop,), ((shop, 1),))
    used = {Part("http", "middleware", "m"), Part("http", "service", "shop")}
    assert set(route.uses) == set(table.defined) == used


@pytest.mark.parametrize(
    ("tags", "names"),
    [
        ([], ["my-shop"]),
        (["S.a.loadbalancer.server.port=1"], ["my-shop"]),
        (["S.a.loadbalancer.server.port=1", "S.b.loadbalancer.server.port=2"], []),
        (["T.db.rule=HostSNI(`*`)"], ["db"]),
        (["T.db.rule=HostSNI(`*`)", "M.m.compress=true"], ["db", "my-shop"]),
    ],
)
def test_a_router_is_implied_if_tags_name_none(tags, names):
    found = routes(service(*tags, name="my_shop"))
    assert sorted(found) == names


@pytest.mark.parametrize("key", ["R.a.b.rule", "R.a.rul", "traefik.https.routers.a.rule"])
def test_a_dropped_registration_still_shows_its_address(key):
    (route,) = routes(service(f"{key}=Host(`shop.example.com`)")).values()
    assert (route.addresses, route.is_broken, route.servers) == (("shop.example.com",), True, ())


def test_all_faults_are_listed():
    route = routes(service("R.front.rule=Host('a')", "R.front.priority=x", "R.front.tls=1"))[
        "front"
    ]
    assert verdict(route) == "UNREADABLE INVALID ~IGNORED"


@pytest.mark.parametrize(
    "tag",
    [
        "M.m.basicauth.users=hunter2",
        "M.m.basicauth.users: admin:hunter2==",
        "M.m.basicauth.users admin:hunter2",
        "M.m.basicauth.user=admin:hunter2",
        "M.m.basicauth=admin:hunter2",
        "M.m.ratelimit.average=hunter2",
        "M.m.compress=hunter2",
        "traefik.htp.middlewares.m.basicauth.users: a:hunter2=",
        "R.front.rule=Header(`Key`, 'hunter2')",
        "R.front.rule=Header(`Key` `hunter2`)",
        "R.front.rule=Header(`Key`, hunter2)",
        "R.front.service=a traefik.http.middlewares.m.basicauth.users=a:hunter2",
        "R.front.entrypoints=a traefik.http.middlewares.m.basicauth.users=a:hunter2",
    ],
)
def test_no_secret_value_is_shown(tag):
    said = words(routes(service(USES, tag))["front"])
    assert said
    assert "hunter2" not in said


@pytest.mark.parametrize(
    ("tags", "stated", "prefixes"),
    [
        (["web", "urlprefix-/"], "", []),
        (["traefik.frontend.rule=Host:a"], "", []),
        (["traefik.enable=true", "edge.http.routers.a.rule=Path(`/`)"], "", ["traefik", "edge"]),
        (["traefik.enable=true", "trafik.http.routers.a.rule=Path(`/`)"], "", ["traefik"]),
        (["edge.enable=true", "other.enable=true"], "edge", ["edge"]),
        (
            [f"lb{n}.{rest}" for n in "12" for rest in ("enable=true", "http.routers.a.tls=true")],
            "",
            ["lb1", "lb2"],
        ),
    ],
)
def test_each_prefix_is_another_traefik(tags, stated, prefixes):
    found = setups([service(*tags, enable=False)], Provider.CONSUL, TraefikSettings(prefix=stated))
    assert [first.prefix for first, *_ in found] == prefixes


def test_settings_hold_only_for_their_prefix():
    shop = service(RULE, "R.front.entrypoints=other")
    assert verdict(routes(shop, prefix="edge", entry_points=["web"])["front"]) == ""
