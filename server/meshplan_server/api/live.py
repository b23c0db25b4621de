"""The service's methods with a cluster behind them, for every kind of caller."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from google.protobuf.message import Message

from meshplan.v1 import plan_service_pb2 as api
from meshplan.v1.audit_pb2 import AuditRegistrationsRequest, AuditRegistrationsResponse
from meshplan.v1.fleet_pb2 import FleetFile
from meshplan.v1.input_pb2 import Target
from meshplan.v1.live_pb2 import Live, LiveAudit
from meshplan.v1.nodes_pb2 import PlanNodesRequest, RunningJob
from meshplan_server.api import live_plans, methods
from meshplan_server.api.one_job import plan_update
from meshplan_server.base.cancellation import POLL_SECONDS, stop_if_cancelled
from meshplan_server.base.problems import bad_input
from meshplan_server.intake.others import Decoded, OtherJob
from meshplan_server.reader.jobs import StoredJob
from meshplan_server.reader.reading import Reading, Wanted, read_cluster
from meshplan_server.reader.settings import Settings
from meshplan_server.reader.shared import Source

_Request = TypeVar("_Request", bound=live_plans.Plannable | AuditRegistrationsRequest)

_CONFIRM_AFTER_SECONDS, _LONGEST_CONFIRM_AFTER_SECONDS = 3.0, 3600


@dataclass(frozen=True)
class LiveMethods:
    """A call raises InvalidInputError for bad input, and ReadError if the cluster is unreadable."""

    settings: Settings
    source: Source = field(default_factory=Source)
    # Whether the caller is kept from what only the cluster holds. It is asked once for each call.
    is_private: Callable[[], bool] = lambda: False
    while_waiting: Callable[[], AbstractContextManager[object]] = nullcontext
    # Sends the completed request to a server. If it is None, the plan is made in this process.
    send: Callable[[str, Any], Any] | None = None

    def call(self, method: str, request: Any) -> Any:
        """Answers any method, as `METHODS` does for a request that does not set `live`."""
        if method == "PlanFleet":
            return self._plan_fleet(request)
        if method == "PlanUpdate" and request.HasField("live"):
            return self._plan_update(self._own_copy(request))
        if method == "PlanNodes" and request.HasField("live"):
            return self._plan_nodes(self._own_copy(request))
        if method == "AuditRegistrations" and request.HasField("live"):
            return self._audit(self._own_copy(request))
        reply = methods.METHODS[method](request)
        if method == "GetVersion":
            reply.live = True
        return reply

    def _plan_update(self, request: api.PlanUpdateRequest) -> Message:
        reading = live_plans.complete_update(request, self._read)
        decoded, others = self._handed_over(reading, request)
        request.other_jobs.extend(job.as_input() for job in others)
        return self.send("PlanUpdate", request) if self.send else plan_update(request, decoded)

    def _plan_nodes(self, request: PlanNodesRequest) -> Message:
        reading = live_plans.complete_nodes(request, self._read)
        decoded, others = self._handed_over(reading, request)
        request.jobs.extend(RunningJob(job=job.as_input()) for job in others)
        if self.send:
            self.settings.show_progress("waiting for the server")
            reply: Message = self.send("PlanNodes", request)
            return reply
        return methods.plan_nodes(request, decoded, self.settings.show_progress)

    def _plan_fleet(
        self, requests: Iterable[api.PlanFleetRequest]
    ) -> Iterator[api.PlanFleetResponse]:
        stream = iter(requests)
        first = list(itertools.islice(stream, 1))
        if not (first and first[0].options.HasField("live")):
            yield from methods.plan_fleet(itertools.chain(first, stream))
            return
        options = self._own_copy(first[0].options)
        reading, files, notes = live_plans.complete_fleet(options, stream, self._read)
        decoded, others = self._handed_over(reading, options)
        unmanaged = (FleetFile(current=job.as_input(), unmanaged=True) for job in others)
        whole = itertools.chain(
            [api.PlanFleetRequest(options=options)],
            (api.PlanFleetRequest(file=file) for file in itertools.chain(files, unmanaged)),
            [api.PlanFleetRequest(notes=notes)],
        )
        if self.send:
            yield from self.send("PlanFleet", whole)
        else:
            yield from methods.plan_fleet(whole, read_ahead=True, decoded=decoded)

    def _audit(self, request: AuditRegistrationsRequest) -> AuditRegistrationsResponse:
        """Nomad and Consul cannot be read at one instant, so drift must last for a second look."""
        live_plans.refuse_fields(
            request, "jobs", "cluster", "consul", "scope", "nomad_services_json"
        )
        pause = _confirm_after(request.live)
        may_lack_consul = not _names_consul(request.live, self.settings)
        reply = self._look(request, may_lack_consul)
        if not (reply.drifts and pause) or self.settings.replies:
            return reply
        with self.while_waiting():
            _sleep(pause)
        request.ClearField("first_look_drifts")
        request.first_look_drifts.extend(reply.drifts)
        # A Consul that was there at the first look must be there at the second.
        return self._look(request, may_lack_consul and reply.without_consul)

    def _look(
        self, given: AuditRegistrationsRequest, may_lack_consul: bool
    ) -> AuditRegistrationsResponse:
        from meshplan_server.reader.audit_reads import read_for_audit

        with self.while_waiting():
            request, inventory = read_for_audit(
                self.settings, given, self.source, may_lack_consul=may_lack_consul
            )
        self.settings.show_progress("comparing")
        if self.send:
            inventory.write_into(request.cluster)
            reply: AuditRegistrationsResponse = self.send("AuditRegistrations", request)
            return reply
        return methods.audit_registrations(request, inventory)

    def _own_copy(self, given: _Request) -> _Request:
        request = copy(given)
        with self.while_waiting():
            request.masking.cluster_is_private |= self.is_private()
        return request

    def _read(self, live: Live, target: Target, jobs: Wanted) -> Reading:
        settings = replace(self.settings, with_fit=not live.without_fit)
        with self.while_waiting():
            return read_cluster(settings, target, jobs, self.source)

    def _handed_over(
        self, reading: Reading, request: live_plans.Plannable
    ) -> tuple[Decoded, list[StoredJob]]:
        """What the planner is given in memory, and the other jobs that the request must hold."""
        if self.send:
            reading.inventory.write_into(request.cluster)
            return Decoded(), reading.other_jobs
        target = Target()
        target.CopyFrom(reading.target)
        target.ClearField("namespace")  # a stored job names its own
        key = target.SerializeToString(deterministic=True)
        others = [(job, _as_other_job(job, target, key)) for job in reading.other_jobs]
        sound = [other for _, other in others if not other.is_broken]
        return Decoded(reading.inventory, sound), [job for job, other in others if other.is_broken]


def _as_other_job(job: StoredJob, target: Target, key: bytes) -> OtherJob:
    """Only the result for the last target is kept, since callers may name any number of them."""
    known: tuple[bytes, OtherJob] | None = job.answers.get(OtherJob)
    if not known or known[0] != key:
        stop_if_cancelled()
        known = job.answers[OtherJob] = key, OtherJob.of(job.as_input(), target)
    return known[1]


def _confirm_after(live: LiveAudit) -> float:
    if not live.HasField("confirm_after"):
        return _CONFIRM_AFTER_SECONDS
    seconds = live.confirm_after.seconds + live.confirm_after.nanos / 1e9
    if not 0 <= seconds <= _LONGEST_CONFIRM_AFTER_SECONDS:
        cause = f"confirm_after must be from 0 to {_LONGEST_CONFIRM_AFTER_SECONDS} seconds"
        raise bad_input("live", "invalid-duration", cause)
    return seconds


def _names_consul(live: LiveAudit, settings: Settings) -> bool:
    """Whether the request or a setting says that there is a Consul to audit."""
    scope = (live.consul_datacenter, live.consul_namespace, live.consul_partition)
    is_set = any(value and name.startswith("CONSUL_") for name, value in settings.environ.items())
    return live.of_consul_agent or any(scope) or is_set or bool(settings.consul_address)


def _sleep(seconds: float) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        stop_if_cancelled()
        time.sleep(min(left, POLL_SECONDS))
