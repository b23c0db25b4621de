"""Rules that give the warnings of `nomad job plan`, so that nobody needs to run that as well."""

from collections.abc import Iterator

from meshplan.v1.common_pb2 import Identity
from meshplan.v1.diagnostic_pb2 import SEVERITY_INFO, SEVERITY_WARNING
from meshplan.v1.group_pb2 import Group
from meshplan.v1.task_pb2 import Task
from meshplan_server.base.text import quote
from meshplan_server.findings.rules import At, Concern, Fix, rule
from meshplan_server.nomad.versions import Trait
from meshplan_server.schema.durations import nanoseconds
from meshplan_server.schema.paths import ROOT, Path
from meshplan_server.task_start.group import GroupStart

_REMOVE_IT = Fix("remove it")


@rule("memory-max-ignored", SEVERITY_WARNING, SEVERITY_INFO)
def memory_max_ignored(group: GroupStart) -> Iterator[Concern]:
    """A task sets `memory_max`, and the cluster does not allow memory oversubscription.

    The task's hard limit is then its `memory`, and it is killed when it uses more. It is reported
    only if the scheduler's settings were read, and not for a node pool of Nomad Enterprise, which
    can have its own. It is information if the two amounts are the same.
    """
    scheduler = group.cluster.scheduler if group.cluster else None
    if not scheduler or scheduler.memory_oversubscription_enabled is not False:
        return
    if group.target.enterprise and group.job.node_pool not in ("", "default", "all"):
        return
    for one in group.tasks:
        if (resources := one.task.resources).memory_max:
            yield Concern(
                At(one.at.child("resources", "memory_max")),
                f"the memory_max of task {quote(one.task.name)} is ignored, since the cluster does"
                " not allow memory oversubscription",
                Fix(
                    "run `nomad operator scheduler set-config -memory-oversubscription=true` first;"
                    " or remove it, and set memory to the most that the task needs"
                ),
                [f"the task is killed when it uses more than its memory of {resources.memory} MB"],
                SEVERITY_INFO if resources.memory_max == resources.memory else SEVERITY_WARNING,
            )


@rule("nomad-warns", SEVERITY_INFO)
def nomad_warns(group: GroupStart) -> Iterator[Concern]:
    """Nomad accepts the job, and prints a warning about it at each plan and each submission.

    - A deprecated setting: `cron`, `mbits`, `iops`, `vault_grace`, or a `network` in a task.
    - A `max_parallel` above the group's count, if that is more than one.
    - An identity with no `ttl`, without exactly one `aud`, or with `env` and no restart.
    - An identity for Vault in a task that has no `vault` block.

    None of these keeps the job from running, so they are information.
    """
    if group.job.periodic.cron and not group.target.lacks_field("Periodic.crons"):
        at = At(ROOT.child("periodic", "cron"))
        yield Concern(at, "Nomad warns that `cron` is deprecated", Fix("list it in crons"))
    name = quote(group.group.name)
    if 1 < group.group.count < group.group.update.max_parallel:
        yield Concern(
            At(group.at.child("update", "max_parallel")),
            f"Nomad warns that max_parallel is above the count of group {name}, so that an update"
            " replaces all its allocations at once",
            Fix("lower it to less than the count"),
        )
    written: Group = group.at.read(group.side.admitted.written.job)
    if written.networks and written.networks[0].mbits > 0:
        message = f"Nomad warns that the mbits of group {name} is deprecated"
        yield Concern(At(group.at.child("networks", 0, "mbits")), message, _REMOVE_IT)
    yield from _of_services(written, group.at)
    for index, task in enumerate(written.tasks):
        at_task = group.at.child("tasks", index)
        yield from _deprecated_in(task, at_task)
        if group.target.has(Trait.NAMED_IDENTITIES):
            has_vault = group.group.tasks[index].HasField("vault")
            yield from _of_identities(task, at_task, has_vault=has_vault)
            yield from _of_services(task, at_task)


def _deprecated_in(task: Task, at: Path) -> Iterator[Concern]:
    if task.resources.iops:
        message = f"Nomad warns that the iops of task {quote(task.name)} is deprecated"
        yield Concern(At(at.child("resources", "iops")), message, _REMOVE_IT)
    if task.resources.networks:
        message = f"Nomad warns that task {quote(task.name)} has its own network, a deprecated form"
        fix = Fix("declare its ports in the group's network block")
        yield Concern(At(at.child("resources", "networks", 0)), message, fix)
    for index, template in enumerate(task.templates):
        if nanoseconds(template.vault_grace):
            whose = f"template {quote(template.destination)}"
            message = f"Nomad warns that the vault_grace of {whose} is deprecated"
            yield Concern(At(at.child("templates", index, "vault_grace")), message, _REMOVE_IT)


def _of_identities(task: Task, at: Path, *, has_vault: bool) -> Iterator[Concern]:
    for index, identity in enumerate(task.identities):
        if identity.name in ("", "default"):
            continue
        whose = f"identity {quote(identity.name)} of task {quote(task.name)}"
        yield from _weaknesses(identity, whose, at.child("identities", index))
        if identity.name.startswith("vault_") and not has_vault:
            message = f"Nomad warns that {whose} is for Vault, and the task has no vault block"
            fix = Fix("add the block, or remove the identity")
            yield Concern(At(at.child("identities", index)), message, fix)


def _of_services(owner: Group | Task, at: Path) -> Iterator[Concern]:
    for index, service in enumerate(owner.services):
        if service.HasField("identity"):
            whose = f"the identity of service {quote(service.name)}"
            yield from _weaknesses(service.identity, whose, at.child("services", index, "identity"))


def _weaknesses(identity: Identity, whose: str, at: Path) -> Iterator[Concern]:
    for holds, weakness, fix in (
        (not identity.aud, "has no aud", "name in aud the one system that it is for"),
        (len(identity.aud) > 1, "has more than one aud", "give each system an identity of its own"),
        (not nanoseconds(identity.ttl), "has no ttl, and so never expires", "give it a ttl"),
        (
            identity.env and identity.change_mode != "restart",
            "may be renewed while the environment keeps its first token",
            'set change_mode = "restart", or read it from a file',
        ),
    ):
        if holds:
            yield Concern(At(at), f"Nomad warns that {whose} {weakness}", Fix(fix))
