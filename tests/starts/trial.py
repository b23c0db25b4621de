"""Records what a real client does with the generator's jobs, as lines of JSON.

    tests/lab/isolated .venv/bin/python -m tests.starts.trial --seed 1 --count 2000 FILE

Jobs that the file already holds are skipped, so a run can be taken up again.
"""

from tests.lab import recording
from tests.lab.start_lab import RealDockerLab, StartLab
from tests.starts.generator import generate

JOBS_AT_A_TIME = 16


def record(lab, cases, at_a_time=JOBS_AT_A_TIME):
    """Yields each case with its outcome, in order."""

    def run(case):
        return case | {"nomad": lab.version, "docker": lab.docker_version} | lab.start(case["job"])

    return recording.in_threads(run, cases, at_a_time)


def main():
    parser = recording.trial_parser(__doc__, 2000, JOBS_AT_A_TIME)
    parser.add_argument("--unchanged", action="store_true", help="the jobs before any mutation")
    parser.add_argument("--real-docker", action="store_true", help="in place of the stand-in")
    options = parser.parse_args()
    kind = not options.unchanged, options.real_docker
    cases = [generate(options.seed, number, *kind) for number in range(options.count)]
    with RealDockerLab() if options.real_docker else StartLab() as lab:
        recording.extend(
            options.file,
            cases,
            lambda cases: record(lab, cases, options.at_a_time),
            lambda one: one["outcome"],
        )


if __name__ == "__main__":
    main()
