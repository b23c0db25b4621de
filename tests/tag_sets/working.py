"""Random sets of tags that work, in the layouts that people use."""

import re

from tests.tag_sets import options
from tests.tag_sets.services import OWN, Service

ENABLE = "traefik.enable=true"
_NAMES = [
    "shop",
    "blog",
    "wiki",
    "grafana",
    "mail",
    "billing",
    "search",
    "media",
    "registry",
    "chat",
    "calendar",
    "photos",
]
_MIDDLEWARE_NAMES = [
    "guard",
    "shape",
    "limit",
    "secure-edge",
    "rewrite",
    "tidy_up",
    "Staff",
    "outer",
]


def tags_of(protocol, kind, name, settings):
    return [f"traefik.{protocol}.{kind}.{name}.{one}" for one in settings]


class Writer:
    """Writes one set. No two of its parts get the same name by chance."""

    def __init__(self, random):
        self.random = random
        self.provider = random.choice(["consul", "consul", "nomad"])
        self.is_for_traefik_2 = self.chance(0.4)
        self._names = random.sample(_NAMES, len(_NAMES))
        self._middleware_names = random.sample(_MIDDLEWARE_NAMES, len(_MIDDLEWARE_NAMES))

    def chance(self, share):
        return self.random.random() < share

    def name(self):
        return self._names.pop() + OWN

    def some_of(self, entries):
        if self.is_for_traefik_2:
            entries = [one for one in entries if not re.search(options.NEEDS_TRAEFIK_3, str(one))]
        first, *others = self.random.choice(entries)
        return [first, *(one for one in others if self.chance(0.6))]

    def service(self, **fields):
        name = self.name()
        usual = {"job": name, "provider": self.provider, "count": self.random.choice([1, 1, 2])}
        return Service(name, tags=[ENABLE], **usual | fields)

    def middleware(self, service, protocol="http"):
        name = self._middleware_names.pop() + OWN
        settings = self.some_of(options.MIDDLEWARES[protocol])
        service.tags += tags_of(protocol, "middlewares", name, settings)
        return name

    def middlewares(self, service, protocol):
        names = [self.middleware(service, protocol) for _ in range(self.random.choice([1, 1, 2]))]
        if protocol == "http" and self.chance(0.15):
            chain = self.name()
            links = [f"chain.middlewares={','.join(names)}"]
            service.tags += tags_of(protocol, "middlewares", chain, links)
            names = [chain]
        return [*names, "sso@file"] if self.chance(0.2) else names

    def pool(self, service, protocol="http"):
        """Defines one of Traefik's services."""
        name = self.name()
        settings = [f"loadbalancer.{one}" for one in self.some_of(options.SERVICES[protocol])]
        service.tags += tags_of(protocol, "services", name, settings)
        return name

    def rule(self, protocol, name, has_tls):
        rules = options.RULES[protocol]
        if protocol == "tcp" and not has_tls:
            rules = options.RULES_WITHOUT_TLS
        elif protocol == "http" and self.chance(0.1):
            rules = (
                options.RULES_OF_TRAEFIK_2 if self.is_for_traefik_2 else options.RULES_OF_TRAEFIK_3
            )
        return self.random.choice(rules).replace("HOST", "NAME.example.com").replace("NAME", name)

    def router(self, service, protocol="http", *, name=None, pool=None, middlewares=()):
        name = name or self.name()
        settings = []
        if protocol != "udp":
            tls = self.some_of(options.TLS[protocol]) if self.chance(0.45) else []
            settings += [f"rule={self.rule(protocol, name, bool(tls))}", *tls]
            if self.chance(0.15):
                settings += self.some_of(options.ROUTER_EXTRAS[protocol])
        if protocol == "udp" or self.chance(0.6):
            settings.append(f"entrypoints={self.random.choice(options.ENTRY_POINTS[protocol])}")
        if middlewares:
            settings.append(f"middlewares={','.join(middlewares)}")
        if pool:
            settings.append(f"service={pool}")
        service.tags += tags_of(protocol, "routers", name, settings)

    def routed(self, protocol="http", **fields):
        """A service with one router, which may have middlewares and a pool of its own."""
        service = self.service(**fields)
        has_middlewares = protocol != "udp" and self.chance(0.7)
        middlewares = self.middlewares(service, protocol) if has_middlewares else ()
        pool = self.pool(service, protocol) if self.chance(0.5) else None
        name = self.random.choice([None, service.name, pool])
        named_pool = self.random.choice([None, pool or service.name])
        self.router(service, protocol, name=name, pool=named_pool, middlewares=middlewares)
        return service


def one_router(write):
    return [write.routed()]


def one_tcp_router(write):
    return [write.routed("tcp")]


def one_udp_router(write):
    return [write.routed("udp")]


def two_routers_on_one_pool(write):
    service = write.routed()
    write.router(service, middlewares=[write.middleware(service)])
    return [service]


def a_pool_for_each_router(write):
    service = write.service()
    for protocol in ("http", write.random.choice(["http", "http", "tcp", "udp"])):
        write.router(service, protocol, pool=write.pool(service, protocol))
    return [service]


def no_router_named(write):
    service = write.service()
    write.pool(service)
    return [service]


def router_to_a_service_of_traefik(write):
    service = write.service()
    pool = write.random.choice(["api@internal", "noop@internal", "pages@file"])
    write.router(service, pool=pool, middlewares=write.middlewares(service, "http"))
    return [service]


def names_from_variables(write):
    service = write.service()
    name = write.random.choice(["${NOMAD_JOB_NAME}", f"{service.name}-${{NOMAD_ALLOC_INDEX}}"])
    write.router(service, name=name, middlewares=write.middlewares(service, "http"))
    return [service]


def two_groups(write):
    first = write.routed()
    return [first, write.routed(write.random.choice(["http", "tcp"]), job=first.job)]


def two_providers(write):
    return [write.routed(provider="consul"), write.routed(provider="nomad")]


def _middleware_of_another_job(write, *, is_hidden=False):
    owner, user = write.service(is_hidden=is_hidden), write.service()
    name = write.middleware(owner)
    write.router(owner, middlewares=[name])
    if write.chance(0.3):
        user.provider = write.random.choice(["consul", "nomad"])
        name += {"consul": "@consulcatalog", "nomad": "@nomad"}[owner.provider]
    if write.chance(0.3):
        write.middleware(user)  # for the routers of other jobs
    write.router(user, middlewares=[name])
    return [user, owner]


def middleware_of_another_job(write):
    return _middleware_of_another_job(write)


def middleware_of_a_job_out_of_sight(write):
    return _middleware_of_another_job(write, is_hidden=True)


def pool_of_a_job_out_of_sight(write):
    owner, user = write.service(is_hidden=True), write.routed()
    write.router(owner)
    write.router(user, pool=owner.name)
    return [user, owner]


def middleware_that_two_jobs_define(write):
    first, second = write.service(), write.service()
    name = write.middleware(first)
    second.tags = list(first.tags)
    for service in (first, second):
        write.router(service, middlewares=[name])
    return [first, second]


def route_that_two_jobs_share(write):
    first, second = write.service(), write.service()
    write.router(first, pool=write.pool(first), middlewares=write.middlewares(first, "http"))
    second.tags = list(first.tags)
    return [first, second]


def sidecar_with_its_own_tags(write):
    own = write.random.choice(["traefik.enable=false", "proxy"])
    return [write.routed(provider="consul", sidecar=[own])]


def route_through_the_sidecar(write):
    service = write.routed(write.random.choice(["http", "http", "tcp"]), provider="consul")
    # Traefik has to call the sidecar's port, and not the task's.
    service.tags = [re.sub(r"server\.port=.*", "server.port=", tag) for tag in service.tags]
    service.tags.append("traefik.consulcatalog.connect=true")
    service.sidecar = write.random.choice([[], list(service.tags)])
    return [service]


LAYOUTS = {
    one_router: 8,
    one_tcp_router: 3,
    one_udp_router: 1,
    two_routers_on_one_pool: 2,
    a_pool_for_each_router: 2,
    no_router_named: 0.5,
    router_to_a_service_of_traefik: 1,
    names_from_variables: 1,
    two_groups: 2,
    two_providers: 1,
    middleware_of_another_job: 1.5,
    middleware_of_a_job_out_of_sight: 1,
    pool_of_a_job_out_of_sight: 0.5,
    middleware_that_two_jobs_define: 1.5,
    route_that_two_jobs_share: 1.5,
    sidecar_with_its_own_tags: 1,
    route_through_the_sidecar: 1.5,
}


def working_set(random):
    [layout] = random.choices(list(LAYOUTS), list(LAYOUTS.values()))
    return layout(Writer(random))
