"""Audits the config entries of ingress and terminating gateways."""

from collections import defaultdict

from meshplan.v1.registration_pb2 import REGISTRATION_KIND_CONFIG_ENTRY
from meshplan_server.audit import compare
from meshplan_server.audit.agents import Agents
from meshplan_server.audit.consul_state import ConsulRegistrations
from meshplan_server.audit.jobs import Jobs
from meshplan_server.audit.records import GatewayEntry
from meshplan_server.audit.report import DriftReport, Owner
from meshplan_server.registrations.config_entries import config_entries
from meshplan_server.registrations.entry import Entry
from meshplan_server.schema.paths import ROOT

_Key = tuple[str, str]  # the Consul namespace and the ID


def audit_config_entries(
    jobs: Jobs,
    in_consul: ConsulRegistrations,
    agents: Agents,
    report: DriftReport,
    *,
    knows_every_job: bool,
) -> None:
    wanted: dict[_Key, list[tuple[Entry, Owner]]] = defaultdict(list)
    once_wanted: dict[_Key, Owner] = {}
    in_use = set(in_consul.running_gateways)
    for history in jobs.histories():
        for age, given in enumerate(history):
            job, target = given.job, given.target
            owner = Owner(job.namespace, job.id)
            for entry in config_entries(job, target).values():
                if not (age or job.stop):
                    wanted[_key(entry)].append((entry, owner))
                elif jobs.still_runs(given):
                    in_use.add(entry.id)
                else:
                    once_wanted.setdefault(_key(entry), owner)

    held = {_key(entry): entry for entry in map(_held_entry, in_consul.config_entries)}
    for key, claims in wanted.items():
        _audit_wanted(claims, held.pop(key, None), agents, report)
    # Nomad leaves no mark on an entry. Only a job that had the gateway shows whose it was, and
    # only the catalog or a full list of jobs shows that nobody else uses it now.
    for key, entry in sorted(held.items(), key=lambda item: item[0]):
        is_unused = (in_consul.is_catalog or knows_every_job) and entry.id not in in_use
        if key in once_wanted and is_unused and not agents.may_hide_services:
            report.drift("config-entry-kept", once_wanted[key], held=entry)
        else:
            report.omit("config-entry-not-claimed", [entry.id])


def _audit_wanted(
    claims: list[tuple[Entry, Owner]], held: Entry | None, agents: Agents, report: DriftReport
) -> None:
    """Of several jobs with one gateway, the last submitted wins, so any of them may be right."""
    entry, owner = claims[0]
    if not held and not agents.covers(entry.namespace, entry.partition):
        report.omit_for_namespace(entry.id)
        return
    report.audited.config_entries += 1
    if not held:
        report.drift("config-entry-deleted", owner, expected=entry)
        return
    sides = [compare.config_entry_sides(claim, held.body) for claim, _ in claims]
    if all(was != wanted for was, wanted in sides):
        report.drift("config-entry-overwritten", owner, expected=entry, held=held, sides=sides[0])


def _key(entry: Entry) -> _Key:
    return entry.namespace or "default", entry.id


def _held_entry(reply: GatewayEntry) -> Entry:
    id_ = f"{reply.kind}/{reply.name}"
    return Entry(
        REGISTRATION_KIND_CONFIG_ENTRY,
        id_,
        id_,
        reply.name,
        compare.config_entry_body(reply),
        "",
        ROOT,
        namespace=reply.namespace,
        partition=reply.partition,
    )
