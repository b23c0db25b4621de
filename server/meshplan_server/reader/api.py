"""GET requests to Nomad, Consul or Vault, with timeouts, retries and plain errors."""

import io
import ssl
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Generic, NamedTuple, Self, TypeVar
from urllib.parse import quote, urlencode

import httpx
import msgspec

from meshplan.v1.unread_pb2 import UNREAD_CAUSE_REFUSED
from meshplan_server.base.cancellation import stop_if_cancelled
from meshplan_server.base.text import MASK
from meshplan_server.cluster.decoding import problem_in
from meshplan_server.cluster.requests import Request
from meshplan_server.cluster.shapes import DECODING_ERRORS
from meshplan_server.reader import saved
from meshplan_server.reader.connections import Connections
from meshplan_server.reader.endpoints import Endpoint
from meshplan_server.reader.errors import NotFoundError, ReadError, UnreachableError, UnreadError
from meshplan_server.reader.phrases import REFUSALS, Phrase, known_phrases_of
from meshplan_server.reader.settings import Settings

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

PAUSES = (0.2, 0.6)  # in seconds, before the second attempt and the third
_WORTH_RETRYING = (429, 500, 502, 503, 504)
_AT_ONCE = 8
_LONGEST_QUOTE = 200


class Reply(NamedTuple, Generic[_Result]):
    value: _Result
    response: httpx.Response


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def index_of(response: httpx.Response) -> int:
    """The index of the last write that one of Nomad's replies rests on, or 0 if it gives none."""
    text = response.headers.get("X-Nomad-Index", "")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 20 else 0


class Api:
    """One reading of Nomad, Consul or Vault, with one token, or their saved replies."""

    def __init__(self, endpoint: Endpoint, settings: Settings) -> None:
        self.endpoint, self.settings = endpoint, settings
        self.is_replaying = bool(settings.replies)
        self._where = f"{endpoint.product} at {endpoint.url}"
        self._source: saved.Replies | httpx.Client
        self._saver: saved.Saver | None = None
        # Once the source has stopped answering, no later request waits for it again.
        self._silence: httpx.RequestError | None = None
        self._connections = settings.connections or Connections()
        self._address = "http://localhost" if endpoint.socket else endpoint.url.rstrip("/")
        self._extensions = {"sni_hostname": endpoint.server_name} if endpoint.server_name else {}
        self._indexes = {0}
        if settings.replies:
            self._where = f"{endpoint.product}, as saved in {settings.replies},"
            self._source = saved.Replies(Path(settings.replies), endpoint.product)
            return
        if settings.save_replies:
            self._saver = saved.Saver(Path(settings.save_replies), endpoint, settings.warn)
        pool = self._connections.to(endpoint)
        self._source = httpx.Client(
            transport=settings.transport or pool,
            headers={"User-Agent": "meshplan", **endpoint.headers},
            timeout=settings.timeout,
            follow_redirects=False,  # the token would go with the request
            trust_env=False,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self.settings.connections:
            self._connections.close()

    @property
    def index(self) -> int:
        """The highest index among the replies so far."""
        return max(self._indexes.copy())

    def get(self, request: Request[_Result], name: str = "", **query: str) -> Reply[_Result]:
        """Raises UnreadError. Only here is a reply saved, and only what its shape names."""
        stop_if_cancelled()
        steps = name.split("/") if request.is_named_by_a_path else [name]
        path = request.path.format("/".join(map(_segment, steps)))
        query = {key: value for key, value in {**request.query, **query}.items() if value}
        # Nomad takes several times as long to compress one item as to send it.
        is_short = name or "per_page" in query
        encoding = "identity" if is_short and self.endpoint.product == "Nomad" else "gzip"
        try:
            response = self._answer(path, query, encoding)
        except httpx.RequestError as error:
            self._connections.forget(self.endpoint)
            failure = self._no_answer(path, error)
            if self._saver:
                self._saver.save_failure(path, query, failure)
            raise failure from None
        kept = b""  # a replay fails to decode this, as this read does if it stays empty
        try:
            if response.status_code != httpx.codes.OK:
                kept = known_phrases_of(" ".join(response.text.split())).encode()
                raise self._bad_status(path, response, request.right)
            value = request.shape.decode(response.content)
            kept = request.shape.kept(response.content) if self._saver else b""
        except DECODING_ERRORS as error:
            raise self._unexpected(path, error) from None
        finally:
            if self._saver:
                self._saver.save(path, query, response, kept)
        self._indexes.add(index_of(response))
        return Reply(value, response)

    def stream(self, request: Request[_Result], region: str, timeout: float) -> Iterator[bytes]:
        """Yields a reply that does not end, piece by piece. Raises UnreadError when it breaks."""
        assert isinstance(self._source, httpx.Client)
        query = {**request.query, "region": region} if region else request.query
        url = f"{self._address}{request.path}&{urlencode(query)}"
        headers = {"Accept-Encoding": "identity"}  # a compressor would hold the events back
        try:
            with self._source.stream(
                "GET", url, headers=headers, timeout=timeout, extensions=self._extensions
            ) as response:
                if response.status_code == httpx.codes.OK:
                    yield from response.iter_bytes()
        except httpx.RequestError as error:
            raise self._no_answer(request.path, error) from None

    def decoded(self, request: Request[_Result], text: bytes) -> _Result:
        """One message of a stream. Raises UnreadError."""
        try:
            return request.shape.decode(text)
        except DECODING_ERRORS as error:
            raise self._unexpected(request.path, error) from None

    def each(
        self, what: str, read: Callable[[_Item], _Result], items: Sequence[_Item]
    ) -> list[_Result]:
        """Reads several items at once, and returns the results in order."""
        results: list[_Result] = []
        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            in_turn = self.is_replaying or len(items) < 2
            for result in (map if in_turn else pool.map)(read, items):
                stop_if_cancelled()
                results.append(result)
                self.settings.show_progress(f"reading {what}: {len(results)} of {len(items)}")
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return results

    def _answer(self, path: str, query: Mapping[str, str], encoding: str) -> httpx.Response:
        if isinstance(self._source, saved.Replies):
            return self._source.answer(path, query)
        if self._silence:
            raise self._silence
        url, pauses = self._address + path, list(PAUSES)
        url += f"?{urlencode(query, errors='replace')}" if query else ""
        headers = {"Accept-Encoding": encoding}
        while True:
            try:
                response = self._fetch(self._source, url, headers)
                if not (pauses and _is_worth_retrying(response)):
                    return response
            except (httpx.InvalidURL, UnicodeError):
                raise ReadError(f"{self._where} cannot be asked: the URL is not valid") from None
            except httpx.RequestError as error:
                if not pauses or _is_about_tls(error):
                    if isinstance(error, httpx.ConnectError | httpx.TimeoutException):
                        self._silence = error
                    raise
            time.sleep(pauses.pop(0))

    def _fetch(self, client: httpx.Client, url: str, headers: Mapping[str, str]) -> httpx.Response:
        """As `client.get`, which would hold a list of 100 MB twice: in pieces, and joined."""
        body = io.BytesIO()
        with client.stream("GET", url, headers=headers, extensions=self._extensions) as response:
            body.writelines(response.iter_bytes())
        response.headers.pop("Content-Encoding", None)
        return httpx.Response(
            response.status_code, headers=response.headers, content=body.getvalue()
        )

    def _bad_status(self, path: str, response: httpx.Response, right: str) -> UnreadError:
        status, answer, endpoint = (
            response.status_code,
            self._quotable(response.text),
            self.endpoint,
        )
        said = f"({status}: {answer})" if answer else f"({status})"
        if _is_refusal(response):
            variable, right = endpoint.token_variable, right or "a policy"
            advice = f"set {variable} to a token that has {right}"
            if endpoint.has_token:
                advice = f"the token in {variable} must be valid and have {right}"
            detail = f"{self._where} refused GET {path} {said}"
            return UnreadError(detail, UNREAD_CAUSE_REFUSED, advice=advice, answer=answer)
        if status == httpx.codes.NOT_FOUND:
            advice = f"is {endpoint.address_variable} the address of its HTTP API?"
            return NotFoundError(
                f"{self._where} has no {path} {said}", advice=advice, answer=answer
            )
        return UnreadError(f"{self._where} failed to answer GET {path} {said}", answer=answer)

    def _unexpected(self, path: str, error: Exception) -> UnreadError:
        problem = self._quotable(problem_in("reply", error))
        return UnreadError(
            f"{self._where} answered GET {path} with something unexpected: {problem}"
        )

    def _no_answer(self, path: str, error: httpx.RequestError) -> UnreadError:
        where, prefix = self._where, self.endpoint.product.upper()
        cause = self._quotable(str(error))
        if isinstance(error, httpx.ReadTimeout):
            limit = f"{self.settings.timeout:g} s; --read-timeout allows more"
            return UnreadError(f"{where} did not answer GET {path} within {limit}")
        if _is_about_tls(error):
            return UnreadError(
                f"no TLS connection to {where} ({cause}); check {prefix}_CACERT,"
                f" {prefix}_TLS_SERVER_NAME and {prefix}_CLIENT_CERT"
            )
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
            kind = UnreachableError if isinstance(error, httpx.ConnectError) else UnreadError
            variable = self.endpoint.address_variable
            return kind(f"no connection to {where} ({cause}); check {variable}")
        return UnreadError(f"{where} gave no whole answer to GET {path} ({cause})")

    def _quotable(self, text: str) -> str:
        for secret in self.endpoint.secrets:
            text = text.replace(secret, MASK)
        return " ".join(text[:_LONGEST_QUOTE].split())


def _segment(name: str) -> str:
    """A name as one step of a path."""
    escaped = quote(name, safe="", errors="replace")
    return escaped.replace(".", "%2E") if name in (".", "..") else escaped


def _is_worth_retrying(response: httpx.Response) -> bool:
    """Nomad and Consul also answer 500 to what they will never do, and then say so."""
    if response.status_code not in _WORTH_RETRYING:
        return False
    return not any(phrase in response.text for phrase in Phrase)


def _is_refusal(response: httpx.Response) -> bool:
    # Nomad answers 500 to a refusal that another server passed on, and 404 for an unknown token.
    if response.status_code in (httpx.codes.INTERNAL_SERVER_ERROR, httpx.codes.NOT_FOUND):
        return any(refusal in response.text for refusal in REFUSALS)
    return response.status_code in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN)


def _is_about_tls(error: BaseException | None) -> bool:
    while error and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    return error is not None
