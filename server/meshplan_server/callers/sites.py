"""A group or a task, as the place in which services are offered and called."""

from functools import cached_property

from meshplan.v1 import diagnostic_pb2
from meshplan.v1.job_pb2 import Job
from meshplan.v1.plan_pb2 import JobSummary
from meshplan.v1.task_pb2 import Task
from meshplan_server.admission import AdmittedJob
from meshplan_server.base.remembered import remembered
from meshplan_server.base.source import export_span
from meshplan_server.callers.model import ANY, JobKey, Site, Tenancy
from meshplan_server.nomad import environment
from meshplan_server.nomad.meta import Meta
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.schema import paths
from meshplan_server.schema.paths import Path


def key_of(job: Job | JobSummary) -> JobKey:
    return JobKey(job.region, job.namespace, job.id)


@remembered
def datacenters_of(admitted: AdmittedJob) -> tuple[str, ...]:
    return tuple(admitted.job.datacenters) or (ANY,)


class Workload:
    def __init__(self, side: GroupVersion, task: Task | None) -> None:
        self._side, self._admitted = side, side.admitted
        self.job, self.group, self.task = side.job, side.group, task
        self.datacenters = datacenters_of(side.admitted)

    def in_consul(self, cluster: str = "") -> Tenancy:
        task = self.task
        consul = task.consul if task and task.HasField("consul") else self.group.consul
        return Tenancy(
            cluster or consul.cluster or "default",
            consul.partition or "default",
            consul.namespace or self.job.consul_namespace or "default",
        )

    def in_nomad(self, region: str = "") -> Tenancy:
        return Tenancy("", region or self.job.region, self.job.namespace)

    def filled(self, text: str) -> str:
        if "${" not in text:
            return text
        # Meta and env values may themselves hold references.
        return environment.interpolate(environment.interpolate(text, self._known), self._known)

    def is_unknown(self, text: str) -> bool:
        """Whether the text holds a stand-in for a value that is not known."""
        unknowns = self._admitted.written.unknowns
        return any(one in text for one in unknowns.stand_ins.shown) if unknowns else False

    def _known(self, name: str) -> str | None:
        if self.task and name in self.task.env:
            return self.task.env[name]
        if name == "NOMAD_NAMESPACE":
            return self.job.namespace
        value = self._meta.get(name)
        return self._side.anywhere.job_variable(name, self.task) if value is None else value

    @cached_property
    def _meta(self) -> Meta:
        return self._side.anywhere.meta.under(self.task.meta if self.task else {})

    def site(self, at: Path, offset: int | None = None) -> Site:
        """The site of a field. `offset` is that of a character within the field's text."""
        path, source = diagnostic_pb2.Path(), diagnostic_pb2.SourceRange()
        paths.export(self.job, at, path)
        written_at = self._admitted.provenance(at).written_at if at.task else at
        export_span(self._admitted.written.span(written_at, offset), source)
        return Site(
            key_of(self.job), self.group.name, path.SerializeToString(), source.SerializeToString()
        )
