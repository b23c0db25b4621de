"""PlanFleet: each job is answered as soon as it is settled, and the mesh at the end."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import copy

from meshplan.v1 import fleet_pb2 as pb
from meshplan.v1 import plan_service_pb2 as api
from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.plan_pb2 import Finding
from meshplan_server import render
from meshplan_server.base.cancellation import stop_if_cancelled
from meshplan_server.base.problems import bad_input
from meshplan_server.callers.graph import Mesh
from meshplan_server.callers.model import JobKey
from meshplan_server.callers.sites import key_of
from meshplan_server.fleet import terraform
from meshplan_server.fleet.batches import in_batches
from meshplan_server.fleet.ending import Ending
from meshplan_server.fleet.jobs import JobPlanner, SettledJob
from meshplan_server.fleet.links import affected_links
from meshplan_server.fleet.pairing import PairedVersions, Pairing
from meshplan_server.fleet.release import Release
from meshplan_server.intake.fleet_requests import files_in
from meshplan_server.intake.others import Decoded, refuse_live
from meshplan_server.nomad.target import Target
from meshplan_server.pipeline.mesh import plan_mesh
from meshplan_server.reply.runbook import alarms_among

# These keep a message far below the 4 MiB that gRPC clients accept by default.
_LINKS_PER_MESSAGE, _ROUTES_PER_MESSAGE, _CHARACTERS_PER_MESSAGE = 500, 100, 2**18
_STEPS_PER_MESSAGE = 20


def plan_fleet(
    requests: Iterable[api.PlanFleetRequest],
    *,
    read_ahead: bool = False,
    decoded: Decoded | None = None,
) -> Iterator[api.PlanFleetResponse]:
    """`read_ahead` is faster, and only for a caller that waits for no reply before it sends on."""
    stream = iter(requests)
    first = list(itertools.islice(stream, 1))
    options = first.pop().options if first and first[0].HasField("options") else pb.FleetOptions()
    refuse_live(options)
    whole = api.PlanFleetResponse()
    for reply in _Fleet(options, decoded or Decoded()).replies(
        itertools.chain(first, stream), read_ahead
    ):
        if options.render.format:
            whole.MergeFrom(reply)
            if reply.HasField("summary"):
                text = render.render_fleet(whole, options.render)
                for start in range(0, len(text), _CHARACTERS_PER_MESSAGE):
                    piece = text[start : start + _CHARACTERS_PER_MESSAGE]
                    yield api.PlanFleetResponse(rendered=[piece])
        yield reply


class _Fleet:
    def __init__(self, options: pb.FleetOptions, decoded: Decoded) -> None:
        render.check_options(options.render)
        self._options, self._target = options, Target(options.target)
        self._jobs = JobPlanner(options, decoded.inventory)
        self._other_jobs = decoded.other_jobs
        self._ending = Ending(options, self._jobs.context.gate, self._jobs.tally)
        self._of_terraform: list[pb.MeshFinding] = []
        self._awaiting_the_mesh: list[SettledJob] = []  # those with a runbook
        self._alarms: dict[JobKey, list[Finding]] = defaultdict(list)  # in the jobs' own plans
        self._notes: list[api.FleetNotes] = []

    def replies(
        self, requests: Iterator[api.PlanFleetRequest], read_ahead: bool
    ) -> Iterator[api.PlanFleetResponse]:
        yield from self._noted(api.FleetNotes(passed_over=self._options.passed_over))
        if read_ahead:
            files = in_batches(requests, api.PlanFleetRequest.ByteSize)
            pairs = in_batches(self._pairs(files), PairedVersions.bytes_held)
        else:
            pairs = self._pairs(requests)
        for pair in pairs:
            stop_if_cancelled()
            self._of_terraform += terraform.findings_of(pair)
            if passed_over := self._jobs.pass_over(pair):
                yield from self._noted(api.FleetNotes(passed_over=[passed_over]))
                continue
            effect = terraform.apply_of(pair).effect
            settled = self._jobs.settle(terraform.as_carried_out(pair), effect)
            self._ending.add_job(settled, pair.cluster)
            for alarm in alarms_among(settled.job.plan.findings):
                # A copy does not keep the whole plan in memory.
                self._alarms[key_of(settled.job.job)].append(copy(alarm))
            if settled.runbook:
                self._awaiting_the_mesh.append(settled)
            else:
                yield api.PlanFleetResponse(jobs=[settled.job])
        for notes in self._notes:
            yield from self._noted(notes)
        yield from self._across_jobs()

    def _pairs(self, requests: Iterator[api.PlanFleetRequest]) -> Iterator[PairedVersions]:
        pairing = Pairing(self._jobs.read, self._jobs.salvage)
        for file in files_in(requests, self._notes.append):
            if file.unmanaged and (file.HasField("desired") or not file.HasField("current")):
                cause = "an unmanaged job has `current`, and no `desired`"
                raise bad_input("file", "unexpected-message", cause)
            yield from pairing.add(file)
        yield from map(self._jobs.as_unmanaged, self._other_jobs)
        yield from pairing.unpaired()

    def _noted(self, notes: api.FleetNotes) -> Iterator[api.PlanFleetResponse]:
        self._ending.add_notes(notes)
        for passed_over in notes.passed_over:
            yield api.PlanFleetResponse(passed_over=[passed_over])
        for given in notes.invalid_jobs:
            reply = api.PlanFleetResponse(jobs=[given])
            reply.jobs[0].status = pb.FLEET_JOB_STATUS_INVALID
            self._jobs.roster.has_unreadable_jobs = True
            self._ending.add_job(SettledJob(reply.jobs[0]), Cluster())
            yield reply

    def _across_jobs(self) -> Iterator[api.PlanFleetResponse]:
        jobs, options = self._jobs, self._options
        across = plan_mesh(
            jobs.roster,
            jobs.context,
            self._target,
            options.cluster,
            consul_datacenters=options.consul_datacenters,
            of_terraform=self._of_terraform,
            of_the_room=jobs.room.concerns() if jobs.room else (),
        )
        standing: dict[JobKey, list[Finding]] = defaultdict(list)
        for found in across.findings:
            for part in (found.finding, *found.related_ranges):
                jobs.across.scrub(part)
            if not found.suppression_reason:
                standing[key_of(found.job)].append(found.finding)
                jobs.tally.add_findings([found.finding])
        for entry in across.not_checked:
            jobs.across.scrub(entry)
        concluded = self._ending.conclude(across.not_checked)
        if self._awaiting_the_mesh:
            yield from self._with_runbooks(across.mesh, standing, concluded.conclusion)
        for found in across.findings:
            reply = api.PlanFleetResponse()
            (reply.suppressed if found.suppression_reason else reply.findings).append(found)
            yield reply
        links = affected_links(across.mesh)
        while batch := list(itertools.islice(links, _LINKS_PER_MESSAGE)):
            jobs.across.scrub(reply := api.PlanFleetResponse(links=batch))
            yield reply
        for start in range(0, len(across.routes), _ROUTES_PER_MESSAGE):
            reply = api.PlanFleetResponse(routes=across.routes[start : start + _ROUTES_PER_MESSAGE])
            jobs.across.scrub(reply)
            yield reply
        for reply in self._ending.replies(concluded, self._target, jobs.roster, across.mesh):
            if reply.HasField("summary"):
                for target in (reply.summary.target, *reply.summary.environments.values()):
                    jobs.across.scrub(target)
            yield reply

    def _with_runbooks(
        self, mesh: Mesh, across: dict[JobKey, list[Finding]], conclusion: int
    ) -> Iterator[api.PlanFleetResponse]:
        """The jobs that have a runbook, and then the one for them all."""
        runbooks = {}
        for settled in self._awaiting_the_mesh:
            assert settled.runbook
            job, plan = key_of(settled.job.job), settled.job.plan
            runbooks[job] = settled.runbook
            alarms = alarms_among([*plan.findings, *across.get(job, ())])
            plan.runbook.extend(settled.runbook.steps(alarms, conclusion))
            yield api.PlanFleetResponse(jobs=[settled.job])
        for job, findings in across.items():
            self._alarms[job] += alarms_among(findings)
        release = Release(mesh, runbooks, self._alarms, self._jobs.roster.in_several_files)
        steps = release.steps(conclusion)
        for start in range(0, len(steps), _STEPS_PER_MESSAGE):
            yield api.PlanFleetResponse(runbook=steps[start : start + _STEPS_PER_MESSAGE])
