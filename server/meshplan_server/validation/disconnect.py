"""The rules for a group's `disconnect` block, and for the three fields that it replaced."""

from meshplan.v1.group_pb2 import DisconnectStrategy, Group
from meshplan_server.nomad.versions import Trait
from meshplan_server.schema.durations import nanoseconds
from meshplan_server.schema.paths import Path
from meshplan_server.validation.report import CONFLICT, IGNORED, Report
from meshplan_server.validation.scope import GroupScope

_RECONCILE = ("best_score", "keep_original", "keep_replacement", "longest_running")
_SUCCESSORS = {
    "max_client_disconnect": "lost_after",
    "stop_after_client_disconnect": "stop_on_client_after",
    "prevent_reschedule_on_lost": "replace = false",
}
_KEEP_ONE = "keep one of the two"


def check_disconnect(report: Report, scope: GroupScope) -> None:
    group, written, at = scope.group, scope.written, scope.at
    if group.HasField("disconnect"):
        _check_block(report, written.disconnect, at.child("disconnect"))
    in_use = (
        written.HasField("max_client_disconnect"),
        written.HasField("stop_after_client_disconnect"),
        written.prevent_reschedule_on_lost,
    )
    older = [field for field, is_used in zip(_SUCCESSORS, in_use, strict=True) if is_used]
    if older and report.has(Trait.OLDER_DISCONNECT_FIELDS):
        _check_older_fields(report, group, older, at)
        return
    for field in older:
        cause = f"Nomad {report.target.version} accepts {field}, and then ignores it"
        fix = f"use {_SUCCESSORS[field]} in a disconnect block"
        severity = report.target.severity_of_a_release_difference
        report.warn(IGNORED, at.child(field), cause, fix, severity)


def _check_block(report: Report, disconnect: DisconnectStrategy, at: Path) -> None:
    if disconnect.reconcile:
        report.one_of(at, "reconcile", disconnect.reconcile, _RECONCILE)
    lost_after = report.lasts(at, "lost_after", disconnect.lost_after)
    if disconnect.HasField("stop_on_client_after"):
        path = at.child("stop_on_client_after")
        report.lasts(at, "stop_on_client_after", disconnect.stop_on_client_after)
        if report.job_type not in ("service", "batch"):
            report.not_for_job_type(path, "stop_on_client_after")
        if lost_after:
            cause = "stop_on_client_after and lost_after cannot be used together"
            report.error(CONFLICT, path, cause, _KEEP_ONE)


def _check_older_fields(report: Report, group: Group, older: list[str], at: Path) -> None:
    waits, stops, stays = (field in older for field in _SUCCESSORS)
    report.lasts(at, "max_client_disconnect", group.max_client_disconnect)
    stop_after = report.lasts(
        at, "stop_after_client_disconnect", group.stop_after_client_disconnect
    )
    if stop_after > 0 and report.job_type not in ("service", "batch"):
        path = at.child("stop_after_client_disconnect")
        report.not_for_job_type(path, "stop_after_client_disconnect")
    if waits and stops:
        cause = "stop_after_client_disconnect and max_client_disconnect cannot be used together"
        report.error(CONFLICT, at.child("stop_after_client_disconnect"), cause, _KEEP_ONE)
    if waits and stays and group.reschedule.attempts > 0:
        cause = "with max_client_disconnect, this setting rules out attempts to reschedule"
        fix = "set attempts = 0 in the reschedule block"
        report.error(CONFLICT, at.child("prevent_reschedule_on_lost"), cause, fix)
    if not group.HasField("disconnect"):
        return
    for field in older:
        if field != "max_client_disconnect" or nanoseconds(group.disconnect.lost_after) > 0:
            cause = f"{field} cannot be used beside a disconnect block"
            report.error(
                CONFLICT, at.child(field), cause, f"use {_SUCCESSORS[field]} in that block"
            )
