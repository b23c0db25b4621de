"""The role with which a task logs in to Vault, and the policies that it then has."""

import json

from tests.lab.data_lab import claim, vault_rule
from tests.lookups.draft import block

_COMMENTED_RULE = """
path "/%s"
{
  /* It has one right. */ capabilities = [
    "%s", // This is it.
  ]
}
"""


def add_role(draft, read, path, needed="read"):
    """Gives the task a role of its own. Mostly it admits the task, and has a right to the path."""
    name = f"{draft.name}-role"
    role = {"token_policies": []}
    entity = {"policies": [], "metadata": {"app": draft.name}}
    for number in range(draft.rng.choice([1, 1, 2, 3])):
        policy = f"{draft.name}-{number}"
        rules = _rules(draft, path, needed, is_first=number == 0)
        draft.store("vault_policies", policy, _policy_text(draft, rules))
        holder = draft.trait(role_policy=12, entity_policy=2, identity_group=1, parent_group=1)
        if holder == "role_policy":
            role["token_policies"].append(policy.title() if draft.chance(0.1) else policy)
        elif holder == "entity_policy":
            entity["policies"].append(policy)
        else:
            groups = entity.setdefault("groups", [[], []])
            groups[holder == "parent_group"].append(policy)
    alias = draft.name
    if draft.trait(named_by_job=9, named_by_subject=1) == "named_by_subject":
        role |= {"user_claim": "sub", "user_claim_json_pointer": False}
        alias = _subject(draft, draft.task) if draft.chance(0.7) else alias
    if draft.chance(0.03):
        draft.traits.add("disabled_entity")
        entity["disabled"] = True
    if entity["policies"] or "groups" in entity or draft.chance(0.3):
        draft.store("vault_entities", alias, entity)
    if draft.chance(0.1):
        role["token_policies"].append(f"{draft.name}-absent")
    role |= _bounds(draft, read)
    is_misspelt = draft.trait(role=24, no_role=1) == "no_role"
    draft.store("vault_roles", f"{name}s" if is_misspelt else name, role)
    if draft.trait(role_as_stored=19, role_in_capitals=1) == "role_in_capitals":
        name = name.title()
    holder = read.group_blocks if draft.chance(0.2) else read.blocks
    holder.append(block("vault", f'role = "{name}"'))
    read.names.append(name)


def _subject(draft, task):
    return ":".join(("global", draft.namespace, draft.name, draft.group, task, "vault_default"))


def _bounds(draft, read):
    """The settings by which a role admits some identities and not others."""
    kind = draft.trait(unbound=10, bound_claims=4, glob_claims=3, audiences=2, bound_subject=1)
    if kind == "audiences":
        audience = draft.rng.choice(["vault.io", "vault.example"])
        if draft.chance(0.6):
            lines = ('name = "vault_default"', f'aud = ["{audience}"]', 'ttl = "1h"')
            read.blocks.append(block("identity", *lines))
        return {"bound_audiences": [audience, "other.example"]}
    if kind == "bound_subject":
        return {"bound_subject": _subject(draft, draft.task if draft.chance(0.7) else "backup")}
    if kind == "unbound":
        return {}
    actual = {
        "nomad_namespace": draft.namespace,
        "nomad_job_id": draft.name,
        "/nomad_task": draft.task,
    }
    claims = {}
    for name in draft.rng.sample(list(actual), draft.rng.choice([1, 2])):
        text = actual[name]
        globs = [f"{text[:2]}*", f"*{text[-2:]}", "*", ["other", f"{text}*"]]
        right = globs if kind == "glob_claims" else [text, ["other", text]]
        wrong = ["other", f"{text}-*", text[:-1], globs[0]]
        claims[name] = draft.rng.choice(right if draft.chance(0.8) else wrong)
    return {
        "bound_claims": claims,
        "bound_claims_type": "glob" if kind == "glob_claims" else "string",
    }


def _rules(draft, path, needed, is_first):
    """Patterns near the path, with their capabilities. A task's first rule grants what it needs."""
    rules = {_pattern(draft, path): [needed]} if is_first else {}
    while not rules or draft.chance(0.3):
        capability = draft.pick(deny=4, list=2, create=1, needed=3)
        draft.traits.add(f"vault_rule_{capability}")
        rules[_pattern(draft, path)] = [needed if capability == "needed" else capability]
    return rules


def _pattern(draft, path):
    rng, segments = draft.rng, path.split("/")
    if "data" in segments and draft.chance(0.04):
        draft.traits.add("rule_without_data")
        segments.remove("data")
    if draft.chance(0.3):
        draft.traits.add("plus")
        for place in rng.sample(range(len(segments)), rng.choice([1, 1, 2])):
            segments[place] = "+"
    if draft.name in segments and draft.chance(0.3):
        stand_ins = {
            "templated_job": claim("nomad_job_id"),
            "templated_alias": "{{identity.entity.aliases.ACCESSOR.name}}",
            "templated_entity": "{{identity.entity.metadata.app}}",
            "templated_task": claim("nomad_task"),
            "templated_absent_claim": claim("team"),
        }
        kind = draft.trait(**dict.fromkeys(stand_ins, 1) | {"templated_job": 6})
        segments[segments.index(draft.name)] = stand_ins[kind]
    ending = draft.trait(exact_rule=6, star_segment=8, star_suffix=2, star_below=1, inner_star=0.5)
    if ending == "star_segment":
        segments[rng.randrange(1, len(segments)) :] = ["*"]
    elif ending == "star_suffix" and segments[-1] != "+":
        segments[-1] += "*"
    elif ending == "star_below":
        segments.append("*")
    elif ending == "inner_star":
        segments[-2] = "*"
    return "/".join(segments)


def _policy_text(draft, rules):
    form = draft.trait(hcl_policy=10, json_policy=3, json_list_policy=1, commented_policy=2)
    bodies = {path: {"capabilities": capabilities} for path, capabilities in rules.items()}
    if form == "json_policy":
        return json.dumps({"path": bodies})
    if form == "json_list_policy":
        return json.dumps({"path": [{path: body} for path, body in bodies.items()]})
    if form == "commented_policy":
        return '# path "*" { capabilities = ["deny"] }\n' + "".join(
            _COMMENTED_RULE % (path, capability) for path, [capability] in rules.items()
        )
    return "".join(vault_rule(path, *capabilities) for path, capabilities in rules.items())
