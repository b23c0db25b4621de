"""Holds what meshplan says of a set of tags against what real Traefik built from it.

Which routes a set asks for, and which of them are lost, is worked out from the tags' text and from
Traefik's answers alone.
"""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

from google.protobuf.json_format import MessageToJson, Parse

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan.v1.route_pb2 import RouteChange
from tests.fleet.jobs import fleet
from tests.lab.consul_stand_in import SIDECAR
from tests.lab.route_lab import ENTRY_POINTS
from tests.tag_sets.services import OWN, job_files
from tests.tag_sets.trial import Key

CALLED_BROKEN = "a route that works is called broken"
NEEDLESS_WARNING = "a respelling that changes no route gets a warning"
MISSED = "a broken set is not foreseen"
NOT_LISTED = "a router that Traefik serves is not listed"
NOT_BUILT = "a router that Traefik does not serve is listed as working"
DIFFERS = "a router is listed with another rule, other options or other servers"

_ROUTER_TAG = re.compile(r"traefik\.(http|tcp|udp)\.routers\.([^.=]+)\.([^=]*)=(.*)", re.IGNORECASE)


def _tags(services):
    """Yields each tag that is registered, with its provider."""
    for service in services:
        for index in range(service.count):
            for tag in service.filled_in(service.all_tags, index):
                yield service.provider, tag.replace(OWN, "")


def _named_routers(services):
    """The rule of each router that a tag names, or an empty one."""
    rules = {}
    for provider, tag in _tags(services):
        if found := _ROUTER_TAG.match(tag):
            key = Key(provider, found[1].lower(), found[2].lower())
            rules[key] = found[4] if found[3] == "rule" else rules.get(key, "")
    return rules


def served(answers):
    """The routers that are served under any release or setting."""
    return [pair for routers in answers.values() for pair in routers.items() if not pair[1].errors]


def _possible(answers, *sides):
    """Leaves out connectByDefault if it hides a service, as it does one that has no sidecar."""
    in_consul = [one for side in sides for one in side if one.provider == "consul"]
    is_possible = all(one.sidecar in ([], one.tags) for one in in_consul)
    return {one: answers[one] for one in answers if is_possible or one[1] != "connectByDefault"}


def lost_routes(before, after, answers):
    """The routes that `after` asks for, and that no release serves under any setting.

    It asks for each router that it names, for the routers of `before` unless it only renames them,
    and for each rule of `before` whose text it still holds.
    """
    working = served(_possible(answers, before, after))
    keys = {key._replace(name=key.name.lower()) for key, _ in working}
    rules = {router.rule for _, router in working}
    lost = {key.name for key in _named_routers(after) if key not in keys}
    for key, rule in _named_routers(before).items():
        is_served = rule and any(rule in one for one in rules)
        is_still_written = rule and any(rule in tag for _, tag in _tags(after))
        has_its_name = any(one.name == key.name for one in keys)
        if not is_served and (is_still_written or not has_its_name):
            lost.add(key.name)
    return lost if working else lost or {"the implied router"}


class Said(NamedTuple):
    """What meshplan says of a set: as new jobs, and as a change to the set that worked."""

    routes: dict  # those of the new jobs, by key
    changes: dict  # those that the change bears on
    warnings: list  # about routes, in the plan of the change


def route_warnings(reply):
    findings = [one.finding for one in reply.findings]
    findings += [one for job in reply.jobs for one in job.plan.findings]
    serious = (one for one in findings if one.severity in (SEVERITY_WARNING, SEVERITY_ERROR))
    return [one for one in serious if one.code.startswith("route-")]


def _of_allocation(change, index):
    """meshplan lists a router once, although its name differs by allocation."""
    return Parse(MessageToJson(change).replace("${NOMAD_ALLOC_INDEX}", str(index)), RouteChange())


def ask_meshplan(case, settings):
    def routes(reply):
        assert not any(job.diagnostics for job in reply.jobs), reply
        listed = [one for one in reply.routes if one.HasField("after")]
        indexes = range(max(one.count for one in case.after))[::-1]  # the last to be listed wins
        each = (_of_allocation(one, index) for one in listed for index in indexes)
        return {Key(one.provider, one.protocol, one.after.router): one for one in each}

    new = routes(fleet({}, job_files(case.after), traefik=settings))
    change = fleet(job_files(case.before), job_files(case.after), traefik=settings)
    return Said(new, routes(change), route_warnings(change))


def _broken(routes):
    return {key for key, change in routes.items() if change.after.broken}


def _wronged(routes, routers):
    """The routes that are called broken, and are among the routers that Traefik serves.

    A router that Traefik adds with its default rule is not the route whose name it happens to have.
    """
    broken = _broken(routes)
    return {
        key
        for key, router in routers
        if key in broken and not (routes[key].after.rule and router.rule == f"Host(`{key.name}`)")
    }


def _called_working(case, said):
    """A tag that has lost its router's name makes a router that the lab cannot trace to a set."""
    tags = [tag for service in case.after for tag in service.all_tags]
    untraced = {found[1] for tag in tags if (found := re.search(r"\.routers\.(\w+)=", tag))}
    sure = {key for key, change in said.routes.items() if not change.needs_settings}
    return {key for key in sure - _broken(said.routes) if key.name not in untraced}


def _differences(route, router):
    def bare(names):
        return [name.partition("@")[0] for name in names]

    real_points = ENTRY_POINTS.keys() & router.entry_points
    pairs = {
        "rule": (route.rule if route.rule and not route.masked else router.rule, router.rule),
        "middlewares": (bare(route.middlewares), bare(router.middlewares)),
        "TLS": (route.tls, router.has_tls),
        "entry points": (ENTRY_POINTS.keys() & (route.entry_points or real_points), real_points),
        "servers": (
            {one.service for one in route.backends},
            {one.removesuffix(SIDECAR) for one in router.backends},
        ),
    }
    return [f"{what}: {ours}, not {real}" for what, (ours, real) in pairs.items() if ours != real]


class Comparison:
    def __init__(self):
        self.counts = Counter()
        self.disagreements = defaultdict(list)  # by kind: the case, and some words

    def add(self, case, answers, said):
        for kind, words in self._judge(case, answers, said):
            self.disagreements[kind].append((case, words))

    def _judge(self, case, answers, said):
        is_one_release = len({release for release, _ in answers}) == 1
        possible = served(_possible(answers, case.after))
        working = dict(possible).keys()
        self.counts.update({"sets": 1, "routes that work": len(working)})
        still_possible = served(_possible(answers, case.before, case.after))
        for key in _wronged(said.routes, possible) | _wronged(said.changes, still_possible):
            yield CALLED_BROKEN, key.name
        if lost := lost_routes(case.before, case.after, answers):
            self.counts["broken"] += 1
            if said.warnings or _broken(said.routes) or _broken(said.changes):
                self.counts["foreseen"] += 1
                self.counts["foreseen in a warning"] += bool(said.warnings)
            else:
                yield MISSED, ", ".join(sorted(lost))
        elif said.warnings:
            self.counts["not broken, and warned of"] += 1
            # A rule that two jobs share does conflict for a while if both respell it.
            lasting = [one for one in said.warnings if one.code != "route-dropped-in-rollout"]
            # Under one release, the set may have been at fault before it was respelt.
            if case.is_respelt and lasting and not is_one_release:
                yield NEEDLESS_WARNING, lasting[0].message
        if is_one_release:
            yield from self._compare_routers(case, answers, said)
            if not lost:
                yield from ((NOT_BUILT, key.name) for key in _called_working(case, said) - working)

    def _compare_routers(self, case, answers, said):
        hidden = [one for one in case.after if one.is_hidden]
        hidden_routers = {key.name for key in _named_routers(hidden)}
        hidden_names = {one.name.replace(OWN, "") for one in hidden}
        for key, router in next(iter(answers.values())).items():
            if router.errors or key.name in hidden_routers:
                continue
            self.counts["routers compared"] += 1
            in_sight = router._replace(backends=router.backends - hidden_names)
            if key not in said.routes:
                yield NOT_LISTED, key.name
            elif differences := _differences(said.routes[key].after, in_sight):
                yield DIFFERS, f"{key.name}: {'; '.join(differences)}"

    @property
    def share_foreseen(self):
        return self.counts["foreseen"] / self.counts["broken"]

    def report(self):
        lines = [f"{number:6}  {what}" for what, number in self.counts.items()]
        for kind, found in self.disagreements.items():
            lines.append(f"{len(found):6}  {kind}")
            lines += [f"{'':8}set {one.number} {one.edits}: {words}" for one, words in found]
        return "\n".join(lines)
