"""Runs `meshplan serve --live` beside a lab, and asks it and a fresh read the same question."""

import base64
import copy
import json
import os
import re
import signal
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from meshplan import Client, InvalidInputError, Planner, ServiceError
from meshplan.v1.audit_pb2 import AuditRegistrationsRequest
from meshplan.v1.diagnostic_pb2 import InvalidInput
from meshplan.v1.job_pb2 import Job
from meshplan.v1.plan_service_pb2 import PlanFleetRequest, PlanUpdateRequest
from tests.rpc.posting import as_json, post
from tests.rpc.running import ServerProcess, health, new_channel
from tests.support import job_input

_TEXT = {"format": "RENDER_FORMAT_TEXT"}
_LONGEST_CALL_SECONDS = 600  # a benchmark's audit takes minutes on a busy machine
_PRIVATE = {"cluster_is_private": True}


class Question(NamedTuple):
    method: str
    requests: list[Any]  # only a fleet has more than one

    @property
    def is_stream(self):
        return self.method == "PlanFleet"

    def having(self, **options):
        """The same question with more options, such as show_secrets=True."""
        requests = copy.deepcopy(self.requests)
        holder = requests[0].options if self.is_stream else requests[0]
        holder.MergeFrom(type(holder)(**options))
        return self._replace(requests=requests)


def plan_of(text):
    request = PlanUpdateRequest(desired=job_input(text), live={}, render=_TEXT)
    return Question("PlanUpdate", [request])


def stop_of(job_id, namespace="default"):
    current = job_input(Job(id=job_id, namespace=namespace))
    return Question("PlanUpdate", [PlanUpdateRequest(current=current, live={}, render=_TEXT)])


def fleet_of(*texts):
    files = (job_input(text, f"{number}.nomad.hcl") for number, text in enumerate(texts))
    options = PlanFleetRequest(options={"live": {}, "render": _TEXT})
    return Question("PlanFleet", [options, *(PlanFleetRequest(file={"desired": f}) for f in files)])


def audit_of(**scope):
    request = AuditRegistrationsRequest(live={"confirm_after": {}, **scope}, render=_TEXT)
    return Question("AuditRegistrations", [request])


class Answer(NamedTuple):
    status: str  # gRPC's name for it
    content: Any  # as JSON: the replies, or the diagnostics, or the message of a failure
    index: int = 0  # it is taken out of the replies
    remark: str = ""  # the message that comes with diagnostics

    @property
    def conclusion(self):
        """Such as "PASS", or the status of a call that failed."""
        if self.status != "OK":
            return self.status
        return self.content["conclusion"].removeprefix("CONCLUSION_")

    @property
    def text(self):
        """The status and the content, in lines by which two answers can be compared."""
        return json.dumps([self.status, self.content], indent=1, sort_keys=True)


def _answered(replies):
    """A fleet's replies are joined, since it is open how they are cut into messages."""
    whole = {}
    for reply in replies:
        for name, value in reply.items():
            whole[name] = whole.get(name, []) + value if isinstance(value, list) else value
    return Answer("OK", whole, int(whole.get("summary", whole).pop("cluster_index", 0)))


def _invalid(diagnostics, remark):
    return Answer("INVALID_ARGUMENT", list(map(as_json, diagnostics)), remark=remark)


def _answer_of(planner, question):
    try:
        if question.is_stream:
            replies = planner.call(question.method, question.requests)
        else:
            replies = [planner.call(question.method, *question.requests)]
        return _answered(map(as_json, replies))
    except InvalidInputError as error:
        return _invalid(error.diagnostics, repr(error.__cause__))
    except ServiceError as error:
        return Answer(error.code, error.message)


def _failed_over_http(error):
    for detail in error.get("details", ()):
        invalid = InvalidInput.FromString(base64.b64decode(detail["value"] + "=="))
        return _invalid(invalid.diagnostics, error["message"])
    return Answer(error["code"].upper(), error["message"])


class Usage(NamedTuple):
    mebibytes: int
    peak_mebibytes: int
    threads: int
    open_files: int


class LiveServer(ServerProcess):
    """One worker with default settings. `variables` name the cluster, and `token` is its own."""

    def __init__(self, *flags, token="", **variables):
        self._variables, self._folder = variables, tempfile.TemporaryDirectory()
        self.token_file = Path(self._folder.name, "token")
        self.replace_token(token)
        flags += ("--http-listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0")
        if token:
            flags += (f"--nomad-token-file={self.token_file}",)
        super().__init__("--live", *flags, **variables)
        self.client = Client(self.address, retries=0, timeout=_LONGEST_CALL_SECONDS)

    def __exit__(self, *_):
        self.client.close()
        super().__exit__()
        self._folder.cleanup()

    def replace_token(self, token):
        """In one step, as Nomad renews the file of a workload identity."""
        (new := self.token_file.with_suffix(".new")).write_text(token)
        new.replace(self.token_file)

    def ask(self, question, token=None):
        """Over gRPC, with a caller's Nomad token or with none."""
        return _answer_of(self.client.with_nomad_token(token) if token else self.client, question)

    def post(self, question, token=None):
        """The same over HTTP, in JSON."""
        requests = list(map(as_json, question.requests))
        body = requests if question.is_stream else requests[0]
        reply = post(self, question.method, body, x_nomad_token=token)
        return _answered([reply.json]) if reply.status == 200 else _failed_over_http(reply.json)

    def read_afresh(self, question, token=None):
        """The answer of a planner in this process, which keeps nothing between calls.

        With no caller's token it keeps the cluster private, as the server does.
        """
        if not token:
            token, question = self.token_file.read_text(), question.having(masking=_PRIVATE)
        variables = self._variables | {"NOMAD_TOKEN": token}
        with mock.patch.dict(os.environ, variables), Planner(live=True) as planner:
            return _answer_of(planner, question)

    def health(self, service=""):
        with new_channel(self.address) as channel:
            return health(channel, service)

    @property
    def worker(self):
        """The ID of the process that answers."""
        pid = self.process.pid
        return int(Path(f"/proc/{pid}/task/{pid}/children").read_text() or pid)

    def usage(self):
        status = Path(f"/proc/{self.worker}/status").read_text()
        numbers = {name: int(value) for name, value in re.findall(r"(\w+):\s+(\d+)", status)}
        files = len(os.listdir(f"/proc/{self.worker}/fd"))
        return Usage(numbers["VmRSS"] >> 10, numbers["VmHWM"] >> 10, numbers["Threads"], files)


@contextmanager
def paused(pid):
    """Holds a process still, as the pause of a virtual machine does."""
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)
