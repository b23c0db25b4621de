"""Reads Nomad's API JSON: a job to submit, or one that a server has stored."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING, Severity
from meshplan.v1.job_pb2 import Job
from meshplan_server.base.problems import FileProblem, Problem
from meshplan_server.base.source import Source, Span
from meshplan_server.base.spelling import did_you_mean
from meshplan_server.base.text import quote
from meshplan_server.hcl import HclError
from meshplan_server.jobspec.empties import NULL_IDENTITY, note_if_empty
from meshplan_server.jobspec.json_marks import PORT_LISTS, Trace
from meshplan_server.jobspec.json_positions import JsonPositions
from meshplan_server.jobspec.limits import MAX_OBJECTS, MAX_VALUES
from meshplan_server.schema import JOB, Block, Field, Kind, durations, values
from meshplan_server.schema.paths import Steps

_PYTHON_TYPES = {Kind.STRING: str, Kind.INT: int, Kind.BOOL: bool, Kind.DURATION: int}
_TYPE_NAMES = {
    str: "a string",
    int: "a whole number",
    float: "a number with a fraction or an exponent",
    bool: "true or false",
    list: "an array",
    dict: "an object",
    type(None): "null",
}
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_MAX_PROBLEMS = 100
# Far above any job, and low enough for the recursion that finding a position takes.
_MAX_NESTING = 100


def load(source: Source) -> dict[str, Any]:
    """Parses text that looks like JSON. Raises HclError."""
    start = len(source.text) - len(source.text.lstrip())
    try:
        document, end = _DECODER.raw_decode(source.text, start)
        if source.text[end:].strip():
            raise json.JSONDecodeError("more text follows the job", source.text, end)
        _check_size(document, Span(source, start, start + 1))
        if _SURROGATE_ESCAPE.search(source.text):
            # Go reads half a surrogate pair as U+FFFD; protobuf would refuse it.
            document = json.loads(
                _SURROGATE.sub("\ufffd", json.dumps(document, ensure_ascii=False))
            )
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        at = error.pos
        if "trailing comma" in cause:  # Python 3.13 and later point at it, not at what follows
            at = len(source.text) - len(source.text[at + 1 :].lstrip())
        if source.text.startswith(("//", "/*", "#"), at):
            cause = "it has a comment"
        elif source.text[:at].rstrip().endswith(",") and source.text.startswith(("}", "]"), at):
            cause = "a comma follows the last item"
        message = f"this is not JSON: {cause[0].lower()}{cause[1:]}"
        raise HclError(Problem("syntax", Span(source, at, at), message)) from None
    except ValueError:
        message = "this is not JSON: it holds NaN, or a number too large to read"
        raise HclError(Problem("syntax", Span(source, start, start + 1), message)) from None
    except RecursionError:
        message = f"the JSON is nested more than {_MAX_NESTING} deep"
        raise HclError(Problem("limit-exceeded", Span(source, start, start + 1), message)) from None
    return dict(document)


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _whole(text: str) -> int | float:
    return int(text) if len(text) <= 20 else _finite(text)


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite, parse_int=_whole)


def _levels(value: Any) -> Iterator[list[Any]]:
    """The objects and arrays at each depth."""
    level = [value]
    while level := [item for item in level if type(item) in (dict, list)]:
        yield level
        level = [v for item in level for v in (item.values() if type(item) is dict else item)]


def _check_size(document: Any, span: Span) -> None:
    count = objects = 0
    for depth, level in enumerate(_levels(document), 1):
        count += sum(map(len, level))
        objects += sum(type(item) is dict for item in level)
        if depth > _MAX_NESTING:
            raise RecursionError
        if count > MAX_VALUES or objects > MAX_OBJECTS:
            cause = f"the JSON has more than {MAX_VALUES:,} values or {MAX_OBJECTS:,} objects"
            raise HclError(Problem("limit-exceeded", span, cause))


def is_hcl_syntax(document: dict[str, Any]) -> bool:
    """In HCL's JSON syntax "job" holds labels, where the API's wrapper holds the job's fields."""
    job = document.get("job")
    if isinstance(job, dict):
        return bool(job) and all(isinstance(body, dict | list) for body in job.values())
    return isinstance(job, list) or not document.keys().isdisjoint(("variable", "locals"))


class JsonDecoder:
    def __init__(self, source: Source, document: dict[str, Any]) -> None:
        wrappers = [k for k, v in document.items() if k.lower() == "job" and isinstance(v, dict)]
        body = document[wrappers[-1]] if wrappers else document
        self.positions = JsonPositions(source, tuple(wrappers[-1:]))
        self.problems: list[FileProblem] = []
        self._stored = any(key.lower() == "status" and value for key, value in body.items())
        self.traces: set[Trace] = set()
        self.job = Job()
        self._block(JOB, body, self.job, ())

    def _block(self, block: Block, members: Any, message: Any, at: Steps) -> None:
        if not self._is(dict, members, at):
            return
        message.SetInParent()
        chosen: dict[Field, str] = {}
        for key, value in members.items():
            field = block.by_json.get(key.lower())
            if field is None:
                self._other_member(block, key, value, message, at)
            elif value is not None and not (field in chosen and _is_alias(field, chosen[field])):
                chosen[field] = key
        for field, key in chosen.items():
            self._field(field, members[key], message, (*at, key))
        if block.name == "Network":
            self._ports(block.by_name["ports"], members, message, at)
        elif block.name == "Expose" and not chosen:
            self.traces.add(Trace.NULL_EXPOSE_PATHS)

    def _field(self, field: Field, value: Any, message: Any, at: Steps) -> None:
        if field.is_list:
            if self._is(list, value, at):
                self._list(field, value, getattr(message, field.name), at)
                note_if_empty(field, message)
        elif field.is_map:
            if self._is(dict, value, at):
                self._map(field, value, getattr(message, field.name), at)
                note_if_empty(field, message)
        elif field.is_block:
            self._block(field.block, value, getattr(message, field.name), at)
        elif self._is_scalar(field, value, at) and (value or field.keeps_zero):
            if field.kind is Kind.DURATION:
                durations.store(getattr(message, field.name), value)
            else:
                setattr(message, field.name, value)

    def _list(self, field: Field, items: list[Any], out: Any, at: Steps) -> None:
        if not items and field.full_name == "Multiregion.regions":
            self.traces.add(Trace.EMPTY_REGIONS)
        for index, item in enumerate(items):
            if item is None and field.full_name == "SidecarTask.identities":
                out.append(NULL_IDENTITY)
            elif field.is_block:
                self._block(field.block, item, out.add(), (*at, index))
            elif item is None:
                out.append(_PYTHON_TYPES[field.kind]())
            elif self._is_scalar(field, item, (*at, index)):
                out.append(item)

    def _map(self, field: Field, entries: dict[str, Any], out: Any, at: Steps) -> None:
        for key, item in entries.items():
            here = (*at, key)
            if field.kind is Kind.FREE_FORM:
                self._free_form(item, out[key], here)
            elif field.is_block:
                if item is not None:
                    self._block(field.block, item, out[key], here)
            elif field.kind is Kind.STRING_LIST:
                strings = out[key].values
                if item is not None and self._is(list, item, here):
                    strings.extend(s or "" for s in item if s is None or self._is(str, s, here))
            elif item is None or self._is(str, item, here):
                out[key] = item or ""

    def _free_form(self, value: Any, out: Any, at: Steps) -> None:
        if type(value) in (dict, list) and len(list(_levels(value))) > values.MAX_DEPTH:
            self._report("limit-exceeded", f"this is nested more than {values.MAX_DEPTH} deep", at)
        else:
            values.store(out, value)

    def _ports(self, field: Field, members: dict[str, Any], network: Any, at: Steps) -> None:
        keys = {key.lower(): key for key, value in members.items() if value is not None}
        for name, reserved in PORT_LISTS.items():
            if key := keys.get(name.lower()):
                first = len(network.ports)
                self._field(field, members[key], network, (*at, key))
                for port in network.ports[first:]:
                    if (port.static > 0) != reserved:
                        port.reserved = reserved

    def _other_member(self, block: Block, key: str, value: Any, message: Any, at: Steps) -> None:
        is_ports = block.name == "Network" and key.lower() in map(str.lower, PORT_LISTS)
        if key == "CreateIndex" and block.name == "ScalingPolicy":
            self.traces.add(Trace.INDEXED_POLICY if value else Trace.UNINDEXED_POLICY)
        if is_ports or key.lower() in block.bookkeeping:
            return
        if self._stored:
            self._free_form(value, message.unrecognized[key], (*at, key))
        elif value and len(self.problems) < _MAX_PROBLEMS:
            cause = f"Nomad has no field {quote(key)} here, and drops it without a word"
            fix = did_you_mean(key, [field.json for field in block.fields if field.json])
            self._report("unknown-field", cause, (*at, key), fix, SEVERITY_WARNING)

    def _is_scalar(self, field: Field, value: Any, at: Steps) -> bool:
        fix = "write the duration in nanoseconds" if field.kind is Kind.DURATION else ""
        if not self._is(_PYTHON_TYPES[field.kind], value, at, fix):
            return False
        if type(value) is int and value not in field.range:
            bounds = f"from {field.range.start} to {field.range.stop - 1}"
            self._report("wrong-type", f"{field.json} must be {bounds}", at)
            return False
        return True

    def _is(self, wanted: type, value: Any, at: Steps, fix: str = "") -> bool:
        if type(value) is not wanted:
            name = next(step for step in reversed(at) if isinstance(step, str))
            cause = f"{quote(name)} takes {_TYPE_NAMES[wanted]}, not {_TYPE_NAMES[type(value)]}"
            self._report("wrong-type", cause, at, fix)
        return type(value) is wanted

    def _report(
        self,
        code: str,
        cause: str,
        at: Steps,
        fix: str = "",
        severity: Severity.ValueType = SEVERITY_ERROR,
    ) -> None:
        is_error = severity == SEVERITY_ERROR
        if len(self.problems) < _MAX_PROBLEMS or (is_error and not self.problems[-1].is_error):
            span = self.positions.span_of_keys(at)
            self.problems.append(Problem(code, span, cause, fix, severity))


def _is_alias(field: Field, key: str) -> bool:
    return key.lower() != field.json.lower()
