"""The rules for jobs that launch other jobs: `periodic` and `parameterized`."""

import functools

from meshplan.v1.job_pb2 import Parameterized, Periodic
from meshplan_server.nomad.job_types import is_batch
from meshplan_server.schema.paths import ROOT, Path
from meshplan_server.validation import cron
from meshplan_server.validation.report import CONFLICT, INVALID, MISSING, Report, named

_MAKE_IT_BATCH = 'set the job\'s type to "batch" or "sysbatch"'


def check_launches(report: Report) -> None:
    job = report.job
    if job.HasField("periodic") and job.periodic.enabled:
        if not is_batch(report.job):
            report.not_for_job_type(ROOT.child("periodic"), "a periodic block", _MAKE_IT_BATCH)
        _check_periodic(report, job.periodic, ROOT.child("periodic"))
    if job.HasField("parameterized"):
        if not is_batch(report.job):
            report.not_for_job_type(
                ROOT.child("parameterized"), "a parameterized block", _MAKE_IT_BATCH
            )
        _check_parameterized(report, job.parameterized, ROOT.child("parameterized"))


def _check_periodic(report: Report, periodic: Periodic, at: Path) -> None:
    if periodic.cron and periodic.crons:
        cause = "a periodic block takes cron or crons, not both"
        report.error(CONFLICT, at.child("cron"), cause, "move this schedule into crons")
    elif not (periodic.cron or periodic.crons):
        fix = 'give one, such as cron = "@daily"'
        report.error(MISSING, at, "the periodic block has no schedule", fix)
    if periodic.time_zone not in ("UTC", "Local"):
        _check_time_zone(report, periodic.time_zone, at.child("time_zone"))
    # Nomad's own tests use the second kind, and a server takes it from anyone.
    if periodic.spec_type != "_internal_test" and report.one_of(
        at, "spec_type", periodic.spec_type, ("cron",)
    ):
        _check_schedules(report, periodic, at)


def _check_schedules(report: Report, periodic: Periodic, at: Path) -> None:
    schedules: list[tuple[Path, str]] = [(at.child("cron"), periodic.cron)] if periodic.cron else []
    schedules += [(at.child("crons", index), text) for index, text in enumerate(periodic.crons)]
    is_active = not (report.job.stop or report.job.HasField("parameterized"))
    for path, text in schedules:
        if fault := cron.fault(text, is_active):
            report.error(INVALID, path, *fault)


def _check_time_zone(report: Report, name: str, path: Path) -> None:
    zones = _time_zones()
    # Most systems keep two more copies of the database, with and without leap seconds.
    if name.removeprefix("posix/").removeprefix("right/") not in zones:
        alike = (zone for zone in zones if zone[0].lower() == name[:1].lower())
        fix = report.did_you_mean(name, alike) or 'use an IANA name, such as "Europe/Berlin"'
        report.error(INVALID, path, f"there is no time zone {named(name)}", fix)


@functools.cache
def _time_zones() -> dict[str, None]:
    """From the tzdata package and not the system, so that every host gives the same answer."""
    from importlib import resources  # only a periodic job names a time zone

    return dict.fromkeys(resources.files("tzdata").joinpath("zones").read_text().split())


def _check_parameterized(report: Report, parameterized: Parameterized, at: Path) -> None:
    report.one_of(at, "payload", parameterized.payload, ("optional", "required", "forbidden"))
    required = set(parameterized.meta_required)
    for index, key in enumerate(parameterized.meta_optional):
        if key in required:
            cause = f"meta key {named(key)} is both required and optional"
            report.error(CONFLICT, at.child("meta_optional", index), cause, "keep it in one list")
