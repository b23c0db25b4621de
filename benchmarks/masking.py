"""Counts how many changes are masked in any part, on the real edits in repositories of jobs.

Usage: python benchmarks/masking.py REPOSITORY ... [--commits N] [--show]

Every job file that a commit edits is planned against its version in the commit before. A variable
with no default gets a made-up value, as if from NOMAD_VAR_*. Jobs that cannot be read are left out.
"""

import argparse
import json
import posixpath
import re
import subprocess
from collections import Counter
from collections.abc import Iterator

from meshplan import InvalidInputError
from meshplan.v1.input_pb2 import File, JobFile, JobInput
from meshplan.v1.plan_service_pb2 import ParseJobRequest, PlanUpdateRequest
from meshplan_server.api.methods import parse_job, plan_update

WAYS = ("against a revision", "live, edit not committed", "live, edit committed")
_VARIABLE = re.compile(r'variable\s+"([\w-]+)"')


def git(repository: str, *words: str) -> bytes | None:
    done = subprocess.run(["git", "-C", repository, *words], capture_output=True)
    return None if done.returncode else done.stdout


def edits(repository: str, commits: int) -> Iterator[tuple[str, str]]:
    """Each commit and the path of a job file that it edits."""
    words = [
        "log",
        f"-{commits}",
        "--no-merges",
        "--diff-filter=M",
        "--name-only",
        "--format=%x00%H",
    ]
    log = git(repository, *words, "--", "*.nomad", "*.hcl", "*.job") or b""
    for entry in log.decode().split("\0"):
        commit, *paths = entry.split("\n")
        yield from ((commit, path) for path in paths if path)


def job_at(repository: str, revision: str, path: str) -> JobInput:
    """With the tracked files that it reads, from beside it or from the top of the repository."""
    data = git(repository, "show", f"{revision}:{path}") or b""
    job = JobInput(file=JobFile(name=path, data=data))
    for problem in parse_job(ParseJobRequest(job=job)).diagnostics:
        if problem.code == "unset-variable":
            line = data.decode(errors="replace").splitlines()[problem.range.line - 1]
            for name in _VARIABLE.findall(line):
                job.file.environment_variables[name] = f"madeup{len(name)}value"
    for query in parse_job(ParseJobRequest(job=job)).file_queries:
        for folder in (posixpath.dirname(path), ""):
            inside = posixpath.normpath(posixpath.join(folder, query.path))
            if (content := git(repository, "show", f"{revision}:{inside}")) is not None:
                job.file.files.append(File(name=query.path, data=content, public=True))
                break
    return job


def requests(old: JobInput, new: JobInput) -> list[PlanUpdateRequest]:
    """One for each of WAYS, or none if the old job cannot be read."""
    if not (parsed := parse_job(ParseJobRequest(job=old)).nomad_json):
        return []
    running = JobInput(file=JobFile(text=json.dumps(json.loads(parsed) | {"Status": "running"})))
    found = [PlanUpdateRequest(current=side, desired=new) for side in (old, running, running)]
    at_head = (one.data.decode(errors="replace") for one in (old.file, *old.file.files))
    found[1].desired.file.public_texts.extend(at_head)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", nargs="+")
    parser.add_argument("--commits", type=int, default=150, help="of each repository")
    parser.add_argument("--show", action="store_true", help="list the masked changes")
    args = parser.parse_args()
    planned, changes, masked = 0, Counter[str](), Counter[str]()
    for repository in args.repositories:
        for commit, path in edits(repository, args.commits):
            old, new = (job_at(repository, one, path) for one in (f"{commit}^", commit))
            try:
                plans = [plan_update(request) for request in requests(old, new)]
            except InvalidInputError:
                continue
            planned += bool(plans)
            for way, plan in zip(WAYS, plans, strict=False):
                changes[way] += len(plan.changes)
                for change in (one for one in plan.changes if one.masked):
                    masked[way] += 1
                    if args.show:
                        print(way, commit[:8], path, change.path.text, sep="\t")
    print(f"{planned} edited jobs")
    for way in WAYS:
        share = masked[way] / max(changes[way], 1)
        print(f"{way:26} {masked[way]:5} of {changes[way]:5} changes masked  {share:.1%}")


if __name__ == "__main__":
    main()
