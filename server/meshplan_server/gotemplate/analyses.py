"""Questions about a parsed template. Every answer is in order of offset."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from .errors import ANSWERS_COME_LATER, named
from .lookups import LOOKUPS, Source
from .queries import Query, read_query
from .records import Call, Failure, Mention
from .template import Template

_INTERPOLATION = re.compile(r"\$\{([A-Za-z_][\w.-]{0,200})\}", re.ASCII)
_LOOKUP_ACTION = re.compile(
    r"""(?:\{\{|\[\[) -? \s*+ (?:(?:if|with|range)\s++)? (?:\$\w++(?:,\s*+\$\w++)?\s*+:=\s*+)?
        # Further inside an action, only a call that reads one of Nomad's variables counts.
        (?:[^{}\[\]\n]{1,200}? (?=\(env\ "NOMAD_))?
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
    # In a branch, `sprig_fail` is the author's own check.
    meant = {call.offset for call in template.trace.calls if call.function == "sprig_fail"}
    found = tuple(one for one in template.trace.failures if one.certain or one.offset not in meant)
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


def early_indexes(template: Template, elsewhere: Sequence[Read] = ()) -> tuple[Failure, ...]:
    """Each `index` of a list that is still empty, since nothing has asked for the list before.

    `elsewhere` has the reads of the task's other templates, whose answers this one shares.
    """
    if not template.trace.untested_indexes:
        return ()
    own = {read.call.offset: read for read in reads(template)}
    asked = Counter(_subject(read, template) for read in (*own.values(), *elsewhere))
    of_source = Counter(source for source, _ in asked.elements())
    found = []
    for index, lookup in template.trace.untested_indexes:
        source, name = subject = _subject(own[lookup.offset], template)
        askers = of_source[source] if name is None else asked[subject] + asked[source, None]
        if askers == 1:
            message = '"index" is given an empty list'
            found.append(Failure(index.offset, message, ANSWERS_COME_LATER, index.certain, lookup))
    return tuple(found)


def _subject(read: Read, template: Template) -> tuple[Source, str | None]:
    """Two reads can share an answer only if these are equal, or a name is not known."""
    query = read_query(read.call.function, read.call.arguments, template.version)
    return read.source, query.name if isinstance(query, Query) else None


def unused_definitions(template: Template) -> tuple[Mention, ...]:
    """The name of each `define` that nothing runs, and where its text starts."""
    unused = template.tree.bodies.keys() - template.trace.templates_run
    bodies = ((name, template.tree.bodies[name]) for name in unused)
    return tuple(sorted(Mention(body[0].offset, name, True) for name, body in bodies if body))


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
