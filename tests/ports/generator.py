"""Draws random combinations of a network, a port, tasks, a service and a change."""

import random

from meshplan import InvalidInputError
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR
from tests.ports import cases, jobs
from tests.support import plan

_PORTS = ("", "to = 8080", "to = 8080", "static = 8080", "static = 8081; to = 8080", "to = -1")
_LISTENS = ("", *[jobs.FOLLOWS] * 4, jobs.FOLLOWS_THE_HOST, jobs.listens_on(8080))
_NETWORK_MODES = ("", "", "", "host", "host", "bridge", "backend", "none")
_LISTS = ("", "", jobs.PUBLISHED, jobs.PUBLISHED, 'ports = ["admin"]', 'ports = ["http", "admin"]')
_DESTINATIONS = (*["http"] * 6, "admin", "8080", "8080", "8080", "8081")


def generate(seed, count):
    """Pairs of a job and the one before it, or None. meshplan finds no error in any."""
    rng, found = random.Random(seed), []
    while len(found) < count:
        after, before = _job(rng), None
        if rng.random() < 0.3:
            after, before = _with_moves(rng, after), after
        try:
            plan(None, before or after)
            findings = plan(None, after).findings
        except InvalidInputError:
            continue
        if all(one.severity != SEVERITY_ERROR for one in findings):
            found.append((after, before))
    return found


def _job(rng):
    mode = rng.choice(("host", "host", "host", "bridge", "bridge", "cni/lab"))
    is_meshed = mode == "bridge" and rng.random() < 0.6
    is_a_tasks = not is_meshed and rng.random() < 0.4
    service = _service(rng, mode, is_meshed, is_a_tasks)
    own = [rng.choice(_LISTENS), service if is_a_tasks else ""]
    others = rng.choice(
        (
            *[""] * 4,
            cases.idle(),
            jobs.process(jobs.lifecycle("prestart"), name="other", command="true"),
            jobs.container(cases.IDLE, name="other"),
        )
    )
    if rng.random() < 0.25:
        task = jobs.process(*own)
    elif mode == "host" and rng.random() < 0.15:
        task, others = jobs.container(cases.JOINS_PAUSE, *own), cases.pause(rng.choice(_LISTS))
    else:
        network = rng.choice(_NETWORK_MODES) if mode == "host" or rng.random() < 0.2 else ""
        task = jobs.container(f'network_mode = "{network}"; {rng.choice(_LISTS)}', *own)
    ports = {"http": rng.choice(_PORTS), "admin": rng.choice(("", "to = 8080", "to = 8082"))}
    return jobs.job(ports, "" if is_a_tasks else service, others, task, mode=mode)


def _service(rng, mode, is_meshed, is_a_tasks):
    def sometimes(line, chance=0.3):
        return line if rng.random() < chance else ""

    inner = jobs.BY_DRIVER if is_a_tasks else "" if mode == "host" else jobs.BY_ALLOC
    check = [sometimes(f'port = "{rng.choice(_DESTINATIONS)}"'), sometimes(inner)]
    if is_meshed and rng.random() < 0.5:
        check = [cases.EXPOSE]
    lines = [sometimes(inner), sometimes(jobs.TAGGED, 0.8), sometimes(jobs.check(*check), 0.7)]
    if is_meshed:
        local_port = sometimes(f"local_service_port = {rng.choice((8080, 8081))}")
        path = "" if cases.EXPOSE in check else sometimes(jobs.exposed(8080), 0.6)
        lines.append(jobs.sidecar(local_port, path))
    else:
        lines += [sometimes(jobs.IN_NOMAD), sometimes(cases.NODES_ADDRESS, 0.1)]
    return jobs.service(*lines, port=rng.choice(_DESTINATIONS))


def _with_moves(rng, text):
    """Moves some of the places that have 8080. The server's own default cannot be moved."""
    if "PORT" not in text:
        return text
    for old in ("to = 8080", "static = 8080", 'PORT = "8080"', 'port = "8080"', "_port = 8080"):
        if rng.random() < 0.5:
            text = text.replace(old, old.replace("8080", "8083"))
    return text
