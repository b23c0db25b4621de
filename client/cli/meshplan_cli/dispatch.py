"""Runs one command, and words its failure. Only the command that runs imports what it needs."""

import argparse
import atexit
import gc
import importlib
import os
import sys
from collections.abc import Sequence

from meshplan import InvalidInputError, ServiceError
from meshplan_cli import arguments, output
from meshplan_cli.exits import BAD_INPUT, UsageError, is_interruption
from meshplan_cli.saved_tokens import warn_of_credentials


def dispatch(argv: Sequence[str] | None) -> int:
    atexit.register(gc.freeze)  # spares the last pass, over memory that is about to go anyway
    with output.inert_streams():
        try:
            args = arguments.parse(argv)
        except UsageError as error:
            output.failure(str(error), arguments.format_only(argv))
            return BAD_INPUT
        return _run(args)


def _run(args: argparse.Namespace) -> int:
    try:
        if folder := getattr(args, "replies", None) or getattr(args, "save_replies", None):
            warn_of_credentials(folder)
        code: int = importlib.import_module(f"meshplan_cli.commands.{args.command}").run(args)
        sys.stdout.flush()
    except InvalidInputError as error:
        output.invalid_input(error, args)
    except ServiceError as error:
        # A live server also answers UNAVAILABLE while it cannot read its cluster.
        cause = "cannot answer" if error.code == "UNAVAILABLE" else "failed"
        output.failure(f"the server at {args.server} {cause}: {error}", args)
    except UsageError as error:
        output.failure(str(error), args)
    except BrokenPipeError:
        raise  # the reader has gone
    except OSError as error:
        output.failure(
            f"{error.filename}: {error.strerror}" if error.filename else str(error), args
        )
    except Exception as error:
        # Python's own exit code would read as a tripped gate, and its text may quote the job.
        if is_interruption(error) or os.environ.get("MESHPLAN_DEBUG"):
            raise
        output.failure(
            f"internal error ({type(error).__name__}); MESHPLAN_DEBUG=1 shows where", args
        )
    else:
        return code
    return BAD_INPUT
