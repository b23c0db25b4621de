"""The paths at which Nomad keeps variables."""

import re

from meshplan.v1.job_pb2 import Job

JOBS = "nomad/jobs"
LONGEST_PATH = 128
_UNDER_NOMAD = ("jobs", "job-templates", "sentinel")


def own_paths(job: Job, group: str, task: str) -> tuple[str, str, str, str]:
    """The variables of its namespace that a task may read with no policy, the widest first."""
    of_job = f"{JOBS}/{identity_of(job)}"
    return JOBS, of_job, f"{of_job}/{group}", f"{of_job}/{group}/{task}"


def identity_of(job: Job) -> str:
    """The job's ID in a workload identity. A launched job has that of its parent."""
    return job.parent_id or job.id


def why_impossible(path: str) -> str:
    """Why no variable can have this path. It is empty if one can."""
    if re.search(r"[^A-Za-z0-9_~/-]", path):
        return 'a path can hold only letters, digits, "-", "_", "~" and "/"'
    if len(path) > LONGEST_PATH:
        return f"a path can have at most {LONGEST_PATH} characters"
    first, _, rest = path.partition("/")
    if first == "nomad" and rest.partition("/")[0] not in _UNDER_NOMAD:
        return f'"nomad/" is reserved, and a job\'s variables are under "{JOBS}"'
    return ""
