"""Fabio's routes. The right answers come from the source of Fabio 1.7.3; no Fabio was run."""

import pytest

from meshplan_server.balancers import fabio
from meshplan_server.balancers.model import Part, Provider, Registration, Trouble
from meshplan_server.balancers.unknowns import any_value

SHOP = Part("http", "route", "/shop")


def service(*tags, name="shop", **facts):
    return Registration(name=name, tags=tags, **facts)


def routes(*registrations, provider=Provider.CONSUL):
    ((balancer,),) = fabio.setups(registrations, provider)
    return balancer.build(registrations).routes


def troubles(faults):
    return [fault.trouble for fault in faults]


@pytest.mark.parametrize(
    ("tag", "protocol", "key", "address"),
    [
        ("urlprefix-/", "http", "/", "/"),
        ("urlprefix-/shop strip=/shop", "http", "/shop", "/shop"),
        ("urlprefix- /shop ", "http", "/shop", "/shop"),
        ("urlprefix-Shop.example.com/API", "http", "shop.example.com/API", "Shop.example.com/API"),
        ("urlprefix-shop.example.com/", "http", "shop.example.com/", "shop.example.com"),
        ("urlprefix-shop.example.com", "http", "shop.example.com/", "shop.example.com"),
        ("urlprefix-:5432 proto=tcp", "tcp", ":5432", ":5432"),
        ("urlprefix-db.example.com/ proto=tcp", "tcp", "db.example.com/", "db.example.com"),
    ],
)
def test_a_tag_gives_a_route(tag, protocol, key, address):
    shop = service("blue", tag)
    ((router, route),) = routes(shop).items()
    assert router == Part(protocol, "route", key)
    assert (route.addresses, route.servers, route.faults) == ((address,), (shop,), ())
    assert route.places == ((shop, 1),)


@pytest.mark.parametrize("tag", ["UrlPrefix-/shop", " urlprefix-/shop", "traefik.enable=true"])
def test_other_tags_are_not_for_fabio(tag):
    assert not list(fabio.setups([service(tag)], Provider.CONSUL))


def test_services_that_share_a_prefix_pool_whatever_their_options():
    old, new = (
        service("urlprefix-/shop strip=/shop"),
        service("urlprefix-/shop weight=.1", name="b"),
    )
    route = routes(old, new)[SHOP]
    assert (route.servers, route.faults, route.middlewares) == ((old, new), (), ("strip=/shop",))
    assert route.options != routes(old)[SHOP].options


def test_a_redirect_sends_nothing_to_the_service():
    route = routes(service("urlprefix-/shop redirect=301,https://example.com$path"))[SHOP]
    assert (route.servers, route.faults) == ((), ())


def test_a_service_with_no_check_gets_no_requests():
    unchecked = [service("urlprefix-/shop", has_check=False) for _ in range(2)]
    alone = routes(*unchecked)[SHOP]
    assert (alone.is_broken, troubles(alone.stopped_by)) == (True, [Trouble.NO_CHECK])
    checked = service("urlprefix-/shop", name="other")
    pooled = routes(*unchecked, checked)[SHOP]
    assert (pooled.is_broken, pooled.servers) == (False, (checked,))
    assert troubles(pooled.faults) == [Trouble.NO_CHECK]


def test_nomads_catalog_is_not_read():
    route = routes(service("urlprefix-/shop"), provider=Provider.NOMAD)[SHOP]
    assert route.is_broken
    assert "only Consul's catalog" in route.stopped_by[0].message


def test_a_sidecar_that_inherits_the_tags_takes_a_share_of_the_requests():
    shop = service("urlprefix-/shop")
    route = routes(shop, service(*shop.tags, name="shop-sidecar-proxy", sidecar_of=shop))[SHOP]
    assert (route.is_broken, troubles(route.faults)) == (False, [Trouble.SIDECAR])
    own_tags = service("sidecar", name="shop-sidecar-proxy", sidecar_of=shop)
    assert not routes(shop, own_tags)[SHOP].faults


def test_with_no_check_such_a_sidecar_takes_every_request():
    shop = service("urlprefix-/shop", has_check=False)
    route = routes(shop, service(*shop.tags, name="shop-sidecar-proxy", sidecar_of=shop))[SHOP]
    assert (route.servers, troubles(route.stopped_by)) == ((), [Trouble.NO_SERVER])
    assert "has no check" in route.faults[0].message


@pytest.mark.parametrize(
    ("tags", "trouble", "position"),
    [
        (["urlprefix-/shop weight=10%"], Trouble.UNREADABLE, 0),
        (['urlprefix-/shop host="a"'], Trouble.UNREADABLE, 0),
        (["urlprefix-/shop", 'owner="shop"'], Trouble.UNREADABLE, 1),
        (["urlprefix-"], Trouble.UNREADABLE, 0),
        (["urlprefix-/shop stripe=/shop"], Trouble.IGNORED, 0),
        (["urlprefix-/shop redirect=https://example.com"], Trouble.IGNORED, 0),
    ],
)
def test_a_mistake_is_found_at_its_tag(tags, trouble, position):
    (route,) = routes(service(*tags)).values()
    ((found, place),) = [(fault.trouble, fault.places[0].tag) for fault in route.faults]
    assert (found, place, route.is_broken) == (trouble, position, trouble is Trouble.UNREADABLE)


@pytest.mark.parametrize(
    "options", ["weight=", "weight=1", "weight=5e-2", "team=shop", f"weight={any_value('share')}"]
)
def test_options_that_may_be_right_are_no_fault(options):
    assert not routes(service(f"urlprefix-/shop {options}"))[SHOP].faults
