"""What a change does to the routes of Traefik and Fabio, a line for each route."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from meshplan.v1 import route_pb2 as pb
from meshplan.v1.plan_pb2 import JobSummary
from meshplan_server.base.text import MASK, first_few, plural, quote
from meshplan_server.render import words
from meshplan_server.render.lines import Line, Tone

_FOR_HOW_LONG = {
    pb.ROUTE_OUTAGE_UNTIL_PROMOTION: "until the canaries are promoted",
    pb.ROUTE_OUTAGE_UNTIL_REPLACED: "until the last old allocation has gone",
    pb.ROUTE_OUTAGE_BETWEEN_JOBS: "until all of these jobs have been rolled out",
    pb.ROUTE_OUTAGE_LASTING: "until it is mended",
}
# The kinds of change, with those that may harm a route's clients first.
_TONES = {
    pb.ROUTE_CHANGE_KIND_REMOVED: Tone.REMOVED,
    pb.ROUTE_CHANGE_KIND_MOVED: Tone.CHANGED,
    pb.ROUTE_CHANGE_KIND_MODIFIED: Tone.CHANGED,
    pb.ROUTE_CHANGE_KIND_ADDED: Tone.ADDED,
}
_RANKS = {kind: rank for rank, kind in enumerate(_TONES)}
_MOST_LINES, _MOST_ADDRESSES, _MOST_NAMES = 20, 2, 5
_WIDEST_LABEL, _LONGEST_TEXT = 40, 120


class Row(NamedTuple):
    """One route in words, for any format."""

    change: pb.RouteChange
    label: str  # the addresses by which its clients know it
    outcome: str
    whose: str  # what tells it from other routes at those addresses, in brackets; it may be empty


def route_lines(
    changes: Sequence[pb.RouteChange], own_job: JobSummary | None, verbose: bool
) -> Iterator[Line]:
    every = rows(changes, own_job)
    shown = every if verbose or len(every) <= _MOST_LINES + 1 else every[:_MOST_LINES]
    width = max((len(row.label) for row in shown if len(row.label) <= _WIDEST_LABEL), default=0)
    if shown:
        yield []
    for change, label, outcome, whose in shown:
        tone = Tone.WARNING if change.outage else _TONES.get(change.kind, Tone.CHANGED)
        start = ("Route", Tone.INFO), f"  {label:<{width}}  "
        yield [*start, (outcome, tone), (f"  {whose}" if whose else "", Tone.QUIET)]
    if left := every[len(shown) :]:
        said = f"… and {plural(len(left), 'more route')}"
        if outages := sum(bool(row.change.outage) for row in left):
            said += f", {outages} with an outage"
        yield [(f"{said}; --verbose lists them", Tone.QUIET)]


def rows(changes: Sequence[pb.RouteChange], own_job: JobSummary | None) -> list[Row]:
    """The routes, those with an outage first. `own_job` is the one job that the plan is about."""
    ordered = sorted(changes, key=lambda one: (not one.outage, _RANKS.get(one.kind, 0)))
    labels = list(map(_label, ordered))
    scopes: dict[str, list[tuple[str, ...]]] = defaultdict(list)
    for label, change in zip(labels, ordered, strict=True):
        scopes[label].append(_scope(change))
    differing = {
        label: [len(set(facts)) > 1 for facts in zip(*alike, strict=True)]
        for label, alike in scopes.items()
    }
    found = []
    for label, change in zip(labels, ordered, strict=True):
        facts = list(_whose(change, own_job, is_ambiguous=len(scopes[label]) > 1))
        scope = zip(_scope(change), differing[label], strict=True)
        facts += [fact for fact, differs in scope if differs]
        found.append(Row(change, label, _outcome(change), f"({', '.join(facts)})" if facts else ""))
    return found


def _as_clients_know_it(change: pb.RouteChange) -> pb.Route:
    return change.before if change.HasField("before") else change.after


def _label(change: pb.RouteChange) -> str:
    route = _as_clients_know_it(change)
    addresses = route.addresses or (change.after.addresses if change.after.broken else ())
    label = _addresses(addresses) or route.rule or f"router {quote(route.router)}"
    label = words.shortened(label, _LONGEST_TEXT)
    return f"{change.job.environment}: {label}" if change.job.environment else label


def _scope(change: pb.RouteChange) -> tuple[str, ...]:
    """Whose table of routes it is in."""
    catalog = f"{change.provider.capitalize()}'s catalog"
    return change.load_balancer, f"prefix {quote(change.prefix)}", catalog


def _whose(
    change: pb.RouteChange, own_job: JobSummary | None, *, is_ambiguous: bool
) -> Iterator[str]:
    """Another router, which the reply does not list, may go on serving the same address."""
    route = _as_clients_know_it(change)
    is_removed = change.kind == pb.ROUTE_CHANGE_KIND_REMOVED
    is_vague = is_ambiguous or is_removed or MASK in _label(change)
    is_plain = change.protocol == "http" and not (route.entry_points or route.tls)
    if route.router and (route.addresses or route.rule) and (is_vague or not is_plain):
        yield f"router {_quoted(route.router)}"
    if change.protocol != "http":
        yield change.protocol.upper()
    if route.tls:
        yield "TLS"
    if route.entry_points:
        yield f"at {_names(route.entry_points)}"
    if change.job.id and (own_job is None or _job(change.job) != _job(own_job)):
        yield _job(change.job)


def _outcome(change: pb.RouteChange) -> str:
    end = _in_the_end(change)
    if not change.outage:
        if change.needs_settings and change.HasField("after"):
            return f"{end}; whether it works depends on {change.load_balancer}'s settings"
        return end
    outage = f"{change.outage_status or 'down'} {_FOR_HOW_LONG.get(change.outage, 'for a time')}"
    if change.kind == pb.ROUTE_CHANGE_KIND_ADDED:
        return f"added, but {outage}"
    if change.after.broken:  # it has no services and no options to compare
        old = change.before.addresses
        new = _addresses(one for one in change.after.addresses if one not in old)
        return f"{outage}, also at {new}" if old and new else outage
    return outage if change.kind == pb.ROUTE_CHANGE_KIND_UNCHANGED else f"{outage}; then {end}"


def _in_the_end(change: pb.RouteChange) -> str:
    before, after = change.before, change.after
    if change.kind == pb.ROUTE_CHANGE_KIND_REMOVED:
        return "removed"
    if change.kind == pb.ROUTE_CHANGE_KIND_ADDED:
        said = f"added, to {_services(after.backends, change.job)}" if after.backends else "added"
        return f"{said}, through {_names(after.middlewares)}" if after.middlewares else said
    parts = []
    if before.broken:
        parts.append("still broken" if after.broken else "mended")
    if change.kind == pb.ROUTE_CHANGE_KIND_MOVED:
        is_masked = before.masked or after.masked
        parts += list(_moves(change)) or ["moved; the change is masked" if is_masked else "moved"]
    if edits := list(_edits(before, after)) or ([] if parts else ["options"]):
        parts.append(f"changed: {'; '.join(edits)}")
    return "; ".join(parts)


def _moves(change: pb.RouteChange) -> Iterator[str]:
    before, after = change.before, change.after
    old, new = set(before.addresses), set(after.addresses)
    if old and old < new:
        yield f"now also at {_addresses(one for one in after.addresses if one not in old)}"
    elif new and new < old:
        yield f"no longer at {_addresses(one for one in before.addresses if one not in new)}"
    elif new and new != old:
        yield f"moved to {_addresses(after.addresses)}"
    elif before.rule != after.rule:
        yield (
            f"moved to the rule {_quoted(after.rule)}"
            if after.rule
            else "moved to the default rule"
        )
    if before.broken or after.broken:
        return
    gained, lost = _only_in(after, before), _only_in(before, after)
    if gained and len(lost) == len(before.backends):
        # The service may have kept its name, and gone to another job or group.
        has_old_name = {one.service for one in gained} == {one.service for one in lost}
        yield f"moved to {_services(gained, None if has_old_name else change.job)}"
        return
    if gained:
        yield f"now also served by {_services(gained, change.job)}"
    if lost:
        yield f"no longer served by {_services(lost, change.job)}"


def _only_in(route: pb.Route, other: pb.Route) -> list[pb.RouteBackend]:
    others = {one.SerializeToString() for one in other.backends}
    return [one for one in route.backends if one.SerializeToString() not in others]


def _edits(before: pb.Route, after: pb.Route) -> Iterator[str]:
    if before.middlewares != after.middlewares:
        yield f"middlewares {_contrast(before.middlewares, after.middlewares, 'none')}"
    if before.tls != after.tls:
        yield "TLS on" if after.tls else "TLS off"
    if before.entry_points != after.entry_points:
        yield f"entry points {_contrast(before.entry_points, after.entry_points, 'the default')}"
    if before.router != after.router:
        yield f"name {_quoted(before.router)} → {_quoted(after.router)}"


def _contrast(old: Sequence[str], new: Sequence[str], empty: str) -> str:
    return f"{_names(old) or empty} → {_names(new) or empty}"


def _services(backends: Iterable[pb.RouteBackend], own_job: JobSummary | None) -> str:
    """Names each service. With no `own_job`, it says in which group and job each one is."""
    names: dict[str, None] = {}
    for one in backends:
        name = f"service {_quoted(one.service)}"
        if own_job is None:
            name += f" of group {_quoted(one.group)} in {_job(one.job)}"
        elif _job(one.job) != _job(own_job):
            name += f" of {_job(one.job)}"
        names[name] = None
    return first_few(list(names), _MOST_NAMES)


def _job(job: JobSummary) -> str:
    """The job's name without its environment, which the label has."""
    return f"job {_quoted(words.job(JobSummary(id=job.id, namespace=job.namespace)))}"


def _addresses(addresses: Iterable[str]) -> str:
    short = (words.shortened(address, _LONGEST_TEXT) for address in addresses)
    return first_few(list(dict.fromkeys(short)), _MOST_ADDRESSES)


def _names(names: Iterable[str]) -> str:
    return first_few(list(map(_quoted, names)), _MOST_NAMES)


def _quoted(text: str) -> str:
    return quote(words.shortened(text, _LONGEST_TEXT))
