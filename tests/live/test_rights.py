"""What Vault's and Nomad's policies allow. Each row was seen on the real program."""

import pytest

from meshplan_server.cluster.lookup_records import (
    PolicyRule,
    PolicyRules,
    VariablePath,
    VariableRules,
)
from meshplan_server.reader.lookups.vault_policies import Policies
from meshplan_server.reader.variable_rights import VariableRights
from tests.live.stores import granting


@pytest.mark.parametrize(
    ("rules", "path", "may_read"),
    [
        ({"j/*": "read", "j/a/*": "list"}, "j/a/b", False),
        ({"j/*": "deny", "j/a/*": "read"}, "j/a/b", True),
        ({"j/a/*": "deny", "j/a/b": "read"}, "j/a/b", True),
        ({"j/+/b": "deny", "j/a/*": "read"}, "j/a/b", True),
        ({"j/+/b": "read", "j/*": "deny"}, "j/a/b", True),
        ({"j/+/+": "read", "j/+/b": "deny"}, "j/a/b", False),
        ({"j/a/b*": "read"}, "j/a/b", True),
        ({"j/+/b/*": "read"}, "j/a/b", False),
        ({"j/*/b": "read", "j/a+/b": "read"}, "j/a/b", False),
        ({"/j/a": "read"}, "j/a", True),
        ({"j/{{ known }}": "read"}, "j/a", True),
        ({"j/*": "read", "j/{{absent}}*": "deny"}, "j/a", True),
        ({"j/{{unknown}}": "read"}, "j/a", None),
        ({"j/{{unknown}}": "read"}, "k/a", False),
    ],
)
def test_one_of_vaults_rules_decides(rules, path, may_read):
    texts = [granting(pattern, capability=capability) for pattern, capability in rules.items()]
    assert Policies(texts, {"known": "a", "absent": ""}.get).allow("read", path) is may_read


@pytest.mark.parametrize(
    ("texts", "may_read"),
    [
        (['{"path": {"a": {"capabilities": ["read"]}}}'], True),
        (['{"path": [{"a": [{"capabilities": ["read"]}]}]}'], True),
        (['# a note\npath "a" { policy = "read" }'], True),
        ([granting("a", capability="list"), granting("a")], True),
        ([granting("a", capability="deny"), granting("a")], False),
        (['path "a" {\ncapabilities = ["read"]\ndenied_parameters = { version = [] }\n}'], None),
    ],
)
def test_vaults_policies_in_each_form(texts, may_read):
    assert Policies(texts, {}.get).allow("read", "a") is may_read


@pytest.mark.parametrize(
    ("rules", "path", "may_list"),
    [
        ([("*", "*", "list")], "a/x", True),
        ([("*", "a/*", "read")], "a/x", True),
        ([("*", "*", "write")], "a/x", False),
        ([("*", "*", "list"), ("*", "a/*", "destroy")], "a/x", False),
        ([("*", "*", "list"), ("default", "a/x", "deny")], "a/x", False),
        ([("other", "*", "list")], "a/x", False),
        ([("*", "*", "deny")], "own", True),
        ([("default", "own", "deny")], "own", False),
    ],
)
def test_one_of_nomads_rules_decides(rules, path, may_list):
    namespaces = [
        PolicyRule(name, variables=VariableRules([VariablePath(pattern, [capability])]))
        for name, pattern, capability in rules
    ]
    rights = VariableRights([PolicyRules(namespaces)])
    assert rights.allow("list", "default", path, ["own"]) is may_list
