"""On a real client: what an edit to a Nomad service needs is the least that makes it take effect.

The tasks only sleep. The test listens on their ports, and so sees each check's requests.
"""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from meshplan.v1.plan_pb2 import ACTION_IN_PLACE, ACTION_REPLACE, ACTION_RESTART
from tests.lab import tools
from tests.lab.mesh_lab import MeshLab
from tests.lab.polling import wait_for
from tests.plan.nomad_checks import REQUESTS, SHADOWED, WATCHES

MARKER = "marker"


@pytest.fixture(scope="module")
def lab():
    with MeshLab(tools.NOMAD, tools.CNI_PLUGINS) as running:
        yield running


class Application(contextlib.ExitStack):
    """Runs a job, and answers on the ports of its one allocation."""

    def __init__(self, lab, text):
        super().__init__()
        self.lab, self.status, self.requests = lab, 200, []
        self.version = 0
        job = self._marked(text)
        self.job_id = job["ID"]
        lab.run(job)
        self.callback(lab.api, "DELETE", f"/v1/job/{self.job_id}?purge=true")
        [allocation] = lab.allocations(self.job_id)
        self.id = allocation["ID"]
        for port in allocation["AllocatedResources"]["Shared"]["Ports"]:
            self._listen(port["Label"], port["Value"])
        # Until now nothing answered, so check_restart may be restarting the task. An update that
        # arrives meanwhile takes effect with that restart, and would pass for one made in place.
        self.next_requests(3)
        wait_for("the task", lambda: self._task()["State"] == "running", 60)

    def _marked(self, text):
        """With a further service, whose tag tells which version the client has."""
        job = self.lab.parse(text)
        [group] = job["TaskGroups"]
        marker = {"Name": MARKER, "Provider": "nomad", "Tags": [str(self.version)]}
        group["Services"] = [*(group["Services"] or ()), marker]
        return job

    def _tags(self):
        services = self.lab.api("GET", f"/v1/allocation/{self.id}/services")
        return {one["ServiceName"]: one["Tags"] for one in services}

    def _listen(self, label, port):
        application = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = b""
                while self.headers["Transfer-Encoding"] and (
                    size := int(self.rfile.readline(), 16)
                ):
                    body += self.rfile.read(size + 2)
                host = self.connection.getsockname()[0]
                application.requests.append((label, host, self.headers["X-Key"], body))
                self.send_response(application.status)
                self.end_headers()

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("", port), Handler)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        self.callback(server.server_close)
        self.callback(server.shutdown)

    def _allocation(self):
        return self.lab.api("GET", f"/v1/allocation/{self.id}")

    def _task(self):
        return self._allocation()["TaskStates"]["app"]

    def update(self, text):
        self.version += 1
        self.lab.run(self._marked(text))
        assert self._allocation()["Job"]["Version"] == self.version
        wait_for("the update", lambda: self._tags().get(MARKER) == [str(self.version)], 60)
        self.next_requests()  # by when the task has it too

    def restart(self):
        restarts = self._task()["Restarts"]
        self.lab.api("POST", f"/v1/client/allocation/{self.id}/restart", {})
        wait_for("the restart", lambda: self._task()["Restarts"] > restarts, 60)
        wait_for("the task", lambda: self._task()["State"] == "running", 60)

    def next_requests(self, count=2):
        seen = len(self.requests)
        wait_for("the checks", lambda: len(self.requests) >= seen + count, 60)
        return self.requests[seen:]

    def what_is_in_effect(self):
        request = self.next_requests()[-1]
        results = self.lab.api("GET", f"/v1/client/allocation/{self.id}/checks").values()
        services = self.lab.api("GET", f"/v1/allocation/{self.id}/services")
        tags = [(s["ServiceName"], s["Tags"]) for s in services if s["ServiceName"] != MARKER]
        return request, [one["Service"] for one in results], tags

    def is_restarted_by_failures(self):
        """The limit is two failures, so it has been well passed after six."""
        restarts, self.status = self._task()["Restarts"], 500
        seen = len(self.requests)
        wait_for(
            "failures",
            lambda: self._task()["Restarts"] > restarts or len(self.requests) >= seen + 6,
            60,
        )
        self.status = 200
        self.next_requests()
        wait_for("the task", lambda: self._task()["State"] == "running", 60)
        return self._task()["Restarts"] > restarts


def what_brings_a_request_or_an_entry_up_to_date(lab, name):
    edit = REQUESTS[name]
    with Application(lab, edit.jobs(f"fresh-{name}")[1]) as fresh:
        wanted = fresh.what_is_in_effect()
    before, after = edit.jobs(name)
    with Application(lab, before) as running:
        running.update(after)
        needed = ACTION_IN_PLACE
        if running.what_is_in_effect() != wanted:
            running.restart()
            needed = ACTION_RESTART if running.what_is_in_effect() == wanted else ACTION_REPLACE
    assert needed == edit.needs


def what_brings_check_restart_up_to_date(lab, name):
    edit = WATCHES[name]
    wanted = "check_restart" in edit.after
    before, after = edit.jobs(name)
    with Application(lab, before) as running:
        running.update(after)
        takes_effect_in_place = running.is_restarted_by_failures() == wanted
    assert takes_effect_in_place == (edit.needs == ACTION_IN_PLACE)
    if edit.needs == ACTION_RESTART:
        # In another allocation, since a restart for failures would have done as well.
        before, after = edit.jobs(f"restarted-{name}")
        with Application(lab, before) as running:
            running.update(after)
            running.restart()
            assert running.is_restarted_by_failures() == wanted


def a_later_update_turns_check_restart_on_again(lab, name):
    before, after = WATCHES[name].jobs(f"updated-again-{name}")
    with Application(lab, before) as running:
        running.update(after)
        running.update(after)
        assert running.is_restarted_by_failures()


TRIALS = {
    **{f"request-{n}": (what_brings_a_request_or_an_entry_up_to_date, n) for n in REQUESTS},
    **{f"watch-{n}": (what_brings_check_restart_up_to_date, n) for n in WATCHES},
    "watch-updated-again": (a_later_update_turns_check_restart_on_again, "disarmed"),
}


@pytest.fixture(scope="module")
def trials(lab):
    """Each mostly waits for its checks, so they run side by side."""
    with ThreadPoolExecutor(7) as pool:
        yield {key: pool.submit(trial, lab, name) for key, (trial, name) in TRIALS.items()}


@pytest.mark.parametrize("key", TRIALS)
def test_what_an_edit_needs(trials, key):
    trials[key].result()  # raises what the trial's assertions raised


def test_the_second_of_two_checks_that_look_alike_never_runs(lab):
    with Application(lab, SHADOWED) as running:
        assert {label for label, *_ in running.next_requests(4)} == {"http"}
