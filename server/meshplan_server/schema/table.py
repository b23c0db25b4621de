"""Compiles the descriptors and their options, once, into the table that every stage walks."""

from __future__ import annotations

import enum
import functools
from functools import cached_property
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from meshplan.options.v1 import options_pb2
from meshplan.v1.job_pb2 import Job
from meshplan_server.schema import durations

UNRECOGNIZED = "unrecognized"


class Kind(enum.Enum):
    """What one value of a field is."""

    STRING = "string"
    INT = "whole number"
    BOOL = "bool"
    DURATION = "duration"
    STRING_LIST = "list of strings"
    FREE_FORM = "value"
    BLOCK = "block"


_SCALAR_KINDS = {
    FieldDescriptor.TYPE_STRING: Kind.STRING,
    FieldDescriptor.TYPE_INT64: Kind.INT,
    FieldDescriptor.TYPE_BOOL: Kind.BOOL,
}
_MESSAGE_KINDS = {
    "Duration": Kind.DURATION,
    "StringList": Kind.STRING_LIST,
    "Value": Kind.FREE_FORM,
}


class Field:
    """One field of the jobspec. `options.proto` says what each fact means."""

    block: Block  # only where the kind is BLOCK

    def __init__(self, owner: str, descriptor: Any) -> None:
        facts = descriptor.GetOptions().Extensions[options_pb2.field]
        self.name: str = descriptor.name
        self.full_name = f"{owner}.{self.name}"
        message = descriptor.message_type
        self.is_single: bool = not descriptor.is_repeated
        self.is_map: bool = bool(message) and message.GetOptions().map_entry
        if self.is_map:
            descriptor = message.fields_by_name["value"]
            message = descriptor.message_type
        self.is_list = not (self.is_single or self.is_map)
        self.is_block = bool(message) and message.name not in _MESSAGE_KINDS
        if self.is_block:
            self.kind, self.block = Kind.BLOCK, _compiled(message)
        else:
            self.kind = _MESSAGE_KINDS[message.name] if message else _SCALAR_KINDS[descriptor.type]

        self.hcl: str = "" if facts.hcl == "-" else facts.hcl or self.name
        in_pascal_case = self.name.title().replace("_", "")
        self.json: str = "" if facts.json == "-" else facts.json or in_pascal_case
        self.json_aliases: tuple[str, ...] = tuple(facts.json_aliases or ())
        self.label: bool = facts.label
        self.required: bool = facts.required
        self.range = _integer_range(facts.range or "int64")
        one_per_block = self.is_block or self.is_map
        self.as_block = one_per_block and facts.map_syntax != options_pb2.MAP_SYNTAX_ATTRIBUTE
        self.as_attribute = not one_per_block or bool(facts.map_syntax)

        self.default = _parse_default(self.kind, facts.default) if facts.default else None
        self.default_replaces_zero: bool = facts.default_replaces_zero
        self.nullable: bool = facts.nullable
        self.implied: bool = facts.implied
        self.dropped: bool = facts.dropped
        self.is_list_of_blocks = self.is_block and self.is_list
        # Whether an explicit zero says something that leaving the field out does not.
        self.keeps_zero = self.nullable or self.default is not None
        self.accepts_null: bool = self.kind is not Kind.DURATION and (
            facts.accepts_null
            or not self.is_single
            or (self.keeps_zero and not self.default_replaces_zero)
        )

        self.update: int = facts.update
        self.presence: int = facts.presence
        self.rule: str = facts.rule
        self.unordered: bool = facts.unordered
        self.read: int = facts.read
        self.sensitivity: int = facts.sensitivity
        self.check: options_pb2.CheckFacts = facts.check

    @property
    def title(self) -> str:
        """Its name for people."""
        return self.hcl or self.name

    def __repr__(self) -> str:
        return self.full_name


class Block:
    """One message of the jobspec. Its fields are compiled when a job first has such a block."""

    def __init__(self, descriptor: Any) -> None:
        facts = descriptor.GetOptions().Extensions[options_pb2.block]
        self._descriptor = descriptor
        self.name: str = descriptor.name
        self.identity: tuple[str, ...] = tuple(facts.identity)
        self.bookkeeping = frozenset(key.lower() for key in facts.bookkeeping)

    @cached_property
    def by_name(self) -> dict[str, Field]:
        return {field.name: Field(self.name, field) for field in self._descriptor.fields}

    @property
    def unrecognized(self) -> Field:
        return self.by_name[UNRECOGNIZED]

    @cached_property
    def fields(self) -> list[Field]:
        return [field for name, field in self.by_name.items() if name != UNRECOGNIZED]

    @cached_property
    def label(self) -> Field | None:
        return next((field for field in self.fields if field.label), None)

    @cached_property
    def by_hcl(self) -> dict[str, Field]:
        return {field.hcl: field for field in self.fields if field.hcl and not field.label}

    @cached_property
    def by_title(self) -> dict[str, Field]:
        """Titles, except where two fields share one: a task's `identity` and `identities`."""
        found: dict[str, Field] = {}
        for field in self.by_name.values():
            found[field.name if field.title in found else field.title] = field
        return found

    @cached_property
    def titles(self) -> dict[str, str]:
        return {field.name: title for title, field in self.by_title.items()}

    @cached_property
    def by_json(self) -> dict[str, Field]:
        return {key.lower(): f for f in self.fields if f.json for key in (f.json, *f.json_aliases)}

    def __repr__(self) -> str:
        return self.name


@functools.cache
def _compiled(descriptor: Any) -> Block:
    return Block(descriptor)


def block_of(message: Message) -> Block:
    return _compiled(message.DESCRIPTOR)


def all_blocks() -> list[Block]:
    """Each after those inside it."""
    found: dict[Block, None] = {}

    def add(block: Block) -> None:
        for field in block.fields:
            if field.is_block and field.block not in found:
                add(field.block)
        found[block] = None

    add(JOB)
    return list(found)


def _integer_range(go_type: str) -> range:
    bits = int(go_type.lstrip("uint"))
    if go_type.startswith("u"):
        return range(min(2**bits, 2**63))
    return range(-(2 ** (bits - 1)), 2 ** (bits - 1))


def _parse_default(kind: Kind, text: str) -> Any:
    if kind is Kind.INT:
        return int(text)
    if kind is Kind.BOOL:
        return {"true": True, "false": False}[text]
    if kind is Kind.DURATION:
        return durations.message(durations.parse(text))
    return text


JOB = _compiled(Job.DESCRIPTOR)
