from tests.cli.conftest import shell
from tests.live.conftest import site

__all__ = ["shell", "site"]
