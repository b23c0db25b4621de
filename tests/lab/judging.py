"""What the comparisons with a recorded cluster share: asking meshplan, and keeping score."""

import json
import sys
from collections import Counter, defaultdict

from google.protobuf.json_format import MessageToDict, ParseDict

from meshplan import Planner
from meshplan.v1.input_pb2 import Cluster, JobFile, JobInput, Target
from tests.lab import recording

CRASH = "meshplan refuses or crashes"
UNDECIDED = "the lab could not tell"
_IDS_SHOWN = 5


def plan_of(record, **fields):
    """meshplan's plan of a recorded case. `fields` are those of Cluster that are no reply."""
    replies = dict(record["cluster"])
    stored = replies.pop("job")
    fields |= {f"{name}_json": json.dumps(reply) for name, reply in replies.items()}
    return Planner().plan_update(
        stored and JobInput(file=JobFile(name="job.json", text=json.dumps(stored))),
        JobInput(file=JobFile(name="job.nomad.hcl", text=record["after"])),
        target=Target(nomad_version=record["nomad"]),
        cluster=ParseDict(fields, Cluster()),
    )


def plan_groups(record, **fields):
    """meshplan's plan for each group, as JSON."""
    groups = plan_of(record, **fields).groups
    return {one.name: MessageToDict(one, preserving_proto_field_name=True) for one in groups}


def with_a_second_run(cases, record, compare):
    """The score of a sample, in which a case that disagrees is recorded once more.

    Nomad builds each cluster at random, so about one recording in a few hundred shows a rare fault
    that no change has caused. A fault that comes of the case itself shows in both.
    """
    records = list(record(cases))
    kinds = compare(records).disagreements.values()
    doubted = {one for by_words in kinds for ids in by_words.values() for one in ids}
    again = [case for case in cases if case["id"] in doubted]
    kept = [one for one in records if one["id"] not in doubted]
    return compare([*kept, *record(again)] if again else kept)


class Score:
    """`judge(record, groups, tally)` yields a kind and some words for each disagreement."""

    def __init__(self, records, plan, judge):
        self.tally = Counter()
        # By kind, then by what was said: the cases' IDs.
        self.disagreements = defaultdict(lambda: defaultdict(list))
        for record in records:
            self.tally["cases"] += 1
            for kind, words in dict.fromkeys(self._judged(record, plan, judge)):
                self.disagreements[kind][words].append(record["id"])

    def _judged(self, record, plan, judge):
        if "undecided" in record:
            return [(UNDECIDED, record["undecided"][:200])]
        try:
            groups = plan(record)
        except Exception as error:
            return [(CRASH, repr(error)[:200])]
        return judge(record, groups, self.tally)

    def report(self):
        kinds = self.disagreements.items()
        cases = {one for _, by_words in kinds for ids in by_words.values() for one in ids}
        lines = [f"{number:5}  {what}" for what, number in self.tally.most_common()]
        lines.append(f"{len(cases):5}  cases with a disagreement")
        for kind, by_words in kinds:
            lines.append(f"\n{kind}: {sum(map(len, by_words.values()))}")
            for words, ids in sorted(by_words.items(), key=lambda item: -len(item[1])):
                lines.append(f"{len(ids):5}  {words}  [{' '.join(ids[:_IDS_SHOWN])}]")
        return "\n".join(lines)


def main(description, compare, describe):
    records, in_full = recording.chosen_records(description)
    for one in records if in_full else ():
        print(one.get("undecided") or describe(one))
    score = compare(records)
    print(score.report())
    sys.exit(bool(score.disagreements))
