"""Puts the verdicts on a job's groups together, as Nomad's reconciler does."""

import enum
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from meshplan.v1.job_pb2 import Job
from meshplan.v1.plan_pb2 import CHANGE_KIND_ADDED, CHANGE_KIND_MODIFIED
from meshplan_server.admission import AdmittedJob
from meshplan_server.cluster import ClusterState
from meshplan_server.cluster.history import Deployment, History
from meshplan_server.diff import Declared, Difference
from meshplan_server.nomad.job_types import runs_on_every_node
from meshplan_server.nomad.target import Target
from meshplan_server.plan import node_reconciler, quirks, reconciler
from meshplan_server.plan.comparison import Comparisons, JobComparison, differences_between
from meshplan_server.plan.fates import Situation
from meshplan_server.plan.group_update import GroupUpdate, group_update
from meshplan_server.plan.populations import Populations
from meshplan_server.plan.rollout import Rollouts
from meshplan_server.plan.turns import in_turn
from meshplan_server.schema import JOB
from meshplan_server.schema.paths import ROOT


class Submitter(enum.Enum):
    """The tool that submits a job. Advice must not go round it."""

    NOMAD = enum.auto()
    PACK = enum.auto()
    TERRAFORM = enum.auto()
    REVERT = enum.auto()  # Nomad itself, which submits a version that it has stored


class JobUpdate(NamedTuple):
    """What Nomad does when one job is submitted over another."""

    before: AdmittedJob | None
    after: AdmittedJob | None
    job: Job  # the desired one, or else the current
    target: Target
    cluster: ClusterState
    history: History
    controlling_deployment: Deployment | None  # the latest, if it still controls the rollout
    differences: list[Difference]  # from the current job
    groups: list[GroupUpdate]  # each holds the updates from earlier versions
    changes: bool  # whether Nomad may store a new version, or stops the job
    was_stopped: bool
    will_stop: bool
    counts_per_node: bool
    preserves_counts: bool
    groups_share_max_parallel: bool
    answers: dict[object, Any]
    submitter: Submitter = Submitter.NOMAD
    is_deleted: bool = False  # the job stops because its file is gone, so it is not coming back
    other_file: str = ""  # the job's file is new, and this one holds the job too

    @property
    def of_every_version(self) -> list[GroupUpdate]:
        return [one for group in self.groups for one in group.versions]

    @property
    def current(self) -> Job | None:
        return self.before.job if self.before else None

    @property
    def desired(self) -> Job | None:
        return self.after.job if self.after else None


def reconcile(
    before: AdmittedJob | None,
    after: AdmittedJob | None,
    cluster: ClusterState,
    *,
    preserve_counts: bool = False,
    refused: Mapping[str, str] | None = None,
) -> JobUpdate:
    """What Nomad does when `after` is submitted over `before`. Neither is changed.

    `refused` tells, by allocation ID, why a node will not make an update in place.
    """
    latest = after or before
    assert latest
    target, current = latest.target, before.job if before else None
    history = History(before, cluster)
    populations = Populations(history, after.job if after else None, target)
    differences = _differences(current, after.job if after else None, populations, target)
    hidden: list[Difference] = []  # reasons for a new version that show in no field
    if preserve_counts and after:
        after, differences, hidden = _with_counts_preserved(after, differences)
    if before and after and not differences and not hidden:
        hidden = list(quirks.never_unchanged(before, after))[:1]

    job = after.job if after else latest.job
    compared = JobComparison(before, after.job if after else None, differences, hidden)
    controlling = _controlling_deployment(history, is_new_version=compared.version.certain)
    situations = _situations(history, after, compared, populations, controlling, refused)
    groups, rollouts = _decided(situations, history, job, target)
    return JobUpdate(
        before=before,
        after=after,
        job=job,
        target=target,
        cluster=cluster,
        history=history,
        controlling_deployment=controlling,
        differences=differences,
        groups=groups,
        changes=compared.version.possible,
        was_stopped=populations.was_stopped,
        will_stop=populations.will_stop,
        counts_per_node=populations.counts_per_node,
        preserves_counts=preserve_counts,
        groups_share_max_parallel=rollouts.shared_a_limit,
        answers={},
    )


def as_it_stands(history: History) -> list[Situation]:
    """What an evaluation finds in each group of a running job, when nothing is submitted."""
    running = history.current
    assert running
    compared = JobComparison(running, running.job, [], [])
    populations = Populations(history, running.job, running.target)
    controlling = _controlling_deployment(history, is_new_version=False)
    return _situations(history, running, compared, populations, controlling)


def _situations(
    history: History,
    after: AdmittedJob | None,
    compared: JobComparison,
    populations: Populations,
    controlling: Deployment | None,
    refused: Mapping[str, str] | None = None,
) -> list[Situation]:
    latest = after or history.current
    assert latest
    comparisons = Comparisons(history, after, compared, latest.target)
    return [
        Situation(
            name=name,
            job_type=latest.job.type,
            new=(new := comparisons.news.get(name)),
            population=populations.of(name, compared.olds.get(name), new).refusing(refused),
            compared=partial(comparisons.of, name),
            is_new_version=compared.version.certain,
            job_stops=populations.will_stop,
            deployment=history.deployment,
            controlling_deployment=controlling,
            target=latest.target,
        )
        for name in comparisons.news | compared.olds
    ]


def _decided(
    situations: list[Situation], history: History, job: Job, target: Target
) -> tuple[list[GroupUpdate], Rollouts]:
    decide = node_reconciler.decide if runs_on_every_node(job) else reconciler.decide
    decided = [(situation, decide(situation)) for situation in situations]
    progress = [fates.progress for _, fates in decided]
    rollouts = Rollouts(
        target,
        has_deployment=_has_deployment(history, job),
        former_canaries=sum(one.former_canaries + one.failed_canaries for one in progress),
    )
    plans = [rollouts.steps(fates.counts(), fates.progress, one.new) for one, fates in decided]
    groups = []
    for (situation, fates), steps in zip(decided, plans, strict=True):
        fates.cohorts = in_turn(fates, steps, situation)
        groups.append(group_update(situation, history.version, fates, rollouts.settled(steps)))
    return groups, rollouts


def _controlling_deployment(history: History, *, is_new_version: bool) -> Deployment | None:
    """The latest deployment, if it still controls the rollout after this submission."""
    latest = history.deployment
    if not (latest and history.current) or latest.status == "successful":
        return None
    # The system scheduler sets aside an earlier version's deployment only if it can cancel it.
    lingers = history.current.job.type == "system" and not latest.is_active
    return latest if lingers or (latest.version == history.version and not is_new_version) else None


def _has_deployment(history: History, job: Job) -> bool:
    jobs = [job]
    if history.current and not (history.is_given and history.cluster.knows_deployment):
        jobs.append(history.current.job)
    deploys = any(group.update.max_parallel and group.count for j in jobs for group in j.groups)
    return deploys or bool(history.deployment)


def _differences(
    current: Job | None, desired: Job | None, populations: Populations, target: Target
) -> list[Difference]:
    if not current:
        return [Difference(JOB.by_name["id"], CHANGE_KIND_ADDED, Declared(), None, ROOT)]
    found = differences_between(current, desired, target)
    if populations.was_stopped != populations.will_stop:
        field, path = JOB.by_name["stop"], ROOT.child("stop")
        stop = Difference(
            field, CHANGE_KIND_MODIFIED, Declared().entering(field), path, path if desired else None
        )
        stop.before, stop.after = populations.was_stopped, populations.will_stop
        found.insert(0, stop)
    return found


def _with_counts_preserved(
    after: AdmittedJob, differences: list[Difference]
) -> tuple[AdmittedJob, list[Difference], list[Difference]]:
    """Puts the current counts back, which Nomad does only after it has seen a change in them."""
    counts = [one for one in differences if one.field.full_name == "Group.count"]
    others = [one for one in differences if one.field.full_name != "Group.count"]
    if not counts:
        return after, others, []
    after = after.copy()
    for difference in counts:
        difference.path.group.read(after.job).count = difference.before or 0
    note = "the count is preserved, but Nomad still stores a new version because it differs"
    hidden = [] if others else [quirks.unchanged(counts[0].path, "count-preserved", note)]
    return after, others, hidden
