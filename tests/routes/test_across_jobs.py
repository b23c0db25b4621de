"""What one job's tags do to the routes of others."""

import pytest

from meshplan.v1.diagnostic_pb2 import SEVERITY_INFO, SEVERITY_WARNING
from meshplan.v1.fleet_pb2 import FleetFile
from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.plan_service_pb2 import PlanFleetRequest
from meshplan.v1.unread_pb2 import FACT_OTHER_JOBS, UNREAD_CAUSE_REFUSED, Unread
from meshplan_server.fleet import plan_fleet
from tests.fleet.jobs import fleet, merged
from tests.routes.jobs import job, retry, router, routes, said, warned
from tests.support import job_input, plan

SHOP, NOMAD = job(router()), 'provider = "nomad"'
USER = job(router(middlewares="patient"))


def login(*tags, **more):
    return job([*router("login", "login.example.com"), *tags], name="login", **more)


def order(reply):
    return [[one.id for one in stage.jobs] for stage in reply.summary.order]


def test_a_new_job_that_takes_a_routers_name_breaks_it_for_both():
    reply = fleet({"shop": SHOP}, {"shop": SHOP, "cart": job(router(host="b.io"), name="cart")})
    [found] = reply.findings
    assert (found.finding.code, found.job.id) == ("route-conflict", "cart")
    assert [one.id for one in found.related_jobs] == ["shop"]
    assert routes(reply) == [("storefront", "MODIFIED", "LASTING")]


@pytest.mark.parametrize(
    ("ours", "theirs", "meet"),
    [
        ({"top": 'datacenters = ["a"]'}, {"top": 'datacenters = ["b"]'}, False),
        ({"top": 'datacenters = ["a"]'}, {"top": 'datacenters = ["a", "b"]'}, True),
        ({"top": 'datacenters = ["a"]'}, {}, True),
        ({"top": 'region = "eu"'}, {"top": 'region = "us"'}, False),
        ({"top": 'namespace = "a"'}, {"top": 'namespace = "b"'}, True),
        (
            {"top": 'namespace = "a"', "more": NOMAD},
            {"top": 'namespace = "b"', "more": NOMAD},
            False,
        ),
        ({"more": NOMAD}, {}, False),
        ({"count": 0}, {}, False),
    ],
)
def test_only_jobs_of_one_catalog_conflict(ours, theirs, meet):
    shop, cart = job(router(), **ours), job(router(host="b.io"), name="cart", **theirs)
    assert warned(fleet({"shop": shop}, {"shop": shop, "cart": cart})) == ["route-conflict"] * meet


def test_datacenters_that_share_a_consul_share_its_routers():
    shop = job(router(), top='datacenters = ["a"]')
    cart = job(router(host="b.io"), name="cart", top='datacenters = ["b"]')
    sides = {"shop": shop}, {"shop": shop, "cart": cart}
    assert warned(fleet(*sides, consul_datacenters={"a": "x", "b": "x"})) == ["route-conflict"]


def test_the_variants_of_one_job_do_not_meet():
    files = [
        FleetFile(desired=job_input(job(router(host=f"{name}.example.com")), name), variant=name)
        for name in ("staging", "production")
    ]
    reply = merged(plan_fleet(PlanFleetRequest(file=file) for file in files))
    assert (said(reply), routes(reply)) == ([], [("storefront", "ADDED", "")] * 2)


def test_a_conflict_that_was_there_before_is_no_part_of_the_change():
    cart = job(router(host="b.io"), name="cart")
    edited = job(router() + router("admin", "admin.example.com"))
    reply = fleet({"shop": SHOP, "cart": cart}, {"shop": edited, "cart": cart})
    assert (said(reply), routes(reply)) == ([], [("admin", "ADDED", "")])


@pytest.mark.parametrize("after", [{}, {"login": login()}, {"login": login(*retry(), count=0)}])
def test_a_middleware_that_goes_cuts_the_route_of_a_job_that_stays(after):
    reply = fleet({"shop": USER, "login": login(*retry())}, {"shop": USER, **after})
    [found] = [one for one in reply.findings if one.finding.code == "route-broken"]
    assert (found.finding.severity, found.job.id) == (SEVERITY_WARNING, "login")
    assert ("storefront", "MODIFIED", "LASTING") in routes(reply)


def test_a_plan_of_one_job_sees_the_other_jobs():
    reply = plan(login(*retry()), login(), other_jobs=[job_input(USER)])
    assert warned(reply) == ["route-broken"]
    assert [one.job.id for one in reply.routes] == ["shop"]


@pytest.mark.parametrize(
    ("more", "cluster", "severity"),
    [
        ("", Cluster(whole_cluster=True), SEVERITY_INFO),  # more than jobs register in Consul
        (NOMAD, Cluster(), SEVERITY_INFO),
        (NOMAD, Cluster(whole_cluster=True, unread=[Unread(fact=FACT_OTHER_JOBS)]), SEVERITY_INFO),
        (NOMAD, Cluster(whole_cluster=True), SEVERITY_WARNING),
    ],
)
def test_a_middleware_is_sure_to_be_missing_only_if_all_is_seen(more, cluster, severity):
    old, new = job(router(), more=more), job(router(middlewares="patient"), more=more)
    assert [one.severity for one in said(plan(old, new, cluster=cluster))] == [severity]


@pytest.mark.parametrize(
    ("left", "severity"),
    [
        pytest.param(retry(), SEVERITY_WARNING, id="the old one is left unused"),
        pytest.param([], SEVERITY_INFO, id="the old one is removed"),
        pytest.param(
            [*retry(), *router("admin", "admin.example.com", middlewares="patient")],
            SEVERITY_INFO,
            id="the old one is still used",
        ),
    ],
)
def test_a_name_out_of_sight_takes_the_place_of_a_middleware(left, severity):
    old, new = [*router(middlewares="patient"), *retry()], [*router(middlewares="sso"), *left]
    reply = plan(job(old), job(new))
    assert [one.severity for one in said(reply)] == [severity]
    assert not any(one.after.broken for one in reply.routes)


def test_jobs_that_were_not_read_are_named_only_if_route_tags_change():
    cluster = Cluster(unread=[Unread(fact=FACT_OTHER_JOBS, cause=UNREAD_CAUSE_REFUSED)])
    assert len(plan(None, SHOP, cluster=cluster).not_checked) == 1
    assert not plan(SHOP, job(router(), release=2), cluster=cluster).not_checked


def test_a_middleware_that_each_job_defines_is_dropped_until_all_have_followed():
    def both(attempts):
        shop = job(router(middlewares="patient") + retry(attempts=attempts))
        return {"shop": shop, "login": login(*retry(attempts=attempts))}

    reply = fleet(both(3), both(5))
    [finding] = said(reply)
    assert finding.fix.startswith('give middleware "patient" a new name')
    assert routes(reply) == [("storefront", "MODIFIED", "BETWEEN_JOBS")]


def test_a_job_that_adds_a_middleware_goes_before_its_users():
    reply = fleet({"shop": SHOP, "login": login()}, {"shop": USER, "login": login(*retry())})
    assert (warned(reply), order(reply)) == ([], [["login"], ["shop"]])


def test_a_job_that_removes_a_middleware_goes_after_its_users():
    reply = fleet({"shop": USER, "login": login(*retry())}, {"shop": SHOP, "login": login()})
    assert (warned(reply), order(reply)) == ([], [["shop"], ["login"]])


def test_a_middleware_that_is_renamed_with_its_users_has_no_safe_order():
    after = {"shop": job(router(middlewares="stubborn")), "login": login(*retry("stubborn"))}
    [found] = fleet({"shop": USER, "login": login(*retry())}, after).findings
    assert (found.finding.code, found.finding.severity) == ("no-safe-order", SEVERITY_WARNING)
    assert "new middlewares first" in found.finding.fix


@pytest.mark.parametrize(
    ("name", "expected"), [("storefront", ["route-dropped-in-rollout"]), ("front", [])]
)
def test_a_route_moves_to_a_new_job_safely_only_under_a_new_name(name, expected):
    reply = fleet({"shop": SHOP}, {"store": job(router(name), name="store")})
    assert (warned(reply), order(reply)) == (expected, [["store"], ["shop"]])
    [change] = reply.routes
    assert [one.backends[0].job.id for one in (change.before, change.after)] == ["shop", "store"]


POOL = ["traefik.http.services.pool.loadbalancer.passhostheader=true"]


@pytest.mark.parametrize(
    ("tags", "is_a_slip"),
    [
        (router("blog", "blog.io") + POOL, True),
        (router() + POOL, False),
        (router() + router("blog", "blog.io") + POOL, False),
        (POOL, False),
        (router("blog", "blog.io", service="pool"), False),
    ],
)
def test_a_job_that_joins_a_pool_under_its_own_router_gets_the_others_requests(tags, is_a_slip):
    shop, blog = job(router() + POOL), job(tags, name="blog")
    reply = fleet({"shop": shop}, {"shop": shop, "blog": blog})
    assert warned(reply) == ["route-reaches-other-service"] * is_a_slip
    assert all(one.job.id == "blog" for one in reply.findings)
    edited = job([*tags, "blue"], name="blog")
    assert not said(fleet({"shop": shop, "blog": blog}, {"shop": shop, "blog": edited}))
