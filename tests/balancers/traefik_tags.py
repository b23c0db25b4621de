"""Short ways to write registrations for Traefik, and to read what it builds of them."""

from meshplan.v1.route_pb2 import TraefikSettings
from meshplan_server.balancers.model import Part, Provider, Registration
from meshplan_server.balancers.traefik.setups import setups

RULE = "R.front.rule=Host(`shop.example.com`)"
FRONT = Part("http", "router", "front")
_STARTS = {
    "R.": "traefik.http.routers.",
    "M.": "traefik.http.middlewares.",
    "S.": "traefik.http.services.",
    "T.": "traefik.tcp.routers.",
    "U.": "traefik.udp.routers.",
}


def spelled_out(tags):
    """In a tag, "R.", "M." and "S." start a key of HTTP, and "T." and "U." one of other routers."""
    return tuple(_STARTS[tag[:2]] + tag[2:] if tag[:2] in _STARTS else tag for tag in tags)


def service(*tags, name="shop", enable=True, **facts):
    start = ("traefik.enable=true",) if enable else ()
    return Registration(name=name, tags=(*start, *spelled_out(tags)), **facts)


def sidecar(owner, *tags):
    name = f"{owner.name}-sidecar-proxy"
    return Registration(name=name, tags=spelled_out(tags) or owner.tags, sidecar_of=owner)


def tables(*registrations, provider=Provider.CONSUL, **stated):
    """What is built under each setup of the first prefix."""
    first = next(setups(registrations, provider, TraefikSettings(**stated)))
    return [setup.build(registrations) for setup in first]


def routes(*registrations, **settings):
    """The routes under the likeliest setup, by the names of their routers."""
    table = tables(*registrations, **settings)[0]
    return {part.name: route for part, route in table.routes.items()}


def verdict(route):
    """The route's troubles, such as "INVALID". "?" marks doubt, and "~" one that stops nothing."""
    return " ".join(
        f"{'' if fault in route.stopped_by else '~'}{fault.trouble.name}"
        f"{'' if fault.is_certain else '?'}"
        for fault in route.faults
    )


def words(route):
    return " ".join("; ".join((fault.message, fault.fix, *fault.details)) for fault in route.faults)
