"""Rules about a sound job that one cluster refuses or holds back, whatever room its nodes have."""

from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan.v1.plan_pb2 import ORIGIN_INJECTED
from meshplan_server.base.text import quote
from meshplan_server.cluster import capabilities
from meshplan_server.cluster.capabilities import Use
from meshplan_server.findings import inputs
from meshplan_server.findings.rules import At, Concern, Fix, rule
from meshplan_server.nomad.job_types import launches_children
from meshplan_server.nomad.versions import Trait
from meshplan_server.plan import JobUpdate
from meshplan_server.schema.paths import ROOT, Path

_SET_CONFIG = "nomad operator scheduler set-config"
END_THE_PAUSE = Fix(
    f"once the reason for the pause is gone, run `{_SET_CONFIG} -pause-eval-broker=false`"
)


@rule("namespace-forbids", SEVERITY_ERROR, SEVERITY_WARNING, inputs=[inputs.namespace])
def namespace_forbids(update: JobUpdate) -> Iterator[Concern]:
    """The job's namespace does not allow one of its drivers or network modes, so Nomad refuses it.

    The namespace's `capabilities` disable it, or enable only others. The proxies that Nomad adds
    count as tasks, and a `network` block with no mode counts as `host`. A job that already runs is
    not stopped, but cannot be submitted again. It is a warning if the job does not change.
    """
    job, namespace = update.desired, (update.cluster.namespaces or {}).get(update.job.namespace)
    if not (job and namespace and namespace.capabilities):
        return
    first_uses: dict[tuple[str, str], Use] = {}
    for use in capabilities.used_by(job):
        if not _is_made_up(update, use.at):
            first_uses.setdefault((use.kind, use.name), use)
    for use in first_uses.values():
        if not (setting := capabilities.forbidding_list(namespace.capabilities, use)):
            continue
        noun = "driver" if use.kind == "task_drivers" else "network mode"
        is_listed = setting.startswith("disabled")
        message = (
            f"namespace {quote(job.namespace)} does not allow {noun} {quote(use.name)}, so Nomad"
            " refuses the job"
        )
        details = [f"it is {'in' if is_listed else 'not in'} the namespace's {setting}"]
        edit = f"use another {noun}"
        if use.at.task and _is_injected(update, use.at.task):
            details.append(f"Nomad adds task {quote(use.at.task.read(job).name)} with that driver")
            edit = "give the proxy another driver in sidecar_task"
        fix = Fix(f"{edit}, or allow this one with `nomad namespace apply`")
        yield Concern(At(use.at), message, fix, details, _severity_of_a_refusal(update))


@rule("vault-not-enabled", SEVERITY_ERROR, SEVERITY_WARNING, inputs=[inputs.server_limits])
def vault_not_enabled(update: JobUpdate) -> Iterator[Concern]:
    """A task has a `vault` block, and Nomad's servers do not use Vault, so they refuse the job.

    A live plan learns that from the agent that it asks, if that is a server of the job's region. It
    is a warning if the job does not change.
    """
    if not (update.target.vault_disabled and update.desired):
        return
    for index, group in enumerate(update.desired.groups):
        for position, task in enumerate(group.tasks):
            if task.HasField("vault"):
                yield Concern(
                    At(ROOT.child("groups", index, "tasks", position, "vault")),
                    f"task {quote(task.name)} uses Vault, which Nomad's servers have not enabled,"
                    " so they refuse the job",
                    Fix("set enabled = true in the servers' vault block, or do without Vault"),
                    severity=_severity_of_a_refusal(update),
                )
                return


@rule("jobs-rejected", SEVERITY_WARNING, SEVERITY_ERROR, inputs=[inputs.scheduler])
def jobs_rejected(update: JobUpdate) -> Iterator[Concern]:
    """The scheduler is set to reject jobs, so only a management token can submit this one.

    `RejectJobRegistration` sheds load during an incident, and `nomad job plan` does not mention it.
    It is a warning, since meshplan does not know which token deploys. On a cluster without ACLs the
    setting does nothing from Nomad 1.7. Before that it refuses every job there, which is an error.
    """
    cluster, scheduler = update.cluster, update.cluster.scheduler
    if not (scheduler and scheduler.reject_job_registration and update.after and update.changes):
        return
    end_it = f"once the cluster has recovered, run `{_SET_CONFIG} -reject-job-registration=false`"
    if not cluster.acls_disabled:
        message = "the scheduler rejects every job that is not submitted with a management token"
        yield Concern(At(ROOT), message, Fix(f"use such a token; or {end_it}"))
    elif update.target.has(Trait.REJECTS_JOBS_WITHOUT_ACLS):
        message = "the scheduler rejects every job that is submitted"
        yield Concern(At(ROOT), message, Fix(end_it), severity=SEVERITY_ERROR)


@rule("scheduling-paused", SEVERITY_ERROR, SEVERITY_WARNING, inputs=[inputs.scheduler])
def scheduling_paused(update: JobUpdate) -> Iterator[Concern]:
    """The evaluation broker is paused, so Nomad stores the change and does nothing about it.

    No allocation is placed, updated or stopped until an operator ends the pause, although
    `nomad job plan` reports success. It is a warning for a periodic or parameterized job, since the
    pause may be over before its next launch, and for an unchanged job that lacks allocations.
    """
    scheduler, launches = update.cluster.scheduler, launches_children(update.job)
    if not (scheduler and scheduler.pause_eval_broker) or (launches and update.will_stop):
        return
    if not (update.changes or any(one.counts.place for one in update.groups)):
        return
    waiting = "no launch is placed" if launches else "no allocation is placed, updated or stopped"
    yield Concern(
        At(ROOT),
        f"scheduling is paused: {waiting} until the evaluation broker runs again",
        END_THE_PAUSE,
        severity=SEVERITY_WARNING if launches else _severity_of_a_refusal(update),
    )


def _severity_of_a_refusal(update: JobUpdate) -> int:
    return SEVERITY_ERROR if update.changes else SEVERITY_WARNING


def _is_made_up(update: JobUpdate, at: Path) -> bool:
    return bool(update.after and update.after.rests_on_a_stand_in(at))


def _is_injected(update: JobUpdate, at: Path) -> bool:
    return bool(update.after and update.after.provenance(at).origin == ORIGIN_INJECTED)
