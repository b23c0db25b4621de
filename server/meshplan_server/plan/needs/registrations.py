"""What the catalogs, the proxies and Consul's checks are given."""

import re
from collections.abc import Iterator

from meshplan.v1.plan_pb2 import (
    ACTION_IN_PLACE,
    ACTION_REPLACE,
    ACTION_RESTART,
)
from meshplan.v1.registration_pb2 import REGISTRATION_KIND_NOMAD_SERVICE
from meshplan_server.plan.needs.need import Consumer, Need, changed_values
from meshplan_server.plan.needs.nomad_checks import of_nomad_checks
from meshplan_server.plan.registration_changes import InPlaceUpdate
from meshplan_server.registrations import comparisons
from meshplan_server.registrations.delta import FROZEN_ENVIRONMENT, UNSEEN_BY_SYNC, Delta
from meshplan_server.registrations.entry import Entry
from meshplan_server.registrations.fields import changed_fields
from meshplan_server.registrations.services import WorkloadService

_CENTRAL_CONFIG = (
    "it does arrive if a Consul config entry adds to an upstream, as a protocol in proxy-defaults"
    " or service-defaults does: Consul's copy then always differs"
)
# The proxy settings that Consul writes into Envoy's bootstrap, rather than serving over xDS.
_BOOTSTRAP_KEY = re.compile(
    r"envoy_(?:statsd_url|dogstatsd_url|stats_\w+|\w+_bind_addr|\w+_bind_socket_dir"
    r"|bootstrap_json_tpl|extra_\w+_json|tracing_json)"
)


def of_registrations(in_place: InPlaceUpdate, *, is_in_place: bool) -> Iterator[Need]:
    """The needs of the catalogs, proxies and checks.

    An edit that the client does not send needs a restart only if Nomad updates in place.
    """
    notes_only = _checks_that_only_change_id(in_place.deltas)
    for delta in in_place.deltas:
        if delta.skipped == FROZEN_ENVIRONMENT:
            yield Need(ACTION_REPLACE, Consumer.REGISTRATION, delta.entry.task, delta=delta)
        elif id(delta) not in notes_only and not _only_spells_out_a_default(delta):
            level = ACTION_RESTART if delta.skipped and is_in_place else ACTION_IN_PLACE
            in_nomad = delta.entry.kind == REGISTRATION_KIND_NOMAD_SERVICE
            consumer = Consumer.NOMAD_CATALOG if in_nomad else Consumer.REGISTRATION
            caveats = _caveats(in_place, delta)
            yield Need(level, consumer, delta.entry.task, delta=delta, caveats=caveats)
    for need in of_nomad_checks(in_place.held, in_place.reachable):
        need.level = need.level if is_in_place else ACTION_IN_PLACE
        yield need
    held = in_place.held
    by_name = {unit.service.name: unit for unit in held.values() if _has_proxy(unit)}
    for key, new in in_place.reachable.items():
        old = held.get(key)
        if not old:
            if _has_proxy(new) and new.service.name in by_name:  # its port, and so its ID, changed
                yield Need(ACTION_REPLACE, Consumer.PROXY_IDENTITY, entry=new.service)
            continue
        if not new.in_nomad:
            yield from _of_checks(old, new)
        if _has_proxy(old) and _has_proxy(new):
            yield from _of_bootstrap(old.sidecar or old.service, new.sidecar or new.service)


def _caveats(in_place: InPlaceUpdate, delta: Delta) -> tuple[str, ...]:
    if delta.skipped != UNSEEN_BY_SYNC:
        return ()
    unit = in_place.reachable[(delta.entry.service or delta.entry).key]
    return (_CENTRAL_CONFIG,) if comparisons.consul_may_add_to(unit) else ()


def _has_proxy(unit: WorkloadService) -> bool:
    return unit.has_sidecar or "proxy" in unit.service.body


def _of_bootstrap(old: Entry, new: Entry) -> Iterator[Need]:
    changed = changed_values(old.body["proxy"]["config"], new.body["proxy"]["config"])
    if read_once := {key: pair for key, pair in changed.items() if _BOOTSTRAP_KEY.fullmatch(key)}:
        yield Need(ACTION_RESTART, Consumer.BOOTSTRAP, entry=new, values=read_once)


def _only_spells_out_a_default(delta: Delta) -> bool:
    """Whether the edit only adds or removes a value that Consul fills in anyway."""
    if not delta.before or not delta.after:
        return False
    if delta.before.body.get("tags") != delta.after.body.get("tags"):
        return False
    service = delta.after.service.body if delta.after.service else {}
    filled_in = {
        "weights.passing": 1,
        "weights.warning": 1,
        "proxy.local_service_address": "127.0.0.1",
        "proxy.local_service_port": service.get("port"),
    }
    return all(
        None in (old, new) and (old or new) == filled_in.get(name)
        for name, _, old, new in changed_fields(delta.before.body, delta.after.body)
    )


def _checks_that_only_change_id(deltas: list[Delta]) -> set[int]:
    """The `id` of each delta that changes only a check's notes, which show in its ID alone."""

    def essence(entry: Entry) -> str:
        return repr((entry.service and entry.service.key, entry.body, entry.client_side))

    gone = {essence(d.before): d for d in deltas if d.before and d.before.service and not d.after}
    twins = [(d, gone.get(essence(d.after))) for d in deltas if gone and d.after and not d.before]
    return {id(one) for pair in twins if pair[1] for one in pair}


def _of_checks(old: WorkloadService, new: WorkloadService) -> Iterator[Need]:
    was = {check.key: check for check in old.checks}
    for check in new.checks:
        before = was.get(check.key)
        if before and before.client_side != check.client_side:
            # The client starts watching a check again at each update, but never stops.
            if "restart" in before.client_side and "restart" not in check.client_side:
                yield Need(ACTION_REPLACE, Consumer.CHECK_WATCHER, check.task, entry=check)
            else:
                yield Need(ACTION_IN_PLACE, Consumer.CHECK_RUNNER, check.task, entry=check)
