"""A stored job as the target holds it: a server that is upgraded rewrites some of what it keeps."""

from meshplan_server.admission.admitted import AdmittedJob
from meshplan_server.admission.completion import name_identity
from meshplan_server.jobspec import WrittenJob, empties
from meshplan_server.nomad.target import Target
from meshplan_server.nomad.versions import Trait


def as_kept(written: WrittenJob, target: Target) -> AdmittedJob:
    """A copy of the job. One that the target's own release stored comes out as it is."""
    kept = AdmittedJob(written, target).copy()
    if not kept.job.node_pool and not target.lacks_field("Job.node_pool"):
        kept.job.node_pool = "default"
    for group in kept.job.groups:
        for task in group.tasks:
            if task.HasField("vault") and not target.has(Trait.VAULT_POLICIES):
                task.vault.ClearField("policies")
                empties.forget("policies", task.vault)
            if not task.identity.name and target.has(Trait.EVERY_TASK_HAS_IDENTITY):
                name_identity(task.identity)
    kept.is_from_an_older_release = kept.job != written.job
    return kept
