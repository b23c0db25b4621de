"""The likely causes of drift, each with its fix."""

from enum import Enum, auto
from typing import NamedTuple

from meshplan.v1 import audit_pb2 as pb


class Remedy(Enum):
    DEREGISTER = auto()
    RESTART = auto()
    REPLACE = auto()
    WRITE_ENTRY = auto()
    DELETE_ENTRY = auto()
    DELETE_SERVICE = auto()
    NONE = auto()


class Cause(NamedTuple):
    kind: pb.DriftKind.ValueType
    remedy: Remedy
    message: str
    fix: str


# "{remedy}" stands for the restart or the replacement that suits the allocation.
CAUSES = {
    "orphan-sidecar": Cause(
        pb.DRIFT_KIND_LEAKED,
        Remedy.DEREGISTER,
        "its service is gone or has no sidecar any more, and Nomad never removes a sidecar alone",
        "deregister it",
    ),
    "removed-from-job": Cause(
        pb.DRIFT_KIND_LEAKED,
        Remedy.DEREGISTER,
        "the allocation runs, but its job does not have this; an in-place update left it behind",
        "deregister it; if it comes back, the Nomad client still wants it: {remedy}",
    ),
    "task-finished": Cause(
        pb.DRIFT_KIND_LEAKED,
        Remedy.DEREGISTER,
        "its task has ended, and the Nomad client failed to remove it",
        "deregister it",
    ),
    "allocation-stopped": Cause(
        pb.DRIFT_KIND_LEAKED,
        Remedy.DEREGISTER,
        "its allocation has ended; Consul was down or refused the token when it was to be removed",
        "deregister it",
    ),
    "allocation-gone": Cause(
        pb.DRIFT_KIND_LEAKED,
        Remedy.DEREGISTER,
        "it is on one of this cluster's nodes, and Nomad no longer knows its allocation",
        "deregister it",
    ),
    "wrong-node": Cause(
        pb.DRIFT_KIND_LEAKED,
        Remedy.DEREGISTER,
        "its allocation is on another Consul node; this one was probably renamed or cloned",
        "deregister it",
    ),
    "allocation-lost": Cause(
        pb.DRIFT_KIND_STRANDED,
        Remedy.DEREGISTER,
        "its node stopped answering and Nomad gave the allocation up, so nothing removed this",
        "bring the Nomad client back, which cleans up; if the node is gone for good, deregister it",
    ),
    "allocation-unknown": Cause(
        pb.DRIFT_KIND_STRANDED,
        Remedy.NONE,
        "its node is disconnected, and the allocation may well be serving",
        "leave it until the node reconnects, or until Nomad marks the allocation lost",
    ),
    "not-registered": Cause(
        pb.DRIFT_KIND_MISSING,
        Remedy.RESTART,
        "Nomad registers it again within 30 s when it can, so its sync with Consul is failing",
        "look for Consul errors in the Nomad client's log; if there are none, {remedy}",
    ),
    "shared-consul-agent": Cause(
        pb.DRIFT_KIND_MISSING,
        Remedy.NONE,
        "another Nomad client uses the same Consul agent, and removes what is not its own",
        "give each Nomad client a Consul agent of its own; a restart helps only for a moment",
    ),
    "nomad-service-leaked": Cause(
        pb.DRIFT_KIND_LEAKED,
        Remedy.DELETE_SERVICE,
        "no running task has it, and its client failed to remove it from Nomad's catalog",
        "delete it",
    ),
    "nomad-service-missing": Cause(
        pb.DRIFT_KIND_MISSING,
        Remedy.RESTART,
        "it was deleted from Nomad's catalog, or dropped while its node was down",
        "{remedy}",
    ),
    "nomad-service-stale": Cause(
        pb.DRIFT_KIND_STALE,
        Remedy.RESTART,
        "an in-place update did not reach Nomad's catalog",
        "{remedy}",
    ),
    "silent-update": Cause(
        pb.DRIFT_KIND_STALE,
        Remedy.RESTART,
        "Nomad does not send an in-place edit that touches only these fields",
        "{remedy}",
    ),
    "frozen-task-environment": Cause(
        pb.DRIFT_KIND_STALE,
        Remedy.REPLACE,
        "a task's services are filled in from the environment that it started with",
        "a restart is not enough: {remedy}",
    ),
    "not-synced": Cause(
        pb.DRIFT_KIND_STALE,
        Remedy.RESTART,
        "something else rewrote it, or the Nomad client missed an update or cannot reach Consul",
        "look for Consul errors in the Nomad client's log; if there are none, {remedy}",
    ),
    "config-entry-kept": Cause(
        pb.DRIFT_KIND_LEAKED,
        Remedy.DELETE_ENTRY,
        "its job was stopped or lost the gateway, and Nomad never removes a config entry",
        "delete it, unless a gateway that runs elsewhere has taken it over",
    ),
    "config-entry-deleted": Cause(
        pb.DRIFT_KIND_MISSING,
        Remedy.WRITE_ENTRY,
        "it was deleted after the job was submitted, which is the only time that Nomad writes it",
        "write it, or submit the version that runs again",
    ),
    "config-entry-overwritten": Cause(
        pb.DRIFT_KIND_STALE,
        Remedy.WRITE_ENTRY,
        "someone, or another job with a gateway of this name, wrote it after the job was submitted",
        "write it, or submit the version that runs again; either undoes the other change",
    ),
}
