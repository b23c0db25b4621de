"""Finds out what a server may show to a caller that has brought a Nomad token."""

from meshplan.v1.unread_pb2 import UNREAD_CAUSE_WITHHELD
from meshplan_server.cluster import requests
from meshplan_server.reader import endpoints
from meshplan_server.reader.access import Access
from meshplan_server.reader.api import Api
from meshplan_server.reader.errors import UnreadError
from meshplan_server.reader.settings import Settings

# Nomad gives these accessors for any token if it has no ACLs, and for the one that everybody has.
_NOBODYS = ("", "acls-disabled", "anonymous")


def has_own_rights(settings: Settings) -> bool:
    """Whether Nomad has ACLs, and knows the caller's token as one that was issued.

    Otherwise the token proves nothing: Nomad answers because of the server's own certificate, or
    of where the server runs.
    """
    if settings.callers_token is None:
        return False
    with Api(endpoints.nomad(settings), settings) as api:
        try:
            token = api.get(requests.TOKEN).value
        except UnreadError as error:
            if error.is_outage and not error.answer:
                raise  # Nomad is silent, and the call need not wait for it a second time
            return False
    return token is not None and token.accessor_id not in _NOBODYS


def why_others_are_withheld(access: Access, settings: Settings) -> UnreadError | None:
    """A server reads Consul and Vault as itself, and they serve all of Nomad's namespaces."""
    if settings.callers_token is None:
        return None
    try:
        access.require_everywhere("read-job")
    except UnreadError as error:
        return error if error.is_outage else UnreadError("", UNREAD_CAUSE_WITHHELD)
    return None
