"""meshplan snapshot"""

import argparse
import os

from meshplan_cli import consul_knowledge, output
from meshplan_cli.exits import OK, UsageError
from meshplan_cli.live.snapshot import take_snapshot
from meshplan_server.api.wording import plural, printable


def run(args: argparse.Namespace) -> int:
    # A reply left from an earlier one would pass for a job or a volume that still exists.
    if os.path.exists(args.save_replies) and os.listdir(args.save_replies):
        raise UsageError(f"{args.save_replies} is not empty; remove it, or name a new folder")
    unread = consul_knowledge.entries_in_consul(args, reads_nomad=True).unread
    taken = take_snapshot(args)
    warnings = [f"plans from it will assume that {one.message}" for one in taken.assumptions]
    warnings += [f"not read: {what}" for what in unread]
    for warning in warnings:
        output.complain(f"warning: {warning}")
    saved = f"{plural(taken.jobs, 'job')} and {plural(taken.nodes, 'node')}"
    print(
        printable(
            f"saved {saved} in {args.save_replies}, with any secrets that are written in the jobs"
        )
    )
    return OK
