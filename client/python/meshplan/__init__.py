"""The Python client for meshplan.

The names below and the messages in `meshplan.v1` are the public interface.
"""

from typing import TYPE_CHECKING, Any

from meshplan._errors import InvalidInputError, MeshplanError, ServiceError
from meshplan._files import load_job

if TYPE_CHECKING:
    from meshplan._client import Client

__all__ = ["Client", "InvalidInputError", "MeshplanError", "ServiceError", "load_job"]


def __getattr__(name: str) -> Any:
    # Importing grpc takes longer than a whole plan, and the messages alone do not need it.
    if name == "Client":
        from meshplan._client import Client

        return Client
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
