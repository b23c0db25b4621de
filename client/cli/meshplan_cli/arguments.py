"""The commands and their flags."""

import argparse
import os
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from meshplan_cli import live_flags, render_flags, server_flags
from meshplan_cli.exits import UsageError
from meshplan_server.nomad import versions

_EXIT_CODES = (
    "exit codes: 0 PASS; 1 FAIL, a gate tripped; 2 INCOMPLETE, something could not be read or"
    " planned, or bad usage"
)
_PLAN_USAGE = """\
%(prog)s OLD NEW                   two job files, or two folders of jobs
       %(prog)s NEW                       a file or a folder, against the cluster
       %(prog)s --live PATH ...           several of them, against the cluster
       %(prog)s --against REF [PATH ...]  against a git revision
       %(prog)s --terraform FILE          the jobs in a Terraform plan
       %(prog)s --revert JOB VERSION      back to a version that Nomad has stored
       %(prog)s --stop-job JOB [PATH ...] stop a running job, alone or in a release
       %(prog)s --drain NODE | --lose NODE | --lose any
       %(prog)s --new PATH | --stop FILE"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.print_usage(sys.stderr)
        # It may quote a -var that stands in the wrong place, up to the end of the message.
        raise UsageError(re.sub(r"(?s)=.*", "=...", message))


def format_only(argv: Sequence[str] | None) -> argparse.Namespace:
    """The format that is asked for, in which to say that the arguments cannot be parsed."""
    words = " ".join(sys.argv[1:] if argv is None else argv)
    formats = re.findall(r"(?<!\S)--format[= ](\S+)", words)
    return argparse.Namespace(format=formats[-1] if formats else "", max_bytes=0, verbose=False)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(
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
    _other_commands(command)

    # Files and flags may come in any order, which argparse allows only without subcommands.
    args, unparsed = parser.parse_known_args(argv)
    if unparsed:
        if "files" not in args or any(word.startswith("-") and word != "-" for word in unparsed):
            # What follows a misspelt flag may be a secret.
            flags = [word.partition("=")[0] for word in unparsed if word.startswith("-")]
            parser.error(f"unrecognized arguments: {' '.join(flags) or 'too many files'}")
        args.files += unparsed
    paths = [*getattr(args, "files", ()), getattr(args, "file", ""), *getattr(args, "var_file", ())]
    for path in paths:
        if re.match(r"[\w-]+=", path) and not os.path.lexists(path):
            parser.error(f"there is no such file, and a variable needs a -var of its own: {path}")
    return args


def _other_commands(command: Callable[[str, str], argparse.ArgumentParser]) -> None:
    init = command("init", "write a meshplan.toml that suits this repository")
    init.add_argument("--print", action="store_true", help="print the file, and do not write it")
    validate = command("validate", "check job files as a Nomad server and its clients would")
    validate.add_argument(
        "files", nargs="+", metavar="PATH", help="job files or folders; - is standard input"
    )
    validate.add_argument(
        "--only-jobs",
        action="store_true",
        help="pass over a named file that holds no job, or that meshplan.toml excludes",
    )
    purpose = "which findings make the exit code 1 (default: error; an invalid job is always 2)"
    render_flags.gate(validate, ("warning", "error", "never"), purpose)
    _job_flags(validate, "sarif")
    render_flags.secrets(validate)
    parse_job = command("parse", "print a job as the server would store it")
    parse_job.add_argument("file", metavar="FILE", help="- is standard input")
    _job_flags(parse_job)
    registrations = command("registrations", "list what a job registers in Consul")
    registrations.add_argument("file", metavar="FILE", help="- is standard input")
    _job_flags(registrations)
    _cluster_flags(registrations)
    render_flags.secrets(registrations)
    explain = command("explain", "explain a finding's code, or list them all")
    explain.add_argument("code", nargs="?", metavar="CODE")
    render_flags.formats(explain)
    server_flags.client(explain)
    live_flags.audit(command("audit", "compare Consul with what Nomad's jobs call for"))
    live_flags.snapshot(command("snapshot", "save the cluster, for plans with no token"))
    server_flags.serve(command("serve", "run the gRPC server"))


def _plan(parser: argparse.ArgumentParser) -> None:
    parser.usage = _PLAN_USAGE
    add = parser.add_argument
    add("files", nargs="*", metavar="PATH", help="job files or folders; - is standard input")
    only = parser.add_mutually_exclusive_group().add_argument
    only("--against", metavar="REF", help="a git revision; REF... is where HEAD branched from it")
    only("--terraform", metavar="FILE", help="what `terraform show -json PLAN` printed")
    only("--new", action="store_true", help="plan the jobs as new ones")
    only(
        "--stop",
        action="store_true",
        help="plan to stop the job of this file; the cluster is read, and the job's callers are"
        " named, only with --live or a flag that names it, such as --replies",
    )
    only(
        "--stop-job",
        action="append",
        metavar="JOB",
        help="plan to stop the running job with this ID, against the cluster; may be repeated,"
        " and may go with the paths of a release",
    )
    only(
        "--revert",
        nargs=2,
        metavar=("JOB", "VERSION"),
        help="plan `nomad job revert` of the job with this ID, to a version's number or tag",
    )
    add("--live", action="store_true", help="plan all the paths against the cluster")
    add("--staged", action="store_true", help="with --against, plan what is staged for a commit")
    add("--stopped", action="store_true", help="the old job has been stopped")
    add("--preserve-counts", action="store_true", help="groups keep their current counts")
    _node_flags(parser)
    fail_on = ("change", "replace", "warning", "error", "never")
    render_flags.gate(parser, fail_on, "what makes the exit code 1 (default: error)")
    add(
        "--fail-on-broken",
        choices=("any", "touched"),
        help="of many jobs, which make the exit code 2 if they cannot be planned (default: any)",
    )
    add(
        "--settings-against",
        metavar="REF",
        help="in a live or Terraform plan, also obey this git revision's meshplan.toml if stricter",
    )
    add(
        "--render-with",
        metavar="COMMAND",
        help="run this shell command in a copy of each side, and plan the job files that it writes",
    )
    _job_flags(parser, "markdown", "sarif")
    render_flags.add(parser)
    _cluster_flags(parser)
    render_flags.secrets(parser)
    live_flags.plan(parser)


def _node_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "planning for nodes",
        "A node goes by its name or by the start of its ID. --drain and --lose may be repeated.",
    ).add_argument
    for flag, purpose in (
        ("--drain", "plan to drain this node"),
        ("--lose", 'plan for this node to fail; "any" tries each node in turn'),
    ):
        add(flag, action="append", default=[], metavar="NODE", help=purpose)
    add("--ignore-system", action="store_true", help="system jobs stay on the drained nodes")


def _job_flags(parser: argparse.ArgumentParser, *more_formats: str) -> None:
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
    add("--nomad-version", default="", metavar="VERSION", help=f"default: {versions.DEFAULT}")
    add("--enterprise", action="store_true", help="the target is Nomad Enterprise")
    add("--config", metavar="FILE", help="default: the nearest meshplan.toml")
    add(
        "--environment",
        action="append",
        default=[],
        metavar="NAME",
        help="only this environment of meshplan.toml",
    )
    render_flags.formats(parser, *more_formats)
    server_flags.client(parser)


def _cluster_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--nodes",
        type=render_flags.whole_number(1),
        default=0,
        metavar="N",
        help="nodes that a system job runs on",
    )


class _ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"meshplan {version('meshplan')}")
        parser.exit()
