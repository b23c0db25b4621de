"""Decides whether a finished plan fails the run."""

import argparse
from collections.abc import Sequence

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan.v1.plan_pb2 import ACTION_NONE, ACTION_REPLACE, ACTION_STOP, ACTION_UNKNOWN, Finding
from meshplan.v1.plan_service_pb2 import PlanUpdateResponse
from meshplan_cli import output
from meshplan_cli.config import Config
from meshplan_cli.exits import GATE_TRIPPED, OK
from meshplan_server.api.wording import plural

_DISRUPTIVE = {ACTION_REPLACE: "replaced", ACTION_STOP: "stopped", ACTION_UNKNOWN: "unknown"}


def in_force(args: argparse.Namespace, settings: Config) -> list[str]:
    """A plan's gate, and the old side's too if the change edits it."""
    return [gate for gate in (args.fail_on or settings.fail_on, settings.former_fail_on) if gate]


def exit_code(
    gates: Sequence[str],
    plans: Sequence[PlanUpdateResponse],
    other_findings: Sequence[Finding] = (),
    unread_changes: int = 0,
) -> int:
    """Says why on standard error, where it is seen even if the plan goes to a file."""
    for gate in gates:
        reasons = _reasons(gate, plans, other_findings)
        if unread_changes and gate in ("change", "replace"):
            reasons.append(f"{plural(unread_changes, 'change')} not read")
        if reasons:
            output.complain(f"failing on {gate}: {', '.join(reasons)}")
            return GATE_TRIPPED
    return OK


def _reasons(
    gate: str, plans: Sequence[PlanUpdateResponse], other_findings: Sequence[Finding]
) -> list[str]:
    """Each gate but `never` also trips on an error, and an unknown verdict counts as the worst."""
    severities = [one.severity for plan in plans for one in plan.findings]
    severities += [one.severity for one in other_findings]
    actions = [group.action for plan in plans for group in plan.groups]
    counts = [(severities.count(SEVERITY_ERROR), "error", "")]
    if gate == "warning":
        counts.append((severities.count(SEVERITY_WARNING), "warning", ""))
    elif gate == "replace":
        counts += [(actions.count(action), "group", fate) for action, fate in _DISRUPTIVE.items()]
    elif gate == "change":
        counts.append((sum(map(_changes, plans)), "job", "changed"))
    said = [f"{plural(count, noun)} {fate}".rstrip() for count, noun, fate in counts if count]
    return [] if gate == "never" else said


def _changes(plan: PlanUpdateResponse) -> bool:
    return plan.job_changes or any(group.action != ACTION_NONE for group in plan.groups)
