"""Whether the intentions let a call through."""

import enum
from itertools import product
from typing import NamedTuple

from meshplan_server.callers.entries import Entries, Entry
from meshplan_server.callers.model import ANY, Call, Tenancy
from meshplan_server.callers.routes import matches_every_request
from meshplan_server.hcl.hcl1 import Body, block_of, blocks_of, settings_of, text_of


class Verdict(enum.Enum):
    ALLOWED = enum.auto()  # some requests, at least
    DENIED = enum.auto()  # every request
    BY_DEFAULT = enum.auto()  # the agents' default policy decides, which no entry shows
    UNKNOWN = enum.auto()


class Ruling(NamedTuple):
    verdict: Verdict
    entry: Entry | None = None  # the one that decides, or else the destination's own
    source: str = ""  # as that entry names it


def ruling_on(call: Call, entries: Entries) -> Ruling:
    """Finds the intention that decides a call: by the most exact destination, and then source."""
    home = call.home or call.tenancy
    for namespace, name in _most_exact_first(call.tenancy, call.name):
        entry = entries.find("service-intentions", call.tenancy._replace(namespace=namespace), name)
        if not entry:
            continue
        if not entry.body:
            return Ruling(Verdict.UNKNOWN)
        sources = blocks_of(entry.body, "Sources")
        for wanted, source in product(_most_exact_first(home, call.caller), sources):
            if _names(source, entry) == (home.partition, *wanted):
                return Ruling(_verdict(source), entry, wanted[1])
    return Ruling(Verdict.BY_DEFAULT, entries.find("service-intentions", call.tenancy, call.name))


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
