"""Fetches the config entries that a plan weighs. What cannot be read fails nothing."""

import argparse
import os

import httpx

from meshplan.v1.consul_pb2 import ConsulKnowledge
from meshplan_cli.exits import UsageError
from meshplan_cli.live import settings
from meshplan_cli.live.api import Api, UnavailableError
from meshplan_cli.live.consul import Consul
from meshplan_cli.live.nomad import as_json
from meshplan_cli.plaintext import PlaintextError
from meshplan_cli.progress import Progress
from meshplan_server.api.config_entries import KINDS

_FILTERED = "Consul's config entries that the token may not see"


def read_config_entries(
    args: argparse.Namespace,
    *,
    transport: httpx.BaseTransport | None = None,
    environ: settings.Environment = os.environ,
) -> ConsulKnowledge:
    known = ConsulKnowledge()
    try:
        endpoint = settings.consul(args.consul_address, environ)
        with Progress() as progress, Api(endpoint, args, progress, transport) as api:
            scope = (environ.get(f"CONSUL_{name}", "") for name in ("NAMESPACE", "PARTITION"))
            _read_each_kind(Consul(api, "", *scope), known)
    except PlaintextError:
        raise  # it is the user's to mend, and would otherwise weaken every plan unnoticed
    except UsageError as error:
        known.unread.append(f"Consul's config entries ({error})")
    return known


def _read_each_kind(consul: Consul, known: ConsulKnowledge) -> None:
    failures: dict[str, UnavailableError] = {}
    for kind in KINDS:
        try:
            if entries := consul.config_entries_of(kind):
                known.live_entries.add(name="in Consul", text=as_json(entries))
        except UnavailableError as error:
            failures[kind] = error
    if failures:
        first = next(iter(failures.values()))
        known.unread.append(f"Consul's {', '.join(failures)} entries ({first})")
    if consul.state.filtered:
        known.unread.append(_FILTERED)
