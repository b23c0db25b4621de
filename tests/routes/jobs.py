"""Small jobs with route tags, and shorthands for reading what a plan says of their routes."""

import json

from meshplan.v1 import route_pb2 as pb
from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING

ENABLE = "traefik.enable=true"


def router(name="storefront", host="shop.example.com", **options):
    settings = {"rule": f"Host(`{host}`)", **options}
    return [f"traefik.http.routers.{name}.{key}={value}" for key, value in settings.items()]


def retry(name="patient", attempts=3):
    return [f"traefik.http.middlewares.{name}.retry.attempts={attempts}"]


def listed(tags):
    return json.dumps([ENABLE, *tags])


def service(tags, name="shop", more="", canary_tags=None):
    if canary_tags is not None:
        more += f"\ncanary_tags = {json.dumps(canary_tags)}"
    return f'service {{\nname = "{name}"\nport = "http"\ntags = {listed(tags)}\n{more}\n}}'


def group(*blocks, name="main", count=2, release=1, task="", config="", mode="bridge"):
    return (
        f'group "{name}" {{\ncount = {count}\n'
        f'network {{\nmode = "{mode}"\nport "http" {{ to = 8080 }}\n}}\n'
        + "\n".join(blocks)
        + f'\ntask "app" {{\ndriver = "docker"\n{task}\n'
        + f'config {{\nimage = "app:{release}"\n{config}\n}}\n}}\n}}'
    )


def job_of(*groups, name="shop", top=""):
    return f'job "{name}" {{\n{top}\n' + "\n".join(groups) + "\n}\n"


def job(tags, *blocks, name="shop", top="", more="", canary_tags=None, **of_the_group):
    """One group with one service, which has the job's name."""
    own = service(tags, name, more, canary_tags)
    return job_of(group(own, *blocks, **of_the_group), name=name, top=top)


def said(reply):
    """The findings about routes in the reply for one job or for a fleet."""
    every = (getattr(one, "finding", one) for one in reply.findings)
    return [one for one in every if one.code.startswith("route-")]


def warned(reply):
    return [one.code for one in said(reply) if one.severity >= SEVERITY_WARNING]


def routes(reply):
    """Each listed route as its router, the kind of its change, and its outage."""
    return sorted(
        (
            one.after.router or one.before.router,
            pb.RouteChangeKind.Name(one.kind).removeprefix("ROUTE_CHANGE_KIND_"),
            pb.RouteOutage.Name(one.outage).removeprefix("ROUTE_OUTAGE_") if one.outage else "",
        )
        for one in reply.routes
    )
