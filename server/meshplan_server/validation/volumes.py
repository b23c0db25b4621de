"""The rules for a group's volumes, their mounts, and tasks that are CSI plugins."""

from collections.abc import Sequence

from meshplan.v1.common_pb2 import VolumeMount
from meshplan.v1.group_pb2 import Group, Volume
from meshplan.v1.task_pb2 import CsiPlugin
from meshplan_server.base.advice import NO_CANARY
from meshplan_server.nomad import formats
from meshplan_server.nomad.job_types import runs_on_every_node
from meshplan_server.nomad.versions import Trait
from meshplan_server.schema.paths import Path
from meshplan_server.validation.report import CONFLICT, NOT_ALLOWED, Report, named
from meshplan_server.validation.scope import GroupScope

_HOST_ACCESS_MODES = (
    *("", "single-node-writer", "single-node-reader-only"),
    *("single-node-single-writer", "single-node-multi-writer"),
)
_READ_ONLY_MODES = ("single-node-reader-only", "multi-node-reader-only")
_PROPAGATION_MODES = ("", "private", "host-to-task", "bidirectional")


def check_volumes(report: Report, group: Group, at: Path) -> None:
    """Admission has dropped every volume of another type than these two."""
    for name in sorted(group.volumes):
        volume, here = group.volumes[name], at.child("volumes", name)
        if not volume.source:
            report.missing(here, "source", f"volume {named(name)}")
        if volume.per_alloc:
            _check_per_alloc(report, group, volume, here.child("per_alloc"))
        if volume.type == "host":
            _check_host_volume(report, volume, here)
        else:
            _check_csi_volume(report, group, volume, here)


def _check_per_alloc(report: Report, group: Group, volume: Volume, path: Path) -> None:
    if runs_on_every_node(report.job) and report.has(Trait.SYSTEM_REFUSES_PER_ALLOC):
        report.not_for_job_type(path, "a per_alloc volume")
    if group.update.canary > 0:
        cause = "a canary would need the same per_alloc volume as the allocation that it replaces"
        report.error(CONFLICT, path, cause, NO_CANARY)
    if volume.sticky:
        report.error(CONFLICT, path, "a volume cannot be both per_alloc and sticky", "keep one")
    if volume.type == "host" and not report.has(Trait.PER_ALLOC_HOST_VOLUMES):
        _not_for_host_volumes(report, path)


def _check_host_volume(report: Report, volume: Volume, at: Path) -> None:
    if volume.HasField("mount_options"):
        _not_for_host_volumes(report, at.child("mount_options"))
    if not report.has(Trait.DYNAMIC_HOST_VOLUMES):
        for field in ("access_mode", "attachment_mode"):
            if getattr(volume, field):
                _not_for_host_volumes(report, at.child(field))
    elif report.one_of(at, "access_mode", volume.access_mode, _HOST_ACCESS_MODES):
        _check_read_only(report, volume, at)


def _not_for_host_volumes(report: Report, path: Path) -> None:
    cause = f"in Nomad {report.target.version} a host volume cannot have {path[-1]}"
    report.error(NOT_ALLOWED, path, cause, "remove it")


def _check_csi_volume(report: Report, group: Group, volume: Volume, at: Path) -> None:
    """Nomad wants both modes, but leaves the words that it does not know to the plugin."""
    for field, usual in (("attachment_mode", "file-system"), ("access_mode", "single-node-writer")):
        if not getattr(volume, field):
            report.missing(at, field, "the CSI volume", f"set it, for example to {named(usual)}")
    if volume.attachment_mode == "block-device" and volume.HasField("mount_options"):
        cause = "a block device is not mounted, so it takes no mount_options"
        report.error(CONFLICT, at.child("mount_options"), cause, "remove them")
    _check_read_only(report, volume, at)
    mode = volume.access_mode
    has_one_user = mode in ("single-node-reader-only", "single-node-writer") or (
        mode == "multi-node-single-writer" and not volume.read_only
    )
    if has_one_user and group.count > 1 and not volume.per_alloc:
        cause = f"the group's {group.count} allocations cannot share a {mode} volume"
        fix = "set count = 1, or choose a mode that allows sharing"
        if not group.update.canary:  # the server refuses per_alloc with a canary
            fix += "; or set per_alloc = true, which mounts other volumes, without this one's data"
        report.error(CONFLICT, at.child("access_mode"), cause, fix)


def _check_read_only(report: Report, volume: Volume, at: Path) -> None:
    if volume.access_mode in _READ_ONLY_MODES and not volume.read_only:
        cause = f"a {volume.access_mode} volume cannot be written to"
        report.error(CONFLICT, at.child("access_mode"), cause, "set read_only = true")


def check_mounts(
    report: Report, scope: GroupScope, mounts: Sequence[VolumeMount], at: Path
) -> None:
    for index, mount in enumerate(mounts):
        here = at.child("volume_mounts", index)
        if not mount.volume:
            report.missing(here, "volume", "the mount")
        elif mount.volume not in scope.volume_names:
            cause = f"the group has no host or CSI volume {named(mount.volume)}"
            fix = "declare it in the group"
            report.unknown(here.child("volume"), cause, mount.volume, scope.volume_names, fix)
        if not mount.HasField("destination"):  # Nomad drops the connection; an empty one passes
            report.missing(here, "destination", "the mount", "set the path inside the task")
        report.one_of(here, "propagation_mode", mount.propagation_mode, _PROPAGATION_MODES)
        report.one_of(here, "selinux_label", mount.selinux_label, ("", "z", "Z"))


def check_csi_plugin(report: Report, plugin: CsiPlugin, at: Path) -> None:
    if not plugin.id:
        report.missing(at, "id", "the CSI plugin")
    report.one_of(at, "type", plugin.type, ("node", "controller", "monolith"))
    staging, mount = plugin.stage_publish_base_dir, plugin.mount_dir
    if (report.has(Trait.CSI_DIRECTORIES_DIFFER_AS_TEXT) and staging.startswith(mount)) or (
        report.has(Trait.CSI_DIRECTORIES_DIFFER_AS_PATHS) and formats.is_inside(staging, mount)
    ):
        path = report.blame(at, "stage_publish_base_dir", "mount_dir")
        cause = "stage_publish_base_dir starts with mount_dir"
        report.error(CONFLICT, path, cause, "give the plugin two separate directories")
