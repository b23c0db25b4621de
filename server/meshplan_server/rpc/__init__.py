"""The gRPC server around the planner."""
