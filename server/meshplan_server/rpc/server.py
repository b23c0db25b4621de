"""One process's server, for gRPC and HTTP: starts it, and drains it."""

import itertools
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import grpc
from grpc_health.v1 import health
from grpc_reflection.v1alpha import reflection_pb2_grpc

from meshplan_server.api import methods
from meshplan_server.rpc import grpc_calls
from meshplan_server.rpc.access import Access
from meshplan_server.rpc.counters import Counters
from meshplan_server.rpc.listening import Endpoints
from meshplan_server.rpc.logs import Log
from meshplan_server.rpc.service import SERVICE, Methods, Service
from meshplan_server.rpc.settings import Settings, StartError
from meshplan_server.rpc.slots import Slots
from meshplan_server.rpc.standard_services import Health, Reflection

_STANDARD_SLOTS = 128  # each for health checks, health watches and reflection
# These come on top of all the slots, so that a busy server can still say that it is busy.
_SPARE_THREADS, _MAX_QUEUED = 32, 1024
_WATCH_SECONDS = 0.05
# How long a closing server waits for streams that never end, such as a watch on health.
_CLOSING_SECONDS = 0.5


class Server:
    def __init__(
        self,
        settings: Settings,
        endpoints: Endpoints,
        access: Access,
        counters: Counters,
        log: Log,
        methods: Methods = methods.METHODS,
    ) -> None:
        """Builds the server, which starts to listen at once."""
        self._settings = settings
        checks, watches, reflections = (Slots(_STANDARD_SLOTS, settings) for _ in range(3))
        self._health = Health(checks, watches, counters)
        self._cluster = None
        if settings.live:
            from meshplan_server.rpc.live import LiveCluster

            self._cluster = LiveCluster(settings, counters, log, self._health.say_ready)
        else:
            self._health.say_ready(True)
        self._service = Service(methods, settings, access, counters, log, self._cluster)
        self._slots = [self._service.slots, checks, watches, reflections]
        most_held = settings.max_calls + 3 * _STANDARD_SLOTS
        threads = ThreadPoolExecutor(most_held + _SPARE_THREADS)
        plans = grpc_calls.handlers(self._service)
        self._server = grpc.server(
            threads,
            [
                grpc.method_handlers_generic_handler(SERVICE.full_name, plans),
                grpc.method_handlers_generic_handler(health.SERVICE_NAME, self._health.handlers),
            ],
            options=[
                ("grpc.max_receive_message_length", _most_received(settings)),
                ("grpc.so_reuseport", int(settings.workers > 1)),
                # Frees the calls of a client that vanished without closing its connection.
                ("grpc.keepalive_time_ms", 60_000),
                # The clients ping, to notice a frozen server. gRPC would hang up on them for it.
                ("grpc.keepalive_permit_without_calls", 1),
                ("grpc.http2.min_ping_interval_without_data_ms", 500),
            ],
            maximum_concurrent_rpcs=most_held + _MAX_QUEUED,
        )
        reflection_pb2_grpc.add_ServerReflectionServicer_to_server(  # type: ignore[no-untyped-call]
            Reflection(lambda: self._service.access, reflections), self._server
        )
        for address in endpoints.grpc.addresses:
            self._listen(address)
        self._http = None
        if endpoints.http:
            from meshplan_server.rpc.http_server import HttpServer

            self._http = HttpServer(endpoints.http, self._service, threads)
        self._server.start()
        self._stopped = threading.Event()
        threading.Thread(target=self._keep_watch, daemon=True).start()

    def follow_cluster(self) -> None:
        """Starts to read the cluster, if there is one. Until then the server is not ready."""
        if self._cluster:
            self._cluster.start()

    def replace_access(self, access: Access) -> None:
        """Uses new tokens from the next call, and new certificates from the next connection."""
        if self._http:
            self._http.replace_access(access)
        self._service.access = access
        self._service.log.write("info", "reloaded")

    def _listen(self, address: str) -> None:
        try:
            if self._service.access.certificate:
                self._server.add_secure_port(address, self._credentials())
            else:
                self._server.add_insecure_port(address)
        except RuntimeError:
            has_key = bool(self._service.access.key)
            cause = "it is in use" + (", or gRPC cannot use the key" if has_key else "")
            raise StartError(f"cannot listen on {address}: {cause}") from None

    def _credentials(self) -> grpc.ServerCredentials:
        served = self._service.access

        def configuration() -> grpc.ServerCertificateConfiguration:
            pairs = [(served.key, served.certificate)]
            return grpc.ssl_server_certificate_configuration(pairs, served.client_authority or None)

        def if_replaced() -> grpc.ServerCertificateConfiguration | None:
            nonlocal served
            before, served = served, self._service.access
            return None if served is before else configuration()

        return grpc.dynamic_ssl_server_credentials(
            configuration(),
            if_replaced,  # type: ignore[arg-type]
            bool(served.client_authority),
        )

    def _keep_watch(self) -> None:
        for beat in itertools.count(1):
            if not self._service.turns.are_jammed():
                self._service.counters.set(beats=beat)
            for slots in self._slots:
                slots.end_overdue()
            if self._stopped.wait(_WATCH_SECONDS):
                return

    def drain(self) -> None:
        """Stops the server once the calls in flight have ended, or the grace period is over.

        Until then the port stays open, and health checks get NOT_SERVING.
        """
        self._health.say_draining()
        time.sleep(self._settings.drain_delay)
        deadline = time.monotonic() + self._settings.grace
        open_calls = self._service.slots.open
        in_flight = open_calls.copy()
        _wait_until(lambda: in_flight.isdisjoint(open_calls), deadline)
        stopped = self._server.stop(max(deadline - time.monotonic(), 0))
        if self._http:
            self._http.close()
        stopped.wait(_CLOSING_SECONDS)
        if self._http:
            self._http.wait(deadline - time.monotonic())
        _wait_until(lambda: not open_calls, deadline)
        for hold in open_calls.copy():
            hold.dismiss("UNAVAILABLE", "the server stopped before the call had ended")
        self._server.stop(_CLOSING_SECONDS / 5).wait()
        if self._http:
            self._http.wait(_CLOSING_SECONDS)
        if self._cluster:
            self._cluster.close()
        self._stopped.set()


def _most_received(settings: Settings) -> int:
    """The size above which gRPC's core refuses a message unread, in words that name no setting.

    It is twice the limit, so that a request that has just outgrown the limit is told of the flag.
    """
    return min(2 * settings.max_message_bytes, 2**31 - 1)


def _wait_until(done: Callable[[], bool], deadline: float) -> None:
    while not done() and time.monotonic() < deadline:
        time.sleep(0.01)
