"""What Consul's config entries make of calls and of a proxy's settings."""

import json

import pytest

from meshplan.v1.plan_pb2 import ACTION_IN_PLACE
from meshplan_server.callers.entry_kinds import entries_in
from meshplan_server.hcl.hcl1 import UnreadableError, blocks_of, text_of
from tests.fleet.findings import ERROR, INFO, WARNING, alone, changed, edited, severities
from tests.fleet.jobs import API, WEB, ingress, job, meshed, service

IDLE_WEB = job("web", meshed("web"))


def entry(kind, name, **fields):
    return json.dumps({"Kind": kind, "Name": name, **fields})


def knowing(*standing, before=(), after=(), live=(), **rest):
    sides = {"current": (*standing, *before), "desired": (*standing, *after), "live": live}
    texts = {f"{side}_entries": [{"name": "e", "text": t} for t in sides[side]] for side in sides}
    return texts | rest


def intentions(destination, **actions):
    sources = [
        {"Name": name.replace("any", "*"), "Action" if isinstance(to, str) else "Permissions": to}
        for name, to in actions.items()
    ]
    return entry("service-intentions", destination, Sources=sources)


def permission(action, **http):
    return {"Action": action, "HTTP": http}


def redirect(name, **to):
    return entry("service-resolver", name, Redirect=to)


@pytest.mark.parametrize(
    "text",
    [
        'Kind = "k"\nSources = [\n{\nName = "a"\n},\n{ Name = "b", Action = "deny" },\n]',
        'kind = "k" # why\nsources { name = "a" }\n/* and */ sources {\n"name" = "b"\n}',
        'Kind = "k"\nSources = [{ Name = "a" HTTP { N = 1.5 } }, { Name = "b"\nD = <<E\n}\nE\n}]',
        '\ufeff\n{"kind": "k", "sources": [{"name": "a"}, {"Name": "b"}]}',
    ],
)
def test_every_spelling_of_an_entry_is_read(text):
    [body] = entries_in(text)
    assert text_of(body, "Kind") == "k"
    assert [text_of(one, "Name") for one in blocks_of(body, "Sources")] == ["a", "b"]


@pytest.mark.parametrize(
    "text", ["a = {", "a = }", 'a = "b', "a", "a = [", "{", "[1]", "a = <<E\n", "a = " + "[" * 999]
)
def test_a_broken_entry_is_refused(text):
    with pytest.raises(UnreadableError):
        entries_in(text)


DENY_ALL, EVERYTHING = intentions("*", any="deny"), {"PathPrefix": "/"}
INTENTIONS = {
    "none": ([], []),
    "denied": ([intentions("api", web="deny")], WARNING),
    "denied by default": ([DENY_ALL], WARNING),
    "allowed over the default": ([DENY_ALL, intentions("api", web="allow")], []),
    "an exact source wins": ([intentions("api", any="deny", web="allow")], []),
    "an exact destination wins": (
        [intentions("api", any="deny"), intentions("*", web="allow")],
        WARNING,
    ),
    "only others are allowed": ([intentions("api", other="allow")], INFO),
    "and the rest denied": ([DENY_ALL, intentions("api", other="allow")], WARNING),
    "a peer's is another": (
        [
            entry(
                "service-intentions", "*", Sources=[{"Name": "web", "Peer": "p", "Action": "deny"}]
            )
        ],
        [],
    ),
    "some requests are allowed": (
        [intentions("api", web=[permission("allow", Methods=["GET"]), permission("deny")])],
        [],
    ),
    "all are denied first": (
        [intentions("api", web=[permission("deny", **EVERYTHING), permission("allow")])],
        WARNING,
    ),
    "some are denied": ([intentions("api", web=[permission("deny", PathExact="/a")])], INFO),
    "files disagree": ([intentions("api", web="deny"), intentions("api", web="allow")], []),
    "one is unreadable": ([DENY_ALL, "Kind = {"], INFO),
    "the destination of a redirect counts": (
        [redirect("api", Service="b"), intentions("api", web="allow"), DENY_ALL],
        WARNING,
    ),
}


@pytest.mark.parametrize("case", INTENTIONS)
def test_whether_a_new_upstream_is_denied(case):
    entries, expected = INTENTIONS[case]
    consul = knowing(*entries)
    assert severities(edited([API], IDLE_WEB, WEB, consul=consul), "upstream-denied") == expected
    findings = alone(IDLE_WEB, WEB, consul=consul).findings
    assert [one.severity for one in findings if one.code == "upstream-denied"] == expected
    assert not edited([API], WEB, WEB.replace(":1", ":2"), consul=consul).findings


def test_an_edit_of_the_intentions_alone_can_deny_a_call():
    consul = knowing(DENY_ALL, before=[intentions("api", web="allow", edge="allow")])
    reply = changed([API, WEB, job("in", ingress("api"))], {}, {}, consul=consul)
    assert severities(reply, "upstream-denied") == WARNING * 2


def test_live_entries_stand_unless_the_change_edits_them():
    denied, allowed = (intentions("api", web=action) for action in ("deny", "allow"))
    kept, added = knowing(allowed, live=[f"[{denied}]"]), knowing(after=[allowed], live=[denied])
    assert severities(edited([API], IDLE_WEB, WEB, consul=kept), "upstream-denied") == WARNING
    assert not edited([API], IDLE_WEB, WEB, consul=added).findings


def test_what_was_not_read_is_an_assumption():
    consul = knowing("Kind = {", unread=["Consul refused"])
    for reply in (
        alone(IDLE_WEB, WEB, consul=consul),
        edited([], WEB, None, consul=consul).summary,
    ):
        said = [one.message for one in reply.assumptions if one.code == "config-entries-not-read"]
        assert [one.partition(": ")[2] for one in said] == [
            "Consul refused",
            "e (it is not valid HCL at line 1)",
        ]


NEXT = job("api", meshed("next"))
TO_NEXT = redirect("api", Service="next")


def router(to=None, **http):
    route = {"Match": {"HTTP": http}, "Destination": to or {"Service": "next"}}
    return entry("service-router", "api", Routes=[route])


def failover(**by_subset):
    return entry("service-resolver", "api", Failover=by_subset)


def upstream_config(caller="web", **settings):
    return entry("service-defaults", caller, UpstreamConfig=settings)


def splitter(share):
    splits = [{"Weight": share, "Service": "next"}, {"Weight": 100 - share}]
    return entry("service-splitter", "api", Splits=splits)


TCP, OLD = {"Protocol": "tcp"}, {"ServiceSubset": "old"}
ROUTES = {
    "a rename with a redirect": (API, NEXT, knowing(after=[TO_NEXT]), []),
    "the end of a redirect goes": (NEXT, None, knowing(TO_NEXT), ERROR),
    "the end of two goes": (
        NEXT,
        None,
        knowing(redirect("api", Service="b"), redirect("b", Service="next")),
        ERROR,
    ),
    "a redirected name goes": (API, None, knowing(TO_NEXT), []),
    "a peer answers": (API, None, knowing(redirect("api", Peer="far")), []),
    "a circle": (API, None, knowing(TO_NEXT, redirect("next", Service="api")), []),
    "it fails over": (
        API,
        None,
        knowing(entry("service-resolver", "api", Failover={"*": {"Service": "b"}})),
        WARNING,
    ),
    "one route's end goes": (NEXT, None, knowing(router(PathPrefix="/a")), WARNING),
    "all is routed away": (API, None, knowing(router(**EVERYTHING)), []),
    "a share goes": (NEXT, None, knowing(splitter(10)), WARNING),
    "no share goes": (NEXT, None, knowing(splitter(0)), []),
    "a route to a subset is not split": (
        API,
        None,
        knowing(router(OLD, PathPrefix="/a"), splitter(100)),
        WARNING,
    ),
    "all goes to a subset": (API, None, knowing(router(OLD), splitter(100)), ERROR),
    "another route is split": (API, None, knowing(router({"Service": "api"}), splitter(100)), []),
    "the service to fail over to goes": (
        NEXT,
        None,
        knowing(failover(**{"*": {"Targets": [{"Service": "next"}]}})),
        WARNING,
    ),
    "it fails over to its own subset": (API, None, knowing(failover(**{"*": OLD})), ERROR),
    "only a subset fails over": (API, None, knowing(failover(old={"Service": "b"})), ERROR),
    "an older snapshot's failover": (API, None, knowing(failover(**{"*": True})), WARNING),
    "all upstreams are tcp": (
        API,
        None,
        knowing(splitter(100), upstream_config(Defaults=TCP)),
        ERROR,
    ),
    "an override wins": (
        API,
        None,
        knowing(
            splitter(100),
            upstream_config(Defaults=TCP, Overrides=[{"Name": "api", "Protocol": "http"}]),
        ),
        [],
    ),
    "other upstreams and callers are tcp": (
        API,
        None,
        knowing(
            splitter(100),
            upstream_config(Overrides=[TCP | {"Name": "b"}, TCP | {"Name": "api", "Peer": "p"}]),
            upstream_config("api", Defaults=TCP),
        ),
        [],
    ),
    "a gateway takes over": (
        API,
        job("api", service("api")),
        knowing(after=[entry("terminating-gateway", "out", Services=[{"Name": "api"}])]),
        [],
    ),
}


@pytest.mark.parametrize("case", ROUTES)
def test_a_call_is_followed(case):
    before, after, consul, expected = ROUTES[case]
    reply = edited([WEB], before, after, consul=consul)
    alarms = [one.finding.severity for one in reply.findings]
    assert [severity for severity in alarms if [severity] != INFO] == expected


def calling_by(protocol):
    return job("web", meshed("web", "api", settings=f'config {{\nprotocol = "{protocol}"\n}}'))


@pytest.mark.parametrize(
    ("protocol", "routing", "of_api", "of_next"),
    [
        ("tcp", [splitter(100)], ERROR, []),
        ("tcp", [router()], ERROR, []),
        ("tcp", [router(OLD), TO_NEXT], [], ERROR),
        ("http", [splitter(100), upstream_config(Defaults=TCP)], [], ERROR),
    ],
)
def test_a_tcp_upstream_follows_only_resolvers(protocol, routing, of_api, of_next):
    for goes, expected in ((API, of_api), (NEXT, of_next)):
        reply = edited([calling_by(protocol)], goes, None, consul=knowing(*routing))
        assert severities(reply) == expected
        assert ("passes over" in str(reply)) == bool(expected and protocol == "tcp")


def test_an_upstream_that_becomes_tcp_loses_a_name_that_is_only_split():
    consul = knowing(splitter(100))
    [one] = edited([NEXT], WEB, calling_by("tcp"), consul=consul).findings
    assert 'only HTTP requests are routed to "next"' in one.finding.message
    assert not edited(
        [NEXT, job("b", meshed("api"))], WEB, calling_by("tcp"), consul=consul
    ).findings


def test_a_redirect_that_goes_leaves_its_callers_unanswered():
    [one] = changed([WEB, NEXT], {}, {}, consul=knowing(before=[TO_NEXT])).findings
    assert 'no longer lead to "next"' in one.finding.message


@pytest.mark.parametrize("routing", [redirect("api", Service="apis"), router(PathPrefix="/a")])
def test_a_routed_name_is_not_unknown(routing):
    like_it = job("api", meshed("apis"))
    assert severities(edited([like_it], IDLE_WEB, WEB), "unanswered-call") == WARNING
    assert not edited([like_it], IDLE_WEB, WEB, consul=knowing(routing)).findings


def proxied(settings=""):
    return job("web", service("web", f"sidecar_service {{\nproxy {{\n{settings}\n}}\n}}")).replace(
        'mode = "bridge"', 'mode = "bridge"\nport "m" {}'
    )


def defaults_of_all(**config):
    return entry("proxy-defaults", "global", Config=config)


HTTP, METRICS = 'config {\nprotocol = "http"\n}', 'config {\nenvoy_prometheus_bind_addr = ":1"\n}'
EXPOSE = 'expose {\npath {\npath = "/m"\nlocal_path_port = 1\nlistener_port = "m"\n}\n}'
SUPPLIED = {
    "a protocol for all": (HTTP, defaults_of_all(protocol="http"), defaults_of_all(protocol="tcp")),
    "its own protocol": (
        HTTP,
        entry("service-defaults", "web", Protocol="http"),
        entry("service-defaults", "other", Protocol="http"),
    ),
    "a bootstrap setting": (
        METRICS,
        defaults_of_all(envoy_prometheus_bind_addr=":1"),
        defaults_of_all(envoy_prometheus_bind_addr=":2"),
    ),
    "exposed paths": (
        EXPOSE,
        entry("service-defaults", "web", Expose={"Paths": [{"Path": "/m"}]}),
        entry("service-defaults", "web", Expose={"Paths": [{"Path": "/other"}]}),
    ),
}


@pytest.mark.parametrize("case", SUPPLIED)
def test_a_setting_that_moves_to_an_entry_is_no_cause_for_a_warning(case):
    setting, same, other = SUPPLIED[case]
    before, after = proxied(setting), proxied()
    assert alone(before, after, consul=knowing(after=[other])).findings
    in_a_fleet = edited([], before, after, consul=knowing(after=[same])).jobs[0].plan
    for plan in (alone(before, after, consul=knowing(after=[same])), in_a_fleet):
        assert (list(plan.findings), plan.groups[0].needs) == ([], ACTION_IN_PLACE)
