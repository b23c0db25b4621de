"""Rules about the variables, keys and secrets that a task reads from its cluster."""

from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan_server.findings import inputs
from meshplan_server.findings.rules import Concern, rule
from meshplan_server.task_start.group import GroupStart
from meshplan_server.task_start.lookup_slips import unusable_secret_paths
from meshplan_server.task_start.lookups import Harm, Trouble


def _of_harm(group: GroupStart, harm: Harm) -> Iterator[Concern]:
    troubles = (one for one in group.lookup_outcomes if isinstance(one, Trouble))
    return (Concern.of(one.fault) for one in troubles if one.harm is harm)


@rule(
    "vault-login-fails", SEVERITY_ERROR, SEVERITY_WARNING, inputs=[inputs.lookups], does_harm=True
)
def vault_login_fails(group: GroupStart) -> Iterator[Concern]:
    """A task cannot log in to Vault, so it fails before it starts.

    The role in its `vault` block, or the default one, does not exist, or is bound to claims or to
    an audience that the task's identity does not have. It is a warning for a group of count 0.
    """
    return _of_harm(group, Harm.NO_LOGIN)


@rule("lookup-fails", SEVERITY_ERROR, SEVERITY_WARNING, inputs=[inputs.lookups], does_harm=True)
def lookup_fails(group: GroupStart) -> Iterator[Concern]:
    """A template or a `secret` block reads what the task will not get, so the task never starts.

    - The variable, key, secret, engine or datacenter does not exist, or the secret is deleted.
    - No policy lets the task's identity read it.
    - A KV v2 secret lacks a field, and the template fails without that field.
    - A `secret` block reads a KV v2 secret that has a field with a name such as `db-user`.
    - The path of a `secret` block is not valid, or has `${...}` in it. This needs no cluster.

    Without a canary the old allocation is stopped first, and is gone while its successor waits. It
    is a warning if a prestart task may write the item, and for a group of count 0.
    """
    yield from map(Concern.of, unusable_secret_paths(group.side))
    yield from _of_harm(group, Harm.NO_START)


@rule("lookup-gives-nothing", SEVERITY_WARNING, inputs=[inputs.lookups])
def lookup_gives_nothing(group: GroupStart) -> Iterator[Concern]:
    """A task starts, but without a value that its author meant it to have.

    - A KV v2 secret lacks the field, has been destroyed, or is read as if it were KV v1. A template
      then writes `<no value>`, and `${secret...}` stays as it is written. A field that the template
      tests or gives a default is not reported.
    - `nomadVarList` is given a prefix whose variables the task may not list.
    """
    return _of_harm(group, Harm.WRONG_TEXT)
