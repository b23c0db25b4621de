"""Where Nomad, Consul and Vault are and how to speak to them, as their own commands are told."""

import base64
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import httpx

from meshplan._addresses import is_loopback
from meshplan_server.base import plaintext
from meshplan_server.base.encoding import decoded_text
from meshplan_server.reader.errors import PlaintextError, ReadError
from meshplan_server.reader.settings import Environment, Settings

_TOKEN_VARIABLES = ("NOMAD_TOKEN", "CONSUL_HTTP_TOKEN", "VAULT_TOKEN")
_RENEWAL_SECONDS = 0.05


@dataclass(frozen=True)
class Endpoint:
    product: str
    url: str  # holds no credentials, so it can be shown
    address_variable: str
    token_variable: str
    has_token: bool
    headers: dict[str, str] = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)
    load_tls: Callable[[], ssl.SSLContext]  # it raises ReadError
    server_name: str
    proxy: str = field(default="", repr=False)  # it replaces that of HTTP_PROXY and its relatives

    @property
    def socket(self) -> str | None:
        return self.url.removeprefix("unix://") if self.url.startswith("unix://") else None

    @property
    def is_local(self) -> bool:
        return bool(self.socket) or is_loopback(httpx.URL(self.url).host)


def nomad(settings: Settings) -> Endpoint:
    environ = settings.environ
    token_variable, token = _nomad_token(settings)
    return _endpoint(
        "Nomad",
        settings.nomad_address or environ.get("NOMAD_ADDR") or "http://127.0.0.1:4646",
        settings,
        address_variable="NOMAD_ADDR",
        token_variable=token_variable,
        token=token,
        demands_tls=False,
        verify=not _switch(environ, "NOMAD_SKIP_VERIFY"),
    )


def consul(settings: Settings) -> Endpoint:
    environ = settings.environ
    token_variable, token = _consul_token(environ)
    return _endpoint(
        "Consul",
        settings.consul_address or environ.get("CONSUL_HTTP_ADDR") or "127.0.0.1:8500",
        settings,
        address_variable="CONSUL_HTTP_ADDR",
        token_variable=token_variable,
        token=token,
        demands_tls=_switch(environ, "CONSUL_HTTP_SSL"),
        verify=_switch(environ, "CONSUL_HTTP_SSL_VERIFY", default=True),
    )


def vault(settings: Settings) -> Endpoint:
    """Vault has no default address: it is read only where VAULT_ADDR says."""
    environ = settings.environ
    token_variable, token = _vault_token(settings)
    endpoint = _endpoint(
        "Vault",
        "saved" if settings.replies else environ["VAULT_ADDR"],
        settings,
        address_variable="VAULT_ADDR",
        token_variable=token_variable,
        token=token,
        demands_tls=False,
        verify=not _switch(environ, "VAULT_SKIP_VERIFY"),
    )
    endpoint.headers["X-Vault-Request"] = "true"  # a Vault proxy may insist on it
    if namespace := environ.get("VAULT_NAMESPACE"):
        endpoint.headers["X-Vault-Namespace"] = quote(namespace, errors="replace")
    return replace(
        endpoint, proxy=environ.get("VAULT_PROXY_ADDR") or environ.get("VAULT_HTTP_PROXY", "")
    )


def _switch(environ: Environment, name: str, *, default: bool = False) -> bool:
    """Reads a variable that is true or false, as Nomad and Consul spell those."""
    text = environ.get(name, "").lower()
    if text not in ("", "1", "t", "true", "0", "f", "false"):
        raise ReadError(f"{name} must be true or false")
    return text in ("1", "t", "true") if text else default


def _nomad_token(settings: Settings) -> tuple[str, str]:
    """The name of the token's source, and the token."""
    if settings.callers_token is not None:
        return "x-nomad-token", settings.callers_token
    if settings.nomad_token_file:
        # Nomad renews a workload identity by emptying its file and then writing to it.
        for pause in (0, _RENEWAL_SECONDS):
            time.sleep(pause)
            if token := _token_in(settings.nomad_token_file, "--nomad-token-file"):
                return "--nomad-token-file", token
        raise ReadError("--nomad-token-file is empty")
    return "NOMAD_TOKEN", settings.environ.get("NOMAD_TOKEN", "")


def _consul_token(environ: Environment) -> tuple[str, str]:
    """The variable that gives the token, and the token. As for `consul`, the file comes first."""
    variable = "CONSUL_HTTP_TOKEN_FILE"
    if environ.get(variable) and (token := _token_in(environ[variable], variable)):
        return variable, token
    return "CONSUL_HTTP_TOKEN", environ.get("CONSUL_HTTP_TOKEN", "")


def _vault_token(settings: Settings) -> tuple[str, str]:
    """As for `vault`, the variable comes first, and then the file that `vault login` writes."""
    token, home = settings.environ.get("VAULT_TOKEN", ""), settings.environ.get("HOME")
    if not (token or settings.replies) and home and (file := Path(home, ".vault-token")).is_file():
        return "~/.vault-token", _token_in(str(file), "~/.vault-token")
    return "VAULT_TOKEN", token


def _token_in(path: str, setting: str) -> str:
    try:
        return decoded_text(Path(path).read_bytes()).strip()
    except OSError as error:
        raise ReadError(f"{setting} cannot be read: {error.strerror}") from None


def _endpoint(
    product: str,
    address: str,
    settings: Settings,
    *,
    address_variable: str,
    token_variable: str,
    token: str,
    demands_tls: bool,
    verify: bool,
) -> Endpoint:
    """Raises PlaintextError if a token or a login would leave this machine without TLS."""
    environ, prefix, token = settings.environ, product.upper(), token.strip()
    if not (token.isascii() and token.isprintable()):
        raise ReadError(f"{token_variable} holds a character that no token has")
    url, login = _split(address if "://" in address else f"http://{address}")
    if not url:
        raise ReadError(
            f"{product}'s address ({_where_set(address_variable)}) must look like"
            " http://HOST:PORT, https://HOST:PORT or unix:///PATH"
        )
    if demands_tls and url.startswith("http:"):
        url = f"https:{url.removeprefix('http:')}"
    headers = {f"X-{product}-Token": token} if token else {}
    # A job in Nomad may hold the token for Consul, and a service in Consul that for Nomad.
    secrets = [token, *(environ.get(name, "").strip() for name in _TOKEN_VARIABLES)]
    if login := login or environ.get(f"{prefix}_HTTP_AUTH", ""):
        user, _, password = login.partition(":")
        encoded = base64.b64encode(f"{user}:{password}".encode(errors="replace")).decode()
        headers["Authorization"] = f"Basic {encoded}"
        secrets += [encoded, password]
    uses_tls = url.startswith("https:")
    endpoint = Endpoint(
        product=product,
        url=url,
        address_variable=address_variable,
        token_variable=token_variable,
        has_token=bool(token),
        headers=headers,
        secrets=tuple(filter(None, secrets)),
        load_tls=partial(_tls, prefix, environ, verify) if uses_tls else _unused_tls,
        server_name=environ.get(f"{prefix}_TLS_SERVER_NAME", ""),
    )
    is_safe = uses_tls or endpoint.is_local or settings.replies
    is_allowed = settings.allow_plaintext_token or _switch(environ, plaintext.VARIABLE)
    if headers and not (is_safe or is_allowed):
        credential = f"the token in {token_variable}" if token else "the login"
        fix = f"give an https:// address in {_where_set(address_variable)}"
        raise PlaintextError(plaintext.refusal(credential, f"{product} at {url}", fix))
    return endpoint


def _where_set(address_variable: str) -> str:
    return (
        address_variable if address_variable == "VAULT_ADDR" else f"{address_variable} or its flag"
    )


def _split(address: str) -> tuple[str, str]:
    """The address without its login, and the login. Both are empty if it is no address."""
    try:
        parts = urlsplit(address)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        if usable:
            httpx.URL(address)  # it is httpx that connects, so it too must accept the address
    except (ValueError, httpx.InvalidURL):
        return "", ""
    if not address.isprintable() or parts.query or parts.fragment:
        return "", ""
    if parts.scheme == "unix" and parts.path:
        return address, ""
    if not usable:
        return "", ""
    login, _, host = parts.netloc.rpartition("@")
    return f"{parts.scheme}://{host}{parts.path.rstrip('/')}", unquote(login)


def _unused_tls() -> ssl.SSLContext:
    """Without one, httpx would load the system's authorities, which takes longer than a plan."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _tls(prefix: str, environ: Environment, verify: bool) -> ssl.SSLContext:
    file, text, folder, certificate, key = (
        environ.get(f"{prefix}_{name}")
        for name in ("CACERT", "CACERT_BYTES", "CAPATH", "CLIENT_CERT", "CLIENT_KEY")
    )
    try:
        # OpenSSL wants a folder's files named by their hashes, where Go reads them all.
        in_folder = sorted(Path(folder).iterdir()) if folder and not (file or text) else []
        authorities = [file] if file else [str(path) for path in in_folder if path.is_file()]
        if file or text or folder:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        else:
            context = ssl.create_default_context()
        for authority in authorities:
            context.load_verify_locations(authority)
        if text and not file:
            context.load_verify_locations(cadata=text.encode("ascii", "ignore").decode())
    except OSError as error:
        name = f"{prefix}_{'CACERT' if file else 'CACERT_BYTES' if text else 'CAPATH'}"
        raise ReadError(f"{name} cannot be used: {error.strerror}") from None
    # Go trusts an intermediate authority that it is given, and makes none of the strict checks
    # that Python turns on from 3.13.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if bool(certificate) != bool(key):
        raise ReadError(f"{prefix}_CLIENT_CERT and {prefix}_CLIENT_KEY must be set together")
    if certificate:
        try:
            context.load_cert_chain(certificate, key, password="")
        except OSError as error:
            names = f"{prefix}_CLIENT_CERT and {prefix}_CLIENT_KEY"
            raise ReadError(f"{names} cannot be used: {error.strerror}") from None
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
