"""Names that the job file does not define.

Nomad turns such a name back into the text `${name}`, for the client to fill in when a task
starts. From then on it is an ordinary string, which is seldom what an author who computes with
it expects.
"""

import re

from . import limits
from .context import Expression, Scope
from .values import Keyed, Series, Value

_KNOWN_ROOTS = ("attr", "device", "env", "meta", "node", "secret")
_MEANT = {"vars": "var", "variable": "var", "variables": "var", "locals": "local"}
_REFERENCE = r"\$\{[^${}]*+\}"
_BRACES_AND_SPACES = re.compile(r"[ }]*")


def runtime_text(reference: Expression, root: str, written: str, scope: Scope) -> str:
    """The string that an undefined name stands for. `written` is the name as it was parsed."""
    # Nomad cuts the text out of the file, so the characters around the name decide the result.
    context, text = scope.context, scope.source.text
    start, end = reference.start, reference.end
    opening = start
    while opening > 0 and text[opening - 1] == " ":
        opening -= 1
    context.spend(6 + start - opening)
    is_bracketed = opening >= 2 and text.startswith("${", opening - 2)
    if is_bracketed:
        result = text[opening - 2 : end] + _closing(text, end, scope)
    else:
        result = "${" + text[start:end] + "}"
    context.spend(len(result) >> 3)
    context.runtime_references.add(result)

    if result[2:-1].strip(" ") != written:
        message = "Nomad garbles this run-time reference when it copies it from the file"
        fix = 'write the reference with "$${", which Nomad passes on unchanged as "${"'
        if text[start:end] == written:
            message = "Nomad repeats the closing brace that follows this run-time reference"
        context.warn("garbled-runtime-reference", message, scope.span(reference), fix)
    elif root in _MEANT or not (is_bracketed or root in _KNOWN_ROOTS or root[0].isupper()):
        message = 'this name is not defined, so Nomad reads it as the text "${...}"'
        fix = f'did you mean "{_MEANT[root]}"?' if root in _MEANT else "put a string in quotes"
        context.warn("undefined-name", message, scope.span(reference), fix)
    return result


def _closing(text: str, end: int, scope: Scope) -> str:
    """What Nomad appends. It skips one character, then adds more for each brace that it meets."""
    found = _BRACES_AND_SPACES.match(text, end + 1)
    run = found[0] if found else ""
    last = "}" if end + 1 + len(run) < len(text) else ""
    scope.context.spend(len(run))
    stops = [end + 1 + index for index, char in enumerate(run) if char == "}"]
    limits.check_string_length(sum(stop - end for stop in stops))
    return "".join(text[end:stop] for stop in stops) + last


def references_in(value: Value, scope: Scope) -> list[str]:
    """The run-time references in a string that came from undefined names."""
    known = scope.context.runtime_references
    if not known or not isinstance(value, str) or "${" not in value:
        return []
    scope.context.spend(2 + value.count("${"))
    return [found for found in re.findall(_REFERENCE, value) if found in known]


def survives(reference: str, result: Value) -> bool:
    """Whether a function's result still holds the reference, for the client to fill in."""
    if isinstance(result, (Series, Keyed)):
        items = result if isinstance(result, Series) else [*result, *result.values()]
        return any(survives(reference, item) for item in items)
    return isinstance(result, str) and reference in result


def warn_computed(what: str, node: Expression, scope: Scope) -> None:
    scope.context.warn(
        "computed-runtime-reference",
        f'{what} sees the text "${{...}}" of a run-time reference, not the value it will have',
        scope.span(node),
        "use a variable, or do the work in a template block, which runs on the client",
    )
