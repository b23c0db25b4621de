"""The job in deploy/, run in the Docker lab by the commands that docs/deployment.md gives."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from prometheus_client.parser import text_string_to_metric_families

from meshplan import Client
from meshplan.v1.fit_pb2 import FitVerdict
from tests.fit.clusters import group, job
from tests.lab.consul_stand_in import REAL_CONSUL_URL
from tests.lab.docker_lab import IMAGE, NODE_ADDRESS, REPOSITORY
from tests.lab.polling import fetch, wait_for
from tests.support import job_input

MANUAL = (REPOSITORY / "docs" / "deployment.md").read_text()
PATIENCE = 90  # seconds; only a failing test waits so long
_CALLERS = 2


def documented(first_words):
    """The manual's block of commands that starts with these words, for the lab's image."""
    [block] = re.findall(rf"```sh\n({re.escape(first_words)}.*?)```", MANUAL, re.DOTALL)
    return re.sub(r"(REGISTRY/)?meshplan:0\.1\.0", IMAGE, block)


def shop(memory):
    return job(group(memory=memory))


def verdict(client, memory=256):
    plan = client.plan_update(desired=job_input(shop(memory)), live=True)
    return FitVerdict.Name(plan.groups[0].fit.verdict).removeprefix("FIT_VERDICT_")


class Deployed:
    """`folder` is where the manual's commands run."""

    def __init__(self, lab, folder):
        self.lab, self.folder = lab, folder

    def run(self, commands):
        return self.lab.shell.run("sh", "-ec", f"cd {self.folder}\n{commands}")

    @property
    def token(self):
        return (self.folder / "tokens").read_text().strip()

    def replicas(self):
        stubs = self.lab.api("GET", "/v1/job/meshplan/allocations")
        return [Replica(self.lab, one["ID"]) for one in stubs if one["DesiredStatus"] == "run"]

    def client(self, *replicas, **options):
        """Calls the sidecars' ports, on which Envoy would ask for a certificate of the mesh."""
        addresses = [one.address("connect-proxy-meshplan") for one in replicas or self.replicas()]
        options = {"token": self.token, "allow_plaintext_token": True} | options
        return Client(f"ipv4:{','.join(addresses)}", **options)

    def checks(self):
        """By the name of each of the job's checks, the statuses that Consul has for it."""
        statuses = {}
        for one in json.loads(fetch("GET", f"{REAL_CONSUL_URL}/v1/agent/checks")[1]).values():
            if one["Name"].startswith("meshplan-"):
                statuses.setdefault(one["Name"].removeprefix("meshplan-"), set()).add(one["Status"])
        return statuses

    def wait_for_health(self, status):
        """Until the replicas are alive, and the checks of both services have this status."""
        wanted = {"health": {status}, "http-health": {status}, "liveness": {"passing"}}
        wait_for(f"the checks to be {status}", lambda: self.checks() == wanted, PATIENCE)

    @contextmanager
    def under_load(self, *replicas):
        """Makes live calls until the block ends, and fails if one is lost or answered wrongly."""
        done = threading.Event()

        def keep_calling(client):
            calls = 0
            while not done.wait(0.05):
                assert verdict(client) == "FITS"
                calls += 1
            return calls

        with self.client(*replicas) as client, ThreadPoolExecutor(_CALLERS) as pool:
            callers = [pool.submit(keep_calling, client) for _ in range(_CALLERS)]
            try:
                yield
            finally:
                done.set()
                print(sum(caller.result() for caller in callers), "calls answered, none lost")


class Replica:
    def __init__(self, lab, allocation_id):
        self._lab, self.id, self.container = lab, allocation_id, f"server-{allocation_id}"

    def _allocation(self):
        return self._lab.api("GET", f"/v1/allocation/{self.id}")

    def address(self, label):
        ports = self._allocation()["AllocatedResources"]["Shared"]["Ports"]
        [port] = [one["Value"] for one in ports if one["Label"] == label]
        return f"{NODE_ADDRESS}:{port}"

    @property
    def task(self):
        return self._allocation()["TaskStates"]["server"]

    @property
    def identity(self):
        return self._lab.docker("exec", self.container, "cat", "/secrets/nomad_reader.jwt")

    def metric(self, name, **labels):
        text = fetch("GET", f"http://{self.address('metrics')}/metrics")[1].decode()
        samples = [one for family in text_string_to_metric_families(text) for one in family.samples]
        return sum(one.value for one in samples if (one.name, one.labels) == (name, labels))

    def wait_for_calls(self, restarts):
        """Until it has been restarted so often, and has answered calls since."""

        def answers():
            task = self.task
            is_back = (task["Restarts"], task["State"]) == (restarts, "running")
            return is_back and self.metric("meshplan_calls_total", method="PlanUpdate", code="OK")

        wait_for("the replica to take calls", answers, PATIENCE)
