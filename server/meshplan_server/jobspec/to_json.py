"""Writes an admitted job as Nomad's JSON, with the zeros and nulls that Nomad itself prints."""

import json
from typing import Any

from meshplan.v1.job_pb2 import Job
from meshplan_server.jobspec.empties import EMPTY_FIELDS, NULL_IDENTITY
from meshplan_server.jobspec.json_marks import PORT_LISTS
from meshplan_server.nomad.ports import is_reserved
from meshplan_server.nomad.target import Target
from meshplan_server.nomad.versions import Trait
from meshplan_server.schema import JOB, Block, Field, Kind, durations, values


def to_json(job: Job, target: Target) -> str:
    return json.dumps(_Writer(target).block(JOB, job), ensure_ascii=False)


class _Writer:
    def __init__(self, target: Target) -> None:
        self._missing = target.rules.missing_fields
        # These releases read `expose` only under the names that they do not print.
        self._by_alias = not target.version.within(Trait.READS_EXPOSE_AS_STORED.releases)

    def block(self, block: Block, message: Any) -> dict[str, Any]:
        members = {}
        present = {descriptor.name: value for descriptor, value in message.ListFields()}
        for field in block.fields:
            if not field.json or field.full_name in self._missing:
                continue
            key = field.json_aliases[0] if self._by_alias and field.json_aliases else field.json
            if field.name in present:
                members[key] = self._field(field, present[field.name])
            elif field.name in present.get(EMPTY_FIELDS, ()) and not field.is_single:
                members[key] = [] if field.is_list else {}
            elif not field.dropped:
                members[key] = self._zero(field, message)
        if block.name == "Network":
            port_block = block.by_name["ports"].block
            for key, reserved in PORT_LISTS.items():
                ports = [port for port in message.ports if is_reserved(port) == reserved]
                members[key] = [self.block(port_block, port) for port in ports] or None
        return values.load_all(message.unrecognized) | members

    def _field(self, field: Field, value: Any) -> Any:
        if field.is_list:
            return [self._value(field, item) for item in value]
        if field.is_map:
            return {key: self._value(field, value[key]) for key in sorted(value)}
        return self._value(field, value)

    def _value(self, field: Field, value: Any) -> Any:
        if field.kind is Kind.BLOCK:
            is_null = field.full_name == "SidecarTask.identities" and value == NULL_IDENTITY
            return None if is_null else self.block(field.block, value)
        if field.kind is Kind.DURATION:
            return durations.nanoseconds(value)
        return values.describe(field, value)

    def _zero(self, field: Field, message: Any) -> Any:
        if field.is_block or field.nullable or not field.is_single:
            return None
        return self._value(field, getattr(message, field.name))
