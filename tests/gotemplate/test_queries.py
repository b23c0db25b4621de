"""The grammar of each lookup's query."""

import pytest

from meshplan_server.gotemplate.queries import Malformed, Query, read_query
from meshplan_server.nomad.versions import DEFAULT, Version


@pytest.mark.parametrize(
    ("function", "arguments", "parts"),
    [
        ("key", ["/app/db host"], Query("app/db host")),
        ("keyOrDefault", ["app/mode@dc.2", None], Query("app/mode", datacenter="dc.2")),
        ("ls", ["app?ns=a&ns=b"], Query("app", namespace="a", parameters={"ns": "a"})),
        ("service", ["v1.2.web@dc2~_agent"], Query("web", "v1.2", "dc2")),
        ("connect", ["web", "passing,warning"], Query("web", states=("passing", "warning"))),
        ("services", [], Query()),
        ("node", ["one.example", "@dc2"], Query("one.example", datacenter="dc2")),
        ("nomadService", [2, None, "blue.web@east"], Query("web", "blue", region="east")),
        ("nomadVar", [" /a/b.c/ "], Query("a/b.c")),
        ("nomadVar", ["a/b@shop.east"], Query("a/b", namespace="shop", region="east")),
        ("nomadVarList", ["a/@*"], Query("a/", namespace="*")),
        ("secret", ["/kv/a%20b?version=2"], Query("kv/a b", parameters={"version": "2"})),
        ("secret", ["pki/issue/a%", "name=b", "", None], Query("pki/issue/a%")),
        ("secrets", ["kv/app/"], Query("kv/app")),
        ("file", [" local/a "], Query("local/a")),
        ("key", [""], None),
        ("key", [None], None),
        ("service", ["web", None], None),
        ("service", [], None),
        ("secret", [], None),
        ("toUpper", ["a b"], None),
    ],
)
def test_parts(function, arguments, parts):
    assert read_query(function, arguments, DEFAULT) == parts


@pytest.mark.parametrize(
    ("function", "arguments", "reason"),
    [
        ("key", ["users/ann@example.com/role"], "a malformed query"),
        ("tree", ["what?"], "a malformed query"),
        ("service", ["web:8080"], "a malformed query"),
        ("service", ["wéb"], "a malformed query"),
        ("service", ["web\n"], "a malformed query"),
        ("service", ["web", "passing", "warning"], "a malformed query"),
        ("service", ["web|healthy"], "a health filter that does not exist"),
        ("service", ["web?namespace=a"], "an unknown parameter"),
        ("service", ["web?peer=a&sameness-group=b"], "both a peer and a sameness group"),
        ("services", ["dc2"], "a malformed query"),
        ("node", ["@dc2"], "a malformed query"),
        ("nomadService", [""], "a malformed query"),
        ("nomadService", ["web|passing"], "a malformed query"),
        ("nomadVar", ["a@*"], "a malformed query"),
        ("secret", ["/"], "an empty path"),
        ("secret", ["kv/100%"], "a path that is not valid in a URL"),
        ("secret", ["kv/%s", "app"], 'an argument with no "=" after its path'),
        ("pkiCert", ["pki_1:a/issue", "a=b"], "a path that is not valid in a URL"),
    ],
)
def test_malformed(function, arguments, reason):
    assert read_query(function, arguments, DEFAULT).reason == reason


def test_parameters_came_to_services_first_and_were_part_of_a_key_until_then():
    before, between = Version(1, 6, 3), Version(1, 7, 0)
    assert "Nomad 1.6.3" in read_query("service", ["web?ns=a"], before).reason
    assert read_query("service", ["web?ns=a"], between).namespace == "a"
    assert read_query("key", ["a?ns=b"], between) == Query("a?ns=b")
    assert isinstance(read_query("service", ["web?sameness-group=a"], between), Malformed)
