"""Answers the lookups of Consul's keys, and of its datacenters."""

from collections import deque
from collections.abc import Collection, Iterator
from functools import partial

from meshplan.v1 import lookup_pb2 as pb
from meshplan.v1.unread_pb2 import FACT_CONSUL_KEYS, UNREAD_CAUSE_HIDDEN, UNREAD_CAUSE_REFUSED
from meshplan_server.base.spelling import suggest
from meshplan_server.cluster import requests
from meshplan_server.cluster.store_records import ConsulPolicy, ConsulToken
from meshplan_server.hcl import hcl1
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.reader.api import Api
from meshplan_server.reader.errors import UnreadError, UnreadLog
from meshplan_server.reader.lookups.asking import Folders, Once, existence_of
from meshplan_server.reader.phrases import Phrase
from meshplan_server.reader.saved import DEFAULT_POLICY

_ONLY_IN_SOME = "only some of the datacenters of Nomad's clients have it"


class Keys:
    def __init__(self, api: Api, datacenters_of_clients: Collection[str]) -> None:
        """A task reads in the datacenter of its node. With none given, that may be any."""
        self._consul = Once(api, partition=api.settings.environ.get("CONSUL_PARTITION", ""))
        self._of_clients = datacenters_of_clients

    def answer(self, answer: pb.LookupAnswer, side: GroupVersion, log: UnreadLog) -> None:
        lookup = answer.lookup
        with log.noting(FACT_CONSUL_KEYS):
            known = self._consul.read(requests.CONSUL_DATACENTERS, partition="")
            if lookup.datacenter and lookup.datacenter not in known:
                answer.existence = pb.EXISTENCE_NO_DATACENTER
                answer.nearest = suggest(lookup.datacenter, known) or ""
            elif lookup.store == pb.STORE_CONSUL_KEYS:
                places = [lookup.datacenter] if lookup.datacenter else self._read_by_clients()
                verdicts = {self._exists(lookup, place) for place in places}
                if len(verdicts) != 1:
                    answer.doubt = _ONLY_IN_SOME
                    return
                answer.existence = existence_of(exists := verdicts.pop())
                if not exists and lookup.kind == pb.LOOKUP_KIND_READ:
                    answer.nearest = self._folders(places[0]).nearest(lookup.path)

    def read_everything(self, log: UnreadLog) -> None:
        with log.noting(FACT_CONSUL_KEYS):
            for place in self._read_by_clients():
                with log.noting(FACT_CONSUL_KEYS):
                    self._require_to_see(place, "", and_below=True)
                deque(self._folders(place).walk(self._consul.api, "Consul's keys"), maxlen=0)

    def _read_by_clients(self) -> list[str]:
        known = sorted(self._consul.read(requests.CONSUL_DATACENTERS, partition=""))
        return [name for name in known if name in self._of_clients] or known

    def _folders(self, datacenter: str) -> Folders:
        return Folders(partial(self._names_in, datacenter))

    def _names_in(self, datacenter: str, folder: str) -> list[str]:
        paths = self._consul.find(requests.CONSUL_KEYS, folder, dc=datacenter)
        return [path.removeprefix(folder) for path in paths or ()]

    def _exists(self, lookup: pb.Lookup, datacenter: str) -> bool:
        """Raises UnreadError if it is not listed, but may be hidden from the token."""
        folders, path = self._folders(datacenter), lookup.path
        is_list = lookup.kind == pb.LOOKUP_KIND_LIST
        if _lists_something(lookup, folders) if is_list else folders.hold(path):
            return True
        self._require_to_see(datacenter, path, and_below=is_list)
        if self._consul.api.is_replaying:
            # A folder counts as missing there if the list above it does not show it.
            for end in (index + 1 for index, letter in enumerate(path) if letter == "/"):
                self._require_to_see(datacenter, path[:end])
        return False

    def _require_to_see(self, datacenter: str, path: str, *, and_below: bool = False) -> None:
        """Consul answers alike for a missing key and for one that the token may not read."""
        try:
            token, response = self._consul.get(requests.CONSUL_TOKEN)
            rules = list(self._rules_of(token, datacenter))
        except UnreadError as error:
            if Phrase.ACLS_DISABLED in error.answer:
                return
            if error.cause != UNREAD_CAUSE_REFUSED:
                raise
            raise UnreadError("", UNREAD_CAUSE_HIDDEN) from None
        # A rule for the very key decides, and otherwise the longest prefix. Any "deny" there wins.
        weighed = [
            ((not is_prefix, len(name), denies), denies)
            for is_prefix, name, denies in rules
            if (path.startswith(name) if is_prefix else name == path and not and_below)
        ]
        allows_by_default = response.headers.get(DEFAULT_POLICY) == "allow"
        is_denied = max(weighed)[1] if weighed else not allows_by_default
        hides_below = and_below and any(no and name.startswith(path) for _, name, no in rules)
        several = len(self._consul.read(requests.CONSUL_DATACENTERS, partition="")) > 1
        if is_denied or hides_below or (token.local and several):
            raise UnreadError("", UNREAD_CAUSE_HIDDEN)

    def _rules_of(self, token: ConsulToken, datacenter: str) -> Iterator[tuple[bool, str, bool]]:
        """For each rule about keys: whether it is for a prefix, its key, and whether it denies."""
        read = self._consul.read
        roles = [read(requests.CONSUL_ROLE, link.id) for link in token.roles or ()]
        for link in (link for holder in (token, *roles) for link in holder.policies or ()):
            policy: ConsulPolicy = read(requests.CONSUL_POLICY, link.id)
            if policy.datacenters and datacenter not in policy.datacenters:
                continue
            try:
                bodies = hcl1.bodies_in(policy.rules)
            except hcl1.UnreadableError:
                raise UnreadError("a policy could not be parsed", UNREAD_CAUSE_HIDDEN) from None
            for kind in ("key", "key_prefix"):
                for name, rule in hcl1.labelled_blocks(bodies, kind):
                    yield kind == "key_prefix", name, hcl1.text_of(rule, "policy") == "deny"


def _lists_something(lookup: pb.Lookup, folders: Folders) -> bool:
    """Consul takes the path as a plain prefix, so a list of "db" has the key "dbs" too."""
    folder, slash, start = lookup.path.rpartition("/")
    beside = (name for name in folders.names_in(folder + slash) if name.startswith(start))
    names = [name.removeprefix(start) for name in beside]
    if "/" in names:
        names += folders.names_in(f"{lookup.path}/")
    return any(name.strip("/") and (lookup.recursive or "/" not in name) for name in names)
