"""Hashes, UUIDs and RSA.

`uuidv4` and `bcrypt` are random in Nomad. Here they give a well-formed stand-in that depends only
on how many came before it, so a request always gets the same reply. On the second trial run every
random character of it is different.
"""

import hashlib
import re
import string
import uuid
from functools import partial

from ..context import Context
from ..conversion import to_int
from ..numbers import Number
from ..problems import limit_exceeded
from ..types import NUMBER, STRING
from . import Function, invalid
from .encoding import base64_bytes, utf8

_NAMESPACES = {
    "dns": uuid.NAMESPACE_DNS,
    "url": uuid.NAMESPACE_URL,
    "oid": uuid.NAMESPACE_OID,
    "x500": uuid.NAMESPACE_X500,
}
_UUID = r"(?:urn:uuid:|\{(?=.*\}))?([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\}?|([0-9a-f]{32})"
_BCRYPT_ALPHABET = "./" + string.ascii_uppercase + string.ascii_lowercase + string.digits
_BCRYPT_LONGEST_INPUT = 72
_BCRYPT_COSTS = range(4, 32)
_LARGEST_KEY_BITS = 8192


def _digest(algorithm: str, text: str) -> str:
    return hashlib.new(algorithm, text.encode(), usedforsecurity=False).hexdigest()


def _stand_in(context: Context, size: int) -> bytes:
    context.spend(30)
    context.random_values += 1
    context.random_uses += 1
    data = hashlib.shake_128(str(context.random_values).encode()).digest(size)
    other = context.is_second_run != context.is_later_submission
    return bytes(byte ^ 0xFF for byte in data) if other else data


def uuidv4(context: Context) -> str:
    return str(uuid.UUID(bytes=_stand_in(context, 16), version=4))


def uuidv5(namespace: str, name: str) -> str:
    if namespace in _NAMESPACES:
        return str(uuid.uuid5(_NAMESPACES[namespace], name))
    found = re.fullmatch(_UUID, namespace.lower())
    if not found or len(namespace) not in (32, 36, 38, 45):
        raise invalid('the namespace must be "dns", "url", "oid", "x500" or a UUID')
    return str(uuid.uuid5(uuid.UUID(found[1] or found[2]), name))


def bcrypt(context: Context, password: str, *costs: Number) -> str:
    if len(costs) > 1:
        raise invalid("it takes a password and at most one cost")
    cost = to_int(costs[0]) if costs else 0
    if cost >= _BCRYPT_COSTS.stop:
        raise invalid(f"the cost must be below {_BCRYPT_COSTS.stop}")
    if len(password.encode()) > _BCRYPT_LONGEST_INPUT:
        raise invalid(f"the password is longer than {_BCRYPT_LONGEST_INPUT} bytes")
    sextets = [byte & 0x3F for byte in _stand_in(context, 53)]
    sextets[21] &= 0x30  # the salt and the hash each end in padding bits
    sextets[52] &= 0x3C
    text = "".join(_BCRYPT_ALPHABET[sextet] for sextet in sextets)
    return f"$2a${cost if cost in _BCRYPT_COSTS else 10:02d}${text}"


def rsadecrypt(context: Context, ciphertext: str, key_text: str) -> str:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric import padding, rsa
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    data = base64_bytes(ciphertext)
    unsuitable = invalid("the key must be an RSA private key in PKCS #1 form, with no password")
    if "BEGIN RSA PRIVATE KEY" not in key_text:
        raise unsuitable
    if len(key_text) > _LARGEST_KEY_BITS:  # such a key's PEM text has about 6,400 characters
        raise limit_exceeded(f"an RSA key is larger than {_LARGEST_KEY_BITS:,} bits")
    context.spend(2_000 + 1_000 * (len(key_text) // 800) ** 3)
    try:
        # Proving the factors prime would take far longer than decrypting does.
        key = load_pem_private_key(key_text.encode(), None, unsafe_skip_rsa_key_validation=True)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise unsuitable from None
    if not isinstance(key, rsa.RSAPrivateKey):
        raise unsuitable
    private = key.private_numbers()
    if min(private.p, private.q) < 3 or private.p * private.q != private.public_numbers.n:
        raise unsuitable
    try:
        return utf8(key.decrypt(data, padding.PKCS1v15()))
    except ValueError:
        raise invalid("the key does not decrypt this text") from None


FUNCTIONS = {
    "bcrypt": Function(bcrypt, (STRING,), rest=NUMBER, uses_context=True, inspects=0),
    "rsadecrypt": Function(rsadecrypt, (STRING, STRING), uses_context=True),
    "uuidv4": Function(uuidv4, (), uses_context=True),
    "uuidv5": Function(uuidv5, (STRING, STRING), cost=6, inspects=1),
    **{
        name: Function(partial(_digest, name), (STRING,), inspects=0)
        for name in ("md5", "sha1", "sha256", "sha512")
    },
}
