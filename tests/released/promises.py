"""What a released reply promises: its fields, their types, and the values that programs read."""

import re

ANY_TEXT = "*"
_NAMES = {"code", "cause", "reason", "id", "name", "job_id", "group", "namespace", "region"}
_NAMES |= {"nomad_version", "field", "key", "aud", "ttl", "input", "ruleId", "level", "version"}
_VERSIONS = ("1.11.3", "0.1.0")  # of the default Nomad and of meshplan, which both move on
# What is assumed shrinks as more is checked, and a place may be given more exactly.
_SHAPE_ONLY = {"assumptions", "range", "related_ranges", "tool", "locations", "ruleIndex"}
# Advice is corrected as more is learnt, and a later release knows more releases of Nomad.
_SHAPE_ONLY |= {"runbook", "newest_nomad_version", "measured_nomad_versions"}


def promised(value, key="", *, shape_only=False):
    """The reply with ANY_TEXT for wording, and with a type's name for any other free value."""
    shape_only |= key in _SHAPE_ONLY
    if isinstance(value, dict):
        return {name: promised(one, name, shape_only=shape_only) for name, one in value.items()}
    if isinstance(value, list):
        items = [promised(one, key, shape_only=shape_only) for one in value]
        return [one for index, one in enumerate(items) if one not in items[:index]]
    if not isinstance(value, str):
        return f"<{type(value).__name__}>" if shape_only else value
    is_read = (key in _NAMES and " " not in value) or re.fullmatch(r"[A-Z]+(_[A-Z]+)+", value)
    return value if is_read and not shape_only and value not in _VERSIONS else ANY_TEXT


def broken(promise, value, at=""):
    """The promises that a reply does not keep. It may have more fields and more items."""
    if isinstance(promise, dict) and isinstance(value, dict):
        return [
            problem
            for name, one in promise.items()
            for problem in broken(one, value.get(name), f"{at}.{name}")
        ]
    if isinstance(promise, list) and isinstance(value, list):
        return [
            problem
            for one in promise
            for problem in min((broken(one, item, f"{at}[]") for item in value or [None]), key=len)
        ]
    free = ANY_TEXT if isinstance(value, str) else f"<{type(value).__name__}>"
    return [] if promise in (value, free) else [f"{at}: {promise!r} is now {value!r}"]
