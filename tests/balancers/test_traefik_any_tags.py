"""What holds for any tags at all, however they are mangled."""

import random

import pytest

from meshplan.v1.route_pb2 import TraefikSettings
from meshplan_server.balancers.model import Part, Provider, Trouble
from meshplan_server.balancers.traefik.setups import setups
from meshplan_server.balancers.unknowns import any_value, distinct_value, has_unknown
from tests.balancers.test_traefik_reading import BESIDE_A_RULE
from tests.balancers.test_traefik_rules import HTTP_RULES, TCP_ROUTERS
from tests.balancers.traefik_tags import RULE, service, sidecar, spelled_out

TAGS = spelled_out(
    [
        *(tag for tags, *_ in (*BESIDE_A_RULE, *TCP_ROUTERS) for tag in tags),
        *(f"R.front.rule={rule}" for rule, _ in HTTP_RULES),
        *[RULE, "traefik.enable=false", "traefik.consulcatalog.connect=true"] * 5,
    ]
)
SCRAPS = [*".=,[]@`\"'(){} \n\0é", "", "[0]", any_value("${a}"), distinct_value("${b}", 1)]


def mangled(rng, tag):
    while rng.random() < 0.3:
        at = rng.randrange(len(tag) + 1)
        tag = tag[:at] + rng.choice(SCRAPS) + tag[at + rng.choice((0, 0, 1, 8)) :]
    return tag


def catalog(rng):
    for _ in range(rng.randint(1, 3)):
        tags = [mangled(rng, tag) for tag in rng.sample(TAGS, rng.randint(0, 6))]
        yield (own := service(*tags, name=rng.choice("ab"), has_port=rng.random() < 0.9))
        if rng.random() < 0.2:
            yield sidecar(own, *rng.sample(TAGS, rng.randint(0, 1)))


def outcome(table):
    """Whether each route is broken or in conflict, which no order of registrations changes."""
    return {
        part: route.is_broken or any(one.trouble is Trouble.CONFLICT for one in route.faults)
        for part, route in table.routes.items()
    }


@pytest.mark.parametrize("seed", range(4))
def test_faults_are_well_formed(seed):
    rng, troubles = random.Random(seed), set()
    for _ in range(150):
        registrations = list(catalog(rng))
        stated = TraefikSettings(version=rng.choice(("", "2.1", "2.11", "3.7")))
        for found in setups(registrations, rng.choice(list(Provider)), stated):
            for setup in found:
                table = setup.build(registrations)
                assert outcome(table) == outcome(setup.build(registrations[::-1]))
                for route in table.routes.values():
                    assert route.places
                    assert set(route.stopped_by) <= set(route.faults)
                    for fault in route.faults:
                        troubles.add(fault.trouble)
                        check(fault)
    assert troubles >= {Trouble.UNREADABLE, Trouble.CONFLICT, Trouble.INVALID, Trouble.IGNORED}


def check(fault):
    text = " ".join((fault.message, fault.fix, *fault.details))
    assert fault.fix
    assert not has_unknown(text)
    assert "\n" not in text
    assert fault.places
    assert all(tag is None or tag < len(one.tags) for one, tag in fault.places)
    if fault.trouble in (Trouble.CONFLICT, Trouble.MISSING, Trouble.TIE):
        assert isinstance(fault.subject, Part)
    assert (len(fault.sides) > 1) == (fault.trouble is Trouble.CONFLICT)
