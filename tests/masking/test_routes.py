"""No part of a tag leaks through a route or a finding about one, whatever its origin or format."""

import json

import pytest

from meshplan.v1.input_pb2 import Masking
from tests.audit.world import allocation, stored
from tests.cli.test_terraform import resource
from tests.fleet.jobs import fleet
from tests.live.history import Edited
from tests.masking.planting import everything, planned
from tests.support import example

FRAME = """job "%s" {
meta { part = "%s" }
group "web" {
count = 2
network {
port "http" {}
}
service {
name = "%s"
port = "http"
tags = %s
}
task "app" {
driver = "docker"
config { image = "app:%d" }
}
}
}
"""
ROUTER, VARIABLE = "traefik.http.routers.shop", 'variable "given" {}\n'
RULE = f"{ROUTER}.rule=Host(`shop.example.com`)"
PRIVATE = Masking(cluster_is_private=True)
# `@@` stands for the value. Each list puts it into a route, or into a finding about one.
PLACES = {
    "host": [f"{ROUTER}.rule=Host(`@@.example.com`)"],
    "path": [f"{ROUTER}.rule=Host(`shop.example.com`) && PathPrefix(`/@@`)"],
    "header": [f"{RULE} && Header(`X-Team`, `@@`)"],
    "broken rule": [f"{ROUTER}.rule=Host('@@.example.com')"],
    "router": ["traefik.http.routers.@@.rule=Host(`shop.example.com`)"],
    "slip in a router": [RULE, "traefik.http.routers.@@.tls=true"],
    "middleware": [RULE, f"{ROUTER}.middlewares=@@", "traefik.http.middlewares.@@.compress=true"],
    "from a file": [RULE, f"{ROUTER}.middlewares=gzip@file,@@@file"],
    "entry point": [RULE, f"{ROUTER}.entrypoints=web,@@"],
    "unknown option": [RULE, f"{ROUTER}.tls.@@=true", f"{ROUTER}.entrypoint=web"],
    "port": [RULE, "traefik.http.services.shop.loadbalancer.server.port=@@"],
    "prefix": ["@@.enable=true", "@@.http.routers.shop.rule=Host(`shop.example.com`)"],
    "through meta": [f"{ROUTER}.rule=Host(`$${{NOMAD_META_part}}-shop.example.com`)"],
    "fabio": ["urlprefix-@@.example.com/shop strip=/@@"],
}
# The first is too short for the rules that hold outside routes.
WORDS = ["Zq7", "quincewood"]


def job(tags, *, name="shop", image=1):
    part = "@@" if "NOMAD_META_part" in str(tags) else "none"
    return FRAME % (name, part, name, json.dumps(["traefik.enable=true", *tags]), image)


def with_value(tags, word, **fields):
    return job(tags, **fields).replace("@@", word)


def with_variable(tags, **fields):
    return VARIABLE + job(tags, **fields).replace("@@", "${var.given}")


def about_routes(reply):
    findings = [one.get("finding", one) for one in reply.get("findings", ())]
    return json.dumps([reply.get("routes"), [one for one in findings if "route-" in one["code"]]])


def assert_withheld(shell, line, word):
    """The command tells of the word among its routes if it is asked to, and otherwise nowhere."""
    asked = shell.run(f"{line} --format json --show-secrets")
    assert word.lower() in about_routes(asked.json).lower(), asked.out
    for form in ("text", "json", "markdown", "sarif"):
        done = shell.run(f"{line} --format {form} --verbose")
        assert word.lower() not in (done.out + done.err).lower(), done.out
        assert done.code == asked.code


@pytest.fixture(params=PLACES)
def tags(request):
    return PLACES[request.param]


@pytest.mark.parametrize("word", WORDS)
@pytest.mark.parametrize("paths", ["old/shop.hcl new/shop.hcl", "old new"])
def test_a_variables_value(shell, tags, word, paths):
    new = with_variable(tags, image=2)
    shell.write({"old/shop.hcl": VARIABLE + job([RULE]), "new/shop.hcl": new})
    assert_withheld(shell, f"plan {paths} -var given={word}", word)


def test_a_value_from_the_environment_or_an_ignored_file(shell, monkeypatch):
    shell.commit({"shop.hcl": VARIABLE + job([RULE]), ".gitignore": "*.vars"})
    shell.write({"shop.hcl": with_variable(PLACES["router"]), "own.vars": 'given = "Zq7"'})
    assert_withheld(shell, "plan --against HEAD -var-file own.vars", "Zq7")
    monkeypatch.setenv("NOMAD_VAR_given", "Zq7")
    assert_withheld(shell, "plan --against HEAD", "Zq7")


def test_a_job_that_terraform_marks_as_sensitive(shell, tags):
    marks = {"after_sensitive": {"jobspec": True}}
    change = resource("update", job([RULE]), with_value(tags, "Zq7", image=2), marks=marks)
    plan = {"format_version": "1.2", "planned_values": {}, "resource_changes": [change]}
    shell.write({"plan.json": json.dumps(plan)})
    assert_withheld(shell, "plan --terraform plan.json", "Zq7")


# A route that was broken before the change is not told of in so many words.
RUNNING = [name for name in PLACES if name not in ("unknown option", "port")]


@pytest.mark.parametrize("place", RUNNING)
@pytest.mark.parametrize("path", ["jobs/shop.hcl", "jobs"])
def test_what_only_the_running_job_holds(shell, site, place, path):
    site.run(with_value(PLACES[place], "Zq7"))
    shell.write({"jobs/shop.hcl": job([f"{ROUTER}.rule=Host(`new.example.com`)"], image=2)})
    assert_withheld(shell, f"plan {path}", "Zq7")


@pytest.mark.parametrize("path", ["jobs/shop.hcl", "jobs"])
def test_what_only_another_running_job_holds(shell, site, path):
    site.run(with_value(PLACES["host"], "Zq7", name="blog"))
    shell.write({"jobs/shop.hcl": job([RULE])})  # it takes the name of the other job's router
    assert_withheld(shell, f"plan {path}", "Zq7")


@pytest.mark.parametrize("path", ["jobs/shop.hcl", "jobs"])
def test_what_only_an_earlier_version_holds(shell, site, path):
    edited = Edited(with_value(PLACES["router"], "Zq7"), job([RULE], image=2)).running(1)
    edited.allocations.append(allocation(edited.versions[0], 1) | {"Name": "shop.web[1]"})
    site.run_edited(edited)
    shell.write({"jobs/shop.hcl": job([RULE], image=3)})
    assert_withheld(shell, f"plan {path}", "Zq7")


def test_a_router_that_decides_the_order_of_jobs(shell):
    shell.write({"old/a.hcl": with_variable(PLACES["router"])})
    shell.write({"new/b.hcl": with_variable(PLACES["router"]).replace('job "shop"', 'job "b"')})
    assert 'takes over router "Zq7"' in shell.run("plan old new -var given=Zq7 --show-secrets").out
    assert_withheld(shell, "plan old new -var given=Zq7", "Zq7")


SECRETS = {
    "in a rule": job([f"{RULE} && Header(`X-Api-Key`, `@@`)"], image=2),
    "in a broken rule": job([f"{RULE} && Query(`token`, `@@`"], image=2),
    "of a variable": 'variable "hook_secret" { default = "@@" }\n'
    + job([f"{ROUTER}.rule=Path(`/${{var.hook_secret}}`)"], image=2),
    "of a task": job(PLACES["path"], image=2).replace("driver", 'env { TOKEN = "@@" }\ndriver'),
}


@pytest.mark.parametrize("paths", ["old/shop.hcl new/shop.hcl", "old new", "new old"])
@pytest.mark.parametrize("secret", ["in a rule", "of a variable", "of a task"])
def test_a_secret_that_is_written_in_the_job(shell, secret, paths):
    new = SECRETS[secret].replace("@@", "walnut4711")
    shell.write({"old/shop.hcl": job([RULE]), "new/shop.hcl": new})
    assert_withheld(shell, f"plan {paths}", "walnut4711")


@pytest.mark.parametrize("secret", SECRETS)
def test_a_secret_that_is_written_in_another_job(secret):
    other = SECRETS[secret].replace("@@", "walnut4711").replace('"shop"', '"blog"')
    reply = planned(None, job([RULE]), other_jobs=[{"file": {"text": other}}])
    assert reply.routes
    assert "walnut4711" not in everything(reply)


@pytest.mark.parametrize("users", ["admin:walnut4711", "a:b,walnut4711", "walnut"])
def test_the_users_of_a_middleware(users):
    login = [RULE, f"{ROUTER}.middlewares=login", "traefik.http.middlewares.login.basicauth.users="]
    old, new = job([*login[:2], login[2] + "a:b"]), job([*login[:2], login[2] + users], image=2)
    for reply in (planned(old, new), fleet({"a": old}, {"a": new})):
        assert reply.routes
        assert "walnut" not in everything(reply)


@pytest.mark.parametrize(
    "tag",
    [
        f"{RULE} && Header(`X-Api-Key`, `@@`)",
        f"{RULE} && Query(`token=@@`)",
        "traefik.http.middlewares.m.basicauth.users=admin:@@",
        "traefik.http.middlewares.m.headers.customrequestheaders.X-Token=@@",
    ],
)
def test_a_damaged_tag_tells_no_more_of_its_secret_in_a_route_than_in_the_edit(tag):
    old, compared = job([RULE]), 0
    for at in range(len(ROUTER), tag.index("@@")):
        if not tag[at].isalnum():
            for typed in ("", ".", " ", ":", "'"):
                damaged = tag[:at] + typed + tag[at + 1 :]
                new = with_value([f"{ROUTER}.middlewares=m", damaged], "walnut47", image=2)
                if "walnut" not in str(planned(old, new).changes):
                    compared += 1
                    for reply in (planned(old, new), fleet({"a": old}, {"a": new})):
                        assert "walnut" not in everything(reply), damaged
    assert compared > 5


def test_masking_everything(shell, tags):
    shell.write({"old/shop.hcl": job([RULE]), "new/shop.hcl": with_value(tags, "Zq7", image=2)})
    for paths in ("old/shop.hcl new/shop.hcl", "old new"):
        done = shell.run(f"plan {paths} --mask-all --format json")
        assert done.json["routes"]
        assert "zq7" not in done.out.lower()
        assert "shop.example.com" not in done.out


@pytest.mark.parametrize("place", RUNNING)
def test_no_reply_depends_on_a_value_of_a_private_cluster(place):
    def replies(word):
        own, other = (
            json.dumps(stored(with_value(PLACES[place], word, name=name)))
            for name in ("shop", "blog")
        )
        as_a_file = with_value(PLACES[place], word, name="blog")
        desired, options = job([RULE], image=2), {"masking": PRIVATE, "show_secrets": True}
        return [
            planned(own, desired, **options),
            planned(None, desired, other_jobs=[{"file": {"text": other}}], **options),
            planned(None, desired, other_jobs=[{"file": {"text": as_a_file}}], **options),
            fleet({"a": own, "b": other}, {"a": desired}, **options),
        ]

    assert list(map(everything, replies("Zq7"))) == list(map(everything, replies("quincewood")))


def test_what_the_reader_has_stays_readable_beside_what_is_masked():
    old, new = (example("route-in-rollout", side) for side in ("before", "after"))
    running = json.dumps(stored(old.replace("shop.example", "quincewood.example")))
    new = new.replace("com`)", "com`) && Path(`/cart`)")
    for options in ({}, {"masking": PRIVATE}):
        of_many = fleet({"a": running}, {"a": new}, **options)
        for [change] in (planned(running, new, **options).routes, of_many.routes):
            assert (change.before.masked, change.before.addresses) == (True, ["(masked)"])
            assert (change.after.masked, change.after.router) == (False, "shop")
            assert change.after.addresses == ["shop.example.com/cart"]
