"""Jobs with routes, the edits that they go through, and what real Traefik answers meanwhile.

In every text, ID stands for the name of the case, so that cases can share a cluster.
"""

import enum
import json
import re
import sys
from typing import NamedTuple

HOST = "ID.example.com"
NODES = 2
# It answers with its job's release.
_SERVER = """
import os, socket
listener = socket.create_server(("", int(os.environ["NOMAD_PORT_http"])))
while True:
    with listener.accept()[0] as caller:
        caller.recv(65536)
        caller.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + os.environ["RELEASE"].encode())
"""
_GROUP = """
  group "%(group)s" {
    %(count)s
    update {
      max_parallel     = %(max_parallel)d
      canary           = %(canary)d
      min_healthy_time = "3s"
      stagger          = "3s"
    }
    network {
      port "http" {}
    }
    %(in_group)s
    task "app" {
      driver = "raw_exec"
      config {
        command = "%(python)s"
        args    = ["-S", "-c", %(server)s]
      }
      env { RELEASE = "%(release)d" }
      resources {
        cpu    = 20
        memory = 40
      }
      %(in_task)s
    }
  }
"""
_SERVICE = """service {
      name        = "%s"
      provider    = "%s"
      port        = "http"
      tags        = %s
      canary_tags = %s
    }"""


def group(
    tags,
    release=1,
    *,
    name="web",
    service="ID",
    provider="consul",
    canary_tags=(),
    is_in_task=False,
    count=2,
    max_parallel=1,
    canary=0,
):
    """With no tags, the group has no service. With no count, it suits a system job."""
    lists = json.dumps(tags), json.dumps(canary_tags)
    block = _SERVICE % (service, provider, *lists) if tags else ""
    return _GROUP % {
        "group": name,
        "count": f"count = {count}" if count else "",
        "max_parallel": max_parallel,
        "canary": canary,
        "in_group": "" if is_in_task else block,
        "in_task": block if is_in_task else "",
        "python": sys.executable,
        "server": json.dumps(_SERVER),
        "release": release,
    }


def job(*groups, name="ID", type_="service"):
    return {name: f'job "{name}" {{\n  type = "{type_}"\n{"".join(groups)}}}\n'}


def route(router="ID-front", *more, host=HOST):
    """`more` are the router's other options."""
    options = [f"rule=Host(`{host}`)", *more]
    return ["traefik.enable=true", *(f"traefik.http.routers.{router}.{one}" for one in options)]


def guarded(limit, router="ID-front", middleware="ID-limit", host=HOST):
    defined = f"traefik.http.middlewares.{middleware}.inflightreq.amount={limit}"
    return [*route(router, f"middlewares={middleware}", host=host), defined]


class Seen(enum.Enum):
    """What becomes of the requests for HOST, at the times when some registration names it."""

    SERVED = enum.auto()
    SERVED_BY_THE_CANARY_TOO = enum.auto()  # although its tags name another host
    DOWN_UNTIL_PROMOTION = enum.auto()
    DOWN_FOR_A_WHILE = enum.auto()
    DOWN_FOR_GOOD = enum.auto()


class Case(NamedTuple):
    first: dict  # the jobs' texts, by name and in the order of submission
    steps: list[tuple[dict, Seen]]

    def states(self, name):
        """The jobs at first and after each step, with the case's name in them."""
        return [
            {job.replace("ID", name): re.sub(r"\bID\b", name, text) for job, text in jobs.items()}
            for jobs in (self.first, *(jobs for jobs, _ in self.steps))
        ]


def edit(before, after, seen, **shape):
    """One group gets other tags and a new release at once."""
    return Case(job(group(before, **shape)), [(job(group(after, 2, **shape)), seen)])


def tags_first(before, after, **shape):
    steps = [(job(group(after, release, **shape)), Seen.SERVED) for release in (1, 2)]
    return Case(job(group(before, **shape)), steps)


def with_canary(canary_tags, seen, tags=None, before=None, **shape):
    before = before or PLAIN
    return edit(before, tags or before, seen, canary=1, canary_tags=canary_tags, **shape)


def having(case, *pairs):
    """The case with each pair's second text written after its first, in all states of its jobs."""

    def rewrite(jobs):
        for anchor, addition in pairs:
            jobs = {
                name: text.replace(anchor, f"{anchor}\n{addition}") for name, text in jobs.items()
            }
        return jobs

    return Case(rewrite(case.first), [(rewrite(jobs), seen) for jobs, seen in case.steps])


def gains_a_sidecar(own_tags, seen):
    """A program that only sleeps takes Envoy's place, so its port is not checked."""
    sidecar = f"""connect {{
        sidecar_service {{
          tags                      = {json.dumps(own_tags)}
          disable_default_tcp_check = true
        }}
        sidecar_task {{
          driver = "raw_exec"
          config {{
            command = "/bin/sleep"
            args    = ["3600"]
          }}
        }}
      }}"""
    plain = having(edit(PLAIN, PLAIN, seen), ("network {", 'mode = "bridge"'))
    return Case(plain.first, having(plain, ("service {", sidecar)).steps)


def on_every_node(tags, release, **shape):
    return job(group(tags, release, count=0, provider="nomad", **shape), type_="system")


def sharing(limit, middleware="ID-limit", routers=("ID-front", "ID-back")):
    """Two jobs that both define one middleware."""
    first = group(guarded(limit, routers[0], middleware), count=1)
    tags = guarded(limit, routers[1], middleware, host="ID-back.example.org")
    return job(first) | job(group(tags, service="ID-back", count=1), name="ID-back")


PLAIN, GUARDED = route(), guarded(10)
POOLED = [*route(), "traefik.http.services.ID-pool.loadbalancer.passhostheader=true"]
PREVIEW = route("ID-preview", host="ID-preview.example.org")
READS_RELEASE = guarded("${RELEASE}")
READS_ALLOCATION = [
    *route("ID-front", "middlewares=ID-stamp"),
    "traefik.http.middlewares.ID-stamp.headers.customresponseheaders.X-From=${NOMAD_ALLOC_ID}",
]
ONLY_USES = route("ID-front", "middlewares=ID-limit")
DEFINES = group(guarded(10, "ID-back", host="ID-back.example.org"), service="ID-back", count=1)
SERVED, DOWN = Seen.SERVED, Seen.DOWN_FOR_A_WHILE

CASES = {
    "replaced": edit(PLAIN, GUARDED, DOWN),
    "tags-first": tags_first(PLAIN, GUARDED),
    "canary-redefines": with_canary(route("ID-front", "priority=9"), Seen.DOWN_UNTIL_PROMOTION),
    "canary-in-pool": with_canary(PREVIEW, Seen.SERVED_BY_THE_CANARY_TOO),
    "both-edit-shared": Case(sharing(10), [(sharing(20), DOWN)]),
    "new-names": edit(GUARDED, guarded(20, "ID-front2", "ID-limit2"), SERVED),
    "tags-kept": edit(GUARDED, GUARDED, SERVED),
    "middleware-edited": edit(GUARDED, guarded(20), DOWN),
    "only-middleware-renamed": edit(GUARDED, guarded(20, middleware="ID-limit2"), DOWN),
    "pool-edited": edit(
        POOLED, [tag.replace("header=true", "header=false") for tag in POOLED], DOWN
    ),
    "count-of-one": edit(PLAIN, GUARDED, SERVED, count=1),
    "all-at-once": edit(PLAIN, GUARDED, SERVED, max_parallel=2),
    "two-of-three": edit(PLAIN, GUARDED, DOWN, count=3, max_parallel=2),
    "no-deployment": edit(PLAIN, GUARDED, SERVED, max_parallel=0),
    "one-grows-to-two": Case(job(group(PLAIN, count=1)), [(job(group(GUARDED, 2)), DOWN)]),
    "two-shrink-to-one": Case(job(group(PLAIN)), [(job(group(GUARDED, 2, count=1)), SERVED)]),
    "nomad-replaced": edit(PLAIN, GUARDED, DOWN, provider="nomad"),
    "nomad-tags-first": tags_first(PLAIN, GUARDED, provider="nomad"),
    "in-task-replaced": edit(PLAIN, GUARDED, DOWN, is_in_task=True),
    "in-task-tags-first": tags_first(PLAIN, GUARDED, is_in_task=True),
    "canary-no-tags": with_canary((), Seen.DOWN_UNTIL_PROMOTION, GUARDED),
    "canary-no-tags-of-three": with_canary((), DOWN, GUARDED, count=3),
    "canary-of-one": with_canary((), Seen.DOWN_UNTIL_PROMOTION, GUARDED, count=1),
    "canary-tags-first": tags_first(PLAIN, GUARDED, canary=1),
    "canary-unrouted": with_canary(["canary"], SERVED),
    # A promotion stops one old allocation for each canary, and max_parallel more at the same time.
    "canary-unrouted-of-two": with_canary(["canary"], SERVED, GUARDED),
    "canary-unrouted-of-three": with_canary(["canary"], DOWN, GUARDED, count=3),
    "canary-unrouted-of-one": with_canary(["canary"], SERVED, GUARDED, count=1),
    "canary-flag": with_canary([*PREVIEW, "traefik.consulcatalog.canary=true"], SERVED),
    "canary-other-flag": with_canary(
        [*PREVIEW, "traefik.nomad.canary=true"], Seen.SERVED_BY_THE_CANARY_TOO
    ),
    "canary-nomad-flag": with_canary(
        [*PREVIEW, "traefik.nomad.canary=true"], SERVED, provider="nomad"
    ),
    "canary-flag-live-name": with_canary(
        [*PLAIN, "traefik.consulcatalog.canary=true"], Seen.DOWN_UNTIL_PROMOTION
    ),
    "canary-has-own-pool": with_canary(
        [*PREVIEW, "traefik.http.services.ID-next.loadbalancer.passhostheader=true"], SERVED
    ),
    "canary-flag-named-pool": with_canary(
        [*PREVIEW, POOLED[-1], "traefik.consulcatalog.canary=true"],
        Seen.SERVED_BY_THE_CANARY_TOO,
        before=POOLED,
    ),
    "canary-for-each": edit(PLAIN, GUARDED, Seen.DOWN_UNTIL_PROMOTION, canary=2),
    "canary-for-each-unrouted": edit(
        PLAIN, GUARDED, SERVED, count=3, canary=3, canary_tags=["new"]
    ),
    "tag-reads-the-release": edit(READS_RELEASE, READS_RELEASE, DOWN, is_in_task=True),
    "tag-reads-the-allocation": edit(PLAIN, READS_ALLOCATION, Seen.DOWN_FOR_GOOD),
    "tag-reads-the-only-allocation": edit(PLAIN, READS_ALLOCATION, SERVED, count=1),
    "canary-beside-the-only-allocation": edit(
        READS_ALLOCATION, READS_ALLOCATION, Seen.DOWN_UNTIL_PROMOTION, count=1, canary=1
    ),
    "override-tags-first": having(
        tags_first(PLAIN, GUARDED), ("service {", "enable_tag_override = true")
    ),
    "one-lingers": having(
        edit(PLAIN, GUARDED, SERVED, count=1), ('task "app" {', 'shutdown_delay = "5s"')
    ),
    "sidecar-inherits": gains_a_sidecar([], Seen.DOWN_FOR_GOOD),
    "sidecar-has-tags": gains_a_sidecar(["sidecar"], SERVED),
    "grows-in-place": Case(job(group(PLAIN, count=1)), [(job(group(GUARDED, count=3)), SERVED)]),
    "three-shrink-to-two": Case(job(group(PLAIN, count=3)), [(job(group(GUARDED, 2)), DOWN)]),
    "system": Case(on_every_node(PLAIN, 1), [(on_every_node(GUARDED, 2), DOWN)]),
    "system-tags-first": Case(
        on_every_node(PLAIN, 1), [(on_every_node(GUARDED, release), SERVED) for release in (1, 2)]
    ),
    "system-all-at-once": Case(
        on_every_node(PLAIN, 1, max_parallel=2),
        [(on_every_node(GUARDED, 2, max_parallel=2), SERVED)],
    ),
    "service-renamed": Case(job(group(PLAIN)), [(job(group(PLAIN, 2, service="ID-new")), DOWN)]),
    "service-renamed-first": Case(
        job(group(PLAIN)),
        [(job(group(PLAIN, release, service="ID-new")), SERVED) for release in (1, 2)],
    ),
    "service-and-router-renamed": Case(
        job(group(PLAIN)), [(job(group(route("ID-front2"), 2, service="ID-new")), SERVED)]
    ),
    "pooled-service-renamed": Case(
        job(group(POOLED)), [(job(group(POOLED, 2, service="ID-new")), SERVED)]
    ),
    "provider-changed": Case(
        job(group(PLAIN)), [(job(group(GUARDED, 2, provider="nomad")), SERVED)]
    ),
    "group-renamed": Case(job(group(PLAIN)), [(job(group(GUARDED, name="site")), SERVED)]),
    "moves-to-group": Case(
        job(group(PLAIN), group([], name="site")),
        [(job(group([], 2), group(GUARDED, 2, name="site")), DOWN)],
    ),
    "moves-to-group-in-place": Case(
        job(group(PLAIN), group([], name="site")),
        [(job(group([]), group(GUARDED, name="site")), SERVED)],
    ),
    "moves-to-job": Case(
        job(group(PLAIN)), [(job(group(PLAIN), name="ID-new") | job(group([])), SERVED)]
    ),
    "moves-to-job-edited": Case(
        job(group(PLAIN)), [(job(group(GUARDED), name="ID-new") | job(group([])), DOWN)]
    ),
    "moves-to-job-renamed": Case(
        job(group(PLAIN)),
        [(job(group(guarded(10, "ID-front2")), name="ID-new") | job(group([])), SERVED)],
    ),
    "job-renamed": Case(job(group(PLAIN)), [(job(group(PLAIN), name="ID-new"), SERVED)]),
    "job-and-service-renamed": Case(
        job(group(PLAIN)), [(job(group(PLAIN, service="ID-new"), name="ID-new"), DOWN)]
    ),
    "shared-gets-new-names": Case(
        sharing(10), [(sharing(20, "ID-limit2", ("ID-front2", "ID-back2")), SERVED)]
    ),
    "one-edits-shared": Case(
        sharing(10), [(sharing(10) | {"ID-back": sharing(20)["ID-back"]}, Seen.DOWN_FOR_GOOD)]
    ),
    "owner-of-middleware-goes": Case(
        job(DEFINES, name="ID-back") | job(group(ONLY_USES)),
        [(job(group(ONLY_USES)), Seen.DOWN_FOR_GOOD)],
    ),
}
