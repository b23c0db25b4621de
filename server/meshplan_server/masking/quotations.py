"""Finds the texts that one of our messages quotes."""

import json
import re
from collections.abc import Iterator

from meshplan_server.base.patterns import any_number_of

_IN_QUOTES = any_number_of(r'[^"\\]+|\\.')
QUOTATION = re.compile(f'("{_IN_QUOTES}")')
_OPENING = re.compile(r'(?<![^\s(\[])"')
# These things are named by the cluster's records, so no job need hold their names.
_BEFORE_A_NAME = ("job ", "namespace ", "node pool ", "config entry ", "CSI plugin ")


def text_of(quotation: str) -> str:
    try:
        return json.loads(quotation, strict=False) if "\\" in quotation else quotation[1:-1]
    except ValueError:
        return quotation[1:-1]


def all_that_may_be_values(message: str) -> Iterator[re.Match[str]]:
    """Each stretch that may be a quoted value. Two of them may overlap.

    Quotes are not taken in pairs alone. A stray one, as in a key or a file's name that the caller
    chose, would then make the values after it pass for our own words.
    """
    openings = (QUOTATION.match(message, one.start()) for one in _OPENING.finditer(message))
    found = {one.start(): one for one in (*QUOTATION.finditer(message), *openings) if one}
    return (one for start, one in found.items() if not message.endswith(_BEFORE_A_NAME, 0, start))
