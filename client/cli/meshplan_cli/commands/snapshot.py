"""meshplan snapshot"""

import argparse
from pathlib import Path

from meshplan_cli import consul_knowledge, output
from meshplan_cli.cluster_reading import reader_settings
from meshplan_cli.exits import OK
from meshplan_server.base.text import plural
from meshplan_server.cluster.facts import not_checked
from meshplan_server.reader.snapshot import take_snapshot
from meshplan_server.render.words import printable


def run(args: argparse.Namespace) -> int:
    with reader_settings(args, with_consul=consul_knowledge.goes_with_nomad(args)) as settings:
        taken = take_snapshot(settings, args.region or "", Path(args.save_replies))
    for gap in map(not_checked, taken.unread):
        output.complain(
            f"warning: plans from it cannot check {gap.what}, since {gap.why}; {gap.fix}"
        )
    saved = f"{plural(taken.jobs, 'job')} and {plural(taken.nodes, 'node')}"
    print(
        printable(
            f"saved {saved} in {args.save_replies}, with any secrets that are written in the jobs"
        )
    )
    return OK
