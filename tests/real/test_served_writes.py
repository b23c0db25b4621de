"""Holds a running `meshplan serve --live` to a fresh read, after each of many random writes.

MESHPLAN_SEED     picks the writes
MESHPLAN_WRITES   how many; Nomad is killed and started again after half of them
"""

import os
import random
import time
from collections import Counter

from tests.fit.clusters import group
from tests.lab import tools
from tests.lab.nomad_lab import Lab
from tests.lab.random_writes import CALLED, CUT_AND_FILL, STATIC_PORT, UNIT, Writer, job_text
from tests.lab.served import LiveServer, audit_of, fleet_of, plan_of, stop_of
from tests.rpc.running import PATIENCE

SEED = os.environ.get("MESHPLAN_SEED", "1")
WRITES = int(os.environ.get("MESHPLAN_WRITES", "36"))

OTHER_QUESTIONS = [
    lambda _: plan_of(job_text("all", group(memory=8 * UNIT), kind="system", more="priority = 65")),
    lambda _: plan_of(job_text("port", group(count=10, memory=UNIT, more=STATIC_PORT))),
    lambda _: stop_of(CALLED),
    lambda _: audit_of(without_consul=True),
    lambda writer: plan_of(*writer.texts(1)),
    lambda writer: fleet_of(*writer.texts(3)),
]


def compare_when_still(lab, server, question):
    """Returns the answer, and whether the cluster was still for the first call, which is at once.

    Nomad's schedulers go on writing after a write has returned. Two answers must be equal only if
    nothing was written from before the first until after the second.
    """
    index, is_first, deadline = lab.index_seen, True, time.monotonic() + PATIENCE
    while True:
        served, fresh = server.ask(question), server.read_afresh(question)
        before, index = index, lab.last_index()
        if before == index:
            assert served.text == fresh.text
            assert served.conclusion in ("PASS", "FAIL"), served.text
            assert 0 < fresh.index <= served.index <= index
            return served, is_first
        assert time.monotonic() < deadline, "the cluster never came to rest"
        is_first = False


def test_the_server_answers_as_a_fresh_read_does_after_each_write(capsys):
    kinds, tally, answers, usage = Counter(), Counter(), [], []
    choose = random.Random(SEED).choice
    with Lab(tools.NOMAD, nodes=0) as lab, LiveServer(NOMAD_ADDR=lab.address) as server:
        writer = Writer(lab, SEED)
        writer.populate()
        for question in OTHER_QUESTIONS:  # after these, the worker has loaded all its code
            compare_when_still(lab, server, question(writer))
        for number in range(WRITES):
            if number == WRITES // 2:
                lab.kill()
                lab.launch()
            kinds[kind := writer.write()] += 1
            print(f"write {number}: {kind}")
            answer, was_first = compare_when_still(lab, server, plan_of(CUT_AND_FILL))
            tally["compared at once"] += was_first
            if answers and answer.text != answers[-1]:
                tally["changed the plan"] += 1
                tally["changed the plan and were compared at once"] += was_first
            answers.append(answer.text)
            compare_when_still(lab, server, choose(OTHER_QUESTIONS)(writer))
            usage.append(server.usage())

    halfway, last = usage[WRITES // 2], usage[-1]
    with capsys.disabled():
        print(f"\nseed {SEED}: {WRITES} writes of {len(kinds)} kinds, {len(set(answers))} plans")
        print(*(f"{count} {what}" for what, count in tally.items()), sep="\n")
        print(f"halfway: {halfway}\nat the end: {last}")

    # Equal answers mean little unless the writes moved them, and the server had no time to spare.
    assert len(set(answers)) > 0.4 * WRITES
    assert tally["changed the plan and were compared at once"] > 0.15 * WRITES
    # A worker grows for its first 60 writes or so, since it collects garbage rarely.
    assert last.peak_mebibytes - halfway.peak_mebibytes < (4 if WRITES >= 200 else 15)
    assert last.threads < halfway.threads + 10
    assert last.open_files < halfway.open_files + 20
