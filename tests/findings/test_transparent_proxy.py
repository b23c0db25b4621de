"""The users that a transparent proxy's redirect passes by."""

import pytest

from tests.fit import clusters as fit
from tests.fleet.jobs import job, service
from tests.support import plan

BYPASS, WRONG_UID = ["task-bypasses-proxy"], ["wrong-proxy-uid"]
CALLS = 'env {\nSTOCK = "http://stock.virtual.consul"\n}'
PRESTART = 'lifecycle {\nhook = "prestart"\n}'
ENVOY = "envoyproxy/envoy:v1.30.1"


def shop(*task, image="app:1", redirect="", envoy=""):
    connect = f"sidecar_service {{\nproxy {{\ntransparent_proxy {{\n{redirect}\n}}\n}}\n}}"
    connect += f"\nsidecar_task {{\n{envoy}\n}}" if envoy else ""
    body = "\n".join([f'driver = "docker"\nconfig {{\nimage = "{image}"\n}}', *task])
    return job("shop", service("shop", connect), task=f'task "app" {{\n{body}\n}}')


def user(name):
    return f'user = "{name}"'


def envoy_uid(number):
    return f'env {{\nENVOY_UID = "{number}"\nSTOCK = "stock.virtual.consul"\n}}'


CASES = {
    "no user": (shop(CALLS), []),
    "the proxy's user": (shop(user(101)), BYPASS),
    "with a group": (shop(user("101:101")), BYPASS),
    "only its group": (shop(user("1000:101"), CALLS), []),
    "a longer number": (shop(user(1010), CALLS), []),
    "a name": (shop(user("nginx"), CALLS), []),
    "a variable": (shop(user("${meta.uid}"), CALLS), []),
    "the proxy has moved away": (shop(user(101), redirect='uid = "7"', envoy=user(7)), []),
    "the task has followed it": (shop(user(7), redirect='uid = "7"', envoy=user("7:7")), BYPASS),
    "both are root": (shop(user("root"), redirect='uid = "0"', envoy=envoy_uid(0)), BYPASS),
    "excluded": (shop(user(5), redirect='exclude_uids = ["5"]'), []),
    "excluded, and calls": (shop(user(5), CALLS, redirect='exclude_uids = ["5"]'), BYPASS),
    "another is excluded": (shop(user(6), CALLS, redirect='exclude_uids = ["5"]'), []),
    "runs before the proxy": (shop(user(101), PRESTART), []),
    "runs before the proxy, and calls": (shop(user(101), PRESTART, CALLS), BYPASS),
    "nginx": (shop(image="nginx:1.27"), []),
    "nginx calls": (shop(CALLS, image="docker.io/library/nginx:1.27"), BYPASS),
    "nginx as another user": (shop(CALLS, user(1000), image="nginx:1.27"), []),
    "somebody's nginx": (shop(CALLS, image="example/nginx:1"), []),
    "a second Envoy": (shop(CALLS, image=ENVOY), BYPASS),
    "a second Envoy as root": (shop(envoy_uid(0), image=ENVOY), []),
    "uid alone": (shop(redirect='uid = "1001"'), WRONG_UID),
    "uid as it is": (shop(redirect='uid = "101"'), []),
    "Envoy's user alone": (shop(envoy=user(1001)), WRONG_UID),
    "Envoy's variable alone": (shop(envoy=envoy_uid(1001)), WRONG_UID),
    "uid and the variable": (shop(redirect='uid = "1001"', envoy=envoy_uid(1001)), []),
    "Envoy leaves root": (shop(envoy=user("root")), []),
    "Envoy is excluded": (shop(redirect='exclude_uids = ["9"]', envoy=user(9)), []),
    "an Envoy of one's own": (shop(redirect='uid = "9"', envoy='config {\nimage = "own:1"\n}'), []),
}


def codes(text, **options):
    return [
        one.code for one in plan(None, text, **options).findings if one.code in BYPASS + WRONG_UID
    ]


@pytest.mark.parametrize("case", CASES)
def test_which_users_the_redirect_passes_by(case):
    text, expected = CASES[case]
    assert codes(text) == expected


def test_a_sidecar_that_is_not_transparent_has_no_redirect():
    assert codes(shop(user(101), envoy=user(9)).replace("transparent_proxy", "config")) == []


UID, IMAGE = "connect.transparent_proxy.default_uid", "connect.sidecar_image"


@pytest.mark.parametrize(
    ("metas", "text", "expected"),
    [
        ([{UID: "4242", IMAGE: "own:1"}] * 2, shop(user(101)), []),
        ([{UID: "4242", IMAGE: "own:1"}] * 2, shop(user(4242)), BYPASS),
        ([{UID: "4242"}] * 2, shop(), WRONG_UID),
        ([{UID: "4242"}, {UID: "101"}], shop(user(101)), []),
        ([{IMAGE: "own:1"}] * 2, shop(redirect='uid = "9"'), []),
        (
            [{IMAGE: "docker.io/envoyproxy/envoy:v${NOMAD_envoy_version}"}],
            shop(redirect='uid = "9"'),
            WRONG_UID,
        ),
    ],
)
def test_the_clients_meta_changes_the_defaults(metas, text, expected):
    cluster = fit.cluster([fit.node(index, Meta=meta) for index, meta in enumerate(metas)])
    assert codes(text, cluster=cluster) == expected
    assert ("4242" in str(plan(None, text, cluster=cluster).findings)) <= ("4242" in text)
