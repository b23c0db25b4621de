"""Spells the `nomad` commands of fixes and runbooks. It does not weigh them."""

from meshplan.v1.job_pb2 import Job
from meshplan.v1.plan_pb2 import JobSummary
from meshplan_server.base.shell import word
from meshplan_server.base.text import quote
from meshplan_server.nomad.target import Target
from meshplan_server.nomad.versions import Trait


def scope(job: Job | JobSummary) -> str:
    """The flags that say where the job is. Without them, NOMAD_NAMESPACE would choose."""
    namespace = f"-namespace={word(job.namespace)}"
    return namespace if job.region == "global" else f"{namespace} -region={word(job.region)}"


def on_job(verb: str, job: Job | JobSummary, *flags: str) -> str:
    # An ID that starts with a dash would be read as a flag.
    last = ["--", job.id] if job.id.startswith("-") else [job.id]
    return " ".join([f"nomad job {verb}", scope(job), *map(word, [*flags, *last])])


def on_deployment(verb: str, job: Job, deployment_id: str) -> str:
    return f"nomad deployment {verb} {scope(job)} {word(deployment_id)}"


def resume(job: Job, deployment_id: str) -> str:
    return on_deployment("resume -detach", job, deployment_id)


def on_an_allocation(job: Job, *, replace: bool) -> str:
    """The command that replaces or restarts one allocation, without that allocation's ID."""
    return f"nomad alloc {'stop' if replace else 'restart'} {scope(job)}"


def on_group(job: Job, group: str, target: Target, *, replace: bool) -> str:
    """The command that replaces or restarts a group's allocations. Empty if the target has none."""
    if target.has(Trait.JOB_RESTART_COMMAND):
        # Without -on-error the command refuses to run anywhere but at a terminal.
        flags = ["-on-error=fail", "-group", group]
        return on_job("restart", job, *(["-reschedule", *flags] if replace else flags))
    if not target.version.within(Trait.JOB_ALLOCS_COMMAND.releases):
        return ""
    running = f'and (eq .TaskGroup {quote(group)}) (eq .ClientStatus "running")'
    template = "{{range .}}{{if " + running + "}}{{println .ID}}{{end}}{{end}}"
    listing = on_job("allocs", job, "-t", template)
    return f"{listing} | xargs -n 1 {on_an_allocation(job, replace=replace)}"
