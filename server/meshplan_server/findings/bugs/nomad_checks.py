"""Bugs of the checks that a client runs itself, for services with `provider = "nomad"`."""

from collections.abc import Callable, Iterator

from meshplan.v1.service_pb2 import Check, Service
from meshplan_server.findings.bugs.bug import (
    Harm,
    as_written,
    in_place,
    on_update,
    replace_them,
    service_where,
)
from meshplan_server.findings.rules import At
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.registrations.services import has_variables
from meshplan_server.schema.paths import Path
from meshplan_server.task_start.group import GroupStart

_TO_CONSUL = 'register the service with provider = "consul"'


def _checks_where(group: GroupStart, test: Callable[[Service, Check], object]) -> Iterator[Path]:
    for service, at in group.side.all_services():
        for index, check in enumerate(service.checks if service.provider == "nomad" else ()):
            if test(service, check):
                yield at.child("checks", index)


@as_written(
    15337,
    "1.4.0-1.4.5",
    "the check does not send its Host header",
    _TO_CONSUL,
    Harm.DROPS_A_SETTING,
)
def check_has_host_header(group: GroupStart) -> Iterator[Path]:
    return _checks_where(group, lambda _, check: "host" in map(str.lower, check.header))


@as_written(
    16240,
    "1.4.0-1.4.5",
    "check_restart never restarts the task, since it watches for another check's ID",
    "move the service to the group",
    Harm.DROPS_A_SETTING,
)
def check_of_a_task_restarts_it(group: GroupStart) -> Iterator[Path]:
    return (
        at for at in _checks_where(group, lambda _, check: check.check_restart.limit) if at.task
    )


@as_written(
    17936,
    "1.4.0-1.4.12 1.5.0-1.5.8 1.6.0-1.6.1",
    'the check escapes the "?" in its path, so it asks for another path and sends no query',
    "check a path that needs no query",
)
def check_path_has_query(group: GroupStart) -> Iterator[Path]:
    return _checks_where(group, lambda _, check: check.type == "http" and "?" in check.path)


def _request_has_variables(service: Service, check: Check) -> bool:
    headers = (value for name in check.header for value in check.header[name].values)
    texts = (service.address, check.port or service.port, check.path, check.method, *headers)
    return any("${" in text for text in texts)


@as_written(
    18584,
    "1.4.0-1.4.14 1.5.0-1.5.10 1.6.0-1.6.3",
    "the variables in the check's address, port, path and headers are not filled in",
    "write the values out",
)
def check_has_variables(group: GroupStart) -> Iterator[Path]:
    return _checks_where(group, _request_has_variables)


@as_written(
    24781,
    "1.4.0-1.9.6",
    "the check ignores tls_skip_verify, and fails unless the client trusts the certificate",
    f"use a tcp check, or {_TO_CONSUL}",
    Harm.DROPS_A_SETTING,
)
def check_skips_verification(group: GroupStart) -> Iterator[Path]:
    """Only the first of these releases meet it, because the later ones refuse the field."""
    return _checks_where(group, lambda _, c: c.tls_skip_verify and c.protocol == "https")


@on_update(
    25373,
    "1.4.14-1.5.0 1.5.10-1.6.0 1.6.3-1.8.12 1.9.0-1.9.8",
    "the variables in a Nomad service's checks will no longer be filled in",
    replace_them,
)
def check_with_variables_is_updated(group: GroupAnalysis) -> At | None:
    return service_where(
        in_place(group),
        lambda service: (
            service.provider == "nomad"
            and any(has_variables(c) or _request_has_variables(service, c) for c in service.checks)
        ),
    )
