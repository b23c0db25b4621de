"""Facts about Nomad's JSON that its reader shares with other modules."""

import enum
import re

from meshplan_server.base.patterns import any_number_of

PORT_LISTS = {"ReservedPorts": True, "DynamicPorts": False}
# No HCL starts with a brace, so comments before one are a mistake in JSON.
_OPENING = re.compile(any_number_of(r"\s++|(?://|#)[^\n]*+|/\*.*?\*/") + r"\{", re.DOTALL)


class Trace(enum.Enum):
    """What a server's JSON shows of the job's past. It is no part of the job."""

    INDEXED_POLICY = enum.auto()
    UNINDEXED_POLICY = enum.auto()
    # Nomad compares the stored job with a copy of the new one, and copying alters these two.
    EMPTY_REGIONS = enum.auto()
    NULL_EXPOSE_PATHS = enum.auto()


def looks_like_json(text: str) -> bool:
    return bool(_OPENING.match(text))


def looks_like_a_json_object(text: str) -> bool:
    """Unlike `looks_like_json`, this is not so of a template that begins with "{%" or "{{"."""
    opening = _OPENING.match(text)
    return bool(opening and text[opening.end() :].lstrip().startswith('"'))
