"""What in a template's own text makes its task fail."""

from collections.abc import Iterable, Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan_server import gotemplate
from meshplan_server.base.text import quote
from meshplan_server.gotemplate import analyses, rehearsal
from meshplan_server.gotemplate.env_file import env_file
from meshplan_server.gotemplate.env_lines import UNMATCHED_QUOTE
from meshplan_server.gotemplate.functions import disabled_by_default
from meshplan_server.gotemplate.lookups import LOOKUPS
from meshplan_server.gotemplate.records import Failure
from meshplan_server.nomad.versions import NEWEST
from meshplan_server.task_start.template_environment import environment_of
from meshplan_server.task_start.templates import TaskTemplate, TemplateFault

# Names that Nomad replaces in other fields, and that no other language is likely to use.
RUN_TIME_NAMES = ("NOMAD_", "attr.", "node.unique.", "node.datacenter", "node.region", "node.class")
_CONDITIONAL = "this happens only when the template takes that branch"
# The words of failures that a later release may end, by adding to a query or a record.
_MAY_BE_NEW = ("query", "parameter", "health filter", "no such field")
_MOST_TEMPLATES_COMPARED = 100


def failures(template: TaskTemplate) -> Iterator[TemplateFault]:
    parsed = template.parsed
    is_known = template.side.target.version <= NEWEST
    if isinstance(parsed, gotemplate.TemplateError):
        if not parsed.is_limit:
            may_be_new = not is_known and "function" in parsed.message
            yield template.fault(
                parsed.offset,
                f"cannot be parsed: {parsed.message}",
                parsed.fix or "correct the action; the task fails before it starts",
                severity=SEVERITY_WARNING if may_be_new else 0,
            )
    elif parsed:
        strict = template.block.error_on_missing_key
        found = analyses.failures(parsed, error_on_missing_key=strict)
        met = rehearsal.failure(parsed, environment_of(template), error_on_missing_key=strict)
        for failure in _settled((*found, *_early_indexes(template, parsed)), met):
            fault = _failure(template, failure, "fails when it is rendered")
            may_be_new = not is_known and any(words in failure.message for words in _MAY_BE_NEW)
            yield fault._replace(severity=SEVERITY_WARNING) if may_be_new else fault


def _early_indexes(template: TaskTemplate, tree: gotemplate.Template) -> Iterable[Failure]:
    """The templates of a task share their answers, so a list that another asks for may be there."""
    if not tree.trace.untested_indexes:
        return ()
    blocks = template.task.templates
    if len(blocks) > _MOST_TEMPLATES_COMPARED:
        return ()
    others = [template._replace(block=block) for block in blocks]
    del others[int(template.at[-1])]
    found = analyses.early_indexes(tree, [read for other in others for read in other.reads])
    are_all_read = all(other.tree for other in others)
    return (one._replace(certain=one.certain and are_all_read) for one in found)


def env_refusals(template: TaskTemplate) -> Iterator[TemplateFault]:
    if template.block.env and (tree := template.tree):
        lines = env_file(tree)
        found = lines.refusals
        if (template.block.left_delimiter or "{{") in template.block.data:
            found = _settled(found, rehearsal.env_refusal(tree, environment_of(template)))
        said = {one.message for one in found}
        suspects = [one for one in lines.suspects if one.message not in said]
        if found and template.side.admitted.rests_on_a_stand_in(template.at.child("data")):
            # A stand-in may mend any line, but it is no more likely than an action to hold a quote.
            suspects += (one for one in found if UNMATCHED_QUOTE in one.message)
            found = ()
        for refusal in found:
            yield _failure(template, refusal, "writes a line that env = true cannot read")
        for suspect in suspects:
            yield template.fault(
                suspect.offset,
                f"is likely to write a line that env = true cannot read: {suspect.message}",
                suspect.fix,
                "the task fails, unless a value that goes into the line makes up for it",
                severity=SEVERITY_WARNING,
            ).whatever_is_filled_in()


def _settled(found: tuple[Failure, ...], met: Failure | None) -> tuple[Failure, ...]:
    """With what a run on the job's own values is sure to meet, if nothing was sure yet."""
    if not met or any(one.certain for one in found):
        return found
    return met, *(one for one in found if one.message != met.message)


def _failure(template: TaskTemplate, failure: Failure, what: str) -> TemplateFault:
    fix = failure.fix or "correct it, or the task fails"
    details = []
    if call := failure.lookup:
        name = call.arguments[LOOKUPS[call.function].argument] if call.arguments else None
        subject = f" for {quote(name)}" if isinstance(name, str) else ""
        details.append(f"{quote(call.function)} has no answer yet{subject}")
    if failure.certain:
        return template.fault(failure.offset, f"{what}: {failure.message}", fix, *details)
    what = f"has a branch that {what}: {failure.message}"
    details.append(_CONDITIONAL)
    return template.fault(failure.offset, what, fix, *details, severity=SEVERITY_WARNING)


def unchecked(template: TaskTemplate) -> Iterator[TemplateFault]:
    error = template.parsed
    if isinstance(error, gotemplate.TemplateError) and error.is_limit:
        fix = "Nomad has no such limit; split the template to have it checked"
        yield template.fault("data", f"was not checked: {error.message}", fix)


def disabled_functions(template: TaskTemplate) -> Iterator[TemplateFault]:
    if not (tree := template.tree):
        return
    disabled = disabled_by_default(tree.version)
    for call in tree.trace.calls:
        if call.function in disabled:
            what = f"calls {quote(call.function)}, which fails on a client with default settings"
            fix = "check that the clients' template.function_denylist leaves it out"
            yield template.fault(call.offset, what, fix)
