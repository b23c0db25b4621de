"""Rules about settings that the target ignores or caps. They read only what the author wrote."""

from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_INFO, SEVERITY_WARNING
from meshplan.v1.plan_pb2 import ORIGIN_DEFAULT
from meshplan.v1.task_pb2 import Task
from meshplan_server.admission import AdmittedJob
from meshplan_server.base.text import quote
from meshplan_server.findings.rules import At, Concern, Fix, rule
from meshplan_server.nomad.versions import Trait
from meshplan_server.schema import durations
from meshplan_server.schema.paths import ROOT, Path, is_set
from meshplan_server.task_start.group import GroupStart, TaskStart

_DEFAULT_MAX_KILL_TIMEOUT = 30 * durations.SECOND
_EVERY_VALUE = ("*", "?", "*/1", "0/1", "0-59")
_DEFAULT_AUDIENCE = "nomadproject.io"


@rule("ignored-setting", SEVERITY_WARNING, SEVERITY_INFO)
def ignored_setting(group: GroupStart) -> Iterator[Concern]:
    """Nomad accepts a setting, and then ignores it.

    - `vault.policies` does nothing from Nomad 1.10, nor before that in a task with its own Vault
      identity. The token gets the policies of its Vault role.
    - `logs.enabled = false` does nothing, except in Nomad 1.5.4.
    - `aud` on a task's default identity is overwritten.
    - `resources.disk` and `network.device` do nothing. These two are information.

    If no Nomad version is given, a setting that some releases still read is information. Leftovers
    from which nobody expects anything, such as `mbits`, are left to `nomad-warns`.
    """
    yield from _vault_policies(group)
    written = group.at.read(group.side.admitted.written.job)
    for index, task in enumerate(written.tasks):
        yield from _in_task(group, task, group.at.child("tasks", index))
    for index, network in enumerate(written.networks):
        if network.device:
            fix = Fix("remove it; a port chooses its interface with host_network")
            at = At(group.at.child("networks", index, "device"))
            yield Concern(at, "Nomad ignores the device of a network", fix, severity=SEVERITY_INFO)


def _vault_policies(group: GroupStart) -> Iterator[Concern]:
    admitted = group.side.admitted
    for one in group.tasks:
        if not one.task.HasField("vault"):
            continue
        has_own_identity = _has_own_vault_identity(admitted, one)
        if not group.target.has(Trait.VAULT_POLICIES):
            if admitted.is_from_an_older_release:  # on which they still counted
                continue
            why = "Nomad 1.10 and later ignore them"
        elif has_own_identity:
            why = "Nomad ignores them in a task with a Vault identity"
        else:
            continue
        origin, at = admitted.provenance(one.at.child("vault", "policies"))
        if origin == ORIGIN_DEFAULT or at[-1] != "policies":
            continue
        # Vault gives a token its default policy unasked.
        if not (policies := sorted(set(at.read(admitted.written.job)) - {"default"})):
            continue
        owner = f" of task {quote(one.task.name)}" if at.task else ""
        message = f"the Vault policies {', '.join(map(quote, policies))}{owner} do nothing: {why}"
        detail = "the token has the policies of its Vault role, whatever this list says"
        if role := one.task.vault.role:
            fix = Fix(f"make sure that role {quote(role)} grants them, and remove the list")
        else:
            fix = Fix("grant them to a role of Vault's JWT auth method, and name it in vault.role")
        severity = 0 if has_own_identity else group.target.severity_of_a_release_difference
        yield Concern(At(at), message, fix, [detail], severity)


def _has_own_vault_identity(admitted: AdmittedJob, one: TaskStart) -> bool:
    """The servers' default identity does not count: that they have one is often only assumed."""
    if not is_set(admitted.written.job, one.at):
        return False
    name = f"vault_{one.task.vault.cluster}"
    return any(identity.name == name for identity in one.at.read(admitted.written.job).identities)


def _in_task(group: GroupStart, task: Task, at: Path) -> Iterator[Concern]:
    if task.resources.disk:
        message = f"Nomad ignores the disk in the resources of task {quote(task.name)}"
        fix = Fix("remove it; the group's ephemeral_disk reserves the space")
        yield Concern(At(at.child("resources", "disk")), message, fix, severity=SEVERITY_INFO)
    logs = task.logs
    is_superseded = logs.HasField("enabled") and not group.target.lacks_field("Logs.disabled")
    if is_superseded and not logs.enabled and not logs.disabled:
        message = f"Nomad ignores logs.enabled, and still keeps the logs of task {quote(task.name)}"
        fix, severity = Fix("write disabled = true"), group.target.severity_of_a_release_difference
        yield Concern(At(at.child("logs", "enabled")), message, fix, severity=severity)
    if not group.target.has(Trait.NAMED_IDENTITIES):
        return
    named = ((one, ("identities", index)) for index, one in enumerate(task.identities))
    for identity, steps in ((task.identity, ("identity",)), *named):
        if identity.name in ("", "default") and any(a != _DEFAULT_AUDIENCE for a in identity.aud):
            message = f"Nomad overwrites the aud of the default identity of task {quote(task.name)}"
            fix = Fix("add an identity with a name of its own for that audience")
            yield Concern(At(at.child(*steps, "aud")), message, fix)


@rule("kill-timeout-capped", SEVERITY_INFO)
def kill_timeout_capped(group: GroupStart) -> Iterator[Concern]:
    """A `kill_timeout` is above the 30s at which a client caps it by default.

    The task is killed after 30s, unless `max_kill_timeout` is raised in the client's own settings.
    Those cannot be seen from here, so it is information.
    """
    for one in group.tasks:
        timeout = one.task.kill_timeout
        if durations.nanoseconds(timeout) > _DEFAULT_MAX_KILL_TIMEOUT:
            message = (
                f"task {quote(one.task.name)} has a kill_timeout of {durations.text(timeout)},"
                " and a client kills it after 30s by default"
            )
            fix = Fix("make sure that the clients' max_kill_timeout is at least as long")
            yield Concern(At(one.at.child("kill_timeout")), message, fix)


@rule("cron-every-second", SEVERITY_WARNING)
def cron_every_second(group: GroupStart) -> Iterator[Concern]:
    """A schedule has seven fields, so its first is seconds, and it matches every one of them.

    `* */10 * * * * *` launches the job 60 times in every tenth minute. A schedule that picks its
    seconds, such as `*/15 * * * * * *`, is taken to mean it.
    """
    periodic, at = group.job.periodic, ROOT.child("periodic")
    if not periodic.enabled:
        return
    schedules = [(at.child("crons", index), text) for index, text in enumerate(periodic.crons)]
    for path, schedule in ((at.child("cron"), periodic.cron), *schedules):
        fields = schedule.split()
        if len(fields) >= 7 and fields[0] in _EVERY_VALUE:
            message = f"schedule {quote(schedule)} is due 60 times in each minute that it matches"
            details = ["the first of seven fields is seconds"]
            if periodic.prohibit_overlap:
                details.append("prohibit_overlap only waits for each run to end before the next")
            fix = Fix("for one launch in each such minute, make the first field 0")
            yield Concern(At(path), message, fix, details)
