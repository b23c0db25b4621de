"""The rules for how a task reaches Consul, Vault and its secrets, and proves who it is."""

import re

from meshplan.v1.common_pb2 import Identity
from meshplan.v1.group_pb2 import Group
from meshplan.v1.task_pb2 import Secret, Task
from meshplan_server.nomad.versions import Trait
from meshplan_server.schema.paths import Path
from meshplan_server.validation.report import (
    CONFLICT,
    DUPLICATE,
    INVALID,
    MISSING,
    NOT_ALLOWED,
    NameRule,
    Report,
    named,
)

_CHANGE_MODES = ("restart", "noop", "signal")
_SECRET_NAME = NameRule(re.compile(r"[A-Za-z0-9_]{1,128}"), "1 to 128 letters, digits and _")
_BUILT_IN_PROVIDERS = ("nomad", "vault")
_NAME_A_SIGNAL = 'name one, such as "SIGHUP"'


def check_cluster(report: Report, product: str, cluster: str, at: Path) -> None:
    if cluster not in ("default", ""):
        report.needs_enterprise(at.child("cluster"), f"a {product} cluster other than the default")
        report.name(at.child("cluster"), f"a {product} cluster", cluster)


def check_access(report: Report, group: Group, task: Task, at: Path) -> None:
    check_cluster(report, "Consul", task.consul.cluster, at.child("consul"))
    own, shared = task.consul.partition, group.consul.partition
    if own and shared and own != shared:
        cause = f"the task's partition is {named(own)}, and its group's is {named(shared)}"
        report.error(CONFLICT, at.child("consul", "partition"), cause, "remove the task's")
    if task.HasField("vault"):
        _check_vault(report, task, at.child("vault"))
    _check_secrets(report, task, at)


def _check_vault(report: Report, task: Task, at: Path) -> None:
    vault = task.vault
    report.one_of(at, "change_mode", vault.change_mode, _CHANGE_MODES)
    if vault.change_mode == "signal" and not vault.change_signal:
        report.missing(at, "change_signal", "the vault block", _NAME_A_SIGNAL)
    check_cluster(report, "Vault", vault.cluster, at)
    takes_policies = report.has(Trait.VAULT_POLICIES)
    # Before that, only a server that asks submitters for a Vault token looked at the namespace.
    if vault.namespace and not takes_policies:
        report.needs_enterprise(at.child("namespace"), "a Vault namespace")
    for index, policy in enumerate(vault.policies):
        if policy == "root":
            cause = "a task cannot have Vault's root policy"
            report.error(INVALID, at.child("policies", index), cause, "name a narrower policy")

    identity = f"vault_{vault.cluster}"
    if any(own.name == identity for own in task.identities):
        return
    add_identity = f"add an identity {named(identity)}, or give the target a default one for Vault"
    if vault.cluster not in ("default", ""):
        cause = f"the task has no identity for Vault cluster {named(vault.cluster)}"
        report.error(MISSING, at.child("cluster"), cause, add_identity)
    elif takes_policies and not vault.policies:
        fix = "list the task's policies"
        fix += f", {add_identity}" if report.has(Trait.NAMED_IDENTITIES) else ""
        report.missing(at, "policies", "the vault block", fix)


def _check_secrets(report: Report, task: Task, at: Path) -> None:
    first_at: dict[str, Path] = {}
    for index, secret in enumerate(task.secrets):
        here = at.child("secrets", index)
        source = report.admitted.provenance(here).written_at
        if secret.name not in first_at:
            first_at[secret.name] = source
        elif first_at[secret.name] == source:
            cause = (
                "Nomad doubles a task's secrets if its group has some too, and then refuses them"
            )
            report.error(DUPLICATE, here, cause, "declare the group's secrets in its tasks")
        else:
            cause = f"there is already a secret {named(secret.name)}"
            report.error(DUPLICATE, here, cause, "rename one of the two")
        _check_secret(report, task, secret, here)


def _check_secret(report: Report, task: Task, secret: Secret, at: Path) -> None:
    report.name(at.child("name"), "a secret", secret.name, _SECRET_NAME)
    for field in ("provider", "path"):
        if not getattr(secret, field):
            report.missing(at, field, "the secret")
    if secret.provider == "vault" and not task.HasField("vault"):
        cause = f"the secret comes from Vault, but task {named(task.name)} has no vault block"
        report.error(MISSING, at.child("provider"), cause, "add vault {} to the task")
    refused, taken = (
        ("env", "config") if secret.provider in _BUILT_IN_PROVIDERS else ("config", "env")
    )
    if getattr(secret, refused):
        cause = f"provider {named(secret.provider)} takes no {refused} block"
        report.error(NOT_ALLOWED, at.child(refused), cause, f"give its settings in {taken}")


def check_identities(report: Report, task: Task, at: Path) -> None:
    if task.HasField("identity") and report.has(Trait.CHECKS_DEFAULT_IDENTITY):
        _check_identity(report, task.identity, at.child("identity"))
    for index, identity in enumerate(task.identities):
        here = at.child("identities", index)
        if identity.name == "default":
            cause = "the task already has a default identity"
            report.error(DUPLICATE, here, cause, "give this one a name")
        _check_identity(report, identity, here)


def _check_identity(report: Report, identity: Identity, at: Path) -> None:
    if identity.name != "default":  # whose audience is the server's to set
        report.name(at.child("name"), "an identity", identity.name)
        if not all(identity.aud):
            report.error(INVALID, at.child("aud"), "an audience is empty", "name it, or remove it")
    expires = report.lasts(at, "ttl", identity.ttl) > 0
    if expires and identity.name == "default":
        cause = "the default identity cannot expire"
        report.error(NOT_ALLOWED, at.child("ttl"), cause, "remove ttl, or name the identity")
    mode = identity.change_mode
    if mode:
        report.one_of(at, "change_mode", mode, _CHANGE_MODES)
    if mode == "signal" and not identity.change_signal:
        report.missing(at, "change_signal", "the identity", _NAME_A_SIGNAL)
    elif mode != "signal" and identity.change_signal:
        cause = 'change_signal is set, but change_mode is not "signal"'
        report.error(CONFLICT, at.child("change_signal"), cause, "remove it, or change the mode")
    if identity.filepath and not identity.file:
        cause = "filepath is set, but the identity is not written to a file"
        report.error(CONFLICT, at.child("filepath"), cause, "set file = true")


def check_service_identity(report: Report, identity: Identity, at: Path) -> None:
    if not identity.aud:
        report.missing(at, "aud", "the service's identity", 'set it, as in aud = ["consul.io"]')
    if not identity.name:
        fix = "set name: Nomad makes one up only for a Consul service"
        report.missing(at, "name", "the service's identity", fix)
