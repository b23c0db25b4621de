"""Who may call: certificates and bearer tokens."""

import hashlib
import hmac
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from meshplan._text import decoded_text
from meshplan_server.api.token_files import tokens_in
from meshplan_server.rpc import certificates
from meshplan_server.rpc.logs import Log
from meshplan_server.rpc.settings import Settings, StartError


class Access(NamedTuple):
    """The server's certificates and tokens.

    One process reads them for all, so that a worker that starts later has the same ones.
    """

    certificate: bytes = b""
    key: bytes = b""
    client_authority: bytes = b""
    token_digests: tuple[bytes, ...] = ()

    @property
    def authenticates(self) -> bool:
        return bool(self.token_digests or self.client_authority)

    def accepts(self, authorization: str) -> bool:
        if not self.token_digests:
            return True
        # Digests have one length, so the time taken tells nothing of a token, nor which matched.
        digest = self.digest_of(authorization)
        return sum(hmac.compare_digest(digest, known) for known in self.token_digests) > 0

    def digest_of(self, authorization: str) -> bytes:
        """The digest of the header's bearer token. Empty if it has none, or none is required."""
        scheme, _, token = authorization.partition(" ")
        if self.token_digests and scheme.lower() == "bearer":
            return _digest(token.strip().encode(errors="replace"))
        return b""


def read_access(settings: Settings) -> Access:
    access = Access(
        _read(settings.tls_cert),
        _read(settings.tls_key),
        _read(settings.tls_client_ca),
        _token_digests(settings.token_file) if settings.token_file else (),
    )
    if settings.tls_cert:
        certificates.check_pair(access.certificate, access.key, settings)
        if settings.tls_client_ca:
            certificates.check_authorities(access.client_authority, settings.tls_client_ca)
    return access


def reread_access(settings: Settings, log: Log) -> Access | None:
    """Reads the files again. If any is bad, logs why and returns None, so the old ones stay."""
    try:
        access = read_access(settings)
    except StartError as error:
        log.write("error", "reload-failed", cause=str(error))
        return None
    warn_of_dates(access, log)
    return access


def warn_of_dates(access: Access, log: Log) -> None:
    """Logs a certificate that is out of date. It is still served, as our clock may be wrong."""
    if access.certificate:
        (start, end), now = certificates.validity(access.certificate), datetime.now(UTC)
        if now > end:
            log.write("warning", "certificate-expired", not_after=end.isoformat())
        elif now < start:
            log.write("warning", "certificate-not-yet-valid", not_before=start.isoformat())


def _read(path: Path | None) -> bytes:
    try:
        return decoded_text(path.read_bytes()).encode() if path else b""
    except OSError as error:
        raise StartError(f"{path}: {error.strerror}") from None


def _digest(token: bytes) -> bytes:
    return hashlib.sha256(token).digest()


def _token_digests(path: Path) -> tuple[bytes, ...]:
    try:
        return tuple(_digest(token.encode()) for token in tokens_in(_read(path)))
    except ValueError as error:
        raise StartError(f"{path}: {error}") from None
