"""The printed edits that mend the tags of a route, and scenes that call for them."""

import re

from tests.advice.reader import NAME, RIDERS, way
from tests.routes.jobs import ENABLE, group, job, job_of, retry, router, service

_CANARY = "update { canary = 1 }"
_POOL = ["traefik.http.services.pool.loadbalancer.passhostheader=true"]
_POOLED = service(router() + _POOL), service(router("blog", "b.io") + _POOL, "blog")
UPDATES = [
    (job_of(group(_POOLED[0])), job_of(group(*_POOLED))),
    (job(router()), job(router(entrypoint="web"))),
    (job(router()), job([*router(), "traefik.http.routers.storfront.tls=true"])),
    (job(router()), job(router(), more="connect {\nsidecar_service {}\n}")),
    (job(router()), job(router(middlewares="patient") + retry(), release=2)),
    (job(router()), job_of(group(service(router()), service(router("checkout"), "cart")))),
    *(
        (
            job(router(), _CANARY),
            job(router(), _CANARY, canary_tags=[ENABLE, *router(name, "b.io")]),
        )
        for name in ("storefront", "preview")
    ),
]


def _rewrite(desk, pattern, text):
    tags = desk.value()
    tags[:] = [re.sub(pattern, text, tag) for tag in tags]


@way(r"^write (\w+) in its place")
def option(desk, right):
    wrong = re.search(rf"{NAME} is not an option", desk.finding.message)[1]
    _rewrite(desk, rf"\.{wrong}=", f".{right}=")


@way(rf"^write {NAME} for {NAME}, or give that router")
def router_meant(desk, right, wrong):
    _rewrite(desk, rf"\.{wrong}\.", f".{right}.")


@way(rf"^give router {NAME} a new name")
def renamed(desk, name):
    _rewrite(desk, rf"\.routers\.{name}\.", f".routers.{name}-2.")


@way(r"^in canary_tags, define .* as in tags")
def as_in_tags(desk):
    desk.value()[:] = desk.block("services").tags


@way(r"^give the canary a router and a service with names of their own, and a rule that no live")
def of_its_own(desk):
    own_service = "traefik.http.services.own.loadbalancer.passhostheader=true"
    desk.value()[:] = [ENABLE, *router("own", "own.example.com"), own_service]


@way(r"give one router a higher priority")
def priority(desk):
    name = re.search(r"\.routers\.(\w+)\.", " ".join(desk.value()))[1]
    desk.value().append(f"traefik.http.routers.{name}.priority=100")


@way(rf"^add {NAME} to canary_tags")
def canary_tag(desk, tag):
    desk.value().append(tag)


@way(rf"^give sidecar_service tags of its own, such as tags = \[{NAME}\]")
def sidecar_tag(desk, tag):
    desk.block("services").connect.sidecar_service.tags.append(tag)


@way(r"^in these tags, give Traefik's service a name of its own")
def own_service(desk):
    _rewrite(desk, r"\.services\.\w+\.", ".services.own.")


@way(r"; edit the services' tags and names in another update, or a route may be dropped", RIDERS)
def old_tags(desk):
    for old, new in zip(desk.old_group.services, desk.group().services, strict=False):
        new.name, new.tags[:] = old.name, old.tags
