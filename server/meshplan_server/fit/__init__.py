"""Replays a rollout on the cluster's nodes, to tell whether it will find room at every step."""
