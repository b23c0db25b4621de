"""Rules about what Terraform does to a job."""

from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_INFO, SEVERITY_WARNING
from meshplan_server.base.advice import STOP_THE_OLD_JOB
from meshplan_server.base.text import quote
from meshplan_server.findings.remedies import commands
from meshplan_server.findings.rules import At, Concern, Fix, rule
from meshplan_server.plan.terraform import Apply, ApplyEffect
from meshplan_server.schema.paths import ROOT

_THE_JOB = At(ROOT, in_current=True)


def _address(apply: Apply) -> str:
    assert apply.old
    return quote(apply.old.address)


@rule("terraform-recreates-job", SEVERITY_WARNING)
def terraform_recreates_job(apply: Apply) -> Iterator[Concern]:
    """Terraform replaces a job's resource, so every allocation stops at once.

    The job is stopped and then submitted anew, and its `update` block plays no part. A resource
    that is renamed with no `moved` block is worse: nothing orders its delete and its create, and if
    the delete comes last the job ends stopped.
    """
    job, effect = quote(apply.job.id), apply.effect
    is_replaced = apply.old and apply.old.stops_its_job
    if effect is ApplyEffect.UNORDERED:
        assert apply.new
        message = (
            f"job {job} is deleted as {_address(apply)} and created as {quote(apply.new.address)},"
            " so it either stops at once and starts again, or ends stopped"
        )
        fix = Fix("add a moved block from the old address to the new one")
        yield Concern(
            _THE_JOB, message, fix, ["nothing says which of the two Terraform does first"]
        )
    elif effect is ApplyEffect.RECREATED or (effect is ApplyEffect.UNKNOWN and is_replaced):
        message = (
            f"Terraform replaces {_address(apply)}, so all allocations of job {job} stop at once,"
            " with no rolling update"
        )
        fix = Fix(
            "to roll it instead, drop the -replace, taint or replace_triggered_by behind this"
        )
        yield Concern(_THE_JOB, message, fix)


@rule("terraform-stops-job", SEVERITY_ERROR)
def terraform_stops_job(apply: Apply) -> Iterator[Concern]:
    """With `create_before_destroy`, replacing a job's resource leaves the job stopped.

    The new resource and the old one are the same job to Nomad, so the delete that comes last stops
    it.
    """
    if apply.effect is ApplyEffect.ENDS_STOPPED:
        message = (
            f"job {quote(apply.job.id)} ends stopped: with create_before_destroy, {_address(apply)}"
            " is submitted first and deleted after"
        )
        fix = "remove create_before_destroy from it and from the resources that depend on it"
        yield Concern(_THE_JOB, message, Fix(fix))


@rule("terraform-keeps-job", SEVERITY_INFO, SEVERITY_WARNING)
def terraform_keeps_job(apply: Apply) -> Iterator[Concern]:
    """A job runs on although Terraform no longer has it.

    It is information when its resource is deleted or forgotten, since a setting asks for that. It
    is a warning when the resource becomes another job, so that the two run side by side.
    """
    if not apply.old or apply.effect not in (ApplyEffect.KEPT, ApplyEffect.ORPHANED):
        return
    job, actions = quote(apply.job.id), apply.old.facts.actions
    setting = "deregister_on_id_change" if "update" in actions else "deregister_on_destroy"
    why = "Terraform only forgets it" if "forget" in actions else f"{setting} is false"
    stop = commands.on_job("stop", apply.job)
    fix = Fix(f"if it should not run on, {STOP_THE_OLD_JOB} `{stop}`")
    if apply.effect is ApplyEffect.KEPT:
        yield Concern(_THE_JOB, f"job {job} runs on without {_address(apply)}: {why}", fix)
    else:
        message = f"{_address(apply)} becomes another job, and job {job} runs on beside it: {why}"
        yield Concern(_THE_JOB, message, fix, severity=SEVERITY_WARNING)


@rule("unknown-until-apply", SEVERITY_WARNING)
def unknown_until_apply(apply: Apply) -> Iterator[Concern]:
    """Terraform does not know a job's new text or variables until apply, so the job is not planned.

    A single unknown value in `templatefile()` or `hcl2.vars` makes all of it unknown.
    """
    if apply.effect is ApplyEffect.UNKNOWN:
        message = (
            f"it is not known until apply what {_address(apply)} makes of job {quote(apply.job.id)}"
        )
        yield Concern(_THE_JOB, message, Fix("apply what it depends on first, and plan again"))
