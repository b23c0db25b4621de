"""Reads what the namespaces and the scheduler's settings refuse, whatever room the nodes have."""

from collections.abc import Iterable

from msgspec import UNSET

from meshplan.v1 import unread_pb2 as pb
from meshplan.v1.input_pb2 import Cluster
from meshplan_server.cluster.decoding import scheduler_in
from meshplan_server.cluster.records import ListedNamespace
from meshplan_server.nomad.versions import DEFAULT, Trait, Version
from meshplan_server.reader.api import as_json
from meshplan_server.reader.directory import Directory
from meshplan_server.reader.errors import lacking_in_saved_reply
from meshplan_server.reader.jobs import FoundJob


def read_refusals(
    directory: Directory, jobs: Iterable[FoundJob], version: Version | None, cluster: Cluster
) -> None:
    """Call it once the cluster has the scheduler's settings. `version` is that of the servers."""
    log = directory.nomad.unread

    def was_dropped(value: object, trait: Trait) -> bool:
        """A reply of Nomad's own lacks a field only if its release has no such setting."""
        is_saved = directory.nomad.api.is_replaying
        return value is UNSET and is_saved and (version or DEFAULT).within(trait.releases)

    def read_namespace(name: str) -> ListedNamespace:
        with log.noting(pb.FACT_NAMESPACES, name):
            if found := directory.namespace(name):
                if was_dropped(found.capabilities, Trait.NAMESPACES_LIMIT_DRIVERS):
                    raise lacking_in_saved_reply("Capabilities")
                return ListedNamespace(name=name, capabilities=found.capabilities)
        return ListedNamespace(name=name)

    if names := sorted({job.namespace for job in jobs}):
        namespaces = directory.nomad.api.each("namespaces", read_namespace, names)
        cluster.namespaces_json = as_json(namespaces)
    scheduler = scheduler_in(cluster.scheduler_json)
    if scheduler.reject_job_registration:
        cluster.acls_disabled = directory.access.has_no_acls
    if cluster.scheduler_json and was_dropped(
        scheduler.pause_eval_broker, Trait.EVAL_BROKER_CAN_PAUSE
    ):
        log.note(pb.FACT_SCHEDULER_SWITCHES, lacking_in_saved_reply("PauseEvalBroker"))
