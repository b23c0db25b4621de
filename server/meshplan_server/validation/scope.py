"""What the rules inside a group need to know of that group."""

from functools import cached_property

from meshplan.v1.group_pb2 import Group
from meshplan_server.schema.paths import Path
from meshplan_server.validation.report import Report, named


class GroupScope:
    """The sets of names are dictionaries, so that messages list them in the job's order."""

    def __init__(self, group: Group, written: Group, at: Path) -> None:
        self.group, self.written, self.at = group, written, at

    @cached_property
    def task_names(self) -> dict[str, None]:
        return dict.fromkeys(task.name for task in self.group.tasks)

    @cached_property
    def port_labels(self) -> dict[str, None]:
        """Those that a task's service can use, which come from the first network alone."""
        return dict.fromkeys(
            port.label for network in self.group.networks[:1] for port in network.ports
        )

    @cached_property
    def sidecar_services(self) -> dict[str, None]:
        return dict.fromkeys(
            s.name for s in self.group.services if s.connect.HasField("sidecar_service")
        )

    @cached_property
    def volume_names(self) -> dict[str, None]:
        return dict.fromkeys(sorted(self.group.volumes))

    def check_task_name(self, report: Report, name: str, path: Path) -> None:
        if name not in self.task_names:
            cause = f"group {named(self.group.name)} has no task {named(name)}"
            report.unknown(path, cause, name, self.task_names, "add such a task")
