"""What a canary's tags do to the live route."""

import pytest

from tests.routes.jobs import ENABLE, job, router, routes, said, warned
from tests.support import parse, plan

CANARY = "update { canary = 1 }"
PREVIEW = [ENABLE, *router("preview", "next.example.com")]
OWN_SERVICE = "traefik.http.services.preview.loadbalancer.passhostheader=true"
CASES = {
    "the live router anew": ([ENABLE, *router(host="next.example.com")], "route-broken-by-canary"),
    "turned off": (["traefik.enable=false"], "route-broken-by-canary"),
    "a rule of its own that fails": (
        [*PREVIEW, OWN_SERVICE, "traefik.http.routers.b.rule=x"],
        "route-broken-by-canary",
    ),
    "a router of its own": (PREVIEW, "route-reaches-canary"),
    "a service of its own": ([*PREVIEW, OWN_SERVICE], ""),
    "the flag": ([*PREVIEW, "traefik.consulcatalog.canary=true"], ""),
    "both routers": ([*PREVIEW, *router()], ""),
    "no route": (["canary"], ""),
}


def shop(canary_tags, update=CANARY, **more):
    return job(router(), update, canary_tags=canary_tags, **more)


@pytest.mark.parametrize(("canary_tags", "code"), CASES.values(), ids=CASES)
def test_it_is_said_for_a_rollout_and_for_the_edit_that_brings_it(canary_tags, code):
    expected, current = [code] if code else [], shop(canary_tags)
    assert warned(plan(current, shop(canary_tags, release=2))) == expected
    assert warned(plan(shop(["canary"]), current)) == expected
    assert warned(plan(shop(canary_tags, ""), current)) == expected
    assert warned(parse(current)) == expected
    assert not said(plan(current, shop(canary_tags, count=3)))
    assert not said(plan(current, job([*router(), "blue"], CANARY, canary_tags=canary_tags)))
    assert not said(plan(shop(canary_tags, ""), shop(canary_tags, "", release=2)))


def test_only_a_rollout_with_canaries_has_the_outage():
    tags = CASES["the live router anew"][0]
    assert routes(plan(shop(["canary"]), shop(tags))) == []
    rollout = plan(shop(tags), shop(tags, release=2))
    assert routes(rollout) == [("storefront", "UNCHANGED", "UNTIL_PROMOTION")]


@pytest.mark.parametrize(("provider", "key"), [("consul", "consulcatalog"), ("nomad", "nomad")])
def test_the_flag_that_is_advised_keeps_the_canary_out(provider, key):
    more, flag = f'provider = "{provider}"', f"traefik.{key}.canary=true"
    old = shop(PREVIEW, more=more)
    [finding] = said(plan(old, shop(PREVIEW, more=more, release=2)))
    assert finding.fix == f'add "{flag}" to canary_tags'
    assert not said(plan(old, shop([*PREVIEW, flag], more=more, release=2)))


def test_a_promoted_canary_meets_the_old_allocations_that_are_left():
    def pair(count):
        edited = job(router(priority=5), CANARY, canary_tags=["canary"], count=count, release=2)
        return shop(["canary"], count=count), edited

    assert warned(plan(*pair(2))) == []  # one gives way to the canary as the other is replaced
    assert warned(plan(*pair(3))) == ["route-dropped-in-rollout"]
