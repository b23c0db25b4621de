"""What a server adds to a service and no caller can write."""

from meshplan.v1.job_pb2 import Job
from meshplan.v1.service_pb2 import Service

# A task of these drivers has no address of its own for address_mode "driver" to find.
DRIVERS_WITHOUT_ADDRESS = ("exec", "raw_exec", "java")


def set_namespace(job: Job, service: Service) -> None:
    if service.provider in ("consul", "nomad"):
        service.namespace = job.namespace if service.provider == "nomad" else "default"


def restore_namespaces(stored: Job) -> None:
    """`nomad job inspect` and Nomad's Go client print a stored job without them."""
    for group in stored.groups:
        for owner in (group, *group.tasks):
            for service in owner.services:  # type: ignore[attr-defined]
                if not service.HasField("namespace"):
                    set_namespace(stored, service)
