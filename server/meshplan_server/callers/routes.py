"""Follows a proxy's call through routers, splitters and resolvers to the services that get it."""

from collections.abc import Iterator

from meshplan_server.callers.entries import Entries
from meshplan_server.callers.model import PROXIED, Call
from meshplan_server.hcl.hcl1 import (
    Body,
    block_of,
    blocks_of,
    settings_of,
    text_of,
    value_of,
)

_LONGEST_CHAIN = 20


def followed(call: Call, entries: Entries) -> list[Call]:
    """The call as it reaches each of its destinations. One that goes to a peer is left out."""
    if not entries or call.kind not in PROXIED:
        return [call]
    seen: set[object] = set()
    split = [part for one in _routed(call, entries) for part in _split(one, entries, seen)]
    ends = {end.question: end for one in split if (end := _resolved(one, entries))}
    return [
        end._replace(
            asked=call.name if end.name != call.name else "",
            home=call.home or call.tenancy,
            is_one_of_several=end.is_one_of_several or len(ends) > 1,
        )
        for end in ends.values()
    ]


def matches_every_request(http: Body) -> bool:
    """Whether a route's `Match.HTTP`, or a permission's `HTTP`, sets no condition."""
    conditions = settings_of(http) - {"caseinsensitive"}
    return not conditions or (conditions == {"pathprefix"} and text_of(http, "PathPrefix") == "/")


def _routed(call: Call, entries: Entries) -> Iterator[Call]:
    for route in blocks_of(entries.body("service-router", call.tenancy, call.name), "Routes"):
        yield _led(call, block_of(route, "Destination"))
        if matches_every_request(block_of(block_of(route, "Match"), "HTTP")):
            return
    yield call


def _split(call: Call, entries: Entries, seen: set[object]) -> Iterator[Call]:
    pending = [call]
    while pending:
        one = pending.pop()
        if one.question in seen:
            continue
        seen.add(one.question)
        splits = blocks_of(entries.body("service-splitter", one.tenancy, one.name), "Splits")
        if not splits:
            yield one
        for split in splits:
            if value_of(split, "Weight") in (None, 0, "0"):
                continue
            part = _led(one, split)
            if part.question == one.question or text_of(split, "ServiceSubset"):
                yield part
            else:
                pending.append(part)


def _resolved(call: Call, entries: Entries) -> Call | None:
    for _ in range(_LONGEST_CHAIN):
        resolver = entries.body("service-resolver", call.tenancy, call.name)
        redirect = block_of(resolver, "Redirect")
        if settings_of(redirect) & {"peer", "samenessgroup"}:
            return None
        led = _led(call, redirect)
        if (led.name, led.tenancy) == (call.name, call.tenancy):
            return led._replace(is_one_of_several=bool(block_of(resolver, "Failover")))
        call = led
    return None  # a circle, which Consul refuses


def _led(call: Call, to: Body) -> Call:
    return call._replace(
        name=text_of(to, "Service") or call.name,
        tenancy=call.tenancy.within(text_of(to, "Partition"), text_of(to, "Namespace")),
        consul_datacenter=text_of(to, "Datacenter") or call.consul_datacenter,
    )
