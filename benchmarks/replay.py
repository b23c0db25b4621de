"""How often meshplan, as a required gate, fails or warns on the real commits of git repositories.

python -m benchmarks.replay [--meshplan PROGRAM] [--details FILE] [--commits N] REPOSITORY ...

For each repository this takes the last commits that touch a job file or an input of one, and runs
`meshplan init` once, at the parent of the first. It then plans each commit against its parent, with
that `meshplan.toml` on both sides. The work is done in a temporary clone. Whether a failure is a
real mistake is for a reader of the details to say.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

# A job file is one that opens a job and a group or task, and is neither a document nor a program.
# The rule is this script's own, so that a job which meshplan overlooks counts as not read.
JOB_LINES = [r'^\s*job\s+["[{$].*\{', r'^\s*(group|task)\s+["[{$]|\[\[-?\s*template\s']
NEVER_A_JOB = re.compile(r"\.(adoc|go|html|java|js|mdx?|nix|php|py|rb|rst|sh|tf|ts|txt|ya?ml)$")
# The inputs of jobs are files of variables, a pack's helpers, and the files that jobs read.
VARIABLES_OR_HELPERS = re.compile(r"(vars|variables)\.hcl$|\.(nomad)?vars$|^levant\.|^_.*\.tpl$")
FILE_CALL = re.compile(r'\bfile\(\s*"(?:[^"]*/)?([^"/]+)"')
COLUMNS = ("commits", "fail", "warn", "unread input", "job files", "read")
# Neither the user's git settings nor their Nomad variables may bear on the result.
ENVIRONMENT = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "LC_ALL": "C.UTF-8"}


def run(clone: Path, *command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, cwd=clone, env=ENVIRONMENT, capture_output=True, text=True, errors="replace"
    )


def git(clone: Path, *words: str) -> str:
    settings = ("-c", "user.name=replay", "-c", "user.email=replay@example.com")
    done = run(clone, "git", "--literal-pathspecs", *settings, *words)
    if done.returncode and (words[0], done.returncode) != ("grep", 1):  # that is, nothing found
        sys.exit(f"git {words[0]} failed: {done.stderr.strip()}")
    return done.stdout


def job_files(clone: Path, commit: str, *among: str) -> list[str]:
    patterns = [word for line in JOB_LINES for word in ("-e", line)]
    found = git(clone, "grep", "-IlzE", "--all-match", *patterns, commit, "--", *among)
    paths = (entry.partition(":")[2] for entry in found.split("\0")[:-1])
    return [path for path in paths if not NEVER_A_JOB.search(path)]


def commits_that_touch_jobs(clone: Path) -> Iterator[str]:
    """Yields the commits that have one parent and touch a job or an input, the newest first."""
    texts = (git(clone, "show", f"HEAD:{path}") for path in job_files(clone, "HEAD"))
    read_by_jobs = {name for text in texts for name in FILE_CALL.findall(text)}
    order = ("--topo-order", "--no-merges", "--min-parents=1")
    log = git(clone, "log", *order, "--format=%x01%H", "--name-only", "--no-renames", "-z")
    for entry in log.split("\x01")[1:]:
        commit, *touched = re.split(r"\0\n?", entry)[:-1]
        names = set(map(os.path.basename, touched))
        paths = [path for path in touched if not NEVER_A_JOB.search(path)]
        touches_an_input = names & read_by_jobs or any(map(VARIABLES_OR_HELPERS.search, names))
        sides = (commit, f"{commit}^") if paths else ()
        if touches_an_input or any(job_files(clone, side, *paths) for side in sides):
            yield commit


def commit_again(clone: Path, commit: str, settings: str = "") -> None:
    """Commits the files of `commit`, and any settings as `meshplan.toml`, on top of HEAD."""
    git(clone, "read-tree", "--reset", commit)
    # A partial copy of a repository lacks its largest files, whose size git gives as BAD.
    listing = git(clone, "ls-tree", "-r", "-l", "-z", commit)
    absent = re.findall(r" BAD\t([^\0]+)", listing)
    git(clone, "update-index", "--force-remove", "--", *absent)
    if settings:
        (clone / "meshplan.toml").write_text(settings)
        git(clone, "add", "--force", "meshplan.toml")
    git(clone, "commit", "--quiet", "--allow-empty", "--message", commit)
    git(clone, "reset", "--quiet", "--hard")
    git(clone, "clean", "--quiet", "--force", "-d", "-x")


def shows_a_warning(reply: dict[str, Any]) -> bool:
    plans = [job["plan"] for job in reply.get("jobs", []) if "plan" in job]
    remarks = [across_jobs["finding"] for across_jobs in reply.get("findings", [])]
    for plan in plans:
        remarks += [*plan.get("findings", []), *plan.get("diagnostics", [])]
    # A diagnostic about the old version is in the reply, but people are not shown it.
    shown = (remark for remark in remarks if remark.get("input") != "current")
    return any(remark.get("severity") == "SEVERITY_WARNING" for remark in shown)


def files_read(reply: dict[str, Any]) -> set[str]:
    jobs = reply.get("jobs", [])
    invalid = {job.get("desired_file") for job in jobs if job["status"].endswith("INVALID")}
    return {job.get("desired_file") for job in jobs} - invalid


def replay(clone: Path, meshplan: str, limit: int, details: TextIO) -> Counter[str]:
    commits = list(islice(commits_that_touch_jobs(clone), limit))[::-1]
    if not commits:
        return Counter()
    commit_again(clone, f"{commits[0]}^")
    init = run(clone, meshplan, "init")
    settings = (clone / "meshplan.toml").read_text() if init.returncode == 0 else ""
    print(f"## init\n{init.stdout}{init.stderr}{settings}", file=details)

    counts = Counter(commits=len(commits))
    is_read: dict[str, bool] = {}  # for each job file, at the last commit that has it
    for commit in commits:
        commit_again(clone, f"{commit}^", settings)
        commit_again(clone, commit, settings)
        plan = (meshplan, "plan", "--against", "HEAD^")
        done = run(clone, *plan, "--format", "json")
        reply = json.loads(done.stdout or "{}")
        passed_over = {one["code"] for one in reply.get("passed_over", [])}
        outcomes = {
            "fail": done.returncode != 0,
            "warn": shows_a_warning(reply),
            "unread input": "generator-input" in passed_over,
        }
        found = [name for name, holds in outcomes.items() if holds]
        counts.update(found)
        read = files_read(reply)
        is_read |= {path: path in read for path in job_files(clone, commit)}
        title = git(clone, "log", "-1", "--format=%h %s", commit).strip()
        print(f"## {title} [{', '.join(found)}]", file=details)
        if outcomes["fail"] or outcomes["warn"]:
            as_text = run(clone, *plan)
            print(as_text.stdout + as_text.stderr, file=details)
    unread = [path for path in is_read if not is_read[path]]
    print("## job files that were not read", *unread, sep="\n", file=details, flush=True)
    counts.update({"job files": len(is_read), "read": len(is_read) - len(unread)})
    return counts


def print_row(name: str, cells: list[Any]) -> None:
    print(*(f"{cell:>12}" for cell in cells), "", name, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("repositories", nargs="+", metavar="REPOSITORY", help="a local path")
    parser.add_argument(
        "--meshplan",
        type=os.path.abspath,
        default=str(Path(sys.executable).with_name("meshplan")),
        help="the path of the program to measure (default: the one beside this Python)",
    )
    parser.add_argument(
        "--details", default=os.devnull, help="a file for every plan that fails or warns"
    )
    parser.add_argument("--commits", type=int, default=20, help="how many of each repository")
    arguments = parser.parse_args()

    total: Counter[str] = Counter()
    print_row("repository", list(COLUMNS))
    with open(arguments.details, "w") as details:
        for repository in arguments.repositories:
            print(f"# {repository}", file=details)
            with tempfile.TemporaryDirectory() as folder:
                clone = Path(folder)
                git(clone, "clone", "--shared", "--no-checkout", os.path.abspath(repository), ".")
                counts = replay(clone, arguments.meshplan, arguments.commits, details)
            print_row(repository, [counts[column] for column in COLUMNS])
            total += counts
    print_row("total", [total[column] for column in COLUMNS])


if __name__ == "__main__":
    main()
