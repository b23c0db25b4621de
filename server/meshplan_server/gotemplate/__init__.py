"""Go's template language as a Nomad client runs it. This package knows nothing of jobs.

`parse` gives a `Template` or raises `TemplateError`. The other functions answer questions about a
template and raise nothing. Offsets count characters of its text. A `message` or `fix` quotes only
names and punctuation; arguments, texts and the canonical form may hold secrets.
"""

from .analyses import Read, reads
from .canonical import canonical
from .errors import TemplateError
from .lookups import Source
from .records import Call
from .template import Template, parse

__all__ = ["Call", "Read", "Source", "Template", "TemplateError", "canonical", "parse", "reads"]
