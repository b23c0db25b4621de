"""Whether the intentions let a call through."""

import enum
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from meshplan_server.callers.entries import Consul, Entries, Entry
from meshplan_server.callers.graph import Mesh
from meshplan_server.callers.model import ANY, PROXIED, Call, Tenancy
from meshplan_server.callers.routes import matches_every_request
from meshplan_server.hcl.hcl1 import Body, block_of, blocks_of, settings_of, text_of


class Verdict(enum.Enum):
    ALLOWED = enum.auto()  # some requests, at least
    DENIED = enum.auto()  # every request
    BY_DEFAULT = enum.auto()  # the agents' default policy decides, and it is not known
    UNKNOWN = enum.auto()


class Ruling(NamedTuple):
    verdict: Verdict
    # The entry that decides, or else the destination's own. A denial with none is Consul's answer.
    entry: Entry | None = None
    source: str = ""  # as that entry names it
    has_permissions: bool = False
    is_in_doubt: bool = False  # a more exact intention may be among the entries that were not read

    @property
    def is_open(self) -> bool:
        return self.verdict is Verdict.BY_DEFAULT or self.is_in_doubt


def changed_rulings(mesh: Mesh) -> Iterator[tuple[Call, Ruling]]:
    """The ruling on each call that is new, or that the change's intentions decide differently."""
    consul, seen = mesh.consul, set()
    for call in mesh.after.calls:
        if call.kind not in PROXIED or not call.caller or "${" in call.caller + call.name:
            continue
        if call.identity in seen:
            continue
        seen.add(call.identity)
        if mesh.is_new(call):
            yield call, ruling_on(call, consul, consul.after)
        elif consul.is_edited:
            was, now = (ruling_on(call, consul, side) for side in (consul.before, consul.after))
            if was.verdict not in (now.verdict, Verdict.DENIED):
                is_by_default = now.verdict is Verdict.BY_DEFAULT
                yield call, now._replace(entry=now.entry or was.entry) if is_by_default else now


def ruling_on(call: Call, consul: Consul, entries: Entries) -> Ruling:
    """The ruling if Consul held these entries. Its answers fill in what they leave open."""
    ruling = _by_entries(call, entries)
    is_as_asked = _bearing_on(call, entries) == _bearing_on(call, consul.live)
    answer = consul.answer_on(call) if is_as_asked else None
    if answer:
        return Ruling(Verdict.ALLOWED)
    if answer is False and not (ruling.has_permissions or _may_hide_permissions(call, consul)):
        return ruling if ruling.verdict is Verdict.DENIED else Ruling(Verdict.DENIED)
    if ruling.verdict is Verdict.BY_DEFAULT:
        if (allows := consul.allows_by_default(call)) is not None:
            return Ruling(Verdict.ALLOWED if allows else Verdict.DENIED)
    elif ruling.entry and ruling.entry.key.name == ANY and consul.is_partial:
        return ruling._replace(is_in_doubt=True)
    return ruling


def _may_hide_permissions(call: Call, consul: Consul) -> bool:
    """Consul answers no for an intention with permissions, which only an HTTP service can have."""
    is_seen = consul.live.find("service-intentions", call.tenancy, call.name)
    if is_seen or consul.is_whole_for(call.tenancy):
        return False
    protocol = consul.live.protocol_of(call.tenancy, call.name)
    return protocol.name != "tcp" or protocol.is_in_doubt


def _by_entries(call: Call, entries: Entries) -> Ruling:
    """Finds the intention that decides a call: by the most exact destination, and then source."""
    home = call.home or call.tenancy
    for entry in _bearing_on(call, entries):
        if not entry.body:
            return Ruling(Verdict.UNKNOWN)
        sources = blocks_of(entry.body, "Sources")
        for wanted, source in product(_most_exact_first(home, call.caller), sources):
            if _names(source, entry) == (home.partition, *wanted):
                has_permissions = bool(blocks_of(source, "Permissions"))
                return Ruling(_verdict(source), entry, wanted[1], has_permissions)
    return Ruling(Verdict.BY_DEFAULT, entries.find("service-intentions", call.tenancy, call.name))


def _bearing_on(call: Call, entries: Entries) -> list[Entry]:
    found = (
        entries.find("service-intentions", call.tenancy._replace(namespace=namespace), name)
        for namespace, name in _most_exact_first(call.tenancy, call.name)
    )
    return [entry for entry in found if entry]


def _most_exact_first(tenancy: Tenancy, name: str) -> list[tuple[str, str]]:
    return [(tenancy.namespace, name), (tenancy.namespace, ANY), (ANY, ANY)]


def _names(source: Body, entry: Entry) -> tuple[str, str, str] | None:
    if settings_of(source) & {"peer", "samenessgroup"}:
        return None
    inherited = "default" if entry.key.namespace == ANY else entry.key.namespace
    return (
        text_of(source, "Partition") or entry.key.partition,
        text_of(source, "Namespace") or inherited,
        text_of(source, "Name"),
    )


def _verdict(source: Body) -> Verdict:
    if action := text_of(source, "Action"):
        return {"allow": Verdict.ALLOWED, "deny": Verdict.DENIED}.get(action, Verdict.UNKNOWN)
    # The first permission that matches a request decides it.
    for permission in blocks_of(source, "Permissions"):
        if text_of(permission, "Action") != "deny":
            return Verdict.ALLOWED
        is_unconditional = "jwt" not in settings_of(permission)
        if is_unconditional and matches_every_request(block_of(permission, "HTTP")):
            return Verdict.DENIED
    # A request that none matches falls to the default policy, not to a less exact intention.
    return Verdict.BY_DEFAULT
