"""What is wrong with a template's own text: it fails, or writes what was not meant."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan_server import gotemplate
from meshplan_server.base.text import first_few, quote
from meshplan_server.gotemplate import analyses, rehearsal
from meshplan_server.gotemplate.env_file import env_file
from meshplan_server.gotemplate.functions import disabled_by_default
from meshplan_server.gotemplate.records import Failure, Mention
from meshplan_server.nomad.versions import NEWEST
from meshplan_server.task_start.template_environment import environment_of
from meshplan_server.task_start.templates import TaskTemplate, TemplateFault

# Names that Nomad replaces in other fields, and that no other language is likely to use.
RUN_TIME_NAMES = ("NOMAD_", "attr.", "node.unique.", "node.datacenter", "node.region", "node.class")
_CONDITIONAL = "this happens only when the template takes that branch"
_NAMES_SHOWN = 3
_LONGEST_INDENT = 400

_SCRIPT = r"\.((ba|z|k|fi)?sh|ps1|bat|cmd|envrc|service|mk)$|(^|/)(makefile|\.\w*(rc|profile))$"
_FOR_LATER = r"\.(c?tmpl|tpl|template|gotmpl|j2|nomad)(\.|$)|(^|/)(docker-)?compose\.ya?ml$"
_SPRING_OR_DOTENV = r"(^|/)(application|bootstrap|log4j|logback)[^/]*$|\.properties$|(^|[/.])env$"
_SHELL = r"\b((ba|da|z|k|a)?sh|powershell|pwsh)\b"
# Programs that fill in `${NAME}` in their settings from the environment, and flags that ask for it.
_EXPANDS = """envsubst expand-env expand-external-labels grafana telegraf vector otel opentelemetry
    fluent logstash filebeat metricbeat heartbeat elasticsearch opensearch kibana haproxy httpd
    apache php benthos redpanda gatus keycloak tomcat wildfly glance frigate mosdns krakend"""
# Programs whose own files are Go templates with functions of the same names.
_RENDERS = r"consul-template|gomplate|levant|traefik|\b(vault|openbao|bao|nomad)\b(?![_/.])"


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
        for failure in _settled(found, rehearsal.failure(parsed, environment_of(template))):
            yield _failure(template, failure, "fails when it is rendered")


def env_refusals(template: TaskTemplate) -> Iterator[TemplateFault]:
    if template.block.env and (tree := template.tree):
        found = env_file(tree).refusals
        if (template.block.left_delimiter or "{{") in template.block.data:
            found = _settled(found, rehearsal.env_refusal(tree, environment_of(template)))
        for refusal in found:
            yield _failure(template, refusal, "writes a line that env = true cannot read")


def _settled(found: tuple[Failure, ...], met: Failure | None) -> tuple[Failure, ...]:
    """With what a run on the job's own values is sure to meet, if nothing was sure yet."""
    if not met or any(one.certain for one in found):
        return found
    return met, *(one for one in found if one.message != met.message)


def _failure(template: TaskTemplate, failure: Failure, what: str) -> TemplateFault:
    fix = failure.fix or "correct it, or the task fails"
    if failure.certain:
        return template.fault(failure.offset, f"{what}: {failure.message}", fix)
    what = f"has a branch that {what}: {failure.message}"
    return template.fault(failure.offset, what, fix, _CONDITIONAL, severity=SEVERITY_WARNING)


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


def misrenderings(template: TaskTemplate) -> Iterator[TemplateFault]:
    if not (tree := template.tree):
        return
    block = template.block
    left, right = block.left_delimiter or "{{", block.right_delimiter or "}}"

    fields = _outside_comments(block.data, tree.trace.fields_of_nothing)
    if fields and not block.error_on_missing_key:
        yield template.fault(
            fields[0].offset,
            f"reads {_listed(fields)} outside any with or range, where there is no data",
            "move it inside the with or range that gives it a value; if it is meant for another "
            "program, set left_delimiter and right_delimiter to marks that the text does not use",
            'it counts as false, and is written as "<no value>"',
        )

    actions = _outside_comments(block.data, analyses.written_actions(tree))
    if actions and not _is_rendered_again(template):
        yield template.fault(
            actions[0].offset,
            f"does not run its call of {_listed(actions)}, and writes it as plain text",
            f"put it between this template's delimiters, {quote(left)} and {quote(right)}",
        )

    written = _outside_comments(block.data, analyses.written_interpolations(tree))
    names = [one for one in written if one.text.startswith(RUN_TIME_NAMES)]
    # Other names in the same form show that the author counts on something to fill them in.
    if names and len(names) == len(written) and not _is_expanded(template):
        yield template.fault(
            names[0].offset,
            f"does not fill in its reference to {_listed(names)}, and writes it as plain text",
            f"write {left} env {quote(names[0].text)} {right}, unless the program expands it",
            "Nomad does not replace ${...} in a template's text",
        )


def _listed(mentions: list[Mention]) -> str:
    names = list(dict.fromkeys(one.text[:64] for one in mentions))
    return first_few([quote(name) for name in names], _NAMES_SHOWN)


def _outside_comments(data: str, mentions: Iterable[Mention]) -> list[Mention]:
    def is_comment(offset: int) -> bool:
        before = data[max(offset - _LONGEST_INDENT, 0) : offset]
        return before.rpartition("\n")[2].lstrip().startswith(("#", "//", ";"))

    return [one for one in mentions if not is_comment(one.offset)]


def _program(template: TaskTemplate) -> str:
    """What the task runs, without the registry and owner of its image."""
    config, words = template.task.config, []
    for key in ("image", "command", "entrypoint", "args"):
        if key in config:
            values = [config[key], *config[key].list_value.values]
            words += [value.string_value for value in values]
    return " ".join(words).lower()


def _is_rendered_again(template: TaskTemplate) -> bool:
    destination = template.block.destination.lower()
    if template.block.env:
        return False
    return bool(
        re.search(_FOR_LATER, destination)
        or re.search(_RENDERS, _program(template))
        or re.search(r"(?m)^[ \t]*+(job|template) [^\n{]{0,200}\{", template.block.data)
    )


def _is_expanded(template: TaskTemplate) -> bool:
    """Whether something other than Nomad is likely to fill in `${NAME}`."""
    block, program = template.block, _program(template)
    destination = block.destination.lower()
    is_executable = any(digit in "1357" for digit in block.perms[-3:])
    is_run = posixpath.basename(destination) in program and re.search(_SHELL, program)
    if block.env:  # the client passes the value on as it is, also into arguments
        return bool(is_run) or any(word in program for word in _EXPANDS.split())
    return bool(
        block.data.lstrip().startswith("#!")
        or is_executable
        or is_run
        or re.search(f"{_SCRIPT}|{_FOR_LATER}|{_SPRING_OR_DOTENV}", destination)
        or re.search(r'\$\{\w++:|^[ \t]*+(export \w|job ")', block.data, re.MULTILINE)
        or any(word in program or word in destination for word in _EXPANDS.split())
    )
