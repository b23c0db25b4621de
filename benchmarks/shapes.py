"""Jobs that are large in one way, or in two at once, for `growth.py` and the tests of growth.

A shape gives a job's body for some numbers `ns` and a version `v`, 0 or 1. Its text grows in step
with `ns`, and so should the cost of planning one version against the other.
"""

import json
from collections.abc import Callable

from benchmarks.blocks import (
    address,
    block,
    check,
    env,
    gateway,
    group,
    groups,
    image,
    job,
    lines,
    listener,
    meta,
    mount,
    pairs,
    port,
    ports,
    routed,
    rules,
    secret,
    service,
    sidecar,
    task,
    tasks,
    template,
    upstream,
    upstreams,
    volume,
)

Shape = Callable[[range, int], str]


STICKY = block("ephemeral_disk", sticky=True, migrate=True)
SHAPES: dict[str, Shape] = {
    # Many groups.
    "groups": lambda ns, v: groups(ns, task(**image(v))),
    "Connect groups in a chain": lambda ns, v: "".join(
        group(sidecar(f"s{n}", upstream(f"s{n + 1}", 9000 + v)), task(), name=f"g{n}") for n in ns
    ),
    "groups with one service": lambda ns, v: groups(ns, service("s", tags=[f"v{v}"]), task()),
    "groups that call one": lambda ns, v: (
        group(sidecar(f"db{v}"), task()) + groups(ns, sidecar("s", upstream("db0", 9000)), task())
    ),
    "renamed groups": lambda ns, v: "".join(
        group(service(f"s{n}"), task(image=f"a{n}:1"), STICKY, name=f"g{v}-{n}") for n in ns
    ),
    "renamed equal groups": lambda ns, v: "".join(group(task(), name=f"g{v}-{n}") for n in ns),
    "groups with one middleware": lambda ns, v: "".join(
        group(routed(f"s{n}", f"r{n}", v), task(**image(v)), name=f"g{n}", count=2) for n in ns
    ),
    "routed services with canaries": lambda ns, v: group(
        block("update", canary=1),
        (routed(f"s{n}", f"r{n}", v, f"m{n}", canary_tags=["traefik.enable=false"]) for n in ns),
        task(**image(v)),
        count=2,
    ),
    "replaced groups": lambda ns, v: "".join(
        group(task(name=f"t{v}-{n}"), name=f"g{v}-{n}") for n in ns
    ),
    "reordered groups": lambda ns, v: groups(ns[:: 1 - 2 * v], task()),
    "groups with a CSI volume each": lambda ns, v: "".join(
        group(volume("v", f"c{n}", "csi"), task(mount("v"), **image(v)), name=f"g{n}") for n in ns
    ),
    "groups with one CSI volume": lambda ns, v: groups(
        ns, volume("v", "c", "csi"), task(mount("v"), **image(v))
    ),
    "groups with one static port": lambda ns, v: groups(
        ns, task(**image(v)), block("update", canary=1), ports=port("p", static=80)
    ),
    "scaling groups": lambda ns, v: groups(ns, block("scaling", min=0, max=3 + v), task()),
    "system groups": lambda ns, v: 'type = "system"\n' + groups(ns, task(**image(v))),
    "groups under a job's edits": lambda ns, v: (
        block("update", max_parallel=1 + v)
        + block("vault", role=f"r{v}")
        + meta([0], v)
        + groups(ns, task())
    ),
    "groups that lose their callee": lambda ns, v: "".join(
        group(sidecar(f"s{v}-{n}", upstream(f"s0-{n + 1}", 9000)), task(), name=f"g{n}") for n in ns
    ),
    "periodic groups": lambda ns, v: (
        'type = "batch"\n' + block("periodic", crons=["@daily"]) + groups(ns, task(**image(v)))
    ),
    "groups without deployments": lambda ns, v: (
        block("update", max_parallel=0) + groups(ns, task(block("restart", attempts=v)))
    ),
    "gateway groups": lambda ns, v: "".join(
        group(gateway("ingress", listener(9000 + v, [f"u{n}"]), name=f"s{n}"), name=f"g{n}")
        for n in ns
    ),
    # What a job or group says for all that is in it.
    "job meta x groups": lambda ns, v: meta(ns) + groups(ns, task(**image(v))),
    "job meta x services": lambda ns, v: (
        meta(ns) + groups(ns, sidecar("s-${NOMAD_META_m0}", tags=[f"${{NOMAD_META_m{v}}}"]), task())
    ),
    "job meta x DNS names": lambda ns, v: (
        meta(ns) + groups(ns, service("s"), task(env([v], "s.service.consul:${NOMAD_META_m0}")))
    ),
    "job meta x upstreams": lambda ns, v: (
        meta(ns)
        + groups(ns, sidecar("s", upstreams([0], v)), task(args=["${NOMAD_META_m0}", "${KYE}"]))
    ),
    "edited job meta x groups": lambda ns, v: meta(ns, v) + groups(ns, task()),
    "job constraints x groups": lambda ns, v: (
        rules("constraint", ns) + groups(ns, task(**image(v)))
    ),
    "edited constraints x groups": lambda ns, v: rules("constraint", ns, v) + groups(ns, task()),
    "edited affinities x groups": lambda ns, v: rules("affinity", ns, v) + groups(ns, task()),
    "edited spreads x groups": lambda ns, v: (
        "".join(block("spread", attribute=f"${{meta.c{n}}}", weight=50 + v) for n in ns)
        + groups(ns, task())
    ),
    "datacenters x groups": lambda ns, v: (
        f"datacenters = {json.dumps([f'dc{n + v}' for n in ns])}\n" + groups(ns, task())
    ),
    "group meta x tasks": lambda ns, v: group(meta(ns), tasks(ns, env([0], v))),
    "edited group meta x tasks": lambda ns, v: group(meta(ns, v), tasks(ns)),
    "group meta x task meta": lambda ns, v: group(
        meta(ns, v), (task(meta([n]), name=f"t{n}") for n in ns)
    ),
    "group constraints x tasks": lambda ns, v: group(rules("constraint", ns, v), tasks(ns)),
    # One large group.
    "tasks": lambda ns, v: group(tasks(ns, **image(v))),
    "renamed tasks": lambda ns, v: group(task(name=f"t{v}-{n}") for n in ns),
    "lifecycle tasks": lambda ns, v: group(
        task(), tasks(ns, block("lifecycle", hook="prestart"), template("x"), **image(v))
    ),
    "services": lambda ns, v: group((service(f"s{n}", tags=[f"v{v}"]) for n in ns), task()),
    "renamed services": lambda ns, v: group((service(f"s{v}-{n}", check("c")) for n in ns), task()),
    "services of one name": lambda ns, v: group(
        (service("s", port=f"p{n}", tags=[f"v{v}"]) for n in ns), task(), ports=ports(ns)
    ),
    "Nomad services": lambda ns, v: group(
        (service(f"s{n}", check("c", path=f"/{v}"), provider="nomad") for n in ns), task()
    ),
    "sidecars": lambda ns, v: group(
        (sidecar(f"s{n}", upstreams([n], v), tags=[f"v{v}"]) for n in ns), task()
    ),
    "renamed sidecars": lambda ns, v: group((sidecar(f"s{v}-{n}") for n in ns), task()),
    "sidecars' bootstraps": lambda ns, v: group(
        (sidecar(f"s{n}", block("config", envoy_statsd_url=f"udp://a:{v}")) for n in ns), task()
    ),
    "sidecar tasks": lambda ns, v: group(
        (sidecar(f"s{n}", overlay=block("sidecar_task", env([n], v))) for n in ns), task()
    ),
    "native services x tasks": lambda ns, v: group(
        service(f"s{n}", block("connect", native=True), task=f"t{n}", tags=[f"v{v}"])
        + task(name=f"t{n}")
        for n in ns
    ),
    "tasks that gain a script check": lambda ns, v: group(
        service(
            "s",
            (
                check(f"c{n}", type="script", command="${NOMAD_JOB_ID}", task=f"t{n * v}")
                for n in ns
            ),
        ),
        tasks(ns),
    ),
    "tasks that become native": lambda ns, v: group(
        service(f"s{n}", block("connect", native=True) * v, task=f"t{n}") + task(name=f"t{n}")
        for n in ns
    ),
    "tasks that keep a setting": lambda ns, v: group(tasks(ns, block("restart", attempts=v))),
    "checks": lambda ns, v: group(service("s", (check(f"c{n}", path=f"/{v}") for n in ns)), task()),
    "Nomad checks": lambda ns, v: group(
        service("s", (check(f"c{n}", path=f"/{v}") for n in ns), provider="nomad"), task()
    ),
    "restarting checks": lambda ns, v: group(
        service("s", (check(f"c{n}", block("check_restart", limit=v + 1)) for n in ns)), task()
    ),
    "script checks x tasks": lambda ns, v: group(
        service("s", (check(f"c{n}", type="script", command=f"c{v}", task=f"t{n}") for n in ns)),
        tasks(ns),
    ),
    "exposed checks": lambda ns, v: group(
        sidecar("s", parts=(check(f"c{n}", expose=True, path=f"/{v}/{n}") for n in ns)), task()
    ),
    "tags x checks": lambda ns, v: group(
        service("s", (check(f"c{n}") for n in ns), tags=[f"t{v}-{n}" for n in ns]), task()
    ),
    "tags": lambda ns, v: group(service("s", tags=[f"t{n}-{n % 2 * v}" for n in ns]), task()),
    "service meta": lambda ns, v: group(sidecar("s", parts=meta(ns, v)), task()),
    "ports": lambda ns, v: group(task(ports=[f"p{n}" for n in ns]), ports=ports(ns, to=80 + v)),
    "static ports": lambda ns, v: group(
        task(ports=[f"p{n}" for n in ns]),
        ports=(port(f"p{n}", static=2000 + n + v) for n in ns),
        mode="host",
    ),
    "ports x tasks": lambda ns, v: group(
        (task(env([n], "${NOMAD_PORT_p0}"), name=f"t{n}", ports=[f"p{n}"], **image(v)) for n in ns),
        ports=ports(ns),
    ),
    "host ports x tasks": lambda ns, v: group(
        (task(name=f"t{n}", ports=[f"p{n}"], **image(v)) for n in ns), ports=ports(ns), mode="host"
    ),
    "edited ports x tasks": lambda ns, v: group(tasks(ns), ports=ports(ns, to=80 + v)),
    "ports x services": lambda ns, v: group(
        (service(f"s{n}", check("c"), port=f"p{n}", tags=[f"${{NOMAD_PORT_p{v}}}"]) for n in ns),
        task(),
        ports=ports(ns),
    ),
    "ports x task services": lambda ns, v: group(
        (
            task(service(f"s{n}", port=f"p{n}", tags=[f"${{NOMAD_PORT_p{v}}}"]), name=f"t{n}")
            for n in ns
        ),
        ports=ports(ns),
    ),
    "host ports x task services": lambda ns, v: group(
        (task(service(f"s{n}", port=f"p{n}"), name=f"t{n}", ports=[f"p{n}"]) for n in ns),
        ports=ports(ns, to=80 + v),
        mode="host",
    ),
    "task networks": lambda ns, v: block(
        'group "g"',
        tasks(ns, block("resources", block("network", port("p"))), env([v], "${NOMAD_PORT_p}")),
    ),
    "services x tasks": lambda ns, v: group(
        (service(f"s{n}", tags=[f"v{v}"]) for n in ns), tasks(ns)
    ),
    "upstreams": lambda ns, v: group(
        sidecar("s", upstreams(ns, v)), task(pairs("env", ((f"U{n}", address(n)) for n in ns)))
    ),
    "upstreams x tasks": lambda ns, v: group(
        sidecar("s", upstreams(ns, v)),
        (task(env([n], address(n)), name=f"t{n}") for n in ns),
    ),
    "upstreams x task services": lambda ns, v: group(
        sidecar("s", upstreams(ns, v)),
        (task(service(f"s{n}", tags=[address(n)]), name=f"t{n}") for n in ns),
    ),
    "removed upstreams": lambda ns, v: group(
        sidecar("s", upstreams(ns[: len(ns) * (1 - v)], 0)), task(args=list(map(address, ns)))
    ),
    "upstreams by number": lambda ns, v: group(
        sidecar("s", upstreams(ns, v)),
        task(pairs("env", ((f"U{n}", f"http://127.0.0.1:{10000 + 2 * n}") for n in ns))),
    ),
    "new upstreams x templates": lambda ns, v: group(
        sidecar("s", upstreams(ns[: 1 + v * len(ns)], 0)),
        task(template(f'{{{{ env "NOMAD_UPSTREAM_ADDR_u{n}" }}}}', f"t{n}") for n in ns),
    ),
    "expose paths": lambda ns, v: group(
        sidecar(
            "s",
            block(
                "expose",
                (
                    block("path", path=f"/{n}", local_path_port=80 + v, listener_port=f"p{n}")
                    for n in ns
                ),
            ),
        ),
        task(),
        ports=ports(ns),
    ),
    "listeners": lambda ns, v: group(
        gateway("ingress", (listener(2000 + n, [f"u{n}-{v}"]) for n in ns))
    ),
    "a listener's services": lambda ns, v: group(
        gateway("ingress", listener(80, [f"u{n}-{n % 2 * v}" for n in ns], "http"))
    ),
    "linked services": lambda ns, v: group(
        gateway("terminating", (block("service", name=f"u{n}-{v}") for n in ns))
    ),
    "volumes x mounts": lambda ns, v: group(
        (volume(f"v{n}", f"h{n}-{v}") for n in ns), task(mount(f"v{n}") for n in ns)
    ),
    "CSI volumes x tasks": lambda ns, v: group(
        volume(f"v{n}", f"c{n}-{v}", "csi") + task(mount(f"v{n}"), name=f"t{n}") for n in ns
    ),
    # One large task.
    "env": lambda ns, v: group(task(env(ns, v))),
    "env that refers to env": lambda ns, v: group(
        task(pairs("env", ((f"K{n}", f"${{K{n + 1}}}{v}") for n in ns)))
    ),
    "env x task services": lambda ns, v: group(
        task(env(ns), (service(f"s{n}", tags=[f"v{v}", f"${{K{n}}}"]) for n in ns))
    ),
    "env x templates": lambda ns, v: group(
        task(env(ns, v), (template(f'{{{{ env "K{n}" }}}}', f"t{n}") for n in ns))
    ),
    "secrets in tags": lambda ns, v: group(
        task(
            env(ns, f"dummy-{v}-0000", "TOKEN_"), service("s", tags=[f"${{TOKEN_{n}}}" for n in ns])
        )
    ),
    "secrets x task services": lambda ns, v: group(
        task(
            env(ns, f"dummy-{v}-0000", "TOKEN_"),
            (service(f"s{n}", tags=[f"${{TOKEN_{n}}}"]) for n in ns),
        )
    ),
    "secret blocks": lambda ns, v: group(
        task(
            (secret(f"s{n}", f"p{v}") for n in ns),
            pairs("env", ((f"K{n}", f"${{secret.s{n}.k}}") for n in ns)),
        )
    ),
    "args": lambda ns, v: group(task(args=[f"--a{n}={n % 2 * v}" for n in ns])),
    "flags and their values": lambda ns, v: group(
        task(args=[word for n in ns for word in ("--password", f"dummy-{n % 2 * v}-{n:04}")])
    ),
    "Docker mounts": lambda ns, v: group(
        task(
            (template("x", f"t{n}") for n in ns),
            config=(
                block("mount", type="bind", source=f"local/t{n}", target=f"/{v}/{n}") for n in ns
            ),
            volumes=[f"local/t{n}:/w/{n}" for n in ns],
        )
    ),
    "artifacts": lambda ns, v: group(
        task(
            block("artifact", source=f"https://a.example/{v}/{n}")
            + block("template", source=f"local/{n}", destination=f"local/t{n}")
            for n in ns
        )
    ),
    "identities": lambda ns, v: group(
        task(block("identity", name=f"i{n}", aud=[f"a{v}"], ttl="1h") for n in ns)
    ),
    "templates": lambda ns, v: group(task(template(f"{{{{ key `k{v}` }}}}", f"t{n}") for n in ns)),
    "env templates": lambda ns, v: group(
        task(
            (template(f"E{n}={v}\n", f"t{n}", env=True) for n in ns),
            args=[f"${{E{n}}}" for n in ns],
        )
    ),
    "a template's lines": lambda ns, v: group(
        task(template(lines(f"k{n} = {{{{ key `k{n}` }}}}\nw = {v}\n" for n in ns)))
    ),
    "a template's repeated lines": lambda ns, v: group(
        task(template(lines(f"a {{\n  w = {v * (n % 3 == 0)}\n}}" for n in ns)))
    ),
    "a template's secrets": lambda ns, v: group(
        task(template(lines(f"PASSWORD_{n}=dummy-{v}-{n:04}" for n in ns), env=True))
    ),
    "a template's variables": lambda ns, v: group(
        task(
            template(lines(f"{{{{ $v{n} := env `K{n}` }}}}{{{{ $v{n} }}}}{v}" for n in ns)), env(ns)
        )
    ),
    "a template's lookups": lambda ns, v: group(
        task(template(lines(f"{{{{ range service `u{n}` }}}}{v}{{{{ end }}}}" for n in ns)))
    ),
    "one long line": lambda ns, v: group(task(env([0], " ".join(f"w {n % 3 * v}" for n in ns)))),
    # The language.
    "variables": lambda ns, v: (
        "".join(block(f'variable "token_{n}"', default=f"dummy-{v}-{n:04}") for n in ns)
        + job(group(task(pairs("env", ((f"K{n}", f"${{var.token_{n}}}") for n in ns)))))
    ),
    "locals": lambda ns, v: (
        pairs("locals", [*((f"l{n}", f"${{local.l{n + 1}}}") for n in ns), (f"l{len(ns)}", v)])
        + job(group(task(pairs("env", ((f"K{n}", f"${{local.l{n}}}") for n in ns)))))
    ),
    "dynamic blocks": lambda ns, v: group(
        block(
            'dynamic "service"',
            block("content", name="s${service.value}", port="http", tags=[f"v{v}"]),
            for_each=list(ns),
        ),
        task(),
    ),
    # Many findings.
    "unknown variables": lambda ns, v: group(
        task(env(ns, key="KEY"), args=[f"${{KYE{n}}}{v}" for n in ns])
    ),
    "unknown ports x tasks": lambda ns, v: group(
        (task(name=f"t{n}", args=[f"${{NOMAD_PORT_q{n}}}{v}"], ports=[f"q{n}"]) for n in ns),
        ports=ports(ns),
    ),
    "services on unknown ports": lambda ns, v: group(
        (service(f"s{n}", port=f"port{n}x", tags=[f"v{v}"]) for n in ns), tasks(ns), ports=ports(ns)
    ),
    "unknown upstreams": lambda ns, v: group(
        sidecar("s", upstreams(ns, 0)),
        task(pairs("env", ((f"U{n}", address(f"x{n}") + str(v)) for n in ns))),
    ),
    "misspelt config keys": lambda ns, v: group(task(**{f"comand{n}": v for n in ns})),
    "a template's mistakes": lambda ns, v: group(
        task(template(lines(f"$${{NOMAD_X{n}}} {{{{ env `NOMAD_Y{n}` }}}}{v}" for n in ns)))
    ),
    "templates in one file": lambda ns, v: group(
        task(template(f"{v}{n}", f"./{n}/../t") for n in ns)
    ),
}

# The second version of each is refused.
INVALID: dict[str, Shape] = {
    "undeclared ports": lambda ns, v: group(
        task(service(f"s{n}", port=f"{'pq'[v]}{n}") for n in ns), ports=ports(ns)
    ),
    "undeclared volumes": lambda ns, v: group(
        (volume(f"v{n}", "h") for n in ns), task(mount(f"{'vw'[v]}{n}") for n in ns)
    ),
    "undeclared tasks": lambda ns, v: group(
        (service(f"s{n}", block("connect", native=True), task=f"{'tu'[v]}{n}") for n in ns),
        tasks(ns),
    ),
    "undeclared variables": lambda ns, v: (
        "".join(block(f'variable "v{n}"', default="x") for n in ns)
        + job(group(task(pairs("env", ((f"K{n}", f"${{var.{'vw'[v]}{n}}}") for n in ns)))))
    ),
    "groups of one name": lambda ns, v: "".join(group(task(), name=f"g{n * (1 - v)}") for n in ns),
}


def _caller(n: int, v: int, serves: str, calls: str) -> str:
    return job(group(sidecar(serves, upstream(calls, 9000)), task(**image(v))), f"j{n}")


# The file of job `n` of `count`, in a version.
FLEETS: dict[str, Callable[[int, int, int], str]] = {
    "jobs in a chain": lambda n, count, v: _caller(n, v, f"s{n}", f"s{n + 1}"),
    "jobs in a ring": lambda n, count, v: _caller(n, v, f"s{v}-{n}", f"s{v}-{(n + 1) % count}"),
    "jobs that lose one callee": lambda n, count, v: _caller(n, 0, f"s{n or -v}", "s0"),
    "jobs that each lose a callee": lambda n, count, v: _caller(n, v, f"s{v}-{n}", f"s0-{n + 1}"),
    "jobs with misspelt callees": lambda n, count, v: _caller(n, v, f"service{n}", f"servcie{n}"),
    "jobs with one service": lambda n, count, v: _caller(n, v, "db" if n % 5 else f"s{n}", "db"),
    "jobs in pairs that wait": lambda n, count, v: _caller(n, v, f"s{v}-{n}", f"s{v}-{n ^ 1}"),
    "renamed jobs": lambda n, count, v: _caller(n + v * count, 0, f"s{n}", f"s{n + 1}"),
    "jobs that look each other up": lambda n, count, v: job(
        group(
            service(f"s{v}-{n}"),
            task(
                template(f"{{{{ range service `s0-{n + 1}` }}}}{{{{ end }}}}"),
                env([0], f"s0-{n + 2}.service.consul:"),
            ),
        ),
        f"j{n}",
    ),
    "jobs that watch one service": lambda n, count, v: job(
        group(
            service("s", tags=[f"v{v}"]),
            task(template("{{ range service `s` }}{{ .Tags }}{{ end }}")),
        ),
        f"j{n}",
    ),
    "jobs with computed names": lambda n, count, v: _caller(n, v, f"s{n}-${{meta.a}}", f"u{v}-{n}"),
    "jobs with one middleware": lambda n, count, v: job(
        group(routed(f"s{n}", f"r{n}", v), task(**image(v)), count=2), f"j{n}"
    ),
    "jobs that take one router": lambda n, count, v: job(
        group(routed(f"s{n}", "r" if v else f"r{n}"), task()), f"j{n}"
    ),
    "jobs with one port and volume": lambda n, count, v: job(
        group(volume("v", "c", "csi"), task(mount("v"), **image(v)), ports=port("p", static=80)),
        f"j{n}",
    ),
}
