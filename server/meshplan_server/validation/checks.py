"""The rules for health checks."""

from meshplan.v1.service_pb2 import Check, Service
from meshplan_server.nomad import formats
from meshplan_server.nomad.versions import Trait
from meshplan_server.schema.durations import SECOND
from meshplan_server.schema.paths import Path
from meshplan_server.validation.report import CONFLICT, INVALID, NOT_ALLOWED, Report, named
from meshplan_server.validation.scope import GroupScope

ON_UPDATE = ("require_healthy", "ignore_warnings", "ignore")
# Nomad takes a type in any case, but some of its rules only know the lower-case spelling.
NEED_A_PORT = ("http", "tcp", "grpc")
_TYPES = {"consul": (*NEED_A_PORT, "script"), "nomad": ("http", "tcp")}
_STATUSES = ("", "passing", "warning", "critical")
_METHODS = ("", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "CONNECT", "OPTIONS", "TRACE")
_THRESHOLDS = ("success_before_passing", "failures_before_warning", "failures_before_critical")
_LONGEST_NOTES = 255


def address_modes(report: Report) -> tuple[str, ...]:
    modes = ("host", "driver", "alloc")
    return (*modes, "alloc_ipv6") if report.has(Trait.ALLOC_IPV6_ADDRESS_MODE) else modes


def check_address_mode(report: Report, mode: str, at: Path, in_task: bool) -> None:
    """A driver's address belongs to a task, and the allocation's to a group."""
    if mode in (("alloc", "alloc_ipv6") if in_task else ("driver",)):
        right = "group" if in_task else "task"
        cause = f"address_mode {named(mode)} is only for the services of a {right}"
        fix = f'remove "address_mode", or move the service to the {right}'
        report.error(NOT_ALLOWED, at.child("address_mode"), cause, fix)


def check_check(report: Report, service: Service, check: Check, at: Path) -> None:
    provider, kind = service.provider, check.type.lower()
    if provider not in _TYPES:
        return
    if provider == "nomad" and kind in ("grpc", "script"):
        _only_for_consul(report, at.child("type"), f"a {kind} check")
    else:
        report.one_of(at, "type", kind, _TYPES[provider])
    if not (check.port or service.port) and check.type in NEED_A_PORT:
        report.missing(at, "port", "the check", "set port in the check or in its service")
    if kind == "http":
        _check_path(report, check.path, at)
    elif kind == "script" and not check.command:
        report.missing(at, "command", "the script check")
    for field, usual in (("interval", "10s"), ("timeout", "2s")):
        if check.HasField(field):  # type: ignore[arg-type]
            report.lasts(at, field, getattr(check, field), SECOND)
        else:
            report.missing(at, field, "the check", f'set it, for example to "{usual}"')
    report.one_of(at, "initial_status", check.initial_status, _STATUSES)
    if check.address_mode:
        report.one_of(at, "address_mode", check.address_mode, address_modes(report))
    if check.on_update != service.on_update:
        report.one_of(at, "on_update", check.on_update, ON_UPDATE)
    if check.HasField("check_restart"):
        _check_restart(report, check, at.child("check_restart"))
    if provider == "consul":
        _check_for_consul(report, service, check, at)
    else:
        _check_for_nomad(report, check, at)


def _check_path(report: Report, path: str, at: Path) -> None:
    if not path:
        report.missing(at, "path", "the http check", 'set it, for example to "/health"')
    elif not formats.is_relative_url(path):
        fix = 'write a path such as "/health", with no scheme or host, and %25 for a percent sign'
        report.error(INVALID, at.child("path"), "the path is not a relative URL", fix)


def _check_restart(report: Report, check: Check, at: Path) -> None:
    restart = check.check_restart
    report.at_least(at, "limit", restart.limit, 0)
    report.lasts(at, "grace", restart.grace)
    if check.on_update == "ignore":
        cause = 'a check with on_update = "ignore" cannot restart its task'
        report.error(CONFLICT, at, cause, "remove check_restart, or change on_update")
    elif check.on_update == "ignore_warnings" and not restart.ignore_warnings:
        cause = "on_update ignores the check's warnings, and check_restart does not"
        report.error(CONFLICT, at, cause, "set ignore_warnings = true in check_restart")


def _check_for_consul(report: Report, service: Service, check: Check, at: Path) -> None:
    if check.type == "tcp" and service.connect.HasField("sidecar_service"):
        cause = "a service with a sidecar cannot have a tcp check"
        fix = "remove it, or use an http or grpc check with expose = true"
        report.error(NOT_ALLOWED, at.child("type"), cause, fix)
    if check.expose and check.type.lower() in ("tcp", "script"):
        cause = "only an http or grpc check can be exposed"
        report.error(CONFLICT, at.child("expose"), cause, "remove expose, or change the type")
    if check.type not in NEED_A_PORT:
        for field in _THRESHOLDS:
            if getattr(check, field):
                cause = f'{field} is only for checks of type "http", "tcp" and "grpc"'
                report.error(CONFLICT, at.child(field), cause, "remove it")
    if len(check.notes.encode()) > _LONGEST_NOTES:
        fix = f"shorten them to {_LONGEST_NOTES} bytes"
        report.error(INVALID, at.child("notes"), "the check's notes are too long", fix)


def _check_for_nomad(report: Report, check: Check, at: Path) -> None:
    for field in ("expose", "tls_server_name", *_THRESHOLDS):
        if getattr(check, field):
            _only_for_consul(report, at.child(field), field)
    if check.tls_skip_verify and report.has(Trait.NOMAD_CHECKS_REFUSE_SKIP_VERIFY):
        _only_for_consul(report, at.child("tls_skip_verify"), "tls_skip_verify")
    if check.on_update == "ignore_warnings":
        owner = at if report.is_written(at.child("on_update")) else at.enclosing_block
        _only_for_consul(report, owner.child("on_update"), 'on_update = "ignore_warnings"')
    if check.check_restart.ignore_warnings:
        _only_for_consul(report, at.child("check_restart", "ignore_warnings"), "ignore_warnings")
    if check.address_mode == "driver":
        _only_for_consul(report, at.child("address_mode"), 'address_mode = "driver" in a check')
    if check.type == "http":
        report.one_of(at, "method", check.method.upper(), _METHODS)


def _only_for_consul(report: Report, path: Path, what: str) -> None:
    cause = f"{what} needs Consul, and this service's provider is Nomad"
    report.error(NOT_ALLOWED, path, cause, 'remove it, or set provider = "consul"')


def check_group_checks(report: Report, scope: GroupScope, service: Service, at: Path) -> None:
    """The rules that only the checks of a group's service have."""
    for index, check in enumerate(service.checks):
        here = at.child("checks", index)
        if check.task:
            _check_task_of_check(report, scope, check, here)
        elif check.type == "script" and not service.task:
            report.missing(here, "task", "the script check", "name the task in which it runs")
        wants_sidecar = check.expose and service.provider == "consul"
        if wants_sidecar and not service.connect.HasField("sidecar_service"):
            cause = "a check is exposed through its service's sidecar, and this one has none"
            fix = "remove expose, or add connect { sidecar_service {} } to the service"
            report.error(NOT_ALLOWED, here.child("expose"), cause, fix)


def _check_task_of_check(report: Report, scope: GroupScope, check: Check, at: Path) -> None:
    source = (
        at.child("task")
        if report.is_written(at.child("task"))
        else at.enclosing_block.child("task")
    )
    if not report.is_written(source):
        return  # a native service's only task, which reaches its checks after validation
    check_address_mode(report, check.address_mode, at, in_task=False)
    scope.check_task_name(report, check.task, source)
    if check.type not in ("script", "grpc") and not report.has(Trait.ANY_CHECK_MAY_NAME_A_TASK):
        cause = f"in Nomad {report.target.version} only script and grpc checks can have a task"
        report.error(NOT_ALLOWED, source, cause, "remove it")
