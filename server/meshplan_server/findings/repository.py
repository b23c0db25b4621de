"""Rules about what becomes of a repository's jobs as wholes."""

from collections import defaultdict
from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan_server.base.advice import STOP_THE_OLD_JOB
from meshplan_server.base.text import quote
from meshplan_server.callers.graph import Mesh
from meshplan_server.callers.model import JobKey, Site
from meshplan_server.findings.mesh_words import name_jobs, stakes_of_jobs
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


@rule("pack-stops-jobs", SEVERITY_WARNING)
def pack_stops_jobs(mesh: Mesh) -> Iterator[Concern]:
    """`nomad-pack run` stops the running jobs of its deployment that the pack no longer renders.

    From nomad-pack 0.4.2 it does so for every job, in any namespace, that has the same
    `pack.deployment_name` in its `meta`. Two uses of one pack share that name unless they were
    given a `--name`. meshplan sees only the files of the plan, so plan all that the pack renders.
    """
    rendered: dict[tuple[str, str], list[JobKey]] = defaultdict(list)
    others: dict[tuple[str, str], list[JobKey]] = defaultdict(list)
    for key, member in mesh.members.items():
        if member.pack_deployment and member.after and not member.after.is_stopped:
            kind = others if member.is_unmanaged else rendered
            kind[key.region, member.pack_deployment].append(key)
    # nomad-pack compares IDs alone, and a file of a job that does not run yet may be the pack's.
    planned_ids = {key.id for key, member in mesh.members.items() if not member.is_unmanaged}
    for deployment, keys in rendered.items():
        if stopped := sorted(key for key in others[deployment] if key.id not in planned_ids):
            first, it = min(keys), "it" if len(stopped) == 1 else "them"
            fix = (
                f"if the pack renders {it} too, plan all its files together; otherwise, to keep"
                f" {it} running, give each use of the pack a --name of its own"
            )
            yield Concern(
                Site(first, "", b"", b""),
                f"`nomad-pack run` of {name_jobs([first])} stops {name_jobs(stopped)}, unless the"
                f" pack still renders {it}",
                Fix(fix),
                [f"they have the same pack.deployment_name, and no file of this plan holds {it}"],
                related_jobs=stopped,
            )
