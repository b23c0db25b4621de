"""Prints docs/api.md from a descriptor set that has source information. See scripts/generate."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from google.protobuf import descriptor_pb2 as pb

PACKAGE = "meshplan.v1"
# These come first, and the jobspec's files follow.
LEADING = (
    "plan_service",
    "input",
    "plan",
    "registration",
    "audit",
    "fleet",
    "report",
    "diagnostic",
)
INTRODUCTION = f"""\
# API reference

<!-- Generated from protos/ by scripts/generate. -->

Package `{PACKAGE}`. [Clients](clients.md) shows how to call it, and [The server](server.md) lists
the status codes. An `optional` field tells unset from its zero value.
"""
Field = pb.FieldDescriptorProto
Place = tuple[int, ...]


def link(type_name: str) -> str:
    name = type_name.removeprefix(f".{PACKAGE}.")
    if name == type_name:
        return f"`{name.lstrip('.')}`"
    return f"[{name}](#{name.replace('.', '').lower()})"


def field_type(field: Field, message: pb.DescriptorProto) -> str:
    for entry in message.nested_type:
        if entry.options.map_entry and field.type_name.endswith(f".{message.name}.{entry.name}"):
            key, value = (field_type(one, entry) for one in entry.field)
            return f"map of {key} to {value}"
    scalar = Field.Type.Name(field.type).removeprefix("TYPE_").lower()
    name = link(field.type_name) if field.type_name else scalar
    if field.label == Field.LABEL_REPEATED:
        return f"repeated {name}"
    if field.proto3_optional:
        return f"optional {name}"
    if field.HasField("oneof_index"):
        return f"{name}, one of `{message.oneof_decl[field.oneof_index].name}`"
    return name


def table(heads: tuple[str, ...], rows: list[tuple[object, ...]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows] if rows else []
    cells = ((" ".join(str(cell).split()).replace("|", "\\|") for cell in row) for row in lines)
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


class Section:
    """One proto file. A comment's place is the field numbers and indexes that lead to it."""

    def __init__(self, file: pb.FileDescriptorProto) -> None:
        self.file, self.title = file, Path(file.name).name
        self._comments = {
            tuple(one.path): one.leading_comments or one.trailing_comments
            for one in file.source_code_info.location
        }

    def paragraphs(self) -> Iterator[str]:
        file = self.file
        yield f"## {self.title}"
        yield self._comment((file.SYNTAX_FIELD_NUMBER,))
        for i, service in enumerate(file.service):
            yield from self._service(service, (file.SERVICE_FIELD_NUMBER, i))
        for i, message in enumerate(file.message_type):
            yield from self._message(message, "", (file.MESSAGE_TYPE_FIELD_NUMBER, i))
        for i, enum in enumerate(file.enum_type):
            yield from self._enum(enum, "", (file.ENUM_TYPE_FIELD_NUMBER, i))

    def _comment(self, place: Place) -> str:
        text = "\n".join(map(str.strip, self._comments.get(place, "").strip().splitlines()))
        # Outside code, Markdown would take these for tags, emphasis and formulas.
        return re.sub(r"(`[^`]*`)|([<*$])", lambda found: found[1] or f"\\{found[2]}", text)

    def _service(self, service: pb.ServiceDescriptorProto, place: Place) -> Iterator[str]:
        rows: list[tuple[object, ...]] = [
            (
                f"`{method.name}`",
                "stream of " * method.client_streaming + link(method.input_type),
                "stream of " * method.server_streaming + link(method.output_type),
                self._comment((*place, service.METHOD_FIELD_NUMBER, i)),
            )
            for i, method in enumerate(service.method)
        ]
        yield from (f"### {service.name}", self._comment(place))
        yield table(("Method", "Request", "Reply", "Purpose"), rows)

    def _message(self, message: pb.DescriptorProto, outer: str, place: Place) -> Iterator[str]:
        rows: list[tuple[object, ...]] = [
            (
                f"`{field.name}`",
                field_type(field, message),
                self._comment((*place, message.FIELD_FIELD_NUMBER, i)),
            )
            for i, field in enumerate(message.field)
        ]
        name = outer + message.name
        yield from (f"### {name}", self._comment(place), table(("Field", "Type", "Meaning"), rows))
        for i, inner in enumerate(message.nested_type):
            if not inner.options.map_entry:
                inside = (*place, message.NESTED_TYPE_FIELD_NUMBER, i)
                yield from self._message(inner, f"{name}.", inside)
        for i, enum in enumerate(message.enum_type):
            yield from self._enum(enum, f"{name}.", (*place, message.ENUM_TYPE_FIELD_NUMBER, i))

    def _enum(self, enum: pb.EnumDescriptorProto, outer: str, place: Place) -> Iterator[str]:
        rows: list[tuple[object, ...]] = [
            (f"`{value.name}`", value.number, self._comment((*place, enum.VALUE_FIELD_NUMBER, i)))
            for i, value in enumerate(enum.value)
        ]
        yield from (f"### {outer}{enum.name}", self._comment(place))
        yield table(("Value", "Number", "Meaning"), rows)


def rank(file: pb.FileDescriptorProto) -> tuple[int, bool, str]:
    stem = Path(file.name).stem
    return LEADING.index(stem) if stem in LEADING else len(LEADING), stem != "job", stem


def main() -> None:
    files = pb.FileDescriptorSet.FromString(Path(sys.argv[1]).read_bytes()).file
    sections = [Section(file) for file in sorted(files, key=rank) if file.package == PACKAGE]
    print(INTRODUCTION)
    print(",\n".join(f"[{one.title}](#{one.title.replace('.', '')})" for one in sections), end="")
    for section in sections:
        print("", *filter(None, section.paragraphs()), sep="\n\n", end="")
    print()


if __name__ == "__main__":
    main()
