"""One way to drive every client, so that all are held to the same tests.

A driver takes a Script and gives an Outcome for each of its calls. If the client refuses the
script's settings or a call's token, the driver raises ValueError.
"""

import asyncio
from dataclasses import dataclass, field
from typing import NamedTuple

from meshplan import TLS, AsyncClient, Client, InvalidInputError, ServiceError
from meshplan.v1.diagnostic_pb2 import InvalidInput


class Rpc(NamedTuple):
    method: str
    requests: list
    nomad_token: str | None = None  # for this call alone


class Load(NamedTuple):
    path: str
    options: dict  # as `Client.load_job` takes them


@dataclass
class Script:
    address: str
    calls: list
    timeout: float = 60
    token: str | None = None
    ca: str | None = None
    cert: str | None = None
    key: str | None = None
    allow_plaintext_token: bool = False
    nomad_token: str | None = None


@dataclass
class Outcome:
    replies: list = field(default_factory=list)
    code: str = "OK"  # or a gRPC code's name, or "REFUSED" for a file that may not be read
    invalid: InvalidInput | None = None
    message: str = field(default="", compare=False)  # of a failed call

    def __enter__(self):
        return self

    def __exit__(self, _, error, __):
        if isinstance(error, InvalidInputError):
            self.code = "INVALID_ARGUMENT"
            self.invalid = InvalidInput(diagnostics=error.diagnostics, omitted=error.omitted)
        elif isinstance(error, ServiceError):
            self.code, self.message = error.code, error.message
        elif isinstance(error, PermissionError):
            self.code = "REFUSED"
        return self.code != "OK"


def _connect(kind, script):
    tls = TLS(ca=script.ca, cert=script.cert, key=script.key) if script.ca else None
    return kind(
        script.address,
        timeout=script.timeout,
        token=script.token,
        nomad_token=script.nomad_token,
        tls=tls,
        allow_plaintext_token=script.allow_plaintext_token,
    )


def _start(client, call):
    if isinstance(call, Load):
        return client.load_job(call.path, **call.options)
    if call.nomad_token is not None:
        client = client.with_nomad_token(call.nomad_token)
    return client.call(call.method, call.requests if _streams(call) else call.requests[0])


def _streams(call):
    return isinstance(call, Rpc) and call.method == "PlanFleet"


def python(script):
    outcomes = [Outcome() for _ in script.calls]
    with _connect(Client, script) as client:
        for call, outcome in zip(script.calls, outcomes, strict=True):
            with outcome:
                result = _start(client, call)
                for reply in result if _streams(call) else [result]:
                    outcome.replies.append(reply)
    return outcomes


def python_asyncio(script):
    async def perform(client, call):
        with Outcome() as outcome:
            if _streams(call):
                async for reply in _start(client, call):
                    outcome.replies.append(reply)
            else:
                outcome.replies.append(await _start(client, call))
        return outcome

    async def perform_all():
        async with _connect(AsyncClient, script) as client:
            return [await perform(client, call) for call in script.calls]

    return asyncio.run(perform_all())
