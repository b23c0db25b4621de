"""What Traefik makes of several registrations, and of sidecars."""

import pytest

from meshplan_server.balancers.model import Part, Provider
from meshplan_server.balancers.unknowns import any_value, distinct_value
from tests.balancers.traefik_tags import (
    FRONT,
    RULE,
    routes,
    service,
    sidecar,
    tables,
    verdict,
    words,
)

USES = "R.front.middlewares=m"
PORT = "S.pool.loadbalancer.server.port=80"
CONNECT = "traefik.consulcatalog.connect=true"
ONE, OTHER = any_value("${meta.one}"), any_value("${meta.other}")

# The tags of two instances of one service, beside a rule, and whether they conflict.
TWO_INSTANCES = [
    ([], ["R.front.tls=true"], True),
    ([], ["R.front.priority=1"], True),
    (["R.front.entrypoints=web,db"], ["R.front.entrypoints=db,web"], True),
    ([USES, "M.m.retry.attempts=1"], [USES, "M.m.retry.attempts=2"], True),
    ([USES, "M.m.compress=true"], [USES, "M.m.retry.attempts=2"], True),
    ([PORT], [PORT, "S.pool.loadbalancer.sticky=true"], True),
    ([PORT], [PORT, "S.pool.loadbalancer.passhostheader=false"], True),
    ([], [PORT], True),
    ([], ["traefik.consulcatalog.canary=true"], True),
    ([], ["R.front.tls=false", "R.front.priority=0", "R.front.service=shop", "other"], False),
    ([], ["S.shop.loadbalancer.passhostheader=true"], False),
    ([], ["R.back.rule=Host(`b`)", "M.m.compress=true"], False),
    (["R.front.entrypoints=web,db"], ["R.front.ENTRYPOINTS=web, db"], False),
    (["R.front.tls.domains[0].main=a"], ["R.front.tls.domains[1].main=a"], False),
    ([USES, "M.m.ratelimit.period=60"], [USES, "M.m.ratelimit.period=1m"], False),
    ([USES, "M.m.ratelimit.period=1s"], [USES, "M.m.ratelimit.burst=1"], False),
    ([PORT], ["S.pool.loadbalancer.server.scheme=https"], False),
    ([PORT], [PORT, "traefik.consulcatalog.canary=true"], False),
    ([f"R.front.priority={ONE}"], [f"R.front.priority={OTHER}"], False),
    ([f"R.front.priority={ONE}"], [], False),
    ([f"R.front.tls={ONE}"], ["R.front.tls.certresolver=le"], True),
    ([f"R.front.middlewares={ONE}@file"], [], True),
    ([f"R.front.middlewares={ONE}@file"], [f"R.front.middlewares={ONE}@file,b@file"], True),
]


@pytest.mark.parametrize(("old", "new", "conflicts"), TWO_INSTANCES, ids=ascii)
def test_two_instances(old, new, conflicts):
    both = service(RULE, *old), service(RULE, *new)
    route = routes(*both)["front"]
    assert verdict(route) == ("CONFLICT" if conflicts else "")
    assert route.servers == (() if conflicts else both)
    assert ('"front"' in words(route)) == conflicts


def test_a_conflict_has_sides():
    old, same, new = service(RULE), service("x", RULE), service(RULE.replace("(`", "( `"))
    (fault,) = routes(old, same, new)["front"].faults
    assert (fault.subject, fault.places[0]) == (FRONT, (new, 1))
    assert fault.sides == (((old, 1), (same, 2)), ((new, 1),))


def test_a_router_in_conflict_has_the_addresses_of_all_its_definitions():
    route = routes(service(RULE), service(RULE.replace("shop", "blog"), name="blog"))["front"]
    assert route.addresses == ("shop.example.com", "blog.example.com")


def test_a_conflict_names_the_options_and_no_value():
    old = service(RULE, USES, "M.m.basicauth.users=a:hunter1", "M.m.basicauth.realm=one")
    new = service(RULE, USES, "M.m.basicauth.users=a:hunter2", "M.m.basicauth.realm=two")
    route = routes(old, new)["front"]
    assert route.faults[0].details == (
        "the definitions differ in basicAuth.realm, basicAuth.users",
    )
    assert "hunter" not in words(route)


def test_the_implied_service_is_part_of_a_router():
    route = routes(service(RULE), service(RULE, name="store"))["front"]
    assert verdict(route) == "CONFLICT"
    assert '"shop" in one, and to "store"' in words(route)
    both = service(RULE, PORT), service(RULE, PORT, name="store")
    assert routes(*both)["front"].servers == both


@pytest.mark.parametrize(("version", "troubles"), [("", "~CONFLICT"), ("3.7", "CONFLICT")])
def test_version_2_drops_a_service_with_newer_options_before_it_can_conflict(version, troubles):
    newer = service(RULE, PORT, "R.front.rulesyntax=v2", name="store")
    assert verdict(routes(service(RULE, PORT), newer, version=version)["front"]) == troubles


@pytest.mark.parametrize(("interval", "is_broken"), [("soon", False), ("20s", True)])
def test_version_3_drops_a_service_with_an_older_value_before_it_can_conflict(interval, is_broken):
    other = service(
        RULE, PORT, f"S.pool.loadbalancer.healthcheck.interval={interval}", name="store"
    )
    assert routes(service(RULE, PORT), other)["front"].is_broken == is_broken


def test_version_2_drops_a_section_that_stands_alone_only_in_version_3():
    newer = service(RULE, "M.m.contenttype=true", name="store")
    assert not routes(service(RULE), newer)["front"].is_broken


def test_a_mistyped_enable_may_be_hidden_by_that_of_another_instance():
    route = routes(service(RULE), service(RULE, "traefik.enable=yes"))["front"]
    assert not route.is_broken
    assert any(fault.is_certain for fault in route.faults)


@pytest.mark.parametrize(
    ("defined", "written", "troubles"),
    [
        ("secure-edge", "secuer-edge", "MISSING"),
        ("secure-edge", "seure-edge", "MISSING"),
        ("secure-edge", "secured-edge", "MISSING?"),
        ("secure-edge", "Secure-Edge", "MISSING"),
        ("oauth", "auth", "MISSING?"),
        ("app-a-auth", "app-b-auth", "MISSING?"),
        ("limit-12", "limit-21", "MISSING?"),
    ],
)
def test_a_name_that_is_nearly_that_of_another_job(defined, written, troubles):
    definer = service(f"M.{defined}.compress=true", name="login")
    found = routes(definer, service(RULE, f"R.front.middlewares={written}"))
    assert verdict(found["front"]) == troubles


def test_the_default_rule_may_differ_by_name():
    both = (service("R.front.tls=true", PORT, name=name) for name in ("shop", "store"))
    assert verdict(routes(*both)["front"]) == "CONFLICT?"


def test_a_value_of_each_allocation_must_be_in_the_name_too():
    ids = [distinct_value("${NOMAD_ALLOC_ID}", owner) for owner in range(2)]
    route = routes(*(service(f"R.front.rule=Host(`{one}`)") for one in ids))["front"]
    assert (verdict(route), "into the name" in words(route)) == ("CONFLICT", True)
    named = routes(*(service(f"R.{one}.rule=Host(`{one}`)") for one in ids))
    assert [verdict(route) for route in named.values()] == ["", ""]


def test_a_conflicting_middleware_stops_its_users_in_any_registration():
    definers = [service(f"M.m.retry.attempts={n}", name=f"s{n}") for n in (1, 2)]
    found = routes(*definers)
    assert [verdict(route) for route in found.values()] == ["~CONFLICT", "~CONFLICT"]
    found = routes(*definers, service(RULE, "R.front.middlewares=c", "M.c.chain.middlewares=m"))
    assert [verdict(route) for route in found.values()] == ["", "", "CONFLICT"]


def test_a_name_carries_the_fault_of_its_dropped_definer():
    definer = service("M.m.compress=true", "R.login.priority=high", name="login")
    table = tables(definer, service(RULE, USES))[0]
    assert verdict(table.routes[FRONT]) == "UNREADABLE"
    assert Part("http", "middleware", "m") not in table.defined


def test_a_dropped_instance_neither_conflicts_nor_stops_the_others():
    old = service(RULE)
    route = routes(old, service(RULE, "R.front.tls=true", "R.front.priority=high"))["front"]
    assert (verdict(route), route.servers) == ("~UNREADABLE", (old,))


def test_an_instance_that_may_be_dropped_makes_no_certain_conflict():
    route = routes(service(RULE), service(RULE, "R.front.tls=true", "R.front.novelty=1"))["front"]
    assert verdict(route) == "CONFLICT? ~UNREADABLE?"


def test_a_fault_keeps_its_subject_when_other_tags_change():
    before, after = (
        routes(service(*more, RULE, "R.front.prio=1"))["front"] for more in ([], ["x"])
    )
    assert before.faults[0].subject == after.faults[0].subject


def test_options_are_equal_for_routes_that_treat_requests_alike():
    def options(*tags):
        return routes(service(RULE, *tags))["front"].options

    first = options(USES, "M.m.retry.attempts=1")
    assert first == options("R.front.middlewares=n", "M.n.retry.attempts=1", PORT)
    assert first != options(USES, "M.m.retry.attempts=2")
    assert options("R.front.middlewares=a@file") != options("R.front.middlewares=b@file")


@pytest.mark.parametrize("provider", Provider)
def test_an_instance_that_is_turned_off_hides_the_others(provider):
    off = service("traefik.enable=false", enable=False)
    route = routes(service(RULE), off, provider=provider)["front"]
    assert (verdict(route), route.faults[0].places) == ("HIDDEN", ((off, 0),))
    untagged = service("canary", enable=False)
    assert verdict(routes(service(RULE), untagged, provider=provider)["front"]) == ""


def test_a_service_and_its_sidecar_are_hidden_by_one_fault():
    live, off = service(RULE, PORT), service("traefik.enable=false", enable=False)
    assert verdict(routes(live, sidecar(live), off, sidecar(off))["front"]) == "HIDDEN"


def test_a_router_in_conflict_uses_what_any_of_its_definitions_names():
    route = routes(service(RULE), service(RULE, USES, "M.m.compress=true"))["front"]
    assert Part("http", "middleware", "m") in route.uses


def test_a_canary_needs_a_pool_of_its_own():
    live, rule = service(RULE), "R.next.rule=Host(`next`)"
    joining, flagged = service(rule), service(rule, "traefik.consulcatalog.canary=true")
    assert routes(live, joining)["front"].servers == (live, joining)
    assert [route.servers for route in routes(live, flagged).values()] == [(live,), (flagged,)]


REDIRECT = ["R.front.middlewares=secure", "M.secure.redirectscheme.scheme=https"]


@pytest.mark.parametrize(
    ("tags", "facts", "for_consul", "for_nomad"),
    [
        ([PORT], {"closed_ports": frozenset({80})}, "NO_SERVER", "NO_SERVER"),
        ([PORT], {"closed_ports": frozenset({81}), "has_port": False}, "", ""),
        ([], {"has_port": False}, "NO_SERVER", "NO_SERVER"),
        (["R.front.service=api@internal"], {"has_port": False}, "", "NO_SERVER"),
        (REDIRECT, {"has_port": False}, "", "NO_SERVER"),
        (["R.front.middlewares=toHttps@file"], {"has_port": False}, "", "NO_SERVER"),
        ([*REDIRECT, "R.front.tls=true"], {"has_port": False}, "NO_SERVER", "NO_SERVER"),
        (["R.front.service=api@internal", PORT], {"closed_ports": frozenset({80})}, "", ""),
    ],
)
def test_ports(tags, facts, for_consul, for_nomad):
    shop = service(RULE, *tags, **facts)
    assert verdict(routes(shop)["front"]) == for_consul
    assert verdict(routes(shop, provider=Provider.NOMAD)["front"]) == for_nomad


@pytest.mark.parametrize(("version", "servers"), [("3.0", 1), ("3.4", 0)])
def test_a_url_takes_the_place_of_the_registration(version, servers):
    shop = service(RULE, "S.pool.loadbalancer.server.url=http://elsewhere")
    route = routes(shop, version=version)["front"]
    assert (verdict(route), len(route.servers)) == ("", servers)


def test_one_server_that_answers_keeps_a_route_working():
    closed = service(RULE, PORT, closed_ports=frozenset({80}))
    assert verdict(routes(closed, service(RULE, PORT))["front"]) == "~NO_SERVER"


@pytest.mark.parametrize(
    ("own", "others", "troubles"),
    [
        ([], [], "~TIE"),
        (["R.front.entrypoints=a,b"], ["R.back.entrypoints=b,c"], "~TIE"),
        (["R.front.entrypoints=a"], [], "~TIE?"),
        (["R.front.entrypoints=a"], ["R.back.entrypoints=b"], ""),
        ([], ["R.back.priority=99"], ""),
        ([], ["R.back.tls=true"], ""),
        ([PORT], [PORT], ""),
    ],
)
def test_two_routers_with_one_rule(own, others, troubles):
    found = routes(service(RULE, *own), service(RULE.replace("front", "back"), *others, name="b"))
    assert [verdict(route) for route in found.values()] == [troubles, troubles]


def test_a_rule_in_another_spelling_is_the_same_rule():
    found = routes(service(RULE), service('R.back.rule=host( "SHOP.example.com" )', name="b"))
    assert found["front"].faults == found["back"].faults
    assert verdict(found["front"]) == "~TIE"


def test_a_registration_that_is_not_enabled_is_read_only_if_all_are_exposed():
    assert [list(table.routes) for table in tables(service(RULE, enable=False))] == [[], [FRONT]]


def test_a_registration_without_tags_is_only_a_server():
    plain = service(name="plain", enable=False)
    assert len(tables(service(RULE), plain)) == 1
    strict, exposing = tables(service(RULE, "R.front.service=plain"), plain)
    assert verdict(strict.routes[FRONT]) == "MISSING?"
    assert [route.servers for route in exposing.routes.values()] == [(plain,)]


def verdicts(*registrations):
    """Those of the router "front" under each setup, with None where it is absent."""
    found = (table.routes.get(FRONT) for table in tables(*registrations))
    return [route and verdict(route) for route in found]


def test_a_sidecar_that_inherits_tags_needs_connect_by_default():
    shop = service(RULE)
    proxy = sidecar(shop)
    direct, connecting = (table.routes[FRONT] for table in tables(shop, proxy))
    assert (verdict(direct), "sidecar_service" in words(direct)) == ("CONFLICT", True)
    assert (verdict(connecting), connecting.servers) == ("", (proxy,))


@pytest.mark.parametrize(
    ("tags", "sidecars_tags", "expected"),
    [
        ([], ["mesh"], ["", "", None, None]),
        (["S.pool.loadbalancer.sticky=true"], [], ["~SIDECAR", ""]),
        ([PORT], [], ["", ""]),
        ([CONNECT], [], [""]),
        ([CONNECT], ["mesh"], ["SIDECAR", "SIDECAR"]),
        ([CONNECT], ["traefik.enable=true", CONNECT, RULE], [""]),
        ([CONNECT], ["traefik.enable=true", CONNECT], ["SIDECAR"]),
    ],
)
def test_sidecars(tags, sidecars_tags, expected):
    shop = service(RULE, *tags)
    assert verdicts(shop, sidecar(shop, *sidecars_tags)) == expected


def test_the_default_router_of_a_sidecar_does_not_stand_in_for_the_lost_one():
    shop = service(RULE, CONNECT, name="front")
    assert verdicts(shop, sidecar(shop, "mesh")) == ["SIDECAR", "SIDECAR"]


def test_connect_needs_a_sidecar_or_a_native_service():
    assert verdicts(service(RULE, CONNECT)) == ["SIDECAR"]
    assert verdicts(service(RULE, CONNECT, is_native=True)) == [""]


def test_a_long_chain_of_middlewares_is_followed_only_so_far():
    chain = (f"M.m{n}.chain.middlewares=m{n + 1},m{n + 1}" for n in range(2000))
    route = routes(service(RULE, "R.front.middlewares=m0", *chain))["front"]
    assert not route.is_broken
    assert len(route.uses) <= 100
