"""The rules for constraints, affinities and spreads."""

from collections.abc import Sequence

from meshplan.v1.common_pb2 import Affinity, Constraint, Spread
from meshplan.v1.group_pb2 import Group
from meshplan.v1.job_pb2 import Job
from meshplan_server.nomad import formats
from meshplan_server.nomad.versions import Trait
from meshplan_server.schema.paths import Path
from meshplan_server.validation.report import (
    CONFLICT,
    DUPLICATE,
    INVALID,
    LIMIT_EXCEEDED,
    NOT_ALLOWED,
    Report,
    either,
    named,
)

_COMPARISONS = (
    *("=", "==", "is", "!=", "not", "<", "<=", ">", ">="),
    *("set_contains", "set_contains_all", "set_contains_any"),
)
_DISTINCT = ("distinct_hosts", "distinct_property")
_PRESENCE = ("is_set", "is_not_set")
_AFFINITY_OPERATORS = (*_COMPARISONS, "regexp", "version", "semver")
_CONSTRAINT_OPERATORS = (*_AFFINITY_OPERATORS, *_PRESENCE, *_DISTINCT)

_NODE_PROPERTIES = tuple(
    f"${{node.{name}}}" for name in ("datacenter", "class", "pool", "unique.id", "unique.name")
)
_ATTRIBUTE_PREFIXES = ("${attr.", "${meta.", "${device.")
_LONGEST_PATTERN = 65_536


def check_constraints(
    report: Report, constraints: Sequence[Constraint], at: Path, within: str = ""
) -> None:
    """`within` names the owner if it is one that is not placed by itself, such as "a task"."""
    for index, constraint in enumerate(constraints):
        here = at.child("constraints", index)
        operator, value = constraint.operator, constraint.value
        report.one_of(here, "operator", operator, _CONSTRAINT_OPERATORS)
        if within and operator in _DISTINCT:
            cause = f"{operator} cannot constrain {within}"
            report.error(NOT_ALLOWED, here.child("operator"), cause, "move it to the group or job")
        if operator != "distinct_hosts":
            _check_attribute(report, constraint.attribute, here)
        _check_operand(report, operator, value, here, "the constraint")
        if value and operator in _PRESENCE:
            cause = f"operator {named(operator)} takes no value"
            report.error(CONFLICT, here.child("value"), cause, "remove the value")
        elif value and operator == "distinct_property" and not formats.unsigned(value, 64):
            cause = "the value of distinct_property is how many allocations may share the property"
            report.error(INVALID, here.child("value"), cause, "write a whole number, 1 or more")


def _check_attribute(report: Report, attribute: str, at: Path) -> None:
    if not attribute:
        fix = 'name one, such as attribute = "${attr.kernel.name}"'
        report.missing(at, "attribute", "the constraint", fix)
        return
    is_known = attribute in _NODE_PROPERTIES or (
        attribute.startswith(_ATTRIBUTE_PREFIXES) and attribute.endswith("}")
    )
    if is_known or attribute[0] != "$" or not report.has(Trait.CHECKS_CONSTRAINT_ATTRIBUTES):
        return
    name = attribute.strip("${}").removeprefix("node.")
    rest = name.partition(".")[2] or name
    guesses = (*_NODE_PROPERTIES, *(f"{prefix}{rest}}}" for prefix in _ATTRIBUTE_PREFIXES))
    fix = report.did_you_mean(attribute, guesses) or (
        f"use ${{attr.NAME}}, ${{meta.NAME}}, ${{device.NAME}}, {either(_NODE_PROPERTIES)}"
    )
    report.error(
        INVALID, at.child("attribute"), f"a constraint cannot read {named(attribute)}", fix
    )


def _check_operand(report: Report, operator: str, value: str, at: Path, owner: str) -> None:
    if operator in _COMPARISONS:
        if not value:
            report.missing(at, "value", owner, "set the value to compare the attribute with")
    elif operator == "regexp":
        if len(value) > _LONGEST_PATTERN:
            cause = f"the regular expression is longer than {_LONGEST_PATTERN:,} characters"
            report.error(LIMIT_EXCEEDED, at.child("value"), cause, "shorten it")
        elif not formats.is_regular_expression(value):
            fix = "the syntax is Go's, which has no look-around or back-references"
            report.error(INVALID, at.child("value"), "the regular expression is malformed", fix)
    elif operator in ("version", "semver") and not formats.is_version_range(operator, value):
        fix = 'write bounds such as ">= 1.2, < 2.0"'
        if operator == "semver" and "~>" in value:
            fix += '; only the "version" operator has ~>'
        report.error(INVALID, at.child("value"), f"this is not a {operator} range", fix)


def check_preferences(report: Report, owner: Job | Group, at: Path) -> None:
    check_node_affinities(report, owner.affinities, at)
    for index, spread in enumerate(owner.spreads):
        if report.job_type == "system":
            report.not_for_job_type(at.child("spreads", index), "a spread block")
        else:
            _check_spread(report, spread, at.child("spreads", index))


def check_node_affinities(report: Report, affinities: Sequence[Affinity], at: Path) -> None:
    if report.job_type != "system":
        check_affinities(report, affinities, at)
        return
    for index in range(len(affinities)):
        fix = "remove it, or make it a constraint"
        report.not_for_job_type(at.child("affinities", index), "an affinity block", fix)


def check_affinities(report: Report, affinities: Sequence[Affinity], at: Path) -> None:
    for index, affinity in enumerate(affinities):
        here = at.child("affinities", index)
        report.one_of(here, "operator", affinity.operator, _AFFINITY_OPERATORS)
        if not affinity.attribute:
            report.missing(here, "attribute", "the affinity")
        _check_operand(report, affinity.operator, affinity.value, here, "the affinity")
        report.within(here, "weight", affinity.weight, -100, 100)
        if not affinity.weight:
            fix = "write a weight up to 100 to prefer nodes, or down to -100 to avoid them"
            report.error(INVALID, here.child("weight"), "an affinity's weight cannot be 0", fix)


def _check_spread(report: Report, spread: Spread, at: Path) -> None:
    if not spread.attribute:
        report.missing(at, "attribute", "the spread")
    report.within(at, "weight", spread.weight, 1, 100)
    seen, total = set(), 0
    for index, target in enumerate(spread.targets):
        here = at.child("targets", index)
        if target.value in seen:
            cause = f"there is already a target {named(target.value)}"
            report.error(DUPLICATE, here, cause, "merge the two")
        seen.add(target.value)
        if total <= 100 < total + target.percent:
            cause = f"this brings the targets to {total + target.percent} percent"
            report.error(INVALID, here.child("percent"), cause, "keep their sum within 100")
        total += target.percent
