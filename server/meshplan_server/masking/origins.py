"""Sorts the text of a request's jobs by its origin: what the reader has, and what is withheld."""

from collections.abc import Iterable

from meshplan_server.jobspec import WrittenJob
from meshplan_server.masking.job_words import JobWords, has_private_inputs
from meshplan_server.masking.spans import Span
from meshplan_server.masking.vocabulary import Pieces, Vocabulary, words_in


class Origins:
    """Says which parts of a text the reader does not have.

    With `masks_all`, the reader is taken to have only names and settings. The jobs' words are
    sorted only once there is something to withhold and a text is asked about, so a plan of public
    files costs nothing here.
    """

    def __init__(self, *, masks_all: bool) -> None:
        self._masks_all = self._withholds_anything = masks_all
        self._vocabulary = Vocabulary(shows_versions=not masks_all)
        self._waiting_jobs: list[WrittenJob] = []
        self._waiting_words: list[JobWords] = []

    def add(self, written: WrittenJob) -> None:
        self._waiting_jobs.append(written)
        self._withholds_anything = self._withholds_anything or has_private_inputs(written)

    def add_words(self, words: JobWords) -> None:
        self._waiting_words.append(words)
        self._withholds_anything = self._withholds_anything or words.has_private_inputs

    def add_and_let_go(self, written: WrittenJob) -> None:
        """Notes a job's words without keeping the job.

        If nothing is withheld yet, it notes none.
        """
        self.add(written)
        self._sort_what_waits()
        self._waiting_jobs.clear()

    def add_from_the_cluster(self, names: Iterable[str], texts: Iterable[str]) -> None:
        """Notes what Consul or a node holds, as far as it may reach the reply."""
        self._withholds_anything = True
        self._sort_what_waits()
        self._vocabulary.allow([words_in(names)])
        self._vocabulary.withhold([Pieces.of(texts)])

    def spans(self, text: str) -> list[Span]:
        self._sort_what_waits()
        return self._vocabulary.spans(text)

    def spans_of_short_words(self, text: str) -> list[Span]:
        self._sort_what_waits()
        return self._vocabulary.spans_of_short_words(text)

    def spans_in_prose(self, text: str) -> list[Span]:
        self._sort_what_waits()
        return self._vocabulary.spans_in_prose(text)

    def _sort_what_waits(self) -> None:
        """Sorts the words of the jobs added since the last call into allowed and withheld.

        All public words are allowed first, because one job may hold the words of another.
        """
        if not (self._withholds_anything and (self._waiting_jobs or self._waiting_words)):
            return
        jobs = [*self._waiting_words, *map(JobWords.of, self._waiting_jobs)]
        self._waiting_jobs, self._waiting_words = [], []
        self._vocabulary.allow(job.harmless for job in jobs)
        if not self._masks_all:
            self._vocabulary.allow(job.public for job in jobs)
        self._vocabulary.withhold(job.pieces for job in jobs)
        for job in jobs:
            for text in job.variables:
                self._vocabulary.withhold_whole(text)
