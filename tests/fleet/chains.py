"""Puts random routers, splitters and resolvers to a real Consul, and compares where calls end.

tests/lab/isolated .venv/bin/python -m tests.fleet.chains SETS [SEED]
"""

import json
import random
import sys
from collections import Counter

from meshplan.v1.consul_pb2 import ConsulKnowledge
from meshplan_server.callers import routes
from meshplan_server.callers.entries import Consul
from meshplan_server.callers.model import NOWHERE, Call, Kind, Tenancy
from tests.lab.polling import fetch
from tests.lab.secured_lab import CONSUL_ROOT, CONSUL_URL, consul, consul_with_acls

SUBSETS = ("v1", "v2")
MATCHES = ({}, {"PathPrefix": "/"}, {"PathPrefix": "/a"}, {"PathExact": "/"}, {"Methods": ["GET"]})
WEIGHTS = ((100,), (50, 50), (100, 0), (0, 20, 80))
HERE, ELSEWHERE = "dc1", "dc2"


def random_entries(rng, names):
    """Consul refuses some of them, such as those that close a circle."""

    def destination():
        to = {"Service": rng.choice(names)} if rng.random() < 0.7 else {}
        return to | ({"ServiceSubset": rng.choice(SUBSETS)} if rng.random() < 0.35 else {})

    def far(key, value):
        return {key: value} if rng.random() < 0.2 else {}

    subsets = {"Subsets": {name: {} for name in SUBSETS}}
    for name in names:
        yield {"Kind": "service-resolver", "Name": name} | subsets
    for name in names:
        resolver = {"Kind": "service-resolver", "Name": name} | subsets
        if rng.random() < 0.3:
            resolver["DefaultSubset"] = rng.choice(SUBSETS)
        if rng.random() < 0.25:
            resolver["Redirect"] = destination() | far("Datacenter", ELSEWHERE)
        elif rng.random() < 0.5:
            keys = rng.sample(("*", *SUBSETS), rng.randint(1, 2))
            resolver["Failover"] = {
                k: destination() | far("Datacenters", [ELSEWHERE]) for k in keys
            }
        yield resolver
        if rng.random() < 0.6:
            splits = [{"Weight": weight} | destination() for weight in rng.choice(WEIGHTS)]
            yield {"Kind": "service-splitter", "Name": name, "Splits": splits}
        if rng.random() < 0.5:
            matches = rng.choices(MATCHES, k=rng.randint(1, 3))
            ways = [{"Match": {"HTTP": one}, "Destination": destination()} for one in matches]
            yield {"Kind": "service-router", "Name": name, "Routes": ways}


def in_consul(name, protocol):
    """The services and datacenters that can get a request, and whether there is more than one."""
    chain = consul("POST", f"/v1/discovery-chain/{name}", {"OverrideProtocol": protocol})["Chain"]
    pending, firsts, spares = [chain["StartNode"]], set(), set()

    def place(target):
        return chain["Targets"][target]["Service"], chain["Targets"][target]["Datacenter"]

    while pending:
        node = chain["Nodes"][pending.pop()]
        pending += [split["NextNode"] for split in node.get("Splits", ()) if split.get("Weight")]
        for route in node.get("Routes", ()):
            pending.append(route["NextNode"])
            if (route["Definition"].get("Match") or {}).get("HTTP", {}) in MATCHES[:2]:
                break
        if resolver := node.get("Resolver"):
            firsts.add(place(resolver["Target"]))
            spares.update(map(place, resolver.get("Failover", {}).get("Targets", ())))
    return firsts, spares


def in_meshplan(name, protocol, entries):
    known = Consul(ConsulKnowledge(live_entries=[{"text": json.dumps(entries)}]), ())
    tenancy = Tenancy(*["default"] * 3)
    call = Call("caller", name, Kind.UPSTREAM, tenancy, (HERE,), "", NOWHERE, protocol=protocol)
    ends = routes.followed(call, known.after)
    places = {(end.name, end.consul_datacenter or HERE) for end in ends}
    return places, any(end.is_one_of_several for end in ends)


def compare(sets, seed):
    """Counts the calls by outcome, and gives the entries of each on which the two differ."""
    all_http = {"Kind": "proxy-defaults", "Name": "global", "Config": {"protocol": "http"}}
    consul("PUT", "/v1/config", all_http)
    rng, counts, differences = random.Random(seed), Counter(), []
    for number in range(sets):
        names = [f"{letter}{number}" for letter in "abcd"]
        entries = {(e["Kind"], e["Name"]): e for e in random_entries(rng, names) if _is_taken(e)}
        for name, protocol in ((name, one) for name in names for one in ("", "tcp", "grpc")):
            firsts, spares = in_consul(name, protocol)
            places, are_several = in_meshplan(name, protocol, list(entries.values()))
            # meshplan does not follow a failover to another datacenter, but knows that it is there.
            wanted = firsts | {spare for spare in spares if spare[1] == HERE}
            if not wanted <= places <= firsts | spares or are_several < (len(firsts | spares) > 1):
                outcome = "differ"
                differences.append((name, protocol, list(entries.values())))
            elif are_several and len(firsts | spares) == 1:
                outcome = "less certain"
            else:
                outcome = "agree, and stay" if places == {(name, HERE)} else "agree, and are led on"
            counts[outcome] += 1
    return counts, differences


def _is_taken(entry):
    url = f"{CONSUL_URL}/v1/config?token={CONSUL_ROOT}"
    return fetch("PUT", url, json.dumps(entry).encode())[0] == 200


if __name__ == "__main__":
    with consul_with_acls():
        found, wrong = compare(int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0)
    print(dict(found), *map(json.dumps, wrong[:3]), sep="\n")
    sys.exit(bool(wrong))
