"""One job's life on a real Nomad: it is deployed and edited, and meshplan is held to each step."""

import json
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from http.client import RemoteDisconnected

from meshplan import InvalidInputError
from meshplan.v1.input_pb2 import Cluster, Target
from meshplan.v1.plan_pb2 import ACTION_UNKNOWN
from meshplan.v1.plan_service_pb2 import ParseJobRequest
from meshplan_server.api import methods
from meshplan_server.nomad.versions import Version, rules_of
from tests import support
from tests.differential import observing, stored
from tests.differential.generator import THEMES, Generator, text_of
from tests.lab.nomad_lab import Lab, NomadError

_CONSUL_IDENTITIES = """
consul {
  service_identity {
    aud = ["consul.io"]
    ttl = "1h"
  }
  task_identity {
    aud = ["consul.io"]
    ttl = "1h"
  }
}
"""
OTHER_EDITS_A_TRIAL = 2
_OTHER_EDITS = ("shuffle", "shuffle", "resubmit", "resubmit-stored", "stop", "start", "any", "any")


@dataclass
class Outcome:
    tally: Counter = field(default_factory=Counter)
    routes: set = field(default_factory=set)
    disagreements: list = field(default_factory=list)


class Site(Lab):
    """A lab with two datacenters, and the Target that describes it."""

    def __init__(self, binary, consul_identities):
        super().__init__(binary, 4, _CONSUL_IDENTITIES if consul_identities else "")
        if self.version_info < (1, 7):
            self.config, consul_identities = "", False
        self.unsteady_lists = rules_of(Version(*self.version_info)).unsteady_lists
        self.bare_target = Target(nomad_version=self.version)
        self.target = Target(nomad_version=self.version)
        kinds = ["vault", *(["consul_service", "consul_task"] if consul_identities else [])]
        for kind in kinds if self.version_info >= (1, 7) else ():
            identity = getattr(self.target.identities, kind)
            identity.aud.append(kind.partition("_")[0] + ".io")
            identity.ttl.seconds = 3600

    def __enter__(self):
        super().__enter__()
        self.add_nodes(3, Datacenter="dc2")
        self.add_csi_volume("shared")
        self.nodes_json = json.dumps(self.http("GET", "/v1/nodes"))
        return self

    def register(self, job, **options):
        volumes = [
            v for g in job.get("TaskGroups") or () for v in (g.get("Volumes") or {}).values()
        ]
        if self.version_info >= (1, 10) and any(volume.get("Sticky") for volume in volumes):
            # Only a real client can make the dynamic host volume that this needs to be placed.
            with suppress(TimeoutError):
                super().register(job, timeout=0, **options)
            return {"FailedTGAllocs": "a sticky volume"}
        try:
            return super().register(job, timeout=30, **options)
        except RemoteDisconnected:  # Nomad refuses a few jobs by a panic in the request's handler
            panic = self.log.read_text().rpartition("panic serving")[2]
            raise NomadError(f"panic {re.findall(r'nomad[^ ]*[.]go:[0-9]+', panic)[:2]}") from None

    def file_tells_all(self, text, stored_job):
        """The limits of a file as the current job, as docs/job-files.md gives them."""
        marks = ['"Scaling": {'] if stored_job["Version"] else []
        marks += ['"Multiregion": {', '"Paths": null', '"Path": null']
        marks += ['"DNS": {', '"Hosts": []'] if self.unsteady_lists else []
        as_stored = json.dumps(stored_job)
        return not any(mark in as_stored for mark in marks) and '"Status": "running"' not in text

    def submission(self, text):
        """What the nomad command would send for this file."""
        if not text.startswith("{"):
            return self.parse(text)
        document = json.loads(text)
        return document.get("Job", document)


class Trial:
    """The same seed and number give the same job and edits."""

    def __init__(self, site, seed, number, outcome):
        self._site, self._outcome, self._name = site, outcome, f"t{number}"
        self._generator = Generator(f"{seed}/{number}", site.version)
        self._rng = self._generator.rng
        self._theme = THEMES[number % len(THEMES)]
        self._draft = self._generator.job(self._name, self._theme)
        self._deployments, self._text, self._case = 0, None, {}

    def run(self):
        steps = [*self._theme, *self._rng.sample(_OTHER_EDITS, OTHER_EDITS_A_TRIAL)]
        self._rng.shuffle(steps)
        for step in steps:
            while self._text is None and not self._deploy():
                assert self._deployments < 50, f"no job of trial {self._name} can be deployed"
                self._draft = self._generator.job(self._name, self._theme)
            self._edit(step)
        self._retire()

    def _deploy(self):
        """Under a new ID, so that it has no history. False if it does not all run."""
        self._deployments += 1
        self._job = {"ID": f"{self._name}-{self._deployments}"}
        self._draft = self._draft | {"id": self._job["ID"]}
        self._text = text = self._generator.write(self._draft)
        self._case = {"trial": self._name, "edit": "deploy", "desired": text}
        try:
            evaluation = self._site.register(self._site.submission(text))
        except NomadError as error:
            if self._plan(None, text, self._site.target):
                self.disagree("acceptance", f"only Nomad refuses: {error}")
            self._text = None
            return False
        self._look()
        if evaluation.get("FailedTGAllocs") or self._stored["Stop"]:
            self._retire()
            return False
        return True

    def _retire(self):
        if self._text is not None:
            # Not purged: that can crash a server which is still scheduling the job.
            self._site.http("DELETE", f"/v1/job/{self._job['ID']}")
            self._site.mark(self._allocations, "complete")  # which frees their ports
        self._text = None

    def _look(self):
        self._stored = self._site.job(self._job)
        self._allocations = self._site.allocations(self._job)

    def _edit(self, step):
        generator, draft, rng = self._generator, self._draft, self._rng
        if step in ("any", "start"):
            draft = generator.edited(draft, generator.any_route())
        elif step == "shuffle":
            draft = generator.shuffled(draft)
        elif not isinstance(step, str):
            draft = generator.edited(draft, step)
            self._outcome.routes.add(step)
        if step == "start":
            self._site.stop(self._job)
            self._look()
        if step == "resubmit-stored":
            text = json.dumps(self._stored | {"Stop": False})
        else:
            form = rng.choice(("hcl", "json")) if step == "resubmit" else None
            text = None if step == "stop" else generator.write(draft, form)
        name = step if isinstance(step, str) else text_of(step)
        self._case = {"trial": self._name, "edit": name, "file": self._text, "desired": text}

        before, was_stored = self._allocations, self._stored
        accepted = self._submit(text, preserve_counts=rng.random() < 0.1)
        if accepted and step != "stop":
            self._draft, self._text = draft, text
        # Another edit can follow only if this one has left every allocation up to date.
        settled = [(a["ID"], a["DesiredStatus"]) for a in before] == [
            (a["ID"], a["DesiredStatus"]) for a in self._allocations
        ]
        current = all(a["JobVersion"] == self._stored["Version"] for a in self._allocations)
        fresh = not (was_stored["Stop"] or self._stored["Stop"] or self._case.get("unplaceable"))
        if not (settled and current and fresh) or (accepted and self._case["preserve_counts"]):
            self._retire()

    def _submit(self, text, preserve_counts):
        site, tally = self._site, self._outcome.tally
        before, was_stored = self._allocations, self._stored
        self._case["preserve_counts"] = preserve_counts
        tally["edits"] += 1
        try:
            if text is None:
                site.stop(self._job)
                evaluation = {}
            else:
                job = site.submission(text)
                evaluation = site.register(job, preserve_counts=preserve_counts)
        except NomadError as error:
            tally["refused"] += 1
            if self._plan(json.dumps(was_stored), text, site.target):
                self.disagree("acceptance", f"only Nomad refuses: {error}")
            return False
        self._look()

        from_file = self._rng.random() < 0.5 and self._site.file_tells_all(
            self._case["file"], was_stored
        )
        current = self._case["file"] if from_file else json.dumps(was_stored)
        cluster = self._cluster(was_stored, before)
        plan = self._plan(
            current, text, site.target, cluster=cluster, preserve_counts=preserve_counts
        )
        if not plan:
            self.disagree("acceptance", f"only meshplan refuses: {self._case['refusal']}")
            return True
        if text and not preserve_counts:
            self._compare_stored(text)
        if evaluation.get("FailedTGAllocs") or _groups_share_a_static_port(self._stored):
            tally["unplaceable"] += 1
            self._case["unplaceable"] = True
        elif evaluation.get("Status") == "failed":
            tally["scheduler crashed"] += 1
            self._case["unplaceable"] = True
            if all(diagnostic.code != "crashes-scheduler" for diagnostic in plan.diagnostics):
                self.disagree("verdict", "the evaluation failed, and meshplan gave no warning")
        else:
            self._compare_verdict(plan, before, was_stored)
        return True

    def _cluster(self, was_stored, allocations):
        cluster = Cluster(job_stopped=was_stored["Stop"])
        if was_stored["Datacenters"] != self._stored["Datacenters"] or self._rng.random() < 0.3:
            cluster.allocations_json = json.dumps(allocations)
            cluster.nodes_json = self._site.nodes_json
            if was_stored["Stop"]:  # the stop made a version, which no allocation ran
                history = self._site.http("GET", f"/v1/job/{self._job['ID']}/versions")["Versions"]
                earlier = [one for one in history if one["Version"] <= was_stored["Version"]]
                cluster.versions_json = json.dumps(earlier)
        else:
            reach = set(was_stored["Datacenters"])
            wild = self._site.version_info >= (1, 5) and reach & {"*", "dc*"}
            cluster.node_count = 7 if wild else 4 * ("dc1" in reach) + 3 * ("dc2" in reach)
        self._case["node_count"] = cluster.node_count
        return cluster

    def _compare_stored(self, text):
        request = ParseJobRequest(job=support.job_input(text), target=self._site.target)
        ours = json.loads(methods.parse_job(request).nomad_json)
        if found := list(stored.differences(ours, self._stored, self._site.unsteady_lists)):
            self.disagree("stored", "; ".join(found[:3]))
            return
        # The server's default identities have to be learnt from the stored job.
        plan = support.plan(json.dumps(self._stored), text, target=self._site.bare_target)
        is_random = any(diagnostic.code == "random-value" for diagnostic in plan.diagnostics)
        changes = [change.path.text for change in plan.changes if not change.unknown]
        if changes and not is_random:
            self.disagree("own-file", f"the stored job differs from its file in {changes}")

    def _compare_verdict(self, plan, before, was_stored):
        per_node = was_stored["Type"] in ("system", "sysbatch")
        real = observing.work_between(before, self._allocations, per_node)
        ours = observing.without_zeros(
            {group.name: observing.counters(group.first_pass) for group in plan.groups}
        )
        if was_stored["Stop"]:  # finished allocations that are left alone leave no trace
            ours = observing.without_zeros({name: c | {"ignore": 0} for name, c in ours.items()})
        self._outcome.tally.update({kind for counts in real.values() for kind in counts})
        self._outcome.tally.update(["verdicts", was_stored["Type"]])
        if any(group.action == ACTION_UNKNOWN for group in plan.groups):
            self.disagree("verdict", f"meshplan cannot tell, Nomad {real}")
        elif ours != real:
            self.disagree("verdict", f"meshplan {ours}, Nomad {real}")
        elif plan.job_changes != (self._stored["Version"] != was_stored["Version"]):
            self.disagree("verdict", f"meshplan says that job_changes is {plan.job_changes}")

    def _plan(self, current, desired, target, **fields):
        """None if meshplan refuses."""
        self._case["current"] = current
        try:
            return support.plan(current, desired, target=target, **fields)
        except InvalidInputError as error:
            self._case["refusal"] = str(error)
            return None

    def disagree(self, kind, what):
        self._outcome.disagreements.append({"kind": kind, "what": what, **self._case})


def _groups_share_a_static_port(stored_job):
    """Whether an allocation can stay then depends on its neighbours, which is placement."""
    claims = Counter()
    for group in stored_job["TaskGroups"]:
        owners = [group, *(task["Resources"] for task in group["Tasks"])]
        networks = [network for owner in owners for network in owner["Networks"] or ()]
        claims.update({p.get("Value", 0) for n in networks for p in n.get("ReservedPorts") or ()})
    return any(groups > 1 for groups in claims.values())
