"""Decides what a reply may show. Values are always compared before they get here.

The first line of defence goes by origin: text that the reply's reader does not already have is
withheld (`job_words.py`, `origins.py`, `vocabulary.py`). The second goes by name and shape, and
also withholds secrets that are written in the job (`names.py`, `structure.py`, `shapes.py`,
`following.py`).
"""

from meshplan_server.base.text import MASK
from meshplan_server.masking.job_words import JobWords
from meshplan_server.masking.masker import Masker

__all__ = ["MASK", "JobWords", "Masker"]
