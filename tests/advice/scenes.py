"""Edits that raise findings, and random surroundings that make advice about them dangerous."""

import copy
import functools
from typing import NamedTuple

from meshplan.v1.input_pb2 import Target
from meshplan.v1.job_pb2 import Job
from tests.advice import route_edits
from tests.findings import (
    test_addresses,
    test_data,
    test_rules,
    test_transparent_proxy,
    test_upgrades,
    test_variables,
)
from tests.findings.bug_cases import CASES as BUGS
from tests.findings.stateful import STICKY
from tests.findings.templated import job as templated
from tests.findings.templated import template
from tests.findings.test_rules import MOVED_DB
from tests.fit import clusters as fit
from tests.fleet import jobs as mesh
from tests.fleet import test_gateways
from tests.plan import nomad_checks, states
from tests.plan.jobs import DB, NEW_IMAGE, WEB, web
from tests.ports import cases as ports
from tests.support import parse


class Scene(NamedTuple):
    before: Job | None
    after: Job
    options: dict


def _on_nodes(old, new, memory, **allocation):
    cluster = fit.cluster([fit.node(0, memory)], [fit.allocation(0, **allocation)])
    return fit.job(old), fit.job(new), {"cluster": cluster}


def _unsettled(desired, versions, allocations, latest=None):
    current, cluster = states.history(versions, allocations, latest=latest)
    return current, desired, {"cluster": cluster}


def _of_two(first, second):
    """One job of the groups of two."""
    other = second[second.index('group "main"') :].replace('"main"', '"other"')
    return first.rstrip().removesuffix("}") + other


_SECRET = '{{ with secret "kv/web" }}{{ .Data.a }}{{ end }}'
_LITERAL = 'env { DB = "postgres://localhost:5432/shop" }'
_PORT = 'network {\nport "http" { static = 80 }\n}'
_BRIDGE = 'network {\nmode = "bridge"\nport "http" {}\n}'
_READS_TAGS = test_rules.template('{{ range service "web" }}{{ .Tags }}{{ end }}')
_NO_RETRY = "reschedule {\nattempts = 0\nunlimited = false\n}"
_ONE_RETRY = 'reschedule {\nattempts = 1\ninterval = "1h"\nunlimited = false\n}'
_CANARY = "update { canary = 1 }"
_SPENT = {"RescheduleTracker": {"Events": [{"RescheduleTime": states.NOW * states.SECOND}]}}
_AWAITS_PROMOTION = [states.shop(image, count=1, inside=f"{_CANARY}\n{STICKY}") for image in (1, 2)]
_RUNNING_CANARY = states.allocation(0, 1, DeploymentStatus={"Healthy": True, "Canary": True})
_ZONED = [fit.node(0), fit.node(1, Meta={"zone": "a"})]

_NEW_JOBS = [
    *(text for text, _ in (test_addresses.ERRORS | test_addresses.WARNINGS).values()),
    *(text for text, _ in test_variables.CASES.values()),
    templated(template("{{ $labels.job }}")),
    templated(template("no sign", "env = true")),
    templated(template("a", to="${NOMAD_TASK_DIR}/")),
    templated(template("a", to="x") + template("b", to="x/y")),
    templated(template("a", to="../out")),
    templated(template("a = $${NOMAD_TASK_DIR}")),
    templated(template(_SECRET)),
    templated("vault { allow_token_expiration = true }\n" + template(_SECRET)),
    templated('kill_signal = "SIGSTP"'),
    templated("logs { enabled = false }"),
    templated("", top='type = "batch"\nperiodic { cron = "* */10 * * * * *" }'),
    fit.job(fit.group(config="forcepull = true")),
    fit.job(fit.group(config='restart = "always"')),
    fit.job(fit.group(config='network_mode = "host"', more=_BRIDGE)),
    test_upgrades.job(task=template("a", to="local/a.yml"), config='volumes = ["local/b.yml:/a"]'),
    test_upgrades.job(task=template("a", to="local/run"), config='entrypoint = ["/local/run"]'),
    nomad_checks.SHADOWED,
    *(text for text, found in test_transparent_proxy.CASES.values() if found),
    *(text for text, found in test_gateways.REFUSALS.values() if found),
]
_UPDATES = [
    *route_edits.UPDATES,
    *((case.before, case.job) for case in ports.CASES.values() if case.words),
    *(case[:2] for case in (*test_rules.CASES.values(), *test_data.CASES.values()) if case[1]),
    *(edit.jobs() for edit in (nomad_checks.REQUESTS | nomad_checks.WATCHES).values()),
    (web(proxy=DB, task=_LITERAL), web(proxy=MOVED_DB, task=_LITERAL)),
    (web(proxy=DB, task=_LITERAL), web(NEW_IMAGE, proxy=MOVED_DB, task=_LITERAL)),
    (WEB, web(NEW_IMAGE, ("count = 4", "count = 1"))),
    (WEB, web(NEW_IMAGE, ("count = 4", "count = 2"), group="update { max_parallel = 0 }")),
    (WEB, web(NEW_IMAGE, group='update { stagger = "2m" }')),
    (WEB, web(('["dc1"]', '["dc1", "dc2"]'), group="restart { attempts = 1 }")),
    (web(group=STICKY), web(('["dc1"]', '["dc*"]'), group=STICKY, task='kill_timeout = "9s"')),
    (WEB, web(task=_READS_TAGS)),
    (None, test_gateways.edge("http"), {"consul": test_gateways.knowing(test_gateways.TCP)}),
    (web(task=_READS_TAGS), web(("blue", "red"), task=_READS_TAGS)),
    (
        None,
        _of_two(
            mesh.job("a", mesh.meshed("web", "catalgo")), mesh.job("b", mesh.meshed("catalog"))
        ),
    ),
    *(
        (*BUGS[issue].jobs, {"target": Target(nomad_version=BUGS[issue].affected)})
        for issue in (9360, 25373, 26662, 16826)
    ),
    _on_nodes(fit.group(), fit.group(image="app:2", more=_CANARY), 300),
    _on_nodes(fit.group(), fit.group(count=3), 600),
    _on_nodes(fit.group(), fit.group(count=2, memory=128), 256),
    _on_nodes(fit.group(more=_PORT), fit.group(count=2, more=_PORT), 1000, port=80),
    (None, fit.job(fit.group(config='args = ["${meta.zone}"]')), {"cluster": fit.cluster(_ZONED)}),
    (
        None,
        fit.job(fit.group(), more='namespace = "prd"'),
        {"cluster": fit.cluster([fit.node(0)], namespaces=[{"Name": "prod"}])},
    ),
    _unsettled(
        states.shop(2),
        [states.shop(1), states.shop(2)],
        [states.allocation(0, 1), states.allocation(1), states.allocation(2)],
        states.deployment(1, "failed"),
    ),
    _unsettled(
        _AWAITS_PROMOTION[1],
        _AWAITS_PROMOTION,
        [states.allocation(0), _RUNNING_CANARY],
        states.deployment(1, canaries=[_RUNNING_CANARY["ID"]]),
    ),
    *(
        _unsettled(text, [text], [states.allocation(0), states.failed(1, ago=60, **_SPENT)])
        for text in (states.shop(count=2, inside=policy) for policy in (_NO_RETRY, _ONE_RETRY))
    ),
    _unsettled(
        states.shop(2, count=2, inside=_CANARY + "\n" + _NO_RETRY),
        [states.shop(1, count=2, inside=_CANARY + "\n" + _NO_RETRY)],
        [states.failed(0, ago=60), states.failed(1, ago=60)],
    ),
    *(
        (test_upgrades.stored(text, old), text, {"target": Target(upgrade_from=old)})
        for text, old in (
            (test_upgrades.job(task=test_upgrades.READS_CONSUL), "1.9.7"),
            (test_upgrades.job('type = "system"', "count = 0"), "1.7.7"),
        )
    ),
    (
        test_upgrades.stored(test_upgrades.SHARES_PROCESSES, "1.11.3"),
        test_upgrades.SHARES_PROCESSES,
        {"target": Target(nomad_version="2.0.4", upgrade_from="1.11.3")},
    ),
]


@functools.cache
def plain_scenes():
    """Each job is typed, so that a finding's path leads to its field."""
    typed = functools.cache(lambda text: text and parse(text).job)
    rows = [*_UPDATES, *((None, text) for text in _NEW_JOBS)]
    return [Scene(typed(old), typed(new), dict(*more)) for old, new, *more in rows]


def _sticky_disk(job, group, _):
    group.ephemeral_disk.sticky = True


def _canary(job, group, _):
    group.update.canary = 1


def _canary_of_the_job(job, group, automatic):
    job.update.canary, job.update.auto_promote = 1, automatic


def _no_limit(job, group, by_count):
    if not group.update.HasField("max_parallel"):
        group.update.max_parallel = max(group.count, 1) if by_count else 0


def _static_port(job, group, _):
    (group.networks[0] if group.networks else group.networks.add()).ports.add(
        label="fixed", static=7
    )


def _host_volume(job, group, is_sticky):
    group.volumes["kept"].MergeFrom(
        type(group.volumes["kept"])(type="host", source="kept", sticky=is_sticky)
    )


def _database_beside_it(job, group, automatic):
    other = job.groups.add(name="store")
    other.ephemeral_disk.sticky = True
    other.update.canary, other.update.auto_promote = 1, automatic
    other.tasks.add(name="store", driver="docker").config["image"].string_value = "store:1"


def _system_job(job, group, _):
    job.type = "system"
    for one in job.groups:
        one.ClearField("count")


_SURROUNDINGS = (
    *(_sticky_disk, _canary, _canary_of_the_job, _no_limit),
    *(_static_port, _host_volume, _database_beside_it, _system_job),
)


def surrounded(scene, rng):
    """The scene with the same few settings added to both jobs. None if its jobs must stay."""
    if scene.options or (scene.before and scene.before.status) or scene.after.type:
        return None
    chosen = [(one, rng.random() < 0.5) for one in rng.sample(_SURROUNDINGS, rng.randint(1, 4))]
    before, after = copy.deepcopy(scene.before), copy.deepcopy(scene.after)
    for job in filter(None, (before, after)):
        for add, variant in chosen:
            add(job, job.groups[0], variant)
    return Scene(before, after, {})
