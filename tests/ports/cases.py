"""Jobs, with who got no answer from them on a real client, and what meshplan warns of.

`tests/real/test_ports.py` holds `unanswered` to Nomad, Consul and Docker.
"""

from typing import NamedTuple

from tests.ports.jobs import (
    BY_ALLOC,
    BY_DRIVER,
    FOLLOWS,
    FOLLOWS_THE_HOST,
    IN_NOMAD,
    ON_A_USER_NETWORK,
    ON_THE_HOST,
    PUBLISHED,
    TAGGED,
    bridged,
    check,
    container,
    exposed,
    job,
    lifecycle,
    listens_on,
    process,
    service,
    sidecar,
)


class Case(NamedTuple):
    job: str
    unanswered: str = ""  # any of: service, check, sidecar, path
    words: str | None = None  # of the one warning
    before: str | None = None


TO, STATIC, BOTH = "to = 8080", "static = 8080", "static = 8081; to = 8080"
TWO = {"http": TO, "admin": "to = 8082"}
CHECKED, APP = service(check()), container()
ADD = 'add "http" to "ports" in the config of task "app"'
EXPOSE, DONE = "expose = true", 'command = "true"'
OLD_PORT = 'network {; port "old" {}; }'
IDLE = 'command = "sleep"; args = ["600"]'
JOINS_PAUSE = 'network_mode = "container:pause-${NOMAD_ALLOC_ID}"'
NODES_ADDRESS = 'address = "${attr.unique.network.ip-address}"'


def pause(config=""):
    return container(f"{IDLE}; {config}", lifecycle("prestart", sidecar=True), name="pause")


def idle(*lines):
    return process(*lines, name="other", command="idle")


CONTAINERS = {
    "published": Case(job(TO, CHECKED, container(PUBLISHED))),
    "published, with no to": Case(job("", CHECKED, container(PUBLISHED, FOLLOWS))),
    "not published": Case(job(TO, CHECKED, APP), "service check", ADD),
    "not published, with no check": Case(job(TO, service(TAGGED), APP), "service", ADD),
    "not published, static": Case(job(STATIC, CHECKED, APP), "service check", ADD),
    "not published, with no to": Case(job("", CHECKED, APP), "service check", 'the port a "to"'),
    "not published, in Nomad": Case(job(TO, service(IN_NOMAD, check()), APP), "service check", ADD),
    "not published, a task's service": Case(job(TO, container("", CHECKED)), "service check", ADD),
    "not published, at the node's address": Case(
        job(TO, service(NODES_ADDRESS, check()), APP), "service check", ADD
    ),
    "Docker's bridge by name": Case(
        job(TO, CHECKED, container('network_mode = "bridge"')), "service check", ADD
    ),
    "only the check's port left out": Case(
        job({"http": TO, "admin": TO}, service(check('port = "admin"')), container(PUBLISHED)),
        "check",
        'add "admin" to "ports"',
    ),
    "only the service's port left out": Case(
        job(
            {"http": TO, "admin": TO},
            service(check('port = "admin"')),
            container('ports = ["admin"]'),
        ),
        "service",
        ADD,
    ),
    "a port that nothing uses": Case(job(TWO, CHECKED, container(PUBLISHED))),
    "a label from meta": Case(
        job(TO, 'meta { p = "http" }', CHECKED, container('ports = ["${NOMAD_META_p}"]'))
    ),
    "no network": Case(
        job(TO, CHECKED, container(f'network_mode = "none"; {PUBLISHED}')),
        "service check",
        "cuts it off",
    ),
    "the container's number": Case(
        job(TO, service(check(), port="8080"), container(PUBLISHED)),
        "service check",
        'the service\'s "port" to "http"',
    ),
    "the container's number, with no port": Case(
        job({}, service(check(), port="8080"), APP), "service check", "declare a port"
    ),
    "a static port's number": Case(
        job(BOTH, service(check(), port="8081"), container(PUBLISHED)), "check", "of localhost"
    ),
    "a static port's number, at the node's address": Case(
        job(BOTH, service(NODES_ADDRESS, check(), port="8081"), container(PUBLISHED))
    ),
    "a static port's number, not published": Case(
        job(BOTH, service(check(), port="8081"), APP), "service check", ADD
    ),
    "a task's own port": Case(
        job(
            {},
            container("port_map { old = 8080 }", service(check(), port="old"), resources=OLD_PORT),
        )
    ),
    "a task's own port, beside ports": Case(
        job(TO, container(PUBLISHED, service(check(), port="old"), resources=OLD_PORT)),
        "service check",
        "move the port",
    ),
}

ITS_OWN_ADDRESS = {
    "by driver": Case(job(TO, container("", service(BY_DRIVER, check(BY_DRIVER))))),
    "by driver, a number": Case(
        job({}, container("", service(BY_DRIVER, check(BY_DRIVER), port="8080")))
    ),
    "by driver, but not the check": Case(
        job(TO, container("", service(BY_DRIVER, check()))), "check", '"driver" on the check'
    ),
    "by driver on the host": Case(
        job(TO, container(ON_THE_HOST, service(BY_DRIVER, check(BY_DRIVER))))
    ),
    "by driver on a bridge": Case(
        bridged(TO, container("", service(BY_DRIVER, check()))), "service", "with no address"
    ),
    "a user network": Case(job(TO, container(ON_A_USER_NETWORK, service()))),
    "a user network, checked": Case(
        job(TO, container(ON_A_USER_NETWORK, CHECKED)), "check", '"driver" on the check'
    ),
    "a user network, published": Case(
        job(TO, container(f"{ON_A_USER_NETWORK}; {PUBLISHED}", CHECKED))
    ),
    "a user network, with no to": Case(
        job(STATIC, container(f"{ON_A_USER_NETWORK}; {PUBLISHED}", CHECKED)),
        "service",
        "with no port",
    ),
    "a user network, a group's service": Case(
        job(TO, service(TAGGED), container(ON_A_USER_NETWORK)), "service", ADD
    ),
}

THE_HOSTS_NETWORK = {
    "a container": Case(job("", CHECKED, container(ON_THE_HOST, FOLLOWS))),
    "a container, static": Case(job(STATIC, CHECKED, container(ON_THE_HOST))),
    "a container, with to": Case(
        job(TO, CHECKED, container(f"{ON_THE_HOST}; {PUBLISHED}")),
        "service check",
        "no port is mapped",
    ),
    "a process": Case(job("", CHECKED, process(FOLLOWS))),
    "a process, by number": Case(job({}, service(check(), port="8080"), process())),
    "a process, with to": Case(
        job(TO, CHECKED, process(FOLLOWS)), "service check", "static = 8080"
    ),
    "a process that is told the host's side": Case(job(TO, CHECKED, process(FOLLOWS_THE_HOST))),
    "a process, static with to": Case(
        job(BOTH, CHECKED, process(FOLLOWS)), "service check", 'take "to" off'
    ),
    "a process that is told the to": Case(
        job(BOTH, CHECKED, process(listens_on(8080))), "service check", 'take "to" off'
    ),
    "a process that ignores to": Case(job("static = 8080; to = 8081", CHECKED, process())),
    "port_map": Case(
        job(
            {},
            container(
                f"{ON_THE_HOST}; port_map {{ old = 8080 }}",
                service(check(), port="old"),
                resources=OLD_PORT,
            ),
        ),
        "service check",
        '"port_map"',
    ),
}

SEVERAL_TASKS = {
    "another task publishes it": Case(
        job(TO, container(IDLE, CHECKED, name="other"), container(PUBLISHED))
    ),
    "the task that reads the port is named": Case(
        job(TO, CHECKED, container(IDLE, name="other"), container("", FOLLOWS)),
        "service check",
        ADD,
    ),
    "a process may listen": Case(job("", CHECKED, container(IDLE, name="other"), process(FOLLOWS))),
    "a process cannot know the port": Case(job(TO, CHECKED, idle(), APP), "service check", ADD),
    "a process beside the service's task": Case(
        job("", idle(), container("", FOLLOWS, CHECKED)), "service check", ADD
    ),
    "a process that has ended": Case(
        job("", CHECKED, process(lifecycle("prestart"), name="other", command="true"), APP),
        "service check",
        ADD,
    ),
    "published by a task that has ended": Case(
        job(TO, CHECKED, container(f"{DONE}; {PUBLISHED}", lifecycle("prestart"), name="b"), APP),
        "service check",
        ADD,
    ),
    "published by a prestart task that is alone": Case(
        job(TO, CHECKED, container(PUBLISHED, lifecycle("prestart")))
    ),
    "published by a sidecar task": Case(
        job(
            TO,
            CHECKED,
            container(IDLE, name="other"),
            container(PUBLISHED, lifecycle("prestart", sidecar=True)),
        )
    ),
    "published by a poststart task": Case(
        job(
            TO, CHECKED, container(IDLE, name="other"), container(PUBLISHED, lifecycle("poststart"))
        )
    ),
    "joined to a container that publishes": Case(
        job(TO, pause(PUBLISHED), container(JOINS_PAUSE, CHECKED))
    ),
    "joined to a container that does not": Case(
        job(TO, pause(), container(f"{JOINS_PAUSE}; {PUBLISHED}", CHECKED)),
        "service check",
        'config of task "pause"',
    ),
}

THE_GROUPS_NETWORK = {
    "a bridge needs no ports": Case(bridged(TO, CHECKED, APP)),
    "a bridge, a process": Case(bridged(TO, CHECKED, process())),
    "a bridge, by alloc": Case(bridged({}, service(BY_ALLOC, check(BY_ALLOC), port="8080"), APP)),
    "a bridge, a number": Case(
        bridged(TO, service(TAGGED, port="8080"), APP), "service", '"port" to "http"'
    ),
    "a bridge that the task leaves": Case(
        bridged({}, service(BY_ALLOC, TAGGED, port="8080"), container(ON_THE_HOST)),
        "service",
        "cuts it off",
    ),
    "CNI": Case(job(TO, CHECKED, APP, mode="cni/lab")),
    "CNI, but the check is not by alloc": Case(
        job({}, service(BY_ALLOC, check(), port="8080"), APP, mode="cni/lab"),
        "check",
        '"alloc" on the check',
    ),
}

IN_THE_MESH = {
    "an exposed check": Case(bridged({}, service(sidecar(), check(EXPOSE), port="8080"), APP)),
    "an exposed check with no slash": Case(
        bridged({}, service(sidecar(), check(EXPOSE, path="up"), port="8080"), APP),
        "check",
        'set path = "/up"',
    ),
    "an exposed check with no slash, on a port of its own": Case(
        bridged(
            {"admin": "to = -1"},
            service(sidecar(), check(EXPOSE, 'port = "admin"', path="up"), port="8080"),
            APP,
        ),
        "check",
        "the sidecar does not listen",
    ),
    "an exposed check with no slash, on a port of the task": Case(
        bridged(TO, service(sidecar(), check(EXPOSE, 'port = "http"', path="up"), port="8080"), APP)
    ),
    "an exposed check of a static port": Case(
        bridged(BOTH, service(sidecar("local_service_port = 8080"), check(EXPOSE)), APP),
        "check path",
        'the service\'s "port" to 8080',
    ),
    "a sidecar behind a label": Case(
        bridged(TO, service(sidecar()), APP), "sidecar", "local_service_port = 8080"
    ),
    "a sidecar behind a label with no to": Case(
        bridged("", service(sidecar()), container("", FOLLOWS))
    ),
    "a sidecar told the host's side": Case(
        bridged(BOTH, service(sidecar("local_service_port = 8081")), APP),
        "sidecar",
        "local_service_port = 8080",
    ),
    "a sidecar told a number that the task has too": Case(
        bridged(BOTH, service(sidecar(), port="8081"), container("", listens_on(8081)))
    ),
    "an exposed path": Case(
        bridged({"admin": ""}, service(sidecar(exposed(8080)), port="8080"), APP)
    ),
    "an exposed path whose listener is mapped": Case(
        bridged({"admin": "to = 8082"}, service(sidecar(exposed(8080)), port="8080"), APP),
        "path",
        'take "to" off port "admin"',
    ),
    "an exposed path whose listener is mapped to the task": Case(
        bridged({"admin": TO}, service(sidecar(exposed(8080)), port="8080"), APP)
    ),
}

# These reach nothing in the lab either, but the job does not show that anyone would mind.
LEFT_ALONE = {
    "registered for its name": Case(bridged(TO, service(port="8080"), APP), "service"),
    "registered for its name, not published": Case(job(TO, service(), APP), "service"),
    "registered for its tags": Case(
        job(TO, service('tags = ["traefik.http.routers.api.service=api@internal"]'), APP), "service"
    ),
    "a check of a program outside": Case(
        job(TO, service(check('port = "8085"')), container(PUBLISHED)), "check"
    ),
    "an image that may read its port": Case(
        job("", CHECKED, container(PUBLISHED)), "service check"
    ),
}


def moved(version, unanswered="", words=None):
    """`version` gives the job for a number, which moves from 8080 to 8081."""
    return Case(version(8081), unanswered, words, before=version(8080))


def meshed(number, *lines, port="8080", task=FOLLOWS, others=""):
    ports = {"http": f"to = {number}", "admin": ""}
    return bridged(ports, service(*lines, port=port), container("", task), others)


CHANGES = {
    "to moves, and the sidecar's service stays": moved(
        lambda n: meshed(n, sidecar(), task=listens_on(n)), "sidecar", '"port" to 8081'
    ),
    "to moves, with the service": moved(lambda n: meshed(n, sidecar(), port=n)),
    "to moves, and local_service_port stays": moved(
        lambda n: meshed(n, sidecar("local_service_port = 8080"), port="http"),
        "sidecar",
        '"local_service_port" to 8081',
    ),
    "to moves, and an exposed path stays": moved(
        lambda n: meshed(n, sidecar(exposed(8080)), port=n), "path", '"local_path_port" to 8081'
    ),
    "to moves, and an exposed check stays": moved(
        lambda n: meshed(n, sidecar(f"local_service_port = {n}"), check(EXPOSE)),
        "check path",
        'the service\'s "port" to 8081',
    ),
    "to moves, and a check by alloc stays": moved(
        lambda n: meshed(n, check(BY_ALLOC, 'port = "8080"'), port="http"),
        "check",
        'the check\'s "port" to 8081',
    ),
    "to moves, and a service by driver stays": moved(
        lambda n: job(f"to = {n}", container(PUBLISHED, FOLLOWS, service(BY_DRIVER, port="8080"))),
        "service",
        "moves from 8080 to 8081",
    ),
    "to moves, and the task stays with the sidecar": moved(
        lambda n: meshed(n, sidecar(), task=listens_on(8080))
    ),
    "to moves to a new task": Case(
        meshed(8081, sidecar(), task="", others=container("", FOLLOWS, name="front")),
        before=meshed(8080, sidecar(), task=""),
    ),
    "to is taken off": Case(
        meshed(0, sidecar()), "sidecar", "keep to = 8080", before=meshed(8080, sidecar())
    ),
    "to is taken off, and the task stays": Case(
        meshed(0, sidecar(), task=""), before=meshed(8080, sidecar(), task="")
    ),
    "static moves, and the service stays": moved(
        lambda n: job(f"static = {n}", service(check(), port="8080"), process(FOLLOWS)),
        "service check",
        '"port" to "http"',
    ),
    "static moves, and the sidecar keeps to": moved(
        lambda n: bridged(f"static = {n}; to = 8080", service(sidecar(), port="8080"), APP)
    ),
    "PORT moves, and to stays": moved(
        lambda n: job(TO, CHECKED, container(PUBLISHED, listens_on(n))),
        "service check",
        'give port "http" to = "8081"',
    ),
    "PORT moves, and static stays": moved(
        lambda n: job(STATIC, CHECKED, process(listens_on(n))), "service check", 'static = "8081"'
    ),
    "PORT moves, and the sidecar stays": moved(
        lambda n: bridged({}, service(sidecar(), port="8080"), container("", listens_on(n))),
        "sidecar",
        '"port" to "8081"',
    ),
    "to moves, and PORT stays": moved(
        lambda n: job(f"to = {n}", CHECKED, container(PUBLISHED, listens_on(8080))),
        "service check",
        'set PORT = "8081"',
    ),
    "a service that was published no longer is": Case(
        job(TO, service(), APP), "service", ADD, before=job(TO, service(), container(PUBLISHED))
    ),
    "to and PORT move": moved(
        lambda n: job(f"to = {n}", CHECKED, container(PUBLISHED, listens_on(n)))
    ),
}

CASES = (
    CONTAINERS
    | ITS_OWN_ADDRESS
    | THE_HOSTS_NETWORK
    | SEVERAL_TASKS
    | THE_GROUPS_NETWORK
    | IN_THE_MESH
    | LEFT_ALONE
    | CHANGES
)
