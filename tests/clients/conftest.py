import pytest

pytest.register_assert_rewrite(
    "tests.clients.behaviour", "tests.clients.gates", "tests.clients.tokens"
)
