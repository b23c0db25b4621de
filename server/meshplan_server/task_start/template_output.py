"""Where a template renders without an error, but not to what its author meant.

Much of it rests on a guess at the task's program, from its image, its command and the file's name.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

from meshplan_server import gotemplate
from meshplan_server.base.text import first_few, quote
from meshplan_server.gotemplate import analyses, nodes, text_formats
from meshplan_server.gotemplate.records import Mention
from meshplan_server.gotemplate.text_formats import PATTERN
from meshplan_server.task_start.template_text import RUN_TIME_NAMES
from meshplan_server.task_start.templates import TaskTemplate, TemplateFault

_NAMES_SHOWN = 3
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
    r"consul-template|gomplate|levant|\bnomad(-pack)?(?![\w/.-])"
    r"|\b(vault|bao|openbao)\b.{0,200} agent\b"
)
# Programs whose files hold Go templates of their own, in which there are no such functions.
_HAS_OWN_TEMPLATES = r"alertmanager|prometheus|grafana|loki|promtail|karma"
# Traefik has `env` in its dynamic configuration. Its static one is no template.
_STATIC_IN_TRAEFIK = r"(?im)^[ \t]*+(\[(entryPoints|providers)\b|providers:)|^entryPoints:"
_JOB_OR_TEMPLATE_BLOCK = r"(?m)^[ \t]*+(job|template) [^\n{]{0,200}\{"
_OTHER_DELIMITERS = "set left_delimiter and right_delimiter to marks that the text does not use"


def misrenderings(template: TaskTemplate) -> Iterator[TemplateFault]:
    if tree := template.tree:
        of_markup = (*_dropped_text(template, tree), *_unrun_actions(template, tree))
        yield from (fault.whatever_is_filled_in() for fault in of_markup)
        yield from _unfilled_references(template, tree)
        yield from _patterns_that_never_match(template, tree)


def _dropped_text(template: TaskTemplate, tree: gotemplate.Template) -> Iterator[TemplateFault]:
    """Actions that Nomad runs to no effect, as it does those that are meant for another program."""
    block = template.block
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
    if unused and not tree.trace.failures and _is_for_another_program(template, tree):
        yield template.fault(
            unused[0].offset,
            f"defines {_listed(unused)} and never runs it, so that text is left out of the file",
            f"if the definition is meant for another program, {_OTHER_DELIMITERS}",
        )


def _patterns_that_never_match(
    template: TaskTemplate, tree: gotemplate.Template
) -> Iterator[TemplateFault]:
    for call in tree.trace.calls:
        pattern = (
            call.arguments[0] if call.function == "sprig_regexMatch" and call.arguments else None
        )
        if isinstance(pattern, str) and text_formats.refuses(PATTERN, pattern, tree.version):
            what = f'gives "sprig_regexMatch" {PATTERN.description}, so it never matches'
            yield template.fault(call.offset, what, PATTERN.fix)


def _unrun_actions(template: TaskTemplate, tree: gotemplate.Template) -> Iterator[TemplateFault]:
    block = template.block
    left, right = block.left_delimiter or "{{", block.right_delimiter or "}}"
    actions = _outside_comments(block.data, analyses.written_actions(tree))
    if actions := _not_for_the_program(template, actions):
        yield template.fault(
            actions[0].offset,
            f"does not run its call of {_listed(actions)}, and writes it as plain text",
            f"put it between this template's delimiters, {quote(left)} and {quote(right)}",
        )


def _unfilled_references(
    template: TaskTemplate, tree: gotemplate.Template
) -> Iterator[TemplateFault]:
    block = template.block
    left, right = block.left_delimiter or "{{", block.right_delimiter or "}}"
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
