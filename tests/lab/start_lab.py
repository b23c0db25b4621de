"""Ask a real Nomad client whether a job's tasks start.

This is the mesh lab with Nomad's real docker driver, which talks to a stand-in for the Docker
daemon. So everything that Nomad does before a container runs is real: networks, services,
templates, interpolation and the driver's checks of `config`. Nothing that Docker itself would
refuse is seen, every image exists, and no container runs. The client has Nomad's default plugin
settings, and the cluster holds no keys, variables or secrets.

With --real-docker a real daemon takes the stand-in's place. Its image lab/box:1 has `sh`, `sleep`,
`true`, and `serve`, which waits and is the image's command. Sidecars run `serve` too.

    tests/lab/isolated .venv/bin/python -m tests.lab.start_lab [--real-docker] JOB ...

For each job it prints Nomad's words and one of these outcomes:

    starts      every task started, and its services were registered
    fails       a task or its allocation failed, or a task's services could not be registered
    waits       a template lacks a key, variable or secret
    unplaced    the node does not meet the job's needs
    refused     the server would not take the job
    undecided   every attempt timed out

raw_exec tasks really run, as root, and artifacts are really asked for: take both out of a job
that you did not write.
"""

import contextlib
import itertools
import json
import re
import socketserver
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qs, quote, urlsplit

from tests.lab import tools
from tests.lab.consul_stand_in import ConsulStandIn
from tests.lab.docker_daemon import DockerDaemon, driver_settings
from tests.lab.mesh_lab import MeshLab

IMAGE, PROXY_IMAGE = "lab/box:1", "example/envoy:1"

_ATTEMPTS = 4
_PATIENCE = 90  # seconds for one attempt
_JOBS_BETWEEN_COLLECTIONS = 50
_FAILURES = ("Failed Validation", "Driver Failure", "Setup Failure", "Task hook failed")
# Lookups that stay missing. Nomad also lists the others when their answer is merely slow.
_BLOCKING = re.compile(r"(kv\.block|nomad\.var\.block|vault\.\w+|file)\(|and \d+ more")
# Words that say nothing about the job, and words that count only if every attempt ends in them.
_BUSY = re.compile(
    r"deadline exceeded|timed out|i/o timeout|timeout (while )?waiting|context canceled"
    r"|signal: killed|temporarily unavailable"
    # A container meets these two at every start if its own ulimit is too low.
    r"|^(?!.*OCI runtime).*(too many open files|cannot allocate memory)"
    r"|no space left|connection (refused|reset)|broken pipe|cluster leader|leadership lost",
    re.IGNORECASE,
)
_DOUBTFUL = re.compile(
    r'hook "network" failed|envoy_bootstrap|logmon|rpc error|DimensionExhausted": \{|hung up'
    r"|subprocess failed"
)
_DOCKER_SETTINGS = """
endpoint = "unix://%s/docker.sock"
disable_log_collection = true
extra_labels = ["job_id", "task_name"]
gc {
  image = false
  dangling_containers { enabled = false }
}
"""
# Templates that read Vault ask the Consul stand-in, which has nothing for them.
_NO_SECRETS = 'vault {\nenabled = true\naddress = "http://127.0.0.1:8500"\n}\n'
_DOCKER_SUPPLIES = f"""
mkdir /run/lab/image && cd /run/lab/image && mkdir bin etc tmp
cp "$BUSYBOX" bin
for name in sh sleep true; do ln -s busybox bin/$name; done
printf '#!/bin/sh\\ntrap exit TERM\\nsleep 600 & wait\\n' >bin/serve && chmod +x bin/serve
printf 'root:x:0:0::/:/bin/sh\\nnobody:x:65534:65534::/:/bin/sh\\n' >etc/passwd
printf 'root:x:0:\\naudio:x:29:\\n' >etc/group
tar -c . | docker import --change 'CMD ["serve"]' - {IMAGE}
tar -c . | docker import --change 'ENTRYPOINT ["serve"]' - {PROXY_IMAGE}
docker network create --subnet 203.0.113.0/24 backend
"""
_DOCKER_REPLIES = {
    "/_ping": "OK",
    "/version": {"Version": "27.0.0", "ApiVersion": "1.44"},
    "/info": {"OSType": "linux", "Runtimes": {"runc": {}}},
    "/networks": [],
}


class EmptyCatalog(ConsulStandIn):
    """Also answers what templates ask, as a Consul with no keys and no instances would."""

    def __init__(self):
        super().__init__()
        self.planted = {}  # replies by path, for a test that needs a lookup to find something

    def handle(self, method, path, query, body):
        if method == "GET" and "index=" in query:
            # A blocking query, which Nomad repeats as soon as it returns. Waiting frees the lock.
            with self.lock:
                threading.Condition(self.lock).wait(10)
        if path in self.planted:
            return 200, self.planted[path]
        if path == "/v1/catalog/services":
            return 200, {}
        if path.startswith(("/v1/health/", "/v1/catalog/service/", "/v1/catalog/nodes")):
            return 200, []
        return super().handle(method, path, query, body)


class DockerStandIn:
    """Containers that do nothing until they are stopped."""

    def __init__(self, root, short_lived):
        self.short_lived = short_lived  # (job, task): these exit 0 at once
        self._root, self._created, self._running, self._ended = root, {}, set(), {}

    def handle(self, method, path, query, body):
        if path in _DOCKER_REPLIES:
            return 200, _DOCKER_REPLIES[path]
        if path.startswith("/images/"):
            return 200, {"Id": "sha256:" + "0" * 64, "Config": {}}
        if path == "/containers/json":
            return 200, [{"Id": name, "Names": [f"/{name}"]} for name in list(self._created)]
        if path == "/containers/create":
            name = parse_qs(query)["name"][0]
            self._ended[name], self._created[name] = threading.Event(), body
            return 201, {"Id": name}
        name, _, verb = path.removeprefix("/containers/").partition("/")
        if (config := self._created.get(name)) is None:
            return 404, {"message": "No such container"}
        if verb == "json":
            return 200, {
                "Id": name,
                "State": {"Running": name in self._running, "Status": "running"},
                "NetworkSettings": {"SandboxKey": str(self._root / name), "Networks": {}},
                "Config": config,
                "HostConfig": {},
            }
        if verb in ("wait", "stats"):
            self._ended[name].wait()
            return 200, {"StatusCode": 0} if verb == "wait" else None
        if verb == "start":
            self._start(name, config.get("Labels") or {})
        elif verb in ("stop", "kill") or method == "DELETE":
            self._stop(name)
            if method == "DELETE":
                self._created.pop(name, None)
        else:
            return 501, {"message": f"the stand-in cannot {verb}"}
        return 204, None

    def _start(self, name, labels):
        self._running.add(name)
        job, task = (labels.get(f"com.hashicorp.nomad.{key}") for key in ("job_id", "task_name"))
        if task is None:  # the container that holds a group's network
            (self._root / name).touch()
            subprocess.run(["unshare", f"--net={self._root / name}", "true"], check=True)
        elif (job, task) in self.short_lived:
            self._ended[name].set()

    def _stop(self, name):
        self._running.discard(name)
        self._ended[name].set()
        if (self._root / name).exists():
            subprocess.run(["umount", "--lazy", self._root / name], capture_output=True)
            (self._root / name).unlink(missing_ok=True)

    def listen(self, address):
        docker = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                url = urlsplit(self.path)
                path = re.sub(r"^/v[\d.]+", "", url.path)
                body = json.loads(raw or "{}")
                status, value = docker.handle(self.command, path, url.query, body)
                with contextlib.suppress(ConnectionError):
                    self.send_response(status)
                    self.send_header("Content-Type", "application/json")
                    self.send_header("Api-Version", "1.44")
                    self.end_headers()
                    if value is not None and self.command != "HEAD":
                        self.wfile.write(json.dumps(value).encode())

            do_GET = do_HEAD = do_POST = do_DELETE = answer

            def log_message(self, format, *args):
                pass

        class Server(socketserver.ThreadingUnixStreamServer):
            daemon_threads, request_queue_size = True, 256

        threading.Thread(target=Server(str(address), Handler).serve_forever, daemon=True).start()


class StartLab(MeshLab):
    """Safe to drive from several threads, one job each."""

    docker_version = None  # of a real daemon

    def __init__(self, nomad=tools.NOMAD, cni=tools.CNI_PLUGINS):
        super().__init__(nomad, cni)
        self.consul = EmptyCatalog()
        self._jobs_seen, self._short_lived = itertools.count(1), set()

    def __enter__(self):
        super().__enter__()
        [node] = self.api("GET", "/v1/nodes")
        self.version = node["Version"]
        return self

    def _config(self):
        # In memory, since Nomad syncs its state to disk at every step of every task.
        self._data = self.root / "data"
        self._data.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "lab", self._data], check=True)
        config = super()._config() + _NO_SECRETS + 'log_level = "warn"\n'
        for old, new in (
            ('allowlist" = "raw_exec"', 'allowlist" = "raw_exec,docker"'),
            (f'endpoint = "unix://{self.root}/no-docker"', self._start_docker()),
        ):
            assert old in config
            config = config.replace(old, new)
        return config

    def _start_docker(self):
        """Returns the settings of Nomad's docker plugin."""
        DockerStandIn(self.root, self._short_lived).listen(self.root / "docker.sock")
        return _DOCKER_SETTINGS % self.root

    def _shut_down(self):
        super()._shut_down()
        subprocess.run(["umount", "--lazy", self._data], check=True)

    def start(self, text):
        """Submit a job in HCL or API JSON, watch its first allocations, and purge it."""
        doubts = 0
        for attempt in range(1, 2 * _ATTEMPTS + 1):
            try:
                result = self._attempt(text)
            except (OSError, RuntimeError) as error:
                result = {"outcome": "undecided", "nomad_says": repr(error)}
            words = result.get("nomad_says", "")
            if _BUSY.search(words):
                result["outcome"] = "undecided"
            elif _DOUBTFUL.search(words):
                doubts += 1
            elif result["outcome"] != "undecided":
                break
            if doubts == _ATTEMPTS or attempt - doubts == _ATTEMPTS:
                break
            time.sleep(2 * attempt)
        if next(self._jobs_seen) % _JOBS_BETWEEN_COLLECTIONS == 0:
            self.api("PUT", "/v1/system/gc")  # dead allocations slow both server and client
        return result | ({"attempts": attempt} if attempt > 1 else {})

    def _attempt(self, text):
        try:
            job = json.loads(text) if text.lstrip().startswith("{") else self.parse(text)
            job = job.get("Job", job)
            self._short_lived |= {
                (job["ID"], task["Name"])
                for group in job.get("TaskGroups") or ()
                for task in group.get("Tasks") or ()
                if task.get("Lifecycle") and not task["Lifecycle"].get("Sidecar")
            }
            evaluation = self.api("POST", "/v1/jobs", {"Job": job})["EvalID"]
        except RuntimeError as error:
            return {"outcome": "refused", "nomad_says": str(error)}
        except ConnectionResetError:  # Nomad refuses a few jobs by a panic in the handler
            return {"outcome": "refused", "nomad_says": "the server hung up"}
        path = f"/v1/job/{quote(job['ID'], safe='')}"
        try:
            stored = self.api("GET", path)
            placed = _poll(lambda: self._placement(evaluation))
            if failed := placed.get("FailedTGAllocs"):
                return {"outcome": "unplaced", "nomad_says": _why_unplaced(failed)}
            return _poll(lambda: self._outcome(path, stored))
        finally:
            self._purge(path)

    def _placement(self, evaluation):
        found = self.api("GET", f"/v1/evaluation/{evaluation}")
        return found if found["Status"] != "pending" else None

    def _outcome(self, path, job):
        allocations = self.api("GET", f"{path}/allocations")
        events = sorted(
            (
                event | {"Task": name}
                for allocation in allocations
                for name, state in (allocation["TaskStates"] or {}).items()
                for event in state["Events"] or ()
            ),
            key=lambda event: event["Time"],  # a failure makes more of them in the other tasks
        )
        for event in events:
            if event["Type"] in _FAILURES or (event["Type"] == "Killing" and event["FailsTask"]):
                return _result("fails", event)
        latest = {event["Task"]: event for event in events}
        for event in latest.values():
            kind, _, missing = event["DisplayMessage"].partition(": ")
            if kind == "Missing" and all(map(_BLOCKING.match, re.split(r"(?<=\)), ", missing))):
                return _result("waits", event)
        groups = {group["Name"]: group for group in job["TaskGroups"]}
        if allocations and all(
            self._has_started(path, allocation, task)
            for allocation in allocations
            for task in groups[allocation["TaskGroup"]]["Tasks"]
            if (task["Lifecycle"] or {}).get("Hook") != "poststop"
        ):
            return {"outcome": "starts"}
        return None

    def _has_started(self, path, allocation, task):
        state = (allocation["TaskStates"] or {}).get(task["Name"]) or {}
        kinds = {event["Type"] for event in state.get("Events") or ()}
        if "Terminated" in kinds or ("Started" in kinds and not task["Services"]):
            return True
        if "Started" not in kinds:
            return False
        # A task's services are registered after it has started, and that can still fail.
        if task["Services"][0]["Provider"] == "nomad":
            known = [service["ID"] for service in self.api("GET", f"{path}/services") or ()]
        else:
            known = list(self.consul.services)
        return any(f"{allocation['ID']}-{task['Name']}-" in one for one in known)

    def _purge(self, path):
        """Stops the job first: a purge can crash a server that is still scheduling it."""

        def at_rest():
            allocations = self.api("GET", f"{path}/allocations")
            return not any(
                one["ClientStatus"] in ("pending", "running") for one in allocations
            ) and not any(
                one["Status"] == "pending" and not one.get("WaitUntil")
                for one in self.api("GET", f"{path}/evaluations")
            )

        with contextlib.suppress(TimeoutError, RuntimeError):  # it may have been collected
            self.api("DELETE", f"{path}?no_shutdown_delay=true")
            _poll(at_rest)
            self.api("DELETE", f"{path}?purge=true")


class RealDockerLab(StartLab):
    """The client also has the host volume "data", and Docker has the network "backend"."""

    def _start_docker(self):
        daemon = DockerDaemon()
        daemon.start(self._spawn)
        daemon.shell.having(BUSYBOX=f"{tools.DOCKER}/bin/busybox").run(
            "sh", "-ec", _DOCKER_SUPPLIES
        )
        self.docker_version = daemon.run("version", "--format={{.Server.Version}}")
        return driver_settings(IMAGE)

    def _config(self):
        volume = self.root / "volume"
        volume.mkdir()
        setting = f'client {{\nhost_volume "data" {{ path = "{volume}" }}\n'
        meta = f'meta {{\nrack = "r1"\n"connect.sidecar_image" = "{PROXY_IMAGE}"\n}}'
        config = super()._config().replace("client {\n", setting, 1)
        return config.replace('meta { rack = "r1" }', meta)


def _poll(ask):
    deadline, pause = time.monotonic() + _PATIENCE, 0.1
    while time.monotonic() < deadline:
        time.sleep(pause)
        if answer := ask():
            return answer
        pause = min(2 * pause, 1)
    raise TimeoutError


def _result(outcome, event):
    words = " ".join(event["DisplayMessage"].split())
    return {"outcome": outcome, "task": event["Task"], "event": event["Type"], "nomad_says": words}


def _why_unplaced(groups):
    kept = ("ConstraintFiltered", "DimensionExhausted", "NodesEvaluated")
    return json.dumps({name: {key: why[key] for key in kept} for name, why in groups.items()})


def main():
    paths = [one for one in sys.argv[1:] if one != "--real-docker"]
    if not paths or paths[0].startswith("-"):
        sys.exit(__doc__)
    with RealDockerLab() if "--real-docker" in sys.argv else StartLab() as lab:
        for path in paths:
            print(json.dumps({"file": path} | lab.start(Path(path).read_text())), flush=True)


if __name__ == "__main__":
    main()
