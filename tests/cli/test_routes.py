"""The `[traefik]` table reaches the planner on every path of the command line."""

import json

import pytest

from tests.cli.test_terraform import resource
from tests.live.site import Site
from tests.support import example, replace_once

OLD = example("route-in-rollout", "before")
NEW = replace_once(OLD, '"traefik.enable=true",', '"traefik.enable=true", "%s",')
NEW %= "traefik.http.routers.shop.entrypoints=websecur"
SETTINGS = '[traefik]\nversion = 3.1\nprefix = "traefik."\nentry_points = ["websecure"]\n'
FIX = 'did you mean "websecure"?'


@pytest.mark.parametrize(
    "line",
    [
        "plan old/shop.hcl new/shop.hcl",
        "plan old new",
        "plan new/shop.hcl",
        "plan new",
        "plan --terraform plan.json",
        "validate new/shop.hcl",
    ],
)
@pytest.mark.parametrize("is_served", [False, True])
def test_a_stated_entry_point_is_checked(shell, server, monkeypatch, line, is_served):
    Site(monkeypatch).run(OLD)
    changes = [resource("update", OLD, NEW)]
    plan = {"format_version": "1.2", "planned_values": {}, "resource_changes": changes}
    shell.write({"old/shop.hcl": OLD, "new/shop.hcl": NEW, "plan.json": json.dumps(plan)})
    if is_served:
        line += f" --server {server.address}"
    unstated = shell.run(f"{line} --fail-on never")
    assert (unstated.code, "route-broken" in unstated.out) == (0, False)
    shell.write({"meshplan.toml": SETTINGS})
    assert FIX in shell.run(line).out


def test_each_environment_has_its_own_traefik(compare):
    environments = '[environments.prod]\n[environments.test.traefik]\nentry_points = ["websecur"]'
    done = compare({"meshplan.toml": SETTINGS + environments, "shop.hcl": OLD}, {"shop.hcl": NEW})
    prod, test = (line for line in done.out.splitlines() if line.startswith("Route"))
    assert prod.startswith("Route  prod: shop.example.com  404 until it is mended")
    assert test.startswith("Route  test: shop.example.com  changed: entry points")
