"""Tells the planner which gate to apply, and turns its conclusion into the exit code."""

import argparse

from meshplan.v1 import conclusion_pb2 as pb
from meshplan_cli import output
from meshplan_cli.config import Config
from meshplan_cli.exits import BAD_INPUT, GATE_TRIPPED, OK
from meshplan_server.render.conclusion import ConcludedReply

_EXIT_CODES = {pb.CONCLUSION_PASS: OK, pb.CONCLUSION_FAIL: GATE_TRIPPED}
_NO_CONCLUSION = "the reply has no conclusion; upgrade the server to this release of meshplan"


def gate(args: argparse.Namespace, settings: Config) -> pb.Gate:
    """The gate of the flags and the settings. If a change edits `fail_on`, both values count."""
    names = filter(None, (args.fail_on or settings.fail_on, settings.former_fail_on))
    return pb.Gate(
        fail_on=[pb.FailOn.Value(f"FAIL_ON_{name.upper()}") for name in names],
        strict=args.strict or settings.strict,
        severities=settings.severities,
    )


def merge_conclusion(whole: ConcludedReply, part: ConcludedReply, label: str) -> None:
    """Gives a merged reply the highest conclusion of its parts. `label` names the new part."""
    whole.conclusion = max(whole.conclusion, part.conclusion or pb.CONCLUSION_INCOMPLETE)
    whole.conclusion_reasons.extend(
        f"{label}: {reason}" if label else reason for reason in _reasons(part)
    )
    for name in ("not_checked", "suppressed_not_checked"):
        getattr(whole, name).extend(getattr(part, name))


def exit_code(reply: ConcludedReply) -> int:
    """The exit code of a reply's conclusion.

    The reasons go to standard error, where they are seen even if the reply goes to a file.
    """
    for reason in _reasons(reply):
        output.complain(reason)
    return _EXIT_CODES.get(reply.conclusion, BAD_INPUT)


def _reasons(reply: ConcludedReply) -> list[str]:
    return list(reply.conclusion_reasons) if reply.conclusion else [_NO_CONCLUSION]
