"""PlanFleet: each job is answered as soon as it is settled, and the mesh at the end."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator

from meshplan.v1 import fleet_pb2 as pb
from meshplan.v1 import plan_service_pb2 as api
from meshplan.v1.diagnostic_pb2 import Assumption
from meshplan_server import render
from meshplan_server.base.problems import bad_input
from meshplan_server.callers.graph import Mesh
from meshplan_server.callers.order import Order
from meshplan_server.fleet import terraform
from meshplan_server.fleet.batches import in_batches
from meshplan_server.fleet.findings import assumed_across, exported, find_across
from meshplan_server.fleet.jobs import JobPlanner
from meshplan_server.fleet.left_entries import LeftEntries
from meshplan_server.fleet.links import affected_links
from meshplan_server.fleet.pairing import PairedVersions, Pairing
from meshplan_server.fleet.roster import Roster
from meshplan_server.nomad.target import Target

# Both keep a message far below the 4 MiB that gRPC clients accept by default.
_LINKS_PER_MESSAGE, _CHARACTERS_PER_MESSAGE = 500, 2**18
_INCOMPLETE = "a job that could not be planned stays as it is, or is missing, in the mesh"


def plan_fleet(
    requests: Iterable[api.PlanFleetRequest], *, read_ahead: bool = False
) -> Iterator[api.PlanFleetResponse]:
    """`read_ahead` is faster, and only for a caller that waits for no reply before it sends on."""
    stream = iter(requests)
    first = list(itertools.islice(stream, 1))
    options = first.pop().options if first and first[0].HasField("options") else pb.FleetOptions()
    whole = api.PlanFleetResponse()
    for reply in _Fleet(options).replies(itertools.chain(first, stream), read_ahead):
        if options.render.format:
            whole.MergeFrom(reply)
            if reply.HasField("summary"):
                text = render.render_fleet(whole, options.render)
                for start in range(0, len(text), _CHARACTERS_PER_MESSAGE):
                    piece = text[start : start + _CHARACTERS_PER_MESSAGE]
                    yield api.PlanFleetResponse(rendered=[piece])
        yield reply


class _Fleet:
    def __init__(self, options: pb.FleetOptions) -> None:
        render.check_options(options.render)
        self._options, self._target = options, Target(options.target)
        self._jobs = JobPlanner(options)
        self._roster = Roster(options.preserve_counts)
        self._statuses: Counter[int] = Counter()
        self._tolerated, self._is_incomplete = 0, False
        self._of_terraform: list[pb.MeshFinding] = []
        self._left_entries = LeftEntries()

    def replies(
        self, requests: Iterator[api.PlanFleetRequest], read_ahead: bool
    ) -> Iterator[api.PlanFleetResponse]:
        for passed_over in self._options.passed_over:
            yield api.PlanFleetResponse(passed_over=[passed_over])
        if read_ahead:
            files = in_batches(requests, api.PlanFleetRequest.ByteSize)
            pairs = in_batches(self._pairs(files), PairedVersions.bytes_held)
        else:
            pairs = self._pairs(requests)
        for pair in pairs:
            outcome = terraform.apply_of(pair).outcome
            self._of_terraform += terraform.findings_of(pair)
            pair = terraform.as_carried_out(pair)
            job = self._jobs.settle(pair, outcome)
            self._statuses[job.status] += 1
            self._tolerated += job.tolerated
            self._is_incomplete |= bool(job.diagnostics)
            self._roster.enrol(pair, job)
            self._left_entries.take_from(pair, job)
            yield api.PlanFleetResponse(jobs=[job])
        yield from self._across_jobs()

    def _pairs(self, requests: Iterator[api.PlanFleetRequest]) -> Iterator[PairedVersions]:
        pairing = Pairing(self._jobs.read, self._jobs.salvage)
        for request in requests:
            if not request.HasField("file"):
                cause = "only the first message may hold options; each of the others holds a file"
                raise bad_input("options", "unexpected-message", cause)
            if (file := request.file).unmanaged and (
                file.HasField("desired") or not file.HasField("current")
            ):
                cause = "an unmanaged job has `current`, and no `desired`"
                raise bad_input("file", "unexpected-message", cause)
            yield from pairing.add(file)
        yield from pairing.unpaired()

    def _across_jobs(self) -> Iterator[api.PlanFleetResponse]:
        datacenters, consul = self._options.consul_datacenters, self._jobs.around.consul
        mesh = Mesh(self._roster.members, datacenters, self._target.enterprise, consul)
        order = Order(mesh)
        across = filter(self._roster.stands_by, find_across(mesh, order))
        room = self._jobs.room
        of_room = [exported(code, one, mesh) for code, one in room.concerns()] if room else []
        every = (*self._of_terraform, *across, *of_room, *self._left_entries.unused(mesh))
        for found in sorted(every, key=lambda one: -one.finding.severity):
            self._roster.place(found)
            found.suppression_reason = self._jobs.suppressions.reason(found.finding, found.job)
            self._jobs.across.scrub(found.finding)
            reply = api.PlanFleetResponse()
            (reply.suppressed if found.suppression_reason else reply.findings).append(found)
            yield reply
        links = affected_links(mesh)
        while batch := list(itertools.islice(links, _LINKS_PER_MESSAGE)):
            self._jobs.across.scrub(reply := api.PlanFleetResponse(links=batch))
            yield reply
        yield api.PlanFleetResponse(summary=self._summary(mesh, order))

    def _summary(self, mesh: Mesh, order: Order) -> pb.FleetSummary:
        summary = pb.FleetSummary(
            unchanged=self._statuses[pb.FLEET_JOB_STATUS_UNCHANGED],
            changed=self._statuses[pb.FLEET_JOB_STATUS_CHANGED],
            added=self._statuses[pb.FLEET_JOB_STATUS_ADDED],
            removed=self._statuses[pb.FLEET_JOB_STATUS_REMOVED],
            invalid=self._statuses[pb.FLEET_JOB_STATUS_INVALID],
            unmanaged=self._statuses[pb.FLEET_JOB_STATUS_UNMANAGED],
            tolerated=self._tolerated,
            assumptions=[*self._target.assumptions(), *self._roster.assumptions()],
        )
        self._target.export(summary.target)
        if name := self._options.environment:
            self._target.export(summary.environments[name])
        for stage in order.stages:
            summary.order.add(jobs=[mesh.members[key].summary for key in stage])
        summary.assumptions.extend(assumed_across(mesh))
        if summary.invalid or self._is_incomplete:
            summary.assumptions.append(Assumption(code="incomplete-mesh", message=_INCOMPLETE))
        return summary
