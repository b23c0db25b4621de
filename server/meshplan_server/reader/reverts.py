"""Finds the stored version that a revert goes back to."""

import json

from meshplan import InvalidInputError
from meshplan.v1.input_pb2 import JobInput
from meshplan.v1.runbook_pb2 import Revert
from meshplan.v1.unread_pb2 import FACT_VERSIONS
from meshplan_server.base.problems import bad_input
from meshplan_server.base.source import IN_NOMAD
from meshplan_server.base.text import first_few, quote
from meshplan_server.reader.errors import UnreadError
from meshplan_server.reader.jobs import FoundJob

_MOST_LISTED = 20


def version_to_revert_to(found: FoundJob, revert: Revert) -> JobInput:
    """Raises InvalidInputError if Nomad does not have it, and UnreadError if that is not known."""
    if not found.stored:
        raise bad_input("revert", "missing-job", f"{found.absence} to revert")
    if found.history is None:
        unread = next(one for one in found.state.unread if one.fact == FACT_VERSIONS)
        raise UnreadError(f"the job's versions could not be read: {unread.detail}", unread.cause)
    job = f"job {quote(found.stored.id)}"
    if revert.HasField("version"):
        matches = [one for one in found.history if one.version == revert.version]
        lack = f"Nomad has no version {revert.version} of {job}"
    else:
        matches = [one for one in found.history if _tag_of(one.json) == revert.tag]
        lack = f"no version of {job} has that tag"
    if not matches:
        kept = [one.version for one in found.history]
        raise _refusal(f"{lack}; it keeps {_listed(kept)}, and is at {found.stored.version}")
    if len(matches) > 1:
        # The version that scaling or a stop makes is a copy of the one before, with its tag.
        tagged = _listed([one.version for one in matches])
        raise _refusal(f"{tagged} of {job} have that tag", "give the number of one")
    given = matches[0].as_input()
    given.file.name = f"{found.stored.id}, version {matches[0].version}{IN_NOMAD}"
    return given


def _tag_of(job: bytes) -> object:
    tag = json.loads(job).get("VersionTag")
    return tag.get("Name") if isinstance(tag, dict) else None


def _listed(versions: list[int]) -> str:
    numbers = first_few([str(one) for one in sorted(versions, reverse=True)], _MOST_LISTED)
    return f"versions {numbers}" if len(versions) > 1 else f"only version {numbers}"


def _refusal(cause: str, fix: str = "") -> InvalidInputError:
    return bad_input("revert", "no-such-version", cause, fix)
