import pytest

from tests.ports.cases import CASES
from tests.ports.warned import callers_in, warnings


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_warning_names_only_callers_that_got_no_answer(case):
    found = warnings(case.job, case.before)
    assert len(found) == bool(case.words), found
    for one in found:
        assert case.words in f"{one.message}; {one.fix}"
        assert set() < callers_in(one) <= set(case.unanswered.split())
        assert one.range.line
