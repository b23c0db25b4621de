"""Writes a draft as a job file. Each form leaves out the fields that it cannot say."""

import json

from meshplan_server.schema import JOB, Kind, durations

_SHORTHANDS = ("regexp", "version", "semver", "set_contains")


def as_hcl(draft, rng):
    """`rng` picks among spellings that mean the same."""
    return "\n".join(_block("job", [draft["id"]], _body(JOB, draft, rng))) + "\n"


def _literal(value):
    return json.dumps(value).replace("${", "$${")


def _block(name, labels, body):
    header = " ".join([name, *map(json.dumps, labels)])
    return [header + " {", *(f"  {line}" for line in body), "}"]


def _body(block, draft, rng):
    lines = []
    is_rule = block.name in ("Constraint", "Affinity")
    if is_rule and draft.get("operator") in _SHORTHANDS and "value" in draft and rng.random() < 0.5:
        draft = dict(draft)
        lines.append(f"{draft.pop('operator')} = {_literal(draft.pop('value'))}")
    for name, value in draft.items():
        field = block.by_name[name]
        if not field.hcl or field.label:
            continue
        if field.kind is Kind.BLOCK:
            lines += _blocks(field, value, rng)
        elif field.is_map and not (field.as_attribute and _either(field, rng)):
            lines += _block(field.hcl, [], [f"{k} = {_literal(v)}" for k, v in value.items()])
        elif field.kind is Kind.DURATION and rng.random() < 0.8:
            lines.append(f'{field.hcl} = "{durations.text(durations.message(value))}"')
        elif field.kind is Kind.INT and field.is_single and rng.random() < 0.1:
            lines.append(f'{field.hcl} = "{value}"')
        else:
            lines.append(f"{field.hcl} = {_literal(value)}")
    return lines


def _either(field, rng):
    return not field.as_block or rng.random() < 0.3


def _blocks(field, value, rng):
    label = field.block.label
    if field.is_map:
        labelled = [([key], item) for key, item in value.items()]
    elif field.full_name == "Task.scaling_policies":
        labelled = [([item.get("type", "cpu").removeprefix("vertical_")], item) for item in value]
    else:
        items = value if field.is_list else [value]
        labelled = [([item.get(label.name, "")] if label else [], item) for item in items]
    return [
        line
        for labels, item in labelled
        for line in _block(field.hcl, labels, _body(field.block, item, rng))
    ]


def as_json(draft, rng):
    job = _members(JOB, draft, rng)
    return json.dumps({"Job": job} if rng.random() < 0.5 else job, indent=1)


def _members(block, draft, rng):
    members = {}
    for name, value in draft.items():
        field = block.by_name[name]
        if field.full_name == "Network.ports":
            for port in value:
                reserved = port.get("reserved", port.get("static", 0) > 0)
                ports = members.setdefault("ReservedPorts" if reserved else "DynamicPorts", [])
                ports.append(_members(field.block, port, rng))
        elif field.json:
            key = rng.choice((field.json, *field.json_aliases))
            members[key] = _member(field, value, rng) if field.kind is Kind.BLOCK else value
    return members


def _member(field, value, rng):
    if field.is_list:
        return [_members(field.block, item, rng) for item in value]
    if field.is_map:
        return {key: _members(field.block, item, rng) for key, item in value.items()}
    return _members(field.block, value, rng)
