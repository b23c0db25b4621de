"""The tokens under which each case is planned.

admin    management and root tokens
least    the read-only policies in deploy/
blind    Nomad's without its rule for variables, a Consul token with no rights, and no Vault
partial  drawn for each case: those policies, with something near the case's path taken away
"""

import re

from tests.lab.data_lab import vault_rule
from tests.lab.secured_lab import POLICIES
from tests.lookups.draft import ADMIN, BLIND, LEAST, NAMESPACES, variable_rules
from tests.lookups.variables import patterns_near
from tests.lookups.vault_reads import KV_MOUNTS

PARTIAL = "partial"
_VAULT_RULE = re.compile(r'(?ms)^path "(.*?)" \{.*?^\}\n')


def _vault_policy():
    """The documented policy, with its rules for a mount repeated for the others, as it says to."""
    text = POLICIES["vault"]
    examples = {2: "secret", 1: "kv1"}
    for mount, version in KV_MOUNTS.items():
        for rule in _VAULT_RULE.finditer(POLICIES["vault"]):
            if mount != examples[version] and rule[1].startswith(examples[version] + "/"):
                text += rule[0].replace(examples[version], mount, 1)
    return text


def _nomad_policy_without_variables():
    text, count = re.subn(r"(?ms)^  variables \{.*?^  \}\n", "", POLICIES["nomad-plan"])
    assert count == 1
    return text


def standard_tokens(lab):
    return {
        ADMIN: {
            "NOMAD_TOKEN": lab.nomad_api.token,
            "CONSUL_HTTP_TOKEN": lab.consul_api.token,
            "VAULT_TOKEN": lab.vault_api.token,
        },
        LEAST: {
            "NOMAD_TOKEN": lab.nomad_token(POLICIES["nomad-plan"]),
            "CONSUL_HTTP_TOKEN": lab.consul_token(POLICIES["consul"]),
            "VAULT_TOKEN": lab.vault_token(_vault_policy()),
        },
        BLIND: {
            "NOMAD_TOKEN": lab.nomad_token(_nomad_policy_without_variables()),
            "CONSUL_HTTP_TOKEN": lab.consul_token(),
        },
    }


def partial_tokens(lab, rng, data):
    """The tokens for a case that has this data, and a description of their rights."""
    variables = [name.partition("@")[0] for name in data.get("variables", ())]
    nomad = _nomad_policies(rng, variables or ["nomad/jobs"])
    consul = _consul_policies(rng, list(data.get("keys", ())) or ["config/none"])
    vault, vault_lack = _vault_policy_with_a_lack(rng, data)
    through_role, lacks_default = rng.random() < 0.3, rng.random() < 0.2
    tokens = {
        "NOMAD_TOKEN": lab.nomad_token(
            _nomad_policy_without_variables(), *nomad, through_role=through_role
        ),
        "CONSUL_HTTP_TOKEN": lab.consul_token(*consul, through_role=through_role),
        "VAULT_TOKEN": lab.vault_token(vault, no_default_policy=lacks_default),
    }
    rights = [*nomad, *consul, vault_lack, f"{through_role=} {lacks_default=}"]
    return tokens, "\n".join(" ".join(one.split()) for one in rights)


def _nomad_policies(rng, paths):
    policies = [variable_rules("*", {"*": ["list"]})] if rng.random() < 0.5 else []
    for _ in range(rng.choice([1, 1, 2])):
        rules = {
            rng.choice(patterns_near(rng, rng.choice(paths))): [
                rng.choice(["list", "list", "deny", "deny", "destroy"])
            ]
            for _ in range(rng.choice([1, 2]))
        }
        namespace = rng.choice([*NAMESPACES, "*", "*", "sta*"])
        # For jobs, a narrower namespace replaces the rule for "*", so it needs that right again.
        policies.append(variable_rules(namespace, rules, 'policy = "read"'))
    return policies


def _consul_policies(rng, keys):
    policies = ['service_prefix "" { policy = "read" }\nnode_prefix "" { policy = "read" }']
    if rng.random() < 0.8:
        policies.append('acl = "read"')
    if rng.random() < 0.5:
        policies.append('key_prefix "" { policy = "read" }')
    for _ in range(rng.choice([1, 2, 3])):
        key = rng.choice(keys)
        prefix = f'key_prefix "{key[: rng.randrange(len(key) + 1)]}"'
        rule = rng.choice([prefix, prefix, f'key "{key}"', f'key_prefix "{key}/"'])
        policies.append(f'{rule} {{ policy = "{rng.choice(["read", "list", "deny", "deny"])}" }}')
    return policies


def _vault_policy_with_a_lack(rng, data):
    """Drops a rule, or denies one of the things that the case has."""
    whole = _vault_policy()
    things = [f"sys/policies/acl/{name}" for name in data.get("vault_policies", ())]
    things += [f"auth/jwt-nomad/role/{name}" for name in data.get("vault_roles", ())]
    for _, path, _ in data.get("vault", ()):
        hidden = path.replace("/data/", rng.choice(["/subkeys/", "/metadata/"]), 1)
        things.append(hidden.rpartition("/")[0] + "/*")
    if things and rng.random() < 0.4:
        rule = vault_rule(rng.choice(things), "deny")
        return whole + rule, rule
    rule = rng.choice(list(_VAULT_RULE.finditer(whole)))
    return whole.replace(rule[0], ""), f"no rule for {rule[1]}"
