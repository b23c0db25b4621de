"""Tells Consul's config entries from other files, for a caller that gathers them."""

import re

from meshplan_server.callers.entry_kinds import KINDS, entries_in
from meshplan_server.hcl.hcl1 import UnreadableError, text_of

_KIND = rf'(?i:kind)"?\s*[=:]\s*"(?:{"|".join(KINDS)})"'


def holds_config_entries(text: str) -> bool:
    """Whether a file holds config entries. A broken one counts, so that the plan can name it."""
    if not re.search(_KIND, text):
        return False
    try:
        return any(text_of(body, "Kind") in KINDS for body in entries_in(text))
    except UnreadableError:
        is_a_job = re.search(r'(?m)^[ \t]*job[ \t]+"', text)
        return not is_a_job and bool(re.search(rf'(?m)^(?:[ \t{{]*")?{_KIND}', text))
