"""The values of an allocation's `ClientStatus`, by whether the allocation may still be running."""

# An unknown allocation is on a node that has lost touch, and may well be running.
LIVE = ("pending", "running", "unknown")
ENDED = ("complete", "failed", "lost")
