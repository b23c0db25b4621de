"""When old and new allocations of one job define a route differently, and what avoids it."""

import pytest

from meshplan.v1.diagnostic_pb2 import SEVERITY_INFO
from meshplan.v1.plan_pb2 import ACTION_IN_PLACE
from meshplan.v1.runbook_pb2 import RUNBOOK_STEP_KIND_EDIT, RUNBOOK_STEP_KIND_SUBMIT, Submission
from tests.routes.jobs import (
    ENABLE,
    group,
    job,
    job_of,
    retry,
    router,
    routes,
    said,
    service,
    warned,
)
from tests.support import plan

DROPPED = ["route-dropped-in-rollout"]
PLAIN, PATIENT = router(), router(middlewares="patient") + retry()
SYSTEM = 'type = "system"'


@pytest.mark.parametrize(
    ("old_count", "new_count", "update", "is_dropped"),
    [
        (2, 2, "", True),
        (1, 1, "", False),
        (2, 2, "max_parallel = 2", False),
        (3, 3, "max_parallel = 2", True),
        (3, 3, "max_parallel = 0", False),
        (1, 2, "", True),  # the new one takes the first turn
        (2, 1, "", False),  # one stops as the other is replaced
        (1, 1, "canary = 1", True),
        (2, 2, "canary = 2\nmax_parallel = 2", True),
    ],
)
def test_a_router_is_dropped_only_if_both_versions_run(old_count, new_count, update, is_dropped):
    update = f"update {{\n{update}\n}}"
    old, new = job(PLAIN, update, count=old_count), job(PATIENT, update, count=new_count, release=2)
    reply = plan(old, new)
    assert warned(reply) == (DROPPED if is_dropped else [])
    assert routes(reply) == [("storefront", "MODIFIED", "UNTIL_REPLACED" if is_dropped else "")]


@pytest.mark.parametrize(("count", "least"), [(2, "10s"), (4, "30s")])
def test_it_says_for_how_long(count, least):
    [finding] = said(plan(job(PLAIN, count=count), job(PATIENT, count=count, release=2)))
    assert any(line.endswith(f"has gone, which takes at least {least}") for line in finding.details)


def test_an_image_alone_lists_no_route():
    reply = plan(job(PATIENT), job(PATIENT, release=2))
    assert (said(reply), routes(reply)) == ([], [])


def test_the_runbook_gives_the_order_and_following_it_drops_nothing():
    old, tags_alone, new = job(PLAIN), job(PATIENT), job(PATIENT, release=2)
    first, second = plan(old, new, submission=Submission()).runbook
    assert first.kind == second.kind == RUNBOOK_STEP_KIND_EDIT
    assert "only the edits of the services' tags" in first.description
    assert plan(old, tags_alone).groups[0].action == ACTION_IN_PLACE
    for step in ((old, tags_alone), (tags_alone, new)):
        reply = plan(*step, submission=Submission())
        assert not said(reply)
        assert RUNBOOK_STEP_KIND_SUBMIT in {one.kind for one in reply.runbook}


def test_new_names_drop_nothing_either():
    old = job(PATIENT)
    edited = job(router(middlewares="patient") + retry(attempts=5), release=2)
    [finding] = said(plan(old, edited))
    assert finding.fix.endswith('"patient" a new name, and likewise each router that uses it')
    renamed = job(router("front", middlewares="stubborn") + retry("stubborn", 5), release=2)
    reply = plan(old, renamed)
    assert (said(reply), routes(reply)) == ([], [("front", "MODIFIED", "")])


def _from_meta(host, release):
    return job(router(host="${NOMAD_META_host}"), f'meta {{ host = "{host}" }}', release=release)


def _at_port(number, tags, release):
    tags = [*tags, f"traefik.http.services.shop.loadbalancer.server.port={number}"]
    return job(tags, more='address_mode = "alloc"', release=release)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (_from_meta("a.example.com", 1), _from_meta("b.example.com", 2)),
        (_at_port(8080, PLAIN, 1), _at_port(9090, PATIENT, 2)),
    ],
)
def test_tags_that_need_the_new_allocations_are_not_sent_ahead(old, new):
    [finding] = said(plan(old, new))
    assert finding.fix == 'give router "storefront" a new name'


def test_a_renamed_service_drops_a_router_that_names_none():
    new = job_of(group(service(PLAIN, "store"), release=2))
    reply = plan(job(PLAIN), new)
    assert any("a router that names no service" in line for line in said(reply)[0].details)
    assert routes(reply) == [("storefront", "MOVED", "UNTIL_REPLACED")]


@pytest.mark.parametrize(("release", "expected"), [(1, []), (2, DROPPED)])
def test_a_router_that_moves_to_another_group_meets_what_lingers(release, expected):
    other = router("admin", "admin.example.com")
    old = job_of(group(service(PLAIN)), group(service(other, "admin"), name="back"))
    new = job_of(
        group(service([]), release=release), group(service(other + PLAIN, "admin"), name="back")
    )
    assert warned(plan(old, new)) == expected


def test_a_router_for_each_index_is_replaced_with_its_allocation():
    name = "shop-${NOMAD_ALLOC_INDEX}"
    old, new = (router(name, f"{name}.example.{end}") for end in ("com", "org"))
    reply = plan(job(old), job(new, release=2))
    assert (said(reply), routes(reply)) == ([], [(name, "MOVED", "")])
    canary = "update { canary = 1 }"
    assert warned(plan(job(old, canary), job(new, canary, release=2))) == DROPPED


@pytest.mark.parametrize(("nodes", "expected"), [(1, []), (3, DROPPED)])
def test_a_system_job_drops_a_router_on_several_nodes(nodes, expected):
    top = f"{SYSTEM}\nupdate {{ max_parallel = 1 }}"
    old, new = job(PLAIN, top=top, count=1), job(PATIENT, top=top, count=1, release=2)
    assert warned(plan(old, new, nodes=nodes)) == expected
    unknown = plan(old, new)
    assert [one.severity for one in said(unknown)] == [SEVERITY_INFO]
    assert routes(unknown) == [("storefront", "MODIFIED", "")]


def test_the_routers_of_one_service_get_one_finding():
    old, new = (router("plain", host) + router("secure", host, tls="true") for host in "ab")
    [finding] = said(plan(job(old), job(new, release=2)))
    assert finding.message.startswith('Traefik drops routers "plain", "secure" during the rollout')
    [finding] = said(plan(job(old), job(old, more="connect {\nsidecar_service {}\n}")))
    assert '"plain"' in finding.message
    assert any('"secure"' in line for line in finding.details)


def test_a_finding_points_at_its_tag():
    text = job(router(entrypoint="web", priority=5)).replace('", "', '",\n"')
    [finding] = said(plan(None, text))
    assert "entrypoint=web" in text.splitlines()[finding.range.line - 1]


def test_a_route_that_is_left_to_traefiks_settings_is_information():
    reply = plan(job(PLAIN), job(PLAIN).replace(f'"{ENABLE}", ', ""))
    assert [one.severity for one in said(reply)] == [SEVERITY_INFO]
    assert [one.needs_settings for one in reply.routes] == [True]


def test_a_sidecar_with_fabios_tags_is_a_warning_only_where_the_route_worked():
    check = 'check {\ntype = "http"\npath = "/"\ninterval = "9s"\ntimeout = "1s"\n}'
    plain, meshed = (
        job(["urlprefix-/shop"], more=more).replace(f'"{ENABLE}", ', "")
        for more in (check, f"{check}\nconnect {{\nsidecar_service {{}}\n}}")
    )
    assert warned(plan(plain, meshed)) == ["route-broken"]
    assert [one.severity for one in said(plan(None, meshed))] == [SEVERITY_INFO]


@pytest.mark.parametrize("tags", [PLAIN, PATIENT])
def test_advice_against_a_gap_does_not_trade_it_for_a_dropped_route(tags):
    [gap] = plan(job(PLAIN, count=1), job(tags, count=1, release=2)).findings
    assert gap.code == "service-gap"
    assert ("tags and names in another update" in gap.fix) == (tags != PLAIN)
