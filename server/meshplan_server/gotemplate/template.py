"""A parsed template."""

from functools import cached_property

from ..base.cancellation import stop_if_cancelled
from ..nomad.versions import Version
from . import limits
from .errors import limit_exceeded
from .lexer import Lexer
from .nodes import Tree
from .parser import Parser
from .records import Trace
from .tracer import trace


class Template:
    def __init__(self, tree: Tree, version: Version) -> None:
        self.tree, self.version = tree, version

    @cached_property
    def trace(self) -> Trace:
        """One walk serves every analysis."""
        return trace(self.tree, self.version)


def parse(text: str, version: Version, left: str = "", right: str = "") -> Template:
    """Reads a template as that Nomad does, or raises TemplateError.

    An empty delimiter stands for the default one.
    """
    stop_if_cancelled()
    if len(text) > limits.LENGTH:
        raise limit_exceeded(0, f"the template is longer than {limits.LENGTH:,} characters")
    if max(len(left), len(right)) > limits.DELIMITER_LENGTH:
        raise limit_exceeded(0, f"a delimiter is longer than {limits.DELIMITER_LENGTH} characters")
    return Template(Parser(Lexer(text, left or "{{", right or "}}"), version).tree(), version)
