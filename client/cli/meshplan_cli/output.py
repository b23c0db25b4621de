"""Writes to the terminal. Answers go to standard output, and all else to standard error."""

import argparse
import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from itertools import islice
from typing import TYPE_CHECKING, Any, TextIO, cast

from google.protobuf.message import Message

from meshplan import InvalidInputError
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, Diagnostic, InvalidInput
from meshplan.v1.report_pb2 import RENDER_FORMAT_MARKDOWN, RENDER_FORMAT_TEXT, RenderOptions
from meshplan_cli.annotations import Locations
from meshplan_server.render import render_refusal
from meshplan_server.render.diagnostics import diagnostics_text
from meshplan_server.render.lines import inert
from meshplan_server.render.words import printable

if TYPE_CHECKING:
    from meshplan_server.render.sarif import SarifLog


class _InertStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return self._stream.write(inert(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def inert_streams() -> Iterator[None]:
    """Whatever is written meanwhile, by whichever code, cannot give a CI runner a command."""
    out, err = (cast(TextIO, _InertStream(stream)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(out), redirect_stderr(err):
        yield


def as_dict(message: Message) -> dict[str, Any]:
    from google.protobuf.json_format import MessageToDict

    return MessageToDict(message, preserving_proto_field_name=True)


def write_json(value: Any) -> None:
    """Writes JSON with sorted keys, and in ASCII, so that nothing in it can steer a terminal."""
    pieces = json.JSONEncoder(indent=2, sort_keys=True).iterencode(value)
    # All the pieces of a large plan at once take several times the memory of its text.
    while text := "".join(islice(pieces, 10_000)):
        sys.stdout.write(text)
    print()


def render_options(args: argparse.Namespace) -> RenderOptions:
    if args.format == "markdown":
        return RenderOptions(
            format=RENDER_FORMAT_MARKDOWN, max_bytes=args.max_bytes, verbose=args.verbose
        )
    capable = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    wanted = args.color == "always" or (args.color == "auto" and capable)
    color = wanted and not os.environ.get("NO_COLOR")
    return RenderOptions(format=RENDER_FORMAT_TEXT, color=color, verbose=args.verbose)


@contextmanager
def sarif(locations: Locations | None = None) -> Iterator["SarifLog"]:
    """Gives an empty SARIF log, and writes it out once the caller has filled it."""
    from importlib.metadata import version

    from meshplan_server.render.sarif import SarifLog

    log = SarifLog((locations or Locations()).locate)
    yield log
    write_json(log.as_json(version("meshplan")))


def diagnostics(found: Iterable[Diagnostic]) -> None:
    sys.stderr.write(diagnostics_text(found))


def complain(message: str) -> None:
    with suppress(OSError):
        sys.stdout.flush()  # so that the two keep their order in a log
    print(f"meshplan: {printable(message)}", file=sys.stderr)


def invalid_input(error: InvalidInputError, args: argparse.Namespace) -> None:
    diagnostics(error.diagnostics)
    if error.omitted:
        complain(f"and {error.omitted} more; `meshplan validate` shows them all")
    if getattr(args, "format", "") == "json":
        write_json(as_dict(InvalidInput(diagnostics=error.diagnostics, omitted=error.omitted)))
    _refusal(error.diagnostics, args)


def failure(message: str, args: argparse.Namespace) -> None:
    """Says why the command ends without a plan."""
    complain(message)
    said = Diagnostic(severity=SEVERITY_ERROR, code="not-run", message=message, input="meshplan")
    _refusal([said], args)


def _refusal(found: list[Diagnostic], args: argparse.Namespace) -> None:
    """Writes errors in place of the plan, since empty output could be taken for "no change"."""
    wanted = getattr(args, "format", "")
    if wanted == "sarif":
        with sarif() as log:
            log.add_diagnostics(found)
    elif wanted == "markdown":
        sys.stdout.write(render_refusal(found, render_options(args)))
