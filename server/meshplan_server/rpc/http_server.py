"""One process's HTTP server: uvicorn, on a thread of its own."""

import logging
import math
import ssl
import threading
from concurrent.futures import Executor
from functools import partial
from typing import Any

import uvicorn

from meshplan_server.rpc.access import Access
from meshplan_server.rpc.http_calls import answer
from meshplan_server.rpc.http_connections import Connection, Lobby
from meshplan_server.rpc.http_tls import ReloadableContext
from meshplan_server.rpc.listening import Endpoint, listen
from meshplan_server.rpc.service import Service
from meshplan_server.rpc.settings import StartError


class HttpServer:
    def __init__(self, endpoint: Endpoint, service: Service, threads: Executor) -> None:
        """Builds the server, which starts to listen at once."""
        settings = service.settings
        self._tls = ReloadableContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            self.replace_access(service.access)
        except OSError as error:
            raise StartError(f"cannot serve HTTP with {settings.tls_cert}: {error}") from None
        # Their messages are not JSON, and a traceback may quote a request.
        for library in ("uvicorn.error", "asyncio"):
            logging.getLogger(library).disabled = True
        connection: Any = partial(Connection, Lobby(settings.idle_timeout))
        config = uvicorn.Config(
            partial(answer, service, threads),
            interface="asgi3",
            http=connection,
            loop="asyncio",
            ws="none",
            lifespan="off",
            workers=1,
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=math.ceil(settings.idle_timeout),
            ssl_context_factory=(lambda *_: self._tls) if service.access.certificate else None,
        )
        self._server = uvicorn.Server(config)
        sockets = listen(endpoint, is_shared=settings.workers > 1)
        self._thread = threading.Thread(target=self._server.run, args=[sockets], daemon=True)
        self._thread.start()

    def replace_access(self, access: Access) -> None:
        if access.certificate:
            self._tls.use(access)

    def close(self) -> None:
        """Closes the port. The server ends once it has answered the calls in flight."""
        self._server.should_exit = True

    def wait(self, seconds: float) -> None:
        self._thread.join(seconds)
