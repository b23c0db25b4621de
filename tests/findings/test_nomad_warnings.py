"""Whatever `nomad job plan` warns of is said too. The real tests put the same jobs to Nomad."""

import pytest

from meshplan.v1.diagnostic_pb2 import SEVERITY_INFO, SEVERITY_WARNING
from meshplan.v1.input_pb2 import Target
from tests.fit.clusters import cluster, group, job, node
from tests.support import parse, plan, replace_once


def in_task(block, **of_the_group):
    return replace_once(job(group(**of_the_group)), "config {", f"{block}\nconfig {{")


def identity(*settings, name="aws"):
    return "\n".join(("identity {", f'name = "{name}"' if name else "", *settings, "}"))


def service(*settings):
    return f'service {{\nname = "web"\n{identity(*settings, name="")}\n}}'


def schedule(setting):
    return job(group(), group("second"), kind="batch", more=f"periodic {{ {setting} }}")


AUD, TTL, ENV = 'aud = ["a"]', 'ttl = "1h"', "env = true"
THREE_AT_ONCE = "update { max_parallel = 3 }"
TEMPLATE = 'template {\ndata = "a"\ndestination = "local/a"\n%s\n}'
FOR_VAULT = identity(AUD, TTL, name="vault_default")
# By a word of the message: a job of which Nomad warns, and the same job once the fix is followed.
WARNED_AND_MENDED = {
    "`cron`": (schedule('cron = "@daily"'), schedule('crons = ["@daily"]')),
    "max_parallel": (
        job(group(count=2), more=THREE_AT_ONCE),
        job(group(count=2), more="update { max_parallel = 1 }"),
    ),
    "all its allocations": (job(group(count=2, more=THREE_AT_ONCE)), job(group(count=2))),
    "mbits": (job(group(more="network { mbits = 5 }")), job(group(more="network {}"))),
    "iops": (job(group(resources="iops = 5")), job(group())),
    "own network": (job(group(resources="network {}")), job(group(more="network {}"))),
    "vault_grace": (in_task(TEMPLATE % 'vault_grace = "5s"'), in_task(TEMPLATE % "")),
    "no aud": (in_task(identity(TTL)), in_task(identity(AUD, TTL))),
    "more than one": (in_task(identity('aud = ["a", "b"]', TTL)), in_task(identity(AUD, TTL))),
    "no ttl": (in_task(identity(AUD)), in_task(identity(AUD, TTL))),
    "first token": (
        in_task(identity(AUD, TTL, ENV)),
        in_task(identity(AUD, TTL, ENV, 'change_mode = "restart"')),
    ),
    "no vault block": (in_task(FOR_VAULT), in_task(FOR_VAULT, more="vault {}")),
    'service "web" has no ttl': (job(group(more=service(AUD))), job(group(more=service(AUD, TTL)))),
    '"web" has no ttl, and': (in_task(service(AUD)), in_task(service(AUD, TTL))),
}
NEAR_MISSES = [
    job(group(count=1, more=THREE_AT_ONCE)),
    job(group(count=3, more=THREE_AT_ONCE)),
    in_task(identity(ENV, name="")),
    in_task(identity(ENV, name="default")),
]


def warnings(text, version=""):
    return [one.message for one in parse(text, version).findings if one.code == "nomad-warns"]


@pytest.mark.parametrize("word", WARNED_AND_MENDED)
def test_a_warning_of_nomads_is_said_once_and_ends_with_its_fix(word):
    warned, mended = WARNED_AND_MENDED[word]
    assert [word in message for message in warnings(warned)] == [True]
    assert not warnings(mended)


@pytest.mark.parametrize("text", NEAR_MISSES)
def test_nothing_is_said_where_nomad_is_silent(text):
    assert not warnings(text)


def test_cron_is_not_deprecated_in_a_release_that_has_nothing_else():
    text = schedule('cron = "@daily"')
    assert (len(warnings(text, "1.6.1")), len(warnings(text, "1.6.2"))) == (0, 1)


def bursting(most=512, more="", **of_the_task):
    return job(group(resources=f"memory_max = {most}", **of_the_task), more=more)


def ignored(findings):
    return [one.severity for one in findings if one.code == "memory-max-ignored"]


@pytest.mark.parametrize(
    ("is_enabled", "text", "version", "expected"),
    [
        (False, bursting(), "", [SEVERITY_WARNING]),
        (False, bursting(-1), "", [SEVERITY_WARNING]),
        (False, bursting(256), "", [SEVERITY_INFO]),
        (False, bursting(more='node_pool = "a"'), "", [SEVERITY_WARNING]),
        (False, bursting(more='node_pool = "a"'), "1.11.3+ent", []),
        (False, job(group()), "", []),
        (True, bursting(), "", []),
        (None, bursting(), "", []),
    ],
)
def test_memory_max_needs_oversubscription(is_enabled, text, version, expected):
    scheduler = {} if is_enabled is None else {"MemoryOversubscriptionEnabled": is_enabled}
    given, target = cluster([node(0)], scheduler=scheduler), Target(nomad_version=version)
    assert ignored(plan(None, text, cluster=given, target=target).findings) == expected


def test_a_memory_max_that_was_always_ignored_is_not_from_this_change():
    given = cluster([node(0)], scheduler={"MemoryOversubscriptionEnabled": False})
    reply = plan(bursting(), bursting(image="app:2"), cluster=given)
    assert (ignored(reply.findings), ignored(reply.preexisting)) == ([], [SEVERITY_WARNING])
