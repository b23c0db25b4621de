"""The rules for what a task takes from its node: CPU, memory, devices, and disk for its logs."""

from meshplan.v1.resources_pb2 import Logs, Resources
from meshplan_server.nomad.versions import Trait
from meshplan_server.schema.paths import Path
from meshplan_server.validation import placement
from meshplan_server.validation.report import CONFLICT, Report, named
from meshplan_server.validation.scope import GroupScope

_LEAST_MEMORY = 10
_UNLIMITED = -1


def check_resources(report: Report, resources: Resources, at: Path) -> None:
    cpu, cores = resources.cpu, resources.cores
    if not cores:
        report.at_least(at, "cpu", cpu, 1)
    elif cores > 0 and cpu > 0:
        cause = f"the task asks for both {cpu} MHz of cpu and whole cores"
        report.error(CONFLICT, at.child("cores"), cause, "keep one of the two")
    elif report.has(Trait.REFUSES_NEGATIVE_CORES):
        report.at_least(at, "cores", cores, 0)
    _check_memory(report, resources, at)
    for index, device in enumerate(resources.devices):
        here = at.child("devices", index)
        if not device.name:
            report.missing(here, "name", "the device", 'name its kind, such as "nvidia/gpu"')
        placement.check_constraints(report, device.constraints, here, within="a device")
        placement.check_affinities(report, device.affinities, here)
    if resources.HasField("numa"):
        _check_numa(report, resources, at.child("numa"))


def _check_memory(report: Report, resources: Resources, at: Path) -> None:
    memory, most, secrets = resources.memory, resources.memory_max, resources.secrets
    report.at_least(at, "memory", memory, _LEAST_MEMORY)
    is_unlimited = most == _UNLIMITED and report.has(Trait.UNLIMITED_MEMORY_MAX)
    if most and most < memory and not is_unlimited:
        cause = f"memory_max is {most} MB, which is less than the task's memory of {memory} MB"
        report.error(CONFLICT, at.child("memory_max"), cause, "raise memory_max, or lower memory")
    if secrets:
        report.at_least(at, "secrets", secrets, 0)
        if secrets > memory:
            cause = f"secrets is {secrets} MB, and comes out of the task's memory of {memory} MB"
            report.error(CONFLICT, at.child("secrets"), cause, "lower secrets, or raise memory")


def _check_numa(report: Report, resources: Resources, at: Path) -> None:
    affinity = resources.numa.affinity
    report.one_of(at, "affinity", affinity, ("none", "prefer", "require"))
    if affinity in ("prefer", "require"):
        report.needs_enterprise(at.child("affinity"), "NUMA scheduling")
    if not report.has(Trait.CHECKS_NUMA_DEVICES):
        return
    devices = dict.fromkeys(device.name for device in resources.devices)
    for index, name in enumerate(resources.numa.devices):
        if name not in devices:
            cause = f"the task asks for no device {named(name)}"
            report.unknown(at.child("devices", index), cause, name, devices, "add a device block")


def check_logs(report: Report, scope: GroupScope, logs: Logs, at: Path) -> None:
    """Nomad counts the space even if the logs are disabled."""
    files, size = logs.max_files, logs.max_file_size
    report.at_least(at, "max_files", files, 1)
    report.at_least(at, "max_file_size", size, 1)
    disk_size = scope.group.ephemeral_disk.size
    if files * size >= disk_size and files > 0:
        path = report.blame(at, "max_file_size", "max_files")
        if path == at and scope.written.ephemeral_disk.HasField("size"):
            path = scope.at.child("ephemeral_disk", "size")
        cause = (
            f"a task's logs can take {files * size} MB ({files} files of {size} MB), which leaves"
            f" no room on an ephemeral disk of {disk_size} MB"
        )
        fix = f"make the disk larger than {files * size} MB, or keep fewer or smaller logs"
        report.error(CONFLICT, path, cause, fix)
