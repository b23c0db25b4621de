"""Finds the texts that one of our messages quotes."""

import json
import re
from collections.abc import Iterable

from meshplan_server.base.text import QUOTATION

_OPENING = re.compile(r'(?<!\S)"|(?<=[^"(\[][(\[])"|(?<=^[(\[])"')
# These things are named by the cluster's records, so no job need hold their names.
_ONE_THING = "job|namespace|node|node pool|volume|CSI plugin|config entry|Consul agent"
_NAMED = re.compile(
    rf"\b(?:{_ONE_THING}) {QUOTATION.pattern}"
    rf"|\b(?:nodes|Nomad clients) {QUOTATION.pattern}(?:(?:,| and) {QUOTATION.pattern})*"
)


def text_of(quotation: str) -> str:
    try:
        return json.loads(quotation, strict=False) if "\\" in quotation else quotation[1:-1]
    except ValueError:
        return quotation[1:-1]


def all_that_may_be_values(message: str) -> Iterable[re.Match[str]]:
    """Each stretch that may be a quoted value. Two of them may overlap.

    Quotes are not taken in pairs alone. A stray one, as in a key or a file's name that the caller
    chose, would then make the values after it pass for our own words.
    """
    openings = (QUOTATION.match(message, one.start()) for one in _OPENING.finditer(message))
    found = {one.start(): one for one in (*QUOTATION.finditer(message), *openings) if one}
    for named in _NAMED.finditer(message):
        for name in QUOTATION.finditer(message, *named.span()):
            found.pop(name.start(), None)
    return found.values()
