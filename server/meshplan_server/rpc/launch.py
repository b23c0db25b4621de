"""Runs the whole server, from its settings to its last log line."""

import os
from contextlib import ExitStack, closing

from meshplan_server.rpc.access import read_access, reread_access, warn_of_dates
from meshplan_server.rpc.counters import Counters
from meshplan_server.rpc.listening import Endpoints, reserve, resolve
from meshplan_server.rpc.local_health import tell_health
from meshplan_server.rpc.logs import Log
from meshplan_server.rpc.metrics import serve_metrics
from meshplan_server.rpc.settings import Settings, StartError
from meshplan_server.rpc.supervisor import Supervisor
from meshplan_server.rpc.worker import Orders, Signals, serving


def serve(settings: Settings) -> None:
    """Serves until SIGTERM or SIGINT, and returns once the calls have ended. Raises StartError."""
    signals, access = Signals(), read_access(settings)
    addresses = [one for one in (settings.listen, settings.http_listen) if one is not None]
    wanted = [resolve(address) for address in addresses]
    exposed = [one.addresses[0] for one in wanted if not one.is_loopback]
    is_open_to_all = bool(exposed) and not access.authenticates
    if settings.live:
        from meshplan_server.rpc import live

        live.check_settings(settings)
        if is_open_to_all and live.has_credentials(settings):
            raise StartError(
                f"anyone who reaches {exposed[0]} could ask about the cluster with this server's"
                " own credentials for Nomad or Consul: give --token-file or --tls-client-ca, or"
                " listen on loopback behind a sidecar"
            )
    if is_open_to_all and not settings.allow_unauthenticated:
        raise StartError(
            f"anyone who reaches {exposed[0]} could call this server: give --token-file or"
            " --tls-client-ca, or accept that with --allow-unauthenticated"
        )
    with ExitStack() as held:
        endpoints = Endpoints(*(reserve(one, held) for one in wanted))
        orders = Orders(settings, endpoints, access)
        log = held.enter_context(closing(Log(settings.log_level)))
        supervisor = Supervisor(orders, log) if settings.workers > 1 else None
        rows = supervisor.rows if supervisor else [Counters()]
        metrics_address = None
        if settings.metrics_listen:
            worker_status = supervisor.worker_status if supervisor else lambda: ([os.getpid()], 0)
            metrics_address = serve_metrics(settings, rows, worker_status, held)
        if access.certificate:
            tell_health(endpoints.grpc, rows, held)

        def announce() -> None:
            log.write(
                "info",
                "listening",
                address=endpoints.grpc.addresses[0],
                http=endpoints.http.addresses[0] if endpoints.http else None,
                metrics=metrics_address,
                workers=settings.workers,
                tls=bool(access.certificate),
                authenticates=access.authenticates,
                live=settings.live,
            )
            if exposed and (access.token_digests or settings.live) and not access.certificate:
                log.write("warning", "tokens-without-tls")
            if is_open_to_all and settings.live:
                log.write("warning", "live-without-authentication")
            warn_of_dates(access, log)

        if supervisor:
            supervisor.run(signals, announce)
        else:
            with serving(orders, rows[0], log, announce) as replace_access:
                while signals.next_is_reload():
                    if renewed := reread_access(settings, log):
                        replace_access(renewed)
        log.write("info", "stopped")
