"""The line of each route, from replies that are written by hand."""

import pytest

from meshplan.v1 import route_pb2 as pb
from meshplan.v1.conclusion_pb2 import CONCLUSION_PASS
from meshplan.v1.plan_pb2 import JobSummary
from meshplan.v1.plan_service_pb2 import PlanFleetResponse, PlanUpdateResponse
from meshplan.v1.report_pb2 import RENDER_FORMAT_MARKDOWN, RENDER_FORMAT_TEXT, RenderOptions
from meshplan_cli import fleets
from meshplan_server.render import render_fleet, render_plan
from tests.support import example, plan

SHOP, BLOG = (JobSummary(id=name, namespace="default") for name in ("shop", "blog"))
TEXT, MARKDOWN = (RenderOptions(format=one) for one in (RENDER_FORMAT_TEXT, RENDER_FORMAT_MARKDOWN))
ROLLOUT = {"outage": pb.ROUTE_OUTAGE_UNTIL_REPLACED, "outage_status": 404}
LASTING = {"outage": pb.ROUTE_OUTAGE_LASTING, "outage_status": 404}


def backend(service="shop", job=SHOP):
    return pb.RouteBackend(service=service, job=job, group="web")


def route(address="shop.example.com", **fields):
    usual = {"router": "shop", "rule": f"Host(`{address}`)", "addresses": [address]}
    return pb.Route(**usual | {"backends": [backend()]} | fields)


def change(kind, before=None, after=None, **fields):
    usual = {"load_balancer": "Traefik", "prefix": "traefik", "provider": "consul"}
    usual |= {"protocol": "http", "job": SHOP}
    return pb.RouteChange(
        kind=f"ROUTE_CHANGE_KIND_{kind}", before=before, after=after, **usual | fields
    )


def edit(kind, **fields):
    return change(kind, route(), route(**fields))


def shown(*changes, options=TEXT):
    reply = PlanUpdateResponse(job=SHOP, routes=changes, conclusion=CONCLUSION_PASS)
    return render_plan(reply, options)


def lines(*changes, options=TEXT):
    return shown(*changes, options=options).splitlines()[2:]


@pytest.mark.parametrize(
    ("given", "says"),
    [
        (
            change("UNCHANGED", route(), route(), **ROLLOUT),
            "404 until the last old allocation has gone",
        ),
        (
            change("MODIFIED", route(), route(tls=True), **ROLLOUT),
            "404 until the last old allocation has gone; then changed: TLS on",
        ),
        (
            change("MODIFIED", route(), route(broken=True, backends=[]), **LASTING),
            "404 until it is mended",
        ),
        (
            change("MODIFIED", route(), route("b.example", broken=True), **LASTING),
            "404 until it is mended, also at b.example",
        ),
        (
            change("MODIFIED", route(addresses=[]), route(broken=True), **LASTING),
            "404 until it is mended",
        ),
        (
            change("ADDED", None, route(broken=True), **LASTING),
            "added, but 404 until it is mended",
        ),
        (
            change("ADDED", None, route(middlewares=["login"])),
            'added, to service "shop", through "login"',
        ),
        (
            change("ADDED", None, route(backends=[]), needs_settings=True),
            "added; whether it works depends on Traefik's settings",
        ),
        (change("REMOVED", route()), 'removed  (router "shop")'),
        (edit("MOVED", address="store.example.com"), "moved to store.example.com"),
        (edit("MOVED", addresses=["shop.example.com", "b.example"]), "now also at b.example"),
        (edit("MOVED", rule="Method(`GET`)"), 'moved to the rule "Method(`GET`)"'),
        (edit("MOVED", backends=[backend("store")]), 'moved to service "store"'),
        (
            edit("MOVED", backends=[backend(job=BLOG)]),
            'moved to service "shop" of group "web" in job "blog"',
        ),
        (
            edit("MOVED", backends=[backend(), backend("blog", BLOG)]),
            'now also served by service "blog" of job "blog"',
        ),
        (edit("MOVED", masked=True), "moved; the change is masked"),
        (edit("MODIFIED", middlewares=["a", "b"]), 'changed: middlewares none → "a", "b"'),
        (
            edit("MODIFIED", router="store", entry_points=["web"]),
            'changed: entry points the default → "web"; name "shop" → "store"',
        ),
        (edit("MODIFIED"), "changed: options"),
        (change("MODIFIED", route(broken=True, backends=[]), route()), "mended"),
    ],
)
def test_the_line_of_one_route(given, says):
    assert lines(given) == [f"Route  shop.example.com  {says}"]


def test_a_route_with_no_address_goes_by_its_router():
    dns = route(router="dns", rule="", addresses=[])
    down = change("UNCHANGED", dns, dns, protocol="udp", outage=pb.ROUTE_OUTAGE_UNTIL_PROMOTION)
    assert lines(down) == ['Route  router "dns"  down until the canaries are promoted  (UDP)']


def test_routes_at_one_address_are_told_apart():
    secure = route(router="shop-tls", tls=True, entry_points=["websecure"])
    changes = [change("ADDED", None, one) for one in (route(), secure)]
    changes.append(change("ADDED", None, route(), provider="nomad"))
    assert [line.partition("  (")[2] for line in lines(*changes)] == [
        """router "shop", Consul's catalog)""",
        """router "shop-tls", TLS, at "websecure", Consul's catalog)""",
        """router "shop", Nomad's catalog)""",
    ]


def test_an_outage_comes_first_and_a_long_list_is_cut_short():
    changes = [change("ADDED", None, route(f"{number}.example.com")) for number in range(30)]
    changes.append(change("UNCHANGED", route(), route(), **ROLLOUT))
    first, *_, last = lines(*changes)
    assert "404" in first
    assert last == "… and 11 more routes; --verbose lists them"
    assert len(lines(*changes, options=RenderOptions(format=TEXT.format, verbose=True))) == 31
    comment = shown(*changes, options=MARKDOWN)
    assert comment.startswith("### ⚠️")
    assert comment.index("404") < comment.index("**Routes**") < comment.index("20 more routes")
    small = shown(*changes, options=RenderOptions(format=MARKDOWN.format, max_bytes=1000))
    assert len(small.encode()) <= 1000
    assert "404" in small
    assert "**Left out to fit:** route ×" in small


def test_each_environment_keeps_its_routes_also_those_of_an_unchanged_job():
    def of(environment):
        job = JobSummary(id="blog", namespace="default", environment=environment)
        cut = change("UNCHANGED", route(), route(), job=job, **LASTING)
        return PlanFleetResponse(routes=[cut], conclusion=CONCLUSION_PASS)

    text = render_fleet(fleets.merged({name: of(name) for name in ("prod", "test")}), TEXT)
    for name in ("prod", "test"):
        assert f'{name}: shop.example.com  404 until it is mended  (job "blog")' in text


def test_the_consul_line_repeats_a_long_edit_of_tags_only_if_the_values_differ():
    old = example("route-in-rollout", "before")
    new = old.replace("shop.example", "store.example")
    assert "~ shop ×2   tags: as above\n" in plan(old, new, render=TEXT).rendered
    filled = plan(old, new.replace("store.", "${NOMAD_GROUP_NAME}."), render=TEXT).rendered
    assert '+"traefik.http.routers.shop.rule=Host(`web.example.com`)"' in filled


def test_a_users_text_stays_text():
    text = "\x1b[2J\n::error::<img src=x> @team [a](https://example.com)"
    moved = change("MOVED", route(text), route(f"{text}/", router=text, middlewares=[text]))
    [line] = lines(moved)
    assert "\x1b" not in line
    [item] = [one for one in shown(moved, options=MARKDOWN).splitlines() if "img" in one]
    assert not set("<@[") & set("".join(item.split("`")[::2]))
