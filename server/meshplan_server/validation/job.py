"""The rules for a job as a whole."""

from collections.abc import Iterator

from meshplan_server.admission import AdmittedJob
from meshplan_server.problems import Flaw


def validate(admitted: AdmittedJob) -> Iterator[Flaw]:
    if not admitted.job.id:
        yield Flaw("missing-field", (), "the job has no ID")
