"""Runs the rules about calls for a job that is planned alone."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from meshplan.v1.plan_pb2 import Finding, JobSummary
from meshplan_server.callers.footprint import footprint_of
from meshplan_server.callers.model import ANY, Footprint, Member
from meshplan_server.callers.sites import key_of
from meshplan_server.findings.consul import expose_vanished
from meshplan_server.findings.remedies import stakes_at
from meshplan_server.plan import JobUpdate
from meshplan_server.registrations.services import SIDECAR_SUFFIX
from meshplan_server.schema.paths import ROOT

if TYPE_CHECKING:
    from meshplan_server.callers.entries import Consul, Entries


def find_within(update: JobUpdate, consul: Consul | None) -> list[Finding]:
    if not (consul or _may_matter(update)):
        return []
    before, after = _footprints(update, located=True)
    unknowns = update.after.written.unknowns if update.after else None
    if after and unknowns:
        names = [one.name for one in after.offers] + [one.name for one in after.calls]
        if any(shown in name for name in names for shown in unknowns.stand_ins.shown):
            return []  # such a name may be any
    from meshplan_server.callers.graph import MeshOfOneJob
    from meshplan_server.callers.order import Order
    from meshplan_server.findings import calls, cuts

    if after and update.after:
        after.stakes = tuple(stakes_at(update.after, ROOT))
    actions = {one.name: one.overall for one in update.groups if not one.is_unchanged_overall}
    members = {key_of(update.job): Member(JobSummary(), before, after, actions)}
    mesh = MeshOfOneJob(members, {}, update.target.enterprise, consul)
    order, rules = Order(mesh), (*cuts.RULES, *calls.RULES)
    return [one.as_finding(rule.code) for rule in rules for one in rule.check(mesh, order)]


def _footprints(update: JobUpdate, *, located: bool) -> tuple[Footprint | None, Footprint | None]:
    before, after = (
        footprint_of(one, located=located) if one else None for one in (update.before, update.after)
    )
    return before and replace(before, is_stopped=update.was_stopped), after


def _may_matter(update: JobUpdate) -> bool:
    """Not if the job makes the calls that it made, and none may reach a service of its own."""
    if not (update.before and update.after):
        return True
    before, after = _footprints(update, located=False)
    assert before
    assert after
    made = {(call.identity, call.dns_suffix) for call in before.running_calls()}
    calls = after.running_calls()
    if any((call.identity, call.dns_suffix) not in made for call in calls):
        return True
    offered = {offer.name.lower() for offer in (*before.offers, *after.offers)}
    if ANY in offered or any("${" in name for name in offered):
        return True
    called = {call.name.lower() for call in calls}
    return not offered.isdisjoint(called | {name.removesuffix(SIDECAR_SUFFIX) for name in called})


def is_supplied(finding: Finding, update: JobUpdate, entries: Entries) -> bool:
    """Whether it is about paths that a proxy no longer exposes, and an entry exposes them all."""
    if finding.code != expose_vanished.code or not update.current:
        return False
    from meshplan_server.callers.defaults import Defaults

    in_job, in_group = finding.path.segments[:2]
    group = update.current.groups[in_job.index]
    service = group.services[in_group.index]
    namespace = group.consul.namespace or update.current.consul_namespace
    central = Defaults(entries, service.name, namespace, group.consul.partition).exposed_paths()
    from_checks = {check.path for check in service.checks if check.expose}
    exposed = service.connect.sidecar_service.proxy.expose.paths
    return all(one.path in central or one.path in from_checks for one in exposed)
