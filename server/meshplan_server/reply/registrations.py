"""Writes registrations into a reply: masked, and with unknown values marked."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from google.protobuf.internal.containers import RepeatedCompositeFieldContainer

from meshplan.v1 import registration_pb2 as pb
from meshplan_server.cluster import Allocation
from meshplan_server.masking import Masker
from meshplan_server.masking.registrations import EntryMasker, of_each_side
from meshplan_server.registrations.delta import SKIP_NOTES, Delta, bodies_differ
from meshplan_server.registrations.entry import Body, Entry
from meshplan_server.registrations.fields import changed_fields
from meshplan_server.registrations.placement import is_unknown, readable
from meshplan_server.registrations.wire import FREE_FORM, wire_form
from meshplan_server.schema import durations, values
from meshplan_server.schema.paths import Steps, member

_BODY_FIELDS = {
    pb.REGISTRATION_KIND_CHECK: "check",
    pb.REGISTRATION_KIND_CONFIG_ENTRY: "config_entry",
}
_DURATIONS = ("interval", "timeout", "ttl")
_PORT_RANGE = range(-(2**31), 2**31)


def export_entry(
    entry: Entry, allocation: Allocation | None, masker: Masker, out: pb.Registration
) -> None:
    """For what stands registered, or is called for by a job that runs."""
    _export(entry, allocation, EntryMasker(masker, entry), out)


def _export(
    entry: Entry, allocation: Allocation | None, entry_masker: EntryMasker, out: pb.Registration
) -> None:
    out.kind, out.group, out.task = entry.kind, entry.group, entry.task
    out.name = entry_masker.name(readable(entry.name))
    out.namespace, out.partition = entry.namespace, entry.partition
    out.id = _shown_id(entry, entry_masker)
    if service := entry.service:
        out.service_name = entry_masker.name(readable(service.name))
        out.service_id = _shown_id(service, entry_masker)
    if allocation:
        out.allocation_id, out.node_id = allocation.id, allocation.node_id

    writer = _BodyWriter(entry_masker)
    if is_unknown(entry.name):
        writer.unknown.append("name")
    shown = writer.write(entry.body, getattr(out, _BODY_FIELDS.get(entry.kind, "service")), "")
    out.unknown.extend(dict.fromkeys(writer.unknown))
    out.masked.extend(writer.masked)
    if out.id and not writer.unknown:
        named = entry if out.name == entry.name else replace(entry, name=out.name)
        text = json.dumps(wire_form(named, shown, allocation), ensure_ascii=False)
        out.body_json = "" if is_unknown(text) else text


def _shown_id(entry: Entry, masker: EntryMasker) -> str:
    return "" if is_unknown(entry.id) or not masker.shows_id(entry.id) else entry.id


def export_deltas(
    deltas: Iterable[Delta],
    masker: Masker,
    changes: RepeatedCompositeFieldContainer[pb.RegistrationChange],
) -> None:
    # A replacement mostly removes what it registers, which is then masked only once.
    written: dict[object, tuple[Entry, pb.Registration]] = {}
    for delta in deltas:
        before, after, allocation = delta.before, delta.after, delta.allocation
        out = changes.add(instances=delta.instances, with_allocation=delta.with_allocation)
        if delta.skipped:
            out.skipped, out.skip_reason, out.note = True, delta.skipped, SKIP_NOTES[delta.skipped]
        if before and after:
            out.operation = pb.OPERATION_UPDATE
            maskers = of_each_side(masker, before, after)
            export_fields((before.body, after.body), maskers, out.fields)
        else:
            out.operation = pb.OPERATION_REGISTER if after else pb.OPERATION_DEREGISTER
        if masker.private:
            old, new = of_each_side(masker, before, after)
            for entry, own, side in ((before, old, out.before), (after, new, out.after)):
                if entry:
                    _export(entry, allocation, own, side)
            continue
        for entry, side in ((before, out.before), (after, out.after)):
            if entry and allocation:
                export_entry(entry, allocation, masker, side)
            elif entry and (twin := written.get(entry.key)) and _are_shown_alike(entry, twin[0]):
                side.CopyFrom(twin[1])
            elif entry:
                export_entry(entry, None, masker, side)
                written[entry.key] = entry, side


def _are_shown_alike(one: Entry, other: Entry) -> bool:
    return one == other and one.filled_from == other.filled_from and not bodies_differ(one, other)


def export_fields(
    bodies: tuple[Body, Body],
    maskers: tuple[EntryMasker, EntryMasker],
    out: RepeatedCompositeFieldContainer[pb.FieldChange],
) -> None:
    """Each pair has the old side first."""
    for text, keys, *sides in changed_fields(*bodies):
        own_keys = (*keys, *bodies[1].get("tagged_addresses", ()))
        change = out.add(field=_shown_field(readable(text), own_keys, maskers[1]))
        name = text.rpartition(".")[2]
        for value, masker, side in zip(sides, maskers, (change.before, change.after), strict=True):
            if value is not None:
                known = _readable_value(value)
                shown = masker.plain(known, name, keys)
                change.unknown |= known != value
                change.masked |= shown != known
                values.store(side, shown)


def _shown_field(text: str, keys: Steps, masker: EntryMasker) -> str:
    """A field's printed name, with the user's keys in it masked."""
    for key in map(readable, map(str, keys)):
        text = text.replace(member(key), member(masker.key(key)))
    return text


def _readable_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {readable(key): _readable_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_readable_value(item) for item in value]
    return readable(value) if isinstance(value, str) else value


class _BodyWriter:
    def __init__(self, masker: EntryMasker) -> None:
        self._masker = masker
        self.unknown: list[str] = []
        self.masked: list[str] = []

    def write(self, body: Body, message: Any, at: str) -> Body:
        """Fills the message, and returns the body as it may be shown."""
        message.SetInParent()
        return {name: self._field(name, value, message, at + name) for name, value in body.items()}

    def _field(self, name: str, value: Any, message: Any, at: str) -> Any:
        if name in _DURATIONS:
            durations.store(getattr(message, name), durations.parse(value))
        elif name.endswith("port"):
            if isinstance(value, str):
                self.unknown.append(at)
            elif value in _PORT_RANGE:
                setattr(message, name, value)
        elif isinstance(value, str):
            setattr(message, name, value := self._shown(value, name, at))
        elif isinstance(value, list):
            items = getattr(message, name)
            if isinstance(value[0], dict):
                return [
                    self.write(item, items.add(), f"{at}[{i}].") for i, item in enumerate(value)
                ]
            value = [self._shown(item, name, f"{at}[{i}]") for i, item in enumerate(value)]
            items.extend(value)
        elif isinstance(value, dict):
            return self._map(name, value, getattr(message, name), at)
        else:
            setattr(message, name, value)
        return value

    def _map(self, name: str, entries: Body, out: Any, at: str) -> Body:
        if name not in FREE_FORM and name != "tagged_addresses":
            return self.write(entries, out, at + ".")
        shown = {}
        for raw_key, value in entries.items():
            key = self._masker.key(readable(raw_key))
            here = at + member(key)
            if is_unknown(raw_key):
                self.unknown.append(here)
            if name == "tagged_addresses":
                shown[key] = self.write(value, out[key], here + ".")
                continue
            shown[key] = self._shown(value, name, here, (key,))
            if name == "config":
                values.store(out[key], shown[key])
            elif name == "header":
                out[key].values.extend(shown[key])
            else:
                out[key] = shown[key]
        return shown

    def _shown(self, value: Any, name: str, at: str, keys: Steps = ()) -> Any:
        known = _readable_value(value)
        if known != value:
            self.unknown.append(at)
        shown = self._masker.plain(known, name, keys)
        if shown != known:
            self.masked.append(at)
        return shown
