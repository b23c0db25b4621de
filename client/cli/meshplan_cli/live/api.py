"""GET requests to Nomad's or Consul's HTTP API, with timeouts, retries and plain errors."""

import argparse
import ssl
import time
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Self, TypeVar
from urllib.parse import quote, urlencode

import httpx
import msgspec
from pydantic import ValidationError

from meshplan_cli.exits import UsageError
from meshplan_cli.live import saved
from meshplan_cli.live.phrases import REFUSALS, known_phrases_of
from meshplan_cli.live.settings import Endpoint
from meshplan_cli.progress import Progress
from meshplan_server.api.nomad_replies import Shape, first_problem
from meshplan_server.api.wording import MASK

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_PAUSES = (0.2, 0.6)  # before the second attempt and the third
_WORTH_RETRYING = (429, 500, 502, 503, 504)
_AT_ONCE = 8
_LONGEST_QUOTE = 200


class UnavailableError(UsageError):
    """This one thing cannot be had, although the API answers."""

    def __init__(self, message: str, answer: str = "") -> None:
        super().__init__(message)
        self.answer = answer


class UnreachableError(UsageError):
    """Nothing listens at the address."""


class RefusedError(UnavailableError):
    pass


class NotFoundError(UnavailableError):
    pass


class UnsavedError(UnavailableError):
    """The saved replies do not have it."""


def segment(name: str) -> str:
    """A name as one step of a path."""
    escaped = quote(name, safe="", errors="replace")
    return escaped.replace(".", "%2E") if name in (".", "..") else escaped


class Api:
    def __init__(
        self,
        endpoint: Endpoint,
        args: argparse.Namespace,
        progress: Progress,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        self.endpoint, self.progress, self._timeout = endpoint, progress, args.read_timeout
        self.is_replaying = bool(args.replies)
        self._where = f"{endpoint.product} at {endpoint.url}"
        self._source: saved.Replies | httpx.BaseTransport
        self._saver: saved.Saver | None = None
        if args.replies:
            self._where = f"{endpoint.product}, as saved in {args.replies},"
            self._source = saved.Replies(Path(args.replies, endpoint.product.lower()))
            return
        endpoint.refuse_plaintext(args)
        self._source = transport or httpx.HTTPTransport(
            verify=endpoint.tls, uds=endpoint.socket, proxy=_proxy(endpoint)
        )
        if args.save_replies:
            folder = Path(args.save_replies, endpoint.product.lower())
            self._saver = saved.Saver(folder, endpoint)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if isinstance(self._source, httpx.BaseTransport):
            self._source.close()

    def get(self, path: str, query: Mapping[str, str], needs: str) -> httpx.Response:
        """`needs` names what a token must be granted, for the message if it is refused."""
        query = {name: value for name, value in query.items() if value}
        response = self._answer(path, query)
        response.extensions |= {"path": path, "query": query}
        if (status := response.status_code) == httpx.codes.OK:
            return response
        answer = self._quotable(response.text)
        self._save(response, known_phrases_of(" ".join(response.text.split())).encode())
        said = f"({status}: {answer})" if answer else f"({status})"
        if _is_refusal(response):
            variable = self.endpoint.token_variable
            advice = (
                f"the token in {variable} must be valid and have {needs}"
                if self.endpoint.has_token
                else f"set {variable} to a token that has {needs}"
            )
            raise RefusedError(f"{self._where} refused GET {path} {said}; {advice}", answer)
        if status == httpx.codes.NOT_FOUND:
            advice = f"is {self.endpoint.address_variable} the address of its HTTP API?"
            raise NotFoundError(f"{self._where} has no {path} {said}; {advice}", answer)
        raise UnavailableError(f"{self._where} failed to answer GET {path} {said}", answer)

    def decode(self, response: httpx.Response, shape: Shape[_Result]) -> _Result:
        """A reply is saved only here, so none is saved without a shape that says what is read."""
        try:
            value = shape.decode(response.content)
            if self._saver:
                self._save(response, shape.kept(response.content))
            return value
        except ValidationError as error:
            problem = first_problem(error, "reply")
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            problem = str(error)  # it names types and places, and quotes no value
        self._save(response, b"")  # which a replay fails to decode too
        raise UsageError(
            f"{self._where} answered GET {response.extensions['path']} with something unexpected:"
            f" {self._quotable(problem)}"
        )

    def each(
        self, what: str, read: Callable[[_Item], _Result], items: Sequence[_Item]
    ) -> list[_Result]:
        """Reads several at once, and returns the results in order."""
        results: list[_Result] = []
        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            for result in (map if self.is_replaying else pool.map)(read, items):
                results.append(result)
                self.progress.show(f"reading {what}: {len(results)} of {len(items)}")
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return results

    def _save(self, response: httpx.Response, body: bytes) -> None:
        if self._saver:
            asked = response.extensions
            self._saver.save(asked["path"], asked["query"], response, body)

    def _answer(self, path: str, query: Mapping[str, str]) -> httpx.Response:
        pauses = [] if self.is_replaying else list(_PAUSES)
        while True:
            try:
                response = self._ask(path, query)
            except saved.NotSavedError as error:
                raise UnsavedError(f"no reply to GET {path} is saved as {error}") from None
            except (httpx.InvalidURL, UnicodeError):
                raise UsageError(f"{self._where} cannot be asked: the URL is not valid") from None
            except httpx.RequestError as error:
                if not pauses or _is_about_tls(error):
                    is_absent = isinstance(error, httpx.ConnectError) and not _is_about_tls(error)
                    kind = UnreachableError if is_absent else UsageError
                    raise kind(self._no_answer(path, error)) from None
            else:
                if not pauses or response.status_code not in _WORTH_RETRYING:
                    return response
                if _is_refusal(response):
                    return response
            time.sleep(pauses.pop(0))

    def _ask(self, path: str, query: Mapping[str, str]) -> httpx.Response:
        """Without httpx's client, which doubles the cost of the request for each node.

        So no redirect is followed either, and none must be: the token would go with it.
        """
        if isinstance(self._source, saved.Replies):
            return self._source.answer(path, query)
        endpoint = self.endpoint
        base = "http://localhost" if endpoint.socket else endpoint.url.rstrip("/")
        url = base + path + f"?{urlencode(query, errors='replace')}" * bool(query)
        extensions: dict[str, object] = {"timeout": httpx.Timeout(self._timeout).as_dict()}
        extensions |= {"sni_hostname": endpoint.server_name} if endpoint.server_name else {}
        # Nomad takes several times as long to compress a short reply as to send it.
        is_long = "per_page" in query or endpoint.product != "Nomad"
        headers = {"User-Agent": "meshplan", "Accept-Encoding": "gzip" if is_long else "identity"}
        headers |= endpoint.headers
        request = httpx.Request("GET", url, headers=headers, extensions=extensions)
        with closing(self._source.handle_request(request)) as response:
            response.read()
        return response

    def _no_answer(self, path: str, error: httpx.RequestError) -> str:
        cause, prefix = self._quotable(str(error)), self.endpoint.product.upper()
        if isinstance(error, httpx.ReadTimeout):
            return (
                f"{self._where} did not answer GET {path} within {self._timeout:g} s;"
                " --read-timeout allows more"
            )
        if _is_about_tls(error):
            return (
                f"no TLS connection to {self._where} ({cause}); check {prefix}_CACERT,"
                f" {prefix}_TLS_SERVER_NAME and {prefix}_CLIENT_CERT"
            )
        return f"no connection to {self._where} ({cause}); check {self.endpoint.address_variable}"

    def _quotable(self, text: str) -> str:
        for secret in self.endpoint.secrets:
            text = text.replace(secret, MASK)
        return " ".join(text[:_LONGEST_QUOTE].split())


def _is_refusal(response: httpx.Response) -> bool:
    if response.status_code == httpx.codes.INTERNAL_SERVER_ERROR:
        # Nomad answers 500 to a refusal that another server passed on to it.
        return any(refusal in response.text for refusal in REFUSALS)
    return response.status_code in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN)


def _is_about_tls(error: BaseException | None) -> bool:
    while error and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    return error is not None


def _proxy(endpoint: Endpoint) -> str | None:
    """HTTP_PROXY and its relatives apply, but as in Go never to this machine."""
    if endpoint.is_local:
        return None
    url = httpx.URL(endpoint.url)
    if urllib.request.proxy_bypass(url.host):
        return None
    proxy = urllib.request.getproxies().get(url.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
