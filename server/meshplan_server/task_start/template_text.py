"""What is wrong with a template's own text: it fails, or writes what was not meant."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan_server import gotemplate
from meshplan_server.base.text import first_few, quote
from meshplan_server.gotemplate import analyses, nodes, rehearsal, text_formats
from meshplan_server.gotemplate.env_file import env_file
from meshplan_server.gotemplate.functions import disabled_by_default
from meshplan_server.gotemplate.records import Failure, Mention
from meshplan_server.gotemplate.text_formats import PATTERN
from meshplan_server.nomad.versions import NEWEST
from meshplan_server.task_start.template_environment import environment_of
from meshplan_server.task_start.templates import TaskTemplate, TemplateFault

# Names that Nomad replaces in other fields, and that no other language is likely to use.
RUN_TIME_NAMES = ("NOMAD_", "attr.", "node.unique.", "node.datacenter", "node.region", "node.class")
_CONDITIONAL = "this happens only when the template takes that branch"
_NAMES_SHOWN = 3
_MOST_TEMPLATES_COMPARED = 100
_LONGEST_INDENT = 400
_COMMENT_MARKS = ("#", "//", ";")

_SCRIPT = r"\.((ba|z|k|fi)?sh|ps1|bat|cmd|envrc|service|mk)$|(^|/)(makefile|\.\w*(rc|profile))$"
_FOR_LATER = r"\.(c?tmpl|tpl|template|gotmpl|j2|nomad)(\.|$)|(^|/)(docker-)?compose\.ya?ml$"
_SPRING_OR_DOTENV = r"(^|/)(application|bootstrap|log4j|logback)[^/]*$|\.properties$|(^|[/.])env$"
_SHELL = r"\b((ba|da|z|k|a)?sh|powershell|pwsh)\b"
# Programs that fill in `${NAME}` in their settings from the environment, and flags that ask for it.
_EXPANDS = """envsubst expand-env expand-external-labels grafana telegraf vector otel opentelemetry
    fluent logstash filebeat metricbeat heartbeat elasticsearch opensearch kibana haproxy httpd
    apache php benthos redpanda gatus keycloak tomcat wildfly glance frigate mosdns krakend"""
# Programs that render files with the same functions as Nomad does.
_RENDERS = (
    r"consul-template|gomplate|levant|\bnomad(-pack)?(?![\w/.-])|\b(vault|bao|openbao)\b.* agent\b"
)
# Programs whose files hold Go templates of their own, in which there are no such functions.
_HAS_OWN_TEMPLATES = r"alertmanager|prometheus|grafana|loki|promtail|karma"
# Traefik has `env` in its dynamic configuration. Its static one is no template.
_STATIC_IN_TRAEFIK = r"(?im)^\[?(entryPoints|providers)\b"
_JOB_OR_TEMPLATE_BLOCK = r"(?m)^[ \t]*+(job|template) [^\n{]{0,200}\{"
_OTHER_DELIMITERS = "set left_delimiter and right_delimiter to marks that the text does not use"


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
            yield _failure(template, failure, "fails when it is rendered")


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
        for refusal in found:
            yield _failure(template, refusal, "writes a line that env = true cannot read")
        for suspect in lines.suspects:
            if all(suspect.message != one.message for one in found):
                yield template.fault(
                    suspect.offset,
                    f"is likely to write a line that env = true cannot read: {suspect.message}",
                    suspect.fix,
                    "the task fails, unless what the line's actions write makes up for it",
                    severity=SEVERITY_WARNING,
                )


def _settled(found: tuple[Failure, ...], met: Failure | None) -> tuple[Failure, ...]:
    """With what a run on the job's own values is sure to meet, if nothing was sure yet."""
    if not met or any(one.certain for one in found):
        return found
    return met, *(one for one in found if one.message != met.message)


def _failure(template: TaskTemplate, failure: Failure, what: str) -> TemplateFault:
    fix = failure.fix or "correct it, or the task fails"
    details = [
        f"{quote(read.call.function)} has no answer yet"
        + (f" for {quote(read.name)}" if read.name else "")
        for read in (template.reads if failure.lookup is not None else ())
        if read.call.offset == failure.lookup
    ]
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
            f"program, {_OTHER_DELIMITERS}",
            'it is written as "<no value>", and a range, with or if over it writes nothing',
        )

    unused = analyses.unused_definitions(tree)
    if unused and _is_for_another_program(template, tree):
        yield template.fault(
            unused[0].offset,
            f"defines {_listed(unused)} and never runs it, so that text is left out of the file",
            f"if the definition is meant for another program, {_OTHER_DELIMITERS}",
        )

    for call in tree.trace.calls:
        pattern = (
            call.arguments[0] if call.function == "sprig_regexMatch" and call.arguments else None
        )
        if isinstance(pattern, str) and text_formats.refuses(PATTERN, pattern, tree.version):
            what = f'gives "sprig_regexMatch" {PATTERN.description}, so it never matches'
            yield template.fault(call.offset, what, PATTERN.fix)

    actions = _outside_comments(block.data, analyses.written_actions(tree))
    if actions := _not_for_the_program(template, actions):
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


def _listed(mentions: Sequence[Mention]) -> str:
    names = list(dict.fromkeys(one.text[:64] for one in mentions))
    return first_few([quote(name) for name in names], _NAMES_SHOWN)


def _outside_comments(data: str, mentions: Iterable[Mention]) -> list[Mention]:
    """A block that opens in a comment counts if the text that it swallows is no comment."""

    def is_comment(offset: int) -> bool:
        before = data[max(offset - _LONGEST_INDENT, 0) : offset].rpartition("\n")[2]
        if not before.lstrip().startswith(_COMMENT_MARKS):
            return False
        rest, _, below = data[offset : offset + _LONGEST_INDENT].partition("\n")
        opens = re.search(r"\b(range|with|if)\b[^}\]]*$", before) and not re.search(
            r"\bend\b", rest
        )
        return not (opens and below.strip() and not below.lstrip().startswith(_COMMENT_MARKS))

    return [one for one in mentions if not is_comment(one.offset)]


def _program(template: TaskTemplate) -> str:
    """What the task runs, without the registry and owner of its image."""
    config, words = template.task.config, []
    for key in ("image", "command", "entrypoint", "args"):
        if key in config:
            values = [config[key], *config[key].list_value.values]
            words += [value.string_value for value in values]
    return " ".join(words).lower()


def _is_for_another_program(template: TaskTemplate, tree: gotemplate.Template) -> bool:
    """Whether a `define` that is never run is likely to be another program's, and no leftover."""
    main = tree.tree.bodies[nodes.MAIN]
    return bool(
        all(isinstance(node, nodes.Text) and not node.text.strip() for node in main)
        or re.search(_FOR_LATER, template.block.destination.lower())
        or re.search(_HAS_OWN_TEMPLATES, _program(template))
    )


def _not_for_the_program(template: TaskTemplate, actions: list[Mention]) -> list[Mention]:
    """Those of the actions left as text that the task's program is unlikely to run either."""
    block = template.block
    if not actions or block.env:
        return actions
    program = _program(template)
    if re.search(_RENDERS, program) or re.search(_JOB_OR_TEMPLATE_BLOCK, block.data):
        return []
    if "traefik" in program and not re.search(_STATIC_IN_TRAEFIK, block.data):
        actions = [one for one in actions if one.text != "env"]
    is_for_later = re.search(_FOR_LATER, block.destination.lower())
    return [] if is_for_later and not re.search(_HAS_OWN_TEMPLATES, program) else actions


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
