"""Tells which settings that a job takes off its proxy are supplied by config entries."""

from collections.abc import Callable
from typing import Any

from meshplan.v1.job_pb2 import Job
from meshplan.v1.plan_pb2 import ACTION_IN_PLACE
from meshplan_server.callers.entries import Entries
from meshplan_server.callers.model import Tenancy
from meshplan_server.hcl.hcl1 import Body, block_of, blocks_of, text_of, value_of
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.plan.needs import Consumer, Need, level_of
from meshplan_server.registrations.entry import Entry
from meshplan_server.schema.paths import Path

# Keys of a proxy's `config` that service-defaults has fields for.
_OF_A_SERVICE = (
    "protocol",
    "local_connect_timeout_ms",
    "local_request_timeout_ms",
    "max_inbound_connections",
    "balance_inbound_connections",
)


class Defaults:
    """The settings that config entries give a service's proxy. Its own entry overrides the rest."""

    def __init__(self, entries: Entries, service: str, namespace: str, partition: str) -> None:
        self._entries, self._service = entries, service
        self._tenancy = Tenancy("", partition or "default", namespace or "default")
        self._own = entries.body("service-defaults", self._tenancy, service)
        everywhere = self._tenancy._replace(namespace="default")
        self._global = entries.body("proxy-defaults", everywhere, "global")

    def config(self, key: str) -> Any:
        own = value_of(self._own, key) if key in _OF_A_SERVICE else None
        return own or block_of(self._global, "Config").get(key)

    def exposed_paths(self) -> dict[str, Body]:
        own, of_all = (blocks_of(block_of(e, "Expose"), "Paths") for e in (self._own, self._global))
        return {text_of(path, "Path"): path for path in own or of_all}

    def of_upstream(self, name: str, key: str) -> Any:
        layers = self._entries.upstream_settings(self._tenancy, self._service, name)
        if key == "protocol":
            destination = self._entries.body("service-defaults", self._tenancy, name)
            layers += [destination, block_of(self._global, "Config")]
        elif key == "mesh_gateway":
            layers = [block_of(one, key) for one in (*layers, self._own, self._global)]
            key = "mode"
        return next(filter(None, (value_of(layer, key) for layer in layers)), None)


def without_what_is_supplied(group: GroupAnalysis, entries: Entries) -> GroupAnalysis:
    """The group without its needs for removed settings that a config entry supplies anyway."""
    needs = [need for need in group.needs if not _is_supplied(need, entries)]
    if len(needs) == len(group.needs):
        return group
    needs.append(Need(ACTION_IN_PLACE, Consumer.REGISTRATION))
    return group._replace(needs=needs, level=level_of(group.update, needs))


def exposes_every_path(entries: Entries, job: Job, inside_a_service: Path) -> bool:
    """Whether config entries expose all the paths that this service's proxy exposes itself."""
    group, service = inside_a_service.group.read(job), inside_a_service.service.read(job)
    namespace = group.consul.namespace or job.consul_namespace
    central = Defaults(entries, service.name, namespace, group.consul.partition).exposed_paths()
    from_checks = {check.path for check in service.checks if check.expose}
    exposed = service.connect.sidecar_service.proxy.expose.paths
    return all(one.path in central or one.path in from_checks for one in exposed)


def _is_supplied(need: Need, entries: Entries) -> bool:
    if need.consumer is Consumer.BOOTSTRAP and need.entry:
        defaults = _defaults(need.entry, entries)
        return all(
            _same(*(defaults.config(key) if value is None else value for value in pair))
            for key, pair in need.values.items()
        )
    delta = need.delta
    if not (delta and delta.skipped and delta.before and delta.after):
        return False
    old, new, defaults = delta.before.body, delta.after.body, _defaults(delta.after, entries)
    if "proxy" not in old or "proxy" not in new:
        return False
    return old == new | {"proxy": _refilled_proxy(old["proxy"], new["proxy"], defaults)}


def _defaults(proxy: Entry, entries: Entries) -> Defaults:
    return Defaults(entries, (proxy.service or proxy).name, proxy.namespace, proxy.partition)


def _refilled_proxy(was: Body, now: Body, defaults: Defaults) -> Body:
    """The proxy's new settings, with each removed one put back if a config entry supplies it."""
    proxy = dict(now)
    proxy["config"] = _refilled(was.get("config", {}), proxy.get("config", {}), defaults.config)
    central = defaults.exposed_paths()
    if not proxy.get("exposed_paths"):
        paths = was.get("exposed_paths", ())
        proxy["exposed_paths"] = [one for one in paths if one.get("path") in central]
    if len(was.get("upstreams", ())) == len(proxy.get("upstreams", ())):
        pairs = zip(was.get("upstreams", ()), proxy.get("upstreams", ()), strict=True)
        proxy["upstreams"] = [_upstream(before, after, defaults) for before, after in pairs]
    return {key: value for key, value in proxy.items() if value}


def _upstream(old: Body, new: Body, defaults: Defaults) -> Body:
    name = new.get("destination_name", "")
    suppliers: dict[str, Callable[[str], Any]] = {
        "config": lambda key: defaults.of_upstream(name, key),
        "mesh_gateway": lambda _: defaults.of_upstream(name, "mesh_gateway"),
    }
    parts = {k: _refilled(old.get(k, {}), new.get(k, {}), by) for k, by in suppliers.items()}
    return new | {key: value for key, value in parts.items() if value}


def _refilled(old: Body, new: Body, supplied: Callable[[str], Any]) -> Body:
    return {key: value for key, value in old.items() if _same(value, supplied(key))} | new


def _same(one: Any, other: Any) -> bool:
    """Whether two settings are equal to Consul, which reads "5000" and 5000 alike."""
    return one is not None and (one == other or str(one).lower() == str(other).lower())
