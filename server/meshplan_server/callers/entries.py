"""What the caller knows of Consul: its config entries before and after, and outside names."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from meshplan.v1.consul_pb2 import ConfigEntryText, ConsulKnowledge
from meshplan.v1.diagnostic_pb2 import Assumption
from meshplan.v1.unread_pb2 import FACT_CONFIG_ENTRIES, UNREAD_CAUSE_NOT_ASKED, Unread
from meshplan_server.base import wildcards
from meshplan_server.base.text import quote
from meshplan_server.callers.entry_kinds import entries_in
from meshplan_server.callers.model import ANY, Tenancy
from meshplan_server.hcl.hcl1 import (
    Body,
    UnreadableError,
    block_of,
    blocks_of,
    labelled_blocks,
    text_of,
)

_AS_GIVEN = "Consul has no other config entries than those that were read"
_FOR_REQUESTS = ("service-router", "service-splitter")


class Key(NamedTuple):
    kind: str
    partition: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return quote(f"{self.kind}/{self.name}")


class Entry(NamedTuple):
    key: Key
    body: Body  # empty if several files disagree on it
    origin: str


class Entries(dict[Key, Entry]):
    """The config entries that Consul holds before the change, or after it."""

    def find(self, kind: str, tenancy: Tenancy, name: str) -> Entry | None:
        return self.get(Key(kind, tenancy.partition, tenancy.namespace, name))

    def body(self, kind: str, tenancy: Tenancy, name: str) -> Body:
        entry = self.find(kind, tenancy, name)
        return entry.body if entry else {}

    def upstream_settings(self, tenancy: Tenancy, caller: str, name: str) -> list[Body]:
        """What the caller's own service-defaults set for one upstream. The first counts most."""
        settings = block_of(self.body("service-defaults", tenancy, caller), "UpstreamConfig")
        overrides = (one for one in blocks_of(settings, "Overrides") if not text_of(one, "Peer"))
        own = [one for one in overrides if text_of(one, "Name") == name]
        return [*own, block_of(settings, "Defaults")]

    def reads_requests(self, tenancy: Tenancy, name: str) -> bool:
        """Whether the service has a router or a splitter, which only HTTP requests pass through."""
        return any(self.find(kind, tenancy, name) for kind in _FOR_REQUESTS)

    def has_gateway_for(self, name: str) -> bool:
        return not self._behind_gateways.isdisjoint((name, ANY))

    def speaks_for(self, name: str) -> bool:
        """Whether an entry gives the name a meaning, so that no job need offer it."""
        return name in self._names

    @cached_property
    def _behind_gateways(self) -> set[str]:
        gateways = (body for key, body, _ in self.values() if key.kind == "terminating-gateway")
        return {text_of(one, "Name") for body in gateways for one in blocks_of(body, "Services")}

    @cached_property
    def _names(self) -> set[str]:
        routed = {
            key.name
            for key, body, _ in self.values()
            if key.kind in _FOR_REQUESTS
            or (key.kind == "service-resolver" and (not body or blocks_of(body, "Failover")))
            or (key.kind == "service-defaults" and blocks_of(body, "Destination"))
        }
        return routed | self._behind_gateways


class Consul:
    def __init__(self, given: ConsulKnowledge, unread: Iterable[Unread]) -> None:
        self._outside = [pattern.lower() for pattern in given.outside_services]
        domains = {"consul", *(one.strip(".").lower() for one in given.dns_domains)} - {""}
        self.domains = sorted(domains, key=lambda domain: (-len(domain), domain))
        # The entries that were given and could not be read, each in words that give the cause.
        self.unreadable = dict.fromkeys(given.unread)
        self._was_not_read = any(
            one.fact == FACT_CONFIG_ENTRIES and one.cause != UNREAD_CAUSE_NOT_ASKED
            for one in unread
        )
        self.is_edited = given.current_entries != given.desired_entries
        current, desired, live = map(
            self._read, (given.current_entries, given.desired_entries, given.live_entries)
        )
        self.before = Entries(current | live)
        self.after = Entries(self.before)
        for key in current.keys() - desired.keys():
            del self.after[key]
        for key, entry in desired.items():
            if key not in current or current[key].body != entry.body:
                self.after[key] = entry

    @property
    def is_partial(self) -> bool:
        return self._was_not_read or bool(self.unreadable)

    def names(self) -> Iterator[str]:
        """What the config entries are called, and the services that they name."""
        for key, body, _ in (*self.before.values(), *self.after.values()):
            yield from (key.name, f"{key.kind}/{key.name}", *_services_in(body))

    def is_outside(self, name: str) -> bool:
        return any(wildcards.matches(pattern, name.lower()) for pattern in self._outside)

    def assumptions(self) -> Iterator[Assumption]:
        if self.before or self.after:
            yield Assumption(code="only-these-entries", message=_AS_GIVEN)
        for what in self.unreadable:
            message = f"no config entry that was not read bears on the plan: {what}"
            yield Assumption(code="config-entries-not-read", message=message)

    def _read(self, texts: Iterable[ConfigEntryText]) -> dict[Key, Entry]:
        entries: dict[Key, Entry] = {}
        for text in texts:
            try:
                found = [Entry(_key(body), body, text.name) for body in entries_in(text.text)]
            except UnreadableError as error:
                self.unreadable[f"{text.name or 'an entry'} ({error})"] = None
                continue
            for entry in found:
                first = entries.setdefault(entry.key, entry)
                if first.body != entry.body:
                    entries[entry.key] = first._replace(body={})
                    self.unreadable[f"{entry.key} (several files hold it, and differ)"] = None
        return entries


def _services_in(body: Body) -> Iterator[str]:
    """Where a resolver, a router or a splitter leads."""
    routes = (to for route in blocks_of(body, "Routes") for to in blocks_of(route, "Destination"))
    failovers = [one for _, one in labelled_blocks([body], "Failover")]
    failovers += [one for failover in failovers for one in blocks_of(failover, "Targets")]
    targets = (*blocks_of(body, "Redirect"), *blocks_of(body, "Splits"), *routes, *failovers)
    return (text_of(one, "Service") for one in targets)


def _key(body: Body) -> Key:
    kind, name = text_of(body, "Kind"), text_of(body, "Name")
    if not kind:
        raise UnreadableError("it names no Kind")
    partition, namespace = (text_of(body, key) or "default" for key in ("Partition", "Namespace"))
    return Key(kind, partition, namespace, "global" if kind == "proxy-defaults" else name)
