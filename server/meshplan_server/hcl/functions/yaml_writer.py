"""`yamlencode`. Nomad's writer descends from libyaml, so libyaml folds and indents alike."""

from collections.abc import Iterator

import yaml

from ..context import Context
from ..conversion import to_string
from ..types import ANY
from ..values import Keyed, Series, Value, size_of
from . import Function

_Dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


def yamlencode(context: Context, value: Value) -> str:
    if isinstance(value, (Series, Keyed)):
        context.spend(2 * value.size * value.depth)  # for the indentation
    events = [
        yaml.StreamStartEvent(),
        yaml.DocumentStartEvent(explicit=False),
        *_events(value),
        yaml.DocumentEndEvent(explicit=False),
        yaml.StreamEndEvent(),
    ]
    text: str = yaml.emit(events, Dumper=_Dumper, allow_unicode=True)
    context.spend(40 + size_of(text))
    # Nomad marks the end of the document after a bare scalar, and only then.
    text = text.removesuffix("...\n") if text.endswith("\n...\n") else text
    return text if isinstance(value, (str, Series, Keyed)) else text + "...\n"


def _events(value: Value) -> Iterator[yaml.Event]:
    if isinstance(value, Series):
        yield yaml.SequenceStartEvent(None, None, implicit=True, flow_style=False)
        for item in value:
            yield from _events(item)
        yield yaml.SequenceEndEvent()
    elif isinstance(value, Keyed):
        yield yaml.MappingStartEvent(None, None, implicit=True, flow_style=False)
        for key in sorted(value):
            yield from _events(key)
            yield from _events(value[key])
        yield yaml.MappingEndEvent()
    elif isinstance(value, str):
        yield yaml.ScalarEvent(None, None, (True, True), value, style="|" if "\n" in value else '"')
    else:
        text = "null" if value is None else to_string(value)
        yield yaml.ScalarEvent(None, None, (True, True), text)


FUNCTIONS = {
    "yamlencode": Function(yamlencode, (ANY,), takes_null=True, uses_context=True, cost=12)
}
