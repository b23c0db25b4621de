"""The flags of the commands that read Nomad and Consul."""

import argparse

from meshplan_cli import plaintext, render_flags, server_flags

_NOMAD_VARIABLES = (
    "The token and the TLS settings come from NOMAD_TOKEN, NOMAD_CACERT and the other variables"
    " that `nomad` reads. Vault is asked for names, never for values, if VAULT_ADDR is set."
)
_CONSUL_VARIABLES = (
    "The token and the TLS settings come from CONSUL_HTTP_TOKEN, CONSUL_CACERT and the other"
    " variables that `consul` reads."
)


def plan(parser: argparse.ArgumentParser) -> None:
    group = _nomad(parser)
    _scope_and_replies(group, "for a job that names none (default: NOMAD_NAMESPACE)")
    group.add_argument(
        "--no-fit",
        action="store_true",
        help="do not read each node and its load; the plan then cannot say that a rollout fits",
    )
    _config_entries(parser, "weigh")
    _live_server(parser)


def snapshot(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("save_replies", metavar="DIR", help="a new folder, for `plan --replies`")
    parser.set_defaults(replies=None)
    plaintext.add_flag(parser)
    _nomad(parser)
    _config_entries(parser, "save")


def _config_entries(parser: argparse.ArgumentParser, verb: str) -> None:
    add = parser.add_argument_group("reading Consul", _CONSUL_VARIABLES).add_argument
    add(
        "--consul",
        action="store_true",
        help=f"{verb} its config entries and the names of its keys; implied if Nomad is read and"
        " CONSUL_HTTP_ADDR is set",
    )
    add("--consul-address", metavar="URL", help="implies --consul (default: CONSUL_HTTP_ADDR)")


def audit(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(fail_on="error")
    add = parser.add_argument
    render_flags.formats(parser, "markdown")
    render_flags.add(parser)
    add(
        "--confirm-after",
        type=_seconds,
        metavar="SECONDS",
        help="look again after this long, and report the drift that lasts; 0: look once"
        " (default: 3)",
    )
    render_flags.gate(parser, ("error", "warning"), "what exits 1 beside drift (default: error)")
    add("--nomad-version", default="", metavar="VERSION", help="default: the servers' own")
    add(
        "--config",
        metavar="FILE",
        help="for the gate, and what to mask and suppress (default: the nearest meshplan.toml)",
    )
    render_flags.secrets(parser)
    _scope_and_replies(
        _nomad(parser), "audit only this one (default: NOMAD_NAMESPACE, or else all)"
    )

    add = parser.add_argument_group("reading Consul", _CONSUL_VARIABLES).add_argument
    add("--no-consul", action="store_true", help="audit Nomad alone")
    add("--agent", action="store_true", help="audit what one agent holds, instead of the catalog")
    add("--consul-address", metavar="URL", help="default: CONSUL_HTTP_ADDR")
    add("--consul-datacenter", metavar="NAME", help="the catalog to read (default: the agent's)")
    add("--consul-namespace", metavar="NAME", help="* is all (default: CONSUL_NAMESPACE)")
    add("--consul-partition", metavar="NAME", help="default: CONSUL_PARTITION")
    server_flags.client(parser)
    _live_server(parser)


def _live_server(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "having a server read the cluster",
        "A --server that was started with --live reads it, unless NOMAD_ADDR or a flag names one.",
    ).add_argument
    add("--server-live", action="store_true", help="have it read, even if NOMAD_ADDR is set")
    add(
        "--send-nomad-token",
        action="store_true",
        help="have it read with your NOMAD_TOKEN, instead of its own token",
    )


def _nomad(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("reading Nomad", _NOMAD_VARIABLES)
    add = group.add_argument
    add("-address", "--address", metavar="URL", help="default: NOMAD_ADDR")
    add("-region", "--region", metavar="NAME", help="default: NOMAD_REGION, or else the agent's")
    add(
        "--read-timeout",
        type=_timeout,
        default=30.0,
        metavar="SECONDS",
        help="how long to wait for each answer (default: 30)",
    )
    return group


def _scope_and_replies(group: argparse._ArgumentGroup, namespace_help: str) -> None:
    group.add_argument("-namespace", "--namespace", metavar="NAME", help=namespace_help)
    saved = group.add_mutually_exclusive_group()
    saved.add_argument("--replies", metavar="DIR", help="read saved API replies, not a cluster")
    saved.add_argument("--save-replies", metavar="DIR", help="save the API replies that are read")


def _seconds(text: str) -> float:
    try:
        seconds = float(text.removesuffix("s"))
    except ValueError:
        seconds = -1
    if not 0 <= seconds <= 3600:
        raise argparse.ArgumentTypeError("it must be a number of seconds, at most 3600")
    return seconds


def _timeout(text: str) -> float:
    if not (seconds := _seconds(text)):
        raise argparse.ArgumentTypeError("it must be more than 0")
    return seconds
