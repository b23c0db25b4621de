"""Checks the server's PEM files, because gRPC would not say what is wrong with them."""

import ssl
from datetime import datetime
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from meshplan_server.rpc.settings import Settings, StartError

# With Ed25519 or P-521 gRPC listens, and its own clients then fail every handshake.
_CURVES = (ec.SECP256R1, ec.SECP384R1)
_LEAST_RSA_BITS = 2048


def check_pair(chain: bytes, key: bytes, settings: Settings) -> None:
    try:
        private = load_pem_private_key(key, password=None)
        is_pair = x509.load_pem_x509_certificates(chain)[0].public_key() == private.public_key()
    except (ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion):
        is_pair = False
    if not is_pair:
        raise StartError(
            f"{settings.tls_cert} and {settings.tls_key} are not a PEM certificate and its"
            " unencrypted key"
        )
    if not (
        (isinstance(private, rsa.RSAPrivateKey) and private.key_size >= _LEAST_RSA_BITS)
        or (isinstance(private, ec.EllipticCurvePrivateKey) and isinstance(private.curve, _CURVES))
    ):
        raise StartError(
            f"{settings.tls_key}: gRPC cannot serve this kind of key; use ECDSA with P-256 or"
            f" P-384, or RSA of at least {_LEAST_RSA_BITS} bits"
        )


def check_authorities(bundle: bytes, path: Path) -> None:
    try:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_verify_locations(cadata=bundle.decode("ascii", "ignore"))
    except (ssl.SSLError, ValueError):
        raise StartError(f"{path}: it holds no PEM certificate") from None


def validity(chain: bytes) -> tuple[datetime, datetime]:
    """From when and until when every certificate of a checked chain is valid."""
    links = x509.load_pem_x509_certificates(chain)
    return (
        max(link.not_valid_before_utc for link in links),
        min(link.not_valid_after_utc for link in links),
    )
