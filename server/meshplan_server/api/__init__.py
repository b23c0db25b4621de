"""The planner as the command line, `rpc/` and `meshplan.Planner` call it."""
