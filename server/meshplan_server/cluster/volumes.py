"""Whether a node can give a group its volumes."""

from collections import defaultdict
from collections.abc import Mapping

from msgspec import UNSET

from meshplan.v1.group_pb2 import Volume
from meshplan.v1.job_pb2 import Job
from meshplan_server.base.remembered import remembered
from meshplan_server.base.text import quote
from meshplan_server.cluster import records
from meshplan_server.cluster.inventory import Nodes
from meshplan_server.cluster.records import Node
from meshplan_server.cluster.refusals import Certainty, Refusal, not_given
from meshplan_server.cluster.state import ClusterState
from meshplan_server.schema.paths import Path

ONE_WRITER_PER_NODE = "single-node-single-writer"
MANY_WRITERS_PER_NODE = "single-node-multi-writer"
ABSENT = "absent"  # the state of a dynamic host volume that a namespace does not have
AT_THE_LIMIT = "at the volume limit"
CANNOT_BE_STICKY = "is static, and only a dynamic one can be sticky"
_ONE_WRITER = ("single-node-writer", "multi-node-single-writer")


def source_of(volume: Volume, index: int) -> str:
    """The name of the volume that the allocation with this index in its name asks for."""
    return f"{volume.source}[{index}]" if volume.per_alloc else volume.source


class VolumeRequest:
    """Tests nodes for one `volume` block of a group."""

    def __init__(self, cluster: ClusterState, job: Job, volume: Volume, at: Path) -> None:
        self._cluster, self._job, self.volume, self.at = cluster, job, volume, at
        # By node, the CSI volumes of the job's own allocations, which count even with no claim.
        self.attached: Mapping[str, set[str]] = {}

    def refusal(self, node: Node, index: int, adding: int) -> Refusal | None:
        """`adding` is how many CSI volumes the rollout may attach to one node before this one."""
        if self.volume.type == "csi":
            return self._of_csi(node, source_of(self.volume, index), adding)
        return self._of_host(node, source_of(self.volume, index))

    def _refused(self, text: str, certainty: Certainty = Certainty.CERTAIN) -> Refusal:
        return Refusal("volume", text, self.at, certainty)

    def _of_host(self, node: Node, source: str) -> Refusal | None:
        if node.host_volumes is UNSET:
            return not_given("volume", "the node's host volumes", self.at)
        found = (node.host_volumes or {}).get(source)
        if not found:
            return self._refused(f"no host volume {quote(source)}")
        if found.id:
            return self._of_dynamic(found.id, f"host volume {quote(source)}")
        if found.read_only and not self.volume.read_only:
            return self._refused(f"host volume {quote(source)} is read-only")
        if self.volume.sticky:
            return self._refused(f"host volume {quote(source)} {CANNOT_BE_STICKY}")
        return None

    def _of_dynamic(self, volume_id: str, name: str) -> Refusal | None:
        asked, job = self.volume, self._job
        found = (self._cluster.host_volumes or {}).get((job.namespace, volume_id))
        if found and found.state == ABSENT:
            return self._refused(f"{name} is not in the job's namespace")
        if not found or not found.state or found.requested_capabilities is UNSET:
            return not_given("volume", f"the dynamic {name}", self.at)
        if found.state != "ready":
            return self._refused(f"{name} is not ready")
        modes = ("single-node-writer", "single-node-reader-only")
        access = asked.access_mode or modes[asked.read_only]
        wanted = records.Capability(
            access_mode=access, attachment_mode=asked.attachment_mode or "file-system"
        )
        if wanted not in (found.requested_capabilities or ()):
            return self._refused(f"{name} does not offer access mode {quote(access)}")
        if access == modes[not asked.read_only]:
            return self._refused(f"read_only does not go with access mode {quote(access)}")
        users = (one for one in found.allocations or () if one.holds_room)
        other = next((one for one in users if not one.is_of(job.namespace, job.id)), None)
        if other and access == ONE_WRITER_PER_NODE and found.has_reader:
            text = f"once a single writer shares {name}, Nomad places nothing more on its node"
            return self._refused(text, Certainty.CHANCE)
        if other and access == ONE_WRITER_PER_NODE:
            return self._refused(f"{name} is in use by {other.job_label(job.namespace)}")
        offered = (one.access_mode for one in found.requested_capabilities or ())
        if other and ONE_WRITER_PER_NODE in offered and found.access_mode != MANY_WRITERS_PER_NODE:
            return not_given("volume", f"whether the other job on {name} shares it", self.at)
        return None

    def _of_csi(self, node: Node, source: str, adding: int) -> Refusal | None:
        volumes, name = self._cluster.csi_volumes, f"CSI volume {quote(source)}"
        found = volumes.get((self._job.namespace, source)) if volumes else None
        if volumes is None or (found and not found.plugin_id):
            return not_given("volume", name, self.at)
        if not volumes or not found:
            return self._refused(f"{name} is not registered")
        if obstacle := self._against_a_claim(found):
            return self._refused(f"{name} {obstacle}")
        if node.csi_plugins is UNSET:
            return not_given("volume", "the node's CSI plugins", self.at)
        plugin, plugin_name = (node.csi_plugins or {}).get(found.plugin_id), quote(found.plugin_id)
        if not plugin or plugin.healthy is False:
            return self._refused(f"CSI plugin {plugin_name} is missing or unhealthy")
        info = plugin.node_info
        if plugin.healthy is UNSET or not info or info.max_volumes is None:
            return not_given("volume", f"the state of CSI plugin {plugin_name}", self.at)
        if found.topologies and not _reaches(info.accessible_topology, found.topologies):
            return self._refused(f"outside the topology of {name}")
        keys = {(self._job.namespace, one) for one in self.attached.get(node.id, ())}
        keys.update(_csi_volumes_in_use(self._cluster).get(node.id, ()))
        in_use = sum(key in volumes and volumes[key].plugin_id == found.plugin_id for key in keys)
        if in_use >= info.max_volumes:
            return self._refused(f"{AT_THE_LIMIT} of CSI plugin {plugin_name}")
        if in_use + adding >= info.max_volumes:
            text = f"the placements may reach the volume limit of CSI plugin {plugin_name}"
            return self._refused(text, Certainty.CHANCE)
        return None

    def _against_a_claim(self, found: records.Volume) -> str:
        if not found.schedulable:
            return "is not schedulable"
        if self.volume.read_only:
            return ""
        offered = [one.access_mode for one in found.requested_capabilities or ()]
        modes = [found.access_mode] if found.access_mode else offered
        if modes and all(mode.endswith("reader-only") for mode in modes):
            return "cannot be written to"
        writers = (one for one in found.allocations or () if one.id in (found.write_allocs or ()))
        others = [one for one in writers if not one.is_of(self._job.namespace, self._job.id)]
        if found.access_mode in _ONE_WRITER and any(one.holds_room for one in others):
            return f"is claimed by {others[0].job_label(self._job.namespace)}"
        return ""


@remembered
def nodes_by_host_volume(nodes: Nodes) -> dict[str, list[Node]] | None:
    """The nodes that offer each host volume. None if some node's record leaves its volumes out."""
    found: dict[str, list[Node]] = {}
    for node in nodes.values():
        if node.host_volumes is UNSET:
            return None
        for name in node.host_volumes or ():
            found.setdefault(name, []).append(node)
    return found


@remembered
def _csi_volumes_in_use(cluster: ClusterState) -> dict[str, set[tuple[str, str]]]:
    """The CSI volumes that are attached to each node, as far as the given volumes' claims tell."""
    in_use: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for key, volume in (cluster.csi_volumes or {}).items():
        for claim in volume.allocations or ():
            if claim.holds_room:
                in_use[claim.node_id].add(key)
    return dict(in_use)


def _reaches(own: records.CsiTopology | None, offered: list[records.CsiTopology | None]) -> bool:
    segments = ((own and own.segments) or {}).items()
    return any(one and (one.segments or {}).items() <= segments for one in offered)
