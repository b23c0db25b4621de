"""Sends any stream of job files to PlanFleet, and prints and gates what comes back."""

import argparse
import sys
from collections.abc import Iterable, Iterator

from meshplan.v1.fleet_pb2 import FLEET_JOB_STATUS_INVALID, FleetFile, FleetOptions
from meshplan.v1.plan_service_pb2 import FleetJob, PlanFleetRequest, PlanFleetResponse
from meshplan_cli import consul_knowledge, gates, inputs, output
from meshplan_cli.annotations import Locations
from meshplan_cli.backend import Backend
from meshplan_cli.config import Config
from meshplan_cli.exits import BAD_INPUT, UsageError
from meshplan_cli.progress import Progress
from meshplan_server.api.wording import plural, render_fleet, without_repeats

_COUNTS = ("unchanged", "changed", "added", "removed", "invalid", "tolerated", "unmanaged")


def options(args: argparse.Namespace, settings: Config, *, is_live: bool = False) -> FleetOptions:
    return FleetOptions(
        target=inputs.target(args, settings),
        show_secrets=args.show_secrets,
        masking=inputs.masking(args, settings),
        preserve_counts=args.preserve_counts or settings.preserve_counts,
        suppressions=settings.suppressions,
        consul_datacenters=settings.consul_datacenters,
        environment=settings.environment,
        consul=consul_knowledge.gather(args, settings, is_live=is_live),
    )


def plan(backend: Backend, given: FleetOptions, files: Iterable[FleetFile]) -> PlanFleetResponse:
    """The replies of one call, merged."""

    def requests() -> Iterator[PlanFleetRequest]:
        yield PlanFleetRequest(options=given)
        for file in files:
            yield PlanFleetRequest(file=file)

    fleet = PlanFleetResponse()
    with Progress() as progress:
        for reply in backend.call("PlanFleet", requests()):
            fleet.MergeFrom(reply)
            progress.show(f"planning job {len(fleet.jobs)}")
    if not fleet.HasField("summary"):
        raise UsageError("the server's reply was cut short")
    return fleet


def merge(whole: PlanFleetResponse, part: PlanFleetResponse) -> None:
    """Adds the plan of another environment. The target of the whole is that of its first."""
    summary = whole.summary
    totals = {name: getattr(summary, name) + getattr(part.summary, name) for name in _COUNTS}
    if summary.HasField("target"):
        part.summary.ClearField("target")
    news = [one for one in part.summary.assumptions if one not in summary.assumptions]
    part.summary.ClearField("assumptions")
    whole.MergeFrom(part)
    summary.assumptions.extend(news)
    for name, total in totals.items():
        setattr(summary, name, total)


def add_unreadable(fleet: PlanFleetResponse, jobs: Iterable[FleetJob]) -> None:
    """Invalid jobs that could not even be sent."""
    for job in jobs:
        fleet.jobs.append(job)
        fleet.summary.invalid += 1
        fleet.summary.tolerated += job.tolerated


def report(
    args: argparse.Namespace, settings: Config, fleet: PlanFleetResponse, locations: Locations
) -> int:
    """Writes the plan in the format that is asked for, and gives the exit code."""
    invalid = [job for job in fleet.jobs if job.status == FLEET_JOB_STATUS_INVALID]
    failed = [job for job in invalid if not job.tolerated]
    errors = [one for job in failed for one in without_repeats(job.diagnostics)]
    if args.format == "json":
        output.write_json(output.as_dict(fleet))
    elif args.format == "sarif":
        with output.sarif(locations) as log:
            log.add_fleet(fleet)
    else:
        for job in failed if args.format == "text" else ():
            job.ClearField("diagnostics")  # they follow, on standard error
        sys.stdout.write(render_fleet(fleet, output.render_options(args)))
    if failed:
        sys.stdout.flush()
        output.diagnostics(errors)
        output.complain(f"{plural(len(failed), 'job')} could not be planned")
        return BAD_INPUT
    plans = [job.plan for job in fleet.jobs if job.HasField("plan")]
    across = [found.finding for found in fleet.findings]
    unread = sum(one.may_hide_changes for one in fleet.passed_over)
    unread += sum(not job.desired_file for job in invalid)  # removed, so perhaps to be stopped
    return gates.exit_code(gates.in_force(args, settings), plans, across, unread)
