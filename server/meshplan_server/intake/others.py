"""What a plan takes from a reading of the cluster without decoding it again."""

from collections.abc import Sequence
from typing import NamedTuple

from meshplan import ServiceError
from meshplan.v1.audit_pb2 import AuditRegistrationsRequest
from meshplan.v1.fleet_pb2 import FleetOptions
from meshplan.v1.input_pb2 import JobInput, Target
from meshplan.v1.nodes_pb2 import PlanNodesRequest
from meshplan.v1.plan_service_pb2 import PlanUpdateRequest
from meshplan_server.base.problems import has_errors
from meshplan_server.cluster.inventory import Inventory
from meshplan_server.intake.jobs import Intake
from meshplan_server.jobspec import WrittenJob
from meshplan_server.masking import JobWords, Masker
from meshplan_server.pipeline.roster import SeenJob


class OtherJob(NamedTuple):
    """What plans need of a job that runs on as it is. Requests for one target can share it."""

    file_name: str
    seen: SeenJob | None  # these two are None if the job could not be read that far
    words: JobWords | None
    is_broken: bool
    # A file's job that has route tags, in which masking must look for the job's own secrets.
    routed: WrittenJob | None

    @classmethod
    def of(cls, given: JobInput, target: Target) -> "OtherJob":
        intake = Intake(Masker(show_secrets=True))  # no diagnostic of it is shown
        running = intake.read_running(given, target, "other_jobs")
        seen = SeenJob.of(running) if running else None
        is_kept = running and seen and seen.routed and not running.written.is_stored
        return cls(
            given.file.name,
            seen,
            JobWords.of(running.written) if running else None,
            has_errors(intake.diagnostics),
            running.written if running and is_kept else None,
        )


class Decoded(NamedTuple):
    """The parts of a cluster that a request need not hold, because they are in memory already."""

    inventory: Inventory | None = None
    other_jobs: Sequence[OtherJob] = ()  # none of them is broken


def refuse_live(
    request: PlanUpdateRequest | FleetOptions | PlanNodesRequest | AuditRegistrationsRequest,
) -> None:
    """Raises ServiceError if the request waits for a cluster that nobody has read."""
    if request.HasField("live"):
        raise ServiceError(
            "FAILED_PRECONDITION",
            "the request sets `live`, but this meshplan reads no cluster: start the server with"
            " --live, or in Python use Planner(live=True)",
        )
