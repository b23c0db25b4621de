"""Records what a real client does with the generator's jobs, as lines of JSON.

    tests/lab/isolated .venv/bin/python -m tests.lookups.trial --seed 1 --count 300 FILE

Cases that the file already holds are skipped, so a run can be taken up again.
"""

from tests.lab import recording
from tests.lab.data_lab import DataLab
from tests.lookups.draft import NAMESPACES
from tests.lookups.generator import generate
from tests.lookups.vault_reads import prepare_mounts

JOBS_AT_A_TIME = 40


def set_the_scene(lab, cases):
    """Brings a new lab to the moment at which each case's job is about to be submitted."""

    def prepare(case):
        lab.fill(case["data"])
        if "before" in case:
            result = lab.watch(lab.submit(case["before"]))
            assert result["outcome"] == "starts", (case["id"], result)
        if case.get("loses_its_data"):
            lab.remove(case["data"])

    lab.fill({"namespaces": NAMESPACES[1:]})
    prepare_mounts(lab)
    list(recording.in_threads(prepare, cases, JOBS_AT_A_TIME))


def record(lab, cases, at_a_time=JOBS_AT_A_TIME):
    """Yields each case with its outcome, in order."""

    def attempt(case):
        job = lab.submit(case["job"], case["dispatch_meta"])
        try:
            return lab.watch(job)
        finally:
            lab.api("DELETE", f"/v1/job/{job['ID']}?namespace={job['Namespace']}")

    def run(case):
        try:
            result = attempt(case)
        except TimeoutError:
            # Rarely, a client ends an allocation before it has added the event that says why.
            result = attempt(case)
        if result["outcome"] == "starts" and result["words"] not in case["right_texts"]:
            result["outcome"] = "starts-wrong"
        return case | result

    return recording.in_threads(run, cases, at_a_time)


def main():
    options = recording.trial_parser(__doc__, 300, JOBS_AT_A_TIME).parse_args()
    with DataLab() as lab:

        def set_and_record(cases):
            set_the_scene(lab, cases)
            return record(lab, cases, options.at_a_time)

        cases = [generate(options.seed, number) for number in range(options.count)]
        recording.extend(options.file, cases, set_and_record, lambda one: one["outcome"])


if __name__ == "__main__":
    main()
