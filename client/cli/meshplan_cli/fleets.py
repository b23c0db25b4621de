"""Sends any stream of job files to PlanFleet, and prints what comes back."""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NoReturn

from meshplan.v1.fleet_pb2 import FLEET_JOB_STATUS_INVALID, FleetFile, FleetOptions, PassedOver
from meshplan.v1.plan_service_pb2 import FleetNotes, PlanFleetRequest, PlanFleetResponse
from meshplan_cli import consul_knowledge, gates, inputs, output
from meshplan_cli.annotations import Locations
from meshplan_cli.config import Config
from meshplan_cli.exits import UsageError
from meshplan_cli.progress import Progress
from meshplan_server.render import render_fleet
from meshplan_server.render.diagnostics import without_repeats

_COUNTS = ("unchanged", "changed", "added", "removed", "invalid", "tolerated", "unmanaged")


def options(args: argparse.Namespace, settings: Config, *, is_live: bool = False) -> FleetOptions:
    given = FleetOptions(
        target=inputs.target(args, settings),
        show_secrets=args.show_secrets,
        masking=inputs.masking(args, settings),
        preserve_counts=args.preserve_counts or settings.preserve_counts,
        suppressions=settings.suppressions,
        consul_datacenters=settings.consul_datacenters,
        traefik=settings.traefik,
        environment=settings.environment,
        consul=consul_knowledge.gather(args, settings),
        gate=gates.gate(args, settings),
    )
    if not is_live:  # a live plan reads Consul together with Nomad
        consul_knowledge.add_live_entries(args, given)
    return given


def plan(
    call: Callable[[str, Iterable[PlanFleetRequest]], Iterable[PlanFleetResponse]],
    given: FleetOptions,
    files: Iterable[FleetFile],
    notes: Callable[[], FleetNotes] = FleetNotes,
) -> PlanFleetResponse:
    """The replies of one call to PlanFleet, merged.

    `notes` is called once the last file has been sent, so it can tell what loading them revealed.
    """

    def requests() -> Iterator[PlanFleetRequest]:
        yield PlanFleetRequest(options=given)
        for file in files:
            yield PlanFleetRequest(file=file)
        if (learnt := notes()).ByteSize():
            yield PlanFleetRequest(notes=learnt)

    fleet = PlanFleetResponse()
    with Progress() as progress:
        for reply in call("PlanFleet", requests()):
            fleet.MergeFrom(reply)
            progress.show(f"planning job {len(fleet.jobs)}")
    if not fleet.HasField("summary"):
        raise UsageError("the server's reply was cut short")
    return fleet


def merged(plans: Mapping[str, PlanFleetResponse]) -> PlanFleetResponse:
    """One plan from those of several environments, by name. Its target is that of the first."""
    if len(plans) == 1:
        return next(iter(plans.values()))
    whole = PlanFleetResponse()
    summary = whole.summary
    for environment, part in plans.items():
        gates.merge_conclusion(whole, part, environment)
        for name in ("jobs", "findings", "suppressed", "links", "routes", "passed_over"):
            getattr(whole, name).extend(getattr(part, name))
        for name in _COUNTS:
            setattr(summary, name, getattr(summary, name) + getattr(part.summary, name))
        if not summary.HasField("target"):
            summary.target.CopyFrom(part.summary.target)
        summary.environments.MergeFrom(part.summary.environments)
        summary.order.extend(part.summary.order)
        assumed = part.summary.assumptions
        summary.assumptions.extend([one for one in assumed if one not in summary.assumptions])
    return whole


def refuse_empty(message: str, passed_over: Iterable[PassedOver]) -> NoReturn:
    """Ends a command that found no job, and names what it did not read, which may hold one."""
    for file in passed_over:
        output.complain(f"not read: {file.name}: {file.message}")
    raise UsageError(message)


def conclude(args: argparse.Namespace, fleet: PlanFleetResponse, locations: Locations) -> int:
    """Writes the plan in the format that is asked for, and gives the exit code."""
    if args.format == "json":
        output.write_json(output.as_dict(fleet))
    elif args.format == "sarif":
        with output.sarif(locations) as log:
            log.add_fleet(fleet)
    else:
        sys.stdout.write(render_fleet(fleet, output.render_options(args), with_errors=False))
    sys.stdout.flush()
    invalid = (job for job in fleet.jobs if job.status == FLEET_JOB_STATUS_INVALID)
    output.diagnostics(
        error for job in invalid if not job.tolerated for error in without_repeats(job.diagnostics)
    )
    return gates.exit_code(fleet)
