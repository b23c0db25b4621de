"""Draws a job with one lookup that may go wrong, beside some that work, with data and policies.

The generator does not work out what the policies allow or what the template gives: a real client
decides that. It knows only which text is right, and which tokens could tell if it is not.
"""

import random

from tests.lookups import keys, variables, vault_reads, writers
from tests.lookups.draft import Draft, right_texts
from tests.lookups.phrasing import put_in_a_branch

_STORES = {"nomad": variables, "consul": keys, "vault": vault_reads}
_WORDS = ("shop", "mail", "books", "radar", "ledger", "photos")


def generate(seed, number):
    rng = random.Random(f"{seed}/{number}")
    draft = Draft(rng, f"{rng.choice(_WORDS)}{number:04}")
    subject = draft.trait(nomad=6, consul=4, vault=10, written=1, removed=1)
    if subject == "removed":
        return _update_after_a_removal(draft, f"{seed}-{number}")
    if subject == "written":
        read, others = writers.random_read(draft), []
    else:
        others = [
            store.working_read(draft)
            for name, store in _STORES.items()
            if name != subject and draft.chance(0.25)
        ]
        read = _STORES[subject].random_read(draft)
        if not read.is_in_a_block and draft.chance(0.3):
            put_in_a_branch(draft, read)
    reads = rng.sample([read, *others], len(others) + 1)
    case = _case(draft, f"{seed}-{number}", read, reads)
    if draft.schedule == "service" and draft.chance(0.2):
        case["traits"].append("update")
        case["before"] = draft.job_text(others, release=0)
    return case


def _update_after_a_removal(draft, case_id):
    """A job that runs has lost its data, which matters only if its allocation is replaced."""
    draft.traits.remove(draft.schedule)
    draft.schedule = "service"
    store = draft.rng.choice([variables, keys])
    read = store.working_read(draft)
    is_in_place = draft.trait(in_place=1, replaced=1) == "in_place"
    before = draft.job_text([read], **{"priority": 40} if is_in_place else {"release": 0})
    return _case(draft, case_id, read, [read]) | {"before": before, "loses_its_data": True}


def _case(draft, case_id, read, reads):
    return {
        "id": case_id,
        "job": draft.job_text(reads),
        "data": draft.data,
        "dispatch_meta": draft.dispatch_meta,
        "right_texts": right_texts(reads),
        "names": read.names,
        "absence_known_to": sorted(read.absence_known_to),
        "content_known_to": sorted(read.content_known_to),
        "traits": sorted(draft.traits),
    }
