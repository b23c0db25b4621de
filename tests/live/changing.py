"""A stand-in Nomad that is written to while a server follows it: it has indexes and events."""

import json
import os
import queue

import httpx

from meshplan._methods import Methods
from meshplan_server.api.served import Caller, ServedCluster
from meshplan_server.reader.settings import Settings
from tests.fit.clusters import node
from tests.live.cluster import NOMAD_TOKEN, json_reply, refusal
from tests.live.site import Site

JOBS, NODES, LOAD, EVENTS = "/v1/jobs", "/v1/nodes", "/v1/allocations", "/v1/event/stream"
MANAGER, NARROW = "management-token", "narrow-token"


class ChangingSite(Site):
    """With `secure()`, the server's token and MANAGER see all, and NARROW only "default"."""

    def __init__(self, monkeypatch):
        super().__init__(monkeypatch)
        self.index, self.tables = 10, dict.fromkeys((JOBS, NODES, LOAD), 10)
        self.streams, self.tokens, self.is_down = [], None, False
        self.nomad[EVENTS] = self._subscribe
        for number in range(2):
            self.set_node(number)

    def secure(self):
        self.tokens = {NOMAD_TOKEN, MANAGER, NARROW}
        self.grant(default=["read-job", "list-jobs"])

    def written(self, table):
        self.index += 1
        self.tables[table] = self.index
        return self.index

    def run(self, text, memory=256, **fields):
        before = len(self.load)
        index = self.written(JOBS)
        job = super().run(text, memory, JobModifyIndex=index, **fields)
        versions = (one["CreateIndex"] for one in self.jobs[:-1] if one["ID"] == job["ID"])
        job["CreateIndex"] = next(versions, index)
        for placed in [*self.load[before:], *self.nomad[f"/v1/job/{job['ID']}/allocations"]]:
            placed |= {"ID": f"{placed['ID']}-{index}", "CreateIndex": index}
        self.jobs[:] = [one for one in self.jobs if one["ID"] != job["ID"] or one is job]
        self.publish(self.load[before:])
        return job

    def purge(self, name):
        """As in Nomad, the write has an event, but none for the allocations that it deletes."""
        self.jobs[:] = [one for one in self.jobs if one["ID"] != name]
        self.load[:] = [one for one in self.load if one["JobID"] != name]
        del self.nomad[f"/v1/job/{name}"]
        self.nomad[f"/v1/job/{name}/allocations"] = []
        self.written(JOBS)
        self.publish([])

    def end(self, allocation, with_event=True):
        self.load.remove(allocation)
        own = self.nomad[f"/v1/job/{allocation['JobID']}/allocations"]
        own[:] = [one for one in own if one["ID"] != allocation["ID"]]
        if with_event:
            self.publish([allocation | {"ClientStatus": "complete"}])
        else:
            self.written(LOAD)

    def set_node(self, number, **fields):
        whole = node(number, ModifyIndex=self.written(NODES), **fields)
        stub = {key: whole[key] for key in ("ID", "Datacenter", "ModifyIndex")}
        self.nomad[NODES] = [*(one for one in self.nomad[NODES] if one["ID"] != stub["ID"]), stub]
        self.nomad[NODES].sort(key=lambda one: one["ID"])
        self.nomad[f"/v1/node/{stub['ID']}"] = whole

    def publish(self, allocations):
        """As in Nomad, an allocation in an event does not tell its job's version."""
        events = [{"Payload": {"Allocation": one | {"JobVersion": None}}} for one in allocations]
        line = json.dumps({"Index": self.written(LOAD), "Events": events})
        for stream in self.streams:
            stream.put(f"{line}\n".encode())

    def end_streams(self):
        while self.streams:
            self.streams.pop().put(None)

    def read_whole(self):
        """The whole lists and the single items that were read since the last time it was asked."""
        asked, self.requests = self.requests, []
        return {
            one.url.path
            for one in asked
            if "per_page" not in one.url.params
            and (one.url.path in self.tables or one.url.path.startswith(("/v1/node/", "/v1/job/")))
        }

    def _subscribe(self, _):
        self.streams.append(stream := queue.SimpleQueue())
        stream.put(b"{}\n")
        return httpx.Response(200, content=iter(stream.get, None))

    def _answer(self, request):
        if self.is_down:
            raise httpx.ConnectError("connection refused")
        path, token = request.url.path, request.headers.get("X-Nomad-Token")
        if self.tokens is not None and request.url.host == "nomad":
            if token not in self.tokens:
                return httpx.Response(403, text="ACL token not found")
            if path == "/v1/acl/token/self":
                kind = "client" if token == NARROW else "management"
                return json_reply({"AccessorID": f"of-{kind}", "Type": kind})
            if token == NARROW and request.url.params.get("namespace") == "team":
                return refusal(request)
        response = super()._answer(request)
        if path not in self.tables or response.status_code != httpx.codes.OK:
            return response
        seen = [one for one in response.json() if token != NARROW or one.get("Namespace") != "team"]
        return json_reply(seen, {"X-Nomad-Index": str(self.tables[path])})


class Served(Methods):
    """A client's methods on a ServedCluster of this environment, with no network between them."""

    def __init__(self, cluster=None, nomad_token=None, **settings):
        given = Settings(environ=dict(os.environ), **settings)
        self.cluster, self._caller = (
            cluster or ServedCluster(given, lambda: None),
            Caller(nomad_token),
        )
        if not cluster:
            self.cluster.start()

    def with_nomad_token(self, token):
        return Served(self.cluster, token)

    def call(self, method, request, *, timeout=None):
        return self.cluster.call(method, request, self._caller)

    def close(self):
        self.cluster.close()
