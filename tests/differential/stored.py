"""Compares a job as Nomad stored it with the job that meshplan said it would store."""

import re

from meshplan_server.schema import JOB, Kind

_STATE = {"Status", "StatusDescription", "Stable", "Version"}
_RANDOM_NAME = re.compile(r"(connect-proxy-.*)-[0-9a-f]{6}")


def differences(ours, theirs, unsteady=(), block=JOB, at="Job"):
    """Also reports keys that the schema lacks. In `unsteady` fields, empty and null are one."""
    for key in sorted(ours.keys() | theirs.keys()):
        here, field = f"{at}.{key}", block.by_json.get(key.lower())
        if block.name == "Network" and key in ("ReservedPorts", "DynamicPorts"):
            field = block.by_name["ports"]
        if key.lower() in block.bookkeeping or (block is JOB and key in _STATE):
            continue
        if field is None:
            yield f"{here} is not in the schema"
            continue
        names = [key, field.json, *field.json_aliases]
        mine, real = (next((j[n] for n in names if n in j), None) for j in (ours, theirs))
        if field.kind is Kind.BLOCK:
            yield from _of_blocks(field, mine, real, unsteady, here)
        elif (mine or real or field.full_name not in unsteady) and not _same(field, mine, real):
            yield f"{here}: meshplan {mine!r}, Nomad {real!r}"


def _of_blocks(field, mine, real, unsteady, at):
    if field.nullable and (mine is None) != (real is None):
        yield f"{at}: meshplan {mine}, Nomad {real}"
    mine, real = (_by_position(field, value) for value in (mine, real))
    if mine.keys() != real.keys():
        yield f"{at}: meshplan {list(mine.values())}, Nomad {list(real.values())}"[:600]
        return
    for key in mine:
        if mine[key] is not None and real[key] is not None:
            yield from differences(mine[key], real[key], unsteady, field.block, at + key)
        elif mine[key] != real[key]:
            yield f"{at}{key}: meshplan {mine[key]}, Nomad {real[key]}"


def _by_position(field, value):
    if value is None:
        return {}
    if field.is_single:
        return {"": value}
    items = value.items() if field.is_map else enumerate(value)
    return {f"[{key}]": item for key, item in items}


def _same(field, mine, real):
    if field.full_name == "Task.name":
        return _RANDOM_NAME.sub(r"\1", mine) == _RANDOM_NAME.sub(r"\1", real)
    if not mine and not real and not field.nullable:
        return True
    return _exact(mine) == _exact(real)


def _exact(value):
    """A form in which True is not 1."""
    if isinstance(value, dict):
        return {key: _exact(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_exact(item) for item in value]
    return value, isinstance(value, bool)
