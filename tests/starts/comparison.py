"""Plans each job of a recording as new, and lists where meshplan and the real client disagree.

    .venv/bin/python -m tests.starts.comparison FILE [--show ID ...]

It needs no lab, and exits with 1 if there is a disagreement.
"""

import re
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from meshplan import InvalidInputError, Planner
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR
from meshplan.v1.input_pb2 import JobFile, JobInput, Target
from tests.lab import recording
from tests.starts.exemptions import exemption

FALSE_ERROR = "an error for a job that starts"
MISSED = "no error for a job that fails"
ONLY_NOMAD_REFUSES = "only Nomad refuses"
ONLY_MESHPLAN_REFUSES = "only meshplan refuses"
CRASH = "meshplan crashes"
UNDECIDED = "the lab could not tell"
_IDS_SHOWN = 5
# The stand-in for Docker starts every container, so it can say nothing about these errors.
_NEED_REAL_DOCKER = {"command-cannot-run", "docker-conflict", "mount-source-missing"}
# What differs between two failures of one kind.
_PARTICULARS = [
    (r"^POST \S+ \d+|\d+ errors? occurred:|\* |\(dynamic\): | Did you mean \S+", ""),
    (r'Failed to create container configuration for image .*? \("sha256:0+"\): ', ""),
    (r".*Error response from daemon: |.*start container process: |/tmp/\S+/alloc/[\w-]{36}", ""),
    (r'failed to parse config: |template: :[\d:]+ |executing ".*?" at <.*>: ', ""),
    (r'"(\\.|[^"])*"', '"…"'),
    (r"(?<=args for )\w+|(?<=non-function ).*|(?<=: open )\S+(?=:)|\d+", "…"),
    (r"\s+", " "),
]


def plan_as_new(text, version):
    job = JobInput(file=JobFile(name="job.nomad.hcl", text=text))
    return Planner().plan_update(None, job, target=Target(nomad_version=version))


@dataclass
class Comparison:
    outcomes: Counter = field(default_factory=Counter)
    exempted: Counter = field(default_factory=Counter)
    foreseen: Counter = field(default_factory=Counter)  # failures, by the codes of their errors
    # By kind, then by what was said: the jobs' IDs.
    disagreements: dict = field(default_factory=lambda: defaultdict(lambda: defaultdict(list)))

    def add(self, record, plan):
        self.outcomes[record["outcome"]] += 1
        if found := self._judge(record, plan):
            kind, words = found
            self.disagreements[kind][gist(words)].append(record["id"])

    def _judge(self, record, plan):
        outcome, words = record["outcome"], record.get("nomad_says")
        if outcome == "undecided":
            return UNDECIDED, words
        try:
            findings = plan(record["job"], record["nomad"]).findings
        except InvalidInputError as error:
            return None if outcome == "refused" else (ONLY_MESHPLAN_REFUSES, str(error))
        except Exception as error:
            return CRASH, repr(error)
        errors = {one.code for one in findings if one.severity == SEVERITY_ERROR}
        codes = ", ".join(sorted(errors if record.get("docker") else errors - _NEED_REAL_DOCKER))
        if outcome == "refused":
            return ONLY_NOMAD_REFUSES, words
        if outcome == "starts":
            return (FALSE_ERROR, codes) if codes else None
        if reason := exemption(record):
            self.exempted[reason] += 1
        elif codes:
            self.foreseen[codes] += 1
        else:
            return MISSED, words
        return None

    @property
    def share_foreseen(self):
        """Of the failures that the job alone decides."""
        missed = sum(map(len, self.disagreements.get(MISSED, {}).values()))
        return self.foreseen.total() / (self.foreseen.total() + missed)

    def report(self):
        lines = [
            f"{title}: {counts.total()} {dict(counts.most_common())}"
            for title, counts in (
                ("jobs", self.outcomes),
                ("failures foreseen", self.foreseen),
                ("exempted", self.exempted),
            )
        ]
        for kind, groups in self.disagreements.items():
            lines.append(f"\n{kind}: {sum(map(len, groups.values()))}")
            for words, ids in sorted(groups.items(), key=lambda item: -len(item[1])):
                lines.append(f"{len(ids):5}  {words}  [{' '.join(ids[:_IDS_SHOWN])}]")
        return "\n".join(lines)


def gist(words):
    for pattern, replacement in _PARTICULARS:
        words = re.sub(pattern, replacement, words)
    return words.strip()[:200]


def compare(records, plan=plan_as_new):
    comparison = Comparison()
    for record in records:
        comparison.add(record, plan)
    return comparison


def main():
    records, in_full = recording.chosen_records(__doc__)
    for one in records if in_full else ():
        print(f"# {one['id']} {one['outcome']}: {one.get('nomad_says', '')}\n{one['job']}")
    comparison = compare(records)
    print(comparison.report())
    sys.exit(bool(comparison.disagreements))


if __name__ == "__main__":
    main()
