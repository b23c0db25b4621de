"""The planner and its gRPC server. Private: programs use the `meshplan` package or the API."""
