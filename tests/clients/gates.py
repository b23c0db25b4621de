"""What each language's gate example does, against `meshplan serve --live`.

A subclass gives the `gate` fixture, which is the example's command.
"""

import socket
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.fleet import jobs as mesh
from tests.live.changing import EVENTS, ChangingSite
from tests.live.cluster import status
from tests.live.site import SCHEDULER
from tests.live.test_folder import sized
from tests.rpc.running import PATIENCE, ServerProcess


@contextmanager
def on_loopback(site):
    """Yields the URL of a stand-in Nomad, for another process to read."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            request = httpx.Request("GET", f"http://nomad{self.path}", headers=self.headers.items())
            reply = site.transport.handle_request(request)
            self.send_response_only(reply.status_code)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.read())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class GateBehaviour:
    @pytest.fixture(scope="class")
    @staticmethod
    def live():
        """A stand-in Nomad in which "web" calls "api", and the address of its live server."""
        with pytest.MonkeyPatch.context() as only_in_this_process:
            site = ChangingSite(only_in_this_process)
        del site.nomad[EVENTS]  # the handler above would wait for the stream's end
        site.run(sized("shop"))
        site.run(mesh.job("api", mesh.meshed("api")))
        site.run(mesh.job("web", mesh.meshed("web", "api")))
        with (
            on_loopback(site) as url,
            ServerProcess("--live", NOMAD_ADDR=url, CONSUL_HTTP_ADDR="") as server,
        ):
            yield site, server.address

    @pytest.fixture
    def ask(self, gate, tmp_path):
        def ask(address, text):
            (tmp_path / "job.hcl").write_text(text)
            command = [*gate, address, tmp_path / "job.hcl"]
            return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)

        return ask

    @pytest.mark.parametrize(
        ("text", "code", "printed"),
        [
            pytest.param(sized("shop", 300), 0, "replace 1", id="an update that fits"),
            pytest.param(sized("shop", 64_000), 1, "error[", id="a task of 64 GB"),
            pytest.param(mesh.job("api", mesh.meshed("new")), 1, "upstream-cut", id="a rename"),
        ],
    )
    def test_the_gate_prints_the_report_and_exits_by_it(self, ask, live, text, code, printed):
        done = ask(live[1], text)
        assert (done.returncode, done.stderr) == (code, "")
        assert printed in done.stdout

    def test_the_gate_stops_an_incomplete_plan(self, ask, live, monkeypatch):
        site, address = live
        monkeypatch.setitem(site.nomad, SCHEDULER, status(200, "this is no JSON"))
        done = ask(address, sized("shop", 300))
        assert (done.returncode, done.stderr) == (1, "")
        assert "incomplete" in done.stdout.lower()

    def test_the_gate_stops_a_job_that_cannot_be_read(self, ask, live):
        done = ask(live[1], 'job "shop" {')
        assert (done.returncode, "job.hcl:1:" in done.stderr) == (1, True)

    def test_the_gate_stays_shut_if_the_server_is_away(self, ask):
        with socket.socket() as not_listening:
            not_listening.bind(("127.0.0.1", 0))
            done = ask(f"127.0.0.1:{not_listening.getsockname()[1]}", sized("shop", 300))
        assert (done.returncode, "UNAVAILABLE" in done.stderr.upper()) == (1, True)
