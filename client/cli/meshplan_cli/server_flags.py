"""The flags for running a meshplan server, and for calling one."""

import argparse

from meshplan_cli import plaintext
from meshplan_server.base.plaintext import FLAG

# Values stay text here: meshplan_server.rpc.settings checks flags and variables alike.
_SETTINGS = (
    ("listen", "HOST:PORT", "default: 127.0.0.1:50051"),
    ("http-listen", "HOST:PORT", "also serve HTTP and JSON, by the Connect protocol"),
    ("http-hosts", "NAME,...", "names by which HTTP may be called without TLS or tokens"),
    ("workers", "N", "processes that share the port (default: 1)"),
    ("max-calls", "N", "calls that a worker holds at once (default: 64)"),
    ("max-message-mib", "N", "the largest request (default: 64)"),
    ("call-timeout", "SECONDS", "the longest that a call may last (default: 600)"),
    ("idle-timeout", "SECONDS", "the longest wait for a caller to send or read (default: 60)"),
    ("frozen-timeout", "SECONDS", "when one of several workers counts as frozen (default: 10)"),
    ("nomad-token-file", "FILE", "with --live: the server's Nomad token, read anew each time"),
    ("read-timeout", "SECONDS", "with --live: the wait for each answer of Nomad's (default: 30)"),
    ("tls-cert", "FILE", "serve TLS with this PEM certificate chain"),
    ("tls-key", "FILE", "its key"),
    ("tls-client-ca", "FILE", "require client certificates from these authorities"),
    ("token-file", "FILE", "require one of these bearer tokens, one a line"),
    ("metrics-listen", "HOST:PORT", "serve Prometheus metrics"),
    ("drain-delay", "SECONDS", "how long to go on serving after SIGTERM (default: 0)"),
    ("grace", "SECONDS", "how long calls may then take to finish (default: 10)"),
    ("log-level", "LEVEL", "info, warning or error (default: info)"),
)
_SWITCHES = (
    ("--live", "answer requests that set `live`, from what NOMAD_*, CONSUL_* and VAULT_* name"),
    (FLAG, "with --live: send tokens to Nomad or Consul on other machines without TLS"),
    (
        "--allow-unauthenticated",
        "listen beyond loopback with neither tokens nor client certificates",
    ),
)


def serve(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--check", action="store_true", help="exit 0 if a server with these settings is serving"
    )
    settings = parser.add_argument_group(
        "settings", "Each has a variable too, such as MESHPLAN_MAX_CALLS. The flag wins."
    )
    for name, metavar, purpose in _SETTINGS:
        settings.add_argument(f"--{name}", metavar=metavar, help=purpose)
    for flag, purpose in _SWITCHES:
        settings.add_argument(flag, action="store_const", const=True, help=purpose)


def client(parser: argparse.ArgumentParser) -> None:
    plaintext.add_flag(parser)
    add = parser.add_argument_group("calling a server").add_argument
    add("--server", metavar="HOST:PORT", help="call a meshplan server instead of planning here")
    add("--server-tls", action="store_true", help="use TLS; the next two imply it")
    add("--server-ca", metavar="FILE", help="trust these authorities, not the usual ones")
    add("--server-client-cert", metavar="FILE", help="present this certificate")
    add("--server-client-key", metavar="FILE", help="its key")
    add("--server-token-file", metavar="FILE", help="a bearer token; or set MESHPLAN_SERVER_TOKEN")
    add("--server-timeout", type=_seconds, metavar="SECONDS", help="for each call (default: 60)")
    parser.add_argument(
        "--may-read",
        "--server-may-read",
        action="append",
        default=[],
        metavar="FOLDER",
        help="let jobs read this folder too, and send a server what they read there",
    )


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) <= 86_400:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("it must be a number above 0 and up to 86400")
