"""Rules about what becomes of a repository's jobs as wholes."""

from collections import defaultdict
from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan_server.base.advice import STOP_THE_OLD_JOB
from meshplan_server.base.text import quote
from meshplan_server.callers.graph import Mesh
from meshplan_server.callers.model import JobKey, Site
from meshplan_server.findings.mesh_words import stakes_of_jobs
from meshplan_server.findings.remedies import commands, costs
from meshplan_server.findings.rules import Concern, Fix, rule


@rule("job-left-running", SEVERITY_WARNING)
def job_left_running(mesh: Mesh) -> Iterator[Concern]:
    """A job moves to another namespace or region, and the old one runs on until it is stopped.

    To Nomad these are two jobs. Submitting the file starts the new one and leaves the old one as it
    is, with its ports, volumes and services, although no file describes it any more.
    """
    gone: dict[str, list[JobKey]] = defaultdict(list)
    for key, member in mesh.members.items():
        runs = member.before and not member.before.is_stopped
        if runs and not member.after and not member.is_terraforms:
            gone[key.id].append(key)
    for new, member in mesh.members.items():
        if member.after and not member.before and gone[new.id]:
            old = gone[new.id].pop(0)
            if old.namespace == new.namespace and "global" in (old.region, new.region):
                continue  # that is whichever region the job is submitted in
            part = "namespace" if old.namespace != new.namespace else "region"
            was, now = (quote(getattr(key, part)) for key in (old, new))
            fix = f"{STOP_THE_OLD_JOB} `{commands.on_job('stop', mesh.members[old].summary)}`"
            yield Concern(
                Site(new, "", b"", b""),
                f"job {quote(new.id)} moves from {part} {was} to {now}, and submitting it leaves"
                f" the one in {was} running",
                Fix(costs.weighed(fix, stakes_of_jobs(mesh, [old]))),
                [f"a job in another {part} is another job, with allocations of its own"],
                related_jobs=[old],
            )
