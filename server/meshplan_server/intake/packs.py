"""Carries the meta that nomad-pack adds over to the desired job."""

from meshplan.v1.diagnostic_pb2 import Assumption
from meshplan_server.jobspec import WrittenJob
from meshplan_server.nomad.packs import is_of_a_pack

# `nomad-pack run` adds these to the job's meta, and `nomad-pack render` does not show them.
_KEYS = tuple(
    f"pack.{name}" for name in ("deployment_name", "job", "name", "path", "registry", "version")
)
_ASSUMED = (
    "the job is submitted with nomad-pack, which adds its pack.* meta again; from another folder"
    " or ref of the pack, or with `nomad job run`, that meta changes and every group is replaced"
)


def keep_pack_meta(current: WrittenJob, desired: WrittenJob) -> None:
    """Gives the desired job the keys that it will have once it is submitted."""
    old = current.job.meta
    if not current.is_stored or not is_of_a_pack(current.job) or desired.is_stored:
        return
    if not any(key in desired.job.meta for key in _KEYS):
        job = type(desired.job)()  # a typed job belongs to the request
        job.CopyFrom(desired.job)
        job.meta.update({key: old[key] for key in _KEYS if key in old})
        desired.job = job
        desired.assumptions.append(Assumption(code="submitted-by-nomad-pack", message=_ASSUMED))
