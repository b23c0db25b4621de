"""Sets up the server's reader of clusters from the flags, and words its failures."""

import argparse
import os
from collections.abc import Iterator
from contextlib import contextmanager

from meshplan_cli import output, plaintext
from meshplan_cli.exits import UsageError
from meshplan_cli.progress import Progress
from meshplan_server.reader.errors import ReadError
from meshplan_server.reader.settings import Settings


@contextmanager
def reader_settings(args: argparse.Namespace, *, with_consul: bool = False) -> Iterator[Settings]:
    """Shows the reader's progress while the block runs."""
    takes_long = "any" in getattr(args, "lose", ())
    try:
        with Progress(also_in_logs=takes_long) as progress:
            yield Settings(
                environ=os.environ,
                nomad_address=args.address or "",
                consul_address=args.consul_address or "",
                timeout=args.read_timeout,
                allow_plaintext_token=plaintext.is_allowed(args),
                with_consul=with_consul,
                replies=args.replies or "",
                save_replies=args.save_replies or "",
                show_progress=progress.show,
                warn=lambda text: output.complain(f"warning: {text}"),
            )
    except ReadError as error:
        raise UsageError(str(error)) from None
