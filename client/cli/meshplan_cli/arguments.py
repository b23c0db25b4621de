"""The commands and their flags."""

import argparse
from collections.abc import Sequence
from typing import Any

from meshplan_cli import live_flags, server_flags

_EXIT_CODES = (
    "exit codes: 0 done, and no gate tripped; 1 a gate tripped; 2 bad input or usage, or a service"
    " could not be reached"
)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="meshplan",
        description="Says what Nomad will do with a job update, and what changes in Consul.",
        epilog=_EXIT_CODES,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="print the version")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=purpose, description=purpose, epilog=_EXIT_CODES, allow_abbrev=False
        )

    _plan(command("plan", "say what Nomad will do with an update"))
    validate = command("validate", "check job files as a Nomad server would")
    validate.add_argument("files", nargs="+", metavar="FILE", help="- is standard input")
    _job_flags(validate)
    parse_job = command("parse", "print a job as the server would store it")
    parse_job.add_argument("file", metavar="FILE", help="- is standard input")
    _job_flags(parse_job)
    registrations = command("registrations", "list what a job registers in Consul")
    registrations.add_argument("file", metavar="FILE", help="- is standard input")
    _job_flags(registrations)
    _cluster_flags(registrations)
    _secret_flags(registrations)
    explain = command("explain", "explain a finding's code, or list them all")
    explain.add_argument("code", nargs="?", metavar="CODE")
    live_flags.audit(command("audit", "compare Consul with what Nomad's jobs call for"))
    server_flags.serve(command("serve", "run the gRPC server"))

    # Files and flags may come in any order, which argparse allows only without subcommands.
    args, unparsed = parser.parse_known_args(argv)
    if unparsed:
        if "files" not in args or any(word.startswith("-") and word != "-" for word in unparsed):
            parser.error(
                f"unrecognized arguments: {' '.join(w.partition('=')[0] for w in unparsed)}"
            )
        args.files += unparsed
    return args


def _plan(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="OLD and NEW; - is standard input")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--new", action="store_true", help="plan the one FILE as a new job")
    only.add_argument("--stop", action="store_true", help="plan to stop the one FILE's job")
    parser.add_argument("--stopped", action="store_true", help="the old job has been stopped")
    parser.add_argument(
        "--preserve-counts", action="store_true", help="groups keep their current counts"
    )
    parser.add_argument(
        "--fail-on",
        choices=("change", "replace", "warning", "error", "never"),
        help="what makes the exit code 1 (default: error)",
    )
    _job_flags(parser)
    _cluster_flags(parser)
    live_flags.plan(parser)
    _secret_flags(parser)


def _job_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-var", "--var", action="append", default=[], metavar="NAME=VALUE", help="set a variable")
    add(
        "-var-file",
        "--var-file",
        action="append",
        default=[],
        metavar="FILE",
        help="set variables from a file",
    )
    add("--nomad-version", default="", metavar="VERSION", help="default: 1.11.3")
    add("--enterprise", action="store_true", help="the target is Nomad Enterprise")
    add("--format", choices=("text", "json"), default="text", help="json is the RPC's reply")
    server_flags.client(parser)


def _cluster_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--nodes", type=_node_count, default=0, metavar="N", help="nodes that a system job runs on"
    )


def _secret_flags(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--show-secrets", action="store_true", help="mask nothing")
    choice.add_argument(
        "--mask-all", action="store_true", help="also mask every env value and template"
    )


def _node_count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 0 < len(text) < 8 and int(text)):
        raise argparse.ArgumentTypeError("it must be a whole number from 1 to 9999999")
    return int(text)


class _ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"meshplan {version('meshplan')}")
        parser.exit()
