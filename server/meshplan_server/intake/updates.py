"""Plans an update, with what its nodes have to say about updates in place."""

from meshplan_server.admission import AdmittedJob
from meshplan_server.cluster import ClusterState
from meshplan_server.nomad.packs import is_of_a_pack
from meshplan_server.plan import JobUpdate, reconcile
from meshplan_server.plan.job_update import Submitter


def plan(
    before: AdmittedJob | None,
    after: AdmittedJob | None,
    cluster: ClusterState,
    *,
    preserve_counts: bool = False,
    by_terraform: bool = False,
    cluster_is_private: bool = False,
) -> JobUpdate:
    if cluster_is_private:
        cluster = cluster.as_private(before.job if before else None)
    update = reconcile(before, after, cluster, preserve_counts=preserve_counts)
    if cluster.nodes and cluster.has_allocations:
        from meshplan_server.fit.updates import refusals_of

        if refused := refusals_of(update):
            update = reconcile(
                before, after, cluster, preserve_counts=preserve_counts, refused=refused
            )
    if after and after.written.is_reverted_to:
        return update._replace(submitter=Submitter.REVERT)
    if by_terraform:
        return update._replace(submitter=Submitter.TERRAFORM)
    return update._replace(submitter=Submitter.PACK) if is_of_a_pack(update.job) else update
