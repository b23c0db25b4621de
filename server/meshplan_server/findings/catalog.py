"""Gathers the rules by their subjects.

Findings of one severity are given in the order of the modules here, and of the rules in a module.
"""

import inspect
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from types import ModuleType
from typing import Any

from meshplan.v1.plan_pb2 import Explanation
from meshplan_server.base.problems import bad_input
from meshplan_server.base.spelling import did_you_mean
from meshplan_server.base.text import quote
from meshplan_server.callers.graph import Mesh
from meshplan_server.findings import (
    addresses,
    calls,
    consul,
    cuts,
    data,
    drivers,
    gateways,
    ignored_updates,
    inputs,
    job_files,
    known_bugs,
    lookups,
    mesh,
    needless,
    node_attributes,
    nomad_checks,
    nomad_warnings,
    not_in_effect,
    old_ports,
    refusals,
    repository,
    rollout,
    settings,
    templates,
    terraform,
    transparent_proxy,
    unsettled,
    upgrades,
    upstreams,
    variables,
)
from meshplan_server.findings.rules import Rule
from meshplan_server.plan import JobUpdate
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.plan.terraform import Apply
from meshplan_server.task_start.group import GroupStart

_LONGEST_CODE = 80  # of those that a message repeats


def _rules_about(subject: object, *modules: ModuleType) -> list[Rule[Any]]:
    members = (member for module in modules for member in vars(module).values())
    return [member for member in members if isinstance(member, Rule) and member.is_about(subject)]


# About how one group of one job is written. They run for `validate` too.
JOB_RULES = _rules_about(
    GroupStart,
    drivers,
    variables,
    node_attributes,
    templates,
    lookups,
    addresses,
    old_ports,
    consul,
    gateways,
    transparent_proxy,
    settings,
    ignored_updates,
    nomad_checks,
    known_bugs,
    nomad_warnings,
)
# About what an update does to one group.
UPDATE_RULES = _rules_about(
    GroupAnalysis,
    consul,
    known_bugs,
    needless,
    rollout,
    unsettled,
    not_in_effect,
    old_ports,
    upstreams,
    templates,
    data,
    nomad_checks,
    upgrades,
)
# About what an update does to the job as a whole.
WHOLE_JOB_RULES = _rules_about(JobUpdate, job_files)
# About what keeps the cluster from acting on the job at all.
REFUSAL_RULES = _rules_about(JobUpdate, refusals)
# Those of the rules about a group that report what an update in place leaves without effect.
STALE_RULES = [rule for rule in UPDATE_RULES if inputs.versions in rule.inputs]
# About what jobs, and the groups of one job, do to each other.
MESH_RULES = _rules_about(Mesh, cuts, gateways, calls, mesh, repository)
# About what Terraform does to one job, beyond submitting it.
TERRAFORM_RULES = _rules_about(Apply, terraform)
# The one warning of an audit that no rule gives, since it is about no job.
SHARED_CONSUL_AGENT = "shared-consul-agent"


@cache
def placement_rules() -> list[Rule[Any]]:
    """About one job on its cluster. They bring the replay, so a plan with no cluster skips this."""
    from meshplan_server.findings import launches, placement

    return _rules_about(placement.Replayed, placement, launches)


@cache
def route_rules() -> list[Rule[Any]]:
    """About the routes of load balancers. A plan of jobs with no route tags skips this."""
    from meshplan_server.findings import routes
    from meshplan_server.routes.traffic import Traffic

    return _rules_about(Traffic, routes)


def shared_room_rules() -> list[Rule[Any]]:
    """About several jobs on one cluster. They bring the replay too."""
    from meshplan_server.findings import together

    return _rules_about(Sequence[together.Rollout], together)


def displacement_rules(*, for_any_node: bool) -> list[Rule[Any]]:
    """About the groups on nodes that are drained or lost, or about the loss of any node."""
    from meshplan_server.findings import displaced

    return _rules_about(displaced.AnyNodeLost if for_any_node else displaced.NodesLeave, displaced)


def all_rules() -> Iterator[Rule[Any]]:
    """Those that bring a whole feature come last, so a search that ends sooner does not load it."""
    yield from dict.fromkeys(JOB_RULES + UPDATE_RULES)  # a rule may be about both
    yield from WHOLE_JOB_RULES + REFUSAL_RULES + MESH_RULES + TERRAFORM_RULES
    yield from placement_rules() + shared_room_rules()
    yield from route_rules()
    yield from {
        rule: None for one in (False, True) for rule in displacement_rules(for_any_node=one)
    }


def all_codes() -> Iterator[str]:
    """The codes whose severity a gate may raise."""
    yield from (rule.code for rule in all_rules())
    yield SHARED_CONSUL_AGENT


def require_known(code: str, known: Collection[str], field: str) -> None:
    """Raises InvalidInputError about the request's `field` unless the code is a known one."""
    if code not in known:
        cause = f"no finding has the code {quote(code[:_LONGEST_CODE])}"
        raise bad_input(field, "unknown-code", cause, did_you_mean(code, known))


def explanation(rule: Rule[Any]) -> Explanation:
    summary, _, details = inspect.cleandoc(rule.check.__doc__ or "").partition("\n\n")
    return Explanation(code=rule.code, severities=rule.severities, summary=summary, details=details)


def explanations() -> dict[str, Explanation]:
    return {rule.code: explanation(rule) for rule in sorted(all_rules(), key=lambda r: r.code)}
