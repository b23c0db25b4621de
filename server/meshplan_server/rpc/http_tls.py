"""Gives the HTTP server the certificates that gRPC has, also after a reload."""

import os
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from meshplan_server.rpc.access import Access


class ReloadableContext(ssl.SSLContext):
    """Hands each new connection to the context of the latest Access.

    A context cannot drop an authority or a resumable session, so a reload makes a new one.
    """

    def use(self, access: Access) -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with _as_path(access.certificate) as certificate, _as_path(access.key) as key:
            context.load_cert_chain(certificate, key)
        if access.client_authority:
            context.verify_mode = ssl.CERT_REQUIRED
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as gRPC, trust an intermediate
            context.load_verify_locations(cadata=access.client_authority.decode("ascii", "ignore"))
        self._latest = context

    def wrap_bio(self, *arguments: Any, **options: Any) -> ssl.SSLObject:
        return self._latest.wrap_bio(*arguments, **options)


@contextmanager
def _as_path(content: bytes) -> Iterator[str]:
    """The path of a pipe that holds the content.

    `ssl` loads a key only from a path, and the files may have changed since they were checked.
    """
    reader, writer = os.pipe()

    def write() -> None:
        with suppress(BrokenPipeError), open(writer, "wb") as pipe:
            pipe.write(content)

    threading.Thread(target=write, daemon=True).start()
    try:
        yield f"/dev/fd/{reader}"
    finally:
        os.close(reader)
