"""Writes to the terminal. Answers go to standard output, and all else to standard error."""

import argparse
import json
import sys
from collections.abc import Iterable
from typing import Any

from google.protobuf.message import Message

from meshplan import InvalidInputError
from meshplan.v1.diagnostic_pb2 import Diagnostic, InvalidInput
from meshplan_server.render import words
from meshplan_server.render.diagnostics import diagnostics_text


def as_dict(message: Message) -> dict[str, Any]:
    from google.protobuf.json_format import MessageToDict

    return MessageToDict(message, preserving_proto_field_name=True)


def write_json(value: Any) -> None:
    """ASCII, so that nothing in it can steer a terminal; sorted, so that maps keep one order."""
    print(json.dumps(value, indent=2, sort_keys=True))


def diagnostics(found: Iterable[Diagnostic]) -> None:
    sys.stderr.write(diagnostics_text(found))


def complain(message: str) -> None:
    print(f"meshplan: {words.printable(message)}", file=sys.stderr)


def invalid_input(error: InvalidInputError, args: argparse.Namespace) -> None:
    diagnostics(error.diagnostics)
    if error.omitted:
        complain(f"and {error.omitted} more; `meshplan validate` shows them all")
    if getattr(args, "format", "") == "json":
        write_json(as_dict(InvalidInput(diagnostics=error.diagnostics, omitted=error.omitted)))
