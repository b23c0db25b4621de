"""Collects what an audit leaves out, and words it as `gaps`, `passed_over` and `not_checked`."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from meshplan.v1 import unread_pb2 as pb
from meshplan.v1.audit_pb2 import Omission
from meshplan.v1.conclusion_pb2 import NotChecked
from meshplan_server.base.text import first_few, plural
from meshplan_server.cluster import facts
from meshplan_server.registrations.placement import readable

_EXAMPLES = 5
_CHECK_NODES = "check that this is the Consul that the nodes use, and that tokens may read nodes"
# If one of these facts is unread for any cause but the caller's choice, that is a gap.
_NEEDED_OF_NOMAD = (pb.FACT_AUDITED_JOBS, pb.FACT_ALLOCATIONS, pb.FACT_NODES)
_NEEDED_OF_CONSUL = (pb.FACT_CONSUL_SERVICES, pb.FACT_CONSUL_CHECKS, pb.FACT_CONFIG_ENTRIES)


class _Reason(NamedTuple):
    """A reason for leaving out something that could hide drift."""

    what: str  # if the things are known by name, the noun by which they are counted
    why: str
    fix: str


_GAPS = {
    "job-not-given": _Reason("allocation", "a job was not given", "give every job that runs"),
    "version-not-given": _Reason(
        "allocation", "a version of a job was not given", "give every version that runs"
    ),
    "allocation-not-given": _Reason(
        "service",
        "a service's allocation was not given, so the service may or may not be a leak",
        "read the allocations of every namespace, or choose one with --namespace",
    ),
    "ports-not-given": _Reason(
        "allocation", "an allocation's ports were not given", "list allocations with resources"
    ),
    "agent-not-named": _Reason(
        "allocation", "it is not known which nodes the Consul agent serves", "name the agent's node"
    ),
    "node-not-matched": _Reason("allocation", "a node's Consul node is not known", _CHECK_NODES),
    "node-not-in-catalog": _Reason("allocation", "Consul's catalog lacks a node", _CHECK_NODES),
    "no-node-in-view": _Reason(
        "every service", "no node uses the Consul agent or datacenter that was read", _CHECK_NODES
    ),
    "consul-filtered": _Reason(
        "whether anything is missing from Consul",
        "Consul's ACLs hid part of its state",
        "use a Consul token that reads every node and service",
    ),
    "namespace-not-read": _Reason(
        "registration", "a Consul namespace was not read", "set --consul-namespace, to * for all"
    ),
}
# These are passed over, and yet are in `not_checked`.
_BLIND_SPOTS = {
    "dead-node": _Reason(
        "service", "the cluster of a dead Consul node is not known", "remove the node from Consul"
    ),
    "other-datacenter": _Reason(
        "allocation", "a node is in another Consul datacenter or partition", "audit that one too"
    ),
    "other-consul-cluster": _Reason(
        "service", "a job names a Consul cluster other than the default", "audit that one too"
    ),
    "start-not-known": _Reason(
        "allocation",
        "earlier edits cannot be traced without the version from which an allocation started",
        "replace the allocations once, or raise the servers' job_tracked_versions",
    ),
    "earlier-version": _Reason(
        "allocation",
        "earlier edits are traced only in a job's latest version",
        "audit again once the rollout has ended",
    ),
    "not-confirmed": _Reason(
        "difference", "only the second look found it, so a change may be under way", "audit again"
    ),
}
# A part that the request lacks is in `not_checked` too, unless `Cluster.unread` accounts for it.
_NOT_GIVEN = {
    "consul-not-given": pb.FACT_CONSUL_SERVICES,
    "services-not-given": pb.FACT_CONSUL_SERVICES,
    "checks-not-given": pb.FACT_CONSUL_CHECKS,
    "config-entries-not-given": pb.FACT_CONFIG_ENTRIES,
    "nomad-provider": pb.FACT_NOMAD_SERVICES,
    "versions-not-given": pb.FACT_VERSIONS,
}
# These are passed over by design or by the caller's choice.
_INTENDED = {
    "not-nomads": "services that no Nomad job registered",
    "other-cluster": "services on Consul nodes that this cluster does not use",
    "not-chosen": "services of allocations outside those chosen",
    "other-agent": "allocations on nodes that have another Consul agent",
    "other-namespace": "registrations in another Consul namespace",
    "in-transition": "allocations that are starting, restarting or stopping",
    "maybe-central": "exposed paths that the job never had, which a config entry may supply",
    "suppressed": "findings that are suppressed",
    "values-not-known": "values that only the client knows, such as a driver's address",
    "config-entry-not-claimed": "config entries that no job of this cluster can be tied to",
}
SUPPRESSIBLE_CODES = (*_BLIND_SPOTS, *_NOT_GIVEN)


class LeftOut(NamedTuple):
    gaps: list[Omission]
    passed_over: list[Omission]
    not_checked: list[NotChecked]


class Omissions:
    def __init__(self, unread: Sequence[pb.Unread], catalogs_in_use: Collection[int]) -> None:
        """`catalogs_in_use` has the fact of each catalog in which a running job registers."""
        self._unread, self._catalogs_in_use = unread, catalogs_in_use
        self._names: dict[str, list[str]] = defaultdict(list)

    def add(self, code: str, names: Iterable[str] | None = None) -> None:
        """Notes the things that are left out. With no `names`, they cannot be counted."""
        listed = list(names or ())
        if listed or names is None:
            self._names[code] += listed

    def left_out(self) -> LeftOut:
        out = LeftOut([], [], list(self._unread_entries()))
        for entry in out.not_checked:
            if entry.required:
                out.gaps.append(Omission(code=entry.code, message=f"{entry.why}; {entry.fix}"))
        for code, names in self._names.items():
            entry = self._entry(code, names)
            omission = Omission(code=code, message=entry.why, count=len(names))
            omission.examples.extend(map(readable, sorted(set(names))[:_EXAMPLES]))
            (out.gaps if entry.required else out.passed_over).append(omission)
            is_accounted_for = any(unread.fact == _NOT_GIVEN.get(code) for unread in self._unread)
            if not (code in _INTENDED or is_accounted_for):
                out.not_checked.append(entry)
        return out

    def _entry(self, code: str, names: list[str]) -> NotChecked:
        if code in _INTENDED:
            return NotChecked(why=_INTENDED[code])
        if code in _NOT_GIVEN:
            row = facts.FACTS[_NOT_GIVEN[code]]
            what, why = row.audit_check or row.check, f"the audit was not given {row.subject}"
            return NotChecked(code=code, what=what, why=why, fix="send them in the request")
        what, why, fix = _GAPS.get(code) or _BLIND_SPOTS[code]
        if names:
            shown = first_few([readable(name) for name in sorted(set(names))], 3)
            what = f"{plural(len(names), what)} ({shown})"
        return NotChecked(code=code, what=what, why=why, fix=fix, required=code in _GAPS)

    def _unread_entries(self) -> Iterator[NotChecked]:
        for unread in self._unread:
            if unread.cause != pb.UNREAD_CAUSE_NOT_ASKED:
                entry = facts.not_checked(unread, in_audit=True)
                entry.required |= self._is_needed(unread)
                yield entry

    def _is_needed(self, unread: pb.Unread) -> bool:
        """Whether the audit needs a fact. It can do without a catalog that no running job uses.

        A Consul that refuses the token is needed even so, since it is there to be audited.
        """
        may_lack_consul = unread.cause != pb.UNREAD_CAUSE_REFUSED
        if unread.fact == pb.FACT_NOMAD_SERVICES or (
            unread.fact == pb.FACT_CONSUL_SERVICES and may_lack_consul
        ):
            return unread.fact in self._catalogs_in_use
        return unread.fact in (*_NEEDED_OF_NOMAD, *_NEEDED_OF_CONSUL)
