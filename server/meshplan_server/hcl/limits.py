"""Every limit on input, and the budget of work that one document may use."""

from ..base.cancellation import stop_if_cancelled
from .problems import LimitError, limit_exceeded

FILE_BYTES = 4 * 1024 * 1024
SYNTAX_ITEMS = 250_000  # attributes and blocks, and two for each term of an expression
NESTING = 64  # blocks and expressions inside one another; also the depth of a computed value
FREE_FORM_NESTING = 24  # deeper values would pass protobuf's own limit
STRING_LENGTH = 8 * 1024 * 1024
VALUE_SIZE = 250_000  # elements at every depth; see `values.size_of`
NUMBER_DIGITS = 1_000  # digits in a literal, and the decimal exponent of any number
COMBINING_MARKS = 30  # in a row, as in stream-safe Unicode; normalising is quadratic in a run
PATTERN_LENGTH = 4_096  # regular expressions and globs
STEPS = 1_500_000  # one step is about half a microsecond of work, or 64 bytes of text
PROBLEMS = 200  # errors and warnings kept for one document, each


class Budget:
    """Counts work. Whatever is not constant in time or memory is paid for before it is done."""

    def __init__(self) -> None:
        self.steps_left = STEPS
        self.items_left = SYNTAX_ITEMS
        self._exhausted: LimitError | None = None

    def spend(self, steps: int) -> None:
        stop_if_cancelled()
        self.steps_left -= steps
        if self.steps_left < 0:
            # Every later failure repeats the first, which is the one that shows the cause.
            if self._exhausted is None:
                self._exhausted = limit_exceeded(f"evaluation takes more than {STEPS:,} steps")
                raise self._exhausted
            raise LimitError(self._exhausted.problem)

    def too_large(self) -> None:
        """Pays for an oversized value that was refused, so that a file cannot ask for many."""
        self.steps_left -= STEPS // 8


def check_string_length(length: int) -> None:
    if length > STRING_LENGTH:
        raise limit_exceeded(f"a computed string is longer than {STRING_LENGTH:,} characters")


def check_value_size(size: int) -> None:
    if size > VALUE_SIZE:
        raise limit_exceeded(f"a computed value has more than {VALUE_SIZE:,} elements")


def too_deep() -> LimitError:
    return limit_exceeded(f"nesting is deeper than {NESTING} levels")
