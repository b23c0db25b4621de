"""Holds the plans of reverts to a real Nomad, on random jobs with random pasts.

MESHPLAN_SEED     picks the jobs and their pasts
MESHPLAN_REVERTS  how many jobs are tried
MESHPLAN_NOMAD    the Nomad binary
"""

import json
import os
from collections import Counter
from contextlib import suppress
from http.client import RemoteDisconnected

from meshplan import InvalidInputError
from meshplan.v1 import Live, PlanUpdateRequest, Revert
from meshplan_server.api.live import LiveMethods
from meshplan_server.reader.settings import Settings
from tests.differential import observing
from tests.differential.generator import THEMES, Generator, route_of
from tests.differential.trial import Site
from tests.lab import tools
from tests.lab.nomad_lab import NomadError, url_of
from tests.lab.playing import play

SEED = os.environ.get("MESHPLAN_SEED", "1")
REVERTS = int(os.environ.get("MESHPLAN_REVERTS", "3"))
# What may happen to a job. A dotted name is that of the field that an edit changes.
EVENTS = ("any edit", "scale", "stop", "groups.tasks.env", "groups.update.canary")
EVENTS += ("any edit", "groups.tasks.kill_timeout", "groups.restart.attempts")


class Trial:
    def __init__(self, site, number):
        self._site, self._job = site, {"ID": f"r{number}"}
        self._generator = Generator(f"{SEED}/revert/{number}", site.version)
        self._rng = self._generator.rng

    def make_a_past(self):
        """The last rollout is at times left under way. False if there is only one version."""
        site, theme = self._site, self._rng.choice(THEMES)
        self._draft = self._generator.job(self._job["ID"], theme)
        if not self._submit(self._draft):
            return False
        for event in self._rng.choices(EVENTS, k=self._rng.randint(1, 4)):
            play(site, self._job)
            with suppress(NomadError):  # some jobs cannot be scaled
                self._happen(event, theme)
        if self._rng.random() < 0.7:
            play(site, self._job)
        return site.job(self._job)["Version"] > 0

    def _happen(self, event, theme):
        site, generator = self._site, self._generator
        if event == "stop":
            site.stop(self._job)
        elif event == "scale":
            name = self._rng.choice(site.job(self._job)["TaskGroups"])["Name"]
            request = {"Target": {"Group": name}, "Count": self._rng.randint(0, 4)}
            site.evaluation_of(site.http("POST", url_of(self._job, "/scale"), request))
        else:
            route = generator.any_route(theme) if event == "any edit" else route_of(event)
            self._submit(generator.edited(self._draft, route))

    def _submit(self, draft):
        try:
            self._site.register(self._site.submission(self._generator.write(draft)))
        except NomadError:
            return False
        self._draft = draft
        return True

    def disagreements(self, tally):
        site, job = self._site, self._job
        current, *earlier = site.http("GET", url_of(job, "/versions"))["Versions"]
        chosen, before = self._rng.choice(earlier), site.allocations(job)
        plan = self._plan(chosen["Version"])
        request = {"JobID": job["ID"], "JobVersion": chosen["Version"]}
        try:
            reply = site.http("POST", url_of(job, "/revert"), request)
        except (NomadError, RemoteDisconnected) as error:  # the second is a panic in the handler
            tally["refused"] += 1
            yield from [f"only Nomad refuses: {error}"] if plan else ()
            return
        if not plan:
            yield "only meshplan refuses"
            return
        tally.update(["reverts", current["Type"]])
        tally["to a stopped version"] += chosen["Stop"]
        tally["during a deployment"] += plan.standing.deployment_status == "running"
        if site.evaluation_of(reply).get("FailedTGAllocs"):
            tally["not compared, since some allocations found no node"] += 1
            return
        if plan.job_changes != (site.job(job)["Version"] != current["Version"]):
            yield f"meshplan says that job_changes is {plan.job_changes}"
        per_node = current["Type"] in ("system", "sysbatch")
        real = observing.work_between(before, site.allocations(job), per_node)
        ours = {one.name: observing.counters(one.first_pass) for one in plan.groups}
        tally.update({f"with {kind}" for counts in real.values() for kind in counts})
        if _work(ours) != _work(real):
            yield f"first pass: meshplan {ours}, Nomad {real}"
        play(site, job)
        running = Counter(one["TaskGroup"] for one in observing.live(site.allocations(job)))
        if running != (wanted := Counter({one.name: _left_running(one) for one in plan.groups})):
            yield f"end: meshplan {wanted}, Nomad {running}"

    def _plan(self, version):
        """None if meshplan refuses."""
        revert = Revert(job_id=self._job["ID"], version=version)
        methods = LiveMethods(Settings(environ={"NOMAD_ADDR": self._site.address}))
        with suppress(InvalidInputError):
            return methods.call("PlanUpdate", PlanUpdateRequest(revert=revert, live=Live()))
        return None

    def retire(self):
        with suppress(NomadError):
            self._site.stop(self._job)


def _left_running(group):
    ended = (one.ids for one in group.allocations if one.reason == "ended")
    return max(group.wanted - sum(map(len, ended)), 0)


def _work(by_group):
    """An allocation that has ended and is left alone leaves no trace."""
    return observing.without_zeros({name: one | {"ignore": 0} for name, one in by_group.items()})


def test_meshplan_agrees_with_nomad(capsys):
    tally, found = Counter(), []
    with Site(os.environ.get("MESHPLAN_NOMAD", tools.NOMAD), consul_identities=True) as site:
        for number in range(REVERTS):
            trial = Trial(site, number)
            if trial.make_a_past():
                found += [f"r{number}: {words}" for words in trial.disagreements(tally)]
            trial.retire()
    with capsys.disabled():
        print(f"\nseed {SEED}: {len(found)} disagreements in {json.dumps(tally)}")
    assert not found, "\n".join(found)
    assert tally["reverts"] >= REVERTS / 2
