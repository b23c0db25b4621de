"""Keeps the replies that meshplan's own reader gets from a server, and plans from them again."""

from contextlib import suppress

import httpx

from meshplan.v1.input_pb2 import JobFile, JobInput
from meshplan.v1.plan_service_pb2 import PlanUpdateRequest
from meshplan.v1.report_pb2 import RENDER_FORMAT_TEXT, RenderOptions
from meshplan_server.api.live import LiveMethods
from meshplan_server.reader.settings import Settings

_KEPT_HEADERS = ("date", "x-nomad-index")


def _name(request):
    query = request.url.params
    return " ".join((request.url.path, query.get("namespace", "default"), query.get("type", "")))


def _plan(text, address, answer, **fields):
    settings = Settings(environ={}, nomad_address=address, transport=httpx.MockTransport(answer))
    desired = JobInput(file=JobFile(name="job.nomad.hcl", text=text))
    request = PlanUpdateRequest(desired=desired, live={}, **fields)
    return LiveMethods(settings).call("PlanUpdate", request)


def read(lab, text):
    """The replies behind a live plan of this job file."""
    replies = {}

    def answer(request):
        response = network.handle_request(request)
        response.read()
        headers = {
            name: response.headers[name] for name in _KEPT_HEADERS if name in response.headers
        }
        replies[_name(request)] = [response.status_code, headers, response.text]
        return httpx.Response(response.status_code, headers=headers, text=response.text)

    # If the plan fails, the comparison meets the same error, and reports it with the case.
    with httpx.HTTPTransport() as network, suppress(Exception):
        _plan(text, lab.address, answer)
    return replies


def plan_from(replies, text, *, rendered=False):
    """meshplan's live plan of the job file, on the cluster that gave these replies."""

    def answer(request):
        if _name(request) not in replies:
            raise LookupError(f"the reader now asks for {request.url.path}; record the case again")
        status, headers, body = replies[_name(request)]
        return httpx.Response(status, headers=headers, text=body)

    render = RenderOptions(format=RENDER_FORMAT_TEXT, verbose=True) if rendered else None
    return _plan(text, "http://127.0.0.1:4646", answer, render=render)
