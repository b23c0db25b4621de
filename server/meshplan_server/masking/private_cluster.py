"""What may be shown to a caller who may not read the cluster.

No value of the cluster is kept here or looked into, so no request can steer how much of one is
shown. A value is withheld because of where it stands. A text in a message, whose origin is lost by
then, is withheld unless it is known to be harmless.
"""

from collections import deque
from collections.abc import Iterable, Iterator

from meshplan.v1.input_pb2 import Target as GivenTarget
from meshplan.v1.job_pb2 import Job
from meshplan_server.admission import admit
from meshplan_server.jobspec import WrittenJob
from meshplan_server.masking.fields import field_values, texts_in
from meshplan_server.masking.labels import labels_of
from meshplan_server.nomad.target import Target
from meshplan_server.schema import Field

_APART = "\0"  # stands between two texts, so that no quotation runs from one into the next


def may_be_lent(field: Field) -> bool:
    """Whether the desired job may hold a value of the cluster here.

    It gets its default identities from the servers, and nomad-pack's meta from the running job.
    """
    return field.full_name.startswith("Identity.") or field.full_name == "Job.meta"


class PrivateCluster:
    """Knows the names in a request's jobs, and the texts of the desired ones.

    A job is searched only once a text is asked about, which most plans never do.
    """

    def __init__(self) -> None:
        self.files_of_the_caller: set[str] = set()
        self.holds_the_desired_job = False  # as in a revert, where the caller has given no job
        self._labels: set[str] = set()
        self._unread_labels: deque[Iterable[str]] = deque()
        self._unread_jobs: list[Job] = []
        self._callers_texts: set[str] = set()
        self._callers_texts_joined: list[str] = []  # those of each desired job

    def add(self, written: WrittenJob) -> None:
        self.holds_the_desired_job |= written.is_reverted_to
        if written.is_desired and (file := written.file):
            others = (one.name for one in (*file.variable_files, *file.files))
            self.files_of_the_caller.update([file.name], others)
        if written.is_readable and written.is_desired:
            self._unread_jobs.append(written.job)
        elif written.is_readable:
            self.add_labels(_labels_of_running(written.job))

    def add_labels(self, labels: Iterable[str]) -> None:
        self._unread_labels.append(labels)

    def is_a_label(self, text: str) -> bool:
        """Whether something in the cluster is called so. Consul's DNS ignores case."""
        spellings = text, text.lower()
        while self._unread_labels and self._labels.isdisjoint(spellings):
            self._labels.update(self._unread_labels.popleft())
        return not self._labels.isdisjoint(spellings)

    def add_callers_own(self, texts: Iterable[str]) -> None:
        own = set(texts)
        self._callers_texts |= own
        self._callers_texts_joined.append(_APART.join(own))

    def is_the_callers(self, text: str) -> bool:
        """Whether a desired job holds the whole of this text, and not only inside a word."""
        while self._unread_jobs:
            self.add_callers_own(_texts_of(self._unread_jobs.pop()))
        if text in self._callers_texts or text in self.files_of_the_caller:
            return True
        return _APART not in text and any(_holds(own, text) for own in self._callers_texts_joined)


def _labels_of_running(job: Job) -> Iterator[str]:
    job = job if job.status else _as_stored(job)
    yield from labels_of(job, field_values(job))


def _as_stored(job: Job) -> Job:
    """The job with the tasks, ports and names that Nomad adds, and nothing lent by a cluster."""
    return admit(WrittenJob(job), Target(GivenTarget())).job


def _texts_of(desired: Job) -> Iterator[str]:
    for job in (desired, _as_stored(desired)):
        values = field_values(job)
        yield from labels_of(job, values)
        yield from (text for _, value, _ in values for text in texts_in(value))


def _holds(texts: str, text: str) -> bool:
    start = -1
    while (start := texts.find(text, start + 1)) >= 0:
        end = start + len(text)
        if not (_joins(texts, start) or _joins(texts, end)):
            return True
    return False


def _joins(text: str, at: int) -> bool:
    """Whether a word goes on across this position."""
    return 0 < at < len(text) and text[at - 1 : at + 1].isalnum()
