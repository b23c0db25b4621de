"""The words in the errors of Nomad, Consul and Vault that decide what meshplan does next."""

from enum import StrEnum

from meshplan_server.cluster.facts import FACTS


class Phrase(StrEnum):
    PERMISSION_DENIED = "Permission denied"
    TOKEN_NOT_FOUND = "ACL token not found"
    TOKEN_EXPIRED = "ACL token expired"
    ACL_NOT_FOUND = "ACL not found"
    NO_ACL_TOKEN = "acl token lookup failed"
    ACLS_DISABLED = "ACL support disabled"
    # A task's API socket says this of a bad token, and also when the servers do not answer.
    NOT_AUTHENTICATED = "Server error authenticating request"
    UNKNOWN_KIND = "invalid config entry kind"
    NO_MESH = "Connect must be enabled"
    UNSUPPORTED_PATH = "unsupported path"
    # Vault's 404 for a version that was deleted or destroyed is a whole reply, which has this.
    WHOLE_REPLY = "lease_duration"


REFUSALS = (
    Phrase.PERMISSION_DENIED,
    Phrase.TOKEN_NOT_FOUND,
    Phrase.TOKEN_EXPIRED,
    Phrase.ACL_NOT_FOUND,
    Phrase.NO_ACL_TOKEN,
)
_ABSENCES = {request.absent for row in FACTS.values() for request in row.requests if request.absent}


def known_phrases_of(error: str) -> str:
    """What may be saved of an error's text. The rest could repeat the request, token included."""
    found = " ".join(phrase for phrase in (*Phrase, *sorted(_ABSENCES)) if phrase in error)
    # The dots keep an error that only contains a phrase from passing for that phrase.
    return found if found == error or not found else f"... {found}"
