"""Turns a job as written into the job that a server would store, or says why it would refuse."""

from meshplan_server.admission.admitted import AdmittedJob
from meshplan_server.admission.kept import as_kept
from meshplan_server.admission.steps import admit, admit_again

__all__ = ["AdmittedJob", "admit", "admit_again", "as_kept"]
