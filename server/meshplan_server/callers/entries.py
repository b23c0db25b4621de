"""What the caller knows of Consul: its config entries before and after, and outside names."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from meshplan.v1.consul_pb2 import ConfigEntryText, ConsulKnowledge
from meshplan.v1.diagnostic_pb2 import Assumption
from meshplan.v1.unread_pb2 import (
    FACT_CONFIG_ENTRIES,
    FACT_INTENTION_CHECKS,
    UNREAD_CAUSE_NOT_ASKED,
    UNREAD_CAUSE_REFUSED,
    Unread,
)
from meshplan_server.base import wildcards
from meshplan_server.base.text import quote
from meshplan_server.callers.entry_kinds import GATEWAY_KINDS, entries_in
from meshplan_server.callers.model import ANY, Call, Tenancy
from meshplan_server.hcl.hcl1 import (
    Body,
    UnreadableError,
    block_of,
    blocks_of,
    labelled_blocks,
    text_of,
)

PROTOCOLS = frozenset({"tcp", "http", "http2", "grpc"})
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

    @property
    def in_words(self) -> str:
        return f"config entry {self.key}" + (f" ({self.origin})" if self.origin else "")


class Protocol(NamedTuple):
    """The protocol that the entries give a service."""

    name: str  # empty if it cannot be told
    entry: Entry | None = None  # None: no entry bears on it, and it is Consul's default
    is_in_doubt: bool = False  # its service-defaults hide proxy-defaults, which Consul may mend

    @property
    def is_its_own(self) -> bool:
        return bool(self.entry and self.entry.key.kind == "service-defaults")


class Entries(dict[Key, Entry]):
    """The config entries that Consul holds before the change, or after it."""

    def find(self, kind: str, tenancy: Tenancy, name: str) -> Entry | None:
        return self.get(Key(kind, tenancy.partition, tenancy.namespace, name))

    def body(self, kind: str, tenancy: Tenancy, name: str) -> Body:
        entry = self.find(kind, tenancy, name)
        return entry.body if entry else {}

    def protocol_of(self, tenancy: Tenancy, name: str) -> Protocol:
        """A service-defaults that names no protocol means tcp, whatever proxy-defaults says."""
        own = self.find("service-defaults", tenancy, name)
        of_all = self.find("proxy-defaults", tenancy._replace(namespace="default"), "global")
        general = text_of(block_of(of_all.body, "Config"), "Protocol") if of_all else ""
        written = text_of(own.body, "Protocol") if own else general
        entry, protocol = own or of_all, written.lower() or "tcp"
        if (entry and not entry.body) or protocol not in PROTOCOLS:
            return Protocol("")
        hides_another = not written and general.lower() not in ("", "tcp")
        return Protocol(protocol, entry if written or hides_another else None, hides_another)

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
        self._was_not_read = any(map(_leaves_entries_in_doubt, unread))
        self._answers = answers = given.intention_answers
        self._asked_in = Tenancy(*["default"] * 3).within(answers.partition, answers.namespace)
        self._checks = {(one.source, one.destination): one.allowed for one in answers.checks}
        self.is_edited = given.current_entries != given.desired_entries
        current, desired, live = map(
            self._read, (given.current_entries, given.desired_entries, given.live_entries)
        )
        self.live, self.before = Entries(live), Entries(current | live)
        self.after = Entries(self.before)
        for key in current.keys() - desired.keys():
            del self.after[key]
        for key, entry in desired.items():
            if key not in current or current[key].body != entry.body:
                self.after[key] = entry
        # What Consul would hold if every file were written to it, edited or not.
        self.as_written = Entries(self.after | desired)

    @property
    def is_known(self) -> bool:
        """Whether anything at all is known of the config entries."""
        return bool(self.before or self.after) or self._answers.HasField("allows_other_calls")

    @property
    def is_partial(self) -> bool:
        return self._was_not_read or bool(self.unreadable)

    def is_whole_for(self, tenancy: Tenancy) -> bool:
        """Whether Consul was read there, and so holds no other entries than `live`."""
        sees_all = self._answers.HasField("allows_other_calls") and not self.is_partial
        return sees_all and tenancy == self._asked_in

    def held_for(self, tenancy: Tenancy) -> Entries:
        """The entries that Consul holds now, as well as they are known."""
        return self.live if self.is_whole_for(tenancy) else self.before

    def was_asked_about(self, call: Call) -> bool:
        """Whether both ends of the call are in the namespace for which Consul was asked."""
        return call.tenancy == (call.home or call.tenancy) == self._asked_in

    def answer_on(self, call: Call) -> bool | None:
        """Whether Consul allows the call now, if it was asked that."""
        return self._checks.get((call.caller, call.name)) if self.was_asked_about(call) else None

    def allows_by_default(self, call: Call) -> bool | None:
        """The default policy, if it is known and no unread intention can come before it."""
        for_all = self.live.body("service-intentions", call.tenancy, ANY) or self.live.body(
            "service-intentions", call.tenancy._replace(namespace=ANY), ANY
        )
        # An intention from every service to every service has answered in the policy's place.
        is_covered = any(text_of(one, "Name") == ANY for one in blocks_of(for_all, "Sources"))
        is_known = self.was_asked_about(call) and self.is_whole_for(call.tenancy) and not is_covered
        return self._answers.allows_other_calls if is_known else None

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


def behind_gateway(body: Body) -> Iterator[tuple[Body, str]]:
    """The services of a gateway or its route, each with the protocol of its ingress listener."""
    for listener in blocks_of(body, "Listeners"):
        protocol = text_of(listener, "Protocol").lower() or "tcp"
        yield from ((one, protocol) for one in blocks_of(listener, "Services"))
    for holder in (body, *blocks_of(body, "Rules")):
        yield from ((one, "") for one in blocks_of(holder, "Services"))


def is_only_of_gateways(unread: Unread) -> bool:
    """Whether the missing entries can tell only of more callers, and so bear on no new call."""
    return bool(unread.names) and set(unread.names) <= set(GATEWAY_KINDS)


def _leaves_entries_in_doubt(unread: Unread) -> bool:
    """Whether an entry that bears on routes, protocols or intentions may be missing."""
    if unread.fact == FACT_INTENTION_CHECKS:
        return unread.cause == UNREAD_CAUSE_REFUSED  # the token is blind to some service
    was_asked_for = unread.fact == FACT_CONFIG_ENTRIES and unread.cause != UNREAD_CAUSE_NOT_ASKED
    return was_asked_for and not is_only_of_gateways(unread)


def _services_in(body: Body) -> Iterator[str]:
    """Where a resolver, a router, a splitter or a gateway leads."""
    routes = (to for route in blocks_of(body, "Routes") for to in blocks_of(route, "Destination"))
    failovers = [one for _, one in labelled_blocks([body], "Failover")]
    failovers += [one for failover in failovers for one in blocks_of(failover, "Targets")]
    targets = (*blocks_of(body, "Redirect"), *blocks_of(body, "Splits"), *routes, *failovers)
    yield from (text_of(one, "Service") for one in targets)
    yield from (text_of(one, "Name") for one, _ in behind_gateway(body))


def _key(body: Body) -> Key:
    kind, name = text_of(body, "Kind"), text_of(body, "Name")
    if not kind:
        raise UnreadableError("it names no Kind")
    partition, namespace = (text_of(body, key) or "default" for key in ("Partition", "Namespace"))
    return Key(kind, partition, namespace, "global" if kind == "proxy-defaults" else name)
