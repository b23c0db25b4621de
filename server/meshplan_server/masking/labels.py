"""Tells the names of a job from its values, for a reader who may see only the names."""

import re
from collections.abc import Iterable, Iterator

from meshplan.options.v1.options_pb2 import SENSITIVITY_NAME
from meshplan.v1.diagnostic_pb2 import Path
from meshplan.v1.job_pb2 import Job
from meshplan_server.masking.fields import FieldValue, keys_in, texts_in
from meshplan_server.registrations.placement import Placement, readable
from meshplan_server.registrations.services import SIDECAR_SUFFIX
from meshplan_server.registrations.task_env import TaskEnv
from meshplan_server.schema import JOB, Field, Kind

# The name of something that a client or a node provides.
REFERENCE = re.compile(r"\$\{[\w.-]+\}")
# A template and a mount are called by their destinations, and a volume of the cluster by `source`.
_NAMING_FIELDS = ("Template.destination", "VolumeMount.destination", "Volume.source")


def holds_names(field: Field) -> bool:
    return field.sensitivity == SENSITIVITY_NAME or field.full_name in _NAMING_FIELDS


def has_only_names(path: Path) -> bool:
    """Whether no block on the way is called by a value, as an exposed path is."""
    block = JOB
    for segment in path.segments:
        field = block.by_name.get(segment.field)
        if not (field and field.is_block):
            break
        block = field.block
        if segment.key and field.is_list:
            label = block.by_name[block.identity[0]]
            if not (holds_names(label) or label.kind is Kind.INT):
                return False
    return True


def labels_of(job: Job, values: Iterable[FieldValue]) -> frozenset[str]:
    """All that the job and its parts are called, the keys of its maps, and its typed numbers.

    `values` are the job's own.
    """
    labels = set(_registered_names(job))
    for field, value, _ in values:
        if isinstance(value, dict):
            labels.update(keys_in(value))
        elif field.kind is Kind.INT:  # a listener is called by its port
            labels.update(map(str, value) if field.is_list else [str(value)])
        elif holds_names(field):
            labels.update(texts_in(value))
    return frozenset(labels)


def _registered_names(job: Job) -> Iterator[str]:
    """The names of its services, sidecars and checks, with the job's own variables filled in."""
    for group in job.groups:
        for task in (None, *group.tasks):
            for service in (task or group).services:
                names = [service.name, *(check.name for check in service.checks)]
                if any("${" in name for name in names):
                    env = TaskEnv(Placement(job, group), task)
                    names = [readable(env.fill(name)) for name in names]
                yield from (*names, names[0] + SIDECAR_SUFFIX)
