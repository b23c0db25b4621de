"""What Terraform's Nomad provider does to a job, which the job's two texts do not tell."""

import enum
from typing import NamedTuple

from meshplan.v1.plan_pb2 import JobSummary
from meshplan.v1.terraform_pb2 import TerraformResource


class ApplyEffect(enum.Enum):
    AS_SUBMITTED = enum.auto()  # what the two texts say
    SUBMITTED_AGAIN = enum.auto()  # the same, even if they are equal
    UNKNOWN = enum.auto()
    KEPT = enum.auto()  # the resource goes, and the job runs on
    ORPHANED = enum.auto()  # the resource becomes another job, and this one runs on
    RECREATED = enum.auto()  # stopped, and then submitted
    ENDS_STOPPED = enum.auto()  # submitted, and then stopped
    UNORDERED = enum.auto()  # either of those two


class Resource(NamedTuple):
    address: str
    facts: TerraformResource

    @property
    def stops_its_job(self) -> bool:
        return "delete" in self.facts.actions and not self.facts.kept_on_destroy


class Apply(NamedTuple):
    """One job, with the resource that has it now and the one that will."""

    job: JobSummary  # the current one; empty if there is none
    old: Resource | None
    new: Resource | None

    @property
    def effect(self) -> ApplyEffect:
        old, new = self.old, self.new
        if not old:
            return ApplyEffect.AS_SUBMITTED
        actions = list(old.facts.actions)
        if not new and old.facts.desired_unknown:
            return ApplyEffect.UNKNOWN
        if not new and not old.stops_its_job:
            return ApplyEffect.ORPHANED if {"create", "update"} & set(actions) else ApplyEffect.KEPT
        if not new or actions == ["no-op"]:
            return ApplyEffect.AS_SUBMITTED
        if not old.stops_its_job:
            return ApplyEffect.SUBMITTED_AGAIN
        if old.address != new.address:
            return ApplyEffect.UNORDERED
        return ApplyEffect.RECREATED if actions[0] == "delete" else ApplyEffect.ENDS_STOPPED
