"""Holds back what is said of a gateway's config entry until every job has been read.

Another job may have taken the gateway over, and then the entry must not be deleted.
"""

from collections import defaultdict
from collections.abc import Iterator

from meshplan.v1.fleet_pb2 import MeshFinding
from meshplan.v1.plan_service_pb2 import FleetJob
from meshplan_server.base.text import quote
from meshplan_server.callers.graph import Mesh
from meshplan_server.callers.model import Claim
from meshplan_server.findings.consul import config_entry_left_behind
from meshplan_server.fleet.pairing import PairedVersions


class LeftEntries:
    def __init__(self) -> None:
        # Each finding, with what the job's old version wrote to that entry.
        self._held: list[tuple[MeshFinding, list[Claim]]] = []

    def take_from(self, pair: PairedVersions, job: FleetJob) -> None:
        footprint = pair.current.footprint if pair.current else None
        claims = footprint.claims if footprint else []
        for finding in [
            one for one in job.plan.findings if one.code == config_entry_left_behind.code
        ]:
            own = [
                claim
                for claim in claims
                if claim.site.group == finding.group and quote(claim.id) in finding.message
            ]
            self._held.append((MeshFinding(finding=finding, job=job.job), own))
            job.plan.findings.remove(finding)

    def unused(self, mesh: Mesh) -> Iterator[MeshFinding]:
        """The findings about entries that no job has after the change."""
        written: dict[str, list[Claim]] = defaultdict(list)
        for member in mesh.members.values() if self._held else ():
            for claim in (
                member.after.claims if member.after and not member.after.is_stopped else ()
            ):
                written[claim.id].append(claim)
        for found, own in self._held:
            if not any(
                mesh.same_tenancy(old.tenancy, new.tenancy)
                for old in own
                for new in written[old.id]
            ):
                yield found
