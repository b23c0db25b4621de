"""Questions about a parsed template. Every answer is in order of offset."""

import re
from typing import NamedTuple

from .errors import named
from .lookups import LOOKUPS, Source
from .records import Call, Failure, Mention
from .template import Template

_INTERPOLATION = re.compile(r"\$\{([A-Za-z_][\w.-]{0,200})\}", re.ASCII)
_LOOKUP_ACTION = re.compile(
    r"""(?:\{\{|\[\[) -? \s*+ (?:(?:if|with|range)\s++)? (?:\$\w++(?:,\s*+\$\w++)?\s*+:=\s*+)?
        \(? (\w++) \s++ ["`(]""",
    re.VERBOSE,
)


class Read(NamedTuple):
    """A call that reads from the task's environment, a file, Vault, Nomad or Consul."""

    source: Source
    name: str | None  # as written, with any tag or "@datacenter"; None if computed or absent
    waits: bool  # the task does not start while it is missing, even inside `with`
    call: Call


def failures(template: Template, *, error_on_missing_key: bool = False) -> tuple[Failure, ...]:
    """What fails when it is run, whatever the cluster holds."""
    found = template.trace.failures
    if not error_on_missing_key:
        return found
    fix = "Nomad gives a template no data; read it with a function such as env, key or nomadVar"
    missing = (
        Failure(offset, f"{named('field', name)} is asked of nothing", fix, certain)
        for offset, name, certain in template.trace.fields_of_nothing
        if name != "."
    )
    return tuple(sorted((*found, *missing)))


def reads(template: Template) -> tuple[Read, ...]:
    found = []
    for call in template.trace.calls:
        if lookup := LOOKUPS.get(call.function):
            argument = call.arguments[lookup.argument] if call.arguments else None
            name = argument if isinstance(argument, str) else None
            found.append(Read(lookup.source, name, lookup.waits, call))
    return tuple(found)


def written_interpolations(template: Template) -> tuple[Mention, ...]:
    """The NAME of each `${NAME}` in literal text, which Nomad writes out as it is."""
    return _in_texts(template, _INTERPOLATION)


def written_actions(template: Template) -> tuple[Mention, ...]:
    """The function of each lookup such as `{{ env "A" }}` that other delimiters left as text."""
    found = _in_texts(template, _LOOKUP_ACTION)
    return tuple(mention for mention in found if mention.text in LOOKUPS)


def _in_texts(template: Template, pattern: re.Pattern[str]) -> tuple[Mention, ...]:
    return tuple(
        Mention(offset + found.start(), found[1], certain)
        for offset, text, certain in template.trace.texts
        for found in pattern.finditer(text)
    )
