"""Tells the client installed alone from the whole of meshplan."""

from importlib.util import find_spec


def require_planner() -> None:
    if find_spec("meshplan_server") is None:
        raise ModuleNotFoundError(
            "Planner needs the whole of meshplan, and only its client is installed: run"
            " `pip install .` at the root of meshplan's repository, or use Client to call a server",
            name="meshplan_server",
        )
